"""Writing and reading the Parquet parts of a hit table, and packing hits too few to fill one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from dscan.arrow import decoded
from dscan.fs import Folder
from dscan.results.files import damaged
from dscan.results.parts.parquet import ParquetWriter

PART_ROWS = 2_000_000
"""The number of rows at which a part is full."""
ROW_GROUP = 131_072
"""The fewest rows in a row group, except in a part's last."""

# Each row group has a fixed cost, so rows that take little memory go into longer groups.
_GROUP_BYTES = 200 * ROW_GROUP


class PartWriter:
    """Gathers batches into row groups, so its memory does not depend on the number of rows."""

    def __init__(self, writer: ParquetWriter) -> None:
        self._writer = writer
        self._batches: list[pa.RecordBatch] = []
        self._rows = self._bytes = 0

    def add(self, batch: pa.RecordBatch) -> None:
        """Add a batch of hits, and write a row group once enough of them have gathered."""
        self._batches.append(batch)
        self._rows += batch.num_rows
        self._bytes += batch.get_total_buffer_size()
        if self._rows >= ROW_GROUP and self._bytes >= _GROUP_BYTES:
            self.flush()

    def flush(self) -> None:
        """Write the hits that have gathered as one row group."""
        if self._rows:
            self._writer.write_group([batch for batch in self._batches if len(batch)])
        self._batches = []
        self._rows = self._bytes = 0


@contextmanager
def write_part(file: BinaryIO, schema: pa.Schema) -> Iterator[PartWriter]:
    """Yield a writer of one Parquet part, and finish the file when the block ends."""
    writer = ParquetWriter(file, schema)
    part = PartWriter(writer)
    yield part
    part.flush()
    writer.close()


def parse_part(
    folder: Folder, name: str, content: bytes, schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    """Yield batches from the bytes of a Parquet part, with the columns and types of `schema`."""
    coded = [field.name for field in schema if pa.types.is_dictionary(field.type)]
    try:
        part = pq.ParquetFile(pa.BufferReader(content), read_dictionary=coded)
        for batch in part.iter_batches(columns=schema.names):
            yield batch.cast(schema)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise damaged(folder, name, f"is damaged ({error})") from error


def pack_rows(batches: list[pa.RecordBatch]) -> bytes:
    """Serialise hits as a compressed Arrow stream. Such streams may be joined end to end."""
    table = pa.Table.from_batches(map(decoded, batches)).combine_chunks()
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def unpack_rows(packed: bytes) -> Iterator[pa.RecordBatch]:
    """Yield the batches of one or more joined streams from `pack_rows`."""
    source = pa.BufferReader(packed)
    while source.tell() < len(packed):
        yield from pa.ipc.open_stream(source)
