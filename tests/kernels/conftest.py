import os
import platform
from functools import cache

import pytest

from dscan.kernels.cpu import CpuKernel
from dscan.kernels.cuda.engines import ENGINES
from dscan.kernels.cuda.kernel import CudaKernel
from dscan.native import native
from tests.kernels.served import FLAGS, SIMDE, SIMDE_FLAGS, ServedKernel, build

NATIVE = native.instruction_sets()
BUILDS = [*NATIVE, "sanitized"]
if "neon" not in NATIVE:
    BUILDS.append("neon under qemu")
if "avx512" not in NATIVE and platform.machine() == "x86_64":
    BUILDS.append("avx512 under simde")
WAYS = {"dense": native.Counting.DENSE, "sparse": native.Counting.SPARSE}
KERNELS = [
    pytest.param(f"{name} {way}", marks=() if name in NATIVE else pytest.mark.rebuilt)
    for name in BUILDS
    for way in WAYS
]
# Between them, the last two take both ways of copying to shared memory.
EMULATED = {"emulated wgmma": 90, "emulated tensor": 90, "emulated popc": 75}
KERNELS += [*EMULATED, *(pytest.param(f"real {name}", marks=pytest.mark.gpu) for name in ENGINES)]


def pytest_collection_modifyitems(items):
    """Test an engine only with the screens that it is for."""

    def applies(item):
        given = getattr(getattr(item, "callspec", None), "params", {})
        engine = ENGINES.get(str(given.get("kernel")).split()[-1])
        return not engine or given.get("screen", engine.screens[0]) in engine.screens

    items[:] = filter(applies, items)


@pytest.fixture(scope="session")
def cpu_kernel(program):
    """Give a function that returns the kernel of one of BUILDS that counts in one of WAYS."""
    started = []

    @cache
    def server(name):
        if name == "neon under qemu":
            emulator = program("qemu-aarch64")
            compiler = program("aarch64-linux-gnu-g++")
            return [emulator, build(compiler, ["-O2", "-static"], "neon", [])], "neon"
        if name == "avx512 under simde":
            if not SIMDE.exists():
                pytest.skip("SIMDe is not installed")
            vector_flags = [*SIMDE_FLAGS, *FLAGS.get(NATIVE[0], [])]
            return [build(program("g++"), ["-Og"], "avx512", vector_flags)], "avx512"
        flags = ["-Og", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
        vector_flags = FLAGS.get(NATIVE[0], [])
        return [build(program("g++"), flags, NATIVE[0], vector_flags)], NATIVE[0]

    def make(name, way):
        if name in NATIVE:
            return CpuKernel(name, WAYS[way])
        started.append(ServedKernel(*server(name), WAYS[way]))
        return started[-1]

    yield make
    for served in started:
        served.close()


@pytest.fixture(scope="session", params=KERNELS)
def kernel(request, cpu_kernel):
    """Give each kernel that this machine can run. All pass the same suite."""
    name, engine = request.param.rsplit(maxsplit=1)
    if name in BUILDS:
        return cpu_kernel(name, engine)
    if request.param in EMULATED:
        settings = {"sm": EMULATED[request.param], "sanitize": "DSCAN_TEST_SANITIZE" in os.environ}
        return CudaKernel(request.getfixturevalue("emulator").device(**settings)[0], engine)
    device = request.getfixturevalue("real_gpu")
    if device.card.capability not in ENGINES[engine].capabilities:
        pytest.skip(f"{device.card.name} has no {engine} engine")
    return CudaKernel(device, engine)
