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

# So few that the arrays in between stay in the processor's cache.
_AT_ONCE, _MOST_THREADS = 32_768, 4
_slicing_threads = ContextVar("slicing_threads", default=1)


@contextmanager
def slicing_on(threads: int) -> Iterator[None]:
    """Lets this thread's calls of `by_slices` use up to so many."""
    before = _slicing_threads.set(min(threads, _MOST_THREADS))
    try:
        yield
    finally:
        _slicing_threads.reset(before)


def by_slices(function: Callable[[slice], Sequence[Any]], length: int) -> list[Any]:
    """The arrays that `function` would give for all of `length` rows, made a slice at a time."""
    first = function(slice(0, _AT_ONCE))
    if length <= _AT_ONCE:
        return list(first)
    wholes = [np.empty((length, *one.shape[1:]), one.dtype) for one in first]

    def fill(start: int) -> None:
        some = slice(start, start + _AT_ONCE)
        for whole, part in zip(wholes, function(some) if start else first, strict=True):
            whole[some] = part

    with Pool(min(_slicing_threads.get(), 1 + length // (16 * _AT_ONCE))) as pool:
        for waiting in [pool.start(partial(fill, start)) for start in range(0, length, _AT_ONCE)]:
            waiting()
    return wholes


class Pool:
    """For work that releases the GIL. With one thread, all of it runs in the caller's.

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
        """Begin `work`. What this returns waits for it, and raises its error."""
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
        """Results in order. Items are taken only a little ahead, so memory is bounded."""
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
