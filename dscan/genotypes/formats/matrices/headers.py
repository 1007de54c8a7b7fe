"""Finds the header of a table of genotypes whose format has fixed headings."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from dscan.fs.streams import lines_of
from dscan.genotypes.formats.headings import role_of
from dscan.genotypes.formats.matrices.cells import is_letters, is_number
from dscan.genotypes.formats.matrices.matrix import (
    TOP_ROWS,
    Dialect,
    Lines,
    is_filler,
    join_quoted_lines,
)
from dscan.messages.errors import InputError
from dscan.tables.cells import plain_name

_RAW = ["fid", "iid", "pat", "mat", "sex", "phenotype"]
_TRAW = ["chr", "snp", "cm", "pos", "counted", "alt"]
HAPMAP_LABELS = 11
_HEADERS = {
    "raw": " ".join(_RAW).upper(),
    "traw": "CHR SNP (C)M POS COUNTED ALT",
    "hapmap": "rs#, alleles, chrom, pos and seven more columns, up to QCcode",
    "gametes": "one column named class",
}


class TableHeader(NamedTuple):
    """A table's format, separator and headings."""

    format: str
    dialect: Dialect
    names: list[str]
    line: int
    """The header's line number; 0 if the table has none, and its names are all empty."""


def find_header(path: Path) -> TableHeader | None:
    """Find the header of a .raw, .traw, HapMap or GAMETES table among a file's first lines.

    It may start with a #, and so may a sample's name.
    """
    commented = None
    with closing(lines_of(path)) as lines:
        titles = 0
        for number, line in join_quoted_lines(lines):
            bare = line.lstrip(b"# ") if line.startswith(b"#") else line
            dialect = Dialect.of(bare)
            names = dialect.names(bare)
            format = _format_of_headings(names)
            header = TableHeader(format, dialect, names, number) if format else None
            if is_filler(line):
                commented = header or commented
            elif header:
                return header
            # A remark that holds the word "class" is not as wide as the row below it.
            elif commented and len(commented.dialect.cells(line)) == len(commented.names):
                return commented
            else:
                titles += 1
                if titles == TOP_ROWS:
                    break
    return None


def header_of(path: Path, format: str) -> TableHeader:
    """Return a file's header, and refuse the file if that is not of this `format`."""
    header = find_header(path)
    if header and header.format == format:
        return header
    raise InputError(
        f"{path} has no header with {_HEADERS[format]}. Add it, or leave out --format."
    )


def _format_of_headings(names: list[str]) -> str | None:
    """Return the format that has these headings, if any."""
    plain = [plain_name(name) for name in names[:6]]
    if plain in (_RAW, _TRAW) and len(names) > 6:
        return "raw" if plain == _RAW else "traw"
    roles = [role_of(name) for name in names[:HAPMAP_LABELS]]
    if len(names) > HAPMAP_LABELS and roles[1:4] == ["alleles", "contig", "position"]:
        # With fewer columns before the samples, it is read by its headings.
        panel, code = map(plain_name, names[HAPMAP_LABELS - 2 : HAPMAP_LABELS])
        if panel.startswith("panel") or code.startswith("qc"):
            return "hapmap"
    if {"contig", "position"} <= set(roles):
        return None
    is_gametes = len(names) > 1 and [name.casefold() for name in names].count("class") == 1
    return "gametes" if is_gametes else None


def rows_below(header: TableHeader, lines: Lines) -> Lines:
    """Yield the numbered lines below the header, without comments and empty rows."""
    for number, line in join_quoted_lines(lines):
        if number > header.line and (not is_filler(line) or _is_row(header, line)):
            yield number, line


def _is_row(header: TableHeader, line: bytes) -> bool:
    """Tell whether a line that looks like a comment is the row of a name that starts with #."""
    cells = header.dialect.cells(line)
    is_as_wide = line.startswith(b"#") and len(cells) == len(header.names) > 1
    return is_as_wide and (is_number(cells[-2]) or is_letters(cells[-2]))
