"""The figures of LD that each method gives, and what makes a pair a hit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dscan.analyses.ld.result import rare_hits
from dscan.analyses.ld.significance import carriers_p
from dscan.arrays import Array, Columns, Counts, Floats
from dscan.engine import Measure, PairValues
from dscan.engine.hits import Judgement
from dscan.kernels import Screen
from dscan.results.coding import distinct_rows
from dscan.stats import linkage


class _Estimator(NamedTuple):
    figures: tuple[str, ...]
    compute: Callable[[Array], Columns]


_CORRELATION = ("n", "freq_a", "freq_b", "r", "r2")
_ESTIMATORS = {
    "haplotype": _Estimator((*_CORRELATION, "d", "dprime"), linkage.from_haplotypes),
    "genotype": _Estimator(_CORRELATION, linkage.from_genotypes),
    "ml": _Estimator((*_CORRELATION, "d", "dprime"), linkage.by_maximum_likelihood),
}


@dataclass(frozen=True)
class R2:
    """The measure of a scan whose hits reach `min_r2`."""

    method: str
    min_r2: float
    columns_of: str = ""
    """The method whose figures the scan has, if that is another. Those that it lacks are NaN."""

    @property
    def figures(self) -> tuple[str, ...]:
        """Name the hit table's columns after those of the two variants."""
        return *_ESTIMATORS[self.columns_of or self.method].figures, "method"

    def screen(self, floor: float = 0.0) -> Screen:
        return Screen(f"r2_{self.method}", max(self.min_r2, floor))

    def r2(self, counts: Counts) -> tuple[Floats, Array]:
        """Return each pair's r2, and the number of independent observations behind it."""
        figures = _ESTIMATORS[self.method].compute(counts[:, 0])
        # Haplotypes that are only estimated vary as much by chance as the genotypes do.
        return figures["r2"], figures["n"] // 2 if self.method == "ml" else figures["n"]

    def judge(self, candidates: PairValues, floor: float) -> Judgement:
        """Compute the figures of each distinct table of counts, and find the hits."""
        # Among rare variants, most tables recur.
        tables, codes = distinct_rows(candidates.counts[:, 0])
        figures = _ESTIMATORS[self.method].compute(tables)
        figures["method"] = np.array(self.method)
        figures |= {name: np.array(np.nan) for name in self.figures if name not in figures}
        passes = figures["r2"] >= self.min_r2
        is_hit = np.ones(len(codes), np.bool_) if passes.all() else passes.take(codes)
        return Judgement(is_hit, figures, rare_hits(is_hit, candidates.a, candidates.b), codes)


@dataclass(frozen=True)
class WithP:
    """A measure of LD whose hits also have the p of their carriers' overlap."""

    measure: Measure
    significant_p: float
    max_p: float | None
    """If set, a hit's p is at most this."""
    is_inbred: bool

    @property
    def figures(self) -> tuple[str, ...]:
        """Name the hit table's columns after those of the two variants."""
        return *self.measure.figures, "p"

    def screen(self, floor: float = 0.0) -> Screen:
        return self.measure.screen(floor)

    def judge(self, candidates: PairValues, floor: float) -> Judgement:
        """Add p to the measure's figures, and count the hits that are significant."""
        is_hit, figures, tallies, codes = self.measure.judge(candidates, floor)
        counts = candidates.counts[:, 0]
        if codes is None:
            p = figures["p"] = carriers_p(counts, self.is_inbred)
        else:
            candidate_with_table = np.empty(len(figures["r2"]), np.intp)
            candidate_with_table[codes] = np.arange(len(codes))
            figures["p"] = carriers_p(counts.take(candidate_with_table, axis=0), self.is_inbred)
            p = figures["p"].take(codes)
        if self.max_p is not None:
            is_hit = is_hit & (p <= self.max_p)
            tallies = rare_hits(is_hit, candidates.a, candidates.b)
        tallies["significant_hits"] = int(np.count_nonzero(is_hit & (p < self.significant_p)))
        return Judgement(is_hit, figures, tallies, codes)
