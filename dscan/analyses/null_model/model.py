"""The null model that a scan's regressions and those of `refine` share, and its private form."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from dscan.analyses.adjustment import Adjustment, with_factors
from dscan.arrays import Columns, Floats, Singles
from dscan.results.private import MODEL
from dscan.stats.added_factor import Levels
from dscan.stats.gls import Gls
from dscan.stats.linear import residuals
from dscan.stats.linear_regression import Linear
from dscan.stats.logistic_regression import Logistic
from dscan.stats.mixed_model import Whitener
from dscan.stats.mixed_regression import Mixed
from dscan.stats.regression import Regression


@dataclass(frozen=True, kw_only=True, eq=False)
class NullModel:
    """All that a pair's test allows for."""

    adjustment: Adjustment
    """The samples, the trait on its scale, and the covariates."""
    factors: Levels = field(default_factory=lambda: np.empty((0, 0), np.uint8))
    """The genotypes of the variants that are conditioned on, for all samples of the store."""
    ancestry: Singles = field(default_factory=lambda: np.empty((0, 0), np.float32))
    """[component, used sample]: principal components, on which the trait's variance may depend."""
    whitener: Whitener | None = None
    """Set for a mixed model."""
    least_information: float = 0.0
    """What `Mixed.least_information` has found."""
    inflation_left: float = 1.0
    """What `Mixed.inflation_left` has found."""

    @cached_property
    def conditioned(self) -> Adjustment | None:
        """Return the adjustment with the factors, or None if they give everyone's trait."""
        return with_factors(self.adjustment, self.factors) if len(self.factors) else self.adjustment

    @cached_property
    def as_quantity(self) -> "NullModel":
        """Return the same model of case status as 0 and 1, or of a quantity as it is."""
        if self.adjustment.is_quantity:
            return self
        trait = self.adjustment.trait.astype(np.float64)
        return replace(self, adjustment=replace(self.adjustment, trait=trait))

    @property
    def bounds_logistic_p(self) -> bool:
        """Tell whether a logistic p would be too low: among relatives, or with very many terms."""
        model = None if self.adjustment.is_quantity else self.conditioned
        return bool(model and (self.whitener or model.is_crowded))

    def with_factors(self, factors: Levels) -> Self:
        """Return the model with further [factor, sample] levels to condition on."""
        return replace(self, factors=np.array([*self.factors, *factors], np.uint8))

    def regression(self) -> Regression | None:
        """Return the logistic or linear regression, unless the factors give everyone's trait."""
        if self.adjustment.is_quantity:
            return self.linear()
        model = self.conditioned
        return Logistic(model.used, model.covariates, model.trait) if model else None

    def linear(self) -> Linear | None:
        """Return the linear regression or mixed model, which takes case status as 0 and 1."""
        model = self.as_quantity.conditioned
        if model is None:
            return None
        gls = Gls.of(model.covariates, model.trait, self.whitener) if self.whitener else None
        # The variance of case status follows from its mean, as the tests of case status know.
        spread_terms = self._spread_terms(model, gls) if self.adjustment.is_quantity else None
        arguments = model.used, model.covariates, model.trait, spread_terms
        if gls is None:
            return Linear(*arguments)
        return Mixed(*arguments, gls, self.least_information, self.inflation_left)

    def _spread_terms(self, model: Adjustment, gls: Gls | None) -> Floats:
        """Return what a quantity's variance may depend on: covariates, ancestry and its prediction.

        Under a mixed model, a sample's relatives add to the prediction.
        """
        left = gls.surprises() if gls else residuals(model.covariates, model.trait)
        predicted = (model.trait - model.trait.mean() - left) / model.trait.std()
        # Without covariates the prediction is rounding errors, which must not become a term.
        return np.array([*self.adjustment.covariates, *self.ancestry, 1 + predicted])

    def to_arrays(self) -> Columns:
        """Return the model as sample data, for the private folder."""
        arrays: Columns = {
            MODEL: self.adjustment.to_array(),
            "factors": self.factors,
            "ancestry": self.ancestry,
            "least_information": np.array(self.least_information),
            "inflation_left": np.array(self.inflation_left),
        }
        if self.whitener:
            arrays["whitener"] = self.whitener.entries
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Columns, is_quantity: bool) -> Self:
        """Rebuild a model from sample data. That of format 2 has only the adjustment."""
        adjustment = Adjustment.from_array(arrays[MODEL], is_quantity)
        if "factors" not in arrays:
            return cls(adjustment=adjustment)
        entries = arrays.get("whitener")
        return cls(
            adjustment=adjustment,
            factors=arrays["factors"],
            ancestry=arrays["ancestry"],
            whitener=None if entries is None else Whitener(entries, len(adjustment.trait)),
            least_information=float(arrays["least_information"]),
            inflation_left=float(arrays["inflation_left"]),
        )
