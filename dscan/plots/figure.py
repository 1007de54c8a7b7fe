"""The figure, its style and its words. Nothing here needs pyplot or a display."""

import io
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, cast

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dscan.messages.display import printable

WIDTH = 7.0
"""Inches: two columns of a journal."""
# Of Okabe and Ito's colours, which every kind of colour vision tells apart.
BLUE, VERMILION = "#0072b2", "#d55e00"
LOG_P = "\N{MINUS SIGN}log₁₀ p"

_STYLE = {
    "font.size": 8,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "legend.frameon": False,
    # A name from a user's file may hold dollar signs.
    "text.parse_math": False,
    # Journals want text that can be edited, and refuse Type 3 fonts.
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
}
_LETTERS_AN_INCH = 18


class Picture(Figure):
    def _repr_png_(self) -> bytes:
        # IPython shows a plain Figure only after pyplot has been used.
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


@contextmanager
def styled() -> Iterator[None]:
    """From the defaults, since a matplotlibrc that asks for TeX would run users' text."""
    with style.context(["default", _STYLE]):
        yield


def new_figure(
    width: float, height: float, layout: Literal["constrained"] | None = "constrained"
) -> Figure:
    return Picture(figsize=(width, height), dpi=150, layout=layout)


def figure_of(ax: Axes | None, width: float, height: float) -> Figure:
    """That of the caller's `ax`, or else a new one."""
    return cast(Figure, ax.get_figure(root=True)) if ax else new_figure(width, height)


def axes_of(ax: Axes | None, width: float, height: float) -> tuple[Figure, Axes]:
    figure = figure_of(ax, width, height)
    return figure, ax or figure.add_subplot()


def save(figure: Figure, path: Path, suffix: str) -> None:
    with styled():
        figure.savefig(path, format=suffix[1:].lower(), dpi=300)


def label(text: str, most: int = 32) -> str:
    """A name from a user's file, on one line and short enough to leave room for the picture."""
    text = printable(text).replace("\n", "\\n")
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def add_caption(figure: Figure, sentences: Sequence[str], ax: Axes | None = None) -> None:
    """A figure whose `ax` is the caller's gets none."""
    if ax:
        return
    lines = textwrap.fill(" ".join(sentences), int(figure.get_figwidth() * _LETTERS_AN_INCH))
    figure.supxlabel(lines, x=0.01, ha="left", fontsize=7, color="0.25", linespacing=1.4)


def p_of(neglog10_p: float) -> str:
    if neglog10_p <= 3:
        return f"{10**-neglog10_p:.2g}"
    power, rest = divmod(-neglog10_p, 1)
    digits, carry = f"{10**rest:.1e}".split("e")
    raised = str(int(power) + int(carry)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return f"{digits} \N{MULTIPLICATION SIGN} 10{raised}"


def unfinished(info: dict[str, Any]) -> str:
    """What to add to a title."""
    if info["complete"]:
        return ""
    # Rounded down, so that it never says 100.
    done = 1000 * info["pairs_done"] // info["pairs_tested"] / 10
    return f"\nUNFINISHED: {done:g}% of the pairs are done, so hits may be lacking"
