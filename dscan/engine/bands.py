"""The Gram matrix Z'Z of genotypes Z, made in tiles so that no worker holds all of it.

The samples are cut into *bands*, and the variants into *runs*. A tile is (band of rows, band of
columns, run), on or below the diagonal. Its sum is made in single precision in a fixed order, and
the runs are added in theirs. So the total does not depend on how tiles are put into tasks.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from dscan.arrays import Array, Columns, Ints, pack
from dscan.engine.addresses import Addresses
from dscan.engine.gram import DECODING_BYTES, TABLE_VALUES
from dscan.engine.passes import Fold, Task
from dscan.engine.single_blocks import BlockReader, BlockSpec, GenotypeBlock, KeptBlocks
from dscan.study import Study
from dscan.tiles import Grid, Rectangle, Tile

WIDEST_BAND = 2000
BLOCK_SIZE = 2048
# With few samples, the variants are cut into enough runs to give the workers so many tiles.
_FEWEST_TILES = 64
# A tile then takes a core some seconds, which is all that a kill can cost it.
_MOST_BLOCKS_IN_A_TILE = 32

TileSums = dict[Tile, Columns]
"""For each tile, a [sample, sample] array for each of a fold's codings."""


@dataclass(frozen=True, kw_only=True, eq=False)
class BandSpec(BlockSpec):
    """A `BlockSpec` whose runs of blocks are read once for each pair of bands."""

    bands: tuple[range, ...]

    @classmethod
    def of(cls, study: Study, rows: Ints) -> Self:
        """Cut a study's samples into bands of nearly one width, and these `rows` into runs."""
        samples = int(study.samples.sum())
        count = -(-samples // WIDEST_BAND)
        # Each band begins at a byte of a packed block.
        width = 4 * -(-samples // (4 * count))
        bands = [range(first, min(first + width, samples)) for first in range(0, samples, width)]
        band_pairs = len(bands) * (len(bands) + 1) // 2
        blocks_in_a_tile = band_pairs * len(rows) // (_FEWEST_TILES * BLOCK_SIZE)
        return cls(
            addresses=Addresses.of(study.stores),
            rows=rows,
            samples=pack(study.samples),
            bands=tuple(bands),
            block_size=BLOCK_SIZE,
            blocks_in_a_tile=min(max(1, blocks_in_a_tile), _MOST_BLOCKS_IN_A_TILE),
            kept=KeptBlocks() if band_pairs > 1 else None,
        )

    @cached_property
    def grid(self) -> Grid:
        runs = -(-len(self.rows) // self.tile_size)
        return Grid([(a, b, 0, runs) for a in range(len(self.bands)) for b in range(a + 1)])


class BandGramFold(Fold[GenotypeBlock]):
    """Tiles of Z'Z, for each of some codings of the genotypes as Z."""

    def __init__(self, spec: BandSpec, codings: Columns) -> None:
        """Prepare the sums. A coding is the entry of Z for each genotype, as [variant, code]."""
        self._codings = codings
        self._bands = spec.bands
        width = len(spec.bands[0])
        self.state_bytes = 4 * width * width * len(codings)
        """The size of one tile's sums."""
        block_calls = min(spec.block_size, len(spec.rows)) * max(width, TABLE_VALUES)
        # Two bands of a block, and the table that decodes them; a tile's sums, and a term.
        self.thread_bytes = (2 * DECODING_BYTES + 4) * block_calls + 2 * self.state_bytes

    def run(self, task: Task[GenotypeBlock]) -> TileSums:
        """Return the sums of each of a task's tiles."""
        assert isinstance(task.reader, BlockReader)
        arrays = task.reader.arrays
        sums = {}
        for tile in task.tiles:
            blocks = Task(task.reader, [tile], task.checkpoint)
            with arrays.computing() as xp:
                totals = self._add_up(blocks, *tile[:2], xp)
                sums[tile] = {name: arrays.to_host(total) for name, total in totals.items()}
            task.done += self._share_of(blocks.done, *tile[:2])
        return sums

    def _add_up(self, blocks: Task[GenotypeBlock], a: int, b: int, xp: Any) -> dict[str, Any]:
        """Add up the blocks' products of bands `a` and `b`, in arrays of the module `xp`."""
        totals: dict[str, Any] = {}
        for block in blocks:
            for name, values in self._codings.items():
                rows = block.band(self._bands[a]).decode(values, xp)
                # BLAS does half the work for an array's product with itself.
                columns = rows if a == b else block.band(self._bands[b]).decode(values, xp)
                if name in totals:
                    totals[name] += rows.T @ columns
                else:
                    totals[name] = rows.T @ columns
                del rows, columns
        return totals

    def _share_of(self, variants: int, a: int, b: int) -> int:
        """Return a pair of bands' share of a run's `variants`, so that progress is in variants."""
        pairs = len(self._bands) * (len(self._bands) + 1) // 2
        pairs_before = a * (a + 1) // 2 + b
        return variants * (pairs_before + 1) // pairs - variants * pairs_before // pairs


class Triangles:
    """Gathers the tiles of a `BandGramFold`, which must come in order, into lower triangles.

    A triangle is held as *strips*: each band's rows, with the columns up to that band's end.
    """

    def __init__(self, bands: tuple[range, ...]) -> None:
        self._bands = bands
        self._strips: Columns = {}

    @staticmethod
    def bytes_needed(bands: tuple[range, ...]) -> int:
        """Return the bytes that the triangle of one coding takes."""
        return sum(4 * len(band) * band.stop for band in bands)

    def add(self, tiles: Rectangle, sent: TileSums) -> None:
        """Add a task's tiles to their strips."""
        for (a, b, _), sums in sorted(sent.items()):
            rows = self._bands[a]
            columns = self._bands[b]
            for coding, tile_sum in sums.items():
                key = f"{coding}_{a}"
                if key not in self._strips:
                    self._strips[key] = np.zeros((len(rows), rows.stop), np.float32)
                self._strips[key][:, columns.start : columns.stop] += tile_sum

    def state(self) -> Columns:
        """Return the strips so far."""
        return self._strips

    def restore(self, state: Columns) -> bool:
        """Continue from saved strips."""
        self._strips = state
        return True

    def take_rows(self, coding: str) -> Iterator[Array]:
        """Yield each row of a coding's triangle up to the diagonal, and free the strips in turn."""
        for number, band in enumerate(self._bands):
            strip = self._strips.pop(f"{coding}_{number}")
            for sample, row in zip(band, strip, strict=True):
                yield row[: sample + 1]
