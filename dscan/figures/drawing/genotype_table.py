"""The 3 x 3 table of one pair's genotypes: its cases and controls, or a trait's means."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from dscan.arrays import Array, Floats, Ints
from dscan.figures.drawing import style

_GROUP_NAMES = ("Cases", "Controls")
_GROUP_COLOURS = (style.VERMILION, style.BLUE)
_LINE_STYLES = ((style.BLUE, "o"), (style.GREEN, "s"), (style.VERMILION, "^"))


class GenotypeLabels(NamedTuple):
    """The words for one variant of the table."""

    variant: str
    genotypes: Sequence[str]
    """For 0, 1 and 2 copies of ALT."""


class TraitMeans(NamedTuple):
    """A quantitative trait in each cell. The arrays are by [genotype of a, genotype of b]."""

    trait: str
    counts: Floats
    means: Floats
    half_intervals: Floats


def draw_case_control_table(
    title: str, a: GenotypeLabels, b: GenotypeLabels, counts: Ints, ax: Axes | None
) -> Figure:
    """Draw bars for cases and controls in each cell, from counts by [group, a, b].

    The bars are shares of each group, so that unequal groups compare. Their labels are counts.
    """
    totals = counts.sum(axis=(1, 2))
    shares = counts / np.maximum(totals, 1)[:, None, None]
    with style.styled():
        figure, cells = _nine_cells(ax, has_second_title_line="\n" in title)
        for (row, column), axes in np.ndenumerate(cells):
            bars = axes.bar([0, 1], shares[:, row, column], 0.7, color=_GROUP_COLOURS)
            axes.bar_label(bars, [f"{count:,}" for count in counts[:, row, column]], padding=2)
            axes.set(xticks=[], xlim=(-0.7, 1.7), ylim=(0, 1.25 * shares.max()))
            is_last = column == 2
            axes.tick_params(left=False, labelleft=False, right=is_last, labelright=is_last)
            axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        for genotype in range(3):
            cells[genotype, 0].set_ylabel(a.genotypes[genotype])
            cells[0, genotype].set_xlabel(b.genotypes[genotype])
            cells[0, genotype].xaxis.set_label_position("top")
        cells[0, 1].set_title(b.variant, loc="center", fontsize=9)
        _write_beside(cells[1, 0], a.variant, edge=0, points=-26, fontsize=9)
        scale_title = "Share of the cases or of the controls"
        _write_beside(cells[1, 2], scale_title, edge=1, points=36, fontsize=8)
        names = [f"{name} ({total:,})" for name, total in zip(_GROUP_NAMES, totals, strict=True)]
        (ax or figure).legend(list(bars), names, loc="lower center", ncols=2)
        _add_title(figure, ax, title)
    return figure


def _nine_cells(ax: Axes | None, has_second_title_line: bool) -> tuple[Figure, Array]:
    """Return the figure and a 3 x 3 array of axes, within the caller's `ax` if there is one."""
    if ax:
        ax.set_axis_off()
        cells = [
            ax.inset_axes((0.12 + 0.25 * column, 0.6 - 0.25 * row, 0.235, 0.235))
            for row, column in np.ndindex(3, 3)
        ]
        return style.figure_of(ax), np.array(cells).reshape(3, 3)
    # The titles of the middle row and column are longer than their cells, so that an automatic
    # layout would push the cells apart.
    figure = style.new_figure(5.0, 5.0, layout=None)
    top = 0.82 if has_second_title_line else 0.85
    figure.subplots_adjust(0.11, 0.08, 0.86, top, wspace=0.07, hspace=0.07)
    return figure, figure.subplots(3, 3, sharex=True, sharey=True, squeeze=False)


def draw_trait_means(
    title: str,
    caption: Sequence[str],
    a: GenotypeLabels,
    b: GenotypeLabels,
    table: TraitMeans,
    ax: Axes | None,
) -> Figure:
    """Draw the trait's means by the genotype of b, with a line for each genotype of a.

    The lines are parallel if the variants do not interact.
    """
    with style.styled():
        figure, axes = style.figure_and_axes(ax, 5.0, 4.2)
        for genotype, (colour, marker) in enumerate(_LINE_STYLES):
            # The three lines are set a little apart, so that their intervals do not meet.
            x = np.arange(3) + 0.2 * (genotype - 1)
            axes.errorbar(
                x,
                table.means[genotype],
                table.half_intervals[genotype],
                color=colour,
                marker=marker,
                linewidth=1,
                label=a.genotypes[genotype],
            )
            for at, count in zip(x, table.counts[genotype], strict=True):
                axes.text(
                    at,
                    0.02,
                    f"{count:,.0f}",
                    transform=axes.get_xaxis_transform(),
                    ha="center",
                    color=colour,
                    fontsize=7,
                    rotation=90 if table.counts.max() >= 10_000 else 0,
                )
        axes.margins(y=0.2)
        axes.set_xticks(range(3), b.genotypes)
        axes.set(xlabel=b.variant, ylabel=f"Mean {table.trait}", xlim=(-0.5, 2.5))
        style.hide_top_and_right_spines(axes)
        axes.legend(title=a.variant, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
        _add_title(figure, ax, title, pad=36)
        style.add_caption(figure, caption, ax)
    return figure


def _add_title(figure: Figure, ax: Axes | None, title: str, pad: float = 0) -> None:
    """Put a title on the caller's axes, `pad` points above them, or else on the figure."""
    if ax:
        ax.set_title(title, pad=pad)
    else:
        figure.suptitle(title, x=0.01, ha="left", fontsize=10)


def _write_beside(axes: Axes, text: str, edge: int, points: int, fontsize: int) -> None:
    """Write upright text so many points to the right of the axes' left (0) or right (1) edge."""
    axes.annotate(
        text,
        (edge, 0.5),
        (points, 0),
        xycoords="axes fraction",
        textcoords="offset points",
        rotation=90,
        ha="center",
        va="center",
        fontsize=fontsize,
    )
