"""The SIMD kernels, behind the kernel contract."""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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
    """Runs the instruction set that is named, else `DSCAN_ISA`, else the fastest there is."""

    def __init__(self, instruction_set: str | None = None) -> None:
        usable = native.instruction_sets()
        chosen = instruction_set or os.environ.get("DSCAN_ISA", "").strip().lower() or usable[0]
        if chosen not in usable:
            raise InputError(
                f"DSCAN_ISA is {chosen!r}, which this processor does not run. "
                f"Unset it, or choose one of: {', '.join(usable)}."
            )
        self.instruction_set = chosen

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
        for tile in tiles:
            mask = tile.mask
            if mask is None:
                mask = np.zeros((tile.a.variants, 4), np.int32)
                mask[:, 3] = tile.b.variants
            for candidates in self._scan(tile.a, tile.b, mask, screen):
                yield tile, candidates

    def _scan(
        self, a: CpuOperand, b: CpuOperand, mask: NDArray[np.int32], screen: Screen
    ) -> Iterator[Candidates]:
        cursor = 0
        while cursor >= 0:
            pairs = np.empty((2, BATCH), np.int32)
            counts = np.empty((BATCH, *a.table_shape), np.int32)
            found, cursor = native.scan(
                self.instruction_set,
                screen.name,
                a.packed,
                b.packed,
                mask,
                screen.threshold,
                cursor,
                pairs,
                counts,
            )
            if found:
                yield Candidates(pairs[0, :found], pairs[1, :found], counts[:found])
