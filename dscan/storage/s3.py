"""A folder on S3-compatible storage. Each process finds its own credentials, as AWS tools do."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

from dscan.errors import InputError
from dscan.outputs import unique

_UPLOAD_BYTES = 8 << 20


@lru_cache(maxsize=1)
def _connection(_settings: tuple[tuple[str, str], ...]) -> Any:
    try:
        from s3fs import S3FileSystem
    except ImportError as error:
        raise InputError(
            "s3:// paths need dscan's s3 extra. In a clone of dscan, run: pip install '.[s3]'"
        ) from error
    # Other processes write here too, so nothing that was seen before can be trusted.
    return S3FileSystem(use_listings_cache=False, skip_instance_cache=True)


@contextmanager
def _s3() -> Iterator[Any]:
    """The file system, with botocore's own errors turned into OSError."""
    s3 = _connection(tuple(item for item in os.environ.items() if item[0].startswith("AWS_")))
    from botocore import exceptions

    try:
        yield s3
    except ValueError as error:
        if "endpoint" not in str(error).lower():
            raise
        raise ConnectionError(
            "the S3 endpoint is not valid (set AWS_ENDPOINT_URL to https://HOST[:PORT])"
        ) from None
    except PermissionError as error:
        if not isinstance(error.__cause__, exceptions.ClientError):
            raise
        raise PermissionError(f"{error} (check your S3 credentials and their rights)") from None
    except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError):
        raise PermissionError(
            "no S3 credentials were found (set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
            "AWS_PROFILE)"
        ) from None
    except (exceptions.BotoCoreError, exceptions.ClientError) as error:
        # These quote the endpoint, into which people put passwords.
        cause = re.sub(r"//\S*@", "//", str(error))
        raise ConnectionError(f"{cause} (check AWS_ENDPOINT_URL and AWS_PROFILE)") from None


@dataclass(frozen=True)
class S3Folder:
    prefix: str
    """The bucket, and any key after it."""

    @classmethod
    def at(cls, url: str) -> "S3Folder":
        bucket, *steps = url[len("s3://") :].rstrip("/").split("/")
        # Neither message repeats the address, since a secret may be what is wrong with it.
        if ":" in bucket or "@" in bucket or "?" in url:
            raise InputError(
                "An s3:// path cannot hold credentials, a host or a query. Write s3://BUCKET/KEY, "
                "and set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
            )
        if {bucket, *steps} & {"", ".", ".."} or re.search(r"[*\[\]]", url):
            raise InputError(
                "An s3:// path cannot hold *, [, ], or a step that is empty, . or .. between its "
                "slashes. Write s3://BUCKET/KEY."
            )
        return cls("/".join([bucket, *steps]))

    def __str__(self) -> str:
        return f"s3://{self.prefix}"

    def __truediv__(self, name: str) -> "S3Folder":
        return S3Folder(self._key(name))

    def _key(self, name: str) -> str:
        return f"{self.prefix}/{name}" if name else self.prefix

    def parents(self) -> Sequence["S3Folder"]:
        steps = self.prefix.split("/")
        return [S3Folder("/".join(steps[:count])) for count in range(len(steps) - 1, 0, -1)]

    def resolved(self) -> "S3Folder":
        return self

    @contextmanager
    def prepared(self) -> Iterator[None]:
        probe = f"{unique()}.tmp"
        try:
            self.create(probe, b"first")
            replaced = self.create(probe, b"second")
            self.remove(probe)
        except OSError as error:
            raise InputError(
                f"Cannot write in {self}: {error}. Check the bucket's name."
            ) from error
        if replaced:
            raise InputError(
                f"The server of {self} ignores If-None-Match, which dscan needs to commit safely. "
                "Upgrade it, or write to a file system and copy the output afterwards."
            )
        yield

    def make(self, name: str) -> None:
        """A folder is only what its keys have in common."""

    def exists(self, name: str = "") -> bool:
        with _s3() as s3:
            try:
                s3.info(self._key(name))
            except FileNotFoundError:
                return False
            return True

    def is_vacant(self) -> bool:
        with _s3() as s3:
            return not self.list() and not s3.isfile(self.prefix)

    def list(self, name: str = "") -> Sequence[str]:
        start = f"{self._key(name)}/"
        with _s3() as s3, suppress(FileNotFoundError):
            keys = s3.ls(self._key(name), detail=False)
            return sorted({key[len(start) :].strip("/") for key in keys} - {""})
        return []

    def open(self, name: str) -> BinaryIO:
        with _s3() as s3:
            file: BinaryIO = s3.open(self._key(name), "rb", cache_type="none")
            return file

    def read(self, name: str) -> bytes:
        with _s3() as s3:
            return bytes(s3.cat_file(self._key(name), max_concurrency=1))

    @contextmanager
    def write(self, name: str) -> Iterator[BinaryIO]:
        with _s3() as s3:
            file = s3.open(self._key(name), "wb", block_size=_UPLOAD_BYTES)
            try:
                yield file
                file.close()
            except BaseException:
                file.closed = True
                with suppress(Exception):
                    file.discard()
                raise

    def create(self, name: str, content: bytes) -> bool:
        with _s3() as s3:
            try:
                s3.pipe_file(self._key(name), content, mode="create")
            except OSError:
                # Servers refuse an existing key in several ways. And a request whose answer was
                # lost is sent again, and then meets its own work.
                with suppress(FileNotFoundError):
                    return self.read(name) == content
                raise
            return True

    def empty(self, name: str) -> None:
        with _s3() as s3:
            s3.pipe_file(self._key(name), b"")

    def publish(self, source: str, name: str) -> None:
        with _s3() as s3:
            try:
                s3.cp_file(self._key(source), self._key(name))
            except FileNotFoundError:
                if not self.exists(name):
                    raise
            else:
                s3.rm_file(self._key(source))

    @contextmanager
    def scratch(self, name: str) -> Iterator[Path]:
        # As on a file system, the name shows whose leftovers these are after a crash.
        self.create(name, b"")
        with tempfile.TemporaryDirectory(prefix="dscan-") as path:
            try:
                yield Path(path) / name
            finally:
                self.remove(name)

    def take(self, source: Path, name: str) -> None:
        with _s3() as s3:
            if source.is_dir():
                s3.put(f"{source}/", f"{self._key(name)}/", recursive=True, batch_size=16)
            else:
                s3.put_file(str(source), self._key(name))

    def remove(self, name: str) -> None:
        with _s3() as s3, suppress(FileNotFoundError):
            s3.rm(self._key(name), recursive=True)
