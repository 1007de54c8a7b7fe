"""The bounded cache in which a worker's threads share blocks."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from zict import LRU

T = TypeVar("T")


class Cache(LRU[Any, Any]):
    """Keeps the most recently used values, as long as their `nbytes` add up to at most `n`."""

    def __init__(self, n: int = 0) -> None:
        super().__init__(n, {}, weight=lambda _, value: value.nbytes)
        self._loading_locks = WeakValueDictionary[Hashable, Any]()

    def fetch(self, key: Hashable, load: Callable[[], T]) -> T:
        """Return the cached value, or load it. Other threads that want it meanwhile wait."""
        if (value := self.get(key)) is None:
            with self.lock:
                loading_lock = self._loading_locks.setdefault(key, threading.Lock())
            with loading_lock:
                if (value := self.get(key)) is None:
                    value = self[key] = load()
        return value
