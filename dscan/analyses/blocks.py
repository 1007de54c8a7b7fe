"""`dscan ld-blocks`: haplotype blocks, as Haploview and PLINK's --blocks find them."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dscan.analyses.tool import Tool, table_of, with_picture
from dscan.analyses.tool_tables import HaplotypeBlocks
from dscan.analyses.windows import (
    GridRows,
    backward_batches,
    backward_spec,
    bounded_pass,
    count_earlier_partners,
    genome_keys,
    reach_in_bases,
    tile_of,
)
from dscan.arrays import Codes, Columns, Counts, Ints, pack
from dscan.arrow import from_text
from dscan.engine import PairFold, Pairs, Pass, Task
from dscan.engine.reducers import Reducer
from dscan.jobs import Execution, JobPlan
from dscan.kernels import GenotypePacking, Screen
from dscan.native import native
from dscan.options import BlockOptions
from dscan.results.text import Column, each_value, plink_layout, write_table
from dscan.study import Loci, Stores
from dscan.tables.escaping import join_names
from dscan.tiles import Rectangle

# A tile takes a byte for each pair, and the evidence costs far more than the counting anyway.
_LARGEST_BLOCK = 512
# A row's evidence as it is held, as it is saved, and as a matrix.
_COPIES_OF_A_ROW = 3
_FINDER_ARRAYS = ("tallies", "candidates", "blocks")
_TILE_ARRAYS = ("held_tiles", "held_evidence")


class TileEvidence(NamedTuple):
    """A byte of native/evidence.h for each pair of a tile, as [later variant, earlier variant]."""

    later_block: int
    earlier_block: int
    compressed: bytes

    @classmethod
    def of(cls, later_block: int, earlier_block: int, evidence: Codes) -> "TileEvidence":
        """Compress a tile's square of evidence."""
        return cls(later_block, earlier_block, pa.compress(evidence.ravel(), "lz4", asbytes=True))

    def decompress(self, block_size: int) -> Codes:
        """Return the tile's square of evidence."""
        content = pa.decompress(self.compressed, block_size**2, "lz4")
        return np.frombuffer(content, np.uint8).reshape(block_size, block_size)


class EvidenceFold(PairFold):
    """Sends a `TileEvidence` for each tile that has pairs."""

    def __init__(self, block_size: int) -> None:
        self._block_size = block_size

    def screen(self, packing: int) -> Screen:
        return Screen("r2_genotype", 0.0)

    def run(self, task: Task[Pairs]) -> list[TileEvidence]:
        """Return the evidence of each of a task's tiles."""
        return [
            TileEvidence.of(later, earlier, self._weigh_pairs(batches))
            for (earlier, later), batches in groupby(backward_batches(task), tile_of)
        ]

    def _weigh_pairs(self, batches: Iterable[Pairs]) -> Codes:
        """Return the evidence of one tile's batches for or against a block."""
        square = np.zeros(self._block_size**2, np.uint8)
        for pairs in batches:
            evidence = np.empty(len(pairs.counts), np.uint8)
            native.block_evidence(np.ascontiguousarray(pairs.counts), evidence)
            square[pairs.b.offsets * self._block_size + pairs.a.offsets] = evidence
        return square


