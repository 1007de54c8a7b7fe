"""Running the jobs of one command, on one set of workers."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

from dscan.cluster.connect import ClusterSetup
from dscan.jobs.dry_run import Projection, project
from dscan.jobs.job import Job, open_job
from dscan.jobs.request import Request, protected_paths
from dscan.jobs.session import Session
from dscan.kernels import CpuKernel
from dscan.machine.cores import core_count
from dscan.machine.threads import slicing_on
from dscan.messages.errors import DscanError
from dscan.messages.progress import Reporter
from dscan.native import native

logger = logging.getLogger(__name__)

T = TypeVar("T")


def run_jobs(
    requests: Sequence[Request],
    setup: ClusterSetup,
    report: Reporter,
    dry_run: bool = False,
    job_file: Path | None = None,
) -> list[Any]:
    """Start, continue or leave alone each output. Return each job's value, or its projection."""
    CpuKernel()  # A bad DSCAN_ISA is better found before anything is written.
    session = Session(setup, report, dry_run)
    session.protected = protected_paths(requests, session, job_file)
    with ExitStack() as stack:
        stack.enter_context(slicing_on(setup.options.threads or core_count()))
        jobs = [stack.enter_context(open_job(request, session)) for request in requests]

        @cache
        def allow_replacing_later() -> None:
            """Let a run without --overwrite go on to replace what this one has not yet come to."""
            if not dry_run:
                _for_each(jobs, Job.allow_replacing_later)

        stack.enter_context(_on_interrupt(allow_replacing_later))
        is_idle = all(job.is_complete for job in jobs)
        uses_gpus = any(request.analysis.has_gpu_pass(request.options) for request in requests)
        session.runner = stack.enter_context(setup.opening(dry_run, is_idle, uses_gpus))
        if setup.slurm and dry_run:
            for script in setup.slurm.scripts():
                logger.info("The script of a Slurm job would be:\n%s", script)
        values: dict[Job, Any] = {}
        # The requests whose outputs a dry run has not written, and later jobs cannot read.
        unwritten: set[Request] = set()
        for _, same_round in groupby(sorted(jobs, key=_round_of), _round_of):
            round_jobs = list(same_round)
            for job in round_jobs:
                if unwritten.intersection(job.request.needs):
                    values[job] = Projection.of_waiting(job.request)
            ready = [job for job in round_jobs if job not in values]
            values |= _run_round(ready, session, allow_replacing_later)
            if dry_run:
                unwritten.update(job.request for job in round_jobs if not job.is_complete)
    return [values[job] for job in jobs]


@contextmanager
def _on_interrupt(action: Callable[[], None]) -> Iterator[None]:
    """Call `action` if the user interrupts the block, and then let the interruption go on."""
    try:
        yield
    except KeyboardInterrupt:
        with suppress(DscanError):
            action()
        raise


def _run_round(
    jobs: list[Job], session: Session, before_saving: Callable[[], None]
) -> dict[Job, Any]:
    """Take all jobs through each step in turn, so that bad input to any leaves all as they were."""
    _for_each(_in_order_of_reading(jobs), Job.choose)
    unfinished = [job for job in jobs if not job.is_complete]
    plans = _for_each(unfinished, Job.plan)
    # Planning frees hundreds of bytes a variant, which the workers' threads cannot reuse.
    native.trim_heap()
    _for_each(unfinished, lambda job: job.check_workers(plans[job]))
    if session.dry_run:
        return _for_each(jobs, lambda job: project(job, plans.get(job)))
    last_reader = {
        store: job
        for job in unfinished
        for store in job.output.inputs.given | job.output.inputs.imported
    }
    stores_in_use = set(last_reader)
    if any(job.request.label for job in unfinished):
        before_saving()

    def save(job: Job) -> None:
        job.save(plans[job], stores_in_use, is_queued=job is not unfinished[0])

    def finish(job: Job) -> Any:
        """Run one job, and remove those of its imports that no later job reads."""
        value = job.finish(plans.pop(job, None))
        imported = job.output.inputs.imported
        still_read = {store for store in imported if last_reader.get(store, job) is not job}
        job.output.release_imports(job.attempt.workspace.names.id, still_read)
        return value

    _for_each(unfinished, save)
    session.stores.clear()
    return _for_each(jobs, finish)


def _in_order_of_reading(jobs: list[Job]) -> list[Job]:
    """Sort jobs so that those of stores come first, since an import can take an hour.

    The first to read a genotype file holds its import for all. That is a result if there is one,
    and else the job that finishes last, so that no import lies beside a finished file.
    """
    has_files = _for_each(jobs, lambda job: job.has_files_to_import)
    of_stores = [job for job in jobs if not has_files[job]]
    results = [job for job in jobs if has_files[job] and job.output.is_result]
    others = [job for job in reversed(jobs) if has_files[job] and not job.output.is_result]
    return [*of_stores, *results, *sorted(others, key=lambda job: job.is_complete)]


def _round_of(job: Job) -> int:
    return job.request.round


def _for_each(jobs: Iterable[Job], step: Callable[[Job], T]) -> dict[Job, T]:
    """Take each job through one step, with errors that name the job, and return the values."""
    values = {}
    for job in jobs:
        with job.explaining_errors():
            values[job] = step(job)
    return values
