"""Which variants a scan uses, and why it leaves out the others."""

from collections.abc import Mapping
from dataclasses import replace
from enum import IntEnum
from functools import cached_property, reduce
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Array, Bits, Columns, Counts, Flags, Ints
from dscan.genotypes.calls import bare_contig
from dscan.genotypes.chromosomes import doubtful_contig
from dscan.machine.threads import by_slices
from dscan.messages.display import listing
from dscan.messages.errors import InputError
from dscan.options import DataOptions
from dscan.results.summary import REMOVED
from dscan.study.pairs import Loci, Reach, Rules, count_pairs, reaches
from dscan.study.study import Study

_MOST_NAMED = 10


class NoPairs(InputError):
    """The options leave no pair of variants."""


class Status(IntEnum):
    """The first two are the variants that blocks are made of, and that pairs are counted among."""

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
    """The samples with at least one call of that ploidy."""

    def genotypes(self, group: str, size: int) -> Counts:
        """[genotype, variant] for a group of `size` samples."""
        het, hom_alt, missing = (
            self.counts[f"{plane}_{group}"] for plane in ("het", "hom_alt", "missing")
        )
        return np.stack([size - het - hom_alt - missing, het, hom_alt])


def _genotypes(counted: VariantCounts, sizes: Mapping[str, int]) -> Counts:
    return reduce(np.add, starmap(counted.genotypes, sizes.items()))


def _starts(codes: Array) -> Ints:
    """Of each run of equal ones."""
    return np.flatnonzero(np.append(True, codes[1:] != codes[:-1])[: len(codes)])


