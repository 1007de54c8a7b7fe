"""What an analysis may use while it chooses its inputs and plans its passes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from dscan.arrays import Columns
from dscan.engine import Pass
from dscan.engine.reducers import MergingReducer, Reducer
from dscan.fs import Folder
from dscan.genotypes.importing import GenotypeInput
from dscan.genotypes.store.reader import StoreReader
from dscan.jobs.checkpoints import Checkpoint
from dscan.jobs.inputs import JobInputs
from dscan.jobs.running import run_pass
from dscan.jobs.session import Session
from dscan.jobs.state_logs import CheckpointLog, UnsavedLog
from dscan.jobs.workspace import Workspace
from dscan.machine.gpus import find_gpus
from dscan.messages.errors import DscanError
from dscan.results.log import State
from dscan.results.manifest import INTERNAL, Manifest


class SkippedWork(NamedTuple):
    """Work outside the job's plan, which a dry run projects and does not do."""

    pass_: Pass
    repeats: int = 1
    """The most times that a real run does such a pass."""
    serial_seconds: float = 0.0
    """The time that the submitting process takes between and after those passes."""
    sample: Pass | None = None
    """A small part of the pass to time, if its own tiles take too long."""
    label: str = ""
    """If set, the summary has a row on this work, under this label."""


@dataclass(frozen=True, kw_only=True)
class Context:
    """An analysis's view of its job."""

    paths: tuple[Folder, ...] = ()
    """The job's INPUT."""
    output: Folder | Path | None = None
    files: Sequence[Path] = ()
    """The files that it writes, if its output is no result folder."""
    is_in_job_file: bool = False
    session: Session
    workspace: Workspace
    inputs: JobInputs
    private: Folder
    skipped: list[SkippedWork] = field(default_factory=list)
    """An analysis adds to this while it plans a dry run."""

    @property
    def earlier(self) -> Manifest | None:
        """Return the manifest of the run that this one continues, if there is one."""
        return self.workspace.earlier.manifest if self.workspace.earlier else None

    @property
    def memory_limit(self) -> int | None:
        """Return the bytes that --memory allows a process, if it was given."""
        return self.session.setup.options.memory

    @property
    def earlier_state(self) -> State:
        """Return the last record of the run that this one continues, or else an empty one."""
        return self.workspace.earlier.state if self.workspace.earlier else State()

    def open_input(self, input: GenotypeInput) -> StoreReader:
        """Open a store, or import genotype files into the job's private folder."""
        has_imports_inside = self.earlier and self.earlier.has_samples_inside
        earlier_home = self.workspace.folder / INTERNAL if has_imports_inside else None
        return self.inputs.open(input, earlier_home)

    def checkpoint(self, digest: str) -> Checkpoint:
        """Return a private file for arrays that `digest` fixes. If that is empty, none is saved."""
        return Checkpoint(self.private, digest, is_read_only=self.session.dry_run or not digest)

    @contextmanager
    def with_gpus(self) -> Iterator["Context"]:
        """Give a context whose workers include the GPUs, to an analysis without a `has_gpu_pass`.

        This is for work that proves large enough to repay their start. Slurm's workers have their
        GPUs anyway, and in a job file another job may have started them.
        """
        if self.is_in_job_file or self.session.setup.slurm or not self._may_have_gpus():
            yield self
            return
        session = copy(self.session)
        with session.setup.opening(uses_gpus=True) as session.runner:
            yield replace(self, session=session)

    def _may_have_gpus(self) -> bool:
        """Tell whether GPUs are allowed, and are named or could be there."""
        setup = self.session.setup
        if not setup.limits.gpus:
            return False
        if setup.is_running or setup.limits.needs_gpu:
            return True
        with suppress(DscanError):
            return bool(find_gpus())
        return False

    def compute(self, pass_: Pass, reducer: Reducer | None = None, checkpoint: str = "") -> Columns:
        """Run a pass outside the job's log, such as one that planning needs, and return its state.

        `checkpoint` is a digest of all that the state depends on. With it, the state is saved in
        the private folder until the job is complete, so that a later run continues from it.
        """
        reducer = reducer or MergingReducer(pass_.fold.merge)
        if checkpoint and not self.session.dry_run:
            saved = self.checkpoint(f"{checkpoint} {pass_.log_key} {pass_.source.grid.digest()}")
            run_pass(self.session, pass_, CheckpointLog(reducer, saved))
        else:
            run_pass(self.session, pass_, UnsavedLog(reducer))
        return reducer.state()
