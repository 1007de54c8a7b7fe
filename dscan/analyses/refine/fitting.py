"""The source whose batches are the regressions of some hits."""

import threading
from collections.abc import Iterator

import numpy as np

from dscan.analyses.adjustment import Adjustment
from dscan.analyses.refine.conditions import conditioned
from dscan.arrays import Bits, Codes, Columns, Ints, pack, row_bytes
from dscan.cluster.work import Offer
from dscan.engine import Addresses, Fold, Source, Task
from dscan.kernels import GenotypePacking
from dscan.machine.memory import BASE_BYTES, Needs
from dscan.machine.resources import Resources
from dscan.stats.adjusted import without_samples
from dscan.stats.logistic import NO_CELL
from dscan.study import Stores
from dscan.tiles import Grid

TILE_HITS, PANEL_BYTES = 512, 48 << 20
_PANELS_KEPT, _TILE_CELLS, _TILE_INFORMATION = 2, 4 << 20, 1 << 19


class FitSource(Source[Columns]):
    """Its tiles are runs of hits, and a row of its grid is a panel of tiles.

    The hits' variants may lie in every chunk of a store, so a worker reads a panel's all at once.
    """

    def __init__(
        self,
        stores: Stores,
        hits: Ints,
        places: Ints,
        adjustment: Adjustment,
        conditions: Ints,
        is_additive: bool,
    ) -> None:
        """It fits those at `places` of `hits`, which is [hit, a or b], given `conditions`."""
        # In the order of the store, a panel has fewest variants and chunks to read.
        self._places = places[np.lexsort(hits[places].T[::-1])]
        self._addresses, self._rows = Addresses.of(stores), hits[self._places]
        self._adjustment, self._conditions, self.total = adjustment, conditions, len(places)
        self._is_additive = is_additive
        width, self._samples = adjustment.covariates.shape
        self._width = width + 2 * len(conditions)
        fitting = min(
            _TILE_CELLS // self._samples, _TILE_INFORMATION // (self._width + NO_CELL) ** 2
        )
        self._tile_hits = max(1, min(TILE_HITS, fitting))
        hit_bytes = 2 * len(GenotypePacking.planes) * row_bytes(len(adjustment.used))
        self._panel_tiles = step = max(1, PANEL_BYTES // (hit_bytes * self._tile_hits))
        count = -(-self.total // self._tile_hits)
        self.grid = Grid([(0, s // step, s, min(s + step, count)) for s in range(0, count, step)])

    def needs(self, fold: Fold[Columns]) -> Needs:
        # The covariates in each of their forms; the panels, and one that is being read.
        shared = 5 * 8 * (self._width + 4) * self._samples + (_PANELS_KEPT + 2) * PANEL_BYTES
        return Needs(base=BASE_BYTES + shared, thread=(64 << 20) + 32 * self._samples)

    def open(self, fold: Fold[Columns], resources: Resources) -> Offer:
        self.budget = self.needs(fold).fit(resources.threads, resources.memory)
        self._stores, self._lock = self._addresses.open(), threading.Lock()
        self._panels: dict[int, tuple[Ints, Bits]] = {}
        model = conditioned(self._stores, self._adjustment, self._conditions)
        self._tests = model and model.tests()
        self._packing = GenotypePacking((pack((model or self._adjustment).used),))
        return Offer.within(self.budget, device="cpu")

    def batches(self, task: Task[Columns]) -> Iterator[Columns]:
        for _, panel, tile in task.tiles:
            task.checkpoint()
            own = slice(tile * self._tile_hits, (tile + 1) * self._tile_hits)
            figures = without_samples(len(rows := self._rows[own]))
            if self._adjustment.is_quantity:
                figures = {
                    n.replace("odds_ratio", "effect")
                    .replace("_log", "")
                    .removesuffix("_control"): own
                    for n, own in figures.items()
                }
            if self._tests:
                figures = self._tests.figures(
                    self._cells(panel, rows), task.checkpoint, self._is_additive
                )
            yield figures | {"hit": self._places[own]}
            task.done += len(rows)

    def loading_seconds(self, tile: tuple[int, int, int]) -> float:
        self._panel(tile[1])
        return 0.0

    def _cells(self, panel: int, rows: Ints) -> Codes:
        """[hit, sample]"""
        variants, planes = self._panel(panel)
        places, samples = np.searchsorted(variants, rows), self._packing.sizes[0]
        cells = np.zeros((len(rows), samples), np.uint8)
        for side, unit in enumerate((3, 1)):
            for plane, worth in zip(planes, (unit, 2 * unit, NO_CELL), strict=True):
                flags = np.unpackbits(plane[places[:, side]], 1, samples, "little")
                cells += np.multiply(flags, worth, out=flags)
        return np.minimum(cells, NO_CELL, out=cells)

    def _panel(self, number: int) -> tuple[Ints, Bits]:
        """Its variants, and their [plane, variant, byte]."""
        with self._lock:
            if number not in self._panels:
                if len(self._panels) >= _PANELS_KEPT:
                    del self._panels[next(iter(self._panels))]
                size = self._panel_tiles * self._tile_hits
                variants = np.unique(self._rows[number * size : (number + 1) * size])
                calls = self._stores.calls(self._packing.planes, variants)
                self._stores.check_unchanged()
                self._panels[number] = variants, self._packing.block(calls, len(variants)).groups[0]
            return self._panels[number]
