"""Arcs, named leads and QQ plots."""

import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import dscan
from dscan.figures.content.pair_sample import are_tested
from dscan.figures.content.scan_inputs import SIDE_A, SIDE_B, ScanInputs
from dscan.options import EpistasisOptions
from tests.figures.looking import Looking, overlapping_texts
from tests.figures.test_epistasis import EXTENTS, HITS
from tests.made_results import epistasis_hit, make_result


def test_an_arc_joins_a_pair_and_is_as_high_as_its_p(tmp_path):
    figure = make_result(tmp_path, HITS, extents=EXTENTS).plot()
    arcs = figure.axes[0].collections[0].get_segments()
    ends_and_heights = [(arc[0, 0], arc[-1, 0], arc[:, 1].max()) for arc in arcs]
    np.testing.assert_allclose(ends_and_heights, [(8050, 15_050, 9), (1050, 25_050, 400.5)])
    assert "1 a,1 (1) \N{MULTIPLICATION SIGN} v5020 (2), p = 3.2" in Looking(figure).words


@pytest.mark.parametrize("count", [1, 100, 2000])
def test_no_labels_overlap(tmp_path, count):
    rng = np.random.default_rng(0)
    contigs = [str(n) for n in range(1, 23)]
    extents = dict.fromkeys("ab", tuple((name, 1, 10**7 * (27 - int(name))) for name in contigs))
    ends = np.sort(rng.integers(1, 23, (count, 2))), np.sort(rng.integers(1, 10**7, (count, 2)))
    hits = [
        epistasis_hit((str(a), x), (str(b), y), 12 + rng.exponential())
        for (a, b), (x, y) in zip(*(column.tolist() for column in ends), strict=True)
    ]
    assert not overlapping_texts(make_result(tmp_path, hits, extents=extents).plot())


def test_a_panel_of_genes_is_drawn_by_its_variants(tmp_path):
    rng = np.random.default_rng(0)
    genotypes = rng.binomial(2, 0.5, (60, 300))
    contigs = np.repeat([*"123"], 20)
    positions = np.tile(np.arange(1, 21), 3) * np.repeat([10**6, 1, 1], 20)
    store = dscan.from_array(genotypes, tmp_path / "in", contigs=contigs, positions=positions)
    figure = dscan.epistasis(store, pheno=genotypes[25] % 2 != genotypes[50] % 2).plot()
    (arc,) = figure.axes[0].collections[0].get_segments()
    assert arc[[0, -1], 0].tolist() == [25.5, 50.5]
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == [*"123"]


@pytest.mark.parametrize("kind", ["chi8", "boost", "quantity"])
def test_the_qq_plots_sample_is_like_all_pairs(tmp_path, kind):
    rng = np.random.default_rng(1)
    population = rng.random(600) < 0.5
    genotypes = rng.binomial(2, 0.45 + 0.05 * population * rng.choice([-1, 1], (150, 1)))
    store = dscan.from_array(genotypes, tmp_path / "in")
    trait = population + rng.normal(size=600)
    scan = {"pheno": trait} if kind == "quantity" else {"pheno": trait > 0.5, "test": kind}
    scan |= {"ld_width": 0, "marginal": "keep"}
    every = dscan.epistasis(store, max_p=1, **scan)
    best = dscan.epistasis(store, top=20, **scan)
    p = every.to_pandas().p.to_numpy()
    for result, tolerance in ((every, 0.011), (best, 0.06)):
        figure = result.plot(kind="qq")
        shown = float(re.search(r"λ = ([\d.]+)", Looking(figure).words)[1])
        assert shown == pytest.approx(stats.chi2.isf(np.median(p), 1) / 0.4549, rel=tolerance)
        assert not overlapping_texts(figure)
    sample, tail = (dots.get_offsets() for dots in figure.axes[0].collections[1:])
    expected = np.column_stack([(np.arange(20) + 0.5) / len(p), p[:20]])
    np.testing.assert_allclose(tail[[0, -1]], -np.log10(expected[[0, -1]]), atol=0.002)
    common = sample[sample[:, 0] < 1]
    np.testing.assert_allclose(
        -np.log10(np.quantile(p, 10 ** -common[:, 0])), common[:, 1], atol=0.1
    )


@pytest.mark.parametrize(
    "rule",
    [
        {"ld_width": 3},
        {"ld_width": 9, "ld_width_kb": 2.5},
        {"ld_width": 0, "min_distance_kb": 4},
        {"across_contigs": True},
        {"ld_width": 2, "region": "1:1-15000", "region_b": "1:9000-30000"},
    ],
)
def test_the_qq_plots_sample_has_exactly_the_pairs_that_the_scan_tested(tmp_path, rule):
    rng = np.random.default_rng(2)
    positions = np.tile(np.sort(rng.choice(np.arange(1, 30_000), 20, replace=False)), 2)
    genotypes = rng.binomial(2, 0.5, (40, 300))
    contigs = np.repeat(["1", "2"], 20)
    store = dscan.from_array(genotypes, tmp_path / "in", contigs=contigs, positions=positions)
    result = dscan.epistasis(store, pheno=rng.random(300) < 0.5, max_p=1, marginal="keep", **rule)
    info = result.info_record()
    with ScanInputs(result, info) as inputs:
        variants = inputs.paired_variants("rank", "record", "sides")
        sides = (np.flatnonzero(variants["sides"] & side) for side in (SIDE_A, SIDE_B))
        a, b = (grid.ravel() for grid in np.meshgrid(*sides))
        scan = info.provenance.options_as(EpistasisOptions)
        is_tested = are_tested(inputs.stores, scan, variants, a, b)
    drawn = zip(variants["row"][a[is_tested]], variants["row"][b[is_tested]], strict=True)
    hits = result.to_pandas()
    assert set(map(frozenset, drawn)) == set(map(frozenset, hits[["index_a", "index_b"]].values))


@pytest.mark.parametrize("choice", [{}, {"kind": "map"}, {"rank": 1}])
def test_each_draws_on_the_callers_axes(tmp_path, choice):
    left, right = (figure := Figure()).subplots(1, 2)
    assert make_result(tmp_path, HITS, extents=EXTENTS).plot(ax=right, **choice) is figure
    assert (left.get_title(), figure.axes) == ("", [left, right])
    assert "chi8" in right.get_title("left") + right.get_title()


def test_a_region_without_hits_does_not_speak_for_the_scan(tmp_path):
    words = Looking(make_result(tmp_path, HITS, extents=EXTENTS).plot(region="2:1-2")).words
    assert "only of the pairs with a variant in 2:1-2. None is significant" in words
