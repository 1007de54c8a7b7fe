"""Keeps Slurm jobs submitted, through dask-jobqueue."""

import asyncio
import logging
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import psutil

from dscan.messages.display import counted
from dscan.messages.errors import GPU_EXTRA, DscanError, InputError
from dscan.options.cluster import SlurmOptions, is_one_line

logger = logging.getLogger(__name__)

POLL_SECONDS = 30.0
_MOST_ROUNDS_WITHOUT_WORKERS = 3
_COMMAND_SECONDS = 60


@cache
def _job_class() -> Any:
    """Import dask-jobqueue's class of Slurm jobs, and keep this process's handler of Ctrl-C."""
    # Importing dask-jobqueue makes Ctrl-C exit at once, and with status 0.
    handler = signal.getsignal(signal.SIGINT)
    try:
        from dask_jobqueue.slurm import SLURMJob
    except ValueError as error:
        raise InputError(
            "dask-jobqueue can be imported only on the main thread. Import it there first."
        ) from error
    if signal.getsignal(signal.SIGINT) is not handler:
        signal.signal(signal.SIGINT, handler)
    return SLURMJob


@dataclass(frozen=True)
class Slurm:
    """The jobs that a job file asks for."""

    pools: tuple[SlurmOptions, ...]
    interface: str
    folder: Path
    """For the jobs' logs and key, on a file system that the nodes share."""

    def __post_init__(self) -> None:
        """Refuse paths that cannot be written into a job's script."""
        # A line break would end an #SBATCH line, and Slurm drops backslashes from a log's path.
        if not is_one_line(str(self.folder)) or "\\" in str(self.folder):
            raise InputError(
                f"Slurm cannot be given the path {str(self.folder)!r}, which has a backslash, a "
                "control character or a byte that is not text. Rename the job file or its folder."
            )
        if not is_one_line(sys.executable):
            raise InputError(
                f"Slurm cannot be given this Python, {sys.executable!r}, whose path has a control "
                "character or a byte that is not text. Install dscan in another folder."
            )

    def check(self, submitting: bool) -> None:
        """Raise if this machine lacks a package, the interface or, if `submitting`, a command."""
        if not find_spec("dask_jobqueue"):
            raise InputError(
                "Slurm needs dscan's slurm extra. In a clone of dscan, run: pip install '.[slurm]'"
            )
        if any(pool.gpus for pool in self.pools) and submitting and not find_spec("dask_cuda"):
            raise InputError(f"Jobs with GPUs need dask-cuda and CuPy. {GPU_EXTRA}")
        _job_class()
        if self.interface not in psutil.net_if_addrs():
            raise InputError(
                f"This machine has no network interface {self.interface}. Choose the one that the "
                f"nodes can reach, of: {', '.join(psutil.net_if_addrs())}."
            )
        if submitting and not all(map(shutil.which, ("sbatch", "squeue", "scancel"))):
            raise InputError(
                "sbatch, squeue or scancel is not on the PATH. Run this where you submit jobs."
            )

    def job(self, pool: SlurmOptions, scheduler: str, key_file: str) -> Any:
        """Return a dask-jobqueue job of the shape `pool`, which is not yet submitted."""
        # sbatch reads a directive much as a shell would, and then fills in what follows a %.
        log = str(self.folder).replace("%", "%%").replace('"', '\\"') + "/%j.log"
        arguments = ["--key-file", key_file, "--gpus", str(pool.gpus)]
        return _job_class()(
            shlex.quote(scheduler),
            name="dscan",
            job_name="dscan",
            cores=pool.cores,
            memory=pool.memory,
            processes=1,
            queue=pool.queue,
            account=pool.account,
            walltime=pool.walltime,
            interface=pool.interface or self.interface,
            python=f"exec {shlex.quote(sys.executable)} -P",
            worker_command="dscan.cluster.node",
            worker_extra_args=[shlex.quote(argument) for argument in arguments],
            job_script_prologue=list(pool.prologue),
            job_extra_directives=[f'--output="{log}"', *_with_gpus(pool.directives, pool.gpus)],
        )

    def scripts(self) -> list[str]:
        """Return the script of each shape of job, with placeholders for the address and key."""
        return [self.job(pool, "SCHEDULER", "KEY_FILE").job_script() for pool in self.pools]


def _with_gpus(directives: Sequence[str], gpus: int) -> list[str]:
    """Return the #SBATCH directives with a request for `gpus`, unless they have one."""
    lines = list(directives)
    if not gpus or any(re.search(r"(?<!\S)(--gpus(-per-\w+)?\b|-G)", line) for line in lines):
        return lines
    gres_options = [
        (offset, match)
        for offset, line in enumerate(lines)
        for match in re.finditer(r"(?<!\S)--gres[=\s]+[\"']?([^\s\"']+)", line)
    ]
    if not gres_options:
        return [f"--gres=gpu:{gpus}", *lines]
    # Of several --gres, only the last counts.
    offset, match = gres_options[-1]
    if not re.search(r"(^|,)(gres[:/])?gpu\b", match[1]):
        line = lines[offset]
        lines[offset] = f"{line[: match.end()]},gpu:{gpus}{line[match.end() :]}"
    return lines


