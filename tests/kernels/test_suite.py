"""The kernel contract, against per-pair counting."""

import math
from collections import Counter

import numpy as np
import pytest

from dscan.kernels import Block, Pairing, Screen
from dscan.kernels.contract import SCREEN_SHAPES as SCREENS
from tests import reference

# Around bytes, words, the 31 words that fill a byte counter, and the words of one slab.
EDGES = [
    1,
    7,
    8,
    31,
    32,
    33,
    63,
    64,
    65,
    256,
    257,
    511,
    512,
    513,
    992,
    993,
]
EDGES += [2048, 2049, 3072, 3073, 6144, 6145]

# test_interaction_screens.py has the others. They are bounds, and share chi8's counting.
TIGHT = [name for name in SCREENS if name.startswith(("chi8", "r2"))]
every_screen = pytest.mark.parametrize("screen", TIGHT)


def draw(rng, variants, samples, levels, missing):
    frequency = rng.choice([0, 0.001, 0.05, 0.3, 0.5, 0.95, 0.9999, 1], (variants, 1))
    calls = rng.binomial(levels - 1, frequency, (variants, samples)).astype(np.int8)
    calls[rng.random(calls.shape) < missing] = -1
    return calls


def split(calls, sizes):
    return np.split(calls, np.cumsum(sizes)[:-1], axis=-1)


def block(screen, calls, sizes):
    codes = [*range(1, SCREENS[screen][1]), -1]
    groups = tuple(
        np.stack([np.packbits(part == code, axis=1, bitorder="little") for code in codes])
        for part in split(calls, sizes)
    )
    return Block(groups, tuple(sizes))


def scan(kernel, screen, a, b, sizes, threshold=0.0, mask=None):
    """The candidates' counts by pair."""
    tile = Pairing(*(kernel.prepare(block(screen, calls, sizes)) for calls in (a, b)), mask)
    found = [
        ((i, j), counts)
        for _, batch in kernel.scan([tile], Screen(screen, threshold))
        for i, j, counts in zip(
            batch.a.tolist(), batch.b.tolist(), batch.counts.tolist(), strict=True
        )
    ]
    assert len(dict(found)) == len(found), "a pair came twice"
    return dict(found)


_KNOWN = {}


def naive(screen, a, b, sizes):
    """It is remembered, since every kernel asks the same."""
    levels, groups = SCREENS[screen][1], list(zip(split(a, sizes), split(b, sizes), strict=True))
    key = levels, tuple(sizes), hash(a.tobytes()), hash(b.tobytes())
    if key not in _KNOWN:
        _KNOWN[key] = {
            (i, j): [reference.joint_counts(x[i], y[j], levels).tolist() for x, y in groups]
            for i in range(len(a))
            for j in range(len(b))
        }
    return _KNOWN[key]


def statistic(screen, counts):
    if screen.startswith("chi8"):
        return reference.chi8(*counts, screen.removeprefix("chi8_"))
    if screen == "r2_ml":
        # The screen is a bound: the greater r2 of the two extreme phases.
        ends = [reference.haplotypes(counts[0], cis) for cis in (0, counts[0][1][1])]
        return float(np.max([statistic("r2_haplotype", [table]) for table in ends]))
    row = reference.linkage(np.array(counts[0]))
    return float(row["r2"]) if row else math.nan


@every_screen
@pytest.mark.parametrize("samples", EDGES)
def test_counts_are_exact_at_the_edges_of_words(kernel, screen, samples):
    rng = np.random.default_rng(samples)
    groups, levels = SCREENS[screen]
    sizes = rng.permutation([samples, rng.choice(EDGES[:12])][:groups]).tolist()
    a, b = (
        draw(rng, rng.integers(1, 22), sum(sizes), levels, rng.choice([0, 0.005, 0.3]))
        for _ in "ab"
    )
    assert scan(kernel, screen, a, b, sizes) == naive(screen, a, b, sizes)


@every_screen
@pytest.mark.parametrize(
    "missing", [(0, 0), (0.01, 0), (0, 0.01), (0.5, 0.5), (0.99, 0.99), (1, 0.1)]
)
def test_counts_are_exact_whatever_is_missing_on_either_side(kernel, screen, missing):
    rng = np.random.default_rng(1)
    groups, levels = SCREENS[screen]
    sizes = [1, 2100] if groups == 2 else [2101]
    a, b = (draw(rng, 19, sum(sizes), levels, rate) for rate in missing)
    assert scan(kernel, screen, a, b, sizes) == naive(screen, a, b, sizes)


