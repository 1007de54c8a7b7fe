"""Files that dscan keeps from run to run. Any of them may be lost or damaged, at a cost in time."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

_CHECKSUM_BYTES = 32


def folder() -> Path:
    """Return the cache's folder: DSCAN_CACHE_DIR, or else dscan's in the user's cache."""
    if chosen := os.environ.get("DSCAN_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "dscan")


def digest(*parts: object) -> str:
    """Hash `parts` into a file name for something that depends on them."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def read(name: str) -> bytes | None:
    """Return a cached file's content, or None if it is absent or damaged."""
    try:
        whole = (folder() / name).read_bytes()
    except OSError:
        return None
    content = whole[:-_CHECKSUM_BYTES]
    checksum = whole[-_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


def names(pattern: str) -> list[str]:
    """List the cached files that match a glob pattern."""
    with suppress(OSError):
        return [str(path.relative_to(folder())) for path in folder().glob(pattern)]
    return []


def write(name: str, content: bytes) -> bool:
    """Save a file atomically with its checksum, and return whether that worked."""
    path = folder() / name
    draft = path.with_name(f".{uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content + hashlib.sha256(content).digest())
        draft.replace(path)
    except OSError:
        with suppress(OSError):
            draft.unlink()
        return False
    return True


def remove(name: str) -> None:
    """Delete a cached file, if that is possible."""
    with suppress(OSError):
        (folder() / name).unlink()
