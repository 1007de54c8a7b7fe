"""An analysis outside the package gets all that dscan's own have."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dscan
import dscan.api
from dscan.analyses import COMMANDS
from tests.helpers import run, snapshot, wait_until
from tests.studies import make_study

ROOT = Path(__file__).parents[2]
SOURCE = Path(__file__).with_name("outside") / "partners.py"
FOUND = {"PYTHONPATH": str(SOURCE.parent)}
KIND = "partners:Partners"


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(SOURCE.parent)


@pytest.fixture(scope="module")
def study():
    return make_study(3, 120)


@pytest.fixture
def bed(study, tmp_path):
    return study.write_bed(tmp_path / "in.bed")


def assert_right(path, study, min_r2=0.5):
    calls = pd.DataFrame(study.genotypes.T)
    r2 = calls.where(calls >= 0).corr().to_numpy() ** 2
    linked = (r2 >= min_r2) & ~np.eye(len(r2), dtype=bool)
    table = np.column_stack([range(len(r2)), linked.sum(1), np.where(linked, r2, 0).sum(1)])
    assert linked.any()
    np.testing.assert_allclose(np.loadtxt(path), table[linked.any(1)], rtol=1e-12)


def write_job(folder, input, more=""):
    text = f'[[scan]]\nkind = "{KIND}"\ninput = "{input}"\noutput = "partners.txt"\n{more}'
    (folder / "job.toml").write_text(text)
    return folder / "job.toml"


def test_it_is_short_and_the_manual_shows_it_whole():
    assert len(SOURCE.read_text().splitlines()) < 100
    assert SOURCE.read_text() in (ROOT / "docs/architecture.md").read_text()


def test_it_runs_and_takes_the_usual_options(study, bed, tmp_path, block_size):
    block_size(16)
    out = tmp_path / "partners.txt"
    projection = dscan.api.run(KIND, bed, out, {"dry_run": True, "region": "1"})
    assert projection.pairs_left == projection.pairs_tested > 1000
    assert dscan.api.run(KIND, bed, out, {"min_r2": 0.31}) == out
    assert_right(out, study, 0.31)
    assert not list(tmp_path.glob(".*"))
    with pytest.raises(dscan.InputError, match="--min-r2 must be"):
        dscan.api.run(KIND, bed, out, {"min_r2": 2})


def test_it_runs_from_a_job_file(study, bed, tmp_path):
    job = write_job(tmp_path, bed, "min_r2 = 0.31")
    done = run("submit", job, env=FOUND)
    assert (done.returncode, "partners.txt" in done.stdout) == (0, True), done.stderr
    assert_right(tmp_path / "partners.txt", study, 0.31)
    before = snapshot(tmp_path)
    assert "already complete" in run("submit", job, env=FOUND).stderr
    assert snapshot(tmp_path) == before
    assert "cannot be imported" in run("submit", job).stderr


def test_it_is_killed_and_continues(rig, long_study, tmp_path):
    job = write_job(tmp_path, long_study.store)
    dscan.api.run(KIND, long_study.store, tmp_path / "whole.txt", {})
    rig.scheduler()
    rig.workers(1, env=FOUND)
    rig.set_pace(0.3)
    submitter = rig.submit("submit", job, env=FOUND)
    wait_until(lambda: len(list(tmp_path.glob(".dscan-*/_dscan/job-*/log/*.json"))) > 2)
    submitter.kill()
    submitter.wait()
    assert not (tmp_path / "partners.txt").exists()
    seen = []
    dscan.submit(job, progress=seen.append)
    first = next(step for step in seen if step.stage == "partners")
    assert 0 < first.done < first.total
    assert (tmp_path / "partners.txt").read_bytes() == (tmp_path / "whole.txt").read_bytes()


def test_it_runs_on_the_emulated_gpu(study, bed, tmp_path, emulator, monkeypatch):
    cupy = emulator.use(monkeypatch, "tensor")
    assert_right(dscan.api.run(KIND, bed, tmp_path / "partners.txt", {"min_r2": 0.31}), study, 0.31)
    assert cupy.usage.launches


@pytest.mark.parametrize("folder", ["jobs", "engine", "cluster", "results"])
def test_the_layers_below_name_no_analysis(folder):
    own = re.compile(rf"\b({'|'.join(set(COMMANDS) - {'ld'})}|decay|chi8)\b|[\"`]ld\b|dscan ld")
    files = (ROOT / "dscan" / folder).rglob("*.py")
    assert [
        (file.name, found[0]) for file in files if (found := own.search(file.read_text()))
    ] == []
