"""Workers that cannot take part are named, and the others go on."""

import shutil

import pytest

import dscan
from dscan import DscanError
from dscan.cluster.keys import key_file, new_key
from tests.helpers import run, snapshot

pytestmark = pytest.mark.faults


def address_of(worker):
    return worker.log.read_text().partition("Start worker at:")[2].split()[0]


def scan(rig, study, out, store=None, **more):
    return dscan.ld(store or study.store, out, min_r2=study.MIN_R2, scheduler=rig.address, **more)


@pytest.fixture
def without_dscan(tmp_path):
    """Return an environment in which dscan cannot be imported."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import sys; sys.modules['dscan'] = None")
    return {"PYTHONPATH": str(tmp_path / "site")}


def test_unfit_workers_are_named_with_the_remedy(rig, long_study, tmp_path, caplog, without_dscan):
    rig.scheduler(env=without_dscan)
    (old,) = rig.workers(1, fault="old")
    before = snapshot(tmp_path / "out")
    with pytest.raises(DscanError, match=rf"Worker {address_of(old)} has dscan 0\.0\.1.*Install"):
        scan(rig, long_study, tmp_path / "out")
    assert snapshot(tmp_path / "out") == before

    (bare,) = rig.workers(1, env=without_dscan, preload=False)
    (broken,) = rig.workers(1, fault="broken")
    (fit,) = rig.workers(1)
    progress = rig.hold_until(lambda _: caplog.text.count("without that worker") >= 3, fit)
    scan(rig, long_study, tmp_path / "out", progress=progress)
    long_study.assert_in(tmp_path / "out")
    assert not rig.is_busy(old)
    for worker, words in [(old, "0.0.1"), (bare, "no dscan"), (broken, "the mount has gone")]:
        (warning,) = [line for line in caplog.messages if f"{address_of(worker)} " in line]
        assert words in warning


def test_a_worker_must_see_the_same_store_and_result(rig, long_study, tmp_path, monkeypatch):
    # /proc/self/cwd is one path that leads each process to another folder.
    here = tmp_path / "here"
    shutil.copytree(long_study.store, here / "store")
    (rig.folder / "out" / "_dscan").mkdir(parents=True)
    monkeypatch.chdir(here)
    rig.scheduler()
    (worker,) = rig.workers(1)
    name = f"Worker {address_of(worker)}"
    with pytest.raises(DscanError, match=f"{name}: Cannot read the store.*same path"):
        scan(rig, long_study, tmp_path / "out", store="/proc/self/cwd/store")
    with pytest.raises(DscanError, match=f"{name}: Cannot write the result.*same path"):
        scan(rig, long_study, "/proc/self/cwd/out")
    assert not rig.is_busy(worker)


def test_tiles_that_kill_every_worker_end_the_scan(rig, long_study, tmp_path, monkeypatch):
    monkeypatch.setattr("dscan.cluster.feeder.MOST_DEATHS", 2)
    rig.scheduler()
    workers = []

    def replace_the_dead(_):
        if all(worker.poll() is not None for worker in workers):
            workers.extend(rig.workers(1, fault="deadly"))

    with pytest.raises(DscanError, match=r"2 workers in turn have died.*--memory"):
        dscan.ld(
            long_study.store, tmp_path / "out", scheduler=rig.address, progress=replace_the_dead
        )


def test_a_scan_runs_over_tls_and_a_stranger_is_refused(rig, long_study, tmp_path):
    def flags(key, authority):
        return ["--tls-ca-file", authority, "--tls-cert", key, "--tls-key", key]

    ours, theirs = (rig.enter_context(key_file(new_key(), tmp_path)) for _ in range(2))
    rig.tls = flags(ours, ours)
    rig.scheduler()
    rig.workers(2)
    assert rig.address.startswith("tls://127.0.0.1:")
    command = long_study.command(tmp_path / "out")
    impatient = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
    refused = run(*command, "--scheduler", rig.address, *flags(theirs, ours), env=impatient)
    assert refused.returncode == 1
    assert "one authority signed" in refused.stderr
    assert not (tmp_path / "out").exists()
    rig.finish(rig.submit(*command))
    long_study.assert_in(tmp_path / "out")


def test_an_unfit_worker_does_not_end_a_scan_whose_fit_one_is_preempted(rig, long_study, tmp_path):
    rig.scheduler()
    rig.workers(1, fault="old")
    (fit,) = rig.workers(1)
    submitter = rig.under_way(long_study, tmp_path / "out")
    fit.kill()
    rig.workers(1)
    rig.finish(submitter)
    long_study.assert_in(tmp_path / "out")


def test_a_result_is_not_overwritten_for_workers_without_the_memory(rig, long_study, tmp_path):
    dscan.ld(long_study.store, tmp_path / "out", region="1:1-100")
    before = snapshot(tmp_path / "out")
    rig.scheduler()
    rig.workers(1, more=["--memory-limit", "500MB"])
    said = rig.finish(rig.submit(*long_study.command(tmp_path / "out", "--overwrite")), status=2)
    assert "--memory-limit" in said
    assert snapshot(tmp_path / "out") == before


def test_workers_that_keep_dying_as_they_get_ready_end_the_scan(rig, long_study, tmp_path):
    rig.scheduler()
    submitter = rig.submit(*long_study.command(tmp_path / "out"))
    for _ in range(3):
        rig.workers(1, fault="stillborn")[0].wait(120)
    assert "keep dying while they get ready" in rig.finish(submitter, status=1)
