"""The commit log: the one place that says which tiles are done and where their hits are.

Records are numbered, and each can be created only once. Each holds the whole state, so the last
is all that a reader needs, and earlier ones are emptied. A file counts only once a record names it.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict

from dscan.fs import Folder, checksums
from dscan.messages.errors import Damaged
from dscan.results.files import Entry, damaged
from dscan.results.manifest import Manifest, Names, parts_in, read_manifest
from dscan.tiles import Ranges

RECORDS_KEPT = 4


class PassState(TypedDict, total=False):
    """How far a pass has come, other than the one whose hits are the table."""

    tiles: list[list[int]]
    done: int
    file: str
    """It holds what those tiles have been merged into, until the job is complete."""


@dataclass(frozen=True, kw_only=True)
class State:
    """One record of the log, which says all that a job has done."""

    number: int = 0
    """Of this record, from 1."""
    job: str = ""
    complete: bool = False
    tiles: list[list[int]] = field(default_factory=list)
    """Half-open ranges of the tiles whose hits are committed."""
    pairs_done: int = 0
    hits: int = 0
    parts: int = 0
    """The number of the next part. Those of parts that were lost are not used again."""
    files: dict[str, Entry] = field(default_factory=dict)
    """Every file that counts, by its name in the result."""
    publish: dict[str, int] = field(default_factory=dict)
    """Files in the work folder, and the number of the part that each becomes or replaces."""
    growing_part: int | None = None
    """A part so small that the next waiting hits will join it."""
    waiting: list[str] = field(default_factory=list)
    """Files in the work folder with hits that do not yet fill a part."""
    waiting_hits: int = 0
    tallies: dict[str, int] = field(default_factory=dict)
    best: list[dict[str, Any]] = field(default_factory=list)
    workers: list[dict[str, Any]] = field(default_factory=list)
    seconds: float = 0.0
    passes: dict[str, PassState] = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)
    """What the analysis has found beside its rows."""

    def progress(self, key: str | None) -> tuple[Ranges, int]:
        """Return the tiles and the units that are done: of a pass, or else of the hit table."""
        if key is None:
            return Ranges(self.tiles), self.pairs_done
        saved = self.passes.get(key, {})
        if saved.get("file") not in self.files:
            return Ranges(), 0
        return Ranges(saved["tiles"]), saved["done"]

    @property
    def table(self) -> list[str]:
        """Return the names of the hit table's parts."""
        return sorted(parts_in(self.files))

    def draft_of(self, name: str) -> str | None:
        """Return where a part of the last record lies until it is published, or None."""
        names = Names(self.job)
        drafts = (draft for draft, number in self.publish.items() if names.part(number) == name)
        return next((f"{names.work}/{draft}" for draft in drafts), None)


def record_numbers(folder: Folder, names: Names) -> list[int]:
    """Return the numbers of the records in a job's log, ascending."""
    stems = (name.removesuffix(".json") for name in folder.list(names.log))
    return [int(stem) for stem in stems if len(stem) == 8 and stem.isdecimal()]


def read_state(folder: Folder, manifest: Manifest) -> State:
    """Read the last record of a job's log, and raise `Damaged` if that is not sound."""
    names = manifest.names
    unreadable = None
    while numbers := record_numbers(folder, names):
        try:
            return read_record(folder, manifest, numbers[-1])
        except Damaged:
            # A record that has just been emptied has a successor.
            if numbers[-1] == unreadable:
                raise
            unreadable = numbers[-1]
    if manifest.format_version > 1 or parts_in(folder.list()):
        raise damaged(folder, names.log, "is missing or empty")
    return _from_format_1({}, names)


def last_sound_state(folder: Folder, manifest: Manifest) -> State:
    """Read the last record that is sound. If a later one is not, the job counts as unfinished."""
    with suppress(Damaged):
        return read_state(folder, manifest)
    numbers = record_numbers(folder, manifest.names)
    state = State(job=manifest.id)
    for number in numbers[-RECORDS_KEPT:]:
        with suppress(Damaged):
            state = read_record(folder, manifest, number)
    return replace(state, number=max(numbers, default=0), complete=False)


def read_record(folder: Folder, manifest: Manifest, number: int) -> State:
    """Read one record, and check its checksum, its job and its number."""
    name = manifest.names.record(number)
    try:
        fields = json.loads(folder.read(name))
        if checksums.KEY in fields:
            state = State(**checksums.checked(fields))
        elif manifest.format_version == 1:
            state = _from_format_1(fields, manifest.names)
        else:
            raise ValueError("it has no checksum")
    except (ValueError, TypeError, KeyError, RecursionError, FileNotFoundError) as error:
        raise damaged(folder, name, "is damaged") from error
    if (state.job, state.number) != (manifest.id, number):
        raise damaged(folder, name, "is another record than its name says")
    return state


def _from_format_1(fields: dict[str, Any], names: Names) -> State:
    """Convert a record of format 1, which has no entries for its files and only one other pass."""
    state = State(**{key: fields[key] for key in fields if key != "permuted"})
    if permuted := fields.get("permuted"):
        done = PassState(tiles=permuted["tiles"], done=permuted["pairs_done"])
        ended = {"permuted": permuted} if "threshold" in permuted else {}
        state = replace(state, passes={"permute-0": done}, summary=ended)
    parts = map(names.part, range(max(state.parts, int(state.complete))))
    files = [names.variants, *parts, *(f"{names.work}/{name}" for name in state.waiting)]
    return replace(state, job=names.id, files={name: {} for name in files})


def create(folder: Folder, state: State) -> bool:
    """Write a record, and return False if one of its number exists."""
    content = json.dumps(checksums.with_checksum(vars(state))).encode()
    return folder.create(Names(state.job).record(state.number), content)


def append(folder: Folder, names: Names, state: State) -> bool:
    """Record `state`, unless another run has taken its number or replaced the job."""
    try:
        if not create(folder, state):
            return False
    except FileNotFoundError:
        return False
    # On S3 a record can be created though the job's folder has been removed.
    manifest = read_manifest(folder)
    if manifest is None or manifest.id != names.id:
        folder.remove(names.record(state.number))
        return False
    if state.number > RECORDS_KEPT:
        with suppress(OSError):
            folder.put(names.record(state.number - RECORDS_KEPT), b"")
    return True
