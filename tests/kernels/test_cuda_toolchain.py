"""The shipped CUDA code against NVIDIA's real compiler and packages. No GPU is needed."""

import ast
import inspect
import re
import subprocess
import sys
from functools import reduce
from pathlib import Path

import pytest

from benchmarks.gpu_engines import peak_program
from dscan.kernels.contract import SCREEN_SHAPES, TRAIT_SCREENS
from dscan.kernels.cuda.check import check_all
from dscan.kernels.cuda.device import CompileError, Compiler
from dscan.kernels.cuda.engines import ENGINES, Form
from dscan.kernels.cuda.program import Program, packing_program, scan_program
from tests.emulation.gpu import ROOT, SITE

pytestmark = pytest.mark.cuda

REASON = "CUDA's packages are not installed; run `make test-cuda`"


@pytest.fixture(scope="module")
def cupy():
    return pytest.importorskip("cupy", reason=REASON)


@pytest.fixture(scope="module")
def compiled(cupy, tmp_path_factory):
    """Give a function that returns the compiler's report on a source, and its machine code."""
    found = [path for site in sys.path for path in Path(site).glob("nvidia/*/bin/nvdisasm")]
    if not found:
        pytest.skip(REASON)
    cubin = tmp_path_factory.mktemp("nvrtc") / "code.cubin"

    def compile_for(sm, program, disassemble=True):
        code, report = Compiler().compile(program, sm, "--ptxas-options=-v")
        cubin.write_bytes(code)
        assert "warning" not in report.lower()
        # Such as that the products of wgmma cannot overlap, or that setmaxnreg is ignored.
        assert "Performance Loss" not in report
        assert "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in report
        assert set(re.findall(r"(\d+) bytes (?:stack|spill)", report)) == {"0"}, report
        code = subprocess.check_output([found[0], "-c", cubin], text=True) if disassemble else ""
        return report, code

    return compile_for


CARDS = (75, 80, 90, 100)


@pytest.mark.parametrize(
    ("sm", "engine"),
    [(sm, name) for sm in CARDS for name, engine in ENGINES.items() if sm in engine.capabilities],
)
def test_every_program_compiles_without_spills(compiled, sm, engine):
    instructions = {
        "wgmma": [r"BGMMA\.64x(96|128)x256\.AND\.POPC", "UBLKCP", "USETMAXREG"],
        "tensor": [r"BMMA\.168256\.AND\.POPC", r"LDGSTS\S*\.128"] if sm in (80, 90) else [],
    }.get(engine, [])
    screens = ENGINES[engine].screens
    # Screens of one kind share their counting loop, and disassembling takes as long as compiling.
    one_of_each_kind = {(SCREEN_SHAPES[s], s in TRAIT_SCREENS): s for s in screens}.values()
    for screen in screens:
        wanted = instructions if screen in one_of_each_kind else []
        for form in ENGINES[engine].forms(screen):
            report, code = compiled(sm, scan_program(engine, form), bool(wanted))
            assert [pattern for pattern in wanted if not re.search(pattern, code)] == []
            # With fewer, the counting warpgroups would wait for ever for their 232.
            assert engine != "wgmma" or "Used 168 registers" in report


@pytest.mark.parametrize("sm", CARDS)
def test_the_packing_kernels_compile_without_spills(compiled, sm):
    report, _ = compiled(sm, packing_program(), False)
    assert sorted(re.findall(r"entry function '(\w+)'", report)) == ["count", "pack", "weigh"]


def test_the_compiler_reports_a_mistake_and_serves_a_card_that_it_does_not_know(cupy):
    with pytest.raises(CompileError, match="mistake"):
        Compiler().compile(Program("#error mistake"), 90)
    assert b".entry pack" in Compiler().compile(packing_program(), 990)[0]


