"""The null model and its tests equal their plain definition, and statsmodels given the same V."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import dscan
from dscan.arrays import pack
from dscan.stats.ancestry import Ancestry
from dscan.stats.inflation import product_statistics
from dscan.stats.least_squares import PairCalls
from dscan.stats.linear import residuals
from dscan.stats.linear_regression import Linear
from dscan.stats.mixed_model import Whitener
from dscan.stats.scales import best_scale, on_scale
from tests.analyses.null_model import definition


def planes_of(genotypes):
    return pack(np.array([genotypes == 1, genotypes == 2, genotypes < 0]))


def relationships(genotypes):
    """0.75 K + 0.25 Q in double precision."""
    x = definition.unit(
        definition.centred(genotypes[definition.is_common(genotypes)]).astype(float)
    )
    k = x.T @ x * x.shape[1] / len(x)
    centring = np.eye(len(k)) - 1 / len(k)
    q = centring @ k**2 @ centring
    return 0.75 * k + 0.25 * q / q.diagonal().mean()


def fixed_terms(family, result, *covariates):
    """The intercept, the covariates, and the levels of the variants that are conditioned on."""
    chosen = [variant["index"] for variant in result.info()["null_model"]["conditioned_on"]]
    levels = [family.genotypes[v] == level for v in chosen for level in (1, 2, -1)]
    return definition.basis_of(np.array([np.ones(len(family.trait)), *covariates, *levels]))


def fit_by_gls(family, trait, fixed, covariance, hit, test):
    """Return statsmodels' fit with the tested terms, and its F test of those."""
    a, b = (definition.factor(family.genotypes[v]) for v in (hit.index_a, hit.index_b))
    if test == "additive":
        a, b = a[:1], b[:1]
    products = (a[:, None] * b).reshape(-1, len(trait))
    given = fixed if test == "joint" else np.vstack([fixed, a, b])
    small, large = (
        sm.GLS(trait, definition.basis_of(terms).T, covariance).fit()
        for terms in (given, np.vstack([fixed, a, b, products]))
    )
    return np.vstack([fixed, a, b, products]), large.compare_f_test(small)


@pytest.mark.parametrize("test", ["additive", "interaction", "joint"])
def test_statistics_are_statsmodels_gls_given_the_same_covariance(family, test):
    covar = family.series(family.age, "age").to_frame()
    result = dscan.epistasis(family.store, test=test, covar=covar, top=6, marginal="keep")
    found = result.info()["null_model"]
    covariance = found["h"] * relationships(family.genotypes) + (1 - found["h"]) * np.eye(600)
    fixed = fixed_terms(family, result, family.age - 50)
    trait = on_scale(family.trait, found["scale"])
    for hit in result.to_pandas().itertuples():
        design, (statistic, p, df) = fit_by_gls(family, trait, fixed, covariance, hit, test)
        assert (hit.statistic, hit.df) == (pytest.approx(statistic, rel=2e-4), df)
        assert hit.p > 0.99 * p
        if test == "additive":
            fit = sm.GLS(trait, design.T, covariance).fit()
            assert (hit.beta, hit.se) == pytest.approx((fit.params[-1], fit.bse[-1]), rel=2e-4)


def test_h_is_that_of_reml_by_eigenvectors(family):
    result = dscan.epistasis(family.store, transform="none")
    fixed = fixed_terms(family, result)
    # The likelihood of the contrasts that are free of the fixed terms.
    contrasts = np.linalg.svd(fixed)[2][len(fixed) :]
    values, vectors = np.linalg.eigh(contrasts @ relationships(family.genotypes) @ contrasts.T)
    squares = (vectors.T @ contrasts @ family.trait) ** 2

    def loss(h):
        variances = h * values + 1 - h
        return np.log(variances).sum() + len(values) * np.log(np.sum(squares / variances))

    best = optimize.minimize_scalar(loss, bounds=(0, 0.99), options={"xatol": 1e-6})
    assert 0.3 < best.x < 0.9
    assert result.info()["null_model"]["h"] == pytest.approx(best.x, abs=2e-3)


