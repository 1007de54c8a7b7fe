"""A scan's linear regressions, by least squares."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np

from dscan.arrays import Array, Columns, Counts, Flags, Floats, Singles
from dscan.kernels import RoundedTrait
from dscan.stats.gls import Gls
from dscan.stats.least_squares import CellSums, LeastSquares, PairCalls, SequentialFit
from dscan.stats.linear import TERMS, f_test, pair_test, residuals
from dscan.stats.regression import (
    Regression,
    allele_frequencies,
    least_chi_square,
    stratified_permutation,
)
from dscan.stats.tails import f_tails
from dscan.stats.terms import PairTerms
from dscan.stats.unequal_variances import ErrorModel

# An inexact screen lowers the square root of its threshold by this margin.
MARGIN = 1.0
# The error model can only raise a p, and is not worth its time for one above this.
_HIGHEST_P_DISCOUNTED = 0.05
# A pair is tested without slopes by ancestry only if their p is above this level, and they would
# leave its interaction this share of its information.
_SLOPES_LEVEL = 0.05
_LEAST_DISTINCT_SHARE = 0.5
# The values of terms in one go: few enough for the cache, or enough to repay reading a whitener.
_DISCOUNTED_AT_ONCE = 1 << 18
WHITENED_AT_ONCE = 1 << 22


class Linear(Regression):
    """The linear model of a quantitative trait, or of case status as 0 and 1."""

    def __init__(
        self, used: Flags, covariates: Floats, trait: Array, spread_terms: Floats | None = None
    ) -> None:
        """Fit the covariates. The errors' variance may depend on any `spread_terms`."""
        super().__init__(used, covariates, trait)
        self.residuals = residuals(covariates, trait)
        self.squares = LeastSquares(used, covariates, self.residuals, np.ones(len(trait)))
        self._total = float((self.residuals**2).sum())
        self._spread_terms = spread_terms

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), (self.used, self.covariates, self.trait, self._spread_terms)

    @cached_property
    def _gls(self) -> Gls:
        """Return the fit to which terms of any kind can be added."""
        return Gls.of(self.covariates, self.trait)

    @property
    def _screened(self) -> Floats:
        """Return the trait that the screen adds up, with a variance of 1."""
        standardised: Floats = self.residuals / self.residuals.std()
        return standardised

    @cached_property
    def _errors(self) -> ErrorModel:
        """Return the distribution of the screened trait's errors."""
        return ErrorModel(self.covariates, self._screened, self._spread_terms)

    def _single_tests(self, sums: CellSums, fitted: SequentialFit) -> Columns:
        """Compute the F tests of each variant's genotypes and of its allele count."""
        samples = sums.counts.sum(axis=1)
        genotypic = f_test(fitted, slice(0, 2), samples, self._total)
        trend = f_test(fitted, slice(0, 1), samples, self._total)
        return {
            "p_single": genotypic["p"],
            "single_statistic": genotypic["statistic"] * genotypic["df"],
            "trend": trend["statistic"],
        }

    def rounded(self, test: str, shares: tuple[float, float], is_lax: bool) -> RoundedTrait:
        """Return the standardised residuals for kernels. Without covariates the screen is exact."""
        samples = np.flatnonzero(self.used)
        values = self._screened
        terms = len(self.covariates)
        if terms == 1:
            return RoundedTrait(samples, values, errors=1.0 if is_lax else 2.0)
        # A variant's main effect has only the information that the covariates leave it.
        variance = shares[0] * self._least_unexplained if test == "joint" else None
        margin = self._margin(MARGIN)
        return RoundedTrait(samples, values, self._inexact_rounding_errors, terms, margin, variance)

    @property
    def _least_unexplained(self) -> float:
        """Return the least share of the variance that a pair near a threshold leaves."""
        return len(self.trait) / (len(self.trait) + 100)

    def fit(
        self,
        test: str,
        pairs: PairCalls,
        threshold: float = 0.0,
        shifts: Floats | float = 0.0,
        checkpoint: Callable[[], None] = lambda: None,
    ) -> tuple[Flags, Columns]:
        """Fit pairs, and return which reach `threshold`, with their figures.

        Their p is that of the statistic times its `discount` from the error model.
        """
        sums, is_kept, figures = self._fit_plainly(test, pairs, threshold, checkpoint)
        if not is_kept.any():
            return is_kept, {}
        is_short = figures["statistic"] * figures["df"] < least_chi_square(threshold, figures["df"])
        reaches = ~is_short | (threshold == 0)
        is_kept[is_kept] = reaches
        figures = {name: column[reaches] for name, column in figures.items()}
        figures["discount"] = self._discounts(test, pairs.only(is_kept), figures["p"], checkpoint)
        counts = sums.counts[is_kept]
        # The mean of a cell of one sample is that sample's trait.
        sizes = np.where(counts > 1, counts, np.nan)
        means = self.trait.mean() + sums.cells[:, -1, is_kept].T / sizes
        cells = {"n": counts.sum(axis=1), "counts": counts, "means": means}
        return is_kept, _with_discounted_p(figures) | cells | allele_frequencies(counts)

    def _fit_plainly(
        self, test: str, pairs: PairCalls, threshold: float, checkpoint: Callable[[], None]
    ) -> tuple[CellSums, Flags, Columns]:
        """Return the pairs' sums, with the residuals' last; which are fitted; and their tests."""
        sums = self.squares.sums(pairs)
        fitted = sums.fit_terms(TERMS[test][0])
        figures = pair_test(test, fitted, sums.counts.sum(axis=1), self._total)
        return sums, np.ones(len(pairs.a), np.bool_), figures

    def _discounts(
        self, test: str, pairs: PairCalls, p: Floats, checkpoint: Callable[[], None]
    ) -> Floats:
        """Return the error model's factor on each pair's statistic, given its plain `p`."""
        is_low = p < _HIGHEST_P_DISCOUNTED
        discounts = np.ones(len(p))
        if is_low.any():
            pieces = []
            for piece in pairs.only(is_low).pieces(self._pairs_in(_DISCOUNTED_AT_ONCE, test)):
                checkpoint()
                terms = PairTerms.of(piece, self.used, test)
                pieces.append(self._errors.discounts(terms, TERMS[test][1]))
            discounts[is_low] = np.concatenate(pieces)
        return discounts

    def _pairs_in(self, values: int, test: str) -> int:
        """Return the number of pairs whose terms have about so many values."""
        return max(1, values // (len(self.trait) * TERMS[test][0].shape[1]))

    def p_given_ancestry(self, test: str, pairs: PairCalls, scores: Singles) -> Floats:
        """Return each pair's p, given its [component, sample] scores and each end times those.

        Those slopes cost a true pair much of its statistic. So they are left out if the data could
        tell them from the pair's interaction, and show no need for them.
        """
        terms = PairTerms.of(pairs, self.used, test)
        of_a, of_b = np.moveaxis(terms.allele_counts()[:, :, None] * scores[:, None], 1, 0)
        products = self._gls.cross_products(terms, np.concatenate([scores, of_a, of_b], axis=1))
        design, tested = TERMS[test]
        own = range(design.shape[1])
        components = range(own.stop, own.stop + scores.shape[1])
        slopes = range(components.stop, components.stop + 2 * scores.shape[1])
        without = products.fit(own, given=components)
        with_slopes = products.fit(own, given=[*components, *slopes])
        added = products.fit(slopes, given=[*components, *own])
        need = f_test(added, slice(0, len(slopes)), len(self.trait), self._whitened_total)["p"]
        kept = (
            with_slopes.information[tested] >= _LEAST_DISTINCT_SHARE * without.information[tested]
        )
        can_do_without = (need > _SLOPES_LEVEL) & kept.all(axis=0)
        lax, strict = (self._test_by_gls(test, fitted) for fitted in (without, with_slopes))
        figures = {name: np.where(can_do_without, lax[name], strict[name]) for name in lax}
        figures["discount"] = self._discounts(test, pairs, figures["p"], lambda: None)
        return _with_discounted_p(figures)["p"]

    def _test_by_gls(self, test: str, fitted: SequentialFit) -> Columns:
        """Compute a test from fits of `_gls`, which use every sample."""
        return pair_test(test, fitted, len(self.trait), self._whitened_total)

    @property
    def _whitened_total(self) -> float:
        """Return the sum of squares that the covariates leave in `_gls`."""
        return float(np.sum(self._gls.residuals**2))

    def shuffled(self, strata: Counts, random: np.random.PCG64) -> Self:
        """Return the model of the residuals, permuted within strata."""
        trait = self.residuals[stratified_permutation(strata, random)]
        return type(self)(self.used, self.covariates, trait, self._spread_terms)


def _with_discounted_p(figures: Columns) -> Columns:
    """Return an F test's figures, with the p of its statistic times its `discount`."""
    statistic = figures["statistic"] * figures["discount"]
    p, neglog10_p = f_tails(statistic, figures["df"], figures["residual_df"])
    return figures | {"p": p, "neglog10_p": neglog10_p}
