"""What becomes of an output: replacing, exporting and drawing it."""

from typing import Any

from dscan.messages.errors import InputError
from dscan.options.declare import (
    FILE,
    FILES,
    FLAG,
    REGIONS,
    Kind,
    Options,
    choice,
    names,
    number,
    option,
    text,
    whole,
)


class OutputOptions(Options):
    overwrite: bool = option(False, FLAG, "Replace what dscan wrote at the output path before.")


class RunOptions(OutputOptions):
    dry_run: bool = option(
        False, FLAG, "Project pairs, memory, time and output from sampled tiles, and keep nothing."
    )


class PlanOptions(Options):
    partitions: int = option(256, whole(1), "The most partitions to cut the scan into.")


class FilterOptions(Options):
    region: str | list[str] | None = option(
        None, REGIONS, "Only the pairs with a variant in this region, or in one of several."
    )
    region_b: str | list[str] | None = option(
        None, REGIONS, "Only those whose other variant is in this region."
    )
    variant: str | None = option(
        None,
        names("IDS", "IDs or CHR:POS between commas"),
        "Only the pairs with this variant, or one of several: by ID or as CHR:POS.",
    )
    max_p: float | None = option(None, number(0, 1), "Only the pairs with p up to this.")
    min_r2: float | None = option(None, number(0, 1), "Only the pairs with at least this r2.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.region_b and not self.region:
            raise InputError("--region-b is the second of two regions. Give --region too.")


class ExportOptions(FilterOptions):
    format: str = option(
        "tsv",
        choice("tsv", "plink"),
        "Every column with tabs, or PLINK 1.9's .ld, .epi.cc or .epi.qt.",
    )
    per_pair: bool = option(
        False, FLAG, "Make the output a folder, with a report for each region pair of --pairs."
    )
    leads: bool = option(False, FLAG, "Of a refined result, write only the leads of locus pairs.")
    columns: str | None = option(
        None,
        names("COLUMN,...", "names of columns, such as id_a,id_b,p"),
        "Write only these columns, in this order.",
    )
    overwrite: bool = option(False, FLAG, "Replace the file, or the reports in the folder.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.columns and self.format != "tsv":
            raise InputError("A PLINK report has fixed columns. Leave out --columns or --format.")


def _pair(value: Any) -> str | None:
    # The text is never split, since an ID may itself hold a comma.
    if isinstance(value, list | tuple) and len(value) == 2:
        value = ",".join(map(str, value))
    return value if isinstance(value, str) and "," in value[1:-1] else None


_PAIR = Kind(str, "ID,ID", "two variant IDs, such as rs123,rs456", _pair)


class PlotOptions(Options):
    region: str | list[str] | None = option(
        None,
        REGIONS,
        "LD: draw every pair of this region. Epistasis: only the hits with a variant in it.",
    )
    stats: str | None = option(
        None, FILE, "LD: draw the p of these summary statistics above the heatmap."
    )
    id_column: str | None = option(None, text("COLUMN"), "The column of IDs in --stats.")
    p_column: str | None = option(None, text("COLUMN"), "The column of p in --stats.")
    genes: str | None = option(
        None, FILE, "LD: draw the genes of this GFF3, GTF or BED above the heatmap."
    )
    blocks: str | None = option(
        None,
        text("auto|none|FILE")._replace(may_be_file=True),
        "LD: outline the haplotype blocks that the genotypes show (the default), none, or those "
        "of a .blocks.det.",
    )
    depth: int | None = option(
        None,
        whole(1),
        "LD: show pairs up to so many variants apart. The default is as far as there is LD.",
    )
    maf: float | None = option(
        None, number(0, 0.5), "LD: leave out variants whose minor allele frequency is below this."
    )
    samples: str | list[str] | None = option(
        None, FILES, "LD of genotypes: use only the samples in this list."
    )
    kind: str | None = option(
        None,
        choice("arcs", "map", "qq"),
        "Epistasis: arcs along the genome, the default for few hits; genome against genome, that "
        "for many; or a QQ plot.",
    )
    statistic: str | None = option(
        None, choice("r2", "dprime"), "LD: colour by r2, the default, or by |D'|."
    )
    aggregate: str | None = option(
        None,
        choice("max", "mean"),
        "LD: show the highest of the pairs that share a cell, the default, or their mean.",
    )
    pair: str | None = option(
        None, _PAIR, "Epistasis: draw the table of genotypes of the hit with these two IDs."
    )
    rank: int | None = option(
        None, whole(1), "Epistasis: draw the table of genotypes of this hit; 1 is the best."
    )
    region_pair: int | None = option(
        None, whole(0), "Which region pair of a scan with --pairs to draw, from 0."
    )
    overwrite: bool = option(False, FLAG, "Replace the file if it exists.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pair and self.rank:
            raise InputError("--pair and --rank both choose a hit. Give one.")
        if self.kind and (self.pair or self.rank):
            raise InputError("--pair and --rank draw one hit's table. Leave out --kind.")
