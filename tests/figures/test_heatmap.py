import tracemalloc

import numpy as np
import pytest

import dscan
from dscan import InputError
from dscan.figures.bins import AxisBins, tally_points, values_of_tally
from tests.figures.looking import GREY, WHITE, Looking, filled_bins
from tests.made_results import ld_hit, make_result
from tests.studies import make_study

WHOLE = {"a": [["1", 1, 9999]], "b": [["1", 1, 9999]]}
HITS = [
    ld_hit(("1", 1010), ("1", 5010), 0.9, dprime=-0.5),
    ld_hit(("1", 7000), ("1", 8099), 0.4, dprime=1.0),
    ld_hit(("1", 1099), ("1", 5000), 0.3, dprime=0.75),
]


@pytest.mark.parametrize(
    ("options", "values"),
    [({}, [0.9, 0.4]), ({"aggregate": "mean"}, [0.6, 0.4]), ({"statistic": "dprime"}, [0.75, 1])],
)
def test_a_bin_of_the_triangle_lies_below_its_midpoint_and_joins_its_hits(
    tmp_path, options, values
):
    figure = make_result(tmp_path, HITS, extents=WHOLE, threshold={"r2": 0, "rule": ""}).plot(
        **options
    )
    expected = dict(zip([(3050, 4000), (7550, 1000)], values, strict=True))
    assert filled_bins(figure) == pytest.approx(expected)


def test_pixels_and_caption_tell_hits_from_weak_pairs_and_from_untested_ones(tmp_path):
    options = {"window_kb": 4.5, "min_distance_kb": 0.5}
    seen = Looking(make_result(tmp_path, HITS, extents=WHOLE, options=options).plot())
    assert seen.at(3050, 4000) == seen.colour_of(0.9)
    assert [seen.at(5000, far) for far in (250, 2000, 4560)] == [WHITE, GREY, WHITE]
    assert seen.at(500, 3000) == WHITE
    for words in [
        "Each bin (100 bp by 100 bp) shows the highest r² of its pairs with r² ≥ 0.2",
        "Grey: r² < 0.2",
        "more than 4.5 kb apart",
        "less than 500 bp apart",
        "Position on chromosome 1 (kb)",
    ]:
        assert words in seen.words


def test_a_narrow_window_fills_the_height_and_keeps_contigs_apart(tmp_path):
    contigs = [["2", 1, 10**6], ["10", 5001, 1_005_000]]
    hits = [
        ld_hit(("2", 505_000), ("2", 515_000), 1),
        ld_hit(("10", 210_000), ("10", 212_500), 0.5),
    ]
    result = make_result(
        tmp_path, hits, extents=dict.fromkeys("ab", contigs), options={"window_kb": 10}
    )
    seen = Looking(result.plot())
    assert filled_bins(seen.figure) == {(510_000, 9500): 1, (1_210_000, 2500): 0.5}
    assert seen.axes.get_ylim() == (10_000, 0)
    assert [tick.get_text() for tick in seen.axes.get_xticklabels()] == ["2", "10"]
    assert (seen.at(10**6, 9000), seen.at(1_100_000, 9000)) == (WHITE, GREY)


def test_without_extents_the_hits_give_the_axis_in_the_order_of_the_store(tmp_path):
    hits = [ld_hit(("10", 500), ("10", 1499), 1), ld_hit(("2", 3000), ("10", 700), 1)]
    hits.append(ld_hit(("2", 1000), ("2", 2000), 1))
    axes = make_result(tmp_path, hits).plot().axes[0]
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["2", "10"]
    assert axes.get_xticks(minor=True).tolist() == [3001]


def test_overlapping_regions_show_a_shared_pair_in_both_its_places(tmp_path):
    extents = {"a": [["1", 1, 4999]], "b": [["1", 2000, 6999]]}
    hits = [ld_hit(("1", 2500), ("1", 4000), 0.5), ld_hit(("1", 100), ("1", 3000), 0.7)]
    options = {"region": "1:1-5000", "region_b": "1:2000-7000"}
    figure = make_result(tmp_path, hits, extents=extents, options=options).plot()
    assert filled_bins(figure) == {(2550, 4050): 0.5, (4050, 2550): 0.5, (150, 3050): 0.7}


