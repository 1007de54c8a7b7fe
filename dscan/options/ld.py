"""The options of `dscan ld`, `dscan ld-decay` and `dscan ld-matrix`."""

from dscan.messages.errors import InputError
from dscan.options.covariates import COVARIATE_READING_OPTIONS, CovariateOptions
from dscan.options.declare import (
    Options,
    option,
    pick,
    same_option_as,
)
from dscan.options.kinds import (
    FILE,
    PATH,
    REGIONS,
    SEED,
    STORE,
    choice,
    number,
    text,
    whole_number,
)
from dscan.options.statistics import STATISTICS_READING_OPTIONS, StatisticsOptions
from dscan.options.study import GROUPS, DataOptions, ScanOptions

_MOST_BINS = 100_000


class LdOptions(CovariateOptions, ScanOptions):
    """How LD is measured, within which window, and which pairs to report."""

    not_compared = (*ScanOptions.not_compared, *COVARIATE_READING_OPTIONS)

    min_r2: float = option(0.2, number(0, 1), "Report pairs with at least this r2.")
    max_p: float | None = option(
        None,
        number(0, 1, above=True),
        "Report only the pairs whose carriers' overlap also has a p up to this.",
    )
    method: str = option(
        "auto",
        choice("auto", "haplotype", "genotype", "ml"),
        "Count phased haplotypes, correlate allele counts, or estimate haplotypes by maximum "
        "likelihood. auto counts haplotypes within the contigs of phased data, and correlates "
        "allele counts otherwise.",
    )
    window_kb: float | None = option(
        None, number(0), "Scan only pairs on one chromosome at most this many kilobases apart."
    )
    window_variants: int | None = option(
        None, whole_number(1), "Scan only pairs on one chromosome at most this many variants apart."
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


class _DistanceOptions(Options):
    """The bins of `ld-decay`, and how it measures LD. As a base class, they lead the help."""

    window_kb: float = option(
        300.0, number(0.001, 1e9), "The greatest distance between two variants, in kilobases."
    )
    bin_kb: float = option(
        1.0, number(0.001, 1e9), "The width of a bin of distances, in kilobases."
    )
    region: str | list[str] | None = same_option_as(LdOptions, "region")
    method: str = same_option_as(LdOptions, "method")
    missing: str = same_option_as(LdOptions, "missing")
    seed: int = same_option_as(LdOptions, "seed")


class DecayOptions(DataOptions, _DistanceOptions):
    """The options of `dscan ld-decay`."""

    not_compared = ("group", "groups_name")

    groups: str | None = option(
        None, FILE, "A table of sample names and groups. Each group gets a separate curve."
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
        """Return the options of the LD scan whose hits, in each group, are the pairs to average."""
        return pick(LdOptions, vars(self) | {"min_r2": 0, "groups": None, "group": None})


class _MatrixAxisOptions(Options):
    """The variants of a matrix's rows and columns. As a base class, they lead the help."""

    region: str | list[str] | None = option(
        None, REGIONS, "Use only this region's variants. Positions are 1-based and inclusive."
    )
    region_b: str | list[str] | None = option(
        None, REGIONS, "Take the columns from this region, and only the rows from --region."
    )
    input_b: str | None = option(
        None,
        STORE,
        "Take the columns from this store or genotype file. Samples are matched by name.",
    )


class MatrixOptions(StatisticsOptions, CovariateOptions, DataOptions, _MatrixAxisOptions):
    """The options of `dscan ld-matrix`."""

    not_compared = (
        *DataOptions.not_compared,
        *COVARIATE_READING_OPTIONS,
        *STATISTICS_READING_OPTIONS,
    )

    stats: str | None = option(
        None,
        FILE,
        "A file of summary statistics. The matrix has their variants, in their order, and counts "
        "their effect alleles.",
    )
    ambiguous_strand: str = option(
        "auto",
        choice("auto", "same"),
        "Which strand the A/T and C/G variants of --stats are on, if others are on the opposite "
        "one. auto goes by their frequencies, and leaves out those that these do not decide.",
    )
    dtype: str = option(
        "float64",
        choice("float64", "float32"),
        "The type of the matrix's numbers. float32 takes half the space, but its rounding makes "
        "some eigenvalues slightly negative.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        # The checks of an LD scan's options apply here too.
        self.as_scan()
        if self.stats and self.has_two_sides:
            raise InputError(
                "--stats gives both the rows and the columns. Leave out --region-b and --input-b."
            )

    @property
    def has_two_sides(self) -> bool:
        """Tell whether the columns come from another region or input than the rows."""
        return bool(self.region_b or self.input_b)

    def as_scan(self) -> LdOptions:
        """Return the options of the LD scan of the same samples and variants."""
        return pick(LdOptions, vars(self) | {"method": "genotype", "min_r2": 0})
