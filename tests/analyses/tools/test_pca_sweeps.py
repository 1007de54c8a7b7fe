"""The sweeps of `pca` and --pcs: on any workers, after an interruption, and in a dry run."""

import re
import signal
import stat
import subprocess
import sys

import numpy as np
import pytest

import dscan
from dscan import InputError
from dscan.analyses.pca.sweeps import Sweeps
from dscan.engine.single_blocks import BlockReader
from dscan.jobs import Context
from tests.helpers import snapshot

SWEEPS = "dscan.analyses.pca.sweeps"
# This makes blocks of 16 variants.
SMALL_BLOCK_CALLS = 16 * 1024


def simulate(path, seed):
    return dscan.simulate(
        path, quantitative=True, samples=90, variants=300, populations=3, seed=seed
    )


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("pca") / "in.zarr", seed=1)


@pytest.fixture(autouse=True)
def small_blocks_and_eager_saves(monkeypatch):
    monkeypatch.setattr(f"{SWEEPS}.BLOCK_CALLS", SMALL_BLOCK_CALLS)
    monkeypatch.setattr("dscan.engine.bands.BLOCK_SIZE", 16)
    monkeypatch.setattr("dscan.machine.seams.task_tiles", 1)
    monkeypatch.setattr("dscan.machine.seams.commit_seconds", 0)


@pytest.fixture
def iterative(monkeypatch):
    monkeypatch.setattr(f"{SWEEPS}.MOST_SAMPLES_FOR_GRAM", 0)
    monkeypatch.setattr("dscan.stats.components.MOST_PRODUCTS", 6)


@pytest.fixture(params=["whole", "iterative"])
def either_method(request):
    if request.param == "iterative":
        request.getfixturevalue("iterative")


class Watcher:
    """Counts the variants that a run sweeps, and interrupts it once they reach `stop_at`."""

    def __init__(self, stop_at=np.inf):
        self.swept = 0
        self.pruned = 0
        self._stop_at = stop_at
        self._last = None

    def __call__(self, progress):
        last = self._last
        self._last = progress
        if not last or last.stage != progress.stage:
            return
        gain = max(0, progress.done - last.done)
        if progress.stage == "prune":
            self.pruned += gain
        if progress.stage == "pca":
            self.swept += gain
            if self.swept >= self._stop_at:
                raise KeyboardInterrupt


def pca(store, output=None, **options):
    return dscan.pca(store, output, pcs=2, **options).to_arrow()


def scan(store, output, **options):
    return dscan.epistasis(store, output, pcs=2, top=5, **options).to_arrow()["statistic"]


def run_whole_and_interrupted(function, store, folder, share):
    """Return a whole run's rows and swept variants, and those swept up to an interruption."""
    whole = Watcher()
    expected = function(store, folder / "whole", progress=whole)
    first = Watcher(stop_at=share * whole.swept)
    with pytest.raises(KeyboardInterrupt):
        function(store, folder / "out", progress=first, threads=1)
    return expected, whole.swept, first.swept


def checkpoints(folder):
    return sorted(folder.rglob("checkpoint-*"))


def test_threads_and_task_sizes_change_no_bit(store, either_method, monkeypatch):
    expected = pca(store, threads=1)
    monkeypatch.setattr("dscan.machine.seams.task_tiles", None)
    assert pca(store, threads=3).equals(expected)


def test_worker_processes_give_the_bits_of_threads(store, iterative):
    assert pca(store, threads=2, workers=2).equals(pca(store, threads=1))


@pytest.mark.parametrize("function", [pca, scan])
def test_an_interrupted_run_repeats_nothing_and_leaves_nothing(
    store, tmp_path, either_method, function
):
    expected, total, before = run_whole_and_interrupted(function, store, tmp_path, 0.75)
    saved = checkpoints(tmp_path)
    # Those of the pruning, the solver and the sweep.
    assert 1 <= len(saved) <= 3
    assert {stat.S_IMODE(path.parent.stat().st_mode) for path in saved} == {0o700}
    rest = Watcher()
    assert function(store, tmp_path / "out", progress=rest).equals(expected)
    assert (rest.pruned, before + rest.swept) == (0, total)
    assert not checkpoints(tmp_path)


