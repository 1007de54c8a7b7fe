"""Keeps every worker supplied with tasks, and yields what they finish. Both runners use it."""

from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from functools import partial

from dscan.cluster.pacing import Attempt, Pace, PacedWorker, PendingTask, Stragglers
from dscan.cluster.roster import Roster, Staffing
from dscan.cluster.slot import TimedResult
from dscan.cluster.transport import TICK_SECONDS, Transport, was_lost
from dscan.cluster.work import Finished, Offer, Work
from dscan.machine import seams
from dscan.messages.errors import DscanError
from dscan.tiles import Backlog, OrderedBacklog, Rectangle

# Tiles that have been on this many workers when those died are taken to be the cause.
MOST_DEATHS = 5
_SURVEY_SECONDS = 60.0


class FeedingRunner(ABC):
    """The methods of a `Runner`, for workers that are reached through some transport."""

    staffing: Staffing

    @abstractmethod
    def connect(self, work: Work) -> Transport:
        """Return a new transport that carries `work` to the workers."""

    def run(
        self, work: Work, tiles: Rectangle, most_out: int | None = None, in_order: bool = False
    ) -> Generator[list[Finished], None, None]:
        """Run `work` on all `tiles`, and yield the finished tasks as `Runner.run` describes."""
        with closing(self.connect(work)) as transport:
            feeder = Feeder(transport, self.staffing, work, tiles, most_out, in_order)
            with closing(feeder.roster):
                yield from feeder.run()

    def check(self, work: Work) -> None:
        """Return once a worker has been found fit for `work`."""
        with self._with_a_ready_worker(work):
            pass

    def survey(self, work: Work) -> list[Offer]:
        """Return what each worker that is there now would offer for `work`."""
        with self._with_a_ready_worker(work) as (roster, transport):
            deadline = transport.now() + _SURVEY_SECONDS
            while transport.now() < deadline and (
                roster.opening or len(roster.ready) + len(roster.refused) < self.staffing.expected
            ):
                roster.wait()
        return [worker.offer for worker in roster.ready.values()]

    @contextmanager
    def _with_a_ready_worker(self, work: Work) -> Iterator[tuple[Roster, Transport]]:
        """Open `work` on the workers, wait until tasks could begin, and close it afterwards."""
        with closing(self.connect(work)) as transport:
            roster = Roster(transport, self.staffing)
            while not (roster.ready and roster.is_assembled):
                roster.wait()
            yield roster, transport


