"""A writer of hit tables as Parquet.

A variant's labels recur in every one of its hits. Arrow's writer hashes and packs each of those
values anew, which takes most of the time of a scan with many hits. Here a block's labels become
the dictionary page, and the offsets in the block become the codes.

Columns are int64, float64, text or lists of numbers, and hold no nulls or empty lists. Fields
are numbered as in parquet.thrift, and each chunk of a column is one data page of version 1.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from dscan.arrays import Array, Counts
from dscan.arrow import from_numpy, to_numpy
from dscan.native import native
from dscan.results.coding import distinct_rows
from dscan.results.parts.thrift import Long, Struct, Value, encode, varint
from dscan.version import __version__

_MAGIC = b"PAR1"

# The numbers of parquet.thrift's Type, Encoding, PageType and FieldRepetitionType.
_INT64 = 2
_DOUBLE = 5
_BYTE_ARRAY = 6
_PLAIN = 0
_RLE = 3
_RLE_DICTIONARY = 8
_DATA_PAGE = 0
_DICTIONARY_PAGE = 2
_OPTIONAL = 1
_REPEATED = 2

_TYPES = {
    pa.float64(): _DOUBLE,
    pa.string(): _BYTE_ARRAY,
    pa.int64(): _INT64,
    pa.list_(pa.int64()): _INT64,
    pa.list_(pa.float64()): _DOUBLE,
}
_CODECS = {None: 0, "snappy": 1, "zstd": 6}

# Few values of these recur. zstd would save a fifth of their bytes, and take 2.5 times as long.
_CONTINUOUS = {"statistic", "p", "neglog10_p", "p_interaction", "r", "r2", "d", "dprime"}

_Pieces = list[bytes | Array]


class _EncodedColumn(NamedTuple):
    """The values of one column in one row group, before they are compressed."""

    make_data: Callable[[], _Pieces]
    """Returns the data page's content: the values themselves, or their codes in `dictionary`."""
    dictionary: pa.Array | None
    codec: str | None
    sharing_key: object = None
    """Columns of a row group that have the same key, other than None, have the same data."""


class _Page(NamedTuple):
    """A page's content as it is written, and its size before compression."""

    uncompressed_size: int
    pieces: _Pieces


class _CodeRun(NamedTuple):
    """The rows of one array, as offsets into a slice of a column's concatenated values."""

    values: slice
    offsets: Array


