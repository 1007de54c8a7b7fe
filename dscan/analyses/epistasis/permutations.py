"""Permutations: each shuffle of the labels, the pass that scans them, and the threshold they give.

The pass is one long scan of copies of the grid. Each copy has blocks of its own, which hold the
same variants under other labels, and of each only the best pair's -log10(p) is kept.
"""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from dscan.analyses.epistasis.association import Association
from dscan.arrays import Columns, Counts, Flags, Floats, Ints, pack
from dscan.cluster.work import Offer
from dscan.engine import Fold, MaxByKey, Pairs, PairSource
from dscan.engine.blocks import LoadedBlock
from dscan.fs import unique
from dscan.kernels import Calls, GenotypePacking, Screen, Workload
from dscan.machine.resources import Resources
from dscan.messages.display import p_value
from dscan.stats.association import single_variant_p
from dscan.stats.familywise import p_fwer, strength_to_beat
from dscan.stats.regression import shuffled_places
from dscan.tiles import Ranges, Rectangle

# Were every p exact, even the best of 19 permutations would be so low once in a thousand runs.
_FAR_BELOW = 1e-3
# Rows of a panel where a whole permutation is small, so that one task can take many.
_SMALL_ROWS = 256
_FIRST_CANDIDATES = 512
_TOO_STRICT = (
    "Shuffled labels reach p-values far below Bonferroni's limit, so the test's own p is too low "
    "here, and the threshold leaves little power. The usual causes are rare variants (use --maf), "
    "pairs in LD (raise --ld-width), and strata that differ much (use --pcs or --covar)."
)


@dataclass(frozen=True, eq=False)
class Labels:
    """Flags and numbers for each of the store's samples."""

    case: Flags
    control: Flags
    stratum: Counts

    def packing(self, random: np.random.PCG64) -> GenotypePacking:
        """Of shuffled cases and controls. Every stratum keeps its numbers of each."""
        used, case = self.case | self.control, np.zeros_like(self.case)
        case[used] = self.case[used][shuffled_places(self.stratum[used], random)]
        return GenotypePacking((pack(case), pack(used & ~case)))


@dataclass(frozen=True, eq=False)
class FamilyWise:
    """A measure with the column `p_fwer`."""

    measure: Association
    null: Floats = field(default_factory=lambda: np.empty(0))
    """Each permutation's best -log10(p), ascending. A dry run has none."""
    alpha: float = 1.0
    """A hit meets this too."""

    @property
    def figures(self) -> tuple[str, ...]:
        figures = self.measure.figures
        place = figures.index("neglog10_p") + 1
        return (*figures[:place], "p_fwer", *figures[place:])

    @property
    def bar(self) -> float:
        return strength_to_beat(self.null, self.alpha)

    def screen(self, floor: float = 0.0) -> Screen:
        return self.measure.screen(max(floor, self.bar))

    def finish(
        self, counts: Counts, a: Columns, b: Columns, floor: float
    ) -> tuple[Flags, Columns, dict[str, int]]:
        hit, figures, _ = self.measure.finish(counts, a, b, max(floor, self.bar))
        figures["p_fwer"] = p_fwer(figures["neglog10_p"], self.null)
        hit &= figures["p_fwer"] <= self.alpha
        return hit, figures, self.measure.tallies(hit, figures)


