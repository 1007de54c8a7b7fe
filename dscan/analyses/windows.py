"""Pairs within a window, a stretch of the genome at a time."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from dscan.arrays import Columns, Ints
from dscan.engine import PairSpec, specify_pairs
from dscan.kernels import Packing
from dscan.machine import seams
from dscan.options.limits import MAX_POSITION
from dscan.study import Loci, PairRule, Stores, bases

# The tiles at a window's edge are partly outside it.
_LARGEST_BLOCK = 2048


def reach_of(kilobases: float) -> int:
    return min(math.floor(bases(kilobases)), MAX_POSITION)


def keys_of(loci: Loci, column: str = "position") -> Ints:
    """They ascend, and no two contigs' are within any reach."""
    keys: Ints = loci.contig << 42 | getattr(loci, column)
    return keys


def stretches(count: int) -> Iterator[range]:
    """So many variants are a pass each, so that a state of their pairs stays small."""
    return (range(*ends) for ends in pairwise([*range(0, count, seams.stretch), count]))


def window_source(
    stores: Stores,
    loci: Loci,
    a: range,
    b: range,
    packing: Packing,
    columns: Columns | None = None,
    **window: Any,
) -> PairSpec:
    """Each of the places `a` of `loci` with each of the places `b` in its window, once.

    Two ALTs of one record are a pair here, as they are in PLINK.
    """
    own = slice(min(a.start, b.start), max(a.stop, b.stop))
    a, b = (range(int(loci.row[side.start]), int(loci.row[side.stop - 1]) + 1) for side in (a, b))
    part = loci.part(own)
    return specify_pairs(
        stores,
        part._replace(record=part.row),
        (PairRule(a=a, b=b, **window),),
        packing,
        columns={name: column[own] for name, column in (columns or {}).items()},
        largest_block=_LARGEST_BLOCK,
    )
