"""How a worker divides its memory between threads and cached blocks."""

import math
from dataclasses import dataclass

from dscan.messages.display import size
from dscan.messages.errors import InputError

BASE_BYTES = 320_000_000
"""Python with Dask, Zarr and Arrow loaded, what their allocators keep, and room for committing."""

# Enough for every block of a small study, which is then read only once.
_ROOMY_CACHE = 256 << 20


@dataclass(frozen=True)
class Budget:
    """How a worker is to use its memory and its threads. Sizes are in bytes."""

    threads: int
    height: int
    """The number of blocks of side a in a *panel*, which stays cached while its partners pass."""
    cache: int
    total: int
    """All that the worker takes of the host's memory."""
    has_working: bool = False
    """Whether each thread has room for the optional working memory, `Needs.working`."""
    readers: int = 0
    """Threads that load blocks ahead of each task. Without any, a task loads its own."""
    side_by_side: bool = True
    """Whether the threads count at the same time, rather than in turns."""
    tiles_at_once: int = 1
    """So many tiles must be scanned together to show the kernel's speed."""
    keeps_calls: bool = False
    """Whether the cache has room for all blocks' calls too, to pack them again."""
    gives_back: bool = False
    """Whether the cache must be emptied between tasks that may be the last."""


@dataclass(frozen=True, kw_only=True)
class Needs:
    """The memory that a pass needs on a worker, in bytes at worst."""

    base: int = BASE_BYTES
    thread: int
    """What each thread needs."""
    working: int = 0
    """Further working memory that makes a thread faster, but that it can do without."""
    gain: float = 1.0
    """About how many times as fast a thread is with that."""
    block: int = 0
    """What one cached block takes."""
    blocks: int = 0
    """The number of blocks in the pass."""
    panel: int = 1
    """The number of blocks of side a that are worth keeping in the cache."""

    @property
    def least(self) -> int:
        """Return the least memory that will do: for one thread and three blocks."""
        return self.base + self.thread + 3 * self.block

    def check(self, memory: int) -> None:
        """Refuse a worker's `memory` if it is less than the pass needs, naming --memory."""
        if memory < self.least:
            rounded = math.ceil(self.least / 1e7) * 10
            raise InputError(
                f"This scan needs {rounded:,} MB of memory on a worker, and may use "
                f"{size(memory)}. Give --memory {rounded}MB or more, on workers that have it. Of a "
                "`dask worker --memory-limit`, dscan uses only 70%."
            )

    def fit(self, threads: int, memory: int) -> Budget:
        """Divide `memory` into a budget: first as many of `threads` as fit, and then the cache."""
        self.check(memory)
        room = memory - self.base - 2 * self.block
        lean_threads = min(threads, room // (self.thread + self.block))
        fast_threads = min(threads, room // (self.thread + self.working + self.block))
        has_working = fast_threads * self.gain >= lean_threads
        threads = fast_threads if has_working else lean_threads
        per_thread = self.thread + self.working if has_working else self.thread
        spare = room - threads * (per_thread + self.block)
        # Beside the panel, each thread has a partner block, and one more is on its way out.
        partners = threads + 1
        cache = min(
            self.blocks * self.block,
            max(_ROOMY_CACHE, (self.panel + partners) * self.block),
            # Freed blocks go back to the system only slowly, so a third of the spare is not used.
            (1 + partners) * self.block + spare * 2 // 3,
        )
        holds_all = cache == self.blocks * self.block
        height = self.panel if holds_all else min(self.panel, cache // self.block - partners)
        return Budget(threads, height, cache, self.base + threads * per_thread + cache, has_working)
