"""Long-range LD: each row's p, and the far pairs that the summary, pictures and report show."""

import numpy as np
import pytest

import dscan
from dscan import InputError
from tests.figures.looking import Looking, cells_of, filled_bins
from tests.reference import overlap_p
from tests.studies import Study, make_study


def carriers(values, ploidy):
    """Flag the samples, or haplotypes, that have the minor allele."""
    return values > 0 if 2 * values.sum() <= ploidy * len(values) else values < ploidy


def expected_p(study, hit):
    if hit.method == "haplotype":
        a, b = study.alleles[[hit.index_a, hit.index_b]].reshape(2, -1)
    else:
        a, b = study.genotypes[[hit.index_a, hit.index_b]]
    is_called = (a >= 0) & (b >= 0)
    a, b = (carriers(x[is_called], 1 if hit.method == "haplotype" else 2) for x in (a, b))
    return overlap_p(len(a), a.sum(), b.sum(), (a & b).sum())


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "ml"}, {"pcs": 1}, {"min_r2": 0}, {"region": "1", "min_distance_kb": 0.1}],
)
def test_rows_have_the_p_of_their_carriers_on_any_tiles(tmp_path, block_size, options):
    study = make_study(2, 40, contigs=("1", "2"))
    store = dscan.import_genotypes(study.write_vcf(tmp_path / "in.vcf"), tmp_path / "store")
    options = {"min_r2": 0.02} | options
    result = dscan.ld(store, tmp_path / "whole", threads=1, **options)
    hits = result.to_pandas()
    expected = np.array([expected_p(study, hit) for hit in hits.itertuples()])
    np.testing.assert_allclose(hits.p, expected, rtol=1e-8)
    info = result.info()
    assert 0 < info["significant_hits"] < info["hits"] == len(hits)
    assert info["significant_hits"] == np.sum(expected < 0.05 / info["pairs_tested"])

    block_size(8)
    tiled = dscan.ld(store, tmp_path / "tiled", threads=2, **options)
    assert tiled.to_pandas().p.equals(hits.p)
    assert [hit["p"] for hit in tiled.info()["best"]] == [hit["p"] for hit in info["best"]]

    chosen = dscan.ld(store, tmp_path / "chosen", max_p=0.01, **options)
    kept = hits[expected <= 0.01].reset_index(drop=True)
    assert chosen.to_pandas().equals(kept)
    assert result.filter(max_p=0.01).to_pandas().equals(kept)
    assert chosen.info()["significant_hits"] == info["significant_hits"]


@pytest.fixture
def planted(tmp_path):
    """Four variants that one sample shares by chance, and a common pair in real LD."""
    rng = np.random.default_rng(0)
    alleles = (rng.random((7, 200, 2)) < 0.3).astype(np.int8)
    alleles[[0, 1, 3, 5]] = 0
    alleles[[0, 1, 3, 5], 0, 0] = 1
    alleles[6, :150] = alleles[2, :150]
    positions = [1000, 2000, 2_000_000, 3_000_000, 4_000_000, 1000, 2_000_000]
    study = Study(alleles, [*"1111122"], positions, np.zeros(200))
    return dscan.import_genotypes(study.write_vcf(tmp_path / "in.vcf"), tmp_path / "store")


def best_pairs(result):
    return [(hit["index_a"], hit["index_b"]) for hit in result.info()["best"]]


@pytest.mark.parametrize(
    ("options", "hits", "shown"),
    [
        ({}, 7, [(0, 1), (2, 6)]),
        ({"across_contigs": True}, 4, [(2, 6)]),
        ({"min_distance_kb": 0.5}, 7, [(2, 6)]),
    ],
)
def test_far_pairs_are_shown_only_if_significant(planted, tmp_path, options, hits, shown):
    result = dscan.ld(planted, tmp_path / "out", **options)
    assert (result.info()["hits"], result.info()["significant_hits"]) == (hits, 1)
    assert best_pairs(result) == shown
    assert f"{hits}; 1 significant at p <" in str(result)
    assert "minor allele count" not in str(result)
    figure = result.plot()
    r2 = [hit["r2"] for hit in result.info()["best"]]
    assert sorted(filled_bins(figure).values()) == pytest.approx(sorted(r2))
    assert "only if they are significant" in Looking(figure).words
    dscan.report(result, tmp_path / "report.html")
    assert f"The best {len(shown)} pair" in (tmp_path / "report.html").read_text()


