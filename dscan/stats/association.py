"""Tests of genotypes against case status."""

from typing import Any

import numpy as np

from dscan.arrays import Array, Floats
from dscan.machine.threads import by_slices
from dscan.stats.tails import upper_tail

CHI8_DF = 8
_MEDIAN, _FEWEST_FOR_A_MEDIAN = 0.4549, 1000
# Minor alleles that are expected in the smaller group.
_FEWEST_ALLELES = 5


def pearson(cases: Floats, controls: Floats) -> Floats:
    """Pearson's chi-square of 2 x k tables, given as [k, table]. Empty columns add nothing."""
    # Python's sum adds in a fixed order; NumPy's depends on the array's shape.
    n_case, n_control = sum(cases), sum(controls)
    terms = np.zeros(cases.shape[1:])
    for x, y in zip(cases, controls, strict=True):
        difference = x * n_control - y * n_case
        terms += difference * difference / np.where(x + y > 0, x + y, 1.0)
    with np.errstate(invalid="ignore"):
        statistic: Floats = terms / (n_case * n_control)
    return statistic


def chi8(counts: Array, pseudocount: str) -> Floats:
    """The chi8 statistic of [pair, case or control, 3, 3] counts; NaN where it is undefined."""
    cases, controls = np.ascontiguousarray(counts.reshape(-1, 2, 9).transpose(1, 2, 0), np.float64)
    if pseudocount == "paper":
        return pearson(cases + 1, controls + 1)
    n_case, n_control = sum(cases), sum(controls)
    with np.errstate(invalid="ignore"):
        n = n_case + n_control
        return pearson(cases + 2 * n_case / n, controls + 2 * n_control / n)


def single_variant_p(cases: Array, controls: Array) -> Floats:
    """The genotypic test of [3, variant] counts; NaN without two genotypes and both classes."""
    p: Floats = by_slices(
        lambda s: [_single_variant_p(cases[:, s], controls[:, s])], cases.shape[1]
    )[0]
    return p


def _single_variant_p(cases: Array, controls: Array) -> Floats:
    statistic = pearson(cases.astype(np.float64), controls.astype(np.float64))
    df = np.where(np.isnan(statistic), 0, np.count_nonzero(cases + controls, axis=0) - 1)
    p = np.full(len(statistic), np.nan)
    for some in (1, 2):
        p[df == some] = upper_tail(statistic[df == some], some)[0]
    return p


def trend_statistic(cases: Array, controls: Array) -> Floats:
    """Of [3, variant] counts, for genomic control's lambda. NaN where that should not use it."""
    both = (cases + controls).astype(np.float64)
    n, m, alt = sum(both), sum(cases), both[1] + 2 * both[2]
    spread = (n * (both[1] + 4 * both[2]) - alt * alt) * m * (n - m)
    difference = n * (cases[1] + 2 * cases[2]) - m * alt
    # The statistic of a rarer variant takes a few fixed values, whatever the labels.
    usable = (spread > 0) & (
        np.minimum(alt, 2 * n - alt) * np.minimum(m, n - m) >= _FEWEST_ALLELES * n
    )
    return np.where(usable, n * difference * difference / np.where(usable, spread, 1), np.nan)


def inflation_of(trend: Floats) -> float | None:
    return float(np.median(trend)) / _MEDIAN if len(trend) >= _FEWEST_FOR_A_MEDIAN else None


def pseudocount_bias(n_case: Any, n_control: Any, maf_a: Any, maf_b: Any) -> Floats:
    """chi8, with the paper's pseudocounts, of the table that no association would lead one to
    expect for two unlinked variants in Hardy-Weinberg equilibrium. Any argument may be an array."""
    *sizes, maf_a, maf_b = np.broadcast_arrays(*np.atleast_1d(n_case, n_control, maf_a, maf_b))
    a, b = (np.array([(1 - q) ** 2, 2 * q * (1 - q), q**2]) for q in (maf_a, maf_b))
    return chi8(np.einsum("gp,ip,jp->pgij", np.array(sizes), a, b), "paper")
