"""Which samples, variants and pairs an analysis uses."""

from dataclasses import asdict, fields
from typing import ClassVar, Self

from dscan.messages.errors import InputError
from dscan.options.declare import (
    FILE,
    FILES,
    FLAG,
    REGIONS,
    STORE,
    Options,
    as_in,
    flag_of,
    names,
    number,
    option,
    pick,
    whole,
)
from dscan.options.importing import ReadOptions
from dscan.options.variant_sets import variant_set

GROUPS = names("NAME", "the name of a group, or several")

_SET = variant_set("IDS", "a list of variants, or their IDs between commas")


class PairOptions(Options):
    region: str | list[str] | None = option(
        None,
        REGIONS,
        "Scan only pairs within this region, or among several. Positions are 1-based and "
        "inclusive.",
    )
    region_b: str | list[str] | None = option(
        None, REGIONS, "Pair the variants of --region with those of this region instead."
    )
    input_b: str | None = option(
        None, STORE, "Take each pair's second variant from here. Samples are matched by name."
    )
    pairs: str | None = option(
        None, FILE, "A list of region pairs: two regions a line, BEDPE, or quickLD's form."
    )
    set_a: str | list[str] | None = option(
        None,
        _SET,
        "Scan only pairs with one of these variants: a list, or IDs, CHR:POS or ranges between "
        "commas.",
    )
    set_b: str | list[str] | None = option(
        None, _SET, "Pair the variants of --set-a only with these."
    )
    variant_pairs: str | None = option(
        None, FILE, "Scan only the pairs of this list, which has two variants on each line."
    )
    across_contigs: bool = option(False, FLAG, "Scan only pairs of two different chromosomes.")
    min_distance_kb: float | None = option(
        None, number(0), "Skip pairs on one chromosome that are closer than this many kilobases."
    )


class DataOptions(ReadOptions):
    """Which samples and variants to use, and how to read their files."""

    of_files: ClassVar[tuple[str, ...]] = ("group",)
    listed_last = tuple(one.name for one in fields(ReadOptions))

    samples: str | list[str] | None = option(None, FILES, "Use only the samples in this list.")
    exclude_samples: str | list[str] | None = option(
        None, FILES, "Leave out the samples in this list."
    )
    groups: str | None = option(None, FILE, "A table of sample names and groups, for --group.")
    group: str | None = option(
        None, GROUPS, "Use only this group of --groups, or several between commas."
    )
    variants: str | list[str] | None = option(
        None, FILES, "Use only the variants in this list: of IDs, positions or ranges."
    )
    exclude_variants: str | list[str] | None = option(
        None, FILES, "Leave out the variants in this list."
    )
    autosomes: int | None = option(
        None,
        whole(1),
        "The species' number of autosomes. Chromosomes with higher numbers are PLINK's X, Y and "
        "MT. By default, 23, 24 and 26 are, as in people.",
    )
    maf: float | None = option(
        None, number(0, 0.5), "Leave out variants whose minor allele frequency is below this."
    )
    min_mac: int | None = option(
        None, whole(0), "Leave out variants whose minor allele count is below this."
    )
    max_missing_rate: float | None = option(
        None, number(0, 1), "Leave out variants that are missing in a larger share of the samples."
    )
    hwe: float | None = option(
        None, number(0, 1), "Leave out variants whose exact Hardy-Weinberg p is below this."
    )

    def reading(self) -> ReadOptions:
        return pick(ReadOptions, asdict(self))

    def as_scan(self) -> "ScanOptions":
        """The options that choose the study, with defaults for those that this class lacks."""
        return pick(ScanOptions, asdict(self))


class SubsetOptions(Options):
    """Some of a store's genotypes."""

    region: str | list[str] | None = option(
        None, REGIONS, "Only this region, or several. Positions are 1-based and inclusive."
    )
    variants: str | list[str] | None = as_in(DataOptions, "variants")
    exclude_variants: str | list[str] | None = as_in(DataOptions, "exclude_variants")
    samples: str | list[str] | None = as_in(DataOptions, "samples")
    exclude_samples: str | list[str] | None = as_in(DataOptions, "exclude_samples")
    groups: str | None = as_in(DataOptions, "groups")
    group: str | None = as_in(DataOptions, "group")


class ScanOptions(DataOptions, PairOptions):
    """What every scan of pairs takes."""

    of_files: ClassVar[tuple[str, ...]] = ("group", "set_a", "set_b")

    def as_scan(self) -> Self:
        return self

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.region_b and not self.region and not self.input_b:
            raise InputError("--region-b is the second of two regions. Give --region too.")
        if self.pairs and (self.region or self.region_b):
            raise InputError("--pairs and --region both say which regions to scan. Give one.")
        if self.set_b and not self.set_a:
            raise InputError("--set-b is the second of two sets. Give --set-a too.")
        self._refuse_beside("pairs", "set_a", "variant_pairs")
        self._refuse_beside(
            "variant_pairs",
            "set_a",
            "region",
            "region_b",
            "min_distance_kb",
            "across_contigs",
            "window_kb",
            "window_variants",
            "ld_width",
            "ld_width_kb",
        )
        self._refuse_beside("across_contigs", "window_kb", "window_variants")
        if bool(self.groups) != bool(self.group):
            raise InputError("--groups FILE and --group NAME go together. Give both.")

    def _refuse_beside(self, name: str, *others: str) -> None:
        for other in others if getattr(self, name) else ():
            if getattr(self, other, None):
                raise InputError(
                    f"{flag_of(name)} and {flag_of(other)} both say which pairs to scan. Give one."
                )
