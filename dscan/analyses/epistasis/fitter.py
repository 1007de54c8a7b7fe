"""The evaluator that fits the kernel's candidates, and the packing of a regression's trait."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from dscan.analyses.epistasis.counterpart import Counterpart
from dscan.arrays import Array, Columns, Counts, Flags, pack, row_bytes
from dscan.engine import Pairs
from dscan.kernels import GenotypePacking, Packing, Workload
from dscan.stats.least_squares import PairCalls
from dscan.stats.regression import Regression
from dscan.study import Stores

# So few are fitted in one go that a rising threshold soon spares the rest.
_MOST_FITS_AT_ONCE = 1024
# Reading a whitener takes as long as many fits, so the candidates of so many tiles share that.
_TILES_GATHERED = 32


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


@dataclass(frozen=True, kw_only=True)
class PairFitter:
    """The `Evaluator` that fits each candidate's regression, from calls kept with the blocks."""

    covariates: int
    """How many the model has."""
    has_interaction: bool
    """Whether the figures have a `p_interaction`."""
    whitener_bytes: int = 0
    counterpart: Counterpart | None = None
    """For case status. It is fitted first, and alone if the packing has no model."""
    counterpart_threshold: Callable[[float], float] = float
    """Converts the threshold of the scan's screen to that of the counterpart."""

    def add_memory(self, workload: Workload) -> Workload:
        """Add the blocks' three planes of calls, the model in each of its forms, and the fits."""
        samples = workload.store_samples
        planes = 3 * row_bytes(samples)
        model = 128 * (self.covariates + 8) * samples * workload.packings + self.whitener_bytes
        fits = (48 << 20) + 256 * samples
        if self.whitener_bytes:
            fits += (96 << 20) + 2 * _MOST_FITS_AT_ONCE * planes
        return replace(
            workload,
            variant=workload.variant + planes,
            base=workload.base + model,
            thread=workload.thread + fits,
        )

    def prepare(self, stores: Stores, variants: Columns) -> Columns:
        """Read the calls of a block's variants."""
        return {"planes": stores.planes(variants["row"])}

    def evaluate(
        self, batches: Iterable[Pairs], packing: Packing, checkpoint: Callable[[], None]
    ) -> Iterator[Pairs]:
        """Fit a few pairs at a time, and yield those that may reach the screen's threshold."""
        for group in self._regroup(batches, packing):
            checkpoint()
            is_kept, figures = self._fit(group, packing, checkpoint)
            start = first_kept = 0
            for pairs in group:
                own = is_kept[start : start + len(pairs.counts)]
                kept = slice(first_kept, first_kept + int(own.sum()))
                if own.any():
                    own_figures = {name: column[kept] for name, column in figures.items()}
                    yield pairs.subset(own)._replace(figures=own_figures)
                start += len(own)
                first_kept = kept.stop

    def _regroup(self, batches: Iterable[Pairs], packing: Packing) -> Iterator[list[Pairs]]:
        """Cut large batches, and under a mixed model gather small ones, into groups to fit."""
        model = self.counterpart.model if self.counterpart else _model_of(packing)
        assert model
        step = min(_MOST_FITS_AT_ONCE, model.squares.at_once)
        most_batches = _TILES_GATHERED if self.whitener_bytes else 1
        group: list[Pairs] = []
        for pairs in batches:
            for start in range(0, len(pairs.counts), step):
                group.append(pairs.subset(slice(start, start + step)))
                if len(group) == most_batches or sum(len(held.counts) for held in group) >= step:
                    yield group
                    group = []
        if group:
            yield group

    def _fit(
        self, group: list[Pairs], packing: Packing, checkpoint: Callable[[], None]
    ) -> tuple[Flags, Columns]:
        """Return which of a group's pairs may reach the threshold, and the figures of those."""
        calls = PairCalls.joined([*map(_calls_of, group)])
        threshold = group[0].screen.threshold
        is_kept = np.ones(len(calls.a), np.bool_)
        limits: Columns = {}
        if self.counterpart:
            least = self.counterpart_threshold(threshold)
            is_kept, limits = self.counterpart.fit(calls, least, self.has_interaction, checkpoint)
        if not (isinstance(packing, ModelPacking) and is_kept.any()):
            return is_kept, limits
        singles = np.hstack([*map(_single_statistics, group)])
        shifts = packing.model.shift(*singles[:, is_kept])
        reaches, figures = packing.model.fit_with_interaction(
            packing.test, calls.only(is_kept), threshold, shifts, checkpoint, self.has_interaction
        )
        is_kept[is_kept] = reaches
        return is_kept, figures | {name: column[reaches] for name, column in limits.items()}


def _model_of(packing: Packing) -> Regression | None:
    """Return the regression that a packing was made for, if any."""
    return packing.model if isinstance(packing, ModelPacking) else None


def _calls_of(pairs: Pairs) -> PairCalls:
    """Return the genotypes of a batch's pairs."""
    sides = pairs.a, pairs.b
    planes_a, planes_b = (side.block.evaluator_data["planes"] for side in sides)
    offsets_a, offsets_b = (side.offsets.astype(np.int64) for side in sides)
    return PairCalls(planes_a, planes_b, offsets_a, offsets_b)


def _single_statistics(pairs: Pairs) -> Array:
    """Return each variant's own statistic as [a or b, pair], or 0 if the scan has none."""
    if "single_statistic" not in pairs.a.block.columns:
        return np.zeros((2, len(pairs.counts)))
    return np.nan_to_num([side.column("single_statistic") for side in (pairs.a, pairs.b)])
