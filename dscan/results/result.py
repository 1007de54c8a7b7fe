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
from dscan.results.drawing import drawn
from dscan.results.files import check_size, damaged, read_file
from dscan.results.filtering import Filter
from dscan.results.log import State, read_state
from dscan.results.manifest import INTERNAL, Manifest, existing_manifest, read_manifest
from dscan.results.rows import Rows
from dscan.results.schema import BY_INDEX, HitTable, Order, dask_dtype, hit_schema
from dscan.results.summary import Info, describe_devices, describe_study, name_pair

if TYPE_CHECKING:
    import dask.dataframe
    import pandas
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

logger = logging.getLogger(__name__)

# Sorting holds a second copy of the table, and pandas makes a third.
_COPIES = 3


class Result(Summarised):
    """The hits of a scan, as it returns them or as `dscan.open_result` opens them.

    If the scan is still running, each call sees what has been written by then.
    """

    types: ClassVar[dict[str, pa.DataType]] = {}
    """Of the figures that are not float64."""
    best_first: ClassVar[Order] = BY_INDEX
    is_listed_best_first: ClassVar[bool] = True
    """Otherwise its rows are listed by region pair and index."""
    limited: ClassVar[dict[str, str]] = {}
    """The column that each threshold of `filter` is for."""

    @classmethod
    def table(cls, figures: Sequence[str], top: int | None = None) -> HitTable:
        # Two region pairs may share a pair of variants.
        last = [("region_pair", "ascending")] * ("region_pair" in figures)
        return HitTable(hit_schema(figures, cls.types), cls.best_first + last, top)

    @classmethod
    def info_of(cls, manifest: Manifest, state: State) -> Info:
        """All of `info` that needs no other file."""
        return {
            "format_version": manifest.format_version,
            "scan": manifest.scan,
            "complete": state.complete,
            "pairs_tested": manifest.pairs_tested,
            "pairs_done": state.pairs_done,
            "hits": state.hits,
            **state.tallies,
            "seconds": state.seconds,
            "workers": state.workers,
            "input": manifest.input,
            "options": manifest.options,
            **manifest.study,
            **state.summary,
            # JSON has no NaN, and only NaN differs from itself.
            "best": [{k: v if v == v else None for k, v in row.items()} for row in state.best],
            "versions": manifest.versions,
        }

    @classmethod
    def describe(cls, info: Info) -> list[tuple[str, str]]:
        """The summary's rows on what is known before any pair is scanned."""
        rule = [("Threshold", info["threshold"]["rule"])] if "threshold" in info else []
        return describe_study(info) + rule

    def __init__(self, folder: Folder, warn: bool = True) -> None:
        manifest = existing_manifest(folder)
        self._folder, self._manifest = folder, manifest
        self._table = self.table(manifest.figures)
        self._schema, self._order = self._table.schema, self._table.best_first
        if not self.is_listed_best_first:
            self._order = [("region_pair", "ascending")] * ("region_pair" in manifest.figures)
            self._order += BY_INDEX
        self._warned_at = -1
        self._filters: tuple[Filter, ...] = ()
        self.path = str(folder)
        """The folder of Parquet files, which pandas, pyarrow, Dask and DuckDB can read."""
        if warn:
            self._warn_if_unfinished()

    @property
    def complete(self) -> bool:
        return self._state().complete

    def info(self) -> dict[str, Any]:
        """What `dscan info --json` prints."""
        state, name = self._state(), self._manifest.names.extents
        extents = {"extents": json.loads(self._file(name, state))} if name in state.files else {}
        paths = {"path": self.path, "private": self._private_path()}
        return {"type": "result", **paths, **self._info(state), **extents}

    def _info(self, state: State) -> Info:
        return self.info_of(self._manifest, state)

    def _file(self, name: str, state: State) -> bytes:
        if name not in state.files:
            raise damaged(self._folder, name, "is not in the log")
        with reading(self._folder):
            return read_file(self._folder, name, state.files[name])

    def variants_file(self) -> bytes:
        return self._file(self._manifest.names.variants, self._state())

    def sample_data(self) -> Columns | None:
        """Return the groups and the model of the scan's samples, unless they are gone."""
        with reading(self._folder):
            return private.read_sample_data(self._folder, self._manifest, self._state())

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
        """The same result, of which only some rows are read, exported and drawn.

        Nothing is read until then, and only the rows that pass are held. `info` is still of all.
        """
        if hasattr(given.get("variant"), "columns"):
            table = given["variant"]
            if not {"id", "chrom", "pos"} <= {*table.columns}:
                raise InputError("variant is a table without id, chrom and pos. Give its IDs.")
            given["variant"] = table.id.where(
                table.id != ".", table.chrom + ":" + table.pos.astype(str)
            )
        if isinstance(variants := given.get("variant"), Iterable) and not isinstance(variants, str):
            given["variant"] = list(variants)
        narrower = copy(self)
        narrower._filters += (Filter(FilterOptions.only(given), self.limited).check(self.path),)
        return narrower

    def to_arrow(self) -> pa.Table:
        """All hits: those of a test best first, and others by `index_a` and `index_b`."""
        rows, batches, held, free = self.rows(), [], 0, available_memory()
        with reading(self._folder):
            for batch in rows.read(self._schema.names):
                held += batch.nbytes
                if (
                    needed := _COPIES
                    * (held if self._filters else batch.nbytes / len(batch) * rows.state.hits)
                ) > free:
                    raise DscanError(
                        f"The hits of {self.path} need {'over' if self._filters else 'about'} "
                        f"{size(needed)} of memory, and {size(free)} is free. Use filter() or "
                        "to_dask(), or export them to a file."
                    )
                batches.append(batch)
        table = pa.Table.from_batches(batches, self._schema)
        return table.sort_by(self._order)

    def to_pandas(self) -> "pandas.DataFrame":
        """All hits, in the order of `to_arrow`."""
        return self.to_arrow().to_pandas()

    def to_dask(self) -> "dask.dataframe.DataFrame":
        """The hits as a lazy Dask DataFrame, in no particular order."""
        from dask.dataframe import from_map

        rows = self.rows()
        empty = self._schema.empty_table().to_pandas(types_mapper=dask_dtype)
        read, parts = partial(_as_frame, rows), rows.state.table or [""]
        frame: dask.dataframe.DataFrame = from_map(read, parts, meta=empty, enforce_metadata=False)
        return frame

    def variants(self) -> "pandas.DataFrame":
        """A row for each variant that was counted, with its figures and what became of it."""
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
        region_pairs = len(self.info().get("region_pairs", ()))
        if options.per_pair and not region_pairs:
            raise InputError(f"{self.path} was scanned without --pairs. Leave out --per-pair.")
        if options.leads and "is_lead" not in self._schema.names:
            raise InputError(
                f"{self.path} has no leads, since it is not grouped into locus pairs. Group it "
                "first, or leave out --leads."
            )
        if options.format == "tsv":
            report = tsv(chosen_columns(options.columns, self._schema.names))
        elif layout := self._plink_report():
            report = plink(*layout, self._schema.names)
        else:
            raise InputError(f"PLINK has no report like {self.path}. Leave out --format.")
        chosen = pick(FilterOptions, given)
        narrower = self if chosen == FilterOptions() else self.filter(**asdict(chosen))
        rows, order = (
            replace(narrower.rows(), flag="is_lead" if options.leads else None),
            self._order,
        )
        inputs, command = InputPaths(self.input_paths()), f"export {self.path} {options}"
        if options.per_pair:
            files = per_pair_files(target, report, region_pairs, inputs, command, options.overwrite)
            export_per_pair(rows, report, order, files, region_pairs)
        else:
            files = OutputFiles([target], inputs, command, options.overwrite)
            export_file(rows, report, order, files)

    def _plink_report(self) -> tuple[str, dict[str, tuple[Any, ...]]] | None:
        """Its suffix, and for each column the fields of `text.Column`."""
        return None

    @takes(PlotOptions, also=("ax",))
    def plot(self, path: str | os.PathLike[str] | None = None, **given: Any) -> "Figure":
        """Draw the hits, on `ax` if given, and save them if a .png, .svg or .pdf is named."""

        def draw(options: PlotOptions, ax: "Axes | None") -> "Figure":
            # The summary first: if the scan ends in between, the picture must not seem whole.
            info = self.info()
            with reading(self._folder):
                return self._draw(self.rows(), info, options, ax)

        return drawn(draw, self.input_paths(), path, given)

    def _draw(self, rows: Rows, info: Info, options: PlotOptions, ax: "Axes | None") -> "Figure":
        raise InputError(f"A result of {info['scan']} has no picture. Export its rows instead.")

    def rows(self) -> Rows:
        """For dscan's own readers."""
        state = self._warn_if_unfinished()
        return Rows(
            self._folder, self._manifest, state, self._table, filters=self._filters
        ).checked()

    def _state(self) -> State:
        with reading(self._folder):
            self._check_unchanged()
            state = read_state(self._folder, self._manifest)
            # Only reading them shows more, which every reader of the rows does.
            sizes = self._folder.sizes() if state.complete else {}
        for part in state.table if state.complete else ():
            check_size(self._folder, part, state.files[part], sizes.get(part))
        return state

    def _check_unchanged(self) -> None:
        now = read_manifest(self._folder)
        if now is None or now.id != self._manifest.id:
            raise DscanError(
                f"{self.path} was removed or replaced after it was opened. Open it again with "
                "dscan.open_result."
            )

    def _warn_if_unfinished(self) -> State:
        state = self._state()
        if not state.complete and state.number != self._warned_at:
            self._warned_at = state.number
            logger.warning(
                "%s is unfinished: %s are done, so hits may be lacking. Run the same command "
                "again to continue it.",
                self.path,
                self._share_done(self.info_of(self._manifest, state)),
            )
        return state

    def _share_done(self, info: Info) -> str:
        return f"{info['pairs_done'] / info['pairs_tested']:.1%} of its pairs"

    def facts(self) -> tuple[str, Facts]:
        info = self.info()
        if self._manifest.has_samples_inside:
            # A report repeats the summary.
            info = private.without_extremes(info)
        facts = [*self.describe(info), *self._findings(info)]
        if workers := [(worker["device"], worker["threads"]) for worker in info["workers"]]:
            facts += [("Time", self._time(info)), ("Devices", describe_devices(workers))]
        if info["private"]:
            facts.append(
                ("Private", f"{info['private']} has single samples' data; do not share it")
            )
        facts += [("Warning", warning) for warning in info["warnings"]]
        if not info["complete"]:
            facts.append(("Unfinished", "Run the same command again to continue it."))
        facts += [("Filtered", "only some of these hits are read")] * bool(self._filters)
        state = "complete" if info["complete"] else "UNFINISHED"
        return f"dscan {info['scan']} result {self.path} ({state})", facts

    def _findings(self, info: Info) -> list[tuple[str, str]]:
        pairs = f"{info['pairs_tested']:,} tested"
        if not info["complete"]:
            pairs = f"{info['pairs_done']:,} of {info['pairs_tested']:,} done"
        best = [f"{name_pair(hit)}  {self._figures(hit)}" for hit in info["best"]]
        facts = [("Pairs", pairs), ("Hits", f"{info['hits']:,}" + self._among_hits(info))]
        return facts + [("" if place else "Best", text) for place, text in enumerate(best)]

    def _among_hits(self, info: Info) -> str:
        return ""

    def _figures(self, hit: Info) -> str:
        """What the summary says of one of the best hits."""
        return f"{self.best_first[0][0]} {hit[self.best_first[0][0]]:.4g}"

    def _time(self, info: Info) -> str:
        rate = sum(worker["pairs_done"] for worker in info["workers"]) / info["seconds"]
        return f"{duration(info['seconds'])} of scanning, {rate:.3g} pairs a second"

    def __repr__(self) -> str:
        state = self._state()
        unfinished = "" if state.complete else ", unfinished"
        unfinished += ", filtered" * bool(self._filters)
        return f"<dscan.Result {self.path}: {self._manifest.scan}, {state.hits:,} hits{unfinished}>"


def _as_frame(rows: Rows, part: str, columns: list[str] | None = None) -> "pandas.DataFrame":
    """Dask gives the `columns` that it needs."""
    schema = pa.schema(map(rows.table.schema.field, columns or rows.table.schema.names))
    with reading(rows.folder):
        batches = [
            batch.select(schema.names)
            for batch in (rows.read_part(part, schema.names) if part else ())
        ]
        frame = pa.Table.from_batches(batches, schema).to_pandas(types_mapper=dask_dtype)
    return frame if columns is None else frame[columns]
