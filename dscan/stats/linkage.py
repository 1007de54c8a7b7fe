"""Linkage disequilibrium from joint counts. Signs are for ALT with ALT.

Sums and determinants are exact integers, and each figure is one division of them. So perfect LD
is exactly 1, and a figure that is undefined is NaN.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Columns = dict[str, NDArray[Any]]


def _correlation(
    covariance: NDArray[Any], spread_a: NDArray[Any], spread_b: NDArray[Any]
) -> Columns:
    signed = covariance.astype(np.float64)
    spread = spread_a.astype(np.float64) * spread_b
    return {
        "r": np.clip(signed / np.sqrt(spread), -1.0, 1.0),
        "r2": np.minimum(signed * signed / spread, 1.0),
    }


@np.errstate(invalid="ignore", divide="ignore")
def from_haplotypes(counts: NDArray[Any]) -> Columns:
    """LD of [pair, allele of a, allele of b] haplotype counts."""
    (neither, only_b), (only_a, both) = np.ascontiguousarray(counts.transpose(1, 2, 0), np.int64)
    n = neither + only_a + only_b + both
    alt_a, alt_b = only_a + both, only_b + both
    ref_a, ref_b = n - alt_a, n - alt_b
    determinant = both * neither - only_a * only_b
    limit = np.where(
        determinant < 0,
        np.minimum(alt_a * alt_b, ref_a * ref_b),
        np.minimum(alt_a * ref_b, ref_a * alt_b),
    )
    return {
        "n": n,
        "freq_a": alt_a / n,
        "freq_b": alt_b / n,
        **_correlation(determinant, alt_a * ref_a, alt_b * ref_b),
        "d": determinant / (n * n),
        "dprime": determinant / limit,
    }


@np.errstate(invalid="ignore", divide="ignore")
def from_genotypes(counts: NDArray[Any]) -> Columns:
    """LD of [pair, genotype of a, genotype of b] sample counts."""
    table = np.ascontiguousarray(counts.transpose(1, 2, 0), np.int64)
    a, b = table.sum(axis=1), table.sum(axis=0)
    n = a.sum(axis=0)
    sum_a, sum_b = a[1] + 2 * a[2], b[1] + 2 * b[2]
    products = table[1, 1] + 2 * (table[1, 2] + table[2, 1]) + 4 * table[2, 2]
    return {
        "n": n,
        "freq_a": sum_a / (2 * n),
        "freq_b": sum_b / (2 * n),
        **_correlation(
            n * products - sum_a * sum_b,
            n * (a[1] + 4 * a[2]) - sum_a * sum_a,
            n * (b[1] + 4 * b[2]) - sum_b * sum_b,
        ),
    }
