"""The host's side of pack.cu, which turns the store's planes into operands on the card."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Bits, Counts, Offsets, unpack
from dscan.kernels.cuda.device import Device
from dscan.kernels.cuda.engines import ALIGNMENT, RUN
from dscan.kernels.cuda.program import packing_program
from dscan.kernels.packing import Packing

_PLANES = ("het", "hom_alt", "missing", "haploid", "alt_first")
_STEP_BITS = 256
_THREADS = 256
# What one thread block of each of pack.cu's kernels takes.
_VARIANTS_IN_A_COUNT = 8
_ROWS_IN_A_PACK = 32
# The tables that follow an operand's bits, in words for each row.
_MOST_TABLE_WORDS = 6


@dataclass(frozen=True, eq=False)
class CudaCalls:
    """A block's planes on the card, as the store has them."""

    planes: dict[str, Any]
    variants: int
    nbytes: int


@dataclass(frozen=True, eq=False)
class CudaOperand:
    """A block on the card, in the layout that the engines read."""

    array: Any
    """On the device: the arrays of tile.cuh's Side, one after another."""
    nbytes: int
    variants: int
    has_missing: bool
    shape: tuple[int, tuple[int, ...], tuple[int, ...]]
    """Levels, and each group's samples and steps: what two sides of a tile must share."""
    side: tuple[int, ...]
    """The first fields of tile.cuh's Side."""


class _UploadedPacking(NamedTuple):
    """A packing, as pack.cu takes it."""

    masks: Any
    order: Any
    words: int
    weights: Counts | None
    """With a trait: its `RoundedTrait.facts`, and then the rounded value of each step."""


