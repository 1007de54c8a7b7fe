"""Statistics whose chi-square tail holds on tables that are too sparse for a test's usual one.

Each takes [pair, case or control, 3, 3] counts, and has the degrees of freedom of its test. Sums
are taken in a fixed order, as in interaction.py.
"""

import math
from collections.abc import Callable

import numpy as np

from dscan.arrays import Array, Floats
from dscan.stats.interaction import (
    correlation_weights,
    deviance,
    status_probabilities,
    table_total,
    tables_by_status,
)
from dscan.stats.tails import log

_CONVERGED = 1e-8
_MOST_STEPS = 100


def sparse_table_chi8(counts: Array) -> Floats:
    """Compute G2 without pseudocounts, as the sparse-table statistic for chi8.

    It is infinite unless one group is over twice the other, since sparse cells do not inflate chi8
    until then.
    """
    cases, controls = tables_by_status(counts)
    m = table_total(cases)
    n = table_total(controls)
    g2 = deviance(cases, controls, m / np.maximum(m + n, 1), n / np.maximum(m + n, 1))
    return np.where(np.maximum(m, n) > 2 * np.minimum(m, n), g2, np.inf)


def sparse_table_correlation(counts: Array) -> Floats:
    """Compute the saddlepoint statistic for the difference of r between cases and controls."""
    return _saddlepoint(counts, correlation_weights)


def sparse_table_odds_ratio(counts: Array) -> Floats:
    """Compute the saddlepoint statistic for the difference of the allelic log odds ratios."""
    return _saddlepoint(counts, _odds_ratio_weights)


def sparse_table_carriers(counts: Array) -> Floats:
    """Compute the saddlepoint statistic for interaction in tables of carriers (levels 0 and 1)."""
    product = np.outer(np.arange(3.0), np.arange(3.0))[..., None]
    return _saddlepoint(counts, lambda pooled: product + 0 * pooled)


def _odds_ratio_weights(pooled: Floats) -> Floats:
    """Return what a sample of each cell adds to the allelic log odds ratio."""
    alt = np.arange(3.0)
    weights = np.zeros_like(pooled)
    for sign_a, a in ((1, alt), (-1, 2 - alt)):
        for sign_b, b in ((1, alt), (-1, 2 - alt)):
            pairings = (a[:, None] * b)[..., None]
            weights += sign_a * sign_b * pairings / table_total(pairings * pooled)
    return weights


def _saddlepoint(counts: Array, cell_weights: Callable[[Floats], Floats]) -> Floats:
    """Approximate the permutation tail of the cases' summed weights, as a chi-square with 1 df.

    The permutations keep the cases' counts of alleles. To first order, the difference between the
    groups is that sum. This is Skovgaard's approximation as Barndorff-Nielsen's r*, squared, from
    the logistic regression of status on the weights.
    """
    cases, controls = tables_by_status(counts)
    alt = np.arange(3.0)
    ones = np.ones_like(cases)
    terms = [ones, alt[:, None, None] * ones, alt[:, None] * ones, cell_weights(cases + controls)]
    logit = ones * log(table_total(cases) / table_total(controls))
    logit, _, null_information = _fit_logistic(cases, controls, terms[:-1], logit)
    null_deviance = deviance(cases, controls, *status_probabilities(logit))
    logit, slope, information = _fit_logistic(cases, controls, terms, logit)
    r2 = np.maximum(null_deviance - deviance(cases, controls, *status_probabilities(logit)), 1e-9)
    u2 = slope * slope * information / null_information
    r_star = np.sqrt(r2) + log(np.maximum(u2, 1e-300) / r2) / (2 * np.sqrt(r2))
    # r* breaks down for the most extreme table that there can be, and Chernoff's bound does not.
    bound = r2 - log(1 + math.pi * r2 / 2)
    statistic: Floats = np.clip(np.maximum(r_star, 0) ** 2, bound, r2 + 1)
    return np.where(r2 > 1, statistic, r2)


def _fit_logistic(
    cases: Floats, controls: Floats, terms: list[Floats], start: Floats
) -> tuple[Floats, Floats, Floats]:
    """Fit case status on `terms` by Newton's method, from the cells' log odds in `start`.

    Returns each cell's log odds, the change in the last term's coefficient, and the determinant of
    the information.
    """
    pooled = cases + controls
    logit = start.copy()
    slope, determinant = np.zeros((2, cases.shape[-1]))
    active = np.arange(cases.shape[-1])
    for _ in range(_MOST_STEPS):
        total = pooled[..., active]
        p_case, p_control = status_probabilities(logit[..., active])
        residual = cases[..., active] * p_control - controls[..., active] * p_case
        # As in interaction.py, a trace of weight keeps the equations solvable.
        variance = total * (p_case * p_control + 1e-14)
        step, last_change, determinant[active] = _orthogonal_step(
            [term[..., active] for term in terms], total, residual, variance
        )
        longest = np.maximum(np.where(total > 0, np.abs(step), 0).max(axis=(0, 1)), 1)
        logit[..., active] += step / longest
        slope[active] += last_change / longest
        active = active[table_total(residual * step) > _CONVERGED]
        if not len(active):
            break
    return logit, slope, determinant


def _orthogonal_step(
    terms: list[Floats], total: Floats, residual: Floats, variance: Floats
) -> tuple[Floats, Floats, Floats]:
    """Compute one Newton step as a sum over the terms, which Gram-Schmidt makes orthogonal.

    Returns the change in each cell's log odds, that in the last term's coefficient, and the
    determinant of the information.
    """
    step = np.zeros_like(total)
    determinant = np.ones(total.shape[-1])
    remaining = terms
    for original in terms:
        term, *remaining = remaining
        norm = table_total(variance * term * term)
        # A term that the earlier ones explain is left with nothing but rounding errors.
        norm = np.where(norm > 1e-20 * table_total(total * original**2), norm, np.inf)
        change = table_total(residual * term) / norm
        step += change * term
        remaining = [x - table_total(variance * x * term) / norm * term for x in remaining]
        determinant *= np.where(norm < np.inf, norm, 1.0)
    return step, change, determinant
