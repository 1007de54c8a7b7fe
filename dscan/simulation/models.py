"""The four two-variant disease models of BOOST, on which the Chi8 paper measures power."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dscan.arrays import Floats
from dscan.messages.errors import InputError

# The odds of disease are alpha * (1 + theta) ** exponent, by the cell 3 * g_a + g_b.
_EXPONENTS = {
    1: (0, 0, 0, 0, 1, 2, 0, 2, 4),
    2: (0, 1, 1, 1, 0, 0, 1, 0, 0),
    3: (0, 0, 1, 0, 1, 0, 1, 0, 0),
    4: (0, 1, 0, 1, 0, 1, 0, 1, 0),
}
# A log odds ratio at which penetrances have reached their limits, to float64's precision.
_STEEPEST = 80.0


class Effect(NamedTuple):
    alpha: float
    theta: float
    cases: tuple[float, ...]
    """The share of cases in each cell."""
    controls: tuple[float, ...]


@lru_cache(maxsize=256)
def solve(model: int, maf: float, heritability: float, prevalence: float) -> Effect:
    """The effect that gives a population in Hardy-Weinberg equilibrium these figures."""
    genotypes = ((1 - maf) ** 2, 2 * maf * (1 - maf), maf**2)
    cells = [a * b for a in genotypes for b in genotypes]

    def penetrances(base: float, slope: float) -> list[float]:
        return [1 / (1 + math.exp(-base - slope * exponent)) for exponent in _EXPONENTS[model]]

    def base_at(slope: float) -> float:
        def affected(base: float) -> float:
            return sum(p * f for p, f in zip(cells, penetrances(base, slope), strict=True))

        return _root(affected, prevalence, -5 * _STEEPEST, _STEEPEST)

    def explained(slope: float) -> float:
        risks = zip(cells, penetrances(base_at(slope), slope), strict=True)
        return sum(p * (f - prevalence) ** 2 for p, f in risks) / (prevalence * (1 - prevalence))

    if heritability >= (limit := explained(_STEEPEST)):
        raise InputError(
            f"Model {model} cannot reach a heritability of {heritability:g} at MAF {maf:g} and "
            f"prevalence {prevalence:g}. Give a --heritability below {limit:.3g}, or another "
            "--maf or --prevalence."
        )
    slope = _root(explained, heritability, 0, _STEEPEST) if heritability else 0.0
    base = base_at(slope)
    risks = list(zip(cells, penetrances(base, slope), strict=True))
    return Effect(
        alpha=math.exp(base),
        theta=math.expm1(slope),
        cases=tuple(p * f / prevalence for p, f in risks),
        controls=tuple(p * (1 - f) / (1 - prevalence) for p, f in risks),
    )


def on_a_quantity(model: int, maf: float, heritability: float) -> tuple[Floats, Floats]:
    """Each cell's share of the population, and its effect. Neither variant has one alone."""
    genotypes = np.array([(1 - maf) ** 2, 2 * maf * (1 - maf), maf**2])
    shares, effects = np.outer(genotypes, genotypes), np.reshape(_EXPONENTS[model], (3, 3))
    for _ in "ab":
        effects = (effects - (effects * genotypes).sum(axis=1, keepdims=True)).T
    return shares.ravel(), effects.ravel() * math.sqrt(heritability / (shares * effects**2).sum())


def _root(rising: Callable[[float], float], target: float, low: float, high: float) -> float:
    for _ in range(56):
        middle = (low + high) / 2
        low, high = (middle, high) if rising(middle) < target else (low, middle)
    return (low + high) / 2
