"""The linear counterpart of a test of case status, which allows for what the test itself cannot.

It takes status as 0 and 1, under the scan's whole null model. A pair's p is at least its p.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dscan.arrays import Columns, Flags
from dscan.options.epistasis import JOINT_TESTS
from dscan.stats.least_squares import PairCalls
from dscan.stats.linear_regression import Linear


def linear_test_for(test: str) -> str:
    """Name the linear regression that asks what `test` asks."""
    if test == "additive":
        return test
    return "joint" if test in JOINT_TESTS else "interaction"


@dataclass(frozen=True)
class Counterpart:
    """The linear model of a scan of case status, and the regression test that it makes."""

    model: Linear
    test: str

    def fit(
        self,
        calls: PairCalls,
        threshold: float = 0.0,
        has_interaction: bool = False,
        checkpoint: Callable[[], None] = lambda: None,
    ) -> tuple[Flags, Columns]:
        """Return which pairs reach `threshold`, and the limits on their p that `within` applies."""
        is_kept, figures = self.model.fit_with_interaction(
            self.test, calls, threshold, 0.0, checkpoint, has_interaction
        )
        if not is_kept.any():
            return is_kept, {}
        # Where the model leaves nothing to test, the pair has shown nothing.
        limits = {
            "least_p": np.nan_to_num(figures["p"], nan=1.0),
            "most_neglog10_p": np.nan_to_num(figures["neglog10_p"]),
        }
        if has_interaction:
            limits["least_p_interaction"] = np.nan_to_num(figures["p_interaction"], nan=1.0)
        return is_kept, limits


def within(figures: Columns, limits: Columns) -> Columns:
    """Return `figures` with each p raised to the counterpart's, if `limits` has those."""
    raised = {
        name: combine(figures[name], limits[limit])
        for name, limit, combine in (
            ("p", "least_p", np.maximum),
            ("neglog10_p", "most_neglog10_p", np.minimum),
            ("p_interaction", "least_p_interaction", np.maximum),
        )
        if name in figures and limit in limits
    }
    return figures | raised
