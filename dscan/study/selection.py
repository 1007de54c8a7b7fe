"""Which variants a scan uses, and why it leaves out the others."""

from collections.abc import Mapping
from dataclasses import replace
from enum import IntEnum
from functools import cached_property, reduce
from itertools import starmap
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Array, Bits, Columns, Counts, Flags, Ints
from dscan.genotypes.calls import bare_contig
from dscan.genotypes.chromosomes import doubtful_contig
from dscan.machine.threads import by_slices
from dscan.messages.display import listing
from dscan.messages.errors import InputError
from dscan.options import DataOptions
from dscan.results.records import ContigExtent, SideExtents, StudySummary, UsageCounts
from dscan.results.summary import REMOVED
from dscan.study.pairs import Loci, Reach, Rules, count_pairs, reaches
from dscan.study.study import Study

_MOST_NAMES_SHOWN = 10

SummaryT = TypeVar("SummaryT", bound=StudySummary)


class NoPairs(InputError):
    """The options leave no pair of variants."""


class Status(IntEnum):
    """Whether a variant is paired (`USED` or `MARGINAL`), or else why it is left out."""

    USED = 0
    MARGINAL = 1
    OUTSIDE_REGIONS = 2
    NOT_IN_LIST = 3
    EXCLUDED = 4
    NONAUTOSOMAL = 5
    NOT_VARYING = 6
    MISSING_RATE = 7
    HWE = 8
    MAF = 9
    MAC = 10
    UNPLACED = 11


def is_paired(status: Array) -> Flags:
    """Tell for each variant's `Status` whether the variant is in the blocks that are paired."""
    return status <= Status.MARGINAL


class VariantCounts(NamedTuple):
    """Counts of calls for some variants of a store, among the samples of a scan."""

    rows: Ints
    counts: Columns
    """`het`, `hom_alt` and `missing` with each group's name after them, such as `het_case`;
    `haploid`, `haploid_alt` and `phased` for all groups together; and `hwe_p`."""
    diploid: Bits
    haploid: Bits
    """The samples with at least one diploid call, and those with at least one haploid call."""

    def genotypes(self, group: str, size: int) -> Counts:
        """Return the counts [genotype, variant] for a group of `size` samples."""
        het, hom_alt, missing = (
            self.counts[f"{plane}_{group}"] for plane in ("het", "hom_alt", "missing")
        )
        return np.stack([size - het - hom_alt - missing, het, hom_alt])


def _total_genotypes(counts: VariantCounts, group_sizes: Mapping[str, int]) -> Counts:
    """Add up the counts [genotype, variant] of all groups of samples."""
    return reduce(np.add, starmap(counts.genotypes, group_sizes.items()))


def _run_starts(codes: Array) -> Ints:
    """Return the offset at which each run of equal codes begins."""
    return np.flatnonzero(np.append(True, codes[1:] != codes[:-1])[: len(codes)])


class _PairCount(NamedTuple):
    """The last count of pairs, with the rules and the ranked variants that it was made for."""

    rules: Rules
    is_ranked: Flags
    pairs: int


