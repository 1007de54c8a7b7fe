"""Runs work on threads of this process, without a scheduler, a port or pickling."""

import itertools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

from dscan.cluster.feeder import FeedingRunner
from dscan.cluster.roster import Staffing
from dscan.cluster.slot import WorkerReport, WorkSlot
from dscan.cluster.transport import AnswerHandler, Transport, WorkersHandler
from dscan.cluster.work import Limits, Work
from dscan.machine.gpus import Gpu
from dscan.machine.resources import Resources, available_memory
from dscan.tiles import Rectangle

# A task that hangs on storage must not keep the caller from saving the finished ones.
_SECONDS_TO_STOP = 2.0
# A result lists its workers by address, and a later run's must not be taken for an earlier one's.
_worker_numbers = itertools.count(1)


class _LocalWorker(NamedTuple):
    """Threads of this process that open work together, and the GPU that they drive, if any."""

    threads: int
    gpu: Gpu | None
    pool: ThreadPoolExecutor


class ThreadRunner(FeedingRunner):
    """A runner whose workers are groups of threads. They serve all passes, until `close`."""

    def __init__(self, workers: Sequence[tuple[int, Gpu | None]], limits: Limits) -> None:
        """Make a worker for each (threads, GPU or None) in `workers`."""
        self._limits = limits
        self._workers: dict[str, _LocalWorker] = {}
        for threads, gpu in workers:
            address = f"local://{os.getpid()}/{next(_worker_numbers)}"
            pool = ThreadPoolExecutor(threads, "dscan-worker")
            self._workers[address] = _LocalWorker(threads, gpu, pool)
        with_gpus = {address for address, worker in self._workers.items() if worker.gpu}
        self.staffing = Staffing(
            expected=len(workers), is_assembled=with_gpus.issubset, is_one_process=True
        )

    @property
    def may_be_unfit(self) -> bool:
        """Tell whether a GPU was asked for by name, since only that can be lacking here."""
        return self._limits.needs_gpu

    def connect(self, work: Work) -> Transport:
        """Return a transport that gives `work` to this runner's threads."""
        return _ThreadTransport(self._workers, work, self._limits)

    def close(self) -> None:
        """End all threads, and wait until they have ended."""
        for worker in self._workers.values():
            worker.pool.shutdown(cancel_futures=True)


class _ThreadTransport(Transport):
    """Calls workers by submitting to their thread pools. They all share the one `Work`."""

    def __init__(self, workers: dict[str, _LocalWorker], work: Work, limits: Limits) -> None:
        """Prepare to run `work`, which no worker has opened yet."""
        super().__init__()
        self._workers = workers
        self._work = work
        self._limits = limits
        self._handle_workers: WorkersHandler = lambda _: None
        self._unfinished_calls: list[Future[Any]] = []
        self._lock = threading.Lock()
        self._slots: dict[str, WorkSlot] = {}
        self._is_closed = False

    def watch_workers(self, handle: WorkersHandler) -> None:
        """Keep `handle`, to give it the workers' addresses at each wait."""
        self._handle_workers = handle

    def wait(self, seconds: float) -> None:
        """Report the workers, who never change, and handle the answers that come."""
        self._handle_workers(set(self._workers))
        super().wait(seconds)

    def open_work(self, address: str, handle: AnswerHandler) -> None:
        """Open the work on one of a worker's threads."""
        self._submit(address, handle, self._open_slot, address)

    def run_task(self, address: str, tiles: Rectangle, floor: float, handle: AnswerHandler) -> None:
        """Queue a task for a worker's threads."""
        self._submit(address, handle, self._slots[address].run, tiles, floor)

    def close(self) -> None:
        """Stop all tasks at their next checkpoint, close the work, and wait for both."""
        with self._lock:
            self._is_closed = True
        for slot in self._slots.values():
            slot.release()
        wait([call for call in self._unfinished_calls if not call.cancel()], _SECONDS_TO_STOP)
        # The handlers refer back to this transport, and would keep large results until a GC.
        self._awaited.clear()
        self._unfinished_calls.clear()
        self._slots.clear()
        self._handle_workers = lambda _: None

    def _submit(
        self, address: str, handle: AnswerHandler, function: Callable[..., Any], *arguments: Any
    ) -> None:
        """Call `function` on one of a worker's threads."""
        answer = self._workers[address].pool.submit(function, *arguments)
        self._unfinished_calls = [call for call in self._unfinished_calls if not call.done()]
        self._unfinished_calls.append(answer)
        self._expect(answer, address, handle)

    def _open_slot(self, address: str) -> WorkerReport:
        """Open the work for a worker, in place of what it had opened before it failed."""
        worker = self._workers[address]
        memory = self._limits.memory or available_memory()
        resources = Resources(worker.threads, memory, worker.gpu or False, self._limits.needs_gpu)
        slot = WorkSlot(self._work, resources)
        with self._lock:
            if self._is_closed:
                slot.release()
            else:
                if address in self._slots:
                    self._slots[address].release()
                self._slots[address] = slot
        return slot.report
