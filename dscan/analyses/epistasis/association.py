"""The case/control tests, and what makes a pair a hit."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dscan.arrays import Array, Columns, Counts, Flags, Floats, Ints
from dscan.kernels import Screen
from dscan.options import EpistasisOptions
from dscan.stats import calibration, comparators, interaction
from dscan.stats.association import CHI8_DF, chi8
from dscan.stats.linkage import from_genotypes
from dscan.stats.tails import critical_value, statistic_short_of, upper_tail

# So few tables that a fit's arrays stay in the processor's cache.
_AT_ONCE = 4096
# A statistic under so many times its df has a p that is right enough on any table.
_IN_THE_TAIL = 2.5
# Two sound tests of one effect differ by such a share; and, beyond that, by about twice the p.
_ALIKE, _TWICE_THE_P = 0.95, 1.4


class Test(NamedTuple):
    screen: str
    statistic: Callable[[Array], Floats]
    dfs: tuple[int, ...]
    """The usual one first, and the least last."""
    description: str
    df_of: Callable[[Array], Ints] | None = None
    bound: Callable[[Array], Floats] | None = None
    """For a slow statistic: the kernel's screen has to take every pair to have the least df."""
    second_opinion: Callable[[Array], Floats] | None = None
    """From calibration.py. Where it is much the lower, p is taken from it."""
    tries: int = 1
    """The statistic is the best of so many, by which its p is multiplied."""


def _chi8(pseudocount: str) -> Test:
    return Test(
        f"chi8_{pseudocount}",
        partial(chi8, pseudocount=pseudocount),
        (CHI8_DF,),
        f"with {pseudocount} pseudocounts",
        second_opinion=calibration.for_chi8,
    )


_TESTS = {
    "boost": Test(
        "boost",
        interaction.boost,
        (4, 2, 1),
        "of genotypic interaction",
        interaction.boost_df,
        interaction.boost_bound,
    ),
    "odds-ratio": Test(
        "odds_ratio",
        interaction.odds_ratio,
        (1,),
        "of alleles",
        second_opinion=calibration.for_odds_ratio,
    ),
    "correlation": Test(
        "correlation",
        interaction.correlation,
        (1,),
        "of genotypes",
        second_opinion=calibration.for_correlation,
    ),
    "ld-contrast": Test(
        "ld_contrast",
        comparators.ld_contrast,
        (1,),
        "of carriers",
        second_opinion=comparators.for_ld_contrast,
        tries=len(comparators.CODINGS),
    ),
    "rule": Test(
        "rule",
        comparators.rule,
        (1,),
        "of two genotypes",
        second_opinion=comparators.for_rule,
        tries=len(comparators.RULES),
    ),
}


def chosen_test(options: EpistasisOptions) -> Test:
    return _TESTS.get(options.test or "chi8") or _chi8(options.pseudocount)


