"""Tells which columns of a table of no fixed format hold genotypes, and what the others are."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from dscan.fs.streams import decode
from dscan.genotypes.formats.headings import VARIANT_NAME, role_of
from dscan.genotypes.formats.matrices.cells import (
    CellCoding,
    CountCoding,
    LetterCoding,
    as_float,
    has_letters,
    is_missing,
)
from dscan.genotypes.formats.matrices.headers import TableHeader
from dscan.genotypes.formats.reading import ReadContext
from dscan.messages.display import listing, quoted
from dscan.messages.errors import InputError
from dscan.options import ReadOptions
from dscan.tables.cells import as_position

_NAMING_ROLES = ("sample", "variant", "name", "index")
_NUMBERED = re.compile(r".*\d.*")
# Two headings with a tab between: rs1 and rs1, rs1.1 or nothing; rs1_1 and rs1_2; rs1a and rs1b.
_PAIRED = re.compile(
    r"(.+?)(?:\t(?:\1(?:[._][12])?)?|([-_. ](?:a|allele_?)?)[01]\t\1\2[12]|([-_. ]?)a\t\1\3b)", re.I
)
_EXAMINED_COLUMNS = 1000
"""The number of columns that are examined to learn how the calls are written."""


@dataclass(frozen=True)
class GenotypeTable:
    """A table's header and first rows, with what is known of the roles of its columns."""

    path: Path
    header: TableHeader
    top: list[list[bytes]]
    fits: Callable[[bytes], bool]
    """Whether a cell could be one of its genotypes."""
    roles: dict[int, str]
    """The role of each column that holds no genotypes, by its number, in ascending order."""

    @property
    def is_tassel(self) -> bool:
        """Tell whether it is TASSEL's numeric table, whose header begins with <Marker>."""
        return self.header.names[0].casefold() == "<marker>"

    @cached_property
    def calls(self) -> list[int]:
        """Return the numbers of the columns that hold genotypes."""
        return [column for column in range(len(self.header.names)) if column not in self.roles]

    def cells(self, column: int) -> list[str]:
        """Return a column's cells in the first rows, as text and without missing calls."""
        cells = (row[column] for row in self.top if column < len(row))
        if column not in self.roles:
            cells = (cell for cell in cells if not is_missing(cell))
        return [decode(cell).strip().strip('"') for cell in cells]

    def is_text(self, column: int) -> bool:
        """Tell whether most of a column's first cells cannot be genotypes."""
        cells = [row[column] for row in self.top if column < len(row)]
        return 2 * sum(map(self.fits, cells)) < len(cells)

    def title(self, column: int) -> str:
        """Return a column's heading or, if it has none, its number from 1."""
        return self.header.names[column] or str(column + 1)

    def column(self, *roles: str) -> int | None:
        """Return the first column that has one of `roles`, which are in order of preference."""
        matches = (column for role in roles for column in self.roles if self.roles[column] == role)
        return next(matches, None)

    def label_offset(self, column: int | None) -> int | None:
        """Return a column's offset among those that hold no genotypes; None for None."""
        return None if column is None else list(self.roles).index(column)

    def with_roles(self, roles: dict[int, str]) -> "GenotypeTable":
        """Return a copy of the table in which these columns have these roles too."""
        return replace(self, roles=dict(sorted((self.roles | roles).items())))

    def coding(self, options: ReadOptions) -> CellCoding:
        """Choose the coding of the calls, by letters or by counts, from the first rows."""
        columns = self.calls[:_EXAMINED_COLUMNS]
        if has_letters(row[i] for row in self.top for i in columns if i < len(row)):
            return LetterCoding()
        # TASSEL writes the share of a call that is the major allele.
        return (
            CountCoding(options, 1, 0, has_dosages=True) if self.is_tassel else CountCoding(options)
        )

    def note_unused(self, used: Sequence[int | None], context: ReadContext) -> None:
        """List in the import's notes the columns that hold no genotypes and are not `used`."""
        names = self.header.names
        unused = [names[i] or f"column {i + 1}" for i in self.roles if i not in used]
        if unused:
            note = f"columns that hold no genotypes ({listing(unused, 8)}), left out"
            context.notes[note] += len(unused)


