"""A table of genotypes: its lines, its first rows and the roles of its columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dscan.fs.streams import decode, lines_of
from dscan.genotypes.formats.matrices.cells import is_missing
from dscan.genotypes.formats.matrices.layouts import RowLayout
from dscan.tables.cells import COMMENT
from dscan.tables.splitting import SPACE, Row, split_lines, split_quoted

RawLines = Iterable[tuple[int, bytes]]
TOP_ROWS = 10
EXAMINED_COLUMNS = 1000
"""How many columns of the first `TOP_ROWS` rows are examined to learn the calls' coding."""
_MOST_LINES_IN_A_CELL = 20


class RowSplitter(NamedTuple):
    """Splits a stream of lines into rows, and those into cells, one at a time."""

    separator: str
    """Empty if each character is a cell."""
    has_commas: bool = False
    """Whether commas stand for spaces, as they may in BIMBAM."""

    def rows(self, lines: RawLines) -> Iterator[tuple[int, str]]:
        """Yield the number and text of each row that is not empty. Quotes may join lines."""
        texts = ((number, decode(line)) for number, line in lines)
        waiting: list[tuple[int, str]] = []
        while numbered := (waiting.pop(0) if waiting else next(texts, None)):
            number, line = numbered
            if self.separator and line.count('"') % 2:
                waiting += islice(texts, _MOST_LINES_IN_A_CELL - len(waiting))
                following = [text for _, text in waiting]
                _, taken = split_quoted(line, following, self.separator)
                line = " ".join([line, *following[:taken]])
                del waiting[:taken]
            if line.strip(' \t\r,;"') and not line.startswith("sep="):
                yield number, line.replace(", ", " ").replace(",", " ") if self.has_commas else line

    def cells(self, line: str) -> list[str]:
        """Split a row into its cells, which may still have white space around them."""
        if not self.separator:
            return [*line.strip()]
        if '"' in line:
            return next((row.cells for row in split_lines([line], self.separator)), [""])
        return line.split(None if self.separator == SPACE else self.separator)


def trimmed(cells: list[str]) -> list[str]:
    """Return a row's cells without the empty ones at its end."""
    return cells[: next((end for end in range(len(cells), 0, -1) if cells[end - 1]), 0)]


@dataclass(frozen=True)
class GenotypeTable:
    """A table's header and first rows, with what is known of the roles of its columns."""

    path: Path
    splitter: RowSplitter
    fits: Callable[[str], bool]
    """Whether a cell could be one of its genotypes."""
    layout: RowLayout
    names: list[str]
    """A heading for each column. They are all empty if there is no header."""
    start: int = 0
    """The number of the first line that may hold genotypes."""
    top: Sequence[list[str]] = ()
    roles: dict[int, str] = field(default_factory=dict)
    """The role of each column that holds no genotypes, by its number, in ascending order."""
    above: Sequence[Row] = ()
    """R/qtl's rows above the genotypes: chromosomes and cM or, if it is rotated, phenotypes."""
    width_words: str = "the first row has"
    """What decides how wide a row must be, for the error."""

    def laid_out(self, layout: RowLayout, start: int, names: Sequence[str] = ()) -> "GenotypeTable":
        """Return the table in this `layout`, with its first rows from the line `start` on."""
        table = replace(self, layout=layout, start=start, names=[*names])
        with closing(lines_of(self.path)) as lines:
            rows = islice(table.rows(lines), TOP_ROWS)
            top = [[*map(str.strip, self.splitter.cells(line))] for _, line in rows]
        # Several rows are needed to tell an empty last call from a spare separator.
        width = len(names) or min(max(len(trimmed(row)) for row in top), len(top[0]))
        roles = dict(enumerate(layout.roles.split()[:width]))
        return replace(table, top=top, names=table.names or [""] * width, roles=roles)

    def rows(self, lines: RawLines) -> Iterator[tuple[int, str]]:
        """Yield the numbered rows of genotypes among the file's `lines`."""
        for number, line in self.splitter.rows(lines):
            if number >= self.start and (not COMMENT.match(line) or self._is_named_row(line)):
                yield number, line

    def _is_named_row(self, line: str) -> bool:
        """Tell whether a line that looks like a comment is the row of a name that starts with #."""
        row = self.splitter.cells(line)
        has_names = any(self.names) or self.roles.get(0) == "name"
        return has_names and len(row) == len(self.names) > 1 and self.fits(row[-2].strip())

    @cached_property
    def calls(self) -> list[int]:
        """Return the numbers of the columns that hold genotypes."""
        return [column for column in range(len(self.names)) if column not in self.roles]

    def cells(self, *columns: int) -> list[str]:
        """Return the cells of some columns in the first rows, without missing calls."""
        found = ((i, row[i]) for i in columns for row in self.top if i < len(row))
        return [cell for i, cell in found if i in self.roles or not is_missing(cell)]

    def is_text(self, column: int) -> bool:
        """Tell whether most of a column's first cells cannot be genotypes."""
        found = [row[column] for row in self.top if column < len(row)]
        return 2 * sum(map(self.fits, found)) < len(found)

    def title(self, column: int) -> str:
        """Return a column's heading or, if it has none, its number from 1."""
        return self.names[column] or str(column + 1)

    def column(self, *roles: str) -> int | None:
        """Return the first column that has one of `roles`, which are in order of preference."""
        matches = (column for role in roles for column in self.roles if self.roles[column] == role)
        return next(matches, None)

    def with_roles(self, roles: dict[int, str]) -> "GenotypeTable":
        """Return a copy of the table in which these columns have these roles too."""
        return replace(self, roles=dict(sorted((self.roles | roles).items())))
