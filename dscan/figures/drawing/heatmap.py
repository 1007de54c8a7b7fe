"""LD in bins of position: a triangle for one set of variants, and a rectangle for two."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, QuadMesh
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from dscan.arrays import Floats
from dscan.figures.bins import BinnedValues
from dscan.figures.drawing import style
from dscan.figures.drawing.axes import contig_borders, mark_bases, mark_genome
from dscan.figures.drawing.map_frame import (
    BORDER_STYLE,
    MapFrame,
    draw_square_frame,
    say_no_hits,
    shade_scanned,
)

LD_COLOURS = ListedColormap(colormaps["YlOrRd"](np.linspace(0.12, 1, 256)))


@dataclass(frozen=True, kw_only=True)
class LdMap:
    """All that a heatmap of LD in bins of position shows."""

    title: str
    caption: Sequence[str]
    frame: MapFrame
    bins: BinnedValues
    is_by_distance: bool
    """Whether the bins are of the pairs' midpoint and distance, and not of a and b."""
    reach: int | None
    """If the scan had a window: the distance in bases that no pair exceeds."""
    scale_title: str
    are_means: bool
    lowest_shown: float
    """The colour scale is grey below this, since weaker pairs are not drawn."""


def draw_ld_map(ld_map: LdMap, ax: Axes | None) -> Figure:
    """Draw the heatmap with its colour scale and its caption."""
    bins = ld_map.bins
    with style.styled():
        if ld_map.frame.is_triangle:
            figure, axes = style.figure_and_axes(ax, style.WIDTH, 4.2)
            mesh = _draw_triangle(axes, ld_map)
        else:
            figure, axes = style.figure_and_axes(ax, 5.6, 5.4)
            mesh = _colour_bins(axes, _bin_corners(bins), bins)
            draw_square_frame(axes, ld_map.frame, bins.x, bins.y)
        mesh.set_clim(0, top_of_scale(bins.values, ld_map.are_means))
        if np.isnan(bins.values).all():
            say_no_hits(axes)
        axes.set_title(ld_map.title)
        scale = figure.colorbar(mesh, cax=axes.inset_axes((1.03, 0.15, 0.025, 0.7)))
        scale.set_label(ld_map.scale_title)
        if ld_map.lowest_shown:
            top = min(ld_map.lowest_shown, 0.99)
            scale.ax.axhspan(0, top, color=style.SCANNED_GREY, linewidth=0)
        style.add_caption(figure, ld_map.caption, ax)
    return figure


def top_of_scale(values: Floats, are_means: bool) -> float:
    """Return the top of the colour scale: 1, or for means a round number above the highest."""
    if not are_means:
        return 1.0
    # Means of many pairs are too low to see on a scale that ends at 1.
    highest = values.max(initial=0, where=values >= 0)
    return next((top for top in (0.01, 0.02, 0.05, 0.1, 0.2, 0.5) if highest <= top), 1.0)


def _draw_triangle(axes: Axes, ld_map: LdMap) -> QuadMesh:
    """Draw each pair below the midpoint of its variants, as far down as they are apart."""
    genome = ld_map.frame.a
    x, y, _ = bins = ld_map.bins
    if ld_map.is_by_distance:
        mesh = _colour_bins(axes, _bin_corners(bins), bins)
        depth = y.stop
    else:
        mesh = _colour_bins(axes, _to_midpoint_and_distance(_bin_corners(bins)), bins)
        depth = x.stop - x.start
        if ld_map.reach is not None:
            depth = min(depth, ld_map.reach + x.width)
    shade_scanned(axes, ld_map.frame, _to_midpoint_and_distance)
    axes.xaxis.tick_top()
    axes.xaxis.set_label_position("top")
    mark_genome(axes.xaxis, genome)
    axes.spines[["right", "bottom"]].set_visible(False)
    if ld_map.reach is not None or len(genome.extents) == 1:
        mark_bases(axes.yaxis, "Distance between variants", depth)
    else:
        # Between contigs there is no distance.
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
        lines = [
            _to_midpoint_and_distance(np.array([(genome.start, at), (at, at), (at, genome.stop)]))
            for at in contig_borders(genome)
        ]
        axes.add_collection(LineCollection(lines, **BORDER_STYLE))
    axes.set(xlim=(x.start, x.stop), ylim=(depth, 0))
    return mesh


def _bin_corners(bins: BinnedValues) -> Floats:
    """Return the coordinates of the bins' corners, as [y, x, coordinate]."""
    return np.stack(np.meshgrid(bins.x.edges, bins.y.edges), axis=-1).astype(np.float64)


def _to_midpoint_and_distance(points: Floats) -> Floats:
    """Convert points from (a, b) to ((a + b) / 2, b - a)."""
    a = points[..., 0]
    b = points[..., 1]
    return np.stack([(a + b) / 2, b - a], axis=-1)


def _colour_bins(axes: Axes, corners: Floats, bins: BinnedValues) -> QuadMesh:
    """Fill each bin, between its corners, with the colour of its value."""
    x = corners[..., 0]
    y = corners[..., 1]
    # It is an image even in a PDF, which would otherwise hold a shape for each bin.
    return axes.pcolormesh(x, y, bins.values, cmap=LD_COLOURS, vmin=0, vmax=1, rasterized=True)
