"""Reading a whole store, to find what is damaged."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from dscan.fs import Folder
from dscan.genotypes.store import layout
from dscan.genotypes.store.reader import StoreReader
from dscan.messages.errors import Damaged

_THREADS = 4


def faults_of_store(folder: Folder) -> Iterator[str]:
    """Read a whole store, and yield a sentence on each damaged array."""
    try:
        store = StoreReader(folder)
    except Damaged as error:
        yield str(error)
        return
    # Where no checksum ties a chunk to its place, the content must give the store's fingerprint.
    lacks_checksums = "checksums" not in store.description

    def read_array(name: str) -> str | Damaged:
        """Read all of an array, and return its digest or the error that its damage raised.

        The digest is of the content only where the store has no checksums.
        """
        total = hashlib.sha256()
        try:
            for rows in store.chunks(name):
                if lacks_checksums:
                    total.update(layout.hashed_form(rows))
        except Damaged as error:
            return error
        return total.hexdigest()

    with ThreadPoolExecutor(_THREADS) as pool:
        names = store.description["arrays"]
        digests = dict(zip(names, pool.map(read_array, names), strict=True))
    errors = [str(error) for error in digests.values() if isinstance(error, Damaged)]
    if errors:
        yield from errors
    elif lacks_checksums and layout.fingerprint_of(digests) != store.fingerprint:
        yield (
            f"The store {folder} is damaged: its arrays are not those that were imported. "
            f"{layout.REMEDY}"
        )
