"""Finds a table of genotypes among a file's first lines, and tells its layout."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import dropwhile, groupby, islice, takewhile
from pathlib import Path

from dscan.fs.streams import decode, line_starts, lines_of
from dscan.genotypes.formats.headings import SAMPLE_NAME, role_of
from dscan.genotypes.formats.matrices.cells import is_count, is_letters, is_of_cross, is_polyploid
from dscan.genotypes.formats.matrices.columns import NAMING_ROLES, assign_roles_by_heading
from dscan.genotypes.formats.matrices.layouts import HEADED, LAYOUTS
from dscan.genotypes.formats.matrices.table import TOP_ROWS, GenotypeTable, RowSplitter, trimmed
from dscan.messages.errors import InputError
from dscan.tables.cells import COMMENT, MISSING_WORDS, as_number
from dscan.tables.splitting import SPACE, Row, choose_separator, split_lines

START_BYTES = 1 << 14
"""Lines are judged by their starts first, since splitting long ones is costly."""
_TOP_LINES = 100
_DOUBT = "{} does not show whether {} or genotypes. Say so with --format {} or --format table."
_BASE = "[ACGTUIDN0.?-]"
# Rows that only a Chi8 matrix has: unseparated counts, a list of alleles, or nothing but bases.
_CHI8 = re.compile(
    rf"[012][0129.?-]++|( ?[A-Z]/[A-Z])++|(?=.*[ACGTUID])({_BASE}{{2,}}+|({_BASE}{{0,2}}( |$))++)",
    re.IGNORECASE,
)
_ALLELE = r"([ACGTacgt]+|[BDIXY*-]|<\w+>)"
# A row of BIMBAM that has both spaces and commas, which are no decimal commas.
_MIXED_BIMBAM = r'(?=.*\s)(?=\S*,|.*,\S*,|.*,\s)[^\s,;"]+([\s,]+{}){{2}}([\s,]+NA)*[\s,]+\d'


def table_of(path: Path, format: str) -> GenotypeTable:
    """Return the table of genotypes in a file, and refuse a file that has none of this `format`."""
    if table := find_table(path, format):
        return table
    raise InputError(f"{path} has no {LAYOUTS[format].needs}. Correct it, or leave out --format.")


def find_table(path: Path, format: str | None = None) -> GenotypeTable | None:
    """Find a table of genotypes in a file, in the first layout that fits or in this `format`."""
    with closing(line_starts(path, START_BYTES)) as lines:
        filled = (line for line in lines if len(line) == START_BYTES or line[:1] not in b"#")
        starts = list(islice(filled, _TOP_LINES))
    # A bar lies between the alleles of a phased call, and never between cells.
    texts = [decode(start).replace("|", "/") for start in starts]
    # Lines that were cut have no common width, so the last is judged alone.
    judged = slice(-1 if starts and len(starts[-1]) == START_BYTES else 0, None)
    splitter = RowSplitter(SPACE, has_commas=format != "gen")
    mixed = re.compile(_MIXED_BIMBAM.format(r"[^\s,;]+" if format else _ALLELE))
    if format in (None, "bimbam") and any(map(mixed.match, texts)):
        texts = [text.replace(",", " ") for text in texts]
    elif format != "gen":
        splitter = RowSplitter(choose_separator(texts[judged], _rate_cells))
    rows = [*split_lines(texts, splitter.separator)]
    fits = _choose_cell_test(rows)
    are_calls = (_has_calls(row, fits) or _CHI8.fullmatch(row.cells[0]) for row in rows[judged])
    if not format and START_BYTES in map(len, starts) and not any(are_calls):
        return None
    tables = _candidates(GenotypeTable(path, splitter, fits, LAYOUTS["table"], []), format)
    return next((table for table in tables if format in (None, table.layout.format)), None)


def _rate_cells(rows: list[Row]) -> tuple[bool, bool]:
    """Rate a separator by whether it gives `rows` of calls, and a header that is as wide."""
    fits = _choose_cell_test(rows)
    last = rows[-1] if rows else Row(0, [])
    if not _has_calls(last, fits) or re.search(r";|,\D", " ".join(_last_cells(last)) + " "):
        return False, False
    return True, any(len(r.cells) + 1 >= len(last.cells) and not _has_calls(r, fits) for r in rows)


def _last_cells(row: Row) -> list[str]:
    """Return a row's last cells that are not empty. They are calls, but for a trait or two."""
    return [*islice(filter(None, row.cells[:0:-1]), TOP_ROWS)]


