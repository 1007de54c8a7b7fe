"""--top gives the head of the whole table, however the scan was cut up or interrupted."""

import numpy as np
import pyarrow.parquet as pq
import pytest

import dscan
from tests.helpers import run
from tests.studies import Study, make_study


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Copies of variants make many pairs tie."""
    folder, study = tmp_path_factory.mktemp("top"), make_study(11, 60, 120, missing=0.02)
    study.alleles[40:] = study.alleles[:20]
    return dscan.import_genotypes(study.write_bed(folder / "in.bed"), folder / "store")


@pytest.mark.parametrize("test", ["chi8", "boost", "odds-ratio", "correlation"])
def test_the_best_pairs_for_any_tiling(store, tmp_path, block_size, test):
    options = {"test": test, "ld_width": 0, "overwrite": True}
    everything = dscan.epistasis(store, tmp_path / "all", max_p=1, **options).to_arrow()
    for top, size, threads in [(1, 7, 2), (3, 2048, 1), (50, 16, 3), (51, 5, 2), (10**9, 20, 2)]:
        block_size(size)
        result = dscan.epistasis(store, tmp_path / "out", top=top, threads=threads, **options)
        assert result.to_arrow().equals(everything[:top])
        assert (
            len(pq.read_table(tmp_path / "out")) == result.info()["hits"] == len(everything[:top])
        )
        assert len(result.info()["best"]) == min(top, 5)


def test_an_interrupted_scan_holds_the_best_so_far_and_continues(
    store, tmp_path, block_size, monkeypatch
):
    block_size(4)
    monkeypatch.setattr("dscan.machine.seams.task_tiles", 3)
    monkeypatch.setattr("dscan.machine.seams.commit_seconds", 0)
    options, out = {"test": "boost", "ld_width": 0, "top": 40}, tmp_path / "out"
    for share in (0.2, 0.6):

        def stop(progress, share=share):
            if progress.stage == "scan" and progress.done > share * progress.total:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            dscan.epistasis(store, out, progress=stop, **options)
        assert not dscan.open_result(out).complete
        assert len(pq.read_table(out)) == 40
    whole = dscan.epistasis(store, tmp_path / "all", test="boost", ld_width=0, max_p=1)
    assert dscan.epistasis(store, out, **options).to_arrow().equals(whole.to_arrow()[:40])


def test_workers_of_their_own_agree_and_few_pairs_are_finished(rig, tmp_path, monkeypatch):
    from dscan.analyses.epistasis.association import TableAssociation

    alleles = (np.random.default_rng(0).random((7000, 100, 2)) < 0.4).astype(np.int8)
    study = Study(alleles, ["1"] * 7000, range(1, 7001), np.arange(100) % 2)
    store = dscan.import_genotypes(study.write_bed(tmp_path / "in.bed"), tmp_path / "store")
    judge, finished = TableAssociation.judge, []

    def counting_judge(measure, candidates, floor):
        finished.append(len(candidates.counts))
        return judge(measure, candidates, floor)

    with monkeypatch.context() as patch:
        patch.setattr(TableAssociation, "judge", counting_judge)
        here = dscan.epistasis(store, tmp_path / "here", top=500)
    assert 0 < sum(finished) < here.info()["pairs_tested"] / 100
    rig.scheduler()
    rig.workers(2, fault="twice")
    there = dscan.epistasis(store, tmp_path / "there", top=500, scheduler=rig.address)
    limited = dscan.epistasis(store, tmp_path / "limited", min_statistic=20)
    assert here.to_arrow().equals(there.to_arrow())
    assert here.to_arrow().equals(limited.to_arrow()[:500])


def test_a_dry_run_and_a_plot_know_of_it(store, tmp_path):
    options = {"ld_width": 0, "top": 7}
    assert dscan.epistasis(store, tmp_path / "out", dry_run=True, **options).hits == 7
    figure = dscan.epistasis(store, tmp_path / "out", **options).plot()
    assert any("the best 7 pairs" in " ".join(text.get_text().split()) for text in figure.texts)
    with pytest.raises(dscan.InputError, match="plan with max_p"):
        dscan.plan("epistasis", store, **options)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--top", 5, "--max-p", 0.1], "--max-p and --top each say"),
        (["--top", 5, "--min-statistic", 0], "--min-statistic and --top each say"),
        (["--top", 0], "at least 1"),
        (["--test", "boost", "--pseudocount", "proportional"], "has no pseudocounts"),
    ],
)
def test_options_that_conflict_are_refused(store, tmp_path, flags, words):
    done = run("epistasis", store.path, "-o", tmp_path / "out", *flags)
    assert (done.returncode, words in done.stderr) == (2, True)
