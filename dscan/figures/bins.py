"""Gathering any number of pairs into a grid of bins of fixed size."""

from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

import numpy as np

from dscan.arrays import Columns, Floats, Ints

MOST_BINS = 400
"""Along an axis of a map: so few that a bin with one hit still covers a pixel in a notebook."""

Points = Iterable[tuple[Ints, Ints, Floats]]
"""Batches of x, y and a value that is not negative."""


class AxisBins(NamedTuple):
    """`size` bins of one `width` along an axis."""

    start: int
    width: int
    size: int

    @classmethod
    def covering(cls, start: int, stop: int, most: int) -> "AxisBins":
        """Cover a range with about `most` bins or fewer, whose edges are round numbers."""
        widths = (digits * 10**power // 10 for power in count() for digits in (10, 20, 25, 50))
        width = next(width for width in widths if width * most >= stop - start)
        start -= start % width
        return cls(start, width, max(1, -((start - stop) // width)))

    @property
    def stop(self) -> int:
        """Return the upper edge of the last bin."""
        return self.start + self.width * self.size

    @property
    def edges(self) -> Ints:
        """Return the lower edge of each bin, and then the upper edge of the last."""
        return self.start + self.width * np.arange(self.size + 1, dtype=np.int64)

    def bin_of(self, coordinates: Ints) -> Ints:
        """Return the number of the bin that holds each coordinate."""
        # The last bin also holds its upper edge, since a window includes its own width.
        return np.minimum((coordinates - self.start) // self.width, self.size - 1)


class BinnedValues(NamedTuple):
    """A value for each bin of a grid."""

    x: AxisBins
    y: AxisBins
    values: Floats
    """By [y, x]; NaN where there is no pair."""


def tally_points(points: Points, x: AxisBins, y: AxisBins, aggregate: str) -> Columns:
    """Bin points on a grid. Return each cell's `count`, and the `max` or `sum` of its values."""
    values = np.zeros(y.size * x.size)
    counts = np.zeros(y.size * x.size, np.int64)
    combine = np.maximum if aggregate == "max" else np.add
    for across, up, value in points:
        cell = y.bin_of(up) * x.size + x.bin_of(across)
        combine.at(values, cell, value)
        np.add.at(counts, cell, 1)
    return {"count": counts, "max" if aggregate == "max" else "sum": values}


def values_of_tally(tally: Columns, x: AxisBins, y: AxisBins, aggregate: str) -> BinnedValues:
    """Return each bin's highest or mean value, from what `tally_points` gave."""
    counts = tally["count"]
    values = tally["max"] if aggregate == "max" else tally["sum"] / np.maximum(counts, 1)
    return BinnedValues(x, y, np.where(counts, values, np.nan).reshape(y.size, x.size))
