"""A block in the layout that scan.cu reads."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dscan.kernels.contract import Block
from dscan.kernels.cuda.device import Device
from dscan.kernels.cuda.program import ALIGNMENT, RUN

_STEP_BYTES = 32


@dataclass(frozen=True, eq=False)
class CudaOperand:
    array: Any
    """On the device: the arrays of scan.cu's Side, one after another."""
    nbytes: int
    variants: int
    has_missing: bool
    shape: tuple[int, tuple[int, ...], tuple[int, ...]]
    """Levels, and each group's samples and steps: what two sides of a tile must share."""
    side: tuple[int, ...]
    """The first fields of scan.cu's Side."""


def upload(block: Block, device: Device) -> CudaOperand:
    levels, variants, _ = block.groups[0].shape
    has_missing = any(group[-1].any() for group in block.groups)
    planes, padded = levels - 1 + has_missing, -(-variants // ALIGNMENT) * ALIGNMENT
    steps = tuple(max(1, -(-group.shape[2] // _STEP_BYTES)) for group in block.groups)
    totals = np.zeros((padded, len(steps), levels), np.int32)
    for number, group in enumerate(block.groups):
        totals[:variants, number, :planes] = _count(group[:planes]).T
    places = np.arange(padded, dtype=np.int32)
    rows, runs = places.copy(), np.empty(0, np.float32)
    if len(steps) == 1:
        places[:variants], runs = _by_frequency(totals[:variants, 0], block.sizes[0])
        rows[places] = np.arange(padded)
        totals = totals.take(places, axis=0)
    tables = [table.ravel().view(np.uint8) for table in (totals, places, rows, runs)]
    starts = list(accumulate([0, sum(steps) * planes * padded * _STEP_BYTES, *map(len, tables)]))
    whole = np.zeros(starts.pop(), np.uint8)
    np.concatenate(tables, out=whole[starts[1] :])
    # A step of one variant is one element, so that NumPy moves it in one piece.
    bits = whole[: starts[1]].view(f"V{_STEP_BYTES}").reshape(sum(steps), planes, padded)
    for number, (group, count) in enumerate(zip(block.groups, steps, strict=True)):
        wide, first = np.zeros((variants, count * _STEP_BYTES), np.uint8), sum(steps[:number])
        for plane in range(planes):
            wide[rows[:variants], : group.shape[2]] = group[plane]
            bits[first : first + count, plane, :variants] = wide.view(bits.dtype).T
    queue = device.queue()
    array = queue.upload(whole)
    queue.wait()
    address = device.address(array)
    return CudaOperand(
        array,
        whole.nbytes,
        variants,
        has_missing,
        (levels, block.sizes, steps),
        (*(address + start for start in starts), padded, planes),
    )


def _count(bits: NDArray[np.uint8]) -> NDArray[np.int32]:
    """Along the last axis, and in words as far as they go, since bytes are much slower."""
    bits, end = np.ascontiguousarray(bits), bits.shape[-1] // 8 * 8
    words, rest = (
        np.einsum("...i->...", np.bitwise_count(part), dtype=np.int32)
        for part in (bits[..., :end].view(np.uint64), bits[..., end:])
    )
    return np.asarray(words + rest)


def _by_frequency(
    totals: NDArray[np.int32], samples: int
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """The places in order of minor allele count, and the Runs of bounds.h in that order."""
    variants, levels = totals.shape
    *above, missing = totals.T
    counts = np.stack([samples - missing - sum(above), *above])
    counts = np.where(counts[0] >= counts[-1], counts, counts[::-1])
    places = np.argsort(np.arange(levels) @ counts)
    counts, firsts = counts.take(places, axis=1), np.arange(0, variants, RUN)
    runs = np.zeros((len(firsts), 7), np.float32)
    runs[:, :levels] = np.minimum.reduceat(counts, firsts, axis=1).T
    runs[:, 3 : 3 + levels] = np.maximum.reduceat(counts, firsts, axis=1).T
    runs[:, 6] = np.maximum.reduceat(missing[places], firsts)
    return places, runs
