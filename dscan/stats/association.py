"""Tests of genotypes against case status."""

from typing import Any

import numpy as np

from dscan.arrays import Array, Floats
from dscan.machine.threads import by_slices
from dscan.stats.tails import upper_tail

CHI8_DF = 8
_CHI1_MEDIAN = 0.4549
_FEWEST_VARIANTS_FOR_LAMBDA = 1000
# Minor alleles that are expected in the smaller group.
_FEWEST_ALLELES = 5


def pearson(cases: Floats, controls: Floats) -> Floats:
    """Compute Pearson's chi-square of 2 x k tables, given as [k, table]. Empty columns add 0."""
    # Python's sum adds in a fixed order; NumPy's depends on the array's shape.
    n_case = sum(cases)
    n_control = sum(controls)
    terms = np.zeros(cases.shape[1:])
    for x, y in zip(cases, controls, strict=True):
        difference = x * n_control - y * n_case
        terms += difference * difference / np.where(x + y > 0, x + y, 1.0)
    with np.errstate(invalid="ignore"):
        statistic: Floats = terms / (n_case * n_control)
    return statistic


def chi8(counts: Array, pseudocount: str) -> Floats:
    """Compute chi8 of [pair, case or control, 3, 3] counts, or NaN where it is undefined."""
    cases, controls = np.ascontiguousarray(counts.reshape(-1, 2, 9).transpose(1, 2, 0), np.float64)
    if pseudocount == "paper":
        return pearson(cases + 1, controls + 1)
    n_case = sum(cases)
    n_control = sum(controls)
    with np.errstate(invalid="ignore"):
        n = n_case + n_control
        return pearson(cases + 2 * n_case / n, controls + 2 * n_control / n)


def single_variant_p(cases: Array, controls: Array) -> Floats:
    """Compute p of the genotypic test from [3, variant] counts, on several threads.

    It is NaN unless a variant has two genotypes, and both cases and controls.
    """
    p: Floats = by_slices(
        lambda variants: [_genotypic_p(cases[:, variants], controls[:, variants])], cases.shape[1]
    )[0]
    return p


def _genotypic_p(cases: Array, controls: Array) -> Floats:
    """Compute p of Pearson's test of 2 x 3 tables, with one df less for an absent genotype."""
    statistic = pearson(cases.astype(np.float64), controls.astype(np.float64))
    dfs = np.where(np.isnan(statistic), 0, np.count_nonzero(cases + controls, axis=0) - 1)
    p = np.full(len(statistic), np.nan)
    for df in (1, 2):
        p[dfs == df] = upper_tail(statistic[dfs == df], df)[0]
    return p


def trend_statistic(cases: Array, controls: Array) -> Floats:
    """Compute the Cochran-Armitage trend statistic from [3, variant] counts.

    It is NaN for variants that are too rare to count towards genomic control's lambda.
    """
    pooled = (cases + controls).astype(np.float64)
    n = sum(pooled)
    n_case = sum(cases)
    alt = pooled[1] + 2 * pooled[2]
    variance = (n * (pooled[1] + 4 * pooled[2]) - alt * alt) * n_case * (n - n_case)
    difference = n * (cases[1] + 2 * cases[2]) - n_case * alt
    # The statistic of a rarer variant takes a few fixed values, whatever the labels.
    minor_alleles = np.minimum(alt, 2 * n - alt)
    smaller_group = np.minimum(n_case, n - n_case)
    usable = (variance > 0) & (minor_alleles * smaller_group >= _FEWEST_ALLELES * n)
    return np.where(usable, n * difference * difference / np.where(usable, variance, 1), np.nan)


def genomic_inflation(trend: Floats) -> float | None:
    """Return genomic control's lambda from trend statistics, or None if they are too few."""
    if len(trend) < _FEWEST_VARIANTS_FOR_LAMBDA:
        return None
    return float(np.median(trend)) / _CHI1_MEDIAN


def pseudocount_bias(n_case: Any, n_control: Any, maf_a: Any, maf_b: Any) -> Floats:
    """Compute the chi8 that the paper's pseudocounts alone give to a pair without association.

    The two variants are unlinked and in Hardy-Weinberg equilibrium. Any argument may be an array.
    """
    *sizes, maf_a, maf_b = np.broadcast_arrays(*np.atleast_1d(n_case, n_control, maf_a, maf_b))
    a, b = (np.array([(1 - q) ** 2, 2 * q * (1 - q), q**2]) for q in (maf_a, maf_b))
    return chi8(np.einsum("gp,ip,jp->pgij", np.array(sizes), a, b), "paper")
