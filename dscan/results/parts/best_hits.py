"""Keeping only the best K hits, in memory proportional to K."""

import numpy as np
import pyarrow as pa

from dscan.arrays import Floats
from dscan.arrow import decoded, from_numpy, to_numpy
from dscan.results.schema import HitTable

_BATCH = 32_768


class StrengthFloor:
    """A lower bound on the strength that a hit needs to be among a scan's best K.

    A hit's strength is the first sort key of its table. The weakest of any K different hits is such
    a bound, so any task that has seen K hits may raise it.
    """

    value = 0.0
    _strengths = np.empty(0)

    def note(self, strengths: Floats, count: int) -> None:
        """Take in some hits' strengths, and raise the floor once `count` of them have been seen.

        Equal strengths count once, since a tile may be scanned twice.
        """
        best = np.unique(np.concatenate([self._strengths, strengths[strengths > self.value]]))
        # If two threads race, some are forgotten, which only keeps the floor lower.
        self._strengths = best[-count:]
        if len(best) >= count:
            self.raise_to(float(best[-count]))

    def raise_to(self, value: float) -> None:
        """Raise the floor to `value`, unless it is higher already."""
        # If two threads race, it may stay the lower of their values, which is still a floor.
        self.value = max(self.value, value)


class BestHits:
    """The best hits so far. No two tie, so they are the same in whatever order they come."""

    def __init__(self, table: HitTable, floor: StrengthFloor) -> None:
        self._count = table.top or 1
        self._order = table.best_first
        self._strength_column = table.best_first[0][0]
        self._floor = floor
        self._held: list[pa.RecordBatch] = []
        self._rows = 0

    def add(self, batch: pa.RecordBatch) -> None:
        """Keep those hits of a batch that reach the floor."""
        contenders = np.flatnonzero(to_numpy(batch[self._strength_column]) >= self._floor.value)
        if len(contenders):
            self._held.append(decoded(batch.take(from_numpy(contenders))))
            self._rows += len(contenders)
        if self._rows >= self._count * 3 // 2:
            self._keep_best()

    def best(self) -> list[pa.RecordBatch]:
        """Return the best K hits so far, or all if there are fewer."""
        self._keep_best()
        return self._held

    def _keep_best(self) -> None:
        """Drop all but the best K hits, and raise the floor to the weakest that is left."""
        import pyarrow.compute as pc

        if self._rows < self._count:
            return
        table = pa.Table.from_batches(self._held)
        table = table.take(pc.sort_indices(table, self._order)[: self._count])
        self._held = table.to_batches(_BATCH)
        self._rows = self._count
        self._floor.raise_to(table[self._strength_column][-1].as_py())
