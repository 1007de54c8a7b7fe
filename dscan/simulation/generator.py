"""Draws a study's trait and alleles, a batch of variants at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dscan.arrays import Array, Flags, Floats, Ints
from dscan.genotypes.calls import VariantBatch
from dscan.genotypes.formats.reading import batch_rows, check_sample_count
from dscan.messages.display import counted
from dscan.messages.progress import Progress, Reporter, ignore
from dscan.options import SimulationOptions
from dscan.simulation.genome import Genome
from dscan.simulation.haplotypes import MISSING, Alleles, null_alleles
from dscan.simulation.models import DiseaseEffect, cell_shares, solve_disease_model
from dscan.simulation.pedigree import Pedigree
from dscan.simulation.streams import Purpose, RandomStream
from dscan.simulation.traits import draw_quantity, highest
from dscan.version import __version__


class StudyGenerator:
    """Draws a simulated study. Creating it checks the model, and draws only the phenotype.

    Alleles are drawn for the founders, and then dropped through any pedigree. Without families,
    the founders are the samples themselves.
    """

    def __init__(self, options: SimulationOptions) -> None:
        self.options = options
        count = options.sample_count
        check_sample_count("The study", count + options.families * options.founders)
        self.samples = [f"S{number}" for number in range(1, count + 1)]
        self.genome = Genome(options)
        self.planted = self.genome.planted
        self._pair_and_side = {
            index: (number, side)
            for number, pair in enumerate(self.planted)
            for side, index in enumerate(pair)
        }
        self.pedigree = Pedigree(options) if options.families else None
        self._effect: DiseaseEffect | None = None
        self.quantity: Floats | None = None
        if options.draws_status_first:
            self._draw_status_first()
        else:
            self._draw_genotypes_first()

    def _draw_status_first(self) -> None:
        """Choose the cases at random. The populations and planted pairs then depend on status."""
        options = self.options
        order = RandomStream(options.seed, Purpose.TRAIT).permutation(len(self.samples))
        self.is_case: Flags = order < options.cases
        self._set_populations((self.is_case - 0.5) * options.population_shift)
        if options.planted_pairs:
            assert options.heritability is not None
            assert options.model
            self._effect = solve_disease_model(
                options.model, options.maf, options.heritability, options.prevalence
            )

    def _draw_genotypes_first(self) -> None:
        """Draw a quantity from the causal variants. The cases are those in whom it is highest."""
        self._set_populations(np.zeros(len(self.samples)))
        dosages = {
            index: self._dosages(np.array([index]), self._draw_causal(index)[None])[0]
            for index in self.genome.causal_ids
        }
        sibships = self.pedigree.sibships if self.pedigree else None
        quantity = draw_quantity(
            self.options, self.genome, dosages, self._polygenes(), self.populations, sibships
        )
        self.is_case = highest(quantity, self.options.cases)
        if self.options.quantitative:
            self.quantity = quantity

    def _set_populations(self, tilt: Floats) -> None:
        """Assign populations to families in turn, or at random with each sample's log odds."""
        options = self.options
        if self.pedigree:
            of_everyone = self.pedigree.family % options.populations
            self._founder_populations, self.populations = np.split(
                of_everyone, [self.pedigree.founders]
            )
            return
        shares = np.exp(tilt[:, None] * np.arange(options.populations)).cumsum(axis=1)
        chance = RandomStream(options.seed, Purpose.POPULATIONS).uniform(len(tilt))
        self.populations = (shares <= (chance * shares[:, -1])[:, None]).sum(axis=1)
        self._founder_populations = self.populations

    @property
    def phenotypes(self) -> list[str]:
        """Return each sample's phenotype, as a .fam writes it."""
        if self.quantity is not None:
            return [f"{value:.6f}" for value in self.quantity.tolist()]
        return ["2" if is_case else "1" for is_case in self.is_case.tolist()]

    def record(self) -> dict[str, Any]:
        """Return the study's options, causal variants and effect sizes, ready for JSON."""
        effect = self._effect
        record: dict[str, Any] = {
            "dscan_version": __version__,
            "options": self.options.recorded(),
            "planted": [list(pair) for pair in self.planted],
            "alpha": effect.alpha if effect else None,
            "theta": effect.theta if effect else None,
            "description": self._describe_pairs(),
        }
        if self.genome.large_loci:
            record["large_loci"] = self.genome.large_loci
        if self.genome.population_locus is not None:
            record["population_locus"] = self.genome.population_locus
        return record

    def _describe_pairs(self) -> str:
        """Describe the planted pairs and their model in one line."""
        options = self.options
        if not options.planted_pairs:
            return "no pair"
        pairs = f"planted_a x planted_b (variants 0 and {options.variants - 1:,})"
        if options.planted_pairs > 1:
            pairs += f" and {counted(options.planted_pairs - 1, 'more pair')}"
        size = f"heritability {options.heritability:g}"
        if self._effect:
            size = f"alpha {self._effect.alpha:.4g}, theta {self._effect.theta:.4g}"
        return f"{pairs}: model {options.model}, {size}"

    def variants(self, report: Reporter = ignore) -> Iterator[VariantBatch]:
        """Yield the study's variants in batches, and report the progress."""
        for start, alleles in self.alleles():
            yield self.genome.labelled(start, alleles)
            done = start + len(alleles)
            report(Progress(stage="simulate", done=done, total=self.options.variants))

    def alleles(self) -> Iterator[tuple[int, Alleles]]:
        """Yield each batch's first index and alleles, with causal variants and missing calls."""
        gaps = RandomStream(self.options.seed, Purpose.GAPS)
        limit = round(self.options.missing_rate * 2**32)
        for indexes, founders in self._null_founders():
            start = int(indexes[0])
            for index in self.genome.causal_ids.keys() & indexes.tolist():
                founders[index - start] = self._draw_causal(index)
            alleles = self._inherit(indexes, founders)
            if limit:
                missing = gaps.integers(len(alleles), len(self.samples), "<u4") < limit
                np.copyto(alleles, MISSING, where=missing[:, None])
            yield start, alleles

    def _polygenes(self) -> Iterator[Array]:
        """Yield the samples' ALT counts at each variant with a small effect."""
        for indexes, founders in self._null_founders():
            chosen = np.isin(indexes, self.genome.polygenes)
            if chosen.any():
                yield from self._dosages(indexes[chosen], founders[chosen])

    def _batches(self) -> Iterator[Ints]:
        """Yield the indexes of each batch of variants."""
        step = batch_rows(2 * max(len(self.samples), len(self._founder_populations)))
        total = self.options.variants
        return (np.arange(start, min(start + step, total)) for start in range(0, total, step))

    def _null_founders(self) -> Iterator[tuple[Ints, Alleles]]:
        """Yield each batch's indexes and the founders' alleles, before any are made causal."""
        offsets = map(self.genome.offsets, self._batches())
        alleles = null_alleles(self.options, self._founder_populations, offsets)
        return zip(self._batches(), alleles, strict=True)

    def _inherit(self, indexes: Ints, founders: Alleles) -> Alleles:
        """Return the samples' alleles at these variants, given the founders'."""
        if self.pedigree is None:
            return founders
        return self.pedigree.drop(founders, *self.genome.locate(indexes))

    def _dosages(self, indexes: Ints, founders: Alleles) -> Array:
        """Return the samples' ALT counts at these variants, given the founders' alleles."""
        dosages: Array = self._inherit(indexes, founders).sum(axis=1, dtype=np.int8)
        return dosages

    def _draw_causal(self, index: int) -> Alleles:
        """Draw the founders' [copy, founder] alleles of a causal variant.

        Every call gives the same alleles, so that nothing is held between the passes.
        """
        if index in self._pair_and_side and self.pedigree is None:
            number, side = self._pair_and_side[index]
            alleles: Alleles = self._draw_pair(number)[side]
            return alleles
        # The number of carriers is fixed, since among few founders chance could leave none.
        haplotypes = 2 * len(self._founder_populations)
        order = RandomStream(self.options.seed, Purpose.CARRIERS, index).permutation(haplotypes)
        carriers = max(1, round(self.options.maf * haplotypes))
        return (order < carriers).astype(np.int8).reshape(2, -1)

    def _draw_pair(self, number: int) -> Alleles:
        """Draw the alleles of both variants of a planted pair, in unrelated samples."""
        options = self.options
        stream = RandomStream(options.seed, Purpose.PAIRS, number)
        draws = stream.uniform(len(self.samples))

        def draw_cells(shares: Floats | tuple[float, ...]) -> Ints:
            """Give each sample one of the nine joint genotypes, which have these shares."""
            return np.searchsorted(np.cumsum(shares[:-1]), draws, side="right")

        if effect := self._effect:
            cells = np.where(self.is_case, draw_cells(effect.cases), draw_cells(effect.controls))
        else:
            cells = draw_cells(cell_shares(options.maf))
        genotypes = np.stack(np.divmod(cells.astype(np.int8), 3))
        first = (genotypes + (stream.integers(2, len(draws), "u1") < 128)) // 2
        return np.stack([first, genotypes - first], axis=1)
