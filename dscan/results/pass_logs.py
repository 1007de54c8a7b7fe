"""Committing the tasks of one pass, each exactly once: as hits, or merged into a state."""

import io
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dscan.arrays import Columns
from dscan.fs import unique
from dscan.machine import seams
from dscan.messages.errors import DscanError
from dscan.results import parts
from dscan.results.commit import Committer
from dscan.results.files import Entry, share_of, writing_file
from dscan.results.log import PassState
from dscan.results.parts.leaders import Floor, Leaders
from dscan.results.parts.sink import best_of
from dscan.results.schema import HitTable
from dscan.tiles import Ranges

PART_SECONDS = 300.0
_HELD_BYTES = 32 << 20


class Outcome(NamedTuple):
    """A finished task."""

    tiles: Ranges
    done: int
    state: Any
    worker: tuple[str, str, int]
    """Its name, device and threads."""
    seconds: float


class PassLog(ABC):
    """Holds finished tasks, and commits them now and then."""

    def __init__(self, committer: Committer, tiles: Ranges, done: int) -> None:
        self._committer, self._folder, self._names = committer, committer.folder, committer.names
        self.tiles, self.done, self.hits = tiles, done, 0
        """The tiles that were done at the start; and the units and hits so far."""
        self._held: list[Outcome] = []
        self._committed_at, self._commit_seconds = time.monotonic(), 0.0

    def add(self, outcome: Outcome) -> None:
        self._held.append(outcome)
        self.done += outcome.done

    def commit_if_due(self) -> None:
        """Commit every second at first, and every half minute once a run has lasted an hour."""
        if time.monotonic() - self._committed_at >= self._interval():
            self._commit_held()

    def flush(self) -> None:
        self._committer.settle()
        self._commit_held()

    def _interval(self) -> float:
        if seams.commit_seconds is not None:
            return seams.commit_seconds
        return min(30.0, max(1.0, (time.monotonic() - self._committer.started) / 120))

    def _commit_held(self) -> None:
        outcomes, self._held, started = self._held, [], time.monotonic()
        if not outcomes:
            return
        workers = {one["name"]: dict(one) for one in self._committer.state.workers}
        for outcome in outcomes:
            new = dict(zip(("name", "device", "threads"), outcome.worker, strict=True))
            worker = workers.setdefault(new["name"], new | {"pairs_done": 0, "seconds": 0.0})
            worker["pairs_done"] += outcome.done
            worker["seconds"] += outcome.seconds / worker["threads"]
        tiles = Ranges.union(outcome.tiles for outcome in outcomes)
        self._commit(outcomes, tiles, sum(one.done for one in outcomes), [*workers.values()])
        self._committed_at = time.monotonic()
        self._commit_seconds = self._committed_at - started

    @abstractmethod
    def _commit(self, outcomes: list[Outcome], tiles: Ranges, done: int, workers: Any) -> None:
        """Append one record for `outcomes`, which together have `tiles` and `done`."""

    @abstractmethod
    def finish(self, tiles: int) -> Columns:
        """Check that so many tiles are committed, and give what they were merged into."""

    def _check_tiles(self, done: Sequence[Any], tiles: int) -> None:
        if done != [[0, tiles]] * bool(tiles):
            raise DscanError(f"The log of {self._folder} lacks tiles. Run the same command again.")


class StateLog(PassLog):
    """Merges the tasks' states into one, which each commit saves in a new file."""

    def __init__(
        self,
        committer: Committer,
        name: str,
        merge: Callable[[list[Columns]], Columns],
        is_intact: Callable[[Columns], bool],
    ) -> None:
        """A state that an earlier run left is dropped unless it `is_intact`."""
        self._name, self._merge = name, merge
        self._saved = committer.state.passes.get(name, {})
        tiles, done = committer.state.progress(name)
        self._states = [self._load(committer)] if len(tiles) else []
        if not all(map(is_intact, self._states)):
            tiles, done, self._states = Ranges(), 0, []
        self._saved = self._saved | {"tiles": tiles.to_list(), "done": done}
        super().__init__(committer, tiles, done)

    def _load(self, committer: Committer) -> Columns:
        if "values" in self._saved:
            return {name: np.array(values) for name, values in self._saved["values"].items()}
        return dict(np.load(io.BytesIO(committer.read(self._saved["file"]))))

    def _interval(self) -> float:
        # A large state takes long to save, which must stay a small part of the time.
        return super()._interval() * max(1.0, 20 * self._commit_seconds)

    def _commit(self, outcomes: list[Outcome], tiles: Ranges, done: int, workers: Any) -> None:
        state, before = self._committer.state, self._saved
        merged = self._merge([*self._states, *(outcome.state for outcome in outcomes)])
        name, content = f"{self._names.work}/{unique()}.npz", io.BytesIO()
        np.savez(content, **merged)  # type: ignore[arg-type]
        files = {
            other: entry for other, entry in state.files.items() if other != before.get("file")
        }
        with writing_file(self._folder, name, files.setdefault(name, {})) as file:
            file.write(content.getbuffer())
        tiles = Ranges.union([Ranges(before["tiles"]), tiles])
        saved = PassState(tiles=tiles.to_list(), done=before["done"] + done, file=name)
        self._committer.append(
            files=files, passes=state.passes | {self._name: saved}, workers=workers
        )
        self._saved, self._states = saved, [merged]
        if "file" in before:
            self._folder.remove(before["file"])

    def finish(self, tiles: int) -> Columns:
        self._check_tiles(self._saved["tiles"], tiles)
        return self._merge(self._states)