class _BlockReducer:
    """Hands each complete row of tiles to the native finder, and holds those of the next row."""

    def __init__(self, rows: GridRows, block_size: int, positions: Ints, partners: Counts) -> None:
        self._rows = rows
        self._block_size = block_size
        self._partners = partners
        self._finder = native.BlockFinder(positions)
        self._held: dict[int, list[TileEvidence]] = {}

    def add(self, tiles: Rectangle, sent: list[TileEvidence]) -> None:
        """Hold a task's tiles, and use up those of every row that is now complete."""
        self._hold(sent)
        complete_rows = self._rows.count_complete(tiles.first_number + len(tiles))
        is_last = complete_rows == len(self._rows)
        stop = len(self._partners)
        if not is_last:
            stop = int(self._rows.block[complete_rows]) * self._block_size
        while self._finder.added < stop:
            self._add_block(self._finder.added // self._block_size)
        if is_last:
            self._finder.finish()

    def _hold(self, tiles: Iterable[TileEvidence]) -> None:
        """Keep each tile with the others of its row."""
        for tile in tiles:
            self._held.setdefault(tile.later_block, []).append(tile)

    def _add_block(self, block: int) -> None:
        """Give the finder one block's variants, with the evidence of their row of tiles."""
        size = self._block_size
        partners = self._partners[block * size : (block + 1) * size]
        first_block = (block * size - int(partners[0])) // size
        evidence = np.zeros((size, block + 1 - first_block, size), np.uint8)
        for tile in self._held.pop(block, []):
            evidence[:, tile.earlier_block - first_block] |= tile.decompress(size)
        self._finder.add(partners, evidence.reshape(size, -1), first_block * size)

    def state(self) -> Columns:
        """Return the finder's state and the tiles that are held."""
        added, settled, *contents = self._finder.save()
        held = [tile for row in self._held.values() for tile in row]
        described = [(tile.later_block, tile.earlier_block, len(tile.compressed)) for tile in held]
        return {
            "progress": np.array([added, settled]),
            "held_tiles": np.array(described, np.int64).reshape(-1, 3),
            "held_evidence": np.frombuffer(b"".join(tile.compressed for tile in held), np.uint8),
        } | {
            name: np.frombuffer(content, np.int64)
            for name, content in zip(_FINDER_ARRAYS, contents, strict=True)
        }

    def restore(self, state: Columns) -> bool:
        """Continue with a saved state of the finder and its held tiles, if it has those."""
        if state.keys() != {"progress", *_FINDER_ARRAYS, *_TILE_ARRAYS}:
            return False
        added, settled = state["progress"].tolist()
        self._finder.restore(added, settled, *(state[name].tobytes() for name in _FINDER_ARRAYS))
        start = 0
        for later, earlier, length in state["held_tiles"].tolist():
            compressed = state["held_evidence"][start : start + length].tobytes()
            self._hold([TileEvidence(later, earlier, compressed)])
            start += length
        return True


class BlockSearch:
    """The search for Gabriel haplotype blocks among `loci`, each within so many `kilobases`."""

    def __init__(
        self,
        stores: Stores,
        loci: Loci,
        packing: GenotypePacking,
        kilobases: float,
        memory: int | None = None,
    ) -> None:
        reach = reach_in_bases(kilobases)
        self._positions = loci.position
        self._partners = count_earlier_partners(genome_keys(loci.contig, loci.position), reach)
        self.passes: list[Pass] = []
        """The one pass, unless no two variants are within a window."""
        if not self._partners.any():
            return
        window = {"window_bases": reach}
        spec = backward_spec(
            stores, loci, packing, window, self._partners, 1, largest_block=_LARGEST_BLOCK
        )
        self._rows = GridRows(spec.grid)
        self._block_size = spec.layout.block_size
        tile_bytes = self._block_size**2
        pass_ = bounded_pass(
            "ld-blocks",
            spec,
            EvidenceFold(self._block_size),
            tile_bytes=tile_bytes,
            reducer_bytes=_COPIES_OF_A_ROW * self._rows.most_tiles * tile_bytes,
            memory=memory,
        )
        self.passes.append(pass_)

    def blocks(self, run: Callable[[Pass, Reducer], Columns]) -> Ints:
        """Return the offsets of each block's first and last variant, as [block, 2], in order.

        `run` runs a pass and returns its state.
        """
        if not self.passes:
            return np.empty((0, 2), np.int64)
        reducer = _BlockReducer(self._rows, self._block_size, self._positions, self._partners)
        return run(self.passes[0], reducer)["blocks"].reshape(-1, 2)


class Blocks(Tool[BlockOptions]):
    """`dscan ld-blocks`."""

    name = "ld-blocks"
    options_class = BlockOptions
    table_class = HaplotypeBlocks
    output_starts = (rb" CHR +BP1 +BP2 +KB +NSNPS SNPS\n",)
    keeps_every_pair = True

    @classmethod
    def files(cls, output: Path | None, options: BlockOptions) -> list[Path]:
        return with_picture([output] if output else [], options.plot)

    def plan(self) -> JobPlan:
        """Choose the variants, and plan the pass that weighs their pairs."""
        kilobases = self.options.window_kb
        method = f"intervals of D' as in Gabriel et al., within {kilobases:g} kb"
        self._loci = self.describe_variants(self.usable_variants(), method)
        packing = GenotypePacking((pack(self.study.samples),))
        self._search = BlockSearch(
            self.study.stores, self._loci, packing, kilobases, self.context.memory_limit
        )
        return JobPlan(self._search.passes)

    def make_rows(self, execution: Execution) -> pa.Table:
        """Find the blocks, and return a row for each."""
        first, last = self._search.blocks(execution.run).T
        loci = self._loci
        stores = self.study.stores
        start = loci.position[first]
        end = loci.position[last]
        names = stores.name_column(loci.row)
        members = (names[a : b + 1].to_pylist() for a, b in zip(first, last, strict=True))
        return table_of(
            {
                "CHR": from_text([stores.contigs[code] for code in loci.contig[first].tolist()]),
                "BP1": start,
                "BP2": end,
                "KB": (end - start + 1) / 1000,
                "NSNPS": last - first + 1,
                "SNPS": from_text([join_names(block, "|") for block in members]),
            }
        )

    def write(self, rows: pa.Table, drafts: Sequence[Path]) -> None:
        """Write the blocks as PLINK 1.9's .blocks.det."""
        columns = {
            "CHR": Column("CHR", 4),
            "BP1": Column("BP1", 12),
            "BP2": Column("BP2", 12),
            "KB": Column("KB", 12, each_value("{:g}".format)),
            "NSNPS": Column("NSNPS", 6),
            "SNPS": Column("SNPS", list_separator="|"),
        }
        write_table(drafts[0], rows, plink_layout(columns))
