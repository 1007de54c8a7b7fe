"""The scan for pairs whose r2 reaches a threshold."""

from dataclasses import replace

from dscan.analyses.covariate_model import complete_model, read_covariates
from dscan.analyses.ld.correlation import AdjustedR2, Correlator, describe_correlation
from dscan.analyses.ld.measure import R2
from dscan.analyses.ld.pairs import ld_pairs
from dscan.analyses.ld.result import LdResult, LdSummary
from dscan.engine import Pass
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
        threshold = ThresholdSummary(r2=min_r2, rule=f"r2 >= {min_r2:g}")
        self.summary = self.summary.replace(threshold=threshold)
        if self._model:
            model = complete_model(self, self._model, options.pcs)
            spec = ld_pairs(self, self.study, replace(options, method="genotype")).spec
            spec = replace(spec, evaluator=Correlator(model, min_r2))
            self.summary = self.summary.replace(method_description=describe_correlation(model))
            hits = self.hits([AdjustedR2()])
        else:
            spec, method, _ = ld_pairs(self, self.study, options)
            hits = self.hits([R2(method, min_r2), R2("genotype", min_r2, columns_of=method)])
        return JobPlan([Pass("scan", spec, hits)], hits.table)
