"""Reading a result's hits for a picture."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dscan.arrays import Floats
from dscan.arrow import to_numpy
from dscan.figures.genome import AxisExtent, BatchSide, GenomeAxis, PairBatch, axis_covering
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.options import PlotOptions
from dscan.results.records import ResultInfo
from dscan.results.rows import Rows

_CONTIGS = ["chrom_a", "chrom_b"]
_COORDINATES = ["pos_a", "pos_b", "index_a", "index_b"]


def rows_of_region_pair(rows: Rows, info: ResultInfo[Any], options: PlotOptions) -> Rows:
    """Narrow the rows of a scan with --pairs to the region pair that is to be drawn."""
    count = len(info.study.region_pairs or ())
    asked = options.region_pair
    # One hit's table is the same in every region pair that holds it.
    if asked is None and (not count or options.pair or options.rank):
        return rows
    if not count:
        raise InputError(f"{info.path} was scanned without --pairs. Leave out --region-pair.")
    is_ambiguous = asked is None and count > 1
    if is_ambiguous or (asked or 0) >= count:
        raise InputError(
            f"{info.path} has {counted(count, 'region pair')}. Choose one with --region-pair, "
            f"from 0 to {count - 1}."
        )
    return replace(rows, region_pair=asked or 0)


def read_batches(
    rows: Rows, columns: list[str], values_of: Callable[[pa.RecordBatch], Floats]
) -> Iterator[PairBatch]:
    """Yield the hits in batches, with the values that `values_of` makes of their `columns`."""
    for batch in rows.read([*_COORDINATES, *columns], _CONTIGS):
        r2 = to_numpy(batch["r2"]) if "r2" in columns else None
        yield PairBatch(_side_of(batch, "a"), _side_of(batch, "b"), values_of(batch), r2)


def _side_of(batch: pa.RecordBatch, side: str) -> BatchSide:
    """Return where the variants of side a or b lie, for a batch of hits."""
    contigs = batch[f"chrom_{side}"]
    return BatchSide(
        contigs.dictionary.to_pylist(),
        to_numpy(contigs.indices),
        to_numpy(batch[f"pos_{side}"]),
        to_numpy(batch[f"index_{side}"]),
    )


class _SeenContig(NamedTuple):
    """The extent of some hits on a contig, after the index of any of them, by which to sort."""

    any_index: int
    extent: AxisExtent


class _Seen(NamedTuple):
    """What one pass over the hits shows."""

    contigs: dict[str, dict[str, _SeenContig]]
    """By side, and by the contig's name."""
    greatest_distance: int


class HitSurvey:
    """Where a result's hits lie. It takes a pass over them, which is made only on first use."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def axis(self, sides: str) -> GenomeAxis:
        """Return an axis that covers the hits' variants on `sides`, in the order of the store."""
        seen = [contig for side in sides for contig in self._seen.contigs[side].values()]
        return axis_covering(contig.extent for contig in sorted(seen))

    @property
    def greatest_distance(self) -> int:
        """Return the greatest distance in bases between the two variants of a hit."""
        return self._seen.greatest_distance

    @cached_property
    def _seen(self) -> _Seen:
        """Read all hits, and return their extents and their greatest distance."""
        contigs: dict[str, dict[str, _SeenContig]] = {"a": {}, "b": {}}
        greatest_distance = 0
        for batch in self._rows.read(_COORDINATES, _CONTIGS):
            sides = {side: _side_of(batch, side) for side in "ab"}
            distances = np.abs(sides["a"].positions - sides["b"].positions)
            greatest_distance = max(greatest_distance, int(distances.max()))
            for side, variants in sides.items():
                for any_index, extent in _contigs_of(variants):
                    if earlier := contigs[side].get(extent.contig):
                        extent = extent.widened_to(earlier.extent)
                    contigs[side][extent.contig] = _SeenContig(any_index, extent)
        return _Seen(contigs, greatest_distance)


def _contigs_of(variants: BatchSide) -> Iterator[_SeenContig]:
    """Yield the extent of the variants on each contig that has any."""
    names = variants.contig_names
    any_index = np.zeros(len(names), np.int64)
    first = np.full(len(names), np.iinfo(np.int64).max)
    last = np.full(len(names), -1)
    any_index[variants.contigs] = variants.indexes
    np.minimum.at(first, variants.contigs, variants.positions)
    np.maximum.at(last, variants.contigs, variants.positions)
    for code in np.flatnonzero(last >= 0).tolist():
        extent = AxisExtent(names[code], int(first[code]), int(last[code]))
        yield _SeenContig(int(any_index[code]), extent)