def test_an_architecture_between_the_known_ones_gets_ptx_of_the_one_before_it(cupy):
    code, _ = Compiler().compile(scan_program("tensor", Form("chi8_paper", missing=True)), 99)
    assert re.search(rb"\.target sm_90\b", code)


def test_cuda_13_sends_the_owner_of_a_v100_to_cu12(cupy):
    with pytest.raises(CompileError, match=r"sm_70 is too old.*\[cu12\]"):
        Compiler().compile(packing_program(), 70)


@pytest.mark.parametrize(
    ("engine", "instruction"), [("tensor", "BMMA.168256"), ("wgmma", "BGMMA"), ("popc", "POPC")]
)
def test_the_benchmarks_peak_is_of_the_engines_instruction(compiled, engine, instruction):
    _, code = compiled(90, peak_program(engine))
    assert code.count(instruction) >= 3


def real_signature(function):
    """Return a function's signature, which Cython gives only in the docstring's first line."""
    match = re.match(r"[\w.]+\((.*?)\)(?: ->.*)?$", (function.__doc__ or "").partition("\n")[0])
    if not match:
        return inspect.signature(function)
    untyped = re.sub(r"(^|, )[\w. ]+ (?=\w+(?:=|,|$))", r"\1", match[1])
    return inspect.signature(eval(f"lambda {untyped}: None"))


def test_every_call_to_cupy_fits_its_real_signature(cupy, emulator, monkeypatch, tmp_path):
    monkeypatch.setenv("DSCAN_CACHE_DIR", str(tmp_path))
    device, stand_in = emulator.device()
    assert not list(check_all(device, [("wgmma", "chi8_paper")]))[-1].fault
    device.pinned((1,))
    device.release()
    device.compiler.compile(packing_program(), 990)
    stand_in.cuda.runtime.deviceGetByPCIBusId(device.bus_id)
    # The stand-in has nothing but these, so dscan can be making no other call.
    offered = set(re.findall(r'(?:api\(|add\(\()"(.*?)"', (SITE / "cupy.py").read_text()))
    assert {name for name, _, _ in stand_in.calls} == offered
    for name, count, keywords in stand_in.calls:
        real = reduce(getattr, name.split("."), cupy)
        if name == "cuda.Function.__call__":
            # Cython records no signature for it, only the names of its parameters.
            code = Path(sys.modules[cupy.cuda.Function.__module__].__file__).read_bytes()
            assert (count, b"shared_mem" in code) == (6, True)
        elif callable(real):
            count -= isinstance(real, type)
            real_signature(real).bind(*range(count), **dict.fromkeys(keywords))
    runtime = Path(sys.modules[cupy.cuda.runtime.getDeviceProperties.__module__].__file__)
    assert all(
        key.encode() in runtime.read_bytes()
        for key in ("totalGlobalMem", "multiProcessorCount", "major", "minor")
    )
    assert cupy.cuda.driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES == 8
    assert cupy.cuda.runtime.cudaDevAttrComputeMode == 20
    assert issubclass(cupy.cuda.runtime.CUDARuntimeError, RuntimeError)
    assert issubclass(cupy.cuda.memory.OutOfMemoryError, MemoryError)


def test_the_call_to_dask_cuda_fits_its_real_signature(monkeypatch, tmp_path):
    dask_cuda = pytest.importorskip("dask_cuda", reason=REASON)
    from distributed import Nanny, Worker

    from dscan.cluster.keys import new_key
    from dscan.cluster.network import Network
    from dscan.cluster.worker import worker_arguments

    named = {
        name
        for maker in (dask_cuda.CUDAWorker, Nanny, Worker)
        for name, parameter in inspect.signature(maker.__init__).parameters.items()
        if parameter.kind != parameter.VAR_KEYWORD
    }
    for interface in (None, "lo"):
        arguments = worker_arguments(Network(str(tmp_path), new_key(), interface), 2, 10)
        inspect.signature(dask_cuda.CUDAWorker).bind("scheduler", preload=[], **arguments)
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
