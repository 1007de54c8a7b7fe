"""Several processes that write one thing at once, and what a killed one leaves.

DSCAN_TEST_TRIES sets how often four imports meet.
"""

import errno
import multiprocessing
import os
import signal
import threading
import time

import numpy as np
import pandas
import psutil
import pytest

import dscan
from dscan.fs import folder_at, lock
from tests.helpers import DSCAN, run, wait_until
from tests.studies import make_study

pytestmark = pytest.mark.faults

TRIES = int(os.environ.get("DSCAN_TEST_TRIES", "0"))


def _attempt(environment, barrier, function, arguments, options):
    os.environ.clear()
    os.environ.update(environment)
    barrier.wait()
    try:
        getattr(dscan, function)(*arguments, **options)
    except dscan.DscanError as error:
        os.write(1, f"{error}\n".encode())
        os._exit(2 if isinstance(error, dscan.InputError) else 1)
    os._exit(0)


def at_once(function, calls, **options):
    """The exit codes."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "dscan.api", "dscan.jobs.driver", "zarr"])
    barrier = context.Barrier(len(calls))
    processes = [
        context.Process(target=_attempt, args=(dict(os.environ), barrier, function, call, options))
        for call in calls
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join(120)
    return sorted(process.exitcode for process in processes)


@pytest.fixture
def beds(tmp_path):
    return [make_study(n, 300).write_bed(tmp_path / f"{n}.bed") for n in range(4)]


@pytest.fixture(params=["disk", "s3"])
def root(request, tmp_path):
    return request.getfixturevalue("bucket") if request.param == "s3" else str(tmp_path)


def test_four_imports_at_once_leave_a_sound_store(root, beds):
    for attempt in range(TRIES or (1 if root.startswith("s3") else 4)):
        store = f"{root}/{attempt}.zarr"
        assert at_once("import_genotypes", [(beds[0], store)] * 4) == [0] * 4
        assert dscan.verify(store) == []
        assert not [name for name in folder_at(store).list() if name.startswith(".")]


@pytest.mark.parametrize(("overwrite", "codes"), [(False, [0, 2, 2, 2]), (True, [0] * 4)])
def test_of_imports_of_different_files_one_stays_whole(root, beds, overwrite, codes):
    calls = [(bed, f"{root}/store") for bed in beds]
    assert at_once("import_genotypes", calls, overwrite=overwrite) == codes
    assert dscan.verify(f"{root}/store") == []


@pytest.mark.parametrize("overwrite", [False, True])
def test_scans_that_import_one_file_into_one_result_leave_it_whole(tmp_path, beds, overwrite):
    expected = dscan.ld(beds[0], tmp_path / "alone").to_arrow()
    for attempt in range(TRIES or 2):
        out = tmp_path / str(attempt)
        codes = at_once("ld", [(beds[0], out)] * 4, overwrite=overwrite, threads=1)
        assert (codes[0], codes[-1] < 2) == (0, True)
        assert dscan.verify(out) == []
        assert dscan.open_result(out).to_arrow().equals(expected)
        assert len(pandas.read_parquet(out)) == len(expected)


def test_a_matrix_lies_beside_its_own_variants(tmp_path, beds):
    out = tmp_path / "out" / "r.npy"
    assert at_once("ld_matrix", [(bed, out) for bed in beds], overwrite=True) == [0] * 4
    (table,) = out.parent.glob("*.tsv")
    whole = [dscan.ld_matrix(bed) for bed in beds]
    (own,) = (one for one in whole if np.array_equal(one.r, np.load(out)))
    assert pandas.read_csv(table, sep="\t").id.tolist() == own.variants.id.tolist()
    assert len(list(out.parent.iterdir())) == 2


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("ld-matrix", "r.npy"),
        ("ld-matrix", "r.zarr"),
        ("ld-decay", "decay.tsv"),
        ("export", "hits.tsv"),
    ],
)
def test_the_next_run_removes_what_a_killed_one_left(rig, long_study, tmp_path, command, name):
    source = long_study.bed.with_name("alone") if command == "export" else long_study.bed
    more = {"ld-matrix": ["--region", "1:1-1500"], "ld-decay": ["--window-kb", 0.01]}.get(
        command, []
    )
    words = [command, source, "-o", tmp_path / "out" / name, *more]
    process = rig.start(DSCAN, *words)
    work = "tmp*" if command == "export" else "*/job-*/log"
    wait_until(lambda: list(tmp_path.glob(f"out/.dscan-*/{work}")))
    process.kill()
    process.wait()
    assert list(tmp_path.glob("out/.*"))
    assert run(*words).returncode == 0
    assert not list(tmp_path.glob("out/.*"))


def test_a_holder_on_another_machine_is_waited_for_while_it_beats(root, monkeypatch):
    monkeypatch.setattr(lock, "SILENT_SECONDS", 1.0)
    monkeypatch.setattr(lock, "BEAT_SECONDS", 0.05)
    folder, beats = folder_at(root) / "place", []
    folder.make("")

    def beat():
        for number in range(30):
            folder.put(f".lock-{0:016x}-1-{0:016x}", b"%d" % number)
            beats.append(number)
            time.sleep(0.05)

    (thread := threading.Thread(target=beat)).start()
    wait_until(lambda: beats)
    with lock.locked(folder):
        assert len(beats) == 30
    thread.join()
    assert folder.list() == []


def test_a_suspended_holder_keeps_its_turn(rig, tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "SILENT_SECONDS", 0.0)
    holder = rig.start("sleep", 60)
    holder.send_signal(signal.SIGSTOP)
    with lock.temporary_name(folder := folder_at(tmp_path)) as own:
        folder.put(own.replace(f"-{os.getpid()}-", f"-{holder.pid}-"), b"0")
    wait_until(lambda: psutil.Process(holder.pid).status() == psutil.STATUS_STOPPED)
    threading.Timer(0.5, holder.kill).start()
    with lock.locked(folder):
        assert holder.poll() is not None


def test_a_link_that_nfs_reports_as_failed_is_no_rival(tmp_path, beds, monkeypatch):
    def link(source, target, real=os.link):
        real(source, target)
        raise FileExistsError(errno.EEXIST, "File exists")

    monkeypatch.setattr(os, "link", link)
    assert dscan.ld(beds[0], tmp_path / "out").complete


def test_a_file_system_without_hard_links_is_refused_before_any_work(tmp_path, beds, monkeypatch):
    def link(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", link)
    seen = []
    with pytest.raises(dscan.InputError, match="without hard links"):
        dscan.ld(beds[0], tmp_path / "out", progress=seen.append)
    assert (seen, (tmp_path / "out").exists()) == ([], False)
    assert dscan.verify(dscan.import_genotypes(beds[0], tmp_path / "store")) == []
