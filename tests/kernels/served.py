"""A kernel that runs in serve.cpp, built with another compiler or other flags."""

import hashlib
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from dscan.kernels import CandidateBatch, CpuKernel
from dscan.kernels.packing import GroupedCalls
from tests.emulation.compiler import cached

ROOT = Path(__file__).parents[2]
_SOURCES = ROOT / "dscan/kernels/cpu"
_SERVER = Path(__file__).with_name("serve.cpp")
_ROUTINES = {"avx512": "kAvx512", "avx2": "kAvx2", "neon": "kNeon", "portable": "kPortable"}

FLAGS = {
    "avx2": ["-mavx2", "-mfma"],
    "avx512": [f"-mavx512{part}" for part in ("f", "bw", "vbmi2", "vpopcntdq")],
}
SIMDE = Path("/usr/include/simde/x86/avx512.h")
# SIMDe stands in for the intrinsics, so that any x86 processor runs the AVX-512 source.
SIMDE_FLAGS = ["-DSIMDE_ENABLE_NATIVE_ALIASES", "-include", SIMDE]


def build(compiler, flags, instruction_set, vector_flags):
    """Return serve.cpp's program, compiled once for all processes until a source changes."""
    sources = [*_SOURCES.glob("*.cpp"), *_SOURCES.parent.rglob("*.h"), _SERVER, Path(__file__)]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).hexdigest()
    version = subprocess.check_output([compiler, "--version"])
    key = [digest, version, flags, instruction_set, vector_flags]

    def make(target):
        with TemporaryDirectory() as folder:
            _compile(compiler, flags, instruction_set, vector_flags, Path(folder), target)

    return cached(ROOT / "build" / "served", ".serve", key, make)


def _compile(compiler, flags, instruction_set, vector_flags, folder, target):
    """Compile with one instruction set, which stands in for the others and is taken to run."""
    sources = [_SOURCES / f"{instruction_set}.cpp", _SERVER]
    sources += [path for path in _SOURCES.glob("*.cpp") if path.stem not in {*_ROUTINES, "binding"}]
    common = [compiler, "-std=c++17", f"-I{ROOT}", "-Wno-psabi", *flags]
    common += [f"-D{name}=kOnly" for name in _ROUTINES.values()]
    common += ["-D__builtin_cpu_supports(feature)=1"]
    rest = folder / "rest.cpp"
    rest.write_text("".join(f'#include "{source}"\n' for source in sources[1:]))
    jobs = [[*common, *vector_flags, "-c", sources[0], "-o", folder / "vector.o"]]
    jobs += [[*common, "-c", rest, "-o", folder / "rest.o"]]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(subprocess.check_call, jobs))
    subprocess.check_call([*common, folder / "vector.o", folder / "rest.o", "-o", target])


class ServedKernel:
    def __init__(self, command, instruction_set, counting):
        self.device = instruction_set
        command = [*command, instruction_set, str(counting.value)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def close(self):
        self.process.communicate()
        assert self.process.returncode == 0

    # These are the same in every build.
    load = CpuKernel.load
    count = CpuKernel.count

    def prepare(self, calls, packing, variants=None):
        block = packing.block(*calls)
        chosen = slice(None) if variants is None else variants
        return GroupedCalls(
            tuple(group[:, chosen] for group in block.groups), block.sizes, block.weights
        )

    def scan(self, tiles, screen):
        for tile in tiles:
            whole = np.tile(
                np.int32([0, 0, 0, tile.b.groups[0].shape[1]]), (tile.a.groups[0].shape[1], 1)
            )
            for batch in self._scan(
                tile.a, tile.b, whole if tile.mask is None else tile.mask, screen
            ):
                yield tile, batch

    def _scan(self, a, b, mask, screen):
        fields = [screen.name.encode(), bytes([a is b])]
        for block in (a, b):
            levels, variants, _ = block.groups[0].shape
            fields.append(np.int32([variants, levels, *block.sizes]).tobytes())
            fields += [group.tobytes() for group in block.groups]
            fields.append(b"" if block.weights is None else block.weights.tobytes())
        for field in [*fields, mask.tobytes(), struct.pack("d", screen.threshold)]:
            self.process.stdin.write(struct.pack("q", len(field)) + field)
        done = False
        shape = (len(a.groups) + (a.weights is not None), levels, levels)
        while not done:
            self.process.stdin.write(struct.pack("qd", 8, screen.threshold))
            self.process.stdin.flush()
            found, done = struct.unpack("qq", self.process.stdout.read(16))
            words = np.frombuffer(
                self.process.stdout.read(4 * found * (2 + np.prod(shape))), np.int32
            )
            first, second, counts = np.split(words, [found, 2 * found])
            yield CandidateBatch(first, second, counts.reshape(found, *shape))
