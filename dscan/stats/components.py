"""The leading eigenvectors of a matrix of relationships, given whole or through its products."""

from typing import NamedTuple

import numpy as np

from dscan.arrays import Columns, Flags, Floats

# Spare vectors speed up the convergence of the last of those that are wanted.
SPARE_VECTORS = 5
MOST_PRODUCTS = 43
_TOLERANCE = 1e-3
# A direction that makes up less of some unit vectors than this is taken for rounding error.
_LEAST_VARIANCE = 1e-10
_SAMPLES_AT_ONCE = 32_768


class Eigenpairs(NamedTuple):
    """Eigenvalues from the largest, and their vectors."""

    values: Floats
    vectors: Floats
    """[component, sample]. Each has length 1, and its most extreme sample is positive."""


def solve_whole(upper_triangle: Floats, count: int) -> Eigenpairs:
    """Find the `count` leading eigenpairs of a symmetric matrix, which is overwritten."""
    from scipy.linalg import eigh

    size = len(upper_triangle)
    wanted = (size - count, size - 1)
    values, vectors = eigh(upper_triangle.T, subset_by_index=wanted, overwrite_a=True)
    return Eigenpairs(values[::-1], _with_fixed_signs(vectors.T[::-1]))


def _with_fixed_signs(vectors: Floats) -> Floats:
    """Turn each vector so that its most extreme entry is positive."""
    extremes = vectors[np.arange(len(vectors)), np.abs(vectors).argmax(axis=1)]
    turned: Floats = vectors * np.sign(extremes)[:, None]
    return turned


class Lobpcg:
    """Knyazev's LOBPCG, a step at a time. Unlike SciPy's, it can be saved between two products.

    Until it `is_finished`, multiply `pending` by the matrix and give the result to `advance`.
    """

    def __init__(self, samples: int, count: int) -> None:
        """Start from random vectors, to find `count` eigenpairs."""
        self._count = count
        self._width = width = count + SPARE_VECTORS
        self.products = 0
        """How many it has been given."""
        self._basis = np.empty((3 * width, samples))
        """The estimates, their last steps, and then the new directions, which are pending."""
        self._images = np.empty((3 * width, samples))
        """The basis times the matrix."""
        self._multiplied = 0
        """The rows of the basis that have their images."""
        self._used = width
        self._is_active: Flags = np.ones(width, np.bool_)
        """Which estimates have not yet converged."""
        self._best = Eigenpairs(np.zeros(0), np.zeros((0, samples)))
        self._best_residual = np.inf
        self._basis[:width] = np.random.default_rng(0).normal(size=(samples, width)).T

    @staticmethod
    def bytes_needed(samples: int, count: int) -> int:
        """Return the memory that a solver holds: two bases of three parts, and the best vectors."""
        return 8 * samples * (6 * (count + SPARE_VECTORS) + count)

    @property
    def pending(self) -> Floats:
        """Return the vectors to multiply next, as [vector, sample]."""
        return self._basis[self._multiplied : self._used]

    @property
    def is_finished(self) -> bool:
        """Tell whether all estimates have converged, or the most products have been made."""
        return not len(self.pending) or self.products >= MOST_PRODUCTS

    def eigenpairs(self) -> Eigenpairs:
        """Return the estimates of the step that had the smallest mean residual."""
        return Eigenpairs(self._best.values, _with_fixed_signs(self._best.vectors))

    def advance(self, product: Floats) -> None:
        """Take `pending` times the matrix, improve the estimates, and choose new directions."""
        self.products += 1
        if self.products == 1:
            # One step of the power method gives a better start.
            self.pending[:] = np.linalg.qr(product.T).Q.T
            return
        self._images[self._multiplied : self._used] = product
        has_steps = self._multiplied > 0
        values = self._improve_estimates()
        residuals = self._update_residuals(values)
        self._multiplied = self._width
        if has_steps:
            self._keep_active_steps()
        self._add_directions(residuals[self._is_active])

    def _improve_estimates(self) -> Floats:
        """Put the best vectors in the basis's span first, then their steps. Return their values."""
        width = self._width
        basis = self._basis[: self._used]
        whitening = _whitening(basis)
        projected = whitening @ (basis @ self._images[: self._used].T) @ whitening.T
        values, vectors = np.linalg.eigh((projected + projected.T) / 2)
        to_estimates = vectors.T[::-1][:width] @ whitening
        to_steps = to_estimates.copy()
        to_steps[:, :width] = 0
        mixture = np.vstack([to_estimates, to_steps])
        for rows in (self._basis, self._images):
            for start in range(0, rows.shape[1], _SAMPLES_AT_ONCE):
                part = rows[:, start : start + _SAMPLES_AT_ONCE]
                part[: 2 * width] = mixture @ part[: self._used]
        return values[::-1][:width]

    def _update_residuals(self, values: Floats) -> Floats:
        """Return the estimates' residuals, and note which have converged and the best so far."""
        residuals = self._basis[2 * self._width :]
        np.multiply(self._basis[: self._width], -values[:, None], out=residuals)
        residuals += self._images[: self._width]
        lengths = np.sqrt(np.einsum("ij,ij->i", residuals, residuals))
        self._is_active &= lengths > _TOLERANCE
        if lengths.mean() < self._best_residual:
            self._best_residual = lengths.mean()
            self._best = Eigenpairs(values[: self._count], self._basis[: self._count].copy())
        return residuals

    def _keep_active_steps(self) -> None:
        """Move the steps of the estimates that have not converged up behind the estimates."""
        for step in self._width + np.flatnonzero(self._is_active):
            if step != self._multiplied:
                self._basis[self._multiplied] = self._basis[step]
                self._images[self._multiplied] = self._images[step]
            self._multiplied += 1

    def _add_directions(self, residuals: Floats) -> None:
        """Make the residuals orthonormal to the estimates and each other, and have them pending."""
        self._used = self._multiplied
        if len(residuals):
            estimates = self._basis[: self._width]
            residuals -= (residuals @ estimates.T) @ estimates
            whitening = _whitening(residuals)
            self._used += len(whitening)
            np.matmul(whitening, residuals, out=self.pending)

    def state(self) -> Columns:
        """Return the arrays from which `restore` continues."""
        return {
            "products": np.array(self.products),
            "basis": self._basis[: self._used],
            "images": self._images[: self._multiplied],
            "is_active": self._is_active,
            "best_values": self._best.values,
            "best_vectors": self._best.vectors,
            "best_residual": np.array(self._best_residual),
        }

    def restore(self, state: Columns) -> None:
        """Continue from the `state` of a solver for the same matrix."""
        self.products = int(state["products"])
        self._used = len(state["basis"])
        self._multiplied = len(state["images"])
        self._basis[: self._used] = state["basis"]
        self._images[: self._multiplied] = state["images"]
        self._is_active = state["is_active"]
        self._best = Eigenpairs(state["best_values"], state["best_vectors"])
        self._best_residual = float(state["best_residual"])


def _whitening(vectors: Floats) -> Floats:
    """Return W such that the rows of W @ vectors are an orthonormal basis of the vectors' span."""
    gram = vectors @ vectors.T
    lengths = np.sqrt(np.diag(gram))
    lengths[lengths == 0] = 1
    variances, directions = np.linalg.eigh(gram / np.outer(lengths, lengths))
    is_real = variances > _LEAST_VARIANCE
    whitening: Floats = (directions[:, is_real] / np.sqrt(variances[is_real])).T / lengths
    return whitening
