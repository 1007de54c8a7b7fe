"""Finds the rows of a table of no fixed format, and tells whether they are samples or variants."""

from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

from dscan.fs.streams import lines_of
from dscan.genotypes.formats.headings import OF_SAMPLES, OF_VARIANTS, SAMPLE_NAME, VARIANT_NAME
from dscan.genotypes.formats.matrices.cells import has_letters, is_letters, is_missing, is_number
from dscan.genotypes.formats.matrices.columns import Table, labelled, name_columns
from dscan.genotypes.formats.matrices.headers import Header, rows_below
from dscan.genotypes.formats.matrices.matrix import TOP_ROWS, Dialect, is_filler, peek, records
from dscan.messages.display import listing
from dscan.messages.errors import InputError
from dscan.options import ReadOptions

TOP_LINES = 3 * TOP_ROWS


def find_table(path: Path) -> Table | None:
    """The first rows that are mostly genotypes, and any row of names above them."""
    with closing(lines_of(path)) as lines:
        top = list(islice(records(lines), TOP_LINES))
    filled = [(number, line) for number, line in top if not is_filler(line)]
    # The last cells of a row are genotypes, but for a trait or two.
    ends = {
        n: [c for c in Dialect.of(line).cells(line)[1:] if c.strip()][-TOP_ROWS:]
        for n, line in filled
    }
    fits = _fitting([cell for number, _ in filled[-3:] for cell in ends[number]])
    first = next((n for n, cells in ends.items() if 2 * sum(map(fits, cells)) > len(cells)), 0)
    rows = [line for number, line in filled if number >= first][:TOP_ROWS]
    return _table(path, [one for one in top if one[0] < first], rows, fits) if first else None


def _fitting(calls: list[bytes]) -> Callable[[bytes], bool]:
    """The test for cells that are written as most of these are."""
    if has_letters(calls):
        return lambda cell: is_letters(cell) or is_missing(cell) or cell == b"0/0"
    return is_number


def table_below(path: Path, header: Header) -> Table:
    with closing(lines_of(path)) as lines:
        top = [*map(header.dialect.cells, peek(path, rows_below(header, lines))[0])]
    fits = _fitting([cell for row in top for cell in row[1:][-TOP_ROWS:]])
    return labelled(Table(path, header, top, fits, {}))


def _table(
    path: Path, above: list[tuple[int, bytes]], rows: list[bytes], fits: Callable[[bytes], bool]
) -> Table | None:
    dialect = Dialect.of(rows[0])
    top, width = [dialect.cells(row) for row in rows], dialect.width(rows)
    header = Header("table", dialect, [""] * width, 0)
    # A title is narrower than the rows, and R's header lacks a heading for the rows' names.
    for number, line in above:
        names = Dialect.of(line).names(line.lstrip(b"# ") if line.startswith(b"#") else line)
        # Where a heading spans two columns, the last cell of the header is empty too.
        names += [""] * (len(names) == width - 1 > 3 and not names[-2])
        if len(names) >= max(2, width - 1) and (not is_filler(line) or len(names) == width):
            header = Header("table", dialect, [""] * (width - len(names)) + names, number)
    if not header.line:
        header = header._replace(line=above[-1][0] if above else 0)
        table = Table(path, header, top, fits, {0: "name"})
        return table if width > 2 and table.is_text(0) and not table.is_text(1) else None
    table = labelled(Table(path, header, top, fits, {}))
    has_calls = len(table.calls) > 1 or len(labelled(table, by_variant=True).calls) > 1
    return table if has_calls else None


def table_of(path: Path) -> Table:
    if table := find_table(path):
        return table
    raise InputError(
        f"{path} has no rows of genotypes with a name before them or a header above them. Add "
        "the names, or leave out --format."
    )


def has_variant_rows(path: Path, options: ReadOptions) -> bool:
    """By the user's word, else by the headings, else by how the rows and columns are named."""
    if options.rows:
        return options.rows == "variants"
    table = table_of(path)
    roles = set(table.roles.values())
    columns = [name for i, name in enumerate(table.header.names) if i not in table.roles][:TOP_ROWS]
    named_by = name_columns(table, "sample", "variant", "name")
    rows = table.cells(named_by[0]) if named_by else []

    def are(names: Sequence[str], test: Callable[[str], object]) -> bool:
        return 2 * sum(map(bool, map(test, names))) > len(names)

    samples = [
        bool(roles & OF_SAMPLES),
        are(columns, VARIANT_NAME.fullmatch),
        are(rows, SAMPLE_NAME.fullmatch),
    ]
    variants = [
        bool(roles & OF_VARIANTS),
        are(rows, VARIANT_NAME.fullmatch),
        are(columns, SAMPLE_NAME.fullmatch),
    ]
    if table.is_tassel or {"contig", "position"} <= roles or any(samples) != any(variants):
        return not table.is_tassel and any(variants)
    named = f" (such as {listing(rows, 2)})" * bool(rows)
    raise InputError(
        f"{path} does not show whether its rows{named} are samples or variants. Say so with "
        "--rows samples or --rows variants."
    )
