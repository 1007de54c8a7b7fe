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
from dscan.arrow import from_text_bytes
from dscan.fs import Folder, LocalFolder
from dscan.fs.checksums import checksum
from dscan.fs.documents import parse_json
from dscan.genotypes.store.layout import CHUNK_SUM_BYTES, CHUNK_SUMS
from dscan.native import native

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_CHUNKS_AT_ONCE = 10
_MAX_CHUNK_BYTES = 1 << 31


def _stated_size(content: bytes) -> int | None:
    """Return the decompressed size that a chunk's header states, or None if that is damaged.

    The codec would not notice a chunk that is too short.
    """
    try:
        return zstd.get_frame_info(content).decompressed_size
    except zstd.ZstdError:
        return None


class ChunkedArray:
    """One array of a store, open for reading. Damage raises OSError, RuntimeError or ValueError."""

    def __init__(self, folder: Folder, name: str, expected: str | None) -> None:
        """Read the array's metadata, and check them against the checksum `expected`, if any.

        The metadata hold the checksums of the chunks.
        """
        self._folder = folder
        self._name = name
        content = self._read("zarr.json")
        if expected and checksum(content) != expected:
            raise ValueError(f"{name}/zarr.json is not the one that the store's zarr.json names")
        try:
            metadata = parse_json(content, name)
            self._chunk_sums = (
                bytes.fromhex(metadata["attributes"][CHUNK_SUMS]) if expected else None
            )
            self.length, *self._row_shape = metadata["shape"]
            self._chunk_rows = metadata["chunk_grid"]["configuration"]["chunk_shape"][0]
            self._is_text = metadata["data_type"] == "string"
            self._dtype = np.dtype("T" if self._is_text else metadata["data_type"])
            codecs = [codec["name"] for codec in metadata["codecs"]]
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"{name}/zarr.json describes no array") from error
        if not isinstance(self._chunk_rows, int) or self._chunk_rows < 1:
            raise ValueError(f"{name}/zarr.json describes no chunks")
        if codecs != ["vlen-utf8" if self._is_text else "bytes", "zstd"]:
            raise ValueError(f"{name} is not encoded as dscan encodes it")

    def rows(self, rows: range | Ints, empty: Empty | None = None) -> Array:
        """Read these ascending rows, from only the chunks that hold them.

        `empty`, if given, allocates the array to fill.
        """
        shape = len(rows), *self._row_shape
        values = empty(shape) if empty else np.empty(shape, self._dtype)
        if values.dtype != self._dtype:
            raise ValueError(f"{self._name} is not of the type that dscan gives it")
        for key, content, part in self._chunks(rows):
            with self._decoding(key):
                self._fill(values[part], rows[part], content)
        return values

    def _fill(self, out: Array, rows: range | Ints, content: bytes) -> None:
        """Decode one chunk's `content`, and copy these `rows` of the array from it to `out`."""
        if (
            len(rows) == self._chunk_rows
            and not self._is_text
            and _stated_size(content) == out.nbytes
        ):
            Zstd().decode(content, out)
        elif rows[-1] - rows[0] == len(rows) - 1:
            out[:] = self._decode(content)[rows[0] % self._chunk_rows :][: len(rows)]
        else:
            # In any mode but "raise", NumPy writes straight to `out`.
            self._decode(content).take(np.remainder(rows, self._chunk_rows), 0, out, "clip")

    def in_pieces(self) -> Iterator[Array]:
        """Yield all rows of the array, a few chunks at a time."""
        every_row = range(self.length)
        step = _CHUNKS_AT_ONCE * self._chunk_rows
        return (self.rows(every_row[first : first + step]) for first in every_row[::step])

    def texts(self, rows: Ints, column: int = 0) -> list[pa.Array]:
        """Read one column of these rows of text as Arrow arrays, one for each chunk.

        It is many times as fast as the method `rows`.
        """
        pieces = []
        for key, content, part in self._chunks(rows):
            items = rows[part] % self._chunk_rows * math.prod(self._row_shape) + column
            text_offsets = np.zeros(len(items) + 1, np.int32)
            with self._decoding(key):
                text = native.pick_texts(self._inflate(content), items, text_offsets[1:])
            pieces.append(from_text_bytes(text, text_offsets))
        return pieces

    def _chunks(self, rows: range | Ints) -> Iterator[tuple[str, bytes, slice]]:
        """Yield the key and checked bytes of each chunk that holds some of `rows`.

        With each comes the slice of `rows` that it holds.
        """
        if len(rows) and rows[-1] >= self.length:
            raise ValueError(f"{self._name} is too short")
        numbers = []
        cuts = [0]
        while cuts[-1] < len(rows):
            numbers.append(int(rows[cuts[-1]]) // self._chunk_rows)
            cuts.append(bisect_left(rows, (numbers[-1] + 1) * self._chunk_rows, cuts[-1]))
        keys = [f"c.{number}" + ".0" * len(self._row_shape) for number in numbers]
        parts = starmap(slice, pairwise(cuts))
        for number, key, content in zip(numbers, keys, self._read_all(keys), strict=True):
            # Decoding then shows that the content is what this checksum is of.
            checksum_part = slice(CHUNK_SUM_BYTES * number, CHUNK_SUM_BYTES * (number + 1))
            if (
                self._chunk_sums is not None
                and content[-CHUNK_SUM_BYTES:] != self._chunk_sums[checksum_part]
            ):
                raise ValueError(f"{self._name}/{key} is not the chunk that belongs there")
            yield key, content, next(parts)

    @contextmanager
    def _decoding(self, key: str) -> Iterator[None]:
        """Name the chunk `key` in any error that is raised while it is decoded."""
        try:
            yield
        except (RuntimeError, ValueError) as error:
            raise ValueError(f"{self._name}/{key} cannot be decoded: {error}") from error

    @staticmethod
    def _inflate(content: bytes) -> bytes:
        """Decompress a chunk, unless its header states an impossible size."""
        # A flipped bit in the header can ask for any size.
        if not 0 < (_stated_size(content) or 0) < _MAX_CHUNK_BYTES:
            raise ValueError("its header is damaged")
        return bytes(Zstd().decode(content))

    def _decode(self, content: bytes) -> Array:
        """Decompress a chunk into an array of its rows."""
        raw = self._inflate(content)
        values = VLenUTF8().decode(raw) if self._is_text else np.frombuffer(raw, self._dtype)
        return np.reshape(values, (self._chunk_rows, *self._row_shape))

    def _read_all(self, keys: list[str]) -> Iterator[bytes]:
        """Yield the bytes of these chunks in order. From S3, several are fetched at once."""
        if isinstance(self._folder, LocalFolder):
            yield from map(self._read, keys)
        else:
            with ThreadPoolExecutor(_CHUNKS_AT_ONCE) as pool:
                yield from pool.map(self._read, keys)

    def _read(self, key: str) -> bytes:
        """Return the bytes of one of the array's files."""
        try:
            return self._folder.read(f"{self._name}/{key}")
        except FileNotFoundError:
            raise FileNotFoundError(f"{self._name}/{key} is missing") from None
