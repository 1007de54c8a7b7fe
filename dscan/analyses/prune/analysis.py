"""`dscan prune`: the lists of the variants that are kept, and of the others."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from dscan.analyses.prune.pruning import Pruning
from dscan.analyses.tool import (
    Tool,
    label_columns,
    table_of,
    with_suffixes,
)
from dscan.analyses.tool_tables import Pruned
from dscan.arrow import from_flags
from dscan.jobs import Execution, JobPlan
from dscan.messages.display import counted, listing
from dscan.options import PruneOptions
from dscan.results.text import Column, is_plain, plink_layout, write_table
from dscan.tables.escaping import as_word


class Prune(Tool[PruneOptions]):
    """`dscan prune`."""

    name = "prune"
    options_class = PruneOptions
    table_class = Pruned
    output_starts = (rb"(\S+\n)*\S*\Z",) * 2

    @classmethod
    def has_gpu_pass(cls, options: PruneOptions) -> bool:
        return options.max_r2 > 0

    @classmethod
    def files(cls, output: Path | None, options: PruneOptions) -> list[Path]:
        return with_suffixes(output, ".prune.in", ".prune.out")

    def plan(self) -> JobPlan:
        """Choose the variants, and plan the pass that prunes them."""
        options = self.options
        selection = self.usable_variants(keeps_monomorphic=True)
        window = (
            f"{options.window_kb:g} kb"
            if options.window_variants is None
            else counted(options.window_variants, "variant")
        )
        self._paired = self.describe_variants(
            selection, f"no genotype r2 above {options.max_r2:g} within {window}"
        ).row
        memory = self.context.memory_limit
        self._pruning = Pruning(
            selection, options.max_r2, options.window_kb, options.window_variants, memory
        )
        if self.context.files:
            self._warn_of_escaped_ids()
        return JobPlan(self._pruning.passes)

    def make_rows(self, execution: Execution) -> pa.Table:
        """Prune, and return a row for each variant that says whether it is kept."""
        kept = self._pruning.kept(execution.run)
        self.summary = self.summary.replace(kept=int(kept.sum()))
        return table_of(
            {
                "index": self._paired,
                **label_columns(self.study.stores, self._paired),
                "kept": from_flags(kept),
            }
        )

    def _warn_of_escaped_ids(self) -> None:
        """Name the IDs that PLINK would pass over in silence when it reads the lists."""
        pieces = self.study.stores.texts("variant_id", self._paired)
        ids = (name for piece in pieces if not is_plain(piece) for name in piece.to_pylist())
        if escaped := [name for name in ids if as_word(name) != name]:
            self.warn(
                f"The lists have {counted(len(escaped), 'ID')} in an escaped form, which dscan "
                f"reads but PLINK does not: {listing(escaped, 10)}. For PLINK, rename them."
            )

    def write(self, rows: pa.Table, drafts: Sequence[Path]) -> None:
        """Write the IDs of the kept variants, and those of the others."""
        import pyarrow.compute as pc

        layout = plink_layout({"id": Column("id")}, has_header=False)
        for draft, chosen in zip(drafts, (rows["kept"], pc.invert(rows["kept"])), strict=True):
            write_table(draft, rows.select(["id"]).filter(chosen), layout)
