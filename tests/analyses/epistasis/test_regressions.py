"""Quantities and covariates, against statsmodels and PLINK."""

import subprocess
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import dscan
from dscan import InputError
from tests.helpers import stored_genotypes
from tests.jobs.test_every_kind import content, interrupt
from tests.studies import make_study

TESTS = ("additive", "interaction", "joint")
EVERY_PAIR = {"max_p": 1, "marginal": "keep", "ld_width": 0}
TEXTBOOK = {"kinship": "none", "condition": "none", "transform": "none"}


def write(path, names, **columns):
    pd.DataFrame({"IID": names, **columns}).to_csv(path, sep="\t", index=False, na_rep="NA")
    return path


def pairs_of(result):
    table = result if isinstance(result, pd.DataFrame) else result.to_pandas()
    return set(zip(table.index_a, table.index_b, strict=True))


def independent(columns):
    kept = []
    for column in columns:
        if np.linalg.matrix_rank(np.array([*kept, column], float)) > len(kept):
            kept.append(column)
    return np.array(kept, float).T


def by_statsmodels(test, a, b, trait, covariates):
    called = (a >= 0) & (b >= 0) & ~np.isnan(trait) & ~np.isnan(covariates).any(axis=0)
    a, b, y, base = (
        a[called],
        b[called],
        trait[called],
        [np.ones(called.sum()), *covariates[:, called]],
    )
    main, cells = [a == 1, a == 2, b == 1, b == 2], [3 * a + b == cell for cell in range(9)]
    small, large = {
        "additive": ([a, b], [a, b, a * b]),
        "interaction": (main, cells),
        "joint": ([], cells),
    }[test]
    is_status = len(np.unique(y)) == 2
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        small, large = (
            sm.GLM(y, x, sm.families.Binomial()).fit(tol=1e-13) if is_status else sm.OLS(y, x).fit()
            for x in (independent(base + terms) for terms in (small, large))
        )
    df = len(large.params) - len(small.params)
    if test == "additive":
        return {
            "statistic": large.tvalues[-1] ** 2,
            "p": large.pvalues[-1],
            "beta": large.params[-1],
            "se": large.bse[-1],
        }
    if is_status:
        gain = small.deviance - large.deviance
        return {"statistic": gain, "p": stats.chi2.sf(gain, df), "df": df}
    return dict(zip(("statistic", "p", "df"), large.compare_f_test(small), strict=True))


@pytest.fixture(scope="module")
def exercise(data, tmp_path_factory):
    """The store, its genotypes, and whether each sample is of the second population."""
    folder = tmp_path_factory.mktemp("exercise")
    store = dscan.import_genotypes(data / "snpstats/for_exercise", folder / "store")
    is_asian = np.array([name[:3] != "ceu" for name in store.samples])
    assert 400 < is_asian.sum() < 600
    return store, stored_genotypes(store), is_asian


