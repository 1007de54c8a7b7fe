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
from dscan.tables.reading import (
    Row,
    as_contig,
    as_number,
    as_position,
    best_split,
    plain_name,
    possible_splits,
)

_VARIANT_HEADINGS = {"id", "snp", "snps", "snpid", "rsid", "rs", "name", "marker", "markername"}
_VARIANT_HEADINGS |= {"variant", "variants", "variantid", "x"}
_CONTIG = re.compile(r"chr(om(osome)?)?(name|id)?|contig|seq(names?|id)|scaffold")
_START = re.compile(r"(chrom|gene|tx|bin)?(start|begin|from)(bp|pos(ition)?)?|bp1")
_END = re.compile(r"(chrom|gene|tx|bin)?(end|stop|to)(bp|pos(ition)?)?|bp2")
_POSITION = re.compile(r"(gen|bp)?pos(ition)?(bp)?|bp|basepair(location)?")
_TITLE_ROWS = 10
_RowsByName = dict[str, list[range]]


def listed_variants(path: Path, variants: int, find: Callable[[set[str]], _RowsByName]) -> Listed:
    """Read a file that lists variants, and flag them among so many `variants`.

    `find` maps those of some names that stand for variants to their rows.
    """
    flags = flags_in_order(path, variants)
    if flags is not None:
        return Listed(flags, 0)
    splits = list(possible_splits(path, VARIANT_LIST.for_study(variants)))
    known = find({cell for split in splits for row in split.rows for cell in row.cells})

    def score(rows: list[Row]) -> tuple[bool, int]:
        """Tell whether every line is one known name, and count the cells that are known names."""
        # A line that is an ID as a whole, such as rs1,rs2, is not two IDs.
        is_one_to_a_line = all(len(row.cells) == 1 and row.cells[0] in known for row in rows)
        return is_one_to_a_line, sum(cell in known for row in rows for cell in row.cells)

    rows = best_split(splits, score).rows
    rows = [row for row in rows if not row.cells[0].startswith("#") or row.cells[0] in known]
    headed_names = _names_under_heading(rows, known)
    names = headed_names or _names_without_heading(rows, known)
    ids = names & known.keys()

    columns = max(
        (_PositionColumns(path, split.rows) for split in splits),
        key=lambda columns: (columns.has_header, columns.position_rows, columns.has_ranges),
    )
    # An ID decides, unless it only labels a range, or is a number and so may be a contig's name.
    ids_are_doubtful = (columns.has_ranges and not headed_names) or all(
        as_number(name) is not None for name in ids
    )
    if (columns.position_rows and ids_are_doubtful) or (columns.has_header and not ids):
        ranges = columns.ranges()
        known_ranges = find(ranges)
        # The ranges win if the share of them that is found is at least half that of the names.
        if not ids or len(known_ranges) * len(names) >= len(ids) * len(ranges) / 2:
            return _flag_named(ranges, known_ranges, variants)
    return _flag_named(names, known, variants)


def named_variants(
    texts: list[str], variants: int, find: Callable[[set[str]], _RowsByName]
) -> Listed:
    """Flag the variants that an option's `texts` choose, which mix files and variant names."""
    words = [word for text in texts for word in words_in(text)]
    files = {word: Path(expanduser(word)) for word in words if isfile(expanduser(word))}
    parts = []
    if names := {*words} - files.keys():
        named = _flag_named(names, find(names), variants)
        parts.append(named)
        for word in named.absent:
            if files or FILE_NAME.fullmatch(word) or ("/" in word and ":" not in word):
                raise InputError(
                    f"{excerpt(word, 200)} is neither a file nor a variant of the genotypes. Check "
                    "its spelling."
                )
    parts += [listed_variants(path, variants, find) for path in files.values()]
    absent = tuple(name for part in parts for name in part.absent)
    return Listed(np.any([part.chosen for part in parts], axis=0), len(absent), absent)


def _flag_named(names: set[str], known: _RowsByName, variants: int) -> Listed:
    """Flag the rows of those `names` that are `known`, and list the other names as absent."""
    chosen = np.zeros(variants, np.bool_)
    for name in names:
        for span in known.get(name, ()):
            chosen[span.start : span.stop] = True
    absent = tuple(sorted(names - known.keys()))
    return Listed(chosen, len(absent), absent)


def _is_contig_and_position(contig: str, position: str, has_header: bool) -> bool:
    """Tell whether two cells look like a contig and a position.

    1.000 is meant as a position too, though it is later refused as one.
    """
    is_position = as_position(position) is not None or re.fullmatch(r"[1-9]\d*\.\d{3}", position)
    return bool(is_position and re.fullmatch(".+" if has_header else r"[^\s,;]+", contig))


