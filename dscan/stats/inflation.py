"""Pair inflation: the mean statistic of the product test over pairs that should not interact."""

import math
from typing import NamedTuple

import numpy as np

from dscan.arrays import Floats, Singles
from dscan.stats.least_squares import fit_in_turn
from dscan.stats.tails import critical_value

MOST_INFLATION = 1.10
_ALPHA = 0.05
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


def mean_without_findings(statistics: Floats, df: int) -> float:
    """Average chi-squares, but for any that stand out from the others by Bonferroni's rule.

    Among few variants, one true pair would otherwise look like inflation.
    """
    scale = max(1.0, float(np.median(statistics)) / critical_value(0.5, df))
    is_usual = statistics <= scale * critical_value(_ALPHA / len(statistics), df)
    return float(statistics[is_usual].mean())


def product_statistics(a: Singles, b: Singles, covariates: Floats, residuals: Floats) -> Floats:
    """Test the product of each [variant, sample] row of `a` with each of `b`, given the two.

    The covariates are uncorrelated with mean squares of 1, and the residuals are of those. The
    statistic is the share of the remaining squares that the product explains, times their df, and
    so has a mean of 1 however few the samples are. It is NaN where the product adds no term.
    """
    samples = len(residuals)
    shared = np.vstack([covariates / math.sqrt(samples), residuals / np.linalg.norm(residuals)])
    among_terms, with_shared = _sum_products(a, b, shared.astype(np.float32))
    with_covariates = with_shared[:, :-1]
    matrix = np.ones((4, 4, len(a), len(b)))
    matrix[:3, :3] = among_terms - np.einsum("icab,jcab->ijab", with_covariates, with_covariates)
    matrix[:3, 3] = matrix[3, :3] = with_shared[:, -1]
    least_pivots = _ALIASED * np.einsum("iiab->iab", among_terms)
    fitted = fit_in_turn(matrix.reshape(4, 4, -1), least_pivots.reshape(3, -1))
    df = samples - len(covariates) - fitted.rank + 1
    share = fitted.squares[2] / np.maximum(fitted.squares[2] + fitted.residual_squares, 1e-9)
    return np.where(fitted.information[2] > 0, share * df, np.nan).reshape(len(a), len(b))


def _sum_products(a: Singles, b: Singles, shared: Singles) -> tuple[Floats, Floats]:
    """Sum the products of each pair's terms a, b and a b, as matrix products over all pairs.

    Returns [term, term, a, b], and [term, row of `shared`, a, b].
    """
    ab, abb, aab, aabb = np.zeros((4, len(a), len(b)))
    ab_shared = np.zeros((len(shared), len(a), len(b)))
    for start in range(0, a.shape[1], _SAMPLES_AT_ONCE):
        x, y, rows = (values[:, start : start + _SAMPLES_AT_ONCE] for values in (a, b, shared))
        ab += x @ y.T
        abb += x @ (y * y).T
        aab += (x * x) @ y.T
        aabb += (x * x) @ (y * y).T
        ab_shared += ((rows[:, None] * x).reshape(-1, x.shape[1]) @ y.T).reshape(ab_shared.shape)
    aa, bb = np.meshgrid(np.vecdot(a, a), np.vecdot(b, b), indexing="ij")
    among_terms = np.array([[aa, ab, aab], [ab, bb, abb], [aab, abb, aabb]])
    a_shared = (shared @ a.T)[:, :, None]
    b_shared = (shared @ b.T)[:, None, :]
    return among_terms, np.array(np.broadcast_arrays(a_shared, b_shared, ab_shared))
