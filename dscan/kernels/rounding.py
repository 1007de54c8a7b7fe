"""A trait as a few whole numbers, so that its sum over any samples comes from counts of bits.

The samples are sorted by the trait and cut into runs, each of which gets one value: its mean.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from dscan.arrays import Counts, Floats, Ints

WORD = 32
# Sums of the whole numbers stay below this, which leaves room for the margins of a table.
_MOST_TOTAL = 1 << 28
# The shares of the samples at which the lines of `TraitFacts` touch the curve that they bound.
_SHARES = (0, 0.005, 0.03, 0.15, 0.5)


@dataclass(frozen=True, eq=False)
class RoundedTrait:
    """A trait that kernels can add up, with what their screens need to allow for its rounding."""

    samples: Ints
    """The samples' offsets in the store."""
    values: Floats
    """The trait of each, with a mean of 0 and a variance of about 1."""
    errors: float = 2.0
    """About what the squared rounding errors may add up to. Fewer runs are quicker to count."""
    terms: int = 1
    """The number of covariates that the values are residuals of, with the intercept."""
    margin: float | None = None
    """By how much a screen lowers the root of its threshold. By default, enough to lose no hit."""
    variance: float | None = None
    """The values' variance, if a screen is to take it as known rather than from each pair."""

    @cached_property
    def _order(self) -> Ints:
        """Return the order that sorts the values."""
        return np.argsort(self.values, kind="stable")

    @cached_property
    def _runs(self) -> tuple[Ints, Ints, float]:
        """Return each run's length and rounded value, and the unit of those values."""
        values = self.values[self._order]
        lengths = _run_lengths(values, self.errors)
        means = np.add.reduceat(values, np.cumsum(lengths) - lengths) / lengths
        unit = max(float(np.abs(values).sum()), 1.0) / _MOST_TOTAL
        return lengths, np.rint(means / unit).astype(np.int64), unit

    @property
    def integers(self) -> Ints:
        """Return each sample's rounded value: the whole number that kernels add up."""
        lengths, numbers, _ = self._runs
        whole = np.empty(len(self.samples), np.int64)
        whole[self._order] = numbers.repeat(lengths)
        return whole

    def layout(self, bits: int) -> tuple[Counts, Counts]:
        """Lay the sorted samples out in words of so many `bits`, padding each run to whole words.

        Returns the sample at each bit, or -1 for padding, and the rounded value of each word.
        """
        lengths, numbers, _ = self._runs
        words = -(-lengths // bits)
        shifts = bits * (np.cumsum(words) - words) - (np.cumsum(lengths) - lengths)
        order = np.full(bits * words.sum(), -1, np.int32)
        order[np.arange(len(self.samples)) + shifts.repeat(lengths)] = self.samples[self._order]
        return order, numbers.repeat(words).astype(np.int32)

    def padded_length(self, bits: int) -> int:
        """Return the number of words of so many `bits` in the `layout`."""
        return int(np.sum(-(-self._runs[0] // bits)))

    @cached_property
    def facts(self) -> Counts:
        """Encode `TraitFacts` of trait_screens.h as 32-bit words."""
        whole = self.integers
        _, _, unit = self._runs
        squares = np.sort(self.values**2)[::-1]
        margin = self.margin or float(np.linalg.norm(self.values - unit * whole))
        slopes = squares[(np.array(_SHARES) * (len(squares) - 1)).astype(np.intp)]
        rests = np.array([np.maximum(squares - slope, 0).sum() for slope in slopes])
        total = 0.0 if self.variance else squares.sum()
        # Each is pushed past the reach of float32's rounding, to the side that loses no hit.
        figures = [unit, len(squares), self.terms, margin * 1.0001, total * 0.9999]
        figures += [self.variance or 0, *slopes * 1.0001, *rests * 1.0001]
        return np.append(np.int32(whole.sum()), np.array(figures, np.float32).view(np.int32))


def _run_lengths(values: Floats, errors: float) -> Ints:
    """Cut ascending `values` into runs whose squared errors add up to about `errors`.

    Returns their lengths. The runs are fewest if each has about the same error.
    """
    sums, squares = (np.cumulative_sum(x, include_initial=True) for x in (values, values * values))

    def squared_errors(start: int, stop: int) -> float:
        """Return the squared errors of replacing values[start:stop] by their mean."""
        total = sums.item(stop) - sums.item(start)
        return float(squares.item(stop) - squares.item(start) - total * total / (stop - start))

    # For a normal trait, k runs leave errors of 2.7 n / k^2.
    per_run = 1.5 * errors / math.sqrt(2.7 * len(values) / errors)
    for _ in range(4):
        lengths = []
        start = 0
        total = 0.0
        while start < len(values):
            stops = range(start + 1, len(values) + 1)
            length = max(1, bisect_right(stops, per_run, key=partial(squared_errors, start)))
            # Whole words need no padding. A run of ties is better left whole.
            ties = int(values.searchsorted(values[start], "right")) - start
            if WORD < length < len(stops):
                length = max(length // WORD * WORD, ties)
            total += squared_errors(start, start + length)
            lengths.append(length)
            start += length
        if total <= 1.1 * errors:
            break
        per_run *= (errors / total) ** 1.5
    return np.array(lengths)
