"""The scales on which a quantitative trait can be tested, and the choice among them."""

import math

import numpy as np

from dscan.arrays import Floats
from dscan.stats.linear import residuals

# More samples than this share with one value, and only normal scores will do.
_MOST_TIED_SHARE = 0.1
_DRIFT_LEVEL = 0.01


def _mean_ranks(values: Floats) -> Floats:
    """Return each value's rank less a half. Ties get their mean."""
    _, offsets, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (np.cumsum(ties) - ties / 2)[offsets]
    return ranks


def on_scale(trait: Floats, scale: str) -> Floats:
    """Return a trait as normal scores for `rank`, as logarithms for `log`, or else as it is."""
    from scipy.special import ndtri

    if scale == "rank":
        scores: Floats = ndtri(_mean_ranks(trait) / len(trait))
        return scores
    return np.log(trait) if scale == "log" else trait


def best_scale(trait: Floats, covariates: Floats) -> str:
    """Choose normal scores, unless the spread of their residuals follows the fit and ties are few.

    Large effects on a trait make its normal scores lumpy, so that they no longer add up. The scale
    whose spread follows the fit least is then taken. `covariates` is as for `residuals`.
    """
    from scipy.special import stdtr

    samples = len(trait)
    most_tied = np.unique(trait, return_counts=True)[1].max()
    if len(covariates) == 1 or most_tied > _MOST_TIED_SHARE * samples:
        return "rank"
    drift = _drift(on_scale(trait, "rank"), covariates)
    t = drift * math.sqrt((samples - 2) / max(1 - drift**2, 1e-12))
    if 2 * stdtr(samples - 2, -t) >= _DRIFT_LEVEL:
        return "rank"
    scales = ["rank", "none", "log"] if trait.min() > 0 else ["rank", "none"]
    return min(scales, key=lambda scale: _drift(on_scale(trait, scale), covariates))


def _drift(values: Floats, covariates: Floats) -> float:
    """Return the size of Spearman's correlation between residuals' spread and fitted values."""
    values = (values - values.mean()) / values.std()
    left = residuals(covariates, values)
    # Samples with the same covariates must tie, whatever the rounding errors.
    fitted = _mean_ranks((values - left).round(8))
    spread = _mean_ranks(np.abs(left - np.median(left)))
    if not (np.ptp(fitted) and np.ptp(spread)):
        return 0.0
    return abs(float(np.corrcoef(spread, fitted)[0, 1]))
