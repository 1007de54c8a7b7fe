"""Tables with a sample in each row: PLINK's .raw, vcftools' .012, BOOST's, Chi8's and others."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import compress, groupby, islice, repeat
from pathlib import Path

import numpy as np

from dscan.fs.streams import check_limits, numbered_lines
from dscan.genotypes.calls import Genotypes
from dscan.genotypes.formats.alleles import Site
from dscan.genotypes.formats.matrices.calls import NO_POSITION, choose_coding, codes_to_variants
from dscan.genotypes.formats.matrices.cells import ALLELES, UNKNOWN_LETTERS
from dscan.genotypes.formats.matrices.columns import find_name_columns, note_unused, paired_names
from dscan.genotypes.formats.matrices.finding import table_of
from dscan.genotypes.formats.matrices.parsing import ParsedRows, RowParser
from dscan.genotypes.formats.matrices.table import GenotypeTable, RawLines, RowSplitter
from dscan.genotypes.formats.plink import files as plink
from dscan.genotypes.formats.reading import ReadContext
from dscan.genotypes.formats.transpose import transposing
from dscan.messages.errors import InputError
from dscan.options.limits import FILESET_SAMPLES, FILESET_VARIANTS
from dscan.tables.cells import as_contig

logger = logging.getLogger(__name__)

_RAW_NAME = re.compile(r"(.+)_([^_]+?)(?:\(/(.+)\))?")
NAME_OF_012 = re.compile(r"(.+\.012)(\.(b?gz|xz|zst))?")


@contextmanager
def read(
    table: GenotypeTable,
    context: ReadContext,
    sites: Iterator[Site] | None = None,
    parse: Callable[[RawLines], ParsedRows] | None = None,
) -> Iterator[Genotypes]:
    """Read and transpose a table with a sample in each row.

    By default the `sites` come from its headings, and `RowParser` is there to `parse` its lines.
    """
    coding = choose_coding(table, context.options)
    traits = [column for column, role in table.roles.items() if role == "phenotype"]
    if table.layout.format == "gametes":
        traits = [column for column in traits if table.names[column].casefold() == "class"]
    trait = traits[0] if len(traits) == 1 else None
    name = _name_column(table)
    note_unused(table, [name, table.column("family"), trait], context)
    if pairs := paired_names(table, "variant", coding.characters.ndim == 2):
        coding = ALLELES
        context.notes["variants with a column for each allele"] += len(pairs)
    ids = pairs or (table.names[column] or "." for column in table.calls)
    sites = sites or _sites_in_order(table, zip(ids, repeat("."), repeat(".")), context)
    with transposing(table.path, context) as transposer:
        pedigree = []
        for _, person, codes in (parse or RowParser(table, coding).rows)(transposer.lines()):
            transposer.append(codes.reshape(-1, 2) if pairs else codes)
            pedigree.append(person)
        labels: dict[int | None, list[str]] = {
            column: [person[i] for person in pedigree] for i, column in enumerate(table.roles)
        }
        batches = ((list(islice(sites, len(codes))), codes) for _, codes in transposer.batches())
        yield Genotypes(
            format=table.layout.format,
            samples=labels.get(name) or [str(n + 1) for n in range(len(pedigree))],
            has_names=name is not None,
            families=labels.get(table.column("family")),
            sexes=labels.get(table.column("sex")),
            phenotypes=labels.get(trait),
            phenotype_column=None if trait is None else f"the {table.names[trait]} column",
            variants=codes_to_variants(table, coding, batches, context),
        )


def _sites_in_order(
    table: GenotypeTable, labels: Iterable[tuple[str, ...]], context: ReadContext
) -> Iterator[Site]:
    """Yield a site for each ID, REF and ALT, at positions 1, 2, 3 and so on."""
    for position, (name, ref, alt) in enumerate(labels, 1):
        context.notes[NO_POSITION] += 1
        site = Site(context.default_contig, position, name, ref, [alt])
        if table.above:
            contig, *cm = (row.cell(table.calls[position - 1]) for row in table.above)
            centimorgans = plink.parse_centimorgans(cm[0]) if cm else 0
            site = site._replace(contig=as_contig(contig or "0"), cm=centimorgans)
        yield site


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


@contextmanager
def read_boost(files: list[Path], context: ReadContext) -> Iterator[Genotypes]:
    """Open BOOST's table, and check that a first column that was only guessed at is a status."""
    (path,) = files
    with read(table_of(path, "boost"), context) as genotypes:
        runs = [status for status, _ in groupby(genotypes.phenotypes or ())]
        if context.options.format is None and any(status.startswith("2") for status in runs):
            raise InputError(
                f"{path} has a row that begins with 2, which is no BOOST label. If it is a "
                "Chi8 matrix, give --cases N. If the first column is the phenotype, give "
                "--format boost; if it numbers the rows, as vcftools does, --format 012."
            )
        # Only labels come in one run of cases and one of controls; else this may be a rare variant.
        if context.options.format is None and len(runs) != 2:
            logger.warning(
                "The first column of %s is read as case status, as in BOOST. If it is a Chi8 "
                "matrix, give --cases N.",
                path,
            )
        yield replace(genotypes, phenotype_column="the first column")


