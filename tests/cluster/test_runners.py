"""What both runners promise: each tile once, in order if asked, within the bound, and stopping."""

import gc
import math
import subprocess
import sys
import threading
import weakref
from contextlib import closing

import pytest
from distributed import get_worker

from dscan import DscanError
from dscan.cluster.transport import WorkerLost
from dscan.tiles import Ranges
from tests.cluster.scripted import (
    ScriptedWork,
    band,
    hang,
    numbers_of,
    on_dask,
    on_threads,
    once_at,
)
from tests.helpers import wait_until

WORKERS = 3
GRID = band(40, 3)


@pytest.fixture(scope="module", params=[on_threads, on_dask])
def runner(request):
    with request.param(WORKERS) as started:
        yield started


@pytest.fixture(autouse=True)
def short_tasks(monkeypatch):
    """Keep tasks small, and repeat no late one: a repeat could finish before a failure is heard."""
    monkeypatch.setattr("dscan.machine.seams.task_tiles", 5)
    monkeypatch.setattr("dscan.cluster.pacing.TASK_SECONDS", 0.1)
    monkeypatch.setattr("dscan.cluster.pacing._SLACK_SECONDS", math.inf)


@pytest.fixture
def quick_repeats(short_tasks, monkeypatch):
    """Let an idle worker repeat a late task without the usual grace."""
    monkeypatch.setattr("dscan.cluster.pacing._SLACK_SECONDS", 0.1)


def run_all(runner, work, tiles, most_out=None, in_order=False):
    """Return the tile numbers in the order of their yielding, and check the bound on the way."""
    yielded = []
    for finished in runner.run(work, tiles, most_out, in_order):
        assert most_out is None or len(set(work.begun)) - len(yielded) <= most_out
        for task in finished:
            assert task.result.state == numbers_of(task.tiles)
            assert not in_order or len(task.tiles.numbers.to_list()) == 1
            yielded += task.result.state
    return yielded


@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize("most_out", [None, 1, 30])
def test_each_wanted_tile_is_yielded_once(runner, most_out, in_order):
    tiles = band(12 if most_out == 1 else 40, 3).without(Ranges([[0, 2], [7, 8], [13, 30]]))
    yielded = run_all(runner, ScriptedWork(), tiles, most_out, in_order)
    assert (yielded if in_order else sorted(yielded)) == numbers_of(tiles)


@pytest.mark.parametrize("in_order", [False, True])
def test_a_run_without_tiles_yields_nothing(runner, in_order):
    assert run_all(runner, ScriptedWork(), GRID.without(Ranges([[0, 120]])), 5, in_order) == []


def test_a_finished_run_frees_its_work_without_a_garbage_collection():
    """Principal components make dozens of passes, each with large arrays."""
    gc.disable()
    try:
        with on_threads(2) as runner:
            work = ScriptedWork()
            run_all(runner, work, GRID.all())
            work.opened.clear()
            reference = weakref.ref(work)
            del work
            wait_until(lambda: reference() is None, seconds=10)
    finally:
        gc.enable()


def test_later_tasks_wait_for_an_earlier_one_that_ends_after_them(runner):
    work = ScriptedWork(once_at(0, lambda _: wait_until(lambda: 20 in work.begun)))
    assert run_all(runner, work, GRID.all(), in_order=True) == list(range(120))


@pytest.mark.usefixtures("quick_repeats")
@pytest.mark.parametrize(("in_order", "most_out"), [(True, 12), (True, 1), (False, 1)])
def test_an_idle_worker_repeats_the_oldest_task_if_that_hangs(runner, in_order, most_out):
    work = ScriptedWork(once_at(9, hang))
    yielded = run_all(runner, work, band(8, 3).all(), most_out, in_order)
    assert (yielded if in_order else sorted(yielded)) == list(range(24))
    assert work.begun.count(9) >= 2


def test_the_order_holds_when_the_oldest_tasks_worker_fails(runner, caplog):
    def fail(_):
        raise OSError("the mount has gone")

    work = ScriptedWork(once_at(30, fail))
    assert run_all(runner, work, GRID.all(), 12, in_order=True) == list(range(120))
    assert "the mount has gone" in caplog.text


def test_the_order_holds_when_the_oldest_tasks_worker_dies():
    def close_worker(_):
        worker = get_worker()
        worker.loop.add_callback(worker.close, executor_wait=False)
        wait_until(is_over.is_set)

    def pretend_to_die(_):
        raise WorkerLost

    for start_runner, die in ((on_threads, pretend_to_die), (on_dask, close_worker)):
        is_over = threading.Event()
        with start_runner(2) as runner:
            yielded = run_all(runner, ScriptedWork(once_at(30, die)), GRID.all(), 12, True)
            is_over.set()
        assert yielded == list(range(120))


def test_tiles_that_fail_twice_end_the_run(runner):
    def fail_at_tile_7(numbers, _):
        if 7 in numbers:
            raise DscanError("tile 7 is damaged")

    with pytest.raises(DscanError, match="tile 7 is damaged"):
        run_all(runner, ScriptedWork(fail_at_tile_7), GRID.all(), in_order=True)


def test_closing_a_run_stops_its_tasks_and_closes_the_work(runner):
    work = ScriptedWork(lambda _, checkpoint: hang(checkpoint))
    with closing(runner.run(work, GRID.all())) as steps:
        while len(work.begun) < WORKERS:
            assert next(steps) == []
    wait_until(lambda: all(opened.is_closed for opened in work.opened))
    assert len(work.opened) == len(work.begun) == WORKERS


def test_a_survey_has_each_workers_offer_and_runs_no_task(runner):
    work = ScriptedWork()
    assert [offer.threads for offer in runner.survey(work)] == [1] * WORKERS
    assert not work.begun
    wait_until(lambda: all(opened.is_closed for opened in work.opened))


def test_ctrl_c_leaves_no_thread_behind():
    work = ScriptedWork(lambda _, checkpoint: hang(checkpoint))
    before = set(threading.enumerate())

    def interrupt_when_all_hang():
        with on_threads(WORKERS) as runner, closing(runner.run(work, GRID.all())) as steps:
            while len(work.begun) < WORKERS:
                next(steps)
            steps.throw(KeyboardInterrupt)

    with pytest.raises(KeyboardInterrupt):
        interrupt_when_all_hang()
    assert set(threading.enumerate()) <= before
    assert all(opened.is_closed for opened in work.opened)


def test_threads_share_the_work_without_pickling_it(monkeypatch):
    monkeypatch.setattr(ScriptedWork, "__reduce__", None)
    with on_threads(2) as runner:
        assert sorted(run_all(runner, ScriptedWork(), GRID.all())) == list(range(120))


def test_starting_threads_imports_no_part_of_dask():
    code = """if True:
        import sys
        from dscan.cluster.connect import ClusterSetup
        from dscan.cluster.remote import resources
        from dscan.options import ClusterOptions
        setup = ClusterSetup(None, ClusterOptions(threads=2))
        with setup.opening() as runner:
            print(type(runner()).__name__, resources(setup.limits).threads > 0)
        print({"dask", "distributed"} & set(sys.modules))
    """
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed == "ThreadRunner True\nset()\n"
