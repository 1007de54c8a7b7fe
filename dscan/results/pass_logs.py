"""Committing the tasks of one pass, each exactly once."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from dscan.fs import unique
from dscan.machine import seams
from dscan.results import parts
from dscan.results.commit import Committer
from dscan.results.files import Entry, join_entries, writing_file
from dscan.results.parts.best_hits import BestHits, StrengthFloor
from dscan.results.parts.sink import best_of
from dscan.results.schema import HitTable
from dscan.tiles import Ranges, Rectangle

PART_SECONDS = 300.0
"""The longest that hits wait before they are published, however few they are."""
_MOST_HELD_BYTES = 32 << 20


class Outcome(NamedTuple):
    """A finished task."""

    tiles: Rectangle
    done: int
    sent: Any
    """What its fold has returned."""
    worker: tuple[str, str, int]
    """Its name, device and threads."""
    seconds: float


class PassLog(ABC):
    """Holds finished tasks, and commits them now and then."""

    def __init__(self, tiles: Ranges, done: int, started: float) -> None:
        """Continue after `tiles`, in a run that `started` at that monotonic time."""
        self.tiles = tiles
        """Those that are committed."""
        self.done = done
        """The pairs, or other units, of all tasks so far."""
        self.hits = 0
        self._held: list[Outcome] = []
        self._started = started
        self._committed_at = time.monotonic()
        self._commit_seconds = 0.0
        """How long the last commit took."""

    def add(self, outcome: Outcome) -> None:
        """Hold a finished task for the next commit."""
        self._held.append(outcome)
        self.done += outcome.done

    def commit_if_due(self) -> None:
        """Commit the held tasks if enough time has passed since the last commit."""
        if time.monotonic() - self._committed_at >= self._commit_interval():
            self._commit_held()

    def flush(self) -> None:
        """Commit all held tasks now."""
        self._commit_held()

    def _commit_interval(self) -> float:
        """Return the seconds between commits: 1 at first, and 30 once a run has lasted an hour."""
        if seams.commit_seconds is not None:
            return seams.commit_seconds
        return min(30.0, max(1.0, (time.monotonic() - self._started) / 120))

    def _commit_held(self) -> None:
        """Commit the held tasks, if there are any, and note how long that took."""
        outcomes = self._held
        self._held = []
        if not outcomes:
            return
        started = time.monotonic()
        tiles = Ranges.union([self.tiles, *(outcome.tiles.numbers for outcome in outcomes)])
        self._commit(outcomes, tiles)
        self.tiles = tiles
        self._committed_at = time.monotonic()
        self._commit_seconds = self._committed_at - started

    @abstractmethod
    def _commit(self, outcomes: list[Outcome], tiles: Ranges) -> None:
        """Make `outcomes` durable. With them, `tiles` are done."""


def add_up_workers(workers: list[dict[str, Any]], outcomes: list[Outcome]) -> list[dict[str, Any]]:
    """Return the log's list of workers, with the pairs and seconds of these tasks added."""
    by_name = {worker["name"]: dict(worker) for worker in workers}
    for outcome in outcomes:
        name, device, threads = outcome.worker
        new = {"name": name, "device": device, "threads": threads, "pairs_done": 0, "seconds": 0.0}
        worker = by_name.setdefault(name, new)
        worker["pairs_done"] += outcome.done
        worker["seconds"] += outcome.seconds / worker["threads"]
    return [*by_name.values()]


