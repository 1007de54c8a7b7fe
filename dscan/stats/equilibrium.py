"""The exact test of Hardy-Weinberg equilibrium."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dscan.stats.tails import Floats

Whole = NDArray[np.int64]

_VARIANTS_AT_ONCE, _TERMS_AT_ONCE = 2048, 32
# Two tables whose logarithms are this close are equally likely, but for rounding.
_TIE = 1e-7


@lru_cache(maxsize=1)
def _log_factorials(count: int) -> Floats:
    return np.fromiter(map(math.lgamma, range(1, count + 1)), np.float64, count)


def hardy_weinberg_p(genotypes: NDArray[Any], most_samples: int) -> Floats:
    """Of [3, variant] diploid counts: the chance of a table no likelier. NaN without a call."""
    table = _log_factorials(2 * most_samples + 1)
    slices = range(0, genotypes.shape[1] + 1, _VARIANTS_AT_ONCE)
    wide = genotypes.astype(np.int64)
    return np.concatenate([_p(wide[:, s : s + _VARIANTS_AT_ONCE], table) for s in slices])


def _p(genotypes: Whole, log_factorial: Floats) -> Floats:
    """Given its alleles, a table is known by k, its rarer homozygotes. The chance has one peak."""
    n, seen = genotypes.sum(axis=0), np.minimum(genotypes[0], genotypes[2])
    rare = 2 * seen + genotypes[1]
    last, everyone = rare // 2, np.arange(len(n))
    scale = log_factorial[n] + log_factorial[rare] + log_factorial[2 * n - rare]
    scale -= log_factorial[2 * n]

    def log_chance(k: Whole, of: Whole = everyone) -> Floats:
        hets = rare[of] - 2 * k
        ways = log_factorial[hets] + log_factorial[k] + log_factorial[n[of] - hets - k]
        chance: Floats = scale[of] + hets * math.log(2) - ways
        return chance

    observed = log_chance(seen)
    peak = _first(0 * n, last, lambda k: log_chance(np.minimum(k + 1, last)) <= log_chance(k))
    lower = _first(0 * n, peak + 1, lambda k: log_chance(k) > observed + _TIE) - 1
    upper = _first(peak + 1, last + 1, lambda k: log_chance(k.clip(0, last)) <= observed + _TIE)
    total = np.zeros(len(n))
    for start, way in ((lower, -1), (upper, 1)):
        active, steps = everyone, way * np.arange(_TERMS_AT_ONCE)[:, None]
        while len(active):
            k = start[active] + steps
            inside = k.clip(0, last[active])
            logs = np.where(k == inside, log_chance(inside, active) - observed[active], -np.inf)
            terms = np.exp(logs)
            total[active] += terms.sum(axis=0)
            active, steps = active[terms[-1] > 1e-12], steps + way * _TERMS_AT_ONCE
    with np.errstate(under="ignore"):
        return np.where(n > 0, np.minimum(total * np.exp(observed), 1.0), np.nan)


def _first(low: Whole, high: Whole, holds: Callable[[Whole], NDArray[np.bool_]]) -> Whole:
    """The least k from `low` at which `holds`, or `high` if there is none before it."""
    floor = low
    while np.any(unsettled := low < high):
        middle = (low + high) // 2
        found = holds(np.where(unsettled, middle, floor))
        high = np.where(unsettled & found, middle, high)
        low = np.where(unsettled & ~found, middle + 1, low)
    return low
