"""Work as one worker holds it, whether that worker is in this process or in another."""

import os
import socket
import threading
import time
from typing import NamedTuple

from dscan.cluster.work import Offer, TaskResult, Work
from dscan.kernels.choice import start_kernels
from dscan.machine.resources import Resources
from dscan.messages.errors import DscanError
from dscan.tiles import Rectangle


class WorkerReport(NamedTuple):
    """What a worker answers once it has opened the work."""

    offer: Offer
    threads: int
    """All that it has. It offers fewer if its memory is short."""
    process: str
    """Words by which a person can find its process."""


class TimedResult(NamedTuple):
    """What a worker answers once it has run a task."""

    result: TaskResult
    seconds: float


class WorkSlot:
    """A worker's opened work. It is closed once it is released and its tasks have ended."""

    def __init__(self, work: Work, resources: Resources) -> None:
        """Open `work` for a worker that has `resources`."""
        start_kernels(resources.gpu)
        self._opened = work.open(resources)
        process = f"process {os.getpid()} on {socket.gethostname()}"
        self.report = WorkerReport(self._opened.offer, resources.threads, process)
        self._free_threads = threading.Semaphore(self._opened.offer.threads)
        self._lock = threading.Lock()
        self._running_tasks = 0
        self._is_released = False

    def run(self, tiles: Rectangle, floor: float) -> TimedResult | None:
        """Run a task once one of the offered threads is free. Return None if it is unwanted."""
        with self._free_threads:
            with self._lock:
                if self._is_released:
                    return None
                self._running_tasks += 1
            try:
                started = time.perf_counter()
                result = self._opened.run(tiles, floor, self._raise_if_released)
                return TimedResult(result, time.perf_counter() - started)
            except Exception:
                if self._is_released:
                    return None
                raise
            finally:
                with self._lock:
                    self._running_tasks -= 1
                    self._close_if_unused()

    def release(self) -> None:
        """Stop the running tasks at their next checkpoint, and close the work after the last."""
        with self._lock:
            self._is_released = True
            self._close_if_unused()

    def _raise_if_released(self) -> None:
        """End the calling task if it is unwanted. Nothing else can stop a running thread."""
        if self._is_released:
            raise DscanError("The scan has stopped.")

    def _close_if_unused(self) -> None:
        """Close the work if it is released and no task is running."""
        if self._is_released and not self._running_tasks:
            self._opened.close()
