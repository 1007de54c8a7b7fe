"""What an analysis returns if it makes one table."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa

from dscan.messages.display import Facts, Summarised, counted
from dscan.messages.errors import InputError
from dscan.results.drawing import draw_and_save, draw_figure, save_figure
from dscan.results.records import AnalysisInfo, Json, StudySummary, as_analysis_info
from dscan.results.summary import SummaryRows, describe_study, labelled_rows

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Table(Summarised):
    """What `dscan.prune`, `dscan.pca` and their like return."""

    name: ClassVar[str]
    study_class: ClassVar[type[StudySummary]] = StudySummary
    figure_function: ClassVar[str | None] = None
    """The "module:function" that draws the rows and the info. See results/drawing.py."""

    def __init__(
        self, rows: pa.Table, info: AnalysisInfo[Any] | Json, files: Sequence[Path]
    ) -> None:
        self._rows = rows
        self._info: AnalysisInfo[Any] = as_analysis_info(info, self.study_class)
        self.files = [str(path) for path in files]
        """The files that were written."""

    def to_pandas(self) -> "pandas.DataFrame":
        return self._rows.to_pandas()

    def to_arrow(self) -> pa.Table:
        return self._rows

    def info(self) -> dict[str, Any]:
        """Return the options, and the samples and variants that were used and left out."""
        return {"type": self.name, "files": self.files, **self._info.to_json()}

    def plot(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        ax: "Axes | None" = None,
        overwrite: bool = False,
    ) -> "Figure":
        """Draw the table, on `ax` if given, and save it if a .png, .svg or .pdf is named."""
        return draw_and_save(lambda: self._draw(ax), self._info.provenance.files, path, overwrite)

    def write_picture(self, draft: Path) -> None:
        """Write the table's picture straight to a job's draft, in the format of its suffix."""
        save_figure(self._draw(None), draft)

    def _draw(self, ax: "Axes | None") -> "Figure":
        """Return the table's figure, or say that this kind of table has none."""
        if not self.figure_function:
            raise InputError(f"{self.name} has no picture. Use to_pandas().")
        return draw_figure(self.figure_function, self._rows, self._info, ax)

    def _describe_findings(self) -> SummaryRows:
        """Return the summary's rows on what the analysis found."""
        return []

    def facts(self) -> tuple[str, Facts]:
        """Return the title and the rows of the printed summary of the study and the findings."""
        return f"dscan {self.name}", [
            *describe_study(self._info),
            *self._describe_findings(),
            *labelled_rows("Files", self.files),
            *(("Warning", warning) for warning in self._info.study.warnings),
        ]

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<dscan.Table of {self.name}: {counted(len(self), 'row')}>"
