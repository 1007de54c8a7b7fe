"""Reaching a scheduler that someone else started."""

import logging
import ssl
import time
from contextlib import suppress
from json import JSONDecodeError
from pathlib import Path

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, Security

from dscan.fs.documents import read_json
from dscan.messages.errors import DscanError, InputError
from dscan.options import ClusterOptions

logger = logging.getLogger(__name__)


def reach(options: ClusterOptions) -> Client:
    seconds = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    address = options.scheduler or _address_in(Path(options.scheduler_file or ""), seconds)
    if "://" not in address:
        address = f"{'tls' if options.tls_cert else 'tcp'}://{address}"
    security = _security(address, options)
    try:
        return Client(address, security=security, set_as_default=False, timeout=seconds)
    except (OSError, ValueError, RuntimeError) as error:
        cause = error.__cause__ or error
        raise DscanError(
            f"Cannot reach a Dask scheduler at {address} ({str(cause) or 'no answer'}). Check that "
            "it is running there"
            + (
                ", and that one authority signed its certificate and yours."
                if address.startswith("tls")
                else ". If it uses TLS, give its tls:// address, --tls-ca-file and --tls-cert."
            )
        ) from error


def _address_in(path: Path, seconds: float) -> str:
    """A script often starts the scheduler just before dscan, so the file may be yet to come."""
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


def _security(address: str, options: ClusterOptions) -> Security:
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
