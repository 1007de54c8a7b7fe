"""NumPy to Arrow and back, without the import of pandas that pyarrow's own conversions make."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from dscan.arrays import Array, Flags, Ints


def from_numpy(values: Array) -> pa.Array:
    """Convert NumPy numbers to an Arrow array. Each row of a 2D array becomes a list."""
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
    """Convert Python strings to an Arrow array."""
    joined = "".join(values)
    lengths = map(len, values if joined.isascii() else map(str.encode, values))
    offsets = np.zeros(len(values) + 1, np.int32)
    np.fromiter(lengths, np.int32, len(values)).cumsum(out=offsets[1:])
    return from_text_bytes(joined.encode(), offsets)


def from_text_bytes(content: bytes | Array, starts: Array) -> pa.Array:
    """Make an array of text from its bytes and int32 offsets, as `text_bytes` gives them."""
    buffers = [None, pa.py_buffer(starts), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.string(), len(starts) - 1, buffers)


def scalar(text: str) -> pa.Scalar:
    """Convert a Python string to an Arrow scalar."""
    return from_text([text])[0]


def distinct(texts: pa.Array | pa.ChunkedArray) -> tuple[list[str], Array]:
    """Return the distinct texts in order of appearance, and each text's offset among them."""
    encoded = texts.dictionary_encode()
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.unify_dictionaries().combine_chunks()
    return encoded.dictionary.to_pylist(), to_numpy(encoded.indices)


def text_bytes(texts: pa.Array) -> tuple[Array, Array]:
    """Return the bytes of an array of text, and the offsets at which its texts start and end."""
    _, offsets, content = texts.buffers()
    starts = np.frombuffer(offsets, np.int32)[texts.offset : texts.offset + len(texts) + 1]
    return np.frombuffer(content, np.int8)[starts[0] : starts[-1]], starts - starts[0]


def to_numpy(array: pa.Array) -> Array:
    """Return a NumPy view of an Arrow array of numbers, which must have no nulls."""
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8())).view(np.bool_)
    return np.from_dlpack(array)


def decoded(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return the batch with plain arrays in place of dictionary arrays."""
    arrays = [
        array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
        for array in batch.columns
    ]
    return pa.RecordBatch.from_arrays(arrays, batch.schema.names)


def numbers_at(array: pa.Array, offsets: Ints | slice) -> Array:
    """Return the numbers at `offsets` of an Arrow array, which may be a dictionary array."""
    if pa.types.is_dictionary(array.type):
        return to_numpy(array.dictionary)[to_numpy(array.indices)[offsets]]
    return to_numpy(array)[offsets]


def batch_of(columns: Mapping[str, pa.Array]) -> pa.RecordBatch:
    """Make a record batch of named Arrow arrays."""
    return pa.RecordBatch.from_arrays([*columns.values()], [*columns])


def from_flags(flags: Flags) -> pa.Array:
    """Convert flags to an Arrow array of booleans."""
    return from_numpy(flags.view(np.uint8)).cast(pa.bool_())


def whole(column: pa.ChunkedArray) -> Array:
    """Return a column of numbers without nulls as one NumPy array."""
    return to_numpy(column.combine_chunks())
