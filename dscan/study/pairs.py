"""Which pairs of variants a scan tests."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Array, Flags, Ints, Offsets
from dscan.machine import seams
from dscan.machine.threads import by_slices
from dscan.native import native
from dscan.options.limits import MAX_POSITION
from dscan.study.stores import Stores
from dscan.tiles import Grid

Spans = NDArray[np.int32]
"""A kernel's mask: (start, skip_start, skip_stop, stop) for each variant.

Its partners are the offsets from start to stop, but for those from skip_start to skip_stop.
"""


class Loci(NamedTuple):
    """Where some variants lie, as columns in the order of the stores."""

    row: Ints
    """The variant's number among the job's stores."""
    contig: Ints
    position: Ints
    rank: Ints
    """Its number among the variants that pass the filters. Only differences on a contig matter."""
    record: Ints
    """The row of the first ALT of its VCF record."""

    @classmethod
    def of(cls, stores: Stores, rows: Ints, ranks: Ints, records: Ints) -> "Loci":
        """Make the loci of `rows`, taking their contigs and positions from the stores."""
        return cls(
            rows, stores.contig[rows].astype(np.int64), stores.position[rows], ranks, records
        )

    def part(self, offsets: slice | Offsets) -> "Loci":
        """Return the loci at `offsets`."""
        return Loci(*(column[offsets] for column in self))

    def ends(self) -> "Ends":
        """Return the first locus and the last."""
        first, last = (Locus(*(int(column[offset]) for column in self)) for offset in (0, -1))
        return first, last


class Locus(NamedTuple):
    """Where a single variant lies. The fields are those of `Loci`."""

    row: int
    contig: int
    position: int
    rank: int
    record: int


Ends = tuple[Locus, Locus]
"""The first and the last variant of a block."""


@dataclass(frozen=True, kw_only=True)
class PairRule:
    """The pairs of one region pair: each of the rows `a` with each of the rows `b`, within limits.

    Where the two overlap, a pair counts once, with its earlier variant as `a`.
    """

    a: range
    b: range
    ld_width: int = 0
    """Pairs on one contig whose ranks differ by at most this are skipped."""
    ld_bases: int | None = None
    """If set, `ld_width` skips only pairs that are also this close."""
    window_bases: int | None = None
    window_ranks: int | None = None
    """If set, a pair lies on one contig, at most so many bases, or ranks, apart."""
    min_bases: int = 0
    """Pairs on one contig that are closer than this are skipped."""
    codes_in_b: tuple[int, ...] = ()
    """If a and b lie in different stores: for each contig, the code that it has in b's store."""
    contigs: Literal["any", "same", "other"] = "any"
    """Whether a pair's variants must lie on the same contig, or on two."""
    has_unplaced: bool = False
    """Whether any variant is at position 0, and so may be next to any other of its contig."""
    unmapped: tuple[int, ...] = ()
    """The contigs on which no distance is known, so that `ld_width` goes by rank alone."""
    with_itself: bool = False
    """Whether a variant that lies in both is paired with itself too."""
    sections: tuple[int, int] | None = None
    """If set, it pairs only the variants of these two sections, as sets.py has them."""
    is_one_to_one: bool = False
    """Whether each variant of one section is paired only with that at its offset in the other."""

    @property
    def overlaps(self) -> bool:
        """Tell whether a variant can be on both sides."""
        return not self.codes_in_b and (not self.sections or self.sections[0] == self.sections[1])

    def covers(self, a: Ends, b: Ends) -> bool:
        """Tell whether the rule certainly tests every pair of two blocks, judging by their ends.

        This costs far less than `spans`.
        """
        if self.is_one_to_one or not (a[0].row in self.a and a[1].row in self.a):
            return False
        if not (b[0].row in self.b and b[1].row in self.b):
            return False
        if self.codes_in_b:
            return not self.min_bases and self.window_bases is None and self.contigs == "any"
        # `before` and `after` are the two variants that face each other across the gap.
        if a[1].row < b[0].row:
            first, before, after, last = a + b
        elif a[0].row >= self.b.stop:
            first, before, after, last = b + a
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
            window is None or (first.contig == last.contig and distance <= window)
            for window, distance in (
                (self.window_bases, last.position - first.position),
                (self.window_ranks, last.rank - first.rank),
            )
        )

    @property
    def _skips_unplaced(self) -> bool:
        """Tell whether variants at position 0 must be skipped, since they may be too close."""
        return self.has_unplaced and bool(self.ld_width or self.min_bases)

    def spans(self, a: Loci, b: Loci) -> Spans:
        """Return the mask that gives each variant of `a` its partners, as offsets in `b`.

        Either may be any part of the scan's variants.
        """
        if self.is_one_to_one:
            return np.arange(len(a.row), dtype=np.int32)[:, None] + np.array([0, 0, 0, 1], np.int32)
        columns = ("position", "rank") if self._has_distances else ()
        sort_keys = by_slices(
            lambda part: [b.contig[part] << 40 | getattr(b, name)[part] for name in columns],
            len(b.row),
        )
        keys = dict(zip(columns, sort_keys, strict=True))
        spans: Spans = by_slices(
            lambda part: [self._spans_of_slice(a.part(part), b, keys)], len(a.row)
        )[0]
        return spans

    @property
    def _has_distances(self) -> bool:
        """Tell whether any of the rule's limits depends on where the variants lie."""
        has_window = self.window_bases is not None or self.window_ranks is not None
        return bool(has_window or self.ld_width or self.min_bases or self.contigs != "any")

    def _spans_of_slice(self, a: Loci, b: Loci, keys: dict[str, Ints]) -> Spans:
        """Work out `spans` for a slice of side a. `keys` sort b by contig and position, or rank."""
        if self.codes_in_b:
            a = a._replace(contig=np.take(self.codes_in_b, a.contig))
        start, stop = self._partner_range(a, b, keys)
        skip_start, skip_stop = (
            np.clip(end.astype(np.int32), start, stop) for end in self._skipped_range(a, b, keys)
        )
        # A gap at either end only shortens the range.
        start = np.where(skip_start == start, skip_stop, start)
        stop = np.where(skip_stop == stop, skip_start, stop)
        stop = np.maximum(start, stop)
        gap = np.clip(skip_start, start, stop), np.clip(skip_stop, start, stop)
        return np.stack([start, *gap, stop], 1, dtype=np.int32)

    def _partner_range(self, a: Loci, b: Loci, keys: dict[str, Ints]) -> tuple[Array, Array]:
        """Return, for each of `a`, the offsets in `b` between which its region and windows lie."""
        start, stop = (
            np.full(len(a.row), np.searchsorted(b.row, row), np.int32)
            for row in (self.b.start, self.b.stop)
        )
        window_bases = MAX_POSITION if self.contigs == "same" else self.window_bases
        for column, window in (("position", window_bases), ("rank", self.window_ranks)):
            if window is not None:
                low, high = _range_within(a, keys[column], column, window)
                start = np.maximum(start, low)
                stop = np.minimum(stop, high)
        if self._skips_unplaced:
            # They come first on their contig. `make_rules` sees to it that they are then at the
            # start of b, or else among the earlier variants that are skipped anyway.
            at_zero = a._replace(position=np.zeros_like(a.row))
            low, high = _range_within(at_zero, keys["position"], "position", 0)
            start = np.where((low <= start) & self._is_mapped(a), np.maximum(start, high), start)
        return start, np.where(_is_in_region(a.row, self.a), np.maximum(start, stop), start)

    def _skipped_range(self, a: Loci, b: Loci, keys: dict[str, Ints]) -> tuple[Ints, Ints]:
        """Return, for each of `a`, the offsets in `b` between which its partners are skipped.

        Every kind of skipped partner includes the variant itself, so together they are one range.
        """
        ranges = []
        if self.contigs == "other":
            ranges.append(_range_within(a, keys["position"], "position", MAX_POSITION))
        if self.min_bases:
            ranges.append(self._within_bases(a, keys, min(self.min_bases - 1, MAX_POSITION)))
        if not self.codes_in_b:
            if self.ld_width:
                ranges.append(self._within_ld_width(a, keys))
            if self.with_itself:
                itself = _count_below(b.row, a.row)
                ranges.append((itself, itself))
            else:
                record_start = _count_below(b.record, a.record)
                ranges.append((record_start, _count_below(b.record, a.record + 1)))
        if not ranges:
            return np.zeros_like(a.row), np.zeros_like(a.row)
        starts, stops = zip(*ranges, strict=True)
        start = reduce(np.minimum, starts)
        stop = reduce(np.maximum, stops)
        if not self.overlaps:
            return start, stop
        # Within the overlap, the pairs with earlier variants belong to those variants.
        overlap_start = np.searchsorted(b.row, max(self.a.start, self.b.start))
        is_on_both_sides = _is_in_region(a.row, self.b)
        return np.where(is_on_both_sides, np.minimum(start, overlap_start), start), stop

    def _within_bases(self, a: Loci, keys: dict[str, Ints], distance: Any) -> tuple[Ints, Ints]:
        """Return, for each of `a`, the range of side b that may lie within `distance` bases."""
        if self.has_unplaced:
            distance = np.where(a.position, distance, MAX_POSITION)
        return _range_within(a, keys["position"], "position", distance)

    def _within_ld_width(self, a: Loci, keys: dict[str, Ints]) -> tuple[Ints, Ints]:
        """Return, for each of `a`, the range of side b that `ld_width` and `ld_bases` skip."""
        is_mapped = self._is_mapped(a)
        may_be_anywhere = self.has_unplaced & is_mapped & (a.position == 0)
        width = np.where(may_be_anywhere, MAX_POSITION, min(self.ld_width, MAX_POSITION))
        start, stop = _range_within(a, keys["rank"], "rank", width)
        if self.ld_bases is None:
            return start, stop
        distance = np.where(is_mapped, min(self.ld_bases, MAX_POSITION), MAX_POSITION)
        low, high = self._within_bases(a, keys, distance)
        return np.maximum(start, low), np.minimum(stop, high)

    def _is_mapped(self, a: Loci) -> Flags:
        """Flag the variants that lie on a contig where distances are known."""
        return ~np.isin(a.contig, self.unmapped)


