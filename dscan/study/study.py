"""What the user chose to scan, before any genotype is read."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from dscan.arrays import Flags, Ints, Places, pack
from dscan.genotypes.chromosomes import non_autosomes
from dscan.study.sets import Sets
from dscan.study.stores import Stores


def merged(ranges: Iterable[range]) -> list[range]:
    """The same rows in ranges that are in order and apart."""
    apart: list[range] = []
    for one in sorted(filter(None, ranges), key=lambda one: one.start):
        if apart and one.start <= apart[-1].stop:
            apart[-1] = range(apart[-1].start, max(apart[-1].stop, one.stop))
        else:
            apart.append(one)
    return apart


@dataclass(frozen=True, kw_only=True, eq=False)
class Study:
    stores: Stores
    further_paths: list[str]
    """Of each store after the first."""
    sides: list[tuple[range, range]]
    """The rows of a and of b, for each region pair."""
    regions: tuple[list[range], list[range]]
    """The rows that are chosen on side a and on side b. `sides` may span the gaps between them."""
    sets: Sets | None
    """If set, only these variants of the regions are chosen."""
    autosomes: int | None
    """How many the species has, if the user says."""
    region_pairs: list[dict[str, Any]] | None
    """If they came from a list: each one's regions, for the summary."""
    samples: Flags
    samples_removed: dict[str, int]
    not_in_list: Flags | None
    in_exclusions: Flags | None
    """For each row of the stores, if there is such a list of variants."""
    warnings: list[str]

    def narrowed(self, samples: Flags) -> "Study":
        """The same for some of the samples."""
        return replace(self, samples=self.samples & samples)

    def only(self, rows: Ints) -> "Study":
        """The same for some of the variants. The others count as not in the list."""
        unwanted = np.ones(self.stores.n_variants, np.bool_)
        unwanted[rows] = False if self.not_in_list is None else self.not_in_list[rows]
        if self.region_pairs or len(self.stores.readers) > 1:
            return replace(self, not_in_list=unwanted)
        ends = int(rows.min()), int(rows.max()) + 1
        a, b = (
            merged(range(max(one.start, ends[0]), min(one.stop, ends[1])) for one in own)
            for own in self.regions
        )
        return replace(self, not_in_list=unwanted, regions=(a, b))

    def whole(self, samples: Flags) -> "Study":
        """Of all the first store's variants, but for those that are excluded."""
        span = self.stores.span(0)
        everything: dict[str, Any] = dict.fromkeys(("sets", "region_pairs", "not_in_list"))
        return replace(
            self, samples=samples, sides=[(span, span)], regions=([span], [span]), **everything
        )

    @property
    def fingerprint(self) -> str:
        """Of the variants that regions and lists chose."""
        total = hashlib.sha256(repr((bool(self.region_pairs), self.sides)).encode())
        if not self.region_pairs and max(map(len, self.regions)) > 1:
            total.update(repr(self.regions).encode())
        for array in (*self.sets.members, *(self.sets.pairs or ())) if self.sets else ():
            total.update(array.tobytes())
        for flags in (self.not_in_list, self.in_exclusions):
            total.update(b"-" if flags is None else pack(flags).tobytes())
        return total.hexdigest()

    def counted(self, rank_reach: float) -> tuple[range, ...]:
        """The rows to count, in order. Ranks matter between variants up to so many bases apart."""
        stores, sets = self.stores, self.sets
        ranges = sets.ranges(stores.n_samples) if sets else [*self.regions[0], *self.regions[1]]
        neighbours = self.sides if self.region_pairs else pairwise(merged(ranges))
        for pair in neighbours if rank_reach else ():
            first, last = sorted(pair, key=lambda side: side.start)
            # Variants between two regions are not paired, but they set their ranks apart.
            if first and last and (contig := stores.contig[last.start]) == stores.contig[first[-1]]:
                gap = stores.position[last.start] - stores.position[first[-1]]
                if not sets or gap <= rank_reach or stores.is_unmapped[contig]:
                    ranges.append(range(first.start, last.start))
        return tuple(merged(ranges))

    def sections(self, rows: Ints) -> list[Places] | None:
        return self.sets.sections(rows) if self.sets else None

    @cached_property
    def non_autosomes(self) -> dict[str, str]:
        return non_autosomes(self.stores.contigs, self.autosomes)

    @property
    def is_autosome(self) -> Flags:
        """Of each contig."""
        return np.array([name not in self.non_autosomes for name in self.stores.contigs])

    def holds(self, rows: Ints, sides: tuple[int, ...] = (0, 1)) -> Flags:
        """Which of ascending `rows` lie in a region, on either or only one side."""
        if self.sets:
            return np.asarray(np.any([self.sets.members[side][rows] for side in sides], axis=0))
        inside = np.zeros(len(rows), np.bool_)
        for region in {region for side in sides for region in self.regions[side]}:
            inside[slice(*np.searchsorted(rows, [region.start, region.stop]))] = True
        return inside

    def describe_samples(self, used: int, **also_removed: int) -> dict[str, Any]:
        removed = self.samples_removed | also_removed
        return {"total": self.stores.n_samples, "used": used, "removed": removed}
