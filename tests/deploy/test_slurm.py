"""deploy/slurm, with stand-ins for Slurm's commands."""

import os
import shutil
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

import dscan
from tests.cluster.test_own_workers import slurm  # noqa: F401
from tests.deploy.manifests import DEPLOY
from tests.helpers import run, wait_until
from tests.rig import pairs_done

pytestmark = pytest.mark.deploy


def copy_to(folder, cohort):
    shutil.copytree(DEPLOY / "slurm", folder, dirs_exist_ok=True)
    shutil.copytree(cohort.store, folder / "study.zarr")


def sbatch(rig, folder, job_file, more_env=()):
    scontrol = rig.folder / "scontrol"
    scontrol.write_text('#!/bin/sh\necho "scontrol $*"\n')
    scontrol.chmod(0o755)
    path = f"{rig.folder}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = {"PATH": path, "SLURM_JOB_ID": "77", **dict(more_env)}
    return rig.start("bash", folder / "submit.sbatch", folder / job_file, env=env)


def test_the_batch_script_requeues_at_its_time_limit_and_continues(
    rig, cohort, paced_threads, tmp_path
):
    copy_to(tmp_path, cohort)
    output = tmp_path / "results/epistasis"
    for sent, requeued in [(signal.SIGUSR1, True), (signal.SIGTERM, False)]:
        rig.set_pace(2)
        before, job = pairs_done(output), sbatch(rig, tmp_path, "node.toml", paced_threads)
        wait_until(lambda: pairs_done(output) > before or job.poll() is not None)  # noqa: B023
        job.send_signal(sent)
        job.wait(60)
        assert ("scontrol requeue 77" in rig.finish(job, status=130)) == requeued
    assert not dscan.open_result(tmp_path / "results/ld").complete
    assert "scontrol" not in rig.finish(sbatch(rig, tmp_path, "node.toml"))
    cohort.assert_scanned(tmp_path / "node.toml", tmp_path / "results")


def test_a_cancelled_batch_job_cancels_its_workers_though_two_signals_come(rig, slurm):  # noqa: F811
    shutil.copy(DEPLOY / "slurm/submit.sbatch", slurm.folder)
    job = sbatch(rig, slurm.folder, slurm.job_file(prologue="exec sleep 600").name)
    wait_until(lambda: rig.has_said(job, "Submitted 2"))
    (submitter,) = psutil.Process(job.pid).children()
    submitter.terminate()
    time.sleep(0.002)
    job.terminate()
    assert "scontrol" not in rig.finish(job, status=130)
    wait_until(lambda: not slurm.running())


def test_the_scripts_that_dscan_makes_for_the_pools(rig, slurm, small_cohort):  # noqa: F811
    copy_to(slurm.folder, small_cohort)
    pools = slurm.folder / "pools.toml"
    pools.write_text(text := pools.read_text().replace('"ib0"', '"lo"'))
    shown = run("submit", pools, "--dry-run").stderr
    for line in ["-p compute", "--cpus-per-task=32", "-p gpu", "--gres=gpu:4"]:
        assert shown.count(f"#SBATCH {line}\n") == 1
    text = text[: text.index("[[cluster.slurm]]  # Remove")] + text[text.index("[[scan]]") :]
    pools.write_text(text.replace("jobs = 8", "jobs = 2").replace("cores = 32", "cores = 2"))
    rig.finish(sbatch(rig, slurm.folder, "pools.toml"))
    workers = small_cohort.assert_scanned(pools, slurm.folder / "results")
    assert {(worker["name"][:6], worker["threads"]) for worker in workers} == {("tls://", 2)}
    assert len(slurm.jobs) == 2
    wait_until(lambda: not slurm.running())
