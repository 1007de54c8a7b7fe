"""Runs `dask` and `dscan` commands in processes that are forked with their imports done.

Importing takes a new process seconds, which is most of the time of a test with a cluster.
"""

import multiprocessing
import os
import pkgutil
import signal
import subprocess
import sys

_ENTRY_POINTS = {
    "scheduler": "distributed.cli.dask_scheduler:main",
    "worker": "distributed.cli.dask_worker:main",
    "dscan": "tests.cluster.forks:run_dscan",
    "eager dscan": "tests.cluster.forks:run_dscan_eagerly",
}
_PRELOADED = [
    "distributed.cli.dask_scheduler",
    "distributed.cli.dask_worker",
    "dscan.analyses.ld.analysis",
    "dscan.api",
    "dscan.cli.commands",
    "dscan.cluster.dask_cluster",
    "dscan.jobs.driver",
    "zarr",
]


def heed_signals():
    """Stop ignoring SIGINT and SIGHUP, as a test run in the background or under nohup does."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def run_dscan():
    """Run the `dscan` command, which here says at once that it is waiting for workers."""
    from dscan import cli
    from dscan.cluster import roster

    roster.PATIENCE_SECONDS = 0.5
    cli.main()


def run_dscan_eagerly():
    """Run the `dscan` command so that it commits and publishes as often as it can."""
    from dscan.machine import seams
    from dscan.results import pass_logs

    seams.commit_seconds = 0
    pass_logs.PART_SECONDS = 0.05
    run_dscan()


def _become(program, arguments, log, folder, environment):
    """Give this process the output, folder and environment of a new one, and run `program`."""
    with open(log, "a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    heed_signals()
    sys.argv = [program, *arguments]
    pkgutil.resolve_name(_ENTRY_POINTS[program])()


class ForkedProcess:
    """A running command, with those methods of `subprocess.Popen` that tests use."""

    def __init__(self, program, arguments, log, folder, environment):
        """Start one of `_ENTRY_POINTS` in `folder`, with its output going to the file `log`."""
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_PRELOADED)
        settings = program, list(map(str, arguments)), log, folder, environment
        self._process = context.Process(target=_become, args=settings)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        """Return the exit status. Raise if the process is still running after `timeout`."""
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self._process.name, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)
