"""Reading a result. Each analysis that makes a hit table has a subclass of `Result`."""

import json
import logging
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import msgspec
import pyarrow as pa

from dscan.arrays import Columns
from dscan.fs import Folder, local_path, reading
from dscan.fs.output_files import OutputFiles
from dscan.fs.targets import InputPaths
from dscan.machine.resources import available_memory
from dscan.messages.display import Facts, Summarised, duration, size
from dscan.messages.errors import DscanError, InputError
from dscan.options import ExportOptions, FilterOptions, PlotOptions, pick
from dscan.options.signatures import takes
from dscan.results import private
from dscan.results.drawing import PLOT_KEYWORDS, plot_with_options
from dscan.results.files import check_size, damaged, read_file
from dscan.results.filtering import Filter
from dscan.results.log import State, read_state
from dscan.results.manifest import INTERNAL, MANIFEST, Manifest, existing_manifest, read_manifest
from dscan.results.records import (
    Hit,
    Provenance,
    ResultInfo,
    SideExtents,
    StudySummary,
    WorkerSummary,
)
from dscan.results.rows import Rows
from dscan.results.schema import BY_INDEX, HitTable, Order, dask_dtype, hit_schema
from dscan.results.summary import (
    SummaryRows,
    describe_devices,
    describe_study,
    labelled_rows,
    name_pair,
)

if TYPE_CHECKING:
    import dask.dataframe
    import pandas
    from matplotlib.figure import Figure

logger = logging.getLogger(__name__)

# Sorting holds a second copy of the table, and pandas makes a third.
_COPIES = 3

PlinkColumns = dict[str, tuple[Any, ...]]
"""For each column of a PLINK report, by its name in the hit table, the fields of `text.Column`."""