def assign_roles_by_heading(table: GenotypeTable, by_variant: bool = False) -> GenotypeTable:
    """Give roles to columns by their headings, and to text before and after the genotypes.

    `by_variant` says that the table has a variant in each row.
    """
    names = table.header.names
    roles = {0: "sample"} if table.is_tassel else {}
    for column in range(len(roles), len(names)):
        role = role_of(names[column])
        is_leading = len(roles) == column
        # A sample may be called PC1 or Pheno2.
        is_sample = by_variant and role in ("person", "phenotype", "family")
        if role == "index" and column:
            role = None
        if role and not is_sample and (role != "name" or is_leading or table.is_text(column)):
            roles[column] = role
        elif is_leading and table.is_text(column):
            roles[column] = "other"
    last = takewhile(lambda i: i in roles or table.is_text(i), range(len(names) - 1, 0, -1))
    return replace(table, roles={}).with_roles(dict.fromkeys(last, "note") | roles)


def assign_column_roles(
    table: GenotypeTable, options: ReadOptions, *, by_variant: bool
) -> GenotypeTable:
    """Give a role to every column that holds no genotypes, also if it looks as if it did.

    A table in which that is in doubt is refused.
    """
    if not any(table.header.names):
        return table.with_roles(_ignored_columns(table, options))
    table = assign_roles_by_heading(table, by_variant).with_roles(_ignored_columns(table, options))
    if by_variant:
        table = table.with_roles(dict.fromkeys(_allele_columns(table), "site"))
    apart, doubtful = _stray_columns(table, by_variant)
    if doubtful and not options.ignore_columns:
        names = [table.title(column) for column in doubtful]
        raise InputError(
            f"In {table.path}, {listing(names, 8)} may be {'samples' if by_variant else 'variants'}"
            f" or other data. Leave out what holds no genotypes, as with --ignore-columns "
            f"{names[0]}; if all do, give --ignore-columns none."
        )
    return table.with_roles(dict.fromkeys(apart, "note"))


def _ignored_columns(table: GenotypeTable, options: ReadOptions) -> dict[int, str]:
    """Give the role "note" to each column that --ignore-columns names."""
    names = [name.casefold() for name in table.header.names]
    columns = []
    for word in map(str.strip, (options.ignore_columns or "none").split(",")):
        number = as_position(word) if word.isdecimal() else None
        if word.casefold() in names:
            columns += [column for column, name in enumerate(names) if name == word.casefold()]
        elif number and number <= len(names):
            columns.append(number - 1)
        elif word != "none":
            raise InputError(
                f"{table.path} has no column {quoted(word)}. Give --ignore-columns headings, or "
                f"numbers from 1 to {len(names):,}."
            )
    return dict.fromkeys(columns, "note")


def _allele_columns(table: GenotypeTable) -> list[int]:
    """Find the columns such as A1 and A2, which list a variant's alleles before its calls."""
    calls = table.calls[:_EXAMINED_COLUMNS]
    single = [*takewhile(lambda i: {*table.cells(i)} <= {*"ACGTID"}, calls)]
    rest = {cell for column in calls[len(single) :] for cell in table.cells(column)}
    # Elsewhere one letter is a homozygote, and A1 may be a sample's well.
    if any(cell[0] == cell[-1] != "N" for cell in rest if cell[1:]) and rest.isdisjoint("ACGT"):
        return [column for column in single if table.cells(column)]
    wells = [i for i in calls if re.fullmatch(r"[A-H]\d+", table.title(i), re.I)]
    named = [i for i in single if table.title(i).upper() in ("A0", "A1", "A2")]
    return named if named == wells and len(named) < len(calls) else []


