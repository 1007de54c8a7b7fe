"""Tables with a named sample in each row: PLINK's .raw, vcftools' .012, GAMETES and others."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from dscan.fs.streams import check_limits, numbered_lines
from dscan.genotypes.calls import Genotypes
from dscan.genotypes.formats.alleles import Site
from dscan.genotypes.formats.matrices.calls import decoded, in_order, of_columns
from dscan.genotypes.formats.matrices.cells import Bases, Counts, Letters
from dscan.genotypes.formats.matrices.columns import (
    Table,
    name_columns,
    paired_names,
    settled,
    two_columns,
)
from dscan.genotypes.formats.matrices.headers import header_of, rows_below
from dscan.genotypes.formats.matrices.layouts import table_below, table_of
from dscan.genotypes.formats.matrices.matrix import Dialect, Matrix, peek, without_fillers
from dscan.genotypes.formats.plink.files import PACKINGS, of_people, position_of
from dscan.genotypes.formats.reading import Reading
from dscan.genotypes.formats.transpose import transposing
from dscan.messages.errors import InputError
from dscan.options.limits import FILESET_SAMPLES, FILESET_VARIANTS

_RAW_NAME = re.compile(r"(.+)_([^_]+?)(?:\(/(.+)\))?")
_012 = re.compile(r"(.+\.012)(\.(b?gz|xz|zst))?")


@contextmanager
def read_raw(files: list[Path], reading: Reading) -> Iterator[Genotypes]:
    (path,) = files
    header = header_of(path, "raw")
    # --recode AD follows each count with a column that says whether it is 1.
    counts = np.array([not name.endswith("_HET") for name in header.names[6:]])
    reading.notes["dominance columns (_HET), left out"] += int(np.sum(~counts))
    coding = Counts(reading.options, has_dosages=True)
    matrix = Matrix(path, header.dialect, len(header.names), range(6), coding)
    with transposing(path, reading) as turned:
        people = []
        for _, person, codes in matrix.rows(peek(path, rows_below(header, turned.lines()))[1]):
            turned.append(codes[counts])
            people.append(person)
        names = (name for name in header.names[6:] if not name.endswith("_HET"))
        batches = of_columns(turned, in_order(map(_raw_label, names), reading))
        yield of_people("raw", people, decoded(path, batches, reading, is_stated=True))


def _raw_label(name: str) -> tuple[str, str, str]:
    parts = _RAW_NAME.fullmatch(name)
    return (parts[1], parts[3] or ".", parts[2]) if parts else (name, ".", ".")


@contextmanager
def read_gametes(files: list[Path], reading: Reading) -> Iterator[Genotypes]:
    (path,) = files
    header = header_of(path, "gametes")
    status = [name.casefold() for name in header.names].index("class")
    with _read(table_below(path, header), reading, status) as genotypes:
        yield genotypes


@contextmanager
def read_table(files: list[Path], reading: Reading) -> Iterator[Genotypes]:
    with _read(table_of(files[0]), reading) as genotypes:
        yield genotypes


@contextmanager
def _read(table: Table, reading: Reading, trait: int | None = None) -> Iterator[Genotypes]:
    table = settled(table, False, reading.options)
    path, header, coding = table.path, table.header, table.coding(reading.options)
    if not table.calls:
        raise InputError(f"{path} has no variants. Give a table with columns of genotypes.")
    if trait is None and list(table.roles.values()).count("phenotype") == 1:
        trait = table.column("phenotype")
    name, family = _name_column(table), table.column("family")
    table.note_unused([name, family, trait], reading)
    if ids := paired_names(table):
        if not isinstance(coding, Letters):
            raise two_columns(table, "variant")
        coding = Bases()
        reading.notes["variants with a column for each allele"] += len(ids)
    ids = ids or [header.names[column] or "." for column in table.calls]
    matrix = Matrix(path, header.dialect, len(header.names), [*table.roles], coding)
    with transposing(path, reading) as turned:
        people = []
        for _, person, codes in matrix.rows(peek(path, rows_below(header, turned.lines()))[1]):
            turned.append(codes.reshape(-1, 2) if isinstance(coding, Bases) else codes)
            people.append(person)

        def cells(column: int | None) -> list[str] | None:
            place = table.place(column)
            return None if place is None else [person[place] for person in people]

        sites = in_order(((one, ".", ".") for one in ids), reading)
        yield Genotypes(
            format=header.format,
            samples=cells(name) or [str(n + 1) for n in range(len(people))],
            has_names=name is not None,
            families=cells(family),
            phenotypes=cells(trait),
            phenotype_column=None if trait is None else f"the {header.names[trait]} column",
            variants=decoded(path, of_columns(turned, sites), reading),
        )


def _name_column(table: Table) -> int | None:
    columns = name_columns(table, "sample", "name")
    if len(columns) > 1:
        one, two = map(table.title, columns[:2])
        raise InputError(
            f"In {table.path}, the samples could be named by column {one} or by {two}. Head the "
            f"right one IID, or leave out the other, as with --ignore-columns {one}."
        )
    return columns[0] if columns else None


def is_012(path: Path) -> bool:
    return bool(_012.fullmatch(path.name))


def files_beside_012(path: Path) -> list[Path]:
    """Its samples and its positions."""
    named, files = _012.fullmatch(str(path)), []
    for suffix in ("indv", "pos"):
        plain = f"{named[1] if named else path}.{suffix}"
        found = [file for packing in PACKINGS if (file := Path(plain + packing)).is_file()]
        if not found:
            raise InputError(
                f"{plain} is missing. The matrix of `vcftools --012` needs its .indv and .pos "
                "beside it."
            )
        files.append(found[0])
    return files


@contextmanager
def read_012(files: list[Path], reading: Reading) -> Iterator[Genotypes]:
    path, indv, pos = files
    check_limits(indv, FILESET_SAMPLES)
    check_limits(pos, FILESET_VARIANTS)
    samples = [line.strip() for _, line in numbered_lines(indv)]
    if not (variants := sum(1 for _ in _sites(pos, reading))):
        raise InputError(f"{pos} has no variants. Restore it, or run vcftools again.")
    with transposing(path, reading) as turned:
        top, lines = peek(path, without_fillers(turned.lines()))
        matrix = Matrix(path, Dialect.of(top[0]), 1 + variants, [0], Counts(reading.options))
        matrix.width_words = f"a row's number and the variants of {pos.name} make"
        for _, _, codes in matrix.rows(lines):
            turned.append(codes)
        if turned.samples != len(samples):
            raise InputError(
                f"{path} has {turned.samples:,} rows, but {indv.name} names {len(samples):,} "
                "samples. One of them is truncated or was edited. Copy both again."
            )
        batches = of_columns(turned, _sites(pos, reading))
        yield Genotypes(
            format="012", samples=samples, variants=decoded(path, batches, reading, is_stated=True)
        )


def _sites(pos: Path, reading: Reading) -> Iterator[Site]:
    for number, line in numbered_lines(pos):
        if len(cells := line.split()) != 2:
            raise InputError(
                f"{pos}, line {number}: expected a contig and a position. Correct that line or, "
                "if the file is truncated, copy it again."
            )
        yield Site(cells[0], position_of(pos, number, cells[1], reading), ".", ".", ["."])
