"""Where a worker finds the stores and the result, and the check that it sees the right ones."""

from dataclasses import dataclass

import numpy as np

from dscan.fs import Folder, S3Folder, unique
from dscan.genotypes.store.reader import StoreReader
from dscan.messages.errors import Damaged, DscanError
from dscan.results.manifest import INTERNAL
from dscan.study import Stores


@dataclass(frozen=True)
class Addresses:
    """The paths that the workers of a pass must be able to use."""

    stores: tuple[tuple[Folder, str], ...]
    """Each with its fingerprint."""
    result: Folder | None = None
    token: str = ""
    """A file that was just made in the result, and so is not in any copy of it."""

    @classmethod
    def of(cls, stores: Stores, result: Folder | None = None, token: str = "") -> "Addresses":
        """Return the addresses of open stores, and of any result that workers write in."""
        paths = tuple((reader.path, reader.fingerprint) for reader in stores.readers)
        return cls(paths, result, token)

    def open(self) -> Stores:
        """Open the stores, and check that this process can write in the result."""
        stores = Stores([_open_store(path, fingerprint) for path, fingerprint in self.stores])
        if self.result is not None:
            _check_writable(self.result, self.token)
        return stores


def _check_writable(result: Folder, token: str) -> None:
    """Raise unless `result` is the submitter's own folder, and a file can be written in it."""
    probe = f"{INTERNAL}/{unique()}.tmp"
    try:
        if not result.exists(token):
            raise FileNotFoundError("it is not there, or is another folder of that name")
        with result.write(probe) as file:
            file.write(b"probe")
        result.remove(probe)
    except OSError as error:
        message = f"Cannot write the result {result} ({error}). {_remedy_for(result)}"
        raise DscanError(message) from error


def _open_store(path: Folder, fingerprint: str) -> StoreReader:
    """Open a store, and check that it is readable and is the one with this fingerprint."""
    try:
        store = StoreReader(path, fingerprint)
        store.rows("variant_position", np.zeros(1, np.int64))
    except Damaged:
        raise
    except DscanError as error:
        cause = error.__cause__ or "no store is there"
        raise DscanError(f"Cannot read the store {path} ({cause}). {_remedy_for(path)}") from error
    store.check_unchanged()
    return store


def _remedy_for(folder: Folder) -> str:
    """Return the advice for a folder that a worker cannot reach."""
    if isinstance(folder, S3Folder):
        return "Give every worker the same S3 endpoint, and credentials for this bucket."
    return "Every worker needs it at this same path, with permission and space; or use s3://."