def _choose_cell_test(rows: list[Row]) -> Callable[[str], bool]:
    """Return a test for cells that are written like most of those at the ends of the last rows."""
    cells = [cell for row in rows[-3:] for cell in _last_cells(row)]
    tests = (is_count, is_letters, is_of_cross, is_polyploid)
    return max(tests, key=lambda test: sum(map(test, cells)))


def _has_calls(row: Row, fits: Callable[[str], bool]) -> bool:
    """Tell whether a row ends mostly in calls. Numbers above 2 that never repeat are headings."""
    cells = _last_cells(row)
    repeats = len({*cells}) < len(cells)
    return 2 * sum(fits(cell) or (repeats and is_polyploid(cell)) for cell in cells) > len(cells)


def _read_top(blank: GenotypeTable) -> tuple[list[Row], list[Row]]:
    """Return a file's rows as far as the first few of calls, and the last comments above those."""
    rows: list[Row] = []
    comments: list[Row] = []
    rows_of_calls = 0
    with closing(lines_of(blank.path)) as lines:
        for number, line in blank.splitter.rows(lines):
            text = line.lstrip("# ") if COMMENT.match(line) else line
            row = Row(number, [*map(str.strip, blank.splitter.cells(text))])
            if text == line:
                rows.append(row)
                rows_of_calls += _has_calls(row, blank.fits)
            elif not rows_of_calls and not _has_calls(row, blank.fits):
                comments = [*comments[-TOP_ROWS:], row]
            if rows_of_calls > 3 or len(rows) == _TOP_LINES:
                break
    # A header may start with a #. Unlike a remark, it is as wide as a row.
    widths = {len(cells) for row in rows for cells in (row.cells, trimmed(row.cells))}
    return rows, [row for row in comments if len(trimmed(row.cells)) in widths]


def _candidates(blank: GenotypeTable, format: str | None) -> Iterator[GenotypeTable]:
    """Yield the file's table in each layout that fits it, from the most particular to the least."""
    rows, comments = _read_top(blank)
    for number, cells in rows[:TOP_ROWS] + comments:
        plain = re.sub(r"[^\w\t<>]|_", "", "\t".join(cells).casefold()).replace("\t", " ")
        for layout in HEADED:
            if re.match(layout.header, plain.rstrip() + " "):
                yield blank.laid_out(layout, number + 1, trimmed(cells))
    if not rows:
        return
    start, cells = rows[0]
    if format in ("boost", "chi8", "012", "gen"):
        yield blank.laid_out(LAYOUTS[format], start)
    elif len(cells) > 1 and all(map(is_count, cells)):
        yield blank.laid_out(LAYOUTS["boost"], start)
    elif _CHI8.fullmatch(" ".join(cells)):
        yield blank.laid_out(LAYOUTS["chi8"], start)
    if format in (None, "rqtl"):
        yield from _rqtl_tables(blank, rows, is_asked=bool(format))
    rows_of_calls = (row for row in rows[: 3 * TOP_ROWS] if _has_calls(row, blank.fits))
    if first := next(rows_of_calls, rows[0] if format == "bimbam" else None):
        above = sorted(row for row in rows + comments if row.line < first.line)
        yield from _named_tables(blank.laid_out(blank.layout, first.line), above, format)


def _named_tables(
    table: GenotypeTable, above: list[Row], format: str | None
) -> Iterator[GenotypeTable]:
    """Yield `table` with a header from the rows `above`, or else with names in its first column."""

    def is_value(cell: str) -> bool:
        """Tell whether a cell is a call or a number, of which a header has the fewest."""
        return table.fits(cell) or as_number(cell) is not None

    width = len(table.names)
    # A title is narrower than the rows, and R's header lacks a heading for the rows' names.
    headers = [row for row in reversed(above) if len(trimmed(row.cells)) >= max(2, width - 1)]
    if headers:
        number, cells = min(headers, key=lambda row: sum(map(is_value, _last_cells(row))))
        names = trimmed(cells)
        # Where a heading spans two columns, the last cell of the header is empty too.
        if len(names) == width - 1 > 3 and not names[-2]:
            names.append("")
        table = table.laid_out(table.layout, number + 1, [""] * (width - len(names)) + names)
        if any(len(assign_roles_by_heading(table, way).calls) > 1 for way in (False, True)):
            yield table
        return
    alleles = [cell for cell in table.cells(1, 2) if re.fullmatch(_ALLELE, cell)]
    pair, *others = {frozenset(row[1:3]) for row in table.top}
    are_dosages = table.fits is is_count and width > 3 and not format
    is_doubtful = any(as_number(c) is not None for c in pair) or SAMPLE_NAME.match(table.top[0][0])
    if are_dosages and not others and is_doubtful and len(alleles) <= len(table.top):
        raise InputError(_DOUBT.format(table.path, "columns 2 and 3 hold alleles", "bimbam"))
    if format == "bimbam" or (are_dosages and (not others or len(alleles) > len(table.top))):
        yield table.laid_out(LAYOUTS["bimbam"], table.start)
    if width > 2 and table.is_text(0) and not table.is_text(1):
        yield table.with_roles({0: "name"})


