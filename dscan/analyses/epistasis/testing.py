"""How a scan tests its pairs and permutes its trait, given its null model."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from dscan.analyses.epistasis import regressions
from dscan.analyses.epistasis.association import Association
from dscan.analyses.epistasis.counterpart import Counterpart, linear_test_for
from dscan.analyses.epistasis.fitter import ModelPacking, PairFitter
from dscan.analyses.epistasis.permutations import Labels, NullScan
from dscan.analyses.null_model.model import NullModel
from dscan.arrays import Counts, Flags, Ints, pack
from dscan.kernels import GenotypePacking
from dscan.options.epistasis import REGRESSIONS
from dscan.stats.least_squares import PairCalls
from dscan.stats.linear_regression import Linear
from dscan.stats.mixed_regression import Mixed
from dscan.stats.regression import Regression
from dscan.study import Selection

# Where a threshold is laxer than this, a regression's candidates cost more than its screen.
_LAX_P = 1e-7
# A screen's allowances are measured on so many of the scan's variants, and pairs of them.
_SAMPLED_VARIANTS = 1000
_PAIRED_VARIANTS = 400
_SAMPLED_PAIRS = 1000
_SAMPLED_CALLS = 1 << 26


def with_calibrated_screen(null: NullModel, selection: Selection, test: str) -> NullModel:
    """Measure how much of a statistic a mixed model's screen sees, on random pairs of the scan."""
    model = null.linear() if null.whitener else None
    if not isinstance(model, Mixed):
        return null
    planes = selection.study.stores.planes(_sample_rows(selection, _PAIRED_VARIANTS))
    random = np.random.default_rng(0)
    a, b = np.sort(random.integers(planes.shape[1], size=(_SAMPLED_PAIRS, 2))).T
    order = np.argsort(a)
    pairs = PairCalls(planes, planes, a[order], b[order]).only((a < b)[order])
    return replace(null, least_information=model.least_information(linear_test_for(test), pairs))


def _sample_rows(selection: Selection, count: int) -> Ints:
    """Return the ascending rows of so many of the paired variants, drawn at random."""
    rows = selection.rows[selection.paired]
    return np.sort(np.random.default_rng(0).choice(rows, min(count, len(rows)), replace=False))


class PairTesting:
    """The packing and the evaluator of a scan, and those of its permutations."""

    def __init__(
        self,
        test: str,
        measure: Association,
        null: NullModel,
        selection: Selection,
        has_counterpart: bool,
    ) -> None:
        """Set up `test`. With `has_counterpart`, its p is at least that of a linear model."""
        self._test = test
        self._measure = measure
        self._null = null
        self._selection = selection
        self.regression = null.regression() if test in REGRESSIONS else None
        linear = null.linear() if has_counterpart else None
        self._counterpart = Counterpart(linear, linear_test_for(test)) if linear else None

    def packing(self, groups: dict[str, Flags]) -> GenotypePacking:
        """Return the scan's packing: of a regression's residuals, or else of these groups."""
        if not self.regression:
            return GenotypePacking(tuple(map(pack, groups.values())))
        return self._model_packing(self.regression, self._test, self._measure.max_p > _LAX_P)

    @cached_property
    def fitter(self) -> PairFitter | None:
        """Return the scan's evaluator, unless the kernel's counts are all that it needs."""
        if not (self.regression or self._counterpart):
            return None
        whitener = self._null.whitener
        return PairFitter(
            covariates=len(self._null.adjustment.covariates) + 3 * len(self._null.factors),
            has_interaction=self._measure.interaction_p is not None,
            whitener_bytes=whitener.entries.nbytes if whitener else 0,
            counterpart=self._counterpart,
            counterpart_threshold=self._measure.threshold_with_one_df,
        )

    def null_scan(self, groups: dict[str, Flags], strata: Counts) -> NullScan:
        """Return how a permutation within `strata` is made and scanned."""
        measure = self._measure
        fitter = self.fitter
        if not fitter:
            labels = Labels(groups["case"], groups["control"], strata)
            return NullScan(self.packing(groups), labels.shuffled, None, measure)
        if self._counterpart:
            # Shuffled labels would have no relatedness. But no pair's p is below its counterpart's,
            # so a threshold that holds for the counterpart holds for the test.
            model: Regression | None = self._counterpart.model
            test = self._counterpart.test
            linear_test = regressions.regression_test(test, is_quantitative=True)
            measure = regressions.RegressionAssociation(linear_test, is_quantitative=True)
            fitter = replace(fitter, counterpart=None, has_interaction=False)
        else:
            test = self._test
            is_linear = isinstance(self.regression, Linear)
            # Case status is permuted under the null that no variant has any effect.
            model = (
                self.regression
                if is_linear
                else NullModel(adjustment=self._null.adjustment).regression()
            )
        assert model
        packing = self._model_packing(model, test, is_lax=True)
        shuffle: Callable[[np.random.PCG64], GenotypePacking] = partial(packing.shuffled, strata)
        has_marginal_rule = not (self._counterpart or self._null.whitener)
        return NullScan(packing, shuffle, fitter, measure, has_marginal_rule)

    def _model_packing(self, model: Regression, test: str, is_lax: bool) -> ModelPacking:
        """Pack a model's residuals, with a screen that allows for what its covariates explain."""
        selection = self._selection
        singles = selection.call_counts.counts
        listed = selection.paired
        needs_shares = not isinstance(model, Mixed) and (
            test == "joint" or not isinstance(model, Linear)
        )
        if not needs_shares:
            return ModelPacking.of(model, test, (1.0, 1.0), is_lax)
        if len(self._null.factors) or not self.regression:
            # The single variants were counted against another model.
            count = max(200, min(_SAMPLED_VARIANTS, _SAMPLED_CALLS // len(model.used)))
            singles = model.single(selection.study.stores.planes(_sample_rows(selection, count)))
            listed = np.ones(len(singles["p_single"]), np.bool_)
        return ModelPacking.of(model, test, model.least_shares(singles, listed), is_lax)
