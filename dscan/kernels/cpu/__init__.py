"""The SIMD kernels, behind the kernel contract."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Bits, Counts, Ints, Offsets
from dscan.kernels.contract import CandidateBatch, Pairing, Screen, Workload, largest_batch
from dscan.kernels.packing import GenotypePacking, Packing, count_among
from dscan.kernels.rounding import WORD
from dscan.machine.memory import Budget, Needs
from dscan.messages.errors import InputError
from dscan.native import native

# Batches start small, so that a caller who wants only the best can soon raise the threshold.
_FIRST_BATCH = 4096

PANEL_VARIANTS = 32_768
"""A worker caches so many variants to pair each new block with. A core then reads under 10 MB/s."""


class CpuCalls(NamedTuple):
    """A block's planes, as the store has them."""

    planes: Mapping[str, Bits]
    variants: int

    @property
    def nbytes(self) -> int:
        return sum(bits.nbytes for bits in self.planes.values())


class CpuOperand(NamedTuple):
    """A block in the layout that the native scanner reads."""

    packed: native.Operand
    variants: int
    table_shape: tuple[int, int, int]

    @property
    def nbytes(self) -> int:
        return self.packed.nbytes


def memory_needs(work: Workload) -> Needs:
    """Return the memory that a scan needs on the cores, to which any worker may fall back."""
    samples = sum(work.packing.sizes)
    levels = work.packing.levels
    trait = work.packing.trait
    if trait:
        samples = WORD * trait.padded_length(WORD)
    block = work.block_size * (samples * levels // 7 + work.variant)
    return Needs(
        base=work.base,
        thread=work.thread + work.loading + 2 * work.calls + 2 * block,
        working=0 if trait else _working_bytes(work.block_size, samples, levels),
        # Sparse counting cannot skip the pairs outside a window, nor fill half a panel.
        gain=max(1.0, 4 * work.fill * min(1, work.block_size / 512)),
        block=block,
        blocks=work.blocks * work.packings,
        panel=min(work.blocks, max(1, PANEL_VARIANTS // work.block_size)),
    )


def _working_bytes(variants: int, samples: int, levels: int) -> int:
    """Return the most bytes that a thread takes for sparse counting of blocks of this size."""
    panels = -(-variants // 512)
    # Both blocks by variant and by sample; their missing calls, and the walkers' carriers.
    bits = 4 * 512 * panels * samples * levels // 8
    lists = 4 * max(variants * samples // 32, 4 << 20) + 256 * samples
    counters = (panels + 2) * 512 * 4 * samples.bit_length() * 64
    return bits + lists + counters


def _mask(tile: Pairing) -> Counts:
    """Return a tile's mask, or one that allows every pair if it has none."""
    if tile.mask is not None:
        return tile.mask
    mask = np.zeros((tile.a.variants, 4), np.int32)
    mask[:, 3] = tile.b.variants
    return mask


class CpuKernel:
    """The kernel for CPUs, on the named instruction set, or `DSCAN_ISA`, or else the fastest.

    Each tile is counted densely or sparsely, whichever is cheaper, unless `counting` says which.
    """

    speed = 0.0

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
        self.instruction_set = chosen
        self._counting = counting
        # A new scanner's working memory can take half as long to map in as a tile takes to count.
        self._idle: deque[native.Scanner] = deque()

    @property
    def device(self) -> str:
        return f"cpu ({self.instruction_set})"

    def fit(
        self, work: Workload, threads: int, memory: int, cached: int
    ) -> tuple["CpuKernel", Budget]:
        """Return the scan's budget, with a dense-only kernel if sparse counting does not fit."""
        budget = memory_needs(work).fit(threads, memory)
        return self if budget.has_working else self.dense_only(), budget

    def dense_only(self) -> "CpuKernel":
        """Return a kernel that always counts densely, and so needs less working memory."""
        return CpuKernel(self.instruction_set, native.Counting.DENSE)

    def empty(self, shape: tuple[int, ...]) -> Bits:
        return np.empty(shape, np.uint8)

    def load(self, planes: Mapping[str, Bits], variants: int) -> CpuCalls:
        return CpuCalls(planes, variants)

    def count(self, calls: CpuCalls, packing: GenotypePacking) -> Counts:
        """Count the samples by [group, genotype, variant]."""
        planes = calls.planes
        tables = []
        for samples, size in zip(packing.groups, packing.sizes, strict=True):
            het, hom_alt, missing = (
                count_among(planes[name], samples) if name in planes else np.zeros(calls.variants)
                for name in packing.planes
            )
            tables.append([size - het - hom_alt - missing, het, hom_alt])
        return np.array(tables, np.int32)

    def prepare(
        self, calls: CpuCalls, packing: Packing, variants: Offsets | None = None
    ) -> CpuOperand:
        """Pack all variants of `calls`, or those at these offsets, into an operand."""
        block = packing.block(*calls)
        groups = block.groups
        if variants is not None:
            groups = tuple(group.take(variants, axis=1) for group in groups)
        levels, count, _ = groups[0].shape
        shape = len(groups) + (block.weights is not None), levels, levels
        return CpuOperand(native.Operand(groups, block.sizes, block.weights), count, shape)

    def release(self) -> None:
        self._idle.clear()

    def _take_scanner(self) -> native.Scanner:
        """Take an idle native scanner, or make a new one."""
        try:
            return self._idle.pop()
        except IndexError:
            return native.Scanner(self.instruction_set, self._counting)

    def sum_r2(self, tile: Pairing, of_a: Ints, of_b: Ints) -> bool:
        """Add each masked pair's r2 to its two variants' sums, exactly as native.add_scores would.

        Returns False, and adds nothing, if the tile has no quicker way than yielding every pair.
        If both sides are the same operand, `of_a` must be `of_b`, and the mask must allow each
        pair in one order only.
        """
        scanner = self._take_scanner()
        has_summed = scanner.sum_r2(tile.a.packed, tile.b.packed, _mask(tile), of_a, of_b)
        self._idle.append(scanner)
        return has_summed

    def scan(
        self, tiles: Iterable[Pairing], screen: Screen
    ) -> Iterator[tuple[Pairing, CandidateBatch]]:
        """Yield each tile's candidates in batches, which grow while a tile fills them."""
        scanner = self._take_scanner()
        room = _FIRST_BATCH
        for tile in tiles:
            scanner.start(screen.name, screen.threshold, tile.a.packed, tile.b.packed, _mask(tile))
            done = False
            while not done:
                pairs = np.empty((2, room), np.int32)
                counts = np.empty((room, *tile.a.table_shape), np.int32)
                count, done = scanner.next(screen.threshold, pairs, counts)
                if not done:
                    room = min(2 * room, largest_batch(tile.a.table_shape))
                if count:
                    yield tile, CandidateBatch(pairs[0, :count], pairs[1, :count], counts[:count])
        self._idle.append(scanner)
