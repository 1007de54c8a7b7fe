"""Where a task puts its hits."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from dscan.arrays import Flags, Ints
from dscan.arrow import decoded, numbers_at, to_numpy
from dscan.fs import Folder, unique
from dscan.results import parts
from dscan.results.files import Entry, writing_file
from dscan.results.manifest import Names
from dscan.results.schema import HitTable, Order, sort_key

BEST_KEPT = 5
"""The number of best hits that a result's summary shows."""
Row = dict[str, Any]


@dataclass
class Delivery:
    """What a task returns of its hits: the name of a file if they are many, or else the rows."""

    hits: int = 0
    file: str | None = None
    entry: Entry = field(default_factory=Entry)
    """The file's size and checksum."""
    rows: bytes = b""
    """The hits that are in no file, from `pack_rows`."""
    best: list[Row] = field(default_factory=list)
    tallies: dict[str, int] = field(default_factory=dict)

    @property
    def stretch(self) -> float:
        """Return the factor by which the task would have to run longer to fill a whole part.

        It is 0 if the hits are so few that the submitting process can gather them at ease.
        """
        return 8 * parts.ROW_GROUP / self.hits if 4 * self.hits >= parts.ROW_GROUP else 0.0


def best_of(rows: list[Row], order: Order) -> list[Row]:
    """Return the best `BEST_KEPT` distinct rows, best first."""
    # A row comes twice if its file was lost, and its tile done again.
    by_key = {sort_key(row, order): row for row in rows}
    return [by_key[key] for key in sorted(by_key)[:BEST_KEPT]]


class HitSink(ExitStack):
    """Collects a task's hits within a `with` block, after which `delivery` is ready.

    If the table keeps only the best hits, better ones may yet displace a task's, so they never
    get a file.
    """

    def __init__(self, folder: Folder, names: Names, table: HitTable) -> None:
        super().__init__()
        self._may_write_file = not table.top
        self._folder = folder
        self._names = names
        self._order = table.best_first
        self._shown = table.shown
        self._held: list[pa.RecordBatch] = []
        self._part: parts.PartWriter | None = None
        self._delivery = Delivery()

    def add(self, batch: pa.RecordBatch) -> None:
        """Take a batch of hits. Once they fill a row group, they are written to a part's file."""
        self._delivery.hits += batch.num_rows
        self._update_best(batch)
        self._held.append(batch)
        if self._may_write_file and self._part is None and self._delivery.hits >= parts.ROW_GROUP:
            self._part = self._open_part(decoded(batch.slice(0, 0)).schema)
        if self._part is not None:
            for held in self._held:
                self._part.add(held)
            self._held.clear()

    def _open_part(self, schema: pa.Schema) -> parts.PartWriter:
        """Start a Parquet file under a unique name, which is finished when the block ends."""
        self._delivery.file = f"{unique()}.part"
        name = f"{self._names.work}/{self._delivery.file}"
        file = self.enter_context(writing_file(self._folder, name, self._delivery.entry))
        return self.enter_context(parts.write_part(file, schema))

    def delivery(self) -> Delivery:
        """Return what the task hands back, with any hits that got no file packed into it."""
        if self._held:
            self._delivery.rows = parts.pack_rows(self._held)
        return self._delivery

    def _update_best(self, batch: pa.RecordBatch) -> None:
        """Merge a batch's best hits into the task's `BEST_KEPT` best so far."""
        best = self._delivery.best
        worst_key = sort_key(best[-1], self._order) if len(best) == BEST_KEPT else (np.inf,)
        # The first sort key is the strength, which descends, so `sort_key` has negated it.
        strengths = batch[self._order[0][0]]
        is_contender = _reaches(strengths, -worst_key[0])
        if self._shown and is_contender.any():
            is_contender &= self._shown.is_met_by(batch)
        offsets = _strongest(strengths, np.flatnonzero(is_contender))
        if not len(offsets):
            return
        keys = [
            numbers_at(batch[name], offsets) * (1 if direction == "ascending" else -1)
            for name, direction in self._order
        ]
        for contender in np.lexsort(keys[::-1])[:BEST_KEPT].tolist():
            if tuple(key[contender] for key in keys) <= worst_key:
                best += batch.slice(offsets[contender], 1).to_pylist()
        self._delivery.best = best_of(best, self._order)


def _reaches(strengths: pa.Array, least: float) -> Flags:
    """Flag the `strengths` that reach `least`. If none does, there may be fewer flags than rows."""
    is_coded = pa.types.is_dictionary(strengths.type)
    is_strong = to_numpy(strengths.dictionary if is_coded else strengths) >= least
    if is_coded and is_strong.any():
        is_strong = is_strong.take(to_numpy(strengths.indices))
    return is_strong


def _strongest(strengths: pa.Array, offsets: Ints) -> Ints:
    """Return those of `offsets` that have the `BEST_KEPT` highest `strengths`, with ties."""
    if len(offsets) > BEST_KEPT:
        values = numbers_at(strengths, offsets)
        offsets = offsets[values >= np.partition(values, -BEST_KEPT)[-BEST_KEPT]]
    return offsets
