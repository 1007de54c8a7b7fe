"""Finding or starting the cluster that scans run on."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import dask.config
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, default_client
from distributed.utils import silence_logging_cmgr

from dscan.cluster import network
from dscan.cluster.node import Node, share_threads
from dscan.cluster.scheduler import reach
from dscan.cluster.slurm import Jobs, Slurm
from dscan.errors import InputError
from dscan.options.cluster import ClusterOptions
from dscan.outputs import new_folders
from dscan.system import available_memory

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Cluster:
    client: Client
    memory: int | None = None
    """The user's bound for each worker."""
    embedded: bool = False
    """Whether its one worker is this process."""
    expected: int = 0
    """The workers that are sure to come."""
    tend: Callable[[bool], None] = lambda _: None
    """Replaces what has ended. It is called often, and told whether any worker is ready."""
    _warnings: set[str] = field(default_factory=set)

    def warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            logger.warning("%s", message)


class Venue:
    """Where scans are to run. Making one checks all that it can, and starts nothing."""

    def __init__(
        self, client: Client | None, options: ClusterOptions, slurm: Slurm | None = None
    ) -> None:
        if client is not None and (options.names_scheduler or slurm):
            raise InputError("client is one cluster and the options name another. Give one.")
        if not options.names_scheduler and not slurm:
            client = _users_client(client)
        self._client, self.options, self.slurm = client, options, slurm
        if (self.is_running or slurm) and (options.threads or options.workers):
            logger.warning("threads and workers are ignored: the cluster's workers have their own.")

    @property
    def is_running(self) -> bool:
        return self._client is not None or self.options.names_scheduler

    @contextmanager
    def open(self, dry_run: bool = False) -> Iterator[Cluster]:
        """The user's client is left open. A dry run submits no Slurm job, and runs here."""
        with ExitStack() as stack:
            if self._client is not None:
                yield Cluster(self._client, self.options.memory)
            elif self.options.names_scheduler:
                client = reach(self.options)
                stack.callback(_close, client)
                yield Cluster(client, self.options.memory)
            elif self.slurm and not dry_run:
                yield self._on_slurm(self.slurm, stack)
            else:
                yield self._on_this_node(stack)

    def _on_this_node(self, stack: ExitStack) -> Cluster:
        memory = self.options.memory
        threads = share_threads(self.options.threads or CPU_COUNT, self.options.workers)
        if len(threads) == 1:
            # In a notebook, most of the process's memory is not for Dask to manage.
            client, _ = _own_scheduler(
                stack, None, n_workers=1, threads_per_worker=threads[0], memory_limit=0
            )
            return Cluster(client, memory, embedded=True, expected=1)
        client, address = _own_scheduler(stack, None, n_workers=0)
        node = Node(address, threads, 0 if memory else available_memory())
        stack.enter_context(closing(node))
        return Cluster(client, memory, expected=len(threads), tend=lambda _: node.tend())

    def _on_slurm(self, slurm: Slurm, stack: ExitStack) -> Cluster:
        stack.enter_context(new_folders(slurm.folder))
        keys = stack.enter_context(network.new_keys(slurm.folder))
        security = network.shared_security(keys)
        client, address = _own_scheduler(stack, slurm.interface, n_workers=0, security=security)
        jobs = stack.enter_context(closing(Jobs(slurm, address, keys)))
        jobs.start()
        return Cluster(client, self.options.memory, tend=jobs.tend)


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


def _own_scheduler(stack: ExitStack, interface: str | None, **arguments: Any) -> tuple[Client, str]:
    # On one machine, silence means only that a process was suspended.
    patience = {} if interface else {"distributed.scheduler.worker-ttl": None}
    with dask.config.set(network.NO_PAGES | patience):
        cluster = LocalCluster(
            processes=False,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": network.NO_WEB},
            silence_logs=logging.CRITICAL,
            **network.listening(interface),
            **arguments,
        )
    stack.enter_context(cluster)
    return stack.enter_context(Client(cluster, set_as_default=False)), cluster.scheduler_address


def _close(client: Client) -> None:
    # A scheduler that has gone or hangs must not hold up the end of the run.
    with suppress(Exception), silence_logging_cmgr(logging.CRITICAL):
        client.close(timeout=2)