def _rqtl_tables(blank: GenotypeTable, rows: list[Row], is_asked: bool) -> Iterator[GenotypeTable]:
    """Yield the table if it is R/qtl's, whose first columns or rows have no chromosome."""
    width = len(rows[-1].cells)
    rows = [*dropwhile(lambda row: 2 * len(trimmed(row.cells)) <= width, rows)]
    if len(rows) < 2:
        return
    names = trimmed(rows[0].cells)
    traits = len([*takewhile(MISSING_WORDS.__contains__, map(str.lower, rows[1].cells))])
    fits = _choose_cell_test([Row(n, cells[traits - 1 :]) for n, cells in rows[-2:]])

    def labels_markers(row: Row) -> bool:
        """Tell whether a row has nothing for the phenotypes, and a map for the markers."""
        labels = row.cells[traits : len(names)]
        is_blank = MISSING_WORDS.issuperset(map(str.lower, row.cells[:traits]))
        are_calls = 2 * sum(map(fits, labels)) >= len(labels)
        if not (is_blank and are_calls and fits is is_count):
            return is_blank and not are_calls
        # Among counts, a map has no name, and no value that comes back on its chromosome.
        runs = [run for run, _ in groupby(zip(rows[1].cells[traits:], labels, strict=False))]
        is_map = len(runs) == len({*runs}) and all(c != "0" and value for c, value in runs)
        is_unnamed = any(role_of(n) in NAMING_ROLES for n in names[:traits]) and not row.cell(0)
        if row is rows[1] and is_map != is_unnamed and not is_asked:
            raise InputError(_DOUBT.format(blank.path, "row 2 holds chromosomes", "rqtl"))
        return is_map or is_unnamed or (is_asked and row is rows[1])

    is_cross = role_of(names[0]) != "variant" and not any(map(role_of, names[traits:][:TOP_ROWS]))
    if traits and (is_cross or is_asked) and (above := [*takewhile(labels_markers, rows[1:3])]):
        layout = LAYOUTS["rqtl"]._replace(roles=" ".join(map(_rqtl_role, names[:traits])))
        yield replace(blank.laid_out(layout, above[-1].line + 1, names), above=above)
    above = [*takewhile(lambda row: row.cell(1).lower() in MISSING_WORDS, rows[:-1])]
    marker = rows[len(above)]
    are_counts = blank.fits is is_count
    if above and (is_asked if are_counts else not blank.fits(marker.cell(1))):
        lacks_cm = any(row.cell(2) for row in above) if are_counts else blank.fits(marker.cell(2))
        roles = "variant contig" if lacks_cm else "variant contig cm"
        layout = LAYOUTS["rqtl"]._replace(roles=roles, by_variant=True)
        ids = next((cells for _, cells in above if role_of(cells[0]) in NAMING_ROLES), [])
        above = [row for row in above if _rqtl_role(row.cells[0]) == "phenotype"]
        yield replace(blank.laid_out(layout, marker.line, trimmed(ids)), above=above)
    elif re.match(r"chr|\d|X$", marker.cell(1)) and not all(_has_calls(r, is_count) for r in above):
        raise InputError(_DOUBT.format(blank.path, "column 2 holds chromosomes", "rqtl"))


def _rqtl_role(heading: str) -> str:
    """Return the role of one of R/qtl's phenotypes, among which are the ID, sex and grandmother."""
    role = "person" if heading.casefold() == "pgm" else role_of(heading)
    return role if role and role in (*NAMING_ROLES, "person") else "phenotype"