class ParquetWriter:
    """Writes one Parquet file, a row group at a time."""

    def __init__(self, file: BinaryIO, schema: pa.Schema) -> None:
        self._file = file
        self._schema = schema
        self._groups: list[Value] = []
        self._rows = self._offset = 0
        self._shared_pages: dict[object, _Page] = {}
        """The row group's compressed codes, since several columns have the same."""
        self._used_codes: dict[tuple[int, ...], Array] = {}
        """Which entries of a dictionary the row group's codes refer to, for the same reason."""
        self._write(_MAGIC)

    def write_group(self, batches: Sequence[pa.RecordBatch]) -> None:
        """Write batches as one row group.

        A column that is not of lists may come as dictionary arrays, whose values may repeat.
        """
        chunks: list[Value] = []
        group_size = 0
        for field, *arrays in zip(self._schema, *(batch.columns for batch in batches), strict=True):
            chunk, chunk_size = self._write_chunk(field, arrays)
            chunks.append({2: Long(0), 3: chunk})
            group_size += chunk_size
        rows = sum(map(len, batches))
        self._groups.append({1: chunks, 2: Long(group_size), 3: Long(rows)})
        self._rows += rows
        self._shared_pages.clear()
        self._used_codes.clear()

    def close(self) -> None:
        """Write the footer, with the schema and the row groups' metadata."""
        fields: list[Value] = [{4: "schema", 5: len(self._schema)}]
        fields += [element for field in self._schema for element in _schema_elements(field)]
        # Without column orders, readers ignore each chunk's minimum and maximum.
        orders: list[Value] = [{1: {}}] * len(self._schema)
        program = f"dscan version {__version__}"
        footer = encode(
            {1: 2, 2: fields, 3: Long(self._rows), 4: self._groups, 6: program, 7: orders}
        )
        self._write(footer + len(footer).to_bytes(4, "little") + _MAGIC)

    def _write_chunk(self, field: pa.Field, arrays: list[pa.Array]) -> tuple[Struct, int]:
        """Write one column of a row group. Return its metadata, and its size before compression."""
        path: list[Value] = [field.name]
        levels = b""
        is_list = pa.types.is_list(field.type)
        if is_list:
            path += ["list", "element"]
            levels = _repetition_levels(arrays)
            arrays = [array.flatten() for array in arrays]
        count = sum(map(len, arrays))
        # No value is null, so each has the highest definition level.
        levels += _with_length(_rle_run(count, 3 if is_list else 1))
        column = _encode_column(arrays, field.name in _CONTINUOUS)
        start = self._offset
        size = 0
        encoding = _PLAIN
        if column.dictionary is not None:
            size += self._write_dictionary_page(column.dictionary, column.codec)
            encoding = _RLE_DICTIONARY
        data_start = self._offset
        header: Struct = {5: {1: count, 2: encoding, 3: _RLE, 4: _RLE}}
        size += self._write_page(_DATA_PAGE, header, self._data_page(column, levels, is_list))
        chunk: Struct = {
            1: _TYPES[field.type],
            2: [*sorted({_PLAIN, _RLE, encoding})],
            3: path,
            4: _CODECS[column.codec],
            5: Long(count),
            6: Long(size),
            7: Long(self._offset - start),
            9: Long(data_start),
        }
        if column.dictionary is not None:
            chunk[11] = Long(start)
        bounds = None if _TYPES[field.type] == _BYTE_ARRAY else self._min_and_max(arrays)
        if bounds is not None:
            chunk[12] = {3: Long(0), 5: bounds[1].tobytes(), 6: bounds[0].tobytes()}
        return chunk, size

    def _write_dictionary_page(self, dictionary: pa.Array, codec: str | None) -> int:
        """Write a chunk's dictionary page, and return its size before compression."""
        header: Struct = {7: {1: len(dictionary), 2: _PLAIN}}
        page = _compress_page(_encode_plain(dictionary), codec)
        return self._write_page(_DICTIONARY_PAGE, header, page)

    def _data_page(self, column: _EncodedColumn, levels: bytes, is_list: bool) -> _Page:
        """Compress a chunk's data page, or reuse that of an earlier column with the same codes."""
        if column.sharing_key is None or is_list:
            return _compress_page([levels, *column.make_data()], column.codec)
        key = column.sharing_key, column.codec
        if key not in self._shared_pages:
            self._shared_pages[key] = _compress_page([levels, *column.make_data()], column.codec)
        return self._shared_pages[key]

    def _min_and_max(self, arrays: list[pa.Array]) -> Array | None:
        """Return the least and the greatest of a chunk's numbers, or None if any is NaN."""
        extremes = [(values.min(), values.max()) for values in map(self._used_values, arrays)]
        low, high = np.array(extremes).T
        if low.dtype.kind != "f":
            return np.array([low.min(), high.max()])
        # Parquet wants a bound of 0 to take in both signs.
        bounds = np.array([low.min() or -0.0, high.max() or 0.0])
        return None if np.isnan(bounds).any() else bounds

    def _used_values(self, array: pa.Array) -> Array:
        """Return an array's numbers. Of a dictionary array, return the entries that are in use."""
        if not pa.types.is_dictionary(array.type):
            return to_numpy(array)
        values = to_numpy(array.dictionary)
        if len(values) == 1:
            return values
        codes = to_numpy(array.indices)
        key = codes.ctypes.data, len(codes), len(values)
        if key not in self._used_codes:
            self._used_codes[key] = np.zeros(len(values), np.bool_)
            native.mark_places(codes.astype(np.int32, copy=False), self._used_codes[key])
        used: Array = values[self._used_codes[key]]
        return used

    def _write_page(self, page_type: int, header_fields: Struct, page: _Page) -> int:
        """Write a page with its header, and return the size of both before compression."""
        sizes: Struct = {2: page.uncompressed_size, 3: sum(map(len, page.pieces))}
        header = encode({1: page_type, **sizes, **header_fields})
        for piece in (header, *page.pieces):
            self._write(piece)
        return len(header) + page.uncompressed_size

    def _write(self, content: Any) -> None:
        """Append bytes to the file, and advance the offset."""
        self._file.write(content)
        self._offset += len(content)


