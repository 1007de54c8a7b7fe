"""Adding up each variant's weighted r2: on the workers, and over all tasks.

The sums are whole numbers, so that the scores do not depend on how the work was cut.
"""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from dscan.analyses.ld.correlation import Correlator, moments_of, native_side
from dscan.arrays import Bits, Columns, Floats, Ints
from dscan.engine import PackedBlock, PairFold, Pairs, Task
from dscan.engine.layout import BlockLayout
from dscan.engine.pair_reader import reader_of
from dscan.kernels import CpuKernel, Pairing, Screen, Workload
from dscan.kernels.packing import count_among
from dscan.native import native
from dscan.study import Stores
from dscan.tiles import Rectangle

SCORE_UNIT = 2.0**-42
"""What 1 stands for in the sums of `native.add_scores`."""

_WeightsAndSums = tuple[Floats, Ints]
"""Both are [variant of a block, annotation]."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoreCorrelator(Correlator):
    """The `Correlator` of LD scores. It counts a block's moments if they were too many to send."""

    samples: Bits

    def add_memory(self, workload: Workload) -> Workload:
        """Add the calls of a block that is read a second time."""
        return replace(super().add_memory(workload), loading=workload.calls)

    def prepare(self, stores: Stores, variants: Columns) -> Columns:
        """Return a block's moments and loadings, counting its genotypes first if need be."""
        if not self.model and "moments" not in variants:
            planes = stores.planes(variants["row"])
            het, hom_alt, missing = (count_among(plane, self.samples) for plane in planes)
            hom_ref = int(np.bitwise_count(self.samples).sum()) - het - hom_alt - missing
            variants = variants | {"moments": moments_of(np.stack([hom_ref, het, hom_alt]))}
        return super().prepare(stores, variants)

    def _residual_variance(self, explained: Floats, call_rate: Floats) -> Floats:
        """Estimate the share of each variant's variance that would be left if it had all calls."""
        # Calls at the mean hide their part of what the covariates explain. Where that is nearly
        # all, the estimate is mostly noise, which the floor keeps from inflating r.
        return np.maximum(1 - explained / call_rate, (1 - explained) / 2)


@dataclass(eq=False)
class ScoreFold(PairFold):
    """Sends the sums [variant, annotation] of each block that a task meets, by its number."""

    samples: int
    is_plain: bool
    """Whether there are no annotations, covariates or missing calls."""
    scales: Floats
    """The factor for each annotation's weights."""

    def _add_pairs(self, pairs: Pairs, to_a: _WeightsAndSums, to_b: _WeightsAndSums) -> None:
        """Add each pair's r2, times the partner's weights, to the sums of both its variants."""
        counts = np.ascontiguousarray(pairs.counts)
        sides = native_side(pairs.a), native_side(pairs.b)
        native.add_scores(counts, *sides, self.samples, to_a, to_b)

    def screen(self, packing: int) -> Screen:
        return Screen("r2_genotype", 0.0)

    def run(self, task: Task[Pairs]) -> dict[int, Ints]:
        """Add up the weighted r2 of a task's pairs for both variants of each."""
        reader = reader_of(task)
        blocks: dict[int, _WeightsAndSums] = {}

        def weights_and_sums(block: PackedBlock) -> _WeightsAndSums:
            """Return a block's scaled weights, and its sums so far in this task."""
            if block.key.number not in blocks:
                weights = block.columns["weights"] * self.scales
                blocks[block.key.number] = weights, np.zeros(weights.shape, np.int64)
            return blocks[block.key.number]

        def sum_whole_tile(tile: Pairing, a: PackedBlock, b: PackedBlock) -> bool:
            """Let the kernel add up a tile's r2 without listing its pairs. Tell whether it did."""
            sums_a, sums_b = (weights_and_sums(block)[1][:, 0] for block in (a, b))
            return cast(CpuKernel, reader.loader.kernel).sum_r2(tile, sums_a, sums_b)

        for pairs in reader.batches(task, sum_whole_tile if self.is_plain else None):
            self._add_pairs(pairs, weights_and_sums(pairs.a.block), weights_and_sums(pairs.b.block))
        return {number: sums for number, (_, sums) in blocks.items()}


@dataclass(eq=False)
class MissingCallsScoreFold(ScoreFold):
    """The fold for variants with missing calls, where each pair has its own number of samples.

    What chance gives then differs between pairs, so these sums are of r2 less that.
    """

    model_terms: int
    """The number of covariate terms, counting the intercept."""

    def _add_pairs(self, pairs: Pairs, to_a: _WeightsAndSums, to_b: _WeightsAndSums) -> None:
        """Add each pair's unbiased r2, times the partner's weights, to the sums of its variants."""
        r2_in_units = self._unbiased_r2(pairs) / SCORE_UNIT
        a = pairs.a.offsets.astype(np.intp)
        b = pairs.b.offsets.astype(np.intp)
        weights_a, sums_a = to_a
        weights_b, sums_b = to_b
        for variants, sums, partners, weights in (
            (a, sums_a, b, weights_b),
            (b, sums_b, a, weights_a),
        ):
            for annotation in range(len(self.scales)):
                terms = weights[:, annotation].take(partners)
                terms *= r2_in_units
                np.add.at(sums[:, annotation], variants, np.rint(terms).astype(np.int64))

    def _unbiased_r2(self, pairs: Pairs) -> Floats:
        """Estimate each pair's r2 in complete calls, less what chance gives; 0 if too few tell."""
        counts = np.ascontiguousarray(pairs.counts)
        r = np.empty(len(counts))
        native.correlate(counts, native_side(pairs.a), native_side(pairs.b), self.samples, r)
        called_a, called_b = (
            side.block.evaluator_data["moments"][:, 0].astype(np.float64).take(side.offsets)
            for side in (pairs.a, pairs.b)
        )
        called_at_both = np.einsum("pgab->p", counts).astype(np.float64)
        degrees_of_freedom = called_at_both - 1 - self.model_terms
        with np.errstate(divide="ignore", invalid="ignore"):
            # With missing calls at the mean, the covariance is summed over the samples called at
            # both, but each variance over all of its variant's calls.
            r2 = np.minimum(r * r * (called_a * called_b) / called_at_both**2, 1)
            return np.where(degrees_of_freedom > 0, r2 - (1 - r2) / degrees_of_freedom, 0)


class ScoreReducer:
    """Adds the tasks' sums, in any order, to one array [variant, annotation] for all `rows`."""

    def __init__(self, layout: BlockLayout, rows: Ints, annotations: int) -> None:
        self._layout = layout
        self._rows = rows
        self.sums = np.zeros((len(rows), annotations), np.int64)

    def add(self, tiles: Rectangle, sent: dict[int, Ints]) -> None:
        for block, sums in sent.items():
            self.sums[self._layout.block_slice(block)] += sums

    def state(self) -> Columns:
        return {"sums": self.sums}

    def restore(self, state: Columns) -> bool:
        """Continue from saved sums. The last release saved only some, with their rows as `key`."""
        if state.keys() == {"key", "sums"}:
            self.sums[self._rows.searchsorted(state["key"])] = state["sums"]
        elif state.keys() == {"sums"} and state["sums"].shape == self.sums.shape:
            self.sums = state["sums"]
        else:
            return False
        return True