Rules = tuple[PairRule, ...]
"""All rules of a scan: one for each region pair of a list. Other scans may have several too."""


class Reach(NamedTuple):
    """A rule's mask over all of a scan's variants, for the variants of its side a."""

    first: int
    """The offset of side a's first variant among the scan's variants."""
    spans: Spans


def reaches(
    rules: Rules, loci: Loci, sections: Sequence[Offsets] | None = None, block_size: int = 1
) -> Iterator[Reach]:
    """Yield each rule's mask over all of `loci`.

    If there are `sections`, they are laid out one after another, and each begins a block.
    """
    section_loci = [loci] if sections is None else [*map(loci.part, sections)]
    padded_lengths = (-(-len(part.row) // block_size) * block_size for part in section_loci)
    section_starts = np.cumsum([0, *padded_lengths])
    for rule in rules:
        sides = []
        for section, rows in zip(rule.sections or (0, 0), (rule.a, rule.b), strict=True):
            part = section_loci[section]
            start, stop = (
                (0, len(part.row))
                if rule.is_one_to_one
                else part.row.searchsorted([rows.start, rows.stop])
            )
            sides.append((int(section_starts[section] + start), part.part(slice(start, stop))))
        (first_a, a), (first_b, b) = sides
        spans = rule.spans(a, b)
        if first_b:
            spans += first_b
        yield Reach(first_a, spans)


def _is_in_region(rows: Ints, region: range) -> Flags:
    """Flag those of `rows` that lie in a range of rows."""
    return (region.start <= rows) & (rows < region.stop)


def _range_within(a: Loci, keys: Ints, column: str, distance: Any) -> tuple[Ints, Ints]:
    """Return, for each of `a`, the range of `keys` on its contig within `distance` in `column`."""
    contig_key = a.contig << 40
    value = getattr(a, column)
    distance = min(distance, MAX_POSITION) if isinstance(distance, int) else distance
    return (
        _count_below(keys, contig_key | np.maximum(value - distance, 0)),
        _count_below(keys, (contig_key | np.minimum(value + distance, MAX_POSITION)) + 1),
    )


def _count_below(keys: Ints, values: Ints) -> Ints:
    """Count the sorted `keys` below each value. It beats `searchsorted` where values ascend."""
    counts = np.empty(len(values), np.int64)
    native.count_below(keys, values, counts)
    return counts


def count_pairs(spans: Spans) -> int:
    """Count the pairs that a mask holds."""

    def count_partners(part: slice) -> list[Array]:
        """Count the partners of each variant in a slice of the mask."""
        start, skip_start, skip_stop, stop = spans[part].T
        return [stop - start - (skip_stop - skip_start)]

    return int(by_slices(count_partners, len(spans))[0].sum(dtype=np.int64))


def make_grid(reached: Iterable[Reach], block_size: int) -> tuple[Grid, int]:
    """Return the grid of tiles that covers each rule's mask, and the number of pairs in all."""
    grid_rows = [np.empty((0, 4), np.int64)]
    pairs = 0
    for rule_number, (first, spans) in enumerate(reached):
        if not len(spans):
            continue
        pairs += count_pairs(spans)
        blocks = np.arange(first // block_size, -(-(first + len(spans)) // block_size))
        block_starts = np.maximum(blocks * block_size - first, 0)
        has_partners = spans[:, 0] < spans[:, 3]
        start = np.minimum.reduceat(np.where(has_partners, spans[:, 0], 2**31 - 1), block_starts)
        stop = np.maximum.reduceat(np.where(has_partners, spans[:, 3], 0), block_starts)
        stop_block = np.where(start < stop, -(-stop // block_size), 0)
        rule_numbers = np.full_like(blocks, rule_number)
        grid_rows.append(np.column_stack([rule_numbers, blocks, start // block_size, stop_block]))
    return Grid(np.concatenate(grid_rows)), pairs


def block_size_for(bits_per_variant: int, store_samples: int, variants: int) -> int:
    """Choose the number of variants in a block, so that a tile takes a core under a second."""
    if seams.block_size:
        return seams.block_size
    # The largest are a little faster, but take more to load, and leave a small scan few tiles.
    largest = 4096 if variants > 32_768 and store_samples <= 16_384 else 2048
    fitting = min(largest, max(256, 2**27 // bits_per_variant))
    return 1 << (fitting.bit_length() - 1)
