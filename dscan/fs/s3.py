"""A folder on S3-compatible storage. Each process finds its own credentials, as AWS tools do."""

import os
import re
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path
from typing import Any, BinaryIO

from dscan.fs.folder import is_lock
from dscan.fs.lock import temporary_name
from dscan.messages.errors import InputError

_UPLOAD_BYTES = 8 << 20
_KEYS_AT_ONCE = 1000
# Seconds before each further try of what botocore does not try again.
PAUSES = (0.1, 0.3, 1.0, 3.0)


@lru_cache(maxsize=1)
def _connection(_settings: tuple[tuple[str, str], ...]) -> Any:
    """Return the cached s3fs connection, which is made anew when the AWS settings change."""
    try:
        from s3fs import S3FileSystem
    except ImportError as error:
        raise InputError(
            "s3:// paths need dscan's s3 extra. In a clone of dscan, run: pip install '.[s3]'"
        ) from error
    # Other processes write here too, so nothing that was seen before can be trusted. And R2 wants
    # all parts of an upload but the last to have one size.
    return S3FileSystem(use_listings_cache=False, skip_instance_cache=True, fixed_upload_size=True)


@contextmanager
def _file_system() -> Iterator[Any]:
    """Yield the s3fs file system, and turn botocore's errors into OSErrors with a remedy."""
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
    except (FileNotFoundError, FileExistsError):
        raise
    except OSError as error:
        if not isinstance(error.__cause__, exceptions.ClientError):
            raise
        # botocore has tried again what may pass. Whatever it was, it says nothing of the data.
        raise ConnectionError(f"the S3 server has failed ({error.__cause__})") from error.__cause__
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
    """A `Folder` that is a prefix of keys in an S3 bucket."""

    prefix: str
    """The bucket, and any key after it."""

    @classmethod
    def at(cls, url: str) -> "S3Folder":
        """Make the folder for an s3:// address, refusing credentials and wildcards in it."""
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
        """Return the bucket and key of a name in this folder."""
        return f"{self.prefix}/{name}" if name else self.prefix

    def parents(self) -> Sequence["S3Folder"]:
        """List the prefixes that hold this one, from the nearest to the bucket."""
        steps = self.prefix.split("/")
        return [S3Folder("/".join(steps[:count])) for count in range(len(steps) - 1, 0, -1)]

    def resolved(self) -> "S3Folder":
        """Return this folder, since S3 has no links to follow."""
        return self

    def beside(self, suffix: str) -> "S3Folder":
        """Return the prefix with `suffix` added, or for a whole bucket a folder inside it."""
        # Beside a bucket would lie another bucket, which may be a stranger's.
        return S3Folder(self.prefix + suffix) if self.parents() else self / suffix

    def prepared_for_owner(self) -> AbstractContextManager[None]:
        """Do nothing, since the bucket's policy decides who may read a prefix."""
        return nullcontext()

    @contextmanager
    def prepared(self, will_create: bool = False) -> Iterator[None]:
        """Refuse the prefix as an output unless it is writable and honours If-None-Match."""
        try:
            with temporary_name(self) as probe:
                self.create(probe, b"first")
                replaced = self.create(probe, b"second")
        except (FileNotFoundError, PermissionError) as error:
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
        """Do nothing, since a folder on S3 is only the prefix that its keys share."""

    def exists(self, name: str = "") -> bool:
        """Tell whether an object or a prefix of this name exists."""
        with _file_system() as s3:
            try:
                s3.info(self._key(name))
            except FileNotFoundError:
                return False
            return True

    def is_vacant(self) -> bool:
        """Tell whether this address is no object, and has nothing under it but locks."""
        with _file_system() as s3:
            if not all(is_lock(name) for name in self.list()):
                return False
            # fsspec's own test for a file takes any failure for a no.
            with suppress(FileNotFoundError):
                return bool(s3.info(self.prefix)["type"] != "file")
        return True

    def list(self, name: str = "") -> Sequence[str]:
        """List the names directly under a prefix, sorted."""
        start = f"{self._key(name)}/"
        with _file_system() as s3, suppress(FileNotFoundError):
            keys = s3.ls(self._key(name), detail=False)
            return sorted({key[len(start) :].strip("/") for key in keys} - {""})
        return []

    def sizes(self) -> Mapping[str, int]:
        """Map the name of each object directly under this prefix to its size in bytes."""
        with _file_system() as s3, suppress(FileNotFoundError):
            return {
                entry["name"].rpartition("/")[2]: entry["size"]
                for entry in s3.ls(self.prefix, True)
            }
        return {}

    def open(self, name: str) -> BinaryIO:
        """Open an object for reading, without a cache."""
        with _file_system() as s3:
            file: BinaryIO = s3.open(self._key(name), "rb", cache_type="none")
            return file

    def read(self, name: str) -> bytes:
        """Download an object's whole content."""
        with _file_system() as s3:
            return bytes(s3.cat_file(self._key(name), max_concurrency=1))

    @contextmanager
    def write(self, name: str) -> Iterator[BinaryIO]:
        """Open an object for upload, which is completed at the end or discarded on an error."""
        with _file_system() as s3:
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
        """Upload an object unless its key exists. Return whether the key now has `content`."""
        for pause in (*PAUSES, None):
            try:
                with _file_system() as s3:
                    s3.pipe_file(self._key(name), content, mode="create")
                return True
            except OSError as error:
                # Servers refuse an existing key in several ways. And a request whose answer was
                # lost is sent again, and then meets its own work.
                with suppress(FileNotFoundError):
                    return self.read(name) == content
                answer = getattr(error.__cause__, "response", {}).get("ResponseMetadata", {})
                if pause is None or answer.get("HTTPStatusCode") != HTTPStatus.CONFLICT:
                    raise
                time.sleep(pause)
        raise AssertionError

    def put(self, name: str, content: bytes) -> None:
        """Upload a small object in place of any there."""
        with _file_system() as s3:
            s3.pipe_file(self._key(name), content)

    def publish(self, source: str, name: str) -> None:
        """Copy an object to its final name, and delete the source. Doing so again does no harm."""
        with _file_system() as s3:
            try:
                s3.cp_file(self._key(source), self._key(name))
            except FileNotFoundError:
                if not self.exists(name):
                    raise
            else:
                s3.rm_file(self._key(source))

    @contextmanager
    def scratch(self, name: str) -> Iterator[Path]:
        """Yield a path in a local temporary folder, marked by an empty object while in use."""
        # As on a file system, the name shows whose leftovers these are after a crash.
        self.create(name, b"")
        with tempfile.TemporaryDirectory(prefix="dscan-") as path:
            try:
                yield Path(path) / name
            finally:
                self.remove(name)

    def take(self, source: Path, name: str) -> None:
        """Upload a local file or a flat folder under `name`."""
        with _file_system() as s3:
            if source.is_dir():
                s3.put(f"{source}/", f"{self._key(name)}/", recursive=True, batch_size=16)
            else:
                s3.put_file(str(source), self._key(name))

    def remove(self, name: str) -> None:
        """Delete an object, and all objects under its name."""
        bucket, _, key = self._key(name).partition("/")
        with _file_system() as s3, suppress(FileNotFoundError):
            keys = [key, *(path.partition("/")[2] for path in s3.find(f"{bucket}/{key}/"))]
            for first in range(0, len(keys), _KEYS_AT_ONCE):
                _delete_keys(s3, bucket, set(keys[first : first + _KEYS_AT_ONCE]))


def _delete_keys(s3: Any, bucket: str, keys: set[str]) -> None:
    """Delete objects, trying again those that the server reports as not deleted.

    Its answer is a success even if keys have stayed, and s3fs does not look further.
    """
    for pause in (0, *PAUSES):
        time.sleep(pause)
        request = {"Objects": [{"Key": key} for key in sorted(keys)], "Quiet": True}
        errors = s3.call_s3("delete_objects", Bucket=bucket, Delete=request).get("Errors", [])
        keys = {error["Key"] for error in errors if error["Code"] != "NoSuchKey"}
        if not keys:
            return
        is_denied = any(error["Code"] == "AccessDenied" for error in errors)
        if is_denied:
            break
    raise (PermissionError if is_denied else ConnectionError)(
        f"s3://{bucket}/{min(keys)} was not deleted ({errors[0]['Code']})"
    )