def _is_named_range(row: Row) -> bool:
    """Tell whether a row is GENE CHR START END, and not CHR START END SCORE."""
    start, end = (as_position(row.cell(column)) or 0 for column in (2, 3))
    is_contig = re.fullmatch(r"(chr)?(\d\d?|[xyzw]|mt?)|\D.*", row.cell(1).lower())
    return bool(
        0 < start <= end and is_contig and not re.match(r"(chr|\d+$|[xy]$)", row.cell(0).lower())
    )


class _PositionColumns:
    """A list as columns of contigs and positions, or of contigs, starts and ends."""

    def __init__(self, path: Path, rows: list[Row]) -> None:
        self._path = path
        self._columns = [0, 1, 2]
        self._is_bed = ".bed" in (suffix.lower() for suffix in path.suffixes[-2:])
        self.has_header = False
        for offset, row in enumerate(rows[:_TITLE_ROWS]):
            if self._adopt_header(row):
                self.has_header = True
                rows = rows[offset + 1 :]
                break
        if not self.has_header and rows and all(map(_is_named_range, rows[-_TITLE_ROWS:])):
            self._columns = [1, 2, 3]
        contig, start, *end = self._columns
        rows = [row for row in rows if not row.cells[0].startswith(("#", "track", "browser"))]
        placed = [
            row
            for row in rows
            if _is_contig_and_position(row.cell(contig), row.cell(start), self.has_header)
        ]
        # What comes before the first position is a title.
        self._rows = rows[rows.index(placed[0]) :] if placed and not self.has_header else rows
        self.position_rows = len(placed) if 2 * len(placed) > len(self._rows) else 0
        """The number of rows with a contig and a position, or 0 unless most have them."""
        # Without a header, a third column may be a count or a score.
        bounds = ([as_position(row.cell(i)) or 0 for i in (start, *end)] for row in placed)
        are_ends = 2 * sum(0 < pair[-1] >= pair[0] for pair in bounds) > len(placed)
        self.has_ranges = bool(end) and (self.has_header or self._is_bed or are_ends)

    def _adopt_header(self, row: Row) -> bool:
        """Take the columns from a row that heads contigs and positions; False if it does not."""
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

    def ranges(self) -> set[str]:
        """Return each row as CHR:START-END, 1-based and inclusive, and refuse a malformed row."""
        columns = self._columns[:3] if self.has_ranges else self._columns[:2]
        # BED counts its starts from 0.
        shift = 1 if self._is_bed and self.has_ranges else 0
        ranges = set()
        for row in self._rows:
            contig, *ends = map(row.cell, columns)
            start = as_position(ends[0])
            end = as_position(ends[-1])
            if start is None or end is None or end < start:
                wanted = (
                    "a start and an end that is not before it" if self.has_ranges else "a position"
                )
                raise InputError(
                    f"{self._path}, line {row.line}: expected a contig and {wanted}, in whole "
                    f"bases, but found {quoted(' '.join([contig, *ends]))}. Correct the line, or "
                    "start it with #."
                )
            ranges.add(f"{as_contig(contig)}:{start + shift}-{end}")
        return ranges


def _names_under_heading(rows: list[Row], known: _RowsByName) -> set[str]:
    """Return the cells under a heading such as SNP, if any of them is a known name."""
    # X is both R's heading and a chromosome, so a heading may seem to be in every row.
    searched = set()
    for offset, row in enumerate(rows):
        if any(cell in known for cell in row.cells):
            break
        for column, heading in enumerate(row.cells):
            if column in searched or plain_name(heading) not in _VARIANT_HEADINGS:
                continue
            searched.add(column)
            names = {below.cell(column) for below in rows[offset + 1 :]} - {""}
            if names & known.keys():
                return names
    return set()


def _names_without_heading(rows: list[Row], known: _RowsByName) -> set[str]:
    """Return the cells of the column with most known names, and of others with known words.

    Known numbers in other columns do not count, since they may be positions or contigs.
    """
    if len(rows) == 1:
        return {cell for cell in rows[0].cells if cell}
    columns = defaultdict(set)
    for row in rows:
        for column, cell in enumerate(row.cells):
            if cell:
                columns[column].add(cell)
    known_counts = Counter({column: len(cells & known.keys()) for column, cells in columns.items()})
    best = max(known_counts, key=known_counts.__getitem__, default=0)
    for column, cells in columns.items():
        # PLINK's lists may have several names to a line.
        if column != best and any(as_number(cell) is None for cell in cells & known.keys()):
            columns[best] |= cells
    return columns[best]
