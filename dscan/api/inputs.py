"""The input of an analysis: a path, several paths, or an sgkit Dataset."""

from collections.abc import Iterable
from typing import Any

from dscan.api.importing import import_genotypes
from dscan.api.paths import input_folder
from dscan.fs import Folder
from dscan.messages.errors import InputError
from dscan.messages.progress import Reporter


def input_folders(input: Any, report: Reporter) -> tuple[Folder, ...]:
    if hasattr(input, "data_vars"):
        input = import_genotypes(input, progress=report)
    if isinstance(input, str) or not isinstance(input, Iterable):
        return (input_folder(input),)
    if not (paths := tuple(map(input_folder, input))):
        raise InputError("The list of inputs is empty. Give a store, or at least one file.")
    return paths
