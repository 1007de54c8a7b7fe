"""Keeps every worker supplied with tasks, and yields what they finish."""

import os
import time
from collections import Counter
from collections.abc import Generator, Iterator
from concurrent.futures import Future as Pending
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, NamedTuple

from dscan.cluster import remote
from dscan.cluster.dask_cluster import Cluster
from dscan.cluster.pacing import Pace, Piece, Stragglers, Task, Worker
from dscan.cluster.work import Finished, Offer, TaskResult, Work
from dscan.cluster.workers import Workers, was_lost
from dscan.machine import seams
from dscan.messages.errors import DscanError
from dscan.tiles import Backlog, Rectangle

# Tiles that have been on this many workers when those died are taken to be the cause.
MOST_DEATHS = 5
_SURVEY_SECONDS = 60.0


class DaskRunner(NamedTuple):
    cluster: Cluster

    @property
    def may_be_unfit(self) -> bool:
        return not self.cluster.embedded or self.cluster.limits.needs_gpu

    def run(
        self, work: Work, tiles: Rectangle, most_out: int | None = None, in_order: bool = False
    ) -> Generator[list[Finished], None, None]:
        return run_tasks(self.cluster, work, tiles, most_out)

    def check(self, work: Work) -> None:
        await_worker(self.cluster, work)

    def survey(self, work: Work) -> list[Offer]:
        return survey(self.cluster, work)


def run_tasks(
    cluster: Cluster, work: Work, tiles: Rectangle, most_out: int | None = None
) -> Generator[list[Finished], None, None]:
    """Run `work` on all `tiles`. Each tile is yielded once, in a list that may be empty.

    A list comes at least every quarter second, so that the caller can keep time. Where results are
    large, `most_out` bounds the tiles of all tasks that are under way.
    """
    feeder = _Feeder(cluster, work, tiles, most_out)
    remote.local_results[key := (feeder.workers.link.id, os.getpid())] = feeder.local_results
    try:
        while feeder.unfinished:
            yield feeder.step()
    finally:
        del remote.local_results[key]
        feeder.workers.link.close()


@contextmanager
def _with_a_worker(cluster: Cluster, work: Work) -> Iterator[Workers]:
    workers = Workers(cluster, work, lambda _: None)
    with closing(workers.link):
        while not (workers.ready and workers.is_assembled):
            workers.wait()
        yield workers


def await_worker(cluster: Cluster, work: Work) -> None:
    """Return once a worker has been found fit for `work`."""
    with _with_a_worker(cluster, work):
        pass


def survey(cluster: Cluster, work: Work) -> list[Offer]:
    """What each worker that is there now would offer for `work`."""
    with _with_a_worker(cluster, work) as workers:
        deadline = time.monotonic() + _SURVEY_SECONDS
        while time.monotonic() < deadline and (
            workers.checking or len(workers.ready) + len(workers.refused) < cluster.expected
        ):
            workers.wait()
    return [worker.offer for worker in workers.ready.values()]


class _Feeder:
    """Dask's own balancing takes all workers to be equally fast, so each task is pinned to one."""

    def __init__(
        self, cluster: Cluster, work: Work, tiles: Rectangle, most_out: int | None
    ) -> None:
        self._work, self._backlog, self._most_out = work, Backlog(tiles), most_out
        self.local_results: dict[str, TaskResult] = {}
        self.unfinished = len(tiles)
        self._finished: list[Finished] = []
        # Both by the number of a piece's first tile, which a piece that is cut again keeps.
        self._deaths: Counter[int] = Counter()
        self._failed: set[int] = set()
        self.workers = Workers(cluster, work, self._count_deaths)

    def step(self) -> list[Finished]:
        self.workers.wait()
        if self.workers.is_assembled:
            self._supply()
        finished, self._finished = self._finished, []
        return finished

    def _supply(self) -> None:
        ready, backlog, now = self.workers.ready.values(), self._backlog, time.monotonic()
        free = sorted((w for w in ready if w.has_room()), key=lambda worker: -worker.speed)
        if free and backlog.remaining:
            pace = Pace(ready, backlog.remaining, now, self._most_out)
            for worker in free:
                while backlog.remaining and worker.has_room() and (size := pace.next_size(worker)):
                    size = min(size, seams.task_tiles or size)
                    tiles = backlog.take(worker.address, size, worker.offer.height)
                    piece = Piece(tiles, len(tiles))
                    for one in ready if seams.sends_to_all else [worker]:
                        self._send(one, piece, now)
        elif free:
            stragglers = Stragglers(ready, now)
            for worker in free:
                while late := stragglers.piece_for(worker):
                    self._send(worker, late, now)

    def _send(self, worker: Worker, piece: Piece, now: float) -> None:
        link, then = self.workers.link, partial(self._finish, worker, worker.start(piece, now))
        link.call(worker.address, then, remote.run, link.id, piece.tiles, self._work.floor)

    def _finish(self, worker: Worker, task: Task, answer: Pending[Any]) -> None:
        piece = task.piece
        if not was_lost(answer) and (error := answer.exception()):
            self._fail(worker, piece, self.workers.blame(worker.name, error))
        elif was_lost(answer) or answer.result() is None:
            self.workers.lose(worker.address)
        else:
            value, seconds = answer.result()
            value = self.local_results.pop(value) if isinstance(value, str) else value
            worker.tasks.remove(task)
            worker.measure(piece.size, seconds, value.stretch)
            if not piece.done:
                piece.done = True
                self.unfinished -= piece.size
                self._deaths.pop(piece.tiles.first_number, None)
                self._failed.discard(piece.tiles.first_number)
                self._finished.append(
                    Finished(piece.tiles, value, worker.address, worker.offer, seconds)
                )

    def _fail(self, worker: Worker, piece: Piece, error: BaseException) -> None:
        """One failure is put down to the worker, and a second on the same tiles to the tiles."""
        if not piece.done:
            if piece.tiles.first_number in self._failed:
                raise error
            self._failed.add(piece.tiles.first_number)
        self.workers.refuse(worker.address, error)
        self._take_back(worker)

    def _count_deaths(self, worker: Worker) -> None:
        for piece in self._take_back(worker):
            self._deaths[piece.tiles.first_number] += 1
            if self._deaths[piece.tiles.first_number] >= MOST_DEATHS:
                raise DscanError(
                    f"{MOST_DEATHS} workers in turn have died on the same tiles, the last being "
                    f"{worker.name}. Most likely they ran out of memory: run the same command "
                    "again with a --memory below what they have, or see their logs."
                )

    def _take_back(self, worker: Worker) -> list[Piece]:
        self._backlog.release(worker.address)
        orphans = []
        for task in reversed(worker.tasks):
            task.piece.copies -= 1
            if not task.piece.done and not task.piece.copies:
                self._backlog.give_back(task.piece.tiles)
                orphans.append(task.piece)
        return orphans
