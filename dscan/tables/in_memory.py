"""Turning a Series, DataFrame, array, dict or list into a `Frame`, which is read as a file is."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from dscan.messages.errors import InputError
from dscan.options import Frame, Repeated
from dscan.options.variant_sets import is_file_name
from dscan.tables.cells import plain_name
from dscan.tables.headings import has_role
from dscan.tables.sample_table import ID_NAME

if TYPE_CHECKING:
    import pandas
    import pyarrow

_OF_SAMPLES = {"pheno": "phenotype", "covar": "covariate", "groups": "group", "strata": "stratum"}
_OF_VARIANTS = {"stats": "P", "annotations": "annotation"}
"""The options that take such tables, each with the heading for values that have none."""
_SETS = ("set_a", "set_b", "condition")
_LISTS = ("samples", "exclude_samples", "variants", "exclude_variants", *_SETS)
_NAMES = {*_OF_SAMPLES, *_OF_VARIANTS, *_LISTS, "pairs", "variant_pairs", "genetic_map", "blocks"}


def with_frames(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `given` options, with a `Frame` for each table or list in memory."""
    options = dict(given)
    for name in (name for name in given if name in _NAMES and _is_in_memory(name, given[name])):
        try:
            options[name] = _make_frame(name, given[name])
        except InputError:
            raise
        except (ValueError, TypeError, IndexError, OverflowError, NotImplementedError) as error:
            forms = "a path, a Series, a DataFrame, an array, a dict or a list"
            raise InputError(f"{name} must be {forms} ({error}).") from error
    return options


def _is_in_memory(name: str, value: Any) -> bool:
    """Tell whether an option's value is data, and not paths or a scalar."""
    if value is None or isinstance(value, Repeated | str | bytes | os.PathLike | int | float):
        return False
    items = value if isinstance(value, list | tuple) and name in _LISTS else ()
    words = (item for item in items if isinstance(item, str))
    return not (any(isinstance(i, os.PathLike) for i in items) or any(map(is_file_name, words)))


def _make_frame(name: str, value: Any) -> Frame:
    """Convert the value of the option `name`."""
    import pandas
    import pyarrow

    if hasattr(value, "dims") and hasattr(value, "coords"):
        labels = [value[key].values for key in ("sample_id", value.dims[0]) if key in value.coords]
        value = value.to_pandas().set_axis(labels[0]).rename_axis("IID") if labels else value.values
    if hasattr(value, "to_pandas"):
        value = value.to_pandas()
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, Mapping):
        value = _from_mapping(name, dict(value))
    frame = Frame(name)
    if name in _OF_SAMPLES:
        table, frame.is_in_order = _sample_table(name, _with_headings(value, _OF_SAMPLES[name]))
    elif name in _LISTS:
        table, frame.is_in_order = _list_table(name, value)
    else:
        table = _variant_table(name, value) if name in _OF_VARIANTS else pandas.DataFrame(value)
    # An empty list makes no column, and the reader needs one.
    table = table if table.shape[1] else pandas.DataFrame([None])
    frame.has_header = not isinstance(table.columns, pandas.RangeIndex)
    columns = [_to_arrow(column) for _, column in table.items()]
    frame.table = pyarrow.Table.from_arrays(columns, [*map(str, table.columns)])
    return frame


def _to_arrow(column: "pandas.Series") -> "pyarrow.Array":
    """Convert a column to numbers if it holds nothing else, and otherwise to text."""
    import pandas
    import pyarrow

    kind = pandas.api.types.infer_dtype(column)
    if kind not in ("integer", "floating", "mixed-integer-float"):
        column = column.str.decode("utf-8", "replace") if kind == "bytes" else column
        return pyarrow.array(column.astype("string"), pyarrow.string())
    if getattr(column.dtype, "itemsize", 8) < 8 and kind == "floating":
        # In single precision, 0.1 is meant as it is printed.
        column = column.astype(str)
    return pyarrow.array(column.astype("Int64" if kind == "integer" else "Float64"))


def _from_mapping(name: str, value: dict[Any, Any]) -> Any:
    """Convert a dict of values by name, of columns by heading, or of samples by group."""
    import pandas

    is_list = [*map(pandas.api.types.is_list_like, value.values())]
    if name in ("groups", "strata") and all(is_list) and not _has_names(value):
        rows = [(sample, group) for group in value for sample in value[group]]
        return pandas.DataFrame(rows, columns=["IID", _OF_SAMPLES[name]])
    return pandas.DataFrame(value) if any(is_list) else pandas.Series(value).rename(index=str)


