"""Tells which columns of a table of no fixed format hold genotypes, and what the others are."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path

from dscan.fs.streams import decode
from dscan.genotypes.formats.headings import VARIANT_NAME, role_of
from dscan.genotypes.formats.matrices.cells import (
    Coding,
    Counts,
    Letters,
    as_float,
    has_letters,
    is_missing,
)
from dscan.genotypes.formats.matrices.headers import Header
from dscan.genotypes.formats.reading import Reading
from dscan.messages.display import listing, quoted
from dscan.messages.errors import InputError
from dscan.options import ReadOptions
from dscan.tables.reading import as_position

_NAMING = ("sample", "variant", "name", "index")
_NUMBERED = re.compile(r".*\d.*")
# Two headings with a tab between: rs1 and rs1, rs1.1 or nothing; rs1_1 and rs1_2; rs1a and rs1b.
_PAIRED = re.compile(
    r"(.+?)(?:\t(?:\1(?:[._][12])?)?|([-_. ](?:a|allele_?)?)[01]\t\1\2[12]|([-_. ]?)a\t\1\3b)", re.I
)
_WIDEST = 1000
"""So many columns show how the calls are written."""


@dataclass(frozen=True)
class Table:
    path: Path
    header: Header
    top: list[list[bytes]]
    fits: Callable[[bytes], bool]
    """Whether a cell could be one of its genotypes."""
    roles: dict[int, str]
    """Of the columns that hold no genotypes, in their order."""

    @property
    def is_tassel(self) -> bool:
        return self.header.names[0].casefold() == "<marker>"

    @cached_property
    def calls(self) -> list[int]:
        """The columns of genotypes."""
        return [column for column in range(len(self.header.names)) if column not in self.roles]

    def cells(self, column: int) -> list[str]:
        """In the first rows, less the missing ones."""
        own = (row[column] for row in self.top if column < len(row))
        is_call = column not in self.roles
        return [decode(c).strip().strip('"') for c in own if not (is_call and is_missing(c))]

    def is_text(self, column: int) -> bool:
        cells = [row[column] for row in self.top if column < len(row)]
        return 2 * sum(map(self.fits, cells)) < len(cells)

    def title(self, column: int) -> str:
        return self.header.names[column] or str(column + 1)

    def column(self, *roles: str) -> int | None:
        """The first with the first of `roles` that any has."""
        return next((i for role in roles for i, own in self.roles.items() if own == role), None)

    def place(self, column: int | None) -> int | None:
        """Among a row's labels."""
        return None if column is None else list(self.roles).index(column)

    def with_roles(self, roles: dict[int, str]) -> "Table":
        return replace(self, roles=dict(sorted((self.roles | roles).items())))

    def coding(self, options: ReadOptions) -> Coding:
        columns = self.calls[:_WIDEST]
        if has_letters(row[i] for row in self.top for i in columns if i < len(row)):
            return Letters()
        # TASSEL writes the share of a call that is the major allele.
        return Counts(options, 1, 0, has_dosages=True) if self.is_tassel else Counts(options)

    def note_unused(self, used: Sequence[int | None], reading: Reading) -> None:
        names = self.header.names
        if unused := [names[i] or f"column {i + 1}" for i in self.roles if i not in used]:
            note = f"columns that hold no genotypes ({listing(unused, 8)}), left out"
            reading.notes[note] += len(unused)


def labelled(table: Table, by_variant: bool = False) -> Table:
    """With the roles that headings give, and those of the text before and after the genotypes."""
    names = table.header.names
    roles = {0: "sample"} if table.is_tassel else {}
    for column, name in islice(enumerate(names), table.is_tassel, None):
        role, is_leading = role_of(name), len(roles) == column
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


def settled(table: Table, by_variant: bool, options: ReadOptions) -> Table:
    """Also without the columns that only look like genotypes. Refuses if that is in doubt."""
    if not any(table.header.names):
        return table.with_roles(_ignored(table, options))
    table = labelled(table, by_variant).with_roles(_ignored(table, options))
    if by_variant:
        table = table.with_roles(dict.fromkeys(_of_alleles(table), "site"))
    odd, doubtful = _strays(table, by_variant)
    if doubtful and not options.ignore_columns:
        names = [table.title(column) for column in doubtful]
        raise InputError(
            f"In {table.path}, {listing(names, 8)} may be {'samples' if by_variant else 'variants'}"
            f" or other data. Leave out what holds no genotypes, as with --ignore-columns "
            f"{names[0]}; if all do, give --ignore-columns none."
        )
    return table.with_roles(dict.fromkeys(odd, "note"))


def _ignored(table: Table, options: ReadOptions) -> dict[int, str]:
    names, columns = [name.casefold() for name in table.header.names], []
    for word in map(str.strip, (options.ignore_columns or "none").split(",")):
        if word.casefold() in names:
            columns += [column for column, name in enumerate(names) if name == word.casefold()]
        elif word.isdecimal() and (number := as_position(word)) and number <= len(names):
            columns.append(number - 1)
        elif word != "none":
            raise InputError(
                f"{table.path} has no column {quoted(word)}. Give --ignore-columns headings, or "
                f"numbers from 1 to {len(names):,}."
            )
    return dict.fromkeys(columns, "note")


