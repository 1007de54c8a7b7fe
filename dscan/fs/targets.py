"""Deciding whether an output may be written, given the command's inputs."""

import os
from collections.abc import Hashable, Iterable
from contextlib import suppress
from pathlib import Path

from dscan.fs import Folder, LocalFolder, folder_at
from dscan.fs.drafts import clear_scratch
from dscan.messages.errors import InputError

PICTURES = (".png", ".svg", ".pdf")

# For each kind of dscan's folders, a name that only such a folder holds.
_MARKS = {"result": "_dscan/manifest.json", "store": "contig_is_autosome"}


class InputPaths:
    """The files and folders that a command reads, known under any of their names."""

    def __init__(self, paths: Iterable[object] = ()) -> None:
        """Index the inputs, and the folders above them, by their identity on disk."""
        self._inputs: dict[Hashable, Folder] = {}
        self._folders_above: dict[Hashable, Folder] = {}
        for path in dict.fromkeys(map(str, paths)):
            input = folder_at(path)
            self._inputs[_identity(input)] = input
            for parent in input.parents():
                self._folders_above[_identity(parent)] = input

    def at(self, path: Folder) -> Folder | None:
        """Return the input that `path` names, if any."""
        return self._inputs.get(_identity(path))

    def within(self, path: Folder) -> Folder | None:
        """Return an input that would be lost if `path` were removed, if any."""
        return self.at(path) or self._folders_above.get(_identity(path))


def _identity(path: Folder) -> Hashable:
    """Return a key that is equal for a file's links, and for its name in another case."""
    if isinstance(path, LocalFolder):
        with suppress(OSError):
            status = path.root.stat()
            return status.st_dev, status.st_ino
    return str(path.resolved())


def check_output_path(target: Folder, inputs: InputPaths, replaces: Iterable[str] = ()) -> None:
    """Refuse an output that is an input, or that lies in an input, a result or a store.

    `replaces` are the names in a folder that may be removed. The user's other files there stay.
    """
    if input := inputs.at(target):
        alias = "" if input == target else f" {input}"
        raise InputError(
            f"{target} is the input{alias}, and is never replaced. Choose another output path."
        )
    for name in replaces:
        if input := inputs.within(target / name):
            raise InputError(
                f"The input {input} lies in the part of {target} that would be replaced. Move it "
                "out, or choose another output path."
            )
    _refuse_nested(target)
    for parent in target.parents():
        # A path through a file cannot be made, which is said when that is tried.
        if (input := inputs.at(parent)) and parent.list():
            raise InputError(
                f"{target} is inside the input {input}, which is never changed. Choose a path "
                "outside."
            )


def _refuse_nested(target: Folder) -> None:
    """Refuse an output that lies inside a result or a store."""
    for parent in target.parents():
        try:
            kinds = [kind for kind, mark in _MARKS.items() if parent.exists(mark)]
        except OSError:
            # Permission is often given for one prefix alone.
            return
        if kinds:
            raise InputError(
                f"{target} is inside the {kinds[0]} {parent}, where programs would take it for "
                "a part of that. Choose a path outside."
            )


def check_file(path: Path, inputs: InputPaths, overwrite: bool) -> None:
    """Refuse a path that cannot become a file, or that holds one which is to stay."""
    check_output_path(LocalFolder(path), inputs)
    clear_scratch(path)
    if os.path.lexists(path) and not path.is_file():
        raise InputError(f"{path} is not an ordinary file. Name a file to write.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another path, or replace it with --overwrite.")


def check_picture_name(path: Path) -> None:
    """Refuse a picture's path unless it ends in .png, .svg or .pdf."""
    if path.suffix.lower() not in PICTURES:
        raise InputError(f"Cannot tell the format of {path}. End its name in .png, .svg or .pdf.")
