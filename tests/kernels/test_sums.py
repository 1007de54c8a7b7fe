"""Summing r2 within the kernel gives the same bits as summing its candidates."""

import numpy as np
import pytest

from dscan.kernels import Pairing, Screen
from dscan.native import native
from tests.kernels.scanning import draw, operand, random_mask


@pytest.mark.parametrize("build", native.instruction_sets())
@pytest.mark.parametrize(("samples", "missing"), [(40, 0), (700, 0.02), (65_535, 0.001)])
def test_sums_of_r2_are_exact(cpu_kernel, build, samples, missing):
    rng = np.random.default_rng(samples)
    kernel = cpu_kernel(build, "sparse")
    blocks = []
    for size in (900, 70) if samples < 1000 else (30, 20):
        calls = draw(rng, size, samples, 3, missing)
        calls[:, :2] = 0, 1
        n, total, squares = ((calls.clip(0) ** k * (calls >= 0)).sum(axis=1) for k in range(3))
        moments = np.column_stack([n, total, n * squares - total * total])
        blocks.append((operand(kernel, "r2_genotype", calls, [samples]), moments))
    for i, j in np.ndindex(2, 2):
        a, of_a = blocks[i]
        b, of_b = blocks[j]
        mask = random_mask(rng, len(of_a), len(of_b))
        mask = np.maximum(mask, np.arange(1, len(of_a) + 1, dtype=np.int32)[:, None] * (i == j))
        found, expected = ([np.zeros(len(side), np.int64) for _, side in blocks] for _ in range(2))
        tile = Pairing(a, b, mask)
        assert kernel.sum_r2(tile, found[i], found[j])
        for _, batch in kernel.scan([tile], Screen("r2_genotype", 0)):
            sides = [
                (p, side, np.empty((len(side), 0)))
                for p, side in ((batch.a, of_a), (batch.b, of_b))
            ]
            sums = [(np.ones((len(expected[k]), 1)), expected[k][:, None]) for k in (i, j)]
            native.add_scores(batch.counts, *sides, samples, *sums)
        assert expected[i].any()
        assert [*map(list, found)] == [*map(list, expected)]
