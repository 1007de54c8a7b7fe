"""Timing a kernel on made-up blocks."""

import time

import numpy as np

from dscan.kernels.contract import SCREEN_SHAPES, Block, Kernel, Pairing, Screen

VARIANTS, SIZES = 1024, (1963, 2938)
SECONDS = 0.1
# An r2 that unlinked variants do not reach, and yet that the bounds allow at these frequencies.
_BELOW_BOUNDS = 0.02


def random_block(
    rng: np.random.Generator, variants: int, sizes: tuple[int, ...], levels: int, missing: float
) -> Block:
    """Unlinked variants, with a MAF from 0.05 to 0.5."""
    maf = rng.uniform(0.05, 0.5, (variants, 1))
    groups = []
    for size in sizes:
        calls = np.zeros((variants, size), np.uint8)
        for _ in range(levels - 1):
            calls += rng.random(calls.shape, np.float32) < maf
        calls[rng.random(calls.shape, np.float32) < missing] = levels
        planes = [np.packbits(calls == n + 1, axis=1, bitorder="little") for n in range(levels)]
        groups.append(np.stack(planes))
    return Block(tuple(groups), sizes)


def measure(kernel: Kernel, screen: str, missing: float = 0.005) -> float:
    """Pairs x samples a second, on one thread and with no pair near the threshold."""
    rng, variants = np.random.default_rng(0), VARIANTS
    groups, levels = SCREEN_SHAPES[screen]
    sizes = SIZES if groups == 2 else (sum(SIZES),)
    a, b = (kernel.prepare(random_block(rng, variants, sizes, levels, missing)) for _ in "ab")
    strict, tiles = Screen(screen, 80.0 if groups == 2 else _BELOW_BOUNDS), 1
    while True:
        started = time.perf_counter()
        for _ in kernel.scan([Pairing(a, b, None)] * tiles, strict):
            pass
        seconds = time.perf_counter() - started
        # The first round may have spent its time compiling.
        if seconds >= SECONDS and tiles > 1:
            return tiles * variants**2 * sum(sizes) / seconds
        tiles *= 2
