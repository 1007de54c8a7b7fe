"""A kernel that runs in serve.cpp, built with another compiler or other flags."""

import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from dscan.kernels import Candidates

ROOT = Path(__file__).parents[2]
_FLAGS = {"avx2": ["-mavx2", "-mfma"], "avx512": ["-mavx512f", "-mavx512vpopcntdq"]}


def build(compiler, flags, instruction_sets, folder):
    names = ["dispatch", "operand", "portable", *instruction_sets]
    sources = [ROOT / f"dscan/kernels/cpu/{name}.cpp" for name in names]

    def compile_one(source):
        target = folder / f"{source.stem}.o"
        command = [compiler, "-std=c++17", f"-I{ROOT}", *flags, *_FLAGS.get(source.stem, [])]
        subprocess.run([*command, "-c", source, "-o", target], check=True)
        return target

    with ThreadPoolExecutor(2) as pool:
        objects = list(pool.map(compile_one, [*sources, Path(__file__).with_name("serve.cpp")]))
    subprocess.run([compiler, *flags, *objects, "-o", folder / "serve"], check=True)
    return folder / "serve"


class ServedKernel:
    def __init__(self, command, instruction_set):
        self.device = instruction_set
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def close(self):
        self.process.communicate()
        assert self.process.returncode == 0

    def prepare(self, block):
        return block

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
        fields = [self.device.encode(), screen.name.encode()]
        for block in (a, b):
            levels, variants, _ = block.groups[0].shape
            fields.append(np.int32([variants, levels, *block.sizes]).tobytes())
            fields += [group.tobytes() for group in block.groups]
        for field in [*fields, mask.tobytes(), struct.pack("d", screen.threshold)]:
            self.process.stdin.write(struct.pack("q", len(field)) + field)
        self.process.stdin.flush()
        cursor, shape = 0, (len(a.groups), levels, levels)
        while cursor >= 0:
            found, cursor = struct.unpack("qq", self.process.stdout.read(16))
            words = np.frombuffer(
                self.process.stdout.read(4 * found * (2 + np.prod(shape))), np.int32
            )
            first, second, counts = np.split(words, [found, 2 * found])
            yield Candidates(first, second, counts.reshape(found, *shape))
