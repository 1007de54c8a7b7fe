"""The hit table's columns and order."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from dscan.arrays import Flags

INT = pa.int64()
FLOAT = pa.float64()
TEXT = pa.string()

LABELS = {"index": INT, "chrom": TEXT, "pos": INT, "id": TEXT, "ref": TEXT, "alt": TEXT}
"""The columns that identify a variant. A hit has them twice, ending in _a and _b."""

Order = list[tuple[str, str]]
"""Sort keys as Arrow takes them: each a column, and "ascending" or "descending"."""
BY_INDEX: Order = [("index_a", "ascending"), ("index_b", "ascending")]


class RowCondition(Protocol):
    """Tells some rows of a hit table from the others."""

    @property
    def columns(self) -> Sequence[str]:
        """Name the columns that it reads."""

    def is_met_by(self, hits: pa.RecordBatch) -> Flags:
        """Flag the hits that meet it. Their columns may be dictionary arrays."""


class HitTable(NamedTuple):
    """The columns of a scan's hits, how they rank, and how many are kept."""

    schema: pa.Schema
    best_first: Order
    """The order from the best hit to the worst, in which no two tie."""
    top: int | None = None
    """If set, only this many of the best rows are kept."""
    shown: RowCondition | None = None
    """If set, only the rows that meet it can be among the summary's best."""

    @property
    def figures(self) -> list[str]:
        """Name the columns of statistics, which follow the two variants' labels."""
        return list(self.schema.names[2 * len(LABELS) :])

    @property
    def row_bytes(self) -> int:
        """Estimate the bytes that one hit takes in memory."""
        return sum(80 if pa.types.is_list(column.type) else 10 for column in self.schema)


def hit_schema(figures: Sequence[str], types: Mapping[str, pa.DataType]) -> pa.Schema:
    """Make the schema of both variants' labels and `figures`, float64 unless in `types`."""
    labels = [(f"{name}_{side}", kind) for side in "ab" for name, kind in LABELS.items()]
    types = {**types, "region_pair": INT}
    return pa.schema(labels + [(name, types.get(name, FLOAT)) for name in figures])


def sort_key(row: dict[str, Any], order: Order) -> tuple[Any, ...]:
    """Return the tuple by which Python sorts a hit into `order`."""
    return tuple(row[name] if direction == "ascending" else -row[name] for name, direction in order)


def dask_dtype(kind: pa.DataType) -> Any:
    """Return the pandas dtype of a column of lists, and None for others, as a `types_mapper`.

    Without it, lists would be Python objects, which Dask takes for text or cannot write.
    """
    import pandas

    return pandas.ArrowDtype(kind) if pa.types.is_list(kind) else None
