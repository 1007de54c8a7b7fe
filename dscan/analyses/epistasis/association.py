"""The case/control tests, and what makes a pair a hit."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dscan.analyses.epistasis.counterpart import within
from dscan.arrays import Array, Columns, Counts, Flags, Floats, Ints
from dscan.engine import Pairs, PairValues
from dscan.engine.hits import Judgement
from dscan.kernels import Screen
from dscan.options import EpistasisOptions
from dscan.stats import calibration, comparators, interaction
from dscan.stats.association import CHI8_DF, chi8
from dscan.stats.linkage import from_genotypes
from dscan.stats.tails import critical_value, statistic_just_below, upper_tail

# So few tables that a fit's arrays stay in the processor's cache.
_TABLES_AT_ONCE = 4096
# A statistic under so many times its df has a p that is right enough on any table.
_TAIL_STARTS = 2.5
# Two sound tests of one effect differ by up to 5%, and beyond that by 1.4, which about doubles p.
# So the calibrated statistic gives p where: calibrated < 0.95 * statistic - 1.4.
_CALIBRATED_SHARE = 0.95
_CALIBRATED_OFFSET = 1.4


class PairTest(NamedTuple):
    """A test of a pair's table of cases and controls."""

    screen: str
    statistic: Callable[[Array], Floats]
    dfs: tuple[int, ...]
    """Its possible degrees of freedom: the usual ones first, and the fewest last."""
    description: str
    df_of: Callable[[Array], Ints] | None = None
    bound: Callable[[Array], Floats] | None = None
    """A quick upper bound, for a slow statistic."""
    calibrated: Callable[[Array], Floats] | None = None
    """A statistic that holds on sparse tables. Where it is much the lower, p is taken from it."""
    tries: int = 1
    """The statistic is the best of so many, by which its p is multiplied."""


def _chi8_test(pseudocount: str) -> PairTest:
    """Return the chi-square test of 8 degrees of freedom, with this kind of pseudocounts."""
    return PairTest(
        f"chi8_{pseudocount}",
        partial(chi8, pseudocount=pseudocount),
        (CHI8_DF,),
        f"with {pseudocount} pseudocounts",
        calibrated=calibration.sparse_table_chi8,
    )


_TESTS = {
    "boost": PairTest(
        "boost",
        interaction.boost,
        (4, 2, 1),
        "of genotypic interaction",
        interaction.boost_df,
        interaction.boost_bound,
    ),
    "odds-ratio": PairTest(
        "odds_ratio",
        interaction.odds_ratio,
        (1,),
        "of alleles",
        calibrated=calibration.sparse_table_odds_ratio,
    ),
    "correlation": PairTest(
        "correlation",
        interaction.correlation,
        (1,),
        "of genotypes",
        calibrated=calibration.sparse_table_correlation,
    ),
    "ld-contrast": PairTest(
        "ld_contrast",
        comparators.ld_contrast,
        (1,),
        "of carriers",
        calibrated=comparators.sparse_table_ld_contrast,
        tries=len(comparators.CODINGS),
    ),
    "rule": PairTest(
        "rule",
        comparators.rule,
        (1,),
        "of two genotypes",
        calibrated=comparators.sparse_table_rule,
        tries=len(comparators.RULES),
    ),
}


def chosen_test(options: EpistasisOptions) -> PairTest:
    """Return the case/control test that --test names. An `auto` that is left is proportional."""
    pseudocount = "paper" if options.pseudocount == "paper" else "proportional"
    return _TESTS.get(options.test or "chi8") or _chi8_test(pseudocount)


