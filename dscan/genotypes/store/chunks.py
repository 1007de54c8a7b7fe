"""Reads the arrays that `arrays.py` writes.

Zarr's own reader takes longer to import than a small scan takes, and passes each chunk through
two other threads. It also reads a lost chunk as zeros, which here are REF homozygotes.
"""

import math
import sys
from bisect import bisect_left
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise, starmap

import numpy as np
import pyarrow as pa
from numcodecs import VLenUTF8, Zstd

from dscan.arrays import Array, Empty, Ints
from dscan.fs import Folder, LocalFolder
from dscan.fs.checksums import checksum
from dscan.fs.documents import parse_json
from dscan.genotypes.store.layout import CHUNK_SUM_BYTES, CHUNK_SUMS
from dscan.native import native

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_REQUESTS, _MOST_BYTES = 10, 1 << 31


def _size_of(content: bytes) -> int | None:
    """Decoded, as its header says. The codec would not notice a chunk that is too short."""
    try:
        return zstd.get_frame_info(content).decompressed_size
    except zstd.ZstdError:
        return None


class ChunkedArray:
    """Damage is an OSError, a RuntimeError or a ValueError."""

    def __init__(self, folder: Folder, name: str, expected: str | None) -> None:
        """`expected` is the checksum of its metadata, which has those of its chunks."""
        self._folder, self._name = folder, name
        content = self._read("zarr.json")
        if expected and checksum(content) != expected:
            raise ValueError(f"{name}/zarr.json is not the one that the store's zarr.json names")
        try:
            metadata = parse_json(content, name)
            self._sums = bytes.fromhex(metadata["attributes"][CHUNK_SUMS]) if expected else None
            self.length, *self._row = metadata["shape"]
            self._step = metadata["chunk_grid"]["configuration"]["chunk_shape"][0]
            self._is_text = metadata["data_type"] == "string"
            self._dtype = np.dtype("T" if self._is_text else metadata["data_type"])
            codecs = [codec["name"] for codec in metadata["codecs"]]
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"{name}/zarr.json describes no array") from error
        if not isinstance(self._step, int) or self._step < 1:
            raise ValueError(f"{name}/zarr.json describes no chunks")
        if codecs != ["vlen-utf8" if self._is_text else "bytes", "zstd"]:
            raise ValueError(f"{name} is not encoded as dscan encodes it")

    def rows(self, rows: range | Ints, empty: Empty | None = None) -> Array:
        """`rows` ascend. Only chunks that hold one are read. `empty` makes the array to fill."""
        shape = len(rows), *self._row
        found = empty(shape) if empty else np.empty(shape, self._dtype)
        if found.dtype != self._dtype:
            raise ValueError(f"{self._name} is not of the type that dscan gives it")
        for key, content, places in self._chunks(rows):
            with self._decoding(key):
                self._fill(found[places], rows[places], content)
        return found

    def _fill(self, out: Array, rows: range | Ints, content: bytes) -> None:
        if len(rows) == self._step and not self._is_text and _size_of(content) == out.nbytes:
            Zstd().decode(content, out)
        elif rows[-1] - rows[0] == len(rows) - 1:
            out[:] = self._decode(content)[rows[0] % self._step :][: len(rows)]
        else:
            # In any mode but "raise", NumPy writes straight to `out`.
            self._decode(content).take(np.remainder(rows, self._step), 0, out, "clip")

    def in_pieces(self) -> Iterator[Array]:
        whole, step = range(self.length), _REQUESTS * self._step
        return (self.rows(whole[first : first + step]) for first in whole[::step])

    def texts(self, rows: Ints, column: int = 0) -> list[pa.Array]:
        """One column of `rows` of text, in pieces. It is many times as fast as `rows`."""
        pieces = []
        for key, content, places in self._chunks(rows):
            items = rows[places] % self._step * math.prod(self._row) + column
            offsets = np.zeros(len(items) + 1, np.int32)
            with self._decoding(key):
                text = native.pick_texts(self._inflate(content), items, offsets[1:])
            buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
            pieces.append(pa.Array.from_buffers(pa.string(), len(items), buffers))
        return pieces

    def _chunks(self, rows: range | Ints) -> Iterator[tuple[str, bytes, slice]]:
        """Each chunk that holds some of `rows`, with their places among those."""
        if len(rows) and rows[-1] >= self.length:
            raise ValueError(f"{self._name} is too short")
        numbers, cuts = [], [0]
        while cuts[-1] < len(rows):
            numbers.append(int(rows[cuts[-1]]) // self._step)
            cuts.append(bisect_left(rows, (numbers[-1] + 1) * self._step, cuts[-1]))
        keys = [f"c.{number}" + ".0" * len(self._row) for number in numbers]
        places = starmap(slice, pairwise(cuts))
        for number, key, content in zip(numbers, keys, self._read_all(keys), strict=True):
            # Decoding then shows that the content is what this checksum is of.
            own = slice(CHUNK_SUM_BYTES * number, CHUNK_SUM_BYTES * (number + 1))
            if self._sums is not None and content[-CHUNK_SUM_BYTES:] != self._sums[own]:
                raise ValueError(f"{self._name}/{key} is not the chunk that belongs there")
            yield key, content, next(places)

    @contextmanager
    def _decoding(self, key: str) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, ValueError) as error:
            raise ValueError(f"{self._name}/{key} cannot be decoded: {error}") from error

    @staticmethod
    def _inflate(content: bytes) -> bytes:
        # A flipped bit in the header can ask for any size.
        if not 0 < (_size_of(content) or 0) < _MOST_BYTES:
            raise ValueError("its header is damaged")
        return bytes(Zstd().decode(content))

    def _decode(self, content: bytes) -> Array:
        raw = self._inflate(content)
        values = VLenUTF8().decode(raw) if self._is_text else np.frombuffer(raw, self._dtype)
        return np.reshape(values, (self._step, *self._row))

    def _read_all(self, keys: list[str]) -> Iterator[bytes]:
        if isinstance(self._folder, LocalFolder):
            yield from map(self._read, keys)
        else:
            with ThreadPoolExecutor(_REQUESTS) as pool:
                yield from pool.map(self._read, keys)

    def _read(self, key: str) -> bytes:
        try:
            return self._folder.read(f"{self._name}/{key}")
        except FileNotFoundError:
            raise FileNotFoundError(f"{self._name}/{key} is missing") from None
