"""How genotype files are read into a store."""

from dataclasses import asdict, fields
from typing import Any

from dscan.options.declare import (
    FILE,
    FLAG,
    REGIONS,
    SIZE,
    Options,
    choice,
    names,
    number,
    option,
    pattern,
    text,
    whole,
)
from dscan.options.limits import MAX_THREADS

FORMATS = (
    "vcf", "bcf", "vcz", "bed", "pgen", "ped", "tped", "bgen", "gen", "fasta", "phylip", "hapmap",
    "traw", "raw", "012", "table", "gametes", "boost", "chi8",
)  # fmt: skip
_FORMAT = choice(*FORMATS)._replace(metavar="FORMAT")


class ReadOptions(Options):
    """What `import` and every scan take for reading genotype files."""

    format: str | None = option(
        None, _FORMAT, f"One of {', '.join(FORMATS)}. By default, the content decides."
    )
    snps_only: bool = option(False, FLAG, "Leave out indels and symbolic alleles.")
    pass_only: bool = option(False, FLAG, "Leave out records whose FILTER is not PASS or missing.")
    multiallelic: str = option(
        "split",
        choice("split", "skip"),
        "Make a variant of each ALT of a multi-allelic site, or leave such sites out.",
    )
    half_calls: str = option(
        "missing", choice("missing", "haploid"), "What a call such as 0/. becomes."
    )
    missing_calls: str | None = option(
        None,
        choice("missing", "ref"),
        "What ./. means in a VCF: missing, the default, or REF, as where files that list only "
        "each sample's variants were merged.",
    )
    min_dp: int | None = option(
        None, whole(1, 10**9), "Read a VCF's calls as missing if they have fewer reads than this."
    )
    min_gq: int | None = option(
        None, whole(1, 10**9), "Read a VCF's calls as missing if their GQ is below this."
    )
    hard_call_threshold: float | None = option(
        None,
        number(0, 0.4999),
        "A dosage is a call if it lies this near to 0, 1 or 2, and else missing. By default 0.1. "
        "Given, it also makes a VCF's dosages count in place of its GT.",
    )
    ref_allele: str | None = option(
        None,
        choice("first", "last"),
        "Which allele of a BGEN or .gen is REF: the last, the default, or the first, as in UK "
        "Biobank's files.",
    )
    sample_file: str | None = option(
        None, FILE, "The .sample of a BGEN or .gen. By default, the one of the same name."
    )
    pedigree_columns: str | None = option(
        None,
        names("COLUMN,...", "some of fid,iid,parents,sex,pheno"),
        "What a .ped or .fam says of each sample, if not all of fid,iid,parents,sex,pheno.",
    )
    missing_allele: str | None = option(
        None,
        pattern("CODE", "a code without spaces", "[!-~]+"),
        "The code of a missing allele in a .ped or .tped, beside N and NA. By default 0; and 9, -, "
        "* and X, where they cannot be alleles.",
    )
    coding: str | None = option(
        None,
        choice("0/1/2", "-1/0/1", "0/0.5/1"),
        "A table's numbers for the three genotypes. Numbers between them are dosages.",
    )
    rows: str | None = option(
        None, choice("samples", "variants"), "What a table's rows are, if its names do not show it."
    )
    ignore_columns: str | None = option(
        None,
        names("COLUMN,...", "headings or numbers, or none"),
        "A table's columns that look like genotypes but are not, by heading or by number from 1; "
        "or none.",
    )
    reference: str | None = option(
        None, text("NAME"), "The sequence of an alignment that gives REF and the positions."
    )
    cases: int | None = option(
        None, whole(0), "How many of a Chi8 matrix's rows, from the first, are cases."
    )

    def choices(self) -> dict[str, Any]:
        """The options that decide what a store holds, less those left at their defaults."""
        defaults = {one.name: one.default for one in fields(self)}
        given = {name: value for name, value in asdict(self).items() if value != defaults[name]}
        return {name: given[name] for name in given if name not in ("format", "threads", "memory")}


class _Region(Options):
    region: str | list[str] | None = option(
        None,
        REGIONS,
        "Import only this region, or several. Of an indexed VCF or BCF, only those are read.",
    )


class ImportOptions(ReadOptions, _Region):
    threads: int | None = option(
        None,
        whole(1, MAX_THREADS),
        "Threads to import on. By default, every core that dscan may use.",
    )
    memory: int | None = option(None, SIZE, "The most memory to use, such as 4GB.")
