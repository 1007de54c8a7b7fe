"""Which pairs of variants a scan tests."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Array, Flags, Ints, Places
from dscan.machine import seams
from dscan.machine.threads import by_slices
from dscan.native import native
from dscan.options.limits import MAX_POSITION
from dscan.study.stores import Stores
from dscan.tiles import Grid

Spans = NDArray[np.int32]
"""A kernel's mask: (start, skip_start, skip_stop, stop) for each variant."""


class Loci(NamedTuple):
    """Where variants lie, in the order of the store."""

    row: Ints
    """Among the scan's stores."""
    contig: Ints
    position: Ints
    rank: Ints
    """Only differences within a contig have a meaning."""
    record: Ints
    """The row of the first ALT of its record."""

    @classmethod
    def of(cls, stores: Stores, rows: Ints, ranks: Ints, records: Ints) -> "Loci":
        return cls(
            rows, stores.contig[rows].astype(np.int64), stores.position[rows], ranks, records
        )

    def part(self, places: slice | Places) -> "Loci":
        return Loci(*(column[places] for column in self))

    def ends(self) -> "Ends":
        first, last = (Locus(*(int(column[place]) for column in self)) for place in (0, -1))
        return first, last


class Locus(NamedTuple):
    row: int
    contig: int
    position: int
    rank: int
    record: int


Ends = tuple[Locus, Locus]


