"""The input of an analysis: a path, several paths, or an sgkit Dataset."""

from typing import Any

from dscan.api.importing import import_genotypes
from dscan.api.paths import as_paths, input_folder, is_dataset
from dscan.fs import Folder
from dscan.messages.errors import InputError
from dscan.messages.progress import Reporter


def input_folders(input: Any, report: Reporter) -> tuple[Folder, ...]:
    """Return the locations of an input's files. A Dataset is imported to a temporary store."""
    if is_dataset(input):
        input = import_genotypes(input, progress=report)
    folders = tuple(map(input_folder, as_paths(input)))
    if not folders:
        raise InputError("The list of inputs is empty. Give a store, or at least one file.")
    return folders
