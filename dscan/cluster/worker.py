"""One worker process. Its parent gives it a line of settings, and it ends when its parent does."""

import asyncio
import json
import logging
import os
import sys
import threading
from contextlib import suppress
from typing import Any

import dask.config
from distributed import Worker

from dscan.cluster.network import NO_PAGES, Network, WorkerWithoutWeb
from dscan.cluster.remote import worker_gpus
from dscan.kernels.choice import start_kernels
from dscan.machine.gpus import Gpu, find_gpus
from dscan.messages.errors import DscanError

# Dask's nanny would have malloc hand back every large array, and blocks then load slowly.
_NO_TRIMMING: dict[str, Any] = {"distributed.nanny.pre-spawn-environ": {}}


def _end_with_parent() -> None:
    """Wait until the parent's pipe closes, and then end this process at once."""
    sys.stdin.read()
    os._exit(0)


def worker_arguments(network: Network, threads: int, memory: int = 0) -> dict[str, Any]:
    """Return the arguments of a Dask or dask-cuda worker. A `memory` of 0 sets no limit."""
    return network.server_arguments() | {
        "nthreads": threads,
        "memory_limit": memory,
        # One that listens on an interface is in a batch job, whose log may be verbose.
        "silence_logs": None if network.interface else logging.CRITICAL,
        "death_timeout": 120,
    }


def dask_setup(worker: Worker) -> None:
    """Make a worker scan on the first GPU that it sees, and start that GPU.

    Dask calls this in a worker that preloads this module, as dscan's dask-cuda workers and the
    GPU pods of deploy/ do.
    """
    worker_gpus[worker.id] = True
    # The scan reports a GPU that cannot be used.
    with suppress(DscanError):
        # This also opens NVML, which dask-cuda expects Dask's monitor of GPUs to have done.
        find_gpus()
        start_kernels(gpu=True)


async def _run_worker(scheduler: str, gpu: Gpu | None, arguments: dict[str, Any]) -> None:
    """Run a dask-cuda worker if `gpu` suits one, or else a plain worker, until it closes."""
    if gpu and gpu.suits_dask_cuda:
        from dask_cuda import CUDAWorker

        worker = CUDAWorker(
            scheduler, worker_class=WorkerWithoutWeb, preload=["dscan.cluster.worker"], **arguments
        )
    else:
        worker = WorkerWithoutWeb(scheduler, **arguments)
        if gpu:
            worker_gpus[worker.id] = gpu
            start_kernels(gpu)
    await worker
    await worker.finished()


def main() -> None:
    """Read the settings from standard input, and run a worker with them."""
    settings = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    network = Network(*settings["network"])
    gpu = Gpu(*settings["card"]) if settings["card"] else None
    arguments = worker_arguments(network, settings["threads"], settings["memory"])
    if not network.interface:
        logging.disable(logging.CRITICAL)
    with dask.config.set(NO_PAGES | _NO_TRIMMING):
        try:
            asyncio.run(_run_worker(settings["scheduler"], gpu, arguments))
        except TimeoutError:
            # Not a failure to retry: a job may start long after its scheduler has gone.
            sys.stderr.write(f"No scheduler answers at {settings['scheduler']}.\n")
    # Nothing is left to save, and a task that is still running would delay an ordinary exit.
    os._exit(0)


if __name__ == "__main__":
    main()
