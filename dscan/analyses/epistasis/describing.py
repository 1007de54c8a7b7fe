"""What a scan's summary says of its samples and its phenotype."""

from dscan.analyses.epistasis.result import PhenotypeSummary
from dscan.analyses.epistasis.trait import ChosenSamples
from dscan.analyses.null_model.model import NullModel
from dscan.analyses.null_model.summary import SCALE_WORDS, NullModelSummary
from dscan.results.records import SampleCounts
from dscan.stats.linear import residuals
from dscan.study import Study
from dscan.tables.phenotypes import Phenotype


def describe_samples(
    study: Study,
    phenotype: Phenotype,
    chosen: ChosenSamples,
    null: NullModel,
    found: NullModelSummary,
) -> tuple[SampleCounts, PhenotypeSummary]:
    """Say which samples are used, and where their phenotype came from."""
    adjustment = null.adjustment
    used = len(adjustment.trait)
    removed = {"no_stratum": chosen.strata.without} if chosen.strata else {}
    if chosen.sex:
        removed["no_sex"] = chosen.without_sex
    removed |= chosen.model.removed
    if found.copies:
        removed["copies"] = found.copies
    if determined := len(chosen.model.trait) - used - found.copies:
        removed["status_determined"] = removed.get("status_determined", 0) + determined
    unknown = int(study.samples.sum()) - used - sum(removed.values())
    samples = study.describe_samples(used, no_phenotype=unknown, **removed)
    scale = SCALE_WORDS.get(found.scale or "")
    described = PhenotypeSummary(
        source=phenotype.source,
        coding=f"{phenotype.coding}, {scale}" if scale else phenotype.coding,
        samples_not_in_file=phenotype.absent,
        unmatched_rows=phenotype.unmatched,
    )
    if phenotype.quantity is None:
        cases = int(adjustment.trait.sum())
        return samples.replace(cases=cases, controls=used - cases), described
    model = null.conditioned or adjustment
    spread = float(residuals(model.covariates, model.trait).std())
    return samples, described.replace(residual_sd=spread)
