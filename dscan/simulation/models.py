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


class DiseaseEffect(NamedTuple):
    """The parameters of a disease model, and the joint genotypes that it gives."""

    alpha: float
    theta: float
    cases: tuple[float, ...]
    """The share of cases in each cell."""
    controls: tuple[float, ...]


@lru_cache(maxsize=256)
def solve_disease_model(
    model: int, maf: float, heritability: float, prevalence: float
) -> DiseaseEffect:
    """Find the alpha and theta that give this heritability and prevalence.

    The population is in Hardy-Weinberg equilibrium, and both variants have this `maf`.
    """
    cells: list[float] = cell_shares(maf).tolist()

    def penetrances(base: float, slope: float) -> list[float]:
        """Return each joint genotype's risk of disease, for log odds of base + slope * exponent."""
        return [1 / (1 + math.exp(-base - slope * exponent)) for exponent in _EXPONENTS[model]]

    def base_at(slope: float) -> float:
        """Find the baseline log odds that give the wanted prevalence at this slope."""

        def prevalence_at(base: float) -> float:
            """Return the population's share of cases at these baseline log odds."""
            return sum(
                share * risk for share, risk in zip(cells, penetrances(base, slope), strict=True)
            )

        return _bisect(prevalence_at, prevalence, -5 * _STEEPEST, _STEEPEST)

    def heritability_at(slope: float) -> float:
        """Return the heritability that the pair has at this slope."""
        risks = zip(cells, penetrances(base_at(slope), slope), strict=True)
        return sum(share * (risk - prevalence) ** 2 for share, risk in risks) / (
            prevalence * (1 - prevalence)
        )

    limit = heritability_at(_STEEPEST)
    if heritability >= limit:
        raise InputError(
            f"Model {model} cannot reach a heritability of {heritability:g} at MAF {maf:g} and "
            f"prevalence {prevalence:g}. Give a --heritability below {limit:.3g}, or another "
            "--maf or --prevalence."
        )
    slope = _bisect(heritability_at, heritability, 0, _STEEPEST) if heritability else 0.0
    base = base_at(slope)
    risks = list(zip(cells, penetrances(base, slope), strict=True))
    return DiseaseEffect(
        alpha=math.exp(base),
        theta=math.expm1(slope),
        cases=tuple(share * risk / prevalence for share, risk in risks),
        controls=tuple(share * (1 - risk) / (1 - prevalence) for share, risk in risks),
    )


def _genotype_shares(maf: float) -> Floats:
    """Return the shares of a variant's three genotypes in Hardy-Weinberg equilibrium."""
    return np.array([(1 - maf) ** 2, 2 * maf * (1 - maf), maf**2])


def cell_shares(maf: float) -> Floats:
    """Return each joint genotype's share of the population, for two variants with this MAF."""
    return np.outer(_genotype_shares(maf), _genotype_shares(maf)).ravel()


def quantitative_effects(model: int, maf: float, heritability: float) -> Floats:
    """Return each joint genotype's effect on a quantitative trait.

    The effects are centred by row and by column, so that neither variant has an effect alone.
    """
    genotypes = _genotype_shares(maf)
    effects = np.reshape(_EXPONENTS[model], (3, 3))
    for _ in range(2):
        effects = (effects - (effects * genotypes).sum(axis=1, keepdims=True)).T
    variance = (np.outer(genotypes, genotypes) * effects**2).sum()
    scaled: Floats = effects.ravel() * math.sqrt(heritability / variance)
    return scaled


def _bisect(rising: Callable[[float], float], target: float, low: float, high: float) -> float:
    """Find by bisection where a rising function reaches `target`, between `low` and `high`."""
    for _ in range(56):
        middle = (low + high) / 2
        if rising(middle) < target:
            low = middle
        else:
            high = middle
    return (low + high) / 2
