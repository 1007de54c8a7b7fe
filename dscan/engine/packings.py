"""The ways in which one pass packs its samples. Each tile is counted in one of them."""

from collections.abc import Callable
from dataclasses import dataclass

from dscan.kernels import Packing
from dscan.machine.memory import Budget

_ROWS_OF_SMALL_COPIES = 256


@dataclass(frozen=True)
class FixedPackings:
    """One packing, or a few of which each rule has its own."""

    packings: tuple[Packing, ...]
    of_rule: tuple[int, ...] = ()
    """The number of each rule's packing. Without this, all rules have the first."""

    copies = 1

    @property
    def typical(self) -> Packing:
        """Return the packing by which blocks and memory are sized."""
        return self.packings[0]

    @property
    def mixes_packings(self) -> bool:
        """Tell whether the tiles of a task may come in no order of their packings."""
        return len(self.packings) > 1

    def number_for(self, rule: int, copy: int) -> int:
        """Return the number of the packing for a tile of this rule."""
        return self.of_rule[rule] if self.of_rule else 0

    def get(self, number: int) -> Packing:
        """Return the packing with this number."""
        return self.packings[number]

    def in_use(self, threads: int) -> int:
        """Return how many packings a worker has in use at a time."""
        return len(self.packings)


@dataclass(frozen=True)
class PackingPerCopy:
    """A packing for each of many copies of the grid, such as one for each permutation."""

    typical: Packing
    """The packing by which blocks and memory are sized."""
    copies: int
    get: Callable[[int], Packing]
    """Makes the packing of a copy."""

    mixes_packings = False

    def number_for(self, rule: int, copy: int) -> int:
        """Return the number of the packing for a tile in this copy of the grid."""
        return copy

    def in_use(self, threads: int) -> int:
        """Return how many packings a worker with so many threads has in use at a time."""
        return min(self.copies, threads + 1)

    def panel_height(self, blocks: int, budget: Budget) -> int:
        """Return the rows of the grid that a worker takes at once: several copies, if small."""
        is_small = blocks <= budget.height < _ROWS_OF_SMALL_COPIES
        return _ROWS_OF_SMALL_COPIES if is_small else budget.height


Packings = FixedPackings | PackingPerCopy
