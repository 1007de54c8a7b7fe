"""The source whose batches are the regressions of some hits."""

import threading
from collections.abc import Iterator

import numpy as np

from dscan.analyses.null_model.model import NullModel
from dscan.analyses.refine.refits import Refits
from dscan.arrays import Bits, Columns, Floats, Ints, row_bytes
from dscan.cluster.work import Offer
from dscan.engine import Addresses, Fold, Reader, Source, Task
from dscan.kernels import GenotypePacking
from dscan.machine.memory import BASE_BYTES, Budget, Needs
from dscan.machine.resources import Resources
from dscan.stats.ancestry import Ancestry
from dscan.stats.least_squares import PairCalls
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
        null: NullModel,
        is_additive: bool,
        ancestry: Ancestry,
        limit: float,
    ) -> None:
        """Fit those at `offsets` of `hits`, which is [hit, a or b].

        Those with a p below `limit` are also tested given `ancestry`.
        """
        # In the order of the store, a panel has fewest variants and chunks to read.
        self.offsets = offsets[np.lexsort(hits[offsets].T[::-1])]
        self.rows = hits[self.offsets]
        self.addresses = Addresses.of(stores)
        self.null = null
        self.ancestry = ancestry
        self.limit = limit
        self.is_additive = is_additive
        adjustment = null.adjustment
        covariates, self._samples = adjustment.covariates.shape
        self._terms = covariates + 2 * len(null.factors)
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
        shared += self.ancestry.nbytes + (
            self.null.whitener.entries.nbytes if self.null.whitener else 0
        )
        return Needs(base=BASE_BYTES + shared, thread=(128 << 20) + 512 * self._samples)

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
        self._refits = Refits(source.null, source.is_additive)

    def batches(self, task: Task[Columns]) -> Iterator[Columns]:
        """Yield the figures of each tile's regressions, with the number of each `hit`."""
        source = self._source
        for _, panel, tile in task.tiles:
            task.checkpoint()
            hits = slice(tile * source.tile_hits, (tile + 1) * source.tile_hits)
            rows = source.rows[hits]
            variants, planes = self._load_panel(panel)
            a, b = np.searchsorted(variants, rows).T.copy()
            calls = PairCalls(planes, planes, a, b)
            figures = self._refits.figures(calls, task.checkpoint)
            figures["p_given_ancestry"] = self._test_given_ancestry(calls, rows, figures["lrt_p"])
            yield figures | {"hit": source.offsets[hits]}
            task.done += len(rows)

    def preload(self, tile: Tile) -> float:
        self._load_panel(tile[1])
        return 0.0

    def _test_given_ancestry(self, calls: PairCalls, rows: Ints, p: Floats) -> Floats:
        """Return `p_given_ancestry` for the hits whose `p` is significant, and NaN for the rest."""
        ancestry = self._source.ancestry
        passes = p < self._source.limit
        given_ancestry = np.where(passes, p, np.nan)
        if len(ancestry.scores) and passes.any():
            given_ancestry[passes] = self._refits.p_given_ancestry(
                calls.only(passes), rows[passes], self._stores, ancestry
            )
        return given_ancestry

    def _load_panel(self, number: int) -> tuple[Ints, Bits]:
        """Return the rows of a panel's variants, and their calls as [plane, variant, byte]."""
        with self._lock:
            if number not in self._panels:
                if len(self._panels) >= _PANELS_KEPT:
                    del self._panels[next(iter(self._panels))]
                size = self._source.panel_tiles * self._source.tile_hits
                variants = np.unique(self._source.rows[number * size : (number + 1) * size])
                self._panels[number] = variants, self._stores.planes(variants)
                self._stores.check_unchanged()
            return self._panels[number]
