"""An analysis's covariates, from reading them to adding the principal components of --pcs."""

from dataclasses import replace
from typing import Any

import numpy as np

from dscan.analyses.adjustment import Adjustment, adjust
from dscan.analyses.pca.components import components_of, pruning_fingerprint
from dscan.jobs import Fingerprint, Fingerprints, PairAnalysis
from dscan.messages.errors import InputError
from dscan.options import CovariateOptions
from dscan.results.private import MODEL


def read_covariates(
    analysis: PairAnalysis[Any], options: CovariateOptions
) -> tuple[Adjustment | None, Fingerprints]:
    """Read the covariates of an analysis without a trait, and drop its samples that lack one."""
    study = analysis.study
    model = None
    if options.adjusts:
        no_trait = np.zeros(len(study.samples))
        model = adjust(study.stores.first.samples, study.samples, no_trait, options)
        used = len(model.trait)
        least = len(model.covariates) + (options.pcs or 0) + 2
        if used < least:
            raise InputError(
                f"So many covariates need at least {least} samples, and {used} can be used. "
                "Give fewer."
            )
        analysis.study = study.narrowed(model.used)
        analysis.groups = {"all": model.used}
        samples = study.describe_samples(used, **model.removed)
        analysis.summary = analysis.summary.replace(samples=samples)
    return model, {
        "model_fingerprint": Fingerprint(model.fingerprint if model else None, "covariates"),
        "pruning_fingerprint": pruning_fingerprint(study.stores, options.pcs),
    }


def complete_model(analysis: PairAnalysis[Any], model: Adjustment, pcs: int | None) -> Adjustment:
    """Add `pcs` principal components to a model, describe it, and keep it in the private folder."""
    workspace = analysis.context.workspace
    if pcs and MODEL in workspace.earlier_sample_data:
        # Another processor's components could differ slightly from those of the earlier tiles.
        kept = Adjustment.from_array(workspace.earlier_sample_data[MODEL], model.is_quantity)
        as_kept = replace(model, used=kept.used, trait=kept.trait, covariates=kept.covariates)
        model = model.narrowed(as_kept)
    elif pcs:
        genome = analysis.study.whole(model.used)
        may_start_gpus = not analysis.has_gpu_pass(analysis.options)
        model = model.with_components(components_of(analysis.context, genome, pcs, may_start_gpus))
    analysis.summary = analysis.summary.replace(covariates=model.description, pcs=pcs)
    analysis.warn(*model.warnings)
    # A dry run's components are stand-ins, which must never be kept.
    if analysis.result_class and not analysis.context.session.dry_run:
        workspace.sample_data[MODEL] = model.to_array()
    return model
