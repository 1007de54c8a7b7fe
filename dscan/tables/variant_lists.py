"""Side files that list variants, by ID, position or range, or that list pairs of them.

Each is read as entries, like `HeadedTable.read`. A range is an `id` such as 1:500-900.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pyarrow as pa

from dscan.arrow import from_text
from dscan.messages.display import quoted
from dscan.messages.errors import InputError
from dscan.options.limits import PAIR_LIST, VARIANT_LIST, TextLimits
from dscan.tables.cells import COMMENT, as_contig, as_number, as_position
from dscan.tables.headings import USUAL, Patterns
from dscan.tables.reader import SideTable, Source, open_table
from dscan.tables.splitting import Row, commonest_width
from dscan.tables.variant_table import IDENTITY, HeadedTable, find_header

Known = Callable[[set[str]], set[str]]
"""Picks those of some names that stand for variants."""

# R heads a lone column with x.
_LIST_HEADINGS = {**USUAL, "id": [*USUAL["id"], "x"]}
_RANGE = ("contig", "start", "end")
_REMARK = re.compile(rf"{COMMENT.pattern}|(track|browser)\b")
_NAMED_RANGE = re.compile(r"(?!chr|\d+ |[xy] )\S+ (\d\d?|\D\S*) [1-9]\d* \d+( |$)", re.I)
_SIDE_HEADINGS = [
    {role: [f"({pattern}){side}" for pattern in USUAL[role]] for role in IDENTITY[:5]}
    for side in ("[a1]", "[b2]")
]


def entries_named(names: Iterable[str]) -> pa.Table:
    """Make the entries of some names."""
    return pa.Table.from_arrays([from_text([*names])], ["id"])


def read_variant_list(source: Source, variants: int, known: Known) -> pa.Table:
    """Read a list for a study of so many `variants`."""
    table = _open_list(source, VARIANT_LIST.for_study(variants), [_LIST_HEADINGS], known)
    headed = _under_header(table, _LIST_HEADINGS, known)
    is_bed = ".bed" in (suffix.lower() for suffix in Path(source).suffixes[-2:])
    if headed.header and all(map(headed.candidates, _RANGE)):
        rows = [row for row in _rows_of(table) if row.line > headed.header.line]
        # An ID decides, unless it only labels a range.
        if not any(known({row.cell(i) for row in rows}) for i in headed.candidates("id")[:1]):
            columns = [headed.candidates(role)[0] for role in _RANGE]
            is_bed |= headed.headings[columns[1]].lower() in ("chromstart", "txstart")
            return entries_named(_ranges(table, rows, columns, is_bed))
    if headed.names_variants:
        return headed.read()
    rows = _rows_of(table, known)
    found = known({cell for row in rows for cell in row.cells})
    names = _names_without_heading(rows, found)
    columns, placed = _place_columns(rows, is_bed)
    # A number may as well be a contig's name or a position.
    if placed and (len(columns) == 3 or all(as_number(name) is not None for name in names & found)):
        ranges = _ranges(table, placed, columns, is_bed and len(columns) == 3)
        # The ranges win if the share of them that is found is at least half that of the names.
        if len(known(ranges)) * len(names) >= len(names & found) * len(ranges) / 2:
            names = ranges
    return entries_named(sorted(names))


def read_variant_pairs(source: Source, known: Known) -> list[pa.Table]:
    """Read the two sides of a list of pairs: two names to a line, or a table such as of hits."""
    table = _open_list(source, PAIR_LIST, _SIDE_HEADINGS, known)
    sides = [_under_header(table, patterns, known) for patterns in _SIDE_HEADINGS]
    if all(side.names_variants for side in sides):
        return [side.read() for side in sides]
    rows = _rows_of(table, known)
    found = known({cell for row in rows for cell in row.cells})
    hits = [(i, cell) for row in rows for i, cell in enumerate(row.cells) if cell in found]
    counts = Counter(column for column, _ in hits)
    # Where IDs are numbers, other columns hold some by chance.
    with_words = {column for column, cell in hits if as_number(cell) is None}
    likeliest = sorted({0, 1, *counts}, key=lambda i: (i not in with_words, -counts[i], i))[:2]
    titles = next((offset for offset, row in enumerate(rows) if found.intersection(row.cells)), 0)
    for row in rows[titles:]:
        if not all(row.cell(column).strip(".:") for column in likeliest):
            raise InputError(
                f"{source}, line {row.line}: expected two variants, each as an ID or CHR:POS. "
                "Correct the line, or start it with #."
            )
    return [entries_named(row.cell(i) for row in rows[titles:]) for i in sorted(likeliest)]


def _open_list(
    source: Source, limits: TextLimits, headings: Sequence[Patterns], known: Known
) -> SideTable:
    """Open a list with the separator that shows a header, or else most names or positions."""

    def score(rows: list[Row]) -> tuple[bool, int, int, int]:
        """Rate a split. A line that is an ID as a whole, such as rs1,rs2, is not two IDs."""
        found = known({cell for row in rows for cell in row.cells})
        is_one_to_a_line = all(len(row.cells) == 1 and row.cells[0] in found for row in rows)
        headed = sum(_header_of(rows, patterns, known)[0] for patterns in headings)
        names = sum(cell in found for row in rows for cell in row.cells)
        return is_one_to_a_line, headed * (headed > 1), len(_place_columns(rows, False)[1]), names

    return open_table(source, limits, score)


def _header_of(rows: list[Row], patterns: Patterns, known: Known) -> tuple[int, Row | None]:
    """Find a header as `find_header` does, but take no title and no row of variants for one."""
    roles = ("id", "position", *_RANGE)
    count, header = find_header(rows, [p for role in roles for p in patterns.get(role, ())])
    if header:
        width = commonest_width(row for row in rows if row.line > header.line)
        is_title = 0 < width < len([cell for cell in header.cells if cell.strip("#")])
        has_numbers = any(as_number(cell) is not None for cell in header.cells)
        if is_title or has_numbers or known({*header.cells}):
            return 0, None
    return count, header


def _under_header(table: SideTable, patterns: Patterns, known: Known) -> HeadedTable:
    """Choose the columns that name variants, if the list has a header."""
    header = table.header or _header_of(table.top, patterns, known)[1]
    headed = HeadedTable(table, header, patterns)
    headed.is_list = True
    # Rows that are wider than the header leave in doubt which heading is over which column.
    if not header or len(headed.headings) <= len(header.cells):
        headed.choose_identity()
    return headed


def _rows_of(table: SideTable, known: Known = lambda _: set()) -> list[Row]:
    """Read a list's rows, without comments and the lines that a genome browser reads."""
    rows = [*table.rows()]
    remarks = {row.cells[0] for row in rows if _REMARK.match(row.cells[0])}
    remarks -= known(remarks)
    return [row for row in rows if row.cells[0] not in remarks]


