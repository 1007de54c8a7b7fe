"""What every kernel does, whatever it runs on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

SCREEN_SHAPES = {
    "chi8_paper": (2, 3),
    "chi8_proportional": (2, 3),
    "boost": (2, 3),
    "odds_ratio": (2, 3),
    "correlation": (2, 3),
    "r2_haplotype": (1, 2),
    "r2_genotype": (1, 3),
    "r2_ml": (1, 3),
}
"""The groups of samples and the levels that each screen of screens.h takes."""

BATCH = 32_768
"""The most candidates that a kernel yields at once."""


@dataclass(frozen=True)
class Block:
    """The calls of consecutive variants, for one or two groups of samples.

    A call has a level: 0 or 1 for a haplotype, 0 to 2 for a genotype. Each group is an array of
    [plane, variant, byte], low bit first, with a plane for each level above 0 and a last plane for
    missing calls. A sample is set in at most one plane. Bits that are no sample's are clear, and
    may lie anywhere: `sizes` gives the number of samples.
    """

    groups: tuple[NDArray[np.uint8], ...]
    sizes: tuple[int, ...]


@dataclass
class Screen:
    """A screen of screens.h, and the least statistic that a hit can have.

    The threshold may be raised while a scan runs, and a kernel soon takes notice.
    """

    name: str
    threshold: float


class Candidates(NamedTuple):
    """Pairs that may be hits, in no particular order."""

    a: NDArray[np.int32]
    b: NDArray[np.int32]
    """Places in the blocks as they were given to `prepare`."""
    counts: NDArray[np.int32]
    """[pair, group, level of a, level of b], over the samples called at both variants."""


class Operand(Protocol):
    """A block in a kernel's own layout and memory. It serves as either side of a tile."""

    @property
    def nbytes(self) -> int: ...


class Pairing(NamedTuple):
    """A tile, as a kernel sees it."""

    a: Any
    b: Any
    """Operands."""
    mask: NDArray[np.int32] | None
    """A row (start, skip_start, skip_stop, stop) for each variant of `a`, which is paired with
    those of `b` in [start, stop) but not in [skip_start, skip_stop). None stands for all pairs."""
    tag: Any = None
    """The caller's own."""


class Kernel(Protocol):
    """Its methods may be called from several threads at once."""

    @property
    def device(self) -> str:
        """What the kernel runs on, for people to read."""

    def prepare(self, block: Block) -> Operand: ...

    def scan(
        self, tiles: Iterable[Pairing], screen: Screen
    ) -> Iterator[tuple[Pairing, Candidates]]:
        """Yield, in batches, the masked pairs that may be hits. It may take tiles well ahead.

        A pair whose statistic reaches the threshold is yielded exactly once, with exact counts.
        So may be pairs just below it, and pairs whose statistic is undefined. At a threshold
        of 0, every masked pair is yielded.
        """

    def free_memory(self) -> int | None:
        """The room for operands on the device; None if they lie in the host's memory."""

    def release(self) -> None:
        """Give working memory, and that of operands that are gone, back to its other users."""
