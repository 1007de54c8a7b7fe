"""What a worker does with a rectangle of tiles."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from dscan.calls import row_bytes
from dscan.kernels import Candidates, local_kernel
from dscan.results.arrow import from_numpy
from dscan.results.schema import hit_schema
from dscan.results.sink import sink_bytes
from dscan.scans.blocks import LoadedBlock, kernel_mask, load_block, load_labels
from dscan.scans.cache import Cache
from dscan.scans.design import Measure
from dscan.scans.memory import PANEL_VARIANTS, Needs
from dscan.scans.packing import Packing
from dscan.scans.pairs import PairRule, count_pairs
from dscan.scans.variant_table import VariantTable
from dscan.store.reader import StoreReader
from dscan.tiles import Tile

# One for the process, whatever scans and threads it serves.
_cache = Cache(0)


@dataclass(frozen=True, kw_only=True, eq=False)
class TileJob:
    """What a worker needs to know of a scan. Its size does not grow with the variants."""

    id: str
    scan: str
    rules: tuple[PairRule, ...]
    """One for each region pair."""
    packing: Packing
    measure: Measure
    block_size: int
    blocks: int
    store_samples: int

    @property
    def needs(self) -> Needs:
        packing = self.packing
        # A bit for each sample and level, a little padding, and a variant's locus and labels.
        block = self.block_size * (sum(packing.sizes) * packing.levels // 7 + 256)
        plane = self.block_size * row_bytes(self.store_samples)
        loading = 2 * len(packing.planes) * plane + 2 * block
        return Needs(
            thread=loading + sink_bytes(hit_schema(self.measure.figures)),
            block=block,
            blocks=self.blocks,
            panel=min(self.blocks, max(1, PANEL_VARIANTS // self.block_size)),
        )


class BlockSource:
    """A job's blocks on one worker, through the process's cache."""

    def __init__(
        self, job: TileJob, store: StoreReader, variants: VariantTable, threads: int, memory: int
    ) -> None:
        self.job, self._store, self._variants = job, store, variants
        self.kernel = local_kernel()
        self.budget = job.needs.fit(threads, memory)
        _cache.limit = self.budget.cache

    def block(self, number: int) -> LoadedBlock:
        return _cache.get(
            (self.job.id, self.kernel.device, number),
            lambda: load_block(
                number, self._variants.block(number), self._store, self.job.packing, self.kernel
            ),
        )

    def labels(self, block: LoadedBlock) -> pa.RecordBatch:
        key = (self.job.id, "labels", block.number)
        return _cache.get(key, lambda: load_labels(block, self._store))

    def discard(self) -> None:
        _cache.discard(lambda key: key[0] == self.job.id)


class TileScanner:
    """Scans tiles for one task, and keeps count of what it has seen."""

    def __init__(self, blocks: BlockSource, checkpoint: Callable[[], None] = lambda: None) -> None:
        self._blocks, self._job, self._checkpoint = blocks, blocks.job, checkpoint
        self._schema = hit_schema(self._job.measure.figures)
        self.pairs = 0
        self.tallies: Counter[str] = Counter()

    def hits(self, tiles: Iterable[Tile]) -> Iterator[pa.RecordBatch]:
        for region_pair, reference, partner in tiles:
            self._checkpoint()
            a, b = self._blocks.block(reference), self._blocks.block(partner)
            spans = self._job.rules[region_pair].spans(a.loci, b.loci)
            self.pairs += count_pairs(spans)
            if a.operand is None or b.operand is None:
                continue
            mask, screen = kernel_mask(spans, a, b), self._job.measure.screen
            for candidates in self._blocks.kernel.scan(a.operand, b.operand, mask, screen):
                self._checkpoint()
                if batch := self._finish(candidates, a, b):
                    yield batch

    def _finish(
        self, candidates: Candidates, a: LoadedBlock, b: LoadedBlock
    ) -> pa.RecordBatch | None:
        measure = self._job.measure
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
            *self._blocks.labels(a).take(from_numpy(candidates.a[kept])).columns,
            *self._blocks.labels(b).take(from_numpy(candidates.b[kept])).columns,
            *(from_numpy(figures[name][kept]) for name in measure.figures),
        ]
        return pa.RecordBatch.from_arrays(arrays, schema=self._schema)
