"""Side files that choose samples, or put them in groups."""

import unicodedata
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dscan.arrays import Counts, Flags
from dscan.messages.display import listing, quoted
from dscan.messages.errors import InputError
from dscan.options.limits import SAMPLE_LIST
from dscan.tables.in_order import flags_in_order, read_named_or_in_order
from dscan.tables.reading import MISSING_WORDS, Row, as_number, best_split, possible_splits
from dscan.tables.sample_table import NoMatch, read_sample_table
from dscan.tables.samples import Samples


class Listed(NamedTuple):
    """The samples or variants that a list names, as a flag for each one of the study."""

    chosen: Flags
    unmatched: int
    """The number of entries that name nothing in the study."""
    absent: tuple[str, ...] = ()
    """Those entries themselves, for a list of variants."""


def listed_samples(path: Path, samples: Samples) -> Listed:
    """Read a file that lists samples, and flag those of `samples` that it names."""
    flags = flags_in_order(path, len(samples.names))
    if flags is not None:
        return Listed(flags, 0)
    rows = _read_list_rows(path, samples)
    listed = _match_loose_names(rows, samples)
    if listed:
        return listed
    row_count = len(rows)
    # The file is read again below, and a biobank's list should not be held twice.
    del rows
    chosen = np.zeros(len(samples.names), np.bool_)
    try:
        table = read_sample_table(path, samples, names_only=True)
    except NoMatch:
        return Listed(chosen, row_count)
    chosen[[sample for sample, _ in table.matched]] = True
    return Listed(chosen, len(table.unmatched))


def _read_list_rows(path: Path, samples: Samples) -> list[Row]:
    """Split a list so that it gives most sample names, and return its rows without comments."""
    known = samples.spellings
    splits = possible_splits(path, SAMPLE_LIST.for_study(len(samples.names)))
    _, rows = best_split(splits, lambda rows: sum(len(known.intersection(r.cells)) for r in rows))
    return [row for row in rows if not row.cells[0].startswith("#") or row.cells[0] in known]


def _match_loose_names(rows: list[Row], samples: Samples) -> Listed | None:
    """Match a list that has several samples to a line; None if it has one, as an FID and IID."""
    cells = [cell for row in rows for cell in row.cells if cell]
    names = samples.spellings.intersection(cells)
    # Families would repeat, or be no sample's names.
    if len(names) <= len(rows) or len(names) <= 0.6 * len(cells):
        return None
    pedigree = set(zip(samples.families or (), samples.names, strict=False))
    if any((row.cell(0), row.cell(1)) in pedigree for row in rows):
        return None
    chosen = np.zeros(len(samples.names), np.bool_)
    chosen[[sample for match in samples.matches(Samples([*names])) for sample in match]] = True
    return Listed(chosen, len({*cells} - names))


def named_groups(path: Path, name: str, heading: str | None, samples: Samples) -> dict[str, Flags]:
    """Flag the members of the group `name`, or of each group in a `name` that has commas.

    A group may be in any one column of the table, unless `heading` says which.
    """
    table = read_named_or_in_order(path, samples, heading)
    columns = [table.column_named(heading, "--groups-name")] if heading else table.columns
    values = {column: {row.cell(column) for _, row in table.matched} for column in columns}
    all_values = set().union(*values.values()) - {""}
    spellings_of: dict[str | float, set[str]] = {}
    for value in all_values:
        spellings_of.setdefault(_group_key(value), set()).add(value)
    is_one_group = _group_key(name) in spellings_of
    groups = {}
    for wanted in [name] if is_one_group else [part.strip() for part in name.split(",")]:
        spellings = spellings_of.get(_group_key(wanted), set())
        members = {
            table.name_of(column): frozenset(
                sample for sample, row in table.matched if row.cell(column) in spellings
            )
            for column in columns
            if spellings & values[column]
        }
        if not members:
            raise InputError(
                f"No sample is in a group {quoted(wanted)} in {path}. Give --group one of: "
                f"{listing(sorted(all_values))}."
            )
        if len(set(members.values())) > 1:
            raise InputError(
                f"{path} has {quoted(wanted)} in several columns: {listing(list(members))}. Keep "
                "only the column of groups beside the samples' names."
            )
        flags = np.zeros(len(samples.names), np.bool_)
        flags[list(next(iter(members.values())))] = True
        groups[min(spellings)] = flags
    return groups


class Grouping(NamedTuple):
    """The group of each sample, from one column of a table."""

    names: list[str]
    """The groups' names, in the order of the file."""
    codes: Counts
    """Each sample's group as an offset in `names`, or -1 if it has none."""
    source: str
    """The file and the column, for a summary."""


def all_groups(path: Path, column: str | None, flag: str, samples: Samples) -> Grouping:
    """Read each sample's group from one column, which `flag` must name if there are several."""
    table = read_named_or_in_order(path, samples, column)
    if column and table.family is not None:
        table = replace(table, columns=sorted([*table.columns, table.family]))
    if not table.columns:
        raise InputError(f"{path} holds only sample names. Add a column of groups.")
    if not column and len(table.columns) > 1:
        raise InputError(
            f"{path} has several columns that could be the groups: "
            f"{listing([table.name_of(i) for i in table.columns])}. Choose one with {flag}."
        )
    chosen = table.column_named(column, flag) if column else table.columns[0]
    codes = np.full(len(samples.names), -1, np.int32)
    # Each group's code, and its first spelling.
    known: dict[str | float, tuple[int, str]] = {}
    lines: dict[int, int] = {}
    for sample, row in table.matched:
        cell = row.cell(chosen)
        if cell.casefold() in MISSING_WORDS:
            continue
        code, _ = known.setdefault(_group_key(cell), (len(known), cell))
        if sample in lines and codes[sample] != code:
            raise InputError(
                f"{path}, lines {lines[sample]} and {row.line}: sample "
                f"{quoted(samples.names[sample])} is in two groups. Remove one."
            )
        codes[sample] = code
        lines[sample] = row.line
    if not known:
        raise InputError(f"In {path}, {table.name_of(chosen)} gives no sample a group. Fill it in.")
    names = [name for _, name in known.values()]
    return Grouping(names, codes, f"{path.name}, {table.name_of(chosen)}")


def _group_key(cell: str) -> str | float:
    """Reduce a group's name to a key that its other spellings share, such as 1 and 1.0."""
    number = as_number(cell)
    if number is not None and number.is_integer():
        return number
    return unicodedata.normalize("NFKC", cell).casefold().rstrip(".")