def _has_names(headings: Any) -> bool:
    """Tell whether any heading is that of samples' names."""
    return any(ID_NAME.fullmatch(plain_name(str(heading))) for heading in headings)


def _with_headings(value: Any, heading: str) -> "pandas.DataFrame":
    """Convert a value to a DataFrame, naming columns after `heading` if they have no names."""
    import pandas

    table = pandas.DataFrame(value)
    if not all(isinstance(column, int) for column in table.columns):
        return table
    numbered = [f"{heading}{n + 1}" for n in range(table.shape[1])]
    return table.set_axis([heading] if len(numbered) == 1 else numbered, axis=1)


def _may_be_row_numbers(index: "pandas.Index") -> bool:
    """Tell whether an index holds numbers and has no name, so that it may name nothing."""
    return index.name in (None, "index") and index.dtype.kind in "iuf"


def _is_in_order(name: str, index: "pandas.Index") -> bool:
    """Tell whether an index counts rows from 0, and refuse any other unnamed numeric index."""
    is_range = (getattr(index, "start", None), getattr(index, "step", None)) == (0, 1)
    if _may_be_row_numbers(index) and not is_range:
        raise InputError(
            f"The index of {name} has numbers, which may be samples' names, or row numbers that "
            "are left from sorting or filtering. If they are names, give it with "
            ".rename_axis('IID'). If not, make the names its index."
        )
    return _may_be_row_numbers(index)


def _sample_table(name: str, table: "pandas.DataFrame") -> "tuple[pandas.DataFrame, bool]":
    """Move any names of samples into columns, and tell whether the rows go by order alone."""
    import pandas

    for column in table.select_dtypes("category") if name == "covar" else ():
        if not _has_names([column]):
            table = table.assign(**{column: table[column].cat.rename_categories("level {}".format)})
    # A first column of distinct texts holds names, under a heading of the user's own.
    first = table.iloc[:, 0]
    has_texts = table.shape[1] > 1 and pandas.api.types.is_string_dtype(first) and first.is_unique
    if _has_names(table.columns) or (has_texts and _may_be_row_numbers(table.index)):
        return table, False
    if _is_in_order(name, table.index):
        return table, True
    return table.rename_axis(["FID", "IID"][-table.index.nlevels :]).reset_index(), False


def _list_table(name: str, value: Any) -> "tuple[pandas.DataFrame, bool]":
    """Convert a list or a mask to a DataFrame, and tell whether it is a mask without names."""
    import pandas

    if isinstance(value, pandas.DataFrame):
        if value.empty or not all(map(pandas.api.types.is_bool_dtype, value.dtypes)):
            only_numbers_rows = value.index.dtype.kind in "iu" and not value.index.name
            return value.reset_index(drop=only_numbers_rows), False
        if value.shape[1] != 1:
            raise InputError(f"{name} has several columns of True and False. Give one.")
        value = value.iloc[:, 0]
    values = pandas.Series(value if isinstance(value, pandas.Series) else list(value))
    if pandas.api.types.is_bool_dtype(values):
        if "samples" not in name and _may_be_row_numbers(values.index):
            raise InputError(
                f"{name} is a mask without IDs. Give the rows that it chooses, as in "
                "store.variants()[mask]."
            )
        if _is_in_order(name, values.index):
            return pandas.DataFrame(values.to_numpy(int)), True
        values = values.index[values]
    return pandas.DataFrame(values.tolist()), False


def _variant_table(name: str, value: Any) -> "pandas.DataFrame":
    """Convert a table of variants to a DataFrame, moving IDs from its index into a column."""
    is_series = hasattr(value, "to_frame")
    if name == "stats" and is_series and not has_role(str(value.name), "neglog10_p"):
        value = value.rename("P")
    table = _with_headings(value, _OF_VARIANTS[name])
    if any(has_role(str(column), "id") for column in table) or table.index.dtype.kind in "iu":
        return table
    return (table if table.index.nlevels > 1 else table.rename_axis("SNP")).reset_index()
