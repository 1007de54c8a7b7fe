"""NumPy to Arrow and back, without the import of pandas that pyarrow's own conversions make."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def from_numpy(values: NDArray[Any]) -> pa.Array:
    """An array of numbers or, from two dimensions, of lists of them."""
    flat = np.ascontiguousarray(values).ravel()
    numbers = pa.Array.from_buffers(
        pa.from_numpy_dtype(flat.dtype), len(flat), [None, pa.py_buffer(flat)]
    )
    if values.ndim == 1:
        return numbers
    offsets = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    return pa.Array.from_buffers(
        pa.list_(numbers.type), len(values), [None, pa.py_buffer(offsets)], children=[numbers]
    )


def from_text(values: Sequence[str]) -> pa.Array:
    encoded = [value.encode() for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def to_numpy(array: pa.Array) -> NDArray[Any]:
    """The numbers of an array that has no nulls."""
    return np.from_dlpack(array)
