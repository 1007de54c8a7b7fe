"""The regression tests: the evaluator that fits the kernel's candidates, and their measure."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np

from dscan.analyses.epistasis.association import Association, PairTest
from dscan.arrays import Columns, Counts, Flags, pack, row_bytes
from dscan.engine import Pairs, PairValues
from dscan.engine.hits import Judgement
from dscan.kernels import GenotypePacking, Packing, Screen, Workload
from dscan.stats.least_squares import PairCalls
from dscan.stats.regression import Regression, threshold_step_per_df
from dscan.stats.tails import critical_value, statistic_just_below
from dscan.study import Stores

_DFS = {"additive": (1,), "interaction": (4, 1), "joint": (8, 1)}
# So few are fitted in one go that a rising threshold soon spares the rest.
_MOST_FITS_AT_ONCE = 1024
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
        figures = candidates.figures | singles
        is_hit = (figures["p"] <= self.max_p) & (figures["statistic"] >= self.min_statistic)
        return self._apply_marginal_rule(is_hit, figures)


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelPacking(GenotypePacking):
    """The packing of a regression's rounded residuals, with the model that fits its candidates."""

    model: Regression
    test: str
    shares: tuple[float, float]

    @classmethod
    def of(
        cls, model: Regression, test: str, shares: tuple[float, float], is_lax: bool
    ) -> "ModelPacking":
        """Round a model's residuals, with the arguments of `Regression.rounded`, and pack them."""
        trait = model.rounded(test, shares, is_lax)
        return cls((pack(model.used),), trait, model=model, test=test, shares=shares)

    def shuffled(self, strata: Counts, random: np.random.PCG64) -> "ModelPacking":
        """Return the packing of one permutation of the trait within `strata`."""
        model = self.model.shuffled(strata[self.model.used], random)
        return self.of(model, self.test, self.shares, is_lax=True)


@dataclass(frozen=True)
class PairFitter:
    """The `Evaluator` that fits each candidate's regression, from calls kept with the blocks."""

    covariates: int
    """How many the model has."""
    has_interaction: bool
    """Whether the figures have a `p_interaction`."""

    def add_memory(self, workload: Workload) -> Workload:
        """Add the blocks' three planes of calls, and the covariates in each of their forms."""
        samples = workload.store_samples
        return replace(
            workload,
            variant=workload.variant + 3 * row_bytes(samples),
            base=workload.base + 128 * (self.covariates + 4) * samples * workload.packings,
            thread=workload.thread + (48 << 20),
        )

    def prepare(self, stores: Stores, variants: Columns) -> Columns:
        """Read the calls of a block's variants."""
        return {"planes": stores.planes(variants["row"])}

    def evaluate(
        self, pairs: Pairs, packing: Packing, checkpoint: Callable[[], None]
    ) -> Iterator[Pairs]:
        """Fit a few pairs at a time, and yield those that may reach the screen's threshold."""
        assert isinstance(packing, ModelPacking)
        step = min(_MOST_FITS_AT_ONCE, packing.model.squares.at_once)
        for start in range(0, len(pairs.counts), step):
            checkpoint()
            chunk = pairs.subset(slice(start, start + step))
            is_kept, figures = self._fit(chunk, packing, checkpoint)
            if is_kept.any():
                yield chunk.subset(is_kept)._replace(figures=figures)

    def _fit(
        self, pairs: Pairs, packing: ModelPacking, checkpoint: Callable[[], None]
    ) -> tuple[Flags, Columns]:
        """Return which pairs may reach the threshold, and the figures of those."""
        sides = pairs.a, pairs.b
        planes_a, planes_b = (side.block.evaluator_data["planes"] for side in sides)
        offsets_a, offsets_b = (side.offsets.astype(np.int64) for side in sides)
        calls = PairCalls(planes_a, planes_b, offsets_a, offsets_b)
        model = packing.model
        shifts = model.shift(*(np.nan_to_num(side.column("single_statistic")) for side in sides))
        is_kept, figures = model.fit(
            packing.test, calls, pairs.screen.threshold, shifts, checkpoint
        )
        if self.has_interaction and is_kept.any():
            interaction = figures
            if packing.test != "interaction":
                kept_calls = calls.only(is_kept)
                _, interaction = model.fit(
                    "interaction", kept_calls, 0.0, shifts[is_kept], checkpoint
                )
            figures["p_interaction"] = interaction["p"]
        return is_kept, figures
