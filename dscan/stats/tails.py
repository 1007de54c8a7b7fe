"""Upper tails of the chi-square and F distributions.

The exp and log of NumPy and libm round differently from one processor to the next. The
chi-square tails use only operations that IEEE 754 fixes, so that every worker gives the same bits.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from dscan.arrays import Flags, Floats, Ints

_LN2 = 0.6931471805599453
_LN10 = 2.302585092994046
# ln 2 in two parts, the first so short that its product with an exponent is exact.
_LN2_HIGH = round(_LN2 * 2**32) / 2**32
_LN2_LOW = -4.2009150726810846e-11


def times_exp(factor: Floats | float, x: Floats) -> Floats:
    """Compute factor * exp(x) for x <= 0, which underflows only if the product does."""
    x = np.maximum(x, -2000.0)
    exponent = np.rint(x / _LN2)
    rest = (x - exponent * _LN2_HIGH) - exponent * _LN2_LOW
    series = np.ones_like(x)
    for k in range(14, 0, -1):
        series = 1 + series * rest / k
    with np.errstate(under="ignore"):
        return np.ldexp(factor * series, exponent.astype(np.int32))


def log(x: Floats) -> Floats:
    """Compute the natural logarithm, with the same bits on every processor."""
    exponent = np.frexp(x * math.sqrt(0.5))[1]
    mantissa = np.ldexp(x, -exponent)
    z = (mantissa - 1) / (mantissa + 1)
    series = np.zeros_like(x)
    for k in range(23, 0, -2):
        series = 1 / k + series * z * z
    result: Floats = exponent * _LN2 + 2 * z * series
    return result


def upper_tail(statistic: Floats, df: int) -> tuple[Floats, Floats]:
    """Compute a chi-square's p and -log10(p). The second stays accurate where p underflows."""
    half = statistic / 2
    # What multiplies exp(-half).
    factor = np.ones_like(half)
    for k in range(df // 2 - 1, 0, -1):
        factor = 1 + factor * half / (k + df % 2 / 2)
    if df % 2:
        factor = _scaled_erfc(half) + (df > 1) * 2 * np.sqrt(half / math.pi) * factor
    p = np.minimum(times_exp(factor, -half), 1.0)
    return p, np.maximum((half - log(factor)) / _LN10, 0.0)


def upper_tails(statistic: Floats, df: Ints) -> tuple[Floats, Floats]:
    """Compute chi-square p and -log10(p) with a `df` for each statistic; NaN where it is 0."""
    p, neglog10_p = np.full((2, len(df)), np.nan)
    exists = (df > 0) & (statistic >= 0)
    for value in np.unique(df[exists]).tolist():
        rows = exists & (df == value)
        p[rows], neglog10_p[rows] = upper_tail(statistic[rows], value)
    return p, neglog10_p


def f_tails(statistic: Floats, df: Ints, residual_df: Ints) -> tuple[Floats, Floats]:
    """Compute p and -log10(p) of F statistics. The second stays accurate where p underflows."""
    from scipy import special

    p: Floats = special.fdtrc(df, residual_df, statistic)
    neglog10_p = np.abs(np.log10(np.maximum(p, 1e-300)))
    far = p < 1e-280
    if far.any():
        # The incomplete beta function, by a series that is exact to a few terms so far out.
        a = residual_df[far] / 2
        b = df[far] / 2
        odds = (df * statistic / residual_df)[far]
        series = np.ones_like(odds)
        for k in range(8, 0, -1):
            series = 1 - series * (k - b) / (a + k) / odds
        logs = (b - 1) * np.log(odds) - (a + b - 1) * np.log1p(odds) + np.log(series / a)
        neglog10_p[far] = (special.betaln(a, b) - logs) / _LN10
    return p, neglog10_p


def _scaled_erfc(square: Floats) -> Floats:
    """Compute exp(z^2) erfc(z) from z^2: by a series for z < 2, and else a continued fraction."""
    scaled = np.empty_like(square)
    is_near = square < 4
    near = square[is_near]
    far = np.sqrt(square[~is_near])
    if len(near):
        series = np.ones_like(near)
        for k in range(61, 1, -2):
            series = 1 + series * 2 * near / k
        scaled[is_near] = 1 / times_exp(1.0, -near) - 2 * np.sqrt(near / math.pi) * series
    if len(far):
        fraction = far
        for k in range(60, 0, -1):
            fraction = far + k / 2 / fraction
        scaled[~is_near] = 1 / (math.sqrt(math.pi) * fraction)
    return scaled


@lru_cache(maxsize=64)
def critical_value(p: float, df: int) -> float:
    """Return a chi-square just below the one whose upper tail is `p`, or 0."""
    return _last_below(lambda statistic: upper_tail(statistic, df)[0] <= p, 2000.0)


@lru_cache(maxsize=256)
def statistic_just_below(neglog10_p: float, df: int) -> float:
    """Return a chi-square just below any that reaches `neglog10_p`, whatever the rounding."""
    aim = neglog10_p * (1 - 1e-9) - 1e-9
    return _last_below(lambda statistic: upper_tail(statistic, df)[1] >= aim, 8 * aim + 100)


def _last_below(reaches: Callable[[Floats], Flags], high: float) -> float:
    """Search [0, high] for the last statistic before `reaches` turns true."""
    low = 0.0
    for _ in range(8):
        steps = np.linspace(low, high, 129)
        first_reaching = int(np.argmax(reaches(steps)))
        if first_reaching == 0:
            break
        low = float(steps[first_reaching - 1])
        high = float(steps[first_reaching])
    return low
