"""The result of an LD scan: its record, its columns and its summary."""

import numpy as np
from msgspec import UNSET, UnsetType

from dscan.analyses.pair_result import PairResult
from dscan.arrays import Columns, Flags
from dscan.results.arrow import from_numpy, to_numpy
from dscan.results.records import ResultInfo, StudySummary
from dscan.results.result import PlinkColumns
from dscan.results.schema import BY_INDEX, INT, TEXT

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

    @property
    def min_r2(self) -> float:
        """Return the lowest r2 that makes a pair a hit."""
        return (self.threshold and self.threshold.r2) or 0.0


def rare_hits(is_hit: Flags, a: Columns, b: Columns) -> dict[str, int]:
    """Return a tally of the hits that have a variant with a very low minor allele count."""
    is_rare = np.minimum(a["minor_count"], b["minor_count"]) < _RARE_COUNT
    return {"rare_hits": int(np.count_nonzero(is_hit & is_rare))}


class LdResult(PairResult):
    study_class = LdSummary
    figure_function = "dscan.figures.content.ld_result:plot_ld_result"
    threshold_columns = {"min_r2": "r2"}
    types = {"n": INT, "method": TEXT}
    best_first = [("r2", "descending"), *BY_INDEX]
    is_listed_best_first = False

    def _plink_report(self) -> tuple[str, PlinkColumns]:
        """Return the suffix and the columns of PLINK's .ld report."""
        return ".ld", _PLINK_LD

    def _describe_hits(self, info: ResultInfo[LdSummary]) -> str:
        """Say how many hits there are, and what share of them have a very rare variant."""
        text = super()._describe_hits(info)
        if info.hits:
            share = (info.study.rare_hits or 0) / info.hits
            text += f"; {share:.1%} hold a minor allele count under {_RARE_COUNT}"
        return text
