"""How a worker divides its memory between threads and cached blocks."""

import math
from dataclasses import dataclass

from dscan.display import size
from dscan.errors import InputError
from dscan.scans.ahead import READERS

BASE_BYTES = 320_000_000
"""Python with Dask, Zarr and Arrow loaded, what their allocators keep, and room for committing."""

PANEL_VARIANTS = 32_768
"""With so many to pair each partner with, a core reads under 10 MB a second."""

LOCI_BYTES = 256
"""What the host keeps for each variant of a cached block: its locus, labels and padding."""

# CuPy, the compiler and CUDA's context, on the host. This is an allowance, not a measurement.
_GPU_BASE_BYTES = 700_000_000
_GPU_IN_CORES = 200
# The rest is for candidates, and for blocks that are loading or are held by a launch.
_SHARE_OF_DEVICE = 0.7

# Enough for every block of a small study, which is then read only once.
_ROOMY_CACHE = 256 << 20


@dataclass(frozen=True)
class Budget:
    threads: int
    height: int
    """Reference blocks in a panel."""
    cache: int
    total: int
    has_working: bool = False


@dataclass(frozen=True, kw_only=True)
class Needs:
    """In bytes, at worst."""

    base: int = BASE_BYTES
    thread: int
    loading: int = 0
    """The part of `thread` that is for loading a block."""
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

    def fit_gpu(self, threads: int, memory: int, device_memory: int, block_size: int) -> Budget:
        """The cache is on the device, and each thread has readers that load ahead of it."""
        on_host = block_size * LOCI_BYTES
        host = Needs(
            base=self.base + _GPU_BASE_BYTES,
            thread=self.thread + READERS * self.loading,
            block=on_host,
        )
        threads = host.fit(threads, memory).threads
        fixed = host.base + threads * host.thread
        room = int(device_memory * _SHARE_OF_DEVICE) // self.block
        if room < 2:
            raise InputError(
                f"The GPU has {size(device_memory)} free, and this scan needs "
                f"{size(2 * self.block / _SHARE_OF_DEVICE)}. Free it, or give --gpus none."
            )
        kept = min(self.blocks, room, (memory - fixed) // on_host)
        passing = 0 if kept == self.blocks else threads * (READERS + 2)
        height = max(1, min(_GPU_IN_CORES * self.panel, kept - passing))
        return Budget(threads, height, kept * self.block, fixed + kept * on_host)
