"""Loading a block on a worker: its calls for the kernel, and its labels for the hits."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dscan.calls import Bits
from dscan.kernels import Kernel, Operand
from dscan.results.arrow import from_numpy, from_text
from dscan.results.schema import LABELS
from dscan.scans import imputation
from dscan.scans.design import Columns
from dscan.scans.imputation import Imputer
from dscan.scans.packing import Packing
from dscan.scans.pairs import Ends, Loci, Spans
from dscan.scans.selection import Status
from dscan.scans.stores import Stores


@dataclass(frozen=True)
class LoadedBlock:
    """Marginal variants count as tested, so they are among `loci`, but are not in the operand."""

    number: int
    loci: Loci
    ends: Ends
    used: NDArray[np.bool_]
    """Which of `loci` the fields below hold."""
    operand: Operand | None
    columns: Columns
    seconds: float
    """That it took to load."""

    @property
    def nbytes(self) -> int:
        return (self.operand.nbytes if self.operand is not None else 0) + 64 * len(self.used)


def load_block(
    number: int,
    variants: Columns,
    store: Stores,
    packing: Packing,
    imputer: Imputer | None,
    kernel: Kernel,
    keep: Callable[[Mapping[str, Bits], int], NDArray[np.bool_]] | None = None,
) -> LoadedBlock:
    """`keep` tells from so many variants' calls which to use, in place of their status."""
    started = time.perf_counter()
    rows, used = variants["row"], variants["status"] == Status.USED
    planes = imputation.PLANES if imputer else packing.planes
    calls = store.calls(planes, rows if keep else rows[used])
    if keep and not (used := keep(calls, len(rows))).all():
        calls = {plane: bits[used] for plane, bits in calls.items()}
    contig, position = (store.rows(name, rows) for name in ("variant_contig", "variant_position"))
    operand = None
    if used.any():
        if imputer and "missing" in calls:
            labels = zip(
                [store.contigs[code].removeprefix("chr") for code in contig[used].tolist()],
                position[used].tolist(),
                *(
                    store.rows(name, rows[used]).tolist()
                    for name in ("variant_id", "variant_allele")
                ),
                strict=True,
            )
            calls = imputer.fill(calls, list(labels), variants["frequency"][used])
        operand = kernel.prepare(packing.block(calls, int(used.sum())))
    store.check_unchanged()
    loci = Loci(rows, contig.astype(np.int64), position, variants["rank"])
    return LoadedBlock(
        number,
        loci,
        loci.ends(),
        used,
        operand,
        {
            name: column[used]
            for name, column in variants.items()
            if name not in ("row", "status", "rank", "frequency")
        },
        time.perf_counter() - started,
    )


def kernel_mask(spans: Spans, a: LoadedBlock, b: LoadedBlock) -> Spans:
    """`spans` between two blocks' loci, as a mask between their operands."""
    used_before = np.concatenate([[0], np.cumsum(b.used)]).astype(np.int32)
    return np.ascontiguousarray(used_before[spans[a.used]])


def load_labels(block: LoadedBlock, store: Stores) -> pa.RecordBatch:
    """The hit table's columns for each variant of the operand. Few blocks ever need them."""
    rows = block.loci.row[block.used]
    ref, alt = store.rows("variant_allele", rows).T.tolist()
    arrays = [
        from_numpy(store.index(rows)),
        from_text([store.contigs[code] for code in block.loci.contig[block.used].tolist()]),
        from_numpy(block.loci.position[block.used]),
        from_text(store.rows("variant_id", rows).tolist()),
        from_text(ref),
        from_text(alt),
    ]
    store.check_unchanged()
    return pa.RecordBatch.from_arrays(arrays, list(LABELS))
