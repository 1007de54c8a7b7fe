"""Epistasis hits: as arcs along the genome, or as dots on a map of genome against genome."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm, Normalize
from matplotlib.figure import Figure

from dscan.figures.bins import BinnedValues
from dscan.figures.drawing import style
from dscan.figures.drawing.axes import mark_genome
from dscan.figures.drawing.leads import (
    NamedLead,
    list_leads_below,
    list_leads_inside,
    number_points,
)
from dscan.figures.drawing.map_frame import MapFrame, draw_square_frame, say_no_hits
from dscan.figures.genome import GenomeAxis
from dscan.figures.words import LOG_P

_MOST_ARCS_DRAWN = 5000
# Areas in square points: of a dot that is easy to find, of one that fills a bin, and of all dots.
_LARGEST_DOT = 30.0
_SMALLEST_DOT = 1.0
_ALL_DOTS = 10_000.0
_INCHES_A_LINE = 0.15
_GREYS = LinearSegmentedColormap.from_list("greys", ["0.8", "0"])


class FilledBins:
    """The centres `a` and `b` and the -log10 p of the bins that hold a pair, with the best last."""

    def __init__(self, bins: BinnedValues) -> None:
        self.x, self.y, values = bins
        up, across = np.nonzero(values >= 0)
        order = np.argsort(values[up, across], kind="stable")
        self.a = self.x.edges[across[order]] + self.x.width / 2
        self.b = self.y.edges[up[order]] + self.y.width / 2
        self.neglog10_p = values[up[order], across[order]]

    def __len__(self) -> int:
        return len(self.neglog10_p)


@dataclass(frozen=True, kw_only=True)
class HitMap:
    """All that a picture of an epistasis scan's hits shows."""

    title: str
    caption: Sequence[str]
    frame: MapFrame
    significant: FilledBins
    others: FilledBins
    """The bins that hold only pairs that are not significant."""
    leads: Sequence[NamedLead]
    bonferroni_limit: float
    """As -log10 p."""
    is_limit_shown: bool
    """Whether the arcs get a line at that limit, because it is what decides significance."""


