"""Where a matrix goes: to memory, a .npy file or a Zarr group."""

import math
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from dscan.display import size
from dscan.errors import InputError
from dscan.results import npy
from dscan.scans.design import Columns
from dscan.system import available_memory


@dataclass(frozen=True, kw_only=True)
class Layout:
    """All of a matrix but its values."""

    info: dict[str, Any]
    variants: list[Columns]
    """The rows' and, if they were chosen apart, the columns'."""
    samples: NDArray[Any]
    block_size: int

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self.info["shape"]
        return rows, columns

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = np.dtype(self.info["dtype"])
        return dtype

    def check_room(self, free: int, where: str, remedy: str) -> None:
        needed = math.prod(self.shape) * self.dtype.itemsize
        if needed > free:
            halve = ", or halve it with --dtype float32" * (self.dtype.itemsize > 4)
            raise InputError(
                f"The matrix of {self.shape[0]:,} by {self.shape[1]:,} variants takes "
                f"{size(needed)}, and {size(free)} is free {where}. {remedy}, or take fewer "
                f"variants with --region or --maf{halve}."
            )


class Cells(Protocol):
    def __setitem__(self, where: tuple[slice, slice], values: NDArray[Any], /) -> None: ...


class Target(Protocol):
    """Making one refuses a path that cannot be written."""

    def filled(self, layout: Layout) -> AbstractContextManager[Cells]:
        """Give the cells to write. The matrix exists only if no error is raised."""

    def read(self) -> NDArray[Any]: ...


def target_at(path: Path | None, overwrite: bool) -> Target:
    if path is None:
        return _InMemory()
    if path.suffix.lower() not in _BY_SUFFIX:
        raise InputError(f"{path} names no format for a matrix. End it in .npy or .zarr.")
    return _BY_SUFFIX[path.suffix.lower()](path, overwrite)


class _InMemory:
    @contextmanager
    def filled(self, layout: Layout) -> Iterator[Cells]:
        layout.check_room(available_memory(), "in memory", "Give an output that ends in .npy")
        self._values = np.empty(layout.shape, layout.dtype)
        yield self._values

    def read(self) -> NDArray[Any]:
        return self._values


class _Npy:
    def __init__(self, path: Path, overwrite: bool) -> None:
        self._path, self._overwrite = path, overwrite
        npy.check_target(path, overwrite)

    @contextmanager
    def filled(self, layout: Layout) -> Iterator[Cells]:
        path = self._path
        _check_disk(path, layout)
        with npy.write(path, layout.shape, layout.dtype, layout.variants, self._overwrite) as file:
            yield file
        # Mapped at once, so that it stays this matrix whatever replaces the file.
        self._values: NDArray[Any] = np.load(path, mmap_mode="r")

    def read(self) -> NDArray[Any]:
        return self._values


class _Zarr:
    def __init__(self, path: Path, overwrite: bool) -> None:
        # Zarr is slow to import, and the other targets have no use for it.
        from dscan.store.matrix import MatrixGroup

        self._path, self._group = path, MatrixGroup(path, overwrite)

    @contextmanager
    def filled(self, layout: Layout) -> Iterator[Cells]:
        self._layout = layout
        _check_disk(self._path, layout)
        with self._group.write(
            layout.info, layout.variants, layout.samples, layout.block_size
        ) as r:
            yield r

    def read(self) -> NDArray[Any]:
        remedy = f"Read parts of {self._path} with xarray or zarr"
        self._layout.check_room(available_memory(), "in memory", remedy)
        return self._group.read()


_BY_SUFFIX: dict[str, type[_Npy | _Zarr]] = {".npy": _Npy, ".zarr": _Zarr}


def _check_disk(path: Path, layout: Layout) -> None:
    free = shutil.disk_usage(path.parent).free
    layout.check_room(free, f"in {path.parent}", "Write it to another disk")
