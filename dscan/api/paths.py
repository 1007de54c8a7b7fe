"""The paths that the public functions take, and the folders that they stand for."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterable
from typing import Any

from dscan.api.store import Store
from dscan.fs import Folder, folder_at
from dscan.options.kinds import UNSAVED
from dscan.results.result import Result

PathLike = str | os.PathLike[str]
Input = Store | Result | PathLike
Inputs = Input | Iterable[PathLike]


def is_dataset(input: object) -> bool:
    """Tell whether an input is an xarray Dataset, without importing xarray."""
    return hasattr(input, "data_vars")


def as_paths(input: Any) -> list[Any]:
    """Return an input as a list, whether it is one path or several."""
    return list(input) if isinstance(input, Iterable) and not isinstance(input, str) else [input]


def input_folder(input: Input) -> Folder:
    """Return the location of a path, an open store or an open result."""
    return folder_at(input.path if isinstance(input, Store | Result) else input)


def output_folder(output: PathLike | None, name: str) -> Folder:
    """Return the location of `output`, or else a temporary one called `name`."""
    if output is None:
        parent = tempfile.mkdtemp(prefix=UNSAVED)
        # It lasts until Python ends, since a result or a lazy table may outlive its store's object.
        atexit.register(shutil.rmtree, parent, ignore_errors=True)
        output = os.path.join(parent, name)
    return folder_at(output)
