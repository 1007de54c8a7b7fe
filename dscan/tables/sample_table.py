"""Side files with a row for each sample.

The study's sample names settle how such a file is separated, where it starts and which column
names the samples.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dscan.messages.display import listing, quoted
from dscan.messages.errors import InputError
from dscan.options.limits import SAMPLE_LIST, SAMPLE_TABLE
from dscan.tables.reading import Row, as_number, best_split, plain_name, possible_splits
from dscan.tables.samples import Samples

ID_NAME = re.compile(r"iid|id2?|eid|(sample|subject|individual|participant|patient)s?(id|name)?")
_FAMILY_NAME = re.compile(r"fid|id1|fam(ily)?(id)?")


class NoMatch(InputError):
    """No row of a table names a sample of the study."""


@dataclass(frozen=True)
class SampleTable:
    """A side file whose rows have been matched with the study's samples."""

    path: Path
    header: list[str] | None
    columns: list[int]
    """The columns that hold values, and not the samples' names."""
    matched: list[tuple[int, Row]]
    """Each row that names a sample, after that sample's number in the study."""
    unmatched: list[Row]
    family: int | None
    """The column of family names."""

    def name_of(self, column: int) -> str:
        """Return a column's heading, or a name such as `column 3` if it has none."""
        return (self.header and Row(0, self.header).cell(column)) or f"column {column + 1}"

    def column_named(self, wanted: str, flag: str) -> int:
        """Find the column that the user gave to `flag`, by its heading or its number from 1."""
        plain = plain_name(wanted)
        columns = (
            [i for i in self.columns if self.name_of(i) == wanted]
            or [i for i in self.columns if plain_name(self.name_of(i)) == plain]
            or [i for i in self.columns if str(i + 1) == wanted]
        )
        if len(columns) > 1:
            raise InputError(
                f"{self.path} has {len(columns)} columns named {quoted(wanted)}. Give {flag} the "
                f"number of one: {listing([str(i + 1) for i in columns])}."
            )
        if not columns:
            raise InputError(
                f"{self.path} has no column {quoted(wanted)}. Give {flag} one of: "
                f"{listing([self.name_of(i) for i in self.columns])}."
            )
        return columns[0]


def read_sample_table(
    path: Path, samples: Samples, heading: str | None = None, names_only: bool = False
) -> SampleTable:
    """Read a table whose rows name samples, and match the rows with `samples`.

    `heading` is one that the user says the table has, which helps to find the header. With
    `names_only`, the file is a list: it need hold no values, and any that it holds are ignored.
    """
    known = samples.spellings
    min_cells = 1 if names_only else 2
    limits = (SAMPLE_LIST if names_only else SAMPLE_TABLE).for_study(len(samples.names))

    def score(rows: list[Row]) -> tuple[int, bool]:
        """Count the rows that name a sample, and tell whether `heading` is a cell near the top."""
        # A header typed with spaces above rows of tabs is found only by the split that takes both.
        has_heading = any(heading in row.cells for row in rows[:20])
        return sum(_names_a_sample(row, known, min_cells) for row in rows), has_heading

    separator, rows = best_split(possible_splits(path, limits), score)
    naming_rows = [row for row in rows if _names_a_sample(row, known, min_cells)]
    if not naming_rows:
        raise _no_match_error(path, samples.names)
    header, rows = _separate_header(rows, naming_rows, known, heading, min_cells)
    name_column, family_column = _find_name_columns(path, header, rows, known, min_cells)
    matched, unmatched = _match_rows(path, rows, name_column, family_column, samples)
    if not matched:
        raise _no_match_error(path, samples.names)
    matched_rows = [row for _, row in matched]
    columns = sorted(_filled_columns(header, matched_rows) - {name_column, family_column})
    if not names_only:
        check_widths(path, separator, header, matched_rows, name_column, columns)
    return SampleTable(path, header, columns, matched, unmatched, family_column)


def _filled_columns(header: list[str] | None, rows: list[Row]) -> set[int]:
    """Return the columns that have a heading or a value, but for unheaded row numbers."""
    columns = {column for row in rows for column, cell in enumerate(row.cells) if cell}
    columns |= {column for column, heading in enumerate(header or []) if heading}
    # R and pandas write row numbers under an empty heading.
    if header and not header[0]:
        columns.discard(0)
    return columns


def _no_match_error(path: Path, samples: Sequence[str]) -> NoMatch:
    """Return the error for a table in which no row names one of `samples`."""
    return NoMatch(
        f"No row of {path} has the name of a sample and a value beside it. The samples are named "
        f"{listing(samples, 3)}. Write them exactly so, in a column headed IID."
    )


def _names_a_sample(row: Row, known: set[str], min_cells: int) -> bool:
    """Tell whether a row of at least `min_cells` cells holds a known name, or its FID and IID."""
    return len(row.cells) >= min_cells and (
        not known.isdisjoint(row.cells) or "_".join(row.cells[:2]) in known
    )


