"""What the maps of both scans have in common."""

import os
from typing import Any

from matplotlib.axes import Axes

from dscan.plots.axes import borders, mark_genome
from dscan.plots.bins import Bins
from dscan.plots.coverage import shade
from dscan.plots.figure import label, unfinished
from dscan.plots.scene import Scene

MOST_BINS = 400
"""So few that a bin with one hit still covers a pixel of a notebook's picture."""

BORDER: dict[str, Any] = {"colors": "white", "linewidths": 0.6, "zorder": 0.5}


def title(scene: Scene, subject: str) -> str:
    if scene.region_pair is not None:
        subject += f", region pair {scene.region_pair}"
    return subject + unfinished(scene.info)


def frame_square(axes: Axes, scene: Scene, x: Bins, y: Bins) -> None:
    """Side a across, and side b up."""
    shade(axes, scene)
    for axis, genome, path in zip(
        (axes.xaxis, axes.yaxis), (scene.a, scene.b), scene.inputs, strict=True
    ):
        note = f"{label(os.path.basename(path))}: " if scene.has_two_inputs else ""
        mark_genome(axis, genome, note)
    axes.vlines(borders(scene.a), y.start, y.stop, **BORDER)
    axes.hlines(borders(scene.b), x.start, x.stop, **BORDER)
    axes.set(xlim=(x.start, x.stop), ylim=(y.start, y.stop))
    axes.set_box_aspect(1)
