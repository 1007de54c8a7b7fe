"""Every kernel adds up a rounded trait exactly, and the linear tests' screens lose no hit."""

from functools import cache

import numpy as np
import pytest

from dscan.arrays import unpack
from dscan.kernels import GenotypePacking, Pairing, RoundedTrait
from dscan.kernels.contract import TRAIT_SCREENS
from dscan.kernels.trial import synthetic_block
from tests.kernels.scanning import draw, remembered, yielded_pairs

every_screen = pytest.mark.parametrize("screen", TRAIT_SCREENS)
SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.lognormal(sigma=1.5, size=n),
    "tied": lambda rng, n: rng.poisson(1.0, n) + 0.0,
}


@cache
def study(samples, missing, shape):
    """Draw calls with LD from none to perfect, rare variants, and pairs that act on the trait."""
    rng = np.random.default_rng(samples)
    a, fresh = (draw(rng, 14, samples, 3, missing) for _ in "ab")
    b = np.where(rng.random(a.shape) < rng.choice([0, 0, 0.9, 1], (len(a), 1)), a, fresh)
    trait = SHAPES[shape](rng, samples) + 0.5 * (a[0] * b[1] + (a[2] == b[3]) + a[4])
    return a, b, (trait - trait.mean()) / trait.std()


@remembered
def blocks_with_trait(a, b, trait):
    """Return two blocks of scattered samples, and their [a, b, count or sum, 3, 3] tables."""
    order = np.random.default_rng(0).permutation(len(trait) + 3)
    blocks = [synthetic_block(calls, (len(trait),), 3, order) for calls in (a, b)]
    (used,) = blocks[0].packing.groups
    samples = np.flatnonzero(unpack(used))
    rounded = RoundedTrait(samples, trait[order[samples]])
    integers = rounded.integers[order[samples].argsort()]
    exact = np.empty((len(a), len(b), 2, 9), np.int64)
    for i, j in np.ndindex(len(a), len(b)):
        cells = np.where((a[i] < 0) | (b[j] < 0), 9, 3 * a[i] + b[j])
        exact[i, j] = [np.bincount(cells, weights, 10)[:9] for weights in (None, integers)]
    packing = GenotypePacking((used,), rounded)
    return [block._replace(packing=packing) for block in blocks], exact.reshape(len(a), -1, 2, 3, 3)


def tile_with_trait(kernel, a, b, trait):
    blocks, exact = blocks_with_trait(a, b, trait)
    return Pairing(*(block.operand(kernel) for block in blocks), None), exact


def chi_square(screen, a, b, trait):
    """Return F times its degrees of freedom, and those, by least squares."""
    called = (a >= 0) & (b >= 0)
    a, b, y = (values[called] for values in (a, b, trait))
    ones = np.ones(len(y))
    cells = [3 * a + b == cell for cell in range(9)]
    designs = {
        "trait_additive": ([ones, a, b], [ones, a, b, a * b]),
        "trait_interaction": ([ones, a == 1, a == 2, b == 1, b == 2], cells),
        "trait_joint": ([ones], cells),
    }[screen]
    fits = [(x, *np.linalg.lstsq(x, y)) for x in (np.array(d, float).T for d in designs)]
    (small, few), (large, many) = ((((y - x @ c) ** 2).sum(), rank) for x, c, _, rank, _ in fits)
    if few == many or len(y) <= many or large < 1e-9:
        return np.nan, 0
    return (small - large) / (large / (len(y) - many)), many - few


@remembered
def chi_squares(screen, a, b, trait):
    """Return the statistics and the degrees of freedom of all pairs, each as [a, b]."""
    return np.moveaxis([[chi_square(screen, x, y, trait) for y in b] for x in a], -1, 0)


@pytest.mark.parametrize("screen", TRAIT_SCREENS[:1])
@pytest.mark.parametrize("missing", [0, 0.02, 0.6])
@pytest.mark.parametrize("samples", [5, 33, 700, 5000, 70_000])
def test_counts_and_sums_are_exact(kernel, screen, samples, missing):
    a, b, trait = study(samples, missing, "normal")
    tile, exact = tile_with_trait(kernel, a[:5], b, trait)
    assert yielded_pairs(kernel, tile, screen, 0, exact).all()


@every_screen
@pytest.mark.parametrize(
    ("samples", "missing", "shape"),
    [(25, 0, "normal"), (90, 0.3, "skewed"), (600, 0.02, "tied"), (3000, 0.005, "skewed")],
)
def test_a_pair_right_on_the_threshold_is_kept(kernel, screen, samples, missing, shape):
    a, b, trait = study(samples, missing, shape)
    values, df = chi_squares(screen, a, b, trait)
    defined = np.sort(values[df > 0])
    tile, exact = tile_with_trait(kernel, a, b, trait)
    for threshold in {*defined[:: len(defined) // 5], *defined[-3:]}:
        step = np.log(threshold) - 1.2 if threshold > 3.4 else 0
        is_hit = values >= threshold + step * (df - 1)
        assert yielded_pairs(kernel, tile, screen, threshold, exact)[is_hit].all()


@every_screen
def test_few_null_pairs_are_kept(kernel, screen):
    rng = np.random.default_rng(0)
    a, b = (draw(rng, 50, 900, 3, 0.01) for _ in "ab")
    trait = rng.normal(size=900)
    tile, exact = tile_with_trait(kernel, a, b, trait - trait.mean())
    assert yielded_pairs(kernel, tile, screen, 40, exact).sum() < 10
