"""What the analyses share that choose their own pairs, and reduce them to one table."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
import pyarrow as pa

from dscan.analyses.ld.pairs import controls_if_any
from dscan.analyses.table import Table
from dscan.arrays import Ints
from dscan.arrow import from_numpy, from_text
from dscan.fs.targets import PICTURES, check_picture_name
from dscan.jobs import Context, Execution, PairAnalysis
from dscan.messages.errors import InputError
from dscan.options import ToolOptions
from dscan.results.files import damaged, entry_of, read_file
from dscan.results.records import AnalysisInfo, Json
from dscan.study import Loci, Selection, Status, Stores

ToolT = TypeVar("ToolT", bound=ToolOptions)

_SAVED_ROWS = Path("rows.arrow")


class Tool(PairAnalysis[ToolT]):
    """An analysis whose value is a `Table`, and whose files are that table as text."""

    table_class: ClassVar[type[Table]]
    keeps_rows: ClassVar[bool] = True
    """Whether a job file's hidden record may have a copy of the rows, for `saved_rows`."""

    def __init__(self, options: ToolT, context: Context) -> None:
        super().__init__(options, context)
        self.summary = self.table_class.study_class()
        self._rows: pa.Table | None = None

    def usable_variants(self, keeps_monomorphic: bool = False) -> Selection:
        """Count the variants, and leave out those that fail a filter or have no position."""
        selection = self.select(hwe_samples=controls_if_any(self.study))
        selection.apply_filters(
            self.options, selection.has_single_genotype & (not keeps_monomorphic)
        )
        if getattr(self.options, "window_variants", None) is None:
            selection.mark(Status.UNPLACED, self.study.stores.is_unplaced(selection.rows))
        return selection

    def describe_variants(self, selection: Selection, method: str) -> Loci:
        """Put the variants that are left and the `method` in the summary, and return their loci."""
        if not selection.paired.any():
            raise selection.too_few_error("variant is left")
        self.summary = self.summary.replace(variants=selection.usage(), method_description=method)
        return selection.loci()

    @abstractmethod
    def make_rows(self, execution: Execution) -> pa.Table:
        """Run the passes, and return the table. It may add its findings to the summary."""

    @abstractmethod
    def write(self, rows: pa.Table, drafts: Sequence[Path]) -> None:
        """Write all of its `files` but a picture."""

    def run(self, execution: Execution) -> Json:
        """Make the table, and write the drafts of its files and of any picture."""
        self._rows = rows = self.make_rows(execution)
        info = AnalysisInfo(study=self.summary, provenance=execution.provenance)
        drafts = [execution.draft(path) for path in self.context.files]
        pictures = [draft for draft in drafts if draft.suffix.lower() in PICTURES]
        if texts := [draft for draft in drafts if draft not in pictures]:
            self.write(rows, texts)
        for draft in pictures:
            self.table_class(rows, info, self.context.files).write_picture(draft)
        findings: Json = {"info": info.to_json()}
        if self.context.is_in_job_file and self.keeps_rows:
            # The next run of the job file returns the rows without making them again.
            copy = execution.draft(_SAVED_ROWS)
            with pa.ipc.new_file(str(copy), rows.schema) as file:
                file.write(rows)
            findings["rows"] = entry_of(copy.read_bytes())
        return findings

    def check_saved(self, findings: Json) -> None:
        self._rows = self.saved_rows(findings)

    def saved_rows(self, findings: Json) -> pa.Table:
        """Read the rows that the job file's earlier run has kept."""
        assert self.context.earlier
        folder = self.context.workspace.folder
        name = f"{self.context.earlier.names.drafts}/{_SAVED_ROWS}"
        try:
            rows = pa.ipc.open_file(read_file(folder, name, findings.get("rows", {}))).read_all()
            rows.validate(full=True)
        except (pa.ArrowException, OSError) as error:
            raise damaged(folder, name, "is damaged") from error
        return rows

    def open(self, findings: Json) -> Table:
        rows = self.saved_rows(findings) if self._rows is None else self._rows
        return self.table_class(rows, findings["info"], self.context.files)


def with_picture(files: list[Path], picture: str | Path | None) -> list[Path]:
    """Return a tool's `files` and then any `picture`, and refuse names of the wrong kind."""
    if files and files[0].suffix.lower() in PICTURES:
        raise InputError(f"{files[0]} would be the table. Name another, and give this to --plot.")
    if not picture:
        return files
    check_picture_name(Path(picture))
    return [*files, Path(picture)]


def with_suffixes(prefix: Path | None, *suffixes: str) -> list[Path]:
    """Return a file for each suffix after `prefix`, which may end in the first one already."""
    if not prefix:
        return []
    stem = prefix.name.removesuffix(suffixes[0])
    return [prefix.with_name(stem + suffix) for suffix in suffixes]


def label_columns(
    stores: Stores, rows: Ints, headings: Sequence[str] = ("chrom", "pos", "id")
) -> dict[str, pa.Array]:
    """Return the variants' contigs, positions and distinct names, under these `headings`."""
    contigs = from_text(stores.contigs).take(from_numpy(stores.contig[rows]))
    columns = contigs, from_numpy(stores.position[rows]), stores.name_column(rows)
    return dict(zip(headings, columns, strict=True))


def table_of(columns: dict[str, Any]) -> pa.Table:
    """Make an Arrow table of NumPy and Arrow arrays."""
    arrays = [from_numpy(c) if isinstance(c, np.ndarray) else c for c in columns.values()]
    return pa.Table.from_arrays(arrays, list(columns))
