"""The result of an LD scan: its record, its columns and its summary."""

from dataclasses import replace

import numpy as np
from msgspec import UNSET, UnsetType

from dscan.analyses.ld.significance import ALPHA, FarPairRule
from dscan.analyses.pair_result import PairResult
from dscan.arrays import Columns, Flags
from dscan.arrow import from_numpy, to_numpy
from dscan.options import LdOptions
from dscan.results.log import State
from dscan.results.manifest import Manifest
from dscan.results.records import Hit, ResultInfo, StudySummary
from dscan.results.result import PlinkColumns
from dscan.results.rows import Rows
from dscan.results.schema import BY_INDEX, INT, TEXT
from dscan.results.summary import SummaryRows

_RARE_COUNT = 5
_PLINK_LD: PlinkColumns = {
    "chrom_a": ("CHR_A", 6),
    "pos_a": ("BP_A", 12),
    "id_a": ("SNP_A", 12),
    "chrom_b": ("CHR_B", 6),
    "pos_b": ("BP_B", 12),
    "id_b": ("SNP_B", 12),
    "r2": ("R2", 12),
    "dprime": ("DP", 12, lambda dprime: from_numpy(np.abs(to_numpy(dprime)))),
}


class LdSummary(StudySummary, frozen=True, kw_only=True):
    """What an LD scan says of its study."""

    method: str = ""
    method_reason: str = ""
    method_across_contigs: str | UnsetType = UNSET
    """The method for pairs on two contigs, if it is another."""
    rare_hits: int | UnsetType = UNSET
    """How many hits have a variant with a minor allele count below five."""
    significant_p: float | UnsetType = UNSET
    """Bonferroni's limit, if the rows have a p."""
    significant_hits: int | UnsetType = UNSET
    """How many hits have a p below that."""
    is_inbred: bool | UnsetType = UNSET
    """Whether that p counts a sample's two haplotypes as one."""

    @property
    def min_r2(self) -> float:
        """Return the lowest r2 that makes a pair a hit."""
        return (self.threshold and self.threshold.r2) or 0.0


def rare_hits(is_hit: Flags, a: Columns, b: Columns) -> dict[str, int]:
    """Return a tally of the hits that have a variant with a very low minor allele count."""
    is_rare = np.minimum(a["minor_count"], b["minor_count"]) < _RARE_COUNT
    return {"rare_hits": int(np.count_nonzero(is_hit & is_rare))}


def far_pair_rule(info: ResultInfo[LdSummary]) -> FarPairRule | None:
    """Return the rule for which of a result's far pairs are shown, unless its rows have no p."""
    if not info.study.significant_p:
        return None
    options = info.provenance.options_as(LdOptions)
    return FarPairRule.of_scan(options, info.study.significant_p, bool(info.study.is_inbred))


class LdResult(PairResult):
    study_class = LdSummary
    figure_function = "dscan.figures.content.ld_result:plot_ld_result"
    threshold_columns = {"min_r2": "r2", "max_p": "p"}
    types = {"n": INT, "method": TEXT}
    best_first = [("r2", "descending"), *BY_INDEX]
    is_listed_best_first = False

    @classmethod
    def _study_of(cls, manifest: Manifest, state: State) -> StudySummary:
        """Return the summary of the study, which counts significant hits before any is found."""
        study = LdSummary.from_json(super()._study_of(manifest, state))
        if study.significant_p and not study.significant_hits:
            return study.replace(significant_hits=0)
        return study

    def shown_rows(self) -> Rows:
        """Return a reader of the hits, without the far pairs that are not significant."""
        rows = self.rows()
        return replace(rows, condition=far_pair_rule(self._info_at(rows.state)))

    def _plink_report(self) -> tuple[str, PlinkColumns]:
        """Return the suffix and the columns of PLINK's .ld report."""
        return ".ld", _PLINK_LD

    def _describe_findings(self, info: ResultInfo[LdSummary]) -> SummaryRows:
        """Return the summary's rows on the hits, and say which of them are shown as the best."""
        rows = super()._describe_findings(info)
        rule = far_pair_rule(info)
        if rule and info.study.significant_hits != info.hits:
            rows.append(("Far pairs", rule.words))
        return rows

    def _describe_hits(self, info: ResultInfo[LdSummary]) -> str:
        """Say how many hits are significant, or without a p how many have a very rare variant."""
        text = super()._describe_hits(info)
        if info.study.significant_p:
            limit = f"p < {info.study.significant_p:.3g} (Bonferroni, alpha {ALPHA:g})"
            text += f"; {info.study.significant_hits:,} significant at {limit}"
            if info.study.is_inbred:
                text += ", with each inbred sample's haplotypes as one"
        elif info.hits:
            share = (info.study.rare_hits or 0) / info.hits
            text += f"; {share:.1%} hold a minor allele count under {_RARE_COUNT}"
        return text

    def _describe_hit(self, hit: Hit) -> str:
        """Give the r2 of one of the best hits, and its p if it has one."""
        text = super()._describe_hit(hit)
        if "p" not in hit:
            return text
        return f"{text}, p {hit['p']:.3g}" if hit["p"] > 1e-300 else f"{text}, p < 1e-300"
