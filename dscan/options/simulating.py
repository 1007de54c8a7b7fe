"""The options of `dscan simulate`."""

from dataclasses import asdict
from typing import Any

from dscan.messages.errors import InputError
from dscan.options.declare import (
    Options,
    flag_of,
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
from dscan.options.limits import MAX_POPULATIONS, MAX_SAMPLES, MAX_VARIANTS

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
_SHARE = number(0, 1)
_FAMILY_CONTIGS = 20
# With any of these, case status comes from a threshold on a liability.
_OF_A_LIABILITY = (
    "families",
    "shared_environment",
    "polygenic",
    "large_loci",
    "population_spread",
    "population_effect",
    "shape",
)
# Each of these options means nothing without the other.
_NEEDS = {
    "founders": "families",
    "generations": "families",
    "sibship_size": "families",
    "shared_environment": "families",
    "locus_heritability": "large_loci",
    "population_spread": "populations",
    "population_effect": "populations",
    "zeros": "quantitative",
}


class SimulationOptions(Options):
    """The samples, variants, planted pairs and trait of a simulated study."""

    model: int | None = option(
        None,
        _MODEL,
        "The model of a planted pair: 1 is multiplicative, 2 and 3 are epistatic, and 4 is "
        "exclusive or. By default 1 for a quantitative trait or a liability, and else 4.",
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
        0.4, number(1e-6, 0.5), "The minor allele frequency of planted variants and large loci."
    )
    heritability: float | None = option(
        None,
        number(0, 1),
        "The heritability of each planted pair. By default 0.05 for a quantitative trait or a "
        "liability, 0.03 for model 1, and else 0.02.",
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
    contigs: int | None = option(
        None,
        _CONTIGS,
        f"The number of contigs that share the variants. By default 1, or {_FAMILY_CONTIGS} with "
        "--families.",
    )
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
    population_spread: float = option(
        1.0,
        number(0.01, 100),
        "The standard deviation of the noise in the last population, relative to the others.",
    )
    population_effect: float = option(
        0.0,
        _SHARE,
        "The share of the variance from one variant that has an effect only in the last "
        "population.",
    )
    families: int = option(
        0,
        whole_number(0, MAX_SAMPLES),
        "The number of families that the samples are from. With 0, the samples are unrelated.",
    )
    founders: int = option(
        8,
        whole_number(2, MAX_SAMPLES),
        "The number of each family's unrelated founders. They are not among the samples.",
    )
    generations: int = option(
        3,
        whole_number(1, MAX_SAMPLES),
        "The number of generations after the founders, which share the samples equally.",
    )
    sibship_size: int = option(
        4, whole_number(1, MAX_SAMPLES), "The number of children in a sibship or litter."
    )
    shared_environment: float = option(
        0.0, _SHARE, "The share of the variance from an environment that each sibship shares."
    )
    polygenic: float = option(
        0.0, _SHARE, "The share of the variance from small additive effects of many variants."
    )
    large_loci: int = option(
        0, whole_number(0, MAX_VARIANTS), "The number of variants with a large additive effect."
    )
    locus_heritability: float = option(
        0.2, _SHARE, "The share of the variance from each of the --large-loci."
    )
    shape: str = option(
        "normal",
        choice("normal", "skewed", "heavy-tailed"),
        "The shape of the trait. skewed is the exponential of the normal trait, and heavy-tailed "
        "has noise from Student's t with 3 degrees of freedom.",
    )
    zeros: float = option(
        0.0, number(0, 0.99), "The share of the samples whose quantitative trait is zero."
    )

    @property
    def sample_count(self) -> int:
        """Return the number of samples, whatever the kind of trait."""
        return self.samples or self.cases + self.controls

    @property
    def single_loci(self) -> int:
        """Return the number of variants that have a large effect without a partner."""
        return self.large_loci + bool(self.population_effect)

    @property
    def explained_share(self) -> float:
        """Return the share of a quantity's variance that is not noise."""
        pairs = self.planted_pairs * (self.heritability or 0)
        loci = self.large_loci * self.locus_heritability + self.population_effect
        return pairs + loci + self.polygenic + self.shared_environment

    @property
    def draws_status_first(self) -> bool:
        """Tell whether case status follows a disease model, and not a threshold on a liability."""
        return not self.quantitative and not any(map(self._is_given, _OF_A_LIABILITY))

    def _is_given(self, name: str) -> bool:
        """Tell whether an option differs from its default."""
        return bool(getattr(self, name) != self.declarations[name].default)

    def recorded(self) -> dict[str, Any]:
        """Return the options to store with the study, less those that have no effect on it."""
        unused = {"cases", "controls"} if self.quantitative else {"quantitative", "samples"}
        unused |= {name for name in (*_OF_A_LIABILITY, "zeros") if not self._is_given(name)}
        if not self.draws_status_first:
            unused.add("prevalence")
        if self.populations == 1:
            unused |= {"populations", "fst", "population_shift"}
        if not self.families:
            unused |= {"founders", "generations", "sibship_size"}
        if not self.large_loci:
            unused.add("locus_heritability")
        if self.ld_model == "chain":
            unused.add("ld_model")
        return {name: value for name, value in asdict(self).items() if name not in unused}

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_combination()
        if self.quantitative:
            self._set_default("samples", self.cases + self.controls)
        if self.draws_status_first:
            self._set_default("model", 4)
            self._set_default("heritability", HERITABILITIES[self.model or 0])
        else:
            self._set_default("model", 1)
            self._set_default("heritability", 0.05)
        self._set_default("contigs", min(_FAMILY_CONTIGS, self.variants) if self.families else 1)
        self._check_sizes()

    def _check_combination(self) -> None:
        """Refuse options that contradict each other, or that lack the one they depend on."""
        if self.ld_model == "genealogy" and self.populations > 1:
            raise InputError(
                "--ld-model genealogy is of one population. Leave out it or --populations."
            )
        if self.samples and not self.quantitative:
            raise InputError(
                "--samples is for a quantity. Give --quantitative, or --cases and --controls."
            )
        if self.shape == "skewed" and not self.quantitative:
            raise InputError("--shape skewed would not change case status. Give --quantitative.")
        for name, needed in _NEEDS.items():
            if self._is_given(name) and not self._is_given(needed):
                raise InputError(f"{flag_of(name)} needs {flag_of(needed)}. Give both, or neither.")

    def _check_sizes(self) -> None:
        """Refuse a study that has too little variance, or too few variants or samples."""
        if not self.draws_status_first and self.explained_share >= 1:
            flags = " or ".join(flag_of(name) for name in self._shares_in_use())
            raise InputError(f"The effects would explain all of the trait. Lower {flags}.")
        for flag, needed in (
            ("--planted-pairs", 2 * self.planted_pairs),
            ("--contigs", self.contigs or 1),
        ):
            if needed > self.variants:
                raise InputError(f"Give --variants {needed} or more, or lower {flag}.")
        # The loci lie between the planted pairs, in what may be only the middle third.
        needed = 3 * max(self.planted_pairs, self.single_loci)
        if self.single_loci and needed > self.variants:
            raise InputError(f"Give --variants {needed} or more, to make room for the large loci.")
        if 0 < self.families < self.populations:
            raise InputError("A family is of one population. Give as many --families, or more.")
        if (needed := 2 * self.families * self.generations) > self.sample_count:
            raise InputError(
                f"Each generation of a family needs two members. Give {needed:,} samples or more, "
                "or lower --families or --generations."
            )

    def _shares_in_use(self) -> list[str]:
        """Name the options that give a share of the variance to some effect in this study."""
        in_use = {
            "heritability": self.planted_pairs,
            "locus_heritability": self.large_loci,
            "population_effect": self.population_effect,
            "polygenic": self.polygenic,
            "shared_environment": self.shared_environment,
        }
        return [name for name, amount in in_use.items() if amount]
