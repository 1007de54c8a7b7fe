"""Choosing where jobs run: on threads of this process, or on a Dask cluster."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import cache, cached_property
from typing import TYPE_CHECKING

from dscan.cluster.gpu_choice import choose_gpus
from dscan.cluster.layout import NodeLayout, lay_out_node
from dscan.cluster.slurm import Slurm
from dscan.cluster.thread_runner import ThreadRunner
from dscan.cluster.work import Limits, Runner
from dscan.kernels.choice import start_kernels
from dscan.machine.cores import core_count
from dscan.machine.gpus import Gpu
from dscan.machine.resources import available_memory
from dscan.messages.errors import InputError
from dscan.options import ClusterOptions

# Importing `distributed` takes longer than a small job, so modules that do are imported late.
if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)


class ClusterSetup:
    """Where jobs are to run. Making one checks all that it can, and starts nothing."""

    def __init__(
        self, client: "Client | None", options: ClusterOptions, slurm: Slurm | None = None
    ) -> None:
        """Check that only one cluster is named. If none is, take Dask's active client, if any."""
        options_name_cluster = options.names_scheduler or slurm is not None
        if client is not None and options_name_cluster:
            raise InputError("client is one cluster and the options name another. Give one.")
        if client is not None or ("distributed" in sys.modules and not options_name_cluster):
            from dscan.cluster.scheduler import given_or_active_client

            client = given_or_active_client(client)
        self._client = client
        self.options = options
        self.slurm = slurm
        names_gpus = options.gpus not in (None, "auto", "none")
        is_local = client is None and not options_name_cluster
        self.limits = Limits(options.memory, options.gpus != "none", names_gpus and is_local)
        if not is_local and (options.threads or options.workers or names_gpus):
            logger.warning(
                "threads, workers and the GPUs' numbers are ignored: the cluster has its own."
            )

    @cached_property
    def _local_gpus(self) -> list[Gpu]:
        """Return the GPUs of this machine that jobs are to use."""
        return [] if self.slurm else choose_gpus(self.options.gpus)

    @property
    def is_running(self) -> bool:
        """Tell whether jobs go to a cluster that someone else has started."""
        return self._client is not None or self.options.names_scheduler

    @contextmanager
    def opening(
        self, dry_run: bool = False, may_be_idle: bool = False, uses_gpus: bool = True
    ) -> Iterator[Callable[[], Runner]]:
        """Yield a function that returns the runner, which it starts on first use.

        Unless the caller `may_be_idle`, the runner starts at once where that finds a wrong address
        early, or lets cards start while the input is opened. A dry run submits no Slurm job.
        """
        with ExitStack() as stack:
            runner = cache(lambda: stack.enter_context(self._start_runner(dry_run, uses_gpus)))
            if not may_be_idle and (self.is_running or (uses_gpus and self._local_gpus)):
                runner()
            yield runner

    def _start_runner(self, dry_run: bool, uses_gpus: bool) -> AbstractContextManager[Runner]:
        """Return a context that starts or reaches the workers, and ends those that it started."""
        if not self.is_running and (dry_run or not self.slurm):
            return self._start_local_runner(self._local_gpus if uses_gpus else [])

        from dscan.cluster import dask_cluster

        if self.slurm:
            return dask_cluster.on_slurm(self.slurm, self.limits)
        limits = self.limits if uses_gpus else Limits(self.limits.memory, gpus=False)
        return dask_cluster.on_running_cluster(self._client, self.options, limits)

    def _start_local_runner(self, gpus: list[Gpu]) -> AbstractContextManager[Runner]:
        """Return a context with threads if one process is enough, and else worker processes."""
        layout = lay_out_node(self.options.threads or core_count(), gpus, self.options.workers)
        limits = self._limits_for(layout)
        if layout.gpu_driven_here:
            start_kernels(layout.gpu_driven_here)
        if layout.is_one_process:
            return closing(ThreadRunner(layout.workers_in_one_process(), limits))

        from dscan.cluster import dask_cluster

        return dask_cluster.on_worker_processes(layout, limits)

    def _limits_for(self, layout: NodeLayout) -> Limits:
        """Return each worker's limits. Dask sets no memory limit for a worker in this process."""
        if layout.gpu_driven_here and layout.worker_count > 1 and not self.limits.memory:
            return self.limits._replace(memory=available_memory() // layout.worker_count)
        return self.limits
