"""The scenarios: a panel, a way to draw a trait for it, and any options of the scan.

Effects are given as shares of the trait's variance, and noise has the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.findings import panels
from benchmarks.findings.panels import Panel, minor_frequencies
from dscan.arrays import Array, Floats, Ints
from dscan.simulation.streams import RandomStream
from dscan.simulation.traits import highest, polygenic_score, scaled, sibship_effect, with_zeros

_CAUSAL_MAF = (0.15, 0.35)
_POLYGENIC = 0.5
_LITTER = 0.25
_LARGE_LOCUS = 0.3
# A scan skips the pairs of close variants, so a planted pair's ends must be further apart.
_FAR = 10_000_000


@dataclass(frozen=True)
class Trait:
    """A quantity or case status for each sample, and the pairs that truly interact."""

    values: Array
    planted: list[tuple[int, int]] = field(default_factory=list)
    covariate: Floats | None = None


Draw = Callable[[Panel, RandomStream], Trait]


@dataclass(frozen=True)
class Scenario:
    """One kind of trait on one panel."""

    panel: Callable[[Path], Panel]
    draw: Draw
    options: dict[str, Any] = field(default_factory=dict)
    """The options of the scan that differ from its defaults."""
    is_random: bool = True
    """False if every draw gives the same trait."""


def _causal_order(genotypes: Array, stream: RandomStream) -> Ints:
    """Return the indexes of the variants whose MAF lets them be causal, in random order."""
    low, high = _CAUSAL_MAF
    frequencies = minor_frequencies(genotypes)
    eligible = np.flatnonzero((low <= frequencies) & (frequencies <= high))
    return eligible[stream.permutation(len(eligible))]


def _centred(genotypes: Array) -> Floats:
    """Centre one variant's ALT counts, with missing calls at the mean."""
    is_called = genotypes >= 0
    return np.where(is_called, genotypes - genotypes[is_called].mean(), 0)


def _far_pair(panel: Panel, stream: RandomStream) -> tuple[int, int]:
    """Choose two variants on different contigs, or far apart if there is only one contig."""
    order = _causal_order(panel.genotypes, stream)
    is_far = panel.contigs[order] != panel.contigs[order[0]]
    if not is_far.any():
        is_far = abs(panel.positions[order] - panel.positions[order[0]]) > _FAR
    return int(order[0]), int(order[is_far][0])


def _product(panel: Panel, pair: tuple[int, int], share: float) -> Floats:
    """Return the effect of a pair's interaction."""
    a, b = (_centred(panel.genotypes[index]) for index in pair)
    return scaled(a * b, share)


def _locus(genotypes: Array) -> Floats:
    """Return the effect of a large additive locus."""
    return scaled(_centred(genotypes), _LARGE_LOCUS)


def _with_noise(effects: list[Floats], draw_noise: Callable[[int], Floats]) -> Floats:
    """Add up effects, and the noise that brings their variances to 1."""
    unexplained = 1 - sum(effect.var() for effect in effects)
    values: Floats = sum(effects) + unexplained**0.5 * draw_noise(len(effects[0]))
    return values


def _polygenes(panel: Panel, stream: RandomStream) -> Floats:
    """Return the small additive effects of all variants together."""
    return scaled(polygenic_score(panel.genotypes, stream), _POLYGENIC)


def noise(panel: Panel, stream: RandomStream) -> Trait:
    """Draw a normal trait that has nothing to do with the genotypes."""
    return Trait(stream.normal(panel.genotypes.shape[1]))


def additive(panel: Panel, stream: RandomStream) -> Trait:
    """Draw a polygenic trait."""
    return Trait(_with_noise([_polygenes(panel, stream)], stream.normal))


def with_litters(panel: Panel, stream: RandomStream) -> Trait:
    """Draw a polygenic trait that also depends on the litter."""
    litters = scaled(sibship_effect(panel.groups, stream), _LITTER)
    return Trait(_with_noise([_polygenes(panel, stream), litters], stream.normal))


def with_covariate(panel: Panel, stream: RandomStream) -> Trait:
    """Draw a trait with a litter effect, and add a covariate that has a fifth of the variance."""
    values = with_litters(panel, stream).values
    covariate = stream.normal(len(values))
    return Trait(values + covariate / 2, covariate=covariate)


def effect_by_population(panel: Panel, stream: RandomStream) -> Trait:
    """Draw a trait that one variant raises in one population and lowers in the other."""
    locus = _centred(panel.genotypes[_causal_order(panel.genotypes, stream)[0]])
    return Trait(_with_noise([scaled(locus * (panel.groups - 0.5), 0.15)], stream.normal))


def spread_by_population(panel: Panel, stream: RandomStream) -> Trait:
    """Draw noise whose standard deviation is twice as large in one population."""
    return Trait(noise(panel, stream).values * (1 + panel.groups))


