"""The processes and Slurm jobs that dscan starts itself."""

import os
import re
import shlex
import signal
import sys
from contextlib import suppress

import psutil
import pytest

import dscan
from dscan import DscanError
from dscan.cluster.slurm import Slurm
from dscan.options.cluster import SlurmOptions
from tests.cluster.ports import assert_only_the_key_opens, listening, with_descendants
from tests.helpers import DSCAN, run, wait_until

pytestmark = pytest.mark.faults


def is_gone(process):
    """Tell whether a process has ended, even if its parent has not yet collected it."""
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_worker_processes_are_replaced(long_study, tmp_path):
    before = set(psutil.Process().children())
    seen = set()

    def kill_all_once(progress):
        workers = set(psutil.Process().children()) - before
        if progress.stage == "scan" and not seen:
            wait_until(lambda: all(listening([worker]) for worker in workers))
            for worker in workers:
                worker.kill()
        if progress.stage == "scan":
            seen.update(workers)

    options = {"min_r2": long_study.MIN_R2, "threads": 2, "workers": 2}
    dscan.ld(long_study.store, tmp_path / "out", progress=kill_all_once, **options)
    long_study.assert_in(tmp_path / "out")
    assert len(seen) == 4
    assert all(map(is_gone, seen))


@pytest.mark.parametrize(
    ("ending", "words", "blames_memory"),
    [
        ("exit 3", "status 3", False),
        ("kill -TERM $$", "Terminated", False),
        ("kill -KILL $$", "It was killed", True),
    ],
)
def test_memory_is_blamed_only_for_workers_that_are_killed(
    long_study, tmp_path, monkeypatch, ending, words, blames_memory
):
    python = tmp_path / "python"
    python.write_text(f"#!/bin/sh\n{ending}\n")
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    with pytest.raises(DscanError, match=words) as failure:
        dscan.ld(long_study.store, tmp_path / "out", workers=2)
    assert ("memory" in str(failure.value)) == blames_memory


def test_worker_processes_end_with_a_parent_that_is_killed(rig, long_study, tmp_path):
    submitter = rig.start(DSCAN, *long_study.command(tmp_path / "out", "--workers", 2))
    wait_until(lambda: len(psutil.Process(submitter.pid).children()) == 2)
    workers = psutil.Process(submitter.pid).children()
    submitter.kill()
    assert wait_until(lambda: all(map(is_gone, workers)))


JOB = """
[cluster]
interface = "lo"

[[cluster.slurm]]
jobs = 2
cores = 1
memory = "2GB"
queue = "short"
walltime = "01:00:00"
prologue = ["{prologue}"]
{more}
[[scan]]
kind = "ld"
input = "{study.store}"
output = "out"
min_r2 = {study.MIN_R2}
"""


class FakeSlurm:
    """Stands in for Slurm's commands, and runs each script here. A job's id is its process's."""

    def __init__(self, folder, study):
        """Write sbatch, squeue and scancel as scripts into a new folder, `queue`."""
        self.queue = folder / "queue"
        self.folder = folder / "it's 100% $mine"
        self._study = study
        self.queue.mkdir()
        self.folder.mkdir()
        commands = {
            "sbatch": 'grep -q "p absent" "$1" && { echo invalid partition >&2; exit 1; }\n'
            'cp "$1" script-$$; TMPDIR=$PWD setsid bash script-$$ >log-$$ 2>&1 </dev/null &\n'
            'touch job-$!; echo "Submitted batch job $!"',
            "squeue": '[ "$*" = "--noheader --me --all --format=%F %T %r" ] || exit 1\n'
            "for job in job-*; do\n"
            'grep -qs "^State:.[^Z]" /proc/${job#job-}/status && echo ${job#job-} R None\n'
            "done; true",
            "scancel": "for job; do [ -e job-$job ] && kill $job; done; true",
        }
        for name, script in commands.items():
            (self.queue / name).write_text(
                f"#!/bin/sh\ncd {shlex.quote(str(self.queue))}\n{script}"
            )
            (self.queue / name).chmod(0o755)

    def job_file(self, prologue="true", more=""):
        """Write a job file with two Slurm jobs and one scan, and return its path."""
        path = self.folder / "job.toml"
        path.write_text(JOB.format(study=self._study, prologue=prologue, more=more))
        return path

    @property
    def jobs(self):
        return [int(path.name[4:]) for path in self.queue.glob("job-*")]

    def running(self):
        """Return the processes of the jobs that have not ended."""
        processes = []
        for job in self.jobs:
            with suppress(psutil.NoSuchProcess):
                processes.append(psutil.Process(job))
        return [process for process in processes if not is_gone(process)]


