"""The kernel contract, against per-pair counting."""

import math
from functools import cache

import numpy as np
import pytest

from dscan.arrays import pack
from dscan.kernels import Pairing, Screen
from dscan.kernels.contract import SCREEN_SHAPES, TRAIT_SCREENS
from dscan.kernels.packing import HaplotypePacking
from dscan.kernels.trial import SyntheticBlock, random_calls, synthetic_block
from tests import reference
from tests.kernels.scanning import (
    allowed_by,
    draw,
    naive_counts,
    operand,
    product_counts,
    random_mask,
    split,
    tile_of,
    yielded_pairs,
)

# Around bytes, words, the 31 words that fill a byte counter, and the words of one slab.
EDGES = [1, 7, 8, 31, 32, 33, 63, 64, 65, 256, 257, 511, 512, 513, 992, 993]
EDGES += [2048, 2049, 3072, 3073, 6144, 6145]

# Other files test the other screens. They are bounds, and share chi8's counting.
TIGHT = [name for name in SCREEN_SHAPES if name.startswith(("chi8", "r2"))]
every_screen = pytest.mark.parametrize("screen", TIGHT)
of_each_kind = pytest.mark.parametrize("screen", ["chi8_paper", "r2_haplotype"])


def check_every_pair(kernel, screen, a, b, sizes):
    """Assert that every pair comes once with the reference's counts, and return those."""
    exact = naive_counts(screen, a, b, sizes)
    assert yielded_pairs(kernel, tile_of(kernel, screen, a, b, sizes), screen, 0, exact).all()
    return exact


def statistic(screen, counts):
    """Compute what a screen bounds from one pair's counts, with the reference."""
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
    check_every_pair(kernel, screen, *calls_at_an_edge(*SCREEN_SHAPES[screen], samples))


@cache
def calls_at_an_edge(groups, levels, samples):
    rng = np.random.default_rng(samples)
    sizes = rng.permutation([samples, rng.choice(EDGES[:12])][:groups]).tolist()
    a, b = (
        draw(rng, rng.integers(1, 22), sum(sizes), levels, rng.choice([0, 0.005, 0.3]))
        for _ in "ab"
    )
    return a, b, sizes


@every_screen
@pytest.mark.parametrize(
    "missing", [(0, 0), (0.01, 0), (0, 0.01), (0.5, 0.5), (0.99, 0.99), (1, 0.1)]
)
def test_counts_are_exact_whatever_is_missing_on_either_side(kernel, screen, missing):
    rng = np.random.default_rng(1)
    groups, levels = SCREEN_SHAPES[screen]
    sizes = [1, 2100] if groups == 2 else [2101]
    a, b = (draw(rng, 19, sum(sizes), levels, rate) for rate in missing)
    check_every_pair(kernel, screen, a, b, sizes)


@cache
def calls_with_constant_variants(samples, levels, missing):
    calls = draw(np.random.default_rng(2), 8, samples, levels, missing)
    constant = np.arange(-1 if missing else 0, levels)
    calls[: len(constant)] = constant[:, None]
    return calls


SIZES_NEAR_65535 = {
    1: [(65_535,), (65_536,), (70_001,)],
    2: [(65_534, 1), (1, 65_534), (65_535, 1), (70_001, 65_536)],
}


@pytest.mark.parametrize("missing", [0, 0.001])
@pytest.mark.parametrize(
    ("screen", "sizes"),
    [(screen, sizes) for screen in TIGHT for sizes in SIZES_NEAR_65535[SCREEN_SHAPES[screen][0]]],
)
def test_counts_on_either_side_of_65535_samples_do_not_wrap(kernel, screen, sizes, missing):
    calls = calls_with_constant_variants(sum(sizes), SCREEN_SHAPES[screen][1], missing)
    assert check_every_pair(kernel, screen, calls, calls, sizes).max() == max(sizes)


