"""The worker processes of one machine. As a program, this is what a Slurm job runs."""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from dask.utils import parse_bytes

from dscan.cluster.layout import THREADS_PER_GPU, share_threads
from dscan.cluster.network import Network, private_scratch
from dscan.machine.gpus import Gpu, find_gpus
from dscan.messages.errors import DscanError

# A worker that ends sooner than this has most likely never run. That is a false start.
_SETTLED_SECONDS = 30.0
_MOST_FALSE_STARTS = 5
_MOST_FALSE_STARTS_OF_OPTIONAL_GPU = 2
_DEFAULT_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # When a GPU's worker is killed, this would announce that it is tidying up.
    "PYTHONWARNINGS": "ignore:resource_tracker",
}


def _explain_exit(code: int) -> str:
    """Say what a worker's exit status tells of the cause, and what to do."""
    if code == -signal.SIGKILL:
        return (
            "It was killed, as happens when memory runs out. Lower --memory or --workers, and run "
            "the same command again."
        )
    ending = f"a signal ({signal.strsignal(-code)})" if code < 0 else f"status {code}"
    return f"It last ended with {ending}. See what it has printed, and run `dscan doctor`."


class _WorkerProcess:
    """A worker's subprocess. Multiprocessing would run a user's script again in each worker."""

    def __init__(self, settings: dict[str, Any], environment: dict[str, str]) -> None:
        """Start a worker with `settings`, and with `environment` added to this process's."""
        self._settings = settings
        self._environment = environment
        self._false_starts = 0
        self._start()

    def _start(self) -> None:
        """Start the subprocess, and send it its settings."""
        self._started = time.monotonic()
        self._process = subprocess.Popen(
            # With -P, a checkout in the working folder cannot shadow the installed package.
            [sys.executable, "-P", "-m", "dscan.cluster.worker"],
            stdin=subprocess.PIPE,
            bufsize=0,
            env=_DEFAULT_ENVIRONMENT | os.environ | self._environment,
            # Ctrl-C is for the parent, which has a result to save first.
            start_new_session=True,
        )
        assert self._process.stdin is not None
        # The settings hold the run's key, which other users could read on a command line.
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(self._settings).encode() + b"\n")

    @property
    def has_ended_normally(self) -> bool:
        """Tell whether the worker has exited with 0, as it does when its scheduler has gone."""
        return self._process.poll() == 0

    def restart_if_ended(self, most_false_starts: int = _MOST_FALSE_STARTS) -> None:
        """Start the worker again if it has ended. Raise if it keeps ending soon after a start."""
        code = self._process.poll()
        if code is None:
            return
        self.stop()
        settled = time.monotonic() - self._started > _SETTLED_SECONDS
        self._false_starts = 0 if settled else self._false_starts + 1
        if self._false_starts >= most_false_starts:
            raise DscanError(
                f"A worker process has ended {self._false_starts} times soon after its start. "
                + _explain_exit(code)
            )
        self._start()

    def stop(self) -> None:
        """Kill the subprocess, and wait for its end."""
        self._process.kill()
        self._process.communicate()


class Node:
    """The worker processes of one machine, which are restarted if they end."""

    def __init__(
        self,
        scheduler: str,
        network: Network,
        threads: list[int],
        gpus: list[Gpu],
        memory: int,
        warn_of_unused_gpu: Callable[[str], None] | None = None,
    ) -> None:
        """Start a worker for each of `threads` and `gpus`. They share `memory`, unless it is 0.

        With `warn_of_unused_gpu`, a GPU's worker that cannot start gives way to a CPU worker on
        its cores. Without, that is an error.
        """
        memory_each = memory // (len(threads) + len(gpus))
        self._shared_settings = {"scheduler": scheduler, "network": network, "memory": memory_each}
        self._warn_of_unused_gpu = warn_of_unused_gpu
        self._gpus = {self._start_gpu_worker(gpu): gpu for gpu in gpus}
        self.processes = [*self._gpus, *map(self._start_cpu_worker, threads)]

    def _start_gpu_worker(self, gpu: Gpu) -> _WorkerProcess:
        """Start a worker process that sees only `gpu`."""
        settings = self._shared_settings | {"threads": THREADS_PER_GPU, "card": gpu}
        return _WorkerProcess(settings, gpu.environment)

    def _start_cpu_worker(self, threads: int) -> _WorkerProcess:
        """Start a worker process that sees no GPU."""
        settings = self._shared_settings | {"threads": threads, "card": None}
        return _WorkerProcess(settings, {"CUDA_VISIBLE_DEVICES": ""})

    def restart_ended(self) -> None:
        """Restart each worker process that has ended, or put a CPU worker in a GPU's place."""
        for offset, process in enumerate(self.processes):
            if not (self._warn_of_unused_gpu and process in self._gpus):
                process.restart_if_ended()
                continue
            try:
                process.restart_if_ended(_MOST_FALSE_STARTS_OF_OPTIONAL_GPU)
            except DscanError:
                self.processes[offset] = self._start_cpu_worker(THREADS_PER_GPU)
                self._warn_of_unused_gpu(
                    f"{self._gpus[process]} is NOT USED, since its worker cannot start. The scan "
                    "goes on without it. Run `dscan doctor`, and see what the worker has printed."
                )

    def close(self) -> None:
        """Kill all worker processes."""
        for process in self.processes:
            process.stop()


def _read_key(path: Path) -> str:
    """Return the run's key from its file, or say why this node may not see it."""
    try:
        return path.read_text()
    except OSError as error:
        raise DscanError(
            f"Cannot read the run's key, {path}: {error.strerror}. Either the run has ended, or "
            "this node does not see the job file's folder."
        ) from error


def _parse_arguments() -> argparse.Namespace:
    """Parse the command line that dask-jobqueue has written into a job's script."""
    parser = argparse.ArgumentParser(description="Run dscan's workers in a batch job.")
    parser.add_argument("scheduler")
    parser.add_argument("--nthreads", type=int, required=True)
    parser.add_argument("--memory-limit", type=parse_bytes, required=True)
    parser.add_argument("--interface", required=True)
    parser.add_argument("--key-file", type=Path, required=True)
    parser.add_argument("--gpus", type=int, default=0)
    # dask-jobqueue adds arguments that are meant for `dask worker`.
    arguments, _ = parser.parse_known_args()
    return arguments


def main() -> None:
    """Keep a batch job's workers running until their scheduler has gone."""
    arguments = _parse_arguments()
    # Slurm ends a job with SIGTERM, after which the scratch folder must still be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        key = _read_key(arguments.key_file)
        gpus = find_gpus()[: arguments.gpus] if arguments.gpus else []
        threads = share_threads(arguments.nthreads, len(gpus))
        with ExitStack() as stack:
            network = Network(stack.enter_context(private_scratch()), key, arguments.interface)
            node = Node(arguments.scheduler, network, threads, gpus, arguments.memory_limit)
            stack.callback(node.close)
            while not any(process.has_ended_normally for process in node.processes):
                node.restart_ended()
                time.sleep(0.5)
    except DscanError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
