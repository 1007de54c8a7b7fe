"""Traits without any interaction give no finding by default, though they mislead the plain test.

`python -m benchmarks false-findings` runs these at full size, on real haplotypes.
"""

import numpy as np
import pandas
import pytest
from scipy import stats

import dscan

TEXTBOOK = {"kinship": "none", "condition": "none", "transform": "none"}
STUDY = {"quantitative": True, "samples": 800, "variants": 300, "planted_pairs": 0}
PEDIGREE = {"families": 1, "founders": 12, "generations": 4, "sibship_size": 10}
PEDIGREE |= {"polygenic": 0.4, "shared_environment": 0.3, "contigs": 10}
STATUS = {"quantitative": False, "samples": None, "cases": 400, "controls": 400}


def findings(result):
    return dscan.refine(result).to_pandas().query("is_lead and is_significant")


@pytest.mark.parametrize(
    ("study", "scan"),
    [
        (PEDIGREE, {}),
        (PEDIGREE, {"test": "interaction"}),
        (PEDIGREE | {"zeros": 0.7, "shared_environment": 0.15}, {}),
        (PEDIGREE | STATUS, {}),
        (PEDIGREE | STATUS | {"cases": 120, "controls": 680}, {"test": "boost"}),
    ],
    ids=["litters", "several df", "zeros", "status", "few cases"],
)
def test_relatives_give_hardly_any_hit(tmp_path, study, scan):
    plain = usual = 0
    for seed in range(6):
        path = dscan.simulate(tmp_path / f"{seed}", **STUDY | study, seed=seed)
        if plain < 3:
            plain += bool(dscan.epistasis(path, **TEXTBOOK | scan).info()["hits"])
        usual += bool(dscan.epistasis(path, **scan).info()["hits"])
    assert usual <= 1
    assert plain >= 3


