"""What a worker does with a rectangle of tiles."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from dscan.kernels import Candidates, local_kernel
from dscan.results.arrow import from_numpy
from dscan.results.folder import Folder
from dscan.results.manifest import Names
from dscan.results.schema import BEST_FIRST, hit_schema
from dscan.results.sink import Delivery, HitSink
from dscan.scans.blocks import LoadedBlock, kernel_mask, load_block, load_labels
from dscan.scans.cache import Cache
from dscan.scans.design import Measure
from dscan.scans.packing import Packing
from dscan.scans.pairs import PairRule, count_pairs
from dscan.scans.variant_table import VariantTable
from dscan.store.reader import StoreReader
from dscan.tiles import Tile

_LEAST_CACHE = 256 << 20
_PANEL_BLOCKS = 16

# One for the process, whatever scans and threads it serves.
_cache = Cache(_LEAST_CACHE)


class TaskResult(NamedTuple):
    pairs: int
    delivery: Delivery
    tallies: dict[str, int]
    device: str


@dataclass(frozen=True, kw_only=True, eq=False)
class TileWork:
    """All that a worker needs to know of a scan. Its size does not grow with the variants."""

    scan: str
    folder: Folder
    names: Names
    store: Path
    fingerprint: str
    rules: tuple[PairRule, ...]
    """One for each region pair."""
    packing: Packing
    measure: Measure
    block_size: int

    def set_up(self, threads: int, memory: int) -> int:
        block_bytes = self.block_size * (sum(self.packing.sizes) * self.packing.levels // 7 + 64)
        wanted = max(_LEAST_CACHE, (_PANEL_BLOCKS + threads) * block_bytes)
        _cache.limit = min(wanted, memory // 2)
        return max(1, min(_PANEL_BLOCKS, _cache.limit // block_bytes - threads))

    def run(self, tiles: Iterable[Tile]) -> TaskResult:
        with (
            TileScanner(self) as scanner,
            HitSink(self.folder, self.names, BEST_FIRST[self.scan]) as sink,
        ):
            for batch in scanner.hits(tiles):
                sink.add(batch)
        return TaskResult(
            scanner.pairs, sink.delivery(), dict(scanner.tallies), scanner.kernel.device
        )

    def tear_down(self) -> None:
        _cache.discard(lambda key: key[0] == self.names.id)


class TileScanner:
    """Scans tiles for one task, and keeps count of what it has seen."""

    def __init__(self, work: TileWork) -> None:
        self._work = work
        self._schema = hit_schema(work.measure.figures)
        self.kernel = local_kernel()
        self.pairs = 0
        self.tallies: Counter[str] = Counter()

    def __enter__(self) -> "TileScanner":
        return self

    def __exit__(self, *_: object) -> None:
        if "_variants" in vars(self):
            self._variants.close()

    def hits(self, tiles: Iterable[Tile]) -> Iterator[pa.RecordBatch]:
        for region_pair, reference, partner in tiles:
            a, b = self._block(reference), self._block(partner)
            spans = self._work.rules[region_pair].spans(a.loci, b.loci)
            self.pairs += count_pairs(spans)
            if a.operand is None or b.operand is None:
                continue
            mask, screen = kernel_mask(spans, a, b), self._work.measure.screen
            for candidates in self.kernel.scan(a.operand, b.operand, mask, screen):
                if batch := self._finish(candidates, a, b):
                    yield batch

    def _finish(
        self, candidates: Candidates, a: LoadedBlock, b: LoadedBlock
    ) -> pa.RecordBatch | None:
        measure = self._work.measure
        hit, figures, tallies = measure.finish(
            candidates.counts,
            {name: column[candidates.a] for name, column in a.columns.items()},
            {name: column[candidates.b] for name, column in b.columns.items()},
        )
        self.tallies.update(tallies)
        if not hit.any():
            return None
        kept = slice(None) if hit.all() else hit
        arrays = [
            *self._labels(a).take(from_numpy(candidates.a[kept])).columns,
            *self._labels(b).take(from_numpy(candidates.b[kept])).columns,
            *(from_numpy(figures[name][kept]) for name in measure.figures),
        ]
        return pa.RecordBatch.from_arrays(arrays, schema=self._schema)

    def _block(self, number: int) -> LoadedBlock:
        work = self._work
        return _cache.get(
            (work.names.id, self.kernel.device, number),
            lambda: load_block(
                number, self._variants.block(number), self._store, work.packing, self.kernel
            ),
        )

    def _labels(self, block: LoadedBlock) -> pa.RecordBatch:
        key = (self._work.names.id, "labels", block.number)
        return _cache.get(key, lambda: load_labels(block, self._store))

    @cached_property
    def _store(self) -> StoreReader:
        return StoreReader(self._work.store, self._work.fingerprint)

    @cached_property
    def _variants(self) -> VariantTable:
        return VariantTable(self._work.folder, self._work.names)
