"""Side files with a row for each sample.

The study's sample names settle how such a file is separated, where it starts and which column
names the samples.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dscan.messages.display import listing, quoted
from dscan.messages.errors import InputError
from dscan.options.limits import SAMPLE_LIST, SAMPLE_TABLE
from dscan.tables.reading import Row, as_number, best, plain_name, readings
from dscan.tables.samples import Samples

ID_NAME = re.compile(r"iid|id2?|eid|(sample|subject|individual|participant|patient)s?(id|name)?")
_FAMILY_NAME = re.compile(r"fid|id1|fam(ily)?(id)?")


class NoMatch(InputError):
    pass


@dataclass(frozen=True)
class SampleTable:
    path: Path
    header: list[str] | None
    columns: list[int]
    """Those that hold something other than the samples' names."""
    matched: list[tuple[int, Row]]
    """A sample of the study, by its place, and a row that names it."""
    unmatched: list[Row]
    family: int | None
    """The column of family names."""

    def name_of(self, column: int) -> str:
        return (self.header and Row(0, self.header).cell(column)) or f"column {column + 1}"

    def column_named(self, wanted: str, flag: str) -> int:
        """By its heading or its number from 1, which the user gave to `flag`."""
        for found in (
            [i for i in self.columns if self.name_of(i) == wanted],
            [i for i in self.columns if plain_name(self.name_of(i)) == plain_name(wanted)],
            [i for i in self.columns if str(i + 1) == wanted],
        ):
            if len(found) == 1:
                return found[0]
            if found:
                raise InputError(
                    f"{self.path} has {len(found)} columns named {quoted(wanted)}. Give {flag} the "
                    f"number of one: {listing([str(i + 1) for i in found])}."
                )
        raise InputError(
            f"{self.path} has no column {quoted(wanted)}. Give {flag} one of: "
            f"{listing([self.name_of(i) for i in self.columns])}."
        )


def read_sample_table(
    path: Path, samples: Samples, heading: str | None = None, names_only: bool = False
) -> SampleTable:
    """`heading` is one that the user says the table has, which helps to find the header.

    With `names_only`, it is a list: it need hold no values, and any that it holds are ignored.
    """
    known, least = samples.spellings, 1 if names_only else 2
    limits = SAMPLE_LIST if names_only else SAMPLE_TABLE
    # A header typed with spaces above rows of tabs is found only by the reading that takes both.
    separator, rows = best(
        readings(path, limits.for_study(len(samples.names))),
        lambda rows: (
            sum(_names_a_sample(row, known, least) for row in rows),
            any(heading in row.cells for row in rows[:20]),
        ),
    )
    if not any(_names_a_sample(row, known, least) for row in rows):
        raise _no_match(path, samples.names)
    header, rows = _find_header(rows, known, heading, least)
    name, family = _find_names(path, header, rows, known, least)
    matched, unmatched = _match(path, rows, name, family, samples)
    if not matched:
        raise _no_match(path, samples.names)
    used = {i for _, row in matched for i, cell in enumerate(row.cells) if cell}
    used |= {i for i, heading in enumerate(header or []) if heading}
    if header and not header[0]:
        used.discard(0)  # the row numbers that R and pandas write
    columns = sorted(used - {name, family})
    if not names_only:
        check_widths(path, separator, header, [row for _, row in matched], name, columns)
    return SampleTable(path, header, columns, matched, unmatched, family)


def _no_match(path: Path, samples: Sequence[str]) -> NoMatch:
    return NoMatch(
        f"No row of {path} has the name of a sample and a value beside it. The samples are named "
        f"{listing(samples, 3)}. Write them exactly so, in a column headed IID."
    )


def _names_a_sample(row: Row, known: set[str], least: int) -> bool:
    return len(row.cells) >= least and (
        not known.isdisjoint(row.cells) or "_".join(row.cells[:2]) in known
    )


