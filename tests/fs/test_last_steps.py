"""Whenever a command is killed or interrupted in its last steps, the next run completes it."""

import multiprocessing
import os
import shutil
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import dscan
from tests.fs.faults import damage
from tests.studies import make_study

pytestmark = pytest.mark.faults

JOB = """
[[scan]]
kind = "epistasis"
input = "../in.bed"
output = "hits"
top = {size}
ld_width = 0

[[scan]]
kind = "ld-windows"
input = "../in.bed"
output = "windows.tsv"
window_kb = {size}

[[scan]]
kind = "refine"
input = "hits"
output = "refined"

[[scan]]
kind = "prune"
input = "../in.bed"
output = "pruned"
window_kb = {size}
exclude_variants = "first.prune.out"
"""
FIRST = '[[scan]]\nkind = "prune"\ninput = "../in.bed"\noutput = "first"\nwindow_kb = {size}\n'


def submit(text, size, **how):
    Path("out/job.toml").write_text(text.format(size=size))
    dscan.submit("out/job.toml", **how)


def export(**options):
    dscan.open_result("pairs").export("out/hits", **options)


# Each takes a number that changes its output, and `overwrite` and `progress` if it knows them.
COMMANDS = {
    "prune": lambda n, **how: dscan.prune("in.bed", "out/x", window_kb=n, **how),
    "npy": lambda n, **how: dscan.ld_matrix("store", "out/r.npy", min_mac=n, **how),
    "zarr": lambda n, **how: dscan.ld_matrix("store", "out/r.zarr", min_mac=n, **how),
    "job file": lambda n, **how: submit(FIRST, n, **how),
    "ld": lambda n, **how: dscan.ld("in.bed", "out/hits", window_kb=n, **how),
    "refine": lambda n, **how: dscan.refine("hits", "out/refined", locus_kb=n, **how),
    "export": lambda n, progress=None, **how: export(min_r2=n / 10, **how),
    "reports": lambda n, progress=None, **how: export(min_r2=n / 10, per_pair=True, **how),
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("last")
    bed = make_study(1, 30, 60, missing=0, contigs=("1", "2")).write_bed(folder / "in.bed")
    dscan.import_genotypes(bed, folder / "store")
    dscan.ld(folder / "store", folder / "pairs", pairs=[("1", "1"), ("1", "2"), ("2", "2")])
    dscan.epistasis(bed, folder / "hits", top=5, ld_width=0)
    # So that `refine` has an import of its own to remove.
    shutil.rmtree(folder / "hits.private")
    return folder


@pytest.fixture(autouse=True)
def in_own_folder(inputs, tmp_path, monkeypatch):
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()


def outputs():
    """Return the rows of the results and the bytes of the other files that users see."""
    found = {}
    for path in sorted(Path("out").glob("[!.]*")):
        if (path / "_dscan").exists():
            assert (dscan.verify(path), dscan.open_result(path).complete) == ([], True)
            found[path] = dscan.open_result(path).to_pandas().to_csv()
        elif path.suffix not in (".private", ".toml"):
            files = [file for file in (path, *path.rglob("*")) if file.is_file()]
            # A matrix's description has an id that is new each time.
            found |= {file: file.read_bytes() for file in files if file != path / "zarr.json"}
    return found


def copy_at_each_step(folder, name, overwrite):
    """Run a command, and keep `out` as a kill would before each file operation that follows its
    last report of progress."""
    os.chdir(folder)
    lock, is_copying = threading.RLock(), False

    def audit(event, facts):
        nonlocal is_copying
        is_write = event == "open" and facts[2] & (os.O_WRONLY | os.O_RDWR)
        if is_write or event in ("os.rename", "os.link", "os.remove", "os.rmdir", "os.mkdir"):
            with lock:
                if not is_copying:
                    is_copying = True
                    Path("kills").mkdir(exist_ok=True)
                    shutil.copytree("out", f"kills/{len(os.listdir('kills')):04}")
                    is_copying = False

    def forget_earlier_copies(_):
        nonlocal is_copying
        with lock:
            is_copying = True
            shutil.rmtree("kills", ignore_errors=True)
            is_copying = False

    sys.addaudithook(audit)
    COMMANDS[name](2, overwrite=overwrite, progress=forget_earlier_copies)
    os._exit(0)


@pytest.mark.parametrize(
    ("name", "overwrite"),
    [*((name, False) for name in COMMANDS), ("npy", True), ("zarr", True), ("reports", True)],
)
def test_the_next_run_completes_what_a_kill_at_any_step_leaves(tmp_path, name, overwrite):
    if overwrite:
        COMMANDS[name](9)
    context = multiprocessing.get_context("forkserver")
    process = context.Process(target=copy_at_each_step, args=(tmp_path, name, overwrite))
    process.start()
    process.join(120)
    assert process.exitcode == 0
    expected, seen = outputs(), set()
    for killed in sorted(Path("kills").iterdir()):
        state = frozenset((p.relative_to(killed), p.stat().st_size) for p in killed.rglob("*"))
        if state not in seen:
            seen.add(state)
            shutil.rmtree("out")
            killed.rename("out")
            COMMANDS[name](2, overwrite=overwrite)
            assert outputs() == expected, killed
            hidden = list(Path("out").glob("**/.dscan-*"))
            assert len(hidden) == (name == "job file"), killed
            assert name == "ld" or not list(Path("out").rglob("input-*")), killed
    assert len(seen) > 4


@pytest.mark.parametrize("stage", ["count", "scan", "ld-windows", "refine"])
def test_an_interrupted_job_file_with_overwrite_continues_without_it(stage):
    def stop(progress):
        if progress.stage == stage:
            raise KeyboardInterrupt

    submit(FIRST + JOB, 2)
    expected = outputs()
    submit(FIRST + JOB, 9, overwrite=True)
    assert outputs() != expected
    with pytest.raises(KeyboardInterrupt):
        submit(FIRST + JOB, 2, overwrite=True, progress=stop)
    submit(FIRST + JOB, 2)
    assert outputs() == expected
    # That leave to replace was for that command, and has been used.
    with pytest.raises(dscan.InputError, match="--overwrite"):
        submit(FIRST + JOB, 9)
    assert outputs() == expected


def test_an_interrupted_overwrite_replaces_only_another_job_and_only_for_the_same_command():
    def stop(progress):
        raise KeyboardInterrupt

    def interrupt(size):
        with pytest.raises(KeyboardInterrupt):
            dscan.ld("store", "out/hits", window_kb=size, overwrite=True, progress=stop)

    dscan.ld("store", "out/hits", window_kb=9)
    parts = set(Path("out/hits").glob("part-*"))
    interrupt(9)
    interrupt(2)
    dscan.ld("store", "out/hits", window_kb=9)
    assert set(Path("out/hits").glob("part-*")) == parts
    assert len(list(Path("out/hits").rglob("overwrite-*"))) == 1
    with pytest.raises(dscan.InputError, match="a different job"):
        dscan.ld("store", "out/hits", window_kb=5)
    assert dscan.ld("store", "out/hits", window_kb=2).info()["options"]["window_kb"] == 2


@pytest.mark.parametrize("how", ["delete", "empty", "flip"])
def test_a_job_file_repairs_any_one_file_of_its_record(how):
    submit(FIRST, 2)
    expected, rows = outputs(), dscan.prune("in.bed", window_kb=2).to_pandas()
    shutil.copytree("out", "whole")
    files = [path for path in Path("out").glob(".dscan-*/**/*") if path.is_file()]
    assert "rows.arrow" in {file.name for file in files}
    for file in files:
        shutil.rmtree("out")
        shutil.copytree("whole", "out")
        content = damage(np.random.default_rng(0), how, file.read_bytes(), [])
        if content is None:
            file.unlink()
        else:
            file.write_bytes(content)
        for _ in range(2):
            assert dscan.submit("out/job.toml")[0].to_pandas().equals(rows), file
        assert outputs() == expected
