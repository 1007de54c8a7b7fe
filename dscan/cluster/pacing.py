"""Which worker gets how many tiles, from its measured speed. No Dask here, and no clock."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

from dscan.cluster.work import Offer
from dscan.tiles import Rectangle

TASK_SECONDS = 1.5
_SHORTEST_SECONDS = 0.05
_FIRST_SECONDS = 0.1
_LONGEST_SECONDS = 15.0
# What one task costs the scheduler and the submitting process, with room to spare.
_OVERHEAD_SECONDS = 0.004
# Tiles differ in cost, so a speed measured on a few is trusted only for a few more.
_GROWTH = 4
# Lateness that the network alone can explain.
_SLACK_SECONDS = 0.5
# A bound on the tiles that are out must cover, for each thread, the task that runs, the one that
# waits behind it, and those that are finished and not yet yielded.
_TASKS_OUT_A_THREAD = 4


@dataclass(eq=False)
class PendingTask:
    """A task that has been handed out. Several workers may race for it: the first answer counts."""

    tiles: Rectangle
    size: int
    """The number of its tiles."""
    attempt_count: int = 0
    is_done: bool = False


@dataclass(eq=False)
class Attempt:
    """One worker's run of a task."""

    task: PendingTask
    due: float
    """When it should end; when it was sent, if its worker's speed is not known."""


@dataclass(eq=False)
class PacedWorker:
    """A worker as the feeder sees it: its tasks, and its speed so far."""

    address: str
    offer: Offer
    name: str = ""
    attempts: list[Attempt] = field(default_factory=list)
    task_seconds: float = TASK_SECONDS
    """How long its tasks should take."""
    # Sums over its tasks, in which each counts half as much as the next.
    _recent_tiles: float = 0.0
    _recent_seconds: float = 0.0
    _largest_task: int = 0

    @property
    def threads(self) -> int:
        """Return the threads that it has offered."""
        return self.offer.threads

    @property
    def speed(self) -> float:
        """Return its tiles a second on one thread: as measured, else as offered, else 0."""
        if self._recent_seconds:
            return self._recent_tiles / self._recent_seconds
        return self.offer.speed

    def measure(self, tiles: int, seconds: float, stretch: float = 0.0) -> None:
        """Update its speed by a finished task, which would better be `stretch` times as long."""
        self._recent_tiles = self._recent_tiles / 2 + tiles
        self._recent_seconds = self._recent_seconds / 2 + max(seconds, 1e-6)
        self._largest_task = max(self._largest_task, tiles)
        self.task_seconds = max(TASK_SECONDS, min(_LONGEST_SECONDS, seconds * stretch))

    def start(self, task: PendingTask, now: float) -> Attempt:
        """Record that the worker is sent `task`, and work out when that should end."""
        seconds = task.size / self.speed if self.speed else 0.0
        attempt = Attempt(task, self.next_free_time(now) + seconds)
        self.attempts.append(attempt)
        task.attempt_count += 1
        return attempt

    def next_free_time(self, now: float) -> float:
        """Return when one of its threads should be free for a task that is sent now."""
        if self.has_idle_thread():
            return now
        return max(now, sorted(attempt.due for attempt in self.attempts)[-self.threads])

    def has_idle_thread(self) -> bool:
        """Tell whether it has fewer tasks than threads."""
        return len(self.attempts) < self.threads

    def has_room(self) -> bool:
        """Tell whether it may be sent another task, to run or to wait for a thread."""
        # A few tasks wait at the worker, so that no thread idles while its next one travels.
        most_waiting = 1 + self.threads // 4 if self.speed else 0
        return len(self.attempts) < self.threads + most_waiting

    def is_stalled(self, now: float) -> bool:
        """Tell whether one of its tasks is late by more than twice a task's usual time."""
        return any(now - attempt.due > 2 * self.task_seconds for attempt in self.attempts)

    def tiles_in(self, seconds: float) -> int:
        """Return the size of a task of about `seconds`, as far as its speed can be trusted."""
        # An offered speed is an estimate, which leaves out the writing of hits.
        most = _GROWTH * self._largest_task or int(self.speed * _FIRST_SECONDS)
        return max(1, min(int(self.speed * seconds), most))


