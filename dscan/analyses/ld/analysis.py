"""The scan for pairs whose r2 reaches a threshold."""

from dataclasses import replace

from dscan.analyses.covariate_model import complete_model, read_covariates
from dscan.analyses.ld.correlation import AdjustedR2, Correlator, describe_correlation
from dscan.analyses.ld.measure import R2, WithP
from dscan.analyses.ld.method import is_inbred
from dscan.analyses.ld.pairs import LdPairs, ld_pairs
from dscan.analyses.ld.result import LdResult, LdSummary
from dscan.analyses.ld.significance import ALPHA, FarPairRule
from dscan.engine import Measure, Pass
from dscan.jobs import Fingerprints, JobPlan, PairAnalysis
from dscan.options import LdOptions
from dscan.results.records import ThresholdSummary


class Ld(PairAnalysis[LdOptions]):
    """`dscan ld`."""

    name = "ld"
    options_class = LdOptions
    result_class = LdResult
    summary_class = LdSummary

    @classmethod
    def has_gpu_pass(cls, options: LdOptions) -> bool:
        return options.min_r2 > 0 and not options.adjusts

    @property
    def oldest_format(self) -> int:
        # Format 1 took each sample's ploidy from the scan's regions, not from the whole store.
        return 2 if self.options.missing == "impute" else 1

    def read_side_files(self) -> Fingerprints:
        self._model, fingerprints = read_covariates(self, self.options)
        return fingerprints

    def plan(self) -> JobPlan:
        """Plan the one pass, which has covariates if the options give any."""
        options = self.options
        min_r2 = options.min_r2
        self.summary = self.summary.replace(threshold=_describe_threshold(options))
        measures: list[Measure]
        if self._model:
            model = complete_model(self, self._model, options.pcs)
            pairs = ld_pairs(self, self.study, replace(options, method="genotype"))
            spec = replace(pairs.spec, evaluator=Correlator(model, min_r2))
            self.summary = self.summary.replace(method_description=describe_correlation(model))
            measures = [AdjustedR2()]
        else:
            pairs = ld_pairs(self, self.study, options)
            spec = pairs.spec
            measures = [R2(pairs.method, min_r2), R2("genotype", min_r2, columns_of=pairs.method)]
        shown = None
        if self._has_p(pairs):
            significant_p = ALPHA / spec.total
            inbred = self.summary.method == "haplotype" and is_inbred(pairs.selection)
            self.summary = self.summary.replace(significant_p=significant_p, is_inbred=inbred)
            measures = [
                WithP(measure, significant_p, options.max_p, inbred) for measure in measures
            ]
            shown = FarPairRule.of_scan(options, significant_p, inbred)
        hits = self.hits(measures, shown=shown)
        return JobPlan([Pass("scan", spec, hits)], hits.table)

    def _has_p(self, pairs: LdPairs) -> bool:
        """Tell whether the rows get a p. A result that is continued keeps its columns."""
        if earlier := self.context.earlier:
            return "p" in earlier.figures
        options = self.options
        if options.max_p or options.min_distance_kb:
            return True
        return pairs.selection.crosses_contigs(pairs.spec.rules)


def _describe_threshold(options: LdOptions) -> ThresholdSummary:
    """Return the rule that makes a pair a hit, for the summary."""
    threshold = ThresholdSummary(r2=options.min_r2, rule=f"r2 >= {options.min_r2:g}")
    if options.max_p is None:
        return threshold
    return threshold.replace(p=options.max_p, rule=f"{threshold.rule} and p <= {options.max_p:g}")
