import numpy as np
import pytest

import dscan
from dscan import InputError
from tests.figures.looking import GREY, WHITE, Looking
from tests.made_results import epistasis_hit, make_result
from tests.studies import make_study

EXTENTS = dict.fromkeys("ab", (("1", 1, 19_999), ("2", 1, 19_999)))
HITS = [
    epistasis_hit(("1", 1010), ("2", 5010), 6),
    epistasis_hit(("1", 1020), ("2", 5020), 400.5, id_a="a,1", alt_b="GT"),
    epistasis_hit(("1", 8010), ("1", 15_010), 9, id_a=".", id_b="."),
    epistasis_hit(("1", 8020), ("1", 15_020), 5, id_a=".", id_b="."),
]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return make_result(tmp_path_factory.mktemp("hits"), HITS, extents=EXTENTS)


def test_the_map_has_a_dot_for_the_best_hit_of_each_bin(result):
    seen = Looking(result.plot(kind="map"))
    dots = seen.axes.collections[-1]
    assert dots.get_offsets().tolist() == [[8050, 15_050], [1050, 25_050]]
    assert dots.get_array().tolist() == [9, 400.5]
    assert seen.at(1050, 25_050) == (68, 1, 84)
    assert (seen.at(10_000, 30_000), seen.at(30_000, 10_000)) == (GREY, WHITE)
    assert "at least one hit: p < 5e-05" in seen.words


@pytest.mark.parametrize(
    ("columns", "study"),
    [
        ([{"neglog10_p": 5}, {"neglog10_p": 4}], {}),
        ([{"p_fwer": 0.05}, {"p_fwer": 0.06}], {"permutations": {"count": 99}}),
    ],
)
def test_only_a_significant_pair_is_called_a_hit(tmp_path, columns, study):
    hit, other = (
        epistasis_hit(("1", 1010 + 7000 * n), ("2", 5010), **{"neglog10_p": 9 - n} | figures)
        for n, figures in enumerate(columns)
    )
    both = make_result(tmp_path / "both", [hit, other], extents=EXTENTS, **study)
    *_, grey, coloured = both.plot(kind="map").axes[0].collections
    assert (grey.get_offsets()[:, 0].tolist(), coloured.get_offsets()[:, 0].tolist()) == (
        [8050],
        [1050],
    )
    assert ["not significant" in both.plot(rank=n).get_suptitle() for n in (1, 2)] == [False, True]
    words = Looking(make_result(tmp_path / "none", [other], extents=EXTENTS, **study).plot()).words
    assert "No pair is significant" in words
    assert "hit" not in words


def test_a_map_without_hits_or_extents_says_so(tmp_path):
    assert "No hits" in Looking(make_result(tmp_path, [], like=HITS[0]).plot()).words


@pytest.mark.parametrize("choice", [{"rank": 1}, {"pair": "a,1,v5020"}, {"pair": ("v5020", "a,1")}])
def test_a_hit_is_chosen_by_rank_or_by_its_ids_in_either_order(result, choice):
    figure = result.plot(**choice)
    assert figure.get_suptitle().endswith("8 df, p = 3.2 \N{MULTIPLICATION SIGN} 10⁻⁴⁰¹")
    assert figure.axes[1].get_title() == "v5020 (2:5,020)"
    assert [axes.get_xlabel() for axes in figure.axes[:3]] == ["A/A", "A/GT", "GT/GT"]
    assert [axes.get_ylabel() for axes in figure.axes[::3]] == ["A/A", "A/G", "G/G"]


def test_the_table_counts_the_study_s_genotypes(tmp_path):
    study = make_study(1, 30)
    result = dscan.epistasis(
        study.write_bed(tmp_path / "in.bed"), tmp_path / "out", ld_width=0, max_p=1
    )
    hit = result.to_arrow().to_pylist()[6]
    first, second = study.genotypes[[hit["index_a"], hit["index_b"]]]
    groups = [(study.status == status) & (first >= 0) & (second >= 0) for status in (1, 0)]
    for (a, b), axes in zip(np.ndindex(3, 3), result.plot(rank=7).axes, strict=True):
        counts = [np.sum(group & (first == a) & (second == b)) for group in groups]
        assert [int(text.get_text()) for text in axes.texts[:2]] == counts
        shares = [count / group.sum() for count, group in zip(counts, groups, strict=True)]
        assert [bar.get_height() for bar in axes.patches] == pytest.approx(shares)


def test_a_hit_in_two_region_pairs_is_one_hit(tmp_path):
    hits = [
        HITS[0] | {"region_pair": 0},
        HITS[0] | {"region_pair": 1},
        HITS[2] | {"region_pair": 0},
    ]
    result = make_result(tmp_path, hits, region_pairs=[{"a": "1", "b": "2"}] * 2)
    assert "statistic 30.00" in result.plot(pair="v1010,v5010").get_suptitle()
    assert "statistic 30.00" in result.plot(rank=1, region_pair=1).get_suptitle()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 5}, "Give a --rank up to 4"),
        ({"rank": 0}, "--rank must be"),
        ({"pair": "v1010"}, "two variant IDs"),
        ({"pair": "v1010,v5020"}, "No hit has the IDs"),
        ({"pair": ".,."}, "Several hits.*--rank"),
        ({"pair": "a,b", "rank": 1}, "Give one"),
        ({"statistic": "r2"}, "--statistic is for results of `dscan ld`"),
        ({"region_pair": 0}, "without --pairs"),
    ],
)
def test_a_choice_that_names_no_one_hit_is_refused(result, options, message):
    with pytest.raises(InputError, match=message):
        result.plot(**options)
