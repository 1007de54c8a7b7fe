"""The regression tests, and their measure."""

from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from dscan.analyses.epistasis.association import Association, PairTest
from dscan.analyses.epistasis.counterpart import within
from dscan.arrays import Flags
from dscan.engine import Pairs, PairValues
from dscan.engine.hits import Judgement
from dscan.kernels import Screen
from dscan.stats.regression import Regression, threshold_step_per_df
from dscan.stats.tails import critical_value, statistic_just_below

_DFS = {"additive": (1,), "interaction": (4, 1), "joint": (8, 1)}
# The single statistic that few variants without an effect exceed.
_USUAL_STATISTIC = 16.0


def regression_test(name: str, is_quantitative: bool) -> PairTest:
    """Return the regression test of this name, which is linear or logistic as the trait is."""
    kind = "linear" if is_quantitative else "logistic"
    return PairTest(f"trait_{name}", itemgetter("statistic"), _DFS[name], f"by {kind} regression")


def marginal_shifts(model: Regression, strongest: float) -> tuple[float, float]:
    """Return by how much strong single effects may mislead the screen: one of them, and two."""
    with_one, with_two = (
        float(model.shift(np.array(strongest), np.array(other)))
        for other in (_USUAL_STATISTIC, strongest)
    )
    return with_one, with_two


@dataclass(frozen=True)
class RegressionAssociation(Association):
    """The measure of a regression test. Its candidates have their figures from a `PairFitter`."""

    is_quantitative: bool = False

    @property
    def figures(self) -> tuple[str, ...]:
        """Name the hit table's columns after those of the two variants."""
        names = ["statistic", "df", "p", "neglog10_p"]
        if self.test.dfs == (1,):
            names += ["beta", "se"]
        names += ["n"] if self.is_quantitative else ["n_case", "n_control"]
        names += ["p_single_a", "p_single_b"]
        names += ["counts", "means"] if self.is_quantitative else ["counts_case", "counts_control"]
        names += ["freq_a", "freq_b"]
        if self.interaction_p is not None:
            names.append("p_interaction")
        return tuple(names)

    def screen(self, floor: float = 0.0) -> Screen:
        """Return the kernel's screen for hits whose -log10(p) is at least `floor`."""
        least = self.min_statistic
        if not self.is_quantitative:
            # The screen will raise it again for the degrees of freedom.
            least -= (self.test.dfs[0] - 1) * threshold_step_per_df(least)
        threshold = max(least, critical_value(self.max_p, 1), statistic_just_below(floor, 1))
        return Screen(self.test.screen, threshold)

    def threshold_with_one_df(self, threshold: float) -> float:
        return 0.0 if self.min_statistic else threshold

    @property
    def marginal_screen(self) -> Screen | None:
        least = critical_value(self.interaction_p or 0.0, 1)
        return Screen("trait_interaction", least) if self.marginal_p else None

    def statistic_at(self, neglog10_p: float) -> tuple[float | None, str]:
        # The threshold of an F test depends on the pair's samples.
        return (None, "") if self.is_quantitative else super().statistic_at(neglog10_p)

    def interacts(self, pairs: Pairs) -> Flags:
        passes: Flags = pairs.figures["p_interaction"] <= self.interaction_p
        return passes

    def best_neglog10_p(self, pairs: Pairs, floor: float) -> float:
        return float(np.fmax.reduce(pairs.figures["neglog10_p"], initial=0.0))

    def judge(self, candidates: PairValues, floor: float) -> Judgement:
        """Find the hits among the fitted candidates, by their p and statistic."""
        singles = {"p_single_a": candidates.a["p_single"], "p_single_b": candidates.b["p_single"]}
        figures = within(candidates.figures, candidates.figures) | singles
        is_hit = (figures["p"] <= self.max_p) & (figures["statistic"] >= self.min_statistic)
        return self._apply_marginal_rule(is_hit, figures)
