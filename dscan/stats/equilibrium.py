"""The exact test of Hardy-Weinberg equilibrium."""

import numpy as np

from dscan.arrays import Array, Floats
from dscan.native import native


def hardy_weinberg_p(genotypes: Array) -> Floats:
    """Compute the exact test's p from [3, variant] diploid counts, or NaN without a call."""
    p = np.empty(genotypes.shape[1])
    native.hardy_weinberg_p(np.ascontiguousarray(genotypes, np.int64), p)
    return p
