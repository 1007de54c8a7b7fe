"""What a job would take, from a sample of its tiles on the real workers."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from dscan.cluster.slurm import Slurm
from dscan.cluster.work import Runner, TaskResult
from dscan.engine import Hits, Pass, Task
from dscan.jobs.identity import chief_passes
from dscan.jobs.job import Job
from dscan.machine.resources import Resources
from dscan.messages.display import Facts, Summarised, counted, duration, size
from dscan.results.summary import describe_devices
from dscan.tiles import Ranges, Rectangle, Tile
from dscan.tiles.subsets import sample, strata

# Of each stratum: a few at first, and then as many as take about so long.
_FEWEST_TILES, _MOST_TILES, _SAMPLING_SECONDS = 3, 32, 8.0
# A tile that takes less is timed together with others, if its kernel takes many at once.
_SHORT_SECONDS = 0.01


@dataclass(frozen=True, kw_only=True, repr=False)
class Projection(Summarised):
    """What `dry_run=True` returns. All but `pairs_tested` is about the pairs still to do."""

    path: str
    pairs_tested: int = 0
    pairs_left: int = 0
    hits: int = 0
    bytes: int = 0
    """Of those hits as Parquet, or of a matrix."""
    seconds: float = 0.0
    """Of all passes, without importing or counting variants."""
    memory: int = 0
    """The most that any worker would use, in bytes."""
    _rows: Facts = field(default=(), compare=False)

    @classmethod
    def of_waiting(cls, job: Job) -> "Projection":
        rows = [("Waiting", "it reads what an earlier job has yet to write")]
        return cls(path=str(job.request.output), _rows=rows)

    def facts(self) -> tuple[str, Facts]:
        return f"dscan dry run for {self.path}", self._rows

    def __repr__(self) -> str:
        time = duration(self.seconds)
        return f"<dscan.Projection {self.path}: {self.pairs_left:,} pairs, {time}>"


class _Reading(NamedTuple):
    """Of one tile. Its times are in units of its worker's time on the trial tile."""

    pairs: float
    hits: float
    bytes: float
    scanning: float
    loading: float


class _Estimate(NamedTuple):
    """For one pair of a pass."""

    seconds: float
    hits: float
    bytes: float
    memory: int
    workers: str
    sample: str


class _Sampling:
    """The work of timing single tiles of a pass."""

    floor = 0.0

    def __init__(self, of: Pass, trial: Tile) -> None:
        self._pass, self._trial, self._unit = of, trial, 1.0

    def open(self, resources: Resources) -> "_Sampling":
        offer = self._pass.open(resources).offer
        self._unit = min(self._read(self._trial, lambda: None).scanning for _ in range(2))
        threads = offer.threads if self._pass.source.budget.side_by_side else 1
        self.offer = replace(offer, trial_seconds=self._unit, threads=threads, speed=0.0)
        return self

    def run(self, tiles: Rectangle, floor: float, checkpoint: Callable[[], None]) -> TaskResult:
        return TaskResult(0, {tile: self._read(tile, checkpoint) for tile in tiles})

    def close(self) -> None:
        self._pass.close()

    def _read(self, tile: Tile, checkpoint: Callable[[], None]) -> _Reading:
        source, fold = self._pass.source, self._pass.fold
        loading, started = source.loading_seconds(tile), time.perf_counter()
        hits, written = fold.sample(task := Task[Any](self._pass, [tile], checkpoint))
        seconds = time.perf_counter() - started
        if (copies := source.budget.tiles_at_once) > 1 and seconds < _SHORT_SECONDS:
            started, floor = time.perf_counter(), fold.floor.value
            fold.sample(Task(self._pass, [tile] * copies, checkpoint))
            # Copies of one hit are no ground for a floor.
            fold.floor.value = floor
            seconds = (time.perf_counter() - started) / copies
        return _Reading(task.done, hits, written, seconds / self._unit, loading / self._unit)