def test_finished_components_are_kept_until_the_job_is_complete(store, tmp_path, monkeypatch):
    def interrupt(progress):
        if progress.stage == "correlate":
            raise KeyboardInterrupt

    expected = dscan.ld_matrix(store, pcs=2).r
    with pytest.raises(KeyboardInterrupt):
        dscan.ld_matrix(store, tmp_path / "ld.npy", pcs=2, progress=interrupt)
    monkeypatch.delattr(Sweeps, "solve")
    np.testing.assert_array_equal(dscan.ld_matrix(store, tmp_path / "ld.npy", pcs=2).r, expected)
    assert not checkpoints(tmp_path)


@pytest.mark.parametrize("function", [dscan.ld_score, dscan.epistasis])
def test_a_dry_run_and_a_refusal_keep_what_an_earlier_run_has_saved(store, tmp_path, function):
    output = tmp_path / "out"
    options = {"window_kb": 10} if function is dscan.ld_score else {}
    with pytest.raises(KeyboardInterrupt):
        function(store, output, pcs=2, progress=Watcher(stop_at=100), threads=1, **options)
    saved = checkpoints(tmp_path)
    assert saved
    function(store, output, pcs=2, dry_run=True, **options)
    with pytest.raises(InputError, match="fewer"):
        function(store, output, pcs=95, **options)
    assert set(saved) <= set(checkpoints(tmp_path))


def test_a_refusal_after_the_sweeps_leaves_no_components(store, tmp_path):
    watcher = Watcher()
    with pytest.raises(InputError, match="No pair is left"):
        dscan.epistasis(store, tmp_path / "out", pcs=2, min_distance_kb=1e6, progress=watcher)
    assert watcher.swept
    assert not list(tmp_path.iterdir())


KILLED = f"""
import os, signal, sys
import dscan, dscan.analyses.pca.sweeps as sweeps
from dscan.machine import seams
sweeps.BLOCK_CALLS = {SMALL_BLOCK_CALLS}
sweeps.MOST_SAMPLES_FOR_GRAM = 0
seams.commit_seconds = 0
steps = []
def kill_in_fourth_sweep(progress):
    if progress.stage == "pca":
        steps.append(progress.done)
        if sum(later < earlier for earlier, later in zip(steps, steps[1:])) == 3:
            os.kill(os.getpid(), signal.SIGKILL)
dscan.pca(sys.argv[1], sys.argv[2], pcs=2, progress=kill_in_fourth_sweep)
"""


def test_a_killed_run_does_only_its_remaining_sweeps(store, tmp_path, iterative):
    killed = subprocess.run([sys.executable, "-c", KILLED, store, tmp_path / "out"], check=False)
    assert killed.returncode == -signal.SIGKILL
    whole = Watcher()
    rest = Watcher()
    assert pca(store, tmp_path / "out", progress=rest).equals(pca(store, progress=whole))
    assert rest.swept == whole.swept // 2


@pytest.mark.parametrize("damage", ["cut", "flip"])
def test_damaged_checkpoints_are_done_again(store, tmp_path, iterative, damage):
    expected, total, _ = run_whole_and_interrupted(scan, store, tmp_path, 0.6)
    for path in checkpoints(tmp_path):
        content = bytearray(path.read_bytes())
        middle = len(content) // 2
        content[middle] ^= 1
        path.write_bytes(content[:middle] if damage == "cut" else content)
    rest = Watcher()
    assert scan(store, tmp_path / "out", progress=rest).equals(expected)
    assert rest.swept == total


@pytest.mark.parametrize("change", ["genotypes", "samples", "filter"])
def test_changed_inputs_use_no_checkpoint(store, tmp_path, iterative, change):
    run_whole_and_interrupted(pca, store, tmp_path, 0.6)
    options = {"maf": 0.2} if change == "filter" else {}
    if change == "genotypes":
        store = simulate(tmp_path / "other.zarr", seed=2)
    if change == "samples":
        names = pca(store)["IID"].to_pylist()
        (tmp_path / "keep.txt").write_text("\n".join(names[1:]))
        options = {"samples": tmp_path / "keep.txt"}
    fresh = Watcher()
    rest = Watcher()
    expected = pca(store, progress=fresh, **options)
    assert pca(store, tmp_path / "out", progress=rest, **options).equals(expected)
    assert rest.swept == fresh.swept


