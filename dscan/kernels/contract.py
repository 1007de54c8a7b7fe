"""What every kernel does, whatever it runs on."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from dscan.arrays import Bits, Counts, Places, row_bytes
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
"""The groups of samples and the levels that each screen of screens.h takes."""
TRAIT_SCREENS = tuple(name for name in SCREEN_SHAPES if name.startswith("trait_"))
"""These take a packing with a trait. Their second group is the sum of that over the first."""

BATCH = 32_768
"""The most candidates that a kernel yields at once, but see `largest_batch`."""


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
    thread: int
    loading: int = 0
    variant: int
    """What the caller itself takes: in all, for each thread, while it loads a block, and for each
    variant of a cached block."""

    @property
    def calls(self) -> int:
        """Of a block, as the store has them."""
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
    """Small tables come in larger batches, since each batch has to wait for Python's lock."""
    return BATCH * max(1, 16 // math.prod(table_shape))


class Candidates(NamedTuple):
    """Pairs that may be hits, in no particular order."""

    a: Counts
    b: Counts
    """Places among the variants of the two operands."""
    counts: Counts
    """[pair, group, level of a, level of b], over the samples called at both variants."""


class Calls(Protocol):
    """Some variants' planes of the store, in a kernel's own memory."""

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
    """The caller's own."""


class Kernel(Protocol):
    """Its methods may be called from several threads at once."""

    @property
    def device(self) -> str:
        """What the kernel runs on, for people to read."""

    @property
    def speed(self) -> float:
        """Pairs x samples a second over all threads, if that has been measured; else 0."""

    def fit(
        self, work: Workload, threads: int, memory: int, cached: int
    ) -> "tuple[Kernel, Budget]":
        """The kernel as it can run within `memory` bytes of the host's, and its budget.

        `cached` is the size of its operands that the caller holds now, and can drop.
        """

    def empty(self, shape: tuple[int, ...]) -> Bits:
        """An array to read a plane into, from which `load` is quickest."""

    def load(self, planes: Mapping[str, Bits], variants: int) -> Calls:
        """`planes` are those of genotypes/calls.py. One without a set bit may be left out."""

    def count(self, calls: Any, packing: GenotypePacking) -> Counts:
        """[group, genotype, variant] of `calls`, which come from `load`."""

    def prepare(self, calls: Any, packing: Packing, variants: Places | None = None) -> Operand:
        """Pack `calls`, which come from `load`: all their variants, or these in this order."""

    def scan(
        self, tiles: Iterable[Pairing], screen: Screen
    ) -> Iterator[tuple[Pairing, Candidates]]:
        """Yield, in batches, the masked pairs that may be hits. It may take tiles well ahead.

        A pair whose statistic reaches the threshold is yielded exactly once, with exact counts.
        So may be pairs just below it, and pairs whose statistic is undefined. At a threshold
        of 0, every masked pair is yielded.
        """

    def release(self) -> None:
        """Give working memory, and that of operands that are gone, back to its other users."""