@every_screen
def test_counts_above_65535_do_not_wrap(kernel, screen):
    rng = np.random.default_rng(2)
    groups, levels = SCREENS[screen]
    sizes = [70_001, 65_536][:groups]
    calls = draw(rng, 8, sum(sizes), levels, 0.001)
    calls[: levels + 1] = np.arange(-1, levels)[:, None]
    found = scan(kernel, screen, calls, calls, sizes)
    assert found == naive(screen, calls, calls, sizes)
    assert np.max(list(found.values())) == 70_001


@pytest.mark.parametrize("seed", range(12))
def test_only_masked_pairs_come_back(kernel, seed):
    rng = np.random.default_rng(seed)
    screen = list(SCREENS)[seed % len(SCREENS)]
    groups, levels = SCREENS[screen]
    sizes = [9, 14][:groups]
    a, b = (draw(rng, rng.choice([1, 16, 63, 64, 65, 130]), sum(sizes), levels, 0.1) for _ in "ab")
    mask = np.sort(rng.integers(0, len(b) + 1, (len(a), 4), np.int32), axis=1)
    if seed % 3:
        # Spans that move smoothly, as real ones do, let whole strips be skipped.
        mask = np.clip(mask[0] + np.arange(len(a), dtype=np.int32)[:, None] // 3, 0, len(b))
    expected = {
        (i, j): counts
        for (i, j), counts in naive(screen, a, b, sizes).items()
        if mask[i, 0] <= j < mask[i, 3] and not mask[i, 1] <= j < mask[i, 2]
    }
    assert scan(kernel, screen, a, b, sizes, mask=mask) == expected


def test_candidates_that_fill_many_batches_all_come_back(kernel):
    calls = draw(np.random.default_rng(3), 300, 20, 2, 0)
    found = scan(kernel, "r2_haplotype", calls, calls, [20])
    both = calls.astype(int) @ calls.T
    assert {pair: counts[0][1][1] for pair, counts in found.items()} == dict(np.ndenumerate(both))


@every_screen
@pytest.mark.parametrize("sizes", [(30, 41), (1963, 2938), (1, 5000), (200_000, 300)])
def test_a_pair_right_on_the_threshold_is_kept_and_weak_pairs_are_not(kernel, screen, sizes):
    rng = np.random.default_rng(sizes)
    groups, levels = SCREENS[screen]
    sizes = list(sizes) if groups == 2 else [sum(sizes)]
    a = draw(rng, 12, sum(sizes), levels, 0.003)
    # From no association to a perfect one, and more in cases than in controls.
    copied = rng.random(a.shape) < np.linspace(0, 1, len(a))[:, None]
    copied[::2, sizes[0] :] = False
    b = np.where(copied, a, draw(rng, 12, sum(sizes), levels, 0.003))
    values = {
        pair: statistic(screen, counts) for pair, counts in naive(screen, a, b, sizes).items()
    }
    defined = sorted(value for value in values.values() if not math.isnan(value))
    slack = 1e-4 * (math.sqrt(sum(sizes) + 18) if groups == 2 else 1)
    for threshold in defined[:: max(1, len(defined) // 8)] + defined[-4:]:
        found = scan(kernel, screen, a, b, sizes, threshold)
        assert {pair for pair, value in values.items() if value >= threshold} <= found.keys()
        floor = math.sqrt(threshold) * 0.9999 - slack
        assert not [pair for pair in found if math.sqrt(values[pair]) < floor]


def test_unlike_tiles_come_back_under_their_own_tags(kernel):
    rng = np.random.default_rng(4)
    shapes = [(270, 0), (5, 0.1), (129, 0)]
    calls = [draw(rng, variants, 40, 2, missing) for variants, missing in shapes]
    operands = [
        kernel.prepare(Block((np.packbits([c == 1, c < 0], axis=2, bitorder="little"),), (40,)))
        for c in calls
    ]
    tiles, expected = [], {}
    for i, j in np.ndindex(3, 3):
        mask = np.sort(rng.integers(0, len(calls[j]) + 1, (len(calls[i]), 4), np.int32), axis=1)
        tiles.append(Pairing(operands[i], operands[j], mask if i != j else None, (i, j)))
        both = (calls[i] == 1).astype(int) @ (calls[j] == 1).T
        for (a, b), count in np.ndenumerate(both):
            if i == j or (mask[a, 0] <= b < mask[a, 3] and not mask[a, 1] <= b < mask[a, 2]):
                expected[i, j, a, b] = count
    # Often enough to overflow a GPU's buffer.
    found = Counter(
        (*tile.tag, a, b, count)
        for tile, batch in kernel.scan(tiles * 3, Screen("r2_haplotype", 0))
        for a, b, count in np.column_stack([batch.a, batch.b, batch.counts[:, 0, 1, 1]]).tolist()
    )
    assert found == {(*pair, count): 3 for pair, count in expected.items()}
