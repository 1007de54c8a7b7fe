import os
import platform

import pytest

from dscan.gpus import ENGINES
from dscan.kernels.cpu import CpuKernel
from dscan.kernels.cuda import CudaKernel
from dscan.native import native
from tests.kernels.served import ServedKernel, build

NATIVE = native.instruction_sets()
KERNELS = [*NATIVE, *(["neon under qemu"] * ("neon" not in NATIVE)), "sanitized"]
# Between them, these two take both ways of copying to shared memory.
EMULATED = {"emulated tensor": 90, "emulated popc": 75}
KERNELS += [*EMULATED, *(pytest.param(f"real {name}", marks=pytest.mark.gpu) for name in ENGINES)]


@pytest.fixture(scope="session", params=KERNELS)
def kernel(request, program, tmp_path_factory):
    """Every kernel that this machine can run. All pass the one suite."""
    if request.param in NATIVE:
        yield CpuKernel(request.param)
        return
    engine = request.param.split()[-1]
    if request.param in EMULATED:
        settings = {"sm": EMULATED[request.param], "sanitize": "DSCAN_TEST_SANITIZE" in os.environ}
        yield CudaKernel(request.getfixturevalue("emulator").device(**settings)[0], engine)
        return
    if engine in ENGINES:
        device = request.getfixturevalue("real_gpu")
        if device.card.capability < ENGINES[engine]:
            pytest.skip(f"{device.card.name} has no 1-bit tensor cores")
        yield CudaKernel(device, engine)
        return
    folder = tmp_path_factory.mktemp("kernel")
    if request.param == "sanitized":
        wide = ["avx2", "avx512"] if platform.machine() == "x86_64" else ["neon"]
        flags = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
        served = ServedKernel([build(program("g++"), flags, wide, folder)], NATIVE[0])
    else:
        emulator, compiler = program("qemu-aarch64"), program("aarch64-linux-gnu-g++")
        served = ServedKernel(
            [emulator, build(compiler, ["-O3", "-static"], ["neon"], folder)], "neon"
        )
    yield served
    served.close()