@dataclass(frozen=True, kw_only=True)
class PairRule:
    """One region pair: each of the store's rows `a` with each of its rows `b`.

    Where the two overlap, a pair counts once, with its earlier variant as `a`.
    """

    a: range
    b: range
    ld_width: int = 0
    ld_bases: int | None = None
    """If set, `ld_width` skips only pairs that are also this close."""
    window_bases: int | None = None
    window_ranks: int | None = None
    min_bases: int = 0
    codes_in_b: tuple[int, ...] = ()
    """If the two lie in different stores: for each contig, the code of its namesake in b's."""
    contigs: Literal["any", "same", "other"] = "any"
    """Where the second variant lies, seen from the first."""
    has_unplaced: bool = False
    """Whether any variant is at position 0, and so may be next to any other of its contig."""
    unmapped: tuple[int, ...] = ()
    """The contigs on which no distance is known, so that `ld_width` goes by rank alone."""
    with_itself: bool = False
    """Whether a variant that lies in both is paired with itself too."""
    sections: tuple[int, int] | None = None
    """If set, it pairs only the variants of these two sections, as sets.py has them."""
    is_one_to_one: bool = False
    """Whether each variant of one section is paired only with the same place of the other."""

    @property
    def overlaps(self) -> bool:
        """Whether a variant can be on both sides."""
        return not self.codes_in_b and (not self.sections or self.sections[0] == self.sections[1])

    def covers(self, a: Ends, b: Ends) -> bool:
        """Whether every pair of two blocks is certainly tested. It costs far less than `spans`."""
        if self.is_one_to_one or not (a[0].row in self.a and a[1].row in self.a):
            return False
        if not (b[0].row in self.b and b[1].row in self.b):
            return False
        if self.codes_in_b:
            return not self.min_bases and self.window_bases is None and self.contigs == "any"
        if a[1].row < b[0].row:
            (first, before), (after, last) = a, b
        elif a[0].row >= self.b.stop:
            (first, before), (after, last) = b, a
        else:
            return False
        if self.contigs == "same" and first.contig != last.contig:
            return False
        if before.contig == after.contig and (
            self.contigs == "other"
            or after.rank - before.rank <= self.ld_width
            or after.position - before.position < self.min_bases
            or after.record == before.record
            or (self._skips_unplaced and (first.contig != after.contig or not first.position))
        ):
            return False
        return all(
            reach is None or (first.contig == last.contig and distance <= reach)
            for reach, distance in (
                (self.window_bases, last.position - first.position),
                (self.window_ranks, last.rank - first.rank),
            )
        )

    @property
    def _skips_unplaced(self) -> bool:
        return self.has_unplaced and bool(self.ld_width or self.min_bases)

    def spans(self, a: Loci, b: Loci) -> Spans:
        """The partners among `b` of each of `a`. Either may be any part of the scan's variants."""
        if self.is_one_to_one:
            return np.arange(len(a.row), dtype=np.int32)[:, None] + np.array([0, 0, 0, 1], np.int32)
        columns = ("position", "rank") if self._has_distances else ()
        keys = by_slices(
            lambda some: [b.contig[some] << 40 | getattr(b, name)[some] for name in columns],
            len(b.row),
        )
        named = dict(zip(columns, keys, strict=True))
        spans: Spans = by_slices(lambda some: [self._spans(a.part(some), b, named)], len(a.row))[0]
        return spans

    @property
    def _has_distances(self) -> bool:
        has_window = self.window_bases is not None or self.window_ranks is not None
        return bool(has_window or self.ld_width or self.min_bases or self.contigs != "any")

    def _spans(self, a: Loci, b: Loci, keys: dict[str, Ints]) -> Spans:
        if self.codes_in_b:
            a = a._replace(contig=np.take(self.codes_in_b, a.contig))
        start, stop = (
            np.full(len(a.row), np.searchsorted(b.row, x), np.int32)
            for x in (self.b.start, self.b.stop)
        )
        on_contig = MAX_POSITION if self.contigs == "same" else self.window_bases
        for column, reach in (("position", on_contig), ("rank", self.window_ranks)):
            if reach is not None:
                low, high = _within(a, keys[column], column, reach)
                start, stop = np.maximum(start, low), np.minimum(stop, high)
        if self._skips_unplaced:
            # They come first on their contig. `make_rules` sees to it that they are then at the
            # start of b, or else among the earlier variants that are skipped anyway.
            low, high = _within(a._replace(position=0 * a.row), keys["position"], "position", 0)
            start = np.where((low <= start) & self._is_mapped(a), np.maximum(start, high), start)
        stop = np.where(_among(a.row, self.a), np.maximum(start, stop), start)

        skip_start, skip_stop = (one.astype(np.int32) for one in self._skipped(a, b, keys))
        skip_start, skip_stop = np.clip(skip_start, start, stop), np.clip(skip_stop, start, stop)
        start = np.where(skip_start == start, skip_stop, start)
        stop = np.where(skip_stop == stop, skip_start, stop)
        stop = np.maximum(start, stop)
        skips = np.clip(skip_start, start, stop), np.clip(skip_stop, start, stop)
        return np.stack([start, *skips, stop], 1, dtype=np.int32)

    def _skipped(self, a: Loci, b: Loci, keys: dict[str, Ints]) -> tuple[Ints, Ints]:
        """Every kind of skipped partner includes the variant itself, so together they are a run."""
        runs = []
        if self.contigs == "other":
            runs.append(_within(a, keys["position"], "position", MAX_POSITION))
        if self.min_bases:
            runs.append(self._within_bases(a, keys, min(self.min_bases - 1, MAX_POSITION)))
        if self.ld_width and not self.codes_in_b:
            runs.append(self._within_ld_width(a, keys))
        if not self.codes_in_b:
            own = _below(b.record, a.record), _below(b.record, a.record + 1)
            runs.append((_below(b.row, a.row),) * 2 if self.with_itself else own)
        if not runs:
            return 0 * a.row, 0 * a.row
        starts, stops = zip(*runs, strict=True)
        start, stop = reduce(np.minimum, starts), reduce(np.maximum, stops)
        if not self.overlaps:
            return start, stop
        overlap_start = np.searchsorted(b.row, max(self.a.start, self.b.start))
        return np.where(_among(a.row, self.b), np.minimum(start, overlap_start), start), stop

    def _within_bases(self, a: Loci, keys: dict[str, Ints], reach: Any) -> tuple[Ints, Ints]:
        """Those that may be so close."""
        if self.has_unplaced:
            reach = np.where(a.position, reach, MAX_POSITION)
        return _within(a, keys["position"], "position", reach)

    def _within_ld_width(self, a: Loci, keys: dict[str, Ints]) -> tuple[Ints, Ints]:
        is_mapped, width = self._is_mapped(a), min(self.ld_width, MAX_POSITION)
        is_anywhere = self.has_unplaced & is_mapped & (a.position == 0)
        start, stop = _within(a, keys["rank"], "rank", np.where(is_anywhere, MAX_POSITION, width))
        if self.ld_bases is None:
            return start, stop
        reach = np.where(is_mapped, min(self.ld_bases, MAX_POSITION), MAX_POSITION)
        low, high = self._within_bases(a, keys, reach)
        return np.maximum(start, low), np.minimum(stop, high)

    def _is_mapped(self, a: Loci) -> Flags:
        return ~np.isin(a.contig, self.unmapped)