def _stray_columns(table: GenotypeTable, by_variant: bool) -> tuple[list[int], list[int]]:
    """Find the columns at either end of the genotypes that are not named like the rest.

    Returns two lists: those that a column of other data separates from the genotypes, and those
    that are in doubt.
    """
    calls = table.calls
    names = table.header.names
    for pattern in (_NUMBERED,) if by_variant else (VARIANT_NAME, _NUMBERED):
        alike = [offset for offset, column in enumerate(calls) if pattern.fullmatch(names[column])]
        is_most = 2 * len(alike) > len(calls) or (len(alike) > 1 and pattern is VARIANT_NAME)
        if is_most and alike[-1] - alike[0] == len(alike) - 1:
            first = calls[alike[0]]
            last = calls[alike[-1]]
            start = max((column for column in table.roles if column < first), default=-1)
            end = min((column for column in table.roles if column > last), default=len(names))
            strays = [i for i in calls if not first <= i <= last and names[i]]
            return (
                [i for i in strays if not start < i < end],
                [i for i in strays if start < i < end],
            )
    inner = [column for column in table.roles if calls and calls[0] < column < calls[-1]]
    if not inner or table.column(*_NAMING_ROLES, "other") is None:
        return [], []
    sides = [i for i in calls if i < inner[-1]], [i for i in calls if i > inner[0]]
    return [], min(sides, key=len)


def find_name_columns(table: GenotypeTable, *roles: str) -> list[int]:
    """Return the column that names the rows, in a list: none, one, or several if each could.

    One that has one of `roles` is preferred, and the row numbers of R and pandas come last.
    """
    headed = table.column(*roles)
    if headed is not None:
        return [headed]
    unheaded = [i for i, role in table.roles.items() if role in ("index", "other", *_NAMING_ROLES)]
    distinct = [i for i in unheaded if len({*table.cells(i)}) == len(table.cells(i))]
    in_words = [i for i in distinct if any(as_float(c.encode()) is None for c in table.cells(i))]
    whole = [i for i in distinct if all(map(str.isdecimal, table.cells(i)))]
    if whole and not in_words and _holds_row_numbers(table, whole[0]):
        return whole
    return (in_words or unheaded)[:1]


def _holds_row_numbers(table: GenotypeTable, column: int) -> bool:
    """Tell whether a column only numbers the rows, from 0 or 1."""
    numbers = [float(cell) for cell in table.cells(column)]
    counts_up = all(n - numbers[0] == row for row, n in enumerate(numbers)) and numbers[0] < 2
    return counts_up or table.roles[column] == "index"


def paired_names(table: GenotypeTable) -> list[str] | None:
    """Return the shared names of pairs of columns such as rs1_1 and rs1_2, or else None.

    All columns of genotypes must pair up, and hold one allele each.
    """
    calls = table.calls
    names = [table.header.names[column] for column in calls]
    if len(names) < 4 or len(names) % 2 or not all(names[::2]):
        return None
    stems = []
    for first, second in zip(names[::2], names[1::2], strict=True):
        ends = _PAIRED.fullmatch(f"{first}\t{second}")
        if not ends:
            return None
        stems.append(ends[1])
    # Alleles 1 and 2 have 0 only for both, where a call is missing.
    seen = {cell.upper() for column in calls[:_EXAMINED_COLUMNS] for cell in table.cells(column)}
    pairs = (
        (row[first].strip(), row[second].strip())
        for row in table.top
        for first, second in zip(
            calls[:_EXAMINED_COLUMNS:2], calls[1:_EXAMINED_COLUMNS:2], strict=True
        )
        if second < len(row)
    )
    are_counts = "2" in seen and any(pair.count(b"0") == 1 for pair in pairs)
    are_alleles = seen <= {*"ACGTN01234"} and not are_counts
    return stems if are_alleles and len({*stems}) == len(stems) else None


def paired_columns_error(table: GenotypeTable, what: str) -> InputError:
    """Return the error for a table with two columns for each sample or variant."""
    first, second = map(table.title, table.calls[:2])
    return InputError(
        f"{table.path} seems to have two columns for each {what}, such as {first} and {second}, "
        "with one allele in each. Join each pair into one call, such as AG or 0/1. If each column "
        f"is a {what} of its own, give them headings that do not pair up."
    )
