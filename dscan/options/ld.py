"""What `ld`, `ld-decay` and `ld-matrix` take."""

from dataclasses import asdict

from dscan.messages.errors import InputError
from dscan.options.covariates import READING_COVARIATES, CovariateOptions
from dscan.options.declare import (
    FILE,
    PATH,
    REGIONS,
    SEED,
    STORE,
    Options,
    as_in,
    choice,
    number,
    option,
    pick,
    text,
    whole,
)
from dscan.options.study import GROUPS, DataOptions, ScanOptions

_MOST_BINS = 100_000


class LdOptions(CovariateOptions, ScanOptions):
    of_files = (*ScanOptions.of_files, *READING_COVARIATES)

    min_r2: float = option(0.2, number(0, 1), "Report pairs with at least this r2.")
    method: str = option(
        "auto",
        choice("auto", "haplotype", "genotype", "ml"),
        "Count phased haplotypes, correlate allele counts, or estimate haplotypes by maximum "
        "likelihood. auto counts haplotypes within the contigs of phased data, else correlates.",
    )
    window_kb: float | None = option(
        None, number(0), "Scan only pairs on one chromosome at most this many kilobases apart."
    )
    window_variants: int | None = option(
        None, whole(1), "Scan only pairs on one chromosome at most this many variants apart."
    )
    missing: str = option(
        "pairwise",
        choice("pairwise", "impute"),
        "Use the samples called at both variants, or draw missing alleles from their frequency.",
    )
    seed: int = option(0, SEED, "The seed of --missing impute.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.adjusts and (self.method in ("haplotype", "ml") or self.missing == "impute"):
            flag = "--missing impute" if self.missing == "impute" else f"--method {self.method}"
            raise InputError(
                "With covariates, r is of allele counts with missing calls at the mean. Leave out "
                f"{flag}."
            )


class _Distances(Options):
    window_kb: float = option(
        300.0, number(0.001, 1e9), "The greatest distance between two variants, in kilobases."
    )
    bin_kb: float = option(1.0, number(0.001, 1e9), "The width of a bin of distances.")
    region: str | list[str] | None = as_in(LdOptions, "region")
    method: str = as_in(LdOptions, "method")
    missing: str = as_in(LdOptions, "missing")
    seed: int = as_in(LdOptions, "seed")


class DecayOptions(DataOptions, _Distances):
    of_files = ("group", "groups_name")

    groups: str | None = option(
        None, FILE, "A table of sample names and groups. Each group gets a curve of its own."
    )
    group: str | None = option(
        None, GROUPS, "Use only this group of --groups, or each of several between commas."
    )
    groups_name: str | None = option(
        None, text("COLUMN"), "The column of --groups to use, by name or by number from 1."
    )
    plot: str | None = option(
        None, PATH, "The .png, .svg or .pdf to draw. By default, a .png beside the table."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.group or self.groups_name) and not self.groups:
            flag = "--group" if self.group else "--groups-name"
            raise InputError(f"{flag} chooses from a table of groups. Give --groups FILE too.")
        if self.window_kb > _MOST_BINS * self.bin_kb:
            raise InputError(
                f"That is more than {_MOST_BINS:,} bins. Raise --bin-kb, or lower --window-kb."
            )

    def as_scan(self) -> LdOptions:
        """The scan whose hits, in each group, are the pairs to average."""
        return pick(LdOptions, asdict(self) | {"min_r2": 0, "groups": None, "group": None})


class _Sides(Options):
    region: str | list[str] | None = option(
        None, REGIONS, "Use only this region's variants. Positions are 1-based and inclusive."
    )
    region_b: str | list[str] | None = option(
        None, REGIONS, "Take the columns from this region, and only the rows from --region."
    )
    input_b: str | None = option(
        None, STORE, "Take the columns from here. Samples are matched by name."
    )


class MatrixOptions(CovariateOptions, DataOptions, _Sides):
    of_files = (*DataOptions.of_files, *READING_COVARIATES, "id_column")

    stats: str | None = option(
        None,
        FILE,
        "Summary statistics. The matrix has their variants, in their order, and counts their "
        "effect alleles.",
    )
    id_column: str | None = option(
        None, text("COLUMN"), "The heading of the IDs in --stats, if it is not a usual one."
    )
    dtype: str = option(
        "float64",
        choice("float64", "float32"),
        "float32 takes half the space, but its rounding makes some eigenvalues slightly negative.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.as_scan()
        if self.stats and self.has_two_sides:
            raise InputError(
                "--stats gives both the rows and the columns. Leave out --region-b and --input-b."
            )

    @property
    def has_two_sides(self) -> bool:
        return bool(self.region_b or self.input_b)

    def as_scan(self) -> LdOptions:
        """The scan of the same samples and variants, whose checks apply here too."""
        return pick(LdOptions, asdict(self) | {"method": "genotype", "min_r2": 0})