def steps_by_group(packing: Packing) -> tuple[int, ...]:
    """Return the steps of 256 samples that each group takes."""
    if packing.trait:
        return (packing.trait.padded_length(_STEP_BITS),)
    return tuple(max(1, -(-size // _STEP_BITS)) for size in packing.sizes)


def _padded(variants: int) -> int:
    """Round a number of variants up to a multiple of `ALIGNMENT`."""
    return -(-variants // ALIGNMENT) * ALIGNMENT


def operand_bytes(packing: Packing, variants: int) -> int:
    """Return the most bytes that an operand of so many variants takes on the card."""
    row = sum(steps_by_group(packing)) * packing.levels * _STEP_BITS // 8 + 4 * _MOST_TABLE_WORDS
    weights = 1024 + 4 * sum(steps_by_group(packing)) if packing.trait else 0
    return _padded(variants) * row + weights


class Packer:
    """Makes operands on the card. Its work is urgent, since scans wait for it."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._samples: WeakKeyDictionary[Packing, _UploadedPacking] = WeakKeyDictionary()

    def load(self, planes: Mapping[str, Bits], variants: int) -> CudaCalls:
        """Copy a block's planes to the card."""
        wanted = {name: np.ascontiguousarray(planes[name]) for name in _PLANES if name in planes}
        with self._device.queue(is_urgent=True) as queue:
            copies = {name: queue.upload(bits) for name, bits in wanted.items()}
        return CudaCalls(copies, variants, sum(bits.nbytes for bits in wanted.values()))

    def totals(self, calls: CudaCalls, packing: Packing) -> Counts:
        """Count by [variant, group, plane]: each level above 0, and then the missing calls."""
        samples = self._uploaded(packing)
        device = self._device
        with device.queue(is_urgent=True) as queue:
            counts = queue.empty((calls.variants, len(samples.masks), 3))
            queue.launch(
                device.function(packing_program(), "count"),
                (-(-calls.variants // _VARIANTS_IN_A_COUNT),),
                _THREADS,
                *self._plane_arguments(calls, samples),
                np.int32(calls.variants),
                samples.masks,
                np.int32(len(samples.masks)),
                counts,
            )
            queue.wait()
            by_mask = queue.download(counts)
        if len(samples.masks) > len(packing.sizes):
            by_mask = np.einsum("vmp->vp", by_mask)[:, None]
        return by_mask if packing.levels == 3 else by_mask[..., ::2]

    def pack(self, calls: CudaCalls, packing: Packing, variants: Offsets | None) -> CudaOperand:
        """Pack all variants of `calls`, or those at these offsets, into an operand."""
        weights = self._uploaded(packing).weights
        steps = steps_by_group(packing)
        totals = self.totals(calls, packing)
        if variants is None:
            variants = np.arange(calls.variants)
        else:
            totals = totals.take(variants, axis=0)
        padded = _padded(len(variants))
        has_missing = bool(totals[..., -1].any())
        planes = packing.levels - 1 + has_missing
        sizes = packing.sizes
        if weights is not None:
            # The sums of the trait are a second group, whose totals the card fills in.
            sizes = (*sizes, 0)
            totals = np.concatenate([totals, np.zeros_like(totals)], axis=1)
        tables, order = _side_tables(totals, sizes[0], padded)
        if weights is not None:
            tables[1] = weights
        sources = np.full(padded, -1, np.int32)
        sources[: len(variants)] = variants[order]
        array, starts = self._fill_array(calls, packing, sources, planes, tables)
        return CudaOperand(
            array,
            4 * len(array),
            len(variants),
            has_missing,
            (packing.levels, sizes, steps),
            (*(self._device.address(array) + 4 * start for start in starts), padded, planes),
        )

    def _fill_array(
        self, calls: CudaCalls, packing: Packing, sources: Counts, planes: int, tables: list[Counts]
    ) -> tuple[Any, list[int]]:
        """Write an operand's bits and then its `tables` into one array on the card.

        `sources` has the variant of each row, or -1. Returns the array, and where its parts start.
        """
        samples = self._uploaded(packing)
        steps = sum(steps_by_group(packing))
        padded = len(sources)
        *starts, length = accumulate([0, steps * planes * padded * 8, *map(len, tables)])
        with self._device.queue(is_urgent=True) as queue:
            array = queue.empty((length,))
            queue.upload(np.concatenate(tables), array[starts[1] :])
            queue.launch(
                self._device.function(packing_program(), "pack"),
                (steps * padded // _ROWS_IN_A_PACK,),
                _THREADS,
                *self._plane_arguments(calls, samples),
                queue.upload(sources),
                np.int32(padded),
                samples.order,
                np.int32(packing.levels),
                np.int32(planes),
                array,
            )
            if samples.weights is not None:
                queue.launch(
                    self._device.function(packing_program(), "weigh"),
                    (-(-planes * padded // _THREADS),),
                    _THREADS,
                    array,
                    np.int32(padded),
                    np.int32(planes),
                    array[starts[3] - steps :],
                    np.int32(steps),
                    array[starts[1] :],
                )
        return array, starts

    def _plane_arguments(self, calls: CudaCalls, samples: _UploadedPacking) -> list[Any]:
        """Return the first arguments of `count` and `pack`: the planes, and their width."""
        if calls.nbytes != 4 * samples.words * calls.variants * len(calls.planes):
            raise ValueError("the calls and the packing differ in their samples")
        null = np.uint64(0)
        return [*(calls.planes.get(name, null) for name in _PLANES), np.int32(samples.words)]

    def _uploaded(self, packing: Packing) -> _UploadedPacking:
        """Return a packing's masks and order of samples on the card, uploading them once."""
        samples = self._samples.get(packing)
        if samples is not None:
            return samples
        masks = []
        orders = []
        for parts, steps in zip(packing.parts, steps_by_group(packing), strict=True):
            masks += [np.append(np.uint32(part), bits.view(np.uint32)) for part, bits in parts]
            order = np.concatenate([4 * np.flatnonzero(unpack(bits)) + p for p, bits in parts])
            orders.append(np.pad(order, (0, steps * _STEP_BITS - len(order)), constant_values=-1))
        weights = None
        if trait := packing.trait:
            order, numbers = trait.layout(_STEP_BITS)
            orders = [np.maximum(4 * order, -1)]
            weights = np.append(trait.facts, numbers)
        with self._device.queue(is_urgent=True) as queue:
            arrays = queue.upload(np.stack(masks)), queue.upload(np.concatenate(orders, dtype="i4"))
        samples = self._samples[packing] = _UploadedPacking(*arrays, len(masks[0]) - 1, weights)
        return samples


def _side_tables(totals: Counts, samples: int, padded: int) -> tuple[list[Counts], Offsets | slice]:
    """Return the four tables that follow the bits of tile.cuh's Side, and each row's variant."""
    variants, groups, _ = totals.shape
    order: Offsets | slice = slice(None)
    offsets = rows = runs = np.empty(0, np.int32)
    if groups == 1:
        order, bounds = _sort_by_frequency(totals[:, 0], samples)
        offsets, rows = np.tile(np.arange(padded, dtype=np.int32), (2, 1))
        offsets[:variants] = order
        rows[order] = np.arange(variants)
        totals = totals.take(order, axis=0)
        runs = bounds.view(np.int32).ravel()
    in_rows = np.zeros((padded, *totals.shape[1:]), np.int32)
    in_rows[:variants] = totals
    return [in_rows.ravel(), offsets, rows, runs], order


def _sort_by_frequency(totals: Counts, samples: int) -> tuple[Offsets, NDArray[np.float32]]:
    """Sort variants by minor allele count. Return that order, and the Runs of bounds.h in it."""
    variants, levels = totals.shape
    *above, missing = totals.T
    counts = np.stack([samples - missing - sum(above), *above])
    counts = np.where(counts[0] >= counts[-1], counts, counts[::-1])
    offsets = np.argsort(np.arange(levels) @ counts)
    counts = counts.take(offsets, axis=1)
    firsts = np.arange(0, variants, RUN)
    runs = np.zeros((len(firsts), 7), np.float32)
    runs[:, :levels] = np.minimum.reduceat(counts, firsts, axis=1).T
    runs[:, 3 : 3 + levels] = np.maximum.reduceat(counts, firsts, axis=1).T
    runs[:, 6] = np.maximum.reduceat(missing[offsets], firsts)
    return offsets, runs
