"""Curves of mean r2 by distance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dscan.arrays import Floats
from dscan.figures.drawing import style
from dscan.figures.drawing.axes import mark_bases

_COLOURS = 10
_DASHES = ("-", "--", ":", "-.")
_NAMES_IN_A_COLUMN = 20
_MOST_MARKED_POINTS = 50

MOST_NAMED_CURVES = _COLOURS * len(_DASHES)
"""Beyond that, two curves would look alike, and the legend would leave no room."""


class DecayLine(NamedTuple):
    """The curve of one group of samples."""

    name: str
    distances: Floats
    mean_r2: Floats


def draw_decay(
    curves: Sequence[DecayLine], reach: int, title: str, caption: Sequence[str], ax: Axes | None
) -> Figure:
    """Draw the curves from distance 0 to `reach`, with a legend of their names."""
    with style.styled():
        figure, axes = style.figure_and_axes(ax, style.WIDTH, 4.2)
        lines = []
        for number, curve in enumerate(curves):
            lines += axes.plot(
                curve.distances,
                curve.mean_r2,
                color=f"C{number % _COLOURS}",
                linestyle=_DASHES[number // _COLOURS % len(_DASHES)],
                linewidth=1,
                marker="." if len(curve.distances) <= _MOST_MARKED_POINTS else "",
            )
        names = [curve.name for curve in curves[:MOST_NAMED_CURVES]]
        (ax or figure).legend(
            lines[: len(names)],
            names,
            title="Group (samples)",
            loc="upper right" if ax else "outside right upper",
            ncols=-(-len(names) // _NAMES_IN_A_COLUMN),
        )
        axes.set(xlim=(0, reach), ylabel="Mean r², adjusted for sample size", title=title)
        # An adjusted mean may be negative.
        lowest = min(np.fmin.reduce(curve.mean_r2, initial=0) for curve in curves)
        axes.set_ylim(bottom=1.1 * lowest)
        style.hide_top_and_right_spines(axes)
        mark_bases(axes.xaxis, "Distance", reach)
        style.add_caption(figure, caption, ax)
    return figure