class Result(Summarised):
    """The hits of a scan, as it returns them or as `dscan.open_result` opens them.

    If the scan is still running, each call sees what has been written by then.
    """

    study_class: ClassVar[type[StudySummary]] = StudySummary
    figure_function: ClassVar[str | None] = None
    """The "module:function" that draws the result. See results/drawing.py."""
    types: ClassVar[dict[str, pa.DataType]] = {}
    """The types of the columns that are not float64."""
    best_first: ClassVar[Order] = BY_INDEX
    is_listed_best_first: ClassVar[bool] = True
    """Otherwise its rows are listed by region pair and index."""
    threshold_columns: ClassVar[dict[str, str]] = {}
    """The column that each threshold of `filter` applies to."""

    @classmethod
    def table(cls, figures: Sequence[str], top: int | None = None) -> HitTable:
        """Return the schema and the order of a hit table with these columns after the labels."""
        order = cls.best_first
        if "region_pair" in figures:
            # Two region pairs may share a pair of variants.
            order = [*order, ("region_pair", "ascending")]
        return HitTable(hit_schema(figures, cls.types), order, top)

    @classmethod
    def info_of(cls, manifest: Manifest, state: State) -> ResultInfo[Any]:
        """Return what the manifest and the commit log say of a result, without reading a file."""
        return ResultInfo(
            format_version=manifest.format_version,
            scan=manifest.scan,
            complete=state.complete,
            pairs_tested=manifest.pairs_tested,
            pairs_done=state.pairs_done,
            hits=state.hits,
            seconds=state.seconds,
            workers=[WorkerSummary.from_json(worker) for worker in state.workers],
            best=[_with_none_for_nan(hit) for hit in state.best],
            study=cls._study_of(manifest, state),
            provenance=Provenance(
                input=manifest.input, options=manifest.options, versions=manifest.versions
            ),
        )

    @classmethod
    def _study_of(cls, manifest: Manifest, state: State) -> StudySummary:
        """Return the manifest's summary of the study, with what the scan has found since."""
        return cls.study_class.from_json(state.tallies | manifest.study | state.summary)

    @classmethod
    def describe(cls, info: ResultInfo[Any]) -> SummaryRows:
        """Return the summary's rows on what is known before any pair is scanned."""
        rows = describe_study(info)
        if info.study.threshold:
            rows.append(("Threshold", info.study.threshold.rule))
        return rows

    def __init__(self, folder: Folder, warn: bool = True) -> None:
        self._folder = folder
        self._manifest = existing_manifest(folder)
        self._table = self.table(self._manifest.figures)
        self._schema = self._table.schema
        self._order = self._listed_order()
        self._last_record_warned_of = -1
        self._filters: tuple[Filter, ...] = ()
        self.path = str(folder)
        """The folder of Parquet files, which pandas, pyarrow, Dask and DuckDB can read."""
        if warn:
            self._warn_if_unfinished(self._read_state())

    def _listed_order(self) -> Order:
        """Return the order in which `to_arrow` and `export` list the hits."""
        if self.is_listed_best_first:
            return self._table.best_first
        if "region_pair" in self._manifest.figures:
            return [("region_pair", "ascending"), *BY_INDEX]
        return BY_INDEX

    @property
    def complete(self) -> bool:
        """Tell whether the scan has finished."""
        return self._read_state().complete

    def info(self) -> dict[str, Any]:
        """Return what `dscan info --json` prints."""
        return self.info_record().to_json()

    def info_record(self) -> ResultInfo[Any]:
        """Return `info` as a record, for dscan's own code. Its study is a `study_class`."""
        state = self._read_state()
        info = self._info_at(state)
        study = self._add_counts_from_rows(info.study, state)
        extents_file = self._manifest.names.extents
        if extents_file in state.files:
            extents = json.loads(self._read_file(extents_file, state))
            study = study.replace(extents=SideExtents.from_json(extents))
        return replace(info, path=self.path, private=self._private_path(), study=study)

    def _info_at(self, state: State) -> ResultInfo[Any]:
        """Return `info_of` this result in `state`, or say that its manifest is damaged."""
        try:
            return self.info_of(self._manifest, state)
        except msgspec.ValidationError as error:
            # Format 1 has no checksum that would have shown it.
            raise damaged(self._folder, MANIFEST, "is damaged") from error

    def _add_counts_from_rows(self, study: Any, state: State) -> StudySummary:
        """Return the study with any counts that only reading the hits can give."""
        unchanged: StudySummary = study
        return unchanged

    def _read_file(self, name: str, state: State) -> bytes:
        """Return the content of one of the result's files, checked against the commit log."""
        if name not in state.files:
            raise damaged(self._folder, name, "is not in the log")
        with reading(self._folder):
            return read_file(self._folder, name, state.files[name])

    def variants_file(self) -> bytes:
        """Return the content of the Arrow file that lists the scan's variants."""
        return self._read_file(self._manifest.names.variants, self._read_state())

    def sample_data(self) -> Columns | None:
        """Return the groups and the model of the scan's samples, unless they are gone."""
        with reading(self._folder):
            return private.read_sample_data(self._folder, self._manifest, self._read_state())

    def input_paths(self) -> list[object]:
        """Return the result's own folders and the scan's inputs, which no output may replace."""
        return [self._folder, private.private_folder(self._folder), *self._manifest.input_paths]

    def _private_path(self) -> str | None:
        """Return the folder that holds the data of the scan's single samples, if there is one."""
        if self._manifest.has_samples_inside:
            return str(self._folder / INTERNAL)
        folder = private.private_folder(self._folder)
        with suppress(OSError):
            if any(job == self._manifest.id for job, _ in private.sample_files(folder).values()):
                return str(folder)
        return None

    @takes(FilterOptions)
    def filter(self, **given: Any) -> Self:
        """Return the same result, of which only some rows are read, exported and drawn.

        Nothing is read until then, and only the rows that pass are held. `info` is still of all.
        """
        if "variant" in given:
            given["variant"] = _variant_names(given["variant"])
        limited = {
            threshold: column
            for threshold, column in self.threshold_columns.items()
            if column in self._schema.names
        }
        added = Filter(FilterOptions.only(given), limited).check(self.path)
        filtered = copy(self)
        filtered._filters += (added,)
        return filtered

    def to_arrow(self) -> pa.Table:
        """Return all hits: those of a test best first, and others by `index_a` and `index_b`."""
        rows = self.rows()
        free_bytes = available_memory()
        batches = []
        bytes_read = 0
        with reading(self._folder):
            for batch in rows.read(self._schema.names):
                bytes_read += batch.nbytes
                # How many rows pass a filter is not known until all are read.
                bytes_of_all_rows = batch.nbytes / len(batch) * rows.state.hits
                self._check_room(bytes_read if self._filters else bytes_of_all_rows, free_bytes)
                batches.append(batch)
        return pa.Table.from_batches(batches, self._schema).sort_by(self._order)

    def _check_room(self, table_bytes: float, free_bytes: int) -> None:
        """Refuse to load a table of hits that would not fit in memory while it is sorted."""
        needed = _COPIES * table_bytes
        if needed > free_bytes:
            raise DscanError(
                f"The hits of {self.path} need {'over' if self._filters else 'about'} "
                f"{size(needed)} of memory, and {size(free_bytes)} is free. Use filter() or "
                "to_dask(), or export them to a file."
            )

    def to_pandas(self) -> "pandas.DataFrame":
        """Return all hits, in the order of `to_arrow`."""
        return self.to_arrow().to_pandas()

    def to_dask(self) -> "dask.dataframe.DataFrame":
        """Return the hits as a lazy Dask DataFrame, in no particular order."""
        from dask.dataframe import from_map

        rows = self.rows()
        empty = self._schema.empty_table().to_pandas(types_mapper=dask_dtype)
        # Dask needs one partition at least.
        parts = rows.state.table or [""]
        frame: dask.dataframe.DataFrame = from_map(
            partial(_read_part_as_frame, rows), parts, meta=empty, enforce_metadata=False
        )
        return frame

    def variants(self) -> "pandas.DataFrame":
        """Return a row for each counted variant, with its figures and what became of it."""
        table = pa.ipc.open_file(self.variants_file()).read_all()
        shown = ["input", "index", "chrom", "pos", "id", "status"]
        shown += ["frequency", "missing_rate", "hwe_p", "p_single"]
        return table.select([name for name in shown if name in table.column_names]).to_pandas()

    @takes(ExportOptions)
    def export(self, path: str | os.PathLike[str], **given: Any) -> None:
        """Write the hits as text, in the order of `to_arrow` and in bounded memory.

        Text is gzipped if `path` ends in .gz.
        """
        from dscan.results.export import export_file, export_per_pair, per_pair_files
        from dscan.results.export.reports import chosen_columns, plink, tsv

        options = ExportOptions.only(given)
        target = local_path(path)
        region_pairs = len(self.info_record().study.region_pairs or ())
        if options.per_pair and not region_pairs:
            raise InputError(f"{self.path} was scanned without --pairs. Leave out --per-pair.")
        flag = self._flag_to_export(options)
        if options.format == "tsv":
            report = tsv(chosen_columns(options.columns, self._schema.names))
        else:
            report = plink(*self._plink_report(), self._schema.names)
        filters = pick(FilterOptions, given)
        filtered = self if filters == FilterOptions() else self.filter(**asdict(filters))
        rows = replace(filtered.rows(), flag=flag)
        inputs = InputPaths(self.input_paths())
        command = f"export {self.path} {options}"
        if options.per_pair:
            files = per_pair_files(target, report, region_pairs, inputs, command, options.overwrite)
            export_per_pair(rows, report, self._order, files, region_pairs)
        else:
            files = OutputFiles([target], inputs, command, options.overwrite)
            export_file(rows, report, self._order, files)

    def _flag_to_export(self, options: ExportOptions) -> str | None:
        """Return the boolean column that marks the rows to export, if `options` ask for one."""
        return None

    def _plink_report(self) -> tuple[str, PlinkColumns]:
        """Return the suffix and the columns of the PLINK report that is like this result."""
        raise InputError(f"PLINK has no report like {self.path}. Leave out --format.")

    @takes(PlotOptions, also=PLOT_KEYWORDS)
    def plot(self, path: str | os.PathLike[str] | None = None, **given: Any) -> "Figure":
        """Draw the hits, on `ax` if given, and save them if a .png, .svg or .pdf is named."""
        if not self.figure_function:
            raise InputError(
                f"A result of {self._manifest.scan} has no picture. Export its rows instead."
            )
        return plot_with_options(self.figure_function, self, self.input_paths(), path, given)

    def rows(self) -> Rows:
        """Return a reader of the hits that are committed now, for dscan's own code."""
        state = self._read_state()
        self._warn_if_unfinished(state)
        rows = Rows(self._folder, self._manifest, state, self._table, filters=self._filters)
        return rows.checked()

    def shown_rows(self) -> Rows:
        """Return a reader of the hits that may be shown as the best, which by default are all."""
        return self.rows()

    def _read_state(self) -> State:
        """Return the last record of the commit log, and check the sizes of a finished table."""
        with reading(self._folder):
            self._check_unchanged()
            state = read_state(self._folder, self._manifest)
            sizes = self._folder.sizes() if state.complete else {}
        if state.complete:
            # Their checksums are checked when the parts are read.
            for part in state.table:
                check_size(self._folder, part, state.files[part], sizes.get(part))
        return state

    def _check_unchanged(self) -> None:
        """Raise an error if the folder no longer holds the job that was opened."""
        now = read_manifest(self._folder)
        if now is None or now.id != self._manifest.id:
            raise DscanError(
                f"{self.path} was removed or replaced after it was opened. Open it again with "
                "dscan.open_result."
            )

    def _warn_if_unfinished(self, state: State) -> None:
        """Log that the scan is unfinished, once for each record of its commit log."""
        if state.complete or state.number == self._last_record_warned_of:
            return
        self._last_record_warned_of = state.number
        logger.warning(
            "%s is unfinished: %s are done, so hits may be lacking. Run the same command "
            "again to continue it.",
            self.path,
            self._describe_share_done(self._info_at(state)),
        )

    def _describe_share_done(self, info: ResultInfo[Any]) -> str:
        """Say what share of an unfinished scan's work is done."""
        return f"{info.pairs_done / info.pairs_tested:.1%} of its pairs"

    def facts(self) -> tuple[str, Facts]:
        """Return the title and the rows of the printed summary of the scan and its hits."""
        info = self.info_record()
        if self._manifest.has_samples_inside:
            # A report repeats the summary, and must not give away single samples' values.
            rounded = private.without_extremes(info.study.to_json())
            info = replace(info, study=self.study_class.from_json(rounded))
        rows = [*self.describe(info), *self._describe_findings(info)]
        if info.workers:
            devices = describe_devices([(worker.device, worker.threads) for worker in info.workers])
            rows += [("Time", self._describe_time(info)), ("Devices", devices)]
        if info.private:
            rows.append(("Private", f"{info.private} has single samples' data; do not share it"))
        rows += [("Warning", warning) for warning in info.study.warnings]
        if not info.complete:
            rows.append(("Unfinished", "Run the same command again to continue it."))
        if self._filters:
            rows.append(("Filtered", "only some of these hits are read"))
        state = "complete" if info.complete else "UNFINISHED"
        return f"dscan {info.scan} result {self.path} ({state})", rows

    def _describe_findings(self, info: ResultInfo[Any]) -> SummaryRows:
        """Return the summary's rows on the pairs tested, the hits, and the best of them."""
        if info.complete:
            pairs = f"{info.pairs_tested:,} tested"
        else:
            pairs = f"{info.pairs_done:,} of {info.pairs_tested:,} done"
        best = [f"{name_pair(hit)}  {self._describe_hit(hit)}" for hit in info.best]
        return [("Pairs", pairs), ("Hits", self._describe_hits(info)), *labelled_rows("Best", best)]

    def _describe_hits(self, info: ResultInfo[Any]) -> str:
        """Say how many hits there are. A subclass may add how many are of some kind."""
        return f"{info.hits:,}"

    def _describe_hit(self, hit: Hit) -> str:
        """Give the main figures of one of the best hits."""
        column, _ = self.best_first[0]
        return f"{column} {hit[column]:.4g}"

    def _describe_time(self, info: ResultInfo[Any]) -> str:
        """Say how long the scan has run, and how many pairs it did in a second."""
        rate = sum(worker.pairs_done for worker in info.workers) / info.seconds
        return f"{duration(info.seconds)} of scanning, {rate:.3g} pairs a second"

    def __repr__(self) -> str:
        state = self._read_state()
        words = [self._manifest.scan, f"{state.hits:,} hits"]
        if not state.complete:
            words.append("unfinished")
        if self._filters:
            words.append("filtered")
        return f"<dscan.Result {self.path}: {', '.join(words)}>"


