"""A matrix of correlations, as `dscan.ld_matrix` returns it."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from dscan.display import Facts, as_html, as_text, counted, listing, size
from dscan.results.arrow import from_numpy, from_text
from dscan.results.summary import describe_study

if TYPE_CHECKING:
    import pandas

TABLES = ("variants", "variants_b")
"""Of the rows and of the columns: attributes here, dimensions in Zarr, files beside a .npy."""


def table_beside(path: Path, table: str) -> Path:
    return path.with_suffix(f".{table}.tsv")


def _frame(columns: Mapping[str, NDArray[Any]]) -> "pandas.DataFrame":
    arrays = [
        from_text(column.tolist()) if column.dtype.kind == "T" else from_numpy(column)
        for column in columns.values()
    ]
    return pa.RecordBatch.from_arrays(arrays, list(columns)).to_pandas()


class LdMatrix:
    """Signed correlations and the variants that they belong to, from `dscan.ld_matrix`."""

    def __init__(
        self,
        path: Path | None,
        info: dict[str, Any],
        variants: Sequence[Mapping[str, NDArray[Any]]],
        read: Callable[[], NDArray[Any]],
    ) -> None:
        self._path, self._info, self._variants, self._read = path, info, variants, read

    @property
    def path(self) -> str | None:
        """Where it was saved, if it was."""
        return str(self._path) if self._path else None

    @cached_property
    def r(self) -> NDArray[np.floating[Any]]:
        """A row for each of `variants`, and a column for each of `variants_b`.

        A .npy file is memory-mapped, read-only. Zarr is read into memory on first use.
        """
        return self._read()

    @property
    def variants(self) -> "pandas.DataFrame":
        """The rows' variants, in order. Each use gives a new table, so sorting one does no harm."""
        return _frame(self._variants[0])

    @property
    def variants_b(self) -> "pandas.DataFrame":
        """The columns' variants. For one region, they are those of the rows."""
        return _frame(self._variants[-1])

    def info(self) -> dict[str, Any]:
        """The shape, the options, and the samples and variants that were used and left out."""
        return {"type": "ld-matrix", "path": self.path, **deepcopy(self._info)}

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.r, dtype, copy=copy)

    @property
    def _shape(self) -> str:
        rows, columns = self._info["shape"]
        return f"{rows:,} x {columns:,} {self._info['dtype']}"

    def _facts(self) -> tuple[str, Facts]:
        info = self._info
        facts = describe_study(info["input"], info | {"pairs_too_close": 0})
        rows, columns = info["shape"]
        nbytes = rows * columns * np.dtype(info["dtype"]).itemsize
        facts.append(("Matrix", f"{self._shape}, {size(nbytes)}"))
        labels = ["Rows", "Columns"] if len(self._variants) > 1 else ["Order"]
        for label, side, count, table in zip(labels, "ab", info["shape"], TABLES, strict=False):
            extents = [f"{contig}:{first}-{last}" for contig, first, last in info["extents"][side]]
            text = f"{counted(count, 'variant')} of {listing(extents, 3)}, by position"
            facts.append((label, f"{text}, as in {self._name_of(table)}"))
        return f"dscan LD matrix {self.path or 'in memory'}", facts

    def _name_of(self, table: str) -> str:
        if self._path is None:
            return f".{table}"
        if self._path.suffix.lower() == ".npy":
            return table_beside(self._path, table).name
        return f"the arrays along `{table}`"

    def __str__(self) -> str:
        return as_text(*self._facts())

    def __repr__(self) -> str:
        return f"<dscan.LdMatrix {self.path or 'in memory'}: {self._shape}>"

    def _repr_html_(self) -> str:
        return as_html(*self._facts())
