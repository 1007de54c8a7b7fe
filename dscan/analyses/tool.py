"""What the analyses share that choose their own pairs, and reduce them to one table."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
import pyarrow as pa

from dscan.analyses.ld.analysis import controls_if_any
from dscan.analyses.table import Table
from dscan.arrays import Flags, Ints
from dscan.engine import Pass
from dscan.fs.targets import PICTURES, check_picture_name
from dscan.jobs import PairAnalysis
from dscan.messages.errors import InputError
from dscan.options import ToolOptions
from dscan.results.arrow import from_numpy, from_text
from dscan.results.files import damaged, entry_of, read_file
from dscan.results.summary import Info
from dscan.study import Loci, Selection, Status, Stores

ToolT = TypeVar("ToolT", bound=ToolOptions)

_ROWS = Path("rows.arrow")


class Tool(PairAnalysis[ToolT]):
    table_class: ClassVar[type[Table]]
    keeps_rows: ClassVar[bool] = True
    """Whether a job file's hidden record may have a copy of the rows, for `saved_rows`."""
    _rows: pa.Table | None = None

    def usable(self, keeps_fixed: bool = False) -> Selection:
        """The placed variants that pass the filters. Unless it `keeps_fixed`, they vary."""
        selection = self.select(hwe_samples=controls_if_any(self.study))
        selection.apply_filters(self.options, selection.one_genotype & (not keeps_fixed))
        if getattr(self.options, "window_variants", None) is None:
            selection.mark(Status.UNPLACED, self.study.stores.is_unplaced(selection.rows))
        return selection

    def settle(self, selection: Selection, method: str) -> Loci:
        """Describe the variants that are left, and give them."""
        if not selection.listed.any():
            raise selection.too_few("variant is left")
        self.description |= {"variants": selection.summary(), "method_description": method}
        return selection.loci()

    @abstractmethod
    def make_rows(self, passes: list[Pass]) -> pa.Table:
        """Run the passes. It may add to the description."""

    @abstractmethod
    def write(self, rows: pa.Table, drafts: Sequence[Path]) -> None:
        """Write all of its `files` but a picture."""

    def run(self, passes: list[Pass]) -> Info:
        job, self._rows = self.job, (rows := self.make_rows(passes))
        info = self.description | {
            "input": job.manifest.input,
            "options": asdict(self.options),
            "versions": job.manifest.versions,
        }
        drafts = [job.draft(path) for path in job.files]
        if texts := [draft for draft in drafts if draft.suffix.lower() not in PICTURES]:
            self.write(rows, texts)
        for draft in set(drafts) - set(texts):
            self.open({"info": info}).write_picture(draft)
        if not (job.request.label and self.keeps_rows):
            return {"info": info}
        # The next run of a job file returns the rows without making them again.
        with pa.ipc.new_file(str(job.draft(_ROWS)), rows.schema) as file:
            file.write(rows)
        return {"info": info, "rows": entry_of(job.draft(_ROWS).read_bytes())}

    def check_saved(self, summary: Info) -> None:
        self._rows = self.saved_rows(summary)

    def saved_rows(self, summary: Info) -> pa.Table:
        """Return the rows of the job file's earlier run."""
        assert self.job.earlier
        folder, name = self.job.folder, f"{self.job.earlier.names.drafts}/{_ROWS}"
        try:
            rows = pa.ipc.open_file(read_file(folder, name, summary.get("rows", {}))).read_all()
            rows.validate(full=True)
        except (pa.ArrowException, OSError) as error:
            raise damaged(folder, name, "is damaged") from error
        return rows

    def open(self, summary: Info) -> Table:
        rows = self.saved_rows(summary) if self._rows is None else self._rows
        return self.table_class(rows, summary["info"], self.job.files)


def with_picture(files: list[Path], picture: str | Path | None) -> list[Path]:
    for path in files[:1]:
        if path.suffix.lower() in PICTURES:
            raise InputError(f"{path} would be the table. Name another, and give this to --plot.")
    if picture:
        check_picture_name(Path(picture))
    return files + ([Path(picture)] if picture else [])


def with_suffixes(prefix: Path | None, *suffixes: str) -> list[Path]:
    """`prefix` may end in the first already."""
    return (
        [prefix.with_name(prefix.name.removesuffix(suffixes[0]) + one) for one in suffixes]
        if prefix
        else []
    )


def labels(
    stores: Stores, rows: Ints, names: Sequence[str] = ("chrom", "pos", "id")
) -> dict[str, pa.Array]:
    """The contig, the position and a name that tells each of the variants from the others."""
    contigs = from_text(stores.contigs).take(from_numpy(stores.contig[rows]))
    return dict(
        zip(
            names,
            (contigs, from_numpy(stores.position[rows]), stores.name_column(rows)),
            strict=True,
        )
    )


def flags_column(flags: Flags) -> pa.Array:
    return from_numpy(flags.view(np.uint8)).cast(pa.bool_())


def table_of(columns: dict[str, Any]) -> pa.Table:
    arrays = [from_numpy(one) if isinstance(one, np.ndarray) else one for one in columns.values()]
    return pa.Table.from_arrays(arrays, list(columns))
