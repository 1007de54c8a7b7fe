"""A scan's phenotype, and for a regression the model of it that every pair is added to."""

import filecmp
import hashlib
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dscan.analyses.adjustment import Adjustment, adjust
from dscan.analyses.epistasis.strata import Strata, read_strata
from dscan.arrays import Flags, Floats
from dscan.genotypes.importing import stored_phenotype
from dscan.genotypes.store.reader import StoreReader
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.options import EpistasisOptions
from dscan.options.epistasis import REGRESSIONS
from dscan.stats.linear import normal_scores, residuals
from dscan.study import Study
from dscan.tables import phenotypes
from dscan.tables.phenotypes import Phenotype
from dscan.tables.samples import Samples

# Beside the covariates: a pair's nine cells, and as many again to judge them by.
_FEWEST_SAMPLES = 20
# Beyond these, a few samples in a rare cell make a hit more often than its p says.
_MOST_SKEW = 1.0
_MOST_KURTOSIS = 5.0


def read_phenotype(store: StoreReader, options: EpistasisOptions) -> Phenotype:
    """Read the phenotype from --pheno, or else from the store."""
    case = options.case_value
    control = options.control_value
    values = (case, control) if case and control else None
    if options.pheno:
        how = options.pheno_in_order, options.quantitative, options.missing_codes
        return phenotypes.from_file(
            Path(options.pheno), store.samples, options.pheno_name, values, *how
        )
    if stored := stored_phenotype(store, values, options.quantitative, options.missing_codes):
        return stored
    raise InputError(
        "The input has no phenotype. Give --pheno FILE: a table of sample names and case status "
        "or a quantity."
    )


class ChosenSamples(NamedTuple):
    """The samples of a scan, with what the side files say of them."""

    groups: dict[str, Flags]
    """Cases and controls, or for a quantitative trait `all`."""
    strata: Strata | None
    strata_fingerprint: str | None
    model: Adjustment | None
    """For a regression."""
    model_fingerprint: str | None


def choose_samples(study: Study, phenotype: Phenotype, options: EpistasisOptions) -> ChosenSamples:
    """Find the samples that a scan can use, and read their strata and covariates."""
    scanned = phenotype.is_known & study.samples
    trait = phenotype.case if phenotype.quantity is None else phenotype.quantity
    strata = strata_fingerprint = model = model_fingerprint = None
    if options.strata:
        strata = read_strata(study, options, scanned, trait)
        scanned &= strata.codes >= 0
        strata_fingerprint = hashlib.sha256(strata.codes.astype("<i4").tobytes()).hexdigest()
    groups = groups_of(phenotype, scanned)
    for name in ("case", "control"):
        if name in groups and not groups[name].any():
            raise InputError(
                f"The samples that were chosen hold no {name}s. The test needs both cases and "
                "controls: choose other samples."
            )
    if options.test in REGRESSIONS:
        model = null_model(study.stores.first.samples, phenotype, scanned, options)
        content = model.fingerprint.encode() + trait[scanned].tobytes()
        model_fingerprint = hashlib.sha256(content).hexdigest()
    return ChosenSamples(groups, strata, strata_fingerprint, model, model_fingerprint)


def groups_of(phenotype: Phenotype, samples: Flags) -> dict[str, Flags]:
    """Split `samples` into cases and controls. A quantitative trait has the one group `all`."""
    if phenotype.quantity is not None:
        return {"all": samples}
    return {"case": phenotype.case & samples, "control": phenotype.control & samples}


def null_model(
    samples: Samples, phenotype: Phenotype, scanned: Flags, options: EpistasisOptions
) -> Adjustment:
    """Return the model of the trait without any pair, and as yet without principal components."""
    trait = phenotype.case if phenotype.quantity is None else phenotype.quantity
    is_one_table = bool(
        options.covar and options.pheno and filecmp.cmp(options.covar, options.pheno, False)
    )
    _check_can_fit(phenotype, scanned, options.pcs or 0)
    model = adjust(samples, scanned, trait, options, may_hold_trait=is_one_table)
    _check_can_fit(phenotype, model.used, len(model.covariates) - 1 + (options.pcs or 0))
    if options.transform == "rank":
        return replace(model, trait=normal_scores(model.trait))
    return model


def _check_can_fit(phenotype: Phenotype, used: Flags, terms: int) -> None:
    """Refuse a trait that is constant, or has too few samples for so many covariate `terms`."""
    count = int(used.sum())
    if count < _FEWEST_SAMPLES + terms:
        with_terms = f" with {counted(terms, 'covariate term')}" if terms else ""
        or_fewer = ", or fewer covariates" if terms else ""
        raise InputError(
            f"The phenotype ({phenotype.source}) is known for {counted(count, 'sample')} that can "
            f"be used, and a regression{with_terms} needs at least {_FEWEST_SAMPLES + terms}. "
            f"Give more samples{or_fewer}."
        )
    if phenotype.quantity is not None and not np.ptp(values := phenotype.quantity[used]):
        raise InputError(
            f"The phenotype ({phenotype.source}) is constant: it is {values[0]:g} for every sample "
            "that is used. Give one that varies."
        )


def shape_warnings(model: Adjustment, options: EpistasisOptions) -> list[str]:
    """Return a warning if a quantitative trait's residuals are far from normal."""
    if not model.is_quantity or options.permutations:
        return []
    residual: Floats = residuals(model.covariates, model.trait)
    skew, kurtosis = (np.mean((residual / residual.std()) ** power) for power in (3, 4))
    if abs(skew) <= _MOST_SKEW and kurtosis <= _MOST_KURTOSIS:
        return []
    is_transformed = options.transform != "none"
    cause = ", even as normal scores" if is_transformed else ""
    remedy = "Give --maf 0.1" if is_transformed else "Leave out --transform none"
    return [
        f"The phenotype is far from normal{cause} (skewness {skew:.1f}, kurtosis {kurtosis:.1f}), "
        f"so a few samples with rare genotypes can make a false hit. {remedy}, or take the "
        "threshold from --permutations."
    ]
