"""Which samples, variants and pairs an analysis uses."""

from typing import ClassVar, Self

from dscan.messages.errors import InputError
from dscan.options.declare import Options, flag_of, option, pick, same_option_as
from dscan.options.importing import ReadOptions
from dscan.options.kinds import FILE, FILES, FLAG, REGIONS, STORE, name_list, number, whole_number
from dscan.options.variant_sets import variant_set

GROUPS = name_list("NAME", "the name of a group, or several")

_SET = variant_set("IDS", "a list of variants, or their IDs between commas")


class PairOptions(Options):
    """Which pairs of variants to scan."""

    region: str | list[str] | None = option(
        None,
        REGIONS,
        "Scan only pairs within this region, or among several. Positions are 1-based and "
        "inclusive.",
    )
    region_b: str | list[str] | None = option(
        None,
        REGIONS,
        "Pair the variants of --region with those of this region, and not with each other.",
    )
    input_b: str | None = option(
        None,
        STORE,
        "Take each pair's second variant from this store or genotype file. Samples are matched by "
        "name.",
    )
    pairs: str | None = option(
        None,
        FILE,
        "A file of region pairs to scan, as two regions on each line, BEDPE, or quickLD's format.",
    )
    set_a: str | list[str] | None = option(
        None,
        _SET,
        "Scan only pairs with one of these variants, given as a file, or as IDs, CHR:POS or ranges "
        "between commas.",
    )
    set_b: str | list[str] | None = option(
        None, _SET, "Pair the variants of --set-a only with these variants."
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

    not_compared: ClassVar[tuple[str, ...]] = ("group",)
    listed_last = tuple(ReadOptions.declarations)

    samples: str | list[str] | None = option(None, FILES, "Use only the samples in this list.")
    exclude_samples: str | list[str] | None = option(
        None, FILES, "Leave out the samples in this list."
    )
    groups: str | None = option(None, FILE, "A table of sample names and groups, for --group.")
    group: str | None = option(
        None, GROUPS, "Use only this group of --groups, or several between commas."
    )
    variants: str | list[str] | None = option(
        None, FILES, "Use only the variants in this list of IDs, positions or ranges."
    )
    exclude_variants: str | list[str] | None = option(
        None, FILES, "Leave out the variants in this list."
    )
    autosomes: int | None = option(
        None,
        whole_number(1),
        "The species' number of autosomes. Chromosomes with higher numbers are PLINK's X, Y and "
        "MT. By default, those are 23, 24 and 26, as in humans.",
    )
    maf: float | None = option(
        None, number(0, 0.5), "Leave out variants whose minor allele frequency is below this."
    )
    min_mac: int | None = option(
        None, whole_number(0), "Leave out variants whose minor allele count is below this."
    )
    max_missing_rate: float | None = option(
        None,
        number(0, 1),
        "Leave out variants that are missing in more than this share of the samples.",
    )
    hwe: float | None = option(
        None, number(0, 1), "Leave out variants whose exact Hardy-Weinberg p is below this."
    )

    def reading(self) -> ReadOptions:
        """Return only the options that say how to read genotype files."""
        return pick(ReadOptions, vars(self))

    def as_scan(self) -> "ScanOptions":
        """Return these options as a scan's, with defaults for those that this class lacks."""
        return pick(ScanOptions, vars(self))


class SubsetOptions(Options):
    """Which of a store's variants and samples to read."""

    region: str | list[str] | None = option(
        None, REGIONS, "Use only this region, or several. Positions are 1-based and inclusive."
    )
    variants: str | list[str] | None = same_option_as(DataOptions, "variants")
    exclude_variants: str | list[str] | None = same_option_as(DataOptions, "exclude_variants")
    samples: str | list[str] | None = same_option_as(DataOptions, "samples")
    exclude_samples: str | list[str] | None = same_option_as(DataOptions, "exclude_samples")
    groups: str | None = same_option_as(DataOptions, "groups")
    group: str | None = same_option_as(DataOptions, "group")


class ScanOptions(DataOptions, PairOptions):
    """The options of every scan of pairs."""

    not_compared: ClassVar[tuple[str, ...]] = ("group", "set_a", "set_b")

    def as_scan(self) -> Self:
        """Return these options themselves, which are a scan's already."""
        return self

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.region_b and not self.region and not self.input_b:
            raise InputError("--region-b is the second of two regions. Give --region too.")
        if self.pairs and (self.region or self.region_b):
            raise InputError("--pairs and --region both say which regions to scan. Give one.")
        if self.set_b and not self.set_a:
            raise InputError("--set-b is the second of two sets. Give --set-a too.")
        self._refuse_together("pairs", "set_a", "variant_pairs")
        self._refuse_together(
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
        self._refuse_together("across_contigs", "window_kb", "window_variants")
        if bool(self.groups) != bool(self.group):
            raise InputError("--groups FILE and --group NAME go together. Give both.")

    def _refuse_together(self, name: str, *conflicting: str) -> None:
        """Refuse the option `name` together with any of the `conflicting` options."""
        if not getattr(self, name):
            return
        for other in conflicting:
            if getattr(self, other, None):
                raise InputError(
                    f"{flag_of(name)} and {flag_of(other)} both say which pairs to scan. Give one."
                )
