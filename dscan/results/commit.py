"""Committing tasks' hits exactly once. Only the submitting process does this."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from dscan.errors import DscanError
from dscan.outputs import unique
from dscan.results.leaders import Floor, Leaders
from dscan.results.log import State, append, read_state
from dscan.results.manifest import Manifest
from dscan.results.parts import read_part, unpack_rows, write_part
from dscan.results.permuted import Permuted, none_done, with_tasks
from dscan.results.schema import best_first, hit_schema
from dscan.results.sink import Delivery, best_of
from dscan.storage import Folder
from dscan.tiles import Ranges

PART_ROWS = 2_000_000
PART_SECONDS = 300.0
_HELD_BYTES = 32 << 20


class TakenOver(DscanError):
    pass


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A finished task."""

    tiles: Ranges
    pairs: int
    delivery: Delivery = field(default_factory=Delivery)
    tallies: dict[str, int] = field(default_factory=dict)
    best: dict[int, float] = field(default_factory=dict)
    """If it is a task of permutations, and only then: a strength for each."""
    worker: str
    device: str
    threads: int
    seconds: float


class Committer:
    """Takes a result over from any other run, and adds to it.

    An interruption may come between any two steps. So `state` changes in one assignment, after
    its record exists, and whatever follows from a record can be done again.
    """

    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self._folder, self._names = folder, manifest.names
        self._schema = hit_schema(tuple(manifest.figures))
        self._order = best_first(manifest.scan, manifest.figures)
        self._top: int | None = manifest.options.get("top")
        self.floor = Floor()
        """With --top, that of the best hits so far, which the one part holds."""
        self._held: list[Outcome] = []
        self._none_permuted = none_done(manifest)
        self._published = -1
        self.state = self._proposed = State()
        self._started = self._committed_at = self._part_at = time.monotonic()
        self._claim()
        if self._top and self.state.growing_part is not None:
            self._best(self._read_growing_part())

    @property
    def permuted(self) -> Permuted:
        return self.state.permuted or self._none_permuted

    def end_permutations(self, verdict: dict[str, Any]) -> None:
        """All must have been committed. Only after this may the scan's own tasks be added."""
        self._append(permuted=self.permuted | verdict)

    def add(self, outcome: Outcome) -> None:
        self._held.append(outcome)

    def commit_if_due(self) -> None:
        """Commit every second at first, and every half minute once a run has lasted an hour."""
        now = time.monotonic()
        interval = min(30.0, max(1.0, (now - self._started) / 120))
        held_bytes = sum(len(outcome.delivery.rows) for outcome in self._held)
        if self._held and (now - self._committed_at >= interval or held_bytes > _HELD_BYTES):
            self._commit()
        enough = self._top or PART_ROWS
        if self.state.waiting_hits >= enough or now - self._part_at >= PART_SECONDS:
            self._fill_part()

    def flush(self) -> None:
        """Commit all that was added, and put all that is committed in the table."""
        # An interruption may have come just after a record was made.
        if self._proposed.number > self.state.number:
            last = read_state(self._folder, self._names)
            if (last.number, last.seconds) == (self._proposed.number, self._proposed.seconds):
                self.state = self._proposed
        if self._held:
            self._commit()
        self._fill_part()
        self._publish()

    def complete(self, tiles: int) -> None:
        self.flush()
        if self.state.tiles != [[0, tiles]]:
            raise DscanError(f"The log of {self._folder} lacks tiles. Run the scan again.")
        if not self.state.complete:
            self._append(complete=True)
        self._folder.remove(self._names.work)

    def _claim(self) -> None:
        while True:
            # Listed before the claim, these can only be the files of runs that it stops.
            files = self._folder.list(self._names.work)
            self.state = read_state(self._folder, self._names)
            self._earlier_seconds = self.state.seconds
            if self.state.complete:
                return
            try:
                self._append()
                break
            except TakenOver:
                if read_state(self._folder, self._names).number <= self.state.number:
                    raise
        for name in set(files) - set(self.state.waiting):
            self._folder.remove(f"{self._names.work}/{name}")
        if self.state.parts == 0 and not self._folder.exists(self._names.part(0)):
            # Readers need a file to learn the columns from. The first real part replaces it.
            self._append(publish={self._write_part([]): 0})

    def _commit(self) -> None:
        outcomes, self._held = self._held, []
        if outcomes[0].best:
            tasks = [(outcome.tiles, outcome.pairs, outcome.best) for outcome in outcomes]
            workers = _with_work(self.state.workers, outcomes)
            self._append(permuted=with_tasks(self.permuted, tasks), workers=workers)
        else:
            self._commit_hits(outcomes)
        self._committed_at = time.monotonic()

    def _commit_hits(self, outcomes: list[Outcome]) -> None:
        state = self.state
        few = [outcome.delivery for outcome in outcomes if outcome.delivery.rows]
        waiting = [f"{unique()}.arrows"] if few else []
        for name in waiting:
            with self._folder.write(f"{self._names.work}/{name}") as file:
                file.writelines(delivery.rows for delivery in few)
        tallies = Counter(state.tallies)
        for outcome in outcomes:
            tallies.update(outcome.tallies)
        files = [outcome.delivery.file for outcome in outcomes if outcome.delivery.file]
        hits = state.hits + sum(outcome.delivery.hits for outcome in outcomes)
        self._append(
            publish={name: number for number, name in enumerate(files, state.parts)},
            parts=state.parts + len(files),
            tiles=Ranges.union([Ranges(state.tiles), *(o.tiles for o in outcomes)]).to_list(),
            pairs_done=state.pairs_done + sum(outcome.pairs for outcome in outcomes),
            hits=min(hits, self._top or hits),
            waiting=state.waiting + waiting,
            waiting_hits=state.waiting_hits + sum(delivery.hits for delivery in few),
            tallies=dict(tallies),
            best=best_of(state.best + [r for o in outcomes for r in o.delivery.best], self._order)[
                : self._top
            ],
            workers=_with_work(state.workers, outcomes),
        )

    def _fill_part(self) -> None:
        self._part_at = time.monotonic()
        state = self.state
        if not state.waiting:
            return
        waiting = [f"{self._names.work}/{name}" for name in state.waiting]
        number = state.parts if state.growing_part is None else state.growing_part
        rows = 0

        def batches() -> Iterator[pa.RecordBatch]:
            nonlocal rows
            if state.growing_part is not None:
                for batch in self._read_growing_part():
                    rows += len(batch)
                    yield batch
            for source in waiting:
                yield from unpack_rows(self._folder.read(source))

        self._publish()
        name = self._write_part(self._best(batches()) if self._top else batches())
        may_grow = self._top or rows + state.waiting_hits < PART_ROWS // 4
        self._append(
            publish={name: number},
            parts=max(state.parts, number + 1),
            growing_part=number if may_grow else None,
            waiting=[],
            waiting_hits=0,
        )
        for source in waiting:
            self._folder.remove(source)

    def _read_growing_part(self) -> Iterator[pa.RecordBatch]:
        assert self.state.growing_part is not None
        return read_part(self._folder, self._names.part(self.state.growing_part), self._schema)

    def _best(self, batches: Iterable[pa.RecordBatch]) -> list[pa.RecordBatch]:
        assert self._top
        leaders = Leaders(self._top, self._order, self.floor)
        for batch in batches:
            leaders.add(batch)
        return leaders.best()

    def _write_part(self, batches: Iterable[pa.RecordBatch]) -> str:
        name = f"{unique()}.part"
        with (
            self._folder.write(f"{self._names.work}/{name}") as file,
            write_part(file, self._schema) as part,
        ):
            for batch in batches:
                part.add(batch)
        return name

    def _append(self, publish: dict[str, int] | None = None, **changes: Any) -> None:
        # Only the last record's files may be unpublished, since only that record is ever read.
        # This also leaves a stopped run no old file with which to replace a part that has grown.
        self._publish()
        state = replace(
            self.state,
            number=self.state.number + 1,
            publish=publish or {},
            seconds=self._earlier_seconds + time.monotonic() - self._started,
            **changes,
        )
        self._proposed = state
        if not append(self._folder, self._names, state):
            raise self.taken_over()
        self.state = state
        self._publish()

    def _publish(self) -> None:
        state = self.state
        if self._published != state.number:
            for name, number in state.publish.items():
                self._folder.publish(f"{self._names.work}/{name}", self._names.part(number))
            self._published = state.number

    def is_superseded(self) -> bool:
        try:
            return read_state(self._folder, self._names).number != self.state.number
        except (OSError, DscanError):
            return False

    def taken_over(self) -> TakenOver:
        return TakenOver(
            f"Another run has taken over {self._folder}, so this one stops. Nothing is lost: "
            "`dscan info` shows how far the other has come."
        )


def _with_work(workers: list[dict[str, Any]], outcomes: list[Outcome]) -> list[dict[str, Any]]:
    by_name = {worker["name"]: dict(worker) for worker in workers}
    for outcome in outcomes:
        worker = by_name.setdefault(
            outcome.worker,
            {
                "name": outcome.worker,
                "device": outcome.device,
                "threads": outcome.threads,
                "pairs_done": 0,
                "seconds": 0.0,
            },
        )
        worker["pairs_done"] += outcome.pairs
        worker["seconds"] += outcome.seconds / outcome.threads
    return list(by_name.values())
