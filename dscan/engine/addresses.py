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
    stores: tuple[tuple[Folder, str], ...]
    """Each with its fingerprint."""
    result: Folder | None = None
    token: str = ""
    """A file that was just made in the result, and so is not in any copy of it."""

    @classmethod
    def of(cls, stores: Stores, result: Folder | None = None, token: str = "") -> "Addresses":
        return cls(tuple((one.path, one.fingerprint) for one in stores.readers), result, token)

    def open(self) -> Stores:
        """The stores, once this process is known to read them and to write in the result."""
        stores = Stores([_open(*address) for address in self.stores])
        self._check_result()
        return stores

    def _check_result(self) -> None:
        if self.result is None:
            return
        probe = f"{INTERNAL}/{unique()}.tmp"
        try:
            if not self.result.exists(self.token):
                raise FileNotFoundError("it is not there, or is another folder of that name")
            with self.result.write(probe) as file:
                file.write(b"probe")
            self.result.remove(probe)
        except OSError as error:
            raise DscanError(
                f"Cannot write the result {self.result} ({error}). {_remedy(self.result)}"
            ) from error


def _open(path: Folder, fingerprint: str) -> StoreReader:
    try:
        store = StoreReader(path, fingerprint)
        store.rows("variant_position", np.zeros(1, np.int64))
    except Damaged:
        raise
    except DscanError as error:
        cause = error.__cause__ or "no store is there"
        raise DscanError(f"Cannot read the store {path} ({cause}). {_remedy(path)}") from error
    store.check_unchanged()
    return store


def _remedy(folder: Folder) -> str:
    if isinstance(folder, S3Folder):
        return "Give every worker the same S3 endpoint, and credentials for this bucket."
    return "Every worker needs it at this same path, with permission and space; or use s3://."
