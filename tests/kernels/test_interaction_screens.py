"""The screens of the other case/control tests lose no hit, on every kernel."""

from functools import cache

import numpy as np
import pytest

from dscan.kernels import Pairing, Screen
from dscan.stats import comparators, interaction
from tests.kernels.scanning import draw, operand, product_counts, tile_of, yielded_pairs

every_screen = pytest.mark.parametrize(
    "screen", ["boost", "odds_ratio", "correlation", "ld_contrast", "rule"]
)


@cache
def graded_calls(sizes, missing):
    """Draw pairs from no association to a perfect one, in either group, with empty cells."""
    rng = np.random.default_rng(sizes)
    a, fresh = (draw(rng, 32, sum(sizes), 3, missing) for _ in "ab")
    shares = rng.choice([0, 0.1, 0.5, 0.99, 0.9999, 1], (len(a), 2)).repeat(sizes, axis=1)
    b = np.where(rng.random(a.shape) < shares, a, fresh)
    b[::4, : sizes[0]] = np.where(b < 0, -1, 2 - b)[::4, : sizes[0]]
    return a, b, product_counts("boost", a, b, sizes)


@cache
def study(screen, sizes, missing):
    a, b, counts = graded_calls(sizes, missing)
    values = getattr(interaction if hasattr(interaction, screen) else comparators, screen)(
        counts.reshape(-1, 2, 3, 3)
    ).reshape(len(a), len(b))
    return a, b, counts, values


@every_screen
@pytest.mark.parametrize(
    ("sizes", "missing"), [((5, 9), 0), ((30, 41), 0.3), ((1963, 2938), 0.005), ((9000, 12), 0)]
)
def test_a_pair_right_on_the_threshold_is_kept(kernel, screen, sizes, missing):
    a, b, counts, values = study(screen, sizes, missing)
    defined = np.sort(values[values > 1e-6])
    tile = tile_of(kernel, screen, a, b, sizes)
    for threshold in {*defined[:: len(defined) // 6], *defined[-3:]}:
        assert yielded_pairs(kernel, tile, screen, threshold, counts)[values >= threshold].all()


@every_screen
def test_few_null_pairs_are_kept_be_they_rare_or_undefined(kernel, screen):
    rng = np.random.default_rng(0)
    sizes = (300, 400)
    a, b = (draw(rng, 60, sum(sizes), 3, 0.01) for _ in "ab")
    tile = tile_of(kernel, screen, a, b, sizes)
    assert yielded_pairs(kernel, tile, screen, 30, product_counts(screen, a, b, sizes)).sum() < 10


def test_a_threshold_that_rises_within_a_tile_is_heeded(kernel):
    calls = np.random.default_rng(1).integers(0, 3, (1100, 20), np.int8)
    packed = operand(kernel, "boost", calls, (10, 10))
    screen = Screen("boost", 0)
    found = 0
    for _, batch in kernel.scan([Pairing(packed, packed, None)], screen):
        found += len(batch.a)
        screen.threshold = 1000
    assert 0 < found < len(calls) ** 2 / 2
