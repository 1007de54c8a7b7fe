"""The rule for which hits of an epistasis result are significant, whatever chose its rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from dscan.arrays import Flags


class Significance(NamedTuple):
    """A hit is significant if its p in `column` is at most `max_p`."""

    column: str
    max_p: float
    words: str
    marginal_p: float = 0.0
    """If a variant's own p is below this, its pairs also need p_interaction <= `max_p`."""
    flag: str | None = None
    """A boolean column that has the verdict, where that takes more than this rule."""

    @classmethod
    def by_bonferroni(cls, column: str, alpha: float, pairs: int) -> "Significance":
        """Return the rule p < alpha / pairs for the p in `column`."""
        limit = alpha / pairs
        words = f"{column} < {limit:.3g} (Bonferroni, alpha {alpha:g})"
        return cls(column, float(np.nextafter(limit, 0)), words)

    @property
    def columns(self) -> list[str]:
        """Return the columns of the hit table that the rule reads."""
        if self.flag:
            return [self.flag]
        if self.marginal_p:
            return [self.column, "p_single_a", "p_single_b", "p_interaction"]
        return [self.column]

    def is_met_by(self, hits: Mapping[str, Any]) -> Flags:
        """Tell which hits are significant, given their columns or a single row."""
        if self.flag:
            return np.asarray(hits[self.flag], np.bool_)
        is_significant = np.less_equal(hits[self.column], self.max_p)
        if self.marginal_p:
            is_marginal = np.fmin(hits["p_single_a"], hits["p_single_b"]) < self.marginal_p
            is_significant &= ~is_marginal | (hits["p_interaction"] <= self.max_p)
        return np.asarray(is_significant)