@dataclass(frozen=True)
class Association(ABC):
    """The measure of an epistasis scan: a test, and the limits that a hit must meet."""

    test: PairTest
    max_p: float = 1.0
    min_statistic: float = 0.0
    interaction_p: float | None = None
    """If set, hits have a `p_interaction`, which passes if it is at most this."""
    marginal_p: float = 0.0
    """A pair with a variant whose single p is below this is a hit only if it interacts."""

    @property
    @abstractmethod
    def figures(self) -> tuple[str, ...]:
        """Name the hit table's columns after those of the two variants."""

    @abstractmethod
    def screen(self, floor: float = 0.0) -> Screen:
        """Return the screen for hits whose -log10(p) is at least `floor`."""

    @abstractmethod
    def threshold_with_one_df(self, threshold: float) -> float:
        """Return the chi-square with 1 df that has the p of the screen's `threshold`."""

    @property
    @abstractmethod
    def marginal_screen(self) -> Screen | None:
        """Return the screen for pairs with a marginal variant, or None if none can be a hit."""

    @abstractmethod
    def interacts(self, pairs: Pairs) -> Flags:
        """Tell for each pair whether its `p_interaction` passes."""

    @abstractmethod
    def best_neglog10_p(self, pairs: Pairs, floor: float) -> float:
        """Return the highest -log10(p) of the pairs. It may be 0 if none reaches `floor`."""

    @abstractmethod
    def judge(self, candidates: PairValues, floor: float) -> Judgement:
        """Find the hits among candidates, and give their figures."""

    def statistic_at(self, neglog10_p: float) -> tuple[float | None, str]:
        """Return the statistic that gives such a p, and the end of a sentence that says so."""
        df, *fewer = self.test.dfs
        statistic = statistic_just_below(neglog10_p + math.log10(self.test.tries), df)
        words = f", statistic above {statistic:.2f}"
        return statistic, f"{words} with {df} df" if fewer else words

    def count_interacting(self, is_hit: Flags, figures: Columns) -> dict[str, int]:
        """Return the tally of the hits whose `p_interaction` passes, if they have one."""
        if self.interaction_p is None:
            return {}
        interacts = figures["p_interaction"][is_hit] <= self.interaction_p
        return {"interacting_hits": int(np.sum(interacts))}

    def _apply_marginal_rule(self, is_hit: Flags, figures: Columns) -> Judgement:
        """Keep a hit with a marginal variant only if it interacts."""
        if self.interaction_p is not None:
            is_marginal = np.fmin(figures["p_single_a"], figures["p_single_b"]) < self.marginal_p
            is_hit &= ~is_marginal | (figures["p_interaction"] <= self.interaction_p)
        return Judgement(is_hit, figures, self.count_interacting(is_hit, figures))


