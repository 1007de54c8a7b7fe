"""An analysis from outside dscan: for each variant, how many others it is in LD with."""

from dataclasses import dataclass

import numpy as np

from dscan.arrays import pack
from dscan.engine import Pass, SumByKey
from dscan.jobs import JobPlan, PairAnalysis
from dscan.kernels import GenotypePacking, Screen
from dscan.options import ScanOptions, number, option
from dscan.stats.linkage import from_genotypes
from dscan.study import make_rules


class PartnerOptions(ScanOptions):
    min_r2: float = option(0.5, number(0, 1), "A partner has at least this r2.")


@dataclass
class CountPartners(SumByKey):
    min_r2: float

    def screen(self, packing):
        return Screen("r2_genotype", self.min_r2)

    def values(self, pairs):
        r2 = from_genotypes(pairs.counts[:, 0])["r2"]
        linked = r2 >= self.min_r2
        both_ends = np.concatenate([pairs.a.row[linked], pairs.b.row[linked]])
        return both_ends, {"r2": np.tile(r2[linked], 2)}


class Partners(PairAnalysis[PartnerOptions]):
    name = "partners"
    options_class = PartnerOptions

    def plan(self):
        selection = self.select()
        selection.apply_filters(self.options)
        rules = make_rules(self.study, self.options)
        spec = self.pairs(selection, rules, GenotypePacking((pack(self.study.samples),)))
        return JobPlan([Pass("partners", spec, CountPartners(self.options.min_r2))])

    def run(self, execution):
        rows, partners, sums = SumByKey.totals(execution.run(execution.passes[0]), "r2")
        table = np.column_stack([rows, partners, sums])[partners > 0]
        draft = execution.draft(self.context.files[0])
        np.savetxt(draft, table, "%.15g", header="row partners sum_r2")
        return {}
