"""A result's table of variants: a row for each counted one, and a record batch for each block."""

import threading
from collections.abc import Iterable
from itertools import pairwise
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from dscan.arrays import Bits, Columns, Ints
from dscan.arrow import from_numpy, from_text, to_numpy
from dscan.study import Selection, Status, Stores, VariantCounts, is_paired

# What workers need of a variant, beside the analysis's columns.
_FOR_WORKERS = ("row", "rank", "frequency")


def write_variants(file: BinaryIO, selection: Selection, columns: Columns, block_size: int) -> None:
    """Write the table. `columns` are the analysis's own, with a value for each counted variant."""
    table = _make_table(selection, columns)
    block_starts = np.flatnonzero(selection.paired)[block_size::block_size].tolist()
    buffered = pa.BufferedOutputStream(pa.PythonFile(file, "w"), 1 << 20)
    with pa.ipc.new_file(buffered, table.schema) as writer:
        for start, stop in pairwise([0, *block_starts, len(table)]):
            writer.write_batch(table.slice(start, stop - start))
    buffered.detach()


def _make_table(selection: Selection, columns: Columns) -> pa.RecordBatch:
    """Gather each counted variant's status, labels, counts and figures."""
    study = selection.study
    counted = selection.call_counts
    if not np.array_equal(selection.records, counted.rows):
        columns = columns | {"record": selection.records}
    in_a, in_b = (study.holds(counted.rows, (side,)).view(np.uint8) for side in (0, 1))
    numbers = {"row": counted.rows, "rank": selection.ranks(), "sides": in_a + 2 * in_b}
    numbers |= columns | counted.counts | selection.columns
    statuses = from_text([status.name.lower() for status in Status])
    arrays = {"status": pa.DictionaryArray.from_arrays(from_numpy(selection.status()), statuses)}
    arrays |= _read_labels(study.stores, counted.rows)
    arrays |= {name: from_numpy(column) for name, column in numbers.items()}
    metadata = {
        "counts": ",".join(counted.counts),
        "for_workers": ",".join([*_FOR_WORKERS, *columns]),
        "fingerprints": ",".join(reader.fingerprint for reader in study.stores.readers),
    }
    return pa.RecordBatch.from_arrays(list(arrays.values()), list(arrays), metadata=metadata)


def _read_labels(stores: Stores, rows: Ints) -> dict[str, pa.Array]:
    """Read the columns by which users know variants: index, contig, position, ID and input."""
    labels = {
        "index": from_numpy(stores.index(rows)),
        "chrom": from_text(stores.contigs).take(from_numpy(stores.contig[rows])),
        "pos": from_numpy(stores.position[rows]),
    }
    if stores.has("variant_id"):
        pieces = stores.texts("variant_id", rows)
        labels["id"] = pa.concat_arrays([piece.cast(pa.large_string()) for piece in pieces])
    if len(stores.readers) > 1:
        labels["input"] = from_numpy(stores.store_number_of(rows))
    return labels


class VariantTable:
    """Reads what `write_variants` has written."""

    def __init__(self, source: BinaryIO) -> None:
        self._source = source
        self._file = pa.ipc.open_file(self._source)
        self._lock = threading.Lock()
        self._metadata: dict[str, list[str]] = {
            key.decode(): text.decode().split(",")
            for key, text in self._file.schema.metadata.items()
        }

    def close(self) -> None:
        self._source.close()

    def fingerprints(self) -> list[str]:
        """Return the fingerprint of each of the scan's stores."""
        return self._metadata["fingerprints"]

    def has(self, name: str) -> bool:
        """Tell whether the table has a column of this name."""
        return name in self._file.schema.names

    def columns(self, names: Iterable[str]) -> Columns:
        """Read numeric columns for all counted variants."""
        # One read, since on S3 each is a request.
        self._source.seek(0)
        table = pa.ipc.open_file(pa.BufferReader(self._source.read())).read_all()
        arrays = {name: table[name].combine_chunks(pa.system_memory_pool()) for name in names}
        return {name: to_numpy(getattr(array, "indices", array)) for name, array in arrays.items()}

    def labels(self, names: Iterable[str]) -> pa.Table:
        """Read columns of any type for the variants that are paired."""
        paired = np.flatnonzero(is_paired(self.columns(["status"])["status"]))
        return self._file.read_all().select(list(names)).take(from_numpy(paired))

    def counts(self, diploid: Bits, haploid: Bits) -> VariantCounts:
        """Return the saved counts, with the samples' ploidies, which are kept in private."""
        counts = self.columns(["row", *self._metadata["counts"]])
        return VariantCounts(counts.pop("row"), counts, diploid, haploid)

    def block(self, number: int) -> Columns:
        """Read one block's paired variants, with the columns that workers need."""
        with self._lock:
            batch = self._file.get_batch(number)
        status = to_numpy(batch["status"].indices)
        paired = is_paired(status)
        columns = {name: to_numpy(batch[name])[paired] for name in self._metadata["for_workers"]}
        return {"status": status[paired], **columns}