def _separate_header(
    rows: list[Row], naming_rows: list[Row], known: set[str], heading: str | None, min_cells: int
) -> tuple[list[str] | None, list[Row]]:
    """Return the headings, if there is a header, and the rows of data, without titles or comments.

    `naming_rows` are those of `rows` that name a sample.
    """
    width = _commonest_width(naming_rows)
    candidates = [
        row
        for row in rows[: rows.index(naming_rows[0])]
        if abs(len(row.cells) - width) <= 1 and sum(map(bool, row.cells)) >= min_cells
    ]
    headers = (
        [row for row in candidates if any(ID_NAME.fullmatch(plain_name(c)) for c in row.cells)]
        # In a bare list, a name that matches no sample looks like any other heading.
        or [row for row in _unlike_data(candidates, naming_rows) if width > 1 or row.cells == ["x"]]
        or [
            row
            for row in candidates[:1]
            if heading in row.cells and not (heading or "").isdecimal()
        ]
    )
    top = headers[-1] if headers else Row(0, [])
    data = [
        row
        for row in rows
        if row.line > top.line
        and row.cells != top.cells
        and (not row.cells[0].startswith("#") or row.cells[0] in known)
    ]
    if not headers:
        return None, data
    header = top.cells[1:] if top.cells[0] == "#" else top.cells
    # R gives its column of row names no heading.
    if len(header) == width - 1 and any(row.cell(width - 1) for row in naming_rows):
        header = ["", *header]
    return header, data


def _commonest_width(rows: list[Row]) -> int:
    """Return the number of cells that most rows have."""
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0]


def _unlike_data(candidates: list[Row], data: list[Row]) -> list[Row]:
    """Keep the candidates that are no comment, and hold no number and no value of their column."""
    words = {cell for row in candidates for cell in row.cells if cell}
    values = {
        (column, cell)
        for row in data
        if not words.isdisjoint(row.cells)
        for column, cell in enumerate(row.cells)
        if cell in words
    }
    return [
        row
        for row in candidates
        if not row.cells[0].startswith("#")
        and values.isdisjoint(enumerate(row.cells))
        and all(as_number(cell) is None for cell in row.cells)
    ]


def _find_name_columns(
    path: Path, header: list[str] | None, rows: list[Row], known: set[str], min_cells: int
) -> tuple[int, int | None]:
    """Return the column of sample names, and that of family names if there is one."""
    width = max(len(row.cells) for row in rows)
    if header is None:
        counts = _count_names_by_column(rows, known, width)
        has_family = width > min_cells and counts[1] >= counts[0]
        return (1, 0) if has_family else (counts.index(max(counts)), None)
    header_row = Row(0, header)
    headings = [plain_name(header_row.cell(i)) for i in range(width)]
    family = next((i for i, text in enumerate(headings) if _FAMILY_NAME.fullmatch(text)), None)
    if "iid" in headings:
        return headings.index("iid"), family
    # Where samples are numbered, row numbers and families look like their names too.
    counts = _count_names_by_column(rows, known, width)
    highest = max(counts)
    likely = [i for i in range(width) if 2 * counts[i] > highest]
    likely = [i for i in likely if headings[i] and i != family] or likely or [min(1, width - 1)]
    likely = [i for i in likely if ID_NAME.fullmatch(headings[i])] or likely
    name = max(likely, key=counts.__getitem__)
    if any(row.cell(i) != row.cell(name) for i in likely for row in rows if row.cell(i) in known):
        raise InputError(
            f"{path} has several columns that could name the samples: "
            f"{listing([header_row.cell(i) for i in likely])}. Head the right one IID."
        )
    return name, None if name == family else family


def _count_names_by_column(rows: list[Row], known: set[str], width: int) -> list[int]:
    """Count the distinct sample names that each column holds."""
    names = defaultdict(set)
    # Not column by column, or one wide row would set the cost of every row.
    for row in rows:
        for column, cell in enumerate(row.cells):
            if cell in known:
                names[column].add(cell)
    return [len(names.get(column, ())) for column in range(width)]


def _match_rows(
    path: Path, rows: list[Row], name_column: int, family_column: int | None, samples: Samples
) -> tuple[list[tuple[int, Row]], list[Row]]:
    """Return the rows that name a sample, each after its sample's number, and the other rows."""
    families = None if family_column is None else [row.cell(family_column) for row in rows]
    matches = samples.matches(Samples([row.cell(name_column) for row in rows], families))
    matched = []
    unmatched = []
    for candidates, row in zip(matches, rows, strict=True):
        if len(candidates) > 1:
            raise InputError(
                f"{path}, line {row.line}: {len(candidates)} samples are named "
                f"{quoted(row.cell(name_column))}, so this row cannot be matched. Give both FID "
                "and IID, or rename the samples."
            )
        if candidates:
            matched.append((candidates[0], row))
        else:
            unmatched.append(row)
    return matched, unmatched


def check_widths(
    path: Path,
    separator: str,
    header: list[str] | None,
    rows: list[Row],
    name_column: int,
    columns: list[int],
) -> None:
    """Refuse rows whose cells may have slipped into other columns."""
    width = len(header) if header else max(_commonest_width(rows), name_column + 2)
    for row in rows:
        # Between spaces, an empty cell leaves no trace.
        is_short = separator == " " and len(columns) > 1 and len(row.cells) < width
        if is_short or any(row.cells[width:]):
            raise InputError(
                f"{path}, line {row.line}: expected {width} columns, found {len(row.cells)}. "
                "Write NA in empty cells, and put quotes around cells that hold the separator."
            )