@pytest.fixture
def slurm(tmp_path, long_study, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("the stand-in for Slurm needs Linux")
    fake = FakeSlurm(tmp_path, long_study)
    monkeypatch.setenv("PATH", f"{fake.queue}:{os.environ['PATH']}")
    monkeypatch.setattr("dscan.cluster.slurm.POLL_SECONDS", 0.2)
    yield fake
    for process in fake.running():
        process.kill()


def check_ports(slurm, count, before):
    """Assert that only the run's key opens the `count` ports of the scheduler and the jobs."""

    def ports():
        jobs = [process for job in slurm.running() for process in with_descendants(job)]
        return set(listening([psutil.Process(), *jobs])) - set(before)

    (key,) = slurm.folder.glob("*/.keys-*/*")
    assert [path.stat().st_mode & 0o777 for path in (key.parent, key)] == [0o700, 0o600]
    wait_until(lambda: len(ports()) >= count)
    assert_only_the_key_opens(ports(), key.read_text())
    assert len(ports()) == count


def test_slurm_jobs_use_mutual_tls_are_replaced_and_are_cancelled(slurm, long_study):
    preempted = []
    on_ctrl_c = signal.getsignal(signal.SIGINT)
    before = listening([psutil.Process()])

    def preempt_all_once(progress):
        if progress.stage == "scan" and not preempted:
            check_ports(slurm, 3, before)
            preempted.extend(slurm.running())
            for job in preempted:
                job.kill()

    (result,) = dscan.submit(slurm.job_file(), progress=preempt_all_once)
    long_study.assert_in(slurm.folder / "out")
    assert all(worker["name"].startswith("tls://127.0.0.1") for worker in result.info()["workers"])
    assert (len(preempted), len(slurm.jobs)) == (2, 4)
    wait_until(lambda: not slurm.running())
    assert not list(slurm.folder.glob("*/.keys-*"))
    # Only the two jobs that were killed could not remove their scratch folders.
    assert len(list(slurm.queue.glob("dscan-*"))) == 2
    assert signal.getsignal(signal.SIGINT) is on_ctrl_c


def test_jobs_that_never_give_a_worker_end_the_run(slurm):
    with pytest.raises(DscanError, match=r"keep ending before any worker joins.*job-slurm"):
        dscan.submit(slurm.job_file(prologue="exit 1"))


def test_a_job_that_slurm_refuses_ends_the_run_and_cancels_the_others(slurm):
    more = '[[cluster.slurm]]\ncores = 1\nmemory = "1GB"\nqueue = "absent"'
    with pytest.raises(DscanError, match="invalid partition"):
        dscan.submit(slurm.job_file(prologue="exec sleep 600", more=more))
    assert len(slurm.jobs) == 2
    wait_until(lambda: not slurm.running())


def test_a_dry_run_shows_the_scripts_and_submits_nothing(slurm):
    more = '[[cluster.slurm]]\ncores = 8\nmemory = "64GiB"\ngpus = 4\ndirectives = ["-C h100"]'
    done = run("submit", slurm.job_file(more=more), "--dry-run")
    assert done.returncode == 0, done.stderr
    for line in ["-p short", "-t 01:00:00", "--mem=64G", "--gres=gpu:4", "-C h100"]:
        assert done.stderr.count(f"#SBATCH {line}\n") == 1
    assert "100%% $mine" in done.stderr
    assert "on 10 cores" in done.stdout
    assert not slurm.jobs
    assert [path.name for path in slurm.folder.iterdir()] == ["job.toml"]


@pytest.mark.cuda
def test_a_job_with_gpus_runs_dask_cuda_workers_over_tls(slurm, emulator, monkeypatch):
    pytest.importorskip("dask_cuda", reason="dask-cuda is not installed; run `make test-cuda`")
    for name, value in emulator.environment().items():
        monkeypatch.setenv(name, value)
    job = slurm.job_file()
    text = job.read_text().replace("jobs = 2", "gpus = 1")
    job.write_text(f'{text}region = "1:1-1000"\n')
    before = listening([psutil.Process()])
    checked = []

    def check_once(progress):
        if progress.stage == "scan" and not checked:
            check_ports(slurm, 3, before)
            checked.append(True)

    (result,) = dscan.submit(job, progress=check_once)
    (worker,) = result.info()["workers"]
    assert (worker["name"][:6], worker["device"][:12]) == ("tls://", "Emulated GPU")
    assert checked


@pytest.mark.parametrize(
    ("directives", "expected"),
    [
        (["--gres-flags=enforce-binding"], ["--gres=gpu:2", "--gres-flags=enforce-binding"]),
        (["--gres=scratch:10G -C h100"], ["--gres=scratch:10G,gpu:2 -C h100"]),
        (["--gres=tmp:1,gpu:a100:2"], ["--gres=tmp:1,gpu:a100:2"]),
        (["-C h100 --gpus-per-node=2"], ["-C h100 --gpus-per-node=2"]),
        (["-G 2"], ["-G 2"]),
    ],
)
def test_a_job_asks_for_its_gpus_once_whatever_else_it_asks_for(tmp_path, directives, expected):
    pool = SlurmOptions(cores=4, memory="8GB", gpus=2, directives=directives)
    (script,) = Slurm((pool,), "lo", tmp_path).scripts()
    assert (
        re.findall(r"#SBATCH (.*(?:gres|gpus|-G).*)", script.replace(str(tmp_path), "")) == expected
    )
