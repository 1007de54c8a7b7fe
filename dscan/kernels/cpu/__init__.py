"""The SIMD kernels, behind the kernel contract."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from dscan.errors import InputError
from dscan.kernels.contract import BATCH, Block, Candidates, Pairing, Screen
from dscan.native import native

# Batches start small, so that a caller who wants only the best can soon raise the threshold.
_FIRST_BATCH = 4096


class CpuOperand(NamedTuple):
    packed: native.Operand
    variants: int
    table_shape: tuple[int, int, int]

    @property
    def nbytes(self) -> int:
        return self.packed.nbytes


def working_bytes(variants: int, samples: int, levels: int) -> int:
    """The most that a thread takes for sparse counting, with blocks of that size."""
    panels = -(-variants // 512)
    # Both blocks by variant and by sample; their missing calls, and the walkers' carriers.
    bits = 4 * 512 * panels * samples * levels // 8
    lists = 4 * max(variants * samples // 32, 4 << 20) + 256 * samples
    counters = (panels + 2) * 512 * 4 * samples.bit_length() * 64
    return bits + lists + counters


class CpuKernel:
    """Runs the instruction set that is named, else `DSCAN_ISA`, else the fastest there is.

    Each tile's data choose the way of `counting`, unless one is named.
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
        # A new scanner's working memory can take half as long to map in as a tile takes to count.
        self._idle: deque[native.Scanner] = deque()

    @property
    def device(self) -> str:
        return f"cpu ({self.instruction_set})"

    def prepare(self, block: Block) -> CpuOperand:
        levels, variants, _ = block.groups[0].shape
        packed = native.Operand(block.groups, block.sizes)
        return CpuOperand(packed, variants, (len(block.groups), levels, levels))

    def dense_only(self) -> "CpuKernel":
        """The same kernel, without the need for `working_bytes`."""
        return CpuKernel(self.instruction_set, native.Counting.DENSE)

    def free_memory(self) -> None:
        return None

    def release(self) -> None:
        self._idle.clear()

    def scan(
        self, tiles: Iterable[Pairing], screen: Screen
    ) -> Iterator[tuple[Pairing, Candidates]]:
        try:
            scanner = self._idle.pop()
        except IndexError:
            scanner = native.Scanner(self.instruction_set, self._counting)
        room = _FIRST_BATCH
        for tile in tiles:
            mask = tile.mask
            if mask is None:
                mask = np.zeros((tile.a.variants, 4), np.int32)
                mask[:, 3] = tile.b.variants
            scanner.start(screen.name, screen.threshold, tile.a.packed, tile.b.packed, mask)
            done = False
            while not done:
                pairs = np.empty((2, room), np.int32)
                counts = np.empty((room, *tile.a.table_shape), np.int32)
                found, done = scanner.next(screen.threshold, pairs, counts)
                room = room if done else min(2 * room, BATCH)
                if found:
                    yield tile, Candidates(pairs[0, :found], pairs[1, :found], counts[:found])
        self._idle.append(scanner)
