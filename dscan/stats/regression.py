"""A scan's regressions: the trait that its kernels screen by, and the fits of their candidates."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

import numpy as np

from dscan.arrays import Array, Bits, Columns, Counts, Flags, Floats, Ints, Offsets
from dscan.kernels import RoundedTrait
from dscan.stats.adjusted import AdjustedTests, fit_covariates
from dscan.stats.least_squares import SINGLE, CellSums, LeastSquares, PairCalls, SequentialFit
from dscan.stats.linear import TERMS, LinearTests
from dscan.stats.linkage import from_genotypes
from dscan.stats.logistic import CELLS
from dscan.stats.tails import upper_tails

# An inexact screen lowers the square root of its threshold by a margin.
_LINEAR_MARGIN = 1.0
_LOGISTIC_MARGIN = 0.7
# So does the score test that comes before a logistic fit.
_SCORE_MARGIN = 0.3
# The screen allows for all but this share of the variants' correlations with the covariates.
_IGNORED_SHARE = 0.005
# So many samples of the mean weight are added to each genotype, so that a rare one cannot decide.
_PRIOR_SAMPLES = 20
_CELLS_AT_ONCE = 4 << 20


def threshold_step_per_df(threshold: float) -> float:
    """Return the least that each further df adds to a chi-square threshold, as trait_screens.h."""
    return math.log(threshold) - 1.2 if threshold > 3.4 else 0.0


def regression(used: Flags, covariates: Floats, trait: Array) -> "Regression":
    """Return a logistic model for a trait of flags, and otherwise a linear one.

    `covariates` and `trait` cover the `used` samples.
    """
    return (Logistic if trait.dtype == np.bool_ else Linear)(used, covariates, trait)


def stratified_permutation(strata: Counts, random: np.random.PCG64) -> Offsets:
    """Draw a permutation of the samples that keeps each within its stratum."""
    order = np.empty(len(strata), np.intp)
    # NumPy promises that this stream never changes, which it does not of its shuffles.
    order[np.lexsort((random.random_raw(len(strata)), strata))] = strata.argsort(kind="stable")
    return order


class Regression(ABC):
    """A trait's model on the covariates alone, against which variants and pairs are tested."""

    squares: LeastSquares

    def __init__(self, used: Flags, covariates: Floats, trait: Array) -> None:
        self.used = used
        self.covariates = covariates
        self.trait = trait

    def __reduce__(self) -> tuple[type[Self], tuple[Flags, Floats, Array]]:
        return type(self), (self.used, self.covariates, self.trait)

    def single(self, planes: Bits) -> Columns:
        """Test each variant alone.

        Returns `p_single` and `single_statistic` of its genotypes, its `trend` statistic, and the
        columns of `_information_shares`.
        """
        batches = []
        for calls in PairCalls.alone(planes).pieces(self.squares.at_once):
            sums = self.squares.sums(calls)
            fitted = sums.fit_terms(SINGLE)
            batches.append(self._single_tests(sums, fitted) | _information_shares(sums, fitted))
        return _concatenate(batches)

    @abstractmethod
    def _single_tests(self, sums: CellSums, fitted: SequentialFit) -> Columns:
        """Return `p_single`, `single_statistic` and `trend` from fits of single variants."""

    @abstractmethod
    def rounded(self, test: str, shares: tuple[float, float], is_lax: bool) -> RoundedTrait:
        """Return the residual trait that kernels add up, with the margin of their screen.

        `shares` come from `least_shares`. `is_lax` says that the threshold lets many pairs pass.
        """

    @abstractmethod
    def fit(
        self,
        test: str,
        pairs: PairCalls,
        threshold: float,
        shifts: Floats,
        checkpoint: Callable[[], None],
    ) -> tuple[Flags, Columns]:
        """Fit the pairs that may reach a screen's `threshold`. Return which, and their figures."""

    @abstractmethod
    def shuffled(self, strata: Counts, random: np.random.PCG64) -> Self:
        """Return the model of a random trait that genotypes affect only through the covariates."""

    def shift(self, single_a: Array, single_b: Array) -> Floats:
        """Return how far the screen may misjudge the square root of a pair's statistic.

        The arguments are the two variants' `single_statistic`.
        """
        return np.zeros(np.broadcast(single_a, single_b).shape)

    @staticmethod
    def least_shares(singles: Columns, listed: Flags) -> tuple[float, float]:
        """Return the `information_share` and `weight_share` that nearly all variants reach."""

        def low_quantile(column: str) -> float:
            shares = np.nan_to_num(singles[column][listed], nan=1.0)
            return float(np.quantile(shares, _IGNORED_SHARE).clip(0.2, 1))

        return low_quantile("information_share"), low_quantile("weight_share")

    def _margin(self, usual: float) -> float:
        """Widen a screen's margin, since each covariate takes about one sample's information."""
        return usual + 8 * len(self.covariates) / len(self.trait)

    @property
    def _inexact_rounding_errors(self) -> float:
        """Return the squared rounding errors to allow where the screen is inexact anyway."""
        return min(max(len(self.trait) / 250, 1.0), 8.0)


