"""Finding or starting the cluster that a scan runs on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import dask.config
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, default_client

from dscan.errors import InputError
from dscan.options import ClusterOptions

LOOPBACK = "127.0.0.1"

logger = logging.getLogger(__name__)

_EMBEDDED_CONFIG = {
    # There is no dashboard, so nothing needs web pages or profiles, which are slow to set up.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    # The worker shares this process, so silence means only that the process was suspended.
    "distributed.scheduler.worker-ttl": None,
}


def users_client(client: Client | None) -> Client | None:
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


@contextmanager
def connect(client: Client | None, options: ClusterOptions) -> Iterator[Client]:
    """The user's client, which is left open, or one for a cluster inside this process."""
    if client is not None:
        if options.threads:
            logger.warning("threads is ignored: the scan runs on the Dask client's workers.")
        yield client
        return
    with dask.config.set(_EMBEDDED_CONFIG):
        cluster = LocalCluster(
            n_workers=1,
            threads_per_worker=options.threads or CPU_COUNT,
            processes=False,
            protocol="tcp://",
            host=LOOPBACK,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
            # In a notebook, most of the process's memory is not the worker's to manage.
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        )
    with cluster, Client(cluster, set_as_default=False) as embedded:
        yield embedded
