"""How a worker divides its memory between threads and cached blocks."""

import math
from dataclasses import dataclass

from dscan.display import size
from dscan.errors import InputError

BASE_BYTES = 260_000_000
"""Python with Dask, Zarr and Arrow loaded, and what their allocators keep."""

PANEL_VARIANTS = 32_768
"""With so many to pair each partner with, a core reads under 10 MB a second."""

# Enough for every block of a small study, which is then read only once.
_ROOMY_CACHE = 256 << 20


@dataclass(frozen=True)
class Budget:
    threads: int
    height: int
    """Reference blocks in a panel."""
    cache: int
    total: int


@dataclass(frozen=True, kw_only=True)
class Needs:
    """In bytes, at worst."""

    thread: int
    block: int = 0
    blocks: int = 0
    """How many there are."""
    panel: int = 1
    """How many are worth keeping."""

    @property
    def least(self) -> int:
        return BASE_BYTES + self.thread + 3 * self.block

    def check(self, memory: int) -> None:
        if memory < self.least:
            rounded = math.ceil(self.least / 1e7) * 10
            raise InputError(
                f"This scan needs {rounded:,} MB of memory on a worker, and may use "
                f"{size(memory)}. Give --memory {rounded}MB or more, on workers that have it."
            )

    def fit(self, threads: int, memory: int) -> Budget:
        """As many of `threads` as `memory` allows, and then as tall a panel."""
        self.check(memory)
        room = memory - BASE_BYTES - 2 * self.block
        threads = min(threads, room // (self.thread + self.block))
        spare = room - threads * (self.thread + self.block)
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
        return Budget(threads, height, cache, BASE_BYTES + threads * self.thread + cache)
