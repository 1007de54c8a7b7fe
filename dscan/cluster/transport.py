"""What the feeder needs of threads or of Dask: a way to call workers, and to hear from them."""

import queue
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from dscan.tiles import Rectangle

TICK_SECONDS = 0.25
"""The longest wait for an answer, after which the caller gets control back."""

AnswerHandler = Callable[[Future[Any]], None]
WorkersHandler = Callable[[set[str]], None]


class WorkerLost(Exception):
    """A call ended because its worker went away, not because of what the call did."""


def was_lost(answer: Future[Any]) -> bool:
    """Tell whether a call ended because its worker went away."""
    return answer.cancelled() or isinstance(answer.exception(), WorkerLost)


class Transport(ABC):
    """Carries one piece of work and its tasks to workers, which it knows by their addresses.

    No call blocks. Each takes a handler, which `wait` later calls with the finished future, so
    that all feeding happens on one thread.
    """

    def __init__(self) -> None:
        """Begin with no call under way."""
        self._answers: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        self._awaited: dict[Future[Any], tuple[str | None, AnswerHandler]] = {}

    @abstractmethod
    def watch_workers(self, handle: WorkersHandler) -> None:
        """Give `handle` the addresses of all workers: soon, and then about once a tick."""

    @abstractmethod
    def open_work(self, address: str, handle: AnswerHandler) -> None:
        """Ask a worker to open the work. It answers with a `WorkerReport`."""

    @abstractmethod
    def run_task(self, address: str, tiles: Rectangle, floor: float, handle: AnswerHandler) -> None:
        """Send a worker a task. It answers with a `TimedResult`, or None if it lacks the work."""

    @abstractmethod
    def close(self) -> None:
        """Stop all tasks, and have the workers close the work."""

    def now(self) -> float:
        """Return the time in seconds, by which tasks are due and workers are overdue."""
        return time.monotonic()

    def wait(self, seconds: float) -> None:
        """Handle the answers that have come, after waiting at most `seconds` for the first."""
        self._handle_answers(self._collect_answers(seconds))

    def forget(self, address: str) -> None:
        """Ignore what a worker has yet to answer. Dask would wait for a dead one for ever."""
        for answer in [answer for answer, call in self._awaited.items() if call[0] == address]:
            del self._awaited[answer]
            answer.cancel()

    def _expect(self, answer: Future[Any], address: str | None, handle: AnswerHandler) -> None:
        """Arrange for `wait` to give `answer` to `handle` once it is finished."""
        self._awaited[answer] = address, handle
        answer.add_done_callback(self._answers.put)

    def _collect_answers(self, seconds: float) -> list[Future[Any]]:
        """Return the answers that have come, after waiting at most `seconds` for the first."""
        try:
            first = self._answers.get(timeout=seconds)
        except queue.Empty:
            return []
        return [first, *(self._answers.get() for _ in range(self._answers.qsize()))]

    def _handle_answers(self, answers: list[Future[Any]]) -> None:
        """Give each answer to its handler, unless it has been forgotten."""
        for answer in answers:
            if answer in self._awaited:
                _, handle = self._awaited.pop(answer)
                handle(answer)
