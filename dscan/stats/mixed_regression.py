"""A scan's linear regressions under the mixed model."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from dscan.arrays import Array, Columns, Counts, Flags, Floats
from dscan.kernels import RoundedTrait
from dscan.stats.gls import Gls
from dscan.stats.inflation import mean_without_findings
from dscan.stats.least_squares import CellSums, LeastSquares, PairCalls
from dscan.stats.linear import TERMS
from dscan.stats.linear_regression import MARGIN, WHITENED_AT_ONCE, Linear
from dscan.stats.regression import concatenate, least_chi_square, stratified_permutation
from dscan.stats.terms import PairTerms

# The screen allows for all but this share of the pairs.
_IGNORED_SHARE = 0.005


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
            margin=MARGIN,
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
        is_fitted = (np.sqrt(explained) + MARGIN) ** 2 >= least
        if not is_fitted.any():
            return sums, is_fitted, {}
        batches = []
        for piece in pairs.only(is_fitted).pieces(self._pairs_in(WHITENED_AT_ONCE, test)):
            checkpoint()
            fitted = self._gls.cross_products(PairTerms.of(piece, self.used, test)).fit()
            batches.append(self._test_by_gls(test, fitted))
        figures = concatenate(batches)
        # What the called samples cannot estimate would rest on the imputed calls alone.
        for name in figures.keys() & {"statistic", "p", "neglog10_p", "beta", "se"}:
            figures[name][df[is_fitted] == 0] = np.nan
        return sums, is_fitted, figures

    def _discounts(
        self, test: str, pairs: PairCalls, p: Floats, checkpoint: Callable[[], None]
    ) -> Floats:
        """Return the error model's factors, over the inflation left in a test of several df."""
        discounts = super()._discounts(test, pairs, p, checkpoint)
        return discounts if test == "additive" else discounts / self._inflation

    def inflation_left(self, pairs: PairCalls) -> float:
        """Return the mean F of `interaction` over pairs that should not interact, or 1 if less.

        The covariance has a fixed weight for what siblings share. Where they share more, that
        inflates the terms for dominance most, since those follow the kinship least.
        """
        _, _, figures = self._fit_plainly("interaction", pairs, 0.0, lambda: None)
        known = figures["statistic"][figures["statistic"] >= 0]
        df = 4
        return max(1.0, mean_without_findings(df * known, df) / df) if len(known) else 1.0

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
