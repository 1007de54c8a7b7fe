"""The key under which the processes of one run trust each other, and nobody else."""

import os
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from distributed import Security


def new_key() -> str:
    """Make a private key and its self-signed certificate, as one text in PEM format.

    Dask's `Security.temporary` makes an RSA key, which is far slower, and a certificate that a
    node refuses if its clock is behind.
    """
    # Only the process that makes the key should wait for these imports, not each worker.
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "dscan")])
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=365))
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return (private + certificate.public_bytes(Encoding.PEM)).decode()


@contextmanager
def key_file(key: str, parent: Path) -> Iterator[str]:
    """Save `key` for a while in a file that only this user can read, and yield the file's path."""
    with tempfile.TemporaryDirectory(prefix=".keys-", dir=parent) as folder:
        path = os.path.join(folder, "key.pem")
        # A default ACL on a shared folder can open what lies in it, whatever the umask.
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
            file.write(key)
        yield path


def mutual_tls(key: str) -> Security:
    """Return Dask's settings for mutual TLS among all who hold `key`.

    Every field is given, since Dask would fill the others from the user's configuration.
    """
    credentials: dict[str, str] = {}
    for role in ("client", "scheduler", "worker"):
        credentials |= {f"tls_{role}_cert": key, f"tls_{role}_key": key}
    return Security(
        require_encryption=True,
        tls_ca_file=key,
        tls_ciphers=None,
        tls_min_version=ssl.TLSVersion.TLSv1_3,
        tls_max_version=None,
        **credentials,
    )
