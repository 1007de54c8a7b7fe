"""What `epistasis` takes."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

from dscan.messages.errors import InputError
from dscan.options.covariates import READING_COVARIATES, CovariateOptions
from dscan.options.declare import FILE, FLAG, SEED, choice, flag_of, number, option, text, whole
from dscan.options.study import ScanOptions

# The log holds a number for each.
_MOST_PERMUTATIONS = 1_000_000


REGRESSIONS = ("additive", "interaction", "joint")
JOINT_TESTS = ("chi8", "rule", "joint")
"""One variant's own effect is enough to pass these."""


class EpistasisOptions(CovariateOptions, ScanOptions):
    of_files = (
        *ScanOptions.of_files,
        *READING_COVARIATES,
        "strata_name",
        "quantitative",
        "pheno_name",
        "pheno_in_order",
        "case_value",
        "control_value",
    )

    test: str | None = option(
        None,
        choice(
            "chi8", "boost", "odds-ratio", "correlation", "ld-contrast", "rule", *REGRESSIONS
        )._replace(metavar="TEST"),
        "For case status: chi8, the default, or rule, of joint association; or boost, odds-ratio, "
        "correlation or ld-contrast, of interaction. The regressions also take quantities and "
        "covariates: additive, the default for a quantity; interaction, the default for case "
        "status with covariates; and joint.",
    )
    pheno: str | None = option(
        None, FILE, "A table of sample names and case status or a quantity. By default, the .fam's."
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
        False, FLAG, "The phenotype is a quantity, though it has few values."
    )
    transform: str | None = option(
        None, choice("rank", "none"), "Test a quantity's normal scores, the default, or itself."
    )
    ld_width: int | None = option(
        None,
        whole(0),
        "Skip pairs on one chromosome that are at most this many variants apart. By default 100, "
        "and then only within --ld-width-kb.",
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
        whole(1),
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
        None, number(0, 1, above=True), "Report pairs with p up to this, not Bonferroni's limit."
    )
    min_statistic: float | None = option(
        None, number(0), "Report pairs with at least this statistic, whatever their p."
    )
    top: int | None = option(
        None, whole(1), "Report this many pairs with the lowest p, significant or not."
    )
    marginal: str | None = option(
        None,
        choice("interacting", "drop", "keep"),
        "Which pairs to report of a variant that is significant alone: those whose interaction is "
        "significant too (the default of chi8, rule and joint), none, or all (that of the others).",
    )
    pseudocount: str = option(
        "paper",
        choice("paper", "proportional"),
        "For chi8: add 1 to every cell, or share 2 between cases and controls by their numbers.",
    )
    keep_nonautosomal: bool = option(False, FLAG, "Scan sex chromosomes and organelles too.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(
            test=None,
            marginal=None,
            ld_width=0 if self.variant_pairs else 100,
            ld_width_kb=1000.0 if self.ld_width is None and not self.variant_pairs else None,
            transform=None,
        )
        if self.adjusts and self.test not in (None, *REGRESSIONS):
            raise InputError(
                f"--test {self.test} cannot allow for covariates. Give --test interaction, joint "
                "or additive, or leave it out."
            )
        if self.quantitative and self.case_value is not None:
            raise InputError("A quantity has no cases. Leave out --quantitative or --case-value.")
        rules = [n for n in ("max_p", "min_statistic", "top") if getattr(self, n) is not None]
        if len(rules) > 1:
            flags = " and ".join(map(flag_of, rules))
            raise InputError(f"{flags} each say which pairs to report. Give one.")
        if self.pseudocount != "paper" and self.test not in (None, "chi8"):
            raise InputError(f"--test {self.test} has no pseudocounts. Leave out --pseudocount.")
        for name in ("pheno_name", "pheno_in_order"):
            if getattr(self, name) and not self.pheno:
                raise InputError(f"{flag_of(name)} says how to read a file. Give --pheno too.")
        if (self.case_value is None) != (self.control_value is None):
            raise InputError("--case-value and --control-value go together. Give both.")
        if self.strata_name and not self.strata:
            raise InputError("--strata-name names a column of a file. Give --strata too.")
        self._check_permutations()

    def for_trait(self, is_quantity: bool) -> Self:
        """With the defaults that depend on the kind of trait."""
        if is_quantity and self.test not in (None, *REGRESSIONS):
            raise InputError(
                f"The phenotype is quantitative, and --test {self.test} needs cases and controls. "
                "Give --test additive, interaction or joint, or leave it out."
            )
        if self.transform and not is_quantity:
            raise InputError(
                "--transform is for a quantity, and the phenotype is case status. Leave it out, "
                "or give --quantitative."
            )
        if self.strata and self.adjusts and not is_quantity:
            raise InputError(
                "With covariates, permutations draw case status from the model, and cannot keep to "
                "--strata. Give the strata as a covariate instead."
            )
        test = self.test or (
            "additive" if is_quantity else "interaction" if self.adjusts else "chi8"
        )
        marginal = self.marginal or ("interacting" if test in JOINT_TESTS else "keep")
        transform = self.transform or ("rank" if is_quantity else None)
        return replace(self, test=test, marginal=marginal, transform=transform)

    def as_begun(self, earlier: Mapping[str, Any]) -> Self:
        with suppress(InputError):
            return self.for_trait(earlier.get("transform") is not None)
        return self

    @property
    def uses_alpha(self) -> bool:
        """Whether no other option says which pairs to report."""
        return self.max_p is None and self.min_statistic is None and self.top is None

    def _check_permutations(self) -> None:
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
