"""Removing from a complete result what killed runs have left, and nothing of a live run's."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dscan.fs import Folder
from dscan.fs.folder import is_lock
from dscan.fs.lock import has_ended, is_free, is_from_here, locked, temporary_name
from dscan.results.log import State, record_numbers
from dscan.results.manifest import INTERNAL, Manifest, Names, keep_copy, other_jobs, read_manifest
from dscan.results.soundness import stray_parts

logger = logging.getLogger(__name__)

_TOKEN = ".token."


@contextmanager
def token_in(folder: Folder, job: str) -> Iterator[str]:
    """Make a file which shows that this process is at work on `job`, and give its name."""
    with temporary_name(folder / INTERNAL, f"{_TOKEN}{job}") as name:
        folder.put(f"{INTERNAL}/{name}", b"")
        yield f"{INTERNAL}/{name}"


def remove_leftovers(folder: Folder, manifest: Manifest, state: State, has_run: bool) -> None:
    """Delete from a complete result the files of killed runs, and parts that the log lacks.

    A run on another machine may be alive, so its files go only if this one `has_run` the job.
    """
    internal = folder / INTERNAL
    # The result may be another user's, and is sound without this.
    with suppress(OSError):
        keep_copy(folder, manifest)
        is_stale = any(map(is_lock, internal.list())) and is_free(internal)
        strays = stray_parts(folder, state)
        leftovers = [*_find_leftovers(folder, manifest, has_run), *strays]
        if not leftovers and not is_stale:
            return
        with locked(internal):
            # What was listed may be the work of a run that has taken over since.
            now = read_manifest(folder)
            last = record_numbers(folder, manifest.names)[-1:]
            if now and (now.id, last) == (manifest.id, [state.number]):
                for name in leftovers:
                    folder.remove(name)
                for name in strays:
                    logger.warning("%s was not in the log, and is removed.", folder / name)


def _find_leftovers(folder: Folder, manifest: Manifest, has_run: bool) -> Iterator[str]:
    """Yield the tokens, job folders and temporary files that no live run needs."""
    # Before the tokens, since a run makes its token before its job's folder.
    homes = other_jobs(folder, manifest)
    names = manifest.names
    live = set()
    for name in folder.list(INTERNAL):
        if name.startswith(_TOKEN) and not has_ended(name) and (is_from_here(name) or not has_run):
            live.add(Names(name.removeprefix(_TOKEN).partition("-")[0]).home)
        elif name.startswith(_TOKEN) or name.endswith(".token"):
            yield f"{INTERNAL}/{name}"
    yield from (home for home in homes if home not in live)
    if folder.exists(names.work):
        yield names.work
    parents = [names.home, names.log]
    if live <= {names.home}:
        parents.append(INTERNAL)
    for parent in parents:
        yield from (f"{parent}/{name}" for name in folder.list(parent) if name.endswith(".tmp"))
