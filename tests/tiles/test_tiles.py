import tracemalloc

import numpy as np
import pytest

from dscan.tiles import Backlog, Grid, OrderedBacklog, Ranges
from dscan.tiles.subsets import partition, sample, strata


def test_ranges_merge_and_refuse_overlap():
    done = Ranges.union([Ranges([[5, 7], [0, 2]]), Ranges([[2, 3], [7, 9], [4, 4]])])
    assert (done.to_list(), len(done)) == ([[0, 3], [5, 9]], 7)
    with pytest.raises(ValueError, match="two ranges"):
        Ranges.union([done, Ranges([[8, 10]])])


@pytest.mark.parametrize("kind", [Backlog, OrderedBacklog])
@pytest.mark.parametrize("seed", range(40))
def test_every_tile_is_handed_out_once_whatever_workers_do(seed, kind):
    rng = np.random.default_rng(seed)
    rows = [
        (pair, block, *np.sort(rng.integers(0, 15, 2))) for pair in range(2) for block in range(9)
    ]
    tiles = [(pair, block, partner) for pair, block, *span in rows for partner in range(*span)]
    grid = Grid(rows)
    already = np.flatnonzero(rng.random(len(tiles)) < rng.choice([0, 0.3]))
    done = Ranges(np.column_stack([already, already + 1]))
    backlog = kind(grid.without(done))
    seen = [tiles[i] for i in already]
    while backlog.remaining:
        worker = str(rng.integers(4))
        size = int(rng.integers(1, 12))
        task = backlog.take(worker, size, height=int(worker) + 1)
        assert 1 <= len(task) <= size
        assert sorted(task) == sorted(
            tiles[i] for span in task.numbers.to_list() for i in range(*span)
        )
        assert [partner for *_, partner in task] == sorted(partner for *_, partner in task)
        if kind is OrderedBacklog:
            lowest = int(np.flatnonzero(~done.contains(np.arange(len(grid))))[0])
            assert task.numbers.to_list() == [[lowest, lowest + len(task)]]
            assert backlog.number_at(len(seen) - len(already)) == lowest
        if rng.random() < 0.1:
            backlog.release(worker)
            backlog.give_back(task)
        else:
            seen += task
            done = Ranges.union([done, task.numbers])
    assert sorted(seen) == tiles
    assert done.to_list() == [[0, len(grid)]]


def test_a_worker_reads_each_partner_once_for_its_whole_panel():
    backlog = Backlog(Grid([(0, block, block, 64) for block in range(64)]).without(Ranges()))
    partners = []
    while backlog.remaining:
        partners += [partner for _, _, partner in backlog.take("only", 5, height=16)]
    assert len(partners) == 64 * 65 // 2
    assert 1 + np.count_nonzero(np.diff(partners)) == 64 + 48 + 32 + 16


def test_a_task_takes_more_rows_than_are_cached_only_along_a_band():
    along_a_band = Grid([(0, block, block, block + 3) for block in range(100)])
    same_partners = Grid([(0, block, 200, 203) for block in range(100)])
    assert Backlog(along_a_band.all()).take("only", 60, height=4).height == 20
    assert Backlog(same_partners.all()).take("only", 60, height=4).height == 4


@pytest.mark.parametrize("kind", [Backlog, OrderedBacklog])
def test_cutting_a_task_makes_no_array_as_long_as_the_grid(kind):
    blocks = np.arange(300_000)
    backlog = kind(Grid(np.column_stack([0 * blocks, blocks, blocks, blocks + 3])).all())
    tracemalloc.start()
    try:
        for worker in range(64):
            assert len(backlog.take(str(worker), 90, height=16)) == 90
        _, most_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert most_bytes < len(blocks)


def test_a_grid_of_billions_of_tiles_is_never_listed():
    blocks = np.arange(100_000)
    grid = Grid(np.column_stack([0 * blocks, blocks, blocks, 0 * blocks + len(blocks)]))
    backlog = Backlog(grid.without(Ranges([[0, 100_001]])))
    assert backlog.remaining == len(grid) - 100_001 == 5_000_050_000 - 100_001
    assert list(backlog.take("only", 2, height=8)) == [(0, 1, 2), (0, 2, 2)]


@pytest.mark.parametrize("seed", range(20))
def test_partitions_and_strata_cover_each_tile_once(seed):
    rng = np.random.default_rng(seed)
    rows = [(0, block, *np.sort(rng.integers(0, 40, 2))) for block in range(30)]
    tiles = Grid(rows).all()
    most = int(rng.choice([1, 7, 64, 1000]))
    parts = partition(tiles, most)
    assert len(parts) == min(most, len(tiles))
    for groups in (parts, strata(tiles)):
        assert sorted(tile for group in groups for tile in group) == sorted(tiles)
    chosen = list(sample(tiles, most, rng))
    assert len(set(chosen)) == len(parts)
    assert set(chosen) <= set(tiles)


@pytest.mark.parametrize("rows_at_once", [1, 7, 1000])
def test_copies_of_a_grid_are_numbered_on_from_each_other(monkeypatch, rows_at_once):
    monkeypatch.setattr("dscan.tiles.grid.ROWS_AT_ONCE", rows_at_once)
    rows = [(0, 0, 0, 3), (0, 1, 1, 3), (1, 2, 0, 1)]
    tiles = [
        (pair, block + 3 * copy, partner + 3 * copy)
        for copy in range(5)
        for pair, block, *span in rows
        for partner in range(*span)
    ]
    left = list(Grid(rows).copies(5, 3, Ranges([[1, 2], [4, 19], [29, 30]])))
    assert Ranges.union(piece.numbers for piece in left).to_list() == [[0, 1], [2, 4], [19, 29]]
    for piece in left:
        numbers = [number for span in piece.numbers.to_list() for number in range(*span)]
        assert sorted(piece) == sorted(tiles[number] for number in numbers)