class TableAssociation(Association):
    """The measure of a test that needs nothing but a pair's table of counts."""

    @property
    def figures(self) -> tuple[str, ...]:
        """Name the hit table's columns after those of the two variants."""
        names = ["statistic", "df", "p", "neglog10_p", "n_case", "n_control"]
        names += ["p_single_a", "p_single_b", "counts_case", "counts_control", "freq_a", "freq_b"]
        if self.interaction_p is not None:
            names.append("p_interaction")
        if self.test.screen == "rule":
            names.append("rule")
        return tuple(names)

    def screen(self, floor: float = 0.0) -> Screen:
        # The kernel does not know a pair's degrees of freedom, and so must assume the fewest.
        return Screen(self.test.screen, self._least_statistic(self.test.dfs[-1], floor))

    def threshold_with_one_df(self, threshold: float) -> float:
        if self.min_statistic:
            return 0.0
        _, neglog10_p = upper_tail(np.array([threshold]), self.test.dfs[-1])
        return statistic_just_below(float(neglog10_p[0]) - math.log10(self.test.tries), 1)

    @property
    def marginal_screen(self) -> Screen | None:
        # A marginal variant lifts nearly all its pairs over chi8's screen, but not over boost's.
        return self._interaction_measure.screen() if self.marginal_p else None

    def interacts(self, pairs: Pairs) -> Flags:
        measure = self._interaction_measure
        return measure.test_tables(pairs.counts)["p"] <= measure.max_p

    def best_neglog10_p(self, pairs: Pairs, floor: float) -> float:
        neglog10_p = self.test_tables(pairs.counts, floor)["neglog10_p"]
        return float(np.fmax.reduce(neglog10_p, initial=0.0))

    def strengths(self, candidates: PairValues, floor: float) -> Floats:
        """Return each candidate's -log10(p) for --top: NaN for no hit, inf if it is marginal."""
        tests = within(self.test_tables(candidates.counts, floor), candidates.figures)
        is_marginal = np.fmin(candidates.a["p_single"], candidates.b["p_single"]) < self.marginal_p
        strengths = np.where(is_marginal, np.inf, tests["neglog10_p"])
        return np.where(tests["p"] <= self.max_p, strengths, np.nan)

    def judge(self, candidates: PairValues, floor: float) -> Judgement:
        """Test each candidate's table, and return the hits with their figures."""
        counts = candidates.counts
        cases, controls = counts.reshape(-1, 2, 9).astype(np.int64).transpose(1, 0, 2)
        pooled = from_genotypes(counts[:, 0] + counts[:, 1])
        figures = self.test_tables(counts, floor) | {
            "n_case": cases.sum(axis=1),
            "n_control": controls.sum(axis=1),
            "p_single_a": candidates.a["p_single"],
            "p_single_b": candidates.b["p_single"],
            "counts_case": cases,
            "counts_control": controls,
            "freq_a": pooled["freq_a"],
            "freq_b": pooled["freq_b"],
        }
        is_hit = within(figures, candidates.figures)["p"] <= self.max_p
        if self.test.screen == "rule":
            figures["rule"] = comparators.best_rule(counts)
        if self.interaction_p is not None:
            figures["p_interaction"] = _compute_where(is_hit, _interaction_p, counts)
        return self._apply_marginal_rule(is_hit, within(figures, candidates.figures))

    def test_tables(self, counts: Counts, floor: float = 0.0) -> Columns:
        """Return each table's statistic, df and p. They may be NaN for one that can be no hit."""
        test = self.test
        df = test.df_of(counts) if test.df_of else np.full(len(counts), test.dfs[0], np.int64)
        least = np.zeros(len(counts))
        for degrees in test.dfs:
            least[df == degrees] = self._least_statistic(degrees, floor)
        # Near its threshold, a statistic is left for its p to judge.
        least = (least - 1e-4) * (1 - 1e-9)
        if test.bound:
            statistic = _compute_where(test.bound(counts) >= least, test.statistic, counts)
        else:
            statistic = test.statistic(counts)
        for_p = np.where(statistic >= np.maximum(least, self.min_statistic), statistic, np.nan)
        if test.calibrated:
            calibrated = _compute_where(for_p > _TAIL_STARTS * df, test.calibrated, counts)
            is_much_lower = calibrated < _CALIBRATED_SHARE * for_p - _CALIBRATED_OFFSET
            for_p = np.where(is_much_lower, calibrated, for_p)
        p, neglog10_p = np.full((2, len(counts)), np.nan)
        for degrees in test.dfs:
            rows = (df == degrees) & (for_p >= 0)
            if rows.any():
                p[rows], neglog10_p[rows] = upper_tail(for_p[rows], degrees)
        if test.tries > 1:
            p = np.minimum(p * test.tries, 1)
            neglog10_p = np.maximum(neglog10_p - math.log10(test.tries), 0)
        return {"statistic": statistic, "df": df, "p": p, "neglog10_p": neglog10_p}

    @property
    def _interaction_measure(self) -> "TableAssociation":
        """Return the measure whose hits are the pairs that interact."""
        return TableAssociation(_TESTS["boost"], self.interaction_p or 0.0)

    def _least_statistic(self, df: int, floor: float) -> float:
        """Return the lowest statistic of a hit with `df`, whose -log10(p) must reach `floor`."""
        tries = self.test.tries
        by_p = critical_value(self.max_p / tries, df) if self.max_p < 1 else 0.0
        by_floor = statistic_just_below(floor + math.log10(tries), df) if floor > 0 else 0.0
        return max(self.min_statistic, by_p, by_floor)


def _interaction_p(counts: Counts) -> Floats:
    """Return each table's p for interaction, by the boost test."""
    return TableAssociation(_TESTS["boost"]._replace(bound=None)).test_tables(counts)["p"]


def _compute_where(wanted: Flags, figure: Callable[[Array], Floats], counts: Counts) -> Floats:
    """Compute a figure of the `wanted` tables alone, and give NaN for the others."""
    values = np.full(len(counts), np.nan)
    offsets = np.flatnonzero(wanted)
    for start in range(0, len(offsets), _TABLES_AT_ONCE):
        chunk = offsets[start : start + _TABLES_AT_ONCE]
        values[chunk] = figure(counts[chunk])
    return values
