"""Dictionary encoding of NumPy arrays whose rows recur."""

import numpy as np

from dscan.arrays import Array, Counts
from dscan.native import native


def distinct_rows(values: Array) -> tuple[Array, Counts]:
    """Return the distinct rows of `values`, and each row's offset among them.

    Rows are compared by their bytes. For the sake of speed, a few repeats may remain.
    """
    values = np.ascontiguousarray(values)
    distinct = np.empty_like(values)
    codes = np.empty(len(values), np.int32)
    count = native.code_rows(_as_int32_rows(values), codes, _as_int32_rows(distinct))
    return distinct[:count], codes


def _as_int32_rows(values: Array) -> Counts:
    """View the bytes of each row of a contiguous array as a row of int32."""
    return values.reshape(len(values), -1).view(np.int32)
