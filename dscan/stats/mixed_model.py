"""The covariance of a trait among relatives: V = h R + (1 - h) I, with R = 0.75 K + 0.25 Q.

K is the relationship matrix, and Q is its elementwise square. Q stands for what close relatives
share beyond their additive effects, such as a litter's environment. Matrices are in single
precision, and are changed in place where that saves a copy.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dscan.arrays import Array, Flags, Floats, Singles
from dscan.messages.errors import InputError

_SQUARE_WEIGHT = 0.25
_HIGHEST_H = 0.99
_LEAST_POSSIBLE_H = 0.5
_H_TOLERANCE = 1e-3
# Missing calls keep the correlation of two copies below 1.
_COPY_CORRELATION = 0.85
_PANELS = 8
_LEAST_PANEL_HEIGHT = 256
_ROWS_AT_ONCE = 256
_NO_COVARIANCE = (
    "The relationship matrix is far from positive definite, so no mixed model can be fitted. Give "
    "one of `dscan kinship`, or leave out --kinship."
)


def bytes_needed(samples: int) -> int:
    """Return the memory that fitting takes: the relationship matrix, and one more like it."""
    return 2 * 4 * samples * samples


def find_copies(relationships: Singles, trait: Array) -> Flags:
    """Flag the samples that repeat an earlier one's genotypes, if each repeats its trait too.

    Samples that were entered twice, or replicates that all carry their line's mean, would show a
    trait without any error. Twins or replicates that differ are measurements of their own.
    """
    lengths = np.sqrt(np.maximum(relationships.diagonal(), 1e-12))
    is_copy = np.zeros(len(trait), np.bool_)
    for start in range(0, len(trait), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        least = _COPY_CORRELATION * np.outer(lengths[rows], lengths)
        is_same = np.tril(relationships[rows] > least, start - 1)
        if (is_same & (trait[rows, None] != trait)).any():
            return np.zeros_like(is_copy)
        is_copy[rows] = is_same.any(axis=1)
    return is_copy


def blend_with_square(matrix: Singles) -> None:
    """Turn K into R. K and Q are each centred, and scaled to a mean of 1 on the diagonal."""
    samples = len(matrix)
    _centre(matrix)
    variance = matrix.diagonal().mean(dtype=np.float64)
    if not variance > 0:
        raise InputError(
            "The relationship matrix gives the samples no genetic variance, so no mixed model can "
            "be fitted. Give another with --kinship, or --kinship none."
        )
    matrix /= np.float32(variance)
    means = np.vecdot(matrix, matrix) / samples
    grand_mean = means.mean()
    scale = np.mean(matrix.diagonal() ** 2) - grand_mean
    for start in range(0, samples, _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        square = matrix[rows] ** 2 - means - (means[rows, None] - grand_mean)
        matrix[rows] *= 1 - _SQUARE_WEIGHT
        matrix[rows] += _SQUARE_WEIGHT / max(scale, 1e-6) * square


def _centre(matrix: Singles) -> None:
    """Give each row and column of a symmetric matrix a mean of 0."""
    means = matrix.mean(axis=1)
    matrix -= means
    matrix -= (means - means.mean())[:, None]


def reml_heritability(relationships: Singles, covariates: Floats, trait: Floats) -> float:
    """Return the h with the highest restricted likelihood, for R and [covariate, sample] terms."""
    from scipy.linalg import solve_triangular
    from scipy.optimize import minimize_scalar

    columns = np.vstack([covariates, (trait - trait.mean()) / trait.std()]).astype(np.float32).T
    df = len(trait) - len(covariates)
    work = np.empty_like(relationships)

    def loss(h: float) -> float:
        """Return minus the restricted log likelihood, but for a constant."""
        if not _factorise(relationships, h, work):
            if h <= _LEAST_POSSIBLE_H:
                raise InputError(_NO_COVARIANCE)
            # Missing calls leave some negative eigenvalues, which allow only a lower h.
            return 1e12 * (1 + h)
        whitened = solve_triangular(work, columns, lower=True, check_finite=False)
        triangle = np.linalg.qr(whitened.astype(np.float64)).R
        *of_covariates, of_trait = np.log(np.abs(triangle.diagonal()))
        log_determinant = np.log(work.diagonal(), dtype=np.float64).sum()
        return float(log_determinant + sum(of_covariates) + df * of_trait)

    best = minimize_scalar(loss, bounds=(0, _HIGHEST_H), options={"xatol": _H_TOLERANCE})
    return round(float(best.x), 4)


def _factorise(relationships: Singles, h: float, out: Singles) -> bool:
    """Put V's Cholesky factor in the lower triangle of `out`, and tell whether V has one."""
    from scipy.linalg.lapack import spotrf

    np.multiply(relationships, np.float32(h), out=out)
    out.flat[:: len(out) + 1] += 1 - h
    _, failure = spotrf(out.T, overwrite_a=True, clean=False)
    return not failure and bool(np.isfinite(out.diagonal()).all())


