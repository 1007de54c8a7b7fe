"""The passes over standardised genotypes from which principal components are solved."""

import hashlib
from dataclasses import replace

import numpy as np
from threadpoolctl import ThreadpoolController

from dscan.arrays import Array, Columns, Ints, pack
from dscan.engine import Addresses, Pass
from dscan.engine.bands import BandGramFold, BandSpec, Triangles
from dscan.engine.gram import (
    BLOCK_CALLS,
    TABLE_VALUES,
    ExactSumReducer,
    GramProductFold,
    is_worth_a_card,
    standardised_values,
)
from dscan.engine.reducers import Reducer
from dscan.engine.single_blocks import MOST_KEPT_BYTES, BlockSpec, KeptBlocks
from dscan.jobs import Context
from dscan.jobs.checkpoints import Checkpoint
from dscan.stats.components import MOST_PRODUCTS, SPARE_VECTORS, Eigenpairs, Lobpcg, solve_whole
from dscan.study import Selection, Study

MOST_SAMPLES_FOR_GRAM = 4000
"""Up to so many samples, the whole matrix of relationships is made in one sweep."""

# A task sends a whole sum, however few its variants. So a sweep has only this many tiles, until
# they are so large that sending one takes a small share of its time.
_PRODUCT_TILES = 64
_PRODUCT_TILE_SIZE = 4096

SumFold = BandGramFold | GramProductFold


class Sweeps:
    """The sweeps that give `count` components of the variants at these `offsets` of a selection."""

    def __init__(
        self, selection: Selection, offsets: Ints, count: int, threads: int, memory: int
    ) -> None:
        """Choose the method, and cut the variants into tiles.

        `threads` would share the work, and the submitting process may take `memory` bytes.
        """
        study = selection.study
        self.count = count
        self._memory = memory
        self._thread_pools = ThreadpoolController()
        self.samples = samples = int(study.samples.sum())
        self.values = standardised_values(selection.genotypes[:, offsets])
        width = count + SPARE_VECTORS
        self.is_iterative = samples > max(MOST_SAMPLES_FOR_GRAM, 5 * width)
        rows = selection.rows[offsets]
        if self.is_iterative:
            spec = _specify_products(study, rows)
            multiplications = 2 * width * samples * len(rows) * MOST_PRODUCTS
        else:
            spec = BandSpec.of(study, rows)
            multiplications = samples * samples * len(rows) // 2
        self.spec = replace(spec, uses_gpus=is_worth_a_card(multiplications, threads))

    def typical_pass(self) -> Pass:
        """Return a pass that takes the time and the memory of one sweep."""
        if isinstance(self.spec, BandSpec):
            return self._pass_of(self._gram_fold(self.spec))
        shape = (self.count + SPARE_VECTORS, self.samples)
        return self._pass_of(self._product_fold(np.broadcast_to(1.0, shape)))

    def sample_pass(self, blocks: int) -> Pass:
        """Return a typical pass over the first few blocks, one to a tile, for a dry run to time."""
        spec = self.spec
        kept = spec.kept if spec.packed_bytes <= MOST_KEPT_BYTES else None
        rows = spec.rows[: blocks * spec.block_size]
        sample = replace(spec, rows=rows, blocks_in_a_tile=1, kept=kept)
        return replace(self.typical_pass(), source=sample)

    def solve(self, context: Context, checkpoint: Checkpoint, digest: str) -> Eigenpairs:
        """Run the sweeps on the workers. With a `digest`, a sweep's partial sum is saved."""
        if not isinstance(self.spec, BandSpec):
            return self._iterate(context, checkpoint, digest)
        triangles = Triangles(self.spec.bands)
        self._sweep(context, self._gram_fold(self.spec), triangles, digest and f"{digest} whole")
        matrix = np.zeros((self.samples, self.samples))
        for sample, products in enumerate(triangles.take_rows("products")):
            matrix[: sample + 1, sample] = products
        values, vectors = solve_whole(matrix, self.count)
        return Eigenpairs(values / len(self.values), vectors)

    def _iterate(self, context: Context, checkpoint: Checkpoint, digest: str) -> Eigenpairs:
        """Sweep until the solver is finished, and save it whenever that is due."""
        solver = Lobpcg(self.samples, self.count)
        if saved := checkpoint.load():
            solver.restore(saved)
        del saved
        is_saved = True
        while not solver.is_finished:
            fold = self._product_fold(solver.pending)
            # A partial sum is of use only beside the solver that asked for it.
            product = fold.product(self._sum(context, fold, digest if is_saved else ""))
            product /= len(self.values)
            del fold
            solver.advance(product)
            del product
            is_saved = checkpoint.is_due and not solver.is_finished
            if is_saved:
                checkpoint.save(solver.state())
        return solver.eigenpairs()

    def _sum(self, context: Context, fold: GramProductFold, digest: str) -> Columns:
        """Sum one product. All products save to one file, so a label tells whose sum is in it."""
        label = hashlib.sha256(self.spec.rows.tobytes())
        if digest:
            label.update(fold.vectors.tobytes())
        return self._sweep(context, fold, ExactSumReducer(label.hexdigest()), digest)

    def _sweep(self, context: Context, fold: SumFold, reducer: Reducer, digest: str) -> Columns:
        """Run one sweep, and return its reducer's state."""
        # The workers' threads take every core, so those of BLAS would only compete with them.
        with self._thread_pools.limit(limits=1, user_api="blas"):
            return context.compute(self._pass_of(fold), reducer, digest)

    def _pass_of(self, fold: SumFold) -> Pass:
        """Return the sweep that runs `fold`, with only as many sums on their way as will fit."""
        spare = self._memory - self.spec.needs(fold).base
        # A sum is copied once as it arrives.
        tiles_out = max(1, spare // (2 * fold.state_bytes))
        in_order = isinstance(fold, BandGramFold)
        return Pass("pca", self.spec, fold, most_tiles_out=tiles_out, in_order=in_order)

    def _gram_fold(self, spec: BandSpec) -> BandGramFold:
        """Return the fold for the whole matrix, with room to solve that in double precision."""
        fold = BandGramFold(spec, {"products": self.values})
        fold.base_bytes = Triangles.bytes_needed(spec.bands) + 8 * self.samples**2
        return fold

    def _product_fold(self, vectors: Array) -> GramProductFold:
        """Return the fold for a product, with room for the solver, which may share its process."""
        fold = GramProductFold(self.values, vectors)
        fold.base_bytes += Lobpcg.bytes_needed(self.samples, self.count)
        return fold


def _specify_products(study: Study, rows: Ints) -> BlockSpec:
    """Cut the variants into tiles for products with vectors, whose blocks stay in memory."""
    block_size = max(1, BLOCK_CALLS // max(int(study.samples.sum()), TABLE_VALUES))
    tile_size = min(_PRODUCT_TILE_SIZE, len(rows) // _PRODUCT_TILES)
    return BlockSpec(
        addresses=Addresses.of(study.stores),
        rows=rows,
        samples=pack(study.samples),
        block_size=block_size,
        blocks_in_a_tile=max(1, tile_size // block_size),
        kept=KeptBlocks(),
    )
