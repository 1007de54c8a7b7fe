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
from dscan.genotypes.formats.matrices.calls import decoded, in_order, of_columns
from dscan.genotypes.formats.matrices.cells import UNKNOWN_LETTERS, Coding, Counts, is_number
from dscan.genotypes.formats.matrices.matrix import (
    Dialect,
    Lines,
    Matrix,
    check_width,
    no_genotype,
    peek,
    without_fillers,
)
from dscan.genotypes.formats.reading import Reading
from dscan.genotypes.formats.transpose import Transposer, transposing
from dscan.messages.errors import InputError

logger = logging.getLogger(__name__)

_SEPARATORS = b' \t,;"'
_LETTERS = b"ACGTUID" + UNKNOWN_LETTERS
_ALLELE_HEADER = re.compile(rb'(?:[\s,;"]*+[A-Za-z]/[A-Za-z])++[\s,;"]*+')


def recognise(path: Path, has_cases: bool) -> str | None:
    with closing(lines_of(path)) as lines:
        _, first = next(without_fillers(lines), (0, b""))
    return format_of_row(first, has_cases)


def format_of_row(row: bytes, has_cases: bool) -> str | None:
    if _ALLELE_HEADER.fullmatch(row) or _is_letters(row):
        return "chi8"
    cells = Dialect.of(row).cells(row)
    if len(cells) > 1:
        return ("chi8" if has_cases else "boost") if all(map(is_number, cells)) else None
    return "chi8" if re.fullmatch(rb"[012][0129.?-]+", row.strip()) else None


@contextmanager
def read_boost(files: list[Path], reading: Reading) -> Iterator[Genotypes]:
    (path,) = files
    is_guess = reading.options.format is None
    with transposing(path, reading) as turned:
        top, lines = peek(path, without_fillers(turned.lines()))
        dialect, phenotypes = Dialect.of(top[0]), []
        if (width := dialect.width(top)) < 2:
            raise InputError(
                f"{path} has no variants after its labels. Separate the columns by spaces or tabs."
            )
        matrix = Matrix(path, dialect, width, [0], Counts(reading.options))
        for number, (label,), codes in matrix.rows(lines):
            if is_guess and label.startswith("2"):
                raise InputError(
                    f"{path}, line {number} begins with 2, which is no BOOST label. If it is a "
                    "Chi8 matrix, give --cases N. If the first column is the phenotype, give "
                    "--format boost; if it numbers the rows, as vcftools does, --format 012."
                )
            turned.append(codes)
            phenotypes.append(label)
        # Only labels come in one run of cases and one of controls; else this may be a rare variant.
        if is_guess and sum(1 for _ in groupby(phenotypes)) != 2:
            logger.warning(
                "The first column of %s is read as case status, as in BOOST. If it is a Chi8 "
                "matrix, give --cases N.",
                path,
            )
        yield _numbered(path, "boost", phenotypes, "the first column", turned, None, reading)


@contextmanager
def read_chi8(files: list[Path], reading: Reading) -> Iterator[Genotypes]:
    (path,) = files
    cases = reading.options.cases
    if cases is None:
        raise InputError(
            f"{path} is a Chi8 matrix, which does not say how many of its rows are cases. "
            "Give --cases N."
        )
    with transposing(path, reading) as turned:
        top, lines = peek(path, without_fillers(turned.lines()))
        pairs = None
        if _ALLELE_HEADER.fullmatch(top[0]):
            pairs = [sorted(pair) for pair in re.findall(r"(\w)/(\w)", decode(top[0]).upper())]
            top, lines = peek(path, islice(lines, 1, None))
        for codes in _rows(path, top, lines, pairs, Counts(reading.options)):
            turned.append(codes)
        if cases > turned.samples:
            raise InputError(
                f"--cases is {cases:,}, but {path} has only {turned.samples:,} rows. "
                "Give the number of cases, which come first."
            )
        status = ["1"] * cases + ["0"] * (turned.samples - cases)
        yield _numbered(path, "chi8", status, "--cases", turned, pairs, reading)


def _rows(
    path: Path, top: list[bytes], lines: Lines, pairs: list[list[str]] | None, coding: Coding
) -> Iterator[Codes]:
    # A row of zeros is either genotypes or missing pairs of letters, so more rows have a say.
    if any(map(_is_letters, top)):
        width = len(pairs) if pairs else len(top[0].translate(None, _SEPARATORS)) // 2
        listed = np.array([[ord(a), ord(b)] for a, b in pairs], np.uint8) if pairs else None
        return (_letter_pairs(f"{path}, line {n}", line, width, listed) for n, line in lines)
    dialect = Dialect.of(top[0])
    if (width := dialect.width(top)) == 1:
        width = len(pairs or top[0].strip())
        return (_unseparated(f"{path}, line {n}", line, width, coding) for n, line in lines)
    matrix = Matrix(path, dialect, len(pairs) if pairs else width, [], coding)
    return (codes for *_, codes in matrix.rows(lines))


def _unseparated(place: str, line: bytes, width: int, coding: Coding) -> Codes:
    """The codes of a row such as 0120."""
    cells = np.frombuffer(line.strip(), np.uint8)
    check_width(place, len(cells), width)
    for wrong in np.flatnonzero(~coding.is_character.take(cells))[:1]:
        raise no_genotype(place, int(wrong), cells[wrong].tobytes(), coding)
    return coding.characters.take(cells)


def _is_letters(line: bytes) -> bool:
    letters = line.upper().replace(b"NA", b"").translate(None, _SEPARATORS + UNKNOWN_LETTERS)
    if len(letters) < 2 or letters.translate(None, _LETTERS):
        return False
    cells = re.findall(rb'[^\s,;"]+', line)
    return len(cells) == 1 or max(map(len, cells)) <= 2


def _letter_pairs(place: str, line: bytes, width: int, listed: Codes | None) -> Codes:
    letters = re.sub(rb"\bNA\b", b"NN", line.upper()).translate(None, _SEPARATORS)
    if len(letters) != 2 * width:
        raise InputError(
            f"{place}: it has {len(letters):,} letters where {width:,} variants need "
            f"{2 * width:,}. Correct that line; write NN for a missing call."
        )
    codes = np.frombuffer(letters, np.uint8).reshape(width, 2)
    valid = np.isin(codes, list(_LETTERS if listed is None else UNKNOWN_LETTERS))
    if listed is not None:
        valid |= (codes == listed[:, :1]) | (codes == listed[:, 1:])
    if not valid.all():
        column = int(valid.all(axis=1).argmin())
        raise InputError(
            f"{place}, column {column + 1:,}: {decode(codes[column].tobytes())!r} is not a pair of "
            "that variant's bases. Correct it; write NN for a missing call."
        )
    return codes


def _numbered(
    path: Path,
    format: str,
    status: list[str],
    column: str,
    turned: Transposer,
    pairs: list[list[str]] | None,
    reading: Reading,
) -> Genotypes:
    labels = ((".", ref, alt) for ref, alt in pairs or repeat([".", "."]))
    return Genotypes(
        format=format,
        samples=[str(row + 1) for row in range(len(status))],
        has_names=False,
        phenotypes=status,
        phenotype_column=column,
        variants=decoded(path, of_columns(turned, in_order(labels, reading)), reading),
    )
