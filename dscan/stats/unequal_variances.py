"""The tail of a pair's test where the trait's errors are tied, skewed or of unequal variances.

The errors are taken to be one distribution, that of the standardised residuals, times a standard
deviation whose logarithm is linear in some terms. A test's score is a weighted sum of them, and its
tail comes from a saddlepoint approximation.
"""

import numpy as np

from dscan.arrays import Floats
from dscan.stats.terms import PairTerms, orthonormal_axes, orthonormal_basis, without

_VARIANCE_STEPS = 8
_LEAST_RESIDUAL_SHARE = 0.05
# Up to so many standard deviations from its mean, a score is taken to be normal.
_NORMAL_REACH = 2.0
# The cumulants of one error are tabulated up to this argument, most densely around 0.
_LARGEST_ARGUMENT = 100.0
_NODES_ON_A_SIDE = 200
_MOST_NEWTON_STEPS = 60
_CONVERGED = 1e-6


class ErrorModel:
    """The distribution of a trait's errors, given covariates."""

    def __init__(self, covariates: Floats, trait: Floats, spread_terms: Floats | None) -> None:
        """Fit the variance on [term, sample] `spread_terms`. Both sets include the intercept.

        Without those, all errors have one variance. The covariates are uncorrelated and have mean
        squares of 1.
        """
        self._basis = covariates / np.sqrt(len(trait))
        self._leverage = np.square(self._basis).sum(axis=0)
        self._spread_basis = None if spread_terms is None else orthonormal_basis(spread_terms)
        residuals = without(trait, self._basis)
        self._residuals = residuals / residuals.std()
        (variances,) = self._fit_variances(self._residuals[None] ** 2, np.empty((1, 0, len(trait))))
        self._relative_variances = variances / variances.mean()
        self._errors = _Cumulants(self._residuals / np.sqrt(variances))

    def discounts(self, terms: PairTerms, tested: slice) -> Floats:
        """Return the factor, at most 1, on each pair's statistic that makes its usual p hold.

        Several `tested` terms are judged along the combination of them that fits the trait best.
        """
        axes = orthonormal_axes(terms.in_order(), self._basis)
        coefficients = (axes @ self._residuals)[:, None]
        left = self._residuals - (coefficients @ axes)[:, 0]
        fitted = (coefficients[..., tested] @ axes[:, tested])[:, 0]
        explained = np.maximum(np.vecdot(fitted, fitted), 1e-12)
        unexplained = np.maximum(np.vecdot(left, left), 1e-12)
        leverage = np.einsum("pts,pts->ps", axes, axes)
        df = len(self._residuals) - len(self._basis) - leverage.sum(axis=1).round()
        squares = left**2 / np.maximum(1 - self._leverage - leverage, _LEAST_RESIDUAL_SHARE)
        variances = self._fit_variances(squares, terms.allele_counts().astype(np.float64))
        # The tested terms can absorb an outlier, so the variance is at least that without them.
        least = np.outer((unexplained + explained) / np.maximum(df, 1), self._relative_variances)
        weights = fitted * np.sqrt(np.maximum(variances, least))
        deviation = np.maximum(np.linalg.norm(weights, axis=1), 1e-12)
        reach = self._normal_deviates(weights / deviation[:, None], explained / deviation)
        usual_chi_square = np.maximum(df, 1) * np.log1p(explained / unexplained)
        # The last digits depend on how pairs are put in batches, and a hit's p must not.
        factors: Floats = np.minimum(reach**2 / usual_chi_square, 1).round(6)
        return factors

    def _fit_variances(self, squares: Floats, own_terms: Floats) -> Floats:
        """Fit [pair, sample] squares by gamma regression, on the spread terms and a pair's own."""
        means = squares.mean(axis=1, keepdims=True) + 1e-12
        if self._spread_basis is None:
            return np.broadcast_to(means, squares.shape)
        own_axes = orthonormal_axes(own_terms, self._spread_basis)
        logs = np.log(means) + np.zeros_like(squares)
        for _ in range(_VARIANCE_STEPS):
            excess = squares * np.exp(-logs) - 1
            step = excess @ self._spread_basis.T @ self._spread_basis
            step += (excess[:, None] @ own_axes.mT @ own_axes)[:, 0]
            logs += step.clip(-1, 1, out=step)
        variances: Floats = np.exp(logs)
        return variances

    def _normal_deviates(self, weights: Floats, scores: Floats) -> Floats:
        """Return the normal deviate that has the two-sided p of each weighted sum of errors."""
        from scipy.special import ndtri_exp

        far = scores > _NORMAL_REACH
        if not far.any():
            return scores
        both_signs = np.concatenate([weights[far], -weights[far]])
        tails = self._errors.log_upper_tails(both_signs, np.tile(scores[far], 2)).reshape(2, -1)
        deviates = scores.copy()
        deviates[far] = ndtri_exp(np.logaddexp(*tails) - np.log(2))
        return deviates


