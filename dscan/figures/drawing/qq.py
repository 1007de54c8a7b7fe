"""The QQ plot: the pairs' p-values against those that chance would give."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from dscan.arrays import Floats
from dscan.figures.drawing import style
from dscan.figures.words import LOG_P


@dataclass(frozen=True, kw_only=True)
class QqPlot:
    """All that a QQ plot shows. Points are [expected or observed, point], as -log10 p."""

    title: str
    caption: Sequence[str]
    sampled_points: Floats
    tail_points: Floats
    pairs: int
    """How many pairs the points stand for."""
    inflation: float | None


def draw_qq(plot: QqPlot, ax: Axes | None) -> Figure:
    """Draw the points over the diagonal and the band in which 95% of null pairs would lie."""
    with style.styled():
        figure, axes = style.figure_and_axes(ax, 4.4, 4.6)
        _draw_null_band(axes, plot.pairs)
        _add_points(axes, plot.sampled_points, style.BLUE, "A sample of the pairs")
        _add_points(axes, plot.tail_points, style.VERMILION, "The result's rows")
        axes.set(
            xlabel=f"Expected {LOG_P}", ylabel=f"Observed {LOG_P}", title=plot.title, xlim=0, ylim=0
        )
        highest_expected = -np.log10(0.5 / plot.pairs)
        if axes.get_ylim()[1] > 5 * highest_expected:
            _use_log_scale_above_ten(axes)
        style.hide_top_and_right_spines(axes)
        inflation = None if plot.inflation is None else f"λ = {plot.inflation:.2f}"
        axes.legend(loc="best", title=inflation, alignment="left")
        style.add_caption(figure, plot.caption, ax)
    return figure


def _draw_null_band(axes: Axes, pairs: int) -> None:
    """Draw the diagonal, and the 95% interval of each order statistic of uniform p-values."""
    from scipy.special import betaincinv

    ranks = np.geomspace(1, pairs, 200)
    expected = -np.log10((ranks - 0.5) / pairs)
    upper, lower = (-np.log10(betaincinv(ranks, pairs + 1 - ranks, q)) for q in (0.025, 0.975))
    label = "95% of independent null pairs"
    axes.fill_between(expected, upper, lower, color="0.88", linewidth=0, label=label)
    axes.plot(expected, expected, color="0.3", linewidth=0.6)


def _add_points(axes: Axes, points: Floats, colour: str, name: str) -> None:
    """Add points under a name in the legend, if there are any."""
    if points.size:
        is_image = points.shape[1] > style.MOST_VECTOR_MARKS
        axes.scatter(points[0], points[1], 7, colour, linewidths=0, label=name, rasterized=is_image)


def _use_log_scale_above_ten(axes: Axes) -> None:
    """Make the y axis logarithmic above 10, so that a few very low p leave room for the rest."""
    axes.set_yscale("symlog", linthresh=10, linscale=2)
    high_ticks = [step * 10**power for power in range(1, 6) for step in (1, 2, 5)]
    axes.yaxis.set_major_locator(FixedLocator([*range(0, 10, 2), *high_ticks]))
    axes.yaxis.set_major_formatter("{x:g}")
