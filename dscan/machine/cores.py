"""How many cores this process may use. Dask can tell too, but takes 0.1 s to import."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIPS = Path("/proc/self/cgroup")


@cache
def core_count() -> int:
    """Return the cores that this process's affinity and the CPU quota of its cgroups allow."""
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    return min([cores, *filter(None, map(_quota_in_cores, _cgroup_folders()))])


def _cgroup_folders() -> list[Path]:
    """Return the folders of this process's CPU cgroups, and of all cgroups above them."""
    folders = []
    with suppress(OSError):
        for line in _MEMBERSHIPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            # Version 1 of cgroups mounts the controller under a name that differs among systems.
            mounts = ["cpu", "cpu,cpuacct", "cpuacct,cpu"] if controllers else [""]
            for level in (Path(group), *Path(group).parents):
                folders += [_CGROUPS / mount / level.relative_to("/") for mount in mounts]
    return folders


def _quota_in_cores(cgroup: Path) -> int | None:
    """Return a cgroup's CPU quota, rounded up to whole cores; None if it has none."""
    # Version 2 of cgroups has the quota and its period in one file, and version 1 in two.
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            text = " ".join((cgroup / name).read_text() for name in names)
            quota, period = map(int, text.split())
            if quota > 0:
                return math.ceil(quota / period)
    return None
