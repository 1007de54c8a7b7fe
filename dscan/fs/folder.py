"""The few operations on files that dscan needs, each safe against a crash at any moment."""

import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO, Protocol

_LOCK = re.compile(r"\.lock-[0-9a-f]{16}-\d+-[0-9a-f]{16}")


def is_lock(name: str) -> bool:
    """Tell whether a file's name is that of one of dscan's locks."""
    return bool(_LOCK.fullmatch(name))


class Folder(Protocol):
    """A folder on a file system or on S3.

    Names are relative to the folder, with slashes. Every failure is an OSError.

    A folder is only an address, which `str` gives. It holds no credentials, so it can be sent to
    workers and written to a manifest.
    """

    def __truediv__(self, name: str) -> "Folder":
        """Return the folder `name` within this one."""

    def parents(self) -> Sequence["Folder"]:
        """List the folders that hold this one, nearest first and with links followed."""

    def resolved(self) -> "Folder":
        """Return this folder's canonical address, which is equal for all its addresses."""

    def beside(self, suffix: str) -> "Folder":
        """Return the folder next to this one, whose name is this one's and then `suffix`."""

    def prepared(self, will_create: bool = False) -> AbstractContextManager[None]:
        """Make the folder for output, or refuse it. On leaving, remove it if new and empty.

        With `will_create`, also check that the storage supports `create`.
        """

    def prepared_for_owner(self) -> AbstractContextManager[None]:
        """Make the folder such that only its owner can open it. On leaving, remove it if empty."""

    def make(self, name: str) -> None:
        """Make a folder within this one. Writing a file never does that."""

    def exists(self, name: str = "") -> bool:
        """Tell whether a file or folder of this name exists, or by default this folder."""

    def is_vacant(self) -> bool:
        """Tell whether nothing is at this address, or only a folder with nothing but locks."""

    def list(self, name: str = "") -> Sequence[str]:
        """List the names in a folder, sorted; none if there is no such folder."""

    def sizes(self) -> Mapping[str, int]:
        """Map the name of each file directly in this folder to its size in bytes."""

    def open(self, name: str) -> BinaryIO:
        """Open a file for reading."""

    def read(self, name: str) -> bytes:
        """Return a file's whole content."""

    def write(self, name: str) -> AbstractContextManager[BinaryIO]:
        """Open a file under an unused name for writing. It is durable when the context ends."""

    def create(self, name: str, content: bytes) -> bool:
        """Make a file appear whole, unless it exists. Return whether this call made it."""

    def put(self, name: str, content: bytes) -> None:
        """Write a small file in place of any there. After a crash it may be cut short."""

    def publish(self, source: str, name: str) -> None:
        """Move a file to its final name, in place of any there. Doing so again does no harm."""

    def scratch(self, name: str) -> AbstractContextManager[Path]:
        """Yield a local path to build a file or folder at, for `take`, and remove it afterwards."""

    def take(self, source: Path, name: str) -> None:
        """Move a file or a flat folder here from `scratch`."""

    def remove(self, name: str) -> None:
        """Remove a file, or a folder and all in it, if it exists."""
