"""The value of an analysis that makes one table."""

import os
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa

from dscan.messages.display import Facts, Summarised, counted
from dscan.messages.errors import InputError
from dscan.results.drawing import saved
from dscan.results.summary import Info, describe_study

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Table(Summarised):
    """What `dscan.prune`, `dscan.pca` and their like return."""

    name: ClassVar[str]

    def __init__(self, rows: pa.Table, info: Info, files: Sequence[Path]) -> None:
        self._rows, self._info = rows, info
        self.files = [*map(str, files)]
        """Those that were written."""

    def to_pandas(self) -> "pandas.DataFrame":
        return self._rows.to_pandas()

    def to_arrow(self) -> pa.Table:
        return self._rows

    def info(self) -> dict[str, Any]:
        """The options, and the samples and variants that were used and left out."""
        return {"type": self.name, "files": self.files, **deepcopy(self._info)}

    def plot(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        ax: "Axes | None" = None,
        overwrite: bool = False,
    ) -> "Figure":
        """Draw it, on `ax` if given, and save the picture if a .png, .svg or .pdf is named."""
        inputs = self._info["input"].get("files", [])
        return saved(lambda: self._draw(ax), inputs, path, overwrite)

    def _draw(self, ax: "Axes | None") -> "Figure":
        raise InputError(f"{self.name} has no picture. Use to_pandas().")

    def _along_genome(
        self,
        title: str,
        places: tuple[str, str, str],
        tracks: Sequence[tuple[str, Any, Any]],
        ax: "Axes | None",
    ) -> "Figure":
        """`places` are the columns of contig, start and end. Tracks have the fields of `Track`."""
        from dscan.plots.tracks import Track, draw_tracks

        contigs, starts, ends = (self._rows[name] for name in places)
        own = [Track(label, np.asarray(values, float), style) for label, values, style in tracks]
        return draw_tracks(
            title, contigs.to_pylist(), np.asarray(starts), np.asarray(ends), own, ax
        )

    def _findings(self) -> list[tuple[str, str]]:
        return []

    def facts(self) -> tuple[str, Facts]:
        files = [("" if place else "Files", path) for place, path in enumerate(self.files)]
        warnings = [("Warning", warning) for warning in self._info["warnings"]]
        return f"dscan {self.name}", [
            *describe_study(self._info),
            *self._findings(),
            *files,
            *warnings,
        ]

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<dscan.Table of {self.name}: {counted(len(self), 'row')}>"
