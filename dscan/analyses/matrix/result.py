"""A matrix of correlations, as `dscan.ld_matrix` returns it."""

import math
import os
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dscan.analyses.matrix.text import SUFFIXES, suffix_of
from dscan.arrays import Array
from dscan.display import Facts, Summarised, counted, listing, size
from dscan.errors import InputError
from dscan.fs import LocalFolder
from dscan.genotypes.store.layout import MATRIX_ATTRIBUTE, description_at
from dscan.options import PlotOptions
from dscan.options.signatures import takes
from dscan.resources import available_memory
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
            self._values = np.loadtxt(self._path, self._info["dtype"], ndmin=2)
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
    """A matrix that was saved, with as much as a picture needs. None if `path` is none."""
    if description := description_at(LocalFolder(path), MATRIX_ATTRIBUTE):
        from dscan.analyses.matrix.zarr_group import read_variants

        return LdMatrix(
            path,
            {"id": description["id"], "info": description, "variants": read_variants(path)},
            None,
        )
    beside = [table_beside(path, table) for table in TABLES] if path.is_file() else []
    if not beside or not beside[0].exists() or suffix_of(path) not in (".npy", *SUFFIXES):
        return None
    import pandas

    tables = [
        pandas.read_csv(
            one, sep="\t", dtype={"chrom": str, "id": str}, keep_default_na=False
        ).to_dict("list")
        for one in beside
        if one.exists()
    ]
    return LdMatrix(
        path,
        {"id": "", "info": {"dtype": "float64"}, "variants": tables},
        np.load(path, "r") if suffix_of(path) == ".npy" else None,
    )
