"""Names for the kinds of NumPy array that dscan passes around, and arrays of packed bits."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
"""Numbers in single precision, for large matrices."""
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

# A square of this side, and its mirror image, fit in a core's cache.
_PART_SIDE = 256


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


def mirrored_parts(matrix: Array) -> Iterator[tuple[int, int, Array, Array]]:
    """Yield each small square on or below a matrix's diagonal, to be read or written in place.

    It comes as its first row, its first column, its view, and the view of its mirror image.
    """
    for row in range(0, len(matrix), _PART_SIDE):
        for column in range(0, row + 1, _PART_SIDE):
            part = slice(row, row + _PART_SIDE), slice(column, column + _PART_SIDE)
            yield row, column, matrix[part], matrix.T[part]


def square_of(triangle: Iterable[Array], side: int) -> NDArray[np.float32]:
    """Make a symmetric matrix from the rows of its lower triangle, with no second copy of it."""
    matrix = np.zeros((side, side), np.float32)
    for row, entries in enumerate(triangle):
        matrix[row, : row + 1] = entries
    for row, column, part, mirrored in mirrored_parts(matrix):
        mirrored += np.tril(part, -1) if row == column else part
    return matrix
