"""Tracks of values of variants, windows or blocks along the genome, one above the other."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dscan.arrays import Floats, Ints
from dscan.figures.drawing import style
from dscan.figures.drawing.axes import contig_borders, mark_genome
from dscan.figures.genome import GenomeAxis

Marks = Literal["dots", "leads", "bars"]
"""Leads are dots that stand out, and bars span their rows' starts and ends."""


class GenomeTrack(NamedTuple):
    """A value for each row of a table, and how to draw them."""

    label: str
    values: Floats
    marks: Marks


def draw_tracks(
    title: str,
    genome: GenomeAxis,
    starts: Ints,
    ends: Ints,
    tracks: Sequence[GenomeTrack],
    ax: Axes | None,
) -> Figure:
    """Draw tracks of rows that start and end at these coordinates. An `ax` gets only the first."""
    with style.styled():
        if ax:
            figure = style.figure_of(ax)
            panels = [ax]
        else:
            figure = style.new_figure(style.WIDTH, 1.2 + 1.6 * len(tracks))
            panels = list(figure.subplots(len(tracks), sharex=True, squeeze=False)[:, 0])
        for axes, track in zip(panels, tracks, strict=False):
            values = np.where(np.isfinite(track.values), track.values, np.nan)
            if track.marks == "bars":
                _draw_bars(axes, starts, ends, values, narrowest=len(genome) / 2000)
            else:
                colour = style.VERMILION if track.marks == "leads" else style.BLUE
                _draw_dots(axes, (starts + ends) / 2, values, colour)
            for border in contig_borders(genome):
                axes.axvline(border, color="0.85", linewidth=0.5, zorder=0)
            axes.set_ylabel(track.label)
            axes.margins(x=0.01)
            style.hide_top_and_right_spines(axes)
        panels[0].set_title(title)
        if genome.extents:
            mark_genome(panels[-1].xaxis, genome)
    return figure


def _draw_bars(axes: Axes, starts: Ints, ends: Ints, heights: Floats, narrowest: float) -> None:
    """Draw a bar from each start to its end. One too narrow to see is only a thin line."""
    is_image = len(heights) > style.MOST_VECTOR_MARKS
    axes.vlines((starts + ends) / 2, 0, heights, style.BLUE, linewidth=0.4, rasterized=is_image)
    is_wide = ends - starts > narrowest
    axes.bar(
        starts[is_wide],
        heights[is_wide],
        (ends - starts)[is_wide],
        color=style.BLUE,
        edgecolor="white",
        linewidth=0.2,
        align="edge",
    )


def _draw_dots(axes: Axes, x: Floats, y: Floats, colour: str) -> None:
    """Draw dots, which are the smaller the more there are."""
    area = min(max(6000 / max(len(y), 1), 0.6), 18)
    axes.scatter(x, y, area, colour, linewidths=0, rasterized=len(y) > style.MOST_VECTOR_MARKS)
