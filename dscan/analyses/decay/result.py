"""The table and the picture of mean r2 by distance."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from dscan.arrays import Columns
from dscan.fs.targets import PICTURES
from dscan.messages.display import Facts, Summarised, counted
from dscan.results.arrow import from_numpy, from_text
from dscan.results.drawing import saved
from dscan.results.summary import Info, describe_used
from dscan.results.text import tsv_layout, write_table

if TYPE_CHECKING:
    import matplotlib.axes
    import matplotlib.figure
    import pandas


class LdDecay(Summarised):
    """Mean r2 by distance for each group of samples, from `dscan.ld_decay`."""

    def __init__(self, input: str, groups: dict[str, Info], files: Sequence[Path]) -> None:
        self._input, self._groups, self._files = input, groups, files
        self._bins = {name: _as_arrays(group["bins"]) for name, group in groups.items()}

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each group and each bin of distances in which it has a pair."""
        return pa.Table.from_batches(self._batches()).to_pandas()

    def plot(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        ax: "matplotlib.axes.Axes | None" = None,
        overwrite: bool = False,
    ) -> "matplotlib.figure.Figure":
        """Draw a curve for each group, and save the picture if a .png, .svg or .pdf is named."""
        from dscan.plots.decay import draw_decay

        curves = [(name, one["samples"], self._bins[name]) for name, one in self._groups.items()]
        method = next(iter(self._groups.values()))["method"]
        return saved(lambda: draw_decay(curves, method, ax), [self._input], path, overwrite)

    def write(self, draft: Path) -> None:
        """Write the picture or the table, as the name says, to a job's draft."""
        from dscan.plots.figure import save

        if draft.suffix.lower() in PICTURES:
            save(self.plot(), draft, draft.suffix)
        else:
            batches = self._batches()
            write_table(draft, batches, tsv_layout(batches[0].schema.names), draft.name)

    def _batches(self) -> list[pa.RecordBatch]:
        batches = []
        for name, group in self._groups.items():
            rows = len(self._bins[name]["pairs"])
            numbers = {"samples": np.full(rows, group["samples"]), **self._bins[name]}
            arrays = [from_text([text] * rows) for text in (name, group["method"])]
            arrays += map(from_numpy, numbers.values())
            batches.append(pa.RecordBatch.from_arrays(arrays, ["group", "method", *numbers]))
        return batches

    def facts(self) -> tuple[str, Facts]:
        files = [("" if place else "Files", str(path)) for place, path in enumerate(self._files)]
        return "dscan LD decay", describe_groups(self._input, self._groups) + files

    def __repr__(self) -> str:
        return f"<dscan.LdDecay {self._input}: {counted(len(self._groups), 'group')}>"


def _as_arrays(bins: Info) -> Columns:
    return {key: np.array(own, float if "r2" in key else int) for key, own in bins.items()}


def describe_groups(input: str, groups: dict[str, Info]) -> list[tuple[str, str]]:
    # If groups differ in it, the reason is that of the one for which `auto` chose the method.
    deciding = min(groups.values(), key=lambda group: group["method_reason"] == "as asked")
    facts = [("Input", input), ("Method", deciding["method_description"])]
    facts += [("Import", f"{note}: {n:,}") for note, n in deciding["import_notes"].items()]
    for name, group in groups.items():
        curve = _describe_curve(group["bins"]) if "bins" in group else ""
        facts += [("Group", f"{name}: {counted(group['samples'], 'sample')}{curve}")]
        facts += [("", f"variants: {describe_used(group['variants'])}")]
    return facts


def _describe_curve(bins: Info) -> str:
    text = f", {counted(sum(bins['pairs']), 'pair')}"
    if not bins["pairs"]:
        return text
    first, last = (
        f"{bins['mean_r2_adjusted'][end]:.3f} at {bins['distance_from'][end] / 1000:,.10g} to "
        f"{bins['distance_to'][end] / 1000:,.10g} kb"
        for end in (0, -1)
    )
    return f"{text}; adjusted mean r2 {first}" + f", {last}" * (first != last)