Rules = tuple[PairRule, ...]
"""One for each region pair of a list. A scan without one may have several."""


class Reach(NamedTuple):
    """A rule's spans among all of a scan's variants, for those of its side a."""

    first: int
    spans: Spans


def reaches(
    rules: Rules, loci: Loci, sections: Sequence[Places] | None = None, block_size: int = 1
) -> Iterator[Reach]:
    """`sections`, if there are any, follow each other, and each begins a block."""
    parts = [loci] if sections is None else [*map(loci.part, sections)]
    firsts = np.cumsum([0, *(-(-len(part.row) // block_size) * block_size for part in parts)])
    for rule in rules:
        sides = []
        for section, rows in zip(rule.sections or (0, 0), (rule.a, rule.b), strict=True):
            own = parts[section]
            start, stop = (
                (0, len(own.row))
                if rule.is_one_to_one
                else own.row.searchsorted([rows.start, rows.stop])
            )
            sides.append((int(firsts[section] + start), own.part(slice(start, stop))))
        (first_a, a), (first_b, b) = sides
        spans = rule.spans(a, b)
        if first_b:
            spans += first_b
        yield Reach(first_a, spans)


def _among(rows: Ints, region: range) -> Flags:
    return (region.start <= rows) & (rows < region.stop)


def _within(a: Loci, keys: Ints, column: str, reach: Any) -> tuple[Ints, Ints]:
    """The run of `keys` on each of `a`'s contig whose `column` differs by at most `reach`."""
    base, value = a.contig << 40, getattr(a, column)
    reach = min(reach, MAX_POSITION) if isinstance(reach, int) else reach
    return (
        _below(keys, base | np.maximum(value - reach, 0)),
        _below(keys, (base | np.minimum(value + reach, MAX_POSITION)) + 1),
    )


def _below(keys: Ints, values: Ints) -> Ints:
    """As `searchsorted`, which does not profit enough from values that ascend."""
    native.count_below(keys, values, counts := np.empty(len(values), np.int64))
    return counts


def count_pairs(spans: Spans) -> int:
    def of(some: slice) -> list[Array]:
        start, skip_start, skip_stop, stop = spans[some].T
        return [stop - start - (skip_stop - skip_start)]

    return int(by_slices(of, len(spans))[0].sum(dtype=np.int64))


def make_grid(reached: Iterable[Reach], block_size: int) -> tuple[Grid, int]:
    """The tiles that cover each region pair's spans, and the number of those pairs."""
    rows, pairs = [np.empty((0, 4), np.int64)], 0
    for number, (first, spans) in enumerate(reached):
        if not len(spans):
            continue
        pairs += count_pairs(spans)
        blocks = np.arange(first // block_size, -(-(first + len(spans)) // block_size))
        cuts, paired = np.maximum(blocks * block_size - first, 0), spans[:, 0] < spans[:, 3]
        start = np.minimum.reduceat(np.where(paired, spans[:, 0], 2**31 - 1), cuts)
        stop = np.maximum.reduceat(np.where(paired, spans[:, 3], 0), cuts)
        stop = np.where(start < stop, -(-stop // block_size), 0)
        rows.append(np.column_stack([0 * blocks + number, blocks, start // block_size, stop]))
    return Grid(np.concatenate(rows)), pairs


def block_size_for(bits_per_variant: int, store_samples: int, variants: int) -> int:
    """Variants in a block: so many that a tile is a fraction of a second on a core."""
    if seams.block_size:
        return seams.block_size
    # The largest are a little faster, but take more to load, and leave a small scan few tiles.
    largest = 4096 if variants > 32_768 and store_samples <= 16_384 else 2048
    fitting = min(largest, max(256, 2**27 // bits_per_variant))
    return 1 << (fitting.bit_length() - 1)
