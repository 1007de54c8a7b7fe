"""Marginal variants: those that are significant alone, so that their pairs need another screen."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dscan.analyses.epistasis.result import MarginalSummary, MarginalVariant
from dscan.arrays import Array, Flags, Floats
from dscan.engine.extensions import NOT_SCANNED, BlockCalls
from dscan.kernels import Screen
from dscan.study import Selection, Status


def describe_marginal(
    selection: Selection, p_single: Floats, alpha: float, rule: str
) -> MarginalSummary:
    """Count the paired variants that are significant alone, by Bonferroni, and name the best."""
    limit = alpha / int(selection.paired.sum())
    is_marginal = selection.paired & (p_single < limit)
    best = None
    if is_marginal.any():
        offset = int(np.argmin(np.where(is_marginal, p_single, np.inf)))
        label = selection.study.stores.describe(int(selection.rows[offset]))
        best = MarginalVariant(**label.to_json(), p=float(p_single[offset]))
    return MarginalSummary(rule=rule, p=limit, count=int(is_marginal.sum()), best=best)


def has_marginal_status(block: BlockCalls) -> Flags:
    """Tell which of a block's variants were marked as marginal when the scan was planned."""
    is_marginal: Flags = block.variants["status"] == Status.MARGINAL
    return is_marginal


@dataclass(frozen=True)
class MarginalClasses:
    """The `VariantClasses` of an epistasis scan: class 1 is the marginal variants."""

    find_marginal: Callable[[BlockCalls], Flags]
    own_screen: Screen | None
    """The screen of their pairs. Without one, they are not scanned, unless it `keeps_usual`."""
    keeps_usual: bool = False
    """Whether their pairs have the same screen as the others, but for `shifts`."""
    shifts: tuple[float, float] = (0.0, 0.0)
    """How far to lower the root of the threshold, with one marginal variant and with two."""

    @property
    def count(self) -> int:
        """Return 2 if the marginal variants are scanned, and else 1."""
        return 2 if self.own_screen or self.keeps_usual else 1

    def classify(self, block: BlockCalls) -> Array:
        """Return 0 for each of a block's variants that is not marginal."""
        return np.where(self.find_marginal(block), 1 if self.count == 2 else NOT_SCANNED, 0)

    def screen(self, usual: Screen, class_a: int, class_b: int) -> Screen:
        """Return the screen for pairs with one marginal variant, or with two."""
        screen = self.own_screen or usual
        shift = self.shifts[class_a + class_b - 1]
        if not shift:
            return screen
        return Screen(screen.name, max(math.sqrt(screen.threshold) - shift, 0) ** 2)
