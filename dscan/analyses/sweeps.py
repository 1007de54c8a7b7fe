"""`dscan ld-windows`: Kelly's ZnS, and Kim and Nielsen's omega, which peaks at a sweep."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dscan.analyses.ld.measure import R2
from dscan.analyses.ld.pairs import ld_pairs
from dscan.analyses.tool import Tool, table_of, with_picture
from dscan.analyses.tool_tables import WindowSummaries
from dscan.arrays import Floats, Ints
from dscan.arrow import from_text
from dscan.engine import Pairs, Pass, SumByKey
from dscan.jobs import Execution, JobPlan
from dscan.kernels import Screen
from dscan.options import WindowOptions
from dscan.options.limits import MAX_POSITION
from dscan.results.text import each_value, tsv_layout, write_table
from dscan.study import bases


class _WindowRow(NamedTuple):
    chrom: str
    start: int
    end: int
    variants: int
    zns: float
    omega: float
    split: int
    """The position of the last variant left of omega's split, or 0."""


@dataclass(eq=False)
class _SumByWindow(SumByKey):
    """Sums r2 for each variant in each of its windows: with its later partners, and its earlier.

    Window k holds the positions from k * step + 1 to k * step + length.
    """

    measure: R2
    length: int
    step: int

    @property
    def layers(self) -> int:
        """Return the most windows that a variant can lie in."""
        return -(-self.length // self.step)

    def key(self, rank: Ints, window: Ints | int, is_later: bool) -> Ints:
        """Return the key of a variant's sum in a window, as the earlier or later of its pairs."""
        return (rank * self.layers + window % self.layers) * 2 + is_later

    def screen(self, packing: int) -> Screen:
        return self.measure.screen()

    def values(self, pairs: Pairs) -> tuple[Ints, dict[str, Floats]]:
        """Return each pair's r2 for both of its variants, in every window that holds both."""
        first_window = np.maximum(-((self.length - pairs.b.position) // self.step), 0)
        last_window = (pairs.a.position - 1) // self.step
        shared = np.maximum(last_window - first_window + 1, 0)
        pair = np.arange(len(shared)).repeat(shared)
        window = np.arange(len(pair)) + (first_window - shared.cumsum() + shared)[pair]
        keys_a = self.key(pairs.a.rank[pair], window, is_later=False)
        keys_b = self.key(pairs.b.rank[pair], window, is_later=True)
        r2, _ = self.measure.r2(pairs.counts)
        return np.concatenate([keys_a, keys_b]), {"r2": np.tile(r2[pair], 2)}


def _zns_and_omega(with_later: Floats, with_earlier: Floats) -> tuple[float, float, int]:
    """Return a window's ZnS, its highest omega, and the number of variants left of that split.

    Both arguments are [number of pairs or sum of r2, variant].
    """
    total = with_later.sum(axis=1, keepdims=True)
    left = with_earlier.cumsum(axis=1)
    right = with_later[:, ::-1].cumsum(axis=1)[:, ::-1]
    within = left[:, 1:-2] + right[:, 2:-1]
    # Less than this is a rounding error of the sums.
    between = np.where(total - within > 1e-13 * total, total - within, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        omegas = within[1] / within[0] / (between[1] / between[0])
        zns = total[1, 0] / total[0, 0]
    if np.isnan(omegas).all():
        return zns, np.nan, 0
    best = int(np.nanargmax(omegas))
    return zns, omegas[best], best + 2


def _summarise_contig(
    contig: str, positions: Ints, ranks: Ints, sums: Floats, fold: _SumByWindow
) -> Iterator[_WindowRow]:
    """Yield a row for each of a contig's windows that has two variants or more."""
    last_windows = np.unique((positions - 1) // fold.step)
    windows = np.unique(last_windows[:, None] - np.arange(fold.layers))
    for window in windows[windows >= 0].tolist():
        start = window * fold.step + 1
        first, stop = positions.searchsorted([start, start + fold.length]).tolist()
        if stop > first + 1:
            with_later = sums[:, fold.key(ranks[first:stop], window, is_later=False)]
            with_earlier = sums[:, fold.key(ranks[first:stop], window, is_later=True)]
            zns, omega, left = _zns_and_omega(with_later, with_earlier)
            split = positions[first + left - 1] if left else 0
            yield _WindowRow(
                contig, start, start + fold.length - 1, stop - first, zns, omega, split
            )


class Windows(Tool[WindowOptions]):
    """`dscan ld-windows`."""

    name = "ld-windows"
    options_class = WindowOptions
    table_class = WindowSummaries
    output_starts = (rb"chrom\tstart\tend\tvariants\tzns\t",)
    keeps_every_pair = True

    @classmethod
    def files(cls, output: Path | None, options: WindowOptions) -> list[Path]:
        return with_picture([output] if output else [], options.plot)

    def plan(self) -> JobPlan:
        """Plan the pass that adds up r2 in each window."""
        options = self.options
        self._spec, method, _ = ld_pairs(self, self.study, options.as_scan())
        length, step = (
            min(int(bases(kilobases)), MAX_POSITION)
            for kilobases in (options.window_kb, options.step_kb or 0)
        )
        self._fold = _SumByWindow(R2(method, 0.0), length, step)
        return JobPlan([Pass("ld-windows", self._spec, self._fold)])

    def make_rows(self, execution: Execution) -> pa.Table:
        """Add up r2 on the workers, and turn the sums into a row for each window."""
        stores = self.study.stores
        rows = self._spec.columns["row"]
        ranks = self._spec.columns["rank"]
        keys, *totals = self._fold.totals(execution.run(execution.passes[0]), "r2")
        sums = np.zeros((2, 2 * self._fold.layers * (ranks[-1] + 1)))
        sums[:, keys] = totals
        codes = stores.contig[rows]
        windows: list[_WindowRow] = []
        for offsets in np.split(np.arange(len(codes)), 1 + np.flatnonzero(np.diff(codes))):
            contig = stores.contigs[codes[offsets[0]]]
            positions = stores.position[rows[offsets]]
            windows += _summarise_contig(contig, positions, ranks[offsets], sums, self._fold)
        numbers = {
            name: np.array([getattr(window, name) for window in windows], kind)
            for name, kind in _WindowRow.__annotations__.items()
            if name != "chrom"
        }
        return table_of({"chrom": from_text([window.chrom for window in windows]), **numbers})

    def write(self, rows: pa.Table, drafts: Sequence[Path]) -> None:
        formats = dict.fromkeys(rows.column_names[1:], each_value("{:.12g}".format))
        write_table(drafts[0], rows, tsv_layout(rows.column_names, formats))
