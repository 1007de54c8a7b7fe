"""`dscan refine` from end to end."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from statsmodels.formula.api import logit

import dscan
from dscan import InputError
from dscan.analyses.refine import fitting
from dscan.analyses.refine.loci import locus_pairs
from dscan.analyses.refine.table import figures_of
from dscan.results.export import sorting
from tests.helpers import run, snapshot
from tests.studies import Study, make_study

ALL_PAIRS = {"max_p": 1, "ld_width": 0, "marginal": "keep"}


def clump(pairs, are_close):
    """The locus pair of each of `pairs`, which are best first."""
    numbers = [0] * len(pairs)
    for lead, (a, b) in enumerate(pairs):
        if not numbers[lead]:
            number = max(numbers) + 1
            for hit, (c, d) in enumerate(pairs):
                ways = ((c, d), (d, c))
                if not numbers[hit] and any(are_close(a, x) and are_close(b, y) for x, y in ways):
                    numbers[hit] = number
    return numbers


def closeness(study, samples, min_r2, kilobases):
    genotypes = pd.DataFrame(study.genotypes[:, samples].T)
    r2 = genotypes.where(genotypes >= 0).corr().to_numpy() ** 2
    contig, position = np.array(study.contig), np.array(study.position)
    close = (contig[:, None] == contig) & (abs(position[:, None] - position) <= 1000 * kilobases)
    close = ((close & (r2 >= min_r2)) | np.eye(len(r2), dtype=bool)).tolist()
    return lambda a, b: close[a][b]


@pytest.fixture(scope="module")
def study():
    study = make_study(1, 40, 200, contigs=("1", "2"))
    study.status[:5] = -1
    return study


@pytest.fixture(scope="module")
def scanned(study, tmp_path_factory):
    """A folder with genotypes, covariates, hits, and those refined."""
    folder, rng = tmp_path_factory.mktemp("refine"), np.random.default_rng(0)
    dscan.import_genotypes(study.write_bed(folder / "study.bed"), folder / "store")
    covariates = {"age": rng.normal(50, 9, 200), "site": rng.choice(["=x", "<b>y", "z"], 200)}
    pd.DataFrame(covariates, study.samples)[:-7].to_csv(folder / "covar.csv", index_label="IID")
    hits = dscan.epistasis(folder / "store", folder / "hits", **ALL_PAIRS)
    dscan.refine(hits, folder / "refined", covar=folder / "covar.csv")
    return folder


def test_a_pair_made_by_stratification_goes_and_a_planted_pair_stays(tmp_path):
    rng, n = np.random.default_rng(1), 4000
    population = rng.random(n) < 0.3
    frequency = np.full((30, n), 0.4)
    frequency[[2, 20]] = np.where(population, 0.85, 0.15)
    genotypes = rng.binomial(2, frequency)
    genotypes[6] = np.where(rng.random(n) < 0.9, genotypes[5], genotypes[6])
    # Where both markers are common, or both rare, either one tells the population. So their
    # effects on the share of cases do not add up.
    log_odds = 3.5 * population - 2.5 + 1.2 * ((genotypes[5] == 1) ^ (genotypes[25] == 1))
    store = dscan.from_array(genotypes, tmp_path / "s", phenotype=rng.logistic(size=n) < log_odds)
    names = np.where(population, "north", "south")
    pd.DataFrame({"IID": store.samples, "from": names}).to_csv(tmp_path / "c.csv", index=False)
    hits = dscan.epistasis(store, tmp_path / "hits", test="boost", ld_width=0)
    before, after = (
        dscan.refine(hits, tmp_path / name, covar=covar, condition="none")
        .to_pandas()
        .set_index(["index_a", "index_b"])
        for name, covar in [("before", None), ("after", tmp_path / "c.csv")]
    )
    np.testing.assert_allclose(before.lrt_statistic, before.statistic, atol=1e-6)
    assert before.lrt_p[2, 20] < 1e-6
    assert after.lrt_p[2, 20] > 0.01
    assert after.lrt_p[5, 25] < 1e-15
    assert after.locus_pair.to_dict() == {(5, 25): 1, (6, 25): 1, (2, 20): 2}
    assert after.is_lead.to_dict() == {(5, 25): True, (6, 25): False, (2, 20): True}


def test_figures_are_those_of_the_scans_samples_and_the_files_covariates(study, scanned):
    refined = dscan.open_result(scanned / "refined").to_pandas()
    people = pd.read_csv(scanned / "covar.csv").assign(y=study.status[:-7])
    for hit in refined.query("lrt_flag == 'ok' and lrt_df == 4")[:3].itertuples():
        a, b = study.genotypes[[hit.index_a, hit.index_b], :-7]
        own = people.assign(a=a, b=b).query("y >= 0 and a >= 0 and b >= 0")
        main, full, additive = (
            logit(f"y ~ age + site + {terms}", own).fit(disp=0)
            for terms in ("C(a) + C(b)", "C(a) * C(b)", "a * b")
        )
        expected = 2 * (full.llf - main.llf), np.exp(additive.params["a:b"]), additive.bse["a:b"]
        found = hit.lrt_statistic, hit.odds_ratio, hit.odds_ratio_log_se
        assert found == pytest.approx(expected, rel=1e-6)
        assert hit.n_used == len(own)
    assert hit.Index >= 2


def test_the_output_is_the_hit_table_and_more_best_first(scanned):
    hits, result = (dscan.open_result(scanned / name) for name in ("hits", "refined"))
    table, by_index = result.to_arrow(), [("index_a", "ascending"), ("index_b", "ascending")]
    old = hits.to_arrow().sort_by(by_index)
    assert table.column_names == [*old.column_names, *figures_of(False)]
    assert table.select(old.column_names).sort_by(by_index).equals(old)
    frame, info = result.to_pandas(), result.info()
    pd.testing.assert_frame_equal(pd.read_parquet(result.path), frame)
    assert result.to_dask().is_lead.sum().compute() == info["locus_pairs"] == frame.locus_pair.max()
    assert frame.lrt_rank.tolist() == list(range(1, len(frame) + 1))
    assert frame.lrt_neglog10_p.fillna(-1).is_monotonic_decreasing
    assert frame.lrt_p.isna().equals(frame.lrt_flag == "not_estimable")
    assert info["flags"]["lrt"] == {**frame.lrt_flag.value_counts(), "not_converged": 0}
    assert (info["samples"]["used"], info["samples"]["removed"]["no_covariate"]) == (188, 7)
    assert [row["lrt_rank"] for row in info["best"]] == frame.lrt_rank[frame.is_lead][:5].tolist()
    assert result.variants().equals(hits.variants())
    assert "&lt;b&gt;y" in result._repr_html_()


def test_export_and_plot_show_the_refined_test(scanned, tmp_path, monkeypatch):
    result = dscan.open_result(scanned / "refined")
    frame = result.to_pandas()
    monkeypatch.setattr(sorting, "RUN_ROWS", 100)
    result.export(tmp_path / "r.tsv")
    result.export(tmp_path / "r.epi.cc", format="plink")
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "r.tsv", sep="\t")[list(figures_of(False))],
        frame[list(figures_of(False))],
    )
    np.testing.assert_allclose(pd.read_csv(tmp_path / "r.epi.cc", sep=r"\s+").P, frame.lrt_p, 1e-5)
    # Of pairs without any interaction, none is drawn as a hit.
    drawn = result.plot(kind="map").axes[0].collections
    (grey,) = (dots for dots in drawn if dots.get_zorder() >= 2)
    assert (grey.get_cmap().name, frame.is_significant.any()) == ("greys", False)
    assert f"statistic {frame.lrt_statistic[0]:.2f}" in result.plot(rank=1).get_suptitle()
    assert (
        result.plot(rank=len(frame)).get_suptitle()
        == "Refined test: not estimable; not significant"
    )


@pytest.mark.parametrize(("r2", "kb"), [(0.21, 250), (0.61, 1.1), (0, 0.1)])
def test_locus_pairs_are_those_of_naive_clumping(study, scanned, tmp_path, block_size, r2, kb):
    block_size(5)
    frame = dscan.refine(scanned / "hits", tmp_path, locus_r2=r2, locus_kb=kb).to_pandas()
    pairs = frame[["index_a", "index_b"]].to_numpy().tolist()
    assert frame.locus_pair.tolist() == clump(pairs, closeness(study, study.status >= 0, r2, kb))
    assert frame.is_lead.equals(~frame.locus_pair.duplicated())
    assert 1 < frame.locus_pair.max() < len(frame)


def test_grouping_takes_hits_either_way_round_and_repeated():
    rng = np.random.default_rng(2)
    ends, linked = rng.integers(0, 25, (300, 2)), np.triu(rng.random((25, 25)) < 0.1, 1)
    numbers, _ = locus_pairs(ends, np.array(np.nonzero(linked)))
    assert numbers.tolist() == clump(ends, lambda a, b: a == b or linked[a, b] or linked[b, a])


def test_tiles_and_workers_make_no_difference(scanned, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "TILE_HITS", 50)
    monkeypatch.setattr(fitting, "PANEL_BYTES", 20_000)
    seen = []
    options = {"covar": scanned / "covar.csv", "threads": 3, "progress": seen.append}
    found = dscan.refine(scanned / "hits", tmp_path, **options).to_pandas()
    expected = dscan.open_result(scanned / "refined").to_pandas()
    found, expected = (
        frame.set_index(["index_a", "index_b"]).sort_index().drop(columns="lrt_rank")
        for frame in (found, expected)
    )
    pd.testing.assert_frame_equal(found, expected, rtol=1e-7, atol=1e-8)
    assert [step.done for step in seen if step.stage == "refine"][-1] == len(found)


def test_the_command_on_worker_processes_and_again(scanned, tmp_path):
    command = ["refine", scanned / "hits", "-o", "out", "--covar", scanned / "covar.csv"]
    done = run(*command, "--workers", 2, "--threads", 2, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    for words in ["7 without a covariate", "age: numbers", "site: 3 categories", "separation"]:
        assert words in done.stdout
    assert done.stdout.strip() == str(dscan.open_result(tmp_path / "out"))
    assert json.loads(run("info", "out", "--json", cwd=tmp_path).stdout)["scan"] == "refine"
    before = snapshot(tmp_path)
    assert "already complete" in run(*command, cwd=tmp_path).stderr
    names = ["--covar-name", "age", "--covar-name", "site"]
    assert "already complete" in run(*command, *names, cwd=tmp_path).stderr
    assert "--covar is given twice" in run(*command, *command[-2:], cwd=tmp_path).stderr
    assert snapshot(tmp_path) == before


def test_another_job_is_refused_and_changes_nothing(scanned, tmp_path):
    out, covar = shutil.copytree(scanned / "refined", tmp_path / "out"), scanned / "covar.csv"
    other = dscan.epistasis(scanned / "store", tmp_path / "other", top=3, ld_width=0)
    before = snapshot(tmp_path)
    for scan, target, options, message in [
        (scanned / "hits", out, {}, "its covariates were not these"),
        (scanned / "hits", out, {"covar": covar, "locus_r2": 0.5}, "--locus-r2 was not given"),
        (other, out, {"covar": covar}, "its hits were not these"),
        (scanned / "hits", other.path, {}, "that was `dscan epistasis`"),
        (other, other.path, {"overwrite": True}, "is never replaced"),
        (other, f"{other.path}/refined", {}, "is inside the result"),
        (other, tmp_path, {"overwrite": True}, "not a dscan result"),
        (out, tmp_path / "new", {}, "is refined already"),
        (other, tmp_path / "new", {"covar_name": "age"}, "Give --covar too"),
        (other, tmp_path / "new", {"covar": covar, "covar_name": "sex"}, "no column 'sex'"),
        (other, tmp_path / "new", {"memory": "20MB"}, "needs .* of memory"),
    ]:
        with pytest.raises(InputError, match=message):
            dscan.refine(scan, target, **options)
    assert snapshot(tmp_path) == before
    dscan.refine(other, out, overwrite=True)
    assert len(pd.read_parquet(out)) == 3


def test_only_a_finished_epistasis_scan_is_taken(scanned, tmp_path):
    def stop(progress):
        if progress.stage == "scan":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dscan.epistasis(scanned / "store", tmp_path / "unfinished", progress=stop, **ALL_PAIRS)
    dscan.ld(scanned / "store", tmp_path / "ld")
    for name, message in [
        ("unfinished", "is unfinished"),
        ("ld", "no phenotype"),
        ("x", "not a dscan"),
    ]:
        with pytest.raises(InputError, match=message):
            dscan.refine(tmp_path / name, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_no_hits_make_an_empty_table(scanned, tmp_path, caplog):
    hits = dscan.epistasis(scanned / "store", tmp_path / "hits", max_p=1e-30, ld_width=0)
    result = dscan.refine(hits, tmp_path / "out", covar=scanned / "covar.csv")
    assert "has no hits" in caplog.text
    assert result.to_arrow().schema == dscan.open_result(scanned / "refined").to_arrow().schema
    assert (len(pd.read_parquet(result.path)), result.info()["locus_pairs"]) == (0, 0)


def test_genotypes_are_found_by_fingerprint_and_the_phenotype_file_is_not_needed(study, tmp_path):
    vcf, pheno = study.write_vcf(tmp_path / "in.vcf"), study.write_phenotypes(tmp_path / "p.tsv")
    dscan.epistasis(vcf, tmp_path / "first", pheno=pheno, top=20, ld_width=0)
    hits = (tmp_path / "first").rename(tmp_path / "hits")
    (tmp_path / "first.private").rename(tmp_path / "hits.private")
    pheno.unlink()
    vcf = vcf.rename(tmp_path / "moved.vcf")
    expected = dscan.refine(hits, tmp_path / "own").to_pandas()
    assert expected.n_used.equals(expected.n_case + expected.n_control)

    shutil.rmtree(next((tmp_path / "hits.private").glob("input-*")))
    with pytest.raises(InputError, match=r"cannot be read .* Say where they are now with --input"):
        dscan.refine(hits, tmp_path / "out")
    other = make_study(2, 40, 200).write_vcf(tmp_path / "in.vcf")
    with pytest.raises(InputError, match="have changed"):
        dscan.refine(hits, tmp_path / "out")
    with pytest.raises(InputError, match=r"is not what .* was scanned from"):
        dscan.refine(hits, tmp_path / "out", input=other)
    assert not (tmp_path / "out").exists()
    pd.testing.assert_frame_equal(
        dscan.refine(hits, tmp_path / "out", input=vcf).to_pandas(), expected
    )
    assert not list(tmp_path.glob("out*/**/input-*"))


@pytest.mark.parametrize("form", ["input_b", "pairs", "pairs of two inputs"])
def test_two_inputs_and_region_pairs(study, scanned, tmp_path, form):
    options, first = dict(ALL_PAIRS), scanned / "store"
    if form != "pairs":
        halves = (
            Study(study.alleles[n::2], study.contig[n::2], study.position[n::2], study.status)
            for n in range(2)
        )
        first, options["input_b"] = (
            half.write_bed(tmp_path / f"{n}.bed") for n, half in enumerate(halves)
        )
    if form != "input_b":
        options["pairs"] = tmp_path / "pairs.txt"
        options["pairs"].write_text("1 2\n2 1\n1 1\n")
    hits = dscan.epistasis(first, tmp_path / "hits", test="boost", **options)
    frame = dscan.refine(hits, tmp_path / "out", locus_r2=0.21).to_pandas()
    np.testing.assert_allclose(frame.lrt_statistic.fillna(0), frame.statistic, atol=1e-6)
    pairs = frame[["index_a", "index_b"]].to_numpy()
    pairs = (pairs if form == "pairs" else 2 * pairs + [0, 1]).tolist()
    assert frame.locus_pair.tolist() == clump(pairs, closeness(study, study.status >= 0, 0.21, 250))
