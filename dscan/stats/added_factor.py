"""What one more variant would add to a logistic model, as a factor of up to four levels."""

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Flags, Floats
from dscan.stats.logistic import CELLS, LogisticSamples, PairCells, fit, independent_terms
from dscan.stats.tails import upper_tail

Levels = NDArray[np.uint8]
"""[variant, sample]: the genotype, or 3 for a missing call."""

_TERMS = 3
_CALLS_AT_ONCE = 1 << 20


class AddedFactorTests:
    """A logistic model of case status on covariates, to which variants are added one at a time.

    `start` has the covariates' coefficients, from `fit_covariates`.
    """

    def __init__(self, covariates: Floats, is_case: Flags, start: Floats) -> None:
        self._samples = LogisticSamples(covariates, is_case)
        self._start = start
        log_odds = start @ covariates
        self._deviance = 2 * np.logaddexp(0, np.where(is_case, -log_odds, log_odds)).sum()
        probability = np.exp(-np.logaddexp(0, -log_odds))
        weighted = covariates * probability * (1 - probability)
        self._by_sample = np.vstack([is_case - probability, weighted]).T
        self._inverse = np.linalg.pinv(weighted @ covariates.T, hermitian=True)

    def scores(self, levels: Levels) -> Floats:
        """Return each variant's score statistic, which nears its fall in deviance without a fit."""
        step = max(1, _CALLS_AT_ONCE // levels.shape[1])
        starts = range(0, len(levels), step)
        return np.concatenate([self._score_batch(levels[at : at + step]) for at in starts])

    def _score_batch(self, levels: Levels) -> Floats:
        """Compute the score statistics of a few variants, ignoring terms that the model has."""
        sums = np.stack([(levels == 1 + term) @ self._by_sample for term in range(_TERMS)], axis=1)
        score = sums[..., 0]
        weights = sums[..., 1]
        crossed = sums[..., 1:]
        variance = weights[..., None] * np.eye(_TERMS) - crossed @ self._inverse @ crossed.mT
        eigenvalues, eigenvectors = np.linalg.eigh(variance)
        is_new = eigenvalues > 1e-8 * weights.sum(axis=1, keepdims=True)
        along = np.einsum("vt,vtd->vd", score, eigenvectors)
        statistic: Floats = np.sum(along * along / np.where(is_new, eigenvalues, np.inf), axis=1)
        return statistic

    def gains(self, levels: Levels) -> tuple[Floats, Floats]:
        """Fit the model with each variant added, and return the fall in deviance and its p.

        p is 1 for a variant that the model already explains.
        """
        cells = PairCells(self._samples, levels)
        design = np.eye(CELLS)[:, 1 : 1 + _TERMS]
        kept = np.ones((len(levels), CELLS), np.bool_)
        sums = cells.sums_at_start(np.arange(len(levels)), self._start, kept)
        dfs = independent_terms(sums, design)[:, -_TERMS:].sum(axis=1)
        gain = np.fmax(self._deviance - fit(cells, design, kept, self._start, sums).deviance, 0)
        p = np.ones(len(levels))
        for df in range(1, 1 + _TERMS):
            p[dfs == df] = upper_tail(gain[dfs == df], df)[0]
        # Variants in perfect LD should tie, whatever the rounding errors of their fits.
        return gain.round(6), p
