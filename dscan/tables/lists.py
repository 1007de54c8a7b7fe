"""Side files that choose samples, or put them in groups."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from dscan.arrays import Counts, Flags, Ints
from dscan.arrow import to_numpy
from dscan.messages.display import listing, quoted
from dscan.messages.errors import InputError
from dscan.options import Frame
from dscan.options.limits import SAMPLE_LIST
from dscan.tables.cells import plain_name
from dscan.tables.reader import Source
from dscan.tables.sample_column import PLINK_CODE, category_of
from dscan.tables.sample_table import ID_NAME, SampleTable, open_sample_table, refuse_ambiguous
from dscan.tables.samples import Samples
from dscan.tables.splitting import Row


class Listed(NamedTuple):
    """The samples or variants that a list names, as a flag for each one of the study."""

    chosen: Flags
    unmatched: int
    """The number of entries that name nothing in the study."""
    absent: tuple[str, ...] = ()
    """Those entries themselves, for a list of variants."""


def listed_samples(source: Source, samples: Samples) -> Listed:
    """Read a list of samples, or a mask, and flag those of `samples` that it names."""
    count = len(samples.names)
    if not (isinstance(source, Frame) and source.is_in_order):
        matches = _SampleList(source, samples).match()
        return Listed(np.isin(np.arange(count), matches), int(np.sum(matches < 0)))
    mask = to_numpy(source.table[0].combine_chunks()) > 0
    if len(mask) != count:
        raise InputError(f"{source} has {len(mask):,} values. Give {count:,}, or give names.")
    return Listed(mask, 0)


class _SampleList(SampleTable):
    """A table that need hold no values, or only names, several to a line."""

    limits = SAMPLE_LIST
    least_cells = 1

    def _score(self, rows: list[Row]) -> tuple[float, ...]:
        """Count the rows that name a sample, and then the names."""
        return *super()._score(rows), sum(self._count_names(row.cells) for row in rows)

    def match(self) -> Ints:
        """Return the sample of each entry, or -1. A line has one, or holds nothing but names."""
        cells = [cell for row in self._top for cell in row.cells if cell]
        # Families would repeat, or be no sample's names.
        has_several = self._count_names(cells) > max(len(self._top), 0.6 * len(cells))
        starts = {(row.cell(0), row.cell(1)) for row in self._top}
        pedigree = zip(self.samples.families or (), self.samples.names, strict=False)
        is_headed = any(ID_NAME.fullmatch(plain_name(heading)) for heading in self.headings)
        if is_headed or not (has_several and starts.isdisjoint(pedigree)):
            return self._read_and_match([])
        rows = (row for row in self._table.rows() if not self._is_comment(row))
        listed = Samples(sorted({cell for row in rows for cell in row.cells if cell}))
        matches = self.samples.match(listed)
        refuse_ambiguous(listed, matches, lambda _: str(self.source))
        return matches


def named_groups(
    source: Source, name: str, heading: str | None, samples: Samples
) -> dict[str, Flags]:
    """Flag the members of the group `name`, or of each group in a `name` that has commas.

    A group may be in any one column of the table, unless `heading` says which.
    """
    table = open_sample_table(source, samples, heading)
    numbers = [table.column_named(heading, "--groups-name")] if heading else table.columns
    table.read(numbers)
    columns = [*map(table.column, numbers)]
    keys = {cell: category_of(cell) for column in columns for cell in column.cells[0] if cell}
    groups = {}
    for wanted in [name] if category_of(name) in keys.values() else map(str.strip, name.split(",")):
        spellings = [cell for cell in keys if keys[cell] == category_of(wanted)]
        rows = {c.name: np.isin(c.cells[0], spellings)[c.cells[1]] for c in columns}
        members = {key: columns[0].samples[flags] for key, flags in rows.items() if flags.any()}
        if not members:
            raise InputError(
                f"No sample is in a group {quoted(wanted)} in {source}. Give --group one of: "
                f"{listing(sorted(keys))}."
            )
        if len({*map(frozenset, members.values())}) > 1:
            raise InputError(
                f"{source} has {quoted(wanted)} in several columns: {listing(list(members))}. Keep "
                "only the column of groups beside the samples' names."
            )
        groups[min(spellings)] = np.isin(np.arange(len(samples.names)), members.popitem()[1])
    return groups


class Grouping(NamedTuple):
    """The group of each sample, from one column of a table."""

    names: list[str]
    """The groups' names, in the order of the file."""
    codes: Counts
    """Each sample's group as an offset in `names`, or -1 if it has none."""
    source: str
    """The file and the column, for a summary."""


def all_groups(source: Source, heading: str | None, flag: str, samples: Samples) -> Grouping:
    """Read each sample's group from one column, which `flag` must name if there are several."""
    table = open_sample_table(source, samples, heading)
    numbers = [table.column_named(heading, flag, may_be_family=True)] if heading else table.columns
    table.read(numbers[:1])
    if len(numbers) > 1:
        raise InputError(
            f"{source} has several columns that could be the groups: "
            f"{listing([*map(table.name_of, numbers)])}. Choose one with {flag}."
        )
    column = table.column(numbers[0], str(PLINK_CODE))
    names, offsets = column.categories()
    if not names:
        raise InputError(f"In {source}, {column.name} gives no sample a group. Fill it in.")
    codes = column.by_sample(offsets, "lines {} and {}: sample {} is in two groups. Remove one.")
    origin = f"{Path(source).name}, {column.name}"
    return Grouping(names, np.nan_to_num(codes, nan=-1).astype(np.int32), origin)
