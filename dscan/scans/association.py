"""The case/control tests, and what makes a pair a hit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dscan.kernels import Screen
from dscan.options import EpistasisOptions
from dscan.stats import interaction
from dscan.stats.association import CHI8_DF, chi8
from dscan.stats.tails import Floats, critical_value, statistic_short_of, upper_tail


class Test(NamedTuple):
    screen: str
    statistic: Callable[[NDArray[Any]], Floats]
    dfs: tuple[int, ...]
    """The usual one first, and the least last."""
    description: str
    df_of: Callable[[NDArray[Any]], NDArray[np.int64]] | None = None
    bound: Callable[[NDArray[Any]], Floats] | None = None
    """For a slow statistic: the kernel's screen has to take every pair to have the least df."""


def _chi8(pseudocount: str) -> Test:
    statistic = partial(chi8, pseudocount=pseudocount)
    return Test(f"chi8_{pseudocount}", statistic, (CHI8_DF,), f"with {pseudocount} pseudocounts")


_INTERACTIONS = {
    "boost": Test(
        "boost",
        interaction.boost,
        (4, 2, 1),
        "of genotypic interaction",
        interaction.boost_df,
        interaction.boost_bound,
    ),
    "odds-ratio": Test("odds_ratio", interaction.odds_ratio, (1,), "of alleles"),
    "correlation": Test(
        "correlation",
        interaction.correlation,
        (1,),
        "of genotypes (its p holds only for common, unlinked variants)",
    ),
}


def chosen_test(options: EpistasisOptions) -> Test:
    return _chi8(options.pseudocount) if options.test == "chi8" else _INTERACTIONS[options.test]


@dataclass(frozen=True)
class Association:
    """A hit meets both limits."""

    test: Test
    max_p: float = 1.0
    min_statistic: float = 0.0
    figures: ClassVar[tuple[str, ...]] = (
        *("statistic", "df", "p", "neglog10_p", "n_case", "n_control"),
        *("p_single_a", "p_single_b", "counts_case", "counts_control"),
    )

    def screen(self, floor: float = 0.0) -> Screen:
        return Screen(self.test.screen, self._least(self.test.dfs[-1], floor))

    def _least(self, df: int, floor: float) -> float:
        return max(
            self.min_statistic, critical_value(self.max_p, df), statistic_short_of(floor, df)
        )

    def _statistics(
        self, counts: NDArray[np.int32], floor: float
    ) -> tuple[Floats, NDArray[np.int64]]:
        """Each table's statistic and df. That of one which can be no hit may be NaN."""
        test = self.test
        df = test.df_of(counts) if test.df_of else np.full(len(counts), test.dfs[0], np.int64)
        if not test.bound:
            return test.statistic(counts), df
        statistic = np.full(len(counts), np.nan)
        least = sum((df == some) * self._least(some, floor) for some in test.dfs)
        may_hit = test.bound(counts) * (1 + 1e-9) + 1e-4 >= least
        statistic[may_hit] = test.statistic(counts[may_hit])
        return statistic, df

    def strongest(self, counts: NDArray[np.int32], floor: float) -> float:
        """The highest -log10(p) of the tables. It may be 0 if none reaches `floor`."""
        statistic, df = self._statistics(counts, floor)
        best = 0.0
        for some in self.test.dfs:
            if len(rivals := statistic[(df == some) & (statistic >= self._least(some, floor))]):
                best = max(best, upper_tail(rivals.max(keepdims=True), some)[1].item())
        return best

    def finish(
        self,
        counts: NDArray[np.int32],
        a: Mapping[str, NDArray[Any]],
        b: Mapping[str, NDArray[Any]],
        floor: float,
    ) -> tuple[NDArray[np.bool_], dict[str, NDArray[Any]], dict[str, int]]:
        statistic, df = self._statistics(counts, floor)
        p, neglog10_p = np.full((2, len(counts)), np.nan)
        for some in self.test.dfs:
            if (rows := (df == some) & (statistic >= self.min_statistic)).any():
                p[rows], neglog10_p[rows] = upper_tail(statistic[rows], some)
        cases, controls = counts.reshape(-1, 2, 9).astype(np.int64).transpose(1, 0, 2)
        figures = {
            "statistic": statistic,
            "df": df,
            "p": p,
            "neglog10_p": neglog10_p,
            "n_case": cases.sum(axis=1),
            "n_control": controls.sum(axis=1),
            "p_single_a": a["p_single"],
            "p_single_b": b["p_single"],
            "counts_case": cases,
            "counts_control": controls,
        }
        return p <= self.max_p, figures, {}
