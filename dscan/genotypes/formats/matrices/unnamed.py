"""Tables with a sample in each row and no names at all: BOOST's, and Chi8's matrix."""

import logging
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import groupby, islice, repeat
from pathlib import Path

import numpy as np

from dscan.arrays import Codes
from dscan.fs.streams import decode, lines_of
from dscan.genotypes.calls import Genotypes
from dscan.genotypes.formats.matrices.calls import (
    codes_to_variants,
    sites_in_order,
    transposed_batches,
)
from dscan.genotypes.formats.matrices.cells import (
    UNKNOWN_LETTERS,
    CellCoding,
    CountCoding,
    is_number,
)
from dscan.genotypes.formats.matrices.matrix import (
    Dialect,
    Lines,
    RowParser,
    bad_cell_error,
    check_width,
    peek,
    without_fillers,
)
from dscan.genotypes.formats.reading import ReadContext
from dscan.genotypes.formats.transpose import Transposer, transposing
from dscan.messages.errors import InputError

logger = logging.getLogger(__name__)

_SEPARATORS = b' \t,;"'
_LETTERS = b"ACGTUID" + UNKNOWN_LETTERS
_ALLELE_HEADER = re.compile(rb'(?:[\s,;"]*+[A-Za-z]/[A-Za-z])++[\s,;"]*+')


def recognise(path: Path, has_cases: bool) -> str | None:
    """Return "boost" or "chi8" if a file's first row is of that format, or else None."""
    with closing(lines_of(path)) as lines:
        _, first = next(without_fillers(lines), (0, b""))
    return format_of_row(first, has_cases)


def format_of_row(row: bytes, has_cases: bool) -> str | None:
    """Return "boost" or "chi8" if a row is of that format, or else None.

    Separated numbers fit both, and are taken for Chi8's if --cases was given (`has_cases`).
    """
    if _ALLELE_HEADER.fullmatch(row) or _is_row_of_letters(row):
        return "chi8"
    cells = Dialect.of(row).cells(row)
    if len(cells) > 1:
        return ("chi8" if has_cases else "boost") if all(map(is_number, cells)) else None
    return "chi8" if re.fullmatch(rb"[012][0129.?-]+", row.strip()) else None


@contextmanager
def read_boost(files: list[Path], context: ReadContext) -> Iterator[Genotypes]:
    """Open BOOST's table, in which each row has a case status and then the genotypes."""
    (path,) = files
    is_guess = context.options.format is None
    with transposing(path, context) as transposer:
        top, lines = peek(path, without_fillers(transposer.lines()))
        dialect = Dialect.of(top[0])
        width = dialect.width(top)
        if width < 2:
            raise InputError(
                f"{path} has no variants after its labels. Separate the columns by spaces or tabs."
            )
        parser = RowParser(path, dialect, width, [0], CountCoding(context.options))
        phenotypes = []
        for number, (label,), codes in parser.rows(lines):
            if is_guess and label.startswith("2"):
                raise InputError(
                    f"{path}, line {number} begins with 2, which is no BOOST label. If it is a "
                    "Chi8 matrix, give --cases N. If the first column is the phenotype, give "
                    "--format boost; if it numbers the rows, as vcftools does, --format 012."
                )
            transposer.append(codes)
            phenotypes.append(label)
        # Only labels come in one run of cases and one of controls; else this may be a rare variant.
        if is_guess and sum(1 for _ in groupby(phenotypes)) != 2:
            logger.warning(
                "The first column of %s is read as case status, as in BOOST. If it is a Chi8 "
                "matrix, give --cases N.",
                path,
            )
        yield _numbered_genotypes(
            path, "boost", phenotypes, "the first column", transposer, None, context
        )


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
    with transposing(path, context) as transposer:
        top, lines = peek(path, without_fillers(transposer.lines()))
        pairs = None
        if _ALLELE_HEADER.fullmatch(top[0]):
            pairs = [sorted(pair) for pair in re.findall(r"(\w)/(\w)", decode(top[0]).upper())]
            top, lines = peek(path, islice(lines, 1, None))
        for codes in _parse_chi8_rows(path, top, lines, pairs, CountCoding(context.options)):
            transposer.append(codes)
        if cases > transposer.samples:
            raise InputError(
                f"--cases is {cases:,}, but {path} has only {transposer.samples:,} rows. "
                "Give the number of cases, which come first."
            )
        status = ["1"] * cases + ["0"] * (transposer.samples - cases)
        yield _numbered_genotypes(path, "chi8", status, "--cases", transposer, pairs, context)


