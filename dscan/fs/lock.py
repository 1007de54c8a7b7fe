"""One writer at a time in a folder, on any storage, without a lock that outlives its holder.

A writer puts down a file of its own and then lists the folder. Of two that do so at once, at least
one sees the other, and steps back. A holder keeps changing its file, to show that it lives.
"""

import logging
import os
import random
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import psutil

from dscan.fs.checksums import checksum
from dscan.fs.folder import Folder, is_lock
from dscan.fs.paths import unique
from dscan.messages.errors import DscanError

logger = logging.getLogger(__name__)

BEAT_SECONDS = 2.0
"""How often a holder changes its file."""
SILENT_SECONDS = 30.0
"""For how long a file must stay unchanged before its holder is taken for dead."""

_names_in_use: set[str] = set()


@contextmanager
def locked(folder: Folder) -> Iterator[None]:
    """Hold a folder's lock, first waiting for any other holder and making the folder."""
    done = threading.Event()

    def beat() -> None:
        """Rewrite the lock's file at intervals, until it is released or another run removes it."""
        for number in count(1):
            if done.wait(BEAT_SECONDS):
                return
            with suppress(OSError):
                if not folder.exists(name):
                    return
                folder.put(name, b"%d" % number)

    beating = threading.Thread(target=beat, name="dscan-lock", daemon=True)
    with temporary_name(folder) as name:
        _acquire(folder, name)
        beating.start()
        try:
            yield
        finally:
            done.set()
            beating.join()


def check_still_locked(folder: Folder) -> None:
    """Raise an error if this process stalled and lost the lock. Call it before destroying data."""
    if _names_in_use.isdisjoint(_list_locks(folder)):
        raise DscanError(
            f"This run stalled for so long that another took its turn in {folder}. "
            "Run the same command again."
        )


def process_name(prefix: str) -> str:
    """Return a new, unique name that holds the IDs of this machine and process."""
    return f"{prefix}-{_machine_id()}-{os.getpid()}-{unique()}"


@contextmanager
def temporary_name(folder: Folder, prefix: str = ".lock") -> Iterator[str]:
    """Yield a `process_name` for a temporary file in `folder`, and remove that file at the end."""
    name = process_name(prefix)
    _names_in_use.add(name)
    try:
        yield name
    finally:
        _names_in_use.discard(name)
        with suppress(OSError):
            folder.remove(name)


def is_from_here(name: str) -> bool:
    """Tell whether a `process_name` was made on this machine."""
    return name.split("-")[-3:-2] == [_machine_id()]


def has_ended(name: str) -> bool:
    """Tell whether it is certain that the maker of a `process_name` no longer needs it."""
    return _is_alive(name) is False


def is_free(folder: Folder) -> bool:
    """Tell whether it is certain, without waiting, that nobody holds a folder's lock."""
    return all(map(has_ended, _list_locks(folder)))


def _acquire(folder: Folder, lock_name: str) -> None:
    """Wait until the file `lock_name` is the only lock in the folder."""
    last_beats: dict[str, tuple[bytes, float]] = {}
    started = time.monotonic()
    has_logged = False
    while True:
        # Every lock is looked at in each round, so that all their silences are timed at once.
        are_gone = [_remove_if_abandoned(folder, name, last_beats) for name in _list_locks(folder)]
        if all(are_gone):
            folder.make("")
            # The last holder may remove the folder with its lock.
            with suppress(FileNotFoundError):
                folder.put(lock_name, b"0")
                if _list_locks(folder) == [lock_name]:
                    return
                folder.remove(lock_name)
        waited = time.monotonic() - started
        if waited > BEAT_SECONDS and not has_logged:
            logger.info("Waiting for another run, which is writing in %s.", folder)
            has_logged = True
        time.sleep(random.SystemRandom().uniform(0, min(0.05 + waited / 4, BEAT_SECONDS)))


def _list_locks(folder: Folder) -> list[str]:
    """List the names of the lock files in a folder."""
    return list(filter(is_lock, folder.list()))


def _remove_if_abandoned(
    folder: Folder, name: str, last_beats: dict[str, tuple[bytes, float]]
) -> bool:
    """Remove a lock whose holder has died or fallen silent, and return whether it is gone.

    `last_beats` keeps each lock's content and when that last changed, by this machine's clock.
    """
    is_alive = _is_alive(name)
    if is_alive is None:
        try:
            content = folder.read(name)
        except FileNotFoundError:
            return True
        if name not in last_beats or last_beats[name][0] != content:
            last_beats[name] = content, time.monotonic()
        is_alive = time.monotonic() - last_beats[name][1] < SILENT_SECONDS
    if not is_alive:
        folder.remove(name)
    return not is_alive


def _is_alive(name: str) -> bool | None:
    """Tell whether the maker of a `process_name` still holds it; None if that is uncertain."""
    if not is_from_here(name):
        return None
    process = name.split("-")[-2]
    if int(process) == os.getpid():
        return name in _names_in_use
    try:
        status = psutil.Process(int(process)).status()
    except psutil.NoSuchProcess:
        # Another user's processes may be hidden, but can still be signalled in vain.
        return None if psutil.pid_exists(int(process)) else False
    # A running process may only have inherited the ID. A suspended one cannot change its file.
    return {psutil.STATUS_ZOMBIE: False, psutil.STATUS_STOPPED: True}.get(status)


def _machine_id() -> str:
    """Return an ID that processes share if they see each other under the same process IDs."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts += [
            Path("/proc/sys/kernel/random/boot_id").read_text(),
            os.readlink("/proc/self/ns/pid"),
        ]
    return checksum(repr(parts).encode())
