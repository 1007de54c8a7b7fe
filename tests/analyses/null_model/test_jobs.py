"""A scan with a mixed model is a job like any other: its options, its files and its errors."""

import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest

import dscan
from dscan.analyses.null_model import relatedness
from tests.helpers import run, snapshot


@pytest.fixture(scope="module")
def scanned(family, tmp_path_factory):
    return dscan.epistasis(family.store, tmp_path_factory.mktemp("scanned") / "hits", top=30)


def assert_same_hits(one, other, rtol=1e-3):
    pandas.testing.assert_frame_equal(one.to_pandas(), other.to_pandas(), rtol=rtol)


def forbid_fitting(monkeypatch):
    monkeypatch.setattr(relatedness, "fit_mixed_model", None)


def test_the_summary_says_what_was_found_and_done(scanned, tmp_path):
    found = scanned.info()["null_model"]
    assert found["is_inflated"]
    assert scanned.info()["warnings"] == []
    refined = dscan.refine(scanned)
    dscan.report(refined, tmp_path / "report.html")
    for text in (str(scanned), str(refined), (tmp_path / "report.html").read_text()):
        assert f"{found['pair_inflation']:.2f} over " in text
        assert f"relatedness explains {found['h']:.0%} of the variance" in text
    scanned.export(tmp_path / "hits.epi.qt", format="plink")
    assert len((tmp_path / "hits.epi.qt").read_text().splitlines()) == 31


def test_a_qq_plot_is_of_the_mixed_model_and_says_what_it_shows(family, scanned):
    def words_and_lambda(result):
        figure = result.plot(kind="qq")
        words = " ".join(
            [figure.axes[0].get_title("left"), *(text.get_text() for text in figure.texts)]
        )
        return " ".join(words.split()), float(
            figure.axes[0].get_legend().get_title().get_text()[4:]
        )

    words, inflation = words_and_lambda(dscan.refine(scanned))
    assert "before refining" in words
    assert "allow for it by a mixed model" in words
    assert (
        0.8 < inflation < 1.25 < words_and_lambda(dscan.epistasis(family.store, kinship="none"))[1]
    )


def test_a_warning_on_inflation_that_is_left_in_reaches_refine_and_the_report(family, tmp_path):
    result = dscan.epistasis(family.store, kinship="none")
    (warning,) = result.info()["warnings"]
    assert "Scan without --kinship none" in warning
    refined = dscan.refine(result)
    assert warning in refined.info()["warnings"]
    dscan.report(refined, tmp_path / "report.html")
    assert "Scan without --kinship none" in (tmp_path / "report.html").read_text()


def test_unrelated_samples_get_no_mixed_model_and_a_small_region_says_why(tmp_path):
    spread = dscan.simulate(tmp_path / "spread", variants=300, contigs=3)
    assert "no sign of relatedness" in str(dscan.epistasis(spread))
    assert "Mixed model" in str(dscan.epistasis(spread, kinship="always"))
    near = dscan.simulate(tmp_path / "near", variants=300)
    assert "not measured, since too few common variants" in str(dscan.epistasis(near))


def test_a_set_takes_the_kinship_and_the_inflation_of_the_whole_input(family):
    options = {"condition": "none", "top": 3}
    whole = dscan.epistasis(family.store, **options)
    of_set = dscan.epistasis(family.store, set_a="planted_a", set_b="planted_b", **options)
    assert of_set.info()["null_model"] == whole.info()["null_model"]
    assert of_set.to_pandas().statistic[0] == pytest.approx(
        whole.to_pandas().statistic[0], rel=1e-4
    )


