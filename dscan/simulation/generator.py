"""Draws a study's trait and alleles, a batch of variants at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Array, Flags, Floats, Ints, pack
from dscan.genotypes.calls import VariantBatch
from dscan.genotypes.formats.reading import batch_rows, check_sample_count
from dscan.messages.display import counted
from dscan.messages.progress import Progress, Reporter, ignore
from dscan.options import SimulationOptions
from dscan.simulation.genealogy import Genealogy
from dscan.simulation.models import quantitative_effects, solve_disease_model
from dscan.version import __version__

Alleles = NDArray[np.int8]
"""[variant, copy, sample]: 0 for REF, 1 for ALT, and MISSING in both copies of a missing call."""

MISSING = -1
_SPACING = 1000
_NULL_MAF = (0.05, 0.5)
# Within an LD block, the chance that a haplotype keeps its allele of the variant before.
_KEEPS_ALLELE = 0.9
# The purposes of the random streams. Their numbers decide what a seed gives.
_STATUS, _FREQUENCIES, _FRESH, _LINKS, _GAPS, _PAIRS, _POPULATIONS, _DRIFT = range(8)


class _RandomStream:
    """Random numbers for one purpose, so that no option or batch size shifts those of another.

    They are PCG64's raw words, since NumPy may change what its distributions make of those.
    """

    def __init__(self, seed: int, *purpose: int) -> None:
        self._words = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=purpose))

    def uniform(self, count: int) -> Floats:
        """Draw `count` numbers that are uniform from 0 to 1."""
        return (self._words.random_raw(count) >> np.uint64(11)) * 2.0**-53

    def normal(self, count: int) -> Floats:
        """Draw `count` standard normal numbers, by Box and Muller's method."""
        radius, angle = self.uniform(2 * count).reshape(count, 2).T
        values: Floats = np.sqrt(-2 * np.log1p(-radius)) * np.cos(2 * np.pi * angle)
        return values

    def integers(self, rows: int, columns: int, dtype: str) -> Array:
        """Draw [row, column] integers that are uniform on all values of `dtype`.

        Each row starts on a new word.
        """
        width = -(-columns * np.dtype(dtype).itemsize // 8)
        return self._words.random_raw((rows, width)).view(dtype)[:, :columns]

    def haplotypes(self, chance: Floats, populations: Ints) -> Flags:
        """Draw [variant, copy, sample] flags, each true with its [variant, population] `chance`.

        `populations` has each sample's. A flag takes 16 bits, since drawing is most of the work.
        """
        limits = (chance * 2**16).astype(np.uint16)
        limits = limits[:, populations] if chance.shape[1] > 1 else limits
        drawn = self.integers(len(chance), 2 * len(populations), "<u2")
        flags: Flags = drawn.reshape(len(chance), 2, -1) < limits[:, None]
        return flags


class StudyGenerator:
    """Draws a simulated study. Creating it checks the model, and draws only the phenotype."""

    def __init__(self, options: SimulationOptions) -> None:
        self.options = options
        count = options.samples or options.cases + options.controls
        check_sample_count("The study", count)
        assert options.heritability is not None
        assert options.model
        self._cell_shares, self._cell_effects = quantitative_effects(
            options.model, options.maf, options.heritability
        )
        self._effect = None
        if options.planted_pairs and not options.quantitative:
            self._effect = solve_disease_model(
                options.model, options.maf, options.heritability, options.prevalence
            )
        order = np.argsort(_RandomStream(options.seed, _STATUS).uniform(count), kind="stable")
        self.is_case: Flags = order < options.cases
        self.samples = [f"S{number}" for number in range(1, count + 1)]
        self.contigs = [str(number) for number in range(1, options.contigs + 1)]
        self._contig_starts = np.arange(options.contigs) * options.variants // options.contigs
        # The middle third stays free, which puts every pair far beyond an LD width.
        step = max(1, options.variants // 3 // max(1, options.planted_pairs))
        self.planted = [
            (step * n, options.variants - 1 - step * n) for n in range(options.planted_pairs)
        ]
        self._pair_and_side = {
            index: (number, side)
            for number, pair in enumerate(self.planted)
            for side, index in enumerate(pair)
        }
        self.populations = self._draw_populations()
        self.quantity = self._draw_quantity() if options.quantitative else None

    def _draw_populations(self) -> Ints:
        """Assign each sample to a population. With a shift, cases favour the later ones."""
        options = self.options
        shift = 0.0 if options.quantitative else options.population_shift
        tilt = (self.is_case - 0.5) * shift
        shares = np.exp(tilt[:, None] * np.arange(options.populations)).cumsum(axis=1)
        chance = _RandomStream(options.seed, _POPULATIONS).uniform(len(tilt))
        populations: Ints = (shares <= (chance * shares[:, -1])[:, None]).sum(axis=1)
        return populations

    def _draw_quantity(self) -> Floats:
        """Draw the quantitative trait: normal noise, plus the pairs' and populations' effects."""
        options = self.options
        noise_variance = 1 - options.planted_pairs * (options.heritability or 0)
        noise = _RandomStream(options.seed, _STATUS).normal(len(self.samples))
        quantity: Floats = noise_variance**0.5 * noise
        for number in range(options.planted_pairs):
            a, b = self._draw_pair(number).sum(axis=1)
            quantity += self._cell_effects[3 * a + b]
        return quantity + options.population_shift * self.populations

    @property
    def phenotypes(self) -> list[str]:
        """Return each sample's phenotype, as a .fam writes it."""
        if self.quantity is not None:
            return [f"{value:.6f}" for value in self.quantity.tolist()]
        return ["2" if is_case else "1" for is_case in self.is_case.tolist()]

    def record(self) -> dict[str, Any]:
        """Return the study's options, planted pairs and effect sizes, ready for JSON."""
        effect = self._effect
        return {
            "dscan_version": __version__,
            "options": self.options.recorded(),
            "planted": [list(pair) for pair in self.planted],
            "alpha": effect.alpha if effect else None,
            "theta": effect.theta if effect else None,
            "description": self._describe_pairs(),
        }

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
            yield self.labelled(start, alleles)
            done = start + len(alleles)
            report(Progress(stage="simulate", done=done, total=self.options.variants))

    def alleles(self) -> Iterator[tuple[int, Alleles]]:
        """Yield each batch's first index and alleles, with the planted pairs and missing calls."""
        gaps = _RandomStream(self.options.seed, _GAPS)
        limit = round(self.options.missing_rate * 2**32)
        for start, alleles in self._null_alleles():
            for index in self._pair_and_side.keys() & range(start, start + len(alleles)):
                number, side = self._pair_and_side[index]
                alleles[index - start] = self._draw_pair(number)[side]
            if limit:
                missing = gaps.integers(len(alleles), len(self.samples), "<u4") < limit
                np.copyto(alleles, MISSING, where=missing[:, None])
            yield start, alleles

    def labelled(self, start: int, alleles: Alleles) -> VariantBatch:
        """Convert the alleles of the variants from index `start` to a batch with labels."""
        indexes = range(start, start + len(alleles))
        codes, offsets = self._locate(indexes)
        first = alleles[:, 0]
        second = alleles[:, 1]
        het = pack(first != second)
        return VariantBatch(
            contig=[self.contigs[code] for code in codes.tolist()],
            position=_SPACING * (offsets + 1),
            id=[self._variant_id(index) for index in indexes],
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

    def _null_alleles(self) -> Iterator[tuple[int, Alleles]]:
        """Yield each batch's first index and alleles, before any pair is planted."""
        step = batch_rows(2 * len(self.samples))
        total = self.options.variants
        batches = (range(start, min(start + step, total)) for start in range(0, total, step))
        if self.options.ld_model == "genealogy":
            return self._draw_from_genealogy(batches)
        return self._draw_in_blocks(batches)

    def _draw_from_genealogy(self, batches: Iterator[range]) -> Iterator[tuple[int, Alleles]]:
        """Yield each batch's first index and null alleles, with LD from a `Genealogy`."""
        samples = len(self.samples)
        stream = _RandomStream(self.options.seed, _FRESH)
        genealogy = Genealogy(stream.uniform, 2 * samples, self.options.ld_block)
        for indexes in batches:
            _, offsets = self._locate(indexes)
            carriers = [genealogy.draw_variant(starts_contig=offset == 0) for offset in offsets]
            yield indexes.start, np.array(carriers, np.int8).reshape(-1, 2, samples)

    def _draw_in_blocks(self, batches: Iterator[range]) -> Iterator[tuple[int, Alleles]]:
        """Yield each batch's first index and its alleles before any planting, by --ld-block."""
        options = self.options
        frequencies, fresh, links, drift = (
            _RandomStream(options.seed, purpose)
            for purpose in (_FREQUENCIES, _FRESH, _LINKS, _DRIFT)
        )
        low, high = _NULL_MAF
        previous = np.zeros((2, len(self.samples)), np.bool_)
        for indexes in batches:
            count = len(indexes)
            frequency = low + (high - low) * frequencies.uniform(count)[:, None]
            if options.populations > 1:
                deviates = drift.normal(count * options.populations).reshape(count, -1)
                spread = np.sqrt(options.fst * frequency * (1 - frequency))
                frequency = (frequency + deviates * spread).clip(0.01, 0.99)
            alleles = fresh.haplotypes(frequency, self.populations)
            if options.ld_block > 1:
                kept = links.haplotypes(np.full((count, 1), _KEEPS_ALLELE), self.populations)
                _, offsets = self._locate(indexes)
                for in_batch, in_contig in enumerate(offsets.tolist()):
                    if in_contig % options.ld_block:
                        # Where `kept`, take the previous variant's allele.
                        alleles[in_batch] ^= kept[in_batch] & (alleles[in_batch] ^ previous)
                    previous[:] = alleles[in_batch]
            yield indexes.start, alleles.view(np.int8)

    def _draw_pair(self, number: int) -> Alleles:
        """Draw the alleles of both variants of the planted pair with this number.

        Every call gives the same alleles, so that nothing is held between the two variants.
        """
        stream = _RandomStream(self.options.seed, _PAIRS, number)
        samples = len(self.samples)
        draws = stream.uniform(samples)
        cells = np.empty(samples, np.int8)
        shares_by_group: Any = self._cell_shares, self._cell_shares
        if self._effect:
            shares_by_group = self._effect.cases, self._effect.controls
        for members, shares in zip((self.is_case, ~self.is_case), shares_by_group, strict=True):
            cells[members] = np.searchsorted(np.cumsum(shares[:-1]), draws[members], side="right")
        genotypes = np.stack(np.divmod(cells, 3))
        first = (genotypes + (stream.integers(2, samples, "u1") < 128)) // 2
        return np.stack([first, genotypes - first], axis=1)

    def _locate(self, indexes: range) -> tuple[Ints, Ints]:
        """Return each variant's contig, numbered from 0, and its offset within that contig."""
        numbers = np.arange(indexes.start, indexes.stop)
        codes = np.searchsorted(self._contig_starts, numbers, side="right") - 1
        return codes, numbers - self._contig_starts[codes]

    def _variant_id(self, index: int) -> str:
        """Return a variant's ID, such as snp7 or planted_a."""
        if index not in self._pair_and_side:
            return f"snp{index}"
        number, side = self._pair_and_side[index]
        return f"planted_{'ab'[side]}{number + 1 if number else ''}"