class Selection:
    """The counted variants, as filters take them away."""

    def __init__(self, study: Study, counted: VariantCounts, groups: Mapping[str, Flags]) -> None:
        self.study, self._stores, self.rows = study, study.stores, counted.rows
        self.counted, self.groups = counted, groups
        self._sizes = sizes = {name: int(members.sum()) for name, members in groups.items()}
        self._last: tuple[Rules, Flags, int] | None = None
        self._inside = study.holds(counted.rows)
        self._reason = np.full(len(counted.rows), Status.USED, np.int8)
        self._reached: list[Reach] = []
        self._loci: tuple[Flags, Loci] | None = None
        self.is_autosomal = study.is_autosome[self._stores.contig[counted.rows]]
        samples = sum(sizes.values())

        def figures(some: slice) -> list[Array]:
            own = counted._replace(counts={name: one[some] for name, one in counted.counts.items()})
            ref, het, both = _genotypes(own, sizes)
            called = ref + het + both
            alleles = np.maximum(2 * called - own.counts["haploid"], 1)
            alt = het + 2 * both - own.counts["haploid_alt"]
            return [
                np.maximum(np.maximum(ref, het), both) == called,
                minor := np.minimum(alt, alleles - alt),
                minor / alleles,
                np.where(called, alt / alleles, np.nan),
                (samples - called) / samples,
                np.where(self.is_autosomal[some], own.counts["hwe_p"], np.nan),
            ]

        self.one_genotype, self.minor_count, self.maf, *columns = by_slices(figures, len(self.rows))
        self.columns: Columns = dict(
            zip(("frequency", "missing_rate", "hwe_p"), columns, strict=True)
        )
        for status, flags in (
            (Status.NOT_IN_LIST, study.not_in_list),
            (Status.EXCLUDED, study.in_exclusions),
        ):
            if flags is not None:
                self.mark(status, flags[counted.rows])

    @cached_property
    def genotypes(self) -> Counts:
        """[genotype, variant], over all groups."""
        return _genotypes(self.counted, self._sizes)

    def apply_filters(self, options: DataOptions, is_fixed: Flags | None = None) -> None:
        """`is_fixed` says which do not vary; by default, those with one genotype."""
        self.mark(Status.NOT_VARYING, self.one_genotype if is_fixed is None else is_fixed)
        if options.max_missing_rate is not None:
            self.mark(Status.MISSING_RATE, self.columns["missing_rate"] > options.max_missing_rate)
        if options.hwe:
            self.mark(Status.HWE, self.columns["hwe_p"] < options.hwe)
        if options.maf:
            self.mark(Status.MAF, self.maf < options.maf)
        if options.min_mac:
            self.mark(Status.MAC, self.minor_count < options.min_mac)

    def leave_out_non_autosomes(self) -> str | None:
        """Returns which contigs those are, in words, if there are any."""
        study, contigs = self.study, self._stores.contigs
        codes = self._stores.contig[self.rows][self.listed]
        had = [contigs[code] for code in np.unique(codes[_starts(codes)])]
        self.mark(Status.NONAUTOSOMAL, ~self.is_autosomal)
        if not study.autosomes and (last := doubtful_contig(contigs)) and last in had:
            raise InputError(
                f"The chromosomes are numbered up to {last}, which may be an autosome or PLINK's "
                "number for X, Y or MT. Say how many autosomes the species has with --autosomes "
                "N, such as 26 for sheep, 29 for cattle, 31 for horses or 38 for dogs."
            )
        kinds = {name: study.non_autosomes[name] for name in had if name in study.non_autosomes}
        named = [
            n if bare_contig(n) == kind.lower() else f"{n} ({kind})" for n, kind in kinds.items()
        ]
        if not named:
            return None
        by_number = not study.autosomes and any(bare_contig(name).isdecimal() for name in kinds)
        advice = ". These are PLINK's numbers for people: for another species, give --autosomes N"
        return f"left out: {listing(named)}{advice * by_number}"

    def leave_out_unplaced(self, rules: Rules) -> None:
        """Those that can be in no pair, since `rules` ask for a distance which is not known."""
        rule, stores = rules[0], self._stores
        has_window = rule.window_bases is not None or rule.window_ranks is not None
        if has_window or rule.min_bases:
            unplaced = stores.is_contig_0[stores.contig[self.rows]]
            self.mark(Status.UNPLACED, stores.is_unplaced(self.rows) if has_window else unplaced)

    def unplaced(self) -> int:
        """How many variants are of unknown place, among those listed or left out for that."""
        considered = self.listed | self._inside & (self._reason == Status.UNPLACED)
        return int(np.count_nonzero(considered & self._stores.is_unplaced(self.rows)))

    @cached_property
    def records(self) -> Ints:
        return self._stores.records(self.rows)

    @property
    def listed(self) -> Flags:
        """The variants that are paired."""
        return self._inside & (self._reason <= Status.MARGINAL)

    def mark(self, status: Status, variants: Flags) -> None:
        """Give `status` to those of `variants` that have no other yet."""
        self._reason[variants & (self._reason == Status.USED)] = status

    def status(self) -> NDArray[np.int8]:
        return np.where(self._inside, self._reason, Status.OUTSIDE_REGIONS).astype(np.int8)

    def ranks(self, also: Flags | bool = True) -> Ints:
        return np.cumsum((self._reason <= Status.MARGINAL) & also, dtype=np.int64) - 1

    def loci(self, also: Flags | bool = True) -> Loci:
        """The listed variants, or what they would be if a filter left only `also`."""
        ranked = (self._reason <= Status.MARGINAL) & also
        if not (self._loci and np.array_equal(self._loci[0], ranked)):
            chosen = slice(None) if (listed := self.listed & also).all() else listed
            rows, ranks = self.rows[chosen], self.ranks(also)[chosen]
            self._loci = ranked, Loci.of(self._stores, rows, ranks, self.records[chosen])
        return self._loci[1]

    def take_reaches(self, rules: Rules) -> list[Reach] | None:
        """Those of the listed variants, if counting their pairs has left them."""
        reached, self._reached = self._reached, []
        return reached if reached and self._has_counted(rules, True) else None

    def _has_counted(self, rules: Rules, also: Flags | bool) -> bool:
        chosen = (self._reason <= Status.MARGINAL) & also
        return bool(self._last and self._last[0] == rules and np.array_equal(self._last[1], chosen))

    def pairs(self, rules: Rules, also: Flags | bool = True) -> int:
        # A design asks for the same again and again, which takes seconds for millions of variants.
        if not self._has_counted(rules, also):
            loci, self._reached = self.loci(also), []
            if len(rules) == 1 and self.study.sections(loci.row) is None:
                self._reached = [*reaches(rules, loci)]
            count = (
                count_pairs(self._reached[0].spans) if self._reached else self._count(rules, loci)
            )
            self._last = rules, (self._reason <= Status.MARGINAL) & also, count
        assert self._last
        return self._last[2]

    def pairs_too_close(self, rules: Rules) -> int:
        """Those that only --min-distance-kb leaves out."""
        return self._more_without(rules, min_bases=0) if rules and rules[0].min_bases else 0

    def pairs_in_ld_width(self, rules: Rules) -> int:
        """Those that only --ld-width leaves out."""
        return self._more_without(rules, ld_width=0) if rules[0].ld_width else 0

    def _more_without(self, rules: Rules, **limit: Any) -> int:
        looser = tuple(replace(rule, **limit) for rule in rules)
        return self._count(looser, self.loci()) - self.pairs(rules)

    def _count(self, rules: Rules, loci: Loci) -> int:
        reached = reaches(rules, loci, self.study.sections(loci.row))
        return sum(count_pairs(reach.spans) for reach in reached)

    def named_but_left_out(self) -> list[str]:
        """A sentence for each reason why variants of a set, or of a list of pairs, are not used."""
        if not (sets := self.study.sets):
            return []
        named = np.flatnonzero(sets.named)
        status = np.full(len(named), Status.OUTSIDE_REGIONS)
        status[np.isin(named, self.rows)] = self.status()[sets.named[self.rows]]
        sentences = []
        for reason in np.unique(status[status > Status.MARGINAL]).tolist():
            rows, words = named[status == reason], REMOVED[Status(reason).name.lower()]
            more = f" and {len(rows) - _MOST_NAMED:,} more" * (len(rows) > _MOST_NAMED)
            names = ", ".join(self._stores.names(rows[:_MOST_NAMED])) + more
            sentences.append(f"Of the named variants, those {words} are left out: {names}.")
        return sentences

    def extents(self) -> dict[str, list[list[Any]]]:
        """Each side's contigs, with the first and last position that is scanned."""
        stores, extents = self._stores, {}
        for side, name in enumerate("ab"):
            chosen = self.study.holds((loci := self.loci()).row, (side,))
            rows, contigs = (
                one if chosen.all() else one[chosen] for one in (loci.row, loci.contig)
            )
            firsts = _starts(contigs)
            lasts = np.append(firsts[1:], len(rows)) - 1
            extents[name] = [
                [stores.contigs[stores.contig[i]], int(stores.position[i]), int(stores.position[j])]
                for i, j in zip(rows[firsts], rows[lasts], strict=True)
            ]
        return extents

    def describe(self, rules: Rules) -> dict[str, Any]:
        """For the manifest and the summary."""
        listed = self.study.region_pairs
        return {
            "variants": self.summary(),
            "unplaced_variants": self.unplaced(),
            "pairs_too_close": self.pairs_too_close(rules),
            **({"region_pairs": listed} if listed else {"extents": self.extents()}),
        }

    def summary(self) -> dict[str, Any]:
        counts, total = np.bincount(self.status(), minlength=len(Status)), self._stores.n_variants
        counts[Status.OUTSIDE_REGIONS] += total - len(self.rows)
        removed = {s.name.lower(): int(counts[s]) for s in Status if s > Status.MARGINAL}
        return {"total": total, "used": int(self.listed.sum()), "removed": removed}

    def no_pairs(self, rules: Rules) -> NoPairs:
        """The error for filters that leave nothing to pair."""
        if self.pairs_too_close(rules):
            cause = "too close" + ", or of unknown distance" * bool(self.unplaced())
            return NoPairs(f"No pair is left to test: all are {cause}. Lower --min-distance-kb.")
        advice = " (see --keep-nonautosomal and --autosomes)"
        return self.too_few("pair is left to test", advice)

    def too_few(self, what: str, nonautosomal_advice: str = "") -> NoPairs:
        """The error that says "No `what`", and why."""
        if sentences := self.named_but_left_out():
            return NoPairs(f"No {what}. {' '.join(sentences)} Relax the options.")
        summary = self.summary()
        words = REMOVED | {"nonautosomal": REMOVED["nonautosomal"] + nonautosomal_advice}
        causes = [f"{n:,} {words[reason]}" for reason, n in summary["removed"].items() if n]
        return NoPairs(
            f"No {what}. Of {summary['total']:,} variants, {summary['used']:,} can "
            f"be used{'; left out: ' * bool(causes)}{', '.join(causes)}. Give more variants, or "
            "relax the options."
        )
