"""A matrix as a .npy file that is written in parts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import open_memmap

from dscan.arrays import Array

# A transposed band of so few rows is still in the processor's cache when it is written.
_BAND_ROWS = 64


@dataclass
class _NpyCells:
    """The cells of a .npy file, which are read and written by slices.

    Writes do not go through a memory map, which would count as memory, and crash on a full disk.
    """

    _path: Path
    _descriptor: int
    _start: int
    _row_bytes: int

    def __getitem__(self, where: Any) -> Any:
        """Return a read-only view of some cells."""
        return open_memmap(self._path, "r")[where]

    def __setitem__(self, where: tuple[slice, slice], values: Array) -> None:
        """Write a rectangle of cells, a row at a time."""
        rows, columns = where
        offset = self._start + rows.start * self._row_bytes + columns.start * values.itemsize
        for first in range(0, len(values), _BAND_ROWS):
            for row in np.ascontiguousarray(values[first : first + _BAND_ROWS]).view(np.uint8):
                written = os.pwrite(self._descriptor, row, offset)
                while written < len(row):
                    written += os.pwrite(self._descriptor, row[written:], offset + written)
                offset += self._row_bytes


@contextmanager
def draft_cells(draft: Path, shape: tuple[int, int], dtype: str) -> Iterator[_NpyCells]:
    """Yield the cells of a draft .npy to fill. Cells that an earlier run has written are kept."""
    with open(os.open(draft, os.O_RDWR | os.O_CREAT, 0o666), "r+b") as file:
        header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        start = file.tell()
        row_bytes = shape[1] * np.dtype(dtype).itemsize
        file.truncate(start + shape[0] * row_bytes)
        if hasattr(os, "posix_fallocate"):
            # This reserves the disk space, and rows that come out of order are written faster.
            os.posix_fallocate(file.fileno(), start, shape[0] * row_bytes)
        yield _NpyCells(draft, file.fileno(), start, row_bytes)