class HitLog(PassLog):
    """Puts the tasks' hits in the table. A few wait in files of the log until they fill a part."""

    def __init__(self, committer: Committer, table: HitTable, floor: Floor) -> None:
        """If the table keeps only the best hits, `floor` is raised to the weakest of those."""
        super().__init__(committer, *committer.state.progress(None))
        self._table, self._floor = table, floor
        self.hits, self._part_at = committer.state.hits, time.monotonic()
        if table.top:
            self._best(self._growing_part())

    def add(self, outcome: Outcome) -> None:
        super().add(outcome)
        self.hits += outcome.state.hits
        self.hits = min(self.hits, self._table.top or self.hits)

    def commit_if_due(self) -> None:
        if sum(len(outcome.state.rows) for outcome in self._held) > _HELD_BYTES:
            self._commit_held()
        super().commit_if_due()
        is_full = self._committer.state.waiting_hits >= (self._table.top or parts.PART_ROWS)
        if is_full or time.monotonic() - self._part_at >= PART_SECONDS:
            self._fill_part()

    def flush(self) -> None:
        super().flush()
        self._fill_part()

    def finish(self, tiles: int) -> Columns:
        self._check_tiles(self._committer.state.tiles, tiles)
        return {}

    def _commit(self, outcomes: list[Outcome], tiles: Ranges, done: int, workers: Any) -> None:
        state, top = self._committer.state, self._table.top
        few = [outcome for outcome in outcomes if outcome.state.rows]
        waiting, files = [f"{unique()}.arrows"] if few else [], dict(state.files)
        for name in (f"{self._names.work}/{name}" for name in waiting):
            files[name] = share_of(map(_share, few))
            with writing_file(self._folder, name, files[name]) as file:
                for outcome in few:
                    file.write(outcome.state.rows)
        publish: dict[str, int] = {}
        tallies, best, hits = Counter(state.tallies), list(state.best), state.hits
        for outcome in outcomes:
            delivery = outcome.state
            if delivery.file:
                number = publish[delivery.file] = state.parts + len(publish)
                files[self._names.part(number)] = delivery.entry | _share(outcome)
            tallies.update(delivery.tallies)
            best, hits = best + delivery.best, hits + delivery.hits
        self._committer.append(
            publish,
            files=files,
            parts=state.parts + len(publish),
            tiles=Ranges.union([Ranges(state.tiles), tiles]).to_list(),
            pairs_done=state.pairs_done + done,
            hits=min(hits, top or hits),
            waiting=state.waiting + waiting,
            waiting_hits=state.waiting_hits + sum(outcome.state.hits for outcome in few),
            tallies=dict(tallies),
            best=best_of(best, self._table.best_first)[:top],
            workers=workers,
        )

    def _fill_part(self) -> None:
        self._part_at = time.monotonic()
        state, top = self._committer.state, self._table.top
        if not state.waiting:
            return
        waiting = [f"{self._names.work}/{name}" for name in state.waiting]
        number = state.parts if state.growing_part is None else state.growing_part
        joined = waiting + [self._names.part(number)] * (state.growing_part is not None)
        entry, draft = share_of(state.files[name] for name in joined), f"{unique()}.part"

        def batches() -> Iterator[pa.RecordBatch]:
            yield from self._growing_part()
            for source in waiting:
                yield from parts.unpack_rows(self._committer.read(source))

        with (
            writing_file(self._folder, f"{self._names.work}/{draft}", entry) as file,
            parts.write_part(file, self._table.schema) as part,
        ):
            for batch in self._best(batches()) if top else batches():
                part.add(batch)
        may_grow = top or entry["rows"] < parts.PART_ROWS // 4
        entry["rows"] = min(entry["rows"], top or entry["rows"])
        files = {name: own for name, own in state.files.items() if name not in waiting}
        self._committer.append(
            {draft: number},
            files=files | {self._names.part(number): entry},
            parts=max(state.parts, number + 1),
            growing_part=number if may_grow else None,
            waiting=[],
            waiting_hits=0,
        )
        for source in waiting:
            self._folder.remove(source)

    def _growing_part(self) -> Iterator[pa.RecordBatch]:
        if (number := self._committer.state.growing_part) is not None:
            content = self._committer.read(name := self._names.part(number))
            yield from parts.parse_part(self._folder, name, content, self._table.schema)

    def _best(self, batches: Iterator[pa.RecordBatch]) -> list[pa.RecordBatch]:
        leaders = Leaders(self._table, self._floor)
        for batch in batches:
            leaders.add(batch)
        return leaders.best()


def _share(outcome: Outcome) -> Entry:
    own, tiles = outcome.state, outcome.tiles.to_list()
    return {"rows": own.hits, "tiles": tiles, "pairs": outcome.done, "tallies": own.tallies}
