"""Pictures with too many pairs thin their variants, say so, and report their progress."""

import numpy as np
import pandas as pd
import pytest

import dscan
from tests.figures.looking import Looking, cells_of, filled_bins, overlapping_texts

VARIANTS = 201
MOST_PAIRS = 850
# 201 x sqrt(850 / 20,100) is 41 variants.
EVERY_FIFTH = np.arange(0, VARIANTS, 5)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    genotypes = np.random.default_rng(0).binomial(2, 0.4, (VARIANTS, 80))
    ids = [f"v{index}" for index in range(VARIANTS)]
    positions = 1000 * np.arange(1, VARIANTS + 1)
    path = tmp_path_factory.mktemp("thinning") / "store"
    return dscan.from_array(genotypes, path, ids=ids, positions=positions)


@pytest.fixture(autouse=True)
def few_pairs(monkeypatch):
    monkeypatch.setattr("dscan.figures.content.thinning.MOST_PAIRS", MOST_PAIRS)


def r2_among(store, indexes):
    """Return the r2 of the variants at `indexes` below the diagonal, and NaN elsewhere."""
    r2 = np.corrcoef(store.genotypes()[indexes]) ** 2
    return np.where(np.tri(len(r2), k=-1), r2, np.nan)


@pytest.mark.parametrize("source", [lambda store: store, dscan.ld, dscan.ld_matrix])
def test_a_large_region_shows_evenly_spaced_variants_and_says_so(store, source):
    steps = []
    figure = source(store).plot(region="1", blocks="none", progress=steps.append)
    np.testing.assert_allclose(cells_of(figure), r2_among(store, EVERY_FIFTH), atol=1e-7)
    assert "The 201 variants are thinned evenly to 41" in Looking(figure).words
    of_pairs = [step for step in steps if step.stage == "plot"]
    assert (of_pairs[0].done, of_pairs[0].total) == (0, 41 * 40 // 2)


def test_a_region_within_the_limit_is_whole(store):
    figure = store.plot(region="1:1-41000")
    np.testing.assert_allclose(cells_of(figure), r2_among(store, np.arange(41)), atol=1e-7)
    assert "thinned" not in Looking(figure).words


def test_the_lead_is_kept_and_every_variant_keeps_its_p(store):
    p = pd.Series(0.5, store.variants().id)
    p["v7"] = 1e-9
    figure = store.plot(stats=p, depth=9)
    kept = np.union1d(EVERY_FIFTH, [7])
    np.testing.assert_allclose(cells_of(figure), r2_among(store, kept), atol=1e-7)
    dots = figure.axes[0].child_axes[2].collections[0]
    r2_with_lead = np.ma.filled(dots.get_array(), np.nan)[dots.get_offsets()[:, 0].argsort()]
    expected = np.full(VARIANTS, np.nan)
    expected[kept] = np.corrcoef(store.genotypes())[7, kept] ** 2
    np.testing.assert_allclose(r2_with_lead, expected, atol=1e-7)
    assert not overlapping_texts(figure)


def test_a_window_of_variants_does_not_widen(store):
    figure = dscan.ld(store, window_variants=40).plot(region="1")
    kept = len(cells_of(figure))
    indexes = np.arange(kept) * (VARIANTS - 1) // (kept - 1)
    later, earlier = np.nonzero(cells_of(figure) >= 0)
    assert kept < VARIANTS
    assert 35 < (indexes[later] - indexes[earlier]).max() <= 40


def test_a_map_that_counts_every_pair_is_thinned_too(store):
    result = dscan.ld(store, min_r2=0.1)
    assert "thinned" not in Looking(result.plot()).words
    means = result.plot(aggregate="mean")
    assert "The 201 variants are thinned evenly to 41" in Looking(means).words
    r2 = r2_among(store, EVERY_FIFTH)
    later, earlier = np.nonzero(r2 >= 0)
    bins_of_10_kb = 1000 * (EVERY_FIFTH + 1) // 10_000
    expected = pd.Series(r2[later, earlier]).groupby([bins_of_10_kb[later], bins_of_10_kb[earlier]])
    np.testing.assert_allclose(sorted(filled_bins(means).values()), sorted(expected.mean()))
