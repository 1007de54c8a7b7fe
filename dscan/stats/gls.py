"""Generalised least squares of many pairs at once, given the covariance of the trait."""

from dataclasses import dataclass, replace

import numpy as np

from dscan.arrays import Array, Floats, Offsets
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

    def fit_pairs(self, terms: PairTerms, given: Array | None = None) -> SequentialFit:
        """Fit each pair's terms in turn, after any further [pair, term, sample] `given` ones."""
        if self.whitener:
            terms = terms._replace(
                variants=self.whitener.whiten(terms.variants),
                products=self.whitener.whiten(terms.products),
            )
        rows = terms.in_order()
        own_terms = rows.shape[1]
        if given is not None:
            rows = np.concatenate(
                [self.whitener.whiten(given) if self.whitener else given, rows], 1
            )
        pairs, count, samples = rows.shape
        products = rows @ rows.mT
        least_pivots = ALIASED * np.einsum("pii->ip", products)
        on_basis = (rows.reshape(-1, samples) @ self.basis.T).reshape(pairs, count, -1)
        matrix = np.empty((count + 1, count + 1, pairs))
        matrix[:-1, :-1] = np.moveaxis(products - on_basis @ on_basis.mT, 0, -1)
        matrix[-1, :-1] = matrix[:-1, -1] = (rows @ self.residuals).T
        matrix[-1, -1] = self.residuals @ self.residuals
        fitted = fit_in_turn(matrix, least_pivots, count - own_terms)
        return fitted._replace(rank=fitted.rank + len(self.basis))