@dataclass(frozen=True, eq=False)
class Whitener:
    """The inverse W of V's Cholesky factor, which makes the trait's errors independent.

    It is lower triangular, and is held as a few panels of rows that end at the diagonal.
    """

    entries: Singles
    samples: int

    @classmethod
    def of(cls, relationships: Singles, h: float) -> "Whitener":
        """Make the whitener for R, which is overwritten."""
        from scipy.linalg.lapack import strtri

        if not _factorise(relationships, h, relationships):
            raise InputError(_NO_COVARIANCE)
        strtri(relationships.T, overwrite_c=True)
        samples = len(relationships)
        size = sum((rows.stop - rows.start) * rows.stop for rows in _panel_rows(samples))
        whitener = cls(np.empty(size, np.float32), samples)
        for rows, panel in whitener._panels():
            panel[:] = relationships[rows, : rows.stop]
            panel[:, rows] = np.tril(panel[:, rows])
        return whitener

    def _panels(self) -> Iterator[tuple[slice, Singles]]:
        """Yield each panel's rows of W, and its entries as [row, column]."""
        start = 0
        for rows in _panel_rows(self.samples):
            stop = start + (rows.stop - rows.start) * rows.stop
            yield rows, self.entries[start:stop].reshape(-1, rows.stop)
            start = stop

    def whiten(self, values: Array) -> Singles:
        """Return W x for each x along the last axis."""
        vectors = values.reshape(-1, self.samples).astype(np.float32, copy=False)
        whitened = np.empty_like(vectors, order="C")
        for rows, panel in self._panels():
            np.matmul(vectors[:, : rows.stop], panel.T, out=whitened[:, rows])
        return whitened.reshape(values.shape)

    def times_transpose(self, vector: Floats) -> Floats:
        """Return W'x."""
        product = np.zeros(self.samples)
        for rows, panel in self._panels():
            product[: rows.stop] += vector[rows].astype(np.float32) @ panel
        return product

    @cached_property
    def precisions(self) -> Floats:
        """Return the diagonal of the inverse of V."""
        diagonal = np.zeros(self.samples)
        for rows, panel in self._panels():
            diagonal[: rows.stop] += np.einsum("ij,ij->j", panel, panel)
        return diagonal

    def among(self, kept: Flags) -> "Whitener":
        """Return the whitener of the same covariance, among the `kept` samples alone."""
        from scipy.linalg.lapack import strtri

        if kept.all():
            return self
        factor = np.zeros((self.samples, self.samples), np.float32)
        for rows, panel in self._panels():
            factor[rows, : rows.stop] = panel
        strtri(factor.T, overwrite_c=True)
        factor = factor[kept]
        return Whitener.of(factor @ factor.T, h=1.0)


def _panel_rows(samples: int) -> list[slice]:
    """Cut the rows of a whitener into panels."""
    height = max(_LEAST_PANEL_HEIGHT, math.ceil(samples / _PANELS))
    return [slice(start, min(start + height, samples)) for start in range(0, samples, height)]
