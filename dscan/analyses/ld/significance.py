"""Telling long-range LD from chance: each pair's p, and which far pairs are shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from dscan.arrays import Array, Counts, Flags, Floats, Ints
from dscan.arrow import numbers_at, to_numpy
from dscan.genotypes.calls import bare_contig
from dscan.options import LdOptions
from dscan.results.coding import distinct_rows
from dscan.stats.carriers import carrier_tables, overlap_p
from dscan.study import bases

ALPHA = 0.05
"""The chance that any pair of a scan is significant where there is no LD."""
# Within this distance, variants are expected to be in LD, so that even rare ones need no test.
_FAR_KB = 1000.0


class Places(NamedTuple):
    """Where the variants on one side of some pairs lie."""

    contig_names: Sequence[str]
    contigs: Array
    """Offsets in `contig_names`."""
    positions: Ints


def carriers_p(counts: Counts, is_inbred: bool) -> Floats:
    """Return the p of the carriers' overlap, for counts of [pair, level of a, level of b].

    An inbred sample's two haplotypes are copies, and so count as one.
    """
    are_copies = is_inbred and counts.shape[1] == 2
    tables, codes = distinct_rows(carrier_tables(counts // 2 if are_copies else counts))
    return overlap_p(tables).take(codes)


@dataclass(frozen=True)
class FarPairRule:
    """The `RowCondition` that shows a far pair only if it is significant, and every other pair."""

    significant_p: float
    """A pair is significant if its p is below this."""
    far_kb: float
    """A pair is far if it crosses contigs, or is at least so many kilobases apart."""
    is_inbred: bool

    columns = "chrom_a", "chrom_b", "pos_a", "pos_b", "p"

    @classmethod
    def of_scan(cls, options: LdOptions, significant_p: float, is_inbred: bool) -> Self:
        """Return the rule of a scan. If that has a least distance, all of its pairs are far."""
        return cls(significant_p, options.min_distance_kb or _FAR_KB, is_inbred)

    @property
    def words(self) -> str:
        """Say in a sentence which pairs are shown."""
        return (
            f"Pairs on two chromosomes, or at least {self.far_kb:,.12g} kb apart, are shown only "
            "if they are significant."
        )

    def is_met_by(self, hits: pa.RecordBatch) -> Flags:
        """Flag the rows of a hit table that are shown."""
        is_shown = _numbers(hits["p"]) < self.significant_p
        if not is_shown.all():
            a, b = (
                Places(*_coded(hits[f"chrom_{side}"]), _numbers(hits[f"pos_{side}"]))
                for side in "ab"
            )
            is_shown |= ~self.is_far(a, b)
        return is_shown

    def is_far(self, a: Places, b: Places) -> Flags:
        """Flag the far pairs, given where their variants lie."""
        # Two inputs may spell one chromosome differently.
        numbers: dict[str, int] = {}
        contig_a, contig_b = (
            np.take(
                [numbers.setdefault(bare_contig(name), len(numbers)) for name in names], offsets
            )
            for names, offsets, _ in (a, b)
        )
        is_far: Flags = np.abs(a.positions - b.positions) >= bases(self.far_kb)
        is_far |= contig_a != contig_b
        return is_far


def _numbers(column: pa.Array) -> Array:
    """Return a column of numbers, which may be a dictionary array, in NumPy."""
    return numbers_at(column, slice(None))


def _coded(contigs: pa.Array) -> tuple[list[str], Array]:
    """Return the distinct names in a column of contigs, and each row's offset among them."""
    if pa.types.is_dictionary(contigs.type):
        # A worker's dictionary has a name for each variant of a block.
        names, offsets = _coded(contigs.dictionary)
        return names, offsets.take(to_numpy(contigs.indices))
    coded = contigs.dictionary_encode()
    return coded.dictionary.to_pylist(), to_numpy(coded.indices)
