"""The fold that writes the hit table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from dscan.arrays import Array, Columns, Flags, Ints
from dscan.arrow import from_numpy, from_text
from dscan.engine.candidates import HeldCandidates, hold_candidates, join_candidates
from dscan.engine.pair_reader import reader_of
from dscan.engine.pairs import PairFold, Pairs, PairValues
from dscan.engine.passes import Task
from dscan.fs import Folder
from dscan.kernels import Screen
from dscan.kernels.contract import BATCH
from dscan.results import parts
from dscan.results.manifest import Names
from dscan.results.parts.best_hits import StrengthFloor
from dscan.results.parts.sink import Delivery, HitSink
from dscan.results.schema import HitTable

MOST_BATCHES_HELD = 512


class Judgement(NamedTuple):
    """What a `Measure` makes of some candidates."""

    is_hit: Flags
    figures: Columns
    """The hit table's columns for all candidates. One without a dimension is the same for all."""
    tallies: dict[str, int]
    """Counts over the hits, which the summary adds up."""
    codes: Array | None = None
    """If set, `figures` has a row for each distinct table of counts, and this has each candidate's
    row of those."""


class Measure(Protocol):
    """Decides in float64 which of a kernel's candidates are hits, and gives their figures."""

    @property
    def figures(self) -> tuple[str, ...]:
        """Name the hit table's columns after those of the two variants."""

    def screen(self, floor: float = 0.0) -> Screen:
        """Return the screen for hits whose strength, by which the best are ranked, is `floor`."""

    def judge(self, candidates: PairValues, floor: float) -> Judgement:
        """Find the hits and their figures. A candidate below `floor` need not be taken for one."""


class Hits(PairFold):
    """Keeps every hit. A task with many writes them into the result itself."""

    def __init__(
        self, measures: Sequence[Measure], table: HitTable, folder: Folder, names: Names
    ) -> None:
        """Judge the pairs of each packing by its own one of `measures`."""
        self.measures = measures
        self.table = table
        self.floor = StrengthFloor()
        self._folder = folder
        self._names = names
        self._judged_at_once = BATCH // 2
        # A row group, a batch and its figures, and Parquet's pages.
        self.thread_bytes = 3 * parts.ROW_GROUP * table.row_bytes

    def screen(self, packing: int) -> Screen:
        return self.measures[packing].screen(self.floor.value)

    def run(self, task: Task[Pairs]) -> Delivery:
        """Write a task's hits to a file, or return them if they are few."""
        tallies = Counter[str]()
        with HitSink(self._folder, self._names, self.table) as sink:
            for batch in self.rows(task, tallies):
                sink.add(batch)
        delivery = sink.delivery()
        delivery.tallies = dict(tallies)
        return delivery

    def measure_output(self, task: Task[Pairs]) -> tuple[int, int]:
        """Run a task for a dry run, and return the rows and the bytes that it would write."""
        empty = pa.MockOutputStream()
        with parts.write_part(empty, self.table.schema):
            pass
        written = pa.MockOutputStream()
        hits = 0
        with parts.write_part(written, self.table.schema) as part:
            for batch in self.rows(task, Counter()):
                part.add(batch)
                hits += len(batch)
        return hits, written.size() - empty.size()

    def rows(self, task: Task[Pairs], tallies: Counter[str]) -> Iterator[pa.RecordBatch]:
        """Yield a task's hits as rows of the table, and add to `tallies`.

        Columns may come as dictionary arrays, in which a value may occur more than once.
        """
        for candidates, packing in self._gather_candidates(task):
            judgement = self.measures[packing].judge(candidates.values, self.floor.value)
            tallies.update(judgement.tallies)
            if judgement.is_hit.any():
                yield self._make_rows(candidates, judgement)

    def _gather_candidates(self, task: Task[Pairs]) -> Iterator[tuple[HeldCandidates, int]]:
        """Yield a task's candidates in large batches, each with the number of its packing."""
        # A GPU finds a few candidates in each of many tiles, which are better judged together.
        loader = reader_of(task).loader
        held: list[HeldCandidates] = []
        count = packing = 0
        for pairs in task:
            if held and pairs.packing != packing:
                yield join_candidates(held), packing
                held = []
                count = 0
            held.append(hold_candidates(pairs, loader))
            count += len(pairs.counts)
            packing = pairs.packing
            if count >= self._judged_at_once or len(held) >= MOST_BATCHES_HELD:
                yield join_candidates(held), packing
                held = []
                count = 0
                pairs.screen.threshold = self.screen(packing).threshold
        if held:
            yield join_candidates(held), packing

    def _make_rows(self, candidates: HeldCandidates, judgement: Judgement) -> pa.RecordBatch:
        """Return the table's rows for those candidates that are hits."""
        is_hit, figures, _, codes = judgement
        are_all_hits = is_hit.all()
        hits = slice(None) if are_all_hits else np.flatnonzero(is_hit)
        arrays = []
        for side in (candidates.labels_a, candidates.labels_b):
            labels = side.subset(hits)
            offsets = from_numpy(labels.offsets)
            arrays += [_dictionary(offsets, column) for column in labels.table.columns]
        zeros = from_numpy(np.zeros(len(offsets), np.int32))
        shared_codes = from_numpy(codes) if codes is not None and are_all_hits else None
        for name in self.table.figures:
            if name == "region_pair":
                arrays.append(_to_column(candidates.region_pair, hits, zeros))
            elif shared_codes is not None and figures[name].ndim:
                arrays.append(_dictionary(shared_codes, from_numpy(figures[name])))
            else:
                rows = hits if codes is None else codes[hits]
                arrays.append(_to_column(figures[name], rows, zeros))
        return pa.RecordBatch.from_arrays(arrays, self.table.schema.names)


def _dictionary(codes: pa.Array, values: pa.Array) -> pa.Array:
    """Return the column `values[codes]` as an Arrow dictionary array, without checking it."""
    return pa.DictionaryArray.from_arrays(codes, values, safe=False)


def _to_column(figure: Array, rows: Ints | slice, zeros: pa.Array) -> pa.Array:
    """Convert some `rows` of a figure to Arrow. One value is repeated for each of `zeros`."""
    is_text = figure.dtype.kind == "U"
    if not figure.ndim:
        return _dictionary(
            zeros, from_text([figure.item()]) if is_text else from_numpy(figure[None])
        )
    if is_text:
        texts, codes = np.unique(figure[rows], return_inverse=True)
        return _dictionary(from_numpy(codes), from_text(texts.tolist()))
    return from_numpy(figure[rows])
