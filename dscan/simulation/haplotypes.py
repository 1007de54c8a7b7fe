"""Draws the null variants of unrelated individuals: a study's samples, or its founders."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Ints
from dscan.options import SimulationOptions
from dscan.simulation.genealogy import Genealogy
from dscan.simulation.streams import Purpose, RandomStream

Alleles = NDArray[np.int8]
"""[variant, copy, sample]: 0 for REF, 1 for ALT, and MISSING in both copies of a missing call."""

MISSING = -1
_NULL_MAF = (0.05, 0.5)
# Within an LD block, the chance that a haplotype keeps its allele of the variant before.
_KEEPS_ALLELE = 0.9


def null_alleles(
    options: SimulationOptions, populations: Ints, batches: Iterable[Ints]
) -> Iterator[Alleles]:
    """Yield each batch's alleles, for individuals of these `populations`.

    A batch is given as its variants' offsets within their contigs.
    """
    if options.ld_model == "genealogy":
        return _draw_from_genealogy(options, len(populations), batches)
    return _draw_in_blocks(options, populations, batches)


def _draw_from_genealogy(
    options: SimulationOptions, individuals: int, batches: Iterable[Ints]
) -> Iterator[Alleles]:
    """Yield each batch's alleles, with LD from a `Genealogy`."""
    stream = RandomStream(options.seed, Purpose.FRESH_ALLELES)
    genealogy = Genealogy(stream.uniform, 2 * individuals, options.ld_block)
    for offsets in batches:
        carriers = [genealogy.draw_variant(starts_contig=offset == 0) for offset in offsets]
        yield np.array(carriers, np.int8).reshape(-1, 2, individuals)


def _draw_in_blocks(
    options: SimulationOptions, populations: Ints, batches: Iterable[Ints]
) -> Iterator[Alleles]:
    """Yield each batch's alleles, with LD that fades along each run of --ld-block variants."""
    frequencies = RandomStream(options.seed, Purpose.FREQUENCIES)
    fresh = RandomStream(options.seed, Purpose.FRESH_ALLELES)
    links = RandomStream(options.seed, Purpose.LINKS)
    drift = RandomStream(options.seed, Purpose.DRIFT)
    low, high = _NULL_MAF
    previous = np.zeros((2, len(populations)), np.bool_)
    for offsets in batches:
        count = len(offsets)
        frequency = low + (high - low) * frequencies.uniform(count)[:, None]
        if options.populations > 1:
            deviates = drift.normal(count * options.populations).reshape(count, -1)
            spread = np.sqrt(options.fst * frequency * (1 - frequency))
            frequency = (frequency + deviates * spread).clip(0.01, 0.99)
        alleles = fresh.haplotypes(frequency, populations)
        if options.ld_block > 1:
            kept = links.haplotypes(np.full((count, 1), _KEEPS_ALLELE), populations)
            for in_batch, in_contig in enumerate(offsets.tolist()):
                if in_contig % options.ld_block:
                    # Where `kept`, take the previous variant's allele.
                    alleles[in_batch] ^= kept[in_batch] & (alleles[in_batch] ^ previous)
                previous[:] = alleles[in_batch]
        yield alleles.view(np.int8)
