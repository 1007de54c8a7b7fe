"""Permutations: each shuffle of the labels, the pass that scans them, and the threshold they give.

The pass is one long scan of copies of the grid. Each copy has a packing of its own, which holds the
same variants under other labels, and of each only the best pair's -log10(p) is kept.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from dscan.analyses.epistasis.association import Association
from dscan.analyses.epistasis.fitter import ModelPacking, PairFitter
from dscan.analyses.epistasis.marginal import MarginalClasses
from dscan.analyses.epistasis.result import PermutationOutcome
from dscan.arrays import Columns, Counts, Flags, Floats, Ints, pack
from dscan.engine import MaxByKey, PackingPerCopy, Pairs, PairSpec, PairValues, Pass
from dscan.engine.extensions import BlockCalls
from dscan.engine.hits import Judgement
from dscan.kernels import GenotypePacking, Screen
from dscan.messages.display import p_value
from dscan.results.records import ThresholdSummary
from dscan.stats.association import single_variant_p
from dscan.stats.familywise import p_fwer, strength_to_beat
from dscan.stats.regression import stratified_permutation

# Were every p exact, even the best of 19 permutations would be so low once in a thousand runs.
_FAR_BELOW_BONFERRONI = 1e-3
_FIRST_CANDIDATES = 512
_TOO_STRICT = (
    "Shuffled labels reach p-values far below Bonferroni's limit, so the test's own p is too low "
    "here, and the threshold leaves little power. The usual causes are rare variants (use --maf), "
    "pairs in LD (raise --ld-width), and strata that differ much (use --pcs or --covar)."
)


@dataclass(frozen=True, eq=False)
class Labels:
    """Each of the store's samples' case status and stratum."""

    case: Flags
    control: Flags
    stratum: Counts

    def shuffled(self, random: np.random.PCG64) -> GenotypePacking:
        """Return the packing of shuffled cases and controls. Each stratum keeps its numbers."""
        used = self.case | self.control
        case = np.zeros_like(self.case)
        case[used] = self.case[used][stratified_permutation(self.stratum[used], random)]
        return GenotypePacking((pack(case), pack(used & ~case)))


class NullScan(NamedTuple):
    """How one permutation is made and scanned."""

    typical: GenotypePacking
    shuffle: Callable[[np.random.PCG64], GenotypePacking]
    """Makes the packing of one permutation."""
    fitter: PairFitter | None
    measure: Association
    has_marginal_rule: bool = True
    """Whether --marginal is applied. To do without it can only make the threshold stricter."""


@dataclass(frozen=True, eq=False)
class FamilyWise:
    """A measure with the further column `p_fwer`, the p that allows for all pairs."""

    measure: Association
    null: Floats = field(default_factory=lambda: np.empty(0))
    """Each permutation's best -log10(p), ascending. A dry run has none."""
    alpha: float = 1.0
    """A hit's `p_fwer` is at most this."""

    @property
    def figures(self) -> tuple[str, ...]:
        """Name the measure's columns, with `p_fwer` after `neglog10_p`."""
        figures = self.measure.figures
        offset = figures.index("neglog10_p") + 1
        return (*figures[:offset], "p_fwer", *figures[offset:])

    @property
    def least_neglog10_p(self) -> float:
        """Return the -log10(p) that a pair must exceed for its `p_fwer` to pass."""
        return strength_to_beat(self.null, self.alpha)

    def screen(self, floor: float = 0.0) -> Screen:
        return self.measure.screen(max(floor, self.least_neglog10_p))

    def judge(self, candidates: PairValues, floor: float) -> Judgement:
        """Judge candidates by the measure, and then by their `p_fwer`."""
        is_hit, figures, *_ = self.measure.judge(candidates, max(floor, self.least_neglog10_p))
        figures["p_fwer"] = p_fwer(figures["neglog10_p"], self.null)
        is_hit &= figures["p_fwer"] <= self.alpha
        return Judgement(is_hit, figures, self.measure.count_interacting(is_hit, figures))


