"""Finding or starting the cluster that scans run on."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache, cached_property
from typing import Any

import dask.config
import distributed.core
from dask.system import CPU_COUNT
from distributed import Client, SpecCluster, Worker, default_client
from distributed.utils import silence_logging_cmgr

from dscan.cluster import remote
from dscan.cluster.dask_cluster import Cluster
from dscan.cluster.feeder import DaskRunner
from dscan.cluster.gpu_choice import choose_gpus, is_driven_here
from dscan.cluster.keys import key_file, new_key
from dscan.cluster.network import (
    NO_PAGES,
    Network,
    SchedulerWithoutWeb,
    WorkerWithoutWeb,
    private_scratch,
)
from dscan.cluster.node import THREADS_PER_GPU, Node, share_threads
from dscan.cluster.scheduler import reach
from dscan.cluster.slurm import Jobs, Slurm
from dscan.cluster.work import Limits, Runner
from dscan.cluster.worker import worker_arguments
from dscan.fs import new_folders
from dscan.kernels.choice import start_kernels
from dscan.machine.gpus import Gpu
from dscan.machine.resources import available_memory
from dscan.messages.errors import InputError
from dscan.options import ClusterOptions

logger = logging.getLogger(__name__)


class ClusterSetup:
    """Where jobs are to run. Making one checks all that it can, and starts nothing."""

    def __init__(
        self, client: Client | None, options: ClusterOptions, slurm: Slurm | None = None
    ) -> None:
        if client is not None and (options.names_scheduler or slurm):
            raise InputError("client is one cluster and the options name another. Give one.")
        if not options.names_scheduler and not slurm:
            client = _users_client(client)
        self._client, self.options, self.slurm = client, options, slurm
        self._names_gpus = options.gpus not in (None, "auto", "none")
        is_own = not self.is_running and not slurm
        self.limits = Limits(options.memory, options.gpus != "none", self._names_gpus and is_own)
        if not is_own and (options.threads or options.workers or self._names_gpus):
            logger.warning(
                "threads, workers and the GPUs' numbers are ignored: the cluster has its own."
            )

    @cached_property
    def _gpus(self) -> list[Gpu]:
        return [] if self.slurm else choose_gpus(self.options.gpus)

    @property
    def is_running(self) -> bool:
        return self._client is not None or self.options.names_scheduler

    @contextmanager
    def opening(
        self, dry_run: bool = False, may_be_idle: bool = False, uses_gpus: bool = True
    ) -> Iterator[Callable[[], Runner]]:
        """Gives a function that returns the cluster, for a caller who has an input to open first.

        It is opened at once if that finds a wrong address, or lets cards start; else when needed.
        """
        with ExitStack() as stack:
            cluster = cache(lambda: DaskRunner(stack.enter_context(self.open(dry_run, uses_gpus))))
            if not may_be_idle and (self.is_running or (uses_gpus and self._gpus)):
                cluster()
            yield cluster

    @contextmanager
    def open(self, dry_run: bool = False, uses_gpus: bool = True) -> Iterator[Cluster]:
        """The user's client is left open. A dry run submits no Slurm job, and runs here."""
        limits = self.limits if uses_gpus else Limits(self.limits.memory, gpus=False)
        with ExitStack() as stack:
            if self._client is not None:
                yield Cluster(self._client, limits)
            elif self.options.names_scheduler:
                # Dask prints tracebacks if the scheduler goes while it writes. dscan has a message.
                stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
                client = reach(self.options)
                stack.callback(_close, client)
                yield Cluster(client, limits)
            elif self.slurm and not dry_run:
                yield self._on_slurm(self.slurm, stack)
            else:
                yield self._on_this_node(stack, self._gpus if uses_gpus else [])

    def _on_this_node(self, stack: ExitStack, gpus: list[Gpu]) -> Cluster:
        options, limits = self.options, self.limits
        threads = share_threads(options.threads or CPU_COUNT, len(gpus), options.workers)
        count = len(threads) + len(gpus)
        if here := gpus[0] if is_driven_here(gpus) else None:
            start_kernels(here)
            gpus = []
            if count > 1:
                limits = limits._replace(memory=limits.memory or available_memory() // count)
        embedded = len(threads) <= 1 and not gpus
        network = Network(stack.enter_context(private_scratch()), None if embedded else new_key())
        client, address = _own_scheduler(stack, network, threads if embedded else [])
        awaited = {stack.enter_context(_driving(here, client, address, network))} if here else set()
        if embedded:
            return Cluster(client, limits, True, count, is_assembled=awaited.issubset)
        memory = 0 if limits.memory else available_memory()
        # A scan starts on whoever comes first, unless GPUs were asked for by name.
        awaits_all = bool(gpus) and self._names_gpus
        node = Node(address, network, threads, gpus, memory, None if awaits_all else logger.warning)
        stack.enter_context(closing(node))
        return Cluster(
            client,
            limits,
            expected=count,
            tend=lambda _: node.tend(),
            is_assembled=lambda checked: awaited <= checked and len(checked) >= awaits_all * count,
        )

    def _on_slurm(self, slurm: Slurm, stack: ExitStack) -> Cluster:
        stack.enter_context(new_folders(slurm.folder))
        key = new_key()
        network = Network(stack.enter_context(private_scratch()), key, slurm.interface)
        key_path = stack.enter_context(key_file(key, slurm.folder))
        client, address = _own_scheduler(stack, network, [])
        jobs = stack.enter_context(closing(Jobs(slurm, address, key_path)))
        jobs.start()
        return Cluster(
            client, self.limits, expected=sum(p.jobs for p in slurm.pools), tend=jobs.tend
        )


@contextmanager
def _driving(gpu: Gpu, client: Client, scheduler: str, network: Network) -> Iterator[str]:
    """The address of a worker in this process that drives `gpu`."""

    async def start() -> Worker:
        arguments = worker_arguments(network, THREADS_PER_GPU)
        started: Worker = await WorkerWithoutWeb(scheduler, **arguments)
        return started

    with dask.config.set(NO_PAGES):
        worker = client.sync(start)
    remote.own_gpus[worker.id] = gpu
    try:
        yield worker.address
    finally:
        client.sync(worker.close)
        del remote.own_gpus[worker.id]


def _users_client(client: Client | None) -> Client | None:
    """The client that was given, else Dask's active one, if it can run a scan."""
    if client is None:
        with suppress(ValueError):
            client = default_client()
    if client is None:
        return None
    if not isinstance(client, Client) or client.asynchronous:
        raise InputError(
            "client must be a synchronous dask.distributed.Client. Pass Client(cluster)."
        )
    if client.status != "running":
        raise InputError(f"The Dask client is {client.status}. Connect a new one.")
    return client


def _own_scheduler(stack: ExitStack, network: Network, threads: list[int]) -> tuple[Client, str]:
    """Start a scheduler in this process, and beside it a worker for each of `threads`."""
    options = network.server_arguments() | {"port": 0}
    # They get no memory limit: in a notebook, most of the process's memory is not Dask's to manage.
    workers = {
        number: {"cls": WorkerWithoutWeb, "options": worker_arguments(network, count)}
        for number, count in enumerate(threads)
    }
    # On one machine, silence means only that a process was suspended.
    patience = {} if network.interface else {"distributed.scheduler.worker-ttl": None}
    # The cluster's own `silence_logs` ends while its last messages to workers can still fail.
    stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
    with dask.config.set(NO_PAGES | patience):
        cluster = SpecCluster(
            workers,
            scheduler={"cls": SchedulerWithoutWeb, "options": options},
            security=options["security"],
        )
    # Dask remembers each handler that it has called, and with it the scheduler or the worker.
    stack.callback(getattr(getattr(distributed.core, "_expects_comm", None), "cache_clear", int))
    stack.enter_context(cluster)
    cluster.loop.asyncio_loop.set_exception_handler(_ignore_unread_timeouts)  # type: ignore[union-attr]
    # Results that came by way of the scheduler would be encrypted and decrypted twice. On Slurm
    # they still do, since only the scheduler stops waiting for a node as soon as it is lost.
    client = Client(cluster, set_as_default=False, direct_to_workers=not network.interface)
    return stack.enter_context(client), cluster.scheduler_address


def _ignore_unread_timeouts(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Dask times its batches of messages by timeouts, and the last may fall as its loop stops."""
    if not (isinstance(context.get("exception"), TimeoutError) and "future" in context):
        loop.default_exception_handler(context)


def _close(client: Client) -> None:
    # A scheduler that has gone or hangs must not hold up the end of the run.
    with suppress(Exception):
        client.close(timeout=2)