def _parse_chi8_rows(
    path: Path, top: list[bytes], lines: Lines, pairs: list[list[str]] | None, coding: CellCoding
) -> Iterator[Codes]:
    """Yield the codes of each row of a Chi8 matrix, in letters or in numbers.

    `pairs` has each variant's two alleles, if a header lists them.
    """
    # A row of zeros is either genotypes or missing pairs of letters, so more rows have a say.
    if any(map(_is_row_of_letters, top)):
        width = len(pairs) if pairs else len(top[0].translate(None, _SEPARATORS)) // 2
        listed = np.array([[ord(a), ord(b)] for a, b in pairs], np.uint8) if pairs else None
        return (
            _parse_letter_pairs(f"{path}, line {number}", line, width, listed)
            for number, line in lines
        )
    dialect = Dialect.of(top[0])
    width = dialect.width(top)
    if width == 1:
        width = len(pairs or top[0].strip())
        return (
            _parse_unseparated(f"{path}, line {number}", line, width, coding)
            for number, line in lines
        )
    parser = RowParser(path, dialect, len(pairs) if pairs else width, [], coding)
    return (codes for *_, codes in parser.rows(lines))


def _parse_unseparated(where: str, line: bytes, width: int, coding: CellCoding) -> Codes:
    """Parse a row without separators, such as 0120, into codes."""
    cells = np.frombuffer(line.strip(), np.uint8)
    check_width(where, len(cells), width)
    is_genotype = coding.is_character.take(cells)
    if not is_genotype.all():
        column = int(is_genotype.argmin())
        raise bad_cell_error(where, column, cells[column].tobytes(), coding)
    return coding.characters.take(cells)


def _is_row_of_letters(line: bytes) -> bool:
    """Tell whether a line is a row of calls that are pairs of bases."""
    letters = line.upper().replace(b"NA", b"").translate(None, _SEPARATORS + UNKNOWN_LETTERS)
    if len(letters) < 2 or letters.translate(None, _LETTERS):
        return False
    cells = re.findall(rb'[^\s,;"]+', line)
    return len(cells) == 1 or max(map(len, cells)) <= 2


def _parse_letter_pairs(where: str, line: bytes, width: int, listed: Codes | None) -> Codes:
    """Parse a row of pairs of bases into [variant, copy] codes, and check them.

    `listed` has each variant's two alleles, if a header lists them.
    """
    letters = re.sub(rb"\bNA\b", b"NN", line.upper()).translate(None, _SEPARATORS)
    if len(letters) != 2 * width:
        raise InputError(
            f"{where}: it has {len(letters):,} letters where {width:,} variants need "
            f"{2 * width:,}. Correct that line; write NN for a missing call."
        )
    codes = np.frombuffer(letters, np.uint8).reshape(width, 2)
    valid = np.isin(codes, list(_LETTERS if listed is None else UNKNOWN_LETTERS))
    if listed is not None:
        valid |= (codes == listed[:, :1]) | (codes == listed[:, 1:])
    if not valid.all():
        column = int(valid.all(axis=1).argmin())
        raise InputError(
            f"{where}, column {column + 1:,}: {decode(codes[column].tobytes())!r} is not a pair of "
            "that variant's bases. Correct it; write NN for a missing call."
        )
    return codes


def _numbered_genotypes(
    path: Path,
    format: str,
    status: list[str],
    column: str,
    transposer: Transposer,
    pairs: list[list[str]] | None,
    context: ReadContext,
) -> Genotypes:
    """Make genotypes of a transposed table whose samples and variants are only numbered.

    `column` says in words where the case `status` came from.
    """
    labels = ((".", ref, alt) for ref, alt in pairs or repeat([".", "."]))
    return Genotypes(
        format=format,
        samples=[str(row + 1) for row in range(len(status))],
        has_names=False,
        phenotypes=status,
        phenotype_column=column,
        variants=codes_to_variants(
            path, transposed_batches(transposer, sites_in_order(labels, context)), context
        ),
    )
