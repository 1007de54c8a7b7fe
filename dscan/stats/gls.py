"""Generalised least squares of many pairs at once, given the covariance of the trait."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dscan.arrays import Array, Floats, Offsets, Singles
from dscan.stats.least_squares import SequentialFit, fit_in_turn
from dscan.stats.mixed_model import Whitener
from dscan.stats.terms import ALIASED, PairTerms, orthonormal_basis, without


@dataclass(frozen=True, eq=False)
class Gls:
    """A trait's fit on the covariates, in whitened form. Without a whitener it is ordinary."""

    whitener: Whitener | None
    basis: Floats
    """Orthonormal rows that span the whitened covariates."""
    residuals: Floats
    """The whitened trait, less what those explain."""

    @classmethod
    def of(cls, covariates: Floats, trait: Floats, whitener: Whitener | None = None) -> "Gls":
        """Fit a trait on [covariate, sample] terms, which include the intercept."""
        # The whitener works in single precision, which a trait's unit and origin must not strain.
        scale = trait.std()
        rows: Array = np.vstack([covariates, (trait - trait.mean()) / scale])
        if whitener:
            rows = whitener.whiten(rows)
        basis = orthonormal_basis(rows[:-1])
        return cls(whitener, basis, scale * without(rows[-1].astype(np.float64), basis))

    def permuted(self, order: Offsets) -> "Gls":
        """Return the fit of a trait with the same covariance, made by permuting whitened errors."""
        return replace(self, residuals=without(self.residuals[order], self.basis))

    @property
    def scores(self) -> Floats:
        """Return P y, up to a factor. Its product with a term is that term's score."""
        unit = self.residuals / np.linalg.norm(self.residuals)
        return self.whitener.times_transpose(unit) if self.whitener else unit

    def surprises(self) -> Floats:
        """Return each sample's trait less what the covariates and all other samples predict."""
        if not self.whitener:
            return self.residuals
        return self.whitener.times_transpose(self.residuals) / self.whitener.precisions

    def cross_products(self, terms: PairTerms, further: Singles | None = None) -> "CrossProducts":
        """Return the cross products of each pair's terms, and of any `further` ones after them."""
        if self.whitener:
            whiten = self.whitener.whiten
            terms = terms._replace(variants=whiten(terms.variants), products=whiten(terms.products))
            further = None if further is None else whiten(further)
        rows = terms.in_order()
        if further is not None:
            rows = np.concatenate([rows, further], axis=1)
        pairs, count, samples = rows.shape
        products = rows @ rows.mT
        on_basis = (rows.reshape(-1, samples) @ self.basis.T).reshape(pairs, count, -1)
        matrix = np.empty((count + 1, count + 1, pairs))
        matrix[:-1, :-1] = np.moveaxis(products - on_basis @ on_basis.mT, 0, -1)
        matrix[-1, :-1] = matrix[:-1, -1] = (rows @ self.residuals).T
        matrix[-1, -1] = self.residuals @ self.residuals
        return CrossProducts(matrix, ALIASED * np.einsum("pii->ip", products), len(self.basis))


class CrossProducts(NamedTuple):
    """The whitened terms of some pairs, given the covariates, ready to be fitted in any order."""

    matrix: Floats
    """[term or trait, the same, pair]"""
    least_pivots: Floats
    covariates: int

    def fit(self, terms: Sequence[int] | None = None, given: Sequence[int] = ()) -> SequentialFit:
        """Fit `terms` in turn, or else all, after those that are `given`."""
        order = [*given, *(range(len(self.least_pivots)) if terms is None else terms)]
        matrix = self.matrix[np.ix_([*order, -1], [*order, -1])]
        fitted = fit_in_turn(matrix, self.least_pivots[order], len(given))
        return fitted._replace(rank=fitted.rank + self.covariates)
