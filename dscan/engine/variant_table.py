"""The saved per-variant table: a row for each counted variant, a record batch for each block."""

import threading
from collections.abc import Iterable
from itertools import pairwise
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from dscan.arrays import Bits, Columns, Ints
from dscan.results.arrow import from_numpy, from_text, to_numpy
from dscan.study import Selection, Status, Stores, VariantCounts

# What workers need of a variant, beside the analysis's columns.
_FOR_WORKERS = ("row", "rank", "frequency")


def write_variants(file: BinaryIO, selection: Selection, columns: Columns, block_size: int) -> None:
    """`columns` are the analysis's own, with a value for each counted variant."""
    stores, counted = selection.study.stores, selection.counted
    statuses = from_text([status.name.lower() for status in Status])
    if not np.array_equal(selection.records, counted.rows):
        columns = columns | {"record": selection.records}
    a, b = (selection.study.holds(counted.rows, (side,)).view(np.uint8) for side in (0, 1))
    numbers = {"row": counted.rows, "rank": selection.ranks(), "sides": a + 2 * b, **columns}
    arrays = {"status": pa.DictionaryArray.from_arrays(from_numpy(selection.status()), statuses)}
    arrays |= _labels(stores, counted.rows)
    arrays |= {n: from_numpy(c) for n, c in (numbers | counted.counts | selection.columns).items()}
    metadata = {
        "counts": ",".join(counted.counts),
        "for_workers": ",".join([*_FOR_WORKERS, *columns]),
        "fingerprints": ",".join(reader.fingerprint for reader in stores.readers),
    }
    table = pa.RecordBatch.from_arrays(list(arrays.values()), list(arrays), metadata=metadata)
    cuts = [0, *np.flatnonzero(selection.listed)[block_size::block_size].tolist(), len(table)]
    buffered = pa.BufferedOutputStream(pa.PythonFile(file, "w"), 1 << 20)
    with pa.ipc.new_file(buffered, table.schema) as writer:
        for start, stop in pairwise(cuts):
            writer.write_batch(table.slice(start, stop - start))
    buffered.detach()


def _labels(stores: Stores, rows: Ints) -> dict[str, pa.Array]:
    labels = {
        "index": from_numpy(stores.index(rows)),
        "chrom": from_text(stores.contigs).take(from_numpy(stores.contig[rows])),
        "pos": from_numpy(stores.position[rows]),
    }
    if stores.has("variant_id"):
        ids = stores.texts("variant_id", rows)
        labels["id"] = pa.concat_arrays([some.cast(pa.large_string()) for some in ids])
    if len(stores.readers) > 1:
        labels["input"] = from_numpy(stores.place_of(rows))
    return labels


class VariantTable:
    def __init__(self, source: BinaryIO) -> None:
        self._source = source
        self._file = pa.ipc.open_file(self._source)
        self._lock = threading.Lock()
        self._metadata = {
            key.decode(): text.decode() for key, text in self._file.schema.metadata.items()
        }
        self._counts = self._metadata["counts"].split(",")

    def close(self) -> None:
        self._source.close()

    def fingerprints(self) -> list[str]:
        """Of each of the scan's stores."""
        return str(self._metadata["fingerprints"]).split(",")

    def columns(self, names: Iterable[str]) -> Columns:
        # One read, since on S3 each is a request.
        self._source.seek(0)
        table = pa.ipc.open_file(pa.BufferReader(self._source.read())).read_all()
        arrays = {name: table[name].combine_chunks(pa.system_memory_pool()) for name in names}
        return {name: to_numpy(getattr(own, "indices", own)) for name, own in arrays.items()}

    def has(self, name: str) -> bool:
        return name in self._file.schema.names

    def labels(self, names: Iterable[str]) -> pa.Table:
        """Those columns, of the variants that are paired."""
        table = self._file.read_all().select(list(names))
        return table.take(
            from_numpy(np.flatnonzero(self.columns(["status"])["status"] <= Status.MARGINAL))
        )

    def counts(self, diploid: Bits, haploid: Bits) -> VariantCounts:
        """Return the saved counts, with the samples' ploidies, which are private."""
        counts = self.columns(["row", *self._counts])
        return VariantCounts(counts.pop("row"), counts, diploid, haploid)

    def block(self, number: int) -> Columns:
        """The block's variants, with the columns that workers need."""
        with self._lock:
            batch = self._file.get_batch(number)
        status = to_numpy(batch["status"].indices)
        listed = status <= Status.MARGINAL
        return {"status": status[listed]} | {
            name: to_numpy(batch[name])[listed] for name in self._metadata["for_workers"].split(",")
        }
