"""`dscan pca`: each sample's principal components, as PLINK's .eigenvec and .eigenval."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from dscan.analyses.ld.pairs import controls_if_any
from dscan.analyses.pca.components import prune_for_components, solve
from dscan.analyses.tool import Tool, table_of, with_picture
from dscan.analyses.tool_tables import Components, PcaSummary
from dscan.jobs import Execution, JobPlan
from dscan.jobs.analysis import NUMBERS
from dscan.options import PcaOptions
from dscan.results.arrow import from_text
from dscan.results.summary import Info
from dscan.results.text import each_value, tsv_layout, write_bytes, write_table
from dscan.tables.escaping import remove_apostrophe


class Pca(Tool[PcaOptions]):
    name, options_class, table_class = "pca", PcaOptions, Components
    output_starts = rb"FID\tIID(\tPC\d+)+\n", NUMBERS
    keeps_rows = False
    summary: PcaSummary

    @classmethod
    def has_gpu_pass(cls, options: PcaOptions) -> bool:
        return 0 < options.max_r2 < 1

    @classmethod
    def files(cls, output: Path | None, options: PcaOptions) -> list[Path]:
        if not output:
            return with_picture([], options.plot)
        stem = output.stem if output.suffix in (".eigenvec", ".tsv", ".txt") else output.name
        files = [output, output.with_name(f"{stem}.eigenval")]
        return with_picture(files, options.plot or output.with_name(f"{stem}.png"))

    def plan(self) -> JobPlan:
        options = self.options
        self._selection = selection = self.select(hwe_samples=controls_if_any(self.study))
        self._pruning = prune_for_components(selection, options)
        pruned = f", pruned at r2 {options.max_r2:g} within {options.window_kb:g} kb" * (
            options.max_r2 < 1
        )
        self.describe_variants(selection, f"standardised autosomal variants{pruned}")
        return JobPlan(self._pruning.passes)

    def make_rows(self, execution: Execution) -> pa.Table:
        kept, samples = self._pruning.kept(execution.run), self.study.stores.first.samples
        found = solve(self.context, self._selection, kept, self.options.pcs)
        self.summary = self.summary.replace(kept=int(kept.sum()), eigenvalues=found.values.tolist())
        places = np.flatnonzero(self.study.samples).tolist()
        names = {"FID": samples.families or samples.names, "IID": samples.names}
        return table_of(
            {heading: from_text([own[place] for place in places]) for heading, own in names.items()}
            | {f"PC{number}": vector for number, vector in enumerate(found.vectors, 1)}
        )

    def write(self, rows: pa.Table, drafts: Sequence[Path]) -> None:
        formats = dict.fromkeys(rows.column_names[2:], each_value("{:.8g}".format))
        write_table(drafts[0], rows, tsv_layout(rows.column_names, formats))
        eigenvalues = self.summary.eigenvalues
        write_bytes(drafts[1], (f"{value:.8g}\n".encode() for value in eigenvalues))

    def saved_rows(self, summary: Info) -> pa.Table:
        """Read the .eigenvec again, since no hidden copy of single samples' data may stay."""
        from pyarrow import csv

        names = ("FID", "IID")
        rows = csv.read_csv(
            self.context.files[0],
            parse_options=csv.ParseOptions(delimiter="\t", newlines_in_values=True),
            convert_options=csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).combine_chunks()
        return table_of(
            {name: from_text([*map(remove_apostrophe, rows[name].to_pylist())]) for name in names}
            | {name: rows[name].cast(pa.float64()) for name in rows.column_names[2:]}
        )
