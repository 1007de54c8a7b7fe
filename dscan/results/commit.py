"""Adding records to a job's log. Only the submitting process does this."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dscan.fs import Folder, unique
from dscan.messages.errors import Damaged, DscanError
from dscan.results import parts
from dscan.results.files import Entry, check_size, damaged, join_entries, read_file, writing_file
from dscan.results.leftovers import remove_leftovers
from dscan.results.log import PassState, State, append, last_sound_state, read_state, record_numbers
from dscan.results.manifest import Manifest, Names, Raced, keep_copy, parts_in, read_manifest
from dscan.results.soundness import Findings, examine, without_losses

logger = logging.getLogger(__name__)


class Committer:
    """Takes a job's folder over from any other run, and adds to its log.

    An interruption may come between any two steps. So `state` changes in one assignment, after
    its record exists, and whatever follows from a record can be done again.
    """

    def __init__(
        self,
        folder: Folder,
        manifest: Manifest,
        tables: Mapping[str, Entry],
        schema: pa.Schema,
        is_fresh: bool = False,
    ) -> None:
        """Take the folder over, and repair what is damaged in it.

        `tables` are those that planning has written, and `schema` is the hit table's, if any. If
        the job `is_fresh`, those tables are all that it has, and need not be read again.
        """
        self.folder = folder
        self.names = manifest.names
        self._manifest = manifest
        self._published = -1
        """The number of the last record whose parts are published."""
        self.state = self._proposed = State()
        self.started = time.monotonic()
        self._claim(tables, is_fresh)
        if schema and not self.state.table:
            # Readers need a file to learn the columns from. The first real part replaces it.
            entry = join_entries([])
            number = self.state.parts
            draft = self._write_part(pa.Table.from_batches([], schema), entry)
            self.append({draft: number}, files=self.state.files | {self.names.part(number): entry})

    def read(self, name: str) -> bytes:
        """Read a file that the log names, and check it against its checksum."""
        with _damage_as_failure():
            return read_file(self.folder, name, self.state.files[name])

    def write_table(self, table: pa.Table, **changes: Any) -> None:
        """Commit all rows of the hit table at once."""
        publish = {}
        files = dict(self.state.files)
        for number, first in enumerate(range(0, max(len(table), 1), parts.PART_ROWS)):
            part = table.slice(first, parts.PART_ROWS)
            entry = files[self.names.part(number)] = {"rows": len(part)}
            publish[self._write_part(part, entry)] = number
        self.append(publish, files=files, parts=len(publish), hits=len(table), **changes)

    def _write_part(self, table: pa.Table, entry: Entry) -> str:
        """Write rows as a draft Parquet part, fill in its `entry`, and return the draft's name."""
        draft = f"{unique()}.part"
        with writing_file(self.folder, f"{self.names.work}/{draft}", entry) as file:
            pq.write_table(table, file, parts.ROW_GROUP, compression="zstd", store_schema=False)
        return draft

    def complete(self, summary: Mapping[str, Any]) -> None:
        """Mark the job as done. The passes' states are no longer kept."""
        state = self.state
        sizes = self.folder.sizes()
        with _damage_as_failure():
            for part in state.table:
                check_size(self.folder, part, state.files[part], sizes.get(part))
        self.append(
            complete=True,
            summary={**state.summary, **summary},
            files={name: state.files[name] for name in (*self._manifest.tables, *state.table)},
            passes={
                key: PassState(tiles=progress["tiles"], done=progress["done"])
                for key, progress in state.passes.items()
            },
        )
        remove_leftovers(self.folder, self._manifest, self.state, has_run=True)

    def recover_from_interruption(self) -> None:
        """Adopt and publish a record that was written just before an interruption."""
        if self._proposed.number > self.state.number:
            last = read_state(self.folder, self._manifest)
            if (last.number, last.seconds) == (self._proposed.number, self._proposed.seconds):
                self.state = self._proposed
        self.publish()

    def _claim(self, tables: Mapping[str, Entry], is_fresh: bool) -> None:
        """Stop any other run, and then drop from the state what is not sound."""
        folder = self.folder
        manifest = self._manifest
        names = self.names
        while True:
            # Listed before the claim, these can only be the files of runs that it stops.
            leftovers = folder.list(names.work)
            state = last_sound_state(folder, manifest)
            self.state = state
            self._earlier_seconds = state.seconds
            # They are lost, if they are neither there nor published.
            for draft, number in state.publish.items():
                with suppress(FileNotFoundError):
                    folder.publish(f"{names.work}/{draft}", names.part(number))
            self._published = state.number
            try:
                self.append(files={**state.files, **tables}, complete=False)
                break
            except Raced:
                if max(record_numbers(folder, names), default=0) <= state.number:
                    raise
        # A rival may have removed it while it was empty.
        folder.make(names.work)
        is_known = is_fresh and self.state.files == tables
        findings = Findings({**tables}, {}) if is_known else examine(folder, manifest, self.state)
        for fault in dict.fromkeys(error.fault for error in findings.faults.values()):
            logger.warning("%s What it held is done again.", fault)
        sound = without_losses(manifest, self.state, findings)
        if sound != self.state:
            fields = vars(sound)
            self.append(**{name: fields[name] for name in fields.keys() - {"number", "seconds"}})
        if lost_tables := findings.faults.keys() & manifest.tables:
            with _damage_as_failure():
                raise findings.faults[lost_tables.pop()]
        garbage = [f"{names.work}/{name}" for name in leftovers] + parts_in(folder.list())
        # A run that has taken over since would have parts of its own.
        if self.is_superseded():
            raise taken_over(self.folder)
        for name in set(garbage) - set(self.state.files):
            folder.remove(name)
        keep_copy(folder, manifest)

    def append(self, publish: dict[str, int] | None = None, **changes: Any) -> None:
        """Add a record with these `changes` to the state, and then publish its parts.

        `publish` names files of the work folder, and the number of the part that each becomes.
        """
        # Only the last record's files may be unpublished, since only that record is ever read.
        # This also leaves a stopped run no old file with which to replace a part that has grown.
        self.publish()
        state = replace(
            self.state,
            number=self.state.number + 1,
            publish=publish or {},
            seconds=self._earlier_seconds + time.monotonic() - self.started,
            **changes,
        )
        self._proposed = state
        if not append(self.folder, self.names, state):
            if self.folder.exists(self.names.log) or self.is_superseded():
                raise taken_over(self.folder)
            raise DscanError(str(damaged(self.folder, self.names.log, "is missing")))
        self.state = state
        self.publish()

    def publish(self) -> None:
        """Move the last record's drafts to their names as parts, unless that is done."""
        state = self.state
        if self._published != state.number:
            for name, number in state.publish.items():
                self.folder.publish(f"{self.names.work}/{name}", self.names.part(number))
            self._published = state.number

    def is_superseded(self) -> bool:
        """Tell whether another run has taken the folder over from this one."""
        return is_superseded(self.folder, self.names, self.state)


def is_superseded(folder: Folder, names: Names, state: State) -> bool:
    """Tell whether another run has replaced the job, or added a record after `state`."""
    try:
        manifest = read_manifest(folder)
        last = max(record_numbers(folder, names), default=0)
    except (OSError, DscanError):
        return False
    return not manifest or manifest.id != names.id or last > state.number


def taken_over(folder: Folder) -> Raced:
    """Return the error for a run whose folder another run has taken over."""
    return Raced(
        f"Another run has taken over {folder}, so this one stops. "
        "`dscan info` shows how far the other has come."
    )


@contextmanager
def _damage_as_failure() -> Iterator[None]:
    """Report damage that appears during a run as a failure, since it is no fault of the input."""
    try:
        yield
    except Damaged as error:
        raise DscanError(str(error)) from error
