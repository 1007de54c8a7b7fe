"""A scan's regressions: the trait that its kernels screen by, and the fits of their candidates."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from dscan.arrays import Array, Bits, Columns, Counts, Flags, Floats, Ints, Offsets
from dscan.kernels import RoundedTrait
from dscan.stats.least_squares import SINGLE, CellSums, LeastSquares, PairCalls, SequentialFit
from dscan.stats.linkage import from_genotypes

# The screen allows for all but this share of the variants' correlations with the covariates.
_IGNORED_SHARE = 0.005
# So many samples of the mean weight are added to each genotype, so that a rare one cannot decide.
_PRIOR_SAMPLES = 20


def threshold_step_per_df(threshold: float) -> float:
    """Return the least that each further df adds to a chi-square threshold, as trait_screens.h."""
    return math.log(threshold) - 1.2 if threshold > 3.4 else 0.0


def least_chi_square(threshold: float, df: Array) -> Floats:
    """Return at most the chi-square with `df` that has the p of `threshold` with one."""
    least: Floats = threshold + threshold_step_per_df(threshold) * (df - 1)
    return least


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

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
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
        return concatenate(batches)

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
        threshold: float = 0.0,
        shifts: Floats | float = 0.0,
        checkpoint: Callable[[], None] = lambda: None,
    ) -> tuple[Flags, Columns]:
        """Fit the pairs that may reach a screen's `threshold`. Return which, and their figures."""

    def fit_with_interaction(
        self,
        test: str,
        pairs: PairCalls,
        threshold: float,
        shifts: Floats | float,
        checkpoint: Callable[[], None],
        is_wanted: bool,
    ) -> tuple[Flags, Columns]:
        """Do as `fit` does, and if that `is_wanted` add `p_interaction` to the figures."""
        is_kept, figures = self.fit(test, pairs, threshold, shifts, checkpoint)
        if is_wanted and is_kept.any():
            interaction = figures
            if test != "interaction":
                _, interaction = self.fit("interaction", pairs.only(is_kept), checkpoint=checkpoint)
            figures["p_interaction"] = interaction["p"]
        return is_kept, figures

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


def concatenate(batches: list[Columns]) -> Columns:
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


def allele_frequencies(counts: Ints) -> Columns:
    """Return `freq_a` and `freq_b` from [pair, cell] counts."""
    pooled = from_genotypes(counts.reshape(-1, 3, 3))
    return {name: pooled[name] for name in ("freq_a", "freq_b")}
