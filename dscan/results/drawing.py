"""How a `plot` method reaches its figure, and saves it.

The figures lie in a layer above the analyses, so a result class cannot import its own. It names
the function as "module:function", as the table of commands names each analysis. That also keeps
matplotlib from being imported until something is drawn.
"""

import os
import pkgutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dscan.fs import local_path
from dscan.fs.output_files import OutputFiles
from dscan.fs.targets import InputPaths, check_picture_name
from dscan.messages.meter import reporter
from dscan.messages.progress import Reporter
from dscan.options import OutputOptions, PlotOptions
from dscan.options.files import files_named_in
from dscan.tables.in_memory import with_frames

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PicturePath = str | os.PathLike[str] | None

PLOT_KEYWORDS = ("ax", "progress")
"""What a `plot` with options takes in Python, beside those of `dscan plot`."""


class PlotRequest(NamedTuple):
    """What the user asks of a picture."""

    options: PlotOptions
    ax: "Axes | None"
    """The axes to draw on. Without them, the picture gets a new figure."""
    report: Reporter


def draw_figure(function_name: str, *arguments: Any) -> "Figure":
    """Import the function that is named as "module:function", and return the figure it draws."""
    figure: Figure = pkgutil.resolve_name(function_name)(*arguments)
    return figure


def save_figure(figure: "Figure", file: Path) -> None:
    """Write a figure straight to a file, in the format that the file's suffix names."""
    pkgutil.resolve_name("dscan.figures.drawing.style:save_figure")(figure, file)


def draw_and_save(
    draw: "Callable[[], Figure]",
    inputs: Sequence[object],
    path: PicturePath,
    overwrite: bool,
    command: str = "",
) -> "Figure":
    """Draw a figure, and save it if there is a `path`, which must not be one of its `inputs`."""
    if path is None:
        return draw()
    target = local_path(path)
    check_picture_name(target)
    overwrite = OutputOptions(overwrite=overwrite).overwrite
    files = OutputFiles([target], InputPaths(inputs), f"plot {inputs} {command}", overwrite)
    files.check()
    figure = draw()
    with files.drafting() as scratch:
        save_figure(figure, scratch / target.name)
    return figure


def plot_with_options(
    function_name: str,
    subject: object,
    inputs: Sequence[object],
    path: PicturePath,
    given: dict[str, Any],
) -> "Figure":
    """Draw `subject` by the named function, with the keywords of `plot`, and save it to `path`.

    The function takes the subject and a `PlotRequest`.
    """
    ax = given.pop("ax", None)
    progress = given.pop("progress", None)
    with reporter(progress) as report:
        options = PlotOptions.only(with_frames(given))
        return draw_and_save(
            lambda: draw_figure(function_name, subject, PlotRequest(options, ax, report)),
            [*inputs, *files_named_in(options)],
            path,
            options.overwrite,
            repr(options),
        )
