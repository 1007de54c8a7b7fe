"""Tests of a quantitative trait, given covariates."""

from collections.abc import Callable

import numpy as np

from dscan.arrays import Codes, Columns, Flags, Floats, Ints
from dscan.stats.adjusted import FLAGS
from dscan.stats.least_squares import (
    ADDITIVE,
    FACTORS,
    CellSums,
    LeastSquares,
    PairCalls,
    SequentialFit,
)
from dscan.stats.linkage import from_genotypes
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


def normal_scores(values: Floats) -> Floats:
    """Apply the rank-based inverse normal transform. Ties get the score of their mean rank."""
    from scipy.special import ndtri

    _, offsets, ties = np.unique(values, return_inverse=True, return_counts=True)
    scores: Floats = ndtri((np.cumsum(ties) - ties / 2) / len(values))[offsets]
    return scores


def residuals(covariates: Floats, values: Floats) -> Floats:
    """Regress `values` on covariates that are uncorrelated and have mean squares of 1.

    Returns the residuals. A second round removes what rounding left of the first.
    """
    for _ in range(2):
        for covariate in covariates:
            values = values - (covariate * values).mean() * covariate
    return values


class LinearTests:
    """The F tests of pairs against a quantitative trait.

    `covariates` is as for `residuals`. It and `trait` cover the `used` samples, or else all.
    """

    def __init__(self, covariates: Floats, trait: Floats, used: Flags | None = None) -> None:
        self.residuals = residuals(covariates, trait)
        self._mean = trait.mean()
        self._negligible = _NEGLIGIBLE_SHARE * float((self.residuals**2).sum())
        used = np.ones(len(trait), np.bool_) if used is None else used
        self.squares = LeastSquares(used, covariates, self.residuals, np.ones(len(trait)))

    def f_test(self, sums: CellSums, fitted: SequentialFit, terms: slice) -> Columns:
        """Compute the F test of `terms`, in the model that ends with them."""
        explained, df = fitted.explained(terms)
        later, later_df = fitted.explained(slice(terms.stop, None))
        unexplained = fitted.residual_squares + later
        residual_df = sums.counts.sum(axis=1) - fitted.rank + later_df
        exists = (df > 0) & (residual_df > 0) & (unexplained + explained > self._negligible)
        unexplained = np.maximum(unexplained, 1e-3 * self._negligible)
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

    def test(self, name: str, sums: CellSums) -> Columns:
        """Compute one of the tests in `TERMS`, with `beta` and `se` for `additive`."""
        design, terms = TERMS[name]
        fitted = sums.fit_terms(design)
        figures = self.f_test(sums, fitted, terms)
        if name == "additive":
            information = np.where(figures["df"], fitted.information[-1], np.nan)
            figures["se"] = np.sqrt(figures["variance"] / information)
            # This makes beta NaN wherever its standard error is.
            figures["beta"] = fitted.last_coefficient + 0 * figures["se"]
        return figures

    def means(self, sums: CellSums) -> Floats:
        """Return the trait's [pair, cell] means, less the covariates' effects.

        A cell of fewer than two samples has NaN, since the mean of one is that sample's trait.
        """
        sizes = np.where(sums.counts > 1, sums.counts, np.nan)
        means: Floats = self._mean + sums.cells[:, -1].T / sizes
        return means

    def figures(
        self, cells: Codes, checkpoint: Callable[[], None] = lambda: None, is_additive: bool = False
    ) -> Columns:
        """Compute the columns of `refine` as `AdjustedTests` does, with effects for odds ratios."""
        from scipy.special import stdtrit

        sums = self.squares.sums(PairCalls.from_cells(cells))
        additive = self.test("additive", sums)
        tested = additive if is_additive else self.test("interaction", sums)
        half_width = stdtrit(additive["residual_df"], 0.975) * additive["se"]
        return {
            **{f"lrt_{name}": tested[name] for name in ("statistic", "df", "p", "neglog10_p")},
            "lrt_flag": _flags(tested["p"]),
            "effect": additive["beta"],
            "effect_se": additive["se"],
            "effect_low": additive["beta"] - half_width,
            "effect_high": additive["beta"] + half_width,
            "effect_flag": _flags(additive["p"]),
            "effect_p": additive["p"],
            "n_used": sums.counts.sum(axis=1),
            "r2": from_genotypes(sums.counts.reshape(-1, 3, 3))["r2"],
        }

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
        for pairs in PairCalls.from_cells(levels).pieces(self.squares.at_once):
            sums = self.squares.sums(pairs)
            fitted = sums.fit_terms(np.eye(CELLS)[:, 1:4])
            gains.append(fitted.explained(terms)[0] / self.residuals.var())
            p.append(self.f_test(sums, fitted, terms)["p"])
        return np.concatenate(gains).round(6), np.nan_to_num(np.concatenate(p), nan=1.0)


def _flags(p: Floats) -> Ints:
    """Return offsets in `FLAGS`: not estimable where p is NaN, and otherwise ok."""
    return np.where(np.isnan(p), FLAGS.index("not_estimable"), FLAGS.index("ok")).astype(np.int8)
