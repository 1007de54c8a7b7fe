"""Large values from a worker in the submitting process, without two trips through sockets."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from dscan.outputs import unique

T = TypeVar("T")

_shelves: dict[tuple[str, int], dict[str, Any]] = {}


@dataclass(frozen=True)
class Handover(Generic[T]):
    """It travels with the work. A worker in any other process sends its values as they are."""

    name: str

    @property
    def _key(self) -> tuple[str, int]:
        # A worker that was forked has a copy of the shelves, which nobody would read.
        return self.name, os.getpid()

    def give(self, value: T) -> T | str:
        """What a task is to return."""
        if (shelf := _shelves.get(self._key)) is None:
            return value
        shelf[ticket := unique()] = value
        return ticket

    def take(self, given: T | str) -> T:
        value: T = _shelves[self._key].pop(given) if isinstance(given, str) else given
        return value


@contextmanager
def handing_over() -> Iterator[Handover[Any]]:
    """Values that were never taken are dropped at the end."""
    handover: Handover[Any] = Handover(unique())
    _shelves[handover._key] = {}
    try:
        yield handover
    finally:
        del _shelves[handover._key]
