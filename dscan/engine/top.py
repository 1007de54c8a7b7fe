"""The fold that keeps only the best so many hits."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa

from dscan.arrays import Columns, Counts, Floats
from dscan.engine.candidates import Candidates, join
from dscan.engine.hits import MOST_HELD, Hits
from dscan.engine.passes import Task
from dscan.engine.scanner import Pairs
from dscan.kernels.contract import BATCH
from dscan.results.parts.leaders import Leaders


@runtime_checkable
class Ranks(Protocol):
    """A measure that can rank candidates for much less than it takes to finish them."""

    def strengths(self, counts: Counts, a: Columns, b: Columns, floor: float) -> Floats:
        """A hit's first column in the order of the best; NaN for no hit; inf if it cannot tell."""


class TopK(Hits):
    """Keeps the `top` of its table. Any so many hits give a floor, which raises the screen."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        top = self.table.top or 1
        self._at_once = min(self._at_once, max(top // 4, 1024))
        # Each thread sorts out the best hits, and so does a submitter that may share the process.
        self.base_bytes = 4 * top * self.table.row_bytes
        self.thread_bytes += self.base_bytes

    def keeps_most(self, pairs: int, samples: int) -> bool:
        return 2 * (self.table.top or 1) >= pairs and self.screen(0).keeps_most(samples)

    def rows(self, task: Task[Pairs], tallies: Counter[str]) -> Iterator[pa.RecordBatch]:
        leaders = Leaders(self.table, self.floor)
        for batch in super().rows(task, tallies):
            leaders.add(batch)
        yield from leaders.best()

    def _candidates(self, task: Task[Pairs]) -> Iterator[tuple[Candidates, int]]:
        """Most that pass the floor are soon displaced, so they wait before they are finished."""
        if not isinstance(measure := self.measures[0], Ranks) or len(self.measures) > 1:
            yield from super()._candidates(task)
            return
        top, waiting = self.table.top or 1, list[tuple[Candidates, Floats]]()

        def left() -> Iterator[tuple[Candidates, Floats]]:
            for found, strengths in waiting:
                if len(rows := np.flatnonzero(strengths >= self.floor.value)):
                    yield found.only(rows), strengths[rows]

        def together() -> Iterator[tuple[Candidates, int]]:
            if held := [found for found, _ in left()]:
                found = join(held)
                for first in range(0, len(found.counts), BATCH):
                    yield found.only(np.arange(len(found.counts))[first : first + BATCH]), 0
            waiting.clear()

        for found, _ in super()._candidates(task):
            own = measure.strengths(
                found.counts, found.a.columns, found.b.columns, self.floor.value
            )
            self.floor.note(own[np.isfinite(own)], top)
            waiting.append((found, own))
            if sum(len(own) for _, own in waiting) > 2 * top + BATCH:
                waiting[:] = left()
                if sum(len(own) for _, own in waiting) > top + BATCH or len(waiting) > MOST_HELD:
                    yield from together()
        yield from together()
