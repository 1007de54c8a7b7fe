"""A matrix of correlations, as `dscan.ld_matrix` returns it."""

import math
import os
from pathlib import Path
from tokenize import TokenError
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from msgspec import UNSET, UnsetType, ValidationError
from numpy.lib.format import open_memmap
from numpy.typing import DTypeLike, NDArray

from dscan.analyses.matrix.text import REMEDY, SUFFIXES, read_text, read_variants, suffix_of
from dscan.arrays import Array, Columns
from dscan.fs import LocalFolder
from dscan.genotypes.store.layout import MATRIX_ATTRIBUTE, description_at
from dscan.machine.resources import available_memory
from dscan.messages.display import Facts, Summarised, counted, listing, size
from dscan.messages.errors import Damaged, InputError
from dscan.options import MatrixOptions, PlotOptions
from dscan.options.signatures import takes
from dscan.results.drawing import PLOT_KEYWORDS, plot_with_options
from dscan.results.records import AnalysisInfo, Json, Provenance, StudySummary, as_analysis_info
from dscan.results.summary import SummaryRows, describe_columns, describe_study

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

TABLES = ("variants", "variants_b")
"""The names of the tables of the rows' and the columns' variants, here, in Zarr and in files."""


class MatrixSummary(StudySummary, frozen=True, kw_only=True):
    """What `ld-matrix` says of its study and of its matrix."""

    shape: list[int] = []
    dtype: str = "float64"
    stats_left_out: dict[str, list[str]] | UnsetType = UNSET
    """The names of the variants of --stats that the matrix lacks, by the reason."""
    stats_columns: dict[str, str] | UnsetType = UNSET
    """The heading in --stats that was taken for each role."""

    @property
    def matrix_bytes(self) -> int:
        """Return the size of the matrix's values, in bytes."""
        return int(math.prod(self.shape) * np.dtype(self.dtype).itemsize)

    def describe_shape(self) -> str:
        """Give the matrix's shape and type, such as `200 x 300 float32`."""
        return "{:,} x {:,} {}".format(*self.shape, self.dtype)


class SquareMatrix(NamedTuple):
    """What the picture of a matrix is drawn from."""

    variants: Columns
    r: Array
    samples: int
    """0 if the matrix's file does not say how many there were."""


def table_beside(path: Path, table: str) -> Path:
    """Return the path of the named table of variants that lies beside a matrix's file."""
    return path.with_name(path.name.removesuffix(".gz")).with_suffix(f".{table}.tsv")


def check_room(summary: MatrixSummary, free: int, where: str, remedy: str) -> None:
    """Refuse a matrix that takes more than the `free` bytes in memory or on a disk."""
    if summary.matrix_bytes <= free:
        return
    halve = ", or halve it with --dtype float32" if summary.dtype == "float64" else ""
    raise InputError(
        f"The matrix of {summary.shape[0]:,} by {summary.shape[1]:,} variants takes "
        f"{size(summary.matrix_bytes)}, and {size(free)} is free {where}. {remedy}, or take fewer "
        f"variants with --region or --maf{halve}."
    )


def describe_matrix(info: AnalysisInfo[MatrixSummary]) -> SummaryRows:
    """Return the summary's rows on the study and on the matrix's shape and size."""
    matrix = f"{info.study.describe_shape()}, {size(info.study.matrix_bytes)}"
    return [*describe_study(info), ("Matrix", matrix)]


