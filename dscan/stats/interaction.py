"""Tests of interaction, from [pair, case or control, 3, 3] counts. NaN where one is undefined.

Sums are taken in a fixed order, so a pair's figure does not depend on the others in its batch.
"""

import numpy as np

from dscan.arrays import Array, Flags, Floats, Ints
from dscan.stats.linkage import from_genotypes
from dscan.stats.tails import log, times_exp

# A fit ends when one more step would take less than this off the deviance.
_CONVERGED = 1e-8
_MOST_STEPS = 2000


def tables_by_status(counts: Array) -> Floats:
    """Rearrange counts as floats, indexed [case or control, 3, 3, pair]."""
    return np.ascontiguousarray(np.moveaxis(counts, 0, -1), np.float64)


def _row_totals(table: Floats) -> Floats:
    """Sum [3, 3, pair] tables over the genotypes of b."""
    total: Floats = table[:, 0] + table[:, 1] + table[:, 2]
    return total


def _column_totals(table: Floats) -> Floats:
    """Sum [3, 3, pair] tables over the genotypes of a."""
    total: Floats = table[0] + table[1] + table[2]
    return total


def table_total(table: Floats) -> Floats:
    """Sum the nine cells of [3, 3, pair] tables, in a fixed order."""
    return _column_totals(_row_totals(table))


@np.errstate(divide="ignore", invalid="ignore")
def odds_ratio(counts: Array) -> Floats:
    """Compute (allelic log odds ratio of cases - that of controls)^2 / its variance."""
    ratios = []
    variance = np.zeros(len(counts))
    for table in tables_by_status(counts):
        ref_b = 2 * table[:, 0] + table[:, 1]
        alt_b = 2 * table[:, 2] + table[:, 1]
        neither = 2 * ref_b[0] + ref_b[1]
        only_a = 2 * ref_b[2] + ref_b[1]
        only_b = 2 * alt_b[0] + alt_b[1]
        both = 2 * alt_b[2] + alt_b[1]
        ratios.append(neither * both / (only_a * only_b))
        variance += 1 / neither + 1 / only_a + 1 / only_b + 1 / both
    return _wald_statistic(ratios[0] / ratios[1], variance, np.isfinite(variance))


def correlation(counts: Array) -> Floats:
    """Compute the smaller of `fishers_z` and (r of cases - r of controls)^2 / its variance.

    That variance comes from the pooled table, since Fisher's holds only for normal variables.
    """
    cases, controls = tables_by_status(counts)
    r_case, r_control = (from_genotypes(counts[:, status])["r"] for status in range(2))
    with np.errstate(divide="ignore", invalid="ignore"):
        pooled = cases + controls
        weights = correlation_weights(pooled)
        squares = table_total(pooled * weights * weights)
        variance = squares / (table_total(cases) * table_total(controls))
        difference = r_case - r_control
        robust = np.where(r_case == r_control, 0.0, difference * difference / variance)
    smaller: Floats = np.minimum(fishers_z(counts), robust)
    return smaller


def correlation_weights(pooled: Floats) -> Floats:
    """Return what a sample of each cell adds to r: ab - r (a^2 + b^2) / 2, standardised."""
    alt = np.arange(3.0)
    n = table_total(pooled)
    standardised = []
    for genotype in (alt[:, None, None], alt[:, None]):
        centred = genotype - table_total(pooled * genotype) / n
        standardised.append(centred / np.sqrt(table_total(pooled * centred * centred) / n))
    a, b = standardised
    weights: Floats = a * b - table_total(pooled * a * b) / n * (a * a + b * b) / 2
    return weights


def fishers_z(counts: Array) -> Floats:
    """Compute (Fisher's z of cases - that of controls)^2 / its variance."""
    groups = [from_genotypes(counts[:, status]) for status in range(2)]
    r, s = (figures["r"] for figures in groups)
    m, n = (figures["n"] for figures in groups)
    defined = (np.abs(r) < 1) & (np.abs(s) < 1) & (m > 3) & (n > 3)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = (1 + r) * (1 - s) / ((1 - r) * (1 + s))
        return _wald_statistic(ratio, 4 * (1 / (m - 3) + 1 / (n - 3)), defined)


def _wald_statistic(ratio: Floats, variance: Floats, defined: Flags) -> Floats:
    """Compute log(ratio)^2 / variance where it is `defined`, and NaN elsewhere."""
    difference = log(np.where(defined, ratio, 1.0))
    return np.where(defined, difference * difference / variance, np.nan)