def two_loci(panel: Panel, stream: RandomStream, interaction: float = 0) -> Trait:
    """Draw a trait with two large loci, which may also interact."""
    pair = _far_pair(panel, stream)
    effects = [scaled(panel.genotypes[index], 0.4) for index in pair]
    effects.append(_product(panel, pair, interaction))
    return Trait(_with_noise(effects, stream.normal), [pair] if interaction else [])


def untyped_locus(panel: Panel, stream: RandomStream) -> Trait:
    """Draw a trait with a large locus that the scan sees only through LD."""
    locus = panel.untyped[_causal_order(panel.untyped, stream)[0]]
    return Trait(_with_noise([_locus(locus)], stream.normal))


def pair_alone(panel: Panel, stream: RandomStream, share: float, heavy: bool = False) -> Trait:
    """Draw a trait with one interacting pair, and noise that is normal or has `heavy` tails."""
    pair = _far_pair(panel, stream)
    draw_noise = stream.heavy_tailed if heavy else stream.normal
    return Trait(_with_noise([_product(panel, pair, share)], draw_noise), [pair])


def pair_among_polygenes(panel: Panel, stream: RandomStream) -> Trait:
    """Draw a polygenic trait with one interacting pair."""
    pair = _far_pair(panel, stream)
    effects = [_product(panel, pair, 0.018), _polygenes(panel, stream)]
    return Trait(_with_noise(effects, stream.normal), [pair])


def pair_beside_locus(panel: Panel, stream: RandomStream) -> Trait:
    """Draw a trait with an interacting pair and a large locus, all on one contig."""
    order = _causal_order(panel.genotypes, stream)
    on_contig = order[panel.contigs[order] == panel.contigs[order[0]]]
    others = on_contig[1:]
    a, b = _far_pair(panel.only(others), stream)
    pair = int(others[a]), int(others[b])
    effects = [_product(panel, pair, 0.02), _locus(panel.genotypes[order[0]])]
    return Trait(_with_noise(effects, stream.normal), [pair])


def published_status(panel: Panel, _: RandomStream) -> Trait:
    """Return the panel's own case status, in which every two of its causes interact."""
    return Trait(panel.groups, list(combinations(panel.causes.tolist(), 2)))


def status(draw: Draw, cases: float) -> Draw:
    """Make a draw of case status, in which this share with the highest quantity are the cases."""

    def draw_status(panel: Panel, stream: RandomStream) -> Trait:
        """Draw the quantity, and apply the threshold."""
        trait = draw(panel, stream)
        return replace(trait, values=highest(trait.values, round(cases * len(trait.values))))

    return draw_status


def zeros(draw: Draw, share: float) -> Draw:
    """Make a draw of a quantity that is zero in this share of the samples."""

    def draw_zeros(panel: Panel, stream: RandomStream) -> Trait:
        """Draw the quantity, and set its lowest values to zero."""
        trait = draw(panel, stream)
        return replace(trait, values=with_zeros(trait.values, share))

    return draw_zeros


SCENARIOS = {
    "pedigree-additive": Scenario(panels.pedigrees, additive),
    "pedigree-litters": Scenario(panels.pedigrees, with_litters),
    "pedigree-status": Scenario(panels.pedigrees, status(additive, 0.5)),
    "pedigree-zeros": Scenario(panels.pedigrees, zeros(additive, 0.7)),
    "effect-by-population-pcs": Scenario(panels.for_exercise, effect_by_population, {"pcs": 2}),
    "effect-by-population": Scenario(panels.for_exercise, effect_by_population),
    "spread-by-continent": Scenario(panels.continents, spread_by_population),
    "mostly-zeros": Scenario(panels.for_exercise, zeros(noise, 0.9)),
    "two-large-loci": Scenario(panels.many_samples, two_loci),
    "untyped-pedigree": Scenario(panels.pedigrees, untyped_locus),
    "untyped-chr20": Scenario(panels.chr20, untyped_locus),
    "litters-interaction": Scenario(panels.pedigrees, with_litters, {"test": "interaction"}),
    "litters-few-cases": Scenario(
        panels.pedigrees, status(with_litters, 0.1), {"pseudocount": "proportional"}
    ),
    "litters-status-covariate": Scenario(panels.pedigrees, status(with_covariate, 0.5)),
    "planted-pedigree": Scenario(panels.pedigrees, pair_among_polygenes),
    "planted-large-loci": Scenario(panels.many_samples, partial(two_loci, interaction=0.003)),
    "planted-plain": Scenario(panels.for_exercise, partial(pair_alone, share=0.055)),
    "planted-heavy-tails": Scenario(
        panels.for_exercise, partial(pair_alone, share=0.035, heavy=True)
    ),
    "planted-zeros": Scenario(panels.for_exercise, zeros(partial(pair_alone, share=0.07), 0.7)),
    "planted-beside-locus": Scenario(panels.pedigrees, pair_beside_locus),
    "planted-hipster": Scenario(panels.hipster, published_status, is_random=False),
}