def unrelated(folder, genotypes):
    count = len(genotypes)
    contigs = [str(1 + 20 * v // count) for v in range(count)]
    positions = 6_000_000 * (1 + np.arange(count))
    return dscan.from_array(genotypes, folder / "store", contigs=contigs, positions=positions)


def two_populations(rng, samples=1200, variants=400):
    population = np.arange(samples) < samples // 4
    frequencies = rng.beta(0.6, 1.5, (variants, 2)).clip(0.01, 0.9)
    return population, rng.binomial(2, frequencies[:, 1 * population])


@pytest.mark.parametrize("shape", ["zeros", "unequal variances"])
def test_ties_and_unequal_variances_raise_p_and_leave_the_statistic(tmp_path, shape):
    rng = np.random.default_rng(0)
    population, genotypes = two_populations(rng)
    store = unrelated(tmp_path, genotypes)
    by_statistic = by_p = 0
    for noise in rng.normal(size=(6, len(population))):
        trait = np.maximum(noise - 1.28, 0) if shape == "zeros" else noise * (1 + 1.5 * population)
        result = dscan.epistasis(
            store, pheno=pandas.Series(trait, store.samples), min_statistic=24.8
        )
        by_statistic += bool(result.info()["hits"])
        by_p += bool((result.to_pandas().p < 0.05 / result.info()["pairs_tested"]).any())
    assert by_statistic >= 4
    assert by_p <= 1


def test_main_effects_that_tell_ancestry_do_not_hide_the_inflation_of_chi8(tmp_path):
    rng = np.random.default_rng(0)
    population, genotypes = two_populations(rng)
    genotypes[0] = rng.binomial(2, np.where(population, 0.02, 0.98))
    store = unrelated(tmp_path, genotypes)
    pheno = pandas.Series(rng.random(1200) < np.where(population, 0.8, 0.3), store.samples)
    assert dscan.epistasis(store, pheno=pheno, kinship="none").info()["hits"] > 10
    assert dscan.epistasis(store, pheno=pheno).info()["hits"] == 0


def test_matched_sets_as_covariates_leave_p_calibrated(tmp_path):
    rng = np.random.default_rng(0)
    store = unrelated(tmp_path, rng.binomial(2, 0.4, (20, 240)))
    covar = pandas.DataFrame({"set": [f"set{i // 4}" for i in range(240)]}, store.samples)
    pheno = pandas.Series(np.arange(240) % 2 == 0, store.samples)
    result = dscan.epistasis(store, pheno=pheno, covar=covar, max_p=1)
    hits = result.to_pandas()
    assert (stats.chi2.sf(hits.statistic, hits.df) < 0.1).mean() > 0.18
    assert (hits.p < 0.1).mean() < 0.14
    assert (dscan.refine(result).to_pandas().lrt_p < 0.1).mean() < 0.14


def test_an_effect_that_differs_by_ancestry_is_no_finding(tmp_path):
    rng = np.random.default_rng(1)
    population, genotypes = two_populations(rng)
    genotypes[7] = rng.binomial(2, 0.4, len(population))
    store = unrelated(tmp_path, genotypes)
    trait = 1.2 * (genotypes[7] - 0.8) * population + rng.normal(size=len(population))
    refined = dscan.refine(dscan.epistasis(store, pheno=pandas.Series(trait, store.samples), pcs=2))
    table = refined.to_pandas()
    assert (table.lrt_p < 0.05 / refined.info()["pairs_tested"]).sum() > 10
    assert not table.is_significant.any()
    assert "not significant given ancestry" in str(refined)
    assert refined.plot().axes[0].get_title("left").startswith("Best pairs")


@pytest.mark.parametrize("interaction", [0, 0.25])
def test_two_large_loci_interact_only_if_they_do(tmp_path, interaction):
    rng = np.random.default_rng(2)
    genotypes = rng.binomial(2, 0.15, (40, 9000))
    store = unrelated(tmp_path, genotypes)
    a, b = genotypes[[3, 30]]
    trait = 2.5 * (a + b) + interaction * a * b + rng.normal(size=9000)
    pheno = pandas.Series(trait, store.samples)
    result = dscan.epistasis(store, pheno=pheno)
    assert findings(result)[["index_a", "index_b"]].to_numpy().tolist() == (
        [[3, 30]] if interaction else []
    )
    assert "values as they are, since the spread of normal scores follows the fit" in str(result)
    as_scores = dscan.epistasis(store, pheno=pheno, transform="rank").to_pandas()
    assert (as_scores.beta < 0).tolist() == [True]


def test_a_lead_that_a_better_one_of_other_chromosomes_explains_is_no_finding(tmp_path):
    rng = np.random.default_rng(3)
    genotypes = rng.binomial(2, 0.5, (40, 3000))
    genotypes[20] = np.where(rng.random(3000) < 0.4, genotypes[10], genotypes[20])
    store = unrelated(tmp_path, genotypes)
    trait = (genotypes[0] - 1) * (genotypes[10] - 1) + rng.normal(size=3000)
    result = dscan.epistasis(store, pheno=pandas.Series(trait, store.samples), kinship="none")
    assert result.to_pandas().index_b.tolist() == [10, 20]
    assert findings(result).index_b.tolist() == [10]
    apart = dscan.refine(result, locus_r2=0.2).to_pandas()
    assert apart.is_lead.tolist() == [True, True]
    assert apart.is_significant.tolist() == [True, False]
    assert apart.p_given_leads[1] > 1e-3


@pytest.mark.parametrize("is_status", [False, True])
def test_permutations_hold_their_level_among_relatives(tmp_path, is_status):
    study = STUDY | PEDIGREE | {"variants": 60, "samples": 300}
    if is_status:
        study |= STATUS | {"cases": 150, "controls": 150}
    usual, plain = [], []
    for seed in range(10):
        path = dscan.simulate(tmp_path / f"{seed}", **study, seed=seed)
        for found, kinship in ((usual, "always"), (plain, "none")):
            result = dscan.epistasis(path, top=1, permutations=9, kinship=kinship, condition="none")
            found.append(result.to_pandas().p_fwer[0])
    # Each p_fwer should be uniform on 0.1 to 1, or higher.
    assert np.mean(usual) > 0.35 > np.mean(plain)


def test_the_planted_pair_of_a_pedigree_is_the_only_finding(family):
    found = findings(dscan.epistasis(family.store))
    assert found[["index_a", "index_b"]].to_numpy().tolist() == [[0, 399]]


def test_a_true_pair_among_few_variants_is_not_taken_for_inflation(tmp_path):
    study = dscan.simulate(
        tmp_path / "s", quantitative=True, variants=20, contigs=10, heritability=0.2
    )
    result = dscan.epistasis(study)
    assert result.info()["hits"] == 1
    assert result.info()["null_model"]["pair_inflation"] < 1.3
    assert result.info()["null_model"]["kinship"] is None


@pytest.mark.parametrize("is_status", [False, True])
def test_samples_that_are_entered_twice_count_once_and_replicates_all_count(
    family, tmp_path, is_status
):
    twice = np.r_[np.arange(600), np.arange(0, 600, 3)]
    places = {"contigs": list(map(str, family.contig)), "positions": family.position}
    store = dscan.from_array(family.genotypes[:, twice], tmp_path / "store", **places)
    trait = family.trait > 0 if is_status else family.trait
    options = {"top": 3, "condition": "none", "transform": "none"}
    result = dscan.epistasis(store, tmp_path / "hits", pheno=trait[twice], **options)
    assert "200 with the genotypes and phenotype of another" in str(result)
    once = dscan.epistasis(family.store, pheno=trait, **options)
    np.testing.assert_allclose(
        result.to_pandas().neglog10_p, once.to_pandas().neglog10_p, rtol=0.05
    )
    assert dscan.refine(result).info()["samples"]["used"] == 600
    replicates = np.r_[trait, trait[1::3]]
    assert dscan.epistasis(store, pheno=replicates, **options).info()["samples"]["used"] == 800


def test_a_list_of_two_variants_is_not_conditioned_on_noise(tmp_path):
    study = dscan.simulate(tmp_path / "s", **STUDY, contigs=2)
    result = dscan.epistasis(study, variants=["snp3", "snp250"], top=1)
    assert result.info()["null_model"]["conditioned_on"] == []
    assert dscan.refine(result).info()["conditioned_on"] == []


def test_the_mixed_model_estimates_nothing_from_imputed_calls_alone(tmp_path):
    rng = np.random.default_rng(0)
    genotypes = rng.binomial(2, np.r_[[0.01] * 30, [0.4] * 30][:, None], (60, 400))
    genotypes[rng.random(genotypes.shape) < 0.2] = -1
    store = unrelated(tmp_path, genotypes)
    options = {"pheno": rng.normal(size=400), "max_p": 1}
    mixed, plain = (
        dscan.epistasis(store, kinship=k, **options).to_pandas() for k in ("always", "none")
    )
    assert len(plain) < 1500
    assert set(zip(mixed.index_a, mixed.index_b, strict=True)) == set(
        zip(plain.index_a, plain.index_b, strict=True)
    )
