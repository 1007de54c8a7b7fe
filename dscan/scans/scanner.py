"""Turns tiles into hits."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dscan.kernels import Candidates, Pairing, Screen
from dscan.kernels.contract import BATCH
from dscan.results.arrow import from_numpy
from dscan.results.leaders import Leaders
from dscan.results.schema import best_first, hit_schema
from dscan.scans.blocks import LoadedBlock, kernel_mask
from dscan.scans.design import Columns
from dscan.scans.pairs import count_pairs
from dscan.scans.task import BlockSource
from dscan.tiles import Tile

_MOST_HELD = 512


class _Side(NamedTuple):
    """One variant of each candidate."""

    columns: Columns
    """A row for each candidate."""
    labels: pa.RecordBatch
    places: NDArray[np.intp]
    """Each candidate's row of `labels`."""


class _Found(NamedTuple):
    counts: NDArray[np.int32]
    region_pair: NDArray[np.int64]
    a: _Side
    b: _Side


class TileScanner:
    """Scans tiles for one task, and keeps count of what it has seen."""

    def __init__(self, blocks: BlockSource, checkpoint: Callable[[], None] = lambda: None) -> None:
        self._blocks, self._job, self._checkpoint = blocks, blocks.job, checkpoint
        self._names = hit_schema(self._job.figures).names
        self.pairs = 0
        self.tallies: Counter[str] = Counter()

    def hits(self, tiles: Iterable[Tile]) -> Iterator[pa.RecordBatch]:
        """Labels may come as dictionary arrays, in which a value may occur more than once."""
        job, floor = self._job, self._blocks.floor
        screen = job.measure.screen(floor.value)
        if not job.top:
            yield from self._passing(tiles, screen, BATCH // 2)
            return
        leaders = Leaders(job.top, best_first(job.scan, job.figures), floor)
        for batch in self._passing(tiles, screen, min(BATCH // 2, max(job.top, 1024))):
            leaders.add(batch)
            screen.threshold = job.measure.screen(floor.value).threshold
        yield from leaders.best()

    def candidates(
        self, tiles: Iterable[Tile], screen: Screen
    ) -> Iterator[tuple[Candidates, int, LoadedBlock, LoadedBlock]]:
        """What passes `screen`, each batch with its region pair and its two blocks."""
        pairings = self._pairings(self._blocks.in_good_time(tiles))
        for tile, candidates in self._blocks.kernel.scan(pairings, screen):
            self._checkpoint()
            region_pair, a, b = tile.tag
            yield candidates, region_pair, a, b

    def _passing(
        self, tiles: Iterable[Tile], screen: Screen, at_once: int
    ) -> Iterator[pa.RecordBatch]:
        """Candidates of many tiles are finished together, since a GPU finds a few in each."""
        held: list[_Found] = []
        count = 0
        for candidates, region_pair, a, b in self.candidates(tiles, screen):
            held.append(self._gather(candidates, region_pair, a, b))
            count += len(candidates.a)
            if count >= at_once or len(held) >= _MOST_HELD:
                yield from self._finish(held)
                held, count = [], 0
        if held:
            yield from self._finish(held)

    def _pairings(self, tiles: Iterable[Tile]) -> Iterator[Pairing]:
        for region_pair, reference, partner in tiles:
            self._checkpoint()
            a, b = self._blocks.block(reference), self._blocks.block(partner)
            rule, spans = self._job.rules[region_pair], None
            if rule.covers(a.ends, b.ends):
                self.pairs += len(a.used) * len(b.used)
            else:
                spans = rule.spans(a.loci, b.loci)
                self.pairs += count_pairs(spans)
            if a.operand is not None and b.operand is not None:
                mask = None if spans is None else kernel_mask(spans, a, b)
                yield Pairing(a.operand, b.operand, mask, (region_pair, a, b))

    def _gather(
        self, candidates: Candidates, region_pair: int, a: LoadedBlock, b: LoadedBlock
    ) -> _Found:
        sides = [
            _Side(
                {name: column.take(places) for name, column in block.columns.items()},
                *_trim(self._blocks.labels(block), places),
            )
            for block, places in (
                (a, candidates.a.astype(np.intp)),
                (b, candidates.b.astype(np.intp)),
            )
        ]
        return _Found(candidates.counts, np.full(len(candidates.a), region_pair), *sides)

    def _finish(self, held: list[_Found]) -> Iterator[pa.RecordBatch]:
        measure = self._job.measure
        counts, region_pair, a, b = held[0] if len(held) == 1 else _join(held)
        hit, figures, tallies = measure.finish(
            counts, a.columns, b.columns, self._blocks.floor.value
        )
        self.tallies.update(tallies)
        if not hit.any():
            return
        rows = slice(None) if hit.all() else np.flatnonzero(hit)
        arrays = []
        for side in (a, b):
            labels, places = _trim(side.labels, side.places[rows])
            codes = from_numpy(places)
            arrays += [pa.DictionaryArray.from_arrays(codes, c, safe=False) for c in labels.columns]
        figures["region_pair"] = region_pair
        arrays += [from_numpy(figures[name][rows]) for name in self._job.figures]
        yield pa.RecordBatch.from_arrays(arrays, self._names)


def _trim(
    labels: pa.RecordBatch, places: NDArray[np.intp]
) -> tuple[pa.RecordBatch, NDArray[np.intp]]:
    """No more labels than places, so that a few hits do not keep a whole block's in memory."""
    if len(labels) <= len(places):
        return labels, places
    return labels.take(from_numpy(places)), np.arange(len(places))


def _join(held: list[_Found]) -> _Found:
    counts, region_pair, a, b = zip(*held, strict=True)
    return _Found(np.concatenate(counts), np.concatenate(region_pair), _join_side(a), _join_side(b))


def _join_side(sides: Sequence[_Side]) -> _Side:
    firsts = accumulate((len(side.labels) for side in sides), initial=0)
    return _Side(
        {name: np.concatenate([side.columns[name] for side in sides]) for name in sides[0].columns},
        pa.concat_batches([side.labels for side in sides]),
        np.concatenate([side.places + first for side, first in zip(sides, firsts, strict=False)]),
    )
