"""Creating output so that a failure leaves nothing behind."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dscan.errors import InputError


def unique() -> str:
    """A name that no other run or task will choose."""
    return uuid.uuid4().hex[:16]


@contextmanager
def new_folders(path: Path) -> Iterator[None]:
    """Make `path` and its parents. On an error, remove those that were made and are empty."""
    made = [folder for folder in (path, *path.parents) if not os.path.exists(folder)]
    try:
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot create {path}: {error.strerror}. Choose another output path."
            ) from error
        if not os.access(path, os.W_OK):
            raise InputError(f"Cannot write in {path}. Choose another output path.")
        yield
    except BaseException:
        for folder in made:
            with suppress(OSError):
                folder.rmdir()
        raise


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Give a path to write to, which becomes `path` only if no error is raised."""
    with new_folders(path.parent):
        draft = path.with_name(f".{unique()}.tmp")
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
