"""Side files that choose variants: by ID, by position or by range."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from os.path import expanduser, isfile
from pathlib import Path

import numpy as np

from dscan.messages.display import excerpt, quoted
from dscan.messages.errors import InputError
from dscan.options.limits import VARIANT_LIST
from dscan.options.variant_sets import FILE_NAME, words_in
from dscan.tables.in_order import flags_in_order
from dscan.tables.lists import Listed
from dscan.tables.reading import Row, as_contig, as_number, as_position, best, plain_name, readings

_VARIANT_HEADINGS = {"id", "snp", "snps", "snpid", "rsid", "rs", "name", "marker", "markername"}
_VARIANT_HEADINGS |= {"variant", "variants", "variantid", "x"}
_CONTIG = re.compile(r"chr(om(osome)?)?(name|id)?|contig|seq(names?|id)|scaffold")
_START = re.compile(r"(chrom|gene|tx|bin)?(start|begin|from)(bp|pos(ition)?)?|bp1")
_END = re.compile(r"(chrom|gene|tx|bin)?(end|stop|to)(bp|pos(ition)?)?|bp2")
_POSITION = re.compile(r"(gen|bp)?pos(ition)?(bp)?|bp|basepair(location)?")
_TITLE_ROWS = 10
_Known = dict[str, list[range]]


def listed_variants(path: Path, variants: int, find: Callable[[set[str]], _Known]) -> Listed:
    """`find` gives the variants that each of some names stands for, where there are any."""
    if (flags := flags_in_order(path, variants)) is not None:
        return Listed(flags, 0)
    options = readings(path, VARIANT_LIST.for_study(variants))
    known = find({cell for reading in options for row in reading.rows for cell in row.cells})

    def fit(rows: list[Row]) -> tuple[bool, int]:
        # A line that is an ID as a whole, such as rs1,rs2, is not two IDs.
        is_one_to_a_line = all(len(row.cells) == 1 and row.cells[0] in known for row in rows)
        return is_one_to_a_line, sum(cell in known for row in rows for cell in row.cells)

    rows = best(options, fit).rows
    rows = [row for row in rows if not row.cells[0].startswith("#") or row.cells[0] in known]
    headed = _under_heading(rows, known)
    names = headed or _names_in(rows, known)

    found = (_Places(path, reading.rows) for reading in options)
    places = max(found, key=lambda one: (one.has_header, one.sure, one.has_ranges))
    # An ID decides, unless it only labels a range, or is a number and so may be a contig's name.
    ids = names & known.keys()
    ids_yield = (places.has_ranges and not headed) or all(
        as_number(name) is not None for name in ids
    )
    if (places.sure and ids_yield) or (places.has_header and not ids):
        placed = find(by_place := places.names())
        if not ids or len(placed) * len(names) >= len(ids) * len(by_place) / 2:
            names, known = by_place, placed
    return _listed(names, known, variants)


def named_variants(texts: list[str], variants: int, find: Callable[[set[str]], _Known]) -> Listed:
    """Those of the files and names in `texts`."""
    words = [word for text in texts for word in words_in(text)]
    files = {word: Path(expanduser(word)) for word in words if isfile(expanduser(word))}
    parts = []
    if names := {*words} - files.keys():
        parts.append(named := _listed(names, find(names), variants))
        for word in named.absent:
            if files or FILE_NAME.fullmatch(word) or ("/" in word and ":" not in word):
                raise InputError(
                    f"{excerpt(word, 200)} is neither a file nor a variant of the genotypes. Check "
                    "its spelling."
                )
    parts += [listed_variants(path, variants, find) for path in files.values()]
    absent = tuple(name for part in parts for name in part.absent)
    return Listed(np.any([part.chosen for part in parts], axis=0), len(absent), absent)


def _listed(names: set[str], known: _Known, variants: int) -> Listed:
    chosen = np.zeros(variants, np.bool_)
    for name in names:
        for span in known.get(name, ()):
            chosen[span.start : span.stop] = True
    absent = tuple(sorted(names - known.keys()))
    return Listed(chosen, len(absent), absent)


def _is_place(contig: str, position: str, has_header: bool) -> bool:
    """1.000 is meant as a position too, though it is refused as one."""
    is_position = as_position(position) is not None or re.fullmatch(r"[1-9]\d*\.\d{3}", position)
    return bool(is_position and re.fullmatch(".+" if has_header else r"[^\s,;]+", contig))


def _is_named_range(row: Row) -> bool:
    """GENE CHR START END, and not CHR START END SCORE."""
    start, end = (as_position(row.cell(column)) or 0 for column in (2, 3))
    is_contig = re.fullmatch(r"(chr)?(\d\d?|[xyzw]|mt?)|\D.*", row.cell(1).lower())
    return bool(
        0 < start <= end and is_contig and not re.match(r"(chr|\d+$|[xy]$)", row.cell(0).lower())
    )


class _Places:
    """A list as columns of contigs and positions, or of contigs, starts and ends."""

    def __init__(self, path: Path, rows: list[Row]) -> None:
        self._path, self._columns = path, [0, 1, 2]
        self._is_bed = ".bed" in (suffix.lower() for suffix in path.suffixes[-2:])
        self.has_header = False
        for place, row in enumerate(rows[:_TITLE_ROWS]):
            if self._take_header(row):
                self.has_header = True
                rows = rows[place + 1 :]
                break
        if not self.has_header and rows and all(map(_is_named_range, rows[-_TITLE_ROWS:])):
            self._columns = [1, 2, 3]
        contig, start, *end = self._columns
        rows = [row for row in rows if not row.cells[0].startswith(("#", "track", "browser"))]
        sure = [
            row for row in rows if _is_place(row.cell(contig), row.cell(start), self.has_header)
        ]
        # What comes before the first place is a title.
        self._rows = rows[rows.index(sure[0]) :] if sure and not self.has_header else rows
        self.sure = len(sure) * (2 * len(sure) > len(self._rows))
        """How many rows are places; none unless most are."""
        # Without a header, a third column may be a count or a score.
        ends = [[as_position(row.cell(i)) or 0 for i in (start, *end)] for row in sure]
        are_ends = 2 * sum(0 < own[-1] >= own[0] for own in ends) > len(sure)
        self.has_ranges = bool(end) and (self.has_header or self._is_bed or are_ends)

    def _take_header(self, row: Row) -> bool:
        headings = [plain_name(cell) for cell in row.cells]
        contig, start, end, position = (
            next((i for i, heading in enumerate(headings) if kind.fullmatch(heading)), -1)
            for kind in (_CONTIG, _START, _END, _POSITION)
        )
        for columns in ([contig, start, end], [contig, position]):
            if min(columns) >= 0:
                self._columns = columns
                self._is_bed |= headings[columns[1]] in ("chromstart", "txstart")
                return True
        return False

    def names(self) -> set[str]:
        """As CHR:START-END, 1-based and inclusive."""
        names = set()
        for row in self._rows:
            contig, *ends = (row.cell(column) for column in self._columns[: 2 + self.has_ranges])
            start, end = as_position(ends[0]), as_position(ends[-1])
            if start is None or end is None or end < start:
                wanted = (
                    "a start and an end that is not before it" if self.has_ranges else "a position"
                )
                raise InputError(
                    f"{self._path}, line {row.line}: expected a contig and {wanted}, in whole "
                    f"bases, but found {quoted(' '.join([contig, *ends]))}. Correct the line, or "
                    "start it with #."
                )
            names.add(f"{as_contig(contig)}:{start + (self._is_bed and self.has_ranges)}-{end}")
        return names


def _under_heading(rows: list[Row], known: _Known) -> set[str]:
    """The cells of the column that a header says has the names, if there is one."""
    for place, row in enumerate(rows):
        if any(cell in known for cell in row.cells):
            break
        for column, heading in enumerate(row.cells):
            if plain_name(heading) not in _VARIANT_HEADINGS:
                continue
            names = {below.cell(column) for below in rows[place + 1 :]} - {""}
            if names & known.keys():
                return names
    return set()


def _names_in(rows: list[Row], known: _Known) -> set[str]:
    """The cells of the columns that hold names. Where IDs are numbers, so are other columns."""
    if len(rows) == 1:
        return {cell for cell in rows[0].cells if cell}
    columns = defaultdict(set)
    for row in rows:
        for column, cell in enumerate(row.cells):
            if cell:
                columns[column].add(cell)
    found = Counter({column: len(cells & known.keys()) for column, cells in columns.items()})
    first = max(found, key=found.__getitem__, default=0)
    for column, cells in columns.items():
        # PLINK's lists may have several names to a line.
        if column != first and any(as_number(cell) is None for cell in cells & known.keys()):
            columns[first] |= cells
    return columns[first]
