"""Tables with a named sample in each row: PLINK's .raw, vcftools' .012, GAMETES and others."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from dscan.fs.streams import check_limits, numbered_lines
from dscan.genotypes.calls import Genotypes
from dscan.genotypes.formats.alleles import Site
from dscan.genotypes.formats.matrices.calls import (
    codes_to_variants,
    sites_in_order,
    transposed_batches,
)
from dscan.genotypes.formats.matrices.cells import BaseCoding, CountCoding, LetterCoding
from dscan.genotypes.formats.matrices.columns import (
    GenotypeTable,
    assign_column_roles,
    find_name_columns,
    paired_columns_error,
    paired_names,
)
from dscan.genotypes.formats.matrices.headers import header_of, rows_below
from dscan.genotypes.formats.matrices.layouts import table_below, table_of
from dscan.genotypes.formats.matrices.matrix import Dialect, RowParser, peek, without_fillers
from dscan.genotypes.formats.plink.files import COMPRESSION_SUFFIXES, fam_genotypes, parse_position
from dscan.genotypes.formats.reading import ReadContext
from dscan.genotypes.formats.transpose import transposing
from dscan.messages.errors import InputError
from dscan.options.limits import FILESET_SAMPLES, FILESET_VARIANTS

_RAW_NAME = re.compile(r"(.+)_([^_]+?)(?:\(/(.+)\))?")
_012 = re.compile(r"(.+\.012)(\.(b?gz|xz|zst))?")


@contextmanager
def read_raw(files: list[Path], context: ReadContext) -> Iterator[Genotypes]:
    """Open the .raw table that `plink --recode A` or `--recode AD` writes."""
    (path,) = files
    header = header_of(path, "raw")
    # --recode AD follows each count with a column that says whether it is 1.
    is_count = np.array([not name.endswith("_HET") for name in header.names[6:]])
    context.notes["dominance columns (_HET), left out"] += int(np.sum(~is_count))
    coding = CountCoding(context.options, has_dosages=True)
    parser = RowParser(path, header.dialect, len(header.names), range(6), coding)
    with transposing(path, context) as transposer:
        pedigree = []
        _, lines = peek(path, rows_below(header, transposer.lines()))
        for _, person, codes in parser.rows(lines):
            transposer.append(codes[is_count])
            pedigree.append(person)
        names = (name for name in header.names[6:] if not name.endswith("_HET"))
        batches = transposed_batches(
            transposer, sites_in_order(map(_parse_raw_heading, names), context)
        )
        yield fam_genotypes(
            "raw", pedigree, codes_to_variants(path, batches, context, is_stated=True)
        )


def _parse_raw_heading(name: str) -> tuple[str, str, str]:
    """Parse a .raw's heading, such as rs1_G(/A), into the variant's ID, REF and ALT."""
    parts = _RAW_NAME.fullmatch(name)
    return (parts[1], parts[3] or ".", parts[2]) if parts else (name, ".", ".")


@contextmanager
def read_gametes(files: list[Path], context: ReadContext) -> Iterator[Genotypes]:
    """Open a GAMETES or MDR table, whose column named class holds the case status."""
    (path,) = files
    header = header_of(path, "gametes")
    status = [name.casefold() for name in header.names].index("class")
    with _read_sample_rows(table_below(path, header), context, status) as genotypes:
        yield genotypes


@contextmanager
def read_table(files: list[Path], context: ReadContext) -> Iterator[Genotypes]:
    """Open a table of no fixed format that has a sample in each row."""
    with _read_sample_rows(table_of(files[0]), context) as genotypes:
        yield genotypes


@contextmanager
def _read_sample_rows(
    table: GenotypeTable, context: ReadContext, trait: int | None = None
) -> Iterator[Genotypes]:
    """Read and transpose a table with a sample in each row.

    `trait` is the column of the phenotype; by default, the only one that is headed as such.
    """
    table = assign_column_roles(table, context.options, by_variant=False)
    path = table.path
    header = table.header
    coding = table.coding(context.options)
    if not table.calls:
        raise InputError(f"{path} has no variants. Give a table with columns of genotypes.")
    if trait is None and list(table.roles.values()).count("phenotype") == 1:
        trait = table.column("phenotype")
    name = _name_column(table)
    family = table.column("family")
    table.note_unused([name, family, trait], context)
    if ids := paired_names(table):
        if not isinstance(coding, LetterCoding):
            raise paired_columns_error(table, "variant")
        coding = BaseCoding()
        context.notes["variants with a column for each allele"] += len(ids)
    ids = ids or [header.names[column] or "." for column in table.calls]
    parser = RowParser(path, header.dialect, len(header.names), [*table.roles], coding)
    with transposing(path, context) as transposer:
        pedigree = []
        _, lines = peek(path, rows_below(header, transposer.lines()))
        for _, person, codes in parser.rows(lines):
            transposer.append(codes.reshape(-1, 2) if isinstance(coding, BaseCoding) else codes)
            pedigree.append(person)

        def cells(column: int | None) -> list[str] | None:
            """Return every sample's cell in a column of labels; None for None."""
            offset = table.label_offset(column)
            return None if offset is None else [person[offset] for person in pedigree]

        sites = sites_in_order(((variant_id, ".", ".") for variant_id in ids), context)
        yield Genotypes(
            format=header.format,
            samples=cells(name) or [str(n + 1) for n in range(len(pedigree))],
            has_names=name is not None,
            families=cells(family),
            phenotypes=cells(trait),
            phenotype_column=None if trait is None else f"the {header.names[trait]} column",
            variants=codes_to_variants(path, transposed_batches(transposer, sites), context),
        )


