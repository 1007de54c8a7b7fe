"""A Series, DataFrame, array, dict or list in place of a side file.

Each is written as the file that it stands for, so that one reader checks both, and a job knows
both by their content.
"""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dscan.messages.errors import InputError
from dscan.options import FILE, FILES, Options, Repeated, declared_in
from dscan.options.variant_sets import is_file_name
from dscan.tables.headings import has_role
from dscan.tables.reading import IN_ORDER, plain_name
from dscan.tables.sample_table import ID_NAME

if TYPE_CHECKING:
    import pandas

_SAMPLE_TABLES = {
    "pheno": "phenotype",
    "covar": "covariate",
    "groups": "group",
    "strata": "stratum",
}
_VARIANT_TABLES = {"stats": "P", "annotations": "annotation"}
"""The options that take such tables, each with the heading for values that have none."""
_LISTS = (
    "samples",
    "exclude_samples",
    "variants",
    "exclude_variants",
    "set_a",
    "set_b",
    "condition",
)
UNSAVED = "dscan-unsaved-"
"""The start of the name of a folder for such files, or for a result that was given no path."""


@contextmanager
def as_files(given: Mapping[str, Any], *classes: type[Options]) -> Iterator[dict[str, Any]]:
    """Yield the `given` options, with each table or list in memory replaced by a temporary file."""
    kinds = {option.name: option.metadata["kind"] for option in declared_in(*classes)}
    takes_file = {name for name, kind in kinds.items() if kind in (FILE, FILES) or kind.may_be_file}
    values = {
        name: given[name] for name in takes_file & given.keys() if _is_in_memory(name, given[name])
    }
    if not values:
        yield dict(given)
        return
    with tempfile.TemporaryDirectory(prefix=UNSAVED) as folder:
        paths = {
            name: _write_side_file(Path(folder), name, value) for name, value in values.items()
        }
        try:
            yield {**given, **{name: str(path) for name, path in paths.items()}}
        except InputError as error:
            raise type(error)(
                str(error).replace(f"{folder}{os.sep}", "").replace(IN_ORDER, "")
            ) from error


def _is_in_memory(name: str, value: Any) -> bool:
    """Tell whether an option's value is data to write to a file, and not paths or a scalar."""
    if isinstance(value, Repeated):
        return False
    if isinstance(value, list | tuple) and name in _LISTS:
        return not any(
            isinstance(item, os.PathLike) or (isinstance(item, str) and is_file_name(item))
            for item in value
        )
    return not (value is None or isinstance(value, str | bytes | os.PathLike | int | float))


def _write_side_file(folder: Path, name: str, value: Any) -> Path:
    """Write the value of the option `name` into `folder` as a TSV, and return its path."""
    import pandas

    if hasattr(value, "dims") and hasattr(value, "coords"):
        value = _from_xarray(value)
    if hasattr(value, "to_pandas"):
        value = value.to_pandas()
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    is_in_order = False
    try:
        if name in _SAMPLE_TABLES:
            table, is_in_order = _sample_frame(name, value)
        elif name in _LISTS:
            table, is_in_order = _list_frame(name, value)
        else:
            table = _variant_frame(name, value)
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{name} must be a path, a Series, a DataFrame, an array, a dict or a list ({error})."
        ) from error
    path = folder / (name + IN_ORDER if is_in_order else name)
    has_header = not isinstance(table.columns, pandas.RangeIndex)
    table.to_csv(path, sep="\t", index=False, header=has_header, na_rep="NA")
    return path


def _from_xarray(array: Any) -> Any:
    """Convert a DataArray to pandas if a coordinate names its rows, and otherwise to NumPy."""
    import pandas

    if "sample_id" not in array.coords and array.dims[0] not in array.coords:
        return array.values
    names = array.coords.get("sample_id", array.coords.get(array.dims[0]))
    return array.to_pandas().set_axis(pandas.Index(names.values, name="IID"))