def traits(exercise, folder, seed=0):
    """A quantity and a status that differ between the populations, and nine more covariates."""
    store, _, is_asian = exercise
    rng = np.random.default_rng(seed)
    others = rng.normal(size=(9, len(is_asian)))
    liability = is_asian + 0.5 * others[0] + rng.normal(size=len(is_asian))
    columns = {"quantity": liability, "status": (liability > 0.9) + 0.0}
    write(folder / "pheno.tsv", store.samples, **columns)
    covariates = np.vstack([is_asian, others])
    write(folder / "covar.tsv", store.samples, **{f"x{n}": x for n, x in enumerate(covariates)})
    return columns, covariates


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("name", ["quantity", "status"])
def test_figures_are_those_of_statsmodels(exercise, tmp_path, name, test):
    (store, genotypes, _), (columns, covariates) = exercise, traits(exercise, tmp_path)
    hits = dscan.epistasis(
        store,
        tmp_path / "out",
        pheno=tmp_path / "pheno.tsv",
        pheno_name=name,
        covar=tmp_path / "covar.tsv",
        test=test,
        region="10:1-700000",
        maf=0.1,
        **EVERY_PAIR,
        **TEXTBOOK,
    ).to_pandas()
    assert len(hits) > 500
    # Those in strong LD may have no estimate, and statsmodels would not say so.
    hits = hits[abs(hits.index_a - hits.index_b) > 10]
    for hit in hits.iloc[:: len(hits) // 25].itertuples():
        expected = by_statsmodels(
            test, *genotypes[[hit.index_a, hit.index_b]], columns[name], covariates
        )
        if name == "quantity" and expected["p"] < 0.05:
            # The error model may raise such a p, though hardly for a normal trait.
            assert 1 <= hit.p / expected.pop("p") * (1 + 1e-6) < 10
        assert {key: getattr(hit, key) for key in expected} == pytest.approx(
            expected, rel=1e-6, abs=1e-9
        )


@pytest.mark.parametrize(("name", "suffix"), [("quantity", "qt"), ("status", "cc")])
def test_additive_is_plinks_epistasis(data, exercise, program, tmp_path, name, suffix):
    store, (columns, _) = exercise[0], traits(exercise, tmp_path)
    pheno = tmp_path / "plink.txt"
    pheno.write_text(
        "".join(f"{s} {s} {y + 1}\n" for s, y in zip(store.samples, columns[name], strict=True))
    )
    command = [
        program("plink1.9"),
        "--bfile",
        data / "snpstats/for_exercise",
        "--allow-no-sex",
        "--keep-allele-order",
        "--pheno",
        pheno,
        "--chr",
        10,
        "--from-bp",
        1,
        "--to-bp",
        800_000,
        "--maf",
        0.1,
        "--epistasis",
        "--epi1",
        0.2,
        "--out",
        tmp_path / "plink",
    ]
    subprocess.run([*map(str, command)], check=True, capture_output=True)
    result = dscan.epistasis(
        store,
        tmp_path / "out",
        pheno=pheno,
        test="additive",
        region="10:1-800000",
        maf=0.1,
        **EVERY_PAIR,
        **TEXTBOOK,
    )
    result.export(tmp_path / "ours", format="plink")
    theirs, ours = (
        pd.read_csv(tmp_path / file, sep=r"\s+") for file in (f"plink.epi.{suffix}", "ours")
    )
    assert list(ours) == list(theirs)
    both = theirs.merge(ours, on=["SNP1", "SNP2"])
    # PLINK fits logistic models in float32, and gives up on nearly collinear pairs in its own way.
    assert len(both) >= 0.98 * len(theirs) > 200
    for column in (list(ours)[4], "STAT"):
        error = abs(both[f"{column}_y"] / both[f"{column}_x"] - 1)
        assert error.max() < 2e-5 if name == "quantity" else error.quantile(0.98) < 2e-3


@pytest.mark.parametrize("seed", range(9))
def test_without_covariates_the_screen_loses_no_hit(tmp_path, seed, block_size):
    rng, test = np.random.default_rng(seed), TESTS[seed % 3]
    block_size(32)
    study = make_study(
        seed, 70, int(rng.choice([40, 200, 900])), missing=rng.choice([0, 0.02, 0.2])
    )
    g = study.genotypes.clip(0)
    trait = rng.lognormal(size=g.shape[1]) + g[3] * g[40] + (g[9] == g[50])
    options = {
        "pheno": write(tmp_path / "y.tsv", study.samples, y=trait),
        "test": test,
        "transform": ("rank", "none")[seed % 2],
        "marginal": "keep",
        "ld_width": 0,
    }
    bed = study.write_bed(tmp_path / "in.bed")
    everything = dscan.epistasis(bed, tmp_path / "all", max_p=1, **options).to_pandas()
    for rank in (5, 60, 400):
        limit = everything.p[rank]
        found = dscan.epistasis(bed, tmp_path / f"p{rank}", max_p=limit, **options).to_pandas()
        pd.testing.assert_frame_equal(found, everything[everything.p <= limit])
    top = dscan.epistasis(bed, tmp_path / "top", top=30, **options).to_pandas()
    pd.testing.assert_frame_equal(top, everything[:30])
    least = everything.statistic[20]
    found = dscan.epistasis(bed, tmp_path / "least", min_statistic=least, **options)
    assert pairs_of(found) == pairs_of(everything[everything.statistic >= least])


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("name", ["quantity", "status"])
def test_with_covariates_the_screen_finds_what_fitting_every_pair_does(
    exercise, tmp_path, name, test
):
    traits(exercise, tmp_path, 1)
    options = {
        "pheno": tmp_path / "pheno.tsv",
        "pheno_name": name,
        "covar": tmp_path / "covar.tsv",
        "test": test,
        "region": "10:1-600000",
        **EVERY_PAIR,
    }
    everything = dscan.epistasis(exercise[0], tmp_path / "all", **options).to_pandas()
    limit = everything.p[40]
    found = dscan.epistasis(exercise[0], tmp_path / "few", **options | {"max_p": limit})
    assert pairs_of(found) == pairs_of(everything[everything.p <= limit])


@pytest.mark.parametrize("test", ["additive", "interaction"])
def test_strong_effects_of_both_variants_do_not_hide_their_interaction(tmp_path, test):
    """Here the chances nearly add up, so that the log odds do not."""
    rng = np.random.default_rng(0)
    genotypes = rng.binomial(2, 0.4, (30, 20_000))
    status = rng.random(20_000) < 0.005 + 0.1 * (genotypes[0] + genotypes[-1])
    store = dscan.from_array(genotypes, tmp_path / "in", phenotype=status)
    assert pairs_of(dscan.epistasis(store, tmp_path / "out", test=test, ld_width=0)) == {(0, 29)}


@pytest.mark.parametrize("kind", ["log-normal", "rare", "populations", "status"])
def test_null_studies_hold_their_level(exercise, tmp_path, kind):
    """benchmarks/levels.py does this on all variants, and twenty times."""
    store, genotypes, is_asian = exercise
    frequency = genotypes.clip(0).mean(axis=1) / 2
    is_rare = np.minimum(frequency, 1 - frequency) < 0.05
    rows = np.flatnonzero(is_rare) if kind == "rare" else np.arange(0, len(genotypes), 15)
    store = dscan.from_array(
        genotypes[rows],
        tmp_path / "in",
        samples=store.samples,
        positions=10**5 * (1 + np.arange(len(rows))),
    )
    with_a_hit = 0
    for seed in range(3):
        trait = np.random.default_rng(seed).normal(size=len(is_asian))
        how = {"pcs": 2} if kind in ("populations", "status") else {}
        trait = trait + 1.5 * is_asian if how else np.exp(trait)
        pheno = write(
            tmp_path / "y.tsv", store.samples, y=(trait > 1) + 0 if kind == "status" else trait
        )
        info = dscan.epistasis(store, tmp_path / "out", pheno=pheno, overwrite=True, **how).info()
        assert not how or info["lambda"] < 1.2
        with_a_hit += bool(info["hits"])
    assert with_a_hit <= 1
    if how:
        assert dscan.epistasis(store, tmp_path / "bare", pheno=pheno).info()["hits"] <= 1


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    how = {"variants": 400, "populations": 2, "missing_rate": 0.01, "ld_block": 4}
    return {
        "quantity": dscan.simulate(folder / "quantity", quantitative=True, **how),
        "status": dscan.simulate(folder / "status", heritability=0.03, **how),
    }


@pytest.mark.parametrize("name", ["quantity", "status"])
def test_a_planted_pair_is_found_refined_exported_and_drawn(simulated, tmp_path, name):
    study = simulated[name]
    hits = dscan.epistasis(study, tmp_path / "hits", pcs=2)
    assert pairs_of(hits) == set(study.planted)
    assert hits.info()["method"] == {"quantity": "additive", "status": "interaction"}[name]
    assert ("as normal scores" in str(hits)) == (name == "quantity")
    refined = dscan.refine(hits, tmp_path / "refined", condition="none")
    (row,) = refined.to_pandas().itertuples()
    assert row.is_significant
    assert row.lrt_p == pytest.approx(row.p, rel=0.1)
    assert "those of the scan: 2 principal components" in str(refined)
    if name == "quantity":
        assert (row.effect, row.effect_se) == pytest.approx((row.beta, row.se))
        drawn = [bars.lines[0].get_ydata() for bars in refined.plot(rank=1).axes[0].containers]
        np.testing.assert_allclose(np.ravel(drawn).astype(float), row.means)
    refined.export(tmp_path / "report", format="plink")
    assert ("BETA_INT" in (tmp_path / "report").read_text()) == (name == "quantity")
    hits.plot(tmp_path / "map.png")
    assert not dscan.verify(hits)


def test_refine_takes_components_and_conditions_for_a_quantity(simulated, tmp_path):
    store = dscan.open_store(simulated["quantity"])
    g = stored_genotypes(store).clip(0)
    trait = np.random.default_rng(0).normal(size=g.shape[1]) + 0.7 * g[0] * g[-1] + g[101]
    pheno = write(tmp_path / "y.tsv", store.samples, y=trait)
    hits = dscan.epistasis(store, tmp_path / "hits", pheno=pheno, test="interaction", top=50)
    refined = dscan.refine(hits, tmp_path / "refined", pcs=2)
    table = refined.to_pandas()
    assert pairs_of(table[table.is_significant]) == {(0, 399)}
    assert 101 in [variant["index"] for variant in refined.info()["conditioned_on"]]


def test_joint_reports_a_variant_with_an_effect_only_where_it_interacts(simulated, tmp_path):
    store = dscan.open_store(simulated["quantity"])
    g = stored_genotypes(store).clip(0)
    trait = np.random.default_rng(0).normal(size=g.shape[1]) + g[0] * (g[-1] - g[-1].mean() + 0.5)
    options = {
        "pheno": write(tmp_path / "y.tsv", store.samples, y=trait),
        "test": "joint",
        "pcs": 1,
        "condition": "none",
    }
    found = {
        rule: pairs_of(dscan.epistasis(store, tmp_path / rule, marginal=rule, **options))
        for rule in ("interacting", "drop", "keep")
    }
    assert (found["interacting"], found["drop"]) == ({(0, 399)}, set())
    assert len(found["keep"]) > 200


@pytest.mark.parametrize("name", ["quantity", "status"])
@pytest.mark.parametrize("test", ["additive", "joint"])
def test_permutations_give_a_threshold_near_bonferronis(simulated, tmp_path, name, test):
    result = dscan.epistasis(
        simulated[name],
        tmp_path / "out",
        pcs=2,
        test=test,
        permutations=19,
        region="1:1-60000",
        region_b="1:360000-400000",
    )
    info = result.info()
    best = np.array(info["permutations"]["best_neglog10_p"])
    assert len(set(best)) == 19
    assert abs(np.median(best) - np.log10(info["pairs_tested"])) < 0.7
    assert (0, 399) in pairs_of(result) or (name, test) == ("status", "additive")


def test_an_interrupted_scan_continues_and_another_trait_is_another_job(
    simulated, tmp_path, block_size, monkeypatch
):
    block_size(64)
    monkeypatch.setattr("dscan.machine.seams.task_tiles", 1)
    monkeypatch.setattr("dscan.machine.seams.commit_seconds", 0)
    study, out, options = simulated["quantity"], tmp_path / "out", {"pcs": 2, "max_p": 1e-3}
    whole = dscan.epistasis(study, tmp_path / "whole", **options)
    interrupt(dscan.epistasis, study, out, "scan", **options)
    stages = []
    continued = dscan.epistasis(study, out, progress=stages.append, **options)
    assert content(continued) == content(whole)
    assert {step.stage for step in stages} == {"scan"}
    other = write(tmp_path / "y.tsv", dscan.open_store(study).samples, y=np.arange(1600))
    with pytest.raises(InputError, match="its phenotypes or its covariates were not these"):
        dscan.epistasis(study, out, pheno=other, **options)
    next(Path(f"{out}.private").glob("samples-*")).write_bytes(b"")
    assert "out.private/samples-" in dscan.verify(out)[0]
    assert not dscan.verify(dscan.epistasis(study, out, **options))


def test_a_trait_that_cannot_be_tested_gets_a_clear_error(tmp_path):
    study = make_study(0, 20, 60)
    bed, names = study.write_bed(tmp_path / "in.bed"), study.samples
    y, x = np.random.default_rng(0).normal(size=(2, 60))

    def refused(message, trait, covariates=None, **options):
        covar = covariates and write(tmp_path / "c.tsv", names, **covariates)
        with pytest.raises(InputError, match=message):
            dscan.epistasis(
                bed,
                tmp_path / "out",
                pheno=write(tmp_path / "y.tsv", names, y=trait),
                covar=covar,
                ld_width=0,
                **options,
            )
        assert not (tmp_path / "out").exists()

    refused("is constant: it is 3.5", 0 * y + 3.5)
    refused("is constant: it is 3.5", 0 * y + 3.5, quantitative=True)
    refused("known for 12 samples .* at least 20", np.where(np.arange(60) < 12, y, np.nan))
    refused("with 50 covariate terms needs at least 70", y, pcs=50)
    refused("explain the phenotype", y, {"u": x, "v": y - x})
    refused("covariate u .* is the same as the phenotype", y, {"u": np.exp(y), "v": x})
    refused("covariate u .* is the same as case status", study.status, {"u": study.status})
    refused("needs cases and controls", y, test="chi8")
    refused("cannot allow for covariates", study.status, {"u": x}, test="boost")
    refused("give --quantitative", np.arange(60) % 5)
    refused("or a code for no answer", y, {"u": np.arange(60) % 4 - 1}, categorical="u")
