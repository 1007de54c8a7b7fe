"""Finds the rows of a table of no fixed format, and tells whether they are samples or variants."""

from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

from dscan.fs.streams import lines_of
from dscan.genotypes.formats.headings import OF_SAMPLES, OF_VARIANTS, SAMPLE_NAME, VARIANT_NAME
from dscan.genotypes.formats.matrices.cells import has_letters, is_letters, is_missing, is_number
from dscan.genotypes.formats.matrices.columns import (
    GenotypeTable,
    assign_roles_by_heading,
    find_name_columns,
)
from dscan.genotypes.formats.matrices.headers import TableHeader, rows_below
from dscan.genotypes.formats.matrices.matrix import (
    TOP_ROWS,
    Dialect,
    is_filler,
    join_quoted_lines,
    peek,
)
from dscan.messages.display import listing
from dscan.messages.errors import InputError
from dscan.options import ReadOptions

TOP_LINES = 3 * TOP_ROWS


def find_table(path: Path) -> GenotypeTable | None:
    """Find a file's first rows that are mostly genotypes, and any header above them."""
    with closing(lines_of(path)) as lines:
        top = list(islice(join_quoted_lines(lines), TOP_LINES))
    filled = [(number, line) for number, line in top if not is_filler(line)]
    # The last cells of a row are genotypes, but for a trait or two.
    ends = {
        number: [cell for cell in Dialect.of(line).cells(line)[1:] if cell.strip()][-TOP_ROWS:]
        for number, line in filled
    }
    fits = _choose_cell_test([cell for number, _ in filled[-3:] for cell in ends[number]])
    first = next(
        (number for number, cells in ends.items() if 2 * sum(map(fits, cells)) > len(cells)), 0
    )
    if not first:
        return None
    above = [(number, line) for number, line in top if number < first]
    rows = [line for number, line in filled if number >= first][:TOP_ROWS]
    return _build_table(path, above, rows, fits)


def _choose_cell_test(calls: list[bytes]) -> Callable[[bytes], bool]:
    """Return a test for cells that are written like most of these calls, in letters or numbers."""
    if has_letters(calls):
        return lambda cell: is_letters(cell) or is_missing(cell) or cell == b"0/0"
    return is_number


def table_below(path: Path, header: TableHeader) -> GenotypeTable:
    """Read the first rows below a known header, and give roles to the columns."""
    with closing(lines_of(path)) as lines:
        first_lines, _ = peek(path, rows_below(header, lines))
    top = [header.dialect.cells(line) for line in first_lines]
    fits = _choose_cell_test([cell for row in top for cell in row[1:][-TOP_ROWS:]])
    return assign_roles_by_heading(GenotypeTable(path, header, top, fits, {}))


def _build_table(
    path: Path, above: list[tuple[int, bytes]], rows: list[bytes], fits: Callable[[bytes], bool]
) -> GenotypeTable | None:
    """Make a table of its first `rows`, with a header from the lines `above` them.

    Returns None if it has too few columns of genotypes, or neither a header nor names for its rows.
    """
    dialect = Dialect.of(rows[0])
    top = [dialect.cells(row) for row in rows]
    width = dialect.width(rows)
    header = TableHeader("table", dialect, [""] * width, 0)
    # A title is narrower than the rows, and R's header lacks a heading for the rows' names.
    for number, line in above:
        names = Dialect.of(line).names(line.lstrip(b"# ") if line.startswith(b"#") else line)
        # Where a heading spans two columns, the last cell of the header is empty too.
        if len(names) == width - 1 > 3 and not names[-2]:
            names.append("")
        if len(names) >= max(2, width - 1) and (not is_filler(line) or len(names) == width):
            header = TableHeader("table", dialect, [""] * (width - len(names)) + names, number)
    if not header.line:
        header = header._replace(line=above[-1][0] if above else 0)
        table = GenotypeTable(path, header, top, fits, {0: "name"})
        return table if width > 2 and table.is_text(0) and not table.is_text(1) else None
    table = assign_roles_by_heading(GenotypeTable(path, header, top, fits, {}))
    has_calls = (
        len(table.calls) > 1 or len(assign_roles_by_heading(table, by_variant=True).calls) > 1
    )
    return table if has_calls else None


def table_of(path: Path) -> GenotypeTable:
    """Return the table of genotypes in a file, and refuse a file that has none."""
    if table := find_table(path):
        return table
    raise InputError(
        f"{path} has no rows of genotypes with a name before them or a header above them. Add "
        "the names, or leave out --format."
    )


def has_variant_rows(path: Path, options: ReadOptions) -> bool:
    """Tell whether a table has a variant in each row, and not a sample.

    --rows decides, or else the headings and the names of the rows and columns. A table that leaves
    it in doubt is refused.
    """
    if options.rows:
        return options.rows == "variants"
    table = table_of(path)
    roles = set(table.roles.values())
    columns = [name for i, name in enumerate(table.header.names) if i not in table.roles][:TOP_ROWS]
    named_by = find_name_columns(table, "sample", "variant", "name")
    rows = table.cells(named_by[0]) if named_by else []

    def most_match(names: Sequence[str], test: Callable[[str], object]) -> bool:
        """Tell whether more than half of `names` pass the `test`."""
        return 2 * sum(map(bool, map(test, names))) > len(names)

    hints_at_samples = (
        bool(roles & OF_SAMPLES)
        or most_match(columns, VARIANT_NAME.fullmatch)
        or most_match(rows, SAMPLE_NAME.fullmatch)
    )
    hints_at_variants = (
        bool(roles & OF_VARIANTS)
        or most_match(rows, VARIANT_NAME.fullmatch)
        or most_match(columns, SAMPLE_NAME.fullmatch)
    )
    if table.is_tassel:
        return False
    if {"contig", "position"} <= roles or hints_at_samples != hints_at_variants:
        return hints_at_variants
    named = f" (such as {listing(rows, 2)})" if rows else ""
    raise InputError(
        f"{path} does not show whether its rows{named} are samples or variants. Say so with "
        "--rows samples or --rows variants."
    )
