"""A Series, DataFrame, array, dict or list in place of a side file.

Each is written as the file that it stands for, so that one reader checks both, and a job knows
both by their content.
"""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dscan.messages.errors import InputError
from dscan.options import FILE, FILES, Options, Repeated, declared_in
from dscan.options.variant_sets import is_file_name
from dscan.tables.reading import IN_ORDER, plain_name
from dscan.tables.sample_table import ID_NAME
from dscan.tables.variant_table import HEADINGS

if TYPE_CHECKING:
    import pandas

_OF_SAMPLES = {"pheno": "phenotype", "covar": "covariate", "groups": "group", "strata": "stratum"}
_OF_VARIANTS = {"stats": "P", "annotations": "annotation"}
"""With the heading of values that have none."""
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
"""How the name begins of a folder for such files, or for a result that was given no path."""


@contextmanager
def as_files(given: Mapping[str, Any], *classes: type[Options]) -> Iterator[dict[str, Any]]:
    """`given`, with a temporary file for each value of a side file's option that is no path."""
    kinds = {one.name: one.metadata["kind"] for one in declared_in(*classes)}
    takes_file = {name for name, kind in kinds.items() if kind in (FILE, FILES) or kind.may_be_file}
    if not (
        values := {
            name: given[name]
            for name in takes_file & given.keys()
            if not _is_path(name, given[name])
        }
    ):
        yield dict(given)
        return
    with tempfile.TemporaryDirectory(prefix=UNSAVED) as folder:
        paths = {name: _write(Path(folder), name, value) for name, value in values.items()}
        try:
            yield {**given, **{name: str(path) for name, path in paths.items()}}
        except InputError as error:
            raise type(error)(
                str(error).replace(f"{folder}{os.sep}", "").replace(IN_ORDER, "")
            ) from error


def _is_path(name: str, value: Any) -> bool:
    if isinstance(value, Repeated):
        return True
    if isinstance(value, list | tuple) and name in _LISTS:
        return any(
            isinstance(one, os.PathLike) or (isinstance(one, str) and is_file_name(one))
            for one in value
        )
    return value is None or isinstance(value, str | bytes | os.PathLike | int | float)


def _write(folder: Path, name: str, value: Any) -> Path:
    import pandas

    if hasattr(value, "dims") and hasattr(value, "coords"):
        # An xarray DataArray names its rows only if it has a coordinate for them.
        names = value.coords.get("sample_id", value.coords.get(value.dims[0]))
        is_named = "sample_id" in value.coords or value.dims[0] in value.coords
        value = (
            value.to_pandas().set_axis(pandas.Index(names.values, name="IID"))
            if is_named
            else value.values
        )
    value = value.to_pandas() if hasattr(value, "to_pandas") else value
    value = sorted(value, key=str) if isinstance(value, set | frozenset) else value
    try:
        if name in _OF_SAMPLES:
            table, is_in_order = _of_samples(name, value)
        elif name in _LISTS:
            table, is_in_order = _as_list(name, value)
        else:
            table, is_in_order = _of_variants(name, value), False
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{name} must be a path, a Series, a DataFrame, an array, a dict or a list ({error})."
        ) from error
    path = folder / (name + IN_ORDER * is_in_order)
    has_header = not isinstance(table.columns, pandas.RangeIndex)
    table.to_csv(path, sep="\t", index=False, header=has_header, na_rep="NA")
    return path


def _as_table(value: Any, heading: str) -> "pandas.DataFrame":
    import pandas

    if isinstance(value, Mapping):
        is_by_column = any(map(pandas.api.types.is_list_like, value.values()))
        value = pandas.DataFrame(dict(value)) if is_by_column else _by_name(value)
    table = pandas.DataFrame(value)
    if all(isinstance(column, int) for column in table.columns):
        return table.set_axis(
            [heading + f"{n + 1}" * (table.shape[1] > 1) for n in range(table.shape[1])], axis=1
        )
    return table


