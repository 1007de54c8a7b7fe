"""The options of `dscan simulate`."""

from dataclasses import asdict
from typing import Any

from dscan.messages.errors import InputError
from dscan.options.declare import (
    Options,
    option,
)
from dscan.options.kinds import (
    FLAG,
    SEED,
    Kind,
    choice,
    number,
    whole_number,
)
from dscan.options.limits import MAX_POPULATIONS, MAX_VARIANTS

HERITABILITIES = {1: 0.03, 2: 0.02, 3: 0.02, 4: 0.02}
"""The default heritability of a planted pair for case status, by model."""


def _from_one_to(high: int, expected: str) -> Kind:
    """Make the kind of an integer from 1 to `high`, which errors describe as `expected`."""
    unbounded = whole_number(1)

    def normalise_bounded(value: object) -> int | None:
        """Return the value as an int, or None if it is not an integer from 1 to `high`."""
        integer: int | None = unbounded.normalise(value)
        return integer if integer is not None and integer <= high else None

    return unbounded._replace(expected=expected, normalise=normalise_bounded)


_MODEL = _from_one_to(len(HERITABILITIES), "1, 2, 3 or 4")._replace(metavar="1|2|3|4")
# In a PLINK fileset, contig 23 would be X, which an epistasis scan leaves out.
_CONTIGS = _from_one_to(22, "a whole number from 1 to 22")


class SimulationOptions(Options):
    """The samples, variants and planted pairs of a simulated study."""

    model: int | None = option(
        None,
        _MODEL,
        "The model of a planted pair: 1 is multiplicative, 2 and 3 are epistatic, and 4 is "
        "exclusive or. By default 4 for case status, and 1 for a quantitative trait.",
    )
    cases: int = option(800, whole_number(1), "The number of cases.")
    controls: int = option(800, whole_number(1), "The number of controls.")
    quantitative: bool = option(
        False, FLAG, "Give the samples a quantitative trait in place of case status."
    )
    samples: int | None = option(
        None, whole_number(2), "The number of samples, with --quantitative. By default 1600."
    )
    variants: int = option(
        1000, whole_number(1, MAX_VARIANTS), "The number of variants, the planted ones included."
    )
    maf: float = option(
        0.4, number(1e-6, 0.5), "The planted variants' minor allele frequency in the population."
    )
    heritability: float | None = option(
        None,
        number(0, 1),
        "The heritability of each planted pair. By default 0.05 for a quantitative trait, 0.03 for "
        "model 1, and else 0.02.",
    )
    prevalence: float = option(
        0.1, number(1e-6, 0.99), "The share of the population that has the disease."
    )
    missing_rate: float = option(0.0, number(0, 1), "The chance that a call is missing.")
    seed: int = option(0, SEED, "The random seed. The same seed and options give the same study.")
    planted_pairs: int = option(
        1,
        whole_number(0),
        "The number of interacting pairs. The first pair is the first and last variant.",
    )
    contigs: int = option(1, _CONTIGS, "The number of contigs that share the variants.")
    ld_block: int = option(
        1,
        whole_number(1),
        "Put each run of this many null variants in LD that fades along the run.",
    )
    ld_model: str = option(
        "chain",
        choice("chain", "genealogy"),
        "The model of LD. With chain, LD fades within each run of --ld-block variants. With "
        "genealogy, haplotypes come from trees, between hotspots that are --ld-block variants "
        "apart on average.",
    )
    populations: int = option(
        1, whole_number(1, MAX_POPULATIONS), "The number of populations that the samples are from."
    )
    fst: float = option(
        0.1, number(0, 0.5), "The Fst by which the populations' allele frequencies differ."
    )
    population_shift: float = option(
        0.5,
        number(0, 10),
        "The amount by which each population's trait exceeds that of the one before, in standard "
        "deviations or in log odds.",
    )

    def recorded(self) -> dict[str, Any]:
        """Return the options to store with the study, less those that have no effect on it."""
        if self.quantitative:
            unused = {"cases", "controls", "prevalence"}
        else:
            unused = {"quantitative", "samples"}
        if self.populations == 1:
            unused |= {"populations", "fst", "population_shift"}
        if self.ld_model == "chain":
            unused.add("ld_model")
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
        if self.quantitative:
            self._set_default("model", 1)
            self._set_default("samples", self.cases + self.controls)
            self._set_default("heritability", 0.05)
        else:
            self._set_default("model", 4)
            self._set_default("heritability", HERITABILITIES[self.model or 0])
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
