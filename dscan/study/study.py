"""What the user chose to scan, before any genotype is read."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from dscan.arrays import Flags, Ints, Offsets, pack
from dscan.genotypes.chromosomes import non_autosomes
from dscan.results.records import RegionPairSummary, SampleCounts
from dscan.study.sets import Sets
from dscan.study.stores import Stores


def merge_ranges(ranges: Iterable[range]) -> list[range]:
    """Sort ranges of rows, and join those that touch or overlap."""
    joined: list[range] = []
    for rows in sorted(filter(None, ranges), key=lambda rows: rows.start):
        if joined and rows.start <= joined[-1].stop:
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, rows.stop))
        else:
            joined.append(rows)
    return joined


@dataclass(frozen=True, kw_only=True, eq=False)
class Study:
    """The stores of a job, and the samples, regions and variants that are chosen in them."""

    stores: Stores
    further_paths: list[str]
    """The path of each store after the first."""
    sides: list[tuple[range, range]]
    """The rows of a and of b, for each region pair."""
    regions: tuple[list[range], list[range]]
    """The rows that are chosen on side a and on side b. `sides` may span the gaps between them."""
    sets: Sets | None
    """If set, only these variants of the regions are chosen."""
    autosomes: int | None
    """The number of autosomes that the species has, if the user gives it."""
    region_pairs: list[RegionPairSummary] | None
    """The regions of each pair in --pairs, for the summary."""
    samples: Flags
    """For each sample of the first store, whether it is chosen."""
    samples_removed: dict[str, int]
    """The number of samples that are left out for each reason."""
    not_in_list: Flags | None
    """For each row of the stores, whether --variants omits it. None without that option."""
    in_exclusions: Flags | None
    """For each row of the stores, whether --exclude-variants names it."""
    warnings: list[str]

    def narrowed(self, samples: Flags) -> "Study":
        """Return a copy of the study that keeps only those of its samples that are flagged."""
        return replace(self, samples=self.samples & samples)

    def only(self, rows: Ints) -> "Study":
        """Return a copy of the study in which all variants but `rows` count as not in the list."""
        not_in_list = np.ones(self.stores.n_variants, np.bool_)
        not_in_list[rows] = False if self.not_in_list is None else self.not_in_list[rows]
        if self.region_pairs or len(self.stores.readers) > 1:
            return replace(self, not_in_list=not_in_list)
        start = int(rows.min())
        stop = int(rows.max()) + 1
        a, b = (
            merge_ranges(
                range(max(region.start, start), min(region.stop, stop)) for region in regions
            )
            for regions in self.regions
        )
        return replace(self, not_in_list=not_in_list, regions=(a, b))

    def whole(self, samples: Flags) -> "Study":
        """Return a study of `samples` and all the first store's variants but the excluded ones."""
        rows = self.stores.span(0)
        return replace(
            self,
            samples=samples,
            sides=[(rows, rows)],
            regions=([rows], [rows]),
            sets=None,
            region_pairs=None,
            not_in_list=None,
        )

    @property
    def fingerprint(self) -> str:
        """Return a digest of the variants that the regions, sets and lists choose."""
        digest = hashlib.sha256(repr((bool(self.region_pairs), self.sides)).encode())
        if not self.region_pairs and max(map(len, self.regions)) > 1:
            digest.update(repr(self.regions).encode())
        if self.sets:
            for array in (*self.sets.members, *(self.sets.pairs or ())):
                digest.update(array.tobytes())
        for flags in (self.not_in_list, self.in_exclusions):
            digest.update(b"-" if flags is None else pack(flags).tobytes())
        return digest.hexdigest()

    def rows_to_count(self, rank_distance: float) -> tuple[range, ...]:
        """Return the ascending ranges of rows whose calls must be counted before filtering.

        Variants between two regions are not paired, but they set the regions' ranks apart. So they
        are counted too if ranks matter, which they do up to `rank_distance` bases apart.
        """
        stores = self.stores
        sets = self.sets
        ranges = sets.ranges(stores.n_samples) if sets else [*self.regions[0], *self.regions[1]]
        if not rank_distance:
            return tuple(merge_ranges(ranges))
        neighbours = self.sides if self.region_pairs else pairwise(merge_ranges(ranges))
        for pair in neighbours:
            earlier, later = sorted(pair, key=lambda side: side.start)
            if not earlier or not later:
                continue
            contig = stores.contig[later.start]
            if contig != stores.contig[earlier[-1]]:
                continue
            gap = stores.position[later.start] - stores.position[earlier[-1]]
            if not sets or gap <= rank_distance or stores.is_unmapped[contig]:
                ranges.append(range(earlier.start, later.start))
        return tuple(merge_ranges(ranges))

    def sections(self, rows: Ints) -> list[Offsets] | None:
        """Return the offsets among `rows` of each section's variants; None without sets."""
        return self.sets.sections(rows) if self.sets else None

    @cached_property
    def non_autosomes(self) -> dict[str, str]:
        """Map the name of each sex chromosome or organelle to its kind, such as X."""
        return non_autosomes(self.stores.contigs, self.autosomes)

    @property
    def is_autosome(self) -> Flags:
        """Flag each contig that is an autosome."""
        return np.array([name not in self.non_autosomes for name in self.stores.contigs])

    def holds(self, rows: Ints, sides: tuple[int, ...] = (0, 1)) -> Flags:
        """Flag those of ascending `rows` that are chosen on any of `sides` (0 is a, 1 is b)."""
        if self.sets:
            return np.asarray(np.any([self.sets.members[side][rows] for side in sides], axis=0))
        inside = np.zeros(len(rows), np.bool_)
        for region in {region for side in sides for region in self.regions[side]}:
            inside[slice(*np.searchsorted(rows, [region.start, region.stop]))] = True
        return inside

    def describe_samples(self, used: int, **also_removed: int) -> SampleCounts:
        """Summarise how many samples there are, are used, and are removed for each reason."""
        removed = self.samples_removed | also_removed
        return SampleCounts(total=self.stores.n_samples, used=used, removed=removed)
