"""The shipped CUDA code against NVIDIA's real compiler and packages. No GPU is needed."""

import ast
import inspect
import re
import subprocess
import sys
from functools import reduce
from pathlib import Path

import pytest

from dscan.gpus import ENGINES
from dscan.kernels.contract import SCREEN_SHAPES
from dscan.kernels.cuda import CudaKernel, check
from dscan.kernels.cuda.program import OPTIONS, Program, with_includes
from tests.emulation.gpu import ROOT, SITE

pytestmark = pytest.mark.cuda

REASON = "CUDA's packages are not installed; run `make test-cuda`"


@pytest.fixture(scope="module")
def cupy():
    return pytest.importorskip("cupy", reason=REASON)


@pytest.fixture(scope="module")
def compiled(cupy, tmp_path_factory):
    """The compiler's report on a source, and its machine code as text."""
    found = [path for site in sys.path for path in Path(site).glob("nvidia/*/bin/nvdisasm")]
    if not found:
        pytest.skip(REASON)
    nvrtc, cubin = cupy.cuda.nvrtc, tmp_path_factory.mktemp("nvrtc") / "code.cubin"

    def compile_for(sm, source, disassemble):
        program = nvrtc.createProgram(source, "kernel.cu", [], [])
        # CuPy adds the first.
        options = ["-ftz=true", *OPTIONS, f"--gpu-architecture=sm_{sm}", "--ptxas-options=-v"]
        try:
            nvrtc.compileProgram(program, options)
        except nvrtc.NVRTCError:
            pytest.fail(nvrtc.getProgramLog(program))
        # CuPy drops the last byte, as it would from text.
        cubin.write_bytes(nvrtc.getCUBIN(program) + b"\0")
        code = subprocess.check_output([found[0], "-c", cubin], text=True) if disassemble else ""
        return nvrtc.getProgramLog(program), code

    return compile_for


@pytest.mark.parametrize(
    ("sm", "engine"),
    [(sm, engine) for sm in (75, 80, 90, 100) for engine, least in ENGINES.items() if sm >= least],
)
def test_every_program_compiles_without_spills(compiled, sm, engine):
    native = engine == "tensor" and sm in (80, 90)
    for program in (
        Program(engine, s, missing) for s in SCREEN_SHAPES for missing in (False, True)
    ):
        report, code = compiled(sm, program.source, native)
        assert "warning" not in report
        assert "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in report
        assert set(re.findall(r"(\d+) bytes (?:stack|spill)", report)) == {"0"}, program
        assert not native or "BMMA.168256.AND.POPC" in code
        assert not native or re.search(r"LDGSTS\S*\.128", code)


def test_the_benchmarks_ceiling_is_tensor_instructions(compiled):
    report, code = compiled(90, with_includes(ROOT / "benchmarks/ceiling.cu"), True)
    assert " 0 bytes spill stores" in report
    assert code.count("BMMA.168256.AND.POPC") >= 16


def real_signature(function):
    """Cython gives a signature only as the first line of the docstring."""
    match = re.match(r"[\w.]+\((.*?)\)(?: ->.*)?$", (function.__doc__ or "").partition("\n")[0])
    if not match:
        return inspect.signature(function)
    untyped = re.sub(r"(^|, )[\w. ]+ (?=\w+(?:=|,|$))", r"\1", match[1])
    return inspect.signature(eval(f"lambda {untyped}: None"))


def test_every_call_to_cupy_fits_its_real_signature(cupy, emulator, monkeypatch):
    device, stand_in = emulator.device()
    monkeypatch.setattr(check, "device", lambda: device)
    assert not check.try_here("tensor", "r2_haplotype").fault
    kernel = CudaKernel(device, "tensor")
    kernel.free_memory()
    kernel.release()
    # The stand-in has nothing but these, so dscan can be making no other call.
    offered = set(re.findall(r'(?:api\(|add\(\()"(.*?)"', (SITE / "cupy.py").read_text()))
    assert {name for name, _, _ in stand_in.calls} == offered
    for name, count, keywords in stand_in.calls:
        real = reduce(getattr, name.split("."), cupy)
        if callable(real):
            count -= isinstance(real, type)
            real_signature(real).bind(*range(count), **dict.fromkeys(keywords))
    runtime = Path(sys.modules[cupy.cuda.runtime.getDeviceProperties.__module__].__file__)
    assert all(
        key.encode() in runtime.read_bytes()
        for key in ("totalGlobalMem", "multiProcessorCount", "major", "minor")
    )
    assert issubclass(cupy.cuda.runtime.CUDARuntimeError, RuntimeError)
    assert issubclass(cupy.cuda.memory.OutOfMemoryError, MemoryError)


def test_the_call_to_dask_cuda_fits_its_real_signature(monkeypatch, tmp_path):
    dask_cuda = pytest.importorskip("dask_cuda", reason=REASON)
    from distributed import Nanny, Worker

    from dscan.cluster.network import new_keys
    from dscan.cluster.worker import worker_arguments

    named = {
        name
        for maker in (dask_cuda.CUDAWorker, Nanny, Worker)
        for name, parameter in inspect.signature(maker.__init__).parameters.items()
        if parameter.kind != parameter.VAR_KEYWORD
    }
    with new_keys(tmp_path) as keys:
        for arguments in (
            worker_arguments(2, 0, None, None, False),
            worker_arguments(2, 10, "lo", keys, True),
        ):
            inspect.signature(dask_cuda.CUDAWorker).bind("scheduler", **arguments)
            assert arguments.keys() <= named
    assert inspect.iscoroutinefunction(dask_cuda.CUDAWorker.finished)
    imports = [
        (path.name, [alias.name for alias in node.names])
        for path in (ROOT / "dscan").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom | ast.Import)
        and "dask_cuda" in ast.unparse(node).split()
    ]
    assert imports == [("worker.py", ["CUDAWorker"])]
