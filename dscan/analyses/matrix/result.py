"""A matrix of correlations, as `dscan.ld_matrix` returns it."""

import math
import os
from copy import deepcopy
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import DTypeLike, NDArray

from dscan.analyses.matrix.text import REMEDY, SUFFIXES, read_text, read_variants, suffix_of
from dscan.arrays import Array
from dscan.fs import LocalFolder
from dscan.genotypes.store.layout import MATRIX_ATTRIBUTE, description_at
from dscan.machine.resources import available_memory
from dscan.messages.display import Facts, Summarised, counted, listing, size
from dscan.messages.errors import Damaged, InputError
from dscan.options import PlotOptions
from dscan.options.signatures import takes
from dscan.results.drawing import drawn
from dscan.results.summary import Info, describe_study

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

TABLES = ("variants", "variants_b")
"""Of the rows and of the columns: attributes here, dimensions in Zarr, or files beside it."""


def table_beside(path: Path, table: str) -> Path:
    return path.with_name(path.name.removesuffix(".gz")).with_suffix(f".{table}.tsv")


def check_room(info: Info, free: int, where: str, remedy: str) -> None:
    if (needed := _bytes(info)) > free:
        halve = ", or halve it with --dtype float32" * (info["dtype"] == "float64")
        raise InputError(
            f"The matrix of {info['shape'][0]:,} by {info['shape'][1]:,} variants takes "
            f"{size(needed)}, and {size(free)} is free {where}. {remedy}, or take fewer "
            f"variants with --region or --maf{halve}."
        )


def describe_matrix(info: Info) -> list[tuple[str, str]]:
    return [*describe_study(info), ("Matrix", f"{_shape(info)}, {size(_bytes(info))}")]


def _bytes(info: Info) -> int:
    return int(math.prod(info["shape"]) * np.dtype(info["dtype"]).itemsize)


def _shape(info: Info) -> str:
    return "{:,} x {:,} {}".format(*info["shape"], info["dtype"])


class LdMatrix(Summarised):
    """Signed correlations and the variants that they belong to, from `dscan.ld_matrix`."""

    def __init__(self, path: Path | None, summary: Info, values: Array | None) -> None:
        """Without `values`, they are in the Zarr group or the text at `path`."""
        self._path, self._values, self._id = path, values, summary["id"]
        self._info, self._variants = summary["info"], summary["variants"]
        self.path = str(path) if path else None
        """Where it was saved, if it was."""

    @property
    def r(self) -> NDArray[np.floating[Any]]:
        """A row for each of `variants`, and a column for each of `variants_b`.

        A .npy file is memory-mapped, read-only. Zarr and text are read on first use.
        """
        if self._values is None and self._path and suffix_of(self._path) in SUFFIXES:
            self._values = read_text(self._path, self._info["dtype"])
        if self._values is None:
            from dscan.analyses.matrix.zarr_group import read_matrix

            remedy = f"Read parts of {self._path} with xarray or zarr"
            check_room(self._info, available_memory(), "in memory", remedy)
            self._values = read_matrix(Path(self._path or ""), self._id)
        return self._values

    @property
    def variants(self) -> "pandas.DataFrame":
        """The rows' variants, in order. Each use gives a new table, so sorting one does no harm."""
        import pandas

        return pandas.DataFrame(self._variants[0])

    @property
    def variants_b(self) -> "pandas.DataFrame":
        """The columns' variants. For one region, they are those of the rows."""
        import pandas

        return pandas.DataFrame(self._variants[-1])

    def info(self) -> dict[str, Any]:
        """The shape, the options, and the samples and variants that were used and left out."""
        return {"type": "ld-matrix", "path": self.path, **deepcopy(self._info)}

    @takes(PlotOptions, also=("ax",))
    def plot(self, path: str | os.PathLike[str] | None = None, **given: Any) -> "Figure":
        """Draw its r2, on `ax` if given, and save the picture if a .png, .svg or .pdf is named."""
        from dscan.analyses.pictures.region import of_matrix

        if len(self._variants) > 1:
            raise InputError(
                "A heatmap is of one region, and this matrix pairs two. Draw a result of `dscan "
                "ld`."
            )
        table = {
            name: np.array(self._variants[0][name])
            for name in ("chrom", "pos", "id", "ref", "alt", "frequency")
        }
        return drawn(
            partial(
                of_matrix,
                table,
                self.r,
                self._info["samples"]["used"] if "samples" in self._info else None,
            ),
            [self._path] if self._path else [],
            path,
            given,
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.r, dtype, copy=copy)

    def facts(self) -> tuple[str, Facts]:
        info, facts = self._info, describe_matrix(self._info)
        labels = ["Rows", "Columns"] if len(self._variants) > 1 else ["Order"]
        for label, side, count, table in zip(labels, "ab", info["shape"], TABLES, strict=False):
            extents = [f"{contig}:{first}-{last}" for contig, first, last in info["extents"][side]]
            order = "in the order of --stats" if info["options"].get("stats") else "by position"
            text = f"{counted(count, 'variant')} of {listing(extents, 3)}, {order}"
            facts.append((label, f"{text}, as in {self._name_of(table)}"))
        return f"dscan LD matrix {self.path or 'in memory'}", facts

    def _name_of(self, table: str) -> str:
        if self._path is None:
            return f".{table}"
        if self._path.suffix.lower() != ".zarr":
            return table_beside(self._path, table).name
        return f"the arrays along `{table}`"

    def __repr__(self) -> str:
        return f"<dscan.LdMatrix {self.path or 'in memory'}: {_shape(self._info)}>"


def matrix_at(path: Path) -> LdMatrix | None:
    """Open a saved matrix, with as much as a picture needs. Return None if `path` is none."""
    if path.is_dir():
        return _open_group(path)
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
    summary = {"id": "", "info": {"dtype": "float64"}, "variants": tables}
    if len(tables) > 1:
        # It has no picture, so its values need not be read.
        return LdMatrix(path, summary, None)
    values = _map_npy(path) if suffix == ".npy" else read_text(path, "float64")
    _check_values(path, values, len(tables[0]["pos"]))
    return LdMatrix(path, summary, values)


def _open_group(path: Path) -> LdMatrix | None:
    description = description_at(LocalFolder(path), MATRIX_ATTRIBUTE)
    if not description:
        # No other program's Zarr group has this array.
        if (path / "variant_counted_allele").exists():
            raise Damaged(f"The zarr.json of {path} is missing or damaged. {REMEDY}")
        return None
    from dscan.analyses.matrix import zarr_group

    if not description.keys() >= {"id", "shape", "dtype"}:
        raise Damaged(f"The zarr.json of {path} does not describe its matrix. {REMEDY}")
    tables = zarr_group.read_variants(path, description)
    return LdMatrix(path, {"id": description["id"], "info": description, "variants": tables}, None)


def _map_npy(path: Path) -> Array:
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
