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

BEAT_SECONDS, SILENT_SECONDS = 2.0, 30.0

_own: set[str] = set()


@contextmanager
def locked(folder: Folder) -> Iterator[None]:
    """It waits for any other holder, and makes the folder if need be."""
    done = threading.Event()

    def beat() -> None:
        for number in count(1):
            if done.wait(BEAT_SECONDS):
                return
            with suppress(OSError):
                if not folder.exists(name):
                    return
                folder.put(name, b"%d" % number)

    beating = threading.Thread(target=beat, name="dscan-lock", daemon=True)
    with passing_name(folder) as name:
        _acquire(folder, name)
        beating.start()
        try:
            yield
        finally:
            done.set()
            beating.join()


def check_still_locked(folder: Folder) -> None:
    """Call it before a step that destroys something: a stalled holder may have lost its turn."""
    if _own.isdisjoint(_locks(folder)):
        raise DscanError(
            f"This run stalled for so long that another took its turn in {folder}. "
            "Run the same command again."
        )


def process_name(prefix: str) -> str:
    """Return a new name that tells this process and its machine."""
    return f"{prefix}-{_machine()}-{os.getpid()}-{unique()}"


@contextmanager
def passing_name(folder: Folder, prefix: str = ".lock") -> Iterator[str]:
    """Give a `process_name` for a file that is removed at the end."""
    _own.add(name := process_name(prefix))
    try:
        yield name
    finally:
        _own.discard(name)
        with suppress(OSError):
            folder.remove(name)


def is_from_here(name: str) -> bool:
    """Whether a `process_name` was made on this machine."""
    return name.split("-")[-3:-2] == [_machine()]


def has_ended(name: str) -> bool:
    """Whether it is certain that the maker of a `process_name` no longer needs it."""
    return _is_alive(name) is False


def is_free(folder: Folder) -> bool:
    """Whether it is certain, without waiting, that nobody holds the lock."""
    return all(map(has_ended, _locks(folder)))


def _acquire(folder: Folder, own: str) -> None:
    heard: dict[str, tuple[bytes, float]] = {}
    started, has_said = time.monotonic(), False
    while True:
        if not [name for name in _locks(folder) if not _has_gone(folder, name, heard)]:
            folder.make("")
            # The last holder may remove the folder with its lock.
            with suppress(FileNotFoundError):
                folder.put(own, b"0")
                if _locks(folder) == [own]:
                    return
                folder.remove(own)
        waited = time.monotonic() - started
        if waited > BEAT_SECONDS and not has_said:
            logger.info("Waiting for another run, which is writing in %s.", folder)
            has_said = True
        time.sleep(random.SystemRandom().uniform(0, min(0.05 + waited / 4, BEAT_SECONDS)))


def _locks(folder: Folder) -> list[str]:
    return list(filter(is_lock, folder.list()))


def _has_gone(folder: Folder, name: str, heard: dict[str, tuple[bytes, float]]) -> bool:
    """If so, its file is removed. Silence is timed here, since machines' clocks differ."""
    if (is_alive := _is_alive(name)) is None:
        try:
            content = folder.read(name)
        except FileNotFoundError:
            return True
        if name not in heard or heard[name][0] != content:
            heard[name] = content, time.monotonic()
        is_alive = time.monotonic() - heard[name][1] < SILENT_SECONDS
    if not is_alive:
        folder.remove(name)
    return not is_alive


def _is_alive(name: str) -> bool | None:
    """None for a holder on another machine."""
    if not is_from_here(name):
        return None
    process = name.split("-")[-2]
    if int(process) == os.getpid():
        return name in _own
    try:
        status = psutil.Process(int(process)).status()
    except psutil.NoSuchProcess:
        # Another user's processes may be hidden, but can still be signalled in vain.
        return None if psutil.pid_exists(int(process)) else False
    # One that runs may only have inherited the number. One that is suspended cannot beat.
    return {psutil.STATUS_ZOMBIE: False, psutil.STATUS_STOPPED: True}.get(status)


def _machine() -> str:
    """The same for processes that know each other by the same numbers."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts += [
            Path("/proc/sys/kernel/random/boot_id").read_text(),
            os.readlink("/proc/self/ns/pid"),
        ]
    return checksum(repr(parts).encode())
