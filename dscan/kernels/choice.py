"""Which kernel a worker scans with."""

from collections.abc import Callable
from typing import NamedTuple

from dscan.kernels.contract import Kernel, Workload
from dscan.kernels.cpu import CpuKernel
from dscan.machine import seams
from dscan.machine.gpus import Gpu
from dscan.machine.memory import Budget
from dscan.machine.resources import Resources
from dscan.messages.errors import DscanError, UnusableGpu


class Choice(NamedTuple):
    """A worker's kernel, its memory budget, and what the user should know of that choice."""

    kernel: Kernel
    budget: Budget
    warnings: tuple[str, ...]


def choose_kernel(
    screens: tuple[str, ...], work: Workload, resources: Resources, cached: Callable[[str], int]
) -> Choice:
    """Choose the best kernel for a worker's GPU, or else for its cores.

    A pass without `screens` keeps most pairs, and so runs on the cores: the host takes longer to
    fetch a pair from a card than to count it.
    `cached` gives the size of the operands that the caller holds for a kernel's `device`.
    """
    if seams.choose_kernel:
        return Choice(*seams.choose_kernel(screens, work, resources, cached))
    threads = resources.threads
    memory = resources.memory
    warnings: tuple[str, ...] = ()
    if resources.gpu and screens:
        from dscan.kernels.cuda.cards import best_kernel

        try:
            kernel, faults = best_kernel(resources.gpu, screens, resources.needs_gpu)
            return Choice(*kernel.fit(work, threads, memory, cached(kernel.device)), faults)
        except DscanError as error:
            if resources.needs_gpu:
                raise UnusableGpu(f"Its GPU cannot be used. {error}") from error
            warnings = (f"Its GPU is NOT USED, and it scans on its cores. {error}",)
    on_cores = CpuKernel()
    return Choice(*on_cores.fit(work, threads, memory, cached(on_cores.device)), warnings)


def start_kernels(gpu: Gpu | bool) -> None:
    """Start a worker's GPU in the background, if it has one, so `choose_kernel` waits less."""
    if gpu:
        from dscan.kernels.cuda.cards import start_card

        start_card(gpu)
