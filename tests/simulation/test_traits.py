"""The variance shares and shapes of simulated traits, measured by regression."""

import re

import numpy as np
import pytest
from scipy import stats

import dscan
from tests.helpers import snapshot
from tests.simulation.drawing import drawn

QUANTITY = {"quantitative": True, "samples": 20_000, "variants": 60, "planted_pairs": 0}
STRUCTURES = [{}, {"families": 2, "founders": 20}]


def explained(trait, terms):
    """Return the share of the trait's variance that a regression on [term, sample] explains."""
    design = np.c_[np.ones(len(trait)), np.transpose(terms)]
    return (design @ np.linalg.lstsq(design, trait)[0]).var() / trait.var()


@pytest.mark.parametrize("structure", STRUCTURES)
def test_the_polygenic_share_is_additive_and_spread_over_many_variants(structure):
    study, alleles = drawn(polygenic=0.4, **QUANTITY | structure)
    dosages = alleles.sum(axis=1)
    assert explained(study.quantity, dosages) == pytest.approx(0.4, abs=0.02)
    assert max(explained(study.quantity, [dosage]) for dosage in dosages) < 0.1
    assert study.quantity.var() == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_large_loci_and_a_pair_have_their_shares(structure):
    effects = {"large_loci": 2, "locus_heritability": 0.25, "planted_pairs": 1, "heritability": 0.1}
    study, alleles = drawn(**QUANTITY | structure | effects)
    dosages = alleles.sum(axis=1)
    shares = [explained(study.quantity, [dosages[at]]) for at in study.record()["large_loci"]]
    assert shares == pytest.approx([0.25, 0.25], abs=0.03)
    a, b = dosages[list(study.planted[0])]
    interaction = explained(study.quantity, [a, b, a * b]) - explained(study.quantity, [a, b])
    assert interaction == pytest.approx(0.1, abs=0.015)


def test_a_shared_environment_is_the_correlation_of_siblings():
    study, _ = drawn(families=10, generations=2, shared_environment=0.3, **QUANTITY)
    sibships = study.quantity.reshape(-1, 4)
    assert np.corrcoef(sibships[:, 0], sibships[:, 3])[0, 1] == pytest.approx(0.3, abs=0.04)
    assert np.corrcoef(sibships[1:, 0], sibships[:-1, 3])[0, 1] == pytest.approx(0, abs=0.04)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_the_last_population_has_its_own_spread_and_its_own_locus(structure):
    options = QUANTITY | structure | {"populations": 2}
    study, _ = drawn(population_spread=2, **options)
    spreads = [study.quantity[study.populations == number].std() for number in (0, 1)]
    assert spreads == pytest.approx([1, 2], rel=0.03)
    study, alleles = drawn(population_effect=0.1, population_shift=0, **options)
    dosage = alleles[study.record()["population_locus"]].sum(axis=0)
    is_last = study.populations == 1
    assert explained(study.quantity[~is_last], [dosage[~is_last]]) < 0.001
    terms = [is_last, dosage * is_last]
    assert explained(study.quantity, terms) == pytest.approx(0.1, abs=0.015)


@pytest.mark.parametrize(
    ("shape", "law"),
    [
        ("normal", stats.norm),
        ("skewed", stats.lognorm(1)),
        ("heavy-tailed", stats.t(3, 0, 3**-0.5)),
    ],
)
def test_each_shape_follows_its_distribution(shape, law):
    assert stats.kstest(drawn(shape=shape, **QUANTITY)[0].quantity, law.cdf).pvalue > 0.01


def test_zeros_replace_the_lowest_values():
    plain = drawn(**QUANTITY)[0].quantity
    censored = drawn(zeros=0.7, **QUANTITY)[0].quantity[plain.argsort()]
    assert not censored[:14_000].any()
    assert np.all(np.diff(censored[13_999:]) > 0)


def test_the_cases_are_those_with_the_highest_liability():
    options = {"families": 3, "polygenic": 0.3, "shared_environment": 0.2, "variants": 60}
    status, alleles = drawn(cases=100, controls=900, **options)
    liability, same_alleles = drawn(quantitative=True, samples=1000, **options)
    np.testing.assert_array_equal(alleles, same_alleles)
    assert status.phenotypes.count("2") == 100
    assert liability.quantity[status.is_case].min() > liability.quantity[~status.is_case].max()


@pytest.mark.parametrize(
    "trait", [{}, {"quantitative": True}, {"quantitative": True, "zeros": 0.5}]
)
def test_a_scan_finds_the_pair_that_is_planted_in_families(tmp_path, trait):
    options = {"families": 20, "polygenic": 0.2, "heritability": 0.15, "variants": 100}
    study = dscan.simulate(tmp_path / "a.bed", **options | trait)
    best = dscan.epistasis(study, tmp_path / "hits").info()["best"][0]
    assert [(best["index_a"], best["index_b"])] == study.planted


def test_a_record_has_only_the_options_that_shape_its_study():
    assert set(drawn(variants=2)[0].record()["options"]) == {
        *("model", "cases", "controls", "variants", "maf", "heritability", "prevalence"),
        *("missing_rate", "seed", "planted_pairs", "contigs", "ld_block"),
    }
    recorded = drawn(variants=40, families=2, polygenic=0.1)[0].record()["options"]
    assert recorded.keys() >= {"families", "founders", "generations", "sibship_size", "polygenic"}
    assert not recorded.keys() & {"prevalence", "zeros", "locus_heritability"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shared_environment": 0.2}, "--shared-environment needs --families"),
        ({"founders": 4}, "--founders needs --families"),
        ({"population_spread": 2}, "--population-spread needs --populations"),
        ({"zeros": 0.5}, "--zeros needs --quantitative"),
        ({"shape": "skewed"}, "Give --quantitative"),
        ({"polygenic": 0.96}, "Lower --heritability or --polygenic."),
        ({"large_loci": 2, "variants": 3}, "--variants 6 or more"),
        ({"families": 300}, "Give 1,800 samples or more"),
        ({"families": 2, "populations": 3}, "as many --families"),
        ({"families": 2, "founders": 10**7}, "dscan's limit"),
        ({"polygenic": 0.2, "variants": 2}, "the same in all samples"),
    ],
)
def test_bad_options_name_the_remedy_and_write_nothing(tmp_path, options, message):
    with pytest.raises(dscan.InputError, match=re.escape(message)):
        dscan.simulate(tmp_path / "a", **options)
    assert not snapshot(tmp_path)