def _with_none_for_nan(hit: Hit) -> Hit:
    """Return the hit with None for each NaN, which JSON cannot hold."""
    # Only NaN differs from itself.
    return {name: value if value == value else None for name, value in hit.items()}


def _variant_names(variants: Any) -> Any:
    """Return a table or other iterable of variants as a list of names. Leave text as it is."""
    if hasattr(variants, "columns"):
        if not {"id", "chrom", "pos"} <= set(variants.columns):
            raise InputError("variant is a table without id, chrom and pos. Give its IDs.")
        by_position = variants.chrom + ":" + variants.pos.astype(str)
        return list(variants.id.where(variants.id != ".", by_position))
    if isinstance(variants, Iterable) and not isinstance(variants, str):
        return list(variants)
    return variants


def _read_part_as_frame(
    rows: Rows, part: str, columns: list[str] | None = None
) -> "pandas.DataFrame":
    """Return one Parquet part as a DataFrame, with only the `columns` that Dask asks for."""
    schema = pa.schema(map(rows.table.schema.field, columns or rows.table.schema.names))
    with reading(rows.folder):
        batches = [
            batch.select(schema.names)
            for batch in (rows.read_part(part, schema.names) if part else ())
        ]
        frame = pa.Table.from_batches(batches, schema).to_pandas(types_mapper=dask_dtype)
    return frame if columns is None else frame[columns]
