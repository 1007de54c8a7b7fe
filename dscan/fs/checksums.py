"""Checksums of what dscan stores. They tell damage, and are no guard against forgery."""

import json
from collections.abc import Mapping
from typing import Any, BinaryIO

from xxhash import xxh3_64, xxh3_64_hexdigest

KEY = "checksum"


def checksum(content: bytes) -> str:
    """Return the XXH3 checksum of some bytes, as 16 hexadecimal digits."""
    return xxh3_64_hexdigest(content)


def with_checksum(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return JSON fields with their checksum added. It depends on the fields' order."""
    return {**fields, KEY: checksum(json.dumps(fields).encode())}


def checked(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Verify and remove the checksum of JSON fields, if they have one; ValueError if wrong."""
    rest = {name: value for name, value in dict(fields).items() if name != KEY}
    if KEY in fields and fields[KEY] != with_checksum(rest)[KEY]:
        raise ValueError("its checksum is wrong")
    return rest


class ChecksumWriter:
    """A wrapper of a file that keeps the size and checksum of all that is written to it."""

    closed = False

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._sum = xxh3_64()
        self.size = 0

    def write(self, content: Any) -> int:
        """Write bytes to the file, and add them to the size and the checksum."""
        self._sum.update(content)
        self.size += memoryview(content).nbytes
        return self._file.write(content)

    def flush(self) -> None:
        """Do nothing, since the file's owner flushes and closes it."""

    close = flush

    @property
    def checksum(self) -> str:
        """Return the checksum of all that has been written."""
        return self._sum.hexdigest()
