"""Balancing, in simulated time."""

import pytest

from dscan.cluster.pacing import Pace, PacedWorker, PendingTask, Stragglers
from dscan.cluster.work import Offer
from dscan.tiles import Grid
from tests.cluster.scripted import band
from tests.cluster.simulation import SimulatedWorkers


def triangle(blocks):
    return Grid([(0, block, block, blocks) for block in range(blocks)])


@pytest.mark.parametrize(
    "speeds", [[100] + [10] * 5, [200] + [1] * 5, [200] + [0.001] * 5, [10] * 16, [9, 10, 11] * 5]
)
def test_workers_finish_as_their_summed_speed_allows(speeds):
    grid = triangle(140)
    assert SimulatedWorkers(speeds).seconds_for(grid) <= 1.03 * len(grid) / sum(speeds)


def test_nothing_waits_for_the_fastest_worker_once_it_hangs():
    workers = SimulatedWorkers([100, 10, 10], first_hangs_at=10)
    assert workers.seconds_for(triangle(60)) < 10 + (1830 - 1000) / 20 + 60


@pytest.mark.parametrize(
    ("speed", "rows", "height", "most_out", "in_order"),
    [
        pytest.param(200, 100_000, 16, None, False, id="quick tiles in any order"),
        pytest.param(200, 100_000, 1, None, False, id="no blocks cached"),
        pytest.param(5, 5000, 64, None, False, id="slow tiles in any order"),
        pytest.param(200, 100_000, 16, 64 * 300, True, id="quick tiles in order"),
        pytest.param(2, 1000, 16, 64 * 3, True, id="three tiles each in order"),
    ],
)
def test_64_workers_stay_busy_on_a_narrow_band(speed, rows, height, most_out, in_order):
    grid = band(rows, 3)
    workers = SimulatedWorkers([speed] * 64, height, jitter=0.3, feeding_seconds=0.003)
    assert len(grid) / (64 * speed) / workers.seconds_for(grid, most_out, in_order) > 0.85


def test_unequal_workers_stay_busy_in_order():
    speeds = [100] * 2 + [10] * 10
    workers = SimulatedWorkers(speeds, jitter=0.3, feeding_seconds=0.003)
    assert 9000 / sum(speeds) / workers.seconds_for(band(3000, 3), 600, in_order=True) > 0.85


@pytest.mark.parametrize("in_order", [False, True])
def test_a_worker_that_hangs_delays_a_bounded_run_only_briefly(in_order):
    workers = SimulatedWorkers([10] * 4, first_hangs_at=5)
    assert workers.seconds_for(band(300, 3), 24, in_order) < 1.2 * 900 / 30


def test_tasks_with_many_hits_are_longer_up_to_a_limit():
    worker = PacedWorker("only", Offer(threads=1))
    for stretch, seconds in [(0, 1.5), (4, 6.0), (100, 15.0), (0, 1.5)]:
        worker.measure(1500, 1.5, stretch)
        assert Pace([worker], 10**9, 0).next_size(worker) == min(6000, 1000 * seconds)
        assert worker.task_seconds == seconds


@pytest.mark.parametrize(("count", "most_out"), [(1, 1), (1, 16), (3, 16), (40, 16), (3, 600)])
def test_a_bound_on_the_tiles_that_are_out_is_shared_among_all_threads(count, most_out):
    workers = [PacedWorker(str(n), Offer(threads=2)) for n in range(count)]
    for worker in workers:
        worker.measure(1500, 1.5)
    size = Pace(workers, 10**6, 0, most_out).next_size(workers[0])
    assert size >= 1
    assert most_out // size >= min(most_out, 2 * count)


def fast_and_slow():
    fast = PacedWorker("gpu", Offer(threads=2, speed=2500.0))
    return fast, PacedWorker("cpu", Offer(threads=8))


def test_an_offered_speed_sizes_the_first_task_and_a_measured_one_the_next():
    fast, slow = fast_and_slow()
    pace = Pace([fast, slow], 10**6, 0)
    assert (pace.next_size(fast), pace.next_size(slow)) == (250, 1)
    fast.measure(250, 25.0)
    assert Pace([fast, slow], 10**6, 0).next_size(fast) == 15


@pytest.mark.parametrize("is_measured", [False, True])
def test_a_slow_worker_takes_no_tile_where_a_fast_one_would_finish_first(is_measured):
    fast, slow = fast_and_slow()
    if is_measured:
        slow.measure(1, 1.0)
    assert [Pace([fast, slow], left, 0).next_size(slow) for left in (4950, 10**5)] == [0, 1]


def test_an_idle_fast_worker_at_once_repeats_the_last_tile_of_a_slow_one():
    fast, slow = fast_and_slow()
    slow.measure(1, 0.3)
    task = PendingTask(triangle(1).all(), 1)
    slow.start(task, 0)
    assert Stragglers([fast, slow], 0.1).take_for(fast) is task


def test_a_worker_of_unknown_speed_does_not_repeat_a_large_task():
    gpu = PacedWorker("gpu", Offer(threads=2, speed=7000.0))
    cpu = PacedWorker("cpu", Offer(threads=1))
    gpu.start(PendingTask(None, 700), 0.0)
    assert Stragglers([gpu, cpu], 10.0).take_for(cpu) is None
