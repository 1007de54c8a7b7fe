"""Sparse counting, on blocks of several panels, and the choice between it and dense counting."""

from functools import cache

import numpy as np
import pytest

from dscan.kernels import Pairing, Screen
from dscan.kernels.contract import SCREEN_SHAPES as SCREENS
from dscan.kernels.contract import largest_batch
from dscan.kernels.cpu import CpuKernel
from dscan.kernels.trial import random_calls, synthetic_block
from dscan.native import native
from tests.kernels.scanning import allowed_by, operand, product_counts, random_mask


def study(rng, variants, samples, levels, missing):
    """Draw calls from singletons to ALT nearly fixed. Some variants have most missing calls."""
    frequency = 0.5 * 0.004 ** rng.random((variants, 1))
    frequency = np.where(rng.random((variants, 1)) < 0.3, 1 - frequency, frequency)
    calls = rng.binomial(levels - 1, frequency, (variants, samples)).astype(np.int8)
    calls[rng.random(calls.shape) < missing * 2 * rng.random((variants, 1)) ** 3] = -1
    return calls


@pytest.mark.parametrize("screen", ["chi8_paper", "r2_haplotype", "r2_genotype"])
@pytest.mark.parametrize(
    "build", [native.instruction_sets()[0], pytest.param("sanitized", marks=pytest.mark.rebuilt)]
)
def test_every_masked_pair_of_a_run_of_tiles_comes_once_and_exact(cpu_kernel, build, screen):
    rng = np.random.default_rng(list(screen.encode()))
    kernel = cpu_kernel(build, "sparse")
    groups, levels = SCREENS[screen]
    sizes = [70, 45][:groups]
    shapes = [(530, 0.4), (100, 0), (1025 if levels == 2 else 513, 0.02)]
    calls = [study(rng, variants, sum(sizes), levels, rate) for variants, rate in shapes]
    operands = [operand(kernel, screen, block, sizes) for block in calls]
    # Tiles share blocks with the one before, on the same side, on the other, and on both.
    tags = [(0, 0), (0, 1), (2, 1), (1, 1), (1, 0), (2, 2), (0, 2)]
    masks = {(i, j): random_mask(rng, len(calls[i]), len(calls[j])) for i, j in tags}
    exact = {(i, j): product_counts(screen, calls[i], calls[j], sizes) for i, j in tags}
    seen = {tag: np.zeros(exact[tag].shape[:2], int) for tag in tags}
    tiles = [Pairing(operands[i], operands[j], masks[i, j], (i, j)) for i, j in tags]
    for tile, batch in kernel.scan(tiles, Screen(screen, 0)):
        assert len(batch.a) <= largest_batch(batch.counts.shape[1:])
        assert np.array_equal(batch.counts, exact[tile.tag][batch.a, batch.b])
        np.add.at(seen[tile.tag], (batch.a, batch.b), 1)
    for tag in tags:
        assert np.array_equal(seen[tag], allowed_by(masks[tag], seen[tag].shape[1]))


@cache
def unlinked_operands(variants, samples, missing):
    rng = np.random.default_rng(0)
    blocks = [random_calls(rng, variants, samples, 3, missing) for _ in "ab"]
    return [synthetic_block(calls, (samples,), 3).operand(CpuKernel()) for calls in blocks]


@pytest.mark.parametrize(
    ("variants", "samples", "missing", "window", "way"),
    [
        (1024, 2000, 0.005, 1024, "SPARSE"),
        (1024, 2000, 0.005, 10, "DENSE"),
        (20, 2000, 0.005, 20, "DENSE"),
        (1024, 9000, 0.5, 1024, "DENSE"),
    ],
)
@pytest.mark.parametrize("instruction_set", native.instruction_sets())
def test_the_data_choose_the_way(instruction_set, variants, samples, missing, window, way):
    a, b = unlinked_operands(variants, samples, missing)
    mask = np.zeros((variants, 4), np.int32)
    mask[:, 3] = window
    scanner = native.Scanner(instruction_set, native.Counting.CHEAPER)
    assert scanner.start("r2_genotype", 0.01, a.packed, b.packed, mask).name == way
