"""Finds the header of a table of genotypes whose format has fixed headings."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from dscan.fs.streams import lines_of
from dscan.genotypes.formats.headings import role_of
from dscan.genotypes.formats.matrices.cells import is_letters, is_number
from dscan.genotypes.formats.matrices.matrix import TOP_ROWS, Dialect, Lines, is_filler, records
from dscan.messages.errors import InputError
from dscan.tables.reading import plain_name

_RAW = ["fid", "iid", "pat", "mat", "sex", "phenotype"]
_TRAW = ["chr", "snp", "cm", "pos", "counted", "alt"]
HAPMAP_LABELS = 11
_HEADERS = {
    "raw": " ".join(_RAW).upper(),
    "traw": "CHR SNP (C)M POS COUNTED ALT",
    "hapmap": "rs#, alleles, chrom, pos and seven more columns, up to QCcode",
    "gametes": "one column named class",
}


class Header(NamedTuple):
    format: str
    dialect: Dialect
    names: list[str]
    line: int
    """Its number; 0 if the table has none, and its names are all empty."""


def find_header(path: Path) -> Header | None:
    """That of a format with fixed headings. It may start with a #, and so may a sample's name."""
    commented = None
    with closing(lines_of(path)) as lines:
        titles = 0
        for number, line in records(lines):
            bare = line.lstrip(b"# ") if line.startswith(b"#") else line
            dialect = Dialect.of(bare)
            names = dialect.names(bare)
            header = Header(kind, dialect, names, number) if (kind := _format(names)) else None
            if is_filler(line):
                commented = header or commented
            elif header:
                return header
            # A remark that holds the word "class" is not as wide as the row below it.
            elif commented and len(commented.dialect.cells(line)) == len(commented.names):
                return commented
            elif (titles := titles + 1) == TOP_ROWS:
                break
    return None


def header_of(path: Path, format: str) -> Header:
    if (header := find_header(path)) and header.format == format:
        return header
    raise InputError(
        f"{path} has no header with {_HEADERS[format]}. Add it, or leave out --format."
    )


def _format(names: list[str]) -> str | None:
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


def rows_below(header: Header, lines: Lines) -> Lines:
    for number, line in records(lines):
        if number > header.line and (not is_filler(line) or _is_row(header, line)):
            yield number, line


def _is_row(header: Header, line: bytes) -> bool:
    """Whether a line that looks like a remark is the row of a name that starts with a #."""
    cells = header.dialect.cells(line)
    is_as_wide = line.startswith(b"#") and len(cells) == len(header.names) > 1
    return is_as_wide and (is_number(cells[-2]) or is_letters(cells[-2]))
