"""Upper tails of the chi-square distribution.

The exp and log of NumPy and libm round differently from one processor to the next. The ones here
use only operations that IEEE 754 fixes, so that every worker of a cluster gives the same bits.
"""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_LN2, _LN10 = 0.6931471805599453, 2.302585092994046
# ln 2 in two parts, the first so short that its product with an exponent is exact.
_LN2_HIGH = round(_LN2 * 2**32) / 2**32
_LN2_LOW = -4.2009150726810846e-11


def _times_exp(factor: Floats, x: Floats) -> Floats:
    """factor * exp(x) for x <= 0, which underflows only if the product does."""
    x = np.maximum(x, -2000.0)
    exponent = np.rint(x / _LN2)
    rest = (x - exponent * _LN2_HIGH) - exponent * _LN2_LOW
    series = np.ones_like(x)
    for k in range(14, 0, -1):
        series = 1 + series * rest / k
    with np.errstate(under="ignore"):
        return np.ldexp(factor * series, exponent.astype(np.int32))


def log(x: Floats) -> Floats:
    exponent = np.frexp(x * math.sqrt(0.5))[1]
    mantissa = np.ldexp(x, -exponent)
    z = (mantissa - 1) / (mantissa + 1)
    series = np.zeros_like(x)
    for k in range(23, 0, -2):
        series = 1 / k + series * z * z
    result: Floats = exponent * _LN2 + 2 * z * series
    return result


def upper_tail(statistic: Floats, df: int) -> tuple[Floats, Floats]:
    """p and -log10(p) for an even `df`. The second stays accurate where the first underflows."""
    half = statistic / 2
    series = np.ones_like(half)
    for k in range(df // 2 - 1, 0, -1):
        series = 1 + series * half / k
    p = np.minimum(_times_exp(series, -half), 1.0)
    return p, np.maximum((half - log(series)) / _LN10, 0.0)


def upper_tail_1df(statistic: Floats) -> Floats:
    return np.fromiter(map(math.erfc, np.sqrt(statistic / 2)), np.float64, len(statistic))


def critical_value(p: float, df: int) -> float:
    """The greatest statistic known to have a tail above `p`, or 0; for an even `df`."""
    low, high = 0.0, 2000.0
    for _ in range(8):
        steps = np.linspace(low, high, 129)
        first_in = int(np.argmax(upper_tail(steps, df)[0] <= p))
        if first_in == 0:
            break
        low, high = float(steps[first_in - 1]), float(steps[first_in])
    return low
