"""Tables with a variant in each row: HapMap's, PLINK's .traw, Oxford's .gen and others."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import numpy as np

from dscan.arrays import Array
from dscan.genotypes.calls import Genotypes, VariantBatch
from dscan.genotypes.formats import dosages, oxford
from dscan.genotypes.formats.alleles import Site
from dscan.genotypes.formats.matrices.calls import NO_POSITION, codes_to_variants
from dscan.genotypes.formats.matrices.cells import (
    CellCoding,
    CountCoding,
    LetterCoding,
    ProbabilityCoding,
    has_letters,
)
from dscan.genotypes.formats.matrices.columns import (
    assign_column_roles,
    find_name_columns,
    paired_columns_error,
    paired_names,
)
from dscan.genotypes.formats.matrices.headers import (
    HAPMAP_LABELS,
    TableHeader,
    header_of,
    rows_below,
)
from dscan.genotypes.formats.matrices.layouts import table_of
from dscan.genotypes.formats.matrices.matrix import Dialect, Lines, RowParser, peek, without_fillers
from dscan.genotypes.formats.plink.files import parse_position
from dscan.genotypes.formats.reading import ReadContext, batch_rows
from dscan.tables.cells import as_contig
from dscan.tables.samples import joined_iids

_MakeSite = Callable[[int, list[str]], Site]
"""Makes a site of a line's number and labels."""
# TASSEL's codes for three possible bases, and for an insertion beside a deletion.
_HAPMAP_LETTERS = dict.fromkeys((b"B", b"D", b"H", b"V", b"X", b"Z"), b"NN") | {b"0": b"+-"}


def _batches(
    parser: RowParser, lines: Lines, samples: int, make_site: _MakeSite
) -> Iterator[tuple[list[Site], Array]]:
    """Yield the sites and the cell codes of a table's rows, in batches."""
    rows = parser.rows(lines)
    while batch := list(islice(rows, batch_rows(samples))):
        sites = [make_site(number, labels) for number, labels, _ in batch]
        yield sites, np.array([codes for _, _, codes in batch])


def _read_variant_rows(
    path: Path,
    header: TableHeader,
    labels: list[int],
    coding: CellCoding,
    make_site: _MakeSite,
    context: ReadContext,
) -> Genotypes:
    """Open a table with a variant in each row, and a sample in each column but the `labels`."""
    names = [name for column, name in enumerate(header.names) if column not in labels]
    parser = RowParser(path, header.dialect, len(header.names), labels, coding)
    batches = _batches(parser, rows_below(header, context.lines(path)), len(names), make_site)
    return Genotypes(
        format=header.format,
        samples=[name or str(number) for number, name in enumerate(names, 1)],
        has_names=any(names),
        variants=codes_to_variants(path, batches, context, is_stated=header.format == "traw"),
    )


def _parse_allele_list(text: str) -> tuple[str, list[str]]:
    """Parse REF and the ALTs from a cell such as A/G, A>G, [A/G] or AG."""
    text = text.upper().strip("[]() ")
    listed = [*text] if re.fullmatch("[ACGT]{2,4}", text) else re.split(r"->|[/|,;:>_ ]", text)
    ref, *alts = [allele for allele in dict.fromkeys(listed) if allele not in ("N", "NA", "")] or [
        "."
    ]
    return ref, alts or ["."]


@contextmanager
def read_hapmap(files: list[Path], context: ReadContext) -> Iterator[Genotypes]:
    """Open a HapMap table, whose calls are in letters or in numbers."""
    (path,) = files
    header = header_of(path, "hapmap")
    top, _ = peek(path, rows_below(header, context.lines(path, 0)), "variants")
    calls = (cell for line in top for cell in header.dialect.cells(line)[HAPMAP_LABELS:1000])
    coding = LetterCoding(_HAPMAP_LETTERS) if has_letters(calls) else CountCoding(context.options)

    def make_site(line: int, labels: list[str]) -> Site:
        """Make a site of the labels of a HapMap row."""
        name, alleles, contig, position = labels[:4]
        ref, alts = _parse_allele_list(alleles)
        return Site(
            as_contig(contig), parse_position(path, line, position, context), name, ref, alts
        )

    yield _read_variant_rows(path, header, [*range(HAPMAP_LABELS)], coding, make_site, context)


