"""Builds a quantity from a study's genotypes. It is also the liability for case status."""

from collections.abc import Iterable, Mapping

import numpy as np

from dscan.arrays import Array, Flags, Floats, Ints
from dscan.messages.errors import InputError
from dscan.options import SimulationOptions
from dscan.simulation.genome import Genome
from dscan.simulation.models import quantitative_effects
from dscan.simulation.streams import Purpose, RandomStream


def draw_quantity(
    options: SimulationOptions,
    genome: Genome,
    dosages: Mapping[int, Array],
    polygenes: Iterable[Array],
    populations: Ints,
    sibships: Ints | None,
) -> Floats:
    """Add up the noise and all effects, and give the sum its shape.

    `dosages` has the ALT counts of the causal variants by index, and `polygenes` yields those of
    each variant with a small effect.
    """
    assert options.model
    assert options.heritability is not None
    is_in_last = populations == options.populations - 1
    stream = RandomStream(options.seed, Purpose.TRAIT)
    draw_noise = stream.heavy_tailed if options.shape == "heavy-tailed" else stream.normal
    quantity: Floats = (1 - options.explained_share) ** 0.5 * draw_noise(len(populations))
    quantity[is_in_last] *= options.population_spread

    cell_effects = quantitative_effects(options.model, options.maf, options.heritability)
    for a, b in genome.planted:
        effect = cell_effects[3 * dosages[a] + dosages[b]]
        # In families, drift moves the genotypes away from the shares that the effects assume.
        quantity += scaled(effect, options.heritability) if options.families else effect
    for index in genome.large_loci:
        quantity += scaled(dosages[index], options.locus_heritability)
    if genome.population_locus is not None:
        dosage = dosages[genome.population_locus]
        quantity += scaled((dosage - dosage.mean()) * is_in_last, options.population_effect)
    if options.polygenic:
        score = polygenic_score(polygenes, RandomStream(options.seed, Purpose.POLYGENES))
        quantity += scaled(score, options.polygenic)
    if sibships is not None:
        environment = sibship_effect(sibships, RandomStream(options.seed, Purpose.SIBSHIPS))
        quantity += scaled(environment, options.shared_environment)
    quantity += options.population_shift * populations

    if options.shape == "skewed":
        quantity = np.exp(scaled(quantity, 1))
    return with_zeros(quantity, options.zeros) if options.zeros else quantity


def scaled(effect: Array, variance: float) -> Floats:
    """Centre an effect, and scale it to this variance among the samples."""
    if not variance:
        return np.zeros(effect.shape)
    if effect.min() == effect.max():
        raise InputError(
            "An effect on the trait would be the same in all samples. Give more samples, variants "
            "or founders, a higher --maf, or another --seed."
        )
    values: Floats = (effect - effect.mean()) * (variance / effect.var()) ** 0.5
    return values


def polygenic_score(dosages: Iterable[Array], stream: RandomStream) -> Floats:
    """Sum the variants' ALT counts, each with a normal weight."""
    return np.asarray(sum(dosage * stream.normal(1) for dosage in dosages), np.float64)


def sibship_effect(sibships: Ints, stream: RandomStream) -> Floats:
    """Draw a normal effect for each sibship, and return each sample's."""
    return stream.normal(int(sibships.max()) + 1)[sibships]


def with_zeros(quantity: Floats, share: float) -> Floats:
    """Set this share of the lowest values to zero, and the others to their excess over those."""
    values: Floats = (quantity - np.quantile(quantity, share)).clip(0)
    return values


def highest(liability: Floats, count: int) -> Flags:
    """Flag the `count` samples with the highest liability."""
    flags = np.zeros(len(liability), np.bool_)
    flags[np.argsort(-liability, kind="stable")[:count]] = True
    return flags
