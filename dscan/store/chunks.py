"""Reads the arrays that `arrays.py` writes.

Zarr's own reader takes longer to import than a small scan takes, and passes each chunk through
two other threads. It also reads a lost chunk as zeros, which here are REF homozygotes.
"""

import json
from bisect import bisect_left
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
from numcodecs import VLenUTF8, Zstd
from numpy.typing import NDArray

from dscan.storage import Folder, LocalFolder

_REQUESTS = 10


class ChunkedArray:
    """Damage is an OSError, a RuntimeError or a ValueError."""

    def __init__(self, folder: Folder, name: str) -> None:
        self._folder, self._name = folder, name
        metadata = json.loads(self._read("zarr.json"))
        try:
            self.length, *self._row = metadata["shape"]
            self._step = metadata["chunk_grid"]["configuration"]["chunk_shape"][0]
            self._is_text = metadata["data_type"] == "string"
            self._dtype = np.dtype("T" if self._is_text else metadata["data_type"])
            codecs = [codec["name"] for codec in metadata["codecs"]]
        except (LookupError, TypeError) as error:
            raise ValueError(f"{name}/zarr.json describes no array") from error
        if not isinstance(self._step, int) or self._step < 1:
            raise ValueError(f"{name}/zarr.json describes no chunks")
        if codecs != ["vlen-utf8" if self._is_text else "bytes", "zstd"]:
            raise ValueError(f"{name} is not encoded as dscan encodes it")

    def rows(self, rows: range | NDArray[np.int64]) -> NDArray[Any]:
        """`rows` ascend. Only chunks that hold one are read."""
        found = np.empty((len(rows), *self._row), self._dtype)
        if len(rows) and rows[-1] >= self.length:
            raise ValueError(f"{self._name} is too short")
        numbers, cuts = [], [0]
        while cuts[-1] < len(rows):
            numbers.append(int(rows[cuts[-1]]) // self._step)
            cuts.append(bisect_left(rows, (numbers[-1] + 1) * self._step, cuts[-1]))
        contents = self._read_all([f"c.{number}" + ".0" * len(self._row) for number in numbers])
        for content, (first, stop) in zip(contents, pairwise(cuts), strict=True):
            chunk, some = self._decode(content), rows[first:stop]
            if some[-1] - some[0] == len(some) - 1:
                found[first:stop] = chunk[some[0] % self._step :][: len(some)]
            else:
                found[first:stop] = chunk[np.remainder(some, self._step)]
        return found

    def _decode(self, content: bytes) -> NDArray[Any]:
        raw = Zstd().decode(content)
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
