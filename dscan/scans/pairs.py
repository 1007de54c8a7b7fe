"""Which pairs of variants a scan tests."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dscan.calls import MAX_POSITION
from dscan.tiles import Grid

Whole = NDArray[np.int64]
Spans = NDArray[np.int32]
"""A kernel's mask: (start, skip_start, skip_stop, stop) for each variant."""

# So few that the arrays in between stay in the processor's cache.
_AT_ONCE = 16_384


class Loci(NamedTuple):
    """Where variants lie, in the order of the store."""

    row: Whole
    """In the store."""
    contig: Whole
    position: Whole
    rank: Whole
    """Only differences within a contig have a meaning."""

    def ends(self) -> "Ends":
        first, last = (Locus(*(int(column[place]) for column in self)) for place in (0, -1))
        return first, last


class Locus(NamedTuple):
    row: int
    contig: int
    position: int
    rank: int


Ends = tuple[Locus, Locus]


@dataclass(frozen=True, kw_only=True)
class PairRule:
    """One region pair: each of the store's rows `a` with each of its rows `b`.

    Where the two overlap, a pair counts once, with its earlier variant as `a`.
    """

    a: range
    b: range
    ld_width: int = 0
    window_bases: int | None = None
    window_ranks: int | None = None

    def covers(self, a: Ends, b: Ends) -> bool:
        """Whether every pair of two blocks is certainly tested. It costs far less than `spans`."""
        if not (a[0].row in self.a and a[1].row in self.a):
            return False
        if not (b[0].row in self.b and b[1].row in self.b):
            return False
        if a[1].row < b[0].row:
            (first, before), (after, last) = a, b
        elif a[0].row >= self.b.stop:
            (first, before), (after, last) = b, a
        else:
            return False
        if before.contig == after.contig and after.rank - before.rank <= self.ld_width:
            return False
        return all(
            reach is None or (first.contig == last.contig and distance <= reach)
            for reach, distance in (
                (self.window_bases, last.position - first.position),
                (self.window_ranks, last.rank - first.rank),
            )
        )

    def spans(self, a: Loci, b: Loci) -> Spans:
        """The partners among `b` of each of `a`. Either may be any part of the scan's variants."""
        keys = {column: b.contig << 40 | getattr(b, column) for column in ("position", "rank")}
        spans = np.empty((len(a.row), 4), np.int32)
        for first in range(0, len(spans), _AT_ONCE):
            some = slice(first, first + _AT_ONCE)
            spans[some] = self._spans(Loci(*(column[some] for column in a)), b, keys)
        return spans

    def _spans(self, a: Loci, b: Loci, keys: dict[str, Whole]) -> Whole:
        start, stop = (
            np.full(len(a.row), np.searchsorted(b.row, x)) for x in (self.b.start, self.b.stop)
        )
        for column, reach in (("position", self.window_bases), ("rank", self.window_ranks)):
            if reach is not None:
                low, high = _within(a, keys[column], column, reach)
                start, stop = np.maximum(start, low), np.minimum(stop, high)
        stop = np.where(_among(a.row, self.a), np.maximum(start, stop), start)

        # Both kinds of skipped partner include the variant itself, so together they are one run.
        skip_start, skip_stop = _within(a, keys["rank"], "rank", self.ld_width)
        if not self.ld_width:
            skip_start, skip_stop = (
                np.searchsorted(b.row, a.row, side) for side in ("left", "right")
            )
        overlap_start = np.searchsorted(b.row, max(self.a.start, self.b.start))
        skip_start = np.where(
            _among(a.row, self.b), np.minimum(skip_start, overlap_start), skip_start
        )

        skip_start, skip_stop = np.clip(skip_start, start, stop), np.clip(skip_stop, start, stop)
        start, stop = (
            np.where(skip_start == start, skip_stop, start),
            np.where(skip_stop == stop, skip_start, stop),
        )
        stop = np.maximum(start, stop)
        skips = np.clip(skip_start, start, stop), np.clip(skip_stop, start, stop)
        return np.column_stack([start, *skips, stop])


def _among(rows: Whole, region: range) -> NDArray[np.bool_]:
    return (region.start <= rows) & (rows < region.stop)


def _within(a: Loci, keys: Whole, column: str, reach: int) -> tuple[Whole, Whole]:
    """The run of `keys` on each of `a`'s contig whose `column` differs by at most `reach`."""
    base, value, reach = a.contig << 40, getattr(a, column), min(reach, MAX_POSITION)
    return (
        np.searchsorted(keys, base | np.maximum(value - reach, 0), "left"),
        np.searchsorted(keys, base | np.minimum(value + reach, MAX_POSITION), "right"),
    )


def count_pairs(spans: Spans) -> int:
    start, skip_start, skip_stop, stop = spans.T
    return int(np.sum(stop - start - (skip_stop - skip_start), dtype=np.int64))


def make_grid(spans: Spans, block_size: int) -> Grid:
    """The tiles that cover one region pair's spans, with blocks of `block_size` variants."""
    paired = spans[:, 0] < spans[:, 3]
    firsts = np.arange(0, len(spans), block_size)
    start = np.minimum.reduceat(np.where(paired, spans[:, 0], len(spans)), firsts)
    stop = np.maximum.reduceat(np.where(paired, spans[:, 3], 0), firsts)
    stop = np.where(start < stop, -(-stop // block_size), 0)
    return Grid(np.column_stack([firsts * 0, firsts // block_size, start // block_size, stop]))


def block_size_for(bits_per_variant: int) -> int:
    """Variants in a block: so many that a tile is a fraction of a second on a core."""
    fitting = min(2048, max(256, 2**27 // bits_per_variant))
    return 1 << (fitting.bit_length() - 1)
