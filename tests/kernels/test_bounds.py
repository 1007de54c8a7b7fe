"""The bounds by which kernels skip pairs lose no hit."""

import itertools
import subprocess

import numpy as np
import pytest

from dscan.kernels import Pairing
from dscan.kernels.contract import SCREEN_SHAPES
from dscan.kernels.cuda.kernel import CudaKernel
from dscan.kernels.trial import synthetic_block
from tests.emulation.gpu import ROOT
from tests.kernels.scanning import allowed_by, remembered, yielded_pairs

BOUNDED = ["r2_haplotype", "r2_genotype", "r2_ml"]
every_screen = pytest.mark.parametrize("screen", BOUNDED)

# So many copies of a variant fill a GPU's patch, and any kernel's run.
ALIKE = 128


def tables(a, b, levels):
    """Count samples by [variant of a, variant of b, level of a, level of b]."""
    x, y = (np.stack([calls == n for n in range(levels)], axis=1) * 1.0 for calls in (a, b))
    return np.einsum("ais,bjs->abij", x, y, optimize=True)


def r2(screen, table):
    """Compute r2, or NaN if it is undefined. For r2_ml, it is the greatest that any phase gives."""
    if screen == "r2_ml":
        alleles = np.array([[2, 0], [1, 1], [0, 2]])
        unlinked = np.einsum("...ij,ip,jq->...pq", table, alleles, alleles, optimize=True) / 2
        doubt = table[..., 1, 1, None, None] * np.array([[1, -1], [-1, 1]]) / 2
        return np.maximum(*(r2("r2_haplotype", unlinked + end) for end in (doubt, -doubt)))
    x = np.arange(table.shape[-1])
    n, a, b, aa, bb, ab = (
        np.tensordot(table, np.outer(x**p, x**q))
        for p, q in [(0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (1, 1)]
    )
    with np.errstate(invalid="ignore"):
        return (n * ab - a * b) ** 2 / ((n * aa - a * a) * (n * bb - b * b))


@remembered
def naive(screen, a, b):
    """Return each pair's counts, as one group, and its r2."""
    counts = tables(a, b, SCREEN_SHAPES[screen][1])
    return counts.astype(np.min_scalar_type(a.shape[1]))[:, :, None], r2(screen, counts)


def prepare(kernel, calls, levels):
    return synthetic_block(calls, calls.shape[1:], levels).operand(kernel)


def check(kernel, screen, a, b, thresholds, mask=None):
    """Assert that every hit comes once with its counts, and nothing from outside the mask."""
    levels = SCREEN_SHAPES[screen][1]
    counts, values = naive(screen, a, b)
    wanted = np.ones(values.shape, bool) if mask is None else allowed_by(mask, len(b))
    tile = Pairing(prepare(kernel, a, levels), prepare(kernel, b, levels), mask)
    for threshold in thresholds:
        is_hit = wanted & (values >= threshold)
        yielded = yielded_pairs(kernel, tile, screen, threshold, counts)
        assert is_hit.any()
        assert yielded[is_hit].all(), f"hits were lost at {threshold}"
        assert not yielded[~wanted].any()


def flip(calls, levels, which):
    """Exchange REF and ALT in some variants."""
    return np.where(which[:, None] & (calls >= 0), levels - 1 - calls, calls)


def copies(rng, variants, count, levels):
    calls = rng.permutation(np.repeat(variants, count, axis=0))
    return flip(calls, levels, rng.random(len(calls)) < 0.5)


def variant(*stretches):
    """Make a variant from stretches of (call, number of samples)."""
    return np.repeat(*zip(*stretches, strict=True)).astype(np.int8)


# Pairs whose r2 is the most that the variants' own counts allow. H is the highest level.
H = 9
EXTREMES = {
    "nested": ([(H, 7), (0, 53)], [(H, 19), (0, 41)]),
    "a singleton": ([(1, 1), (0, 59)], [(1, 2), (0, 58)]),
    "a singleton among homozygotes": ([(1, 1), (0, 59)], [(H, 5), (0, 55)]),
    "nested at both levels": ([(H, 2), (1, 9), (0, 49)], [(H, 6), (1, 17), (0, 37)]),
    "apart": ([(H, 25), (0, 35)], [(0, 30), (H, 30)]),
    "apart, and stronger than nested": ([(H, 10), (1, 40), (0, 10)], [(0, 10), (1, 40), (H, 10)]),
    "opposed": ([(H, 20), (1, 15), (0, 25)], [(0, 12), (1, 40), (H, 8)]),
    "hidden carriers": ([(H, 3), (-1, 20), (0, 37)], [(H, 23), (0, 37)]),
    "some hidden carriers": ([(H, 3), (-1, 10), (0, 47)], [(H, 23), (0, 37)]),
    "hidden heterozygotes": ([(1, 1), (-1, 8), (0, 51)], [(1, 9), (0, 51)]),
    "a hidden majority": ([(H, 6), (0, 54)], [(H, 12), (-1, 35), (0, 13)]),
    "the minor allele becomes the major": ([(H, 20), (0, 40)], [(0, 20), (H, 2), (-1, 38)]),
    "hidden on both sides": ([(H, 2), (-1, 9), (H, 20), (0, 29)], [(H, 11), (-1, 20), (0, 29)]),
}


@every_screen
@pytest.mark.parametrize("name", EXTREMES)
def test_pairs_right_on_the_bound_are_kept(kernel, screen, name):
    rng = np.random.default_rng(0)
    levels = SCREEN_SHAPES[screen][1]
    a, b = (np.minimum(variant(*side), levels - 1)[None] for side in EXTREMES[name])
    threshold = r2(screen, tables(a, b, levels)).item()
    a = copies(rng, a, 33, levels)
    b = copies(rng, b, 17, levels)
    check(kernel, screen, a, b, [threshold])
    check(kernel, screen, b, a, [threshold])


@every_screen
def test_one_variant_with_missing_calls_loosens_the_bound_of_its_whole_run(kernel, screen):
    rng = np.random.default_rng(0)
    levels = SCREEN_SHAPES[screen][1]
    a, b = (np.minimum(variant(*side), levels - 1)[None] for side in EXTREMES["hidden carriers"])
    a = np.insert(copies(rng, np.maximum(a, 0), 40, levels), 21, a, axis=0)
    check(kernel, screen, a, b, [1.0])
    check(kernel, screen, b, a, [1.0])


def nested(rng, carriers, samples, levels):
    """Make variants whose carriers include those of all rarer ones."""
    ranks = [np.arange(samples), rng.permutation(samples)][: levels - 1]
    return np.sum([rank < np.array(carriers)[:, None] for rank in ranks], axis=0, dtype=np.int8)


@every_screen
def test_whole_patches_of_one_frequency_are_kept_right_on_the_bound(kernel, screen):
    rng = np.random.default_rng(1)
    levels = SCREEN_SHAPES[screen][1]
    kinds = nested(rng, [0, 1, 2, 5, 9, 20, 3, 16], 40, levels)
    a = copies(rng, kinds[:6], ALIKE, levels)
    b = copies(rng, kinds[6:], ALIKE, levels)
    values = r2(screen, tables(kinds, kinds, levels))
    check(kernel, screen, a, b, [values[2, 6], values[5, 7]])


def study(rng, variants, samples, levels, missing):
    """Draw mostly rare variants on few genealogies. In half, missing calls hide near-carriers."""
    ranks = np.random.default_rng(0).random((4, levels - 1, samples)).argsort()
    ranks[1] = samples - 1 - ranks[0]
    ranks = ranks[rng.integers(0, len(ranks), variants)]
    carriers = ((samples / 2 + 2) ** rng.random((variants, 1, 1)) - 0.5).astype(int)
    calls = np.sum(ranks < carriers, axis=1, dtype=np.int8)
    gone = rng.binomial(samples, missing * rng.random((variants, 1)))
    just_beyond = (ranks[:, 0] - carriers[:, 0]) % samples
    anywhere = rng.random(calls.shape).argsort()
    calls[np.where(rng.random((variants, 1)) < 0.5, just_beyond, anywhere) < gone] = -1
    return flip(calls, levels, rng.random(variants) < 0.3)


@every_screen
@pytest.mark.parametrize("missing", [(0, 0), (0.03, 0), (0, 0.3), (0.9, 0.9)])
def test_no_hit_is_lost_among_all_frequencies(kernel, screen, missing):
    rng = np.random.default_rng(2)
    levels = SCREEN_SHAPES[screen][1]
    a, b = (study(rng, n, 70, levels, rate) for n, rate in zip((380, 150), missing, strict=True))
    check(kernel, screen, a, b, [0.3, 1.0])


def band(variants, width):
    start = np.arange(1, variants + 1, dtype=np.int32)
    return np.column_stack([start, start, start, start + width]).clip(0, variants)


@every_screen
@pytest.mark.parametrize("width", [20, 300], ids=["window", "triangle"])
def test_masks_are_in_the_order_of_the_block_as_given(kernel, screen, width):
    calls = study(np.random.default_rng(3), 300, 70, SCREEN_SHAPES[screen][1], 0.02)
    check(kernel, screen, calls, calls, [0.5], band(300, width))


@pytest.mark.parametrize(
    ("screen", "threshold", "mask", "patches"),
    [
        ("r2_haplotype", 0, None, 16),
        ("r2_haplotype", 0.8, None, 4),
        ("r2_haplotype", 0.2, None, 10),
        ("r2_genotype", 0.8, None, 8),
        ("r2_ml", 0.8, None, 8),
        ("r2_haplotype", 0, band(512, 20), 7),
        ("r2_haplotype", 0, band(512, 512), 10),
    ],
)
def test_a_gpu_skips_the_patches_that_a_bound_or_a_mask_rules_out(
    emulator, screen, threshold, mask, patches
):
    rng = np.random.default_rng(4)
    levels = SCREEN_SHAPES[screen][1]
    calls = copies(rng, nested(rng, [1, 3, 9, 20], 60, levels), ALIKE, levels)
    device, cupy = emulator.device()
    check(CudaKernel(device, "tensor"), screen, calls, calls, [threshold], mask)
    assert cupy.usage.patches == patches


ASK = """
#include <cstdio>
#include "dscan/kernels/screens.h"
int main() {
  struct { dscan::Run a, b; double r2; } pair;
  while (std::fread(&pair, sizeof pair, 1, stdin)) {
    std::putchar(dscan::screens::SCREEN(pair.r2, 0).may_reach(pair.a, pair.b));
  }
}
"""


def single_runs(counts):
    """Make each variant's Run from its counts of each level and then of missing calls."""
    called = counts[:, :-1]
    run = np.zeros((len(counts), 7), np.float32)
    called = np.where(called[:, :1] >= called[:, -1:], called, called[:, ::-1])
    run[:, : called.shape[1]] = run[:, 3 : 3 + called.shape[1]] = called
    run[:, 6] = counts[:, -1]
    return run


@every_screen
def test_the_bound_holds_for_every_small_table_and_for_huge_ones(program, tmp_path, screen):
    side = SCREEN_SHAPES[screen][1] + 1
    samples = {3: 12, 4: 6}[side]
    cells = np.array([*itertools.combinations_with_replacement(range(side**2), samples)])
    small = (cells[:, :, None] == np.arange(side**2)).sum(axis=1).reshape(-1, side, side)
    # Counts that float32 must round, beside ones that it need not.
    scale = np.random.default_rng(5).choice([1, 7_654_321], small.shape)
    table = np.concatenate([small, small * scale])
    values = r2(screen, table[:, :-1, :-1].astype(float))
    table = table[values > 0]
    values = values[values > 0]
    runs = [single_runs(table.sum(axis=axis)) for axis in (2, 1)]
    questions = np.hstack([*runs, values[:, None].view(np.float32)])
    flags = ["-std=c++17", f"-I{ROOT}", f"-DSCREEN={screen}", "-xc++", "-", "-o", tmp_path / "ask"]
    subprocess.run([program("g++"), *flags], input=ASK, text=True, check=True)
    answers = subprocess.check_output([tmp_path / "ask"], input=questions.tobytes())
    assert not table[np.frombuffer(answers, np.uint8) == 0][:3].tolist()
