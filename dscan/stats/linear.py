"""Tests of a quantitative trait, given covariates."""

from collections.abc import Callable

import numpy as np

from dscan.arrays import Codes, Columns, Flags, Floats, Ints
from dscan.stats.adjusted import FLAGS
from dscan.stats.least_squares import ADDITIVE, FACTORS, LeastSquares, PairCalls, Steps, Sums
from dscan.stats.linkage import from_genotypes
from dscan.stats.logistic import CELLS
from dscan.stats.tails import f_tails

TERMS = {
    "additive": (ADDITIVE, slice(2, 3)),
    "interaction": (FACTORS, slice(4, 8)),
    "joint": (FACTORS, slice(0, 8)),
}
"""Each test's design, and which of its terms it tests."""
# A smaller share of the trait's squares is rounding errors.
_NOTHING = 1e-11


def normal_scores(values: Floats) -> Floats:
    """Ties share the score of their mean rank."""
    from scipy.special import ndtri

    _, places, ties = np.unique(values, return_inverse=True, return_counts=True)
    scores: Floats = ndtri((np.cumsum(ties) - ties / 2) / len(values))[places]
    return scores


def residuals(covariates: Floats, values: Floats) -> Floats:
    """`covariates` are uncorrelated, and each has a mean square of 1."""
    left = values
    for own in [*covariates] * 2:
        left = left - (own * left).mean() * own
    return left


class LinearTests:
    """`covariates` is as for `residuals`. Both arrays cover the `used` samples, or else all."""

    def __init__(self, covariates: Floats, trait: Floats, used: Flags | None = None) -> None:
        self.residuals, self._mean = residuals(covariates, trait), trait.mean()
        self._least = _NOTHING * float((self.residuals**2).sum())
        used = np.ones(len(trait), np.bool_) if used is None else used
        self.squares = LeastSquares(used, covariates, self.residuals, np.ones(len(trait)))

    def f_test(self, sums: Sums, steps: Steps, terms: slice) -> Columns:
        """Of some `terms`, against what is left once they are in the model."""
        explained, df = steps.of(terms)
        later, later_df = steps.of(slice(terms.stop, None))
        left, residual_df = steps.left + later, sums.counts.sum(axis=1) - steps.rank + later_df
        exists = (df > 0) & (residual_df > 0) & (left + explained > self._least)
        variance = np.maximum(left, 1e-3 * self._least) / np.where(exists, residual_df, np.nan)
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

    def test(self, name: str, sums: Sums) -> Columns:
        design, terms = TERMS[name]
        found = self.f_test(sums, steps := sums.steps(design), terms)
        if name == "additive":
            found["se"] = np.sqrt(
                found["variance"] / np.where(found["df"], steps.information[-1], np.nan)
            )
            found["beta"] = steps.last_coefficient + 0 * found["se"]
        return found

    def means(self, sums: Sums) -> Floats:
        """Return the trait's [pair, cell] means, less the covariates' effects.

        A cell of fewer than two samples has NaN, since the mean of one is that sample's trait.
        """
        sizes = np.where(sums.counts > 1, sums.counts, np.nan)
        means: Floats = self._mean + sums.cells[:, -1].T / sizes
        return means

    def figures(
        self, cells: Codes, checkpoint: Callable[[], None] = lambda: None, is_additive: bool = False
    ) -> Columns:
        """As those of `AdjustedTests`, with an effect for the odds ratio."""
        from scipy.special import stdtrit

        sums = self.squares.sums(PairCalls.of_cells(cells))
        additive = self.test("additive", sums)
        factors = additive if is_additive else self.test("interaction", sums)
        reach = stdtrit(additive["residual_df"], 0.975) * additive["se"]
        return {
            **{f"lrt_{name}": factors[name] for name in ("statistic", "df", "p", "neglog10_p")},
            "lrt_flag": _flags(factors["p"]),
            "effect": additive["beta"],
            "effect_se": additive["se"],
            "effect_low": additive["beta"] - reach,
            "effect_high": additive["beta"] + reach,
            "effect_flag": _flags(additive["p"]),
            "effect_p": additive["p"],
            "n_used": sums.counts.sum(axis=1),
            "r2": from_genotypes(sums.counts.reshape(-1, 3, 3))["r2"],
        }

    def scores(self, levels: Codes) -> Floats:
        return self.gains(levels)[0]

    def gains(self, levels: Codes) -> tuple[Floats, Floats]:
        """As those of added_factor.py, with the sum of squares for the fall in deviance."""
        gains, p = [], []
        for pairs in PairCalls.of_cells(levels).pieces(self.squares.at_once):
            steps = (sums := self.squares.sums(pairs)).steps(np.eye(CELLS)[:, 1:4])
            gains.append(steps.of(slice(0, 3))[0] / self.residuals.var())
            p.append(self.f_test(sums, steps, slice(0, 3))["p"])
        return np.concatenate(gains).round(6), np.nan_to_num(np.concatenate(p), nan=1.0)


def _flags(p: Floats) -> Ints:
    return np.where(np.isnan(p), FLAGS.index("not_estimable"), 0).astype(np.int8)
