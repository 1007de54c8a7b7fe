"""Calls to a scheduler and its workers that never block the thread that makes them."""

import asyncio
import itertools
import pickle
import queue
from collections.abc import Callable, Coroutine
from concurrent.futures import Future as Pending
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import cloudpickle
from distributed import Client

from dscan.cluster import remote
from dscan.fs import unique
from dscan.messages.errors import DscanError

TICK_SECONDS = 0.25
# Counted in ticks, not by the clock, which also runs while this process is suspended.
_SILENT_TICKS = 1200

Then = Callable[[Pending[Any]], None]


@dataclass(frozen=True)
class _Call:
    """Makes its call when it is unpickled. So the scheduler sees only bytes, and needs no dscan."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


class Link:
    """All waiting is done on the client's event loop. Answers are handled within `wait`."""

    def __init__(self, client: Client, on_workers: Callable[[set[str]], None]) -> None:
        """`on_workers` is given the addresses of all workers, about once a tick."""
        self.id = unique()
        self._client, self._on_workers = client, on_workers
        self._loop: asyncio.AbstractEventLoop = client.loop.asyncio_loop  # type: ignore[union-attr]
        self._answers: queue.SimpleQueue[Pending[Any]] = queue.SimpleQueue()
        self._pending: dict[Pending[Any], tuple[str | None, Then]] = {}
        self._numbers = itertools.count()
        self._silent_ticks = 0
        self._ask_for_workers(delay=0)

    def call(self, address: str, then: Then, function: Callable[..., Any], *arguments: Any) -> None:
        self._check_connection()
        try:
            future = self._client.submit(
                pickle.loads,
                cloudpickle.dumps(_Call(function, arguments)),
                # One group for all: the scheduler keeps a record of each group that it has seen.
                key=(f"dscan-{self.id}", next(self._numbers)),
                workers=[address],
                allow_other_workers=False,
            )
        except Exception:
            self._check_connection()
            raise

        async def fetch() -> Any:
            return await future

        async def answer() -> Any:
            # Dask shares one fetch among all who wait, and never recovers if that is cancelled.
            # Releasing the future ends the wait in its place.
            fetching = asyncio.ensure_future(fetch())
            fetching.add_done_callback(lambda done: done.cancelled() or done.exception())
            try:
                return await asyncio.shield(fetching)
            finally:
                future.release()

        self._start(answer(), address, then)

    def forget(self, address: str) -> None:
        """Ignore what a worker has yet to answer. Dask would wait for a dead one for ever."""
        for pending in [p for p, (owner, _) in self._pending.items() if owner == address]:
            del self._pending[pending]
            pending.cancel()

    def wait(self) -> None:
        """Handle the answers that have come, after waiting at most a tick for one."""
        try:
            answers = [self._answers.get(timeout=TICK_SECONDS)]
        except queue.Empty:
            answers = []
            self._silent_ticks += 1
        answers += [self._answers.get() for _ in range(self._answers.qsize())]
        self._check_connection()
        for answer in answers:
            self._silent_ticks = 0
            if answer in self._pending:
                self._pending.pop(answer)[1](answer)

    def close(self) -> None:
        for pending in self._pending:
            pending.cancel()

        async def release() -> None:
            await self._client.run(remote.release, self.id, on_error="ignore")

        # Only a courtesy to the workers, so neither an error nor a stuck worker may hold this up.
        if self._client.status == "running":
            with suppress(Exception):
                task = asyncio.wait_for(release(), 1)
                asyncio.run_coroutine_threadsafe(task, self._loop).result(2)

    def _start(self, waiting: Coroutine[Any, Any, Any], address: str | None, then: Then) -> None:
        pending = asyncio.run_coroutine_threadsafe(waiting, self._loop)
        self._pending[pending] = address, then
        pending.add_done_callback(self._answers.put)

    def _ask_for_workers(self, delay: float) -> None:
        async def ask() -> set[str]:
            await asyncio.sleep(delay)
            return set(await self._client.scheduler.ncores())  # type: ignore[union-attr]

        self._start(ask(), None, self._hear_of_workers)

    def _hear_of_workers(self, answer: Pending[set[str]]) -> None:
        if answer.cancelled() or answer.exception():
            self._lose_scheduler()
        self._on_workers(answer.result())
        self._ask_for_workers(delay=TICK_SECONDS)

    def _check_connection(self) -> None:
        if self._client.status != "running" or self._silent_ticks > _SILENT_TICKS:
            self._lose_scheduler()

    def _lose_scheduler(self) -> None:
        raise DscanError(
            "The connection to the Dask scheduler was lost. Start a scheduler and run the same "
            "command again. A scan then continues from what it had finished."
        )
