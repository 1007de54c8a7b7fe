"""Reading all of a result's files, and what is left of its state without the damaged ones."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from dscan.fs import Folder
from dscan.messages.errors import Damaged
from dscan.results import log
from dscan.results.files import Entry, damaged, entry_of, join_entries, read_file
from dscan.results.log import State
from dscan.results.manifest import Manifest, faults_of_copy, parts_in
from dscan.results.parts import unpack_rows
from dscan.tiles import Ranges

_THREADS = 4


class Findings(NamedTuple):
    sound: dict[str, Entry]
    faults: dict[str, Damaged]
    """By the file's name."""


def examine(folder: Folder, manifest: Manifest, state: State) -> Findings:
    """Every file that `state` names. One of format 1 gets an entry, if it can be read whole."""

    def read(name: str, entry: Entry) -> Entry | Damaged:
        try:
            content = read_file(folder, name, entry, state.draft_of(name))
            return entry if "checksum" in entry else _parsed(folder, manifest, name, content)
        except Damaged as error:
            return error

    with ThreadPoolExecutor(_THREADS) as pool:
        found = dict(
            zip(state.files, pool.map(read, state.files, state.files.values()), strict=True)
        )
    faults = {name: one for name, one in found.items() if isinstance(one, Damaged)}
    sound = {name: one for name, one in found.items() if not isinstance(one, Damaged)}
    for name in set(manifest.tables) - found.keys():
        faults[name] = damaged(folder, name, "is not in the log")
    rows = sum(entry.get("rows", 0) for entry in sound.values())
    # The waiting hits of --top may yet displace others.
    if not faults and min(rows, manifest.top or rows) != state.hits:
        how = f"has {rows:,} rows in its files, and {state.hits:,} in its log"
        faults = dict.fromkeys(sound.keys() - manifest.tables, damaged(folder, "", how))
        sound = {name: sound[name] for name in manifest.tables}
    return Findings(sound, faults)


def _parsed(folder: Folder, manifest: Manifest, name: str, content: bytes) -> Entry:
    try:
        if name == manifest.names.variants:
            pa.ipc.open_file(content).read_all().validate(full=True)
            return entry_of(content)
        if parts_in([name]):
            rows = pq.ParquetFile(pa.BufferReader(content)).read().num_rows
        else:
            rows = sum(map(len, unpack_rows(content)))
        return {**entry_of(content), "rows": rows}
    except (pa.ArrowException, OSError, ValueError) as error:
        raise damaged(folder, name, f"is damaged ({error})") from error


def without_losses(manifest: Manifest, state: State, findings: Findings) -> State:
    """With the tiles of the damaged files still to do."""
    names, files = manifest.names, findings.sound
    lost = [state.files[name] for name in findings.faults if name.endswith((".parquet", ".arrows"))]
    state = replace(state, files=files, publish={}, complete=state.complete and not findings.faults)
    if not lost:
        return state
    # With --top, other tiles have passed over hits that the lost ones were better than.
    if manifest.top or not all("tiles" in entry for entry in lost):
        files = {name: entry for name, entry in files.items() if "rows" not in entry}
        kept = {name: getattr(state, name) for name in ("passes", "summary", "seconds", "workers")}
        return State(number=state.number, job=state.job, files=files, **kept)
    share, tallies = join_entries(lost), Counter(state.tallies)
    tallies.subtract(share["tallies"])
    waiting = [name for name in state.waiting if f"{names.work}/{name}" in files]
    is_growing = state.growing_part is not None and names.part(state.growing_part) in files
    return replace(
        state,
        tiles=Ranges(state.tiles).without(Ranges(share["tiles"])).to_list(),
        pairs_done=state.pairs_done - share["pairs"],
        hits=state.hits - share["rows"],
        tallies=dict(tallies),
        growing_part=state.growing_part if is_growing else None,
        waiting=waiting,
        waiting_hits=sum(files[f"{names.work}/{name}"]["rows"] for name in waiting),
    )


def stray_parts(folder: Folder, state: State) -> list[str]:
    """Other programs would read them as part of the table."""
    # A record of format 1 does not count the part that only shows the columns.
    known = {*state.files, *[f"part-00000-{state.job[:8]}.parquet"] * (not state.parts)}
    return [name for name in parts_in(folder.list()) if name not in known]


def faults_of_result(folder: Folder, manifest: Manifest) -> list[str]:
    """A sentence on each damaged file. Those that a running scan changes are looked at again."""
    try:
        faults: dict[str, Damaged] = {}
        state = log.read_state(folder, manifest)
        for _ in range(5):
            faults, strays = examine(folder, manifest, state).faults, stray_parts(folder, state)
            faults |= {name: damaged(folder, name, "is not in the log") for name in strays}
            before, state = state, log.read_state(folder, manifest)
            if not faults or state.number == before.number:
                break
    except Damaged as error:
        return [str(error)]
    of_files = [*dict.fromkeys(map(str, faults.values()))]
    return of_files + faults_of_copy(folder, manifest, state.complete)


def state_to_continue(folder: Folder, manifest: Manifest) -> State:
    """It is complete only if all of its files are sound."""
    state = log.last_sound_state(folder, manifest)
    if state.complete and (findings := examine(folder, manifest, state)).faults:
        return without_losses(manifest, state, findings)
    return state
