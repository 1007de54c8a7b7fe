"""Thinning the variants of a picture whose pairs would take too long to count."""

import math
from collections.abc import Sequence

import numpy as np

from dscan.arrays import Ints

MOST_PAIRS = 50_000_000
"""A picture counts about so many pairs at most, which are those of 10,000 variants."""


def offsets_to_keep(variants: int, pairs: int, also: Sequence[int] = ()) -> Ints:
    """Return the offsets of evenly spaced variants that have about `MOST_PAIRS` of the `pairs`.

    The first and the last variant are kept, and `also` these. With few enough pairs, all are.
    """
    if pairs <= MOST_PAIRS:
        return np.arange(variants)
    # A pair is left only if both its variants are, with or without a window.
    kept = max(2, int(variants * math.sqrt(MOST_PAIRS / pairs)))
    evenly_spaced = np.arange(kept) * (variants - 1) // (kept - 1)
    return np.union1d(evenly_spaced, np.array(also, np.int64))


def describe_thinning(kept: int, variants: int) -> list[str]:
    """Return a sentence that says how many of the variants are drawn, unless all are."""
    if kept == variants:
        return []
    return [f"The {variants:,} variants are thinned evenly to {kept:,}, to limit the time."]
