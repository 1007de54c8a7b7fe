"""The table and the summary of mean r2 by distance."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from msgspec import UNSET, UnsetType

from dscan.analyses.ld.result import LdSummary
from dscan.arrays import Columns
from dscan.arrow import from_numpy, from_text
from dscan.fs.targets import PICTURES
from dscan.messages.display import Facts, Summarised, counted
from dscan.results.drawing import draw_and_save, draw_figure, save_figure
from dscan.results.records import Json, JsonRecord, UsageCounts
from dscan.results.summary import SummaryRows, describe_import_notes, describe_used, labelled_rows
from dscan.results.text import tsv_layout, write_table

if TYPE_CHECKING:
    import matplotlib.axes
    import matplotlib.figure
    import pandas


class DecayCurve(JsonRecord, frozen=True, kw_only=True):
    """The columns of a table with a row for each bin of distances that holds a pair."""

    distance_from: list[int] = []
    distance_to: list[int] = []
    pairs: list[int] = []
    mean_r2: list[float] = []
    mean_r2_adjusted: list[float] = []

    def to_arrays(self) -> Columns:
        """Return the columns as NumPy arrays."""
        return {
            name: np.array(values, float if "r2" in name else int)
            for name, values in self.to_json().items()
        }


class DecayGroup(JsonRecord, frozen=True, kw_only=True):
    """One group of samples, with its curve once that is known."""

    method: str
    method_reason: str
    method_description: str
    variants: UsageCounts
    import_notes: dict[str, int]
    samples: int
    bins: DecayCurve | UnsetType = UNSET


class DecaySummary(LdSummary, frozen=True, kw_only=True):
    """What `ld-decay` says of its study."""

    groups: dict[str, DecayGroup] = {}


class LdDecay(Summarised):
    """Mean r2 by distance for each group of samples, from `dscan.ld_decay`."""

    def __init__(
        self, input: str, groups: Mapping[str, DecayGroup | Json], files: Sequence[Path]
    ) -> None:
        self._input = input
        self._groups = {name: DecayGroup.from_json(group) for name, group in groups.items()}
        self._files = files

    def to_pandas(self) -> "pandas.DataFrame":
        """Return a row for each group and each bin of distances in which it has a pair."""
        return pa.Table.from_batches(self._batches()).to_pandas()

    def plot(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        ax: "matplotlib.axes.Axes | None" = None,
        overwrite: bool = False,
    ) -> "matplotlib.figure.Figure":
        """Draw a curve for each group, and save the picture if a .png, .svg or .pdf is named."""
        return draw_and_save(
            lambda: draw_figure("dscan.figures.content.tables:plot_decay", self._groups, ax),
            [self._input],
            path,
            overwrite,
        )

    def write(self, draft: Path) -> None:
        """Write the picture or the table to a job's draft, as the draft's suffix says."""
        if draft.suffix.lower() in PICTURES:
            save_figure(self.plot(), draft)
        else:
            batches = self._batches()
            write_table(draft, batches, tsv_layout(batches[0].schema.names), draft.name)

    def _batches(self) -> list[pa.RecordBatch]:
        """Return the table's rows, in a batch for each group."""
        batches = []
        for name, group in self._groups.items():
            curve = group.bins or DecayCurve()
            length = len(curve.pairs)
            numbers = {"samples": np.full(length, group.samples), **curve.to_arrays()}
            arrays = [from_text([text] * length) for text in (name, group.method)]
            arrays += map(from_numpy, numbers.values())
            batches.append(pa.RecordBatch.from_arrays(arrays, ["group", "method", *numbers]))
        return batches

    def facts(self) -> tuple[str, Facts]:
        """Return the title and the rows of the printed summary of each group and its curve."""
        files = labelled_rows("Files", map(str, self._files))
        return "dscan LD decay", describe_groups(self._input, self._groups) + files

    def __repr__(self) -> str:
        return f"<dscan.LdDecay {self._input}: {counted(len(self._groups), 'group')}>"


def describe_groups(input: str, groups: Mapping[str, DecayGroup]) -> SummaryRows:
    """Return the summary's rows on the input, the method, and each group of samples."""
    # If groups differ in it, the reason is that of the one for which `auto` chose the method.
    deciding = min(groups.values(), key=lambda group: group.method_reason == "as asked")
    rows = [("Input", input), ("Method", deciding.method_description)]
    rows += describe_import_notes(deciding.import_notes)
    for name, group in groups.items():
        curve = f", {_describe_curve(group.bins)}" if group.bins else ""
        rows.append(("Group", f"{name}: {counted(group.samples, 'sample')}{curve}"))
        rows.append(("", f"variants: {describe_used(group.variants)}"))
    return rows


def _describe_curve(curve: DecayCurve) -> str:
    """Say how many pairs a curve has, and the adjusted mean r2 of its first and last bin."""
    pairs = counted(sum(curve.pairs), "pair")
    if not curve.pairs:
        return pairs
    first, last = (
        f"{curve.mean_r2_adjusted[end]:.3f} at {curve.distance_from[end] / 1000:,.10g} to "
        f"{curve.distance_to[end] / 1000:,.10g} kb"
        for end in (0, -1)
    )
    return f"{pairs}; adjusted mean r2 {first if first == last else f'{first}, {last}'}"
