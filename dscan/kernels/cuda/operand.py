"""A block in the layout that scan.cu reads."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dscan.kernels.contract import Block
from dscan.kernels.cuda.device import Device
from dscan.kernels.cuda.program import ALIGNMENT

_STEP_BYTES = 32


@dataclass(frozen=True, eq=False)
class CudaOperand:
    array: Any
    """On the device: the bits, and then the totals."""
    nbytes: int
    variants: int
    has_missing: bool
    shape: tuple[int, tuple[int, ...], tuple[int, ...]]
    """Levels, and each group's samples and steps: what two sides of a tile must share."""
    side: tuple[int, int, int, int]
    """The first fields of scan.cu's Side."""


def upload(block: Block, device: Device) -> CudaOperand:
    levels, variants, _ = block.groups[0].shape
    has_missing = any(group[-1].any() for group in block.groups)
    planes, padded = levels - 1 + has_missing, -(-variants // ALIGNMENT) * ALIGNMENT
    steps = tuple(max(1, -(-group.shape[2] // _STEP_BYTES)) for group in block.groups)
    size = sum(steps) * planes * padded * _STEP_BYTES
    whole = np.zeros(size + padded * len(steps) * levels * 4, np.uint8)
    # A step of one variant is one element, so that NumPy moves it in one piece.
    bits = whole[:size].view(f"V{_STEP_BYTES}").reshape(-1, planes, padded)
    totals = whole[size:].view(np.int32).reshape(padded, len(steps), levels)
    for place, (group, count) in enumerate(zip(block.groups, steps, strict=True)):
        rows, first = np.zeros((variants, count * _STEP_BYTES), np.uint8), sum(steps[:place])
        for plane in range(planes):
            rows[:, : group.shape[2]] = group[plane]
            bits[first : first + count, plane, :variants] = rows.view(bits.dtype).T
            totals[:variants, place, plane] = np.bitwise_count(rows.view(np.uint64)).sum(axis=1)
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
        (address, address + size, padded, planes),
    )
