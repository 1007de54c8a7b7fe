"""What a runner can be asked to do, and what it gives back."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from dscan.machine.memory import Budget
from dscan.machine.resources import Resources
from dscan.tiles import Rectangle


class Limits(NamedTuple):
    """What the user allows each worker."""

    memory: int | None = None
    gpus: bool = True
    needs_gpu: bool = False
    """Whether a GPU that cannot be used is an error, and not a reason to use the cores."""


@dataclass(frozen=True, kw_only=True)
class Offer:
    """What a worker offers for one piece of work."""

    threads: int
    """As many of its threads as its memory allows."""
    height: int = 1
    """How many reference blocks it can cache."""
    memory: int = 0
    """The most that it expects to use; 0 for work that is too light to count."""
    device: str = ""
    warnings: tuple[str, ...] = ()
    speed: float = 0.0
    """Tiles a second on one thread, if that is known before any task."""
    trial_seconds: float = 0.0
    """Its time for a tile that every worker tries, if the work asks for that."""

    @classmethod
    def within(cls, budget: Budget, **more: Any) -> "Offer":
        """Return the offer of a worker that keeps to `budget`, with `more` of its fields."""
        return cls(threads=budget.threads, height=budget.height, memory=budget.total, **more)


class TaskResult(NamedTuple):
    """What a worker makes of one task's tiles."""

    done: int
    """The pairs, or other units of progress, in the task's tiles."""
    state: Any
    stretch: float = 0.0
    """How many times as long such a task would better be; 0 if its length does not matter."""


class Finished(NamedTuple):
    """A task that a worker has completed."""

    tiles: Rectangle
    result: TaskResult
    worker: str
    offer: Offer
    seconds: float


class OpenWork(Protocol):
    """Work as one worker has opened it. All threads of that worker share it."""

    @property
    def offer(self) -> Offer:
        """Return what the worker can contribute."""

    def run(self, tiles: Rectangle, floor: float, checkpoint: Callable[[], None]) -> TaskResult:
        """Run one task. Any tile may be run twice. `checkpoint` raises to stop the task."""

    def close(self) -> None:
        """Free what the worker has kept for this work. It must be quick."""


class Work(Protocol):
    """What a runner spreads over its workers. It can be pickled, and opening does not change it."""

    @property
    def floor(self) -> float:
        """Return the value that a pair must reach to matter. Each task is sent with it."""

    def open(self, resources: Resources) -> OpenWork:
        """Prepare one worker. Raise a DscanError, with the remedy, if it cannot take part."""


class Runner(Protocol):
    """Runs work on threads of this process, or on Dask's workers."""

    @property
    def may_be_unfit(self) -> bool:
        """Tell whether a worker may lack what this process has, such as a path or a working GPU."""

    def run(
        self, work: Work, tiles: Rectangle, most_out: int | None = None, in_order: bool = False
    ) -> Generator[list[Finished], None, None]:
        """Run `work` on all `tiles`, and yield each tile once, in lists that may be empty.

        A list comes at least every quarter second, so that the caller can keep time. `most_out`
        bounds the tiles that have been handed out and not yet yielded. With `in_order`, each task
        is a run of consecutive tiles, and tasks are yielded in the order of their tiles' numbers.
        """

    def check(self, work: Work) -> None:
        """Return once a worker has been found fit for `work`."""

    def survey(self, work: Work) -> list[Offer]:
        """Return what each worker that is there now would offer for `work`."""
