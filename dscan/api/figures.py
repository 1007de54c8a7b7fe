"""`dscan.plot` and `dscan.report`."""

from typing import TYPE_CHECKING, Any

from dscan import options as declared
from dscan.api.inputs import input_folders
from dscan.api.opening import open_result
from dscan.api.paths import Input, PathLike
from dscan.fs import LocalFolder, local_path, reading
from dscan.messages.meter import reporter
from dscan.options import OutputOptions
from dscan.options.signatures import takes
from dscan.results.drawing import PLOT_KEYWORDS, plot_with_options
from dscan.results.manifest import INTERNAL
from dscan.results.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from xarray import Dataset

    from dscan.analyses.matrix.result import LdMatrix


@takes(declared.PlotOptions, also=PLOT_KEYWORDS)
def plot(
    source: "Input | LdMatrix | Dataset", path: PathLike | None = None, **options: Any
) -> "Figure":
    """Draw a result, or the LD of a `region` of genotypes or of a matrix.

    It draws on `ax` if that is given, and saves the picture if a .png, .svg or .pdf is named.
    `progress` is as for a scan.
    """
    from dscan.analyses.matrix.result import LdMatrix, matrix_at
    from dscan.api.store import GENOTYPES_FIGURE

    if isinstance(source, Result | LdMatrix):
        return source.plot(path, **options)
    with reporter(options.get("progress")) as report:
        (where,) = input_folders(source, report)
    with reading(where):
        if where.exists(INTERNAL):
            return open_result(str(where)).plot(path, **options)
        matrix = matrix_at(where.root) if isinstance(where, LocalFolder) else None
    if matrix:
        return matrix.plot(path, **options)
    return plot_with_options(GENOTYPES_FIGURE, where, [where], path, options)


def report(result: Result | PathLike, path: PathLike, *, overwrite: bool = False) -> None:
    """Write one web page with a result's summary, figures, best rows, command and versions."""
    from dscan.figures.report.page import write_report

    opened = result if isinstance(result, Result) else open_result(result)
    write_report(opened, local_path(path), OutputOptions(overwrite=overwrite).overwrite)