@pytest.mark.parametrize(
    ("function", "options"),
    [(dscan.pca, {}), (dscan.pca, {"max_r2": 1}), (dscan.epistasis, {}), (dscan.ld_matrix, {})],
)
def test_a_dry_run_adds_the_sweeps_and_neither_solves_nor_saves(
    store, tmp_path, either_method, monkeypatch, function, options
):
    monkeypatch.delattr(Sweeps, "solve")
    for timer in ("_time_whole_solution", "_time_solver_step"):
        monkeypatch.setattr(f"dscan.analyses.pca.projection.{timer}", lambda *_: 1000.0)
    projection = function(store, tmp_path / "out.npy", pcs=2, dry_run=True, **options)
    assert re.search(r"Components +(1 sweep|up to 43 sweeps) over about \d+", str(projection))
    assert projection.seconds > 1000
    assert projection.memory > 0
    assert not snapshot(tmp_path)


def test_a_dry_run_leaves_out_the_finished_sweeps(store, tmp_path, iterative):
    run_whole_and_interrupted(pca, store, tmp_path, 0.6)
    before = snapshot(tmp_path)
    assert "up to 40 sweeps" in str(dscan.pca(store, tmp_path / "out", pcs=2, dry_run=True))
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("options", [{}, {"max_r2": 1}])
def test_too_little_memory_is_refused_before_pruning_and_the_named_amount_serves(store, options):
    seen = []
    with pytest.raises(InputError, match=r"Give --memory \d+MB") as refusal:
        pca(store, memory="330MB", progress=seen.append, **options)
    assert {progress.stage for progress in seen} == {"count"}
    named = re.search(r"--memory (\d+MB)", str(refusal.value))[1]
    assert pca(store, memory=named, **options).equals(pca(store, **options))


def test_the_sums_on_their_way_fit_in_memory(store, either_method, monkeypatch):
    compute = Context.compute
    passes = []

    def note_pass(context, pass_, *more, **keywords):
        passes.append(pass_)
        return compute(context, pass_, *more, **keywords)

    monkeypatch.setattr(Context, "compute", note_pass)
    pca(store, memory="500MB")
    sweep = passes[-1]
    on_their_way = sweep.most_tiles_out * sweep.fold.state_bytes
    assert 0 < on_their_way < 500e6 - sweep.source.needs(sweep.fold).base


def test_genotypes_are_read_once_for_all_sweeps(store, iterative, monkeypatch):
    read = BlockReader._read
    rows_read = []
    monkeypatch.setattr(
        BlockReader, "_read", lambda self, rows: rows_read.extend(rows) or read(self, rows)
    )
    pca(store, threads=1)
    assert len(rows_read) == len(set(rows_read)) > 0


@pytest.fixture
def long_sweeps(monkeypatch):
    monkeypatch.setattr("dscan.engine.gram.SECONDS_WORTH_A_CARD", 0)


def test_long_sweeps_run_on_an_emulated_card(store, either_method, long_sweeps, card):
    expected = pca(store, max_r2=1, gpus="none")
    cupy, log = card()
    on_card = pca(store, max_r2=1, threads=2)
    assert log.read_text().count("product") > 10
    assert cupy.usage.foreign == 0
    for name in ("PC1", "PC2"):
        np.testing.assert_allclose(on_card[name], expected[name], atol=1e-6)


def test_long_sweeps_start_a_card_for_an_analysis_that_has_no_other_use(store, long_sweeps, card):
    _, log = card()
    dscan.ld_matrix(store, pcs=2, threads=2)
    assert log.read_text().count("product") > 10


def test_short_sweeps_leave_the_card_alone(store, card):
    _, log = card()
    pca(store, max_r2=1, threads=2)
    assert "context" not in log.read_text()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"cublas": "missing"}, "libcublas"),
        ({"cublas": "wrong"}, "wrong product"),
        ({"memory": 10**5}, "0 MB free"),
    ],
)
def test_an_unusable_card_is_a_warning_unless_it_was_named(
    store, long_sweeps, card, caplog, settings, cause
):
    expected = pca(store, max_r2=1, gpus="none")
    card(**settings)
    assert pca(store, max_r2=1, threads=2).equals(expected)
    assert re.search(f"NOT USED.*{cause}", caplog.text)
    with pytest.raises(dscan.DscanError, match=f"{cause}.*--gpus none"):
        pca(store, max_r2=1, threads=2, gpus="0")
