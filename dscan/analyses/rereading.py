"""Reading a scan's side files again, in place of the sample data of its private folder."""

import os
from dataclasses import fields
from typing import Any

from dscan.analyses.epistasis.trait import ChosenSamples, choose_samples, read_phenotype
from dscan.analyses.pca.components import components_of
from dscan.arrays import Columns, pack
from dscan.fs import folder_at
from dscan.jobs.pair_analysis import fingerprint_of_groups
from dscan.jobs.scratch import scratch_context
from dscan.jobs.session import Session
from dscan.messages.errors import InputError
from dscan.options import EpistasisOptions, ReadOptions, ScanOptions, as_list, flag_of, pick
from dscan.options.study import PairOptions
from dscan.results.private import GROUP, MODEL, private_folder
from dscan.results.records import ResultInfo
from dscan.study import Chooser, Stores
from dscan.tables.in_memory import UNSAVED

_OF_SAMPLES = ("pheno", "covar", "strata", "samples", "exclude_samples", "groups")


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
    try:
        study = Chooser(stores.first, further, options).study()
        if isinstance(options, EpistasisOptions):
            chosen = choose_samples(study, read_phenotype(stores.first, options), options)
        else:
            chosen = ChosenSamples({"all": study.samples}, None, None, None, None)
    except InputError as error:
        cause = f"its inputs cannot be read again ({str(error).rstrip('.')})"
        raise _missing_data_error(info, cause, may_be_pheno=is_epistasis) from error
    digests = {
        "samples_fingerprint": fingerprint_of_groups(chosen.groups),
        "model_fingerprint": chosen.model_fingerprint,
    }
    if any(info.provenance.input.get(key) != digest for key, digest in digests.items()):
        if pheno:
            raise InputError(
                "--pheno and the other side files do not give the trait, covariates and samples "
                f"that {info.path} was scanned with. Give the same values, or scan again."
            )
        cause = "its phenotypes, covariates or lists of samples have changed"
        raise _missing_data_error(info, cause, may_be_pheno=is_epistasis)
    data: Columns = {GROUP + name: pack(members) for name, members in chosen.groups.items()}
    if model := chosen.model:
        if count := values.get("pcs"):
            with scratch_context(session) as context:
                model = model.with_components(
                    components_of(context, study.whole(model.used), count)
                )
        data[MODEL] = model.to_array()
    return data


def _options_that_choose_samples(info: ResultInfo[Any], pheno: str | None) -> dict[str, Any]:
    """Return the scan's options, without those whose files need not be there."""
    unneeded = {"variants", *(field.name for field in (*fields(PairOptions), *fields(ReadOptions)))}
    if not info.provenance.options.get("pcs"):
        unneeded.add("exclude_variants")
    values = {
        name: value for name, value in info.provenance.options.items() if name not in unneeded
    }
    if pheno:
        values["pheno"] = pheno
    for name in (*_OF_SAMPLES, "exclude_variants"):
        for path in as_list(values.get(name)):
            if not os.path.isfile(path):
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
