"""Zarr arrays that are written by appending rows."""

import hashlib
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs import ZstdCodec


class Appender:
    """Writes an array a whole chunk at a time, and hashes its rows as they pass.

    An `optional` array exists only if it holds something other than zeros.
    """

    def __init__(
        self,
        group: zarr.Group,
        name: str,
        dtype: Any,
        chunk: tuple[int, ...],
        dimensions: tuple[str, ...],
        *,
        optional: bool = False,
    ) -> None:
        self._group, self._name, self._dimensions, self._optional = (
            group,
            name,
            dimensions,
            optional,
        )
        self._is_text = dtype is str
        self._buffer = np.zeros(chunk, np.dtypes.StringDType() if self._is_text else dtype)
        self._buffered = self._written = 0
        self._array: zarr.Array[Any] | None = None
        self._hash = hashlib.sha256()

    def append(self, rows: NDArray[Any]) -> None:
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
        if self._array is None:
            return None
        if self._array.shape[0] != self._written:
            self._array.resize((self._written, *self._buffer.shape[1:]))
        return self._hash.hexdigest()

    def _flush(self) -> None:
        rows, start = self._buffer[: self._buffered], self._written
        self._written, self._buffered = start + len(rows), 0
        if not len(rows) or (self._array is None and self._optional and not rows.any()):
            return
        if self._array is None:
            self._array = self._create()
            for skipped in range(0, start, len(self._buffer)):
                self._write(self._array, skipped, np.zeros_like(self._buffer))
        elif self._written > self._array.shape[0]:
            # Resizing takes time in proportion to the chunks there are, so it must be rare.
            self._array.resize((2 * start, *self._buffer.shape[1:]))
        self._write(self._array, start, rows)

    def _create(self) -> "zarr.Array[Any]":
        return self._group.create_array(
            self._name,
            shape=(self._written, *self._buffer.shape[1:]),
            chunks=self._buffer.shape,
            dtype=str if self._is_text else self._buffer.dtype,
            dimension_names=self._dimensions,
            compressors=ZstdCodec(level=1, checksum=True),
            chunk_key_encoding={"name": "default", "separator": "."},
            # With every chunk present, the reader can tell when one has been lost.
            config={"write_empty_chunks": True},
        )

    def _write(self, array: "zarr.Array[Any]", start: int, rows: NDArray[Any]) -> None:
        array[start : start + len(rows)] = rows
        if self._is_text:
            self._hash.update("\t".join([*rows.ravel().tolist(), ""]).encode())
        else:
            self._hash.update(rows.data)
