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
    """Reference blocks in a panel."""
    cache: int
    total: int
    """Of the host's memory."""
    has_working: bool = False
    """Whether each thread has room for the `working` of its `Needs`."""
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
    """In bytes, at worst."""

    base: int = BASE_BYTES
    thread: int
    working: int = 0
    """What a core's thread is faster with, beside `thread`, but can do without."""
    gain: float = 1.0
    """About how many times as fast."""
    block: int = 0
    blocks: int = 0
    """How many there are."""
    panel: int = 1
    """How many are worth keeping."""

    @property
    def least(self) -> int:
        return self.base + self.thread + 3 * self.block

    def check(self, memory: int) -> None:
        if memory < self.least:
            rounded = math.ceil(self.least / 1e7) * 10
            raise InputError(
                f"This scan needs {rounded:,} MB of memory on a worker, and may use "
                f"{size(memory)}. Give --memory {rounded}MB or more, on workers that have it. Of a "
                "`dask worker --memory-limit`, dscan uses only 70%."
            )

    def fit(self, threads: int, memory: int) -> Budget:
        """As many of `threads` as `memory` allows, and then as tall a panel."""
        self.check(memory)
        room = memory - self.base - 2 * self.block
        without = min(threads, room // (self.thread + self.block))
        threads = min(threads, room // (self.thread + self.working + self.block))
        has_working = threads * self.gain >= without
        threads, each = (
            (threads, self.thread + self.working) if has_working else (without, self.thread)
        )
        spare = room - threads * (each + self.block)
        # Beside the panel, each thread has a partner, and one more is on its way out.
        passing = threads + 1
        cache = min(
            self.blocks * self.block,
            max(_ROOMY_CACHE, (self.panel + passing) * self.block),
            # Freed blocks go back to the system only slowly, so some of what is spare stays so.
            (1 + passing) * self.block + spare * 2 // 3,
        )
        holds_all = cache == self.blocks * self.block
        height = self.panel if holds_all else min(self.panel, cache // self.block - passing)
        return Budget(threads, height, cache, self.base + threads * each + cache, has_working)
