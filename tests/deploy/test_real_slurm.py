"""deploy/slurm and `dscan submit` on a real Slurm."""

import os
from pathlib import Path

import pytest

import dscan
from tests.deploy import slurm_node
from tests.deploy.manifests import DEPLOY
from tests.deploy.test_slurm import copy_to
from tests.helpers import wait_until
from tests.rig import pairs_done

pytestmark = pytest.mark.deploy


@pytest.fixture
def slurm(rig, request):
    root = Path(os.environ.get("DSCAN_TEST_SLURM", DEPLOY.parent / "build/slurm"))
    if not (root / "usr/sbin/slurmctld-wlm").exists():
        pytest.skip(f"Slurm is not unpacked in {root}, as .ci/run does it")
    if not slurm_node.has_namespaces():
        request.node.add_marker("may_skip")
        pytest.skip("this machine gives no network namespace, which Slurm needs here")
    return slurm_node.SlurmNode(rig, root)


def pools(folder, more=""):
    text = (path := folder / "pools.toml").read_text().replace('"ib0"', '"lo"')
    text = text[: text.index("[[cluster.slurm]]  # Remove")] + more + text[text.index("[[scan]]") :]
    path.write_text(text.replace("jobs = 8", "jobs = 2").replace("cores = 32", "cores = 1"))
    return path


def test_the_batch_job_is_requeued_at_its_time_limit_and_continues(
    slurm, rig, cohort, paced_threads, tmp_path
):
    copy_to(tmp_path, cohort)
    output = tmp_path / "results/epistasis"
    job = slurm(
        "sbatch", "--parsable", "submit.sbatch", "node.toml", cwd=tmp_path, env=paced_threads
    )
    wait_until(lambda: pairs_done(output))
    slurm("scancel", "--batch", "--signal=USR1", job)
    wait_until(lambda: slurm.state(job) == "PENDING")
    assert not dscan.open_result(tmp_path / "results/ld").complete
    rig.set_pace(0)
    # Slurm would hold it for two minutes. It refuses a start in the second of the last run's end.
    slurm("scontrol", "update", f"JobId={job}", "StartTime=now+3seconds")
    wait_until(lambda: slurm.state(job) == "COMPLETED", 200)
    assert f"Continuing {output}" in (tmp_path / f"slurm-{job}.out").read_text()
    cohort.assert_scanned(tmp_path / "node.toml", tmp_path / "results")


def test_workers_are_jobs_over_tls_and_one_that_is_cancelled_is_replaced(
    slurm, rig, cohort, paced, tmp_path
):
    copy_to(tmp_path, cohort)
    # With these, squeue would show none of the jobs.
    env = paced | {"SQUEUE_STATES": "failed", "SQUEUE_NAMES": "other"}
    job = slurm("sbatch", "--parsable", "submit.sbatch", pools(tmp_path), cwd=tmp_path, env=env)
    wait_until(lambda: pairs_done(tmp_path / "results/epistasis"))
    cancelled, kept = slurm.jobs("--name=dscan")
    slurm("scancel", cancelled)
    wait_until(lambda: set(slurm.jobs("--name=dscan")) - {cancelled, kept})
    rig.set_pace(0)
    wait_until(lambda: slurm.state(job) == "COMPLETED", 200)
    assert f"have ended: {cancelled}.\n" in (tmp_path / f"slurm-{job}.out").read_text()
    workers = cohort.assert_scanned(tmp_path / "pools.toml", tmp_path / "results")
    assert {worker["name"][:6] for worker in workers} == {"tls://"}
    wait_until(lambda: not slurm.jobs())


def test_a_cancel_ends_arrays_and_pending_jobs_whose_reason_is_shown(
    slurm, rig, cohort, paced, tmp_path
):
    copy_to(tmp_path, cohort)
    pool = '[[cluster.slurm]]\ncores = 1\nmemory = "1GB"\ndirectives = ["{}"]\n'
    more = pool.format("--array=1-2") + pool.format("--hold")
    rig.set_pace(10)
    job = slurm(
        "sbatch", "--parsable", "submit.sbatch", pools(tmp_path, more), cwd=tmp_path, env=paced
    )
    log = tmp_path / f"slurm-{job}.out"
    wait_until(lambda: log.exists() and "JobHeld" in log.read_text())
    assert any("_" in own for own in slurm.jobs())
    slurm("scancel", job)
    wait_until(lambda: not slurm.jobs())
    assert "have ended" not in log.read_text()
    assert dscan.verify(tmp_path / "results/epistasis") == []
