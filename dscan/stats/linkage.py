"""Linkage disequilibrium from joint counts. Signs are for ALT with ALT.

Sums and determinants are exact integers, and each figure is one division of them. So perfect LD
is exactly 1, and a figure that is undefined is NaN.
"""

from collections.abc import Callable

import numpy as np

from dscan.arrays import Array, Columns
from dscan.native import native

_HAPLOTYPE_FIGURES = "freq_a", "freq_b", "r", "r2", "d", "dprime"


def from_haplotypes(counts: Array) -> Columns:
    """Compute LD from haplotype counts, indexed [pair, allele of a, allele of b]."""
    return _haplotype_figures(native.haplotype_linkage, counts.reshape(-1, 4))


def by_maximum_likelihood(counts: Array) -> Columns:
    """Compute LD of the haplotypes that are likeliest for unphased genotypes.

    `counts` counts samples, indexed [pair, genotype of a, genotype of b]. Of two estimates that
    are equally likely, the one with the lower D is taken.
    """
    return _haplotype_figures(native.ml_linkage, counts.reshape(-1, 9))


def _haplotype_figures(compute: Callable[[Array, Array, Array], None], tables: Array) -> Columns:
    """Run a native LD function on flattened tables, and name the columns that it fills."""
    n = np.empty(len(tables), np.int64)
    figures = np.empty((len(_HAPLOTYPE_FIGURES), len(tables)))
    compute(np.ascontiguousarray(tables, np.int32), n, figures)
    return {"n": n, **dict(zip(_HAPLOTYPE_FIGURES, figures, strict=True))}


@np.errstate(invalid="ignore", divide="ignore")
def from_genotypes(counts: Array) -> Columns:
    """Return `n`, the ALT frequencies, `r` and `r2` from counts of [pair, genotype, genotype]."""
    table = np.ascontiguousarray(counts.transpose(1, 2, 0), np.int64)
    a = table.sum(axis=1)
    b = table.sum(axis=0)
    n = a.sum(axis=0)
    sum_a = a[1] + 2 * a[2]
    sum_b = b[1] + 2 * b[2]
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


def _correlation(covariance: Array, variance_a: Array, variance_b: Array) -> Columns:
    """Return r and r2 from a covariance and two variances that are all scaled alike."""
    covariance = np.asarray(covariance, np.float64)
    variances = np.multiply(variance_a, variance_b, dtype=np.float64)
    r = np.sqrt(variances)
    np.divide(covariance, r, out=r).clip(-1.0, 1.0, out=r)
    r2 = covariance * covariance
    np.divide(r2, variances, out=r2).clip(0.0, 1.0, out=r2)
    return {"r": r, "r2": r2}