def _compress_page(pieces: _Pieces, codec: str | None) -> _Page:
    """Make a page of `pieces`, compressed with `codec` if there is one."""
    flat: _Pieces = [np.frombuffer(piece, np.uint8) for piece in pieces]
    return _Page(sum(map(len, flat)), [pa.compress(np.concatenate(flat), codec)] if codec else flat)


def _schema_elements(field: pa.Field) -> list[Struct]:
    """Describe a column for the footer's schema."""
    # Fields 6 and 10 give the logical type, in the old way and in the new.
    if pa.types.is_list(field.type):
        return [
            {3: _OPTIONAL, 4: field.name, 5: 1, 6: 3, 10: {3: {}}},
            {3: _REPEATED, 4: "list", 5: 1},
            {1: _TYPES[field.type], 3: _OPTIONAL, 4: "element"},
        ]
    text: Struct = {6: 0, 10: {1: {}}} if pa.types.is_string(field.type) else {}
    return [{1: _TYPES[field.type], 3: _OPTIONAL, 4: field.name, **text}]


def _encode_column(arrays: list[pa.Array], is_continuous: bool) -> _EncodedColumn:
    """Encode one column of a row group: with a dictionary, unless that would not save room."""
    count = sum(map(len, arrays))
    entries = sum(len(getattr(array, "dictionary", array)) for array in arrays)
    # A code and a value for nearly every row would take more room than the values alone.
    is_varied = is_continuous and 1.5 * entries > count
    if is_varied or all(pa.types.is_floating(array.type) for array in arrays):
        numbers = [_decoded_numbers(array) for array in arrays]
        return _EncodedColumn(lambda: [*numbers], None, "snappy" if is_continuous else "zstd")
    return _encode_with_dictionary(arrays, is_continuous)


def _encode_with_dictionary(arrays: list[pa.Array], is_continuous: bool) -> _EncodedColumn:
    """Encode one column of a row group as a dictionary and a code for each row."""
    values, runs = _concatenate_values(arrays, is_continuous)
    dictionary, code_of_value = _make_dictionary(values, may_repeat=is_continuous)
    # fastparquet takes every code of four bytes for 0, and no row group needs more than three.
    width = (len(dictionary) - 1).bit_length()
    if not is_continuous:
        # Compression finds more in whole bytes, and takes their spare bits out.
        width += -width % 8
    sharing_key = None
    are_all_coded = all(pa.types.is_dictionary(array.type) for array in arrays)
    if are_all_coded and len(dictionary) == len(values):
        sharing_key = tuple((run.values.start, run.offsets.ctypes.data) for run in runs), width
    # Neither the values of a continuous statistic nor their codes have a pattern to compress.
    codec = None if is_continuous else "zstd"
    make_data = partial(_pack_codes, runs, code_of_value, width)
    return _EncodedColumn(make_data, dictionary, codec, sharing_key)


def _concatenate_values(
    arrays: list[pa.Array], is_continuous: bool
) -> tuple[pa.Array, list[_CodeRun]]:
    """Join the values that `arrays` draw on, and return them with each array's offsets into them.

    Neighbouring arrays with the same dictionary of labels share one copy of it.
    """
    sources: list[pa.Array] = []
    runs = []
    stop = 0
    for values, offsets in map(_values_and_offsets, arrays):
        if not sources or is_continuous or not _are_identical(values, sources[-1]):
            sources.append(values)
            stop += len(values)
        runs.append(_CodeRun(slice(stop - len(values), stop), offsets))
    return pa.concat_arrays(sources), runs


