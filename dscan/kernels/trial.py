"""Synthetic calls, and timing a kernel on them."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Array, Bits, pack, unpack
from dscan.kernels.contract import (
    SCREEN_SHAPES,
    TRAIT_SCREENS,
    CandidateBatch,
    Kernel,
    Pairing,
    Screen,
)
from dscan.kernels.packing import GenotypePacking, HaplotypePacking, Packing
from dscan.kernels.rounding import RoundedTrait

VARIANTS = 1024
SIZES = (1963, 2938)
COPIES_ON_A_CARD = 4
"""A card's block repeats the variants so often. A smaller tile would measure the host."""
SECONDS = 0.1
MISSING = 0.005
# An r2 that unlinked variants do not reach, and yet that the bounds allow at these frequencies.
_BELOW_BOUNDS = 0.02

ScanResults = list[tuple[Pairing, CandidateBatch]]


class SyntheticBlock(NamedTuple):
    """A synthetic block: calls as a store has them, with their packing."""

    planes: dict[str, Bits]
    variants: int
    packing: Packing

    def operand(self, kernel: Kernel, length: int | None = None) -> Any:
        """Pack the variants for `kernel`. With a `length`, they are repeated up to so many."""
        variants = None if length is None else np.arange(length) % self.variants
        return kernel.prepare(kernel.load(self.planes, self.variants), self.packing, variants)


def random_calls(
    rng: np.random.Generator, variants: int, samples: int, levels: int, missing: float
) -> NDArray[np.int8]:
    """Draw [variant, sample] levels of unlinked variants, with MAF 0.05 to 0.5. Missing is -1."""
    maf = rng.uniform(0.05, 0.5, (variants, 1)).astype(np.float32)
    calls = np.zeros((variants, samples), np.int8)
    for _ in range(levels - 1):
        calls += rng.random(calls.shape, np.float32) < maf
    calls.ravel()[rng.choice(calls.size, rng.binomial(calls.size, missing), replace=False)] = -1
    return calls


def group_sizes_for(screen: str, sizes: tuple[int, ...]) -> tuple[int, ...]:
    """Return the sizes of two groups, or their sum if the screen takes one group."""
    return sizes if SCREEN_SHAPES[screen][0] == 2 and screen not in TRAIT_SCREENS else (sum(sizes),)


def with_trait(made: SyntheticBlock, screen: str) -> SyntheticBlock:
    """Add a random normal trait if the screen takes one. The same samples get the same trait."""
    if screen not in TRAIT_SCREENS:
        return made
    (((_, used),),) = made.packing.parts
    values = np.random.default_rng(1).normal(size=made.packing.sizes[0])
    trait = RoundedTrait(np.flatnonzero(unpack(used)), values - values.mean())
    return made._replace(packing=GenotypePacking((used,), trait))


def synthetic_block(
    calls: Array, sizes: tuple[int, ...], levels: int, order: Array | None = None
) -> SyntheticBlock:
    """Pack [variant, sample] levels, one group after the other, into a synthetic block.

    With two `levels` the calls are haploid. `order` is a permutation that scatters the samples in
    the store. If it is longer than the groups, unused samples fill the rest.
    """
    group = np.repeat(np.arange(len(sizes)), sizes)
    if order is not None:
        unused = len(order) - len(group)
        calls = np.pad(calls, ((0, 0), (0, unused)), "wrap").take(order, axis=1)
        group = np.pad(group, (0, unused), constant_values=-1).take(order)
    groups = tuple(pack(group == number) for number in range(len(sizes)))
    planes = {"hom_alt": pack(calls == levels - 1), "missing": pack(calls < 0)}
    if levels == 3:
        return SyntheticBlock(
            planes | {"het": pack(calls == 1)}, len(calls), GenotypePacking(groups)
        )
    packing = HaplotypePacking(np.zeros_like(groups[0]), groups[0])
    return SyntheticBlock(planes | {"haploid": pack(calls >= 0)}, len(calls), packing)


def random_block(
    rng: np.random.Generator, screen: str, variants: int, sizes: tuple[int, ...], missing: float
) -> SyntheticBlock:
    """Make unlinked variants as `screen` takes them, for two groups of these `sizes`."""
    levels = SCREEN_SHAPES[screen][1]
    calls = random_calls(rng, variants, sum(sizes), levels, missing)
    return with_trait(synthetic_block(calls, group_sizes_for(screen, sizes), levels), screen)


def time_tile(
    kernel: Kernel,
    a: Any,
    b: Any,
    screen: Screen,
    check: Callable[[int, ScanResults], None] = lambda tiles, batches: None,
) -> float:
    """Return the tiles a second of a kernel that scans two operands again and again.

    After each round, `check` gets the number of its tiles, which are tagged from 0, and all that
    the kernel batches in them.
    """
    tiles = 1
    while True:
        started = time.perf_counter()
        batches = list(kernel.scan([Pairing(a, b, None, tag) for tag in range(tiles)], screen))
        seconds = time.perf_counter() - started
        check(tiles, batches)
        # The first round may have spent its time loading code.
        if seconds >= SECONDS and tiles > 1:
            return tiles / seconds
        tiles *= 2


def measure(kernel: Kernel, screen: str, missing: float = MISSING, copies: int = 1) -> float:
    """Return pairs x samples a second, on one thread and with no pair near the threshold."""
    rng = np.random.default_rng(0)
    a, b = (
        random_block(rng, screen, VARIANTS, SIZES, missing).operand(kernel, copies * VARIANTS)
        for _ in "ab"
    )
    threshold = 80.0 if SCREEN_SHAPES[screen][0] == 2 else _BELOW_BOUNDS
    rate = time_tile(kernel, a, b, Screen(screen, threshold))
    return rate * (copies * VARIANTS) ** 2 * sum(SIZES)
