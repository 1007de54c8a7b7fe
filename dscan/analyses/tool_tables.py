"""The tables that the LD tools and `pca` return."""

from typing import TYPE_CHECKING

import numpy as np

from dscan.analyses.table import Table
from dscan.arrays import Floats
from dscan.messages.display import counted, listing
from dscan.results.arrow import to_numpy

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class HaplotypeBlocks(Table):
    name = "ld-blocks"

    def _findings(self) -> list[tuple[str, str]]:
        variants, kb = (sum(self._rows[name].to_pylist()) for name in ("NSNPS", "KB"))
        return [("Blocks", f"{len(self):,}, with {counted(variants, 'variant')} in {kb:,.1f} kb")]

    def _draw(self, ax: "Axes | None") -> "Figure":
        tracks = [("Variants in the block", self._rows["NSNPS"], "bars")]
        return self._along_genome(
            counted(len(self), "haplotype block"), ("CHR", "BP1", "BP2"), tracks, ax
        )


class Clumps(Table):
    name = "clump"

    def _findings(self) -> list[tuple[str, str]]:
        return [
            (
                "Clumps",
                f"{len(self):,}, from {counted(self._info['significant'], 'variant')} with p <= "
                f"{self._info['options']['p1']:g}",
            )
        ]

    def _draw(self, ax: "Axes | None") -> "Figure":
        in_order = type(self)(self._rows.sort_by("index"), self._info, ())
        tracks = [
            ("\N{MINUS SIGN}log₁₀ p of the lead", in_order._rows["neglog10_p"], "leads"),
            ("Variants in its clump", in_order._rows["TOTAL"], "bars"),
        ]
        return in_order._along_genome(counted(len(self), "clump"), ("CHR", "BP", "BP"), tracks, ax)


class WindowSummaries(Table):
    name = "ld-windows"

    def _findings(self) -> list[tuple[str, str]]:
        rows = [row for row in self._rows.to_pylist() if row["split"]]
        best = (
            [
                "{chrom}:{start}-{end}, omega {omega:.3g} at {split}".format(
                    **max(rows, key=lambda row: row["omega"])
                )
            ]
            if rows
            else []
        )
        return [("Windows", f"{len(self):,}"), *(("Highest", text) for text in best)]

    def _draw(self, ax: "Axes | None") -> "Figure":
        tracks = [("ω", self._rows["omega"], "dots"), ("ZnS", self._rows["zns"], "dots")]
        title = f"{counted(len(self), 'window')} of {self._info['options']['window_kb']:g} kb"
        return self._along_genome(title, ("chrom", "start", "end"), tracks, ax)


class Scores(Table):
    name = "ld-score"

    def _findings(self) -> list[tuple[str, str]]:
        names = self._rows.column_names[3:]
        more = f"; and {counted(len(names) - 1, 'more annotation')}" * (len(names) > 1)
        return [("Scores", f"mean {names[0]} {self._info['mean_score']:.4g}{more}")]

    def _draw(self, ax: "Axes | None") -> "Figure":
        from dscan.plots.figure import label

        tracks = [
            (label(name, 20), self._rows[name], "dots") for name in self._rows.column_names[3:7]
        ]
        return self._along_genome(
            f"LD scores of {counted(len(self), 'variant')}", ("CHR", "BP", "BP"), tracks, ax
        )


class Components(Table):
    name = "pca"

    @property
    def eigenvalues(self) -> Floats:
        return np.array(self._info["eigenvalues"])

    def _findings(self) -> list[tuple[str, str]]:
        values = listing([f"{value:.4g}" for value in self.eigenvalues], 10)
        return [("Pruned", f"to {counted(self._info['kept'], 'variant')}"), ("Eigenvalues", values)]

    def _draw(self, ax: "Axes | None") -> "Figure":
        from dscan.plots.components import draw_components

        vectors = [to_numpy(column.chunk(0)) for column in self._rows.columns[2:]]
        return draw_components(vectors, self.eigenvalues, self._info["kept"], ax)


class Pruned(Table):
    name = "prune"

    def _findings(self) -> list[tuple[str, str]]:
        return [("Kept", f"{self._info['kept']:,} of {counted(len(self), 'variant')}")]
