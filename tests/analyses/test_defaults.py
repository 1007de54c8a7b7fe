"""What a scan says by default of variants that are significant alone, and of shuffled labels."""

import numpy as np
import pytest
from scipy import stats

import dscan
from tests import reference
from tests.helpers import assert_hits
from tests.studies import Study


def trait_study(seed=0, variants=24, samples=1500):
    """Variants 3 and 17 interact, and both they and 10 have effects of their own."""
    rng = np.random.default_rng(seed)
    alleles = (rng.random((variants, samples, 2)) < 0.4).astype(np.int8)
    g = alleles.sum(axis=2)
    risk = 1.2 * g[10] + 2.5 * (g[3] > 0) * (g[17] > 0) - 2
    status = (rng.logistic(size=samples) < risk).astype(int)
    return Study(alleles, ["1"] * variants, [2_000_000 * (v + 1) for v in range(variants)], status)


@pytest.fixture(scope="module")
def trait(tmp_path_factory):
    study = trait_study()
    return study, study.write_bed(tmp_path_factory.mktemp("trait") / "in.bed")


def pairs_of(result):
    return result.to_pandas()[["index_a", "index_b"]].to_numpy().tolist()


def test_a_marginal_variants_pair_is_reported_only_if_it_interacts(trait, tmp_path):
    _, bed = trait
    usual = dscan.epistasis(bed, tmp_path / "usual")
    assert (pairs_of(usual), usual.info()["marginal"]["count"]) == ([[3, 17]], 3)
    assert pairs_of(dscan.epistasis(bed, tmp_path / "drop", marginal="drop")) == []
    assert len(pairs_of(dscan.epistasis(bed, tmp_path / "keep", marginal="keep"))) > 60
    assert pairs_of(dscan.epistasis(bed, tmp_path / "top", top=3))[0] == [3, 17]
    assert {3, 10, 17}.isdisjoint(np.ravel(pairs_of(dscan.open_result(tmp_path / "top"))[1:]))


@pytest.mark.parametrize("size", [2, 5, 64])
@pytest.mark.parametrize("options", [{"max_p": 0.3}, {"min_statistic": 9, "ld_width": 3}])
def test_those_pairs_are_the_references(trait, tmp_path, block_size, size, options):
    block_size(size)
    study, bed = trait
    result = dscan.epistasis(bed, tmp_path / "out", **options)
    assert_hits(result, study, *reference.epistasis(study, **options))


@pytest.mark.parametrize("options", [{}, {"top": 70}, {"permutations": 19}])
def test_every_chi8_hit_has_boosts_p_and_the_summary_counts_those_that_pass(
    trait, tmp_path, block_size, options
):
    block_size(5)
    result = dscan.epistasis(trait[1], tmp_path / "chi8", marginal="keep", **options)
    boost = dscan.epistasis(trait[1], tmp_path / "boost", test="boost", max_p=1).to_pandas()
    hits = result.to_pandas().merge(boost, on=["index_a", "index_b"], suffixes=("", "_boost"))
    assert len(hits) == result.info()["hits"] > 60
    assert hits.p_interaction.tolist() == hits.p_boost.tolist()
    assert result.info()["interacting_hits"] == (hits.p_interaction < 0.05 / 276).sum() == 1
    assert "; 1 with p_interaction <= 0.000181" in str(result)


def structured(tmp_path, variants, drift):
    """Two populations, of which one has most of the cases."""
    rng, first = np.random.default_rng(1), np.arange(300) < 150
    frequency = 0.4 + drift * rng.normal(size=(variants, 1)) * np.where(first, 1, -1)
    genotypes = rng.binomial(2, frequency.clip(0.05, 0.95))
    genotypes[rng.random(genotypes.shape) < 0.02] = -1
    is_case = rng.random(300) < np.where(first, 0.7, 0.3)
    return dscan.from_array(genotypes, tmp_path / "store", phenotype=is_case), genotypes, is_case


@pytest.mark.parametrize(("drift", "is_inflated"), [(0, False), (0.06, True)])
def test_lambda_is_the_median_trend_statistic_over_its_null_value(tmp_path, drift, is_inflated):
    store, genotypes, is_case = structured(tmp_path, 1200, drift)
    result = dscan.epistasis(store, tmp_path / "out")
    trend = [
        (g >= 0).sum() * stats.pearsonr(g[g >= 0], is_case[g >= 0] * 1.0)[0] ** 2 for g in genotypes
    ]
    assert result.info()["lambda"] == pytest.approx(np.median(trend) / 0.4549)
    assert (result.info()["lambda"] > 1.1) == is_inflated
    assert result.info()["null_model"]["inflation_pairs"] > 10_000


def test_too_few_variants_have_no_lambda(tmp_path):
    result = dscan.epistasis(structured(tmp_path, 999, 0.06)[0], tmp_path / "out")
    assert (result.info()["lambda"], "lambda" in str(result).replace(result.path, "")) == (
        None,
        False,
    )


@pytest.fixture(scope="module")
def exercise(data, tmp_path_factory):
    bed = data / "snpstats/for_exercise.bed"
    return dscan.import_genotypes(
        bed, tmp_path_factory.mktemp("exercise") / "store", region="10:1-6000000"
    )


@pytest.mark.parametrize("cases", [500, 91])
@pytest.mark.parametrize("test", ["chi8", "boost", "odds-ratio", "correlation"])
def test_shuffled_labels_seldom_give_a_hit(exercise, tmp_path, test, cases):
    """`python -m benchmarks levels` does this with all the variants, and 20 shuffles."""
    options = {"test": test} | ({"pseudocount": "proportional"} if test == "chi8" else {})
    found = 0
    for seed in range(6):
        is_case = np.random.default_rng(seed).permutation(exercise.n_samples) < cases
        lines = (
            f"{name} {flag:d}\n"
            for name, flag in zip(exercise.samples, is_case.tolist(), strict=True)
        )
        (pheno := tmp_path / "status").write_text("IID status\n" + "".join(lines))
        result = dscan.epistasis(exercise, tmp_path / str(seed), pheno=pheno, **options)
        found += result.info()["hits"] > 0
    assert found <= 1


def test_rare_variants_do_not_inflate_lambda(tmp_path):
    rng = np.random.default_rng(0)
    genotypes = rng.binomial(2, np.repeat([0.3, 0.001], [1500, 6000])[:, None], (7500, 400))
    store = dscan.from_array(genotypes, tmp_path / "store", phenotype=np.arange(400) % 2)
    assert dscan.epistasis(store, tmp_path / "out").info()["lambda"] == pytest.approx(1, abs=0.15)


def test_a_loose_threshold_makes_no_more_pairs_significant_in_a_picture(trait, tmp_path):
    result = dscan.epistasis(trait[1], tmp_path / "out", max_p=0.5)
    assert (result.to_pandas().p < 0.05 / 276).sum() > 20
    assert len(result.plot().axes[0].collections[-1].get_offsets()) == 1
