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
        self._dimensions, self._optional = dimensions, optional
        self._is_text = dtype is str
        self._buffer = np.zeros(chunk, np.dtypes.StringDType() if self._is_text else dtype)
        self._buffered = self._written = 0
        assert isinstance(group.store, LocalStore)
        self._folder, self._exists = group.store.root / group.path / name, False
        self._hash, self._chunk_sums = hashlib.sha256(), bytearray()
        self._pool = pool or Pool()
        self._wait: Callable[[], object] = lambda: None

    def append(self, rows: Array) -> None:
        while len(rows):
            taken = min(len(rows), len(self._buffer) - self._buffered)
            self._buffer[self._buffered : self._buffered + taken] = rows[:taken]
            self._buffered += taken
            rows = rows[taken:]
            if self._buffered == len(self._buffer):
                self._flush()

    def append_zeros(self, count: int) -> None:
        row = np.zeros(self._buffer.shape[1:], self._buffer.dtype)
        self.append(np.broadcast_to(row, (count, *row.shape)))

    def close(self) -> str | None:
        """Finish the array and return its digest, or None if it does not exist."""
        self._flush()
        self._wait()
        if not self._exists:
            return None
        (self._folder / "zarr.json").write_text(json.dumps(self._metadata(), indent=2))
        return self._hash.hexdigest()

    def _metadata(self) -> dict[str, Any]:
        chunk, dtype = self._buffer.shape, self._buffer.dtype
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
        chunk, rows, number = self._buffer, self._buffered, self._written // len(self._buffer)
        self._written, self._buffered = self._written + rows, 0
        if not rows or (not self._exists and self._optional and not chunk.any()):
            return
        self._wait()
        # With every chunk present, the reader can tell when one has been lost.
        skipped = range(0 if self._exists else number)
        self._exists, self._buffer = True, np.zeros_like(chunk)

        def write() -> None:
            self._folder.mkdir(exist_ok=True)
            for earlier in skipped:
                self._write(earlier, np.zeros_like(chunk), len(chunk))
            self._write(number, chunk, rows)

        self._wait = self._pool.start(write)

    def _write(self, number: int, chunk: Array, rows: int) -> None:
        self._hash.update(hashed_form(chunk[:rows]))
        content = VLenUTF8().encode(chunk.astype(object)) if self._is_text else chunk
        name = f"c.{number}" + ".0" * (chunk.ndim - 1)
        (self._folder / name).write_bytes(encoded := _ZSTD.encode(content))
        self._chunk_sums += encoded[-CHUNK_SUM_BYTES:]
