"""What a worker knows of a scan, and the blocks that it keeps for it."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from dscan.calls import row_bytes
from dscan.cluster.work import Readiness, Resources
from dscan.errors import DscanError
from dscan.kernels import choose_kernel
from dscan.kernels.cpu import CpuKernel, working_bytes
from dscan.results.leaders import Floor
from dscan.results.schema import hit_schema
from dscan.results.sink import hit_bytes, sink_bytes
from dscan.scans.ahead import read_ahead
from dscan.scans.blocks import LoadedBlock, load_block, load_labels
from dscan.scans.cache import Cache
from dscan.scans.design import Measure
from dscan.scans.imputation import Imputer
from dscan.scans.memory import BASE_BYTES, LOCI_BYTES, PANEL_VARIANTS, Needs
from dscan.scans.packing import Packing
from dscan.scans.pairs import Rules
from dscan.scans.stores import Stores
from dscan.scans.variant_table import VariantTable
from dscan.tiles import Tile

# One for the process, whatever scans and threads it serves.
_cache = Cache(0)


@dataclass(frozen=True, kw_only=True, eq=False)
class TileJob:
    """What a worker needs to know of a scan. Its size does not grow with the variants."""

    id: str
    scan: str
    rules: Rules
    figures: tuple[str, ...]
    """The measure's, and `region_pair` if the rules came from a list."""
    imputer: Imputer | None
    packing: Packing
    measure: Measure
    top: int | None
    block_size: int
    blocks: int
    store_samples: int
    fill: float
    """The share of its tiles' pairs that are tested."""

    @property
    def needs(self) -> Needs:
        packing = self.packing
        block = self.block_size * (sum(packing.sizes) * packing.levels // 7 + LOCI_BYTES)
        plane = self.block_size * row_bytes(self.store_samples)
        loading = 2 * len(packing.planes) * plane + 2 * block
        if self.imputer:
            loading += 12 * plane + (64 << 20)
        schema = hit_schema(self.figures)
        # Each thread sorts out the best hits, and so does a submitter that may share the process.
        best = 4 * (self.top or 0) * hit_bytes(schema)
        return Needs(
            base=BASE_BYTES + best,
            thread=loading + sink_bytes(schema) + best,
            loading=loading,
            working=working_bytes(self.block_size, sum(packing.sizes), packing.levels),
            # Sparse counting cannot skip the pairs outside a window, nor fill half a panel.
            gain=max(1.0, 4 * self.fill * min(1, self.block_size / 512)),
            block=block,
            blocks=self.blocks,
            panel=min(self.blocks, max(1, PANEL_VARIANTS // self.block_size)),
        )


class BlockSource:
    """A job's blocks on one worker, through the process's cache."""

    def __init__(
        self, job: TileJob, store: Stores, variants: VariantTable, resources: Resources
    ) -> None:
        self.job, self._store, self._variants = job, store, variants
        self.floor = Floor()
        try:
            self._equip(resources)
        except DscanError as error:
            if not resources.gpu:
                raise
            if resources.needs_gpu:
                raise type(error)(f"Its GPU cannot be used. {error}") from error
            self._equip(resources._replace(gpu=False))
            self.warnings.append(f"Its GPU is NOT USED, and it scans on its cores. {error}")
        _cache.limit = self.budget.cache

    def _equip(self, resources: Resources) -> None:
        job, threads, memory = self.job, resources.threads, resources.memory
        self.kernel, self.warnings = choose_kernel(job.measure.screen().name, resources.gpu)
        free = self.kernel.free_memory()
        self.is_on_device = free is not None
        if free is None:
            self.budget = self._needs().fit(threads, memory)
            if not self.budget.has_working and isinstance(self.kernel, CpuKernel):
                self.kernel = self.kernel.dense_only()
        else:
            room = free + _cache.nbytes
            self.budget = self._needs().fit_gpu(threads, memory, room, job.block_size)

    def _needs(self) -> Needs:
        return self.job.needs

    @property
    def readiness(self) -> Readiness:
        return Readiness(
            threads=self.budget.threads,
            height=self.budget.height,
            memory=self.budget.total,
            device=self.kernel.device,
            warnings=tuple(self.warnings),
        )

    def in_good_time(self, tiles: Iterable[Tile]) -> Iterable[Tile]:
        """A core can do no better than to load its own blocks. A GPU must not wait for them."""
        if not self.is_on_device:
            return tiles
        return read_ahead(tiles, lambda number: self._key(number) in _cache, self.block)

    def _key(self, number: int) -> tuple[str, str, int]:
        return self.job.id, self.kernel.device, number

    def block(self, number: int) -> LoadedBlock:
        return _cache.get(self._key(number), lambda: self._load(number))

    def _load(self, number: int) -> LoadedBlock:
        job, variants = self.job, self._variants.block(number)
        return load_block(number, variants, self._store, job.packing, job.imputer, self.kernel)

    def labels(self, block: LoadedBlock) -> pa.RecordBatch:
        key = (self.job.id, "labels", block.number)
        return _cache.get(key, lambda: load_labels(block, self._store))

    def discard(self) -> None:
        _cache.discard(lambda key: key[0] == self.job.id)
        self.kernel.release()
