"""What a worker, or this process, may use of its machine."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dscan.machine.gpus import Gpu

_CGROUPS = Path("/sys/fs/cgroup")


class Resources(NamedTuple):
    """The threads, bytes of memory and GPU that one worker may use."""

    threads: int
    memory: int
    gpu: Gpu | bool = False
    """The card that it drives. True stands for CUDA's first, which dask-cuda has picked."""
    needs_gpu: bool = False
    """Whether a GPU that cannot be used is an error, and not a reason to use the cores."""


def available_memory() -> int:
    """Return the free bytes of memory, within the limit of any container or batch job."""
    # The kernels import this module, and must run on a machine that has little else.
    import psutil

    limits = [int(psutil.virtual_memory().available)]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers not in ("", "memory"):
                continue
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for level in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):
                    limit = _CGROUPS / controllers / level.relative_to("/") / name
                    limits.append(int(limit.read_text()))
    return min(limits)
