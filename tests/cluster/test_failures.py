"""Whatever fails, the result ends with exactly the rows of a run on one thread."""

import random
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import dscan
from dscan.cluster.feeder import Feeder
from tests.helpers import run, wait_until
from tests.rig import assert_no_row_twice, pairs_done

pytestmark = pytest.mark.faults


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_a_worker_is_killed_and_another_hangs(rig, long_study, out):
    rig.scheduler()
    killed, hung, _ = rig.workers(3)
    submitter = rig.under_way(long_study, out)
    wait_until(lambda: rig.is_busy(killed) and rig.is_busy(hung))
    killed.kill()
    hung.send_signal(signal.SIGSTOP)
    rig.finish(submitter)
    long_study.assert_in(out)


def test_all_workers_are_killed_and_replaced(rig, long_study, out):
    rig.scheduler()
    workers = rig.workers(2)
    submitter = rig.under_way(long_study, out)
    for worker in workers:
        worker.kill()
    wait_until(lambda: rig.has_said(submitter, "Waiting for workers"))
    rig.workers(1)
    rig.finish(submitter)
    long_study.assert_in(out)


def test_the_scheduler_is_killed(rig, long_study, out):
    scheduler = rig.scheduler()
    rig.workers(2)
    submitter = rig.under_way(long_study, out)
    scheduler.kill()
    assert "run the same command again" in rig.finish(submitter, status=1)
    assert pairs_done(out) > 0
    rig.scheduler()
    rig.workers(1)
    assert "Continuing" in rig.finish(rig.submit(*long_study.command(out)))
    long_study.assert_in(out)


def test_every_task_runs_twice(rig, long_study, out):
    rig.scheduler()
    rig.workers(2, fault="twice")
    rig.finish(rig.submit(*long_study.command(out)))
    long_study.assert_in(out)
    assert not list(out.glob("_dscan/job-*/work"))


def test_both_answers_to_a_task_arrive_and_one_counts(rig, long_study, out, monkeypatch):
    def send_to_all(feeder, _, task, send=Feeder.send):
        for worker in feeder.roster.ready.values():
            send(feeder, worker, task)

    monkeypatch.setattr(Feeder, "send", send_to_all)
    rig.scheduler()
    workers = rig.workers(2)
    progress = rig.hold_until(lambda _: all(map(rig.is_busy, workers)), *workers)
    options = {"min_r2": long_study.MIN_R2, "scheduler": rig.address, "progress": progress}
    dscan.ld(long_study.store, out, **options)
    assert all(map(rig.is_busy, workers))
    long_study.assert_in(out)


def test_the_submitter_is_killed_at_random_moments(rig, long_study, tmp_path):
    rig.scheduler()
    rig.workers(2)
    rig.set_pace(0.03)
    rng = random.Random(0)
    kills = midway = results = 0
    while kills < 30 or midway < 15:
        results += 1
        out = tmp_path / f"out{results}"
        patience = 0.3
        # From a file, so that the import is killed too.
        command = ["ld", long_study.bed, *long_study.command(out)[2:], "--scheduler", rig.address]
        while True:
            before = pairs_done(out)
            # It is forked with its imports done, so that kills land in the work.
            submitter = rig.fork("eager dscan", *command, "--quiet")
            with suppress(subprocess.TimeoutExpired):
                submitter.wait(rng.uniform(0, patience))
            submitter.kill()
            if submitter.wait() == 0:
                break
            assert submitter.poll() == -signal.SIGKILL, submitter.log.read_text()
            assert_no_row_twice(out)
            assert pairs_done(out) >= before
            kills += 1
            if before:
                midway += 1
            patience *= 1.15 if pairs_done(out) == before else 0.9
        long_study.assert_in(out)


@pytest.mark.parametrize("wakes", ["during the other's run", "after it"])
def test_a_stopped_submitter_wakes_after_another_took_over(rig, long_study, out, wakes):
    rig.scheduler()
    rig.workers(2)
    first = rig.under_way(long_study, out)
    first.send_signal(signal.SIGSTOP)
    second = rig.under_way(long_study, out)
    if wakes == "after it":
        rig.finish(second)
    first.send_signal(signal.SIGCONT)
    first.wait(120)
    assert "Another run has taken over" in rig.finish(first, status=1)
    rig.finish(second)
    long_study.assert_in(out)


def test_ctrl_c_and_sigterm_save_the_work_and_say_how_to_continue(rig, long_study, out, caplog):
    rig.scheduler()
    rig.workers(1)
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        submitter = rig.under_way(long_study, out)
        submitter.send_signal(stop)
        submitter.wait(120)
        assert "run the same command again" in rig.finish(submitter, status=130)
    result = dscan.open_result(out)
    assert "is unfinished" in caplog.text
    assert len(result.to_arrow()) == result.info()["hits"] > 0
    assert "UNFINISHED" in run("info", out).stdout
    assert run("export", out, "-o", out.with_suffix(".tsv")).stderr.count("is unfinished") == 1
    rig.finish(rig.submit(*long_study.command(out)))
    long_study.assert_in(out)


@pytest.fixture
def small_disk(rig, tmp_path):
    """Mount a real file system of 16 MB. Return None where this user may not mount one."""
    (tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=16m none "$0" && echo mounted && exec sleep 600'
    try:
        holder = rig.start("unshare", "-rm", "sh", "-c", script, tmp_path / "disk")
    except FileNotFoundError:
        return None
    wait_until(lambda: holder.poll() is not None or "mounted" in holder.log.read_text())
    return None if holder.poll() else Path(f"/proc/{holder.pid}/root{tmp_path}/disk")


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's namespaces or prlimit")
def test_the_disk_fills_and_is_freed(rig, long_study, out, small_disk):
    out = small_disk / "out" if small_disk else out
    rig.scheduler()
    workers = rig.workers(2)
    submitter = rig.under_way(long_study, out)
    if small_disk:
        fill = ["dd", "if=/dev/zero", f"of={small_disk}/filler", "bs=4096"]
        assert b"No space left" in subprocess.run(fill, capture_output=True).stderr
    else:
        for process in (submitter, *workers):
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
    said = rig.finish(submitter, status=1)
    assert ("No space left" if small_disk else "File too large") in said
    assert_no_row_twice(out)
    if small_disk:
        assert "No space left" in rig.finish(rig.submit(*long_study.command(out)), status=1)
        (small_disk / "filler").unlink()
    for worker in workers:
        resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert "Continuing" in rig.finish(rig.submit(*long_study.command(out)))
    long_study.assert_in(out)
