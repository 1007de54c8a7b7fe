"""Sums of r2 by distance. They are whole numbers, so the order of adding cannot change them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dscan.stats.tails import Floats

# r2 is kept to 48 binary places, in two halves. That leaves room for 5e11 pairs in a bin.
_HALF = 2.0**24


class DistanceSums:
    """Bins of `width` bases from 0 to `window`. As in NumPy's histogram, the last has both ends."""

    def __init__(self, window: int, width: int) -> None:
        self._window, self._width = window, width
        self._sums = np.zeros((3, -(-window // width)), np.int64)

    def add(self, distance: NDArray[np.int64], r2: Floats) -> None:
        """Pairs without an r2 are left out. Up to 2**28 at once are added exactly."""
        if not (defined := r2 == r2).all():
            distance, r2 = distance[defined], r2[defined]
        count = self._sums.shape[1]
        bins = np.minimum(distance // self._width, count - 1)
        scaled = r2 * _HALF
        high = np.floor(scaled)
        for sums, weights in zip(
            self._sums, (None, high, np.rint((scaled - high) * _HALF)), strict=True
        ):
            sums += np.bincount(bins, weights, count).astype(np.int64)

    def merge(self, other: "DistanceSums") -> None:
        self._sums += other._sums

    def means(self) -> dict[str, NDArray[Any]]:
        """Columns with a row for each bin that holds a pair."""
        bins = np.flatnonzero(self._sums[0])
        pairs, high, low = self._sums[:, bins]
        return {
            "distance_from": bins * self._width,
            "distance_to": np.minimum((bins + 1) * self._width, self._window),
            "pairs": pairs,
            "mean_r2": (high + low / _HALF) / _HALF / pairs,
        }
