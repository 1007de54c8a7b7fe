"""What a job would take, as `--dry-run` reports it."""

from dataclasses import dataclass, field, replace

from threadpoolctl import threadpool_limits

from dscan.engine import Hits, Pass
from dscan.jobs.context import SkippedWork
from dscan.jobs.identity import main_passes
from dscan.jobs.job import Job, PlannedJob
from dscan.jobs.request import Request
from dscan.jobs.sampling import PassEstimate, estimate_pass
from dscan.messages.display import Facts, Summarised, counted, duration, size
from dscan.results.log import State
from dscan.tiles import Ranges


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
    """Of all passes and any principal components, without importing or counting variants."""
    memory: int = 0
    """The most that any worker would use, in bytes."""
    _rows: Facts = field(default=(), compare=False)

    @classmethod
    def of_waiting(cls, request: Request) -> "Projection":
        """Return the projection of a job whose input an earlier job has yet to write."""
        rows = [("Waiting", "it reads what an earlier job has yet to write")]
        return cls(path=str(request.output), _rows=rows)

    def facts(self) -> tuple[str, Facts]:
        return f"dscan dry run for {self.path}", self._rows

    def __repr__(self) -> str:
        time = duration(self.seconds)
        return f"<dscan.Projection {self.path}: {self.pairs_left:,} pairs, {time}>"


def project(job: Job, planned: PlannedJob | None) -> Projection:
    """Project the time, memory and output of what is left of a job. A complete one has no plan."""
    path = str(job.request.output or "memory")
    if planned is None:
        assert job.attempt.earlier
        tested = job.attempt.earlier.manifest.pairs_tested
        rows = [("Pairs", f"all {tested:,} are done; the result is complete")]
        return Projection(path=path, pairs_tested=tested, _rows=rows)
    state = job.attempt.state
    main = main_passes(planned.plan.passes)
    tested = sum(pass_.source.total for pass_ in main)
    left = sum(_units_left(pass_, state) for pass_ in main)
    rows = job.attempt.analysis.describe(planned.manifest, state)
    if main:
        rows.append(("Pairs", f"{tested:,}; {left:,} left" if left < tested else f"{tested:,}"))
    projection = Projection(path=path, pairs_tested=tested, pairs_left=left, _rows=rows)
    seconds, estimates = _estimate_stages(job, planned)
    for work in job.attempt.analysis.context.skipped:
        skipped_seconds, estimate = _estimate_skipped(job, work)
        seconds += skipped_seconds
        estimates.setdefault(f"skipped {work.pass_.stage}", estimate)
        if work.label:
            rows.append((work.label, _describe_sweeps(work, skipped_seconds)))
    if not estimates:
        return projection
    of_main_pass = estimates.get(main[0].stage) if main else None
    estimate = of_main_pass or next(iter(estimates.values()))
    memory = max(stage.memory for stage in estimates.values())
    rows.append(("Time", f"about {duration(seconds)} on {estimate.workers}"))
    rows.append(("Memory", f"up to {size(memory)} for a worker"))
    hits = 0
    written = planned.plan.output_bytes
    if main and isinstance(main[0].fold, Hits):
        expected = min(planned.manifest.top or estimate.hits * left, left)
        hits = round(expected)
        written = round(expected * estimate.bytes / estimate.hits) if estimate.hits else 0
        output = f"about {counted(hits, 'hit')}, {size(written)}"
        nothing = "no hit in the sample, so there are few or none"
        rows.append(("Output", output if expected else nothing))
    rows.append(("Sample", estimate.sample))
    return replace(projection, hits=hits, bytes=written, seconds=seconds, memory=memory)


def _estimate_stages(job: Job, planned: PlannedJob) -> tuple[float, dict[str, PassEstimate]]:
    """Time the largest pass of each stage. Return the seconds left in all, and each estimate."""
    passes = planned.plan.passes
    state = job.attempt.state
    job_tiles = sum(pass_.tile_count for pass_ in passes)
    left = {pass_: _units_left(pass_, state) for pass_ in passes}
    seconds = 0.0
    estimates: dict[str, PassEstimate] = {}
    for pass_ in sorted(filter(left.get, passes), key=left.__getitem__, reverse=True):
        timed = passes[-1] if pass_.repeats_main_pass else pass_
        if timed.stage not in estimates:
            done, _ = _progress_of(timed, state)
            runner = job.session.runner()
            slurm = job.session.setup.slurm
            estimates[timed.stage] = estimate_pass(runner, slurm, timed, done, job_tiles)
        seconds += left[pass_] * estimates[timed.stage].seconds
    return seconds, estimates


def _estimate_skipped(job: Job, work: SkippedWork) -> tuple[float, PassEstimate]:
    """Time work that planning has skipped. Return its seconds in all, and its pass's estimate."""
    pass_ = work.pass_
    session = job.session
    timed = work.sample or pass_
    slurm = session.setup.slurm
    with threadpool_limits(1, "blas"):
        estimate = estimate_pass(session.runner(), slurm, timed, Ranges(), pass_.tile_count)
    if work.sample:
        estimate = estimate._replace(sample=counted(timed.source.total, "variant"))
    return work.repeats * pass_.source.total * estimate.seconds + work.serial_seconds, estimate


def _describe_sweeps(work: SkippedWork, seconds: float) -> str:
    """Say how many sweeps over how many variants the skipped work takes, and for how long."""
    sweeps = "1 sweep" if work.repeats == 1 else f"up to {work.repeats} sweeps"
    return f"{sweeps} over about {counted(work.pass_.source.total, 'variant')}, {duration(seconds)}"


def _progress_of(pass_: Pass, state: State) -> tuple[Ranges, int]:
    """Return the tiles and the pairs, or other units, of a pass that the log has."""
    return state.progress(None if isinstance(pass_.fold, Hits) else pass_.log_key)


def _units_left(pass_: Pass, state: State) -> int:
    """Return the pairs, or other units, of a pass that are still to do."""
    return pass_.source.total - _progress_of(pass_, state)[1]
