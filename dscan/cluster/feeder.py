"""Keeps every worker supplied with tasks, and yields what they finish."""

import asyncio
import logging
import queue
import time
from collections import deque
from collections.abc import Awaitable, Callable, Generator, Iterable, Iterator
from concurrent.futures import Future as Pending
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from distributed import Client, get_worker

from dscan.cluster.pacing import Pace, Task, Worker
from dscan.errors import DscanError
from dscan.outputs import unique
from dscan.system import available_memory
from dscan.tiles import Backlog, Rectangle, Tile

logger = logging.getLogger(__name__)

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

_TICK_SECONDS = 0.25

# On a worker. Dask cannot stop a running task, so tasks look here between tiles.
_closed_feeders: deque[str] = deque(maxlen=1000)


class Work(Protocol[T_co]):
    """What workers do. It travels with every task, and any task may run twice."""

    def set_up(self, threads: int, memory: int) -> int:
        """Get a worker ready, and return how many reference blocks it should keep."""

    def run(self, tiles: Iterable[Tile]) -> T_co: ...

    def tear_down(self) -> None:
        """Free what a worker has kept. It must be quick, and may be called more than once."""


@dataclass(frozen=True)
class Finished(Generic[T]):
    tiles: Rectangle
    value: T
    worker: str
    threads: int
    seconds: float


def _set_up(work: Work[Any]) -> int:
    worker = get_worker()
    return work.set_up(
        worker.state.nthreads, worker.memory_manager.memory_limit or available_memory()
    )


def _run(work: Work[T], tiles: Rectangle, feeder: str) -> tuple[T, float]:
    def while_wanted() -> Iterator[Tile]:
        for tile in tiles:
            if feeder in _closed_feeders:
                raise DscanError("The scan has stopped.")
            yield tile

    started = time.perf_counter()
    try:
        return work.run(while_wanted()), time.perf_counter() - started
    finally:
        if feeder in _closed_feeders:
            work.tear_down()


def _tear_down(work: Work[Any], feeder: str) -> None:
    _closed_feeders.append(feeder)
    work.tear_down()


def feed(
    client: Client, work: Work[T], tiles: Rectangle
) -> Generator[list[Finished[T]], None, None]:
    """Run `work` on all `tiles`. Each tile is yielded once, in a list that may be empty.

    A list comes at least every quarter second, so that the caller can keep time.
    """
    feeder = _Feeder(client, work, tiles)
    try:
        while feeder.unfinished:
            yield feeder.step()
    finally:
        feeder.close()


class _Feeder(Generic[T]):
    """Dask's own balancing takes all workers to be equally fast, so each task is pinned to one.

    Everything that waits on the network does so on the client's event loop, and reports back
    through a queue. This thread therefore never blocks on a worker that has gone.
    """

    def __init__(self, client: Client, work: Work[T], tiles: Rectangle) -> None:
        self._client, self._work, self._id = client, work, unique()
        self._loop: asyncio.AbstractEventLoop = client.loop.asyncio_loop  # type: ignore[union-attr]
        self._backlog = Backlog(tiles)
        self.unfinished = len(tiles)
        self._workers: dict[str, Worker] = {}
        self._events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._pending: dict[Pending[Any], Worker | None] = {}
        self._finished: list[Finished[T]] = []
        self._look_for_workers(delay=0)

    def step(self) -> list[Finished[T]]:
        try:
            self._events.get(timeout=_TICK_SECONDS)()
            for _ in range(self._events.qsize()):
                self._events.get()()
        except queue.Empty:
            pass
        self._supply()
        finished, self._finished = self._finished, []
        return finished

    def close(self) -> None:
        for pending in self._pending:
            pending.cancel()

        async def tear_down() -> None:
            await self._client.run(_tear_down, self._work, self._id, on_error="ignore")

        # Only a courtesy to the workers, so neither an error nor a stuck worker may hold this up.
        with suppress(Exception):
            asyncio.run_coroutine_threadsafe(asyncio.wait_for(tear_down(), 1), self._loop).result(2)

    def _wait_for(
        self, awaitable: Awaitable[Any], worker: Worker | None, then: Callable[[Any], None]
    ) -> None:
        async def wait() -> Any:
            return await awaitable

        def arrived(pending: Pending[Any]) -> None:
            if pending in self._pending:
                del self._pending[pending]
                then(pending.result())

        pending = asyncio.run_coroutine_threadsafe(wait(), self._loop)
        self._pending[pending] = worker
        pending.add_done_callback(lambda done: self._events.put(partial(arrived, done)))

    def _send(self, worker: Worker, then: Callable[[Any], None], *call: Any) -> None:
        future = self._client.submit(
            *call, key=f"dscan-{unique()}", workers=[worker.address], allow_other_workers=False
        )
        self._wait_for(future, worker, then)

    def _look_for_workers(self, delay: float) -> None:
        async def ask() -> Any:
            await asyncio.sleep(delay)
            if self._client.scheduler is None:
                raise DscanError("The connection to the Dask scheduler was lost.")
            return await self._client.scheduler.ncores()

        self._wait_for(ask(), None, self._update_workers)

    def _update_workers(self, threads: dict[str, int]) -> None:
        for address in self._workers.keys() - threads.keys():
            self._drop(self._workers.pop(address))
        for address in threads.keys() - self._workers.keys():
            worker = self._workers[address] = Worker(address, threads[address])
            self._send(worker, partial(setattr, worker, "height"), _set_up, self._work)
        self._look_for_workers(delay=_TICK_SECONDS)

    def _drop(self, worker: Worker) -> None:
        for pending in [p for p, owner in self._pending.items() if owner is worker]:
            del self._pending[pending]
            pending.cancel()
        self._backlog.release(worker.address)
        for task in worker.tasks:
            self._backlog.give_back(task.tiles)

    def _supply(self) -> None:
        ready = [worker for worker in self._workers.values() if worker.has_room()]
        if not ready or not self._backlog.remaining:
            return
        now = time.monotonic()
        pace = Pace(self._workers.values(), self._backlog.remaining, now)
        for worker in sorted(ready, key=lambda worker: -worker.speed):
            while (
                self._backlog.remaining and worker.has_room() and (size := pace.next_size(worker))
            ):
                tiles = self._backlog.take(worker.address, size, worker.height)
                seconds = len(tiles) / worker.speed if worker.speed else 0.0
                task = Task(tiles, len(tiles), worker.free_at(now) + seconds)
                worker.tasks.append(task)
                self._send(
                    worker, partial(self._finish, worker, task), _run, self._work, tiles, self._id
                )

    def _finish(self, worker: Worker, task: Task, answer: tuple[T, float]) -> None:
        value, seconds = answer
        worker.tasks.remove(task)
        worker.measure(task.size, seconds)
        self.unfinished -= task.size
        self._finished.append(Finished(task.tiles, value, worker.address, worker.threads, seconds))
