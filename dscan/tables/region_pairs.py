"""The list of region pairs: two regions to a line, BEDPE, or quickLD's six columns."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from dscan.messages.errors import InputError
from dscan.options import Region
from dscan.options.limits import PAIR_LIST
from dscan.tables.cells import COMMENT, as_number, as_position
from dscan.tables.reader import Source, open_table
from dscan.tables.splitting import Row

_BASES = r"(\d{1,3}([,\0]\d{3})+(?![\d:])|\d+)"
_THOUSANDS = re.compile(rf":[\s\0]*{_BASES}[\s\0]*-[\s\0]*{_BASES}")
_HEADING = re.compile(r"((region|locus|interval|range|side)[\W_]*)?[ab]|(region|locus)[\W_]*[12]?")
# What `_pair_likeness` returns.
_NO_PAIR, _TWO_BARE_CONTIGS, _SURE_PAIR = range(3)


class ListedRegion(NamedTuple):
    """One side of a listed pair."""

    region: Region
    file: Path | None = None
    """Its genotypes, in quickLD's form. The region's contig is then empty: the file has one."""


class ListedRegionPair(NamedTuple):
    """One line of the list."""

    line: int
    a: ListedRegion
    b: ListedRegion
    may_be_title: bool = False
    """Whether it is two words above the first sure pair. Only the contigs' names can tell."""


def read_region_pairs(source: Source) -> list[ListedRegionPair]:
    """Read the list of --pairs, passing over its comments and titles."""
    table = open_table(source, PAIR_LIST, lambda rows: _score_pairs(_tidy(rows)))
    path = Path(source)
    pairs = []
    is_at_top = True
    for row in _tidy(table.rows()):
        likeness = _pair_likeness(row)
        is_at_top = is_at_top and likeness != _SURE_PAIR
        if is_at_top and likeness == _NO_PAIR and not _is_malformed_pair(row):
            continue
        is_at_top = is_at_top and not re.search(r"\d", "".join(row.cells))
        pairs.append(_parse_pair(path, row)._replace(may_be_title=is_at_top))
    if not pairs:
        raise InputError(
            f"{path} holds no pair of regions. Write two to a line, such as 1:1-5000 2:1-9000."
        )
    return pairs


def _tidy(rows: Iterable[Row]) -> list[Row]:
    """Drop comments and empty last cells, and join what the commas of a :START-END have split."""
    tidied = []
    for line, cells in rows:
        text = _THOUSANDS.sub(lambda match: re.sub(r"[,\s\0]", "", match[0]), "\0".join(cells))
        if not COMMENT.match(text):
            tidied.append(Row(line, text.rstrip("\0").split("\0")))
    return tidied


def _score_pairs(rows: list[Row]) -> tuple[int, int]:
    """Score a split by how much its rows look like pairs, and then like attempts at pairs."""
    return sum(map(_pair_likeness, rows)), sum(map(_is_malformed_pair, rows))


def _pair_likeness(row: Row) -> int:
    """Rate a row: 2 if it is surely a pair of regions, 1 if it is two bare contigs, else 0."""
    cells = row.cells
    if len(cells) >= 6 and None not in _starts_and_ends(cells):
        return _SURE_PAIR
    if len(cells) < 2 or not all(cells[:2]) or any(re.search(r"[\s,;]", c) for c in cells[:2]):
        return _NO_PAIR
    if any(re.search(r":\d+-\d+$", cell) for cell in cells[:2]):
        return _SURE_PAIR
    if len(cells) == 2 and not all(_HEADING.fullmatch(cell.casefold()) for cell in cells):
        return _TWO_BARE_CONTIGS
    return _NO_PAIR


def _is_malformed_pair(row: Row) -> bool:
    """Tell whether a row that is no pair was meant as one, and is not a title."""
    words = [word for cell in row.cells for word in re.split(r"[\s,;]+", cell) if word]
    numbers = sum(as_number(word) is not None for word in words)
    return numbers >= max(2, len(words) // 2) or bool(re.match(r"\S+:\d+-", row.cells[0]))


def _starts_and_ends(cells: list[str]) -> list[int | None]:
    """Read the four positions in a six-column row; None for a cell that is no position."""
    return [as_position(cells[column]) for column in (1, 2, 4, 5)]


def _parse_pair(path: Path, row: Row) -> ListedRegionPair:
    """Read a row as two regions, or as six columns, and name its line in any error."""
    cells = row.cells
    where = f"{path}, line {row.line}"
    if _pair_likeness(row) == _NO_PAIR:
        raise InputError(
            f"{where}: expected two regions such as 1:1-5000 2:1-9000, or six columns of BEDPE or "
            "of quickLD. Correct the line, or start it with #."
        )
    bounds = [n for n in _starts_and_ends(cells) if n is not None] if len(cells) >= 6 else []
    try:
        if len(bounds) == 4:
            a = _parse_columns(path, cells[0], *bounds[:2])
            b = _parse_columns(path, cells[3], *bounds[2:])
        else:
            a, b = (ListedRegion(Region.parse(cell)) for cell in cells[:2])
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
    return ListedRegionPair(row.line, a, b)


def _parse_columns(path: Path, name: str, start: int, end: int) -> ListedRegion:
    """Make a region from three columns: BEDPE's contig, or quickLD's file, and two positions."""
    if ".bedpe" in (suffix.lower() for suffix in path.suffixes):
        return ListedRegion(Region.parse(f"{name}:{start + 1}-{end}"))
    file = path.parent / name
    if not file.exists() and not file.with_name(f"{file.name}.bed").exists():
        raise InputError(
            f"There is no file {file}. Six columns are quickLD's file,start,end,file,start,end, "
            "unless the list's name ends in .bedpe."
        )
    if start > end:
        raise InputError(f"The region {start}-{end} ends before it starts.")
    return ListedRegion(Region("", (start, end)), file)
