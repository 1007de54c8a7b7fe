"""Keeps other users out of the schedulers and workers that dscan starts.

Whoever reaches a scheduler or a worker can run code as its owner.
"""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from distributed import Scheduler, Worker

from dscan.cluster.keys import mutual_tls

LOOPBACK = "127.0.0.1"

# Without a dashboard nothing needs web pages or profiles, which are slow to set up.
NO_PAGES = {
    # Dask's monitor of GPUs raises on a MIG instance, and with CUDA_VISIBLE_DEVICES=-1.
    "distributed.diagnostics.nvml": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    # Ticks only time the event loop, and 50 a second take 4% of a core from the scan.
    "distributed.admin.tick.interval": "500ms",
}


class _WithoutWeb:
    """A mixin for Dask's servers."""

    def start_http_server(self, *arguments: Any, **keywords: Any) -> None:
        """Skip the web server, which Dask starts even without a dashboard, and outside TLS."""


class SchedulerWithoutWeb(_WithoutWeb, Scheduler):
    """A Dask scheduler that has no web server."""


class WorkerWithoutWeb(_WithoutWeb, Worker):
    """A Dask worker that has no web server. deploy/ and the manual name it in --worker-class."""


class Network(NamedTuple):
    """How the scheduler and the workers of one run reach each other."""

    scratch: str
    """A folder from `private_scratch`."""
    key: str
    """The run's key, from `new_key`."""
    interface: str | None = None
    """Where they listen, if not on loopback."""

    def server_arguments(self) -> dict[str, Any]:
        """Return the arguments that a scheduler, a worker and a nanny have in common."""
        listening = {"interface": self.interface} if self.interface else {"host": LOOPBACK}
        return listening | {
            "dashboard": False,
            "local_directory": self.scratch,
            "protocol": "tls://",
            "security": mutual_tls(self.key),
        }


@contextmanager
def private_scratch() -> Iterator[str]:
    """Yield a temporary folder for Dask, in which only this user can write.

    Dask puts its scratch folder first on `sys.path`. By default that folder has a fixed name in
    /tmp, where another user could have made it and filled it with modules.
    """
    with tempfile.TemporaryDirectory(prefix="dscan-", ignore_cleanup_errors=True) as folder:
        try:
            yield folder
        finally:
            # Dask may leave it on the path, and once it is deleted anyone can take its name.
            for entry in [entry for entry in sys.path if str(entry).startswith(folder)]:
                sys.path.remove(entry)
