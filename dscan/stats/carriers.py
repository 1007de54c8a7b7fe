"""The exact test of whether two variants share more carriers, or fewer, than chance gives.

It uses only operations that IEEE 754 fixes, so a table has the same p on every worker.
"""

from functools import lru_cache

import numpy as np

from dscan.arrays import Array, Counts, Floats
from dscan.stats.tails import log, times_exp

# A tail's sum ends once a term adds less than this share, which is checked every few terms.
_NEGLIGIBLE = 1e-10
_TERMS_BETWEEN_CHECKS = 8


def carrier_tables(counts: Counts) -> Counts:
    """Turn [pair, level of a, level of b] into [pair, 4]: carriers of neither, b, a and both.

    A carrier has the variant's minor allele among the pair's samples, which on a tie is ALT. Tables
    of haplotypes are returned as they are, since the test does not depend on which allele is which.
    """
    if counts.shape[1] == 2:
        return counts.reshape(-1, 4)
    table = np.ascontiguousarray(counts.transpose(1, 2, 0))
    for _ in "ab":
        hom_ref, het, hom_alt = table
        is_alt_minor = hom_alt.sum(axis=0) <= hom_ref.sum(axis=0)
        without_minor = np.where(is_alt_minor, hom_ref, hom_alt)
        carriers = hom_ref + het + hom_alt - without_minor
        table = np.stack([without_minor, carriers], axis=1)
    return table.reshape(4, -1).T


def overlap_p(tables: Counts) -> Floats:
    """Return twice the hypergeometric tail from each overlap away from its mean, and at most 1.

    `tables` are as `carrier_tables` gives them. A p below about 1e-323 is 0.
    """
    neither, only_b, only_a, both = np.ascontiguousarray(tables.T, np.int64)
    total = neither + only_b + only_a + both
    log_factorial = _log_factorials(int(total.max(initial=0)).bit_length()).take
    # Each sum is of two terms, so that the last bit does not depend on which variant is a.
    log_probability = (
        (log_factorial(both + only_a) + log_factorial(neither + only_b))
        + (log_factorial(both + only_b) + log_factorial(neither + only_a))
        - (log_factorial(both) + log_factorial(neither))
        - (log_factorial(only_a) + log_factorial(only_b))
        - log_factorial(total)
    )
    is_excess = both * neither >= only_a * only_b
    growing = np.where(is_excess, [both, neither], [only_a, only_b])
    shrinking = np.where(is_excess, [only_a, only_b], [both, neither])
    tail = times_exp(2 * _relative_tail(growing, shrinking), np.minimum(log_probability, 0))
    return np.minimum(tail, 1)


def _relative_tail(growing: Array, shrinking: Array) -> Floats:
    """Sum the probabilities of a table and of all more extreme ones, as multiples of its own.

    Each step along the tail adds 1 to the two `growing` cells, and takes 1 from the two others.
    """
    tails = np.ones(growing.shape[1])
    unfinished = np.flatnonzero(shrinking.all(axis=0))
    cells = np.vstack([growing, shrinking], dtype=np.float64).take(unfinished, axis=1)
    term = np.ones(len(unfinished))
    while len(unfinished):
        added = np.zeros_like(term)
        for _ in range(_TERMS_BETWEEN_CHECKS):
            cells[:2] += 1
            # Once a cell is empty, this and all later terms are 0.
            term *= cells[2] * cells[3]
            term /= cells[0] * cells[1]
            cells[2:] -= 1
            added += term
        tails[unfinished] += added
        goes_on = np.flatnonzero(term > _NEGLIGIBLE)
        unfinished = unfinished.take(goes_on)
        cells = cells.take(goes_on, axis=1)
        term = term.take(goes_on)
    return tails


@lru_cache(maxsize=4)
def _log_factorials(bits: int) -> Floats:
    """Return log(k!) for each k of up to so many bits."""
    return np.cumulative_sum(log(np.arange(1.0, 2**bits)), include_initial=True)