@dataclass(frozen=True, kw_only=True, eq=False)
class Permutations:
    """The permutations of one scan."""

    count: int
    seed: int
    null_scan: NullScan
    marginal_p: float
    """A variant is marginal in a permutation if its single p is below this for those labels."""
    measure: Association
    """The scan's without permutations."""
    alpha: float | None
    """None if another option says which pairs are hits."""

    def make_pass(self, scan: PairSpec) -> Pass:
        """Return the pass that goes over the scan's pairs once for each permutation."""
        typical, _, fitter, measure, has_marginal_rule = self.null_scan
        packings = PackingPerCopy(typical, self.count, self._make_packing)
        classes = None
        if self.marginal_p and has_marginal_rule:
            classes = MarginalClasses(self._find_marginal, measure.marginal_screen)
        spec = replace(scan, packings=packings, evaluator=fitter, classes=classes)
        return Pass("permute", spec, BestOfEachPermutation(measure), repeats_main_pass=True)

    def _make_packing(self, number: int) -> GenotypePacking:
        """Return the packing of the permutation with this number."""
        return self.null_scan.shuffle(np.random.PCG64([self.seed, number]))

    def _find_marginal(self, block: BlockCalls) -> Flags:
        """Tell which of a block's variants are significant alone under its shuffled labels."""
        packing = block.packing
        assert isinstance(packing, GenotypePacking)
        if isinstance(packing, ModelPacking):
            p = packing.model.single(block.stores.planes(block.variants["row"]))["p_single"]
        else:
            p = single_variant_p(*block.kernel.count(block.calls, packing))
        is_marginal: Flags = p < self.marginal_p
        return is_marginal

    def measure_with(self, best: list[float]) -> FamilyWise:
        """Return the scan's measure, once each permutation's `best` -log10(p) is known."""
        if self.alpha is None:
            return FamilyWise(self.measure, np.sort(best))
        return FamilyWise(replace(self.measure, max_p=1.0), np.sort(best), self.alpha)

    def outcome(self, state: Columns) -> PermutationOutcome:
        """Turn the state of the finished pass into each permutation's best, and any threshold."""
        by_number = dict(zip(state.get("key", ()), state.get("value", ()), strict=True))
        # Which of two pairs that tie but for rounding is found depends on the tiling.
        best = [float(f"{by_number.get(number, 0):.12g}") for number in range(self.count)]
        if self.alpha is None:
            return PermutationOutcome(best=best)
        neglog10_p = self.measure_with(best).least_neglog10_p
        p = 10.0**-neglog10_p
        bonferroni = self.measure.max_p
        statistic, words = self.measure.statistic_at(neglog10_p)
        rule = (
            f"p_fwer <= {self.alpha:g}, which is p < {p_value(p, neglog10_p)} (Bonferroni's limit "
            f"is {bonferroni:.3g}){words}"
        )
        return PermutationOutcome(
            best=best,
            threshold=ThresholdSummary(p=p, statistic=statistic, rule=rule),
            warnings=[_TOO_STRICT] if p < _FAR_BELOW_BONFERRONI * bonferroni else [],
        )


class BestOfEachPermutation(MaxByKey):
    """Finds the highest -log10(p) of each permutation. The best so far raises its screen."""

    def __init__(self, measure: Association) -> None:
        self._measure = replace(measure, max_p=1.0, min_statistic=0.0)
        self._floors: dict[int, float] = {}

    def screen(self, packing: int) -> Screen:
        return self._measure.screen(self._floors.get(packing, 0.0))

    def keeps_most(self, pairs: int, samples: int) -> bool:
        return False

    def values(self, pairs: Pairs) -> tuple[Ints, Floats]:
        """Return the number of a batch's permutation, and its best -log10(p)."""
        permutation = pairs.packing
        if pairs.a.block.variant_class or pairs.b.block.variant_class:
            pairs = pairs.subset(self._measure.interacts(pairs))
        best = 0.0
        # The first few raise the floor, which spares fitting most of the rest.
        for part in (slice(_FIRST_CANDIDATES), slice(_FIRST_CANDIDATES, None)):
            chunk = pairs.subset(part)
            if len(chunk.counts):
                floor = self._floors.get(permutation, 0.0)
                best = max(best, self._measure.best_neglog10_p(chunk, floor))
                # Rounded down to a quarter, whose statistic, slow to find, is mostly cached.
                self._floors[permutation] = max(floor, math.floor(4 * best - 1e-6) / 4)
        pairs.screen.threshold = self.screen(permutation).threshold
        return np.array([permutation]), np.array([best])
