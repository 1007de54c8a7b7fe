"""Each permutation is a whole scan under other labels, however it is cut up or interrupted."""

from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest

import dscan
from dscan.analyses.epistasis.permutations import Labels
from dscan.arrays import row_bytes
from dscan.stats.calibration import sparse_table_odds_ratio
from dscan.stats.familywise import p_fwer, strength_to_beat
from tests import reference
from tests.helpers import run, snapshot
from tests.rig import devices, tiles_of
from tests.studies import Study, make_study


@pytest.fixture(scope="module")
def study():
    made = make_study(5, 14, 120, missing=0.02, contigs=("1", "2"))
    made.alleles[[2, 11]] = np.random.default_rng(0).random((2, 120, 2)) < 0.5
    made.status = (made.genotypes[2] + made.genotypes[11]) % 2
    made.status[:4] = -1
    return made


@pytest.fixture(scope="module")
def store(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("permutations")
    return dscan.import_genotypes(study.write_bed(folder / "in.bed"), folder / "store")


def shuffled(status, seed, permutation, strata=None):
    strata = np.zeros(len(status), np.int32) if strata is None else strata
    case, control = (
        np.unpackbits(bits, count=len(status), bitorder="little")
        for bits in Labels(status == 1, status == 0, strata)
        .shuffled(np.random.PCG64([seed, permutation]))
        .groups
    )
    return np.select([case == 1, control == 1], [1, 0], -1)


def best_of(result):
    return result.info()["permutations"]["best_neglog10_p"]


@pytest.mark.parametrize(
    "options",
    [
        {"test": "chi8", "marginal": "drop", "ld_width": 1},
        {"test": "chi8", "marginal": "interacting", "ld_width": 1, "max_p": 0.3},
        {"test": "boost", "marginal": "keep", "ld_width": 0, "region": "1", "region_b": "2"},
        {"test": "odds-ratio", "marginal": "drop", "ld_width": 0},
    ],
)
def test_each_best_p_is_the_references_under_those_labels(
    study, store, tmp_path, block_size, options
):
    # So high an alpha makes some variant marginal in most permutations.
    options = {"alpha": 0.9, "max_p": 1} | options
    expected = []
    for permutation in range(6):
        labelled = replace(study, status=shuffled(study.status, 7, permutation))
        hits, _ = reference.epistasis(labelled, saddlepoint=sparse_table_odds_ratio, **options)
        expected.append(max(hit["neglog10_p"] for hit in hits.values()))
    found = []
    for size, threads in [(2048, 1), (3, 2)]:
        block_size(size)
        out = tmp_path / str(size)
        found.append(
            dscan.epistasis(store, out, permutations=6, seed=7, threads=threads, **options)
        )
    np.testing.assert_allclose(best_of(found[0]), expected, atol=1e-4 if "region" in options else 0)
    assert best_of(found[0]) == best_of(found[1])
    assert found[0].to_arrow().equals(found[1].to_arrow())


@pytest.mark.parametrize("test", ["chi8", "boost"])
def test_hits_are_the_pairs_whose_p_fwer_is_within_alpha(store, tmp_path, test):
    options = {"test": test, "ld_width": 0, "permutations": 39, "alpha": 0.8, "marginal": "keep"}
    result = dscan.epistasis(store, tmp_path / "hits", **options)
    everything = dscan.epistasis(store, tmp_path / "all", max_p=1, **options).to_pandas()
    null = np.array(best_of(result))
    as_strong = (null >= everything.neglog10_p.to_numpy()[:, None] - 1e-6).sum(axis=1)
    assert everything.p_fwer.tolist() == ((1 + as_strong) / 40).tolist()
    hits, threshold = result.to_pandas(), result.info()["threshold"]
    assert 0 < len(hits) < len(everything)
    columns = ["index_a", "index_b", "p", "p_fwer"]
    assert hits[columns].equals(everything[everything.p_fwer <= 0.8][columns])
    assert hits.p.max() < threshold["p"] <= everything.p[len(hits)] * (1 + 1e-5)
    assert (hits.index_a[0], hits.index_b[0], hits.p_fwer[0]) == (2, 11, 1 / 40)
    assert "p_fwer <= 0.8, which is p <" in str(result)
    best = dscan.epistasis(store, tmp_path / "top", top=3, **options).to_pandas()
    assert best[columns].equals(everything[columns][:3])


def test_ties_count_against_a_pair():
    null = np.arange(1.0, 20.0)
    strengths = np.array([0.5, 19 * (1 + 1e-13), 19.001])
    assert p_fwer(strengths, null).tolist() == [1, 0.1, 0.05]
    assert [strength_to_beat(null, alpha) for alpha in (0.05, 0.099, 0.1, 1)] == [19, 19, 18, 0]


def test_shuffles_are_uniform_within_strata_and_fixed_by_the_seed():
    status, strata = np.array([1, 0, -1, 0, 1, 1, 0, 1]), np.int32([0, 1, 0, 0, 1, 2, 0, 1])
    drawn = np.array([shuffled(status, 3, permutation, strata) for permutation in range(1800)])
    for stratum in range(3):
        assert np.all(np.sort(drawn[:, strata == stratum]) == np.sort(status[strata == stratum]))
    assert np.all(drawn[:, 2] == -1)
    _, times = np.unique(drawn, axis=0, return_counts=True)
    assert len(times) == 9
    assert np.abs(times - 200).max() < 50
    assert np.any(drawn[:9] != [shuffled(status, 4, number, strata) for number in range(9)])


def test_a_seed_means_the_same_in_every_release():
    """Or a result that is continued after an upgrade would mix two series of shuffles."""
    drawn = ["".join(map(str, shuffled(np.arange(20) % 2, 1, number))) for number in (0, 5)]
    assert drawn == ["01000011001110111010", "11101001000110111000"]


def test_null_studies_have_a_hit_as_often_as_alpha_says(tmp_path):
    options = {"planted_pairs": 0, "variants": 30, "cases": 60, "controls": 60, "ld_block": 10}
    studies = [
        dscan.simulate(tmp_path / f"{seed}.zarr", seed=seed, **options) for seed in range(24)
    ]
    how = {"ld_width": 0, "permutations": 3, "alpha": 0.5, "overwrite": True}
    hits = [dscan.epistasis(study, tmp_path / "out", **how).info()["hits"] for study in studies]
    assert 7 <= np.count_nonzero(hits) <= 17


def test_an_interrupted_run_keeps_its_permutations(store, tmp_path, block_size, monkeypatch):
    block_size(4)
    options, out = {"ld_width": 0, "permutations": 20, "seed": 1}, tmp_path / "out"
    whole = dscan.epistasis(store, tmp_path / "whole", **options)
    monkeypatch.setattr("dscan.machine.seams.task_tiles", 7)
    monkeypatch.setattr("dscan.tiles.grid.ROWS_AT_ONCE", 20)
    monkeypatch.setattr("dscan.machine.seams.commit_seconds", 0)
    reports, done = [], 0
    for stage, share in [("permute", 0.3), ("permute", 0.7), ("scan", 0.1)]:

        def stop(progress, stage=stage, share=share):
            reports.append(progress)
            if progress.stage == stage and progress.done > share * progress.total:
                raise KeyboardInterrupt

        reports.clear()
        with pytest.raises(KeyboardInterrupt):
            dscan.epistasis(store, out, progress=stop, threads=1, **options)
        assert reports[0].done == done
        result = dscan.open_result(out)
        permutations = result.info()["permutations"]
        done = permutations["pairs_done"]
        assert "p_fwer" in pq.read_table(out).column_names
        assert (0 < permutations["done"] < 20) == (stage == "permute") == (best_of(result) is None)
        assert ("of 20 done" in str(result)) == (stage == "permute")
    reports.clear()
    result = dscan.epistasis(store, out, progress=reports.append, **options)
    assert {report.stage for report in reports} == {"scan"}
    assert result.to_arrow().equals(whole.to_arrow())
    for key in ("permutations", "threshold"):
        assert result.info()[key] == whole.info()[key]
    assert done == 20 * result.info()["pairs_tested"]
    with pytest.raises(dscan.InputError, match="--seed was 1 and is now 2"):
        dscan.epistasis(store, out, **options | {"seed": 2})


@pytest.mark.parametrize("marginal", ["drop", "keep"])
def test_a_gpu_gets_the_calls_once_and_packs_each_permutation_itself(
    emulator, store, tmp_path, block_size, monkeypatch, marginal
):
    block_size(8)
    options = {"ld_width": 0, "permutations": 19, "alpha": 0.5, "marginal": marginal}
    here = dscan.epistasis(store, tmp_path / "here", **options)
    cupy = emulator.use(monkeypatch, "wgmma")
    there = dscan.epistasis(store, tmp_path / "there", **options)
    assert best_of(there) == best_of(here)
    assert there.to_arrow().equals(here.to_arrow())
    variants = here.info()["variants"]["used"]
    assert cupy.usage.packs >= 19 * (variants // 8)
    # Once for the permutations, and once for the scan.
    assert 0 < cupy.usage.from_pinned <= 2 * 3 * variants * row_bytes(store.n_samples)


@pytest.mark.cuda
def test_cpu_and_gpu_workers_give_the_same(rig, emulator, store, tmp_path, block_size, monkeypatch):
    block_size(8)
    monkeypatch.setattr("dscan.machine.seams.task_tiles", 4)
    options = {"ld_width": 0, "permutations": 19, "alpha": 0.5}
    here = dscan.epistasis(store, tmp_path / "here", **options)
    rig.scheduler()
    (gpu,) = rig.workers(1, fault="gpu", env=emulator.environment())
    (cpu,) = rig.workers(1, fault="twice")
    # The GPU has the first task to end, and cannot have the last.
    rig.hold(gpu, after=tiles_of(here) * 19 // 2)
    progress = rig.hold_until(lambda at: at.stage == "permute" and at.done, cpu)
    there = dscan.epistasis(
        store, tmp_path / "there", scheduler=rig.address, progress=progress, **options
    )
    assert devices(there.info()) == {"Emulated GPU", "cpu"}
    assert best_of(there) == best_of(here)
    assert there.to_arrow().equals(here.to_arrow())


@pytest.fixture
def two_populations(tmp_path):
    """They differ in their share of cases, and in the frequency of every variant."""
    rng, population = np.random.default_rng(2), np.arange(600) % 2
    frequency = np.where(population, 0.6, 0.3)[:, None]
    alleles = (rng.random((12, 600, 2)) < frequency).astype(np.int8)
    status = (rng.random(600) < np.where(population, 0.8, 0.2)).astype(int)
    made = Study(alleles, ["1"] * 12, range(1, 13), status)
    rows = [f"s{i},{'AB'[p]},{i % 7}\n" for i, p in enumerate(population)]
    (tmp_path / "strata.csv").write_text("IID,population,batch\n" + "".join(rows))
    return made.write_bed(tmp_path / "in.bed"), rows


def test_strata_remove_the_hits_of_stratification(two_populations, tmp_path):
    (bed, rows), strata, out = two_populations, tmp_path / "strata.csv", tmp_path / "within"
    options = {"ld_width": 0, "marginal": "keep", "permutations": 99}
    assert dscan.epistasis(bed, tmp_path / "across", **options).info()["hits"] == 66
    flags = ["--ld-width", 0, "--marginal", "keep", "--permutations", 99, "--strata", strata]
    done = run("epistasis", bed, "-o", out, *flags, "--strata-name", "population")
    assert "99, with seed 0, within 2 groups of strata.csv, population" in done.stdout
    assert dscan.open_result(out).info()["hits"] == 0
    assert "far below Bonferroni's limit" in done.stderr
    assert "far below Bonferroni's limit" in str(dscan.open_result(out))

    # The same strata under other names, in another order, are the same job.
    before, renamed = snapshot(out), tmp_path / "renamed.txt"
    renamed.write_text("".join(f"{row.split(',')[0]} {'A' in row}\n" for row in reversed(rows)))
    dscan.epistasis(bed, out, strata=renamed, **options)
    assert snapshot(out) == before
    with pytest.raises(dscan.InputError, match="its strata were not these"):
        dscan.epistasis(bed, out, strata=strata, strata_name="batch", **options)


def test_samples_without_a_stratum_are_left_out_and_counted(two_populations, tmp_path, caplog):
    caplog.set_level("INFO", "dscan")
    (bed, rows), strata = two_populations, tmp_path / "fewer.csv"
    strata.write_text("s0,NA\n" + "".join(row.rpartition(",")[0] + "\n" for row in rows[3:]))
    info = dscan.epistasis(bed, tmp_path / "out", ld_width=0, permutations=19, strata=strata).info()
    assert (info["samples"]["used"], info["samples"]["removed"]["no_stratum"]) == (597, 3)
    assert "no stratum to 3 samples, which the scan leaves out." in info["warnings"][0]
    assert "without a stratum are s0, s1, s2" in caplog.text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"permutations": 18}, "--permutations 19 at the very least"),
        ({"permutations": 10**7}, "at most 1,000,000"),
        ({"seed": 3}, "--seed is for shuffling"),
        ({"strata": "status.tsv"}, "--strata is for shuffling"),
        ({"permutations": 19, "strata_name": "x"}, "Give --strata too"),
        ({"permutations": 19, "strata": "status.tsv"}, "holds both cases and controls"),
    ],
)
def test_bad_options_are_refused(study, store, tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    study.write_phenotypes("status.tsv")
    with pytest.raises(dscan.InputError, match=words):
        dscan.epistasis(store, "out", ld_width=0, **options)
    assert not (tmp_path / "out").exists()


def test_a_dry_run_a_plan_and_the_outputs_know_of_them(store, tmp_path, monkeypatch):
    # Every reading of the clock is a second after the last, so all tiles take equally long.
    monkeypatch.setattr("dscan.jobs.sampling.time", SimpleNamespace(perf_counter=count().__next__))
    monkeypatch.setattr("dscan.engine.pair_reader.PairReader.preload", lambda *_: 0)
    options = {"ld_width": 0, "permutations": 99, "threads": 1}
    alone = dscan.epistasis(store, tmp_path / "out", dry_run=True, ld_width=0, threads=1).seconds
    with_them = dscan.epistasis(store, tmp_path / "out", dry_run=True, **options).seconds
    assert with_them == pytest.approx(100 * alone)
    assert "99, with seed 0" in str(dscan.epistasis(store, tmp_path / "o", dry_run=True, **options))
    with pytest.raises(dscan.InputError, match="cannot run permutations"):
        dscan.plan("epistasis", store, **options)
    result = dscan.epistasis(store, tmp_path / "out", **options)
    result.export(tmp_path / "hits.tsv")
    assert "\tneglog10_p\tp_fwer\t" in (tmp_path / "hits.tsv").read_text()
    assert any("p_fwer <= 0.05" in " ".join(t.get_text().split()) for t in result.plot().texts)
    refined = dscan.refine(result, tmp_path / "refined")
    assert refined.to_pandas().p_fwer.min() == 0.01
    for key in ("permutations", "threshold"):
        assert refined.info()[key] == result.info()[key]