@pytest.mark.parametrize(
    ("seed", "screen"), list(enumerate([s for s in SCREEN_SHAPES if s not in TRAIT_SCREENS] * 2))
)
def test_only_masked_pairs_come_back(kernel, seed, screen):
    rng = np.random.default_rng(seed)
    groups, levels = SCREEN_SHAPES[screen]
    sizes = [9, 14][:groups]
    a, b = (draw(rng, rng.choice([1, 16, 63, 64, 65, 130]), sum(sizes), levels, 0.1) for _ in "ab")
    mask = random_mask(rng, len(a), len(b))
    if seed % 3:
        # Spans that move smoothly, as real ones do, let whole strips be skipped.
        mask = np.clip(mask[0] + np.arange(len(a), dtype=np.int32)[:, None] // 3, 0, len(b))
    tile = tile_of(kernel, screen, a, b, sizes, mask)
    yielded = yielded_pairs(kernel, tile, screen, 0, product_counts(screen, a, b, sizes))
    np.testing.assert_array_equal(yielded, allowed_by(mask, len(b)))


@of_each_kind
def test_candidates_that_fill_many_batches_all_come_back(kernel, screen):
    groups, levels = SCREEN_SHAPES[screen]
    calls = draw(np.random.default_rng(3), 300, 20, levels, 0)
    sizes = [20 // groups] * groups
    tile = tile_of(kernel, screen, calls, calls, sizes)
    assert yielded_pairs(kernel, tile, screen, 0, product_counts(screen, calls, calls, sizes)).all()


@cache
def graded_calls(groups, levels, sizes):
    """Draw pairs from no association to a perfect one, and more in cases than in controls."""
    rng = np.random.default_rng(sizes)
    sizes = list(sizes) if groups == 2 else [sum(sizes)]
    a = draw(rng, 12, sum(sizes), levels, 0.003)
    copied = rng.random(a.shape) < np.linspace(0, 1, len(a))[:, None]
    copied[::2, sizes[0] :] = False
    return a, np.where(copied, a, draw(rng, 12, sum(sizes), levels, 0.003)), sizes


@cache
def graded_pairs(screen, sizes):
    a, b, sizes = graded_calls(*SCREEN_SHAPES[screen], sizes)
    exact = naive_counts(screen, a, b, sizes)
    values = [[statistic(screen, counts) for counts in row] for row in exact.tolist()]
    return a, b, sizes, exact, np.array(values, float)


# The last is beyond 2^16 samples, where wgmma is wide, and 2^17, where rough.h no longer serves.
@every_screen
@pytest.mark.parametrize("sizes", [(30, 41), (1963, 2938), (1, 5000), (65_000, 9), (131_100, 300)])
def test_a_pair_right_on_the_threshold_is_kept_and_weak_pairs_are_not(kernel, screen, sizes):
    a, b, sizes, exact, values = graded_pairs(screen, sizes)
    defined = np.sort(values[~np.isnan(values)]).tolist()
    slack = 1e-4 * (math.sqrt(sum(sizes) + 18) if len(sizes) == 2 else 1)
    tile = tile_of(kernel, screen, a, b, sizes)
    for threshold in {*defined[:: max(1, len(defined) // 8)], *defined[-4:]}:
        yielded = yielded_pairs(kernel, tile, screen, threshold, exact)
        assert yielded[values >= threshold].all()
        assert not yielded[np.sqrt(values) < math.sqrt(threshold) * 0.9999 - slack].any()


@of_each_kind
def test_unlike_tiles_come_back_under_their_own_tags(kernel, screen):
    rng = np.random.default_rng(4)
    groups, levels = SCREEN_SHAPES[screen]
    sizes = [40 // groups] * groups
    shapes = [(270, 0), (5, 0.1), (129, 0)]
    blocks = [draw(rng, variants, 40, levels, missing) for variants, missing in shapes]
    operands = [operand(kernel, screen, calls, sizes) for calls in blocks]
    tiles = []
    exact = {}
    for i, j in np.ndindex(3, 3):
        mask = random_mask(rng, len(blocks[i]), len(blocks[j]))
        tiles.append(Pairing(operands[i], operands[j], mask if i != j else None, (i, j)))
        exact[i, j] = product_counts(screen, blocks[i], blocks[j], sizes)
    times = {tag: np.zeros(counts.shape[:2], int) for tag, counts in exact.items()}
    # Often enough to overflow a GPU's buffer.
    for tile, batch in kernel.scan(tiles * 3, Screen(screen, 0)):
        assert np.array_equal(batch.counts, exact[tile.tag][batch.a, batch.b])
        np.add.at(times[tile.tag], (batch.a, batch.b), 1)
    for tile in tiles:
        wanted = True if tile.mask is None else allowed_by(tile.mask, times[tile.tag].shape[1])
        np.testing.assert_array_equal(times[tile.tag], 3 * wanted)


@pytest.mark.parametrize("screen", ["chi8_paper"])
@pytest.mark.parametrize("missing", [(0, 0), (0.01, 0), (0.01, 0.01)])
@pytest.mark.parametrize("samples", [3000, 7900, 8300, 12_700, 70_000])
def test_long_rows_of_pairs_are_exact_with_few_steps_and_with_many(
    kernel, screen, samples, missing
):
    """A row spans several patches, of which its mask leaves some out."""
    rng = np.random.default_rng(5)
    sizes = (samples // 3, samples - samples // 3)
    a, b = (random_calls(rng, n, samples, 3, rate) for n, rate in zip((2, 7), missing, strict=True))
    copies = rng.integers(0, len(b), 700)
    side_b = synthetic_block(b, sizes, 3)
    partners = kernel.prepare(kernel.load(side_b.planes, len(b)), side_b.packing, copies)
    mask = np.int32([[130, 250, 520, 700], [135, 135, 135, 140]])
    tile = Pairing(synthetic_block(a, sizes, 3).operand(kernel), partners, mask)
    yielded = yielded_pairs(kernel, tile, screen, 0, naive_counts(screen, a, b, sizes)[:, copies])
    np.testing.assert_array_equal(yielded, allowed_by(mask, len(copies)))


@cache
def phased_block(samples, kinds):
    """Draw calls of these `kinds`, and return their block and the alleles of their haplotypes."""
    rng = np.random.default_rng(samples)
    calls = rng.choice(kinds.split(), (6, samples))
    diploid, haploid = rng.random((2, samples)) < [[0.9], [0.5 if " 0 " in kinds else 0]]
    diploid[0] = True
    marks = {"het": "0|1 1|0", "hom_alt": "1|1 1", "missing": ".", "haploid": "0 1"}
    marks["alt_first"] = "1|0"
    flags = {name: np.isin(calls, marked.split()) for name, marked in marks.items()}
    planes = {name: pack(plane) for name, plane in flags.items() if plane.any()}
    block = SyntheticBlock(planes, len(calls), HaplotypePacking(pack(diploid), pack(haploid)))

    def alleles(chosen, length, offset):
        rows = calls[:, chosen].tolist()
        return [[int(c[offset]) if len(c) == length and c != "." else -1 for c in r] for r in rows]

    parts = [alleles(diploid, 3, 0), alleles(diploid, 3, 2), alleles(haploid, 1, 0)]
    return block, np.hstack([np.array(part, np.int8) for part in parts])


@pytest.mark.parametrize("screen", ["r2_haplotype"])
@pytest.mark.parametrize("samples", [1, 31, 300, 33_000])
@pytest.mark.parametrize("kinds", ["0|0 0|1 1|0 1|1", "0|0 1|1 .", "0|0 0|1 1|0 1|1 0 1 ."])
def test_haplotypes_are_paired_by_phase_and_only_within_one_ploidy(kernel, screen, samples, kinds):
    block, haplotypes = phased_block(samples, kinds)
    exact = naive_counts(screen, haplotypes, haplotypes, [haplotypes.shape[1]])
    tile = Pairing(block.operand(kernel), block.operand(kernel), None)
    assert yielded_pairs(kernel, tile, screen, 0, exact).all()


@pytest.mark.parametrize("samples", [2, 100, 65_535, 70_000])
def test_each_variant_is_counted_in_each_group(kernel, samples):
    rng = np.random.default_rng(6)
    sizes = (samples // 2, samples - samples // 2)
    calls = draw(rng, 11, samples, 3, 0.1)
    block = synthetic_block(calls, sizes, 3, rng.permutation(samples + 5))
    expected = [[(part == level).sum(axis=1) for level in range(3)] for part in split(calls, sizes)]
    counts = kernel.count(kernel.load(block.planes, block.variants), block.packing)
    assert np.array_equal(counts, expected)
