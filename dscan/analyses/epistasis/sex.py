"""Sex as a covariate. Genotypes on a sex chromosome tell sex, which may itself affect the trait."""

import numpy as np

from dscan.analyses.adjustment import Adjustment
from dscan.arrays import Flags
from dscan.messages.errors import InputError
from dscan.options import EpistasisOptions
from dscan.study import Study
from dscan.study.sex import Sex, sex_chromosomes, sex_of
from dscan.tables.cells import plain_name
from dscan.tables.covariates import Covariate, read_covariates
from dscan.tables.phenotypes import SEX_HEADING
from dscan.tables.samples import Samples


def scans_sex_chromosome(study: Study, options: EpistasisOptions) -> bool:
    """Tell whether any variant that the options choose lies on X, Y, Z or W."""
    if not options.keep_nonautosomal:
        return False
    rows = np.arange(study.stores.n_variants)
    is_chosen = study.holds(rows)
    for is_left_out in (study.not_in_list, study.in_exclusions):
        if is_left_out is not None:
            is_chosen &= ~is_left_out
    return bool(sex_chromosomes(study, rows[is_chosen]))


def has_sex_column(samples: Samples, scanned: Flags, options: EpistasisOptions) -> bool:
    """Tell whether a column that is used of --covar is headed as sex is."""
    if not options.covar:
        return False
    columns = read_covariates(options.covar, samples, scanned, options).columns
    return any(
        SEX_HEADING.fullmatch(plain_name(column.name)) and not np.isnan(column.values).all()
        for column in columns
    )


def required_sex(study: Study) -> Sex | None:
    """Return the samples' sex from the genotypes, or None if all have one. Refuse if none tells."""
    if sex := sex_of(study):
        return None if np.ptp(sex.values[study.samples]) == 0 else sex
    raise InputError(
        "A sex chromosome is scanned, so sex must be a covariate, and neither the genotype files "
        "nor their calls give it. Give --covar with a column named sex, or put sex in the .fam "
        "and import again, or leave out --keep-nonautosomal."
    )


def with_sex(model: Adjustment, sex: Sex) -> Adjustment:
    """Return the model with sex as a further covariate."""
    if wider := model.with_columns([Covariate("sex", sex.values)]):
        return model.narrowed(wider)
    raise InputError(
        "The phenotype follows from sex, so nothing is left for a pair on a sex chromosome to "
        "explain. Leave out --keep-nonautosomal."
    )
