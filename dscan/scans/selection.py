"""Which variants a scan uses, and why it leaves out the others."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dscan.errors import InputError
from dscan.options import ScanOptions
from dscan.options.regions import Region
from dscan.scans.census import Census
from dscan.scans.pairs import Loci, PairRule, Spans
from dscan.store.reader import StoreReader

Flags = NDArray[np.bool_]


class Status(IntEnum):
    """The first two are the variants that blocks are made of, and that pairs are counted among."""

    USED = 0
    MARGINAL = 1
    OUTSIDE_REGIONS = 2
    NONAUTOSOMAL = 3
    NOT_VARYING = 4
    MAF = 5


class Scope:
    """A scan's two sides, as ranges of the store's variants."""

    def __init__(self, store: StoreReader, options: ScanOptions, ranks_matter: bool) -> None:
        self.a = (
            store.find(Region.parse(options.region)) if options.region else range(store.n_variants)
        )
        self.b = store.find(Region.parse(options.region_b)) if options.region_b else self.a
        first, last = sorted([self.a, self.b], key=lambda side: side.start)
        # Variants between two regions are not paired, but they set the two regions' ranks apart.
        joined = first.stop >= last.start or (
            ranks_matter and store.contig[first.start] == store.contig[last.start]
        )
        self.counted = (
            (range(first.start, max(first.stop, last.stop)),) if joined else (first, last)
        )

    def holds(self, rows: NDArray[np.int64]) -> Flags:
        return ((self.a.start <= rows) & (rows < self.a.stop)) | (
            (self.b.start <= rows) & (rows < self.b.stop)
        )


class Selection:
    """The counted variants, as filters take them away."""

    def __init__(
        self, store: StoreReader, scope: Scope, census: Census, sizes: Mapping[str, int]
    ) -> None:
        self._store, self.rows = store, census.rows
        self._last: tuple[PairRule, Flags, Spans] | None = None
        self._inside = scope.holds(census.rows)
        self._reason = np.full(len(census.rows), Status.USED, np.int8)
        self.genotypes: NDArray[np.int32] = np.sum(
            [census.genotypes(group, size) for group, size in sizes.items()], axis=0, dtype=np.int32
        )
        alleles = 2 * self.genotypes.sum(axis=0) - census.counts["haploid"]
        alt = self.genotypes[1] + 2 * self.genotypes[2] - census.counts["haploid_alt"]
        self.minor_count = np.minimum(alt, alleles - alt)
        self.maf = self.minor_count / np.maximum(alleles, 1)

    @property
    def listed(self) -> Flags:
        """The variants that are paired."""
        return self._inside & (self._reason <= Status.MARGINAL)

    @property
    def one_genotype(self) -> Flags:
        same: Flags = np.count_nonzero(self.genotypes, axis=0) < 2
        return same

    def mark(self, status: Status, variants: Flags) -> None:
        """Give `status` to those of `variants` that have no other yet."""
        self._reason[variants & (self._reason == Status.USED)] = status

    def status(self) -> NDArray[np.int8]:
        return np.where(self._inside, self._reason, Status.OUTSIDE_REGIONS).astype(np.int8)

    def ranks(self, also: Flags | bool = True) -> NDArray[np.int64]:
        return np.cumsum((self._reason <= Status.MARGINAL) & also, dtype=np.int64) - 1

    def loci(self, also: Flags | bool = True) -> Loci:
        """The listed variants, or what they would be if a filter left only `also`."""
        chosen = self.listed & also
        rows = self.rows[chosen]
        contig, position = self._store.contig[rows], self._store.position[rows]
        return Loci(rows, contig.astype(np.int64), position, self.ranks(also)[chosen])

    def spans(self, rule: PairRule, also: Flags | bool = True) -> Spans:
        """The partners of each of `loci(also)` among them all."""
        chosen = (self._reason <= Status.MARGINAL) & also
        # A design asks for the same again and again, which takes seconds for millions of variants.
        if not (self._last and self._last[0] == rule and np.array_equal(self._last[1], chosen)):
            self._last, loci = None, self.loci(also)
            self._last = rule, chosen, rule.spans(loci, loci)
        return self._last[2]

    def summary(self) -> dict[str, Any]:
        counts = np.bincount(self.status(), minlength=len(Status))
        counts[Status.OUTSIDE_REGIONS] += self._store.n_variants - len(self.rows)
        removed = {s.name.lower(): int(counts[s]) for s in Status if s > Status.MARGINAL}
        return {"total": self._store.n_variants, "used": int(self.listed.sum()), "removed": removed}

    def no_pairs(self) -> InputError:
        """The error for filters that leave nothing to pair."""
        summary = self.summary()
        removed = summary["removed"]
        causes = [
            (removed["nonautosomal"], "are on X, Y or MT (see --keep-nonautosomal)"),
            (removed["not_varying"], "do not vary among the samples"),
            (removed["maf"], "are below --maf"),
            (removed["outside_regions"], "lie outside the regions"),
        ]
        return InputError(
            f"No pair is left to test. Of {summary['total']:,} variants, "
            + "".join(f"{count:,} {why}, " for count, why in causes if count)
            + f"{summary['used']:,} can be used. Give more variants, or relax the options."
        )
