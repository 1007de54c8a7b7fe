"""A block of variants on a worker: its operands for the kernel, and its labels for the hits."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dscan.arrays import Columns, Flags
from dscan.arrow import from_numpy, from_text
from dscan.kernels import Operand
from dscan.results.schema import LABELS
from dscan.study import Stores
from dscan.study.pairs import Ends, Loci, Spans

# A variant's locus, and its flags.
_LOCUS_BYTES = 72


class BlockKey(NamedTuple):
    """Names a block in one packing."""

    packing: int
    number: int


@dataclass(frozen=True, eq=False)
class PackedBlock:
    """The variants of one class in a block, packed for the kernel. Most blocks have one class."""

    key: BlockKey
    variant_class: int
    members: Flags
    """Which of the whole block's variants these are. The fields below hold only those."""
    loci: Loci
    operand: Operand
    columns: Columns
    """The analysis's own, with a row for each variant."""
    evaluator_data: Columns
    """What the `Evaluator` keeps with the block, in any shape."""

    @property
    def nbytes(self) -> int:
        """Return the memory that the operand and the evaluator's data take."""
        return self.operand.nbytes + sum(array.nbytes for array in self.evaluator_data.values())


@dataclass(frozen=True)
class LoadedBlock:
    """A whole block, as the worker's cache holds it."""

    loci: Loci
    ends: Ends
    """Its first and last locus."""
    by_class: dict[int, PackedBlock]
    """It lacks the variants that are never scanned, though their pairs count as tested."""
    loading_seconds: float

    @property
    def size(self) -> int:
        """Return the number of its variants."""
        return len(self.loci.row)

    @property
    def has_other_classes(self) -> bool:
        """Tell whether it has variants of a class above 0."""
        return max(self.by_class, default=0) > 0

    @property
    def nbytes(self) -> int:
        """Return the memory that it takes in the cache."""
        return sum(packed.nbytes for packed in self.by_class.values()) + _LOCUS_BYTES * self.size


def kernel_mask(spans: Spans, a: PackedBlock, b: PackedBlock) -> Spans:
    """Convert `spans` between two whole blocks into a mask between two operands of them."""
    members_before = np.cumulative_sum(b.members, dtype=np.int32, include_initial=True)
    return np.ascontiguousarray(members_before[spans[a.members]])


def load_labels(loci: Loci, stores: Stores) -> pa.RecordBatch:
    """Read the hit table's columns for these variants: index, contig, position, ID and alleles."""
    codes, offsets = np.unique(loci.contig, return_inverse=True)
    contigs = from_text([stores.contigs[code] for code in codes.tolist()])
    texts = [("variant_id", 0), ("variant_allele", 0), ("variant_allele", 1)]
    arrays = [
        from_numpy(stores.index(loci.row)),
        contigs.take(from_numpy(offsets)),
        from_numpy(loci.position),
        *(pa.concat_arrays(stores.texts(name, loci.row, column)) for name, column in texts),
    ]
    stores.check_unchanged()
    return pa.RecordBatch.from_arrays(arrays, list(LABELS))
