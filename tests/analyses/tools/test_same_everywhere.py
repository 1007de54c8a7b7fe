"""Each tool writes the same after a kill, on worker processes, and on an emulated GPU."""

import json

import numpy as np
import pytest

import dscan
from tests.jobs.test_every_kind import interrupt
from tests.studies import make_study

pytestmark = pytest.mark.faults

TOOLS = {
    "prune": {},
    "clump": {"stats": "stats.txt", "p1": 0.01},
    "ld-score": {"window_kb": 20, "pcs": 1},
    "ld-blocks": {},
    "ld-windows": {"window_kb": 9, "step_kb": 4},
}


def function(kind):
    return getattr(dscan, kind.replace("-", "_"))


def written(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def expected(tmp_path, monkeypatch, block_size):
    monkeypatch.chdir(tmp_path)
    dscan.import_genotypes(make_study(7, 200, 120, contigs=("1", "2")).write_bed("in.bed"), "in")
    values = enumerate(np.random.default_rng(0).random(200) ** 4)
    (tmp_path / "stats.txt").write_text("SNP P\n" + "".join(f"v{v} {p}\n" for v, p in values))
    for kind, options in TOOLS.items():
        assert len(function(kind)("in", f"whole/{kind}", threads=1, **options)) > 3
    block_size(16)
    return written(tmp_path / "whole")


def test_after_an_interruption(expected, tmp_path, monkeypatch):
    monkeypatch.setattr("dscan.machine.seams.task_tiles", 1)
    monkeypatch.setattr("dscan.machine.seams.commit_seconds", 0)
    for kind, options in TOOLS.items():
        interrupt(function(kind), "in", f"out/{kind}", kind, **options)
        seen = []
        function(kind)("in", f"out/{kind}", progress=seen.append, **options)
        assert next(step.done for step in seen if step.stage == kind) > 0
    assert written(tmp_path / "out") == expected


def test_from_a_job_file_on_worker_processes(expected, tmp_path):
    tables = [
        {"kind": kind, "input": "in", "output": f"out/{kind}", **options}
        for kind, options in TOOLS.items()
    ]
    scans = (
        "[[scan]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in t.items()) for t in tables
    )
    (tmp_path / "job.toml").write_text("[cluster]\nworkers = 2\n" + "".join(scans))
    first = dscan.submit("job.toml")
    again = dscan.submit("job.toml")
    assert written(tmp_path / "out") == expected
    assert [table.to_pandas().to_csv() for table in again] == [
        table.to_pandas().to_csv() for table in first
    ]


@pytest.mark.cuda
def test_on_an_emulated_gpu(expected, tmp_path, emulator, monkeypatch):
    cupy = emulator.use(monkeypatch, "tensor")
    for kind, options in TOOLS.items():
        before = cupy.usage.from_pinned
        function(kind)("in", f"out/{kind}", **options)
        # The emulator is offered to every pass, also to the pruning for --pcs.
        if "pcs" not in options:
            assert (cupy.usage.from_pinned > before) == (kind in ("prune", "clump"))
    assert written(tmp_path / "out") == expected