class Selection:
    """The variants whose calls were counted, with the `Status` that the filters give each.

    Arrays have a value for each of `rows`. A method that takes `also` answers as if one more filter
    had left only those variants.
    """

    def __init__(self, study: Study, counted: VariantCounts, groups: Mapping[str, Flags]) -> None:
        self.study = study
        self.rows = counted.rows
        self.call_counts = counted
        self.groups = groups
        self._stores = study.stores
        self._group_sizes = {name: int(members.sum()) for name, members in groups.items()}
        self._is_chosen = study.holds(self.rows)
        self._filter_status = np.full(len(self.rows), Status.USED, np.int8)
        self._last_count: _PairCount | None = None
        self._last_reaches: list[Reach] = []
        self._last_loci: tuple[Flags, Loci] | None = None
        self.is_autosomal = study.is_autosome[self._stores.contig[self.rows]]
        self.has_single_genotype, self.minor_count, self.maf, *columns = by_slices(
            self._variant_statistics, len(self.rows)
        )
        self.columns: Columns = dict(
            zip(("frequency", "missing_rate", "hwe_p"), columns, strict=True)
        )
        if study.not_in_list is not None:
            self.mark(Status.NOT_IN_LIST, study.not_in_list[self.rows])
        if study.in_exclusions is not None:
            self.mark(Status.EXCLUDED, study.in_exclusions[self.rows])

    def _variant_statistics(self, part: slice) -> list[Array]:
        """Compute what the filters judge, for a slice of the variants.

        The arrays are: whether all calls are one genotype, the minor allele count, the minor allele
        frequency, the ALT frequency, the missing rate, and the Hardy-Weinberg p-value.
        """
        counts = {name: column[part] for name, column in self.call_counts.counts.items()}
        samples = sum(self._group_sizes.values())
        hom_ref, het, hom_alt = _total_genotypes(
            self.call_counts._replace(counts=counts), self._group_sizes
        )
        called = hom_ref + het + hom_alt
        alleles = np.maximum(2 * called - counts["haploid"], 1)
        alt = het + 2 * hom_alt - counts["haploid_alt"]
        minor = np.minimum(alt, alleles - alt)
        return [
            np.maximum(np.maximum(hom_ref, het), hom_alt) == called,
            minor,
            minor / alleles,
            np.where(called, alt / alleles, np.nan),
            (samples - called) / samples,
            np.where(self.is_autosomal[part], counts["hwe_p"], np.nan),
        ]

    @cached_property
    def genotypes(self) -> Counts:
        """Return the counts [genotype, variant] over all groups of samples."""
        return _total_genotypes(self.call_counts, self._group_sizes)

    def apply_filters(self, options: DataOptions, is_monomorphic: Flags | None = None) -> None:
        """Leave out the variants that fail a filter of `options`.

        `is_monomorphic` says which do not vary; by default, those with one genotype.
        """
        self.mark(
            Status.NOT_VARYING,
            self.has_single_genotype if is_monomorphic is None else is_monomorphic,
        )
        if options.max_missing_rate is not None:
            self.mark(Status.MISSING_RATE, self.columns["missing_rate"] > options.max_missing_rate)
        if options.hwe:
            self.mark(Status.HWE, self.columns["hwe_p"] < options.hwe)
        if options.maf:
            self.mark(Status.MAF, self.maf < options.maf)
        if options.min_mac:
            self.mark(Status.MAC, self.minor_count < options.min_mac)

    def leave_out_non_autosomes(self) -> str | None:
        """Leave out sex chromosomes and organelles, and return a note that names them, if any."""
        study = self.study
        contigs = self._stores.contigs
        codes = self._stores.contig[self.rows][self.paired]
        present = [contigs[code] for code in np.unique(codes[_run_starts(codes)])]
        self.mark(Status.NONAUTOSOMAL, ~self.is_autosomal)
        last = None if study.autosomes else doubtful_contig(contigs)
        if last and last in present:
            raise InputError(
                f"The chromosomes are numbered up to {last}, which may be an autosome or PLINK's "
                "number for X, Y or MT. Say how many autosomes the species has with --autosomes "
                "N, such as 26 for sheep, 29 for cattle, 31 for horses or 38 for dogs."
            )
        kinds = {name: study.non_autosomes[name] for name in present if name in study.non_autosomes}
        if not kinds:
            return None
        labels = [
            name if bare_contig(name) == kind.lower() else f"{name} ({kind})"
            for name, kind in kinds.items()
        ]
        note = f"left out: {listing(labels)}"
        if not study.autosomes and any(bare_contig(name).isdecimal() for name in kinds):
            note += (
                ". These are PLINK's numbers for people: for another species, give --autosomes N"
            )
        return note

    def leave_out_unplaced(self, rules: Rules) -> None:
        """Leave out variants of unknown position that can be in no pair, as `rules` need one."""
        rule = rules[0]
        stores = self._stores
        if rule.window_bases is not None or rule.window_ranks is not None:
            self.mark(Status.UNPLACED, stores.is_unplaced(self.rows))
        elif rule.min_bases:
            self.mark(Status.UNPLACED, stores.is_contig_0[stores.contig[self.rows]])

    def count_unplaced(self) -> int:
        """Count the variants of unknown position that are paired, or are left out for that."""
        considered = self.paired | (self._is_chosen & (self._filter_status == Status.UNPLACED))
        return int(np.count_nonzero(considered & self._stores.is_unplaced(self.rows)))

    @cached_property
    def records(self) -> Ints:
        """Return, for each variant, the row of the first ALT of its VCF record."""
        return self._stores.records(self.rows)

    @property
    def paired(self) -> Flags:
        """Flag the variants that are paired: those in the regions or sets that pass the filters."""
        return self._is_chosen & is_paired(self._filter_status)

    def mark(self, status: Status, variants: Flags) -> None:
        """Give `status` to those of the flagged `variants` that are still `USED`."""
        self._filter_status[variants & (self._filter_status == Status.USED)] = status

    def status(self) -> NDArray[np.int8]:
        """Return each variant's `Status`."""
        status = np.where(self._is_chosen, self._filter_status, Status.OUTSIDE_REGIONS)
        return status.astype(np.int8)

    def _is_ranked(self, also: Flags | bool) -> Flags:
        """Flag the variants that pass the filters and `also`, even outside the regions."""
        return is_paired(self._filter_status) & also

    def ranks(self, also: Flags | bool = True) -> Ints:
        """Return each variant's rank: its number among the variants that pass the filters."""
        return np.cumsum(self._is_ranked(also), dtype=np.int64) - 1

    def loci(self, also: Flags | bool = True) -> Loci:
        """Return the `Loci` of the variants that are paired."""
        is_ranked = self._is_ranked(also)
        if not (self._last_loci and np.array_equal(self._last_loci[0], is_ranked)):
            flags = self.paired & also
            kept = slice(None) if flags.all() else flags
            ranks = self.ranks(also)[kept]
            loci = Loci.of(self._stores, self.rows[kept], ranks, self.records[kept])
            self._last_loci = is_ranked, loci
        return self._last_loci[1]

    def take_reaches(self, rules: Rules) -> list[Reach] | None:
        """Hand over the masks that `pairs` made while counting, if they still fit `rules`."""
        reached = self._last_reaches
        self._last_reaches = []
        return reached if reached and self._cached_count(rules, True) else None

    def _cached_count(self, rules: Rules, also: Flags | bool) -> _PairCount | None:
        """Return the last count of pairs, if it was made for the same rules and variants."""
        last = self._last_count
        if last and last.rules == rules and np.array_equal(last.is_ranked, self._is_ranked(also)):
            return last
        return None

    def pairs(self, rules: Rules, also: Flags | bool = True) -> int:
        """Count the pairs that `rules` make of the selected variants."""
        # A design asks for the same again and again, which takes seconds for millions of variants.
        if cached := self._cached_count(rules, also):
            return cached.pairs
        loci = self.loci(also)
        self._last_reaches = []
        if len(rules) == 1 and not self.study.sets:
            self._last_reaches = [*reaches(rules, loci)]
            pairs = count_pairs(self._last_reaches[0].spans)
        else:
            pairs = self._count_pairs(rules, loci)
        self._last_count = _PairCount(rules, self._is_ranked(also), pairs)
        return pairs

    def pairs_too_close(self, rules: Rules) -> int:
        """Count the pairs that only --min-distance-kb leaves out."""
        return self._pairs_gained(rules, min_bases=0) if rules and rules[0].min_bases else 0

    def crosses_contigs(self, rules: Rules) -> bool:
        """Tell whether any pair of the selected variants lies on two contigs."""
        across = tuple(
            replace(rule, contigs="other")
            for rule in rules
            if rule.contigs != "same" and rule.window_bases is None and rule.window_ranks is None
        )
        may_cross = bool(across) and len(self._stores.contigs) > 1
        return may_cross and self._count_pairs(across, self.loci()) > 0

    def pairs_in_ld_width(self, rules: Rules) -> int:
        """Count the pairs that only --ld-width leaves out."""
        return self._pairs_gained(rules, ld_width=0) if rules[0].ld_width else 0

    def _pairs_gained(self, rules: Rules, **limit: Any) -> int:
        """Count the further pairs that there would be if each rule had this looser `limit`."""
        looser = tuple(replace(rule, **limit) for rule in rules)
        return self._count_pairs(looser, self.loci()) - self.pairs(rules)

    def _count_pairs(self, rules: Rules, loci: Loci) -> int:
        """Count the pairs that `rules` make of `loci`, without keeping their masks."""
        reached = reaches(rules, loci, self.study.sections(loci.row))
        return sum(count_pairs(reach.spans) for reach in reached)

    def named_but_left_out(self) -> list[str]:
        """Write a sentence for each reason why variants that the user named are not used."""
        sets = self.study.sets
        if not sets:
            return []
        named = np.flatnonzero(sets.named)
        status = np.full(len(named), Status.OUTSIDE_REGIONS)
        status[np.isin(named, self.rows)] = self.status()[sets.named[self.rows]]
        sentences = []
        for reason in np.unique(status[~is_paired(status)]).tolist():
            rows = named[status == reason]
            names = ", ".join(self._stores.names(rows[:_MOST_NAMES_SHOWN]))
            if len(rows) > _MOST_NAMES_SHOWN:
                names += f" and {len(rows) - _MOST_NAMES_SHOWN:,} more"
            words = REMOVED[Status(reason).name.lower()]
            sentences.append(f"Of the named variants, those {words} are left out: {names}.")
        return sentences

    def _extents(self, side: int) -> list[ContigExtent]:
        """List one side's contigs, with the first and the last position that is scanned."""
        stores = self._stores
        loci = self.loci()
        flags = self.study.holds(loci.row, (side,))
        on_side = slice(None) if flags.all() else flags
        rows = loci.row[on_side]
        firsts = _run_starts(loci.contig[on_side])
        lasts = np.append(firsts[1:], len(rows))[: len(firsts)] - 1
        contigs = [stores.contigs[code] for code in stores.contig[rows[firsts]].tolist()]
        starts, ends = (stores.position[rows[offsets]].tolist() for offsets in (firsts, lasts))
        return list(map(ContigExtent, contigs, starts, ends))

    def describe(self, summary: SummaryT, rules: Rules) -> SummaryT:
        """Return a result's `summary` with the selected variants and the scanned regions."""
        summary = summary.replace(
            variants=self.usage(),
            unplaced_variants=self.count_unplaced(),
            pairs_too_close=self.pairs_too_close(rules),
        )
        if self.study.region_pairs:
            return summary.replace(region_pairs=self.study.region_pairs)
        return summary.replace(extents=SideExtents(a=self._extents(0), b=self._extents(1)))

    def usage(self) -> UsageCounts:
        """Count the variants that there are, that are used, and that each filter has removed."""
        total = self._stores.n_variants
        counts = np.bincount(self.status(), minlength=len(Status))
        counts[Status.OUTSIDE_REGIONS] += total - len(self.rows)
        removed = {s.name.lower(): int(counts[s]) for s in Status if s > Status.MARGINAL}
        return UsageCounts(total=total, used=int(self.paired.sum()), removed=removed)

    def no_pairs(self, rules: Rules) -> NoPairs:
        """Return the error that explains why no pair is left to test."""
        if self.pairs_too_close(rules):
            cause = "too close, or of unknown distance" if self.count_unplaced() else "too close"
            return NoPairs(f"No pair is left to test: all are {cause}. Lower --min-distance-kb.")
        advice = " (see --keep-nonautosomal and --autosomes)"
        return self.too_few_error("pair is left to test", advice)

    def too_few_error(self, what: str, nonautosomal_advice: str = "") -> NoPairs:
        """Return the error that says "No `what`", and which filters removed the variants."""
        if sentences := self.named_but_left_out():
            return NoPairs(f"No {what}. {' '.join(sentences)} Relax the options.")
        usage = self.usage()
        words = REMOVED | {"nonautosomal": REMOVED["nonautosomal"] + nonautosomal_advice}
        causes = [f"{n:,} {words[reason]}" for reason, n in usage.removed.items() if n]
        left_out = f"; left out: {', '.join(causes)}" if causes else ""
        return NoPairs(
            f"No {what}. Of {usage.total:,} variants, {usage.used:,} can "
            f"be used{left_out}. Give more variants, or relax the options."
        )
