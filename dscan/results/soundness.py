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
from dscan.results.manifest import Manifest, Names, faults_of_copy, parts_in
from dscan.results.parts import unpack_rows
from dscan.tiles import Ranges

_THREADS = 4


class Findings(NamedTuple):
    """Which of a result's files are sound, and what is wrong with the others."""

    sound: dict[str, Entry]
    faults: dict[str, Damaged]
    """By the file's name."""


def examine(folder: Folder, manifest: Manifest, state: State) -> Findings:
    """Read and check every file that `state` names."""

    def check_file(name: str, entry: Entry) -> Entry | Damaged:
        """Return a file's entry if it is sound, and else the error that says why it is not."""
        try:
            content = read_file(folder, name, entry, state.draft_of(name))
            return (
                entry if "checksum" in entry else _entry_by_parsing(folder, manifest, name, content)
            )
        except Damaged as error:
            return error

    with ThreadPoolExecutor(_THREADS) as pool:
        outcomes = pool.map(check_file, state.files, state.files.values())
        checked = dict(zip(state.files, outcomes, strict=True))
    faults = {name: error for name, error in checked.items() if isinstance(error, Damaged)}
    sound = {name: entry for name, entry in checked.items() if not isinstance(entry, Damaged)}
    for name in set(manifest.tables) - checked.keys():
        faults[name] = damaged(folder, name, "is not in the log")
    rows = sum(entry.get("rows", 0) for entry in sound.values())
    # The waiting hits of --top may yet displace others.
    if not faults and min(rows, manifest.top or rows) != state.hits:
        how = f"has {rows:,} rows in its files, and {state.hits:,} in its log"
        faults = dict.fromkeys(sound.keys() - manifest.tables, damaged(folder, "", how))
        sound = {name: sound[name] for name in manifest.tables}
    return Findings(sound, faults)


def _entry_by_parsing(folder: Folder, manifest: Manifest, name: str, content: bytes) -> Entry:
    """Check a file of format 1, which has no checksum, by parsing it, and return its entry."""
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
    """Return `state` without its damaged files, so that their tiles are to do again."""
    names = manifest.names
    files = findings.sound
    lost = [state.files[name] for name in findings.faults if name.endswith((".parquet", ".arrows"))]
    state = replace(state, files=files, publish={}, complete=state.complete and not findings.faults)
    if not lost:
        return state
    # With --top, other tiles have passed over hits that the lost ones were better than.
    if manifest.top or not all("tiles" in entry for entry in lost):
        files = {name: entry for name, entry in files.items() if "rows" not in entry}
        kept = {name: getattr(state, name) for name in ("passes", "summary", "seconds", "workers")}
        return State(number=state.number, job=state.job, files=files, **kept)
    share = join_entries(lost)
    tallies = Counter(state.tallies)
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
    """Return the parts that the log does not name. Other programs would read them as hits."""
    known = set(state.files)
    if not state.parts:
        # A record of format 1 does not count the part that only shows the columns.
        known.add(Names(state.job).part(0))
    return [name for name in parts_in(folder.list()) if name not in known]


def faults_of_result(folder: Folder, manifest: Manifest) -> list[str]:
    """Return a sentence on each damaged file. Look again at any that a running scan changes."""
    try:
        faults: dict[str, Damaged] = {}
        state = log.read_state(folder, manifest)
        for _ in range(5):
            faults = examine(folder, manifest, state).faults
            strays = stray_parts(folder, state)
            faults |= {name: damaged(folder, name, "is not in the log") for name in strays}
            before = state
            state = log.read_state(folder, manifest)
            if not faults or state.number == before.number:
                break
    except Damaged as error:
        return [str(error)]
    of_files = [*dict.fromkeys(map(str, faults.values()))]
    return of_files + faults_of_copy(folder, manifest, state.complete)


def state_to_continue(folder: Folder, manifest: Manifest) -> State:
    """Return the state from which a run goes on. It is complete only if all files are sound."""
    state = log.last_sound_state(folder, manifest)
    if state.complete and (findings := examine(folder, manifest, state)).faults:
        return without_losses(manifest, state, findings)
    return state