class _Cumulants:
    """The cumulant generating function K of one standardised error, as a table."""

    def __init__(self, errors: Floats) -> None:
        values, counts = np.unique(_standardised(errors).round(2), return_counts=True)
        shares = counts / counts.sum()
        values = values - shares @ values
        values /= np.sqrt(shares @ values**2)
        self._nodes_per_unit = _NODES_ON_A_SIDE / _squeezed(np.array(_LARGEST_ARGUMENT))
        squeezed = np.arange(-_NODES_ON_A_SIDE, _NODES_ON_A_SIDE + 1) / self._nodes_per_unit
        self._nodes = 2 * squeezed / (1 - np.abs(squeezed))
        logs = np.outer(self._nodes, values) + np.log(shares)
        highest = logs.max(axis=1)
        tilted = np.exp(np.maximum(logs - highest[:, None], -200))
        total = tilted.sum(axis=1)
        self._values = highest + np.log(total)
        self._slopes = tilted @ values / total
        self._curvatures = np.maximum(tilted @ values**2 / total - self._slopes**2, 1e-12)

    def _of_sums(self, weights: Floats, t: Floats) -> tuple[Floats, Floats, Floats]:
        """Return K and its first two derivatives at `t`, for each row's weighted sum of errors."""
        offset = weights * t[:, None]
        node = (_squeezed(offset) * self._nodes_per_unit + (_NODES_ON_A_SIDE + 0.5)).astype(np.intp)
        offset -= self._nodes.take(node)
        curvature = self._curvatures.take(node)
        at_node = self._slopes.take(node)
        slope = at_node + curvature * offset
        value = self._values.take(node).sum(axis=1) + np.vecdot(at_node + slope, offset) / 2
        return value, np.vecdot(weights, slope), np.vecdot(weights * weights, curvature)

    def log_upper_tails(self, weights: Floats, scores: Floats) -> Floats:
        """Return log P(weights . errors >= score) for rows of length 1, by the r* formula."""
        from scipy.special import log_ndtr

        t, value, curvature, is_beyond = self._find_saddlepoints(weights, scores)
        chernoff = np.minimum(value - t * scores, -1e-9)
        r = np.sqrt(-2 * chernoff)
        r_star = r + np.log(t * np.sqrt(curvature) / r) / r
        return np.where(is_beyond, chernoff, np.minimum(log_ndtr(-r_star), chernoff))

    def _find_saddlepoints(self, weights: Floats, scores: Floats) -> tuple[Floats, ...]:
        """Solve K'(t) = score by Newton's method within a bracket.

        Returns t, K(t), K''(t), and whether the score lies beyond what the table can reach.
        """
        largest = _LARGEST_ARGUMENT / np.abs(weights).max(axis=1)
        low = np.zeros(len(scores))
        high = np.full(len(scores), np.inf)
        t = np.minimum(scores, largest)
        value, slope, curvature = np.empty((3, len(scores)))
        active = np.ones(len(scores), np.bool_)
        for _ in range(_MOST_NEWTON_STEPS):
            value[active], slope[active], curvature[active] = self._of_sums(
                weights[active], t[active]
            )
            shortfall = scores - slope
            low = np.where(shortfall > 0, t, low)
            high = np.where(shortfall > 0, high, t)
            is_solved = (shortfall**2 < _CONVERGED * curvature) | (high - low < 1e-4)
            active = ~is_solved & (low < largest)
            if not active.any():
                break
            newton = np.minimum(t + shortfall / curvature, largest)
            is_inside = (low < newton) & (newton < high)
            t = np.where(active, np.where(is_inside, newton, (low + high) / 2), t)
        return t, value, curvature, low >= largest


def _squeezed(arguments: Floats) -> Floats:
    """Map the real line into (-1, 1), on which the table's nodes are evenly spaced."""
    squeezed: Floats = arguments / (np.abs(arguments) + 2)
    return squeezed


def _standardised(values: Floats) -> Floats:
    """Give values a mean of 0 and a variance of 1."""
    standardised: Floats = (values - values.mean()) / values.std()
    return standardised