def test_a_scan_and_its_refinement_are_the_definitions(family, tmp_path, monkeypatch):
    genotypes = np.where(family.genotypes < 0, 1, family.genotypes)
    places = {"contigs": list(map(str, family.contig)), "positions": family.position}
    store = dscan.from_array(genotypes, tmp_path / "store", **places)
    pheno = family.series(family.trait).set_axis(store.samples)
    result = dscan.epistasis(store, pheno=pheno, top=20)
    ones = np.ones((1, 600))
    null, _, _, selected, inflation = definition.default_null(
        genotypes, family.contig, family.position, family.trait, ones, is_status=False
    )
    found = result.info()["null_model"]
    assert [variant["index"] for variant in found["conditioned_on"]] == selected != []
    assert found["pair_inflation"] == pytest.approx(inflation, rel=0.08)
    assert found["h"] == pytest.approx(null.h, abs=2e-3)
    hits = result.to_pandas()
    expected = null.products(genotypes, hits[["index_a", "index_b"]].to_numpy())
    np.testing.assert_allclose(hits.statistic, expected, rtol=5e-3)

    # The definition never does without the slopes by ancestry.
    monkeypatch.setattr("dscan.stats.linear_regression._SLOPES_LEVEL", 1.0)
    refined = dscan.refine(result).to_pandas().set_index(["index_a", "index_b"])
    np.testing.assert_allclose(np.log(refined.lrt_p), np.log(refined.p), rtol=1e-4)
    assert refined.index[refined.is_significant & refined.is_lead].tolist() == [(0, 399)]
    ancestry = definition.Ancestry(genotypes, family.contig, family.position)
    scores = ancestry.away_from(family.contig[[0, 399]], family.position[[0, 399]])
    given, _ = definition.refit(null, genotypes[0], genotypes[399], scores, is_status=False)
    lead = refined.loc[0, 399]
    shrinkage = np.log(lead.p_given_ancestry) / np.log(lead.lrt_p)
    assert shrinkage == pytest.approx(given / lead.lrt_statistic, rel=0.1)


@pytest.mark.parametrize("test", ["chi8", "boost", "interaction"])
def test_case_status_keeps_its_statistic_and_has_at_least_the_p_of_gls(family, test):
    is_case = family.trait > np.median(family.trait)
    options = {"pheno": family.series(is_case), "test": test, "marginal": "keep", "region": "1"}
    options |= {"region_b": "10", "max_p": 1, "condition": "none"}
    result = dscan.epistasis(family.store, **options)
    mixed, plain = (
        one.to_pandas().sort_values(["index_a", "index_b"], ignore_index=True)
        for one in (result, dscan.epistasis(family.store, kinship="none", **options))
    )
    assert mixed.statistic.equals(plain.statistic)
    assert (mixed.p >= plain.p).all()
    h = result.info()["null_model"]["h"]
    covariance = h * relationships(family.genotypes) + (1 - h) * np.eye(600)
    counterpart = "joint" if test == "chi8" else "interaction"
    raised = mixed[mixed.p > 2 * plain.p].nsmallest(4, "p")
    assert len(raised) == 4
    for hit in raised.itertuples():
        fixed = np.ones((1, 600))
        _, (_, p, _) = fit_by_gls(family, 1.0 * is_case, fixed, covariance, hit, counterpart)
        assert 0.99 * p < hit.p < 1.02 * p**0.8


@pytest.mark.parametrize(
    ("test", "is_status"), [("additive", False), ("interaction", False), ("chi8", True)]
)
def test_the_screen_finds_what_fitting_every_pair_finds(family, test, is_status):
    pheno = family.series(family.trait > 0 if is_status else family.trait)
    options = {"pheno": pheno, "test": test, "region": ["1", "2", "10"], "marginal": "keep"}
    every = dscan.epistasis(family.store, max_p=1, **options).to_pandas()
    screened = dscan.epistasis(family.store, max_p=0.02, **options).to_pandas()
    best = dscan.epistasis(family.store, top=15, **options).to_pandas()

    def pairs(table):
        return sorted(zip(table.index_a, table.index_b, strict=True))

    assert len(screened) > 15
    assert pairs(screened) == pairs(every[every.p <= 0.02])
    np.testing.assert_allclose(best.p, every.p.nsmallest(15), rtol=1e-3)


