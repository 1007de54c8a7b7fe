"""A batch of pairs, and the base class of the folds over such batches."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from dscan.arrays import Array, Columns, Counts, Ints
from dscan.engine.blocks import PackedBlock
from dscan.engine.passes import Fold
from dscan.kernels import Screen


class Side(NamedTuple):
    """One of the two variants of each pair in a batch."""

    block: PackedBlock
    offsets: Counts
    """Among the variants of `block`."""

    @property
    def row(self) -> Ints:
        """Return each variant's row in the job's stores."""
        return self.block.loci.row.take(self.offsets)

    @property
    def rank(self) -> Ints:
        """Return each variant's rank among those that pass the filters."""
        return self.block.loci.rank.take(self.offsets)

    @property
    def position(self) -> Ints:
        """Return each variant's position in base pairs."""
        return self.block.loci.position.take(self.offsets)

    def column(self, name: str) -> Array:
        """Return each variant's value in one of the columns that the analysis has supplied."""
        return self.block.columns[name].take(self.offsets, 0)


class Pairs(NamedTuple):
    """A batch of one tile's pairs: all that pass the screen, and perhaps some just below it."""

    counts: Counts
    """[pair, group, level of a, level of b], over the samples called at both variants."""
    figures: Columns
    """What the `Evaluator` has computed for each pair, if there is one."""
    a: Side
    b: Side
    rule: int
    """The number of the rule that pairs them."""
    packing: int
    """The number of the packing in which they were counted."""
    screen: Screen
    """A fold may raise its threshold, and the kernel soon takes notice."""

    def subset(self, chosen: Array | slice) -> "Pairs":
        """Return the batch with only the `chosen` pairs."""
        return self._replace(
            counts=self.counts[chosen],
            figures={name: column[chosen] for name, column in self.figures.items()},
            a=Side(self.a.block, self.a.offsets[chosen]),
            b=Side(self.b.block, self.b.offsets[chosen]),
        )


class PairValues(NamedTuple):
    """What is known of some pairs, apart from their blocks. Each array has a row for each pair."""

    counts: Counts
    figures: Columns
    """As in `Pairs`."""
    a: Columns
    b: Columns
    """The analysis's columns for each pair's two variants."""


class PairFold(Fold[Pairs], ABC):
    """A fold over pairs, which tells the kernel what it may drop."""

    @abstractmethod
    def screen(self, packing: int) -> Screen:
        """Return the screen that a pair must pass. `packing` is 0 unless there are several."""

    def keeps_most(self, pairs: int, samples: int) -> bool:
        """Tell whether the screen will keep most of a pass's `pairs`, if only by chance."""
        return self.screen(0).keeps_most(samples)
