"""Checking local paths, making folders, and reporting failures of the storage."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dscan.messages.display import quoted
from dscan.messages.errors import DscanError, InputError

_LONGEST_PATH = 4095


def unique() -> str:
    """Return a random name that no other run or task will choose."""
    return uuid.uuid4().hex[:16]


@contextmanager
def new_folders(path: Path, mode: int = 0o777) -> Iterator[None]:
    """Make `path`, with `mode`, and its parents. At the end, remove the new ones if empty."""
    made = [folder for folder in (path, *path.parents) if not os.path.exists(folder)]
    try:
        try:
            path.mkdir(mode, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot create {path}: {error.strerror}. Choose another output path."
            ) from error
        if os.path.exists(path) and not os.access(path, os.W_OK):
            raise InputError(f"Cannot write in {path}. Choose another output path.")
        yield
    finally:
        for folder in made:
            with suppress(OSError):
                folder.rmdir()


def local_path(path: object) -> Path:
    """Check a user's local path, and make it absolute since workers have other working folders."""
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else ""
    if text in ("", "-"):
        raise InputError(f"Expected the path of a file or folder, not {path!r}.")
    if "\0" in text or len(text) > _LONGEST_PATH:
        raise InputError(f"{quoted(text)} holds a NUL or is too long for a path. Correct it.")
    if "://" in text:
        scheme = text.partition("://")[0]
        raise InputError(
            f"A {scheme}:// address cannot be used here. Give a local path. Only stores and "
            "results can lie elsewhere, at s3:// addresses."
        )
    return Path(os.path.expanduser(text)).absolute()


@contextmanager
def writing(path: object) -> Iterator[None]:
    """Turn an OSError within the context into a DscanError that says `path` was not written."""
    try:
        yield
    except OSError as error:
        raise DscanError(
            f"Could not write {path}: {error}. Put that right and run the same command again."
        ) from error


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Turn an OSError within the context into a DscanError that says `path` was not read."""
    try:
        yield
    except OSError as error:
        raise DscanError(f"Could not read {path}: {error}.") from error