def test_pairs_that_are_counted_again_follow_the_same_rule_but_for_means(planted, tmp_path):
    result = dscan.ld(planted, tmp_path / "out")
    assert np.sum(cells_of(result.plot(region="1")) == 1) == 1
    assert np.sum(cells_of(result.plot(region="1", aggregate="mean")) == 1) == 3
    assert np.sum(cells_of(planted.plot(region="1")) == 1) == 3


def test_a_mean_is_of_every_pair_although_max_p_chose_the_rows(planted, tmp_path):
    every, chosen = (
        dscan.ld(planted, tmp_path / str(max_p), min_r2=0, max_p=max_p) for max_p in (None, 1e-6)
    )
    means = filled_bins(every.plot(aggregate="mean"))
    assert filled_bins(chosen.plot(aggregate="mean")) == pytest.approx(means)


def test_a_scan_without_any_hit_counts_no_significant_one(planted, tmp_path):
    info = dscan.ld(planted, tmp_path / "out", maf=0.1, min_r2=1).info()
    assert (info["hits"], info["significant_hits"]) == (0, 0)


@pytest.mark.parametrize(
    "options", [{"region": "1"}, {"window_kb": 5000}, {"variant_pairs": "pairs.txt"}]
)
def test_a_scan_within_contigs_has_no_p(planted, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pairs.txt").write_text("v0 v1\nv0 v3\nv1 v3\n")
    result = dscan.ld(planted, "out", **options)
    assert "p" not in result.to_pandas()
    assert "significant_hits" not in result.info()
    assert best_pairs(result) == [(0, 1), (0, 3), (1, 3)]
    with pytest.raises(InputError, match="have no p"):
        result.filter(max_p=0.01)


def test_a_chromosome_is_one_however_two_inputs_spell_it(planted, tmp_path):
    other = tmp_path / "other.vcf"
    other.write_text((tmp_path / "in.vcf").read_text().replace("\n1\t", "\nchr1\t"))
    result = dscan.ld(planted, tmp_path / "out", region="1:1-2000", input_b=other)
    assert result.info()["hits"] == 8
    assert best_pairs(result) == [(0, 0), (0, 1), (1, 0), (1, 1)]


@pytest.mark.parametrize("second_copy", ["own", "same", "none"])
def test_the_haplotypes_of_inbred_lines_count_once(tmp_path, second_copy):
    study = make_study(1, missing=0, haploid=float(second_copy == "none"))
    if second_copy == "same":
        study.alleles[..., 1] = study.alleles[..., 0]
    result = dscan.ld(study.write_vcf(tmp_path / "in.vcf"), tmp_path / "out", min_distance_kb=1)
    assert result.info()["method"] == "haplotype"
    assert ("inbred sample" in str(result)) == (second_copy == "same")
    study.alleles[..., 1] = -1
    haploid = dscan.ld(study.write_vcf(tmp_path / "haploid.vcf"), min_distance_kb=1)
    assert result.to_pandas().p.equals(haploid.to_pandas().p) == (second_copy != "own")


def test_no_pair_across_independent_chromosomes_is_significant(tmp_path):
    rng = np.random.default_rng(0)
    genotypes = rng.binomial(2, rng.choice([0.002, 0.01, 0.3], (1000, 1)), (1000, 300))
    contigs = ["1"] * 500 + ["2"] * 500
    store = dscan.from_array(genotypes, tmp_path / "store", contigs=contigs)
    result = dscan.ld(store, tmp_path / "out", across_contigs=True)
    assert (result.to_pandas().r2 == 1).any()
    assert (result.info()["significant_hits"], result.info()["best"]) == (0, [])
    assert not filled_bins(result.plot())
