"""The commit log: the one place that says which tiles are done and where their hits are.

Records are numbered, and each can be created only once. Each holds the whole state, so the last
is all that a reader needs. A file counts only once a record names it.
"""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from dscan.errors import InputError
from dscan.results.folder import Folder
from dscan.results.manifest import Names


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
    publish: list[str] = field(default_factory=list)
    """Files in the work folder that become the last of the parts, in order."""
    waiting: list[str] = field(default_factory=list)
    """Files in the work folder with hits that do not yet fill a part."""
    waiting_hits: int = 0
    tallies: dict[str, int] = field(default_factory=dict)
    best: list[dict[str, Any]] = field(default_factory=list)
    workers: list[dict[str, Any]] = field(default_factory=list)
    seconds: float = 0.0


def read_state(folder: Folder, names: Names) -> State:
    records = [name for name in folder.list(names.log) if name.endswith(".json")]
    if not records:
        return State()
    last = f"{names.log}/{records[-1]}"
    try:
        return State(**json.loads(folder.read(last)))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{folder.path(last)} is damaged. Copy it again, or scan again with --overwrite."
        ) from error


def append(folder: Folder, names: Names, state: State) -> bool:
    """Record `state`, unless another run has taken its number or replaced the job."""
    try:
        return folder.create(names.record(state.number), json.dumps(asdict(state)).encode())
    except FileNotFoundError:
        return False


def published_parts(folder: Folder, names: Names, state: State) -> list[str]:
    """The hit table's files. Only those of the last record may be yet to come."""
    present = set(folder.list())
    parts = [names.part(number) for number in range(max(state.parts, 1))]
    for part in parts[: state.parts - len(state.publish)]:
        if part not in present:
            raise InputError(
                f"{folder.path(part)} is missing. Copy the result again, or scan again with "
                "--overwrite."
            )
    return [part for part in parts if part in present]
