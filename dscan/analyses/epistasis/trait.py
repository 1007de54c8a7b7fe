"""A scan's phenotype, with the samples that have it, and their strata and covariates."""

import filecmp
import hashlib
from typing import NamedTuple

import numpy as np

from dscan.analyses.adjustment import Adjustment, adjust
from dscan.analyses.epistasis.sex import has_sex_column, required_sex, with_sex
from dscan.analyses.epistasis.strata import Strata, read_strata
from dscan.arrays import Flags
from dscan.genotypes.importing import stored_phenotype
from dscan.genotypes.store.reader import StoreReader
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.options import EpistasisOptions, Frame
from dscan.options.epistasis import REGRESSIONS
from dscan.study import Study
from dscan.study.sex import Sex
from dscan.tables import phenotypes
from dscan.tables.phenotypes import Phenotype
from dscan.tables.samples import Samples

# Beside the covariates: a pair's nine cells, and as many again to judge them by.
_FEWEST_SAMPLES = 20


def read_phenotype(store: StoreReader, options: EpistasisOptions) -> Phenotype:
    """Read the phenotype from --pheno, or else from the store."""
    case = options.case_value
    control = options.control_value
    values = (case, control) if case and control else None
    if options.pheno:
        how = options.pheno_in_order, options.quantitative, options.missing_codes
        return phenotypes.from_file(options.pheno, store.samples, options.pheno_name, values, *how)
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
    model: Adjustment
    """The trait as it was read, with its covariates."""
    model_fingerprint: str | None
    """For a regression."""
    sex: Sex | None
    """If it was added to the covariates."""
    without_sex: int


def choose_samples(
    study: Study, phenotype: Phenotype, options: EpistasisOptions, needs_sex: bool
) -> ChosenSamples:
    """Find the samples that a scan can use, and read their strata and covariates."""
    scanned = phenotype.is_known & study.samples
    trait = phenotype.case if phenotype.quantity is None else phenotype.quantity
    samples = study.stores.first.samples
    strata = strata_fingerprint = model_fingerprint = sex = None
    without_sex = 0
    if needs_sex and not has_sex_column(samples, scanned, options):
        sex = required_sex(study.narrowed(scanned))
    if sex:
        without_sex = int(np.isnan(sex.values[scanned]).sum())
        scanned &= ~np.isnan(sex.values)
    if options.strata:
        if sex and options.test in REGRESSIONS and phenotype.quantity is None:
            raise InputError(
                "Sex is a covariate here, so permutations draw case status from the model, and "
                "cannot keep to --strata. Give the strata as a covariate instead."
            )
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
        model = _adjust_trait(samples, phenotype, scanned, options)
        content = model.fingerprint.encode() + trait[scanned].tobytes()
        model_fingerprint = hashlib.sha256(content).hexdigest()
    else:
        model = Adjustment(
            used=scanned, trait=trait[scanned], covariates=np.ones((1, scanned.sum()))
        )
    if sex:
        model = with_sex(model, sex)
    return ChosenSamples(
        groups, strata, strata_fingerprint, model, model_fingerprint, sex, without_sex
    )


def groups_of(phenotype: Phenotype, samples: Flags) -> dict[str, Flags]:
    """Split `samples` into cases and controls. A quantitative trait has the one group `all`."""
    if phenotype.quantity is not None:
        return {"all": samples}
    return {"case": phenotype.case & samples, "control": phenotype.control & samples}


def _are_same(first: str, second: str) -> bool:
    """Tell whether two files, or two frames, hold the same table."""
    if isinstance(first, Frame) and isinstance(second, Frame):
        return bool(first.table.equals(second.table))
    is_frame = isinstance(first, Frame) or isinstance(second, Frame)
    return not is_frame and filecmp.cmp(first, second, False)


def _adjust_trait(
    samples: Samples, phenotype: Phenotype, scanned: Flags, options: EpistasisOptions
) -> Adjustment:
    """Read the covariates, and fit the trait on them as it is, without principal components."""
    trait = phenotype.case if phenotype.quantity is None else phenotype.quantity
    is_one_table = bool(options.covar and options.pheno and _are_same(options.covar, options.pheno))
    _check_can_fit(phenotype, scanned, options.pcs or 0)
    model = adjust(samples, scanned, trait, options, may_hold_trait=is_one_table)
    _check_can_fit(phenotype, model.used, len(model.covariates) - 1 + (options.pcs or 0))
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
