"""What every `plot` method does around the drawing itself."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from dscan.fs import local_path
from dscan.fs.output_files import OutputFiles
from dscan.fs.targets import InputPaths, check_picture_name
from dscan.options import OutputOptions, PlotOptions
from dscan.options.files import files_named_in
from dscan.tables.in_memory import as_files

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Target = str | os.PathLike[str] | None


def saved(
    draw: "Callable[[], Figure]",
    inputs: Sequence[object],
    path: Target,
    overwrite: bool,
    command: str = "",
) -> "Figure":
    """Draw a figure of `inputs`, and save it if there is a `path`."""
    from dscan.plots.figure import save

    if path is None:
        return draw()
    check_picture_name(target := local_path(path))
    overwrite = OutputOptions(overwrite=overwrite).overwrite
    files = OutputFiles([target], InputPaths(inputs), f"plot {inputs} {command}", overwrite)
    files.check()
    figure = draw()
    with files.drafting() as scratch:
        save(figure, scratch / target.name, target.suffix)
    return figure


def drawn(
    draw: "Callable[[PlotOptions, Axes | None], Figure]",
    inputs: Sequence[object],
    path: Target,
    given: dict[str, Any],
) -> "Figure":
    """Do as `saved` does, with the `given` options of `dscan plot` and any `ax`."""
    ax = given.pop("ax", None)
    with as_files(given, PlotOptions) as own:
        options = PlotOptions.only(own)
        inputs = [*inputs, *files_named_in(options)]
        return saved(lambda: draw(options, ax), inputs, path, options.overwrite, repr(options))
