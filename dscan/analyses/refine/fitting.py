"""The source whose batches are the regressions of some hits."""

import threading
from collections.abc import Iterator

import numpy as np

from dscan.analyses.adjustment import Adjustment
from dscan.analyses.refine.conditions import conditioned
from dscan.arrays import Bits, Codes, Columns, Ints, pack, row_bytes
from dscan.cluster.work import Offer
from dscan.engine import Addresses, Fold, Reader, Source, Task
from dscan.kernels import GenotypePacking
from dscan.machine.memory import BASE_BYTES, Budget, Needs
from dscan.machine.resources import Resources
from dscan.stats.adjusted import figures_without_samples
from dscan.stats.logistic import NO_CELL
from dscan.study import Stores
from dscan.tiles import Grid, Tile

TILE_HITS = 512
PANEL_BYTES = 48 << 20
_PANELS_KEPT = 2
# The most calls, and the most elements of information matrices, in one tile's fits.
_TILE_CELLS = 4 << 20
_TILE_INFORMATION = 1 << 19


class FitSource(Source[Columns]):
    """Its tiles are runs of hits, and a row of its grid is a panel of tiles.

    The hits' variants may lie in every chunk of a store, so a worker reads a panel's all at once.
    """

    def __init__(
        self,
        stores: Stores,
        hits: Ints,
        offsets: Ints,
        adjustment: Adjustment,
        conditions: Ints,
        is_additive: bool,
    ) -> None:
        """Fit those at `offsets` of `hits`, which is [hit, a or b], given `conditions`."""
        # In the order of the store, a panel has fewest variants and chunks to read.
        self.offsets = offsets[np.lexsort(hits[offsets].T[::-1])]
        self.rows = hits[self.offsets]
        self.addresses = Addresses.of(stores)
        self.adjustment = adjustment
        self.conditions = conditions
        self.is_additive = is_additive
        covariates, self._samples = adjustment.covariates.shape
        self._terms = covariates + 2 * len(conditions)
        by_cells = _TILE_CELLS // self._samples
        by_information = _TILE_INFORMATION // (self._terms + NO_CELL) ** 2
        self.tile_hits = max(1, min(TILE_HITS, by_cells, by_information))
        hit_bytes = 2 * len(GenotypePacking.planes) * row_bytes(len(adjustment.used))
        self.panel_tiles = max(1, PANEL_BYTES // (hit_bytes * self.tile_hits))

    @property
    def total(self) -> int:
        return len(self.rows)

    @property
    def grid(self) -> Grid:
        """Return the tiles, with a row for each panel."""
        tiles = -(-self.total // self.tile_hits)
        step = self.panel_tiles
        panels = enumerate(range(0, tiles, step))
        return Grid([(0, panel, start, min(start + step, tiles)) for panel, start in panels])

    def needs(self, fold: Fold[Columns]) -> Needs:
        """Return the memory that a worker needs for the model and its panels."""
        # The covariates in each of their forms; the panels, and one that is being read.
        shared = 5 * 8 * (self._terms + 4) * self._samples + (_PANELS_KEPT + 2) * PANEL_BYTES
        return Needs(base=BASE_BYTES + shared, thread=(64 << 20) + 32 * self._samples)

    def open(self, fold: Fold[Columns], resources: Resources) -> Reader[Columns]:
        return _FitReader(self, self.needs(fold).fit(resources.threads, resources.memory))


class _FitReader(Reader[Columns]):
    def __init__(self, source: FitSource, budget: Budget) -> None:
        self.budget = budget
        self.offer = Offer.within(budget, device="cpu")
        self._source = source
        self._stores = source.addresses.open()
        self._lock = threading.Lock()
        self._panels: dict[int, tuple[Ints, Bits]] = {}
        model = conditioned(self._stores, source.adjustment, source.conditions)
        self._tests = model and model.tests()
        self._packing = GenotypePacking((pack((model or source.adjustment).used),))

    def batches(self, task: Task[Columns]) -> Iterator[Columns]:
        """Yield the figures of each tile's regressions, with the number of each `hit`."""
        source = self._source
        for _, panel, tile in task.tiles:
            task.checkpoint()
            hits = slice(tile * source.tile_hits, (tile + 1) * source.tile_hits)
            rows = source.rows[hits]
            if self._tests:
                cells = self._joint_genotypes(panel, rows)
                figures = self._tests.figures(cells, task.checkpoint, source.is_additive)
            else:
                figures = _unfitted_figures(len(rows), source.adjustment.is_quantity)
            yield figures | {"hit": source.offsets[hits]}
            task.done += len(rows)

    def preload(self, tile: Tile) -> float:
        self._load_panel(tile[1])
        return 0.0

    def _joint_genotypes(self, panel: int, rows: Ints) -> Codes:
        """Return [hit, sample]: the cell 3 a + b of the two genotypes, or `NO_CELL` if missing."""
        variants, planes = self._load_panel(panel)
        offsets = np.searchsorted(variants, rows)
        samples = self._packing.sizes[0]
        cells = np.zeros((len(rows), samples), np.uint8)
        for side, unit in enumerate((3, 1)):
            for plane, worth in zip(planes, (unit, 2 * unit, NO_CELL), strict=True):
                flags = np.unpackbits(plane[offsets[:, side]], 1, samples, "little")
                cells += np.multiply(flags, worth, out=flags)
        return np.minimum(cells, NO_CELL, out=cells)

    def _load_panel(self, number: int) -> tuple[Ints, Bits]:
        """Return the rows of a panel's variants, and their calls as [plane, variant, byte]."""
        with self._lock:
            if number not in self._panels:
                if len(self._panels) >= _PANELS_KEPT:
                    del self._panels[next(iter(self._panels))]
                size = self._source.panel_tiles * self._source.tile_hits
                variants = np.unique(self._source.rows[number * size : (number + 1) * size])
                calls = self._stores.calls(self._packing.planes, variants)
                self._stores.check_unchanged()
                self._panels[number] = variants, self._packing.block(calls, len(variants)).groups[0]
            return self._panels[number]


def _unfitted_figures(hits: int, is_quantitative: bool) -> Columns:
    """Return the figures of hits that have no sample left to be fitted on."""
    figures = figures_without_samples(hits)
    if not is_quantitative:
        return figures
    return {
        name.replace("odds_ratio", "effect").replace("_log", "").removesuffix("_control"): column
        for name, column in figures.items()
    }
