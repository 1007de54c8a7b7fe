"""Logistic tests of interaction that are adjusted for covariates."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Array, Codes, Columns, Flags, Floats, Ints, Offsets
from dscan.stats.least_squares import ADDITIVE, FACTORS
from dscan.stats.linkage import from_genotypes
from dscan.stats.logistic import (
    CELLS,
    LogisticFit,
    LogisticSamples,
    PairCells,
    fit,
    independent_terms,
)
from dscan.stats.tails import upper_tail, upper_tails

FLAGS = ("ok", "separation", "not_converged", "not_estimable")
_OK, _SEPARATION, _NOT_CONVERGED, _NOT_ESTIMABLE = range(len(FLAGS))

_Z_95 = 1.959963984540054
# A fit that ends in separation leaves the samples concerned with log odds beyond 20.
_SEPARATED_LOG_ODDS = 16.0
# A coefficient that rests on separated samples alone has less information than this.
_NO_INFORMATION = 1e-4


def fit_covariates(covariates: Floats, is_case: Flags) -> tuple[Floats, Flags]:
    """Fit case status on the covariates alone.

    Returns their coefficients, and the samples whose status they predict perfectly.
    """
    start = np.zeros(len(covariates))
    start[0] = np.log(is_case.sum() / (~is_case).sum())
    cells = PairCells(LogisticSamples(covariates, is_case), np.zeros((1, len(is_case)), np.uint8))
    kept = np.ones((1, CELLS), np.bool_)
    sums = cells.sums_at_start(np.arange(1), start, kept)
    fitted = fit(cells, np.empty((CELLS, 0)), kept, start, sums, precise=True)
    coefficients = fitted.coefficients[0]
    is_certain = coefficients @ covariates * (2 * is_case - 1) > _SEPARATED_LOG_ODDS
    return coefficients, is_certain & (fitted.separated[0] or not fitted.converged[0])


class AdjustedTests:
    """The logistic tests of pairs. `start` has the coefficients from `fit_covariates`."""

    def __init__(self, covariates: Floats, is_case: Flags, start: Floats) -> None:
        self.start = start
        self._is_case = is_case
        self._profile: Offsets | None = None
        # Samples with the same status and covariates have one profile. If profiles are few, each
        # is fitted once for each cell, weighted by its number of samples there.
        most_profiles = len(is_case) // (2 * CELLS)
        if len(np.unique(covariates[-1])) <= most_profiles:
            by_sample = np.vstack([is_case, covariates])
            profiles, profile = np.unique(by_sample, axis=1, return_inverse=True)
            if profiles.shape[1] <= most_profiles:
                self._profile = profile.ravel()
                profiles = profiles.repeat(CELLS, axis=1)
                is_case = profiles[0] > 0
                covariates = profiles[1:]
        self._samples = LogisticSamples(covariates, is_case)
        self._no_effects = _CellModel(np.empty((CELLS, 0)))
        self._genotype_effects = _CellModel(FACTORS[:, :4])
        self._all_cells = _CellModel(np.eye(CELLS)[:, 1:])
        self._allele_effects = _CellModel(ADDITIVE[:, :2])
        self._allele_product = _CellModel(ADDITIVE)

    def figures(
        self, cells: Codes, checkpoint: Callable[[], None] = lambda: None, is_additive: bool = False
    ) -> Columns:
        """Compute the columns of `refine` from [pair, sample] cells. Flags are offsets in `FLAGS`.

        With `is_additive`, the likelihood ratio tests only the product of the allele counts.
        """
        fits = _PairFits(self, cells, checkpoint)
        if is_additive:
            ratio = fits.likelihood_ratio(self._allele_effects, self._allele_product)
        else:
            ratio = fits.likelihood_ratio(self._genotype_effects, self._all_cells)
        return {
            **ratio,
            **fits.odds_ratio(self._allele_product),
            "n_used": fits.counts.sum(axis=(1, 2)),
            "r2_control": from_genotypes(fits.counts[:, 0].reshape(-1, 3, 3))["r2"],
        }

    def test(self, name: str, cells: Codes, checkpoint: Callable[[], None]) -> Columns:
        """Compute `statistic` and `df` of a scan's test, with `beta` and `se` for `additive`."""
        fits = _PairFits(self, cells, checkpoint)
        if name == "additive":
            figures = fits.odds_ratio(self._allele_product)
            beta = np.log(figures["odds_ratio"])
            se = figures["odds_ratio_log_se"]
            df = np.ones(len(se), np.int64)
            return {"statistic": (beta / se) ** 2, "df": df, "beta": beta, "se": se}
        null = self._no_effects if name == "joint" else self._genotype_effects
        figures = fits.likelihood_ratio(null, self._all_cells)
        return {"statistic": figures["lrt_statistic"], "df": figures["lrt_df"]}

    def tabulate(self, cells: Codes) -> tuple[PairCells, Ints]:
        """Return the cells in the form that fits take, and [pair, control or case, cell] counts."""
        counts = _count_cells(cells, self._is_case, 2)
        if self._profile is None:
            return PairCells(self._samples, cells), counts
        by_profile = _count_cells(cells, self._profile, len(self._samples.is_case) // CELLS)
        return _weighted_cells(self._samples, by_profile), counts


class _CellModel:
    """A design of the cells' effects, which also knows the cells that it separates.

    A cell of only cases or only controls is separated if the design can fit it exactly at no cost
    to the others. That depends only on which cells hold cases and which hold controls, and such
    patterns recur. Threads may share the cache, since any two would write the same.
    """

    def __init__(self, design: Floats) -> None:
        self.design = design
        # For each pattern, a bit for each separated cell; -1 until it has been worked out.
        self._cache = np.full(1 << 2 * CELLS, -1, np.int16)

    def separated_cells(self, counts: Ints) -> Flags:
        """Return [pair, cell] flags of separation, for [pair, control or case, cell] counts."""
        bits = 1 << np.arange(2 * CELLS)
        patterns = (counts > 0).reshape(len(counts), -1) @ bits
        unknown = np.unique(patterns[self._cache[patterns] < 0])
        if len(unknown):
            is_occupied = (unknown[:, None] & bits > 0).reshape(-1, 2, CELLS)
            self._cache[unknown] = self._find_separated(is_occupied) @ bits[:CELLS]
        separated: Flags = self._cache[patterns, None] & bits[:CELLS] > 0
        return separated

    def _find_separated(self, is_occupied: Flags) -> Flags:
        """Fit one sample for each occupied status and cell, and flag cells whose odds diverge."""
        samples = LogisticSamples(np.ones((1, 2 * CELLS)), np.arange(2 * CELLS) >= CELLS)
        cells = _weighted_cells(samples, is_occupied)
        start = np.zeros(1)
        kept = is_occupied[:, 0] | is_occupied[:, 1]
        sums = cells.sums_at_start(np.arange(len(kept)), start, kept)
        coefficients = fit(cells, self.design, kept, start, sums).coefficients
        log_odds = coefficients[:, :1] + coefficients[:, 1:] @ self.design.T
        has_one_status = is_occupied[:, 0] != is_occupied[:, 1]
        separated: Flags = has_one_status & (np.abs(log_odds) > _SEPARATED_LOG_ODDS)
        return separated


class _PairFits:
    """Fits of several models to the same pairs, which share their first pass over the samples."""

    def __init__(self, tests: AdjustedTests, cells: Codes, checkpoint: Callable[[], None]) -> None:
        self._start = tests.start
        self._checkpoint = checkpoint
        self._cells, self.counts = tests.tabulate(cells)
        self._is_occupied = self.counts.sum(axis=1) > 0
        self._has_both_statuses = self.counts.sum(axis=2).min(axis=1) > 0
        pairs = np.arange(len(cells))
        self._at_start = self._cells.sums_at_start(pairs, self._start, self._is_occupied)

    def likelihood_ratio(self, null: _CellModel, full: _CellModel) -> Columns:
        """Fit two nested models, and return the columns of their likelihood-ratio test."""
        null_rank = independent_terms(self._at_start, null.design).sum(axis=1)
        full_rank = independent_terms(self._at_start, full.design).sum(axis=1)
        df = (full_rank - null_rank).clip(0) * self._has_both_statuses
        return _likelihood_ratio_columns(self._fit(null), self._fit(full), df)

    def odds_ratio(self, model: _CellModel) -> Columns:
        """Fit a model, and return the columns of the odds ratio of its last term."""
        estimable = independent_terms(self._at_start, model.design)[:, -1] & self._has_both_statuses
        return _odds_ratio_columns(self._fit(model, precise=True), estimable)

    def _fit(self, model: _CellModel, precise: bool = False) -> LogisticFit:
        """Fit a model to every pair, leaving out the cells that it separates."""
        # Newton's method would take some 25 steps to send those cells' effects towards infinity,
        # where their samples count for nothing.
        separated = model.separated_cells(self.counts)
        kept = self._is_occupied & ~separated
        changed = np.flatnonzero(separated.any(axis=1))
        sums = self._at_start.select(np.arange(len(kept)))
        recomputed = self._cells.sums_at_start(changed, self._start, kept[changed])
        for array, new in zip(sums, recomputed, strict=True):
            array[changed] = new
        fitted = fit(self._cells, model.design, kept, self._start, sums, self._checkpoint, precise)
        fitted.separated[changed] = True
        return fitted


def figures_without_samples(pairs: int) -> Columns:
    """Return the columns of `AdjustedTests.figures` for pairs that have no sample left."""
    false = np.zeros(pairs, np.bool_)
    nan = np.full(pairs, np.nan)
    failed = LogisticFit(nan, nan[:, None], nan, false, false)
    return {
        **_likelihood_ratio_columns(failed, failed, np.zeros(pairs, np.int64)),
        **_odds_ratio_columns(failed, false),
        "n_used": np.zeros(pairs, np.int64),
        "r2_control": nan,
    }


def _count_cells(cells: Codes, group: Array, groups: int) -> Ints:
    """Count samples by [pair, group, cell], given each sample's `group`."""
    first_bin = (CELLS + 1) * group.astype(np.intp)
    bins = (CELLS + 1) * groups
    counts = np.array([np.bincount(first_bin + of_pair, minlength=bins) for of_pair in cells])
    return counts.reshape(len(cells), groups, -1)[..., :CELLS]


def _weighted_cells(samples: LogisticSamples, counts: Array) -> PairCells:
    """Turn [pair, profile, cell] counts into weighted samples, one for each profile and cell.

    `samples` has each profile nine times in a row.
    """
    cells = np.broadcast_to(np.arange(CELLS, dtype=np.uint8), counts.shape).reshape(len(counts), -1)
    return PairCells(samples, cells, counts.reshape(cells.shape).astype(np.float64))


def _flags(estimable: Flags, *fits: LogisticFit) -> NDArray[np.int8]:
    """Return the offset in `FLAGS` of each pair's worst outcome among the fits."""
    converged = np.all([fitted.converged for fitted in fits], axis=0)
    separated = np.any([fitted.separated for fitted in fits], axis=0)
    causes = [~estimable, ~converged, separated]
    return np.select(causes, [_NOT_ESTIMABLE, _NOT_CONVERGED, _SEPARATION], _OK).astype(np.int8)


def _likelihood_ratio_columns(null: LogisticFit, full: LogisticFit, df: Ints) -> Columns:
    """Return the `lrt_` columns from the fits of two nested models."""
    flag = _flags(df > 0, null, full)
    exists = flag <= _SEPARATION
    # Pairs in perfect LD should tie, whatever the rounding errors of their fits.
    statistic = np.where(exists, np.maximum(null.deviance - full.deviance, 0).round(9), np.nan)
    p, neglog10_p = upper_tails(statistic, df)
    return {
        "lrt_statistic": statistic,
        "lrt_df": df.astype(np.int64),
        "lrt_p": p,
        "lrt_neglog10_p": neglog10_p,
        "lrt_flag": flag,
    }


def _odds_ratio_columns(fitted: LogisticFit, estimable: Flags) -> Columns:
    """Return the `odds_ratio` columns of a fit's last term, with Wald's interval and p."""
    flag = _flags(estimable, fitted)
    is_informed = fitted.last_information > _NO_INFORMATION
    flag[(flag == _OK) & ~is_informed] = _NOT_ESTIMABLE
    exists = (flag <= _SEPARATION) & is_informed
    log_ratio = np.where(exists, fitted.coefficients[:, -1], np.nan)
    error = np.where(exists, fitted.last_information, np.nan) ** -0.5
    p = np.full(len(flag), np.nan)
    p[exists] = upper_tail((log_ratio / error)[exists] ** 2, 1)[0]
    return {
        "odds_ratio": np.exp(log_ratio),
        "odds_ratio_log_se": error,
        "odds_ratio_low": np.exp(log_ratio - _Z_95 * error),
        "odds_ratio_high": np.exp(log_ratio + _Z_95 * error),
        "odds_ratio_flag": flag,
        "odds_ratio_p": p,
    }
