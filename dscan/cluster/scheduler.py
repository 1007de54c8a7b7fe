"""Reaching a scheduler that someone else started."""

import logging
import ssl
import time
from contextlib import suppress
from json import JSONDecodeError
from pathlib import Path

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, Security, default_client

from dscan.fs.documents import read_json
from dscan.messages.errors import DscanError, InputError
from dscan.options import ClusterOptions

logger = logging.getLogger(__name__)


def given_or_active_client(client: Client | None) -> Client | None:
    """Return `client`, or else Dask's active client, if any. Raise if it cannot run a scan."""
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


def connect_to_scheduler(options: ClusterOptions) -> Client:
    """Return a new client of the scheduler that `options` name by its address or its file."""
    seconds = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    address = options.scheduler or _read_address(Path(options.scheduler_file or ""), seconds)
    if "://" not in address:
        address = f"{'tls' if options.tls_cert else 'tcp'}://{address}"
    security = _tls_settings(address, options)
    try:
        return Client(address, security=security, set_as_default=False, timeout=seconds)
    except (OSError, ValueError, RuntimeError) as error:
        cause = error.__cause__ or error
        if address.startswith("tls"):
            advice = ", and that one authority signed its certificate and yours."
        else:
            advice = ". If it uses TLS, give its tls:// address, --tls-ca-file and --tls-cert."
        raise DscanError(
            f"Cannot reach a Dask scheduler at {address} ({str(cause) or 'no answer'}). Check that "
            f"it is running there{advice}"
        ) from error


def _read_address(path: Path, seconds: float) -> str:
    """Return the address in a scheduler file, after waiting up to `seconds` for the file."""
    # A script often starts the scheduler just before dscan.
    deadline = time.monotonic() + seconds
    if not path.exists():
        logger.info("Waiting for %s to appear.", path)
    while True:
        # A file that is half written is no JSON yet. One that is beyond a limit stays so.
        with suppress(JSONDecodeError, UnicodeError, KeyError, TypeError):
            if path.is_file():
                return str(read_json(path)["address"])
        if time.monotonic() > deadline:
            raise InputError(
                f"{path} {'is not a scheduler file' if path.exists() else 'does not exist'}. "
                "Give the path that was given to `dask scheduler --scheduler-file`."
            )
        time.sleep(0.1)


def _tls_settings(address: str, options: ClusterOptions) -> Security:
    """Return Dask's settings for the options' TLS files. Raise if they do not suit `address`."""
    encrypted = address.startswith(("tls://", "wss://"))
    if not options.tls_cert:
        if encrypted and not dask.config.get("distributed.comm.tls.ca-file"):
            raise InputError(f"{address} uses TLS. Give --tls-ca-file, --tls-cert and --tls-key.")
        return Security()
    if not encrypted:
        raise InputError(
            f"{address} does not use TLS. Give the scheduler's tls:// address, or leave out "
            "--tls-ca-file, --tls-cert and --tls-key."
        )
    security = Security(
        require_encryption=True,
        tls_ca_file=options.tls_ca_file,
        tls_client_cert=options.tls_cert,
        tls_client_key=options.tls_key,
    )
    try:
        security.get_connection_args("client")
    except ssl.SSLError as error:
        raise InputError(
            f"The TLS files cannot be used ({error}). Give PEM files, with the key that belongs "
            "to the certificate."
        ) from error
    return security
