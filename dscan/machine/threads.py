"""Threads that the stages of an import share, or that sweep over a store or its variants."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
R = TypeVar("R")

# So few rows that the arrays in between stay in the processor's cache.
_SLICE_LENGTH = 32_768
_MOST_THREADS = 4
_slicing_threads = ContextVar("slicing_threads", default=1)


@contextmanager
def slicing_on(threads: int) -> Iterator[None]:
    """Let this thread's calls of `by_slices` use up to so many threads."""
    before = _slicing_threads.set(min(threads, _MOST_THREADS))
    try:
        yield
    finally:
        _slicing_threads.reset(before)


def by_slices(function: Callable[[slice], Sequence[Any]], length: int) -> list[Any]:
    """Call `function` on consecutive slices of `length` rows, and join the arrays that it gives."""
    first_parts = function(slice(0, _SLICE_LENGTH))
    if length <= _SLICE_LENGTH:
        return list(first_parts)
    outputs = [np.empty((length, *part.shape[1:]), part.dtype) for part in first_parts]

    def fill_slice(start: int) -> None:
        """Compute the slice that begins at `start`, and copy it into the outputs."""
        rows = slice(start, start + _SLICE_LENGTH)
        for output, part in zip(outputs, function(rows) if start else first_parts, strict=True):
            output[rows] = part

    with Pool(min(_slicing_threads.get(), 1 + length // (16 * _SLICE_LENGTH))) as pool:
        starts = range(0, length, _SLICE_LENGTH)
        for wait_for_slice in [pool.start(partial(fill_slice, start)) for start in starts]:
            wait_for_slice()
    return outputs


class Pool:
    """Threads for work that releases the GIL. A pool of one runs it in the caller's thread.

    Only one thread may give it work, and no piece of work may wait for another.
    """

    def __init__(self, threads: int = 1) -> None:
        self._threads = threads
        self._executor = ThreadPoolExecutor(threads, "dscan-pool") if threads > 1 else None
        self._unfinished: list[Future[object]] = []

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: object) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)

    def start(self, work: Callable[[], object]) -> Callable[[], object]:
        """Begin `work`, and return a function that waits for it and raises its error."""
        if self._executor is None:
            work()
            return lambda: None
        future = self._executor.submit(work)
        self._unfinished = [other for other in self._unfinished if not other.done()] + [future]
        return future.result

    def settle(self) -> None:
        """Wait until nothing that `start` began is running."""
        wait(self._unfinished)

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Yield `function` of each item in order, working only a little ahead to bound memory."""
        if self._executor is None:
            yield from map(function, items)
            return
        ahead: deque[Future[R]] = deque()
        for item in items:
            ahead.append(self._executor.submit(function, item))
            if len(ahead) > self._threads + 1:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
