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
from dscan.tables.reading import MISSING_WORDS, as_number, best, readings
from dscan.tables.sample_table import NoMatch, read_sample_table
from dscan.tables.samples import Samples


class Listed(NamedTuple):
    chosen: Flags
    unmatched: int
    """Entries that name nothing in the study."""
    absent: tuple[str, ...] = ()
    """Of variants: those entries."""


def listed_samples(path: Path, samples: Samples) -> Listed:
    if (flags := flags_in_order(path, len(samples.names))) is not None:
        return Listed(flags, 0)
    chosen, known = np.zeros(len(samples.names), np.bool_), samples.spellings
    options = readings(path, SAMPLE_LIST.for_study(len(samples.names)))
    rows = best(options, lambda rows: sum(len(known & {*r.cells}) for r in rows)).rows
    rows = [row for row in rows if not row.cells[0].startswith("#") or row.cells[0] in known]
    cells = [cell for row in rows for cell in row.cells if cell]
    found = known.intersection(cells)
    pedigree = set(zip(samples.families or (), samples.names, strict=False))
    # Several names to a line, and not FID and IID, which would repeat or be no sample's names.
    if (
        len(found) > len(rows)
        and len(found) > 0.6 * len(cells)
        and not any((row.cell(0), row.cell(1)) in pedigree for row in rows)
    ):
        chosen[[one for same in samples.matches(Samples([*found])) for one in same]] = True
        return Listed(chosen, len({*cells} - found))
    try:
        table = read_sample_table(path, samples, names_only=True)
    except NoMatch:
        return Listed(chosen, len(rows))
    chosen[[sample for sample, _ in table.matched]] = True
    return Listed(chosen, len(table.unmatched))


def named_groups(path: Path, name: str, heading: str | None, samples: Samples) -> dict[str, Flags]:
    """`name` is one group, or several between commas. Each may be in any one column, unless
    `heading` says which."""
    table = read_named_or_in_order(path, samples, heading)
    columns = [table.column_named(heading, "--groups-name")] if heading else table.columns
    values = {column: {row.cell(column) for _, row in table.matched} for column in columns}
    everything = set().union(*values.values()) - {""}

    def spellings(wanted: str) -> set[str]:
        return {value for value in everything if _plain_value(value) == _plain_value(wanted)}

    groups = {}
    for wanted in [name] if spellings(name) else [part.strip() for part in name.split(",")]:
        found = spellings(wanted)
        members = {
            table.name_of(column): frozenset(s for s, r in table.matched if r.cell(column) in found)
            for column in columns
            if found & values[column]
        }
        if not members:
            raise InputError(
                f"No sample is in a group {quoted(wanted)} in {path}. Give --group one of: "
                f"{listing(sorted(everything))}."
            )
        if len(set(members.values())) > 1:
            raise InputError(
                f"{path} has {quoted(wanted)} in several columns: {listing(list(members))}. Keep "
                "only the column of groups beside the samples' names."
            )
        chosen = groups[min(found)] = np.zeros(len(samples.names), np.bool_)
        chosen[list(next(iter(members.values())))] = True
    return groups


class Grouping(NamedTuple):
    names: list[str]
    """In the order of the file."""
    codes: Counts
    """Each sample's place among `names`, or -1 if it has no group."""
    source: str


def all_groups(path: Path, column: str | None, flag: str, samples: Samples) -> Grouping:
    """The groups of one column, which must be named, by `flag`, if there are several."""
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
    place = table.column_named(column, flag) if column else table.columns[0]
    codes = np.full(len(samples.names), -1, np.int32)
    known: dict[str | float, tuple[int, str]] = {}
    lines: dict[int, int] = {}
    for sample, row in table.matched:
        if (cell := row.cell(place)).casefold() in MISSING_WORDS:
            continue
        code, _ = known.setdefault(_plain_value(cell), (len(known), cell))
        if sample in lines and codes[sample] != code:
            raise InputError(
                f"{path}, lines {lines[sample]} and {row.line}: sample "
                f"{quoted(samples.names[sample])} is in two groups. Remove one."
            )
        codes[sample], lines[sample] = code, row.line
    if not known:
        raise InputError(f"In {path}, {table.name_of(place)} gives no sample a group. Fill it in.")
    names = [name for _, name in known.values()]
    return Grouping(names, codes, f"{path.name}, {table.name_of(place)}")


def _plain_value(cell: str) -> str | float:
    number = as_number(cell)
    if number is not None and number.is_integer():
        return number
    return unicodedata.normalize("NFKC", cell).casefold().rstrip(".")
