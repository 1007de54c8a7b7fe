"""The text formats of `dscan export`."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dscan.arrow import from_numpy, to_numpy
from dscan.messages.errors import InputError
from dscan.results.text import Column, Format, Layout, plink_layout, tsv_layout


class ExportFormat(NamedTuple):
    """A format of exported hits: its files' suffix, and the layout of its columns."""

    suffix: str
    layout: Layout

    @property
    def columns(self) -> list[str]:
        """Name the columns of the hit table that the report needs."""
        return list(self.layout.columns)


def chosen_columns(asked: str | None, columns: list[str]) -> list[str]:
    """Return the columns that --columns asks for, by default all, and refuse an unknown name."""
    names = [name.strip() for name in asked.split(",") if name.strip()] if asked else columns
    if unknown := [name for name in names if name not in columns]:
        raise InputError(
            f"The hits have no column {unknown[0]!r}. Choose from: {', '.join(columns)}."
        )
    return list(dict.fromkeys(names))


def tsv(columns: list[str]) -> ExportFormat:
    """Make the format of a tab-separated table of `columns`."""
    return ExportFormat(".tsv", tsv_layout(columns))


def plink(suffix: str, known: Mapping[str, tuple[Any, ...]], columns: list[str]) -> ExportFormat:
    """Make the format of a PLINK report, with those of its `known` columns that the hits have.

    `known` has the fields of a `Column` for each, and `columns` names those of the hit table.
    """
    layout = {}
    for name, fields in known.items():
        if name in columns:
            column = Column(*fields)
            layout[name] = column._replace(format=partial(_round_to_six_digits, column.format))
    return ExportFormat(suffix, plink_layout(layout))


def _round_to_six_digits(convert: Format | None, column: pa.Array) -> pa.Array:
    """Round a column of floats to six significant digits, after any conversion."""
    if convert:
        column = convert(column)
    if not pa.types.is_floating(column.type):
        return column
    values = to_numpy(column)
    # Within this range the power of ten is exact, so the quotient prints without stray digits.
    in_range = (np.abs(values) >= 1e-16) & (np.abs(values) < 1e6)
    scale = 10.0 ** (5 - np.floor(np.log10(np.where(in_range, np.abs(values), 1))))
    rounded = np.rint(values * scale) / scale
    rounded[~in_range] = [float(f"{value:.6g}") for value in values[~in_range]]
    return from_numpy(rounded)
