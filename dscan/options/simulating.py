"""What a simulated study is like."""

from dataclasses import asdict
from typing import Any

from dscan.messages.errors import InputError
from dscan.options.declare import FLAG, SEED, Kind, Options, choice, number, option, whole
from dscan.options.limits import MAX_POPULATIONS, MAX_VARIANTS

HERITABILITIES = {1: 0.03, 2: 0.02, 3: 0.02, 4: 0.02}


def _up_to(kind: Kind, high: float, expected: str) -> Kind:
    def normalise(value: object) -> object:
        normal = kind.normalise(value)
        return normal if normal is not None and normal <= high else None

    return kind._replace(expected=expected, normalise=normalise)


_MODEL = _up_to(whole(1), len(HERITABILITIES), "1, 2, 3 or 4")._replace(metavar="1|2|3|4")
# In a PLINK fileset, contig 23 would be X, which an epistasis scan leaves out.
_CONTIGS = _up_to(whole(1), 22, "a whole number from 1 to 22")


class SimulationOptions(Options):
    model: int | None = option(
        None,
        _MODEL,
        "How a planted pair acts: 1 multiplicative, 2 and 3 epistatic, 4 exclusive or. By "
        "default 4, and 1 for a quantity.",
    )
    cases: int = option(800, whole(1), "The number of cases.")
    controls: int = option(800, whole(1), "The number of controls.")
    quantitative: bool = option(False, FLAG, "Give the samples a quantity in place of case status.")
    samples: int | None = option(
        None, whole(2), "Their number, with --quantitative. By default 1600."
    )
    variants: int = option(
        1000, whole(1, MAX_VARIANTS), "The number of variants, the planted ones included."
    )
    maf: float = option(
        0.4, number(1e-6, 0.5), "The planted variants' minor allele frequency in the population."
    )
    heritability: float | None = option(
        None,
        number(0, 1),
        "Of each planted pair. By default 0.05 for a quantity, 0.03 for model 1, and else 0.02.",
    )
    prevalence: float = option(
        0.1, number(1e-6, 0.99), "The share of the population that has the disease."
    )
    missing_rate: float = option(0.0, number(0, 1), "The chance that a call is missing.")
    seed: int = option(0, SEED, "The same seed and options give the same study.")
    planted_pairs: int = option(
        1, whole(0), "The number of interacting pairs. The first is the first and last variant."
    )
    contigs: int = option(1, _CONTIGS, "The number of contigs that share the variants.")
    ld_block: int = option(
        1, whole(1), "Put each run of this many null variants in LD that fades along the run."
    )
    ld_model: str = option(
        "chain",
        choice("chain", "genealogy"),
        "chain: LD that fades within each run. genealogy: haplotypes from trees, between "
        "hotspots that are --ld-block variants apart on average.",
    )
    populations: int = option(
        1, whole(1, MAX_POPULATIONS), "The number of populations that the samples are from."
    )
    fst: float = option(0.1, number(0, 0.5), "How much the populations' allele frequencies differ.")
    population_shift: float = option(
        0.5,
        number(0, 10),
        "By how much each population's trait exceeds the last one's: in standard deviations, or "
        "in log odds.",
    )

    def recorded(self) -> dict[str, Any]:
        """Those that bear on the study."""
        unused: tuple[str, ...] = (
            ("cases", "controls", "prevalence")
            if self.quantitative
            else ("quantitative", "samples")
        )
        unused += ("populations", "fst", "population_shift") * (self.populations == 1)
        unused += ("ld_model",) * (self.ld_model == "chain")
        return {name: value for name, value in asdict(self).items() if name not in unused}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ld_model == "genealogy" and self.populations > 1:
            raise InputError(
                "--ld-model genealogy is of one population. Leave out it or --populations."
            )
        if self.samples and not self.quantitative:
            raise InputError(
                "--samples is for a quantity. Give --quantitative, or --cases and --controls."
            )
        self._settle(
            model=1 if self.quantitative else 4,
            samples=self.cases + self.controls if self.quantitative else None,
        )
        self._settle(heritability=0.05 if self.quantitative else HERITABILITIES[self.model or 0])
        if self.quantitative and self.planted_pairs * (self.heritability or 0) >= 1:
            raise InputError(
                "The planted pairs would explain all of the trait. Lower --heritability."
            )
        for flag, needed in (
            ("--planted-pairs", 2 * self.planted_pairs),
            ("--contigs", self.contigs),
        ):
            if needed > self.variants:
                raise InputError(f"Give --variants {needed} or more, or lower {flag}.")
