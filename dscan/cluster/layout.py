"""How a machine's cores and GPUs are divided among workers."""

import math
from typing import NamedTuple

from dscan.cluster.gpu_choice import is_driven_here
from dscan.machine.gpus import Gpu

# Threads share the work on candidates and hits that holds the GIL, and more would wait for it.
THREADS_PER_WORKER = 16
# One task keeps the GPU busy while the other starts or ends.
THREADS_PER_GPU = 2


class NodeLayout(NamedTuple):
    """The workers that a run starts on the submitting machine."""

    cpu_threads: list[int]
    """The threads of each CPU worker."""
    gpus_with_processes: list[Gpu]
    gpu_driven_here: Gpu | None
    """A card that the submitting process drives itself."""

    @property
    def worker_count(self) -> int:
        """Return the number of CPU and GPU workers together."""
        return len(self.cpu_threads) + len(self.gpus_with_processes) + bool(self.gpu_driven_here)

    @property
    def is_one_process(self) -> bool:
        """Tell whether all workers fit in the submitting process."""
        return len(self.cpu_threads) <= 1 and not self.gpus_with_processes

    def workers_in_one_process(self) -> list[tuple[int, Gpu | None]]:
        """Return the threads and the GPU of each worker, for a `ThreadRunner`."""
        workers: list[tuple[int, Gpu | None]] = [(threads, None) for threads in self.cpu_threads]
        if self.gpu_driven_here:
            workers.append((THREADS_PER_GPU, self.gpu_driven_here))
        return workers


def lay_out_node(cores: int, gpus: list[Gpu], cpu_workers: int | None) -> NodeLayout:
    """Divide `cores` among a worker for each GPU and `cpu_workers`, or as many as are needed."""
    cpu_threads = share_threads(cores, len(gpus), cpu_workers)
    if is_driven_here(gpus):
        return NodeLayout(cpu_threads, [], gpus[0])
    return NodeLayout(cpu_threads, gpus, None)


def share_threads(cores: int, gpus: int, workers: int | None = None) -> list[int]:
    """Return the threads of each CPU worker, from the cores that the GPUs' workers leave."""
    threads = max(0, cores - THREADS_PER_GPU * gpus)
    count = workers or math.ceil(threads / THREADS_PER_WORKER)
    return [max(1, (threads + number) // count) for number in range(count)]
