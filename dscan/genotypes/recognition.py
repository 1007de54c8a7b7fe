"""Tells the format of an input, and which files belong to it."""

import re
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from dscan.fs.streams import text_head_of
from dscan.genotypes.calls import Genotypes
from dscan.genotypes.formats import alignments, bgen, oxford, phylip
from dscan.genotypes.formats.matrices import columns, finding, sample_rows, variant_rows
from dscan.genotypes.formats.plink import bed, ped, pgen
from dscan.genotypes.formats.plink import files as plink
from dscan.genotypes.formats.reading import ReadContext
from dscan.genotypes.formats.vcf import bcf, text, vcz
from dscan.messages.errors import InputError
from dscan.options import ImportOptions, ReadOptions, flag_of

_Options = TypeVar("_Options", bound=ReadOptions)


def _read_table(
    format: str, files: list[Path], context: ReadContext
) -> AbstractContextManager[Genotypes]:
    """Open a table of this `format`, with the reader for rows of variants or of samples."""
    table = finding.table_of(files[0], format)
    by_variant = columns.has_variant_rows(table, context.options)
    table = columns.assign_column_roles(table, context.options, by_variant)
    return (variant_rows.read if by_variant else sample_rows.read)(table, context)


READERS: dict[str, Callable[[list[Path], ReadContext], AbstractContextManager[Genotypes]]] = {
    "vcf": text.read,
    "bcf": bcf.read,
    "vcz": vcz.read,
    "bed": bed.read,
    "pgen": pgen.read,
    "ped": ped.read_ped,
    "tped": ped.read_tped,
    "bgen": bgen.read,
    "gen": variant_rows.read_gen,
    "fasta": alignments.read_fasta,
    "phylip": phylip.read,
    "hapmap": partial(_read_table, "hapmap"),
    "traw": partial(_read_table, "traw"),
    "raw": sample_rows.read_raw,
    "012": sample_rows.read_012,
    "bimbam": partial(_read_table, "bimbam"),
    "rqtl": partial(_read_table, "rqtl"),
    "table": partial(_read_table, "table"),
    "gametes": partial(_read_table, "gametes"),
    "boost": sample_rows.read_boost,
    "chi8": sample_rows.read_chi8,
}
VCF_FORMATS = ("vcf", "bcf", "vcz")
_BY_CONTENT = {
    "vcz": vcz.recognise,
    "bgen": bgen.recognise,
    "bcf": bcf.recognise,
    "vcf": text.recognise,
    "fasta": alignments.recognise,
    "phylip": phylip.recognise,
}
_NUMERIC_TABLES = ("table", "gametes", "boost", "chi8", "hapmap", "rqtl")
# The options that apply only to some formats, with those formats in words and by name.
_FORMATS_OF_OPTION = {
    "cases": ("a Chi8 matrix", ("chi8",)),
    "reference": ("an alignment", ("fasta", "phylip")),
    "rows": ("a table of genotypes", ("table",)),
    "ignore_columns": ("a table of genotypes", ("table", "gametes")),
    "coding": ("a table of genotypes", _NUMERIC_TABLES),
    "missing_allele": ("a .ped or .tped", ("ped", "tped")),
    "pedigree_columns": ("a .ped, .fam or .tfam", ("ped", "tped", "bed")),
    "hard_call_threshold": (
        "dosages",
        (*VCF_FORMATS, *_NUMERIC_TABLES, "pgen", "bgen", "gen", "raw", "traw", "bimbam"),
    ),
    **dict.fromkeys(("ref_allele", "sample_file"), ("a BGEN or .gen", ("bgen", "gen"))),
    **dict.fromkeys(("missing_calls", "min_dp", "min_gq"), ("a VCF", VCF_FORMATS)),
}


class Fileset(NamedTuple):
    """The format and the files of one input, such as a VCF, or a .bed with its .bim and .fam."""

    format: str
    files: list[Path]


def check_options(filesets: list[Fileset], options: ImportOptions) -> None:
    """Refuse an option that applies to the format of none of the `filesets`."""
    for name, (in_words, formats) in _FORMATS_OF_OPTION.items():
        if getattr(options, name) is not None and all(
            fileset.format not in formats for fileset in filesets
        ):
            raise InputError(
                f"{flag_of(name)} is for {in_words}, but the format of {filesets[0].files[0]} is "
                f"{filesets[0].format}. Leave it out."
            )


def options_for(formats: Collection[str], options: _Options) -> _Options:
    """Return `options` with those unset that apply to none of these `formats`."""
    unset: dict[str, Any] = {
        name: None
        for name, (_, applies_to) in _FORMATS_OF_OPTION.items()
        if set(applies_to).isdisjoint(formats)
    }
    return replace(options, **unset)


def recognise(path: Path, options: ImportOptions) -> Fileset:
    """Return the format of the input at `path`, and all the files that belong to it."""
    format, files = _detect_format(path, options)
    if format in ("bgen", "gen"):
        files += oxford.find_sample_file(path, options, is_needed=format == "gen")
    if format == "012":
        files += sample_rows.files_beside_012(path)
    return Fileset(format, files)


def _detect_format(path: Path, options: ImportOptions) -> Fileset:
    """Tell an input's format by --format, its first bytes, its name or its layout.

    A PLINK fileset comes with all its files.
    """
    asked = options.format
    if asked in (None, "vcz") and path.is_dir() and vcz.recognise(path):
        return Fileset("vcz", [path])
    # A .pvar begins like a VCF.
    if asked is None and path.is_file() and ".pvar" not in path.suffixes[-2:]:
        for format, is_in_format in _BY_CONTENT.items():
            if is_in_format(path):
                return Fileset(format, [path])
    fileset_formats = [format for format in plink.FILESET_FORMATS if asked in (None, format)]
    if fileset := plink.find_fileset(path, fileset_formats):
        return Fileset(*fileset)
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a genotype file or a dscan store.")
    if not path.is_file():
        raise InputError(
            f"{path} is a folder or a pipe. Give a genotype file that is an ordinary file."
        )
    if path.stat().st_size == 0:
        raise InputError(f"{path} is empty. Copy or create it again.")
    if asked in plink.FILESET_FORMATS:
        raise InputError(
            f"{path} is not named like part of a {asked} fileset, whose files are found by their "
            "suffixes. Rename the files, or leave out --format."
        )
    known_format = asked or _detect_table_format(path, options)
    if known_format:
        return Fileset(known_format, [path])
    raise InputError(
        f"{path} is neither a VCF nor in another format that dscan recognises: BCF, VCF Zarr, "
        "PLINK, BGEN, Oxford, HapMap, BIMBAM, FASTA, PHYLIP or a table of genotypes. Name its "
        "format with --format, or convert it with `bcftools view -Oz` or `plink2 --make-bed`."
    )


def _detect_table_format(path: Path, options: ImportOptions) -> str | None:
    """Tell the format of a text table from its first rows. Returns None if it is no table."""
    head = text_head_of(path)
    if not head or re.search(rb"[\x01-\x08\x0e-\x1f]", head):
        return None
    if oxford.is_gen(path, head):
        return "gen"
    table = finding.find_table(path)
    if sample_rows.NAME_OF_012.fullmatch(path.name) and not (table and table.layout.header):
        return "012"
    format = table.layout.format if table else None
    # Nothing but numbers fits both.
    return "chi8" if format == "boost" and options.cases is not None else format