def test_the_model_is_private_and_refine_reuses_it_or_makes_it_again(
    scanned, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        forbid_fitting(patch)
        reused = dscan.refine(scanned)
    assert "whitener" in scanned.sample_data()
    assert max(map(len, filter(None, snapshot(scanned.path).values()))) < 100_000
    shutil.copytree(scanned.path, tmp_path / "alone")
    assert_same_hits(dscan.refine(tmp_path / "alone"), reused)


def test_refine_with_a_covariate_that_some_lack_keeps_the_mixed_model(family, scanned):
    age = family.series(np.where(np.arange(600) % 25, family.age, np.nan), "age").to_frame()
    refined = dscan.refine(scanned, covar=age, condition="none").to_pandas()
    again = dscan.epistasis(family.store, covar=age, condition="none", top=1).to_pandas()
    assert refined.lrt_statistic[0] == pytest.approx(again.statistic[0], rel=0.05)


@pytest.mark.parametrize("keeps_private", [True, False])
def test_an_interrupted_scan_goes_on_with_the_model_that_it_committed(
    family, scanned, tmp_path, monkeypatch, block_size, keeps_private
):
    def interrupt(now):
        if now.stage == "scan" and now.done:
            raise KeyboardInterrupt

    block_size(64)
    monkeypatch.setattr("dscan.machine.seams.task_tiles", 1)
    with pytest.raises(KeyboardInterrupt):
        dscan.epistasis(family.store, tmp_path / "hits", top=30, threads=1, progress=interrupt)
    monkeypatch.setattr("dscan.stats.mixed_model.reml_heritability", None)
    if keeps_private:
        forbid_fitting(monkeypatch)
    else:
        shutil.rmtree(tmp_path / "hits.private")
    assert_same_hits(dscan.epistasis(family.store, tmp_path / "hits", top=30), scanned)


def test_worker_processes_give_the_same_hits(family, scanned, tmp_path):
    options = ["--top", 30, "--workers", 2, "--permutations", 2]
    done = run("epistasis", family.store.path, "-o", tmp_path / "hits", *options)
    assert done.returncode == 0, done.stderr
    found = dscan.open_result(tmp_path / "hits").to_pandas().drop(columns="p_fwer")
    pandas.testing.assert_frame_equal(found, scanned.to_pandas(), rtol=1e-3)


def test_a_dry_run_projects_the_kinship_and_writes_nothing(family, tmp_path, monkeypatch):
    monkeypatch.setattr("dscan.analyses.kinship.matrix.Relationships.compute", None)
    projection = dscan.epistasis(family.store, tmp_path / "hits", dry_run=True)
    assert "Mixed model" in str(projection)
    assert projection.seconds > 0
    assert not list(tmp_path.iterdir())


class TestKinshipFile:
    @pytest.fixture
    def prefix(self, family, tmp_path):
        dscan.kinship(family.store, tmp_path / "relatives")
        return tmp_path / "relatives"

    def test_it_gives_nearly_the_model_of_the_genotypes(self, family, scanned, prefix):
        result = dscan.epistasis(family.store, kinship=prefix, top=1)
        assert "with the kinship of relatives" in str(result)
        assert result.info()["null_model"]["h"] == pytest.approx(
            scanned.info()["null_model"]["h"], abs=0.05
        )
        assert result.to_pandas().statistic[0] == pytest.approx(
            scanned.to_pandas().statistic[0], rel=0.05
        )

    def test_another_matrix_is_another_job(self, family, prefix, tmp_path):
        dscan.epistasis(family.store, tmp_path / "hits", kinship=prefix)
        dscan.kinship(family.store, prefix, maf=0.2, overwrite=True)
        with pytest.raises(dscan.InputError, match="relationships of --kinship were not these"):
            dscan.epistasis(family.store, tmp_path / "hits", kinship=prefix)

    def test_one_that_lacks_samples_is_refused(self, family, tmp_path):
        dscan.kinship(family.store, tmp_path / "some", samples=family.store.samples[:500])
        with pytest.raises(dscan.InputError, match=r"100 .*sample"):
            dscan.epistasis(family.store, kinship=tmp_path / "some")

    def test_one_that_is_no_covariance_is_refused(self, family, prefix):
        noise = np.random.default_rng(0).uniform(-0.9, 0.9, (600, 600))
        np.fill_diagonal(noise, 1)
        noise[np.tril_indices(600)].astype("<f4").tofile(f"{prefix}.grm.bin")
        with pytest.raises(dscan.InputError, match="far from positive definite"):
            dscan.epistasis(family.store, kinship=prefix)

    def test_a_job_file_makes_it_for_a_later_scan(self, family, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        jobs = [("kinship", "k", ""), ("epistasis", "hits", 'kinship = "k"')]
        text = '[[scan]]\nkind = "{}"\ninput = "' + family.store.path + '"\noutput = "{}"\n{}\n'
        Path("job.toml").write_text("".join(text.format(*job) for job in jobs))
        assert dscan.submit("job.toml")[1].info()["null_model"]["kinship"] == "k"


class TestTooManySamples:
    @pytest.fixture(autouse=True)
    def few_allowed(self, monkeypatch):
        monkeypatch.setattr(relatedness, "MOST_SAMPLES", 500)

    @pytest.mark.parametrize("trait", [{"quantitative": True, "samples": 1600}, {}])
    def test_components_allow_for_populations(self, tmp_path, trait):
        options = {"populations": 4, "fst": 0.2, "population_shift": 2, "contigs": 10}
        study = dscan.simulate(tmp_path / "study", variants=500, planted_pairs=0, **options | trait)
        result = dscan.epistasis(study, condition="none")
        assert "10 principal components are covariates" in str(result)
        assert result.info()["hits"] == 0
        assert dscan.epistasis(study, condition="none", kinship="none").info()["hits"] > 10

    def test_unequal_variances_alone_stop_no_scan(self, tmp_path):
        rng = np.random.default_rng(0)
        is_varied = np.arange(1200) < 300
        genotypes = rng.binomial(2, np.where(is_varied, 0.5, 0.05), (200, 1200))
        contigs = [str(1 + v // 20) for v in range(200)]
        store = dscan.from_array(genotypes, tmp_path / "store", contigs=contigs)
        pheno = pandas.Series(rng.normal(size=1200) * (1 + 2 * is_varied), store.samples)
        assert dscan.epistasis(store, pheno=pheno).info()["null_model"]["components"] == 10

    def test_relatives_stop_the_scan_with_the_remedies(self, family):
        with pytest.raises(dscan.InputError, match=r"related.*at most 500 samples.*--samples"):
            dscan.epistasis(family.store)
        with pytest.raises(dscan.InputError, match=r"--kinship cannot be followed.*at most 500"):
            dscan.epistasis(family.store, kinship="always")


def test_named_variants_and_scales_are_followed_or_refused(family):
    result = dscan.epistasis(family.store, condition="snp50,snp200", transform="none", top=2)
    for named in (result.info()["null_model"], dscan.refine(result).info()):
        assert [variant["id"] for variant in named["conditioned_on"]][:2] == ["snp50", "snp200"]
    logged = dscan.epistasis(
        family.store,
        pheno=family.series(np.exp(family.trait)),
        condition="snp50,snp200",
        transform="log",
        top=2,
    )
    assert_same_hits(logged, result)
    with pytest.raises(dscan.InputError, match="needs a phenotype above 0"):
        dscan.epistasis(family.store, transform="log")
    with pytest.raises(dscan.InputError, match="neither a file nor a variant"):
        dscan.epistasis(family.store, condition="absent")
    pheno = family.series(1.0 * family.genotypes[50])
    with pytest.raises(dscan.InputError, match="give the phenotype of every sample"):
        dscan.epistasis(
            family.store, pheno=pheno, quantitative=True, condition="snp50", missing_codes="none"
        )
