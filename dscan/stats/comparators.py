"""The LD contrast and the best rule: two tests that each take the best of several 2 x 2 tables.

All take [pair, case or control, 3, 3] counts. Sums are taken in a fixed order.
"""

from itertools import product

import numpy as np

from dscan.arrays import Array, Floats
from dscan.stats import calibration
from dscan.stats.interaction import deviance, table_total, tables_by_status

_LEVELS = np.arange(3)
CODINGS = [(a <= _LEVELS, b <= _LEVELS) for a, b in product((1, 2), repeat=2)]
"""The genotypes that count as carriers at each variant: dominant or recessive for ALT. Counting
the other allele would give the same tables."""
_RULES = list(product(_LEVELS.tolist(), (True, False), repeat=2))
RULES = np.array(
    [
        f"a {'=' if is_a else '!='} {i} and b {'=' if is_b else '!='} {j}"
        for i, is_a, j, is_b in _RULES
    ]
)
_CELLS_OF_RULES = [
    np.outer((i == _LEVELS) == is_a, (j == _LEVELS) == is_b) for i, is_a, j, is_b in _RULES
]


def _carrier_tables(counts: Array) -> Array:
    """Recode counts as [coding, pair, status, 3, 3], with carriers at level 1 and level 2 empty."""
    coded = np.zeros((len(CODINGS), *counts.shape), np.int64)
    for coding, (a, b) in enumerate(CODINGS):
        for i, j in product(_LEVELS, _LEVELS):
            coded[coding, ..., int(a[i]), int(b[j])] += counts[..., i, j]
    return coded


def _carrier_d(table: Floats) -> Floats:
    """Compute the disequilibrium coefficient D of tables of carriers."""
    d: Floats = (table[0, 0] * table[1, 1] - table[0, 1] * table[1, 0]) / table_total(table) ** 2
    return d


@np.errstate(divide="ignore", invalid="ignore")
def _contrast(coded: Array) -> Floats:
    """Compute (D of cases - D of controls)^2 / its variance, for one coding of carriers."""
    cases, controls = tables_by_status(coded)
    pooled = cases + controls
    freq_a = (pooled[1, 0] + pooled[1, 1]) / table_total(pooled)
    freq_b = (pooled[0, 1] + pooled[1, 1]) / table_total(pooled)
    deviation = (_LEVELS[:, None, None] - freq_a) * (_LEVELS[:, None] - freq_b) - _carrier_d(pooled)
    squares = table_total(pooled * deviation * deviation)
    variance = squares / (table_total(cases) * table_total(controls))
    difference = _carrier_d(cases) - _carrier_d(controls)
    return np.where(variance > 0, difference**2 / variance, np.nan)


def ld_contrast(counts: Array) -> Floats:
    """Compute the highest contrast of D between cases and controls over the four codings."""
    best: Floats = np.fmax.reduce([_contrast(coded) for coded in _carrier_tables(counts)])
    return best


def sparse_table_ld_contrast(counts: Array) -> Floats:
    """Compute the sparse-table statistic for the LD contrast.

    It is the highest over the codings of min(contrast, saddlepoint statistic).
    """
    best = np.zeros(len(counts))
    for coded in _carrier_tables(counts):
        contrast = _contrast(coded)
        may_win = contrast > best
        capped = np.fmin(contrast[may_win], calibration.sparse_table_carriers(coded[may_win]))
        best[may_win] = np.fmax(best[may_win], capped)
    return best


def _rule_tables(counts: Array) -> tuple[Floats, Floats, Floats, Floats]:
    """Count the cases and the controls that meet each rule, as [rule, pair], and then all."""
    cases, controls = tables_by_status(counts)
    x, y = (
        np.array([table_total(table * cells[..., None]) for cells in _CELLS_OF_RULES])
        for table in (cases, controls)
    )
    return x, y, table_total(cases), table_total(controls)


@np.errstate(divide="ignore", invalid="ignore")
def _pearson_2x2(x: Floats, y: Floats, m: Floats, n: Floats) -> Floats:
    """Compute Pearson's chi-square where x of m cases and y of n controls meet a rule."""
    return (m + n) * (x * n - y * m) ** 2 / (m * n * (x + y) * (m + n - x - y))


def rule(counts: Array) -> Floats:
    """Compute the highest chi-square of the 36 rules on two genotypes."""
    best: Floats = np.fmax.reduce(_pearson_2x2(*_rule_tables(counts)))
    return best


def best_rule(counts: Array) -> Array:
    """Return each pair's best rule as text, with genotypes as ALT counts. Ties go to the first."""
    texts: Array = RULES[np.nan_to_num(_pearson_2x2(*_rule_tables(counts))).argmax(axis=0)]
    return texts


def sparse_table_rule(counts: Array) -> Floats:
    """Compute the sparse-table statistic for rules: the highest min(G2, Pearson's chi-square)."""
    x, y, m, n = _rule_tables(counts)
    cases, controls = np.zeros((2, 3, 3, *x.shape))
    cases[0, :2] = x, m - x
    controls[0, :2] = y, n - y
    g2 = deviance(cases, controls, m / (m + n), n / (m + n))
    best: Floats = np.fmax.reduce(np.minimum(g2, _pearson_2x2(x, y, m, n)))
    return best
