"""A scan's linear regressions: by least squares, and under the mixed model."""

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
    concatenate,
    least_chi_square,
    stratified_permutation,
)
from dscan.stats.tails import f_tails
from dscan.stats.terms import PairTerms
from dscan.stats.unequal_variances import ErrorModel

# An inexact screen lowers the square root of its threshold by this margin.
_MARGIN = 1.0
# The mixed model's screen allows for all but this share of the pairs.
_IGNORED_SHARE = 0.005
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
        margin = self._margin(_MARGIN)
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


class Mixed(Linear):
    """The linear mixed model. Kernels screen P y, and their candidates are fitted by GLS."""

    def __init__(
        self,
        used: Flags,
        covariates: Floats,
        trait: Array,
        spread_terms: Floats | None,
        gls: Gls,
        least_information: float,
        inflation: float = 1.0,
    ) -> None:
        """Take the trait's `gls`, and what `least_information` and `inflation_left` have found."""
        super().__init__(used, covariates, trait, spread_terms)
        self._gls = gls
        self._least_information = least_information
        self._inflation = inflation
        self._scores = gls.scores
        ones = np.ones(len(trait))
        self._screen = LeastSquares(used, ones[None], self._screened, ones, self.residuals)
        # At least so large a share of a pair's statistic shows in the screen.
        share = least_information / float(self._scores @ self._scores)
        self._screened_share = max(share * self._least_unexplained, 1e-3)

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        _, arguments = super().__reduce__()
        return type(self), (*arguments, self._gls, self._least_information, self._inflation)

    @property
    def _screened(self) -> Floats:
        standardised: Floats = self._scores / self._scores.std()
        return standardised

    def rounded(self, test: str, shares: tuple[float, float], is_lax: bool) -> RoundedTrait:
        """Return P y for kernels, with a variance that lowers their threshold enough."""
        return RoundedTrait(
            np.flatnonzero(self.used),
            self._screened,
            self._inexact_rounding_errors,
            margin=_MARGIN,
            variance=self._screened_share,
        )

    def _fit_plainly(
        self, test: str, pairs: PairCalls, threshold: float, checkpoint: Callable[[], None]
    ) -> tuple[CellSums, Flags, Columns]:
        """Screen the pairs again, since the threshold may have risen, and fit the rest by GLS."""
        design, tested = TERMS[test]
        sums = self._screen.sums(pairs)
        explained, df = sums.fit_terms(design).explained(tested)
        least = self._screened_share * least_chi_square(threshold, df)
        is_fitted = (np.sqrt(explained) + _MARGIN) ** 2 >= least
        if not is_fitted.any():
            return sums, is_fitted, {}
        batches = []
        for piece in pairs.only(is_fitted).pieces(self._pairs_in(WHITENED_AT_ONCE, test)):
            checkpoint()
            fitted = self._gls.cross_products(PairTerms.of(piece, self.used, test)).fit()
            batches.append(self._test_by_gls(test, fitted))
        return sums, is_fitted, concatenate(batches)

    def _discounts(
        self, test: str, pairs: PairCalls, p: Floats, checkpoint: Callable[[], None]
    ) -> Floats:
        """Return the error model's factors, over the inflation left in a test of several df."""
        discounts = super()._discounts(test, pairs, p, checkpoint)
        return discounts if test == "additive" else discounts / self._inflation

    def inflation_left(self, pairs: PairCalls) -> float:
        """Return the mean chi-square of `interaction` for each df over null pairs, or 1 if less.

        The covariance has a fixed weight for what siblings share. Where they share more, that
        inflates the terms for dominance most, since those follow the kinship least.
        """
        _, _, figures = self._fit_plainly("interaction", pairs, 0.0, lambda: None)
        known = figures["statistic"] >= 0
        df = figures["df"][known]
        return max(1.0, float(figures["statistic"][known] @ df / max(df.sum(), 1)))

    def least_information(self, test: str, pairs: PairCalls) -> float:
        """Return the ratio of GLS's information to the screen's that nearly all `pairs` reach."""
        design, tested = TERMS[test]
        ratios = []
        for piece in pairs.pieces(self._pairs_in(WHITENED_AT_ONCE, test)):
            exact = self._gls.cross_products(PairTerms.of(piece, self.used, test)).fit()
            screened = self._screen.sums(piece).fit_terms(design).information[tested]
            # Under the null, a large statistic is split among its terms as a small one is.
            weights = np.where(screened > 0, exact.squares[tested], 0)
            weighted = weights * exact.information[tested] / np.where(screened > 0, screened, 1)
            total = weights.sum(axis=0)
            ratios.append(weighted.sum(axis=0)[total > 0] / total[total > 0])
        known = np.concatenate(ratios)
        return float(np.quantile(known, _IGNORED_SHARE)) if len(known) else 0.0

    def shuffled(self, strata: Counts, random: np.random.PCG64) -> Self:
        """Return the model of a trait whose whitened errors are permuted within strata."""
        gls = self._gls.permuted(stratified_permutation(strata, random))
        return type(self)(
            self.used, self.covariates, self.trait, self._spread_terms, gls, self._least_information
        )


def _with_discounted_p(figures: Columns) -> Columns:
    """Return an F test's figures, with the p of its statistic times its `discount`."""
    statistic = figures["statistic"] * figures["discount"]
    p, neglog10_p = f_tails(statistic, figures["df"], figures["residual_df"])
    return figures | {"p": p, "neglog10_p": neglog10_p}
