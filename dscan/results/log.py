"""The commit log: the one place that says which tiles are done and where their hits are.

Records are numbered, and each can be created only once. Each holds the whole state, so the last
is all that a reader needs, and earlier ones are emptied. A file counts only once a record names it.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from dscan.errors import InputError
from dscan.results.manifest import Names, read_manifest
from dscan.results.permuted import Permuted
from dscan.storage import Folder

_RECORDS_KEPT = 4


@dataclass(frozen=True, kw_only=True)
class State:
    number: int = 0
    """Of this record, from 1."""
    complete: bool = False
    tiles: list[list[int]] = field(default_factory=list)
    """Half-open ranges of the tiles that are done."""
    pairs_done: int = 0
    hits: int = 0
    parts: int = 0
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
    permuted: Permuted = field(default_factory=dict)


def read_state(folder: Folder, names: Names) -> State:
    unreadable = None
    while records := [name for name in folder.list(names.log) if name.endswith(".json")]:
        last = f"{names.log}/{records[-1]}"
        try:
            return State(**json.loads(folder.read(last)))
        except (ValueError, TypeError) as error:
            # A record that has just been emptied has a successor.
            if last == unreadable:
                raise InputError(
                    f"{folder / last} is damaged. Copy it again, or scan again with --overwrite."
                ) from error
            unreadable = last
    return State()


def append(folder: Folder, names: Names, state: State) -> bool:
    """Record `state`, unless another run has taken its number or replaced the job."""
    try:
        if not folder.create(names.record(state.number), json.dumps(vars(state)).encode()):
            return False
    except FileNotFoundError:
        return False
    # On S3 a record can be created though the job's folder has been removed.
    manifest = read_manifest(folder)
    if manifest is None or manifest.id != names.id:
        folder.remove(names.record(state.number))
        return False
    if state.number > _RECORDS_KEPT:
        with suppress(OSError):
            folder.empty(names.record(state.number - _RECORDS_KEPT))
    return True


def published_parts(folder: Folder, names: Names, state: State) -> list[str]:
    """The hit table's files. Only those of the last record may be yet to come."""
    present = set(folder.list())
    parts = [names.part(number) for number in range(max(state.parts, 1))]
    for number, part in enumerate(parts[: state.parts]):
        if part not in present and number not in state.publish.values():
            raise InputError(
                f"{folder / part} is missing. Copy the result again, or scan again with "
                "--overwrite."
            )
    return [part for part in parts if part in present]
