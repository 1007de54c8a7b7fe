"""The regressions by which `refine` tests a hit, under one null model."""

from collections.abc import Callable

import numpy as np

from dscan.analyses.null_model.genome_sample import locus_keys
from dscan.analyses.null_model.model import NullModel
from dscan.arrays import Columns, Floats, Ints
from dscan.stats.adjusted import FLAGS, AdjustedTests, figures_without_samples
from dscan.stats.ancestry import Ancestry
from dscan.stats.least_squares import PairCalls
from dscan.stats.linear_regression import WHITENED_AT_ONCE, Linear
from dscan.stats.linkage import from_genotypes
from dscan.study import Stores

# A pair's own terms, and up to five components, alone and times each end.
_MOST_TERMS = 8 + 15


class Refits:
    """Linear fits for a quantity, or logistic ones whose p a linear model may raise."""

    def __init__(self, null: NullModel, is_additive: bool) -> None:
        """Fit the model. With `is_additive`, only the product of the allele counts is tested."""
        self._null = null
        self._test = "additive" if is_additive else "interaction"
        self._is_quantity = null.adjustment.is_quantity
        self._linear = null.linear()
        model = null.conditioned
        self._logistic = None
        if model and not self._is_quantity:
            self._logistic = AdjustedTests(model.covariates, model.trait, model.start)

    def figures(self, calls: PairCalls, checkpoint: Callable[[], None] = lambda: None) -> Columns:
        """Return the columns of the pairs' fits. Flags are offsets in `FLAGS`."""
        model = self._null.conditioned
        if not (model and self._linear):
            return _unfitted_figures(len(calls.a), self._is_quantity)
        if not self._logistic:
            return self._linear_figures(self._linear, calls, checkpoint)
        figures = self._logistic.figures(
            calls.cells(model.used), checkpoint, self._test == "additive"
        )
        if self._null.bounds_logistic_p:
            mixed = self._linear_figures(self._linear, calls, checkpoint)
            for name, least in (("lrt_p", "lrt_p"), ("odds_ratio_p", "effect_p")):
                figures[name] = np.maximum(figures[name], np.nan_to_num(mixed[least], nan=1.0))
            most = np.nan_to_num(mixed["lrt_neglog10_p"])
            figures["lrt_neglog10_p"] = np.minimum(figures["lrt_neglog10_p"], most)
        return figures

    def _linear_figures(
        self, model: Linear, calls: PairCalls, checkpoint: Callable[[], None]
    ) -> Columns:
        """Return the columns of linear fits, which have an effect in place of an odds ratio."""
        from scipy.special import stdtrit

        _, additive = model.fit("additive", calls, checkpoint=checkpoint)
        tested = additive
        if self._test != "additive":
            _, tested = model.fit(self._test, calls, checkpoint=checkpoint)
        half_width = stdtrit(additive["residual_df"], 0.975) * additive["se"]
        return {
            **{f"lrt_{name}": tested[name] for name in ("statistic", "df", "p", "neglog10_p")},
            "lrt_flag": _flags(tested["p"]),
            "effect": additive["beta"],
            "effect_se": additive["se"],
            "effect_low": additive["beta"] - half_width,
            "effect_high": additive["beta"] + half_width,
            "effect_flag": _flags(additive["p"]),
            "effect_p": additive["p"],
            "n_used": additive["n"],
            "r2": from_genotypes(additive["counts"].reshape(-1, 3, 3))["r2"],
        }

    def strongest_test(self, calls: PairCalls) -> tuple[float, float]:
        """Return the p and -log10(p) of one pair. For case status, take the linear fit's if lower.

        Strong pairs in a logistic model can give everyone's status, and so hide a further pair.
        """
        tests = [self.figures(calls)]
        if self._linear and not self._is_quantity:
            tests.append(self._linear_figures(self._linear, calls, lambda: None))
        p = min(np.nan_to_num(test["lrt_p"][0], nan=1.0) for test in tests)
        return float(p), float(max(np.nan_to_num(test["lrt_neglog10_p"][0]) for test in tests))

    def p_given_ancestry(
        self, calls: PairCalls, rows: Ints, stores: Stores, ancestry: Ancestry
    ) -> Floats:
        """Test pairs again, given each end times the components that are scored away from both.

        `rows` is [pair, a or b]. A variant whose effect differs by ancestry seems to interact with
        any other that tells the ancestries apart, until these terms are in the model.
        """
        model = self._linear
        assert model
        keys = locus_keys(stores, rows.ravel()).reshape(rows.shape)
        step = max(1, WHITENED_AT_ONCE // (_MOST_TERMS * len(model.trait)))
        p = [np.empty(0)]
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            scores = ancestry.away_from(keys[part])
            p.append(model.p_given_ancestry(self._test, calls.only(part), scores))
        return np.concatenate(p)


def _flags(p: Floats) -> Ints:
    """Return offsets in `FLAGS`: not estimable where p is NaN, and otherwise ok."""
    return np.where(np.isnan(p), FLAGS.index("not_estimable"), FLAGS.index("ok")).astype(np.int8)


def _unfitted_figures(hits: int, is_quantitative: bool) -> Columns:
    """Return the figures of hits that have no sample left to be fitted on."""
    figures = figures_without_samples(hits)
    if not is_quantitative:
        return figures
    return {
        name.replace("odds_ratio", "effect").replace("_log", "").removesuffix("_control"): column
        for name, column in figures.items()
    }
