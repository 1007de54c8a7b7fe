"""What the maps of LD and of epistasis have in common: their axes, and what was scanned."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from dscan.arrays import Floats
from dscan.figures.bins import AxisBins
from dscan.figures.drawing.axes import contig_borders, mark_genome
from dscan.figures.drawing.style import SCANNED_GREY
from dscan.figures.genome import GenomeAxis
from dscan.figures.words import short_label

BORDER_STYLE: dict[str, Any] = {"colors": "white", "linewidths": 0.6, "zorder": 0.5}
"""For the lines between contigs."""


@dataclass(frozen=True, kw_only=True)
class MapFrame:
    """The two axes of a map of pairs, and which part of it the scan covered."""

    a: GenomeAxis
    b: GenomeAxis
    """The same object as `a` if the scan paired one set of variants with itself."""
    inputs: tuple[str, str]
    """The paths that the two sides come from."""
    window_bases: float | None = None
    """If set, only pairs on one contig and at most so far apart were tested. It may be infinite."""
    min_bases: float = 0
    """Pairs on one contig that are closer than this were not tested."""

    @property
    def is_triangle(self) -> bool:
        """Tell whether both sides are the same variants, so that half the map is enough."""
        return self.a is self.b

    @property
    def has_two_inputs(self) -> bool:
        """Tell whether the two sides come from different inputs."""
        return self.inputs[0] != self.inputs[1]


def draw_square_frame(axes: Axes, frame: MapFrame, x: AxisBins, y: AxisBins) -> None:
    """Shade and mark a square map, with side a across and side b up."""
    shade_scanned(axes, frame)
    for axis, genome, path in zip(
        (axes.xaxis, axes.yaxis), (frame.a, frame.b), frame.inputs, strict=True
    ):
        prefix = f"{short_label(os.path.basename(path))}: " if frame.has_two_inputs else ""
        mark_genome(axis, genome, prefix)
    axes.vlines(contig_borders(frame.a), y.start, y.stop, **BORDER_STYLE)
    axes.hlines(contig_borders(frame.b), x.start, x.stop, **BORDER_STYLE)
    axes.set(xlim=(x.start, x.stop), ylim=(y.start, y.stop))
    axes.set_box_aspect(1)


def say_no_hits(axes: Axes) -> None:
    """Write "No hits" across an empty map."""
    axes.text(0.5, 0.6, "No hits", transform=axes.transAxes, ha="center", fontsize=11, color="0.3")


def shade_scanned(
    axes: Axes, frame: MapFrame, project: Callable[[Floats], Floats] = np.asarray
) -> None:
    """Shade the pairs that may have been tested. `project` takes rows of (a, b) to the axes."""
    if frame.window_bases is None:
        tested = [_rectangle((frame.a.start, frame.a.stop), (frame.b.start, frame.b.stop))]
    else:
        tested = _outlines_within(frame, frame.window_bases)
    if frame.is_triangle:
        tested = [_clip_by_diagonal(outline, -1, 0) for outline in tested]
    too_close = _outlines_within(frame, frame.min_bases) if frame.min_bases else []
    for outlines, colour in ((tested, SCANNED_GREY), (too_close, "white")):
        projected = [project(outline) for outline in outlines if len(outline)]
        polygons = PolyCollection(projected, facecolors=colour, linewidths=0, zorder=0)
        axes.add_collection(polygons, autolim=False)


def _outlines_within(frame: MapFrame, distance: float) -> list[Floats]:
    """Return, for each contig on both axes, the outline of its pairs at most `distance` apart."""
    outlines = []
    for contig in sorted(frame.a.extents.keys() & frame.b.extents.keys()):
        shift = frame.b.shifts[contig] - frame.a.shifts[contig]
        outline = _rectangle(frame.a.span(contig), frame.b.span(contig))
        outline = _clip_by_diagonal(outline, 1, distance + shift)
        outlines.append(_clip_by_diagonal(outline, -1, distance - shift))
    return outlines


def _rectangle(a: tuple[int, int], b: tuple[int, int]) -> Floats:
    """Return the four corners of the rectangle that spans a range of a and a range of b."""
    return np.array([(a[0], b[0]), (a[1], b[0]), (a[1], b[1]), (a[0], b[1])], np.float64)


def _clip_by_diagonal(polygon: Floats, sign: int, limit: float) -> Floats:
    """Return the part of a convex polygon in which `sign * (b - a) <= limit`."""
    excess = sign * (polygon[:, 1] - polygon[:, 0]) - limit
    corners = []
    for corner in range(len(polygon)):
        previous = corner - 1
        if (excess[previous] > 0) != (excess[corner] > 0):
            share = excess[previous] / (excess[previous] - excess[corner])
            corners.append(polygon[previous] + share * (polygon[corner] - polygon[previous]))
        if excess[corner] <= 0:
            corners.append(polygon[corner])
    return np.array(corners, np.float64).reshape(-1, 2)