def _of_alleles(table: Table) -> list[int]:
    """The columns such as A1 and A2, of one base each, before calls in letters."""
    calls = table.calls[:_WIDEST]
    single = [*takewhile(lambda i: {*table.cells(i)} <= {*"ACGTID"}, calls)]
    rest = {cell for column in calls[len(single) :] for cell in table.cells(column)}
    # Elsewhere one letter is a homozygote, and A1 may be a sample's well.
    if any(cell[0] == cell[-1] != "N" for cell in rest if cell[1:]) and rest.isdisjoint("ACGT"):
        return [column for column in single if table.cells(column)]
    wells = [i for i in calls if re.fullmatch(r"[A-H]\d+", table.title(i), re.I)]
    named = [i for i in single if table.title(i).upper() in ("A0", "A1", "A2")]
    return named if named == wells and len(named) < len(calls) else []


def _strays(table: Table, by_variant: bool) -> tuple[list[int], list[int]]:
    """The columns at either end that are not named like the genotypes.

    First those that a column of other data parts from the genotypes, and then the rest.
    """
    calls, names = table.calls, table.header.names
    for pattern in (VARIANT_NAME, _NUMBERED)[by_variant:]:
        alike = [place for place, column in enumerate(calls) if pattern.fullmatch(names[column])]
        is_most = 2 * len(alike) > len(calls) or (len(alike) > 1 and pattern is VARIANT_NAME)
        if is_most and alike[-1] - alike[0] == len(alike) - 1:
            first, last = calls[alike[0]], calls[alike[-1]]
            start = max((column for column in table.roles if column < first), default=-1)
            end = min((column for column in table.roles if column > last), default=len(names))
            strays = [i for i in calls if not first <= i <= last and names[i]]
            return (
                [i for i in strays if not start < i < end],
                [i for i in strays if start < i < end],
            )
    inner = [column for column in table.roles if calls and calls[0] < column < calls[-1]]
    if not inner or table.column(*_NAMING, "other") is None:
        return [], []
    sides = [i for i in calls if i < inner[-1]], [i for i in calls if i > inner[0]]
    return [], min(sides, key=len)


def name_columns(table: Table, *roles: str) -> list[int]:
    """The column that names the rows, if any; or several, if each could.

    One that is headed as `roles` comes first, and the row numbers of R and pandas last.
    """
    if (headed := table.column(*roles)) is not None:
        return [headed]
    unheaded = [i for i, role in table.roles.items() if role in ("index", "other", *_NAMING)]
    distinct = [i for i in unheaded if len({*table.cells(i)}) == len(table.cells(i))]
    in_words = [i for i in distinct if any(as_float(c.encode()) is None for c in table.cells(i))]
    whole = [i for i in distinct if all(map(str.isdecimal, table.cells(i)))]
    if whole and not in_words and _numbers_rows(table, whole[0]):
        return whole
    return (in_words or unheaded)[:1]


def _numbers_rows(table: Table, column: int) -> bool:
    numbers = [float(cell) for cell in table.cells(column)]
    counts_up = all(n - numbers[0] == row for row, n in enumerate(numbers)) and numbers[0] < 2
    return counts_up or table.roles[column] == "index"


def paired_names(table: Table) -> list[str] | None:
    """The names of pairs of columns such as rs1_1 and rs1_2, if all hold one allele each."""
    calls = table.calls
    names = [table.header.names[column] for column in calls]
    if len(names) < 4 or len(names) % 2 or not all(names[::2]):
        return None
    stems = []
    for one, two in zip(names[::2], names[1::2], strict=True):
        if not (ends := _PAIRED.fullmatch(f"{one}\t{two}")):
            return None
        stems.append(ends[1])
    # Alleles 1 and 2 have 0 only for both, where a call is missing.
    seen = {cell.upper() for column in calls[:_WIDEST] for cell in table.cells(column)}
    pairs = (
        (row[one].strip(), row[two].strip())
        for row in table.top
        for one, two in zip(calls[:_WIDEST:2], calls[1:_WIDEST:2], strict=True)
        if two < len(row)
    )
    are_counts = "2" in seen and any(pair.count(b"0") == 1 for pair in pairs)
    are_alleles = seen <= {*"ACGTN01234"} and not are_counts
    return stems if are_alleles and len({*stems}) == len(stems) else None


def two_columns(table: Table, what: str) -> InputError:
    one, two = map(table.title, table.calls[:2])
    return InputError(
        f"{table.path} seems to have two columns for each {what}, such as {one} and {two}, with "
        f"one allele in each. Join each pair into one call, such as AG or 0/1. If each column is a "
        f"{what} of its own, give them headings that do not pair up."
    )