def _pack_codes(runs: list[_CodeRun], code_of_value: Counts, width: int) -> _Pieces:
    """Return the content of a data page with each row's code in `width` bits."""
    count = sum(len(run.offsets) for run in runs)
    if not width:
        return [bytes([8]), _rle_run(count, 0)]
    size = (count + 7) // 8 * width
    # The native packer writes whole words, so it needs eight spare bytes.
    packed = np.empty(size + 8, np.uint8)
    packed[-8 - width :] = 0
    bits_so_far = 0
    for run in runs:
        offsets = run.offsets.astype(np.int32, copy=False)
        native.pack_codes(offsets, code_of_value[run.values], width, packed, bits_so_far)
        bits_so_far += len(offsets) * width
    return [bytes([width]), _bit_packed_header(count), packed[:size]]


def _decoded_numbers(array: pa.Array) -> Array:
    """Return each row's number, from a plain array or a dictionary array."""
    if pa.types.is_dictionary(array.type):
        return to_numpy(array.dictionary).take(to_numpy(array.indices))
    return to_numpy(array)


def _are_identical(first: pa.Array, second: pa.Array) -> bool:
    """Tell whether two arrays are surely the same. Floats never are: Arrow equates 0 and -0."""
    return not pa.types.is_floating(first.type) and bool(first.equals(second))


def _make_dictionary(values: pa.Array, may_repeat: bool) -> tuple[pa.Array, Counts]:
    """Return a dictionary of `values` in their order, and the code of each value in it.

    With `may_repeat`, the values themselves are the dictionary. Readers need text to be distinct.
    """
    if may_repeat:
        return values, np.arange(len(values), dtype=np.int32)
    if pa.types.is_string(values.type):
        coded = values.dictionary_encode()
        return coded.dictionary, to_numpy(coded.indices)
    numbers, codes = distinct_rows(to_numpy(values))
    return from_numpy(numbers), codes


def _values_and_offsets(array: pa.Array) -> tuple[pa.Array, Array]:
    """Split an array into values, which may repeat, and each row's offset among them."""
    if pa.types.is_dictionary(array.type):
        return array.dictionary, to_numpy(array.indices)
    if pa.types.is_integer(array.type):
        # Counts lie close together, and then need no hashing.
        numbers = to_numpy(array)
        low = int(numbers.min())
        span = int(numbers.max()) - low
        if span < len(numbers):
            return from_numpy(low + np.arange(span + 1)), numbers - low
    return array, np.arange(len(array))


def _encode_plain(values: pa.Array) -> _Pieces:
    """Encode values as PLAIN: numbers as they are, and each text after its four-byte length."""
    if not pa.types.is_string(values.type):
        return [to_numpy(values)]
    _, offset_buffer, text_buffer = values.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(values) + 1)
    text = np.frombuffer(text_buffer, np.uint8, offsets[-1])
    length_bytes = np.diff(offsets).view(np.uint8)
    return [np.insert(text, offsets[:-1].repeat(4), length_bytes)]


def _repetition_levels(lists: list[pa.Array]) -> bytes:
    """Encode where lists begin, as a bit for each element that is 0 at a list's first."""
    ends = np.cumsum(np.concatenate([np.diff(to_numpy(array.offsets)) for array in lists]))
    continues_list = np.ones(ends[-1], np.bool_)
    continues_list[0] = continues_list[ends[:-1]] = False
    bits = np.packbits(continues_list, bitorder="little").tobytes()
    return _with_length(_bit_packed_header(len(continues_list)) + bits)


def _rle_run(count: int, value: int) -> bytes:
    """Encode `count` repeats of a one-byte value, as a run of Parquet's run-length encoding."""
    return varint(count << 1) + bytes([value])


def _bit_packed_header(count: int) -> bytes:
    """Return the header of a run of `count` bit-packed values, padded to a multiple of 8."""
    return varint((count + 7) // 8 << 1 | 1)


def _with_length(content: bytes) -> bytes:
    """Prefix bytes with their length, in four bytes."""
    return len(content).to_bytes(4, "little") + content
