"""Pairs that have passed a screen, held with what is needed to make rows of them."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dscan.arrays import Array, Columns, Ints, Offsets
from dscan.arrow import from_numpy
from dscan.engine.block_loader import BlockLoader
from dscan.engine.pairs import Pairs, PairValues, Side


class VariantLabels(NamedTuple):
    """The hit table's columns for one of the two variants of each candidate."""

    table: pa.RecordBatch
    offsets: Offsets
    """Each candidate's row of `table`."""

    def subset(self, chosen: Ints | slice) -> "VariantLabels":
        """Return the labels of the `chosen` candidates."""
        return _trimmed(self.table, self.offsets[chosen])


class HeldCandidates(NamedTuple):
    """Candidates of one packing. They may be of several tiles, and do not keep their blocks."""

    values: PairValues
    region_pair: Array
    """It has no dimension if it is the same for all."""
    labels_a: VariantLabels
    labels_b: VariantLabels

    @property
    def size(self) -> int:
        """Return the number of candidates."""
        return len(self.values.counts)

    def subset(self, chosen: Ints) -> "HeldCandidates":
        """Return only the `chosen` candidates."""
        counts, *tables = self.values
        return HeldCandidates(
            PairValues(counts[chosen], *(_take_rows(table, chosen) for table in tables)),
            self.region_pair[chosen] if self.region_pair.ndim else self.region_pair,
            self.labels_a.subset(chosen),
            self.labels_b.subset(chosen),
        )


def hold_candidates(pairs: Pairs, loader: BlockLoader) -> HeldCandidates:
    """Take from a batch's blocks all that is needed to make rows of its pairs."""

    def labels_of(side: Side) -> VariantLabels:
        return _trimmed(loader.labels(side.block), side.offsets)

    a, b = (_take_rows(side.block.columns, side.offsets) for side in (pairs.a, pairs.b))
    values = PairValues(pairs.counts, pairs.figures, a, b)
    return HeldCandidates(values, np.array(pairs.rule), labels_of(pairs.a), labels_of(pairs.b))


def join_candidates(batches: Sequence[HeldCandidates]) -> HeldCandidates:
    """Join several batches of candidates into one."""
    if len(batches) == 1:
        return batches[0]
    counts, *tables = zip(*(batch.values for batch in batches), strict=True)
    return HeldCandidates(
        PairValues(np.concatenate(counts), *map(_join_tables, tables)),
        np.concatenate([np.broadcast_to(batch.region_pair, batch.size) for batch in batches]),
        _join_labels([batch.labels_a for batch in batches]),
        _join_labels([batch.labels_b for batch in batches]),
    )


def _take_rows(table: Columns, offsets: Array) -> Columns:
    """Return the rows of `table` at `offsets`."""
    return {name: column.take(offsets, 0) for name, column in table.items()}


def _join_tables(tables: Sequence[Columns]) -> Columns:
    """Join tables with the same columns end to end."""
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def _trimmed(table: pa.RecordBatch, offsets: Array) -> VariantLabels:
    """Keep no more labels than candidates, so that a few hits do not hold a whole block's."""
    if len(table) <= len(offsets):
        return VariantLabels(table, offsets)
    return VariantLabels(table.take(from_numpy(offsets)), np.arange(len(offsets), dtype=np.int32))


def _join_labels(labels: Sequence[VariantLabels]) -> VariantLabels:
    """Join the labels of several batches of candidates."""
    starts = accumulate((len(part.table) for part in labels), initial=0)
    offsets = [part.offsets + start for part, start in zip(labels, starts, strict=False)]
    return VariantLabels(
        pa.concat_batches([part.table for part in labels]), np.concatenate(offsets)
    )
