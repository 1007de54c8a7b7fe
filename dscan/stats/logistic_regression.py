"""A scan's logistic regressions of case status."""

import math
from collections.abc import Callable
from typing import Self

import numpy as np

from dscan.arrays import Array, Columns, Counts, Flags, Floats, Ints
from dscan.kernels import RoundedTrait
from dscan.stats.adjusted import AdjustedTests, fit_covariates
from dscan.stats.least_squares import CellSums, LeastSquares, PairCalls, SequentialFit
from dscan.stats.linear import TERMS
from dscan.stats.logistic import CELLS
from dscan.stats.regression import (
    Regression,
    allele_frequencies,
    concatenate,
    least_chi_square,
    stratified_permutation,
)
from dscan.stats.tails import upper_tails

# The screen lowers the square root of its threshold by a margin.
_LOGISTIC_MARGIN = 0.7
# So does the score test that comes before a fit.
_SCORE_MARGIN = 0.3
_CELLS_AT_ONCE = 4 << 20


class Logistic(Regression):
    """The logistic model of case status.

    Kernels screen by a rough score test, and an exact one picks the candidates to be fitted.
    """

    def __init__(self, used: Flags, covariates: Floats, trait: Array) -> None:
        super().__init__(used, covariates, trait)
        start, _ = fit_covariates(covariates, trait)
        self._tests = AdjustedTests(covariates, trait, start)
        self._p_case = np.exp(-np.logaddexp(0, -start @ covariates)).clip(1e-9, 1 - 1e-9)
        self._weights = self._p_case * (1 - self._p_case)
        working_residuals = (trait - self._p_case) / self._weights
        self.squares = LeastSquares(
            used, covariates, working_residuals, self._weights, self._p_case, trait
        )

    def _single_tests(self, sums: CellSums, fitted: SequentialFit) -> Columns:
        """Compute the score tests of each variant's genotypes and of its allele count."""
        statistic, df = fitted.explained(slice(0, 2))
        return {
            "p_single": upper_tails(statistic, df)[0],
            "single_statistic": statistic,
            "trend": np.where(fitted.information[0] > 0, fitted.squares[0], np.nan),
        }

    def rounded(self, test: str, shares: tuple[float, float], is_lax: bool) -> RoundedTrait:
        """Return status less its fitted probability for kernels, with a variance that errs low."""
        information_share, weight_share = shares
        values = (self.trait - self._p_case) / math.sqrt(self._weights.mean())
        # A cell that holds only the commoner status gains so much more in deviance than in score.
        rare = min(self.trait.mean(), 1 - self.trait.mean())
        gain = 1.0 if test == "additive" else -2 * math.log1p(-rare) * (1 - rare) / rare
        return RoundedTrait(
            np.flatnonzero(self.used),
            values - values.mean(),
            errors=self._inexact_rounding_errors,
            terms=len(self.covariates),
            margin=self._margin(_LOGISTIC_MARGIN),
            variance=weight_share**2 / gain * (information_share if test == "joint" else 1.0),
        )

    def shift(self, single_a: Array, single_b: Array) -> Floats:
        """Bound the screen's error from main effects, which add as log odds and not as risks."""
        n = len(self.trait)
        case_share = float(self.trait.mean())
        skew = abs(1 - 2 * case_share) / math.sqrt(case_share * (1 - case_share))
        curvature = skew + 2 * np.sqrt((single_a + single_b) / n)
        shift: Floats = np.sqrt(single_a * single_b / n) * curvature
        return shift + np.maximum(single_a, single_b) / n * 4

    def fit(
        self,
        test: str,
        pairs: PairCalls,
        threshold: float = 0.0,
        shifts: Floats | float = 0.0,
        checkpoint: Callable[[], None] = lambda: None,
    ) -> tuple[Flags, Columns]:
        """Fit the pairs whose score test nears `threshold`. Return which, and their figures."""
        design, terms = TERMS[test]
        sums = self.squares.sums(pairs)
        score, df = sums.fit_terms(design).explained(terms)
        expected = sums.cells[:, -2].T
        cases = np.rint(sums.cells[:, -1].T).astype(np.int64)
        excess = _deviance_excess(sums.counts, cases, expected)
        highest_root = np.sqrt(score + excess) + _SCORE_MARGIN + shifts
        kept = highest_root * highest_root >= least_chi_square(threshold, df)
        if not kept.any():
            return kept, {}
        batches = pairs.only(kept).pieces(max(1, _CELLS_AT_ONCE // len(self.used)))
        figures = concatenate(
            [self._tests.test(test, batch.cells(self.used), checkpoint) for batch in batches]
        )
        figures["p"], figures["neglog10_p"] = upper_tails(figures["statistic"], figures["df"])
        for group, counts in (("case", cases[kept]), ("control", (sums.counts - cases)[kept])):
            figures |= {f"n_{group}": counts.sum(axis=1), f"counts_{group}": counts}
        return kept, figures | allele_frequencies(sums.counts[kept])

    def shuffled(self, strata: Counts, random: np.random.PCG64) -> Self:
        """Return the model of a permuted status, or with covariates of one drawn from their fit."""
        # With covariates this is not used, but it decides where the random stream goes on.
        is_case = self.trait[stratified_permutation(strata, random)]
        if len(self.covariates) > 1:
            is_case = self._draw_status(random)
        return type(self)(self.used, self.covariates, is_case)

    def _draw_status(self, random: np.random.PCG64) -> Flags:
        """Draw each sample's status from its fitted probability, until both statuses occur."""
        while True:
            uniform = (random.random_raw(len(self.trait)) >> np.uint64(11)) * 2.0**-53
            is_case: Flags = uniform < self._p_case
            if 0 < is_case.sum() < len(is_case):
                return is_case


def _deviance_excess(counts: Ints, cases: Ints, expected: Floats) -> Floats:
    """Sum by how much each cell's deviance exceeds its Pearson's statistic, as sparse ones' do."""
    excess = np.zeros((len(counts), CELLS))
    for observed, mean in ((cases, expected), (counts - cases, counts - expected)):
        mean = np.maximum(mean, 1e-12)
        deviance = 2 * observed * np.log(np.maximum(observed, 1) / mean)
        excess += deviance - (observed - mean) ** 2 / mean
    total: Floats = np.maximum(excess, 0).sum(axis=1)
    return total
