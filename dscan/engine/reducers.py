"""Reducers, which gather what a pass's tasks send. They live in the submitting process alone."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from dscan.arrays import Columns
from dscan.tiles import Rectangle

_FEWEST_TO_MERGE = 16


class Reducer(Protocol):
    """Gets each tile once. With `Pass.in_order` it can use a state up, and keep only a summary."""

    def add(self, tiles: Rectangle, sent: Any) -> None:
        """Take in what the fold has sent for the `tiles` of one task."""

    def state(self) -> Columns:
        """Return what the tasks so far amount to. A later run can continue from it."""

    def restore(self, state: Columns) -> bool:
        """Continue from an earlier run's `state`. Return False, unchanged, if that is of no use."""


class MergingReducer:
    """The default reducer, which merges the tasks' states with the fold's `merge`."""

    def __init__(self, merge: Callable[[Sequence[Columns]], Columns]) -> None:
        self._merge = merge
        self._states: list[Columns] = []
        self._merged_bytes = 0
        self._new_bytes = 0

    def add(self, tiles: Rectangle, sent: Columns) -> None:
        """Hold a task's state, and merge those that are held once they have doubled in size."""
        self._states.append(sent)
        self._new_bytes += _size_of(sent)
        # Merging at every task would copy a growing state again and again.
        if len(self._states) > _FEWEST_TO_MERGE and self._new_bytes >= self._merged_bytes:
            self.state()

    def state(self) -> Columns:
        """Merge the states that are held, and return the result."""
        merged = self._merge(self._states)
        self.restore(merged)
        return merged

    def restore(self, state: Columns) -> bool:
        """Hold `state` in place of all others."""
        self._states = [state] if state else []
        self._merged_bytes = _size_of(state)
        self._new_bytes = 0
        return True


def _size_of(state: Columns) -> int:
    """Return the bytes in a state's arrays."""
    return sum(array.nbytes for array in state.values())
