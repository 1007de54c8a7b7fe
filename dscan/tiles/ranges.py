"""Sets of tile numbers."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from dscan.arrays import Flags, Ints


class Ranges:
    """A set of whole numbers, held as the fewest half-open ranges."""

    def __init__(self, pairs: ArrayLike = ()) -> None:
        """Make the set of the ranges (start, stop), in any order. They may touch, not overlap."""
        ranges = np.asarray(pairs, np.int64).reshape(-1, 2)
        ranges = ranges[ranges[:, 0] < ranges[:, 1]]
        edges = ranges[np.argsort(ranges[:, 0])].ravel()
        if np.any(np.diff(edges) < 0):
            raise ValueError("a tile is in two ranges")
        # An edge that occurs twice lies between two ranges that touch.
        values, counts = np.unique(edges, return_counts=True)
        self.edges: Ints = values[counts == 1]
        """The start and the stop of each range in turn, ascending."""

    @staticmethod
    def union(sets: Iterable["Ranges"]) -> "Ranges":
        """Return the union of sets that share no number."""
        return Ranges(np.concatenate([numbers.edges for numbers in sets]))

    def without(self, subset: "Ranges") -> "Ranges":
        """Return this set less `subset`, all of whose numbers must be in it."""
        return Ranges(np.sort(np.concatenate([self.edges, subset.edges])))

    def __len__(self) -> int:
        return int(np.sum(self.edges[1::2] - self.edges[0::2]))

    def contains(self, numbers: Ints) -> Flags:
        """Tell for each of `numbers` whether it is in the set."""
        inside: Flags = np.searchsorted(self.edges, numbers, side="right") % 2 == 1
        return inside

    def to_list(self) -> list[list[int]]:
        """Return the ranges as [start, stop] pairs, ascending."""
        pairs: list[list[int]] = self.edges.reshape(-1, 2).tolist()
        return pairs
