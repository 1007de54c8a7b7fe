"""The fold that keeps only the best so many hits."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa

from dscan.arrays import Floats
from dscan.engine.candidates import HeldCandidates, join_candidates
from dscan.engine.hits import MOST_BATCHES_HELD, Hits, Measure
from dscan.engine.pairs import Pairs, PairValues
from dscan.engine.passes import Task
from dscan.fs import Folder
from dscan.kernels.contract import BATCH
from dscan.results.manifest import Names
from dscan.results.parts.best_hits import BestHits
from dscan.results.schema import HitTable


@runtime_checkable
class RankingMeasure(Protocol):
    """A measure that can rank candidates for much less than it takes to judge them."""

    def strengths(self, candidates: PairValues, floor: float) -> Floats:
        """Return each candidate's strength: NaN if it is no hit, and inf if that is not known."""


class _Ranked(NamedTuple):
    candidates: HeldCandidates
    strengths: Floats


class TopK(Hits):
    """Keeps the `top` of its table. The weakest of any so many hits is a floor for the screen."""

    def __init__(
        self, measures: Sequence[Measure], table: HitTable, folder: Folder, names: Names
    ) -> None:
        super().__init__(measures, table, folder, names)
        self._top = table.top or 1
        self._judged_at_once = min(self._judged_at_once, max(self._top // 4, 1024))
        # Each thread sorts out the best hits, and so does a submitter that may share the process.
        self.base_bytes = 4 * self._top * table.row_bytes
        self.thread_bytes += self.base_bytes

    def keeps_most(self, pairs: int, samples: int) -> bool:
        return 2 * self._top >= pairs and super().keeps_most(pairs, samples)

    def rows(self, task: Task[Pairs], tallies: Counter[str]) -> Iterator[pa.RecordBatch]:
        """Yield the best of a task's hits."""
        best = BestHits(self.table, self.floor)
        for batch in super().rows(task, tallies):
            best.add(batch)
        yield from best.best()

    def _gather_candidates(self, task: Task[Pairs]) -> Iterator[tuple[HeldCandidates, int]]:
        """Yield the candidates that stay above the floor, which most soon fall below."""
        measure = self.measures[0]
        if not isinstance(measure, RankingMeasure) or len(self.measures) > 1:
            yield from super()._gather_candidates(task)
            return
        waiting: list[_Ranked] = []
        for candidates, _ in super()._gather_candidates(task):
            strengths = measure.strengths(candidates.values, self.floor.value)
            self.floor.note(strengths[np.isfinite(strengths)], self._top)
            waiting.append(_Ranked(candidates, strengths))
            if _count_candidates(waiting) > 2 * self._top + BATCH:
                waiting = self._drop_below_floor(waiting)
                is_full = _count_candidates(waiting) > self._top + BATCH
                if is_full or len(waiting) > MOST_BATCHES_HELD:
                    yield from self._rebatch(waiting)
                    waiting = []
        yield from self._rebatch(waiting)

    def _drop_below_floor(self, batches: list[_Ranked]) -> list[_Ranked]:
        """Return the candidates whose strength still reaches the floor."""
        kept = []
        for candidates, strengths in batches:
            offsets = np.flatnonzero(strengths >= self.floor.value)
            if len(offsets):
                kept.append(_Ranked(candidates.subset(offsets), strengths[offsets]))
        return kept

    def _rebatch(self, batches: list[_Ranked]) -> Iterator[tuple[HeldCandidates, int]]:
        """Yield the candidates that reach the floor in batches of even size, with packing 0."""
        if kept := self._drop_below_floor(batches):
            joined = join_candidates([ranked.candidates for ranked in kept])
            for start in range(0, joined.size, BATCH):
                yield joined.subset(np.arange(start, min(start + BATCH, joined.size))), 0


def _count_candidates(batches: list[_Ranked]) -> int:
    return sum(ranked.candidates.size for ranked in batches)
