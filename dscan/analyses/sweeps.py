"""`dscan ld-windows`: Kelly's ZnS, and Kim and Nielsen's omega, which peaks at a sweep."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dscan.analyses.ld.analysis import R2, ld_pairs
from dscan.analyses.tool import Tool, table_of, with_picture
from dscan.analyses.tool_tables import WindowSummaries
from dscan.analyses.windows import reach_of
from dscan.arrays import Floats, Ints
from dscan.engine import Pairs, Pass, SumByKey
from dscan.kernels import Screen
from dscan.options import WindowOptions
from dscan.results.arrow import from_text
from dscan.results.text import each_value, tsv_layout, write_table

_COLUMNS = {
    "start": np.int64,
    "end": np.int64,
    "variants": np.int64,
    "zns": float,
    "omega": float,
    "split": np.int64,
}


@dataclass(eq=False)
class _ByWindow(SumByKey):
    """Sums r2 for each variant in each of its windows: with its later partners, and its earlier.

    Window k holds the positions from k * step + 1 to k * step + length.
    """

    measure: R2
    length: int
    step: int

    @property
    def layers(self) -> int:
        return -(-self.length // self.step)

    def key(self, rank: Ints, window: Ints | int, is_later: bool) -> Ints:
        return (rank * self.layers + window % self.layers) * 2 + is_later

    def screen(self, packing: int) -> Screen:
        return self.measure.screen()

    def values(self, pairs: Pairs) -> tuple[Ints, dict[str, Floats]]:
        last, first = (
            (pairs.a.position - 1) // self.step,
            np.maximum(-((self.length - pairs.b.position) // self.step), 0),
        )
        shared = np.maximum(last - first + 1, 0)
        pair = np.arange(len(shared)).repeat(shared)
        window = np.arange(len(pair)) + (first - shared.cumsum() + shared)[pair]
        keys = [self.key(side.rank[pair], window, side is pairs.b) for side in (pairs.a, pairs.b)]
        return np.concatenate(keys), {"r2": np.tile(self.measure.r2(pairs.counts)[0][pair], 2)}


def _omega(with_later: Floats, with_earlier: Floats) -> tuple[float, float, int]:
    """ZnS, omega, and the variants left of its split. Both are [pairs or sum of r2, variant]."""
    total = with_later.sum(axis=1, keepdims=True)
    left, right = with_earlier.cumsum(axis=1), with_later[:, ::-1].cumsum(axis=1)[:, ::-1]
    within = left[:, 1:-2] + right[:, 2:-1]
    # Less than this is a rounding error of the sums.
    between = np.where(total - within > 1e-13 * total, total - within, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        omegas, zns = within[1] / within[0] / (between[1] / between[0]), total[1, 0] / total[0, 0]
    if np.isnan(omegas).all():
        return zns, np.nan, 0
    return zns, omegas[best := int(np.nanargmax(omegas))], best + 2


class Windows(Tool[WindowOptions]):
    name, options_class, table_class = "ld-windows", WindowOptions, WindowSummaries
    output_starts = (rb"chrom\tstart\tend\tvariants\tzns\t",)
    keeps_every_pair = True

    @classmethod
    def files(cls, output: Path | None, options: WindowOptions) -> list[Path]:
        return with_picture([output] if output else [], options.plot)

    def plan(self) -> list[Pass]:
        options = self.options
        self._source, method = ld_pairs(self, self.study, options.as_scan())
        self._fold = _ByWindow(
            R2(method, 0.0), reach_of(options.window_kb), reach_of(options.step_kb or 0)
        )
        return [Pass("ld-windows", self._source, self._fold)]

    def make_rows(self, passes: list[Pass]) -> pa.Table:
        fold, variants, stores = self._fold, self._source.variants, self.study.stores
        assert isinstance(variants, dict)
        keys, *totals = fold.totals(self.job.run(passes[0]), "r2")
        sums = np.zeros((2, 2 * fold.layers * (variants["rank"][-1] + 1)))
        sums[:, keys] = totals
        contig, found = stores.contig[variants["row"]], list[tuple[Any, ...]]()
        for own in np.split(np.arange(len(contig)), 1 + np.flatnonzero(np.diff(contig))):
            positions, ranks = stores.position[variants["row"][own]], variants["rank"][own]
            windows = np.unique(
                np.unique((positions - 1) // fold.step)[:, None] - np.arange(fold.layers)
            )
            for window in windows[windows >= 0].tolist():
                start = window * fold.step + 1
                first, stop = positions.searchsorted([start, start + fold.length]).tolist()
                if stop > first + 1:
                    zns, omega, left = _omega(
                        *(
                            sums[:, fold.key(ranks[first:stop], window, side)]
                            for side in (False, True)
                        )
                    )
                    split = positions[first + left - 1] if left else 0
                    found.append(
                        (
                            stores.contigs[contig[own[0]]],
                            start,
                            start + fold.length - 1,
                            stop - first,
                            zns,
                            omega,
                            split,
                        )
                    )
        columns = {
            name: np.array([row[1 + i] for row in found], kind)
            for i, (name, kind) in enumerate(_COLUMNS.items())
        }
        return table_of({"chrom": from_text([row[0] for row in found]), **columns})

    def write(self, rows: pa.Table, drafts: Sequence[Path]) -> None:
        formats = dict.fromkeys(_COLUMNS, each_value("{:.12g}".format))
        write_table(drafts[0], rows, tsv_layout(rows.column_names, formats))
