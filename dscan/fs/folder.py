"""The few operations on files that dscan needs, each safe against a crash at any moment."""

import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO, Protocol

_LOCK = re.compile(r"\.lock-[0-9a-f]{16}-\d+-[0-9a-f]{16}")


def is_lock(name: str) -> bool:
    """Whether it is one of lock.py's files. Other programs' begin alike."""
    return bool(_LOCK.fullmatch(name))


class Folder(Protocol):
    """Names are relative to the folder, with slashes. Every failure is an OSError.

    A folder is only an address, which `str` gives. It holds no credentials, so it can be sent to
    workers and written to a manifest.
    """

    def __truediv__(self, name: str) -> "Folder": ...

    def parents(self) -> Sequence["Folder"]:
        """The folders that hold this one, nearest first and with links followed."""

    def resolved(self) -> "Folder":
        """Equal for all addresses of one folder."""

    def beside(self, suffix: str) -> "Folder":
        """Return the folder next to this one, whose name is this one's and then `suffix`."""

    def prepared(self, will_create: bool = False) -> AbstractContextManager[None]:
        """Make the folder, or refuse it as a place for output. It goes if it stays empty."""

    def prepared_for_owner(self) -> AbstractContextManager[None]:
        """Make the folder such that only its owner can open it. It goes if it stays empty."""

    def make(self, name: str) -> None:
        """Make a folder. Nothing else does."""

    def exists(self, name: str = "") -> bool: ...

    def is_vacant(self) -> bool:
        """Whether nothing is here, or only a folder with nothing but locks."""

    def list(self, name: str = "") -> Sequence[str]:
        """The sorted names in a folder; none if there is no such folder."""

    def sizes(self) -> Mapping[str, int]:
        """Of the files at the top."""

    def open(self, name: str) -> BinaryIO: ...

    def read(self, name: str) -> bytes: ...

    def write(self, name: str) -> AbstractContextManager[BinaryIO]:
        """Write a file under a name that is not yet in use. It is durable when this ends."""

    def create(self, name: str, content: bytes) -> bool:
        """Make a file appear whole, unless it exists. Returns whether this call made it."""

    def put(self, name: str, content: bytes) -> None:
        """Write a small file in place of any there. After a crash it may be cut short."""

    def publish(self, source: str, name: str) -> None:
        """Move a file to its final name, in place of any there. Doing so again does no harm."""

    def scratch(self, name: str) -> AbstractContextManager[Path]:
        """A local path to build things under, for `take`. It is removed afterwards."""

    def take(self, source: Path, name: str) -> None:
        """Move a file or a flat folder here from `scratch`."""

    def remove(self, name: str) -> None:
        """Remove a file, or a folder and all in it, if it exists."""