class HitLog(PassLog):
    """Puts the tasks' hits in the table. A few wait in files of the log until they fill a part."""

    def __init__(self, committer: Committer, table: HitTable, floor: StrengthFloor) -> None:
        """Continue the log. If the table keeps only the best hits, raise `floor` to the weakest."""
        super().__init__(*committer.state.progress(None), committer.started)
        self.hits = committer.state.hits
        self._committer = committer
        self._folder = committer.folder
        self._names = committer.names
        self._table = table
        self._floor = floor
        self._published_at = time.monotonic()
        if table.top:
            self._keep_best(self._read_growing_part())

    def add(self, outcome: Outcome) -> None:
        super().add(outcome)
        self.hits = self._at_most_top(self.hits + outcome.sent.hits)

    def commit_if_due(self) -> None:
        """Commit the held tasks if they are due or large, and publish waiting hits likewise."""
        if sum(len(outcome.sent.rows) for outcome in self._held) > _MOST_HELD_BYTES:
            self._commit_held()
        super().commit_if_due()
        is_full = self._committer.state.waiting_hits >= (self._table.top or parts.PART_ROWS)
        if is_full or time.monotonic() - self._published_at >= PART_SECONDS:
            self._publish_waiting()

    def flush(self) -> None:
        """Commit all held tasks, and publish all waiting hits."""
        self._committer.recover_from_interruption()
        super().flush()
        self._publish_waiting()

    def _at_most_top(self, hits: int) -> int:
        """Return how many of so many hits the table keeps."""
        return min(hits, self._table.top or hits)

    def _commit(self, outcomes: list[Outcome], tiles: Ranges) -> None:
        """Append one record, which publishes the tasks' own files and names their other hits."""
        state = self._committer.state
        files = dict(state.files)
        with_rows = [outcome for outcome in outcomes if outcome.sent.rows]
        waiting = [*state.waiting]
        if with_rows:
            waiting.append(f"{unique()}.arrows")
            name = f"{self._names.work}/{waiting[-1]}"
            files[name] = join_entries(map(_entry_for, with_rows))
            with writing_file(self._folder, name, files[name]) as file:
                for outcome in with_rows:
                    file.write(outcome.sent.rows)
        publish: dict[str, int] = {}
        tallies = Counter(state.tallies)
        best = list(state.best)
        for outcome in outcomes:
            delivery = outcome.sent
            if delivery.file:
                number = publish[delivery.file] = state.parts + len(publish)
                files[self._names.part(number)] = delivery.entry | _entry_for(outcome)
            tallies.update(delivery.tallies)
            best += delivery.best
        # After an interruption, the log may have a record more than `tiles` knows of.
        new_tiles = (outcome.tiles.numbers for outcome in outcomes)
        self._committer.append(
            publish,
            files=files,
            parts=state.parts + len(publish),
            tiles=Ranges.union([Ranges(state.tiles), *new_tiles]).to_list(),
            pairs_done=state.pairs_done + sum(outcome.done for outcome in outcomes),
            hits=self._at_most_top(state.hits + sum(outcome.sent.hits for outcome in outcomes)),
            waiting=waiting,
            waiting_hits=state.waiting_hits + sum(outcome.sent.hits for outcome in with_rows),
            tallies=dict(tallies),
            best=best_of(best, self._table.best_first)[: self._table.top],
            workers=add_up_workers(state.workers, outcomes),
        )

    def _publish_waiting(self) -> None:
        """Write the waiting hits as a part, together with those of a part that is still small."""
        self._published_at = time.monotonic()
        state = self._committer.state
        if not state.waiting:
            return
        waiting = [f"{self._names.work}/{name}" for name in state.waiting]
        joined = list(waiting)
        number = state.parts
        if state.growing_part is not None:
            number = state.growing_part
            joined.append(self._names.part(number))
        entry = join_entries(state.files[name] for name in joined)
        draft = f"{unique()}.part"
        self._write_part(f"{self._names.work}/{draft}", entry, waiting)
        may_grow = self._table.top or entry["rows"] < parts.PART_ROWS // 4
        entry["rows"] = self._at_most_top(entry["rows"])
        files = {name: state.files[name] for name in state.files if name not in waiting}
        self._committer.append(
            {draft: number},
            files=files | {self._names.part(number): entry},
            parts=max(state.parts, number + 1),
            growing_part=number if may_grow else None,
            waiting=[],
            waiting_hits=0,
        )
        for name in waiting:
            self._folder.remove(name)

    def _write_part(self, name: str, entry: Entry, waiting: list[str]) -> None:
        """Write the hits of the growing part and of the `waiting` files as one Parquet file."""

        def read_all() -> Iterator[pa.RecordBatch]:
            """Yield the rows of the growing part, and then those that wait."""
            yield from self._read_growing_part()
            for source in waiting:
                yield from parts.unpack_rows(self._committer.read(source))

        with (
            writing_file(self._folder, name, entry) as file,
            parts.write_part(file, self._table.schema) as part,
        ):
            for batch in self._keep_best(read_all()) if self._table.top else read_all():
                part.add(batch)

    def _read_growing_part(self) -> Iterator[pa.RecordBatch]:
        """Yield the rows of the part that waiting hits will join, if there is one."""
        number = self._committer.state.growing_part
        if number is not None:
            name = self._names.part(number)
            content = self._committer.read(name)
            yield from parts.parse_part(self._folder, name, content, self._table.schema)

    def _keep_best(self, batches: Iterable[pa.RecordBatch]) -> list[pa.RecordBatch]:
        """Return the table's `top` best rows of `batches`, and raise the floor to the weakest."""
        # Threads of this process raise the pass's floor by hits that are not yet committed.
        committed_floor = StrengthFloor()
        best = BestHits(self._table, committed_floor)
        for batch in batches:
            best.add(batch)
        kept = best.best()
        self._floor.raise_to(committed_floor.value)
        return kept


def _entry_for(outcome: Outcome) -> Entry:
    """Return what the log says of a file with one task's hits: its rows, tiles and tallies."""
    return {
        "rows": outcome.sent.hits,
        "tiles": outcome.tiles.numbers.to_list(),
        "pairs": outcome.done,
        "tallies": outcome.sent.tallies,
    }
