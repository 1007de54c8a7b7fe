"""The options for replacing, filtering, exporting and drawing an output."""

from typing import Any

from dscan.messages.errors import InputError
from dscan.options.declare import (
    Options,
    option,
)
from dscan.options.kinds import (
    FILE,
    FILES,
    FLAG,
    REGIONS,
    Kind,
    choice,
    name_list,
    number,
    text,
    whole_number,
)
from dscan.options.statistics import StatisticsOptions


class OutputOptions(Options):
    """The options of every command that writes an output."""

    overwrite: bool = option(False, FLAG, "Replace what dscan wrote at the output path before.")


class RunOptions(OutputOptions):
    """The options of every command that runs jobs."""

    dry_run: bool = option(
        False,
        FLAG,
        "Estimate the pairs, memory, time and output size from a sample of the work, and keep "
        "nothing.",
    )


class PlanOptions(Options):
    """The options that `dscan.plan` takes besides those of its scan."""

    partitions: int = option(256, whole_number(1), "The most partitions to cut the scan into.")


class FilterOptions(Options):
    """Which of a result's hits to read."""

    region: str | list[str] | None = option(
        None, REGIONS, "Keep only the pairs with a variant in this region, or in one of several."
    )
    region_b: str | list[str] | None = option(
        None,
        REGIONS,
        "Keep only the pairs with one variant in --region and the other in this region.",
    )
    variant: str | None = option(
        None,
        name_list("IDS", "IDs or CHR:POS between commas"),
        "Keep only the pairs with this variant, or one of several, named by ID or as CHR:POS.",
    )
    max_p: float | None = option(None, number(0, 1), "Keep only the pairs with p up to this.")
    min_r2: float | None = option(None, number(0, 1), "Keep only the pairs with at least this r2.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.region_b and not self.region:
            raise InputError("--region-b is the second of two regions. Give --region too.")


class ExportOptions(FilterOptions):
    """The options of `dscan export`."""

    format: str = option(
        "tsv",
        choice("tsv", "plink"),
        "Write a table with tabs between its columns, or PLINK 1.9's .ld, .epi.cc or .epi.qt.",
    )
    per_pair: bool = option(
        False, FLAG, "Make the output a folder, with a report for each region pair of --pairs."
    )
    leads: bool = option(
        False, FLAG, "Write only the lead hit of each locus pair. This needs a refined result."
    )
    columns: str | None = option(
        None,
        name_list("COLUMN,...", "names of columns, such as id_a,id_b,p"),
        "Write only these columns, in this order.",
    )
    overwrite: bool = option(False, FLAG, "Replace the file, or the reports in the folder.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.columns and self.format != "tsv":
            raise InputError("A PLINK report has fixed columns. Leave out --columns or --format.")


def _join_id_pair(value: Any) -> str | None:
    """Spell two variant IDs as ID,ID. Return None if the value is not such a pair."""
    # The text is never split, since an ID may itself hold a comma.
    if isinstance(value, list | tuple) and len(value) == 2:
        value = ",".join(map(str, value))
    return value if isinstance(value, str) and "," in value[1:-1] else None


_PAIR = Kind(str, "ID,ID", "two variant IDs, such as rs123,rs456", _join_id_pair)


class PlotOptions(StatisticsOptions):
    """The options of `dscan plot`. Most apply only to LD, or only to epistasis."""

    region: str | list[str] | None = option(
        None,
        REGIONS,
        "For LD, draw every pair of this region. For epistasis, draw only the hits with a variant "
        "in it.",
    )
    stats: str | None = option(
        None, FILE, "For LD, draw the p of these summary statistics above the heatmap."
    )
    genes: str | None = option(
        None, FILE, "For LD, draw the genes of this GFF3, GTF, BED or table above the heatmap."
    )
    blocks: str | None = option(
        None,
        text("auto|none|FILE")._replace(may_be_file=True),
        "For LD, outline haplotype blocks. auto (the default) finds them in the genotypes, none "
        "draws none, and a file gives them as a .blocks.det.",
    )
    depth: int | None = option(
        None,
        whole_number(1),
        "For LD, show pairs up to this many variants apart. By default, as far as there is LD.",
    )
    maf: float | None = option(
        None,
        number(0, 0.5),
        "For LD, leave out variants whose minor allele frequency is below this.",
    )
    samples: str | list[str] | None = option(
        None, FILES, "For the LD of genotypes, use only the samples in this list."
    )
    kind: str | None = option(
        None,
        choice("arcs", "map", "qq"),
        "For epistasis, draw arcs along the genome (the default for few hits), a map of genome "
        "against genome (the default for many), or a QQ plot.",
    )
    statistic: str | None = option(
        None, choice("r2", "dprime"), "For LD, colour by r2 (the default) or by |D'|."
    )
    aggregate: str | None = option(
        None,
        choice("max", "mean"),
        "For LD, show the highest (the default) or the mean of the pairs that share a cell.",
    )
    pair: str | None = option(
        None, _PAIR, "For epistasis, draw the table of genotypes of the hit with these two IDs."
    )
    rank: int | None = option(
        None,
        whole_number(1),
        "For epistasis, draw the table of genotypes of the hit with this rank. The best is 1.",
    )
    region_pair: int | None = option(
        None,
        whole_number(0),
        "The region pair to draw of a scan with --pairs, by its number from 0.",
    )
    overwrite: bool = option(False, FLAG, "Replace the file if it exists.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pair and self.rank:
            raise InputError("--pair and --rank both choose a hit. Give one.")
        if self.kind and (self.pair or self.rank):
            raise InputError("--pair and --rank draw one hit's table. Leave out --kind.")
