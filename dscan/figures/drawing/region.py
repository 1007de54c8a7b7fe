"""A region's LD, with a cell for each pair of variants, under tracks of association and genes.

The variant at offset i lies at x = i. Its pair with a later one, j, lies below their midpoint, at
y = j - i. Sizes are in inches.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.transforms import Affine2D, Transform

from dscan.arrays import Floats, Ints
from dscan.figures.drawing import style
from dscan.figures.drawing.axes import mark_positions
from dscan.figures.drawing.heatmap import LD_COLOURS, top_of_scale
from dscan.figures.drawing.region_tracks import (
    INCHES_A_LETTER,
    AssociationTrack,
    arrange_genes,
    draw_association,
    draw_genes,
)
from dscan.figures.words import short_label
from dscan.tables.genes import Gene

_LEFT_MARGIN = 0.6
_RIGHT_MARGIN = 0.75
_TOP_MARGIN = 0.35
_BOTTOM_MARGIN = 0.5
_USUAL_WIDTH = style.WIDTH - _LEFT_MARGIN - _RIGHT_MARGIN
_LOWEST_HEATMAP = 1.6
# The share of the caller's axes that the tracks may take.
_SHARE_FOR_TRACKS = 0.65
# Up to so many variants have their names, their values in the cells, and lines to their positions.
_MOST_NAMED = 60
_MOST_WITH_VALUES = 25
_MOST_LINES = 150


@dataclass(frozen=True, kw_only=True)
class RegionHeatmap:
    """All that the picture of a region shows."""

    title: str
    caption: list[str]
    contig: str
    positions: Ints
    names: Sequence[str]
    cells: Floats
    """By [later, earlier]; NaN where there is no value."""
    variants_a_cell: int
    """Along each side of a cell."""
    are_means: bool
    depth: int
    """Pairs that are so many variants apart, or more, are cut off."""
    statistic: str
    blocks: Ints
    """[block, offset of its first or last variant]"""
    association: AssociationTrack | None
    genes: Sequence[Gene] | None

    @property
    def span(self) -> tuple[int, int]:
        """Return the positions at the left and right ends of the tracks."""
        return int(self.positions[0]) - 1, int(self.positions[-1]) + 1


class _TrackHeights(NamedTuple):
    """The height of each band above the heatmap, from the lowest up. An absent one has 0."""

    names: float
    lines: float
    position_axis: float
    genes: float
    association: float


def draw_region(region: RegionHeatmap, ax: Axes | None) -> Figure:
    """Draw the heatmap and, above it, the variants' names and positions and any tracks."""
    count = len(region.positions)
    width, room = (
        np.divide(ax.get_window_extent().size, ax.figure.dpi) if ax else (_USUAL_WIDTH, np.inf)
    )
    width_scale = width / _USUAL_WIDTH
    has_names = count <= _MOST_NAMED * width_scale
    names = [short_label(name, 16) for name in region.names] if has_names else []
    gene_rows = arrange_genes(region.genes or (), region.span, width)
    heights = _track_heights(region, names, len(gene_rows), room)
    tracks_height = sum(heights)
    if ax:
        heatmap_height = max(room - tracks_height, room / 5)
    else:
        heatmap_height = max(_USUAL_WIDTH / 2 * region.depth / count, _LOWEST_HEATMAP)
    # As shares of the axes' height: the top of the heatmap, and then that of each track.
    heatmap_top, names_top, lines_top, axis_top, genes_top, top = np.cumsum(
        [heatmap_height, *heights]
    ) / (heatmap_height + tracks_height)
    with style.styled():
        axes = ax or _new_axes(heatmap_height + tracks_height, region)
        axes.set_axis_off()
        axes.set(
            xlim=(-0.5, count - 0.5),
            ylim=(region.depth, -region.depth * tracks_height / heatmap_height),
            title=region.title,
        )
        cell_scale = min(width_scale, 2 * heatmap_height * count / region.depth / _USUAL_WIDTH)
        _draw_heatmap(axes, region, heatmap_top, cell_scale)
        if heights.names:
            _write_names(axes, names, fontsize=min(6.5, 330 * width_scale / count))
        _draw_lines_to_positions(_add_track(axes, names_top, lines_top, region.span), region)
        if region.genes is not None:
            draw_genes(_add_track(axes, axis_top, genes_top, region.span), gene_rows, region.span)
        if region.association:
            draw_association(_add_track(axes, genes_top, top, region.span), region.association)
        figure = style.figure_of(axes)
        style.add_caption(figure, region.caption, ax)
    return figure


def _track_heights(
    region: RegionHeatmap, names: list[str], gene_rows: int, room: float
) -> _TrackHeights:
    """Return the heights of the tracks, shrunk if need be to suit axes that are `room` high."""
    heights = _TrackHeights(
        names=INCHES_A_LETTER * max(map(len, names)) + 0.04 if names else 0,
        lines=0.3,
        position_axis=0.4,
        genes=0 if region.genes is None else 0.26 * max(gene_rows, 1) + 0.05,
        association=1.5 if region.association else 0,
    )
    # Words keep their size on the caller's axes, so the rest gives way first, and then the names.
    if sum(heights) > _SHARE_FOR_TRACKS * room:
        heights = heights._replace(lines=0.15, association=heights.association / 2)
    if sum(heights) > _SHARE_FOR_TRACKS * room:
        heights = heights._replace(names=0)
    return heights


