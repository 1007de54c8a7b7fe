"""Reading a scan's side files again, in place of the sample data of its private folder."""

import os
from dataclasses import fields, replace
from typing import Any

from dscan.analyses.epistasis.result import EpistasisSummary
from dscan.analyses.epistasis.trait import choose_samples, read_phenotype
from dscan.analyses.null_model.fitting import NullModelFitter, fingerprints_of
from dscan.analyses.null_model.summary import NullModelSummary
from dscan.analyses.pca.components import components_of
from dscan.arrays import Columns, pack
from dscan.fs import folder_at
from dscan.jobs.pair_analysis import fingerprint_of_groups
from dscan.jobs.scratch import scratch_context
from dscan.jobs.session import Session
from dscan.messages.errors import InputError
from dscan.options import EpistasisOptions, ReadOptions, ScanOptions, as_list, flag_of, pick
from dscan.options.epistasis import REGRESSIONS
from dscan.options.kinds import UNSAVED, Frame
from dscan.options.study import PairOptions
from dscan.results.private import GROUP, private_folder
from dscan.results.records import ResultInfo
from dscan.study import Chooser, Stores

_OF_SAMPLES = ("pheno", "covar", "strata", "samples", "exclude_samples", "groups")
_MODEL_CHANGES = {
    "kinship_fingerprint": "its --kinship is gone or has changed",
    "pruning_fingerprint": "its principal components were pruned as an earlier release did",
}


def reread_sample_data(
    info: ResultInfo[Any], stores: Stores, session: Session | None = None, pheno: str | None = None
) -> Columns:
    """Return the groups and the model of the scan that `info` describes, from its side files.

    `pheno` takes the place of the scan's. Principal components are found again on `session`.
    """
    values = _options_that_choose_samples(info, pheno)
    is_epistasis = info.scan == "epistasis"
    options = pick(EpistasisOptions if is_epistasis else ScanOptions, values)
    further = {reader.path: reader for reader in stores.readers[1:]}
    found = info.study.null_model if isinstance(info.study, EpistasisSummary) else None
    found = found or NullModelSummary(scale=values.get("transform"))
    chosen = None
    try:
        study = Chooser(stores.first, further, options).study()
        if isinstance(options, EpistasisOptions):
            phenotype = read_phenotype(stores.first, options)
            chosen = choose_samples(study, phenotype, options, needs_sex=bool(found.sex))
    except InputError as error:
        cause = f"its inputs cannot be read again ({str(error).rstrip('.')})"
        raise _missing_data_error(info, cause, may_be_pheno=is_epistasis) from error
    groups = chosen.groups if chosen else {"all": study.samples}
    digests = {
        "samples_fingerprint": fingerprint_of_groups(groups),
        "model_fingerprint": chosen and chosen.model_fingerprint,
    }
    if any(info.provenance.input.get(key) != digest for key, digest in digests.items()):
        if pheno:
            raise InputError(
                "--pheno and the other side files do not give the trait, covariates and samples "
                f"that {info.path} was scanned with. Give the same values, or scan again."
            )
        cause = "its phenotypes, covariates or lists of samples have changed"
        raise _missing_data_error(info, cause, may_be_pheno=is_epistasis)
    data: Columns = {GROUP + name: pack(members) for name, members in groups.items()}
    if chosen and (values["test"] in REGRESSIONS or found.adds_to_table_test):
        assert isinstance(options, EpistasisOptions)
        fingerprints = fingerprints_of(options, stores, None)
        for key, cause in _MODEL_CHANGES.items():
            if fingerprints[key].digest != info.provenance.input.get(key):
                raise _missing_data_error(info, cause, may_be_pheno=False)
        with scratch_context(session) as context:
            model = chosen.model
            if options.pcs:
                model = model.with_components(
                    components_of(context, study.whole(model.used), options.pcs)
                )
            whole = replace(study, stores=stores)
            data |= NullModelFitter(context, whole, options, model).refit(found).to_arrays()
    return data


def _options_that_choose_samples(info: ResultInfo[Any], pheno: str | None) -> dict[str, Any]:
    """Return the scan's options, without those whose files need not be there."""
    unneeded = {
        "variants",
        "condition",
        *(field.name for field in (*fields(PairOptions), *fields(ReadOptions))),
    }
    has_kinship = (
        isinstance(info.study, EpistasisSummary)
        and info.study.null_model
        and info.study.null_model.kinship
    )
    if not (has_kinship or info.provenance.options.get("pcs")):
        unneeded.add("exclude_variants")
    values = {
        name: value for name, value in info.provenance.options.items() if name not in unneeded
    }
    if pheno:
        values["pheno"] = pheno
    for name in (*_OF_SAMPLES, "exclude_variants"):
        for path in as_list(values.get(name)):
            if not (isinstance(path, Frame) or os.path.isfile(path)):
                how = "was given in Python, not as a file" if UNSAVED in path else f"{path} is gone"
                raise _missing_data_error(
                    info, f"its {flag_of(name)} {how}", may_be_pheno=name == "pheno"
                )
    return values


def _missing_data_error(info: ResultInfo[Any], cause: str, may_be_pheno: bool) -> InputError:
    """Return the error for a result whose sample data can be neither read nor made again."""
    private = private_folder(folder_at(info.path))
    other_way = " `refine` also takes the scan's phenotypes as --pheno." if may_be_pheno else ""
    return InputError(
        f"{info.path} lacks the data of its samples, which belong in {private}, and {cause}. "
        "Put that folder back, or run the scan again on the same inputs, which restores it "
        f"without scanning any pair.{other_way}"
    )
