"""A pass: a source that turns tiles into batches, and a fold that turns batches into a state."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from dscan.arrays import Columns
from dscan.cluster.work import Offer, TaskResult
from dscan.machine.memory import Budget, Needs
from dscan.machine.resources import Resources
from dscan.results.parts.best_hits import StrengthFloor
from dscan.tiles import Grid, Ranges, Rectangle, Tile

Batch = TypeVar("Batch")

_STATES_MERGED_AT_ONCE = 64


class Reader(ABC, Generic[Batch]):
    """A source as one worker has opened it. The worker's threads share it."""

    offer: Offer
    budget: Budget

    @abstractmethod
    def batches(self, task: "Task[Batch]") -> Iterator[Batch]:
        """Yield the batches of a task's tiles, add to `task.done`, and call `task.checkpoint`."""

    def preload(self, tile: Tile) -> float:
        """Load a tile's blocks for a dry run, and return the seconds that one block took."""
        return 0.0

    def close(self) -> None:
        """Free what the reader has kept between tasks."""
        return


class Task(Generic[Batch]):
    """Some tiles on a worker. Iterating over a task gives their batches."""

    def __init__(
        self,
        reader: Reader[Batch],
        tiles: Iterable[Tile],
        checkpoint: Callable[[], None] = lambda: None,
    ) -> None:
        self.reader = reader
        self.tiles = tiles
        self.checkpoint = checkpoint
        """Raises if the task is no longer wanted."""
        self.done = 0
        """The pairs, or other units of progress, that its batches have covered so far."""

    def __iter__(self) -> Iterator[Batch]:
        return self.reader.batches(self)


class Fold(ABC, Generic[Batch]):
    """What becomes of a task's batches. A *state* is a few named arrays."""

    base_bytes = 0
    """The memory that it takes on a worker, whatever the number of threads."""
    thread_bytes = 70_000_000
    """The memory that it takes on each thread."""
    floor = StrengthFloor()
    """The value that a pair must reach to matter. A fold that raises it makes its own."""

    @abstractmethod
    def run(self, task: Task[Batch]) -> Any:
        """Return what a task sends to the submitting process, which is usually a state."""

    def merge(self, states: Sequence[Columns]) -> Columns:
        """Combine states that come in any order. By default, join their arrays end to end."""
        states = [state for state in states if state]
        if not states:
            return {}
        return {name: np.concatenate([state[name] for state in states]) for name in states[0]}

    def merge_stream(self, states: Iterable[Columns]) -> Columns:
        """Merge states as they are made, so that only a few are held at a time."""
        held: list[Columns] = []
        for state in states:
            held.append(state)
            if len(held) == _STATES_MERGED_AT_ONCE:
                held = [self.merge(held)]
        return self.merge(held)


class Source(ABC, Generic[Batch]):
    """What a pass reads, cut into tiles. The submitting process makes it, and workers open it."""

    @property
    @abstractmethod
    def grid(self) -> Grid:
        """Return the source's tiles."""

    @property
    @abstractmethod
    def total(self) -> int:
        """Return the pairs, or other units of progress, in all copies of the grid."""

    @property
    def copies(self) -> int:
        """Return how many times the pass goes over the grid."""
        return 1

    def remaining_tiles(self, done: Ranges) -> Iterable[Rectangle]:
        """Return the tiles that are not `done`, in one piece or a few."""
        return [self.grid.without(done)]

    @abstractmethod
    def needs(self, fold: Fold[Batch]) -> Needs:
        """Return the memory that a worker must have to run `fold` over this source."""

    @abstractmethod
    def open(self, fold: Fold[Batch], resources: Resources) -> Reader[Batch]:
        """Open the source on a worker that has these `resources`."""


@dataclass(frozen=True)
class OpenPass:
    """A pass as one worker has opened it."""

    reader: Reader[Any]
    fold: Fold[Any]

    @property
    def offer(self) -> Offer:
        return self.reader.offer

    def run(self, tiles: Rectangle, floor: float, checkpoint: Callable[[], None]) -> TaskResult:
        """Run the fold over the tiles of one task."""
        self.fold.floor.raise_to(floor)
        task = Task(self.reader, tiles, checkpoint)
        sent = self.fold.run(task)
        return TaskResult(task.done, sent, getattr(sent, "stretch", 0.0))

    def close(self) -> None:
        self.reader.close()


@dataclass(frozen=True, eq=False)
class Pass:
    """One fold over one source. This is the `Work` that a runner spreads over its workers."""

    stage: str
    """Its name in `dscan.Progress`."""
    source: Source[Any]
    fold: Fold[Any]
    number: int = 0
    """What tells it from the job's other passes of the same stage."""
    most_tiles_out: int | None = None
    """A bound on the tiles whose states are on their way, for tasks that send much."""
    in_order: bool = False
    """Whether the states must reach the submitting process in the order of their tiles."""
    repeats_main_pass: bool = False
    """Whether it scans the pairs of the job's last pass again, as permutations do. The summary then
    counts those pairs once, and a dry run projects its time from the last pass."""

    @property
    def log_key(self) -> str:
        """Return the pass's key in the commit log, such as `permute-0`."""
        return f"{self.stage}-{self.number}"

    @property
    def tile_count(self) -> int:
        """Return the number of tiles in all copies of the grid."""
        return self.source.copies * len(self.source.grid)

    @property
    def floor(self) -> float:
        """Return the value that a pair must reach to matter, as far as this process knows."""
        return self.fold.floor.value

    def open(self, resources: Resources) -> OpenPass:
        """Open the pass on a worker that has these `resources`."""
        return OpenPass(self.source.open(self.fold, resources), self.fold)


def check_memory(passes: Iterable[Pass], memory: int) -> None:
    """Refuse `memory` if a pass needs more, and name an amount that serves all the passes."""
    all_needs = [pass_.source.needs(pass_.fold) for pass_ in passes]
    if all_needs:
        max(all_needs, key=lambda needs: needs.least).check(memory)
