"""Sparse counting's bounds on missing calls and on unwalked samples lose no hit."""

from functools import cache

import numpy as np
import pytest

from dscan.native import native
from dscan.stats.association import chi8
from tests.kernels.scanning import product_counts, tile_of, yielded_pairs

BUILDS = [
    *native.instruction_sets(),
    *(pytest.param(name, marks=pytest.mark.rebuilt) for name in ("sanitized", "neon under qemu")),
]


def check(kernel, screen, calls, sizes, exact, statistic, threshold):
    tile = tile_of(kernel, screen, *calls, sizes)
    yielded = yielded_pairs(kernel, tile, screen, threshold, exact)
    assert (statistic >= threshold).sum() > 10
    assert yielded[statistic >= threshold].all()
    assert not yielded[statistic < 0.99 * threshold].any()


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize(("threshold", "missing"), [(60, 12), (36, 12), (45, 60)])
def test_hits_that_only_the_missing_calls_make(cpu_kernel, build, threshold, missing):
    """Each variant's missing calls empty one of a partner's cells of its cases or its controls."""
    rng = np.random.default_rng(missing)
    sizes = [300, 420]
    count = 150
    is_case = np.arange(720) < sizes[0]
    a, b = rng.binomial(2, rng.uniform(0.03, 0.97, (2, count, 1)), (2, count, 720)).astype(np.int8)
    for first, second in zip(a, b, strict=True):
        copied = is_case & (rng.random(720) < 0.35 * rng.random())
        second[copied] = first[copied]
        for calls in (first, second):
            cell = (first == rng.integers(3)) & (second == rng.integers(3))
            calls[np.flatnonzero(cell & (is_case ^ (rng.random() < 0.5)))[:missing]] = -1
    exact = product_counts("chi8_paper", a, b, sizes)
    statistic = chi8(exact, "paper").reshape(count, count)
    check(cpu_kernel(build, "sparse"), "chi8_paper", (a, b), sizes, exact, statistic, threshold)


@cache
def linked_at_the_end(threshold):
    rng = np.random.default_rng(1)
    samples = 20_011
    count = 90
    frequency = rng.uniform(0.02, 0.98, (count, 1))
    a, b = (rng.random((2, count, samples)) < frequency).astype(np.int8)
    # Just enough of them are copied, or copied with the alleles exchanged.
    for number, share in enumerate(threshold**0.5 * rng.uniform(0.95, 1.1, count)):
        b[number, -int(share * samples) :] = a[number, -int(share * samples) :]
        b[number] ^= number % 2
    statistic = np.corrcoef(a, b)[:count, count:] ** 2
    exact = product_counts("r2_haplotype", a, b, [samples])
    return (a, b), [samples], exact, statistic


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("threshold", [0.03, 0.2, 0.6])
def test_ld_that_lies_only_in_the_last_haplotypes(cpu_kernel, build, threshold):
    check(cpu_kernel(build, "sparse"), "r2_haplotype", *linked_at_the_end(threshold), threshold)
