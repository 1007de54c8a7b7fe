"""Looking up many 64-bit keys at once, in any order, among keys that may repeat."""

import numpy as np

from dscan.arrays import Array, Ints

# Multiplying by an odd number maps keys one to one, and spreads near ones over the buckets.
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_MOST_REPEATS = 100


class KeyIndex:
    """A hash table from keys to the rows that have them, as flat arrays."""

    def __init__(self, keys: Array, rows: Ints) -> None:
        spread = keys.view(np.uint64) * _SPREAD
        order = spread.argsort()
        spread = spread[order]
        self._rows = rows.astype(np.uint32)[order]
        del order
        is_new = np.ones(len(keys) + 1, np.bool_)
        is_new[1:-1] = spread[1:] != spread[:-1]
        self._keys = spread[is_new[:-1]]
        del spread
        self._key_starts = np.flatnonzero(is_new).astype(np.uint32)
        bits = max(1, len(self._keys).bit_length() - 1)
        self._shift = np.uint64(64 - bits)
        sizes = np.bincount((self._keys >> self._shift).view(np.int64), minlength=1 << bits)
        self._bucket_starts = np.zeros(len(sizes) + 1, np.uint32)
        sizes.cumsum(out=self._bucket_starts[1:])

    def find(self, keys: Array) -> tuple[Ints, Ints]:
        """Return each match as an ascending offset in `keys`, and a row that has that key.

        Keys of very many rows are passed over if they are asked for so often that the matches
        would grow with the square of the input.
        """
        spread = keys.view(np.uint64) * _SPREAD
        buckets = (spread >> self._shift).view(np.int64)
        offsets, slots = expand(self._bucket_starts[buckets], self._bucket_starts[buckets + 1])
        is_equal = self._keys[slots] == spread[offsets]
        offsets = offsets[is_equal]
        slots = slots[is_equal]
        starts = self._key_starts[slots]
        stops = self._key_starts[slots + 1]
        if (stops - starts).sum() > max(len(self._rows), _MOST_REPEATS * len(keys)):
            stops = np.where(stops - starts > _MOST_REPEATS, starts, stops)
        matches, slots = expand(starts, stops)
        return offsets[matches], self._rows[slots].astype(np.int64)


def expand(starts: Array, stops: Array) -> tuple[Ints, Ints]:
    """Return, for each member of each of these ranges, the range's offset and the member."""
    lengths = (stops - starts).astype(np.int64)
    offsets = np.repeat(np.arange(len(starts)), lengths)
    return offsets, np.arange(len(offsets)) + (stops - lengths.cumsum())[offsets]
