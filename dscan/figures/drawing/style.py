"""The figure, its style and its caption. Nothing here needs pyplot or a display."""

import io
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, cast

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

WIDTH = 7.0
"""In inches: two columns of a journal."""
# Three of Okabe and Ito's colours, which every kind of colour vision tells apart.
BLUE = "#0072b2"
VERMILION = "#d55e00"
GREEN = "#009e73"
SCANNED_GREY = "#e4e6ea"
"""For pairs that were scanned, and have no hit."""
MOST_VECTOR_MARKS = 5000
"""More dots than this are an image even in a PDF."""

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
_CAPTION_LETTERS_AN_INCH = 18


class NotebookFigure(Figure):
    """A figure that shows in a notebook. A plain one does so only after pyplot has been used."""

    def _repr_png_(self) -> bytes:
        """Return the figure as a PNG, for IPython to show."""
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


@contextmanager
def styled() -> Iterator[None]:
    """Apply dscan's style to all that is drawn or saved within the block."""
    # It starts from the defaults, since a matplotlibrc that asks for TeX would run users' text.
    with style.context(["default", _STYLE]):
        yield


def new_figure(
    width: float, height: float, layout: Literal["constrained"] | None = "constrained"
) -> Figure:
    """Return an empty figure of this size in inches."""
    return NotebookFigure(figsize=(width, height), dpi=150, layout=layout)


def figure_of(ax: Axes) -> Figure:
    """Return the figure that holds the caller's axes."""
    return cast(Figure, ax.get_figure(root=True))


def figure_and_axes(ax: Axes | None, width: float, height: float) -> tuple[Figure, Axes]:
    """Return the caller's axes with their figure, or else a new figure with one pair of axes."""
    if ax:
        return figure_of(ax), ax
    figure = new_figure(width, height)
    return figure, figure.add_subplot()


def save_figure(figure: Figure, file: Path) -> None:
    """Write a figure to a file, in the format that the file's suffix names."""
    with styled():
        figure.savefig(file, format=file.suffix[1:].lower(), dpi=300)


def png_of(figure: Figure, dpi: int) -> bytes:
    """Return a figure as the content of a PNG file."""
    image = io.BytesIO()
    with styled():
        figure.savefig(image, format="png", dpi=dpi)
    return image.getvalue()


def wrap_caption(sentences: Sequence[str], width: float) -> list[str]:
    """Return the lines of a caption that is at most `width` inches wide."""
    return textwrap.wrap(" ".join(sentences), int(width * _CAPTION_LETTERS_AN_INCH))


def add_caption(figure: Figure, sentences: Sequence[str], ax: Axes | None) -> None:
    """Write a caption below the figure, unless it was drawn on an `ax` of the caller's."""
    if ax:
        return
    lines = "\n".join(wrap_caption(sentences, figure.get_figwidth()))
    figure.supxlabel(lines, x=0.01, ha="left", fontsize=7, color="0.25", linespacing=1.4)


def hide_top_and_right_spines(axes: Axes) -> None:
    """Leave only the lines of the x and y axis around a plot."""
    axes.spines[["top", "right"]].set_visible(False)
