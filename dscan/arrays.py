"""Names for the kinds of NumPy array that dscan passes around, and arrays of packed bits."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Counts = NDArray[np.int32]
Offsets = NDArray[np.intp]
"""Offsets into another array."""
Codes = NDArray[np.uint8]
"""Small numbers that stand for calls."""
Bits = NDArray[np.uint8]
"""Rows of one bit for each sample, low bit first, padded with zeros to whole 64-bit words."""
Columns = dict[str, Array]
"""Arrays by name, such as the columns of a table."""
Empty = Callable[[tuple[int, ...]], Bits]
"""A function that allocates an array of a given shape, for a bit plane to be read into."""


def row_bytes(samples: int) -> int:
    """Return the bytes in a row of `Bits` for so many samples."""
    return (samples + 63) // 64 * 8


def pack(flags: NDArray[np.bool_]) -> Bits:
    """Pack flags into `Bits` along the last axis, which has one flag for each sample."""
    packed = np.packbits(flags, axis=-1, bitorder="little")
    padded = np.zeros((*flags.shape[:-1], row_bytes(flags.shape[-1])), np.uint8)
    padded[..., : packed.shape[-1]] = packed
    return padded


def unpack(bits: Bits, samples: int | None = None) -> Flags:
    """Unpack `Bits` into a flag for each of `samples`, or by default for each bit."""
    return np.unpackbits(bits, -1, samples, "little").view(np.bool_)


def take_samples(bits: Bits, offsets: NDArray[np.integer]) -> Bits:
    """Return the bits of the samples at `offsets`, in that order. A negative offset gives 0."""
    return pack(unpack(bits).take(offsets, axis=1) & (offsets >= 0))


def count(bits: Bits) -> NDArray[np.int32]:
    """Count the bits that are set in each row."""
    counts: NDArray[np.int32] = np.bitwise_count(bits.view(np.uint64)).sum(-1, dtype=np.int32)
    return counts
