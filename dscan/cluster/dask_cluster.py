"""Starting or reaching a Dask cluster for a run, and ending what was started."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

import dask.config
import distributed.core
from distributed import Client, SpecCluster, Worker
from distributed.utils import silence_logging_cmgr

from dscan.cluster import remote
from dscan.cluster.dask_runner import DaskRunner
from dscan.cluster.keys import key_file, new_key
from dscan.cluster.layout import THREADS_PER_GPU, NodeLayout
from dscan.cluster.network import (
    NO_PAGES,
    Network,
    SchedulerWithoutWeb,
    WorkerWithoutWeb,
    private_scratch,
)
from dscan.cluster.node import Node
from dscan.cluster.roster import Staffing
from dscan.cluster.scheduler import connect_to_scheduler
from dscan.cluster.slurm import Slurm, SlurmJobs
from dscan.cluster.work import Limits
from dscan.cluster.worker import worker_arguments
from dscan.fs import new_folders
from dscan.machine.gpus import Gpu
from dscan.machine.resources import available_memory
from dscan.options import ClusterOptions

logger = logging.getLogger(__name__)


@contextmanager
def on_running_cluster(
    client: Client | None, options: ClusterOptions, limits: Limits
) -> Iterator[DaskRunner]:
    """Yield a runner on the user's `client`, which stays open, or on the options' scheduler."""
    with ExitStack() as stack:
        if client is None:
            # Dask prints tracebacks if the scheduler goes while it writes. dscan has a message.
            stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
            client = connect_to_scheduler(options)
            stack.callback(_close_quickly, client)
        yield DaskRunner(client, limits)


@contextmanager
def on_worker_processes(layout: NodeLayout, limits: Limits) -> Iterator[DaskRunner]:
    """Start a scheduler and the workers of `layout` on this machine, and yield their runner."""
    with ExitStack() as stack:
        network = Network(stack.enter_context(private_scratch()), new_key())
        client, scheduler = stack.enter_context(start_scheduler(network))
        awaited = set()
        if gpu := layout.gpu_driven_here:
            awaited.add(stack.enter_context(_gpu_worker_here(gpu, client, scheduler, network)))
        # A scan starts on whoever comes first, unless GPUs were asked for by name.
        awaits_all = bool(layout.gpus_with_processes) and limits.needs_gpu
        fewest = layout.worker_count if awaits_all else 0
        node = Node(
            scheduler,
            network,
            layout.cpu_threads,
            layout.gpus_with_processes,
            memory=0 if limits.memory else available_memory(),
            warn_of_unused_gpu=None if awaits_all else logger.warning,
        )
        stack.enter_context(closing(node))
        staffing = Staffing(
            expected=layout.worker_count,
            replace_ended=lambda _: node.restart_ended(),
            is_assembled=lambda answered: awaited <= answered and len(answered) >= fewest,
        )
        yield DaskRunner(client, limits, staffing)


@contextmanager
def on_slurm(slurm: Slurm, limits: Limits) -> Iterator[DaskRunner]:
    """Start a scheduler here, submit Slurm jobs for its workers, and yield their runner."""
    with ExitStack() as stack:
        stack.enter_context(new_folders(slurm.folder))
        network = Network(stack.enter_context(private_scratch()), new_key(), slurm.interface)
        key_path = stack.enter_context(key_file(network.key, slurm.folder))
        client, scheduler = stack.enter_context(start_scheduler(network))
        jobs = stack.enter_context(closing(SlurmJobs(slurm, scheduler, key_path)))
        jobs.start()
        expected = sum(pool.jobs for pool in slurm.pools)
        staffing = Staffing(expected=expected, replace_ended=jobs.replace_ended)
        yield DaskRunner(client, limits, staffing)


@contextmanager
def start_scheduler(network: Network) -> Iterator[tuple[Client, str]]:
    """Start a scheduler in this process, and yield a client of it and its address."""
    options = network.server_arguments() | {"port": 0}
    # On one machine, silence means only that a process was suspended.
    patience = {} if network.interface else {"distributed.scheduler.worker-ttl": None}
    with ExitStack() as stack:
        # The cluster's own `silence_logs` ends while its last messages to workers can still fail.
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
        with dask.config.set(NO_PAGES | patience):
            cluster = SpecCluster(
                scheduler={"cls": SchedulerWithoutWeb, "options": options},
                security=options["security"],
            )
        stack.callback(_clear_handler_cache)
        stack.enter_context(cluster)
        cluster.loop.asyncio_loop.set_exception_handler(_ignore_unread_timeouts)  # type: ignore[union-attr]
        # Results that came by way of the scheduler would be encrypted and decrypted twice. On Slurm
        # they still do, since only the scheduler stops waiting for a node as soon as it is lost.
        client = Client(cluster, set_as_default=False, direct_to_workers=not network.interface)
        yield stack.enter_context(client), cluster.scheduler_address


@contextmanager
def _gpu_worker_here(gpu: Gpu, client: Client, scheduler: str, network: Network) -> Iterator[str]:
    """Start a Dask worker in this process to drive `gpu`, and yield its address."""

    async def start_worker() -> Worker:
        """Start it without a memory limit: most of a notebook's memory is not Dask's to manage."""
        arguments = worker_arguments(network, THREADS_PER_GPU)
        started: Worker = await WorkerWithoutWeb(scheduler, **arguments)
        return started

    with dask.config.set(NO_PAGES):
        worker = client.sync(start_worker)
    remote.worker_gpus[worker.id] = gpu
    try:
        yield worker.address
    finally:
        client.sync(worker.close)
        del remote.worker_gpus[worker.id]


def _clear_handler_cache() -> None:
    """Empty Dask's cache of handlers, so that a closed scheduler can be freed."""
    cached_function = getattr(distributed.core, "_expects_comm", None)
    if clear := getattr(cached_function, "cache_clear", None):
        clear()


def _ignore_unread_timeouts(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Report an event loop's error, unless it is a timeout that Dask has left unread."""
    # Dask times its batches of messages by timeouts, and the last may fall as its loop stops.
    if not (isinstance(context.get("exception"), TimeoutError) and "future" in context):
        loop.default_exception_handler(context)


def _close_quickly(client: Client) -> None:
    """Close a client without waiting long for a scheduler that has gone or hangs."""
    with suppress(Exception):
        client.close(timeout=2)
