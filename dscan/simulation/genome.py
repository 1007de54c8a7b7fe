"""Where a study's variants lie, what they are called, and which of them affect the trait."""

import numpy as np

from dscan.arrays import Ints, pack
from dscan.genotypes.calls import VariantBatch
from dscan.options import SimulationOptions
from dscan.simulation.haplotypes import MISSING, Alleles

_SPACING = 1000
# Families need chromosomes that are long enough to recombine, however few the variants are.
_FAMILY_CONTIG_LENGTH = 100_000_000
_MAX_POLYGENES = 1000


class Genome:
    """The contigs of a simulated study, and the indexes of its causal variants."""

    def __init__(self, options: SimulationOptions) -> None:
        assert options.contigs
        total = options.variants
        self.contigs = [str(number) for number in range(1, options.contigs + 1)]
        self._contig_starts = np.arange(options.contigs) * total // options.contigs
        self._spacing = _SPACING
        if options.families:
            self._spacing = max(1, _FAMILY_CONTIG_LENGTH * options.contigs // total)

        # The middle third stays free, which puts every pair far beyond an LD width.
        step = max(1, total // 3 // max(1, options.planted_pairs))
        self.planted = [(step * n, total - 1 - step * n) for n in range(options.planted_pairs)]
        first, last = self.planted[-1] if self.planted else (-1, total)
        loci = _spread(range(first + 1, last), options.single_loci)
        self.large_loci = loci[: options.large_loci]
        self.population_locus = loci[-1] if options.population_effect else None

        self.causal_ids = {index: f"large{n}" for n, index in enumerate(self.large_loci, 1)}
        """The ID of each variant that is drawn apart from the null ones, by its index."""
        if self.population_locus is not None:
            self.causal_ids[self.population_locus] = "by_population"
        for number, pair in enumerate(self.planted):
            for side, index in zip("ab", pair, strict=True):
                self.causal_ids[index] = f"planted_{side}{number + 1 if number else ''}"
        polygenes = _spread(range(total), min(total, _MAX_POLYGENES))
        self.polygenes = [index for index in polygenes if index not in self.causal_ids]
        """The null variants that make up any polygenic share of the trait."""

    def offsets(self, indexes: Ints) -> Ints:
        """Return each variant's offset within its contig."""
        return indexes - self._contig_starts[self._contig_codes(indexes)]

    def locate(self, indexes: Ints) -> tuple[Ints, Ints]:
        """Return each variant's contig, numbered from 0, and its position."""
        return self._contig_codes(indexes), self._spacing * (self.offsets(indexes) + 1)

    def labelled(self, start: int, alleles: Alleles) -> VariantBatch:
        """Convert the alleles of the variants from index `start` to a batch with labels."""
        indexes = np.arange(start, start + len(alleles))
        codes, positions = self.locate(indexes)
        first = alleles[:, 0]
        second = alleles[:, 1]
        het = pack(first != second)
        return VariantBatch(
            contig=[self.contigs[code] for code in codes.tolist()],
            position=positions,
            id=[self.causal_ids.get(index, f"snp{index}") for index in indexes.tolist()],
            ref=["A"] * len(alleles),
            alt=["G"] * len(alleles),
            planes={
                "het": het,
                "hom_alt": pack(first + second == 2),
                "missing": pack(first == MISSING),
                "phased": het,
                "alt_first": pack(first > second),
            },
        )

    def _contig_codes(self, indexes: Ints) -> Ints:
        """Return each variant's contig, numbered from 0."""
        return np.searchsorted(self._contig_starts, indexes, side="right") - 1


def _spread(indexes: range, count: int) -> list[int]:
    """Cut `indexes` into `count` equal runs, and return the middle of each."""
    return [indexes[(2 * n + 1) * len(indexes) // (2 * count)] for n in range(count)]
