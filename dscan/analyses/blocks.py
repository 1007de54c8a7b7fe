"""`dscan ld-blocks`: haplotype blocks, as Haploview and PLINK's --blocks find them."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from dscan.analyses.tool import Tool, table_of, with_picture
from dscan.analyses.tool_tables import HaplotypeBlocks
from dscan.analyses.windows import keys_of, reach_of, window_source
from dscan.arrays import Columns, Ints, pack
from dscan.engine import PairFold, Pairs, Pass, Task
from dscan.jobs import Execution, JobPlan
from dscan.kernels import GenotypePacking, Screen
from dscan.machine import seams
from dscan.native import native
from dscan.options import BlockOptions
from dscan.results.arrow import from_text
from dscan.results.text import Column, each_value, plink_layout, write_table
from dscan.study import Loci, Stores
from dscan.tables.escaping import join_names

_PAIRS_A_VARIANT = 256
"""A pass has so many pairs for each variant of a stretch."""


class _Evidence(PairFold):
    """Its state has a byte for each pair: each variant's earlier partners in turn."""

    def __init__(self, pairs: int) -> None:
        self._pairs = pairs

    def screen(self, packing: int) -> Screen:
        return Screen("r2_genotype", 0.0)

    def run(self, task: Task[Pairs]) -> Columns:
        band = np.zeros(self._pairs, np.uint8)
        for pairs in task:
            native.block_evidence(
                np.ascontiguousarray(pairs.counts), own := np.empty(len(pairs.counts), np.uint8)
            )
            band[pairs.b.column("origin") + pairs.a.rank] = own
        return {"band": band}

    def merge(self, states: Sequence[Columns]) -> Columns:
        band = np.zeros(self._pairs, np.uint8)
        for state in states:
            band |= state["band"]
        return {"band": band}


class BlockSearch:
    """Among `loci`."""

    def __init__(
        self, stores: Stores, loci: Loci, packing: GenotypePacking, kilobases: float
    ) -> None:
        places, keys, reach = np.arange(len(loci.row)), keys_of(loci), reach_of(kilobases)
        self._positions, loci = loci.position, loci._replace(rank=places)
        self._earlier = places - (firsts := keys.searchsorted(keys - reach))
        before = np.cumulative_sum(self._earlier, include_initial=True)
        cuts = before.searchsorted(range(1, before[-1], _PAIRS_A_VARIANT * seams.stretch)) - 1
        self._stretches: list[tuple[slice, Pass | None]] = []
        for start, stop in pairwise(np.unique([0, *cuts, len(places)]).tolist()):
            one = None
            if count := int(before[stop] - before[start]):
                origin = {"origin": before[:-1] - before[start] - firsts}
                source = window_source(
                    stores,
                    loci,
                    range(firsts[start], stop),
                    range(start, stop),
                    packing,
                    origin,
                    window_bases=reach,
                )
                one = Pass("ld-blocks", source, _Evidence(count), start)
            self._stretches.append((slice(start, stop), one))
        self.passes = [one for _, one in self._stretches if one]

    def blocks(self, run: Callable[[Pass], Columns]) -> Ints:
        """[block, first or last place], in order. `run` gives the state of a pass."""
        finder = native.BlockFinder()
        for own, one in self._stretches:
            finder.add(
                self._positions[own],
                self._earlier[own],
                run(one)["band"] if one else np.empty(0, np.uint8),
            )
        return np.sort(np.array(finder.finish(), np.int64)).reshape(-1, 2)


class Blocks(Tool[BlockOptions]):
    name, options_class, table_class = "ld-blocks", BlockOptions, HaplotypeBlocks
    output_starts = (rb" CHR +BP1 +BP2 +KB +NSNPS SNPS\n",)
    keeps_every_pair = True

    @classmethod
    def files(cls, output: Path | None, options: BlockOptions) -> list[Path]:
        return with_picture([output] if output else [], options.plot)

    def plan(self) -> JobPlan:
        kb, packing = self.options.window_kb, GenotypePacking((pack(self.study.samples),))
        self._loci = self.describe_variants(
            self.usable_variants(), f"intervals of D' as in Gabriel et al., within {kb:g} kb"
        )
        self._search = BlockSearch(self.study.stores, self._loci, packing, kb)
        return JobPlan(self._search.passes)

    def make_rows(self, execution: Execution) -> pa.Table:
        (first, last), loci, stores = (
            self._search.blocks(execution.run).T,
            self._loci,
            self.study.stores,
        )
        names, start, end = stores.name_column(loci.row), loci.position[first], loci.position[last]
        return table_of(
            {
                "CHR": from_text([stores.contigs[code] for code in loci.contig[first].tolist()]),
                "BP1": start,
                "BP2": end,
                "KB": (end - start + 1) / 1000,
                "NSNPS": last - first + 1,
                "SNPS": from_text(
                    [
                        join_names(names[a : b + 1].to_pylist(), "|")
                        for a, b in zip(first, last, strict=True)
                    ]
                ),
            }
        )

    def write(self, rows: pa.Table, drafts: Sequence[Path]) -> None:
        columns = {
            "CHR": Column("CHR", 4),
            "BP1": Column("BP1", 12),
            "BP2": Column("BP2", 12),
            "KB": Column("KB", 12, each_value("{:g}".format)),
            "NSNPS": Column("NSNPS", 6),
            "SNPS": Column("SNPS", list_separator="|"),
        }
        write_table(drafts[0], rows, plink_layout(columns))