def project(job: Job) -> Projection:
    path, state, session = str(job.request.output or "memory"), job.state, job.session
    if job.earlier and state.complete:
        rows = [("Pairs", f"all {job.earlier.pairs_tested:,} are done; the result is complete")]
        return Projection(path=path, pairs_tested=job.earlier.pairs_tested, _rows=rows)
    done = {
        one: state.progress(None if isinstance(one.fold, Hits) else job.name_of(one))
        for one in job.passes
    }
    left = {one: one.source.total - done[one][1] for one in job.passes}
    seconds, estimates = 0.0, dict[str, _Estimate]()
    # One pass of each stage is sampled, and a rehearsal is timed as what it rehearses.
    for one in sorted(filter(left.get, job.passes), key=left.__getitem__, reverse=True):
        timed = job.passes[-1] if one.source.rehearses else one
        if timed.stage not in estimates:
            tiles = sum(own.source.copies * len(own.source.grid) for own in job.passes)
            where = session.runner(), session.setup.slurm
            estimates[timed.stage] = _estimate(*where, timed, done[timed][0], tiles)
        seconds += left[one] * estimates[timed.stage].seconds
    chief = chief_passes(job.passes)
    tested, pairs_left = sum(one.source.total for one in chief), sum(left[one] for one in chief)
    rows = job.analysis.describe(job.manifest, state)
    rows.append(("Pairs", f"{tested:,}" + f"; {pairs_left:,} left" * (pairs_left < tested)))
    found = Projection(path=path, pairs_tested=tested, pairs_left=pairs_left, _rows=rows)
    if not estimates:
        return found
    first = estimates.get(chief[0].stage) or next(iter(estimates.values()))
    hits, memory = first.hits * pairs_left, max(one.memory for one in estimates.values())
    hits = min(job.manifest.top or hits, pairs_left) if isinstance(chief[0].fold, Hits) else 0
    written = round(hits * first.bytes / first.hits) if first.hits else job.analysis.output_bytes
    rows.append(("Time", f"about {duration(seconds)} on {first.workers}"))
    rows.append(("Memory", f"up to {size(memory)} for a worker"))
    if isinstance(chief[0].fold, Hits):
        output = f"about {counted(round(hits), 'hit')}, {size(written)}"
        rows.append(
            ("Output", output if hits else "no hit in the sample, so there are few or none")
        )
    rows.append(("Sample", first.sample))
    return replace(found, hits=round(hits), bytes=written, seconds=seconds, memory=memory)


def _estimate(
    cluster: Runner, slurm: Slurm | None, of: Pass, done: Ranges, job_tiles: int
) -> _Estimate:
    rng, groups = np.random.default_rng(0), strata(tiles := of.source.grid.without(done))
    samples = [sample(group, _FEWEST_TILES, rng) for group in groups]
    sampling = _Sampling(of, trial=next(iter(samples[-1])))
    offers = cluster.survey(sampling)
    readings, seconds = _read_all(cluster, sampling, samples)
    speed = sum(offer.threads / offer.trial_seconds for offer in offers)
    threads = sum(offer.threads for offer in offers)
    affordable = _FEWEST_TILES * _SAMPLING_SECONDS * threads / seconds
    if affordable >= 2 * _FEWEST_TILES and len(readings) < len(tiles):
        samples = [sample(group, min(_MOST_TILES, int(affordable)), rng) for group in groups]
        readings, _ = _read_all(cluster, sampling, samples)
    each = [np.mean([readings[tile] for tile in chosen], axis=0) for chosen in samples]
    total = _Reading(*np.dot([len(group) for group in groups], each).tolist())
    where = describe_devices([(offer.device, offer.threads) for offer in offers])
    if slurm:
        cores = sum(pool.jobs * (pool.cores or 0) for pool in slurm.pools)
        speed, threads = speed * cores / threads, cores
        where = f"{counted(cores, 'core')} like this machine's, once every job runs"
        where += "; GPUs are not counted" * any(pool.gpus for pool in slurm.pools)
    loads = (len(tiles) / min(offer.height for offer in offers) + tiles.height) / len(tiles)
    # Tiles at the edges hold fewer pairs, and a sample has too many or too few of them.
    pairs = max(total.pairs, 1)
    seconds = (total.scanning + total.loading * min(loads, 2.0)) / speed / pairs
    return _Estimate(
        seconds / min(1.0, (job_tiles - len(done)) / threads),
        total.hits / pairs,
        total.bytes / pairs,
        max(offer.memory for offer in offers),
        where,
        f"{len(readings):,} of {counted(len(tiles), 'tile')}",
    )


def _read_all(
    cluster: Runner, sampling: _Sampling, samples: list[Rectangle]
) -> tuple[dict[Tile, _Reading], float]:
    """The readings, and the seconds that they took over all threads."""
    with closing(cluster.run(sampling, Rectangle.join(samples))) as steps:
        tasks = [task for finished in steps for task in finished]
    readings = {tile: reading for task in tasks for tile, reading in task.result.state.items()}
    return readings, sum(task.seconds for task in tasks)
