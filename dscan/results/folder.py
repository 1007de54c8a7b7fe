"""The few operations on files that a result needs, each safe against a crash at any moment."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from dscan.errors import InputError
from dscan.outputs import unique


@dataclass(frozen=True)
class Folder:
    """Names are relative to `root`, with slashes.

    Only `make` creates folders. So a run whose folders another has removed cannot write at all.
    """

    root: Path

    def __str__(self) -> str:
        return str(self.root)

    def path(self, name: str) -> str:
        return str(self.root / name)

    def make(self, name: str) -> None:
        (self.root / name).mkdir(parents=True, exist_ok=True)

    def exists(self, name: str = "") -> bool:
        return os.path.lexists(self.root / name)

    def list(self, name: str = "") -> list[str]:
        try:
            return sorted(os.listdir(self.root / name))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def open(self, name: str) -> BinaryIO:
        return (self.root / name).open("rb")

    def read(self, name: str) -> bytes:
        return (self.root / name).read_bytes()

    @contextmanager
    def write(self, name: str) -> Iterator[BinaryIO]:
        """Write a file under a name that is not yet in use; it is on disk when this ends."""
        path = self.root / name
        try:
            with path.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        _sync(path.parent)

    def create(self, name: str, content: bytes) -> bool:
        """Make a file appear whole, unless it exists. Returns whether this call made it."""
        path = self.root / name
        draft = f"{name.rpartition('/')[0] or '_dscan'}/{unique()}.tmp"
        with self.write(draft) as file:
            file.write(content)
        try:
            os.link(self.root / draft, path)
        except FileExistsError:
            return False
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOTSUP):
                raise
            raise InputError(
                f"{self.root} is on a file system without hard links, which dscan needs to commit "
                "safely. Write the result elsewhere, and copy it here afterwards."
            ) from error
        finally:
            (self.root / draft).unlink(missing_ok=True)
        _sync(path.parent)
        return True

    def publish(self, source: str, name: str) -> None:
        """Move a file to its final name. It does no harm to do so again."""
        try:
            os.replace(self.root / source, self.root / name)
        except FileNotFoundError:
            if not self.exists(name):
                raise
        _sync((self.root / name).parent)

    def remove(self, name: str) -> None:
        """Remove a file, or a folder and all in it, if it exists."""
        path = self.root / name
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Some network file systems refuse this, and keep their folders in step without it.
        with suppress(OSError):
            os.fsync(descriptor)
    finally:
        os.close(descriptor)
