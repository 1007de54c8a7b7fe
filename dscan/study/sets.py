"""Sets of variants, and lists of variant pairs.

Their variants lie anywhere in a store. So a scan lays them out in *sections*, each with blocks of
its own, and a rule pairs two sections.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from dscan.arrays import Flags, Ints, Places
from dscan.genotypes.store.layout import plane_chunk
from dscan.messages.display import counted, listing
from dscan.messages.errors import InputError
from dscan.options import ScanOptions, flag_of
from dscan.study.stores import Stores
from dscan.tables.variant_pairs import read_variant_pairs

BOTH, ONLY_A, ONLY_B = range(3)
"""The sections of two sets. A list has four: the ends of its pairs within contigs, and across."""

_BLOCK = 2048


@dataclass(frozen=True, eq=False)
class Sets:
    members: tuple[Flags, Flags]
    """For each side, a flag for each row of the stores."""
    named: Flags
    """Those that the user has named."""
    pairs: tuple[Ints, Ints] | None = None
    """Of a list: the [pair, a or b] rows of those within contigs, and of those across."""

    def sections(self, rows: Ints) -> list[Places]:
        """As places among ascending `rows`."""
        if self.pairs is None:
            a, b = (flags[rows] for flags in self.members)
            return [np.flatnonzero(flags) for flags in (a & b, a & ~b, b & ~a)]
        whole = (own[np.isin(own, rows).all(axis=1)] for own in self.pairs)
        return [ends for own in whole for ends in rows.searchsorted(own).T]

    def ranges(self, samples: int) -> list[range]:
        """Few that hold all members. A chunk is read whole anyway, so small gaps are bridged."""
        rows = np.flatnonzero(self.members[0] | self.members[1])
        parts = np.split(rows, 1 + np.flatnonzero(np.diff(rows) > plane_chunk(samples)))
        return [range(int(part[0]), int(part[-1]) + 1) for part in parts]


def choose_sets(
    stores: Stores, options: ScanOptions, regions: Sequence[list[range]], warnings: list[str]
) -> Sets | None:
    """`regions` are those of each side. It adds to `warnings`."""
    if not (options.set_a or options.variant_pairs):
        return None
    members, named = (
        np.zeros((2, stores.n_variants), np.bool_),
        np.zeros(stores.n_variants, np.bool_),
    )
    for side, own in enumerate(regions):
        for region in own:
            members[side, region.start : region.stop] = True
    if options.variant_pairs:
        return _from_list(stores, Path(options.variant_pairs), members, warnings)
    for side, name in enumerate(("set_a", "set_b")):
        if text := getattr(options, name):
            listed = stores.named(text)
            members[side] &= listed.chosen
            named |= listed.chosen
            _note_absent(flag_of(name), listed.absent, members[side].any(), warnings)
    if (kb := getattr(options, "window_kb", None)) is not None:
        members[1] &= _within_reach(
            stores, np.flatnonzero(members[0]), math.ceil(min(kb, 1e9) * 1000)
        )
    return Sets((members[0], members[1]), named)


def _note_absent(source: str, absent: Sequence[str], has_any: bool, warnings: list[str]) -> None:
    lacks = (
        f"The genotypes lack {counted(len(absent), 'variant')} of {source}: {listing(absent, 10)}. "
        * bool(absent)
    )
    if not has_any:
        raise InputError(
            f"{lacks}{source} leaves nothing to pair. Give a file that exists, or IDs, CHR:POS or "
            "CHR:START-END of the genotypes' own build, within any --region."
        )
    warnings += [lacks.strip()] * bool(absent)


def _within_reach(stores: Stores, rows: Ints, reach: int) -> Flags:
    """The variants that may lie so near to one of `rows`."""
    keys = stores.chromosome(np.arange(stores.n_variants)).astype(np.int64) << 42 | stores.position
    ours = np.sort(keys[rows])
    near: Flags = ours.searchsorted(keys + reach, "right") > ours.searchsorted(keys - reach)
    return near


def _from_list(stores: Stores, path: Path, allowed: Flags, warnings: list[str]) -> Sets:
    listed = read_variant_pairs(path, lambda names: set(stores.find_variants(names)))
    known = stores.find_variants({name for pair in listed for name in pair})
    found, absent = list[tuple[int, int]](), dict[str, None]()
    for names in listed:
        a, b = (
            [row for rows in known.get(name, ()) for row in rows if own[row]]
            for name, own in zip(names, allowed, strict=True)
        )
        absent |= {name: None for name, rows in zip(names, (a, b), strict=True) if not rows}
        found += product(a, b)
    pairs = np.array(found, np.int64).reshape(-1, 2)
    rows, places = np.unique(pairs, return_inverse=True)
    records = stores.records(rows)[places.reshape(-1, 2)] if len(rows) else pairs
    firsts = np.unique(np.sort(pairs), axis=0, return_index=True)[1]
    pairs = pairs[firsts[records[firsts, 0] != records[firsts, 1]]]
    _note_absent(path.name, [*absent], bool(len(pairs)), warnings)
    if spare := len(found) - len(pairs):
        warnings.append(
            f"{path.name} has {counted(spare, 'pair')} that come twice, or are of one record."
        )
    # In squares of the genome, so that a block's variants lie in few chunks on either side.
    stripe = pairs[:, 0].argsort(kind="stable").argsort() // max(1, math.isqrt(len(pairs) * _BLOCK))
    pairs = pairs[np.lexsort([pairs[:, 0], pairs[:, 1], stripe])]
    members = np.zeros_like(allowed)
    members[0, pairs[:, 0]] = members[1, pairs[:, 1]] = True
    is_across = np.not_equal(*stores.chromosome(pairs).T)
    return Sets(
        (members[0], members[1]), members[0] | members[1], (pairs[~is_across], pairs[is_across])
    )
