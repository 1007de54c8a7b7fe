"""An axis of contigs laid end to end, and the batches of pairs that are placed on such axes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dscan.arrays import Array, Flags, Floats, Ints
from dscan.figures.words import format_distance
from dscan.messages.display import counted


class AxisExtent(NamedTuple):
    """The first and the last position, or index, that an axis shows of a contig."""

    contig: str
    first: int
    last: int

    def widened_to(self, other: "AxisExtent") -> "AxisExtent":
        """Return the extent that covers both this one and another of the same contig."""
        return AxisExtent(self.contig, min(self.first, other.first), max(self.last, other.last))


class BatchSide(NamedTuple):
    """The first or the second variant of each pair in a batch."""

    contig_names: Sequence[str]
    contigs: Array
    """Offsets in `contig_names`."""
    positions: Ints
    indexes: Ints


class PairBatch(NamedTuple):
    """Some pairs of variants, with the value to draw for each, which is NaN if there is none."""

    a: BatchSide
    b: BatchSide
    value: Floats
    r2: Floats | None = None


class GenomeAxis:
    """An axis along which contigs lie end to end.

    A variant's coordinate is its contig's shift plus its position, or plus its index if the axis
    is `by_index`. The first contig has no shift.
    """

    def __init__(self, extents: Iterable[AxisExtent], by_index: bool = False) -> None:
        self.by_index = by_index
        self.extents = {extent.contig: extent for extent in extents}
        self.start = next((extent.first for extent in self.extents.values()), 0)
        self.stop = self.start
        self.shifts: dict[str, int] = {}
        for contig, first, last in self.extents.values():
            self.shifts[contig] = self.stop - first
            self.stop += last - first + 1

    def __len__(self) -> int:
        return self.stop - self.start

    def span(self, contig: str) -> tuple[int, int]:
        """Return the half-open range of a contig's coordinates."""
        _, first, last = self.extents[contig]
        return self.shifts[contig] + first, self.shifts[contig] + last + 1

    def locate(self, variants: BatchSide) -> tuple[Ints, Flags]:
        """Return the variants' coordinates, and flags for those that lie on this axis."""
        by_contig = np.array([*map(self._shift_and_extent, variants.contig_names)], np.int64)
        columns = by_contig.reshape(-1, 3).T
        shift, first, last = columns if len(by_contig) == 1 else columns[:, variants.contigs]
        on_contig = variants.indexes if self.by_index else variants.positions
        return on_contig + shift, (first <= on_contig) & (on_contig <= last)

    def _shift_and_extent(self, contig: str) -> tuple[int, int, int]:
        """Return a contig's shift, first and last. One that the axis lacks has an empty extent."""
        if contig not in self.extents:
            return 0, 1, 0
        _, first, last = self.extents[contig]
        return self.shifts[contig], first, last

    def format_length(self, length: int) -> str:
        """Spell a length along this axis, in variants or in bases."""
        return counted(length, "variant") if self.by_index else format_distance(length)

    def joined_with(self, other: "GenomeAxis") -> "GenomeAxis":
        """Return an axis of positions that covers both this one and another."""
        return axis_covering([*self.extents.values(), *other.extents.values()])


def axis_covering(extents: Iterable[AxisExtent]) -> GenomeAxis:
    """Return an axis that covers all the extents, with contigs in the order that they come in."""
    merged: dict[str, AxisExtent] = {}
    for extent in extents:
        merged[extent.contig] = extent.widened_to(merged.get(extent.contig, extent))
    return GenomeAxis(merged.values())
