"""The options of `dscan epistasis`."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

from dscan.messages.errors import InputError
from dscan.options.covariates import COVARIATE_READING_OPTIONS, ConditionOptions
from dscan.options.declare import (
    flag_of,
    option,
)
from dscan.options.kinds import (
    FILE,
    FLAG,
    SEED,
    choice,
    number,
    text,
    whole_number,
)
from dscan.options.kinship import KINSHIP, KINSHIP_WORDS
from dscan.options.study import ScanOptions

# The commit log holds the best p of each permutation.
_MOST_PERMUTATIONS = 1_000_000


REGRESSIONS = ("additive", "interaction", "joint")
JOINT_TESTS = ("chi8", "rule", "joint")
"""The tests of joint association, which a pair can pass by one variant's main effect alone."""


class EpistasisOptions(ConditionOptions, ScanOptions):
    """The trait, the test, and which pairs to report."""

    not_compared = (
        *ScanOptions.not_compared,
        *COVARIATE_READING_OPTIONS,
        "strata_name",
        "quantitative",
        "pheno_name",
        "pheno_in_order",
        "case_value",
        "control_value",
    )
    earlier_values: ClassVar[dict[str, Any]] = {"kinship": "none", "condition": "none"}

    test: str | None = option(
        None,
        choice(
            "chi8", "boost", "odds-ratio", "correlation", "ld-contrast", "rule", *REGRESSIONS
        )._replace(metavar="TEST"),
        "The test of each pair. For case status, chi8 (the default) and rule test joint "
        "association, and boost, odds-ratio, correlation and ld-contrast test interaction. The "
        "regressions also take quantitative traits and covariates. They are additive (the default "
        "for a quantitative trait), interaction (the default for case status with covariates) and "
        "joint.",
    )
    pheno: str | None = option(
        None,
        FILE,
        "A table of sample names and case status or a quantitative trait. By default, the "
        "phenotype comes from the .fam.",
    )
    pheno_name: str | None = option(
        None, text("COLUMN"), "The column of --pheno to use, by name or by number from 1."
    )
    pheno_in_order: bool = option(
        False, FLAG, "--pheno has no names, but a row for each sample in the genotypes' order."
    )
    case_value: str | None = option(None, text("VALUE"), "The phenotype value that means case.")
    control_value: str | None = option(
        None, text("VALUE"), "The phenotype value that means control."
    )
    quantitative: bool = option(
        False, FLAG, "Treat the phenotype as a quantitative trait, even if it has few values."
    )
    transform: str | None = option(
        None,
        choice("auto", "rank", "log", "none"),
        "The scale of a quantitative trait. rank is the rank-based inverse normal transform. auto "
        "(the default) takes that, unless large effects add up better on another scale.",
    )
    kinship: str = option(
        "auto",
        KINSHIP,
        "Allow for related or structured samples by a mixed model. auto fits one if random pairs "
        "show inflation. PREFIX names a relationship matrix of dscan, GCTA or PLINK.",
    )
    ld_width: int | None = option(
        None,
        whole_number(0),
        "Skip pairs on one chromosome that are at most this many variants apart. By default it is "
        "100, and applies only within --ld-width-kb.",
    )
    ld_width_kb: float | None = option(
        None,
        number(0),
        "Skip only those pairs of --ld-width that are also at most this many kilobases apart. By "
        "default 1000, unless --ld-width is given.",
    )
    alpha: float = option(0.05, number(1e-100, 1), "The family-wise error rate of the thresholds.")
    permutations: int | None = option(
        None,
        whole_number(1),
        "Take the threshold from this many scans with shuffled labels, in place of Bonferroni's, "
        "and add the column p_fwer.",
    )
    seed: int = option(0, SEED, "The seed of --permutations.")
    strata: str | None = option(
        None, FILE, "A table of sample names and groups. Labels are shuffled within each group."
    )
    strata_name: str | None = option(
        None, text("COLUMN"), "The column of --strata to use, by name or by number from 1."
    )
    max_p: float | None = option(
        None,
        number(0, 1, above=True),
        "Report pairs with p up to this, in place of Bonferroni's threshold.",
    )
    min_statistic: float | None = option(
        None, number(0), "Report pairs with at least this statistic, whatever their p."
    )
    top: int | None = option(
        None, whole_number(1), "Report this many pairs with the lowest p, significant or not."
    )
    marginal: str | None = option(
        None,
        choice("interacting", "drop", "keep"),
        "The pairs to report of a variant that is significant alone. interacting reports those "
        "whose interaction is significant too, drop reports none, and keep reports all. The "
        "default is interacting for chi8, rule and joint, and keep for the other tests.",
    )
    pseudocount: str = option(
        "auto",
        choice("auto", "paper", "proportional"),
        "The pseudocounts of chi8. paper adds 1 to every cell, and proportional shares 2 between "
        "cases and controls by their numbers. auto takes paper's, unless they would mislead.",
    )
    keep_nonautosomal: bool = option(False, FLAG, "Scan sex chromosomes and organelles too.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ld_width is None and not self.variant_pairs:
            self._set_default("ld_width_kb", 1000.0)
        self._set_default("ld_width", 0 if self.variant_pairs else 100)
        self._check_combinations()
        self._check_permutations()

    def _check_combinations(self) -> None:
        """Refuse options that contradict each other, or that lack the option they depend on."""
        if self.adjusts and self.test not in (None, *REGRESSIONS):
            raise InputError(
                f"--test {self.test} cannot allow for covariates. Give --test interaction, joint "
                "or additive, or leave it out."
            )
        if self.quantitative and self.case_value is not None:
            raise InputError("A quantity has no cases. Leave out --quantitative or --case-value.")
        if len(self._reporting_rules) > 1:
            flags = " and ".join(map(flag_of, self._reporting_rules))
            raise InputError(f"{flags} each say which pairs to report. Give one.")
        if self.pseudocount == "proportional" and self.test not in (None, "chi8"):
            raise InputError(f"--test {self.test} has no pseudocounts. Leave out --pseudocount.")
        for name in ("pheno_name", "pheno_in_order"):
            if getattr(self, name) and not self.pheno:
                raise InputError(f"{flag_of(name)} says how to read a file. Give --pheno too.")
        if (self.case_value is None) != (self.control_value is None):
            raise InputError("--case-value and --control-value go together. Give both.")
        if self.strata_name and not self.strata:
            raise InputError("--strata-name names a column of a file. Give --strata too.")

    def for_trait(self, is_quantitative: bool) -> Self:
        """Check these options against the kind of trait, and return them with its defaults."""
        if is_quantitative and self.test not in (None, *REGRESSIONS):
            raise InputError(
                f"The phenotype is quantitative, and --test {self.test} needs cases and controls. "
                "Give --test additive, interaction or joint, or leave it out."
            )
        if self.transform in ("rank", "log") and not is_quantitative:
            raise InputError(
                "--transform is for a quantity, and the phenotype is case status. Leave it out, "
                "or give --quantitative."
            )
        if self.strata and self.adjusts and not is_quantitative:
            raise InputError(
                "With covariates, permutations draw case status from the model, and cannot keep to "
                "--strata. Give the strata as a covariate instead."
            )
        if self.test:
            test = self.test
        elif is_quantitative:
            test = "additive"
        else:
            test = "interaction" if self.adjusts else "chi8"
        marginal = self.marginal or ("interacting" if test in JOINT_TESTS else "keep")
        transform = (self.transform or "auto") if is_quantitative else None
        return replace(self, test=test, marginal=marginal, transform=transform)

    def with_earlier_defaults(self, earlier: Mapping[str, Any]) -> Self:
        """Return these options with the defaults for the kind of trait that an earlier run had."""
        was_quantitative = earlier.get("transform") is not None
        try:
            options = self.for_trait(was_quantitative)
        except InputError:
            # They then differ from the earlier options, which the caller reports.
            return self
        return options.with_paper_pseudocounts() if earlier["pseudocount"] == "paper" else options

    def with_paper_pseudocounts(self) -> Self:
        """Settle `auto` as `paper`. A result keeps `auto` only if it took the others."""
        return replace(self, pseudocount="paper") if self.pseudocount == "auto" else self

    @classmethod
    def compared(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the `values` that tell two jobs apart, with any matrix of kinship as "a file"."""
        is_rule = values["kinship"] in KINSHIP_WORDS
        return super().compared(values if is_rule else {**values, "kinship": "a file"})

    @property
    def _reporting_rules(self) -> list[str]:
        """Name the given options that say which pairs to report, in place of --alpha."""
        names = ("max_p", "min_statistic", "top")
        return [name for name in names if getattr(self, name) is not None]

    @property
    def uses_alpha(self) -> bool:
        """Tell whether --alpha decides which pairs are reported, since no other option does."""
        return not self._reporting_rules

    def _check_permutations(self) -> None:
        """Refuse too many or too few permutations, and their options without --permutations."""
        count = self.permutations
        if count is None:
            if self.strata or self.seed:
                flag = "--strata" if self.strata else "--seed"
                raise InputError(f"{flag} is for shuffling the labels. Give --permutations too.")
        elif count > _MOST_PERMUTATIONS:
            raise InputError(f"--permutations can be at most {_MOST_PERMUTATIONS:,}. Give fewer.")
        elif self.uses_alpha and 1 / (count + 1) > self.alpha:
            least = math.ceil(round(1 / max(self.alpha, 1e-18), 6)) - 1
            raise InputError(
                f"With {count:,} permutations no p_fwer can be as low as --alpha {self.alpha:g}. "
                f"Give --permutations {least} at the very least, or raise --alpha."
            )
