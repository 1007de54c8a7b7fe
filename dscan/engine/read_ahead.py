"""Loading blocks before their tiles are due, for a device that would otherwise wait."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from dscan.engine.blocks import BlockKey

_MOST_TILES_AHEAD = 8192

TileT = TypeVar("TileT", bound=tuple[int, BlockKey, BlockKey])


def read_ahead(
    tiles: Iterable[TileT],
    is_cached: Callable[[BlockKey], bool],
    load: Callable[[BlockKey], object],
    threads: int,
) -> Iterator[TileT]:
    """Yield `tiles`, while other threads load the next few blocks that are not cached.

    An error in `load` is dropped here. It comes again when the block is really needed.
    """
    # Each tile that is not yet yielded, with the number of blocks that it has set loading.
    waiting: deque[tuple[TileT, int]] = deque()
    seen: set[BlockKey] = set()
    loading = 0
    pool = ThreadPoolExecutor(threads)
    try:
        for tile in tiles:
            started = 0
            for key in (tile[1], tile[2]):
                if key not in seen:
                    seen.add(key)
                    if not is_cached(key):
                        pool.submit(load, key)
                        started += 1
            waiting.append((tile, started))
            loading += started
            while loading > threads or len(waiting) > _MOST_TILES_AHEAD:
                due, started = waiting.popleft()
                loading -= started
                yield due
        for due, _ in waiting:
            yield due
    finally:
        pool.shutdown(cancel_futures=True)
