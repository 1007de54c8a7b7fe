"""Running the jobs of one command on one cluster."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

from dask.system import CPU_COUNT

from dscan.cluster.connect import ClusterSetup
from dscan.jobs.analysis import Analysis
from dscan.jobs.dry_run import Projection, project
from dscan.jobs.file_job import FileJob
from dscan.jobs.inputs import protected_paths
from dscan.jobs.job import Job
from dscan.jobs.request import Request, Session
from dscan.kernels import CpuKernel
from dscan.machine.threads import slicing_on
from dscan.messages.errors import DscanError
from dscan.messages.meter import reporter
from dscan.messages.progress import Reporter
from dscan.native import native
from dscan.options import ClusterOptions, Options

logger = logging.getLogger(__name__)


def run_jobs(
    requests: Sequence[Request],
    setup: ClusterSetup,
    report: Reporter,
    dry_run: bool = False,
    job_file: Path | None = None,
) -> list[Any]:
    """Start, continue or leave alone each output. Gives each job's value, or its projection."""
    CpuKernel()  # A bad DSCAN_ISA is better found before anything is written.
    session, values = Session(setup, report, dry_run), dict[Job, Any]()
    session.protected = protected_paths(requests, session, job_file)
    jobs = [(Job if one.analysis.result_class else FileJob)(one, session) for one in requests]

    @cache
    def note_overwrite() -> None:
        """Let a run without --overwrite go on to replace what this one has not yet come to."""
        if not dry_run:
            _each(jobs, lambda job: job.note_overwrite())

    with ExitStack() as stack:
        stack.enter_context(slicing_on(setup.options.threads or CPU_COUNT))
        _each(jobs, lambda job: stack.enter_context(job.opened()))
        stack.enter_context(_on_interrupt(note_overwrite))
        is_idle = all(job.state.complete for job in jobs)
        uses_gpus = any(job.kind.has_gpu_pass(job.options) for job in jobs)
        session.runner = stack.enter_context(setup.opening(dry_run, is_idle, uses_gpus))
        for script in setup.slurm.scripts() if setup.slurm and dry_run else []:
            logger.info("The script of a Slurm job would be:\n%s", script)
        for _, together in groupby(sorted(jobs, key=_round), _round):
            ready = list(together)
            unwritten = {job.request for job in values if dry_run and not job.state.complete}
            for job in ready:
                if unwritten.intersection(job.request.needs):
                    values[job] = Projection.of_waiting(job)
            ready = [job for job in ready if job not in values]
            values |= zip(ready, _run_round(ready, session, note_overwrite), strict=True)
    return [values[job] for job in jobs]


@contextmanager
def _on_interrupt(action: Callable[[], None]) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        with suppress(DscanError):
            action()
        raise


@contextmanager
def scratch_job(session: Session | None = None) -> Iterator[Job]:
    """Give a job that keeps nothing, to import genotypes and compute passes with."""
    with ExitStack() as stack:
        if session is None:
            setup = ClusterSetup(None, ClusterOptions(gpus="none"))
            session = Session(setup, stack.enter_context(reporter(None)), dry_run=False)
            session.runner = stack.enter_context(setup.opening(may_be_idle=True))
        analysis: Any = Analysis
        job = FileJob(Request(analysis=analysis, paths=(), output=None, options=Options()), session)
        stack.enter_context(job.opened())
        yield job


def _run_round(jobs: list[Job], session: Session, before_saving: Callable[[], None]) -> list[Any]:
    """Takes all through each check in turn, so that bad input to any leaves all as they were."""
    _each(_in_order_of_reading(jobs), lambda job: job.choose())
    unfinished = [job for job in jobs if not job.state.complete]
    _each(unfinished, Job.plan)
    # Planning frees hundreds of bytes a variant, which the workers' threads cannot reuse.
    native.trim_heap()
    _each(unfinished, Job.check_workers)
    if session.dry_run:
        return _each(jobs, project)
    last_readers = {
        store: job for job in unfinished for store in job.inputs.given | job.inputs.imported
    }
    if any(job.request.label for job in unfinished):
        before_saving()
    _each(unfinished, lambda job: job.save({*last_readers}, is_queued=job is not unfinished[0]))
    session.stores.clear()

    def finish(job: Job) -> Any:
        value = job.finish()
        job.release_imports(but={s for s in job.inputs.imported if last_readers.get(s, job) != job})
        return value

    return _each(jobs, finish)


def _in_order_of_reading(jobs: list[Job]) -> list[Job]:
    """Sort jobs so that those of stores come first, since an import can take an hour.

    The first to read a genotype file holds its import for all. That is a result if there is one,
    and else the job that finishes last, so that no import lies beside a finished file.
    """
    has_files = dict(zip(jobs, _each(jobs, Job.has_files_to_import), strict=True))
    of_stores = [job for job in jobs if not has_files[job]]
    results = [job for job in jobs if has_files[job] and job.kind.result_class]
    others = [job for job in reversed(jobs) if has_files[job] and not job.kind.result_class]
    return [*of_stores, *results, *sorted(others, key=lambda job: job.state.complete)]


def _round(job: Job) -> int:
    return job.request.round


def _each(jobs: Sequence[Job], step: Callable[[Job], Any]) -> list[Any]:
    values = []
    for job in jobs:
        with job.labelled():
            values.append(step(job))
    return values
