"""Runs work on the workers of a Dask cluster."""

import asyncio
import itertools
import pickle
import pkgutil
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle
import dask.config
import distributed

from dscan.cluster import remote
from dscan.cluster.feeder import FeedingRunner
from dscan.cluster.roster import Staffing, WrongVersion
from dscan.cluster.transport import (
    TICK_SECONDS,
    AnswerHandler,
    Transport,
    WorkerLost,
    WorkersHandler,
    was_lost,
)
from dscan.cluster.work import Limits, Work
from dscan.fs import unique
from dscan.messages.errors import DscanError
from dscan.tiles import Rectangle
from dscan.version import __version__

# Counted in waits, not by the clock, which also runs while this process is suspended.
_MOST_SILENT_SECONDS = 300.0
_SCHEDULER_LOST = (
    "The connection to the Dask scheduler was lost. Start a scheduler and run the same command "
    "again. A scan then continues from what it had finished."
)


class DaskRunner(FeedingRunner):
    """A runner whose workers are those of a Dask client. It does not close the client."""

    may_be_unfit = True

    def __init__(
        self, client: distributed.Client, limits: Limits, staffing: Staffing | None = None
    ) -> None:
        """Use the client's workers. `staffing` describes those that dscan has started itself."""
        self.client = client
        self.staffing = staffing or Staffing()
        self._limits = limits
        self._with_same_version: set[str] = set()

    def connect(self, work: Work) -> "DaskTransport":
        """Return a transport that carries `work` through the scheduler."""
        return DaskTransport(self.client, work, self._limits, self._with_same_version)


