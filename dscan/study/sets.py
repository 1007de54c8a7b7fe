"""Sets of variants, and lists of variant pairs.

Their variants lie anywhere in a store. So a scan lays them out in *sections*, each with blocks of
its own, and a rule pairs two sections.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dscan.arrays import Flags, Ints, Offsets
from dscan.genotypes.store.layout import plane_chunk
from dscan.messages.display import counted, listing
from dscan.messages.errors import InputError
from dscan.options import ScanOptions, flag_of
from dscan.study.stores import Stores
from dscan.study.variant_search import VariantSearch, absent_names
from dscan.tables.variant_lists import read_variant_pairs

BOTH, ONLY_A, ONLY_B = range(3)
"""The sections of two sets. A list has four: the ends of its pairs within contigs, and across."""

_TYPICAL_BLOCK_SIZE = 2048


@dataclass(frozen=True, eq=False)
class Sets:
    """The variants that --set-a and --set-b, or --variant-pairs, choose on each side."""

    members: tuple[Flags, Flags]
    """For each side, a flag for each row of the stores."""
    named: Flags
    """For each row of the stores, whether the user has named it."""
    pairs: tuple[Ints, Ints] | None = None
    """For a list: the rows [pair, a or b] of the pairs within contigs, and of those across."""

    def sections(self, rows: Ints) -> list[Offsets]:
        """Return the variants of each section, as offsets among ascending `rows`."""
        if self.pairs is None:
            a, b = (flags[rows] for flags in self.members)
            return [np.flatnonzero(flags) for flags in (a & b, a & ~b, b & ~a)]
        sections: list[Offsets] = []
        for pairs in self.pairs:
            has_both_ends = np.isin(pairs, rows).all(axis=1)
            sections.extend(rows.searchsorted(pairs[has_both_ends]).T)
        return sections

    def ranges(self, samples: int) -> list[range]:
        """Return a few ranges of rows that hold the members of both sides.

        A chunk of the store is read whole anyway, so gaps smaller than a chunk are bridged.
        """
        rows = np.flatnonzero(self.members[0] | self.members[1])
        parts = np.split(rows, 1 + np.flatnonzero(np.diff(rows) > plane_chunk(samples)))
        return [range(int(part[0]), int(part[-1]) + 1) for part in parts]


def choose_sets(
    stores: Stores, options: ScanOptions, regions: Sequence[list[range]], warnings: list[str]
) -> Sets | None:
    """Read --set-a and --set-b, or --variant-pairs, within each side's `regions`.

    Return None without those options. Names that match no variant are added to `warnings`.
    """
    if not (options.set_a or options.variant_pairs):
        return None
    members = np.zeros((2, stores.n_variants), np.bool_)
    for side, regions_of_side in enumerate(regions):
        for region in regions_of_side:
            members[side, region.start : region.stop] = True
    if options.variant_pairs:
        return _sets_from_pair_list(stores, options.variant_pairs, members, warnings)
    named = np.zeros(stores.n_variants, np.bool_)
    for side, option in enumerate(("set_a", "set_b")):
        if text := getattr(options, option):
            listed = stores.named(text)
            members[side] &= listed.chosen
            named |= listed.chosen
            _report_absent(flag_of(option), listed.absent, members[side].any(), warnings)
    window_kb = getattr(options, "window_kb", None)
    if window_kb is not None:
        distance = math.ceil(min(window_kb, 1e9) * 1000)
        members[1] &= _flag_nearby(stores, np.flatnonzero(members[0]), distance)
    return Sets((members[0], members[1]), named)


def _report_absent(source: str, absent: Sequence[str], has_any: bool, warnings: list[str]) -> None:
    """Warn of the names in `source` that match no variant, and raise if nothing is left to pair."""
    finding = ""
    if absent:
        variants = counted(len(absent), "variant")
        finding = f"The genotypes lack {variants} of {source}: {listing(absent, 10)}. "
    if not has_any:
        raise InputError(
            f"{finding}{source} leaves nothing to pair. Give a file that exists, or IDs, CHR:POS "
            "or CHR:START-END of the genotypes' own build, within any --region."
        )
    if finding:
        warnings.append(finding.strip())


def _flag_nearby(stores: Stores, rows: Ints, distance: int) -> Flags:
    """Flag each variant that lies within `distance` bases of any of `rows`."""
    keys = stores.chromosome(np.arange(stores.n_variants)).astype(np.int64) << 42 | stores.position
    centres = np.sort(keys[rows])
    first = centres.searchsorted(keys - distance)
    is_near: Flags = centres.searchsorted(keys + distance, "right") > first
    return is_near


def _sets_from_pair_list(stores: Stores, source: str, allowed: Flags, warnings: list[str]) -> Sets:
    """Read --variant-pairs, keeping the variants that are `allowed` [side, row]."""
    name = Path(source).name
    listed, absent = _read_pair_rows(stores, source, allowed)
    pairs = _drop_repeated_pairs(stores, listed)
    _report_absent(name, absent, bool(len(pairs)), warnings)
    if dropped := len(listed) - len(pairs):
        warnings.append(
            f"{name} has {counted(dropped, 'pair')} that come twice, or are of one record."
        )
    pairs = _sort_into_stripes(pairs)
    members = np.zeros_like(allowed)
    members[0, pairs[:, 0]] = True
    members[1, pairs[:, 1]] = True
    is_across = np.not_equal(*stores.chromosome(pairs).T)
    return Sets(
        (members[0], members[1]), members[0] | members[1], (pairs[~is_across], pairs[is_across])
    )


def _read_pair_rows(stores: Stores, source: str, allowed: Flags) -> tuple[Ints, list[str]]:
    """Return the rows [pair, a or b] of a list of pairs, and the names that match no variant."""
    search = VariantSearch(stores.readers)
    absent: list[str] = []
    sides = []
    for entries, is_allowed in zip(read_variant_pairs(source, search.known), allowed, strict=True):
        offsets, starts, stops = search.spans(entries)
        order = offsets.argsort(kind="stable")
        spans, rows = _expand(starts[order], stops[order])
        offsets = offsets[order][spans][is_allowed[rows]]
        absent += absent_names(entries, offsets)
        sides.append((offsets, rows[is_allowed[rows]]))
    (lines_a, rows_a), (lines_b, rows_b) = sides
    # A name may stand for several variants, each of which is paired with each of the other side.
    a, b = _expand(lines_b.searchsorted(lines_a), lines_b.searchsorted(lines_a, "right"))
    return np.column_stack([rows_a[a], rows_b[b]]), [*dict.fromkeys(absent)]


def _expand(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Return, for each member of each of these ranges, the range's offset and the member."""
    offsets = np.repeat(np.arange(len(starts)), stops - starts)
    return offsets, np.arange(len(offsets)) + (stops - (stops - starts).cumsum())[offsets]


def _drop_repeated_pairs(stores: Stores, pairs: Ints) -> Ints:
    """Keep each pair of rows once, in whichever order, and drop those within one VCF record."""
    rows, offsets = np.unique(pairs, return_inverse=True)
    records = stores.records(rows)[offsets.reshape(-1, 2)] if len(rows) else pairs
    distinct = np.unique(np.sort(pairs), axis=0, return_index=True)[1]
    kept: Ints = pairs[distinct[records[distinct, 0] != records[distinct, 1]]]
    return kept


def _sort_into_stripes(pairs: Ints) -> Ints:
    """Order pairs so that a block of them lies in few chunks of the store on either side.

    The pairs are cut into stripes by their first variant, and sorted by the second within each.
    """
    stripe_length = max(1, math.isqrt(len(pairs) * _TYPICAL_BLOCK_SIZE))
    stripe = pairs[:, 0].argsort(kind="stable").argsort() // stripe_length
    return pairs[np.lexsort([pairs[:, 0], pairs[:, 1], stripe])]
