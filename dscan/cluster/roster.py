"""The workers of one piece of work as they come and go. Each opens it before it gets a task."""

import logging
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from dscan.cluster.pacing import PacedWorker
from dscan.cluster.slot import WorkerReport
from dscan.cluster.transport import TICK_SECONDS, Transport, was_lost
from dscan.messages.display import counted
from dscan.messages.errors import DscanError, UnusableGpu

logger = logging.getLogger(__name__)

RECHECK_SECONDS = 60.0
PATIENCE_SECONDS = 5.0
_MOST_DEATHS_WHILE_OPENING = 3


class WrongVersion(DscanError):
    """A worker lacks this version of dscan. The message names the worker."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Staffing:
    """Which workers a runner expects, and how they are kept running. All its passes share it."""

    expected: int = 0
    """How many workers have been started or asked for, at the least."""
    replace_ended: Callable[[bool], None] = lambda _: None
    """Restarts processes or jobs. It is called often, and told whether any worker is ready."""
    is_assembled: Callable[[set[str]], bool] = lambda _: True
    """Tells whether tasks may begin, once the workers at these addresses have answered."""
    is_one_process: bool = False
    """Whether all workers are in this process, so that an error need not say whose it is."""
    _warnings_given: set[str] = field(default_factory=set)

    def warn_once(self, message: str) -> None:
        """Log a warning, unless the same has been logged for these workers before."""
        if message not in self._warnings_given:
            self._warnings_given.add(message)
            logger.warning("%s", message)


class _Refusal(NamedTuple):
    """Why a worker gets no tasks, and since when."""

    error: BaseException
    time: float


class Roster:
    """Each worker is opening the work, ready for tasks, or refused because it has failed."""

    def __init__(
        self,
        transport: Transport,
        staffing: Staffing,
        on_loss: Callable[[PacedWorker], None] = lambda _: None,
    ) -> None:
        """Begin to watch for workers. `on_loss` is told of each ready worker that leaves."""
        self.ready: dict[str, PacedWorker] = {}
        self.opening: dict[str, int] = {}
        """For each worker, how many had died in turn on its host when it began to open."""
        self.refused: dict[str, _Refusal] = {}
        self.is_assembled = False
        """Whether the workers that are worth waiting for have answered."""
        self._transport = transport
        self._staffing = staffing
        self._on_loss = on_loss
        self._has_lost_a_worker = False
        self._deaths_while_opening: Counter[str] = Counter()
        self._without_workers_since: float | None = transport.now()
        transport.watch_workers(self._update)

    def close(self) -> None:
        """Drop `on_loss`, so that a pass's arrays are freed without a garbage collection."""
        self._on_loss = lambda _: None

    def wait(self, seconds: float = TICK_SECONDS) -> None:
        """Handle what workers answer within `seconds`. Raise if none can ever take part."""
        self._transport.wait(seconds)
        self._staffing.replace_ended(bool(self.ready))
        if not self.is_assembled:
            answered = {*self.ready, *self.refused}
            self.is_assembled = self._has_lost_a_worker or self._staffing.is_assembled(answered)
        now = self._transport.now()
        since = self._without_workers_since
        if self.ready:
            self._without_workers_since = now
        elif self._is_hopeless():
            raise next(reversed(self.refused.values())).error
        elif since is not None and now - since > PATIENCE_SECONDS:
            logger.info("Waiting for workers. The scan goes on as soon as one is ready.")
            self._without_workers_since = None

    def lose(self, address: str) -> None:
        """Drop a worker that has gone. If it is still there, it is taken for a new one."""
        if address in self.opening:
            self._count_death_while_opening(address)
        if worker := self._remove(address):
            self._has_lost_a_worker = True
            self._on_loss(worker)

    def refuse(self, address: str, error: BaseException) -> None:
        """Give a worker no tasks until it has opened the work again, a minute from now."""
        self._remove(address)
        self.refused[address] = _Refusal(error, self._transport.now())
        if not self._is_hopeless():
            self._staffing.warn_once(f"{error} The scan goes on without that worker.")

    def name_worker_in(self, error: BaseException, name: str) -> BaseException:
        """Return a new error that names the worker. In one process, return `error` itself."""
        if self._staffing.is_one_process or isinstance(error, WrongVersion):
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

    def _remove(self, address: str) -> PacedWorker | None:
        """Take a worker off every list, ignore its answers, and return it if it was ready."""
        self._transport.forget(address)
        self.opening.pop(address, None)
        self.refused.pop(address, None)
        return self.ready.pop(address, None)

    def _count_death_while_opening(self, address: str) -> None:
        """Count a death against the worker's host, and raise or warn if there are too many.

        Only deaths in turn add up, so a preemption of many workers at once counts as one.
        """
        host = _host_of(address)
        deaths = self.opening[address] + 1
        self._deaths_while_opening[host] = max(self._deaths_while_opening[host], deaths)
        if deaths >= _MOST_DEATHS_WHILE_OPENING:
            message = (
                f"Workers on {host} keep dying while they get ready. Run `dscan doctor` there, "
                "and see their logs."
            )
            if not self.ready:
                raise DscanError(message)
            self._staffing.warn_once(message)

    def _is_hopeless(self) -> bool:
        """Tell whether all expected workers are refused, with no prospect of a better one."""
        # A worker that was fit and has gone is likely to be replaced by one like it.
        if self.ready or self.opening or self._has_lost_a_worker:
            return False
        return len(self.refused) >= max(1, self._staffing.expected)

    def _update(self, addresses: set[str]) -> None:
        """Drop workers not among `addresses`, and have new or long refused ones open the work."""
        for address in {*self.ready, *self.opening, *self.refused} - addresses:
            self.lose(address)
        long_ago = self._transport.now() - RECHECK_SECONDS
        for address in sorted(addresses - self.ready.keys() - self.opening.keys()):
            if address not in self.refused or self.refused[address].time < long_ago:
                self.opening[address] = self._deaths_while_opening[_host_of(address)]
                self._transport.open_work(address, partial(self._admit_or_refuse, address))

    def _admit_or_refuse(self, address: str, answer: Future[WorkerReport]) -> None:
        """Make a worker ready if it has opened the work, and refuse it if that has failed."""
        if was_lost(answer):
            self.lose(address)
            return
        error = answer.exception()
        if isinstance(error, UnusableGpu):
            raise self.name_worker_in(error, address)
        if error:
            self.refuse(address, self.name_worker_in(error, address))
        else:
            self._admit(address, answer.result())

    def _admit(self, address: str, report: WorkerReport) -> None:
        """Make a worker ready for tasks, and pass on its warnings."""
        del self.opening[address]
        self.refused.pop(address, None)
        offer = report.offer
        name = f"{address} ({report.process})"
        self.ready[address] = PacedWorker(address, offer, name)
        for warning in offer.warnings:
            self._staffing.warn_once(f"Worker {name}: {warning}")
        if offer.memory and not offer.trial_seconds and offer.threads < report.threads:
            self._staffing.warn_once(
                f"Worker {name} has memory for {counted(offer.threads, 'thread')} "
                f"of its {report.threads}. Give it more, or raise --memory, to use them all."
            )


def _host_of(address: str) -> str:
    """Return a worker's address without its port."""
    return address.rpartition(":")[0]
