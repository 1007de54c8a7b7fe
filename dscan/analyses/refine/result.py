"""A refined result: its records, its columns and its summary."""

import pyarrow as pa
from msgspec import UNSET, UnsetType

from dscan.analyses.epistasis.result import PLINK_PAIR, EpistasisSummary, TraitResult
from dscan.analyses.epistasis.significance import Significance
from dscan.analyses.null_model.summary import describe_conditions, describe_relatedness
from dscan.messages.display import counted, duration, p_value
from dscan.options import EpistasisOptions, RefineOptions
from dscan.options.refining import LOCUS_R2
from dscan.results.records import Hit, Json, JsonRecord, ResultInfo, VariantLabel
from dscan.results.result import PlinkColumns
from dscan.results.schema import INT, TEXT
from dscan.results.summary import (
    SummaryRows,
    describe_covariates,
    describe_used,
    labelled_rows,
    name_pair,
)

_ALSO_GIVEN = "also given ancestry and better leads"
_LABELS_OF_FITS = {"lrt": "Tests", "odds_ratio": "Odds ratios", "effect": "Effects"}


class SignificantCounts(JsonRecord, frozen=True, kw_only=True):
    """How many hits, and how many locus pairs, are significant after refining."""

    hits: int
    locus_pairs: int


class RefinedSummary(EpistasisSummary, frozen=True, kw_only=True):
    """The scan's summary, with the samples, covariates and findings of `refine`."""

    refined_from: str = ""
    """The path of the scan's result."""
    scan_options: Json | UnsetType = UNSET
    scan_covariates: str | UnsetType = UNSET
    """The names of the covariates that the scan allowed for."""
    conditioned_on: list[VariantLabel] | UnsetType = UNSET
    ancestry_components: int | UnsetType = UNSET
    """How many principal components `p_given_ancestry` allows for. Unset before format 3."""
    flags: dict[str, dict[str, int]] | UnsetType = UNSET
    """For each kind of fit, how many hits have each flag. Unset until all are fitted."""
    locus_pairs: int | UnsetType = UNSET
    significant: SignificantCounts | UnsetType = UNSET


class RefinedResult(TraitResult):
    study_class = RefinedSummary
    types = dict.fromkeys(["lrt_df", "lrt_rank", "n_used", "locus_pair"], INT)
    types |= dict.fromkeys(["lrt_flag", "odds_ratio_flag", "effect_flag"], TEXT)
    types |= dict.fromkeys(["is_lead", "is_significant"], pa.bool_()) | TraitResult.types
    threshold_columns = {"max_p": "lrt_p"}
    # A p may be NaN, which cannot be sorted.
    best_first = [("lrt_rank", "ascending")]
    neglog10_p_column = "lrt_neglog10_p"
    lead_column = "is_lead"

    @staticmethod
    def significance(info: ResultInfo[RefinedSummary]) -> Significance:
        """Return Bonferroni's rule for `lrt_p`, and for any further tests."""
        rule = Significance.by_bonferroni("lrt_p", _alpha(info), info.pairs_tested)
        if info.study.ancestry_components is UNSET:
            return rule
        return rule._replace(words=f"{rule.words}, {_ALSO_GIVEN}", flag="is_significant")

    @classmethod
    def describe(cls, info: ResultInfo[RefinedSummary]) -> SummaryRows:
        """Return the summary's rows on the scan, the samples, covariates and conditioning."""
        study = info.study
        covariates = describe_covariates(study)
        if study.scan_covariates:
            covariates.insert(0, f"those of the scan: {study.scan_covariates}")
        return [
            ("Scan", f"{study.refined_from}: {study.method}, {study.threshold.rule}"),
            ("Samples", describe_used(study.samples)),
            *labelled_rows("Covariates", covariates or ["none"]),
            ("Conditioned", _describe_conditioning(info)),
            *(describe_relatedness(study.null_model) if study.null_model else []),
            *_describe_ancestry(study),
        ]

    def _plink_report(self) -> tuple[str, PlinkColumns]:
        """Return the suffix and the columns of a PLINK report of the likelihood-ratio tests."""
        test = {"lrt_statistic": ("STAT", 12), "lrt_df": ("DF", 4), "lrt_p": ("P", 12)}
        if "effect" in self._schema.names:
            return ".epi.qt", PLINK_PAIR | {"effect": ("BETA_INT", 12)} | test
        return ".epi.cc", PLINK_PAIR | test

    def _describe_share_done(self, info: ResultInfo[RefinedSummary]) -> str:
        return "not all of its regressions"

    def _describe_time(self, info: ResultInfo[RefinedSummary]) -> str:
        return duration(info.seconds)

    def _describe_findings(self, info: ResultInfo[RefinedSummary]) -> SummaryRows:
        """Return the summary's rows on significant hits, the fits' flags, and the best leads."""
        study = info.study
        if study.flags is UNSET:
            return []
        p_limit = _alpha(info) / info.pairs_tested
        rows = [
            ("Hits", f"{info.hits:,}, of {counted(info.pairs_tested, 'pair')} tested"),
            ("Significant", _describe_significant(study, p_limit)),
        ]
        for fit, label in _LABELS_OF_FITS.items():
            counts = study.flags.get(fit, {})
            if flags := [f"{count:,} {flag}" for flag, count in counts.items() if count]:
                rows.append((label, ", ".join(flags)))
        grouping = _describe_grouping(info.provenance.options_as(RefineOptions))
        rows.append(("Locus pairs", f"{study.locus_pairs:,}, by {grouping}"))
        leads = [_describe_lead(lead, p_limit) for lead in info.best]
        return rows + labelled_rows("Best leads", leads)


