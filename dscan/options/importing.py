"""How genotype files are read into a store."""

from dataclasses import asdict
from typing import Any

from dscan.options.declare import Options, option
from dscan.options.kinds import (
    FILE,
    FLAG,
    REGIONS,
    SIZE,
    choice,
    name_list,
    number,
    text,
    text_matching,
    whole_number,
)
from dscan.options.limits import MAX_THREADS

FORMATS = (
    "vcf", "bcf", "vcz", "bed", "pgen", "ped", "tped", "bgen", "gen", "fasta", "phylip", "hapmap",
    "traw", "raw", "012", "bimbam", "rqtl", "table", "gametes", "boost", "chi8",
)  # fmt: skip
_FORMAT = choice(*FORMATS)._replace(metavar="FORMAT")


class ReadOptions(Options):
    """How to read genotype files, for `import` and for every scan."""

    format: str | None = option(
        None,
        _FORMAT,
        f"The format of the genotypes, one of {', '.join(FORMATS)}. By default, it is recognised "
        "from the content.",
    )
    snps_only: bool = option(False, FLAG, "Leave out indels and symbolic alleles.")
    pass_only: bool = option(False, FLAG, "Leave out records whose FILTER is not PASS or missing.")
    multiallelic: str = option(
        "split",
        choice("split", "skip"),
        "Make a variant of each ALT of a multi-allelic site, or leave such sites out.",
    )
    half_calls: str = option(
        "missing",
        choice("missing", "haploid"),
        "Read a half call, such as 0/., as missing or as haploid.",
    )
    missing_calls: str | None = option(
        None,
        choice("missing", "ref"),
        "Read ./. in a VCF as missing (the default) or as homozygous REF. The latter suits a merge "
        "of files that list only each sample's variants.",
    )
    min_dp: int | None = option(
        None,
        whole_number(1, 10**9),
        "Read a VCF's calls as missing if they have fewer reads than this.",
    )
    min_gq: int | None = option(
        None, whole_number(1, 10**9), "Read a VCF's calls as missing if their GQ is below this."
    )
    hard_call_threshold: float | None = option(
        None,
        number(0, 0.4999),
        "The greatest distance from 0, 1 or 2 at which a dosage becomes a call. Other dosages are "
        "missing. By default 0.1. If this is given, a VCF's dosages are read in place of its GT.",
    )
    ref_allele: str | None = option(
        None,
        choice("first", "last"),
        "The allele of a BGEN or .gen that is REF: the last (the default), or the first, as in UK "
        "Biobank's files.",
    )
    sample_file: str | None = option(
        None, FILE, "The .sample of a BGEN or .gen. By default, the one of the same name."
    )
    pedigree_columns: str | None = option(
        None,
        name_list("COLUMN,...", "some of fid,iid,parents,sex,pheno"),
        "The sample columns that a .ped or .fam has, if not all of fid,iid,parents,sex,pheno.",
    )
    missing_allele: str | None = option(
        None,
        text_matching("CODE", "a code without spaces", "[!-~]+"),
        "The code of a missing allele in a .ped or .tped, besides N and NA. By default it is 0, "
        "and also 9, -, * and X where they cannot be alleles.",
    )
    coding: str | None = option(
        None,
        choice("0/1/2", "-1/0/1", "0/0.5/1", "A/H/B", "bases"),
        "How a table writes its genotypes: as three numbers, with dosages in between; as the A, H "
        "and B of a cross; or as bases, among which IUPAC's B, D, H and V are missing.",
    )
    rows: str | None = option(
        None,
        choice("samples", "variants"),
        "Read a table's rows as samples or as variants, if its names do not show which they are.",
    )
    ignore_columns: str | None = option(
        None,
        name_list("COLUMN,...", "headings or numbers, or none"),
        "The columns of a table that look like genotypes but are not, by heading or by number from "
        "1. With none, all such columns are read as genotypes.",
    )
    reference: str | None = option(
        None, text("NAME"), "The sequence of an alignment that gives REF and the positions."
    )
    cases: int | None = option(
        None, whole_number(0), "The number of rows at the top of a Chi8 matrix that are cases."
    )

    def choices(self) -> dict[str, Any]:
        """Return the options that decide what a store holds, less those left at their defaults."""
        return {
            name: value
            for name, value in asdict(self).items()
            if name not in ("format", "threads", "memory")
            and value != self.declarations[name].default
        }


class _ImportRegionOptions(Options):
    """The region to import. As a base class, it puts --region first in the help."""

    region: str | list[str] | None = option(
        None,
        REGIONS,
        "Import only this region, or several. The rest of an indexed VCF or BCF is not even read.",
    )


class ImportOptions(ReadOptions, _ImportRegionOptions):
    """The options of `dscan import`."""

    threads: int | None = option(
        None,
        whole_number(1, MAX_THREADS),
        "The number of threads to import on. By default, one for each core that dscan may use.",
    )
    memory: int | None = option(None, SIZE, "The most memory to use, such as 4GB.")