def draw_arcs(hit_map: HitMap, ax: Axes | None) -> Figure:
    """Draw an arc between the two variants of each bin, as high as its -log10 p.

    The frame's two sides must be one axis.
    """
    genome = hit_map.frame.a
    leads = hit_map.leads
    limit = hit_map.bonferroni_limit if hit_map.is_limit_shown else None
    highest = [bins.neglog10_p[-1] for bins in (hit_map.significant, hit_map.others) if bins]
    top = 1.15 * max([limit or 1.0, *highest])
    lines_of_leads = -(-len(leads) // 2)
    with style.styled():
        figure, axes = style.figure_and_axes(ax, style.WIDTH, 3.2 + _INCHES_A_LINE * lines_of_leads)
        _add_arcs(axes, hit_map.significant, style.VERMILION, line_width=1.6, zorder=3)
        _add_arcs(axes, hit_map.others, "0.65", line_width=0.6, zorder=2)
        _draw_contig_bars(axes, genome, height=0.05 * top)
        if limit:
            axes.axhline(limit, color="0.3", linewidth=0.6, linestyle=":")
        margin = 0.01 * len(genome)
        axes.set(
            xlim=(genome.start - margin, genome.stop + margin + 1),
            ylim=(-0.05 * top, top),
            ylabel=LOG_P,
        )
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.spines["left"].set_bounds(0, top)
        mark_genome(axes.xaxis, genome)
        number_points(axes, np.array([((lead.a + lead.b) / 2, lead.neglog10_p) for lead in leads]))
        list_leads_below(axes, leads, columns=2)
        _add_title_and_caption(figure, axes, hit_map, ax)
    return figure


def _add_arcs(axes: Axes, bins: FilledBins, colour: str, line_width: float, zorder: int) -> None:
    """Add an arc for each of the best bins. The more there are, the thinner and paler they are."""
    a, b, heights = (
        column[-_MOST_ARCS_DRAWN:, None] for column in (bins.a, bins.b, bins.neglog10_p)
    )
    angles = np.linspace(0, np.pi, 61)
    arcs = np.stack([(a + b) / 2 - (b - a) / 2 * np.cos(angles), heights * np.sin(angles)], axis=2)
    weight = min(1, (20 / max(len(arcs), 1)) ** 0.4)
    axes.add_collection(
        LineCollection(
            list(arcs),
            colors=colour,
            linewidths=line_width * max(weight, 0.3),
            alpha=max(weight, 0.25),
            zorder=zorder,
            rasterized=len(arcs) > 1000,
        )
    )


def _draw_contig_bars(axes: Axes, genome: GenomeAxis, height: float) -> None:
    """Draw a bar for each contig just below zero, dark and light in turn."""
    for number, contig in enumerate(genome.extents):
        start, stop = genome.span(contig)
        colour = "0.75" if number % 2 else "0.35"
        axes.broken_barh([(start, stop - start)], (-height, height), color=colour, linewidth=0)


def draw_dot_map(hit_map: HitMap, ax: Axes | None) -> Figure:
    """Draw a dot for each bin, with side a across and side b up, coloured by its -log10 p."""
    frame = hit_map.frame
    significant = hit_map.significant
    others = hit_map.others
    leads = hit_map.leads
    lines_below = 0 if frame.is_triangle else len(leads)
    with style.styled():
        figure, axes = style.figure_and_axes(ax, 5.6, 5.4 + _INCHES_A_LINE * lines_below)
        draw_square_frame(axes, frame, significant.x, significant.y)
        if others and significant:
            _add_dots(axes, others, 1 / 3, color="0.6", linewidths=0, zorder=2)
        elif others:
            dots = _add_dots(
                axes, others, 1, c=others.neglog10_p, cmap=_GREYS, linewidths=0, zorder=2
            )
            _add_colour_scale(axes, dots)
        if significant:
            dots = _add_significant_dots(axes, significant, hit_map.bonferroni_limit)
            _add_colour_scale(axes, dots)
        number_points(axes, np.array([(lead.a, lead.b) for lead in leads]))
        if frame.is_triangle:
            list_leads_inside(axes, leads)
        else:
            list_leads_below(axes, leads, columns=1)
        _add_title_and_caption(figure, axes, hit_map, ax)
    return figure


def _add_dots(axes: Axes, bins: FilledBins, scale: float, **look: Any) -> PathCollection:
    """Add a dot for each bin. The more there are, the smaller they are; `scale` shrinks all."""
    area = min(max(_ALL_DOTS * scale / len(bins), _SMALLEST_DOT), _LARGEST_DOT * scale)
    is_image = len(bins) > style.MOST_VECTOR_MARKS
    return axes.scatter(bins.a, bins.b, area, clip_on=False, rasterized=is_image, **look)


def _add_significant_dots(axes: Axes, bins: FilledBins, limit: float) -> PathCollection:
    """Add coloured dots, on a scale that starts no higher than the `limit` of significance."""
    lowest = min(bins.neglog10_p[0], limit)
    highest = bins.neglog10_p[-1]
    # On a linear scale, a few very low p would leave all others one colour.
    scale_class = LogNorm if lowest > 0 and highest > 10 * lowest else Normalize
    are_full_size = len(bins) * _LARGEST_DOT <= _ALL_DOTS
    return _add_dots(
        axes,
        bins,
        1,
        c=bins.neglog10_p,
        cmap="viridis_r",
        norm=scale_class(lowest, max(highest, lowest + 1)),
        edgecolors="0.15",
        linewidths=0.3 if are_full_size else 0,
        zorder=3,
    )


def _add_colour_scale(axes: Axes, dots: PathCollection) -> None:
    """Add the scale of the dots' colours to the right of the map."""
    scale_axes = axes.inset_axes((1.04, 0.15, 0.03, 0.7))
    axes.figure.colorbar(dots, cax=scale_axes, format="%g", label=f"Highest {LOG_P} in bin")


def _add_title_and_caption(figure: Figure, axes: Axes, hit_map: HitMap, ax: Axes | None) -> None:
    """Add the title and the caption, and say so if there is no hit."""
    axes.set_title(hit_map.title)
    if not hit_map.significant and not hit_map.others:
        say_no_hits(axes)
    style.add_caption(figure, hit_map.caption, ax)
