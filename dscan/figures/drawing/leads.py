"""Numbering the best pairs in a picture, and listing them by name."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from dscan.arrays import Floats
from dscan.figures.words import format_p

# How far apart two numbers must be, as a share of the axes.
_CLEARANCE = 0.045


class NamedLead(NamedTuple):
    """A pair that the picture names. `a` and `b` are its coordinates on the genome's axes."""

    a: int
    b: int
    name_a: str
    name_b: str
    neglog10_p: float


def number_points(axes: Axes, points: Floats) -> None:
    """Write a number beside each point, from 1, at the nearest spot that is free."""
    # All coordinates below are shares of the axes.
    anchors = axes.transLimits.transform(points.reshape(-1, 2))
    taken = list(anchors)
    angles = np.radians([90, 50, 130, 10, 170, -30, 210, -90])
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    steps = np.concatenate([ring * _CLEARANCE * directions for ring in (1.05, 2.1, 3.2, 4.3)])
    for number, anchor in enumerate(anchors, 1):
        spots = anchor + steps
        is_inside = (np.abs(spots - 0.5) < 0.48).all(axis=1)
        is_clear = np.linalg.norm(spots[:, None] - taken, axis=2).min(axis=1) >= _CLEARANCE
        spot = spots[(is_inside & is_clear).argmax()]
        taken.append(spot)
        axes.annotate(
            str(number),
            tuple(anchor),
            tuple(spot),
            axes.transAxes,
            ha="center",
            va="center",
            fontsize=6.5,
            arrowprops={"arrowstyle": "-", "linewidth": 0.4, "shrinkA": 0, "shrinkB": 2},
            bbox={"boxstyle": "circle,pad=0.15", "facecolor": "white", "linewidth": 0.4},
            zorder=5,
        )


def list_leads_inside(axes: Axes, leads: Sequence[NamedLead]) -> None:
    """List the leads in the lower right corner, which a triangle leaves empty."""
    axes.text(
        0.98,
        0.02,
        "\n".join(_describe_leads(leads)),
        transform=axes.transAxes,
        ha="right",
        va="bottom",
        multialignment="left",
        fontsize=6.5,
        linespacing=1.5,
    )


def list_leads_below(axes: Axes, leads: Sequence[NamedLead], columns: int) -> None:
    """List the leads below the axes, in so many columns."""
    lines = _describe_leads(leads)
    lines_a_column = -(-len(lines) // columns)
    for column in range(columns):
        text = "\n".join(lines[column * lines_a_column : (column + 1) * lines_a_column])
        if text:
            axes.annotate(
                text,
                (column / columns, 0),
                (0, -34),
                axes.transAxes,
                "offset points",
                va="top",
                fontsize=7,
                linespacing=1.5,
            )


def _describe_leads(leads: Sequence[NamedLead]) -> list[str]:
    """Return a line for each lead, with its number, its variants and its p."""
    return [
        f"{number}  {lead.name_a} \N{MULTIPLICATION SIGN} {lead.name_b}, "
        f"p = {format_p(lead.neglog10_p)}"
        for number, lead in enumerate(leads, 1)
    ]
