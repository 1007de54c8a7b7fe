"""Families of several generations, and the founders' alleles dropped through them."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from dscan.arrays import Flags, Floats, Ints
from dscan.options import SimulationOptions
from dscan.simulation.haplotypes import Alleles
from dscan.simulation.streams import Purpose, RandomStream

_BASES_PER_MORGAN = 100_000_000


class Pedigree:
    """Closed families, each descended from founders of its own.

    Individuals are numbered by generation, and within that by family and sibship. The founders
    come first, and all others are the samples.
    """

    def __init__(self, options: SimulationOptions) -> None:
        """Choose the parents of every sample."""
        self._seed = options.seed
        self.founders = options.families * options.founders
        """The number of founders in all families."""
        # A cohort is one generation of one family. Cohorts are as equal in size as they can be.
        cohorts = options.generations * options.families
        sizes = np.diff(np.arange(cohorts + 1) * options.sample_count // cohorts)
        sizes = np.r_[np.full(options.families, options.founders), sizes]
        starts = np.r_[0, sizes.cumsum()]
        self._generation_starts = starts[options.families :: options.families]
        cohort = np.repeat(np.arange(len(sizes)), sizes)
        birth_order = np.arange(starts[-1]) - starts[cohort]
        self.family: Ints = cohort % options.families
        """Each individual's family."""
        self._is_male = birth_order % 2 == 0
        starts_sibship = birth_order % options.sibship_size == 0
        starts_sibship[: self.founders] = True
        self._sibship = starts_sibship.cumsum() - 1
        self.sibships: Ints = self._sibship[self.founders :] - self.founders
        """Each sample's sibship, numbered from 0."""

        stream = RandomStream(options.seed, Purpose.MATINGS)
        sibship_counts = np.bincount(cohort[starts_sibship])[options.families :]
        couples = [
            self._draw_couples(np.arange(starts[elders], starts[elders + 1]), count, stream)
            for elders, count in enumerate(sibship_counts.tolist())
        ]
        self.parents: Ints = np.concatenate(couples, axis=1)[:, self.sibships]
        """[father or mother, sample]: the parent's number among the individuals."""

    def _draw_couples(self, members: Ints, count: int, stream: RandomStream) -> Ints:
        """Draw [father or mother, couple] from a cohort, and pair siblings only if it must."""
        males = members[self._is_male[members]]
        females = members[~self._is_male[members]]
        fathers = males[stream.below(np.full(count, len(males)))]
        first_sister = self._sibship[females].searchsorted(self._sibship[fathers])
        after_sisters = self._sibship[females].searchsorted(self._sibship[fathers], side="right")
        skipped = after_sisters - first_sister
        skipped[skipped == len(females)] = 0
        chosen = stream.below(len(females) - skipped)
        mothers = females[chosen + skipped * (chosen >= first_sister)]
        return np.stack([fathers, mothers])

    def family_names(self) -> list[str]:
        """Return the name of each sample's family."""
        return [f"F{family + 1}" for family in self.family[self.founders :].tolist()]

    def fam_rows(self, samples: Sequence[str]) -> list[str]:
        """Return each sample's family, name, father, mother and sex, as a .fam has them."""
        names = [f"founder{number + 1}" for number in range(self.founders)] + list(samples)
        sexes = np.where(self._is_male[self.founders :], 1, 2)
        columns = zip(self.family_names(), samples, *self.parents, sexes, strict=True)
        return [
            f"{family} {sample} {names[father]} {names[mother]} {sex}"
            for family, sample, father, mother, sex in columns
        ]

    def drop(self, founders: Alleles, contigs: Ints, positions: Ints) -> Alleles:
        """Pass the founders' alleles down, and return the samples'. Copy 0 is the father's.

        The variants must be in order. A variant's alleles do not depend on which others are given.
        """
        takes_second = np.concatenate(
            [
                self._inherited_copies(contig, positions[contigs == contig])
                for contig in np.unique(contigs).tolist()
            ]
        )
        alleles = np.empty((len(founders), 2, len(self.family)), np.int8)
        alleles[..., : self.founders] = founders
        for start, stop in pairwise(self._generation_starts.tolist()):
            children = slice(start - self.founders, stop - self.founders)
            of_parents = alleles.take(self.parents[:, children], axis=2)
            first = of_parents[:, 0]
            second = of_parents[:, 1]
            alleles[..., start:stop] = first ^ (takes_second[..., children] & (first ^ second))
        return alleles[..., self.founders :]

    def _inherited_copies(self, contig: int, positions: Ints) -> Flags:
        """Flag [variant, parent, sample] where the sample has that parent's second copy."""
        switches = np.zeros((len(positions), self.parents.size), np.bool_)
        stream = RandomStream(self._seed, Purpose.CROSSOVERS, contig)
        switches[0] = stream.uniform(self.parents.size) < 0.5
        places, meioses = self._draw_crossovers(stream, int(positions[-1]))
        np.logical_xor.at(switches, (positions.searchsorted(places), meioses), True)
        # Row by row is several times as fast as `accumulate` along this axis.
        for earlier, later in pairwise(switches):
            later ^= earlier
        return switches.reshape(len(positions), *self.parents.shape)

    def _draw_crossovers(self, stream: RandomStream, end: int) -> tuple[Floats, Ints]:
        """Draw the position and the meiosis of each crossover on a contig, up to `end`.

        The crossovers of all meioses together are one Poisson process along the contig.
        """
        count = self.parents.size
        places = np.zeros(1)
        meioses = np.empty(0, np.int64)
        while places[-1] <= end:
            gaps = -np.log1p(-stream.uniform(count)) * _BASES_PER_MORGAN / count
            places = np.r_[places, places[-1] + gaps.cumsum()]
            meioses = np.r_[meioses, stream.below(np.full(count, count))]
        is_within = places[1:] <= end
        return places[1:][is_within], meioses[is_within]
