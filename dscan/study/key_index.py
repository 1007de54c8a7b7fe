"""Looking up many 64-bit keys at once, in any order, among keys that may repeat."""

import numpy as np

from dscan.arrays import Array, Flags, Ints
from dscan.native import native

NO_KEY = 0
_NO_ROW = np.iinfo(np.uint32).max
_MOST_REPEATS = 100


class KeyIndex:
    """A hash table from keys to the rows that have them."""

    def __init__(self, keys: Array) -> None:
        self._keys = keys.view(np.uint64)
        self._slots = np.empty(1 << (3 * len(keys) // 2 + 1).bit_length(), np.uint32)
        self._next_rows = np.empty(len(keys), np.uint32)
        native.fill_key_table(self._keys, self._slots, self._next_rows)

    def _first_rows(self, keys: Array) -> Array:
        """Return the first row that has each key, or _NO_ROW."""
        rows = np.empty(len(keys), np.uint32)
        native.find_keys(self._keys, self._slots, keys.view(np.uint64), rows)
        return rows

    def has(self, keys: Array) -> Flags:
        """Flag the keys that any row has."""
        flags: Flags = self._first_rows(keys) != _NO_ROW
        return flags

    def find(self, keys: Array) -> tuple[Ints, Array]:
        """Return each match as an offset in `keys`, and a row that has that key.

        Keys of very many rows match nothing if they are asked for so often that the matches would
        grow with the square of the input.
        """
        room = max(len(self._keys), _MOST_REPEATS * len(keys))
        offsets = np.arange(len(keys))
        rows = self._first_rows(keys)
        found = [(offsets[:0], rows[:0])]
        while len(offsets) and room >= 0:
            offsets = offsets[rows != _NO_ROW]
            rows = rows[rows != _NO_ROW]
            found.append((offsets, rows))
            room -= len(rows)
            rows = self._next_rows[rows]
        unfinished = offsets[rows != _NO_ROW]
        offsets, rows = map(np.concatenate, zip(*found, strict=True))
        is_whole = ~np.isin(offsets, unfinished)
        return offsets[is_whole], rows[is_whole]
