"""Draws a study's trait and alleles, a batch of variants at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Array, Flags, Floats, Ints, pack
from dscan.genotypes.calls import Variants
from dscan.genotypes.formats.reading import batch_rows, check_sample_count
from dscan.messages.display import counted
from dscan.messages.progress import Progress, Reporter, ignore
from dscan.options import SimulationOptions
from dscan.simulation.genealogy import Genealogy
from dscan.simulation.models import on_a_quantity, solve
from dscan.version import __version__

Alleles = NDArray[np.int8]
"""[variant, copy, sample]: 0 for REF, 1 for ALT, and MISSING in both copies of a missing call."""

MISSING = -1
_SPACING = 1000
_NULL_MAF = (0.05, 0.5)
# Within an LD block, the chance that a haplotype keeps its allele of the variant before.
_KEPT = 0.9
_STATUS, _FREQUENCIES, _FRESH, _LINKS, _GAPS, _PAIRS, _POPULATIONS, _DRIFT = range(8)


class _Stream:
    """Random numbers for one purpose, so that no option or batch size shifts those of another.

    They are PCG64's raw words, since NumPy may change what a Generator's methods make of those.
    """

    def __init__(self, seed: int, *purpose: int) -> None:
        self._words = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=purpose))

    def uniform(self, count: int) -> Floats:
        return (self._words.random_raw(count) >> np.uint64(11)) * 2.0**-53

    def normal(self, count: int) -> Floats:
        """By Box and Muller's method."""
        radius, angle = self.uniform(2 * count).reshape(count, 2).T
        values: Floats = np.sqrt(-2 * np.log1p(-radius)) * np.cos(2 * np.pi * angle)
        return values

    def integers(self, rows: int, columns: int, dtype: str) -> Array:
        """Uniform on all values of `dtype`. Each row starts on a new word."""
        width = -(-columns * np.dtype(dtype).itemsize // 8)
        return self._words.random_raw((rows, width)).view(dtype)[:, :columns]

    def haplotypes(self, chance: Floats, populations: Ints) -> Flags:
        """[variant, copy, sample] flags, from 16 bits each: drawing is most of the work.

        `chance` is [variant, population], and `populations` has each sample's.
        """
        limits = (chance * 2**16).astype(np.uint16)
        limits = limits[:, populations] if chance.shape[1] > 1 else limits
        drawn = self.integers(len(chance), 2 * len(populations), "<u2")
        flags: Flags = drawn.reshape(len(chance), 2, -1) < limits[:, None]
        return flags


class Generator:
    """Making one checks the options against the model, and draws only the trait."""

    def __init__(self, options: SimulationOptions) -> None:
        self.options, count = options, options.samples or options.cases + options.controls
        check_sample_count("The study", count)
        assert options.heritability is not None
        assert options.model
        self._effect, self._cells = (
            None,
            on_a_quantity(options.model, options.maf, options.heritability),
        )
        if options.planted_pairs and not options.quantitative:
            self._effect = solve(
                options.model, options.maf, options.heritability, options.prevalence
            )
        order = np.argsort(_Stream(options.seed, _STATUS).uniform(count), kind="stable")
        self.is_case: Flags = order < options.cases
        self.samples = [f"S{number}" for number in range(1, count + 1)]
        self.contigs = [str(number) for number in range(1, options.contigs + 1)]
        self._starts = np.arange(options.contigs) * options.variants // options.contigs
        # The middle third stays free, which puts every pair far beyond an LD width.
        step = max(1, options.variants // 3 // max(1, options.planted_pairs))
        self.planted = [
            (step * n, options.variants - 1 - step * n) for n in range(options.planted_pairs)
        ]
        self._sides = {
            index: (number, side)
            for number, pair in enumerate(self.planted)
            for side, index in enumerate(pair)
        }
        self.populations = self._draw_populations()
        self.quantity = self._draw_quantity() if options.quantitative else None

    def _draw_populations(self) -> Ints:
        options = self.options
        tilt = (self.is_case - 0.5) * options.population_shift * (not options.quantitative)
        shares = np.exp(tilt[:, None] * np.arange(options.populations)).cumsum(axis=1)
        chance = _Stream(options.seed, _POPULATIONS).uniform(len(tilt))
        populations: Ints = (shares <= (chance * shares[:, -1])[:, None]).sum(axis=1)
        return populations

    def _draw_quantity(self) -> Floats:
        options, (_, effects) = self.options, self._cells
        left = 1 - options.planted_pairs * (options.heritability or 0)
        quantity: Floats = left**0.5 * _Stream(options.seed, _STATUS).normal(len(self.samples))
        for number in range(options.planted_pairs):
            a, b = self._pair(number).sum(axis=1)
            quantity += effects[3 * a + b]
        return quantity + options.population_shift * self.populations

    @property
    def phenotypes(self) -> list[str]:
        if self.quantity is not None:
            return [f"{value:.6f}" for value in self.quantity.tolist()]
        return ["2" if is_case else "1" for is_case in self.is_case.tolist()]

    def record(self) -> dict[str, Any]:
        """All that is known of the study, as JSON holds it."""
        options, effect = self.options, self._effect
        description = "no pair"
        if options.planted_pairs:
            size = (
                f"alpha {effect.alpha:.4g}, theta {effect.theta:.4g}"
                if effect
                else f"heritability {options.heritability:g}"
            )
            description = (
                f"planted_a x planted_b (variants 0 and {options.variants - 1:,})"
                + f" and {counted(options.planted_pairs - 1, 'more pair')}"
                * (options.planted_pairs > 1)
                + f": model {options.model}, {size}"
            )
        return {
            "dscan_version": __version__,
            "options": options.recorded(),
            "planted": [list(pair) for pair in self.planted],
            "alpha": effect.alpha if effect else None,
            "theta": effect.theta if effect else None,
            "description": description,
        }

    def variants(self, report: Reporter = ignore) -> Iterator[Variants]:
        for start, alleles in self.alleles():
            yield self.labelled(start, alleles)
            report(
                Progress(stage="simulate", done=start + len(alleles), total=self.options.variants)
            )

    def alleles(self) -> Iterator[tuple[int, Alleles]]:
        """Each batch, with the index of its first variant."""
        gaps, limit = _Stream(self.options.seed, _GAPS), round(self.options.missing_rate * 2**32)
        for start, alleles in self._null_alleles():
            for index in self._sides.keys() & range(start, start + len(alleles)):
                number, side = self._sides[index]
                alleles[index - start] = self._pair(number)[side]
            if limit:
                missing = gaps.integers(len(alleles), len(self.samples), "<u4") < limit
                np.copyto(alleles, MISSING, where=missing[:, None])
            yield start, alleles

    def labelled(self, start: int, alleles: Alleles) -> Variants:
        indexes = range(start, start + len(alleles))
        codes, ranks = self._places(indexes)
        first, second = alleles[:, 0], alleles[:, 1]
        het = pack(first != second)
        return Variants(
            contig=[self.contigs[code] for code in codes.tolist()],
            position=_SPACING * (ranks + 1),
            id=[self._id(index) for index in indexes],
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
        options, samples = self.options, len(self.samples)
        frequencies, fresh, links, drift = (
            _Stream(options.seed, purpose) for purpose in (_FREQUENCIES, _FRESH, _LINKS, _DRIFT)
        )
        (low, high), step = _NULL_MAF, batch_rows(2 * samples)
        before = np.zeros((2, samples), np.bool_)
        if options.ld_model == "genealogy":
            genealogy = Genealogy(fresh.uniform, 2 * samples, options.ld_block)
            for start in range(0, options.variants, step):
                ranks = self._places(range(start, min(start + step, options.variants)))[1]
                yield (
                    start,
                    np.array([genealogy.next(not rank) for rank in ranks], np.int8).reshape(
                        -1, 2, samples
                    ),
                )
            return
        for start in range(0, options.variants, step):
            count = min(step, options.variants - start)
            chance = low + (high - low) * frequencies.uniform(count)[:, None]
            if options.populations > 1:
                apart = drift.normal(count * options.populations).reshape(count, -1)
                chance = (chance + apart * np.sqrt(options.fst * chance * (1 - chance))).clip(
                    0.01, 0.99
                )
            alleles = fresh.haplotypes(chance, self.populations)
            if options.ld_block > 1:
                kept = links.haplotypes(np.full((count, 1), _KEPT), self.populations)
                for row, rank in enumerate(self._places(range(start, start + count))[1].tolist()):
                    if rank % options.ld_block:
                        alleles[row] ^= kept[row] & (alleles[row] ^ before)
                    before[:] = alleles[row]
            yield start, alleles.view(np.int8)

    def _pair(self, number: int) -> Alleles:
        """Drawn again for each of its two variants, so that nothing is held in between."""
        stream, samples = _Stream(self.options.seed, _PAIRS, number), len(self.samples)
        chance, cells = stream.uniform(samples), np.empty(samples, np.int8)
        effect = self._effect
        of_each: Any = (effect.cases, effect.controls) if effect else (self._cells[0],) * 2
        for members, shares in zip((self.is_case, ~self.is_case), of_each, strict=True):
            cells[members] = np.searchsorted(np.cumsum(shares[:-1]), chance[members], side="right")
        genotypes = np.stack(np.divmod(cells, 3))
        first = (genotypes + (stream.integers(2, samples, "u1") < 128)) // 2
        return np.stack([first, genotypes - first], axis=1)

    def _places(self, indexes: range) -> tuple[Ints, Ints]:
        """Each variant's contig, and its rank there."""
        rows = np.arange(indexes.start, indexes.stop)
        codes = np.searchsorted(self._starts, rows, side="right") - 1
        return codes, rows - self._starts[codes]

    def _id(self, index: int) -> str:
        if index not in self._sides:
            return f"snp{index}"
        number, side = self._sides[index]
        return f"planted_{'ab'[side]}{number + 1 if number else ''}"
