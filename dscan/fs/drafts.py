"""Making an output file in a hidden folder beside it, which the next run clears after a kill."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from dscan.fs.checksums import checksum
from dscan.fs.folder import is_lock
from dscan.fs.local import LocalFolder
from dscan.fs.lock import check_still_locked, is_free, locked
from dscan.fs.paths import new_folders

_held_folders: ContextVar[frozenset[Path]] = ContextVar("held", default=frozenset())


@contextmanager
def scratch_for(output: Path) -> Iterator[Path]:
    """Yield a temporary folder beside `output`, while any other run for that output waits.

    There it has room, and other machines are likely to see it. Leftovers of a kill are cleared.
    """
    hidden = hidden_beside(output)
    with new_folders(output.parent), ExitStack() as stack:
        if hidden not in _held_folders.get():
            stack.callback(remove_if_empty, hidden)
            folder = LocalFolder(hidden)
            stack.enter_context(locked(folder))
            stack.callback(_held_folders.reset, _held_folders.set(_held_folders.get() | {hidden}))
            for name in folder.list():
                if not is_lock(name):
                    folder.remove(name)
        yield Path(stack.enter_context(tempfile.TemporaryDirectory(dir=hidden)))


def check_scratch_still_locked(output: Path) -> None:
    """Raise an error if this run has lost the lock that `scratch_for` took for `output`."""
    check_still_locked(LocalFolder(hidden_beside(output)))


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Give a path to write to, which becomes `path` only if no error is raised."""
    with scratch_for(path) as scratch:
        draft = scratch / "draft"
        yield draft
        draft.replace(path)


def clear_scratch(output: Path) -> None:
    """Remove the scratch folder that a killed run left beside `output`, unless it is in use."""
    with suppress(OSError):
        hidden = hidden_beside(output)
        if hidden.exists() and is_free(LocalFolder(hidden)):
            with scratch_for(output):
                pass


def hidden_beside(output: Path, suffix: str = "") -> Path:
    """Return the hidden path beside `output` under which work on it is kept."""
    name = f".dscan-{checksum(os.fsencode(output.name))}{suffix}"
    return Path(os.path.realpath(output.parent), name)


def remove_if_empty(folder: Path) -> None:
    """Remove a folder if it is there and empty."""
    with suppress(OSError):
        folder.rmdir()