class Pace:
    """Sizes tasks by the speeds of all workers, and by the work that is left, at one moment."""

    def __init__(
        self,
        workers: Collection[PacedWorker],
        remaining: int,
        now: float,
        most_out: int | None = None,
    ) -> None:
        """Take stock, with `remaining` tiles to hand out and at most `most_out` out at a time."""
        self._now = now
        self._most_out = most_out
        # Nothing is held back for a worker that may never ask for it.
        workers = [worker for worker in workers if not worker.is_stalled(now)]
        self._top_speed = max((worker.speed for worker in workers), default=0.0)
        self._has_offered_speed = any(worker.offer.speed for worker in workers)
        self._total_speed = sum(worker.speed * worker.threads for worker in workers)
        self._unmeasured_threads = sum(worker.threads for worker in workers if not worker.speed)
        running_tiles = sum(
            min(attempt.task.size, max(0.0, attempt.due - now) * worker.speed)
            for worker in workers
            for attempt in worker.attempts
        )
        seconds_a_tile = 1 / self._total_speed if self._total_speed else 0.0
        self._seconds_left = (remaining + running_tiles) * seconds_a_tile
        self._seconds_unsent = remaining * seconds_a_tile
        threads = sum(worker.threads for worker in workers)
        self._shortest_seconds = max(_SHORTEST_SECONDS, _OVERHEAD_SECONDS * threads)

    def next_size(self, worker: PacedWorker) -> int:
        """Return the tiles for the worker's next task; 0 if it had better get none for now."""
        size = self._size_by_time(worker)
        if self._most_out is None or not worker.speed:
            return size
        total_speed = self._total_speed + self._unmeasured_threads * worker.speed
        share_of_a_thread = self._most_out * worker.speed / max(total_speed, worker.speed)
        # A task that waits behind a slow one could hold up all that come after it.
        if share_of_a_thread < 2 and not worker.has_idle_thread():
            return 0
        return min(size, max(1, int(share_of_a_thread / _TASKS_OUT_A_THREAD)))

    def _size_by_time(self, worker: PacedWorker) -> int:
        """Return the tiles of a task of the usual length; 0 if the others would be done sooner."""
        if not worker.speed:
            # One tile may take it a second, in which a worker that offered a speed does thousands.
            return int(not self._has_offered_speed or self._seconds_left > TASK_SECONDS)
        # Tasks shrink towards the end, so that all threads finish together.
        seconds = min(worker.task_seconds, self._seconds_unsent / 3)
        size = worker.tiles_in(max(self._shortest_seconds, seconds))
        if worker.speed >= self._top_speed and worker.has_idle_thread():
            return size
        seconds_to_start = worker.next_free_time(self._now) - self._now
        seconds_allowed = self._seconds_left + 1.5 / (self._top_speed or worker.speed)
        return max(0, min(size, int((seconds_allowed - seconds_to_start) * worker.speed)))


class Stragglers:
    """The unfinished tasks at a moment when no new one can be handed out."""

    def __init__(self, workers: Collection[PacedWorker], now: float) -> None:
        """Estimate how long each of the workers' unfinished tasks will still take."""
        self._seconds_left: dict[PendingTask, float] = {}
        self._with_offered_speed: set[PendingTask] = set()
        for worker in workers:
            for attempt in worker.attempts:
                task = attempt.task
                if worker.offer.speed:
                    self._with_offered_speed.add(task)
                if not task.is_done:
                    # What is late is expected to take as long again.
                    seconds = abs(attempt.due - now)
                    self._seconds_left[task] = min(seconds, self._seconds_left.get(task, math.inf))

    def take_for(self, worker: PacedWorker) -> PendingTask | None:
        """Return a task that an idle thread of `worker` would finish well before its holders."""
        if not worker.has_idle_thread():
            return None
        held = {attempt.task for attempt in worker.attempts}
        speed = worker.speed or 1 / TASK_SECONDS
        best_task = None
        best_gain = 0.0
        for task, seconds_left in self._seconds_left.items():
            gain = seconds_left - 2 * task.size / speed
            # Only a GPU offers a speed, and it loses next to nothing by repeating a core's tiles.
            if not worker.offer.speed or task in self._with_offered_speed:
                gain -= _SLACK_SECONDS
            if gain > best_gain and task not in held:
                best_task = task
                best_gain = gain
        if best_task is not None:
            del self._seconds_left[best_task]
        return best_task