@dataclass(frozen=True)
class _PickledCall:
    """Makes its call when it is unpickled. So the scheduler sees only bytes, and needs no dscan."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


class DaskTransport(Transport):
    """Calls workers through the scheduler. All waiting is done on the client's event loop.

    Dask's own balancing takes all workers to be equally fast, so each call is pinned to a worker.
    """

    def __init__(
        self, client: distributed.Client, work: Work, limits: Limits, with_same_version: set[str]
    ) -> None:
        """Prepare to run `work`. All passes share the addresses `with_same_version` of dscan."""
        super().__init__()
        self._client = client
        self._work = work
        self._limits = limits
        self._with_same_version = with_same_version
        self._work_id = unique()
        self._loop: asyncio.AbstractEventLoop = client.loop.asyncio_loop  # type: ignore[union-attr]
        self._call_numbers = itertools.count()
        self._silent_seconds = 0.0

    def watch_workers(self, handle: WorkersHandler) -> None:
        """Begin to poll the scheduler for its workers' addresses, and give them to `handle`."""
        self._ask_for_workers(handle, delay=0)

    def open_work(self, address: str, handle: AnswerHandler) -> None:
        """Ask a worker to open the work, once it has shown the same version of dscan."""
        if address not in self._with_same_version:
            # This call needs nothing of dscan on the worker but its name.
            compare = partial(self._open_if_same_version, address, handle)
            self.call(address, compare, pkgutil.resolve_name, "dscan:__version__")
            return
        # Work goes to a worker once, so Dask's advice on large graphs does not apply.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            self.call(address, handle, remote.open_work, self._work_id, self._work, self._limits)

    def run_task(self, address: str, tiles: Rectangle, floor: float, handle: AnswerHandler) -> None:
        """Submit a task that only the worker at `address` may run."""
        self.call(address, handle, remote.run_task, self._work_id, tiles, floor)

    def call(
        self, address: str, handle: AnswerHandler, function: Callable[..., Any], *arguments: Any
    ) -> None:
        """Call `function` on the worker at `address`."""
        self._raise_if_disconnected()
        try:
            future = self._client.submit(
                pickle.loads,
                cloudpickle.dumps(_PickledCall(function, arguments)),
                # One group for all: the scheduler keeps a record of each group that it has seen.
                key=(f"dscan-{self._work_id}", next(self._call_numbers)),
                workers=[address],
                allow_other_workers=False,
            )
        except Exception:
            self._raise_if_disconnected()
            raise
        self._start_on_loop(_fetch_and_release(future), address, handle)

    def forget(self, address: str) -> None:
        """Ignore a worker's answers, and its version: another may start at the same address."""
        super().forget(address)
        self._with_same_version.discard(address)

    def wait(self, seconds: float) -> None:
        """Handle the answers that come within `seconds`. Raise if the scheduler is lost."""
        answers = self._collect_answers(seconds)
        self._silent_seconds = 0.0 if answers else self._silent_seconds + seconds
        self._raise_if_disconnected()
        self._handle_answers(answers)

    def close(self) -> None:
        """Give up on all answers, and ask the workers to close the work."""
        for answer in self._awaited:
            answer.cancel()
        # The handlers refer back to this transport, and would keep its work in memory.
        self._awaited.clear()

        async def release_everywhere() -> None:
            await self._client.run(remote.release_work, self._work_id, on_error="ignore")

        # Only a courtesy to the workers, so neither an error nor a stuck worker may hold this up.
        if self._client.status == "running":
            with suppress(Exception):
                releasing = asyncio.wait_for(release_everywhere(), 1)
                asyncio.run_coroutine_threadsafe(releasing, self._loop).result(2)

    def _open_if_same_version(
        self, address: str, handle: AnswerHandler, version: Future[Any]
    ) -> None:
        """Open the work on a worker that has told its version, or give `handle` the mismatch."""
        if was_lost(version):
            handle(version)
        elif not version.exception() and version.result() == __version__:
            self._with_same_version.add(address)
            self.open_work(address, handle)
        else:
            installed = "no dscan-gwas" if version.exception() else f"dscan {version.result()}"
            message = (
                f"Worker {address} has {installed}, and this machine has {__version__}. Install "
                "the same version there, and restart the worker."
            )
            refusal: Future[Any] = Future()
            refusal.set_exception(WrongVersion(message))
            handle(refusal)

    def _start_on_loop(
        self, coroutine: Coroutine[Any, Any, Any], address: str | None, handle: AnswerHandler
    ) -> None:
        """Run `coroutine` on the client's event loop, and expect its value as an answer."""
        self._expect(asyncio.run_coroutine_threadsafe(coroutine, self._loop), address, handle)

    def _ask_for_workers(self, handle: WorkersHandler, delay: float) -> None:
        """Ask the scheduler for its workers' addresses after `delay`, and then once a tick."""

        async def fetch_addresses() -> set[str]:
            await asyncio.sleep(delay)
            return set(await self._client.scheduler.ncores())  # type: ignore[union-attr]

        def report_and_ask_again(addresses: Future[set[str]]) -> None:
            """Give the addresses to `handle`, unless the scheduler has failed to answer."""
            if addresses.cancelled() or addresses.exception():
                raise DscanError(_SCHEDULER_LOST)
            self._with_same_version &= addresses.result()
            handle(addresses.result())
            self._ask_for_workers(handle, delay=TICK_SECONDS)

        self._start_on_loop(fetch_addresses(), None, report_and_ask_again)

    def _raise_if_disconnected(self) -> None:
        """Raise if the client has closed, or the scheduler has been silent for too long."""
        if self._client.status != "running" or self._silent_seconds > _MOST_SILENT_SECONDS:
            raise DscanError(_SCHEDULER_LOST)


async def _fetch_and_release(future: "distributed.Future[Any]") -> Any:
    """Return the value of a Dask future, and let the cluster forget it."""

    async def fetch() -> Any:
        return await future

    # Dask shares one fetch among all who wait, and never recovers if that is cancelled. So the
    # fetch is shielded, and releasing the future ends it.
    fetching = asyncio.ensure_future(fetch())
    # Asyncio prints an error that nobody has read.
    fetching.add_done_callback(lambda done: done.cancelled() or done.exception())
    try:
        return await asyncio.shield(fetching)
    except (distributed.KilledWorker, CancelledError) as error:
        raise WorkerLost from error
    finally:
        future.release()
