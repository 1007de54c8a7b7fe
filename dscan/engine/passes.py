"""A pass: a source that turns tiles into batches, and a fold that reduces those to a state."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np

from dscan.arrays import Columns
from dscan.cluster.work import Offer, TaskResult
from dscan.kernels import Pairing, Screen
from dscan.machine.memory import Budget, Needs
from dscan.machine.resources import Resources
from dscan.results.commit import Committer
from dscan.results.parts.leaders import Floor
from dscan.results.pass_logs import PassLog, StateLog
from dscan.tiles import Grid, Ranges, Rectangle, Tile

Batch = TypeVar("Batch")

_STATES_HELD = 64


class Task(Generic[Batch]):
    """Some tiles on a worker. Iterating over it gives their batches."""

    def __init__(
        self, of: "Pass", tiles: Iterable[Tile], checkpoint: Callable[[], None] = lambda: None
    ) -> None:
        self.source, self.fold, self.tiles, self.checkpoint = of.source, of.fold, tiles, checkpoint
        self.done = 0
        """The pairs, or other units, that its batches have covered so far."""
        self.takes_whole: Callable[[Pairing], bool] = lambda tile: False
        """A fold may set it, to deal with a tile of pairs in its own way before it is scanned."""

    def __iter__(self) -> Iterator[Batch]:
        return self.source.batches(self)


class Source(ABC, Generic[Batch]):
    """Made by the submitting process. Each worker opens a copy, which its threads share."""

    grid: Grid
    total: int
    """The pairs, or other units, in all its tiles."""
    copies = 1
    """How many times over it runs the grid."""
    rehearses = False
    """Whether it scans the same pairs as the job's last pass, as permutations do. Those pairs are
    then counted once in the summary, and a dry run projects its time from that pass."""
    budget: Budget
    """Once it is open."""

    def tiles(self, done: Ranges) -> Iterable[Rectangle]:
        """Those that are left, in one piece or a few."""
        return [self.grid.without(done)]

    @abstractmethod
    def needs(self, fold: "Fold[Batch]") -> Needs:
        """The memory that a worker must have."""

    @abstractmethod
    def open(self, fold: "Fold[Batch]", resources: Resources) -> Offer: ...

    @abstractmethod
    def batches(self, task: Task[Batch]) -> Iterator[Batch]:
        """It adds to `task.done`, and calls `task.checkpoint` often."""

    def loading_seconds(self, tile: Tile) -> float:
        """For a dry run: load what `tile` needs and can keep, and say how long a block took."""
        return 0.0

    def close(self) -> None:
        return


class Fold(Generic[Batch]):
    """What becomes of the batches. Tiles come in any order, and each is merged once.

    A subclass defines `map`, and for pairs `screen`. A state is a few named arrays.
    """

    base_bytes, thread_bytes = 0, 70_000_000
    """What it takes on a worker: in all, and on each thread."""
    raises_screen = False
    """Whether its screen rises as it learns what is best."""
    floor = Floor()
    """What a pair must reach to matter. A fold that raises it makes its own."""

    def screen(self, packing: int) -> Screen:
        """What the kernel may drop. `packing` is 0 unless the source has several."""
        raise NotImplementedError

    def keeps_most(self, pairs: int, samples: int) -> bool:
        """Say whether its screen will keep most of a pass's `pairs`, if only by chance."""
        return not self.raises_screen and self.screen(0).keeps_most(samples)

    def map(self, batch: Batch) -> Columns:
        """The state of one batch."""
        raise NotImplementedError

    def merge(self, states: Sequence[Columns]) -> Columns:
        """The state of all their batches. By default, the arrays are joined end to end."""
        states = list(filter(None, states))
        return {name: np.concatenate([one[name] for one in states]) for name in (*states, {})[0]}

    def run(self, task: Task[Batch]) -> Any:
        """What a task sends to the submitting process."""
        states: list[Columns] = []
        for batch in task:
            states.append(self.map(batch))
            if len(states) == _STATES_HELD:
                states = [self.merge(states)]
        return self.merge(states)

    def receive(self, sent: Any) -> Any:
        """In the submitting process: what is committed of what a task has sent."""
        return sent

    def is_intact(self, state: Columns) -> bool:
        """Whether a run can continue from an earlier one's state."""
        return True

    def open_log(self, committer: Committer, name: str) -> PassLog:
        return StateLog(committer, name, self.merge, self.is_intact)

    def sample(self, task: Task[Batch]) -> tuple[int, int]:
        """For a dry run: do the work of `run`, and give the rows and bytes that it would write."""
        self.run(task)
        return 0, 0


@dataclass(eq=False)
class Pass:
    """One sweep over a grid of tiles. This is the `Work` that a cluster runs."""

    stage: str
    """Its name in `dscan.Progress`."""
    source: Source[Any]
    fold: Fold[Any]
    offer: Offer = field(init=False)
    most_tiles_out: int | None = None
    """A bound on the tiles of all tasks under way, where tasks send much."""

    @property
    def floor(self) -> float:
        return self.fold.floor.value

    def open(self, resources: Resources) -> "Pass":
        opened = copy(self)
        opened.offer = opened.source.open(opened.fold, resources)
        return opened

    def run(self, tiles: Rectangle, floor: float, checkpoint: Callable[[], None]) -> TaskResult:
        self.fold.floor.raise_to(floor)
        sent = self.fold.run(task := Task[Any](self, tiles, checkpoint))
        return TaskResult(task.done, sent, getattr(sent, "stretch", 0.0))

    def close(self) -> None:
        self.source.close()
