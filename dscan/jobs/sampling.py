"""Estimating what a pass costs, by timing a sample of its tiles on the real workers."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dscan.cluster.slurm import Slurm
from dscan.cluster.work import Offer, Runner, TaskResult
from dscan.engine import Hits, Pass, Task
from dscan.engine.passes import OpenPass
from dscan.machine.resources import Resources
from dscan.messages.display import counted
from dscan.results.summary import describe_devices
from dscan.tiles import Ranges, Rectangle, Tile
from dscan.tiles.subsets import sample, strata

# Of each stratum, a few tiles are timed at first, and then as many as take about so long.
_FEWEST_TILES = 3
_MOST_TILES = 32
_SAMPLING_SECONDS = 8.0
# A tile that takes less is timed together with others, if its kernel takes many at once.
_SHORT_SECONDS = 0.01


class TileCost(NamedTuple):
    """What one tile took and gave. Times are in units of its worker's time on the trial tile."""

    pairs: float
    hits: float
    bytes: float
    scanning: float
    loading: float


class PassEstimate(NamedTuple):
    """What one pair of a pass takes and gives on average, and how that was found."""

    seconds: float
    hits: float
    bytes: float
    memory: int
    """The most that any worker would use."""
    workers: str
    sample: str


@dataclass(frozen=True)
class _TileSampling:
    """The work of timing single tiles of a pass."""

    pass_: Pass
    trial: Tile
    """Every worker times this tile, so that workers of different speeds can be compared."""
    floor = 0.0

    def open(self, resources: Resources) -> "_TileTimer":
        return _TileTimer(self.pass_.open(resources), self.trial)


class _TileTimer:
    """Times tiles on one worker."""

    def __init__(self, opened: OpenPass, trial: Tile) -> None:
        self._opened = opened
        self._unit = 1.0
        self._unit = min(self._time_tile(trial, lambda: None).scanning for _ in range(2))
        threads = opened.offer.threads if opened.reader.budget.side_by_side else 1
        self.offer = replace(opened.offer, trial_seconds=self._unit, threads=threads, speed=0.0)

    def run(self, tiles: Rectangle, floor: float, checkpoint: Callable[[], None]) -> TaskResult:
        """Return the cost of each of `tiles`."""
        return TaskResult(0, {tile: self._time_tile(tile, checkpoint) for tile in tiles})

    def close(self) -> None:
        self._opened.close()

    def _time_tile(self, tile: Tile, checkpoint: Callable[[], None]) -> TileCost:
        """Load and scan one tile, and return what each took."""
        reader = self._opened.reader
        loading = reader.preload(tile)
        started = time.perf_counter()
        task = Task(reader, [tile], checkpoint)
        hits, written = self._run_without_writing(task)
        seconds = time.perf_counter() - started
        copies = reader.budget.tiles_at_once
        if copies > 1 and seconds < _SHORT_SECONDS:
            floor = self._opened.fold.floor
            floor_before = floor.value
            started = time.perf_counter()
            self._run_without_writing(Task(reader, [tile] * copies, checkpoint))
            seconds = (time.perf_counter() - started) / copies
            # Copies of one hit are no ground for a floor.
            floor.value = floor_before
        return TileCost(task.done, hits, written, seconds / self._unit, loading / self._unit)

    def _run_without_writing(self, task: Task[Any]) -> tuple[int, int]:
        """Run a task, and return the rows and bytes that it would add to a hit table."""
        fold = self._opened.fold
        if isinstance(fold, Hits):
            return fold.measure_output(task)
        fold.run(task)
        return 0, 0


def estimate_pass(
    runner: Runner, slurm: Slurm | None, pass_: Pass, done: Ranges, job_tiles: int
) -> PassEstimate:
    """Time a stratified sample of the tiles that are not `done`, and scale it to all workers.

    A job with fewer tiles in all than there are threads cannot keep those busy.
    """
    random = np.random.default_rng(0)
    tiles = pass_.source.grid.without(done)
    groups = strata(tiles)
    samples = [sample(group, _FEWEST_TILES, random) for group in groups]
    sampling = _TileSampling(pass_, trial=next(iter(samples[-1])))
    offers = runner.survey(sampling)
    costs, seconds = _time_samples(runner, sampling, samples)
    affordable = _FEWEST_TILES * _SAMPLING_SECONDS * _count_threads(offers) / seconds
    if affordable >= 2 * _FEWEST_TILES and len(costs) < len(tiles):
        samples = [sample(group, min(_MOST_TILES, int(affordable)), random) for group in groups]
        costs, _ = _time_samples(runner, sampling, samples)
    means = [np.mean([costs[tile] for tile in chosen], axis=0) for chosen in samples]
    total = TileCost(*np.dot([len(group) for group in groups], means).tolist())
    speed, threads, workers = _describe_capacity(offers, slurm)
    # A worker loads each partner block once for its whole panel, and each reference block once.
    loads_per_tile = 1 / min(offer.height for offer in offers) + tiles.height / len(tiles)
    # Tiles at the edges hold fewer pairs, and a sample has too many or too few of them.
    pairs = max(total.pairs, 1)
    seconds = (total.scanning + total.loading * min(loads_per_tile, 2.0)) / speed / pairs
    return PassEstimate(
        seconds=seconds / min(1.0, (job_tiles - len(done)) / threads),
        hits=total.hits / pairs,
        bytes=total.bytes / pairs,
        memory=max(offer.memory for offer in offers),
        workers=workers,
        sample=f"{len(costs):,} of {counted(len(tiles), 'tile')}",
    )


def _count_threads(offers: list[Offer]) -> int:
    return sum(offer.threads for offer in offers)


def _describe_capacity(offers: list[Offer], slurm: Slurm | None) -> tuple[float, int, str]:
    """Return the trial tiles that all workers do in a second, their threads, and them in words."""
    speed = sum(offer.threads / offer.trial_seconds for offer in offers)
    threads = _count_threads(offers)
    if not slurm:
        return speed, threads, describe_devices([(offer.device, offer.threads) for offer in offers])
    cores = sum(pool.jobs * (pool.cores or 0) for pool in slurm.pools)
    words = f"{counted(cores, 'core')} like this machine's, once every job runs"
    if any(pool.gpus for pool in slurm.pools):
        words += "; GPUs are not counted"
    return speed * cores / threads, cores, words


def _time_samples(
    runner: Runner, sampling: _TileSampling, samples: list[Rectangle]
) -> tuple[dict[Tile, TileCost], float]:
    """Return the cost of each sampled tile, and the seconds that all took over all threads."""
    with closing(runner.run(sampling, Rectangle.join(samples))) as steps:
        tasks = [task for finished in steps for task in finished]
    costs = {tile: cost for task in tasks for tile, cost in task.result.state.items()}
    return costs, sum(task.seconds for task in tasks)
