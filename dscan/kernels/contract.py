"""What every kernel does, whatever it runs on."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from dscan.arrays import Bits, Counts, Offsets, row_bytes
from dscan.kernels.packing import GenotypePacking, Packing
from dscan.machine.memory import Budget

SCREEN_SHAPES = {
    "chi8_paper": (2, 3),
    "chi8_proportional": (2, 3),
    "boost": (2, 3),
    "odds_ratio": (2, 3),
    "correlation": (2, 3),
    "ld_contrast": (2, 3),
    "rule": (2, 3),
    "trait_additive": (2, 3),
    "trait_interaction": (2, 3),
    "trait_joint": (2, 3),
    "r2_haplotype": (1, 2),
    "r2_genotype": (1, 3),
    "r2_ml": (1, 3),
}
"""For each screen of screens.h: the tables that a pair has, and the levels of a call."""
TRAIT_SCREENS = tuple(name for name in SCREEN_SHAPES if name.startswith("trait_"))
"""These take a packing with a trait. Their second table sums the trait over the first's cells."""

BATCH = 32_768
"""The most candidates that a kernel yields at once, unless `largest_batch` allows more."""


@dataclass(frozen=True, kw_only=True)
class Workload:
    """What a kernel must know of a scan to state its memory budget. Sizes are in bytes."""

    packing: Packing
    store_samples: int
    block_size: int
    blocks: int
    packings: int = 1
    """How many ways of packing the same calls are in use at once."""
    is_repacked: bool = False
    """Whether the same calls are packed again and again."""
    fill: float = 1.0
    """The share of its tiles' pairs that are tested."""
    base: int
    """The memory that the caller takes whatever the threads and the cache."""
    thread: int
    """The caller's memory for each thread."""
    loading: int = 0
    """The caller's extra memory while it loads a block."""
    variant: int
    """The caller's memory for each variant of a cached block."""

    @property
    def calls(self) -> int:
        """Return the bytes of one block's calls, as the store has them."""
        return len(self.packing.planes) * self.block_size * row_bytes(self.store_samples)


@dataclass
class Screen:
    """A screen of screens.h, and the least statistic that a hit can have.

    The threshold may be raised while a scan runs, and a kernel soon takes notice.
    """

    name: str
    threshold: float

    def keeps_most(self, samples: int) -> bool:
        """Say whether at least half of all unrelated pairs pass, by the median of a chi-square."""
        statistic = self.threshold * samples if self.name.startswith("r2") else self.threshold
        # With 8 degrees of freedom, and with 1.
        return statistic < (7.34 if self.name.startswith("chi8") else 0.455)


def largest_batch(table_shape: tuple[int, ...]) -> int:
    """Return the most candidates in a batch: more for small tables, as each waits for the GIL."""
    return BATCH * max(1, 16 // math.prod(table_shape))


class CandidateBatch(NamedTuple):
    """Pairs that may be hits, in no particular order."""

    a: Counts
    b: Counts
    """Offsets among the variants of the two operands."""
    counts: Counts
    """[pair, group, level of a, level of b], over the samples called at both variants."""


class Calls(Protocol):
    """Some variants' planes of the store, in a kernel's memory."""

    @property
    def nbytes(self) -> int: ...

    @property
    def variants(self) -> int: ...


Operand = Calls
"""A block in a kernel's own layout and memory. It serves as either side of a tile."""


class Pairing(NamedTuple):
    """A tile, as a kernel sees it."""

    a: Any
    b: Any
    """Operands."""
    mask: Counts | None
    """A row (start, skip_start, skip_stop, stop) for each variant of `a`, which is paired with
    those of `b` in [start, stop) but not in [skip_start, skip_stop). None stands for all pairs."""
    tag: Any = None
    """Whatever the caller needs to recognise the tile. Kernels ignore it."""


class Kernel(Protocol):
    """Counts and screens pairs on one device. Several threads may use it at once."""

    @property
    def device(self) -> str:
        """Return the name of what the kernel runs on, for people to read."""

    @property
    def speed(self) -> float:
        """Return the measured pairs x samples a second over all threads, or 0 if unknown."""

    def fit(
        self, work: Workload, threads: int, memory: int, cached: int
    ) -> "tuple[Kernel, Budget]":
        """Return a kernel that runs within `memory` bytes of the host's, and its budget.

        `cached` is the size of its operands that the caller holds now, and can drop.
        """

    def empty(self, shape: tuple[int, ...]) -> Bits:
        """Allocate an array to read a plane into, from which `load` is quickest."""

    def load(self, planes: Mapping[str, Bits], variants: int) -> Calls:
        """Take a block's bit planes into the kernel's memory.

        `planes` are those of genotypes/calls.py. One without a set bit may be left out.
        """

    def count(self, calls: Any, packing: GenotypePacking) -> Counts:
        """Count the samples of `calls`, which come from `load`, by [group, genotype, variant]."""

    def prepare(self, calls: Any, packing: Packing, variants: Offsets | None = None) -> Operand:
        """Pack `calls`, which come from `load`: all their variants, or these in this order."""

    def scan(
        self, tiles: Iterable[Pairing], screen: Screen
    ) -> Iterator[tuple[Pairing, CandidateBatch]]:
        """Yield, in batches, the masked pairs that may be hits. It may take tiles well ahead.

        A pair whose statistic reaches the threshold is yielded exactly once, with exact counts.
        So may be pairs just below it, and pairs whose statistic is undefined. At a threshold
        of 0, every masked pair is yielded.
        """

    def release(self) -> None:
        """Free working memory, and that of dropped operands, for other users of the device."""
