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

from dscan.cluster.network import Network, private_scratch
from dscan.machine.gpus import Gpu, find_gpus
from dscan.messages.errors import DscanError

# Threads share the work on candidates and hits that holds the GIL, and more would wait for it.
THREADS_PER_WORKER = 16
# One task keeps the GPU busy while the other starts or ends.
THREADS_PER_GPU = 2
# A worker that ends sooner than this has most likely never run.
_SETTLED_SECONDS = 30.0
_MOST_FALSE_STARTS = 5
_MOST_OF_A_SPARE_GPU = 2
_DEFAULT_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # When a GPU's worker is killed, this would announce that it is tidying up.
    "PYTHONWARNINGS": "ignore:resource_tracker",
}


def share_threads(cores: int, gpus: int, workers: int | None = None) -> list[int]:
    """The threads of each CPU worker, from the cores that the GPUs' workers leave."""
    threads = max(0, cores - THREADS_PER_GPU * gpus)
    count = workers or -(-threads // THREADS_PER_WORKER)
    return [max(1, (threads + place) // count) for place in range(count)]


def _explain_exit(code: int) -> str:
    """Say what a worker's exit status tells of the cause, and what to do."""
    if code == -signal.SIGKILL:
        return (
            "It was killed, as happens when memory runs out. Lower --memory or --workers, and run "
            "the same command again."
        )
    ending = f"a signal ({signal.strsignal(-code)})" if code < 0 else f"status {code}"
    return f"It last ended with {ending}. See what it has printed, and run `dscan doctor`."


class _Process:
    """A subprocess, since multiprocessing would run a user's script again in each worker."""

    def __init__(self, settings: dict[str, Any], environment: dict[str, str]) -> None:
        self._settings, self._environment, self._false_starts = settings, environment, 0
        self._start()

    def _start(self) -> None:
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
    def is_dismissed(self) -> bool:
        return self._process.poll() == 0

    def restart_if_ended(self, most_false_starts: int = _MOST_FALSE_STARTS) -> None:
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
        self._process.kill()
        self._process.communicate()


class Node:
    def __init__(
        self,
        scheduler: str,
        network: Network,
        threads: list[int],
        gpus: list[Gpu],
        memory: int,
        spare_gpu: Callable[[str], None] | None = None,
    ) -> None:
        """Start a worker for each of `threads` and `gpus`. They share `memory`, unless it is 0.

        With `spare_gpu`, a GPU's worker that cannot start gives way to one on its cores, and
        `spare_gpu` gets a warning.
        """
        share = memory // (len(threads) + len(gpus))
        common = {"scheduler": scheduler, "network": network, "memory": share}
        self._common, self._spare_gpu = common, spare_gpu
        self._gpus = {
            _Process(common | {"threads": THREADS_PER_GPU, "card": gpu}, gpu.environment): gpu
            for gpu in gpus
        }
        self.processes = [*self._gpus, *map(self._on_cores, threads)]

    def _on_cores(self, threads: int) -> _Process:
        settings = self._common | {"threads": threads, "card": None}
        return _Process(settings, {"CUDA_VISIBLE_DEVICES": ""})

    def tend(self) -> None:
        for place, process in enumerate(self.processes):
            if not (self._spare_gpu and process in self._gpus):
                process.restart_if_ended()
                continue
            try:
                process.restart_if_ended(_MOST_OF_A_SPARE_GPU)
            except DscanError:
                self.processes[place] = self._on_cores(THREADS_PER_GPU)
                self._spare_gpu(
                    f"{self._gpus[process]} is NOT USED, since its worker cannot start. The scan "
                    "goes on without it. Run `dscan doctor`, and see what the worker has printed."
                )

    def close(self) -> None:
        for process in self.processes:
            process.stop()


def _read_key(path: Path) -> str:
    try:
        return path.read_text()
    except OSError as error:
        raise DscanError(
            f"Cannot read the run's key, {path}: {error.strerror}. Either the run has ended, or "
            "this node does not see the job file's folder."
        ) from error


def main() -> None:
    parser = argparse.ArgumentParser(description="Run dscan's workers in a batch job.")
    parser.add_argument("scheduler")
    parser.add_argument("--nthreads", type=int, required=True)
    parser.add_argument("--memory-limit", type=parse_bytes, required=True)
    parser.add_argument("--interface", required=True)
    parser.add_argument("--key-file", type=Path, required=True)
    parser.add_argument("--gpus", type=int, default=0)
    # dask-jobqueue adds arguments that are meant for `dask worker`.
    given, _ = parser.parse_known_args()
    # Slurm ends a job with SIGTERM, after which the scratch folder must still be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        key = _read_key(given.key_file)
        gpus = find_gpus()[: given.gpus] if given.gpus else []
        threads = share_threads(given.nthreads, len(gpus))
        with ExitStack() as stack:
            network = Network(stack.enter_context(private_scratch()), key, given.interface)
            node = Node(given.scheduler, network, threads, gpus, given.memory_limit)
            stack.callback(node.close)
            # A worker ends without an error when its scheduler has gone.
            while not any(process.is_dismissed for process in node.processes):
                node.tend()
                time.sleep(0.5)
    except DscanError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
