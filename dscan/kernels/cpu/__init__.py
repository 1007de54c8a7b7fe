"""The SIMD kernels, behind the kernel contract."""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from dscan.errors import InputError
from dscan.kernels.contract import BATCH, Block, Candidates, Pairing, Screen
from dscan.native import native


class CpuOperand(NamedTuple):
    packed: native.Operand
    variants: int
    table_shape: tuple[int, int, int]

    @property
    def nbytes(self) -> int:
        return self.packed.nbytes


class CpuKernel:
    """Runs the instruction set that is named, else `DSCAN_ISA`, else the fastest there is.

    Only tests and benchmarks name a way of `counting`. Otherwise each tile's data choose it.
    """

    def __init__(
        self,
        instruction_set: str | None = None,
        counting: native.Counting = native.Counting.CHEAPER,
    ) -> None:
        usable = native.instruction_sets()
        chosen = instruction_set or os.environ.get("DSCAN_ISA", "").strip().lower() or usable[0]
        if chosen not in usable:
            raise InputError(
                f"DSCAN_ISA is {chosen!r}, which this processor does not run. "
                f"Unset it, or choose one of: {', '.join(usable)}."
            )
        self.instruction_set, self._counting = chosen, counting

    @property
    def device(self) -> str:
        return f"cpu ({self.instruction_set})"

    def prepare(self, block: Block) -> CpuOperand:
        levels, variants, _ = block.groups[0].shape
        packed = native.Operand(block.groups, block.sizes)
        return CpuOperand(packed, variants, (len(block.groups), levels, levels))

    def free_memory(self) -> None:
        return None

    def release(self) -> None:
        pass

    def scan(
        self, tiles: Iterable[Pairing], screen: Screen
    ) -> Iterator[tuple[Pairing, Candidates]]:
        scanner = native.Scanner(self.instruction_set, self._counting)
        for tile in tiles:
            mask = tile.mask
            if mask is None:
                mask = np.zeros((tile.a.variants, 4), np.int32)
                mask[:, 3] = tile.b.variants
            scanner.start(screen.name, screen.threshold, tile.a.packed, tile.b.packed, mask)
            for candidates in _batches(scanner, tile.a.table_shape):
                yield tile, candidates


def _batches(scanner: native.Scanner, table_shape: tuple[int, int, int]) -> Iterator[Candidates]:
    # Only the pages that candidates are written to take memory.
    room, done = native.Scanner.LEAST_ROOM + BATCH * 7 // 8, False
    while not done:
        pairs, counts = np.empty((2, room), np.int32), np.empty((room, *table_shape), np.int32)
        found, done = scanner.next(pairs, counts)
        for start in range(0, found, BATCH):
            some = slice(start, min(found, start + BATCH))
            yield Candidates(pairs[0, some], pairs[1, some], counts[some])