def _by_name(value: Mapping[Any, Any]) -> "pandas.Series":
    import pandas

    return pandas.Series(dict(value)).rename(index=str)


def _has_numbers(index: "pandas.Index") -> bool:
    """Whether it may only number the rows."""
    return index.name in (None, "index") and index.dtype.kind in "iuf"


def _is_in_order(name: str, index: "pandas.Index") -> bool:
    import pandas

    if not _has_numbers(index):
        return False
    if isinstance(index, pandas.RangeIndex) and (index.start, index.step) == (0, 1):
        return True
    raise InputError(
        f"The index of {name} has numbers, which may be samples' names, or row numbers that are "
        "left from sorting or filtering. If they are names, give it with .rename_axis('IID'). "
        "If not, make the names its index."
    )


def _of_samples(name: str, value: Any) -> "tuple[pandas.DataFrame, bool]":
    """And whether it has no names, but a row for each sample."""
    import pandas

    is_grouped = name in ("groups", "strata") and isinstance(value, Mapping)
    if (
        is_grouped
        and all(map(pandas.api.types.is_list_like, value.values()))
        and not any(ID_NAME.fullmatch(plain_name(str(key))) for key in value)
    ):
        value = pandas.DataFrame(
            [(one, group) for group in value for one in value[group]],
            columns=["IID", _OF_SAMPLES[name]],
        )
    table = _as_table(value, _OF_SAMPLES[name])
    for column in table.select_dtypes("category") if name == "covar" else ():
        table = table.assign(**{column: table[column].cat.rename_categories("level {}".format)})
    if any(ID_NAME.fullmatch(plain_name(str(column))) for column in table.columns):
        return table, False
    # A first column of distinct texts holds names, under a heading of the user's own.
    first = table.iloc[:, 0]
    has_names = table.shape[1] > 1 and pandas.api.types.is_string_dtype(first) and first.is_unique
    if has_names and _has_numbers(table.index):
        return table, False
    if _is_in_order(name, table.index):
        return table, True
    return table.rename_axis(["FID", "IID"][-table.index.nlevels :]).reset_index(), False


def _as_list(name: str, value: Any) -> "tuple[pandas.DataFrame, bool]":
    import pandas

    if isinstance(value, Mapping):
        value = _by_name(value)
    if isinstance(value, pandas.DataFrame) and all(
        map(pandas.api.types.is_bool_dtype, value.dtypes)
    ):
        if value.shape[1] != 1:
            raise InputError(f"{name} has several columns of True and False. Give one.")
        value = value.iloc[:, 0]
    if isinstance(value, pandas.DataFrame):
        return value.reset_index(
            drop=pandas.api.types.is_integer_dtype(value.index) and not value.index.name
        ), False
    values = pandas.Series(value if isinstance(value, pandas.Series) else list(value))
    if pandas.api.types.is_bool_dtype(values):
        if "samples" not in name and _has_numbers(values.index):
            raise InputError(
                f"{name} is a mask without IDs. Give the rows that it chooses, as in "
                "store.variants()[mask]."
            )
        if _is_in_order(name, values.index):
            return pandas.DataFrame(values.to_numpy(int)), True
        values = values.index[values]
    return pandas.DataFrame(values.tolist()), False


def _of_variants(name: str, value: Any) -> "pandas.DataFrame":
    import pandas

    if name not in _OF_VARIANTS:
        return pandas.DataFrame(value)
    if (
        name == "stats"
        and isinstance(value, pandas.Series)
        and "log" not in str(value.name).lower()
    ):
        value = value.rename("P")
    table = _as_table(value, _OF_VARIANTS[name])
    has_ids = any(
        re.fullmatch("|".join(HEADINGS["id"]), plain_name(str(column))) for column in table.columns
    )
    if has_ids or pandas.api.types.is_integer_dtype(table.index):
        return table
    return (table if table.index.nlevels > 1 else table.rename_axis("SNP")).reset_index()
