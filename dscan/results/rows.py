"""Streaming some columns of a hit table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np
import pyarrow as pa

from dscan.fs import Folder
from dscan.messages.errors import Damaged
from dscan.results.arrow import from_numpy, to_numpy
from dscan.results.files import damaged, entry_of, read_file
from dscan.results.filtering import Filter
from dscan.results.log import State, read_state
from dscan.results.manifest import Manifest
from dscan.results.parts import parse_part
from dscan.results.schema import HitTable

_CODED = pa.dictionary(pa.int32(), pa.string())


@dataclass(frozen=True)
class Rows:
    folder: Folder
    manifest: Manifest
    state: State
    table: HitTable
    region_pair: int | None = None
    """If given, the only one whose hits are read."""
    flag: str | None = None
    """If given, only the hits for which this column is true are read."""
    filters: tuple[Filter, ...] = ()

    def read(self, columns: Sequence[str], coded: Sequence[str] = ()) -> Iterator[pa.RecordBatch]:
        """Batches, none of them empty. The `coded` text comes as dictionaries, which is quicker."""
        for part in self.state.table:
            yield from self.read_part(part, columns, coded)

    def read_part(
        self, part: str, columns: Sequence[str], coded: Sequence[str] = ()
    ) -> Iterator[pa.RecordBatch]:
        """They also have the columns that choose the rows."""
        choosing = ["region_pair"] * (self.region_pair is not None) + [self.flag or ""]
        choosing += [name for one in self.filters for name in one.columns]
        names = dict.fromkeys([*columns, *coded, *filter(None, choosing)])
        field = self.table.schema.field
        schema = pa.schema([(name, _CODED) if name in coded else field(name) for name in names])
        for batch in parse_part(self.folder, part, self.content(part), schema):
            if self.region_pair is not None:
                wanted = to_numpy(batch["region_pair"]) == self.region_pair
                batch = batch.take(from_numpy(np.flatnonzero(wanted)))
            if self.flag:
                batch = batch.filter(batch[self.flag])
            for one in self.filters:
                batch = one.of(batch)
            if len(batch):
                yield batch

    def content(self, part: str) -> bytes:
        """A running scan may have replaced the part, by one with its rows and more."""
        state = self.state
        while True:
            try:
                return read_file(self.folder, part, state.files[part], state.draft_of(part))
            except Damaged:
                before, state = state, read_state(self.folder, self.manifest)
                if before.complete or state.number == before.number or part not in state.files:
                    raise
                # A repair that begins again uses the part's name for one with fewer rows.
                if state.files[part].get("rows", inf) < before.files[part].get("rows", 0):
                    raise

    def checked(self) -> "Rows":
        """A log of format 1 says nothing of each part, so they are counted, and then held to it."""
        state, files = self.state, dict(self.state.files)
        if all("checksum" in files[part] for part in state.table):
            return self
        column = pa.schema([self.table.schema.field("index_a")])
        for part in state.table:
            batches = parse_part(self.folder, part, content := self.content(part), column)
            files[part] = entry_of(content) | {"rows": sum(map(len, batches))}
        rows = sum(files[part]["rows"] for part in state.table)
        if rows != state.hits if state.complete else rows < state.hits - state.waiting_hits:
            how = f"has {rows:,} rows in its parts, and {state.hits:,} in its log"
            raise damaged(self.folder, "", how)
        return replace(self, state=replace(state, files=files))