def boost_df(counts: Array) -> Ints:
    """Return BOOST's df: (genotypes seen at a - 1) (those at b - 1), or 0 with an empty group."""
    cases, controls = tables_by_status(counts)
    df_a = np.count_nonzero(_row_totals(cases + controls), axis=0) - 1
    df_b = np.count_nonzero(_column_totals(cases + controls), axis=0) - 1
    df: Ints = df_a * df_b * (table_total(cases) > 0) * (table_total(controls) > 0)
    return df


def boost_bound(counts: Array) -> Floats:
    """Compute a quick upper bound on BOOST's G2. association_screens.h derives it."""
    x, y = tables_by_status(counts)
    u = _row_totals(x)[:, None] * _column_totals(x) * table_total(y)
    v = _row_totals(y)[:, None] * _column_totals(y) * table_total(x)
    # Any denominator that is raised here has a numerator of 0.
    f, g = (weight / np.maximum(u + v, 1) for weight in (u, v))
    fitted_x = (x + y) * f
    fitted_y = (x + y) * g
    p = fitted_x + np.minimum(x, fitted_x)
    q = fitted_y + np.minimum(y, fitted_y)
    return 2 * table_total((x * g - y * f) ** 2 * (p + q) / np.maximum(p * q, 1e-100))


def boost(counts: Array) -> Floats:
    """Compute BOOST's statistic: G2 of the log-linear model without the three-way term.

    That is the deviance of a logistic model with an effect for each row and column. Newton's method
    finds its limit in a few dozen steps where empty cells would hold proportional fitting up for
    thousands.
    """
    defined = boost_df(counts) > 0
    cases, controls = tables_by_status(counts[defined])
    logit = np.empty_like(cases)
    logit[:] = log(table_total(cases) / table_total(controls))
    active = np.arange(logit.shape[-1])
    for _ in range(_MOST_STEPS):
        if not len(active):
            break
        step, gain = _newton_step(cases[..., active], controls[..., active], logit[..., active])
        logit[..., active] += step
        active = active[gain > _CONVERGED]

    statistic = np.full(len(counts), np.nan)
    statistic[defined] = np.maximum(deviance(cases, controls, *status_probabilities(logit)), 0)
    return statistic


def deviance(cases: Floats, controls: Floats, p_case: Floats, p_control: Floats) -> Floats:
    """Compute the deviance of a fit that gives each cell these probabilities of either status."""
    terms = np.zeros_like(cases)
    for observed, probability in ((cases, p_case), (controls, p_control)):
        fitted = np.where(observed > 0, (cases + controls) * probability, 1.0)
        terms += observed * log(np.maximum(observed, 1) / fitted)
    return 2 * table_total(terms)


def status_probabilities(logit: Floats) -> tuple[Floats, Floats]:
    """Turn log odds into the probabilities of case and of control, each accurate however small."""
    odds = times_exp(1.0, -np.abs(logit))
    larger = 1 / (1 + odds)
    smaller = odds / (1 + odds)
    return np.where(logit > 0, larger, smaller), np.where(logit > 0, smaller, larger)


def _newton_step(cases: Floats, controls: Floats, logit: Floats) -> tuple[Floats, Floats]:
    """Compute one Newton step of the model with row and column effects.

    Returns the change in each cell's log odds, and the deviance that a whole step should save.
    """
    p_case, p_control = status_probabilities(logit)
    total = cases + controls
    residual = cases * p_control - controls * p_case
    # A trace of weight in every cell keeps the equations solvable, and leaves their root in place.
    weight = total * p_case * p_control + 1e-14 * table_total(total)
    row_weight = _row_totals(weight)[:, None]
    row_step = _row_totals(residual)[:, None] / row_weight
    # With the rows' effects eliminated and the first column's held, two equations remain.
    _, first, second = _column_totals(residual - weight * row_step)
    c01, c02, c12 = (
        sum(weight[:, j] * weight[:, k] / row_weight[:, 0]) for j, k in ((0, 1), (0, 2), (1, 2))
    )
    shared = c12 * (first + second)
    determinant = c01 * c02 + c12 * (c01 + c02)
    columns = np.stack([0 * first, c02 * first + shared, c01 * second + shared]) / determinant
    step = row_step - _row_totals(weight * columns)[:, None] / row_weight + columns
    # The weights change by at most a factor e on so short a step, so the deviance must fall.
    longest = np.where(total > 0, np.abs(step), 0).max(axis=(0, 1))
    return step / np.maximum(longest, 1), table_total(residual * step)
