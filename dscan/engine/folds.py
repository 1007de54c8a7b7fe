"""Ready-made folds, whose state is a few arrays."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from dscan.arrays import Columns, Flags, Floats, Ints
from dscan.engine.pairs import PairFold, Pairs
from dscan.engine.passes import Fold, Task

# A value is kept to 48 binary places, in two halves. That leaves room for a sum of 5e11.
_HALF = 2.0**24


class Collect(Fold[Columns]):
    """Gathers the rows of a source whose batches are tables already."""

    def run(self, task: Task[Columns]) -> Columns:
        return self.merge_stream(task)


class Edges(PairFold, ABC):
    """Lists the pairs that are linked. Its state has their variants' rows, as `a` and `b`."""

    @abstractmethod
    def are_linked(self, pairs: Pairs) -> Flags:
        """Tell for each pair whether it is to be listed."""

    def run(self, task: Task[Pairs]) -> Columns:
        return self.merge_stream(map(self._list_linked, task))

    def _list_linked(self, pairs: Pairs) -> Columns:
        """Return the rows of the two variants of each linked pair."""
        linked = self.are_linked(pairs)
        return {"a": pairs.a.row[linked], "b": pairs.b.row[linked]}


class MaxByKey(PairFold, ABC):
    """Finds the highest value of each key. Its state has a `key` and a `value` column."""

    @abstractmethod
    def values(self, pairs: Pairs) -> tuple[Ints, Floats]:
        """Return some keys for a batch of pairs, and a value for each."""

    def run(self, task: Task[Pairs]) -> Columns:
        batches = map(self.values, task)
        return self.merge_stream({"key": keys, "value": values} for keys, values in batches)

    def merge(self, states: Sequence[Columns]) -> Columns:
        return combine_by_key(super().merge(states), np.fmax)


class SumByKey(PairFold, ABC):
    """Counts and adds up values by key. Sums are in fixed point, so their order cannot matter."""

    @abstractmethod
    def values(self, pairs: Pairs) -> tuple[Ints, dict[str, Floats]]:
        """Return keys, and columns with a value for each: under 10,000 in size, or NaN for none."""

    def run(self, task: Task[Pairs]) -> Columns:
        return self.merge_stream(map(self._sum_batch, task))

    def merge(self, states: Sequence[Columns]) -> Columns:
        return combine_by_key(super().merge(states), np.add)

    def _sum_batch(self, pairs: Pairs) -> Columns:
        """Return the state of one batch of pairs."""
        keys, columns = self.values(pairs)
        if not len(keys):
            return {}
        lowest = keys.min()
        highest = keys.max()
        if highest - lowest < len(keys):
            distinct = np.arange(lowest, highest + 1)
            offsets = keys - lowest
        else:
            distinct, offsets = np.unique(keys, return_inverse=True)
        state = {"key": distinct}
        for name, values in columns.items():
            state[name] = _fixed_point_sums(offsets, values, len(distinct))
        return state

    @staticmethod
    def totals(state: Columns, name: str) -> tuple[Ints, Ints, Floats]:
        """Return a state's keys, and one column's count and sum for each. A count may be 0."""
        count, high, low = state.get(name, np.zeros((0, 3), np.int64)).T
        return state.get("key", count), count, (high + low / _HALF) / _HALF


def _fixed_point_sums(bins: Ints, values: Floats, size: int) -> Ints:
    """Add up `values` in `size` bins, as [bin, (count, high half, low half)]. NaN is skipped."""
    is_defined = ~np.isnan(values)
    if not is_defined.all():
        bins = bins[is_defined]
        values = values[is_defined]
    scaled = values * _HALF
    high = np.floor(scaled)
    low = np.rint((scaled - high) * _HALF)
    sums = [np.bincount(bins, weights, size) for weights in (None, high, low)]
    return np.column_stack(sums).astype(np.int64)


def combine_by_key(table: Columns, combine: np.ufunc) -> Columns:
    """Reduce the rows of `table` that have the same `key` to one, such as by `np.add`."""
    if not len(table.get("key", ())):
        return {}
    order = np.argsort(table["key"], kind="stable")
    keys, starts = np.unique(table["key"][order], return_index=True)
    names = [name for name in table if name != "key"]
    return {"key": keys} | {name: combine.reduceat(table[name][order], starts) for name in names}