def test_two_inputs_make_a_rectangle_that_is_not_mirrored(tmp_path):
    hits = [ld_hit(("1", 8100), ("1", 2100), 0.5, index_a=0, index_b=0)]
    result = make_result(tmp_path, hits, extents=WHOLE, input={"further_paths": ["/data/two.vcf"]})
    seen = Looking(result.plot())
    assert (seen.at(8100, 2100), seen.at(2100, 8100)) == (seen.colour_of(0.5), GREY)
    assert seen.axes.get_xlabel().startswith("one.zarr: ")
    assert seen.axes.get_ylabel().startswith("two.vcf: ")


def test_a_region_pair_is_drawn_alone_on_its_own_regions(tmp_path):
    pairs = [{"a": "1:1-9999", "b": "1:1-9999"}, {"a": "1:1-4999", "b": "2"}, {"a": "3", "b": "3"}]
    hits = [hit | {"region_pair": 0} for hit in HITS]
    hits += [ld_hit(("1", 1010), ("2", b), 0.8, region_pair=1) for b in (5000, 9999)]
    result = make_result(tmp_path, hits, region_pairs=pairs)
    assert filled_bins(result.plot(region_pair=0)) == {(3050, 4000): 0.9, (7550, 1000): 0.4}
    assert filled_bins(result.plot(region_pair=1)) == {(1050, 5050): 0.8, (1050, 9950): 0.8}
    assert "No hits" in Looking(result.plot(region_pair=2)).words
    for bad in (None, 3):
        with pytest.raises(InputError, match=r"3 region pairs.*--region-pair, from 0 to 2"):
            result.plot(region_pair=bad)


def test_an_empty_unfinished_result_says_both(tmp_path):
    result = make_result(tmp_path, [], like=HITS[0], complete=False, extents=WHOLE)
    seen = Looking(result.plot())
    assert not filled_bins(seen.figure)
    for words in ["No hits", "UNFINISHED: 25.5% of the pairs", "not yet scanned"]:
        assert words in seen.words


@pytest.mark.parametrize("options", [{}, {"window_variants": 3}])
def test_every_hit_of_a_real_scan_is_in_a_bin_at_least_as_strong(tmp_path, options):
    vcf = make_study(1, 100).write_vcf(tmp_path / "in.vcf")
    result = dscan.ld(vcf, tmp_path / "out", **options)
    hits = result.to_pandas()
    figure = result.filter(min_r2=0.2).plot()
    bins = filled_bins(figure)
    assert set(bins.values()) <= set(hits.r2)
    span = hits.pos_b.max() - hits.pos_a.min()
    for hit in hits.itertuples():
        point = np.array([(hit.pos_a + hit.pos_b) / 2, hit.pos_b - hit.pos_a])
        near = [r2 for centre, r2 in bins.items() if np.abs(point - centre).max() < span / 20]
        assert max(near) >= hit.r2


def test_binning_holds_one_batch_at_a_time():
    bins = AxisBins.covering(0, 10**4, 100)
    diagonal = np.arange(10**4)
    batches = ((diagonal.copy(), diagonal.copy(), np.full(10**4, n / 400)) for n in range(401))
    tracemalloc.start()
    grid = values_of_tally(tally_points(batches, bins, bins, "mean"), bins, bins, "mean")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_allclose(grid.values, np.where(np.eye(100), 0.5, np.nan))
    assert peak < 2e6


@pytest.mark.parametrize("options", [{"aggregate": "mean"}, {"statistic": "dprime"}])
def test_a_picture_that_needs_every_pair_is_refused_if_some_are_gone(tmp_path, options):
    with pytest.raises(dscan.InputError, match=r"only those with r2 >= 0\.2\. .* --min-r2 0"):
        make_result(tmp_path, HITS, extents=WHOLE).plot(**options)
