"""Streaming some columns of a hit table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np
import pyarrow as pa

from dscan.arrow import from_numpy, to_numpy
from dscan.fs import Folder
from dscan.messages.errors import Damaged
from dscan.results.files import damaged, entry_of, read_file
from dscan.results.filtering import Filter
from dscan.results.log import State, read_state
from dscan.results.manifest import Manifest
from dscan.results.parts import parse_part
from dscan.results.schema import HitTable, RowCondition

_CODED = pa.dictionary(pa.int32(), pa.string())


@dataclass(frozen=True)
class Rows:
    """A reader of a result's hits, as they were at one state of its commit log."""

    folder: Folder
    manifest: Manifest
    state: State
    table: HitTable
    region_pair: int | None = None
    """If given, only the hits of this region pair are read."""
    flag: str | None = None
    """If given, only the hits for which this column is true are read."""
    filters: tuple[Filter, ...] = ()
    condition: RowCondition | None = None
    """If given, only the hits that meet it are read."""

    def read(self, columns: Sequence[str], coded: Sequence[str] = ()) -> Iterator[pa.RecordBatch]:
        """Yield `columns` of the hits that pass the filters, in batches that are never empty.

        The text columns in `coded` come as dictionary arrays, which are quicker to read.
        """
        for part in self.state.table:
            yield from self.read_part(part, columns, coded)

    def read_part(
        self, part: str, columns: Sequence[str], coded: Sequence[str] = ()
    ) -> Iterator[pa.RecordBatch]:
        """Yield one Parquet part's hits as `read` does, along with the filters' columns."""
        names = dict.fromkeys([*columns, *coded, *self._filter_columns()])
        field = self.table.schema.field
        schema = pa.schema([(name, _CODED) if name in coded else field(name) for name in names])
        for batch in parse_part(self.folder, part, self._read_part_file(part), schema):
            if self.region_pair is not None:
                wanted = to_numpy(batch["region_pair"]) == self.region_pair
                batch = batch.take(from_numpy(np.flatnonzero(wanted)))
            if self.flag:
                batch = batch.filter(batch[self.flag])
            if self.condition:
                batch = batch.take(from_numpy(np.flatnonzero(self.condition.is_met_by(batch))))
            for hit_filter in self.filters:
                batch = hit_filter.apply(batch)
            if len(batch):
                yield batch

    def _filter_columns(self) -> list[str]:
        """Name the columns that decide which hits are read."""
        names = [] if self.region_pair is None else ["region_pair"]
        if self.flag:
            names.append(self.flag)
        if self.condition:
            names += self.condition.columns
        return names + [name for hit_filter in self.filters for name in hit_filter.columns]

    def _read_part_file(self, part: str) -> bytes:
        """Return a part's verified bytes, even if a running scan has since added rows to it."""
        state = self.state
        while True:
            try:
                return read_file(self.folder, part, state.files[part], state.draft_of(part))
            except Damaged:
                before = state
                state = read_state(self.folder, self.manifest)
                if before.complete or state.number == before.number or part not in state.files:
                    raise
                # A repair that begins again uses the part's name for a part with fewer rows.
                if state.files[part].get("rows", inf) < before.files[part].get("rows", 0):
                    raise

    def checked(self) -> "Rows":
        """Return a reader that knows each part's checksum and number of rows.

        The log of a format 1 result has neither, so its parts are read and counted here, and their
        total is checked against the log's.
        """
        state = self.state
        if all("checksum" in state.files[part] for part in state.table):
            return self
        column = pa.schema([self.table.schema.field("index_a")])
        files = dict(state.files)
        for part in state.table:
            content = self._read_part_file(part)
            batches = parse_part(self.folder, part, content, column)
            files[part] = entry_of(content) | {"rows": sum(map(len, batches))}
        rows = sum(files[part]["rows"] for part in state.table)
        agrees = rows == state.hits if state.complete else rows >= state.hits - state.waiting_hits
        if not agrees:
            fault = f"has {rows:,} rows in its parts, and {state.hits:,} in its log"
            raise damaged(self.folder, "", fault)
        return replace(self, state=replace(state, files=files))
