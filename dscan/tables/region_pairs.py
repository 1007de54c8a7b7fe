"""The list of region pairs: two regions to a line, BEDPE, or quickLD's six columns."""

import re
from pathlib import Path
from typing import NamedTuple

from dscan.messages.errors import InputError
from dscan.options import Region
from dscan.options.limits import PAIR_LIST
from dscan.tables.reading import Row, as_number, as_position, best, readings

_THOUSANDS = re.compile(r":\s*(\d{1,3}(,\d{3})+|\d+)\s*-\s*(\d{1,3}(,\d{3})+(?![\d:])|\d+)")
# What a spreadsheet leaves of a failed formula starts with a # too.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")
_HEADING = re.compile(r"((region|locus|interval|range|side)[\W_]*)?[ab]|(region|locus)[\W_]*[12]?")


class ListedRegion(NamedTuple):
    region: Region
    file: Path | None = None
    """In quickLD's form. The region's contig is then that file's only one, and is left empty."""


class RegionPair(NamedTuple):
    line: int
    a: ListedRegion
    b: ListedRegion
    may_be_title: bool = False
    """Two words above the first sure pair. Only the contigs' names can tell."""


def read_region_pairs(path: Path) -> list[RegionPair]:
    def without_thousands(line: str) -> str:
        return _THOUSANDS.sub(lambda found: re.sub(r"[,\s]", "", found[0]), line)

    def data(rows: list[Row]) -> list[Row]:
        return [row for row in rows if not _COMMENT.match(row.cells[0])]

    options = readings(path, PAIR_LIST, without_thousands)
    rows = data(
        best(options, lambda rows: [sum(map(f, data(rows))) for f in (_form, _is_spoilt)]).rows
    )
    sure = next((place for place, row in enumerate(rows) if _form(row) > 1), len(rows))
    pairs: list[RegionPair] = []
    for place, row in enumerate(rows):
        above = place < sure and all(pair.may_be_title for pair in pairs)
        if not above or _form(row) or _is_spoilt(row):
            words = above and not re.search(r"\d", "".join(row.cells))
            pairs.append(_pair(path, row)._replace(may_be_title=words))
    if not pairs:
        raise InputError(
            f"{path} holds no pair of regions. Write two to a line, such as 1:1-5000 2:1-9000."
        )
    return pairs


def _form(row: Row) -> int:
    """2 for a row that is surely a pair, 1 for two bare contigs, 0 for anything else."""
    cells = _trimmed(row)
    if len(cells) >= 6 and None not in _bounds(cells):
        return 2
    if len(cells) < 2 or not all(cells[:2]) or any(re.search(r"[\s,;]", c) for c in cells[:2]):
        return 0
    if any(re.search(r":\d+-\d+$", cell) for cell in cells[:2]):
        return 2
    return int(len(cells) == 2 and not all(_HEADING.fullmatch(c.casefold()) for c in cells))


def _is_spoilt(row: Row) -> bool:
    """Whether a row that is no pair was meant as one, and is not a title."""
    words = [word for cell in row.cells for word in re.split(r"[\s,;]+", cell) if word]
    numbers = sum(as_number(word) is not None for word in words)
    return numbers >= max(2, len(words) // 2) or bool(re.match(r"\S+:\d+-", row.cells[0]))


def _trimmed(row: Row) -> list[str]:
    cells = list(row.cells)
    while not cells[-1]:
        cells.pop()
    return cells


def _bounds(cells: list[str]) -> list[int | None]:
    return [as_position(cells[place]) for place in (1, 2, 4, 5)]


def _pair(path: Path, row: Row) -> RegionPair:
    cells, place = _trimmed(row), f"{path}, line {row.line}"
    if not _form(row):
        raise InputError(
            f"{place}: expected two regions such as 1:1-5000 2:1-9000, or six columns of BEDPE or "
            "of quickLD. Correct the line, or start it with #."
        )
    bounds = [bound for bound in _bounds(cells) if bound is not None] if len(cells) >= 6 else []
    try:
        if len(bounds) < 4:
            return RegionPair(
                row.line, ListedRegion(Region.parse(cells[0])), ListedRegion(Region.parse(cells[1]))
            )
        return RegionPair(
            row.line, _side(path, cells[0], *bounds[:2]), _side(path, cells[3], *bounds[2:])
        )
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


def _side(path: Path, name: str, start: int, end: int) -> ListedRegion:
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