def _name_column(table: GenotypeTable) -> int | None:
    """Return the column that names the samples, if any, and refuse a table with two."""
    columns = find_name_columns(table, "sample", "name")
    if len(columns) > 1:
        first, second = map(table.title, columns[:2])
        raise InputError(
            f"In {table.path}, the samples could be named by column {first} or by {second}. Head "
            f"the right one IID, or leave out the other, as with --ignore-columns {first}."
        )
    return columns[0] if columns else None


def is_012(path: Path) -> bool:
    """Tell whether a file is named like the matrix of `vcftools --012`."""
    return bool(_012.fullmatch(path.name))


def files_beside_012(path: Path) -> list[Path]:
    """Return the .indv and .pos files that name the samples and variants of a .012."""
    named = _012.fullmatch(str(path))
    files = []
    for suffix in ("indv", "pos"):
        plain = f"{named[1] if named else path}.{suffix}"
        candidates = (Path(plain + compression) for compression in COMPRESSION_SUFFIXES)
        present = [file for file in candidates if file.is_file()]
        if not present:
            raise InputError(
                f"{plain} is missing. The matrix of `vcftools --012` needs its .indv and .pos "
                "beside it."
            )
        files.append(present[0])
    return files


@contextmanager
def read_012(files: list[Path], context: ReadContext) -> Iterator[Genotypes]:
    """Open the matrix of `vcftools --012`, with its .indv and .pos."""
    path, indv, pos = files
    check_limits(indv, FILESET_SAMPLES)
    check_limits(pos, FILESET_VARIANTS)
    samples = [line.strip() for _, line in numbered_lines(indv)]
    variants = sum(1 for _ in _read_pos(pos, context))
    if not variants:
        raise InputError(f"{pos} has no variants. Restore it, or run vcftools again.")
    with transposing(path, context) as transposer:
        top, lines = peek(path, without_fillers(transposer.lines()))
        parser = RowParser(
            path, Dialect.of(top[0]), 1 + variants, [0], CountCoding(context.options)
        )
        parser.width_words = f"a row's number and the variants of {pos.name} make"
        for _, _, codes in parser.rows(lines):
            transposer.append(codes)
        if transposer.samples != len(samples):
            raise InputError(
                f"{path} has {transposer.samples:,} rows, but {indv.name} names {len(samples):,} "
                "samples. One of them is truncated or was edited. Copy both again."
            )
        batches = transposed_batches(transposer, _read_pos(pos, context))
        yield Genotypes(
            format="012",
            samples=samples,
            variants=codes_to_variants(path, batches, context, is_stated=True),
        )


def _read_pos(pos: Path, context: ReadContext) -> Iterator[Site]:
    """Yield a site for each line of vcftools' .pos file."""
    for number, line in numbered_lines(pos):
        cells = line.split()
        if len(cells) != 2:
            raise InputError(
                f"{pos}, line {number}: expected a contig and a position. Correct that line or, "
                "if the file is truncated, copy it again."
            )
        yield Site(cells[0], parse_position(pos, number, cells[1], context), ".", ".", ["."])
