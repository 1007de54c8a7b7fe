"""`dscan pca`: each sample's principal components, as PLINK's .eigenvec and .eigenval."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import pyarrow as pa

from dscan.analyses.ld.pairs import controls_if_any
from dscan.analyses.pca.components import ComponentSearch
from dscan.analyses.tool import Tool, table_of, with_picture
from dscan.analyses.tool_tables import Components, PcaSummary, component_names
from dscan.arrow import from_text
from dscan.jobs import Execution, JobPlan
from dscan.jobs.analysis import NUMBERS
from dscan.messages.display import counted
from dscan.options import PcaOptions
from dscan.results.records import Json
from dscan.results.text import each_value, tsv_layout, write_bytes, write_table
from dscan.tables.escaping import remove_apostrophe


class Pca(Tool[PcaOptions]):
    """Prunes the common autosomal variants, and finds the samples' components from the rest."""

    name = "pca"
    options_class = PcaOptions
    table_class = Components
    output_starts = (rb"(FID\t)?IID(\tPC\d+)+\n", NUMBERS)
    keeps_rows = False
    summary: PcaSummary

    @classmethod
    def has_gpu_pass(cls, options: PcaOptions) -> bool:
        """Tell whether the pruning has a screen. Long sweeps start the GPUs themselves if not."""
        return 0 < options.max_r2 < 1

    @classmethod
    def files(cls, output: Path | None, options: PcaOptions) -> list[Path]:
        """List the table, the eigenvalues and the picture."""
        if not output:
            return with_picture([], options.plot)
        stem = output.stem if output.suffix in (".eigenvec", ".tsv", ".txt") else output.name
        files = [output, output.with_name(f"{stem}.eigenval")]
        return with_picture(files, options.plot or output.with_name(f"{stem}.png"))

    def plan(self) -> JobPlan:
        """Plan the pruning. The sweeps depend on it, and their sums may not lie in the log."""
        options = self.options
        selection = self.select(hwe_samples=controls_if_any(self.study))
        self._search = search = ComponentSearch(self.context, selection, options)
        method = "standardised autosomal variants"
        if options.max_r2 < 1:
            method += f", pruned at r2 {options.max_r2:g} within {options.window_kb:g} kb"
            if search.unpruned:
                method += f", but for {counted(search.unpruned, 'variant')} without a position"
                # Earlier releases pruned those too, so their unfinished jobs are not continued.
                self.summary = self.summary.replace(method="placed variants are pruned")
        self.describe_variants(selection, method)
        if self.context.session.dry_run and not search.saved_components():
            search.project_sweeps()
        return JobPlan(search.pruning.passes)

    def make_rows(self, execution: Execution) -> pa.Table:
        """Find the components, and return a row for each sample that has a call."""
        offsets = self._search.prune(execution.run)
        components = self._search.saved_components()
        if not components:
            may_start_gpus = not self.has_gpu_pass(self.options)
            components = self._search.solve(offsets, may_start_gpus)
        eigenvalues = components.values.tolist()
        self.summary = self.summary.replace(kept=len(offsets), eigenvalues=eigenvalues)
        is_used = self._search.called_samples(offsets)
        has_calls = is_used[self.study.samples]
        if uncalled := int((~has_calls).sum()):
            counts = self.study.describe_samples(int(is_used.sum()), no_calls=uncalled)
            self.summary = self.summary.replace(samples=counts)
        samples = self.study.stores.first.samples
        # PLINK 2 takes a sample without a family to have the FID 0, and matches no other.
        labels = {"FID": samples.families} if samples.families else {}
        labels["IID"] = samples.names
        vectors = components.vectors[:, has_calls].copy()
        return table_of(
            {name: from_text(list(compress(texts, is_used))) for name, texts in labels.items()}
            | {f"PC{number}": vector for number, vector in enumerate(vectors, 1)}
        )

    def write(self, rows: pa.Table, drafts: Sequence[Path]) -> None:
        """Write the .eigenvec and the .eigenval."""
        formats = dict.fromkeys(component_names(rows), each_value("{:.8g}".format))
        write_table(drafts[0], rows, tsv_layout(rows.column_names, formats))
        eigenvalues = self.summary.eigenvalues
        write_bytes(drafts[1], (f"{value:.8g}\n".encode() for value in eigenvalues))

    def saved_rows(self, findings: Json) -> pa.Table:
        """Read the .eigenvec again, since no hidden copy of single samples' data may stay."""
        from pyarrow import csv

        names = ("FID", "IID")
        rows = csv.read_csv(
            self.context.files[0],
            parse_options=csv.ParseOptions(delimiter="\t", newlines_in_values=True),
            convert_options=csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).combine_chunks()
        labels = [name for name in names if name in rows.column_names]
        return table_of(
            {name: from_text([*map(remove_apostrophe, rows[name].to_pylist())]) for name in labels}
            | {name: rows[name].cast(pa.float64()) for name in component_names(rows)}
        )