def _alpha(info: ResultInfo[RefinedSummary]) -> float:
    """Return the family-wise error rate that the scan was given."""
    return info.provenance.options_as(EpistasisOptions).alpha


def _describe_significant(study: RefinedSummary, p_limit: float) -> str:
    """Say how many locus pairs and hits are significant, and by which rule."""
    rule = f"lrt_p < {p_limit:.3g}, by Bonferroni over all those pairs"
    counts = study.significant
    if not counts:
        # Format 1 did not count them.
        return rule
    if study.ancestry_components is not UNSET:
        rule += f", {_ALSO_GIVEN}"
    if not counts.hits:
        return f"none has {rule}"
    return (
        f"{counted(counts.locus_pairs, 'locus pair')}, with {counted(counts.hits, 'hit')}: {rule}"
    )


def _describe_grouping(options: RefineOptions) -> str:
    """Say by which rule hits were grouped into locus pairs."""
    min_r2 = LOCUS_R2 if options.locus_r2 is None else options.locus_r2
    reach = "on one chromosome" if options.locus_kb is None else f"within {options.locus_kb:g} kb"
    rule = f"r2 >= {min_r2:g} {reach} at both ends"
    if options.locus_r2 is None and options.locus_kb is None:
        rule += ", or as a better lead explains them"
    return rule


def _describe_conditioning(info: ResultInfo[RefinedSummary]) -> str:
    """Say which variants the regressions were conditioned on, and how those were chosen."""
    variants = info.study.conditioned_on
    if not variants:
        return "on no variant"
    is_selected = info.provenance.options_as(RefineOptions).condition == "auto"
    return describe_conditions(variants, is_selected, most=30)


def _describe_ancestry(study: RefinedSummary) -> SummaryRows:
    """Return the summary's row on any components that a finding must also hold given."""
    if not study.ancestry_components:
        return []
    components = counted(study.ancestry_components, "principal component")
    return [("Ancestry", f"a finding must hold given each of its variants times {components}")]


def _describe_lead(lead: Hit, p_limit: float) -> str:
    """Give a lead's variants, its p, its effect with the interval, and the size of its group."""
    p = lead["lrt_p"]
    test = "no p" if p is None else f"p {p_value(p, lead['lrt_neglog10_p'])}"
    column = "effect" if "effect" in lead else "odds_ratio"
    name = column.replace("_", " ")
    if lead[column] is None:
        effect = f"no {name}"
    else:
        interval = f"{lead[f'{column}_low']:.3g} to {lead[f'{column}_high']:.3g}"
        effect = f"{name} {lead[column]:.3g} ({interval})"
    verdict = "significant" if p is not None and p < p_limit else "not significant"
    if verdict == "significant" and not lead.get("is_significant", True):
        given = "ancestry" if lead["p_given_leads"] is None else "better leads"
        verdict = f"not significant given {given}"
    return (
        f"{name_pair(lead)}  {verdict}: {_with_flag(test, lead['lrt_flag'])}, "
        f"{_with_flag(effect, lead[f'{column}_flag'])}, {counted(lead['locus_hits'], 'hit')}"
    )


def _with_flag(text: str, flag: str) -> str:
    """Return the text, followed by the flag of its fit unless that is `ok`."""
    return text if flag == "ok" else f"{text} [{flag}]"