@dataclass(frozen=True)
class Association:
    """A hit meets both limits."""

    test: Test
    max_p: float = 1.0
    min_statistic: float = 0.0
    interaction_p: float | None = None
    """If set, hits have a `p_interaction`, which passes if it is at most this."""
    marginal_p: float = 0.0
    """A pair with a variant whose single p is below this is a hit only if that passes."""

    @property
    def figures(self) -> tuple[str, ...]:
        return (
            *("statistic", "df", "p", "neglog10_p", "n_case", "n_control"),
            *("p_single_a", "p_single_b", "counts_case", "counts_control", "freq_a", "freq_b"),
            *["p_interaction"] * (self.interaction_p is not None),
            *["rule"] * (self.test.screen == "rule"),
        )

    def screen(self, floor: float = 0.0) -> Screen:
        return Screen(self.test.screen, self._least(self.test.dfs[-1], floor))

    @property
    def marginal_screen(self) -> Screen | None:
        """A marginal variant lifts nearly all its pairs over chi8's screen, but not over this."""
        return self._interaction.screen() if self.marginal_p else None

    @property
    def _interaction(self) -> "Association":
        return Association(_TESTS["boost"], self.interaction_p or 0.0)

    def interacts(self, counts: Counts) -> Flags:
        return self._interaction._tests(counts, 0.0)["p"] <= self._interaction.max_p

    def _least(self, df: int, floor: float) -> float:
        tries = self.test.tries
        by_p = critical_value(self.max_p / tries, df) if self.max_p < 1 else 0.0
        by_floor = statistic_short_of(floor + math.log10(tries), df) if floor > 0 else 0.0
        return max(self.min_statistic, by_p, by_floor)

    def statistic_at(self, neglog10_p: float) -> tuple[float | None, str]:
        """What a pair needs for such a p, and the end of a sentence that says so."""
        df, *fewer = self.test.dfs
        statistic = statistic_short_of(neglog10_p + math.log10(self.test.tries), df)
        return statistic, f", statistic above {statistic:.2f}" + f" with {df} df" * bool(fewer)

    def _tests(self, counts: Counts, floor: float) -> Columns:
        """The statistic, df and p of each table. Those of one that can be no hit may be NaN."""
        test = self.test
        df = test.df_of(counts) if test.df_of else np.full(len(counts), test.dfs[0], np.int64)
        least = np.sum([(df == some) * self._least(some, floor) for some in test.dfs], axis=0)
        # Near its threshold, a statistic is left for its p to judge.
        least = (least - 1e-4) * (1 - 1e-9)
        if test.bound:
            statistic = _only_for(test.bound(counts) >= least, test.statistic, counts)
        else:
            statistic = test.statistic(counts)
        for_p = np.where(statistic >= np.maximum(least, self.min_statistic), statistic, np.nan)
        if test.second_opinion:
            other = _only_for(for_p > _IN_THE_TAIL * df, test.second_opinion, counts)
            for_p = np.where(other < _ALIKE * for_p - _TWICE_THE_P, other, for_p)
        p, neglog10_p = np.full((2, len(counts)), np.nan)
        for some in test.dfs:
            if (rows := (df == some) & (for_p >= 0)).any():
                p[rows], neglog10_p[rows] = upper_tail(for_p[rows], some)
        if test.tries > 1:
            p, neglog10_p = (
                np.minimum(p * test.tries, 1),
                np.maximum(neglog10_p - math.log10(test.tries), 0),
            )
        return {"statistic": statistic, "df": df, "p": p, "neglog10_p": neglog10_p}

    def strongest(self, counts: Counts, floor: float) -> float:
        """The highest -log10(p) of the tables. It may be 0 if none reaches `floor`."""
        return float(np.fmax.reduce(self._tests(counts, floor)["neglog10_p"], initial=0.0))

    def finish(
        self, counts: Counts, a: Columns, b: Columns, floor: float
    ) -> tuple[Flags, Columns, dict[str, int]]:
        cases, controls = counts.reshape(-1, 2, 9).astype(np.int64).transpose(1, 0, 2)
        pooled = from_genotypes(counts[:, 0] + counts[:, 1])
        figures = self._tests(counts, floor) | {
            "n_case": cases.sum(axis=1),
            "n_control": controls.sum(axis=1),
            "p_single_a": a["p_single"],
            "p_single_b": b["p_single"],
            "counts_case": cases,
            "counts_control": controls,
            "freq_a": pooled["freq_a"],
            "freq_b": pooled["freq_b"],
        }
        hit = figures["p"] <= self.max_p
        if self.test.screen == "rule":
            figures["rule"] = comparators.best_rule(counts)
        if self.interaction_p is not None:
            boost = Association(_TESTS["boost"]._replace(bound=None))
            figures["p_interaction"] = _only_for(hit, lambda c: boost._tests(c, 0.0)["p"], counts)
        return self._judged(hit, figures)

    def _judged(self, hit: Flags, figures: Columns) -> tuple[Flags, Columns, dict[str, int]]:
        """By the marginal rule too."""
        if self.interaction_p is not None:
            is_marginal = np.fmin(figures["p_single_a"], figures["p_single_b"]) < self.marginal_p
            hit &= ~is_marginal | (figures["p_interaction"] <= self.interaction_p)
        return hit, figures, self.tallies(hit, figures)

    def tallies(self, hit: Flags, figures: Columns) -> dict[str, int]:
        if self.interaction_p is None:
            return {}
        return {
            "interacting_hits": int(np.sum(figures["p_interaction"][hit] <= self.interaction_p))
        }


class OfTables(Association):
    """One whose test needs nothing but a pair's table."""

    def strengths(self, counts: Counts, a: Columns, b: Columns, floor: float) -> Floats:
        """As `Ranks` in engine/hits.py."""
        tests = self._tests(counts, floor)
        is_marginal = np.fmin(a["p_single"], b["p_single"]) < self.marginal_p
        strengths = np.where(is_marginal, np.inf, tests["neglog10_p"])
        return np.where(tests["p"] <= self.max_p, strengths, np.nan)


def _only_for(wanted: Flags, figure: Callable[[Array], Floats], counts: Counts) -> Floats:
    """NaN for the others."""
    found, places = np.full(len(counts), np.nan), np.flatnonzero(wanted)
    for first in range(0, len(places), _AT_ONCE):
        some = places[first : first + _AT_ONCE]
        found[some] = figure(counts[some])
    return found
