"""Tells which columns of a table of no fixed format hold genotypes, and what the others are."""

import re
from collections.abc import Sequence
from itertools import takewhile

from dscan.genotypes.formats import headings
from dscan.genotypes.formats.headings import SAMPLE_NAME, VARIANT_NAME, role_of
from dscan.genotypes.formats.matrices.table import EXAMINED_COLUMNS, TOP_ROWS, GenotypeTable
from dscan.genotypes.formats.reading import ReadContext
from dscan.messages.display import listing, quoted
from dscan.messages.errors import InputError
from dscan.options import ReadOptions
from dscan.tables.cells import as_number

NAMING_ROLES = ("sample", "variant", "name", "index")
_NUMBERED = re.compile(r".*\d.*")
# Two headings with a tab between: rs1 and rs1, rs1.1 or nothing; rs1_1 and rs1_2; rs1a and rs1b.
_PAIRED = re.compile(
    r"(.+?)(?:\t(?:\1(?:[._][12])?)?|([-_. ](?:a|allele_?)?)[01]\t\1\2[12]|([-_. ]?)a\t\1\3b)", re.I
)


def has_variant_rows(table: GenotypeTable, options: ReadOptions) -> bool:
    """Tell whether a table has a variant in each row, and not a sample.

    --rows decides, or the layout, or else the headings and the names of the rows and columns. A
    table that leaves it in doubt is refused.
    """
    if options.rows:
        return options.rows == "variants"
    if table.layout.by_variant is not None:
        return table.layout.by_variant
    table = assign_roles_by_heading(table)
    roles = set(table.roles.values())
    columns = [table.names[column] for column in table.calls[:TOP_ROWS]]
    rows = table.cells(*find_name_columns(table, "sample", "variant", "name")[:1])

    def hints(own_roles: set[str], row_name: re.Pattern[str], heading: re.Pattern[str]) -> bool:
        """Tell whether a column has one of these roles, or most rows or columns such names."""
        matches = [[*map(row_name.fullmatch, rows)], [*map(heading.fullmatch, columns)]]
        return bool(roles & own_roles) or any(2 * x.count(None) < len(x) for x in matches)

    by_sample = hints(headings.OF_SAMPLES, SAMPLE_NAME, VARIANT_NAME)
    by_variant = hints(headings.OF_VARIANTS, VARIANT_NAME, SAMPLE_NAME)
    if {"contig", "position"} <= roles or by_sample != by_variant:
        return by_variant
    named = f" (such as {listing(rows, 2)})" if rows else ""
    raise InputError(
        f"{table.path} does not show whether its rows{named} are samples or variants. Say so with "
        "--rows samples or --rows variants."
    )


def assign_roles_by_heading(table: GenotypeTable, by_variant: bool = False) -> GenotypeTable:
    """Give roles to columns by their headings, and to text before and after the genotypes.

    `by_variant` says that the table has a variant in each row.
    """
    names = table.names
    roles = table.roles.copy()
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
    return table.with_roles(dict.fromkeys(last, "note") | roles)


def assign_column_roles(
    table: GenotypeTable, options: ReadOptions, by_variant: bool
) -> GenotypeTable:
    """Give a role to every column that holds no genotypes, also if it looks as if it did.

    A table in which that is in doubt is refused.
    """
    if not (table.layout.is_open and any(table.names)):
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
    columns = []
    for word in map(str.strip, options.ignore_columns.split(",") if options.ignore_columns else ()):
        named = [i for i, name in enumerate(table.names) if name.casefold() == word.casefold()]
        named = named or [i for i in range(len(table.names)) if str(i + 1) == word]
        if not named and word != "none":
            raise InputError(
                f"{table.path} has no column {quoted(word)}. Give --ignore-columns headings, or "
                f"numbers from 1 to {len(table.names):,}."
            )
        columns += named
    return dict.fromkeys(columns, "note")


def _allele_columns(table: GenotypeTable) -> list[int]:
    """Find the columns such as A1 and A2, which list a variant's alleles before its calls."""
    calls = table.calls[:EXAMINED_COLUMNS]
    single = [*takewhile(lambda i: {*table.cells(i)} <= {*"ACGTID"}, calls)]
    rest = {*table.cells(*calls[len(single) :])}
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
    names = table.names
    for pattern in (_NUMBERED,) if by_variant else (VARIANT_NAME, _NUMBERED):
        alike = [offset for offset, column in enumerate(calls) if pattern.fullmatch(names[column])]
        is_most = 2 * len(alike) > len(calls) or (len(alike) > 1 and pattern is VARIANT_NAME)
        if is_most and alike[-1] - alike[0] == len(alike) - 1:
            first = calls[alike[0]]
            last = calls[alike[-1]]
            strays = [i for i in calls if not first <= i <= last and names[i]]
            apart = {i for i in strays if any(i < c < first or last < c < i for c in table.roles)}
            return [*apart], [i for i in strays if i not in apart]
    inner = [column for column in table.roles if calls and calls[0] < column < calls[-1]]
    if not inner or table.column(*NAMING_ROLES, "other") is None:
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
    unheaded = [i for i, role in table.roles.items() if role in ("other", *NAMING_ROLES)]
    distinct = [i for i in unheaded if len({*table.cells(i)}) == len(table.cells(i))]
    in_words = [i for i in distinct if any(as_number(c) is None for c in table.cells(i))]
    whole = [i for i in distinct if all(map(str.isdecimal, table.cells(i)))]
    return in_words[:1] or whole or unheaded[:1]


def paired_names(table: GenotypeTable, what: str, are_allowed: bool) -> list[str] | None:
    """Return the shared names of pairs of columns such as rs1_1 and rs1_2, or else None.

    All columns of genotypes must pair up, and hold one allele each. Unless such pairs
    `are_allowed`, they are refused. `what` is "sample" or "variant".
    """
    names = [table.names[column] for column in table.calls]
    if not table.layout.is_open or len(names) < 4 or len(names) % 2 or not all(names[::2]):
        return None
    matches = map(_PAIRED.fullmatch, map("\t".join, zip(names[::2], names[1::2], strict=True)))
    stems = [match[1] for match in takewhile(bool, matches) if match]
    calls = table.calls[:EXAMINED_COLUMNS]
    seen = {cell.upper() for cell in table.cells(*calls)}
    # Alleles 1 and 2 have 0 only for both, where a call is missing.
    pairs = (row[column : column + 2] for row in table.top for column in calls[::2])
    are_counts = "2" in seen and any(pair.count("0") == 1 for pair in pairs)
    if 2 * len({*stems}) < len(names) or are_counts or not seen <= {*"ACGTN01234"}:
        return None
    if are_allowed:
        return stems
    first, second = map(table.title, calls[:2])
    raise InputError(
        f"{table.path} seems to have two columns for each {what}, such as {first} and {second}, "
        "with one allele in each. Join each pair into one call, such as AG or 0/1. If each column "
        f"is a {what} of its own, give them headings that do not pair up."
    )


def note_unused(table: GenotypeTable, used: Sequence[int | None], context: ReadContext) -> None:
    """List in the import's notes the columns that hold no genotypes and are not `used`."""
    unused = [table.names[i] or f"column {i + 1}" for i in table.roles if i not in used]
    if unused and (table.layout.is_open or table.above):
        note = f"columns that hold no genotypes ({listing(unused, 8)}), left out"
        context.notes[note] += len(unused)