@pytest.mark.parametrize("shape", ["normal", "zeros", "unequal", "skewed"])
def test_the_discount_is_the_definitions_saddlepoint(shape):
    rng = np.random.default_rng(1)
    genotypes = rng.binomial(2, rng.uniform(0.03, 0.5, (60, 1)), (60, 800)).astype(np.int8)
    group = rng.random(800) < 0.3
    noise = rng.normal(size=800)
    trait = {
        "normal": noise,
        "zeros": np.maximum(noise - 1.3, 0),
        "unequal": noise * (1 + group),
        "skewed": np.exp(noise),
    }[shape]
    fixed = np.array([np.ones(800), stats.zscore(1.0 * group)])
    a, b = np.triu_indices(60, 1)
    calls = PairCalls(planes_of(genotypes), planes_of(genotypes), a, b)
    _, figures = Linear(np.ones(800, bool), fixed, trait, fixed).fit("additive", calls)
    tails = definition.Tails(definition.Null(trait, fixed), fixed, fixed)
    best = np.argsort(-np.nan_to_num(figures["statistic"]))[:25]
    expected = [tails.discount(genotypes[a[pair]], genotypes[b[pair]]) for pair in best]
    np.testing.assert_allclose(figures["discount"][best], expected, rtol=0.01)
    assert min(expected) < (0.98 if shape == "normal" else 0.8)


def test_pair_inflation_averages_the_definitions_product_test(family):
    fixed = np.array([np.ones(600), stats.zscore(family.age)])
    common = family.genotypes[definition.is_common(family.genotypes)]
    sides = definition.centred(common[:20]), definition.centred(common[-30:])
    found = product_statistics(*sides, fixed, residuals(fixed, family.trait))
    null = definition.Null(family.trait, fixed)
    pairs = np.array([(a, len(common) - 30 + b) for a in range(20) for b in range(30)])
    t2 = null.products(common, pairs)
    expected = t2 / (t2 + null.df - 3) * (null.df - 2)
    np.testing.assert_allclose(found.ravel(), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("scale", ["rank", "none", "log"])
def test_the_scale_is_the_definitions(scale):
    rng = np.random.default_rng(0)
    loci = stats.zscore(1.0 * rng.binomial(2, 0.2, (2, 4000)), axis=1)
    trait = (0.1 if scale == "rank" else 2) * loci.sum(axis=0) + rng.normal(size=4000)
    trait = trait if scale == "none" else np.exp(trait)
    fixed = definition.basis_of(np.vstack([np.ones(4000), loci])) * np.sqrt(4000)
    assert best_scale(trait, fixed) == scale
    np.testing.assert_allclose(on_scale(trait, scale), definition.best_scale(trait, fixed))


def test_ancestry_has_the_components_that_stand_out_without_a_pairs_own_regions():
    rng = np.random.default_rng(0)
    population = rng.integers(3, size=500)
    frequencies = (0.4 + rng.normal(0, 0.12, (600, 3))).clip(0.1, 0.9)
    genotypes = rng.binomial(2, frequencies[:, population]).astype(np.int8)
    position = 1_000_000 * np.arange(600)
    found = Ancestry(planes_of(genotypes), position, np.ones(500, bool))
    expected = definition.Ancestry(genotypes, np.zeros(600), position)
    assert len(found.scores) == len(expected.scores) == 2
    for ends in ([10, 300], [300, 296]):
        (scores,) = found.away_from(position[np.array([ends])])
        wanted = expected.away_from(np.zeros(2), position[ends])
        np.testing.assert_allclose(np.abs(scores), np.abs(wanted), atol=5e-3)


def test_a_whitener_among_some_samples_is_that_of_their_covariance():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(700, 900))
    matrix = (x @ x.T / 900).astype(np.float32)
    kept = rng.random(700) < 0.9
    covariance = (0.6 * matrix + 0.4 * np.eye(700))[np.ix_(kept, kept)]
    whitener = Whitener.of(matrix, 0.6).among(kept)
    np.testing.assert_allclose(
        whitener.whiten(whitener.whiten(covariance).T), np.eye(kept.sum()), atol=1e-4
    )
