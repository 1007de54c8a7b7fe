"""What an analysis may use while it runs its passes and writes its output."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from dscan.arrays import Columns
from dscan.engine import Hits, Pass
from dscan.engine.reducers import MergingReducer, Reducer
from dscan.jobs.running import run_pass
from dscan.jobs.session import Session
from dscan.jobs.state_logs import CommittedLog
from dscan.native import native
from dscan.results.commit import Committer
from dscan.results.manifest import Manifest
from dscan.results.pass_logs import HitLog
from dscan.results.records import Provenance

T = TypeVar("T")


@dataclass(frozen=True)
class Execution:
    """A job that has its log. All that is done through it is committed, and never done twice."""

    manifest: Manifest
    passes: Sequence[Pass]
    """Those that were planned. The analysis may run others too, or these with another fold."""
    _session: Session
    _committer: Committer

    @property
    def provenance(self) -> Provenance:
        """Return the job's inputs, options and versions, for the summary of its output."""
        manifest = self.manifest
        return Provenance(
            input=manifest.input, options=manifest.options, versions=manifest.versions
        )

    def run(self, pass_: Pass, reducer: Reducer | None = None) -> Columns:
        """Run the tiles of a pass that the log lacks, and return the state of all its tiles.

        A `Hits` fold fills the hit table, and has no state.
        """
        stage = [planned for planned in self.passes if planned.stage == pass_.stage]
        before = sum(planned.source.total for planned in stage if planned.number < pass_.number)
        total = sum(planned.source.total for planned in stage)
        if isinstance(pass_.fold, Hits):
            hit_log = HitLog(self._committer, pass_.fold.table, pass_.fold.floor)
            run_pass(self._session, pass_, hit_log, before, total)
            return {}
        reducer = reducer or MergingReducer(pass_.fold.merge)
        log = CommittedLog(reducer, self._committer, pass_.log_key)
        run_pass(self._session, pass_, log, before, total)
        # The workers' threads have freed their blocks, in heaps that this thread cannot reuse.
        native.trim_heap()
        return reducer.state()

    def step(self, name: str, compute: Callable[[], T]) -> T:
        """Return the value of a named step: from the log, or else computed and then committed.

        The value is a little JSON, on which later passes may depend. It stays in the result.
        """
        if name not in self._committer.state.summary:
            value = compute()
            self._committer.append(summary=self._committer.state.summary | {name: value})
        committed: T = self._committer.state.summary[name]
        return committed

    def draft(self, path: Path) -> Path:
        """Return where to write one of the job's `files`. A draft outlasts an interruption."""
        folder = self._committer.folder
        drafts = self._committer.names.drafts
        folder.make(drafts)
        return Path(str(folder / drafts), path.name)

    def write_hit_table(self, table: pa.Table, **record: Any) -> None:
        """Commit all rows of the hit table at once, with these fields of the log's record."""
        self._committer.write_table(table, **record)
