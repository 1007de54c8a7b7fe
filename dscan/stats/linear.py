"""F tests of a quantitative trait, given covariates."""

import numpy as np

from dscan.arrays import Codes, Columns, Floats, Ints
from dscan.stats.least_squares import ADDITIVE, FACTORS, LeastSquares, PairCalls, SequentialFit
from dscan.stats.logistic import CELLS
from dscan.stats.tails import f_tails

TERMS = {
    "additive": (ADDITIVE, slice(2, 3)),
    "interaction": (FACTORS, slice(4, 8)),
    "joint": (FACTORS, slice(0, 8)),
}
"""Each test's design, and which of its terms it tests."""
# A smaller share of the trait's sum of squares is only rounding errors.
_NEGLIGIBLE_SHARE = 1e-11


def residuals(covariates: Floats, values: Floats) -> Floats:
    """Regress `values` on covariates that are uncorrelated and have mean squares of 1.

    Returns the residuals. A second round removes what rounding left of the first.
    """
    for _ in range(2):
        for covariate in covariates:
            values = values - (covariate * values).mean() * covariate
    return values


def f_test(fitted: SequentialFit, terms: slice, samples: Ints | int, total: float) -> Columns:
    """Compute the F test of `terms`, in the model that ends with them.

    `total` is the trait's sum of squares given the covariates alone.
    """
    negligible = _NEGLIGIBLE_SHARE * total
    explained, df = fitted.explained(terms)
    later, later_df = fitted.explained(slice(terms.stop, None))
    unexplained = fitted.residual_squares + later
    residual_df = samples - fitted.rank + later_df
    exists = (df > 0) & (residual_df > 0) & (unexplained + explained > negligible)
    unexplained = np.maximum(unexplained, 1e-3 * negligible)
    variance = unexplained / np.where(exists, residual_df, np.nan)
    statistic = explained / np.maximum(df, 1) / variance
    p, neglog10_p = f_tails(statistic, df, residual_df)
    return {
        "statistic": statistic,
        "df": df,
        "p": p,
        "neglog10_p": neglog10_p,
        "variance": variance,
        "residual_df": residual_df,
    }


def pair_test(name: str, fitted: SequentialFit, samples: Ints | int, total: float) -> Columns:
    """Compute one of the tests in `TERMS` as `f_test` does, with `beta` and `se` for `additive`."""
    figures = f_test(fitted, TERMS[name][1], samples, total)
    if name == "additive":
        information = np.where(figures["df"], fitted.information[-1], np.nan)
        figures["se"] = np.sqrt(figures["variance"] / information)
        # This makes beta NaN wherever its standard error is.
        figures["beta"] = fitted.last_coefficient + 0 * figures["se"]
    return figures


class AddedFactorFTests:
    """A linear model to which variants are added one at a time, as in `AddedFactorTests`."""

    def __init__(self, covariates: Floats, trait: Floats) -> None:
        left = residuals(covariates, trait)
        self._total = float((left**2).sum())
        self._variance = left.var()
        everyone = np.ones(len(trait), np.bool_)
        self._squares = LeastSquares(everyone, covariates, left, np.ones(len(trait)))

    def scores(self, levels: Codes) -> Floats:
        """Return the gain of adding each variant, which least squares give without iterating."""
        return self.gains(levels)[0]

    def gains(self, levels: Codes) -> tuple[Floats, Floats]:
        """Add each variant as a factor, and return the squares that it explains and their p.

        The squares are in units of the residual variance, like added_factor.py's deviances.
        """
        terms = slice(0, 3)
        gains = []
        p = []
        for pairs in PairCalls.from_cells(levels).pieces(self._squares.at_once):
            sums = self._squares.sums(pairs)
            fitted = sums.fit_terms(np.eye(CELLS)[:, 1:4])
            gains.append(fitted.explained(terms)[0] / self._variance)
            p.append(f_test(fitted, terms, sums.counts.sum(axis=1), self._total)["p"])
        return np.concatenate(gains).round(6), np.nan_to_num(np.concatenate(p), nan=1.0)