def _new_axes(height: float, region: RegionHeatmap) -> Axes:
    """Return axes of this height in a new figure, with margins for the title and the caption."""
    caption_lines = len(style.wrap_caption(region.caption, style.WIDTH))
    bottom_margin = _BOTTOM_MARGIN + 0.14 * max(0, caption_lines - 3)
    figure_height = bottom_margin + height + _TOP_MARGIN + 0.15 * region.title.count("\n")
    figure = style.new_figure(style.WIDTH, figure_height, layout=None)
    left = _LEFT_MARGIN / style.WIDTH
    bottom = bottom_margin / figure_height
    return figure.add_axes((left, bottom, _USUAL_WIDTH / style.WIDTH, height / figure_height))


def _add_track(axes: Axes, bottom: float, top: float, span: tuple[int, int]) -> Axes:
    """Return new, blank axes of positions, which lie between two shares of the axes' height."""
    track = axes.inset_axes((0, bottom, 1, top - bottom), xlim=span)
    track.spines[:].set_visible(False)
    track.set(xticks=[], yticks=[], facecolor="none")
    return track


def _write_names(axes: Axes, names: list[str], fontsize: float) -> None:
    """Write each variant's name upright, above its column."""
    for offset, name in enumerate(names):
        axes.annotate(
            name,
            (offset, 0),
            (0, 2),
            textcoords="offset points",
            rotation=90,
            ha="center",
            va="bottom",
            fontsize=fontsize,
        )


def _draw_heatmap(axes: Axes, region: RegionHeatmap, top: float, cell_scale: float) -> None:
    """Draw the cells, the blocks and the colour scale, up to the share `top` of the axes' height.

    `cell_scale` is the size of a cell, relative to that in a figure of its own.
    """
    count = len(region.positions)
    # It takes (i, j) to ((i + j) / 2, j - i).
    turned = Affine2D.from_values(0.5, -1, 0.5, 1, 0, 0) + axes.transData
    highest = top_of_scale(region.cells, region.are_means)
    image = _colour_cells(axes, region, turned, highest)
    if count <= _MOST_NAMED:
        lines = [[(-0.5, at), (at, at), (at, count - 0.5)] for at in np.arange(count + 1) - 0.5]
        grid = LineCollection(lines, colors="white", linewidths=0.5, transform=turned)
        axes.add_collection(grid, autolim=False)
    if count <= _MOST_WITH_VALUES * cell_scale:
        _write_values(axes, region.cells, fontsize=min(8, 125 * cell_scale / count))
    _outline_blocks(axes, region, turned)
    scale_axes = axes.inset_axes((1.015, 0.05 * top, 0.02, 0.7 * top))
    axes.figure.colorbar(image, cax=scale_axes, ticks=np.linspace(0, highest, 3))
    scale_axes.set_title(region.statistic, fontsize=8)


def _colour_cells(
    axes: Axes, region: RegionHeatmap, turned: Transform, highest: float
) -> AxesImage:
    """Draw the cells as an image that is turned on its corner, and cut off at the depth."""
    edge = len(region.cells) * region.variants_a_cell - 0.5
    limits = {"xlim": axes.get_xlim(), "ylim": axes.get_ylim()}
    image = axes.imshow(
        region.cells,
        LD_COLOURS,
        vmin=0,
        vmax=highest,
        origin="lower",
        extent=(-0.5, edge, -0.5, edge),
        aspect="auto",
        interpolation="nearest",
        transform=turned,
    )
    axes.set(**limits)
    # Cells on the diagonal reach above the variants' line, and those of the last row beyond it.
    right = len(region.positions) - 0.5
    depth = region.depth
    (outline,) = axes.fill(
        [-0.5, right, right - depth / 2, depth / 2 - 0.5],
        [0, 0, depth, depth],
        color=style.SCANNED_GREY if region.variants_a_cell > 1 else "none",
        linewidth=0,
        zorder=-1,
    )
    image.set_clip_path(outline)
    return image


def _write_values(axes: Axes, cells: Floats, fontsize: float) -> None:
    """Write each cell's value in it, in hundredths."""
    for (later, earlier), value in np.ndenumerate(cells):
        if value >= 0:
            axes.text(
                (earlier + later) / 2,
                later - earlier,
                f"{100 * value:.0f}",
                ha="center",
                va="center",
                fontsize=fontsize,
                color="white" if value > 0.6 else "black",
            )


def _outline_blocks(axes: Axes, region: RegionHeatmap, turned: Transform) -> None:
    """Draw a triangle around each haplotype block that is wide enough to see."""
    count = len(region.positions)
    outlines = []
    for first, last in region.blocks.tolist():
        if last - first >= count / 250:
            left = first - 0.5
            right = last + 0.5
            outlines.append([(left, left), (left, right), (right, right), (left, left)])
    line_width = 1 if count <= 200 else 0.6
    lines = LineCollection(
        outlines, colors="black", linewidths=line_width, transform=turned, label="blocks"
    )
    axes.add_collection(lines, autolim=False)


def _draw_lines_to_positions(axes: Axes, region: RegionHeatmap) -> None:
    """Draw lines from the variants' columns up to their positions, on an axis of positions."""
    count = len(region.positions)
    left, right = region.span
    shown = np.unique(np.linspace(0, count - 1, min(count, _MOST_LINES)).round().astype(int))
    columns = left + (shown + 0.5) / count * (right - left)
    lines = [
        [(column, 0), (position, 0.8), (position, 1)]
        for column, position in zip(columns, region.positions[shown], strict=True)
    ]
    line_width = 0.5 if count <= _MOST_NAMED else 0.25
    axes.add_collection(LineCollection(lines, colors="0.45", linewidths=line_width))
    axes.set_ylim(0, 1)
    axes.spines["top"].set_visible(True)
    axes.xaxis.tick_top()
    axes.xaxis.set_label_position("top")
    mark_positions(axes.xaxis, region.contig, right)