@dataclass(frozen=True, kw_only=True, eq=False)
class Shuffles:
    count: int
    seed: int
    packing: Callable[[np.random.PCG64], GenotypePacking]
    """Makes that of a permutation."""
    marginal_p: float
    """A variant is marginal in a permutation if its single p is below this for those labels."""
    measure: Association
    """The scan's without permutations."""
    alpha: float | None
    """None if another option says which pairs are hits."""

    def measure_with(self, best: list[float]) -> FamilyWise:
        """The scan's own, once each permutation's `best` is known."""
        if self.alpha is None:
            return FamilyWise(self.measure, np.sort(best))
        return FamilyWise(replace(self.measure, max_p=1.0), np.sort(best), self.alpha)

    def verdict(self, state: Columns) -> dict[str, Any]:
        """Each one's `best`, any `threshold` that they set, and `warnings`."""
        found = dict(zip(state.get("key", ()), state.get("value", ()), strict=True))
        # Which of two pairs that tie but for rounding is found depends on the tiling.
        best = [float(f"{found.get(number, 0):.12g}") for number in range(self.count)]
        if self.alpha is None:
            return {"best": best, "threshold": None, "warnings": []}
        bar, bonferroni = self.measure_with(best).bar, self.measure.max_p
        p, (statistic, words) = 10.0**-bar, self.measure.statistic_at(bar)
        rule = (
            f"p_fwer <= {self.alpha:g}, which is p < {p_value(p, bar)} (Bonferroni's limit is "
            f"{bonferroni:.3g}){words}"
        )
        warnings = [_TOO_STRICT] if p < _FAR_BELOW * bonferroni else []
        threshold = {"p": p, "statistic": statistic, "rule": rule}
        return {"best": best, "threshold": threshold, "warnings": warnings}


class ShuffledSource(PairSource):
    """The scan's pairs, with a packing for each permutation."""

    rehearses = True

    def __init__(self, scan: PairSource, shuffles: Shuffles) -> None:
        vars(self).update(vars(scan))
        self.id, self.copies, self.total = unique(), shuffles.count, shuffles.count * scan.total
        self._shuffles, self.marginal_screen = shuffles, shuffles.measure.marginal_screen
        self._at_once = 1

    def tiles(self, done: Ranges) -> Iterable[Rectangle]:
        return self.grid.copies(self.copies, self.blocks, done)

    def workload(self, fold: Fold[Pairs]) -> Workload:
        return replace(super().workload(fold), packings=self._at_once, is_repacked=True)

    def open(self, fold: Fold[Pairs], resources: Resources) -> Offer:
        shuffles, self._at_once = self._shuffles, min(self.copies, resources.threads + 1)
        self.packing_of = lru_cache(2 * self._at_once)(
            lambda number: shuffles.packing(np.random.PCG64([shuffles.seed, number]))
        )
        offer = super().open(fold, resources)
        is_small = self.blocks <= offer.height < _SMALL_ROWS
        return replace(offer, height=_SMALL_ROWS) if is_small else offer

    def load(self, number: int) -> LoadedBlock:
        started, (permutation, own) = time.perf_counter(), divmod(number, self.blocks)
        packing, variants = self.packing_of(permutation), self.variants_of(own)
        used = np.ones(len(variants["row"]), np.bool_)
        load, key = partial(self.load_calls, variants, used, packing), (self.id, "calls", own)
        calls = self.cache.fetch(key, load) if self.budget.keeps_calls else load()
        if limit := self._shuffles.marginal_p:
            used = ~(self.single_p(variants["row"], calls, packing) < limit)
        return self.pack_block(number, variants, calls, packing, used, started)

    def single_p(self, rows: Ints, calls: Calls, packing: GenotypePacking) -> Floats:
        return single_variant_p(*self.kernel.count(calls, packing))


class BestOfEach(MaxByKey):
    """The highest -log10(p) of each permutation. The best so far raises its screen."""

    raises_screen = True

    def __init__(self, measure: Association) -> None:
        self._measure = replace(measure, max_p=1.0, min_statistic=0.0)
        self._floors: dict[int, float] = {}

    def screen(self, packing: int) -> Screen:
        return self._measure.screen(self._floors.get(packing, 0.0))

    def values(self, pairs: Pairs) -> tuple[Ints, Floats]:
        tables, number, best = pairs.counts, pairs.packing, 0.0
        if pairs.a.block.is_marginal or pairs.b.block.is_marginal:
            tables = tables[self._measure.interacts(tables)]
        # The first few raise the floor, which spares fitting most of the rest.
        for counts in filter(len, np.split(tables, [_FIRST_CANDIDATES])):
            floor = self._floors.get(number, 0.0)
            best = max(best, self._measure.strongest(counts, floor))
            # A little lower, so that its statistic, which is slow to find, is mostly known already.
            self._floors[number] = max(floor, math.floor(4 * best - 1e-6) / 4)
        pairs.screen.threshold = self.screen(number).threshold
        return np.array([number]), np.array([best])
