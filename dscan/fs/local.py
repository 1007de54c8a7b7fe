"""A folder on a file system."""

import errno
import io
import os
import shutil
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from dscan.fs.folder import is_lock
from dscan.fs.paths import new_folders, unique
from dscan.messages.errors import InputError


class _EagerWriter(io.BufferedWriter):
    """A writer that has the disk begin on a large file, so that the final sync is short."""

    _sent = 0

    def write(self, content: Any, /) -> int:
        """Write bytes, and after every 4 MiB ask the system to start writing them to the disk."""
        count = super().write(content)
        unsent = self.tell() - self._sent
        if unsent >= 4 << 20 and hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self.fileno(), self._sent, unsent, os.POSIX_FADV_DONTNEED)
            self._sent += unsent
        return count


@dataclass(frozen=True)
class LocalFolder:
    """A `Folder` on a local or shared file system."""

    root: Path

    def __str__(self) -> str:
        return str(self.root)

    def __truediv__(self, name: str) -> "LocalFolder":
        return LocalFolder(self.root / name)

    def parents(self) -> Sequence["LocalFolder"]:
        """List the folders that hold this one, nearest first and with links followed."""
        return [LocalFolder(parent) for parent in self.resolved().root.parents]

    def resolved(self) -> "LocalFolder":
        """Return this folder with all symbolic links followed."""
        return LocalFolder(Path(os.path.realpath(self.root)))

    def beside(self, suffix: str) -> "LocalFolder":
        """Return the folder next to this one, whose name is this one's and then `suffix`."""
        return LocalFolder(Path(f"{self.resolved()}{suffix}"))

    @contextmanager
    def prepared(self, will_create: bool = False) -> Iterator[None]:
        """Make the folder for output, checking that it has hard links if `will_create`."""
        with new_folders(self.root):
            # Another run may be tidying up the folder, which is then no fault of the file system.
            if will_create:
                with suppress(FileNotFoundError):
                    probe = f"{unique()}.tmp"
                    self.create(probe, b"")
                    self.remove(probe)
            yield

    @contextmanager
    def prepared_for_owner(self) -> Iterator[None]:
        """Make the folder with no rights for other users. On leaving, remove it if empty."""
        others = stat.S_IRWXG | stat.S_IRWXO
        with new_folders(self.root, stat.S_IRWXU):
            status = self.root.stat()
            if status.st_mode & others and status.st_uid != os.geteuid():
                raise InputError(
                    f"{self.root} is another user's, and others can open it, so it is no place for "
                    "single samples' data. Choose another output path."
                )
            # A copy may have opened it to others. Some file systems have no modes to change.
            with suppress(OSError):
                self.root.chmod(status.st_mode & ~others)
            try:
                yield
            finally:
                with suppress(OSError):
                    self.root.rmdir()

    def make(self, name: str) -> None:
        """Make a folder within this one, with its parents."""
        (self.root / name).mkdir(parents=True, exist_ok=True)

    def exists(self, name: str = "") -> bool:
        return os.path.lexists(self.root / name)

    def is_vacant(self) -> bool:
        """Tell whether nothing is at this path, or only a folder with nothing but locks."""
        return not self.exists() or (
            os.path.isdir(self.root) and all(is_lock(name) for name in self.list())
        )

    def list(self, name: str = "") -> Sequence[str]:
        """List the names in a folder, sorted; none if there is no such folder."""
        try:
            return sorted(os.listdir(self.root / name))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def sizes(self) -> Mapping[str, int]:
        """Map the name of each file directly in this folder to its size in bytes."""
        sizes = {}
        for name in self.list():
            with suppress(FileNotFoundError):
                sizes[name] = os.path.getsize(self.root / name)
        return sizes

    def open(self, name: str) -> BinaryIO:
        return (self.root / name).open("rb")

    def read(self, name: str) -> bytes:
        return (self.root / name).read_bytes()

    @contextmanager
    def write(self, name: str) -> Iterator[BinaryIO]:
        """Open a new file for writing. Sync it at the end, or remove it after an error."""
        path = self.root / name
        try:
            with _EagerWriter(io.FileIO(path, "x")) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        _sync_folder(path.parent)

    def create(self, name: str, content: bytes) -> bool:
        """Make a file appear whole by a hard link, unless it exists. Return whether it did."""
        path = self.root / name
        draft = str(Path(name).with_name(f"{unique()}.tmp"))
        with self.write(draft) as file:
            file.write(content)
        try:
            os.link(self.root / draft, path)
        except OSError as error:
            # On NFS, a request whose answer was lost is sent again, and then meets its own work.
            with suppress(OSError):
                if os.path.samefile(self.root / draft, path):
                    return True
            if error.errno == errno.EEXIST:
                return False
            if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
                raise
            raise InputError(
                f"{self.root} is on a file system without hard links, which dscan needs to commit "
                "safely. Write the result elsewhere, and copy it here afterwards."
            ) from error
        finally:
            (self.root / draft).unlink(missing_ok=True)
        _sync_folder(path.parent)
        return True

    def put(self, name: str, content: bytes) -> None:
        """Write a small file in place of any there, without syncing it."""
        (self.root / name).write_bytes(content)

    def publish(self, source: str, name: str) -> None:
        """Rename a file to its final name, durably. Doing so again does no harm."""
        try:
            os.replace(self.root / source, self.root / name)
        except FileNotFoundError:
            if not self.exists(name):
                raise
        _sync_folder((self.root / name).parent)

    @contextmanager
    def scratch(self, name: str) -> Iterator[Path]:
        """Yield a path in this folder to build a file or folder at, and remove it afterwards."""
        try:
            yield self.root / name
        finally:
            self.remove(name)

    def take(self, source: Path, name: str) -> None:
        """Move a file or folder from `scratch` to `name` in this folder."""
        source.rename(self.root / name)

    def remove(self, name: str) -> None:
        """Remove a file, or a folder and all in it, if it exists."""
        path = self.root / name
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


def _sync_folder(folder: Path) -> None:
    """Write a folder's list of names to the disk, so that a crash loses no new name."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Some network file systems refuse this, and keep their folders in step without it.
        with suppress(OSError):
            os.fsync(descriptor)
    finally:
        os.close(descriptor)