@contextmanager
def read_raw(files: list[Path], context: ReadContext) -> Iterator[Genotypes]:
    """Open the .raw table that `plink --recode A` or `--recode AD` writes."""
    table = table_of(files[0], "raw")
    # --recode AD follows each count with a column that says whether it is 1.
    is_count = np.array([not name.endswith("_HET") for name in table.names[6:]])
    context.notes["dominance columns (_HET), left out"] += int(np.sum(~is_count))
    parser = RowParser(table, choose_coding(table, context.options))

    def parse(lines: RawLines) -> ParsedRows:
        """Parse the rows, and keep only their counts."""
        return ((number, person, codes[is_count]) for number, person, codes in parser.rows(lines))

    labels = map(_parse_raw_heading, compress(table.names[6:], is_count))
    with read(table, context, _sites_in_order(table, labels, context), parse) as genotypes:
        yield replace(genotypes, phenotype_column=None)


def _parse_raw_heading(name: str) -> tuple[str, str, str]:
    """Parse a .raw's heading, such as rs1_G(/A), into the variant's ID, REF and ALT."""
    parts = _RAW_NAME.fullmatch(name)
    return (parts[1], parts[3] or ".", parts[2]) if parts else (name, ".", ".")


def files_beside_012(path: Path) -> list[Path]:
    """Return the .indv and .pos files that name the samples and variants of a .012."""
    named = NAME_OF_012.fullmatch(str(path))
    files = []
    for suffix in ("indv", "pos"):
        plain = f"{named[1] if named else path}.{suffix}"
        candidates = (Path(plain + compression) for compression in plink.COMPRESSION_SUFFIXES)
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
    words = f"a row's number and the variants of {pos.name} make"
    table = replace(table_of(path, "012"), names=[""] * (1 + variants), width_words=words)
    with read(table, context, _read_pos(pos, context)) as genotypes:
        if len(genotypes.samples) != len(samples):
            raise InputError(
                f"{path} has {len(genotypes.samples):,} rows, but {indv.name} names "
                f"{len(samples):,} samples. One is truncated or was edited. Copy both again."
            )
        yield replace(genotypes, samples=samples)


def _read_pos(pos: Path, context: ReadContext) -> Iterator[Site]:
    """Yield a site for each line of vcftools' .pos file."""
    for number, line in numbered_lines(pos):
        cells = line.split()
        if len(cells) != 2:
            raise InputError(
                f"{pos}, line {number}: expected a contig and a position. Correct that line or, "
                "if the file is truncated, copy it again."
            )
        yield Site(cells[0], plink.parse_position(pos, number, cells[1], context), ".", ".", ["."])


@contextmanager
def read_chi8(files: list[Path], context: ReadContext) -> Iterator[Genotypes]:
    """Open a Chi8 matrix, whose first --cases rows are the cases."""
    (path,) = files
    cases = context.options.cases
    if cases is None:
        raise InputError(
            f"{path} is a Chi8 matrix, which does not say how many of its rows are cases. "
            "Give --cases N."
        )
    table = table_of(path, "chi8")
    header = "".join(table.top[0]).upper()
    listed = [(".", *sorted(pair)) for pair in re.findall("([A-Z])/([A-Z])", header)]
    listed = listed if 3 * len(listed) == len(header) else []
    if listed:
        table = replace(table, start=table.start + 1, top=table.top[1:], names=[""] * len(listed))
    parse = None
    # A row of zeros is either genotypes or missing pairs of letters, so more rows have a say.
    if any(re.search("[ACGTUID]", cell.upper()) for cell in {*table.cells(*table.calls)}):
        parse = partial(_parse_letter_pairs, table, listed)
    elif all(len(row) == 1 for row in table.top[:1]):
        table = replace(table, splitter=RowSplitter(""), names=[""] * len(listed or header))
    sites = _sites_in_order(table, listed or repeat((".", ".", ".")), context)
    with read(table, context, sites, parse) as genotypes:
        controls = len(genotypes.samples) - cases
        if controls < 0:
            raise InputError(
                f"--cases is {cases:,}, but {path} has only {len(genotypes.samples):,} rows. "
                "Give the number of cases, which come first."
            )
        status = ["1"] * cases + ["0"] * controls
        yield replace(genotypes, phenotypes=status, phenotype_column="--cases")


def _parse_letter_pairs(
    table: GenotypeTable, pairs: list[tuple[str, ...]], lines: RawLines
) -> ParsedRows:
    """Parse Chi8's rows of bases. `pairs` has each variant's ID and alleles, or is empty."""
    width = len(pairs) or len("".join(table.top[0])) // 2
    listed = np.array([[ord(a), ord(b)] for _, a, b in pairs], np.uint8)
    for number, line in table.rows(lines):
        letters = re.sub(rb"\bNA\b", b"NN", line.encode().upper()).translate(None, b' \t,;"')
        if len(letters) != 2 * width:
            raise InputError(
                f"{table.path}, line {number}: it has {len(letters):,} letters where {width:,} "
                f"variants need {2 * width:,}. Correct that line; write NN for a missing call."
            )
        codes = np.frombuffer(letters, np.uint8).reshape(width, 2)
        valid = np.isin(codes, list(UNKNOWN_LETTERS if pairs else UNKNOWN_LETTERS + b"ACGTUID"))
        if pairs:
            valid |= (codes == listed[:, :1]) | (codes == listed[:, 1:])
        if not valid.all():
            column = int(valid.all(axis=1).argmin())
            call = codes[column].tobytes().decode(errors="replace")
            raise InputError(
                f"{table.path}, line {number}, column {column + 1:,}: {call!r} is not a pair of "
                "that variant's bases. Correct it; write NN for a missing call."
            )
        yield number, [], codes
