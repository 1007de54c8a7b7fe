"""The check that a worker sees the same store and result as the submitting process."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np

from dscan.errors import DscanError
from dscan.outputs import unique
from dscan.results.manifest import PRIVATE
from dscan.storage import Folder, S3Folder
from dscan.store.reader import StoreReader

_TOKEN = ".token"


@dataclass(frozen=True)
class Access:
    store: Folder
    fingerprint: str
    result: Folder | None = None
    token: str = ""
    """A file that was just made in the result, and so is not in any copy of it."""

    def open_store(self) -> StoreReader:
        try:
            store = StoreReader(self.store, self.fingerprint)
            store.rows("variant_position", np.zeros(1, np.int64))
        except DscanError as error:
            cause = error.__cause__ or "no store is there"
            raise DscanError(
                f"Cannot read the store {self.store} ({cause}). {_remedy(self.store)}"
            ) from error
        store.check_unchanged()
        return store

    def check_result(self) -> None:
        if self.result is None:
            return
        probe = f"{PRIVATE}/{unique()}{_TOKEN}"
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


def _remedy(folder: Folder) -> str:
    if isinstance(folder, S3Folder):
        return "Give every worker the same S3 endpoint, and credentials for this bucket."
    return "Every worker needs it at this same path, with permission and space; or use s3://."


@contextmanager
def shared(store: StoreReader, result: Folder) -> Iterator[Access]:
    token = f"{PRIVATE}/{unique()}{_TOKEN}"
    try:
        with result.write(token):
            pass
        yield Access(store.path, store.fingerprint, result, token)
    finally:
        with suppress(OSError):
            result.remove(token)


def remove_tokens(result: Folder) -> None:
    """Those of runs that were killed too."""
    for name in result.list(PRIVATE):
        if name.endswith(_TOKEN):
            result.remove(f"{PRIVATE}/{name}")
