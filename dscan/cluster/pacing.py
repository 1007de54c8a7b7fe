"""How large a task each worker gets, from its measured speed. No Dask here, and no clock."""

from collections.abc import Collection
from dataclasses import dataclass, field

from dscan.tiles import Rectangle

TASK_SECONDS = 1.5
_SHORTEST_SECONDS = 0.05
# What one task costs the scheduler and the submitting process, with room to spare.
_OVERHEAD_SECONDS = 0.004
# Tiles differ in cost, so a speed measured on a few is trusted only for a few more.
_GROWTH = 4


@dataclass(eq=False)
class Task:
    tiles: Rectangle
    size: int
    due: float
    """When it should end; when it was sent, if its worker's speed is not known."""


@dataclass(eq=False)
class Worker:
    address: str
    threads: int
    height: int = 0
    """The reference blocks that it can cache; 0 until it has been checked."""
    tasks: list[Task] = field(default_factory=list)
    _tiles: float = 0.0
    _seconds: float = 0.0
    _largest: int = 0

    @property
    def speed(self) -> float:
        """Tiles a second on one thread; 0 until it has finished a task."""
        return self._tiles / self._seconds if self._seconds else 0.0

    def measure(self, tiles: int, seconds: float) -> None:
        self._tiles = self._tiles / 2 + tiles
        self._seconds = self._seconds / 2 + max(seconds, 1e-6)
        self._largest = max(self._largest, tiles)

    def free_at(self, now: float) -> float:
        """When one of its threads should be free for a task that is sent now."""
        if len(self.tasks) < self.threads:
            return now
        return max(now, sorted(task.due for task in self.tasks)[-self.threads])

    def has_room(self) -> bool:
        # A few tasks wait at the worker, so that no thread idles while its next one travels.
        waiting = 1 + self.threads // 4 if self.speed else 0
        return self.height > 0 and len(self.tasks) < self.threads + waiting

    def tiles_in(self, seconds: float) -> int:
        return max(1, min(int(self.speed * seconds), _GROWTH * self._largest))


class Pace:
    """The outlook for a set of workers at one moment."""

    def __init__(self, workers: Collection[Worker], remaining: int, now: float) -> None:
        self._now = now
        self._fastest = max((worker.speed for worker in workers), default=0.0)
        rate = sum(worker.speed * worker.threads for worker in workers)
        running = sum(
            min(task.size, max(0.0, task.due - now) * worker.speed)
            for worker in workers
            for task in worker.tasks
        )
        self._time_left = (remaining + running) / rate if rate else 0.0
        # Tasks shrink towards the end, so that all threads finish together.
        shortest = max(_SHORTEST_SECONDS, _OVERHEAD_SECONDS * sum(w.threads for w in workers))
        unsent = remaining / rate if rate else 0.0
        self._task_seconds = max(shortest, min(TASK_SECONDS, unsent / 3))

    def next_size(self, worker: Worker) -> int:
        """Tiles for the worker's next task; 0 if the others would be done before it."""
        if not worker.speed:
            return 1
        size = worker.tiles_in(self._task_seconds)
        wait = worker.free_at(self._now) - self._now
        deadline = self._time_left + 1 / self._fastest
        if wait == 0 and not worker.tasks and worker.speed == self._fastest:
            return size
        return max(0, min(size, int((deadline - wait) * worker.speed)))
