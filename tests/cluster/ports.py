"""Finds the ports of processes that a test has started, and tries them without the run's key."""

import asyncio
import http.client
import ssl

import psutil
import pytest
from distributed.core import rpc

from dscan.cluster.keys import mutual_tls, new_key


def listening(processes):
    """Return the address and port of each TCP socket on which `processes` listen."""
    sockets = [socket for process in processes for socket in process.net_connections()]
    return sorted(socket.laddr for socket in sockets if socket.status == psutil.CONN_LISTEN)


def with_descendants(process):
    return [process, *process.children(recursive=True)]


def ask_identity(address, context=None):
    """Return the kind of Dask server that answers at `address`."""

    async def ask():
        async with rpc(address, connection_args={"ssl_context": context}, timeout=60) as server:
            return (await server.identity())["type"]

    return asyncio.run(ask())


def context_with(key):
    """Return a TLS context that shows `key`, if any. It trusts all, so only the server refuses."""
    if key:
        context = mutual_tls(key).get_connection_args("client")["ssl_context"]
    else:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def assert_only_the_key_opens(sockets, key):
    """Assert that each socket is on loopback, and answers only TLS clients that show `key`."""
    for host, port in sockets:
        assert host == "127.0.0.1"
        with pytest.raises(OSError):  # noqa: PT011
            ask_identity(f"tcp://{host}:{port}")
        for wrong_key in (None, new_key()):
            with pytest.raises(OSError):  # noqa: PT011
                ask_identity(f"tls://{host}:{port}", context_with(wrong_key))
        web = http.client.HTTPConnection(host, port, timeout=60)
        web.request("GET", "/health")
        with pytest.raises((ConnectionError, http.client.BadStatusLine)):
            web.getresponse()
        web.close()
        assert ask_identity(f"tls://{host}:{port}", context_with(key))