class Linear(Regression):
    """The linear model of a quantitative trait."""

    def __init__(self, used: Flags, covariates: Floats, trait: Array) -> None:
        super().__init__(used, covariates, trait)
        self._tests = LinearTests(covariates, trait, used)
        self.squares = self._tests.squares
        self.residuals = self._tests.residuals

    def _single_tests(self, sums: CellSums, fitted: SequentialFit) -> Columns:
        """Compute the F tests of each variant's genotypes and of its allele count."""
        genotypic = self._tests.f_test(sums, fitted, slice(0, 2))
        trend = self._tests.f_test(sums, fitted, slice(0, 1))
        return {
            "p_single": genotypic["p"],
            "single_statistic": genotypic["statistic"] * genotypic["df"],
            "trend": trend["statistic"],
        }

    def rounded(self, test: str, shares: tuple[float, float], is_lax: bool) -> RoundedTrait:
        """Return the standardised residuals for kernels. Without covariates the screen is exact."""
        samples = np.flatnonzero(self.used)
        values = self.residuals / self.residuals.std()
        terms = len(self.covariates)
        if terms == 1:
            return RoundedTrait(samples, values, errors=1.0 if is_lax else 2.0)
        # A variant's main effect has only the information that the covariates leave it.
        variance = shares[0] * len(values) / (len(values) + 100) if test == "joint" else None
        margin = self._margin(_LINEAR_MARGIN)
        return RoundedTrait(samples, values, self._inexact_rounding_errors, terms, margin, variance)

    def fit(
        self,
        test: str,
        pairs: PairCalls,
        threshold: float,
        shifts: Floats,
        checkpoint: Callable[[], None],
    ) -> tuple[Flags, Columns]:
        """Fit every pair by least squares, which is too quick to need a further screen."""
        sums = self.squares.sums(pairs)
        figures = self._tests.test(test, sums) | {
            "n": sums.counts.sum(axis=1),
            "counts": sums.counts,
            "means": self._tests.means(sums),
        }
        return np.ones(len(pairs.a), np.bool_), figures | _allele_frequencies(sums.counts)

    def shuffled(self, strata: Counts, random: np.random.PCG64) -> Self:
        """Return the model of the residuals, permuted within strata."""
        trait = self.residuals[stratified_permutation(strata, random)]
        return type(self)(self.used, self.covariates, trait)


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
        threshold: float,
        shifts: Floats,
        checkpoint: Callable[[], None],
    ) -> tuple[Flags, Columns]:
        """Fit the pairs whose score test nears `threshold`. Return which, and their figures."""
        design, terms = TERMS[test]
        sums = self.squares.sums(pairs)
        score, df = sums.fit_terms(design).explained(terms)
        expected = sums.cells[:, -2].T
        cases = np.rint(sums.cells[:, -1].T).astype(np.int64)
        excess = _deviance_excess(sums.counts, cases, expected)
        highest_root = np.sqrt(score + excess) + _SCORE_MARGIN + shifts
        kept = highest_root * highest_root >= threshold + threshold_step_per_df(threshold) * (
            df - 1
        )
        if not kept.any():
            return kept, {}
        batches = pairs.only(kept).pieces(max(1, _CELLS_AT_ONCE // len(self.used)))
        figures = _concatenate(
            [self._tests.test(test, batch.cells(self.used), checkpoint) for batch in batches]
        )
        figures["p"], figures["neglog10_p"] = upper_tails(figures["statistic"], figures["df"])
        for group, counts in (("case", cases[kept]), ("control", (sums.counts - cases)[kept])):
            figures |= {f"n_{group}": counts.sum(axis=1), f"counts_{group}": counts}
        return kept, figures | _allele_frequencies(sums.counts[kept])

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


def _concatenate(batches: list[Columns]) -> Columns:
    """Join batches that have the same columns."""
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


@np.errstate(divide="ignore", invalid="ignore")
def _information_shares(sums: CellSums, fitted: SequentialFit) -> Columns:
    """Measure how much of each single variant's information the covariates take.

    `information_share` is the part of its allele count's variance that they leave. `weight_share`
    is the least mean weight of any of its genotypes, over the mean weight of all samples.
    """
    n = sums.counts[:, ::3].T
    weights = sums.cells[::3, 0]
    total = weights.sum(axis=0)
    alt = weights[1] + 2 * weights[2]
    squares = weights[1] + 4 * weights[2] - alt * alt / total
    relative = (weights * n.sum(axis=0) / total + _PRIOR_SAMPLES) / (n + _PRIOR_SAMPLES)
    return {
        "information_share": fitted.information[0] / squares,
        "weight_share": relative.min(axis=0),
    }


def _allele_frequencies(counts: Ints) -> Columns:
    """Return `freq_a` and `freq_b` from [pair, cell] counts."""
    pooled = from_genotypes(counts.reshape(-1, 3, 3))
    return {name: pooled[name] for name in ("freq_a", "freq_b")}


def _deviance_excess(counts: Ints, cases: Ints, expected: Floats) -> Floats:
    """Sum by how much each cell's deviance exceeds its Pearson's statistic, as sparse ones' do."""
    excess = np.zeros((len(counts), CELLS))
    for observed, mean in ((cases, expected), (counts - cases, counts - expected)):
        mean = np.maximum(mean, 1e-12)
        deviance = 2 * observed * np.log(np.maximum(observed, 1) / mean)
        excess += deviance - (observed - mean) ** 2 / mean
    total: Floats = np.maximum(excess, 0).sum(axis=1)
    return total
