"""The pictures of the tables that the LD tools, `pca` and `ld-decay` return."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from dscan.analyses.decay.result import DecayCurve, DecayGroup
from dscan.analyses.tool_tables import PcaSummary, component_names
from dscan.arrow import to_numpy
from dscan.figures.drawing.components import draw_components
from dscan.figures.drawing.decay import MOST_NAMED_CURVES, DecayLine, draw_decay
from dscan.figures.drawing.genome_tracks import GenomeTrack, Marks, draw_tracks
from dscan.figures.genome import AxisExtent, BatchSide, GenomeAxis
from dscan.figures.words import LOG_P, format_distance, short_label
from dscan.messages.display import counted
from dscan.options import WindowOptions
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
        _track(f"{LOG_P} of the lead", rows["neglog10_p"], "leads"),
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
    tracks = [_track(short_label(name, 20), rows[name], "dots") for name in annotations]
    title = f"LD scores of {counted(len(rows), 'variant')}"
    return _plot_along_genome(title, rows.select(["CHR", "BP", "BP"]), tracks, ax)


def plot_components(rows: pa.Table, info: AnalysisInfo[PcaSummary], ax: "Axes | None") -> "Figure":
    """Draw the samples on their first principal components."""
    vectors = [to_numpy(rows[name].chunk(0)) for name in component_names(rows)]
    return draw_components(vectors, np.array(info.study.eigenvalues), info.study.kept, ax)


def plot_decay(groups: dict[str, DecayGroup], ax: "Axes | None") -> "Figure":
    """Draw mean r2 against distance, with a curve for each group of samples."""
    lines = []
    reach = bin_width = 1
    for name, group in groups.items():
        curve = (group.bins or DecayCurve()).to_arrays()
        starts = curve["distance_from"]
        ends = curve["distance_to"]
        legend = f"{short_label(name, 20)} ({group.samples:,})"
        lines.append(DecayLine(legend, (starts + ends) / 2, curve["mean_r2_adjusted"]))
        reach = int(ends.max(initial=reach))
        bin_width = int((ends - starts).max(initial=bin_width))
    caption = [
        f"Each point is the mean of the pairs in a bin of {format_distance(bin_width)}, less the "
        "r² that chance alone gives a group of that size."
    ]
    if len(lines) > MOST_NAMED_CURVES:
        caption.append(f"The legend names the first {MOST_NAMED_CURVES} of {len(lines):,} groups.")
    # All groups have the same method.
    method = next(iter(groups.values())).method
    return draw_decay(lines, reach, f"LD decay ({method})", caption, ax)


def _track(label: str, column: pa.ChunkedArray, marks: Marks) -> GenomeTrack:
    """Return a track that shows a column of the table."""
    return GenomeTrack(label, np.asarray(column, float), marks)


def _plot_along_genome(
    title: str, spans: pa.Table, tracks: list[GenomeTrack], ax: "Axes | None"
) -> "Figure":
    """Draw tracks along the genome. The columns of `spans` are each row's contig, start and end."""
    contigs = spans.column(0).to_pylist()
    starts = np.asarray(spans.column(1))
    ends = np.asarray(spans.column(2))
    code_of = {name: code for code, name in enumerate(dict.fromkeys(contigs))}
    codes = np.array([code_of[name] for name in contigs], np.int32)
    genome = GenomeAxis(
        AxisExtent(name, int(starts[codes == code].min()), int(ends[codes == code].max()))
        for name, code in code_of.items()
    )
    left, _ = genome.locate(BatchSide(list(code_of), codes, starts, starts))
    return draw_tracks(title, genome, left, left + ends - starts, tracks, ax)