def _names_without_heading(rows: list[Row], found: set[str]) -> set[str]:
    """Return the cells of the column with most known names, and of others with known words."""
    columns = defaultdict(set)
    for row in rows:
        for column, cell in enumerate(row.cells):
            columns[column if len(rows) > 1 else 0].add(cell)
    names = max(columns.values(), key=lambda cells: len(cells & found), default=set())
    with_words = (c for c in columns.values() if any(as_number(n) is None for n in c & found))
    return names.union(*with_words) - {""}


def _place_columns(rows: list[Row], is_bed: bool) -> tuple[list[int], list[Row]]:
    """Return the columns of contigs, starts and any ends, and the rows below any title.

    There are no rows unless most have a contig and a position.
    """
    # GENE CHR START END has a name before them, where CHR START END SCORE has none.
    contig = int(all(_NAMED_RANGE.match(" ".join(row.cells)) for row in rows[-10:]))
    # 1.000 is meant as a position too, though it is later refused as one.
    placed = [
        row
        for row in rows
        if len(row.cells) > 1
        and re.fullmatch(r"[^\s,;:]+", row.cell(contig))
        and as_position(row.cell(contig + 1).replace(".", "")) is not None
        and not row.cell(contig + 1).startswith("0.")
    ]
    rows = [row for row in rows if placed and row.line >= placed[0].line]
    # A third column may be a count or a score.
    bounds = ([as_position(row.cell(contig + i)) or 0 for i in (1, 2)] for row in placed)
    has_ends = is_bed or 2 * sum(0 < end >= start for start, end in bounds) > len(placed)
    return [*range(contig, contig + 2 + has_ends)], rows if 2 * len(placed) > len(rows) else []


def _ranges(table: SideTable, rows: list[Row], columns: list[int], is_bed: bool) -> set[str]:
    """Return each row as CHR:START-END, 1-based and inclusive, and refuse a malformed row."""
    ranges = set()
    for row in rows:
        contig, *ends = map(row.cell, columns)
        start = as_position(ends[0])
        end = as_position(ends[-1])
        if start is None or end is None or end < start:
            wanted = "a start and an end that is not before it" if ends[1:] else "a position"
            raise InputError(
                f"{table.source}, line {row.line}: expected a contig and {wanted}, in whole bases, "
                f"but found {quoted(' '.join([contig, *ends]))}. Correct the line, or start it "
                "with #."
            )
        alleles = f":{row.cell(2)}:{row.cell(3)}"
        has_alleles = columns == [0, 1] and re.fullmatch("(:[ACGT]+){2}", alleles, re.IGNORECASE)
        # BED counts its starts from 0.
        ranges.add(f"{as_contig(contig)}:{start + is_bed}{alleles if has_alleles else f'-{end}'}")
    return ranges
