"""The pictures of the tables that the LD tools, `pca` and `ld-decay` return."""

from typing import TYPE_CHECKING, Literal

import numpy as np
import pyarrow as pa

from dscan.analyses.decay.result import DecayCurve, DecayGroup
from dscan.analyses.tool_tables import PcaSummary
from dscan.messages.display import counted
from dscan.options import WindowOptions
from dscan.plots.components import draw_components
from dscan.plots.decay import draw_decay
from dscan.plots.figure import label
from dscan.plots.tracks import Track, draw_tracks
from dscan.results.arrow import to_numpy
from dscan.results.records import AnalysisInfo, StudySummary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_SCORE_TRACKS = 4


def plot_blocks(rows: pa.Table, info: AnalysisInfo[StudySummary], ax: "Axes | None") -> "Figure":
    """Draw each haplotype block along the genome, as high as its number of variants."""
    tracks = [_track("Variants in the block", rows["NSNPS"], "bars")]
    title = counted(len(rows), "haplotype block")
    return _plot_along_genome(title, rows.select(["CHR", "BP1", "BP2"]), tracks, ax)


def plot_clumps(rows: pa.Table, info: AnalysisInfo[StudySummary], ax: "Axes | None") -> "Figure":
    """Draw the p of each clump's lead and the size of the clump along the genome."""
    rows = rows.sort_by("index")
    tracks = [
        _track("\N{MINUS SIGN}log₁₀ p of the lead", rows["neglog10_p"], "leads"),
        _track("Variants in its clump", rows["TOTAL"], "bars"),
    ]
    title = counted(len(rows), "clump")
    return _plot_along_genome(title, rows.select(["CHR", "BP", "BP"]), tracks, ax)


def plot_windows(rows: pa.Table, info: AnalysisInfo[StudySummary], ax: "Axes | None") -> "Figure":
    """Draw the omega and the ZnS of each window along the genome."""
    tracks = [_track("ω", rows["omega"], "dots"), _track("ZnS", rows["zns"], "dots")]
    window_kb = info.provenance.options_as(WindowOptions).window_kb
    title = f"{counted(len(rows), 'window')} of {window_kb:g} kb"
    return _plot_along_genome(title, rows.select(["chrom", "start", "end"]), tracks, ax)


def plot_scores(rows: pa.Table, info: AnalysisInfo[StudySummary], ax: "Axes | None") -> "Figure":
    """Draw the variants' LD scores along the genome, for the first few annotations."""
    annotations = rows.column_names[3:][:_MOST_SCORE_TRACKS]
    tracks = [_track(label(name, 20), rows[name], "dots") for name in annotations]
    title = f"LD scores of {counted(len(rows), 'variant')}"
    return _plot_along_genome(title, rows.select(["CHR", "BP", "BP"]), tracks, ax)


def plot_components(rows: pa.Table, info: AnalysisInfo[PcaSummary], ax: "Axes | None") -> "Figure":
    """Draw the samples on their first principal components."""
    vectors = [to_numpy(column.chunk(0)) for column in rows.columns[2:]]
    return draw_components(vectors, np.array(info.study.eigenvalues), info.study.kept, ax)


def plot_decay(groups: dict[str, DecayGroup], ax: "Axes | None") -> "Figure":
    """Draw mean r2 against distance, with a curve for each group of samples."""
    curves = [
        (name, group.samples, (group.bins or DecayCurve()).to_arrays())
        for name, group in groups.items()
    ]
    # All groups have the same method.
    return draw_decay(curves, next(iter(groups.values())).method, ax)


def _track(name: str, column: pa.ChunkedArray, style: Literal["dots", "bars", "leads"]) -> Track:
    """Return a track that shows a column of the table."""
    return Track(name, np.asarray(column, float), style)


def _plot_along_genome(
    title: str, spans: pa.Table, tracks: list[Track], ax: "Axes | None"
) -> "Figure":
    """Draw tracks along the genome. The columns of `spans` are each row's contig, start and end."""
    contigs, starts, ends = spans.columns
    return draw_tracks(title, contigs.to_pylist(), np.asarray(starts), np.asarray(ends), tracks, ax)
