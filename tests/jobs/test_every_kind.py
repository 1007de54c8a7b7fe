"""Every analysis continues, takes a dry run, and is a kind in a job file."""

import numpy as np
import pandas as pd
import pytest

import dscan
from dscan import InputError
from tests.helpers import run, snapshot
from tests.studies import make_study

pytestmark = pytest.mark.faults

# By output: the function, the stage at which it is stopped, and its options.
KINDS = {
    "refined": (dscan.refine, "refine", {}),
    "grouped": (dscan.refine, "group", {}),
    "ld.npy": (dscan.ld_matrix, "correlate", {}),
    "two.npy": (dscan.ld_matrix, "correlate", {"region": "1", "region_b": "2"}),
    "ld.zarr": (dscan.ld_matrix, "correlate", {}),
    "decay.tsv": (dscan.ld_decay, "decay", {"window_kb": 20}),
    "ld.ld": (dscan.ld_matrix, "correlate", {"pcs": 2}),
    "pruned": (dscan.prune, "prune", {}),
    "pcs.eigenvec": (dscan.pca, "prune", {"pcs": 2}),
    "scores": (dscan.ld_score, "ld-score", {"window_kb": 5}),
    "blocks.det": (dscan.ld_blocks, "ld-blocks", {}),
    "windows.tsv": (dscan.ld_windows, "ld-windows", {"window_kb": 8, "step_kb": 3}),
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    bed = make_study(1, 60, 200, contigs=("1", "2")).write_bed(folder / "in.bed")
    hits = dscan.epistasis(bed, folder / "hits", top=150, ld_width=0)
    return lambda function: hits if function is dscan.refine else bed


@pytest.fixture
def eager(monkeypatch, block_size):
    block_size(8)
    monkeypatch.setattr("dscan.machine.seams.task_tiles", 1)
    monkeypatch.setattr("dscan.machine.seams.commit_seconds", 0)
    monkeypatch.setattr("dscan.analyses.refine.fitting.TILE_HITS", 10)


def content(made):
    return made.r.tobytes() if isinstance(made, dscan.LdMatrix) else made.to_pandas().to_csv()


def interrupt(function, input, output, stage, **options):
    def stop(progress):
        if progress.stage == stage and progress.done > progress.total / 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        function(input, output, threads=1, progress=stop, **options)


def share_done_at_start(function, input, output, stage, **options):
    seen = []
    made = function(input, output, progress=seen.append, **options)
    first = next(step for step in seen if step.stage == stage)
    return made, first.done / first.total


@pytest.mark.parametrize("name", KINDS)
def test_an_interrupted_run_continues_and_a_dry_run_knows(inputs, tmp_path, eager, name):
    function, stage, options = KINDS[name]
    input, out = inputs(function), tmp_path / "parts" / name
    fresh = function(input, out, dry_run=True, **options)
    assert (fresh.pairs_left, fresh.seconds > 0) == (fresh.pairs_tested, True)
    assert not snapshot(tmp_path)
    whole = function(input, tmp_path / name, **options)
    interrupt(function, input, out, stage, **options)
    before = snapshot(tmp_path)
    assert function(input, out, dry_run=True, **options).pairs_left < fresh.pairs_left
    assert snapshot(tmp_path) == before
    made, share = share_done_at_start(function, input, out, stage, **options)
    assert 1 / 3 < share < 1
    assert content(made) == content(whole)
    assert not list(out.parent.glob(".*"))


@pytest.mark.parametrize("name", ["ld.npy", "ld.zarr", "decay.tsv"])
def test_what_another_job_has_saved_is_not_continued(inputs, tmp_path, eager, name):
    function, stage, options = KINDS[name]
    other = make_study(2, 60, 200, contigs=("1", "2")).write_bed(tmp_path / "other.bed")
    interrupt(function, other, tmp_path / name, stage, **options)
    made, share = share_done_at_start(function, inputs(function), tmp_path / name, stage, **options)
    assert (share, content(made)) == (0, content(function(inputs(function), **options)))


@pytest.mark.parametrize("name", ["ld.npy", "ld.zarr", "decay.tsv", "refined"])
@pytest.mark.parametrize("how", ["delete", "spoil"])
def test_saved_work_that_is_damaged_is_done_again(inputs, tmp_path, eager, name, how):
    function, stage, options = KINDS[name]
    whole = content(function(inputs(function), tmp_path / "whole" / name, **options))
    interrupt(function, inputs(function), tmp_path / name, stage, **options)
    pattern = {"ld.npy": "drafts/ld.npy", "ld.zarr": "drafts/ld.zarr/r/c/*/*"}.get(name, "*/*.npz")
    file = min(tmp_path.glob(f"*/_dscan/job-*/{pattern}"))
    file.unlink() if how == "delete" else file.write_bytes(bytes(file.stat().st_size))
    assert content(function(inputs(function), tmp_path / name, **options)) == whole


JOB = """
[[scan]]
kind = "epistasis"
input = "in.bed"
output = "hits"
top = 150
ld_width = 0

[[scan]]
kind = "refine"
input = "hits"
output = "refined"

[[scan]]
kind = "ld-matrix"
input = "in.bed"
output = "ld.npy"
region = "1"

[[scan]]
kind = "ld-decay"
input = "in.bed"
output = "decay.tsv"

[[scan]]
kind = "ld"
input = "in.bed"
output = "ld"
variants = "ld.variants.tsv"
"""


@pytest.fixture
def job(tmp_path):
    make_study(1, 60, 200, contigs=("1", "2")).write_bed(tmp_path / "in.bed")
    (tmp_path / "job.toml").write_text(JOB)
    return tmp_path / "job.toml"


def test_a_job_file_takes_every_kind_and_one_reads_anothers_output(job, inputs, tmp_path):
    before = snapshot(tmp_path)
    projections = dscan.submit(job, dry_run=True)
    assert [bool(one.pairs_left) for one in projections] == [True, False, True, True, False]
    assert "Waiting" in str(projections[1])
    assert snapshot(tmp_path) == before
    _, refined, matrix, decay, ld = dscan.submit(job)
    assert content(refined) == content(dscan.refine(inputs(dscan.refine), tmp_path / "alone"))
    np.testing.assert_array_equal(matrix, dscan.ld_matrix(tmp_path / "in.bed", region="1"))
    pd.testing.assert_frame_equal(
        decay.to_pandas(), dscan.ld_decay(tmp_path / "in.bed").to_pandas()
    )
    assert set(ld.to_pandas().chrom_b) == {"1"}

    before = snapshot(tmp_path)
    assert run("submit", job).stderr.count("is already complete") == 5
    again = dscan.submit(job)
    assert [content(again[2]), content(again[3])] == [content(matrix), content(decay)]
    pd.testing.assert_frame_equal(again[2].variants, matrix.variants)
    assert snapshot(tmp_path) == before


def test_a_job_file_makes_a_lost_file_again_and_keeps_a_changed_one(job, tmp_path):
    dscan.submit(job)
    table = (tmp_path / "decay.tsv").read_text()
    (tmp_path / "decay.tsv").unlink()
    dscan.submit(job)
    assert (tmp_path / "decay.tsv").read_text() == table
    (tmp_path / "decay.tsv").write_text("mine")
    with pytest.raises(InputError, match=r"scan 4: .*decay\.tsv exists"):
        dscan.submit(job)
    assert (tmp_path / "decay.tsv").read_text() == "mine"


def test_a_job_cannot_read_a_later_one(job):
    first, second, *_ = JOB.split("\n\n")
    job.write_text(f"{second}\n{first}")
    with pytest.raises(InputError, match="scan 1: It reads a later scan's output"):
        dscan.submit(job)