def _as_frame(value: Any, heading: str) -> "pandas.DataFrame":
    """Convert a value to a DataFrame, naming columns after `heading` if they have no names."""
    import pandas

    if isinstance(value, Mapping):
        is_by_column = any(map(pandas.api.types.is_list_like, value.values()))
        value = pandas.DataFrame(dict(value)) if is_by_column else _series_by_name(value)
    table = pandas.DataFrame(value)
    if all(isinstance(column, int) for column in table.columns):
        width = table.shape[1]
        headings = [heading] if width == 1 else [f"{heading}{n + 1}" for n in range(width)]
        return table.set_axis(headings, axis=1)
    return table


def _series_by_name(value: Mapping[Any, Any]) -> "pandas.Series":
    """Convert a dict to a Series whose index is its keys as text."""
    import pandas

    return pandas.Series(dict(value)).rename(index=str)


def _may_be_row_numbers(index: "pandas.Index") -> bool:
    """Tell whether an index holds numbers and has no name, so that it may name nothing."""
    return index.name in (None, "index") and index.dtype.kind in "iuf"


def _is_in_order(name: str, index: "pandas.Index") -> bool:
    """Tell whether an index counts rows from 0, and refuse any other unnamed numeric index."""
    import pandas

    if not _may_be_row_numbers(index):
        return False
    if isinstance(index, pandas.RangeIndex) and (index.start, index.step) == (0, 1):
        return True
    raise InputError(
        f"The index of {name} has numbers, which may be samples' names, or row numbers that are "
        "left from sorting or filtering. If they are names, give it with .rename_axis('IID'). "
        "If not, make the names its index."
    )


def _sample_frame(name: str, value: Any) -> "tuple[pandas.DataFrame, bool]":
    """Convert a table of samples to a DataFrame, and tell whether its rows go by order alone."""
    import pandas

    is_grouped = name in ("groups", "strata") and isinstance(value, Mapping)
    if (
        is_grouped
        and all(map(pandas.api.types.is_list_like, value.values()))
        and not any(ID_NAME.fullmatch(plain_name(str(key))) for key in value)
    ):
        value = pandas.DataFrame(
            [(sample, group) for group in value for sample in value[group]],
            columns=["IID", _SAMPLE_TABLES[name]],
        )
    table = _as_frame(value, _SAMPLE_TABLES[name])
    for column in table.select_dtypes("category") if name == "covar" else ():
        table = table.assign(**{column: table[column].cat.rename_categories("level {}".format)})
    if any(ID_NAME.fullmatch(plain_name(str(column))) for column in table.columns):
        return table, False
    # A first column of distinct texts holds names, under a heading of the user's own.
    first = table.iloc[:, 0]
    has_names = table.shape[1] > 1 and pandas.api.types.is_string_dtype(first) and first.is_unique
    if has_names and _may_be_row_numbers(table.index):
        return table, False
    if _is_in_order(name, table.index):
        return table, True
    return table.rename_axis(["FID", "IID"][-table.index.nlevels :]).reset_index(), False


def _list_frame(name: str, value: Any) -> "tuple[pandas.DataFrame, bool]":
    """Convert a list or a mask to a DataFrame, and tell whether it is a mask without names."""
    import pandas

    if isinstance(value, Mapping):
        value = _series_by_name(value)
    if isinstance(value, pandas.DataFrame) and all(
        map(pandas.api.types.is_bool_dtype, value.dtypes)
    ):
        if value.shape[1] != 1:
            raise InputError(f"{name} has several columns of True and False. Give one.")
        value = value.iloc[:, 0]
    if isinstance(value, pandas.DataFrame):
        only_numbers_rows = pandas.api.types.is_integer_dtype(value.index) and not value.index.name
        return value.reset_index(drop=only_numbers_rows), False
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


def _variant_frame(name: str, value: Any) -> "pandas.DataFrame":
    """Convert a table of variants to a DataFrame, moving IDs from its index into a column."""
    import pandas

    if name not in _VARIANT_TABLES:
        return pandas.DataFrame(value)
    if (
        name == "stats"
        and isinstance(value, pandas.Series)
        and "log" not in str(value.name).lower()
    ):
        value = value.rename("P")
    table = _as_frame(value, _VARIANT_TABLES[name])
    has_ids = any(has_role(str(column), "id") for column in table.columns)
    if has_ids or pandas.api.types.is_integer_dtype(table.index):
        return table
    return (table if table.index.nlevels > 1 else table.rename_axis("SNP")).reset_index()
