"""Describing a trait or a covariate without giving away any sample's value."""

import math

from dscan.arrays import Floats


def rough_range(values: Floats) -> list[float]:
    """Return round numbers that enclose finite `values`, whose exact ends are samples' data."""
    low = float(values.min())
    high = float(values.max())
    half_width = high / 2 - low / 2
    if half_width < 1e-300:
        return [low, high]
    digits = -math.floor(math.log10(half_width))
    step = 10.0**-digits
    return [round(end * step, digits) for end in (math.floor(low / step), math.ceil(high / step))]
