"""Telling long-range LD from chance: each pair's p, and which far pairs are shown."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dscan.arrays import Array, Counts, Flags, Floats
from dscan.genotypes.calls import bare_contig
from dscan.results.arrow import numbers_at, to_numpy
from dscan.results.coding import distinct_rows
from dscan.stats.carriers import carrier_tables, overlap_p

ALPHA = 0.05
"""The chance that any pair of a scan is significant where there is no LD."""


def carriers_p(counts: Counts) -> Floats:
    """Return the p of the carriers' overlap, for counts of [pair, level of a, level of b]."""
    tables, codes = distinct_rows(carrier_tables(counts))
    return overlap_p(tables).take(codes)


@dataclass(frozen=True)
class FarPairRule:
    """The `RowCondition` that shows a far pair only if it is significant, and every other pair.

    A pair is far if it crosses contigs, or if the scan has a least distance.
    """

    significant_p: float
    """A pair is significant if its p is below this."""
    has_least_distance: bool

    columns = "chrom_a", "chrom_b", "p"

    @property
    def words(self) -> str:
        """Say in a sentence which pairs are shown."""
        pairs = "Pairs" if self.has_least_distance else "Pairs across chromosomes"
        return f"{pairs} are shown only if p < {self.significant_p:.3g} (Bonferroni)."

    def is_met_by(self, hits: pa.RecordBatch) -> Flags:
        """Flag the rows of a hit table that are shown."""
        is_shown = numbers_at(hits["p"], slice(None)) < self.significant_p
        if not is_shown.all():
            is_shown |= ~self.is_far(*_coded(hits["chrom_a"]), *_coded(hits["chrom_b"]))
        return is_shown

    def is_far(
        self, names_a: Sequence[str], contigs_a: Array, names_b: Sequence[str], contigs_b: Array
    ) -> Flags:
        """Flag the far pairs, given each side's contigs as offsets among some names."""
        if self.has_least_distance:
            return np.ones(len(contigs_a), np.bool_)
        # Two inputs may spell one chromosome differently.
        numbers: dict[str, int] = {}
        a, b = (
            np.array([numbers.setdefault(bare_contig(name), len(numbers)) for name in names])
            for names in (names_a, names_b)
        )
        is_across: Flags = a.take(contigs_a) != b.take(contigs_b)
        return is_across


def _coded(contigs: pa.Array) -> tuple[list[str], Array]:
    """Return the distinct names in a column of contigs, and each row's offset among them."""
    if pa.types.is_dictionary(contigs.type):
        # A worker's dictionary has a name for each variant of a block.
        names, offsets = _coded(contigs.dictionary)
        return names, offsets.take(to_numpy(contigs.indices))
    coded = contigs.dictionary_encode()
    return coded.dictionary.to_pylist(), to_numpy(coded.indices)