class SlurmJobs:
    """The Slurm jobs of a run. One that ends, by preemption or at its walltime, is replaced."""

    def __init__(self, slurm: Slurm, scheduler: str, key_file: str) -> None:
        """Prepare jobs whose workers join `scheduler`. Submit none yet."""
        self._slurm = slurm
        self._scheduler = scheduler
        self._key_file = key_file
        self._wanted = [pool for pool in slurm.pools for _ in range(pool.jobs)]
        self._submitted: dict[str, SlurmOptions] = {}
        self._rounds_without_workers = 0
        self._reasons_shown: set[str] = set()
        self._polled_at = time.monotonic()
        # Slurm's commands can take many seconds, in which workers must still be fed.
        self._thread = ThreadPoolExecutor(1)
        self._round = self._thread.submit(lambda: None)
        self._closing = False

    def start(self) -> None:
        """Submit all jobs, and raise if Slurm refuses one."""
        self._round = self._thread.submit(self._submit_wanted)
        self._round.result()
        jobs = counted(len(self._submitted), "Slurm job")
        logger.info("Submitted %s, with logs in %s.", jobs, self._slurm.folder)

    def replace_ended(self, has_workers: bool) -> None:
        """Begin a round of replacing ended jobs, if one is due. Raise if no job ever works."""
        if has_workers:
            self._rounds_without_workers = 0
        elif self._rounds_without_workers >= _MOST_ROUNDS_WITHOUT_WORKERS:
            raise DscanError(
                "The Slurm jobs keep ending before any worker joins. Their logs, in "
                f"{self._slurm.folder}, should say why. The nodes must see that folder and this "
                f"Python, and reach {self._scheduler}."
            )
        if self._round.done() and time.monotonic() - self._polled_at >= POLL_SECONDS:
            self._round.result()
            self._polled_at = time.monotonic()
            self._round = self._thread.submit(self._poll_and_resubmit)

    def close(self) -> None:
        """Cancel all jobs that have been submitted."""
        self._closing = True
        self._thread.shutdown()
        if self._submitted and _run_slurm_command("scancel", *self._submitted) is None:
            logger.warning("scancel failed. Run: scancel %s", " ".join(self._submitted))

    def _submit_wanted(self) -> None:
        """Submit each job that is wanted and not in the queue."""
        while self._wanted and not self._closing:
            job = self._slurm.job(self._wanted[0], self._scheduler, self._key_file)
            starting: Coroutine[Any, Any, None] = job.start()
            try:
                asyncio.run(asyncio.wait_for(starting, _COMMAND_SECONDS))
            except (RuntimeError, ValueError, TimeoutError) as error:
                cause = str(error).rpartition("stderr:\n")[2].strip() or "no answer"
                raise DscanError(
                    f"Slurm did not take a job ({cause}). Check the job file's slurm tables; "
                    "--dry-run shows the scripts."
                ) from error
            self._submitted[job.job_id] = self._wanted.pop(0)

    def _poll_and_resubmit(self) -> None:
        """Read Slurm's queue, and submit a new job for each that has left it."""
        # %F is the ID that sbatch gave, also for each task of an array.
        queue = _run_slurm_command("squeue", "--noheader", "--me", "--all", "--format=%F %T %r")
        if queue is None:
            return
        split_lines = (line.split(None, 2) for line in queue.splitlines())
        rows = [row for row in split_lines if len(row) == 3]
        reasons = {why for job, state, why in rows if job in self._submitted and state == "PENDING"}
        reasons.discard("None")
        if reasons - self._reasons_shown:
            logger.info("Slurm jobs are pending, for the reason: %s.", ", ".join(sorted(reasons)))
            self._reasons_shown |= reasons
        ended = self._submitted.keys() - {job for job, *_ in rows}
        self._wanted += [self._submitted.pop(job) for job in ended]
        if self._wanted:
            self._rounds_without_workers += 1
        if ended:
            logger.info("Replacing Slurm jobs that have ended: %s.", ", ".join(sorted(ended)))
        try:
            self._submit_wanted()
        except DscanError as error:
            logger.warning("%s dscan will try again.", error)


def _run_slurm_command(*command: str) -> str | None:
    """Run one of Slurm's commands, and return its output, or None if it failed."""
    # These variables set filters and formats, and could hide a job that lives.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            command, env=env, capture_output=True, text=True, check=True, timeout=_COMMAND_SECONDS
        ).stdout
    return None