@contextmanager
def read_traw(files: list[Path], context: ReadContext) -> Iterator[Genotypes]:
    """Open the .traw table that `plink --recode A-transpose` writes."""
    (path,) = files

    def make_site(line: int, labels: list[str]) -> Site:
        """Make a site of the labels of a .traw row. The counted allele is ALT."""
        contig, name, _, position, counted, other = labels
        return Site(
            as_contig(contig), parse_position(path, line, position, context), name, other, [counted]
        )

    coding = CountCoding(context.options, has_dosages=True)
    genotypes = _read_variant_rows(
        path, header_of(path, "traw"), [*range(6)], coding, make_site, context
    )
    if iids := joined_iids(genotypes.samples):
        pairs = zip(genotypes.samples, iids, strict=True)
        genotypes = replace(
            genotypes, samples=iids, families=[name[: -len(iid) - 1] for name, iid in pairs]
        )
    yield genotypes


@contextmanager
def read_table(files: list[Path], context: ReadContext) -> Iterator[Genotypes]:
    """Open a table of no fixed format that has a variant in each row."""
    (path,) = files
    table = assign_column_roles(table_of(path), context.options, by_variant=True)
    default_positions = count(1)
    if paired_names(table):
        raise paired_columns_error(table, "sample")
    columns = {role: table.column(role) for role in ("position", "ref", "alt", "alleles")}
    columns["contig"] = table.column("contig", "linkage")
    columns["id"] = next(iter(find_name_columns(table, "variant", "name", "sample")), None)
    table.note_unused([*columns.values()], context)
    offsets = {role: table.label_offset(column) for role, column in columns.items()}

    def make_site(line: int, labels: list[str]) -> Site:
        """Make a site of the labels of a row, with defaults for those that the table lacks."""
        cells = {role: labels[offset] for role, offset in offsets.items() if offset is not None}
        ref, alts = _parse_allele_list(cells.get("alleles", ""))
        if "alt" in cells:
            alts = [cells["alt"]]
        if "position" in cells:
            position = parse_position(path, line, cells["position"], context)
        else:
            position = next(default_positions)
            context.notes[NO_POSITION] += 1
        contig = as_contig(cells.get("contig", context.default_contig))
        return Site(contig, position, cells.get("id") or ".", cells.get("ref", ref), alts)

    yield _read_variant_rows(
        path, table.header, [*table.roles], table.coding(context.options), make_site, context
    )


@contextmanager
def read_gen(files: list[Path], context: ReadContext) -> Iterator[Genotypes]:
    """Open an Oxford .gen with its .sample, and call genotypes from its probabilities."""
    path, sample_file = files
    sample_sheet = oxford.read_samples(sample_file, "gen", context)
    samples = len(sample_sheet.samples)
    top, lines = peek(path, without_fillers(context.lines(path)), "variants")
    # Some programs write the chromosome in a column of its own before the two IDs.
    labels = 6 if len(top[0].split()) == 6 + 3 * samples else 5
    parser = RowParser(
        path, Dialect(None), labels + 3 * samples, range(labels), ProbabilityCoding()
    )
    parser.width_words = f"the {samples:,} samples of {sample_file.name} need"
    contig_of = oxford.make_contig_finder(path, labels, context)

    def make_site(line: int, labels: list[str]) -> Site:
        """Make a site of the labels of a .gen row."""
        *_, name, position, first, second = labels
        site = Site(
            contig_of(labels), parse_position(path, line, position, context), name, first, [second]
        )
        return oxford.choose_ref(site, context)

    def decode(batch: tuple[list[Site], Array]) -> VariantBatch:
        """Call the genotypes of some rows' probabilities, and convert them to variants."""
        sites, probabilities = batch
        probabilities = probabilities.reshape(len(sites), samples, 3)
        called = dosages.from_probabilities(
            probabilities, 1, np.zeros(probabilities.shape[:2], np.bool_), context.options
        )
        return oxford.as_variants(path, sites, called, False, context)

    yield replace(
        sample_sheet, variants=map(decode, _batches(parser, lines, 4 * samples, make_site))
    )
