"""Pair inflation: the mean statistic of the product test over pairs that should not interact."""

import math
from typing import NamedTuple

import numpy as np

from dscan.arrays import Floats, Singles
from dscan.stats.least_squares import fit_in_turn

MOST_INFLATION = 1.10
_SAMPLES_AT_ONCE = 2048
# The sums are made in single precision.
_ALIASED = 1e-4


class PairInflation(NamedTuple):
    """The mean statistic of some pairs, which is 1 if the trait's errors are exchangeable."""

    mean: float
    pairs: int

    @property
    def limit(self) -> float:
        """Return the mean above which the test is inflated: by a tenth, and beyond chance."""
        return max(MOST_INFLATION, 1 + 4 * math.sqrt(2 / self.pairs))


def product_statistics(a: Singles, b: Singles, covariates: Floats, residuals: Floats) -> Floats:
    """Test the product of each [variant, sample] row of `a` with each of `b`, given the two.

    The covariates are uncorrelated with mean squares of 1, and the residuals are of those. The
    statistic is the share of the remaining squares that the product explains, times their df, and
    so has a mean of 1 however few the samples are. It is NaN where the product adds no term.
    """
    samples = len(residuals)
    shared = np.vstack([covariates / math.sqrt(samples), residuals / np.linalg.norm(residuals)])
    shared = shared.astype(np.float32)
    of_products = np.zeros((len(shared) + 4, len(a), len(b)))
    for start in range(0, samples, _SAMPLES_AT_ONCE):
        x, y, terms = (rows[:, start : start + _SAMPLES_AT_ONCE] for rows in (a, b, shared))
        of_products[4:] += ((terms[:, None] * x).reshape(-1, x.shape[1]) @ y.T).reshape(
            -1, len(a), len(b)
        )
        of_products[:4] += [left @ right.T for left in (x, x * x) for right in (y, y * y)]
    ab, abb, aab, aabb = of_products[:4]
    aa = np.vecdot(a, a)[:, None]
    bb = np.vecdot(b, b)
    matrix = np.ones((4, 4, len(a), len(b)))
    matrix[:3, :3] = np.reshape(
        np.broadcast_arrays(aa, ab, aab, ab, bb, abb, aab, abb, aabb), (3, 3, *ab.shape)
    )
    least_pivots = _ALIASED * np.einsum("iiab->iab", matrix[:3, :3]).reshape(3, -1)
    on_shared = np.array(
        np.broadcast_arrays((shared @ a.T)[..., None], (shared @ b.T)[:, None], of_products[4:])
    )
    matrix[:3, :3] -= np.einsum("icab,jcab->ijab", on_shared[:, :-1], on_shared[:, :-1])
    matrix[:3, 3] = matrix[3, :3] = on_shared[:, -1]
    fitted = fit_in_turn(matrix.reshape(4, 4, -1), least_pivots)
    df = samples - len(covariates) - fitted.rank + 1
    share = fitted.squares[2] / np.maximum(fitted.squares[2] + fitted.residual_squares, 1e-9)
    return np.where(fitted.information[2] > 0, share * df, np.nan).reshape(ab.shape)
