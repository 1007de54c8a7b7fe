"""Which pairs of variants a scan tests."""

from collections.abc import Iterable, Iterator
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
    """Among the scan's stores."""
    contig: Whole
    position: Whole
    rank: Whole
    """Only differences within a contig have a meaning."""

    def part(self, places: slice) -> "Loci":
        return Loci(*(column[places] for column in self))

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
    min_bases: int = 0
    codes_in_b: tuple[int, ...] = ()
    """If the two lie in different stores: for each contig, the code of its namesake in b's."""
    with_itself: bool = False
    """Whether a variant that lies in both is paired with itself too."""

    def covers(self, a: Ends, b: Ends) -> bool:
        """Whether every pair of two blocks is certainly tested. It costs far less than `spans`."""
        if not (a[0].row in self.a and a[1].row in self.a):
            return False
        if not (b[0].row in self.b and b[1].row in self.b):
            return False
        if self.codes_in_b:
            return not self.min_bases and self.window_bases is None
        if a[1].row < b[0].row:
            (first, before), (after, last) = a, b
        elif a[0].row >= self.b.stop:
            (first, before), (after, last) = b, a
        else:
            return False
        if before.contig == after.contig and (
            after.rank - before.rank <= self.ld_width
            or after.position - before.position < self.min_bases
        ):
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
            spans[some] = self._spans(a.part(some), b, keys)
        return spans

    def _spans(self, a: Loci, b: Loci, keys: dict[str, Whole]) -> Whole:
        if self.codes_in_b:
            a = a._replace(contig=np.take(self.codes_in_b, a.contig))
        start, stop = (
            np.full(len(a.row), np.searchsorted(b.row, x)) for x in (self.b.start, self.b.stop)
        )
        for column, reach in (("position", self.window_bases), ("rank", self.window_ranks)):
            if reach is not None:
                low, high = _within(a, keys[column], column, reach)
                start, stop = np.maximum(start, low), np.minimum(stop, high)
        stop = np.where(_among(a.row, self.a), np.maximum(start, stop), start)

        skip_start, skip_stop = self._skipped(a, b, keys)
        skip_start, skip_stop = np.clip(skip_start, start, stop), np.clip(skip_stop, start, stop)
        start, stop = (
            np.where(skip_start == start, skip_stop, start),
            np.where(skip_stop == stop, skip_start, stop),
        )
        stop = np.maximum(start, stop)
        skips = np.clip(skip_start, start, stop), np.clip(skip_stop, start, stop)
        return np.column_stack([start, *skips, stop])

    def _skipped(self, a: Loci, b: Loci, keys: dict[str, Whole]) -> tuple[Whole, Whole]:
        """Every kind of skipped partner includes the variant itself, so together they are a run."""
        runs = (
            [_within(a, keys["position"], "position", self.min_bases - 1)] if self.min_bases else []
        )
        if self.codes_in_b:
            return runs[0] if runs else (0 * a.row, 0 * a.row)
        if self.ld_width:
            runs.append(_within(a, keys["rank"], "rank", self.ld_width))
        if not runs:
            after = a.row + (not self.with_itself)
            runs.append((np.searchsorted(b.row, a.row), np.searchsorted(b.row, after)))
        start, stop = np.minimum(runs[0][0], runs[-1][0]), np.maximum(runs[0][1], runs[-1][1])
        overlap_start = np.searchsorted(b.row, max(self.a.start, self.b.start))
        return np.where(_among(a.row, self.b), np.minimum(start, overlap_start), start), stop


Rules = tuple[PairRule, ...]
"""One for each region pair."""


class Reach(NamedTuple):
    """A rule's spans among all of a scan's variants, for those of its side a."""

    first: int
    spans: Spans


def reaches(rules: Rules, loci: Loci) -> Iterator[Reach]:
    for rule in rules:
        a, b = (slice(*loci.row.searchsorted([side.start, side.stop])) for side in (rule.a, rule.b))
        spans = rule.spans(loci.part(a), loci.part(b))
        spans += b.start
        yield Reach(int(a.start), spans)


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


def make_grid(reached: Iterable[Reach], block_size: int) -> Grid:
    """The tiles that cover each region pair's spans, with blocks of `block_size` variants."""
    rows = [np.empty((0, 4), np.int64)]
    for number, (first, spans) in enumerate(reached):
        if not len(spans):
            continue
        blocks = np.arange(first // block_size, -(-(first + len(spans)) // block_size))
        cuts, paired = np.maximum(blocks * block_size - first, 0), spans[:, 0] < spans[:, 3]
        start = np.minimum.reduceat(np.where(paired, spans[:, 0], 2**31 - 1), cuts)
        stop = np.maximum.reduceat(np.where(paired, spans[:, 3], 0), cuts)
        stop = np.where(start < stop, -(-stop // block_size), 0)
        rows.append(np.column_stack([0 * blocks + number, blocks, start // block_size, stop]))
    return Grid(np.concatenate(rows))


def block_size_for(bits_per_variant: int, store_samples: int, variants: int) -> int:
    """Variants in a block: so many that a tile is a fraction of a second on a core."""
    # The largest are a little faster, but take more to load, and leave a small scan few tiles.
    largest = 4096 if variants > 32_768 and store_samples <= 16_384 else 2048
    fitting = min(largest, max(256, 2**27 // bits_per_variant))
    return 1 << (fitting.bit_length() - 1)
