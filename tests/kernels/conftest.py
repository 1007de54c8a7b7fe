import platform

import pytest

from dscan.kernels.cpu import CpuKernel
from dscan.native import native
from tests.kernels.served import ServedKernel, build

NATIVE = native.instruction_sets()
KERNELS = [*NATIVE, *(["neon under qemu"] * ("neon" not in NATIVE)), "sanitized"]


@pytest.fixture(scope="session", params=KERNELS)
def kernel(request, program, tmp_path_factory):
    """Every kernel that this machine can run. All pass the one suite."""
    if request.param in NATIVE:
        yield CpuKernel(request.param)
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
