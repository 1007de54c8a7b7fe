"""Turning the regions of each side into the region pairs that are scanned."""

from itertools import groupby, pairwise, product
from typing import NamedTuple


class _Stretch(NamedTuple):
    """Consecutive rows, and the sides on which they are chosen."""

    rows: range
    in_a: bool
    in_b: bool


def region_pairs(a: list[range], b: list[range]) -> list[tuple[range, range]]:
    """Return few region pairs that hold each pair of a row of `a` and a row of `b` exactly once.

    A returned region may span the gaps between the given ones.
    """
    if len(a) == len(b) == 1:
        return [(a[0], b[0])]
    pairs = []
    for first, second in product(_cut_into_stretches(a, b), repeat=2):
        is_mirror_image = first.rows.start > second.rows.start and first.in_b and second.in_a
        if first.in_a and second.in_b and not is_mirror_image:
            pairs.append((first.rows, second.rows))
    return pairs


def _cut_into_stretches(a: list[range], b: list[range]) -> list[_Stretch]:
    """Cut the chosen rows wherever the sides that they lie on change."""
    cuts = sorted({end for region in a + b for end in (region.start, region.stop)})
    pieces = []
    for start, stop in pairwise(cuts):
        in_a = any(start in region for region in a)
        in_b = any(start in region for region in b)
        if in_a or in_b:
            pieces.append(_Stretch(range(start, stop), in_a, in_b))
    stretches = []
    for sides, group in groupby(pieces, lambda piece: (piece.in_a, piece.in_b)):
        alike = [piece.rows for piece in group]
        stretches.append(_Stretch(range(alike[0].start, alike[-1].stop), *sides))
    return stretches