def _find_header(
    rows: list[Row], known: set[str], heading: str | None, least: int
) -> tuple[list[str] | None, list[Row]]:
    """The header, if there is one, and the rows of data."""
    named = [row for row in rows if _names_a_sample(row, known, least)]
    width = Counter(len(row.cells) for row in named).most_common(1)[0][0]
    values = {(i, cell) for row in named for i, cell in enumerate(row.cells) if cell}

    def could_head(row: Row) -> bool:
        return width - 1 <= len(row.cells) <= width + 1 and sum(map(bool, row.cells)) >= least

    def has_id_name(row: Row) -> bool:
        return any(ID_NAME.fullmatch(plain_name(cell)) for cell in row.cells)

    def is_data(row: Row) -> bool:
        return row.cells[0].startswith("#") or any(
            (i, cell) in values or as_number(cell) is not None for i, cell in enumerate(row.cells)
        )

    above = [row for row in rows[: rows.index(named[0])] if could_head(row)]
    headers = (
        [row for row in above if has_id_name(row)]
        # In a bare list, a name that matches no sample looks like any other heading.
        or [row for row in above if not is_data(row) and (width > 1 or row.cells == ["x"])]
        or [row for row in above[:1] if heading in row.cells and not (heading or "").isdecimal()]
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
    if len(header) == width - 1 and any(row.cell(width - 1) for row in named):
        header = ["", *header]
    return header, data


def _find_names(
    path: Path, header: list[str] | None, rows: list[Row], known: set[str], least: int
) -> tuple[int, int | None]:
    """The column of sample names, and that of family names if there is one."""
    width = max(len(row.cells) for row in rows)
    # Not by columns, or one wide row would set the cost of every row.
    names = {(i, cell) for row in rows for i, cell in enumerate(row.cells) if cell in known}
    found = [0] * width
    for column, _ in names:
        found[column] += 1
    if header is None:
        two_names = width > least and found[1] >= found[0]
        return (1, 0) if two_names else (found.index(max(found)), None)
    headings = [plain_name(Row(0, header).cell(i)) for i in range(width)]
    family = next((i for i, text in enumerate(headings) if _FAMILY_NAME.fullmatch(text)), None)
    if "iid" in headings:
        return headings.index("iid"), family
    # Where samples are numbered, row numbers and families look like their names too.
    most = max(found)
    likely = [i for i in range(width) if 2 * found[i] > most]
    likely = [i for i in likely if headings[i] and i != family] or likely or [min(1, width - 1)]
    likely = [i for i in likely if ID_NAME.fullmatch(headings[i])] or likely
    name = max(likely, key=found.__getitem__)
    if any(row.cell(i) != row.cell(name) for i in likely for row in rows if row.cell(i) in known):
        raise InputError(
            f"{path} has several columns that could name the samples: "
            f"{listing([Row(0, header).cell(i) for i in likely])}. Head the right one IID."
        )
    return name, None if name == family else family


def _match(
    path: Path, rows: list[Row], name: int, family: int | None, samples: Samples
) -> tuple[list[tuple[int, Row]], list[Row]]:
    families = None if family is None else [row.cell(family) for row in rows]
    matches = samples.matches(Samples([row.cell(name) for row in rows], families))
    pairs = list(zip(matches, rows, strict=True))
    for found, row in pairs:
        if len(found) > 1:
            raise InputError(
                f"{path}, line {row.line}: {len(found)} samples are named "
                f"{quoted(row.cell(name))}, so this row cannot be matched. Give both FID and IID, "
                "or rename the samples."
            )
    return [(one[0], row) for one, row in pairs if one], [row for one, row in pairs if not one]


def check_widths(
    path: Path,
    separator: str,
    header: list[str] | None,
    rows: list[Row],
    name: int,
    columns: list[int],
) -> None:
    """Refuse rows whose cells may have slipped into other columns."""
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    width = len(header) if header else max(width, name + 2)
    for row in rows:
        # Between spaces, an empty cell leaves no trace.
        short = separator == " " and len(columns) > 1 and len(row.cells) < width
        if short or any(row.cells[width:]):
            raise InputError(
                f"{path}, line {row.line}: expected {width} columns, found {len(row.cells)}. "
                "Write NA in empty cells, and put quotes around cells that hold the separator."
            )
