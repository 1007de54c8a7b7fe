"""Zarr arrays that are written by appending rows."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import zarr
from numcodecs import VLenUTF8, Zstd
from zarr.storage import LocalStore

from dscan.arrays import Array
from dscan.genotypes.store.layout import CHUNK_SUM_BYTES, CHUNK_SUMS, hashed_form
from dscan.machine.threads import Pool

_ZSTD = Zstd(level=1, checksum=True)


class Appender:
    """Writes an array a whole chunk at a time, and hashes its rows as they pass.

    Each chunk is encoded on the pool while the next one fills. Zarr's own writes would take a
    third of an import, all on one thread, and its metadata half the time of a small one.

    An `optional` array exists only if it holds something other than zeros.
    """

    def __init__(
        self,
        group: zarr.Group,
        name: str,
        dtype: Any,
        chunk: tuple[int, ...],
        dimensions: tuple[str, ...],
        pool: Pool | None = None,
        *,
        optional: bool = False,
    ) -> None:
        self._dimensions = dimensions
        self._optional = optional
        self._is_text = dtype is str
        self._buffer = np.zeros(chunk, np.dtypes.StringDType() if self._is_text else dtype)
        self._buffered = self._written = 0
        assert isinstance(group.store, LocalStore)
        self._folder = group.store.root / group.path / name
        self._exists = False
        self._hash = hashlib.sha256()
        self._chunk_sums = bytearray()
        self._pool = pool or Pool()
        self._wait_for_write: Callable[[], object] = lambda: None

    def append(self, rows: Array) -> None:
        """Add rows to the end of the array, and write each chunk that they fill."""
        while len(rows):
            taken = min(len(rows), len(self._buffer) - self._buffered)
            self._buffer[self._buffered : self._buffered + taken] = rows[:taken]
            self._buffered += taken
            rows = rows[taken:]
            if self._buffered == len(self._buffer):
                self._flush()

    def append_zeros(self, count: int) -> None:
        """Add `count` rows of zeros to the end of the array."""
        row = np.zeros(self._buffer.shape[1:], self._buffer.dtype)
        self.append(np.broadcast_to(row, (count, *row.shape)))

    def close(self) -> str | None:
        """Finish the array and return its digest, or None if it does not exist."""
        self._flush()
        self._wait_for_write()
        if not self._exists:
            return None
        (self._folder / "zarr.json").write_text(json.dumps(self._metadata(), indent=2))
        return self._hash.hexdigest()

    def _metadata(self) -> dict[str, Any]:
        """Return the content of the array's zarr.json."""
        chunk = self._buffer.shape
        dtype = self._buffer.dtype
        encoding: dict[str, Any] = {"name": "bytes"}
        if self._is_text:
            encoding = {"name": "vlen-utf8", "configuration": {}}
        elif dtype.itemsize > 1:
            encoding["configuration"] = {"endian": "little"}
        compression = {"level": _ZSTD.level, "checksum": _ZSTD.checksum}
        return {
            "shape": [self._written, *chunk[1:]],
            "data_type": "string" if self._is_text else dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": "" if self._is_text else dtype.type(0).item(),
            "codecs": [encoding, {"name": "zstd", "configuration": compression}],
            "attributes": {CHUNK_SUMS: self._chunk_sums.hex()},
            "dimension_names": self._dimensions,
            "zarr_format": 3,
            "node_type": "array",
            "storage_transformers": [],
        }

    def _flush(self) -> None:
        """Start writing the buffered rows as the next chunk, and begin a new buffer.

        An optional array's chunks of zeros are held back until a chunk holds something else.
        """
        chunk = self._buffer
        rows = self._buffered
        number = self._written // len(chunk)
        self._written += rows
        self._buffered = 0
        if not rows or (not self._exists and self._optional and not chunk.any()):
            return
        self._wait_for_write()
        # With every chunk present, the reader can tell when one has been lost.
        skipped = range(0 if self._exists else number)
        self._exists = True
        self._buffer = np.zeros_like(chunk)

        def write() -> None:
            """Write this chunk, after any chunks of zeros that were held back."""
            self._folder.mkdir(exist_ok=True)
            for earlier in skipped:
                self._write_chunk(earlier, np.zeros_like(chunk), len(chunk))
            self._write_chunk(number, chunk, rows)

        self._wait_for_write = self._pool.start(write)

    def _write_chunk(self, number: int, chunk: Array, rows: int) -> None:
        """Compress a chunk into its file, and add its first `rows` rows to the digest."""
        self._hash.update(hashed_form(chunk[:rows]))
        content = VLenUTF8().encode(chunk.astype(object)) if self._is_text else chunk
        name = f"c.{number}" + ".0" * (chunk.ndim - 1)
        encoded = _ZSTD.encode(content)
        (self._folder / name).write_bytes(encoded)
        self._chunk_sums += encoded[-CHUNK_SUM_BYTES:]