class Feeder:
    """One run over some tiles. It cuts each task for the worker that is to run it."""

    def __init__(
        self,
        transport: Transport,
        staffing: Staffing,
        work: Work,
        tiles: Rectangle,
        most_out: int | None,
        in_order: bool,
    ) -> None:
        """Prepare a run. `Runner.run` describes `most_out` and `in_order`."""
        self._transport = transport
        self._work = work
        self._most_out = most_out
        self._backlog = OrderedBacklog(tiles) if in_order else Backlog(tiles)
        self._unyielded_tiles = len(tiles)
        self._to_yield: deque[Finished] = deque()
        self._tiles_in_order = 0
        # These three know a task by its first tile's number, which it keeps if it is cut again.
        self._finished_early: dict[int, Finished] = {}
        self._deaths: Counter[int] = Counter()
        self._failed_once: set[int] = set()
        self.roster = Roster(transport, staffing, self._take_back_from_the_dead)

    def run(self) -> Generator[list[Finished], None, None]:
        """Feed the workers until every tile is yielded. Yield a list at least once a tick."""
        while self._unyielded_tiles:
            self.roster.wait(0 if self._to_yield else TICK_SECONDS)
            self._supply_workers()
            # Under a bound, each task that the caller has dealt with makes room for the next.
            count = len(self._to_yield) if self._most_out is None else min(1, len(self._to_yield))
            tile_count = sum(len(self._to_yield[offset].tiles) for offset in range(count))
            yield [self._to_yield.popleft() for _ in range(count)]
            self._unyielded_tiles -= tile_count
            if self._most_out is not None and count and not self._to_yield:
                self._supply_workers()

    @property
    def _available_tiles(self) -> int:
        """Return how many more tiles may be handed out now."""
        remaining = self._backlog.remaining
        if self._most_out is None:
            return remaining
        out = self._unyielded_tiles - remaining
        return min(remaining, self._most_out - out)

    def _supply_workers(self) -> None:
        """Send new tasks to the workers that have room, or late tasks again if there are none."""
        ready = self.roster.ready.values()
        with_room = [worker for worker in ready if worker.has_room()]
        if not with_room or not self.roster.is_assembled:
            return
        with_room.sort(key=lambda worker: -worker.speed)
        now = self._transport.now()
        if self._available_tiles:
            self._send_new_tasks(
                with_room, Pace(ready, self._backlog.remaining, now, self._most_out)
            )
        elif any(worker.has_idle_thread() for worker in with_room):
            stragglers = Stragglers(ready, now)
            for worker in with_room:
                while late := stragglers.take_for(worker):
                    self.send(worker, late)

    def _send_new_tasks(self, workers: list[PacedWorker], pace: Pace) -> None:
        """Cut and send tasks: first for all idle threads, and then to wait behind those."""
        for wants_task in (PacedWorker.has_idle_thread, PacedWorker.has_room):
            for worker in workers:
                while self._available_tiles and wants_task(worker):
                    size = min(pace.next_size(worker), self._available_tiles)
                    if not size:
                        break
                    size = min(size, seams.task_tiles or size)
                    tiles = self._backlog.take(worker.address, size, worker.offer.height)
                    self.send(worker, PendingTask(tiles, len(tiles)))

    def send(self, worker: PacedWorker, task: PendingTask) -> None:
        """Send `task` to `worker`, which may race others for it."""
        attempt = worker.start(task, self._transport.now())
        handle = partial(self._handle_answer, worker, attempt)
        self._transport.run_task(worker.address, task.tiles, self._work.floor, handle)

    def _handle_answer(
        self, worker: PacedWorker, attempt: Attempt, answer: Future[TimedResult | None]
    ) -> None:
        """Record a task's result, or deal with its failure or the loss of its worker."""
        if was_lost(answer):
            self.roster.lose(worker.address)
        elif error := answer.exception():
            named = self.roster.name_worker_in(error, worker.name)
            self._handle_failure(worker, attempt.task, named)
        elif timed := answer.result():
            self._record_result(worker, attempt, timed)
        else:
            self.roster.lose(worker.address)

    def _record_result(self, worker: PacedWorker, attempt: Attempt, timed: TimedResult) -> None:
        """Note the worker's speed, and keep the result unless another worker's came first."""
        task = attempt.task
        worker.attempts.remove(attempt)
        worker.measure(task.size, timed.seconds, timed.result.stretch)
        if task.is_done:
            return
        task.is_done = True
        self._deaths.pop(task.tiles.first_number, None)
        self._failed_once.discard(task.tiles.first_number)
        finished = Finished(task.tiles, timed.result, worker.address, worker.offer, timed.seconds)
        if isinstance(self._backlog, OrderedBacklog):
            self._queue_in_order(finished, self._backlog)
        else:
            self._to_yield.append(finished)

    def _queue_in_order(self, finished: Finished, backlog: OrderedBacklog) -> None:
        """Hold a finished task back, and queue for yielding all whose turn has now come."""
        self._finished_early[finished.tiles.first_number] = finished
        while self._finished_early:
            due = self._finished_early.pop(backlog.number_at(self._tiles_in_order), None)
            if due is None:
                break
            self._to_yield.append(due)
            self._tiles_in_order += len(due.tiles)

    def _handle_failure(self, worker: PacedWorker, task: PendingTask, error: BaseException) -> None:
        """Refuse the worker on which a task has failed. Raise if those tiles have failed before."""
        if not task.is_done:
            if task.tiles.first_number in self._failed_once:
                raise error
            self._failed_once.add(task.tiles.first_number)
        self.roster.refuse(worker.address, error)
        self._take_back(worker)

    def _take_back_from_the_dead(self, worker: PacedWorker) -> None:
        """Take back a dead worker's tiles. Raise if too many workers have died on the same."""
        for task in self._take_back(worker):
            self._deaths[task.tiles.first_number] += 1
            if self._deaths[task.tiles.first_number] >= MOST_DEATHS:
                raise DscanError(
                    f"{MOST_DEATHS} workers in turn have died on the same tiles, the last being "
                    f"{worker.name}. Most likely they ran out of memory: run the same command "
                    "again with a --memory below what they have, or see their logs."
                )

    def _take_back(self, worker: PacedWorker) -> list[PendingTask]:
        """Put the unfinished tasks that only `worker` had back in the backlog, and return them."""
        self._backlog.release(worker.address)
        orphans = []
        for attempt in reversed(worker.attempts):
            task = attempt.task
            task.attempt_count -= 1
            if not task.is_done and not task.attempt_count:
                self._backlog.give_back(task.tiles)
                orphans.append(task)
        return orphans
