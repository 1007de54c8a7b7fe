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


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoreCorrelator(Correlator):
    """A `Correlator` that counts a block's moments itself if they were too many to be sent."""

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


@dataclass(eq=False)
class ScoreFold(PairFold):
    """Sends the sums [variant, annotation] of each block that a task meets, by its number."""

    samples: int
    is_plain: bool
    """Whether there are neither annotations nor covariates."""
    scales: Floats
    """The factor for each annotation's weights."""

    def screen(self, packing: int) -> Screen:
        return Screen("r2_genotype", 0.0)

    def run(self, task: Task[Pairs]) -> dict[int, Ints]:
        """Add up the weighted r2 of a task's pairs for both variants of each."""
        reader = reader_of(task)
        blocks: dict[int, tuple[Floats, Ints]] = {}

        def weights_and_sums(block: PackedBlock) -> tuple[Floats, Ints]:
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
            native.add_scores(
                np.ascontiguousarray(pairs.counts),
                native_side(pairs.a),
                native_side(pairs.b),
                self.samples,
                weights_and_sums(pairs.a.block),
                weights_and_sums(pairs.b.block),
            )
        return {number: sums for number, (_, sums) in blocks.items()}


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
