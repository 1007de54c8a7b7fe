"""Lets Zarr read from a folder."""

import asyncio
from typing import Any, NoReturn

from zarr.abc.store import Store
from zarr.core.buffer import Buffer, BufferPrototype

from dscan.storage import Folder


class Chunks(Store):
    """Whole chunks, read-only.

    A lost chunk is an error. Zarr's own stores read it as zeros, which here are REF homozygotes.
    """

    supports_writes = supports_deletes = supports_listing = False

    def __init__(self, folder: Folder) -> None:
        super().__init__(read_only=True)
        self._folder = folder

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Chunks) and other._folder == self._folder

    async def get(self, key: str, prototype: BufferPrototype, byte_range: Any = None) -> Buffer:
        if byte_range is not None:
            self._refuse()
        try:
            return prototype.buffer.from_bytes(await asyncio.to_thread(self._folder.read, key))
        except FileNotFoundError:
            raise FileNotFoundError(f"{key} is missing") from None

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("dscan reads only whole chunks")

    get_partial_values = exists = set = delete = list = list_prefix = list_dir = _refuse