class LdMatrix(Summarised):
    """Signed correlations and the variants that they belong to, from `dscan.ld_matrix`."""

    def __init__(self, path: Path | None, summary: Json, values: Array | None) -> None:
        """Make the matrix. Without `values`, they are read from the Zarr group or text at `path`.

        `summary` has the matrix's `id`, its `info` as a record or as JSON, and its one or two
        tables of `variants`.
        """
        self._path = path
        self._values = values
        self._id = summary["id"]
        self._info = as_analysis_info(summary["info"], MatrixSummary)
        self._variants = summary["variants"]
        self.path = str(path) if path else None
        """Where it was saved, if it was."""

    @property
    def r(self) -> NDArray[np.floating[Any]]:
        """Return r, with a row for each of `variants` and a column for each of `variants_b`.

        A .npy file is memory-mapped, read-only. Zarr and text are read on first use.
        """
        if self._values is None and self._path and suffix_of(self._path) in SUFFIXES:
            self._values = read_text(self._path, self._info.study.dtype)
        if self._values is None:
            from dscan.analyses.matrix.zarr_group import read_matrix

            remedy = f"Read parts of {self._path} with xarray or zarr"
            check_room(self._info.study, available_memory(), "in memory", remedy)
            self._values = read_matrix(Path(self._path or ""), self._id)
        return self._values

    @property
    def variants(self) -> "pandas.DataFrame":
        """Return the rows' variants, in order. Each use gives a new table, which may be sorted."""
        import pandas

        return pandas.DataFrame(self._variants[0])

    @property
    def variants_b(self) -> "pandas.DataFrame":
        """Return the columns' variants. For one region, they are those of the rows."""
        import pandas

        return pandas.DataFrame(self._variants[-1])

    def info(self) -> dict[str, Any]:
        """Return the shape, the options, and the samples and variants used and left out."""
        return {"type": "ld-matrix", "path": self.path, **self._info.to_json()}

    @takes(PlotOptions, also=PLOT_KEYWORDS)
    def plot(self, path: str | os.PathLike[str] | None = None, **given: Any) -> "Figure":
        """Draw its r2, on `ax` if given, and save the picture if a .png, .svg or .pdf is named."""
        if len(self._variants) > 1:
            raise InputError(
                "A heatmap is of one region, and this matrix pairs two. Draw a result of `dscan "
                "ld`."
            )
        variants = {name: np.array(column) for name, column in self._variants[0].items()}
        subject = SquareMatrix(variants, self.r, self._info.study.samples.used)
        inputs = [self._path] if self._path else []
        return plot_with_options(
            "dscan.figures.content.matrix:plot_matrix", subject, inputs, path, given
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.r, dtype, copy=copy)

    def facts(self) -> tuple[str, Facts]:
        """Return the title and the rows of the printed summary of the study and the matrix."""
        rows = describe_matrix(self._info) + describe_columns(self._info.study.stats_columns or {})
        if len(self._variants) > 1:
            rows += [("Rows", self._describe_axis(0)), ("Columns", self._describe_axis(1))]
        else:
            rows.append(("Order", self._describe_axis(0)))
        return f"dscan LD matrix {self.path or 'in memory'}", rows

    def _describe_axis(self, axis: int) -> str:
        """Say which variants lie along an axis of the matrix, and where they are listed."""
        study = self._info.study
        extents = (study.extents.a, study.extents.b)[axis] if study.extents else []
        regions = [f"{extent.contig}:{extent.first}-{extent.last}" for extent in extents]
        has_statistics = self._info.provenance.options_as(MatrixOptions).stats
        order = "in the order of --stats" if has_statistics else "by position"
        return (
            f"{counted(study.shape[axis], 'variant')} of {listing(regions, 3)}, {order}, "
            f"as in {self._where_table_is(TABLES[axis])}"
        )

    def _where_table_is(self, table: str) -> str:
        """Name the attribute, the file or the Zarr arrays that hold a table of variants."""
        if self._path is None:
            return f".{table}"
        if self._path.suffix.lower() != ".zarr":
            return table_beside(self._path, table).name
        return f"the arrays along `{table}`"

    def __repr__(self) -> str:
        return f"<dscan.LdMatrix {self.path or 'in memory'}: {self._info.study.describe_shape()}>"


def matrix_at(path: Path) -> LdMatrix | None:
    """Open a saved matrix, with as much as a picture needs. Return None if `path` is none."""
    if path.is_dir():
        return _open_zarr_matrix(path)
    suffix = suffix_of(path)
    if not path.is_file() or suffix not in (".npy", *SUFFIXES):
        return None
    of_rows, of_columns = (table_beside(path, table) for table in TABLES)
    if not of_rows.exists():
        # With these suffixes, it may be a table of genotypes.
        if suffix in (".txt", ".tsv"):
            return None
        raise InputError(f"{path} has no {of_rows.name} beside it to name its variants. {REMEDY}")
    tables = [read_variants(table) for table in (of_rows, of_columns) if table.exists()]
    unknown = AnalysisInfo(study=MatrixSummary(), provenance=Provenance())
    summary = {"id": "", "info": unknown, "variants": tables}
    if len(tables) > 1:
        # It has no picture, so its values need not be read.
        return LdMatrix(path, summary, None)
    values = _map_npy(path) if suffix == ".npy" else read_text(path, "float64")
    _check_values(path, values, len(tables[0]["pos"]))
    return LdMatrix(path, summary, values)


def _open_zarr_matrix(path: Path) -> LdMatrix | None:
    """Open the matrix in a Zarr group. Return None if the folder holds something else."""
    description = description_at(LocalFolder(path), MATRIX_ATTRIBUTE)
    if not description:
        # No other program's Zarr group has this array.
        if (path / "variant_counted_allele").exists():
            raise Damaged(f"The zarr.json of {path} is missing or damaged. {REMEDY}")
        return None
    from dscan.analyses.matrix import zarr_group

    undescribed = Damaged(f"The zarr.json of {path} does not describe its matrix. {REMEDY}")
    if not description.keys() >= {"id", "shape", "dtype"}:
        raise undescribed
    try:
        info = as_analysis_info(description, MatrixSummary)
    except ValidationError as error:
        raise undescribed from error
    tables = zarr_group.read_variants(path, description)
    return LdMatrix(path, {"id": description["id"], "info": info, "variants": tables}, None)


def _map_npy(path: Path) -> Array:
    """Map a .npy file into memory, read-only, or say that it is damaged."""
    try:
        return open_memmap(path, "r")
    # NumPy parses the header as Python.
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise Damaged(f"{path} is truncated or damaged ({error!s:.200}). {REMEDY}") from error


def _check_values(path: Path, values: Array, variants: int) -> None:
    """Refuse values that are not the correlations among so many variants."""
    if values.shape != (variants, variants):
        raise Damaged(
            f"{path} has {' by '.join(f'{length:,}' for length in values.shape)} values, but its "
            f"table has {counted(variants, 'variant')}. A file is truncated, missing or of "
            f"another matrix. {REMEDY}"
        )
    # Only the diagonal, since a picture may need little of a large memory map.
    if values.dtype.kind != "f" or not np.allclose(values.diagonal(), 1):
        raise Damaged(f"{path} is damaged: its diagonal is not all 1. {REMEDY}")
