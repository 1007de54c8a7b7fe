"""The paths that the public functions take, and the folders that they stand for."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterable

from dscan.api.store import Store
from dscan.fs import Folder, folder_at
from dscan.results.result import Result
from dscan.tables.in_memory import UNSAVED

PathLike = str | os.PathLike[str]
Input = Store | Result | PathLike
Inputs = Input | Iterable[PathLike]


def input_folder(input: Input) -> Folder:
    return folder_at(input.path if isinstance(input, Store | Result) else input)


def output_folder(output: PathLike | None, name: str) -> Folder:
    if output is None:
        # What was made from it may outlive the object that stands for it.
        atexit.register(shutil.rmtree, folder := tempfile.mkdtemp(prefix=UNSAVED), True)
        output = os.path.join(folder, name)
    return folder_at(output)
