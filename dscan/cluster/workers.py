"""The workers of a cluster as they come and go. Each is checked before it gets work."""

import logging
import pkgutil
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import CancelledError
from concurrent.futures import Future as Pending
from functools import partial
from typing import Any

import dask.config
from distributed import KilledWorker

from dscan.cluster import remote
from dscan.cluster.dask_cluster import Cluster
from dscan.cluster.link import Link
from dscan.cluster.pacing import Worker
from dscan.cluster.work import Work
from dscan.messages.display import counted
from dscan.messages.errors import DscanError, UnusableGpu
from dscan.version import __version__

logger = logging.getLogger(__name__)

RECHECK_SECONDS = 60.0
_PATIENCE_SECONDS = 5.0
_MOST_FALSE_STARTS = 3


def was_lost(answer: Pending[Any]) -> bool:
    """Whether a call ended because of what happened to its worker, not of what it did."""
    return answer.cancelled() or isinstance(answer.exception(), KilledWorker | CancelledError)


class Workers:
    def __init__(self, cluster: Cluster, work: Work, on_loss: Callable[[Worker], None]) -> None:
        """`on_loss` is told of each ready worker that leaves."""
        self.ready: dict[str, Worker] = {}
        self.checking: set[str] = set()
        self.refused: dict[str, tuple[BaseException, float]] = {}
        self.link = Link(cluster.client, self._update)
        self._cluster, self._work, self._on_loss = cluster, work, on_loss
        self.is_assembled = False
        """Whether the workers that are worth waiting for have answered."""
        self._has_lost_one = False
        # Of workers that were being set up: by host, and as it stood when each one began.
        self._deaths: Counter[str] = Counter()
        self._deaths_before: dict[str, int] = {}
        self._idle_since: float | None = time.monotonic()

    def wait(self) -> None:
        self.link.wait()
        self._cluster.tend(bool(self.ready))
        self.is_assembled |= self._has_lost_one or self._cluster.is_assembled(
            {*self.ready, *self.refused}
        )
        if self.ready:
            self._idle_since = time.monotonic()
        elif self._is_hopeless():
            raise next(reversed(self.refused.values()))[0]
        elif self._idle_since and time.monotonic() - self._idle_since > _PATIENCE_SECONDS:
            logger.info("Waiting for workers. The scan goes on as soon as one is ready.")
            self._idle_since = None

    def remove(self, address: str) -> Worker | None:
        """If the worker is still there, it will be checked as a new one."""
        self.link.forget(address)
        self.checking.discard(address)
        self._deaths_before.pop(address, None)
        self.refused.pop(address, None)
        return self.ready.pop(address, None)

    def lose(self, address: str) -> None:
        if (deaths := self._deaths_before.pop(address, None)) is not None:
            self._count_death(address, deaths + 1)
        if worker := self.remove(address):
            self._has_lost_one = True
            self._on_loss(worker)

    def _count_death(self, address: str, deaths: int) -> None:
        """Only deaths in turn add up, so a preemption of many workers at once counts as one."""
        host = address.rpartition(":")[0]
        self._deaths[host] = max(self._deaths[host], deaths)
        if deaths >= _MOST_FALSE_STARTS:
            message = (
                f"Workers on {host} keep dying while they get ready. Run `dscan doctor` there, "
                "and see their logs."
            )
            if not self.ready:
                raise DscanError(message)
            self._cluster.warn_once(message)

    def refuse(self, address: str, error: BaseException) -> None:
        """Give a worker nothing until it has been checked again."""
        self.remove(address)
        self.refused[address] = error, time.monotonic()
        if not self._is_hopeless():
            self._cluster.warn_once(f"{error} The scan goes on without that worker.")

    def blame(self, name: str, error: BaseException) -> BaseException:
        """`error`, with the worker's name in its message."""
        if self._cluster.embedded:
            return error
        if isinstance(error, DscanError):
            named = type(error)(f"Worker {name}: {error}")
        elif isinstance(error, OSError):
            named = DscanError(f"Worker {name}: {error}. Put that right and run the scan again.")
        elif isinstance(error, MemoryError):
            named = DscanError(f"Worker {name} ran out of memory. Bound it with --memory.")
        else:
            named = DscanError(
                f"Worker {name} failed ({error}). Check that it has the same packages as "
                "this machine; its log has the details."
            )
        named.__cause__ = error
        return named

    def _is_hopeless(self) -> bool:
        """A worker that was fit and has gone is likely to be replaced by one like it."""
        if self.ready or self.checking or self._has_lost_one:
            return False
        return len(self.refused) >= max(1, self._cluster.expected)

    def _update(self, addresses: set[str]) -> None:
        for address in {*self.ready, *self.checking, *self.refused} - addresses:
            self.lose(address)
        overdue = time.monotonic() - RECHECK_SECONDS
        for address in addresses - self.ready.keys() - self.checking:
            if address not in self.refused or self.refused[address][1] < overdue:
                self.checking.add(address)
                self._check(address)

    def _check(self, address: str) -> None:
        if self._cluster.embedded:
            self._set_up(address)
        else:
            # This needs nothing of dscan's on the worker but its name.
            then = partial(self._compare_version, address)
            self.link.call(address, then, pkgutil.resolve_name, "dscan:__version__")

    def _compare_version(self, address: str, answer: Pending[str]) -> None:
        if was_lost(answer):
            self.lose(address)
        elif answer.exception() or answer.result() != __version__:
            found = "no dscan-gwas" if answer.exception() else f"dscan {answer.result()}"
            message = (
                f"Worker {address} has {found}, and this machine has {__version__}. Install the "
                "same version there, and restart the worker."
            )
            self.refuse(address, DscanError(message))
        else:
            self._set_up(address)

    def _set_up(self, address: str) -> None:
        self._deaths_before[address] = self._deaths[address.rpartition(":")[0]]
        arguments = self.link.id, self._work, self._cluster.limits
        # Work goes to a worker once, so Dask's advice on large graphs does not apply.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            self.link.call(address, partial(self._admit, address), remote.set_up, *arguments)

    def _admit(self, address: str, answer: Pending[Any]) -> None:
        if was_lost(answer):
            self.lose(address)
        elif isinstance(error := answer.exception(), UnusableGpu):
            raise self.blame(address, error)
        elif error:
            self.refuse(address, self.blame(address, error))
        else:
            offer, threads, place = answer.result()
            self.remove(address)
            worker = self.ready[address] = Worker(address, offer, f"{address} ({place})")
            for warning in offer.warnings:
                self._cluster.warn_once(f"Worker {worker.name}: {warning}")
            if offer.memory and not offer.trial_seconds and offer.threads < threads:
                self._cluster.warn_once(
                    f"Worker {worker.name} has memory for {counted(offer.threads, 'thread')} "
                    f"of its {threads}. Give it more, or raise --memory, to use them all."
                )
