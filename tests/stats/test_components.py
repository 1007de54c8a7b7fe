"""LOBPCG against NumPy's eigenvectors."""

import numpy as np
import pytest

from dscan.stats.components import Lobpcg


@pytest.mark.parametrize("rank", [3, 5, 9, 20, 400])
def test_lobpcg_finds_the_leading_eigenpairs_of_a_matrix_of_any_rank(rank):
    factors = np.random.default_rng(rank).normal(size=(rank, 200))
    factors[:3] *= [[6], [5], [4]]
    matrix = factors.T @ factors / rank
    solver = Lobpcg(200, 3)
    while not solver.is_finished:
        solver.advance((solver.pending @ matrix).astype(np.float32).astype(np.float64))
    values, vectors = np.linalg.eigh(matrix)
    solved = solver.eigenpairs()
    np.testing.assert_allclose(solved.values, values[:-4:-1], rtol=1e-5)
    np.testing.assert_allclose(abs(solved.vectors @ vectors[:, :-4:-1]), np.eye(3), atol=1e-3)
