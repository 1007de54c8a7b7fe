"""Where a job's output goes, and all that concerns other runs that write to the same place."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dscan.fs import Folder, LocalFolder
from dscan.fs.lock import locked
from dscan.jobs.inputs import JobInputs
from dscan.jobs.private_files import PrivateFiles
from dscan.jobs.request import Request
from dscan.jobs.session import Session
from dscan.jobs.workspace import Workspace
from dscan.results import manifest as manifests
from dscan.results.commit import Committer, is_superseded, taken_over
from dscan.results.log import State, create
from dscan.results.manifest import INTERNAL, Manifest, Names, Raced
from dscan.results.private import check_result_folder, has_lost_sample_data, private_folder
from dscan.results.soundness import state_to_continue

PRIVATE = "private"
"""The private folder's name within a folder that is not itself the output."""


class Output(ABC):
    """A folder with a job's manifest and log, and a private one for data of single samples."""

    is_result = False
    """Whether the folder is the output itself, which the workers write in too."""
    files: Sequence[Path] = ()
    """The plain files that are the output, if there are any."""

    def __init__(
        self, folder: Folder, private: Folder, session: Session, stack: ExitStack, lends: bool
    ) -> None:
        """Use these two folders. If it `lends`, other jobs of the session may read its imports."""
        self.folder = folder
        self.private = PrivateFiles(private, stack)
        self.inputs = JobInputs(self.private, session, lends)
        self._known_jobs = {None, manifests.job_in(folder)}
        """The ids that the folder's manifest may have, unless a rival has replaced it."""

    def is_replaced_by_rival(self) -> bool:
        """Tell whether another run has put its own job in the folder since this one opened it."""
        with suppress(OSError):
            if self.folder.exists(INTERNAL):
                with locked(self.folder / INTERNAL):
                    return manifests.job_in(self.folder) not in self._known_jobs
        return False

    def earlier_manifest(self) -> Manifest | None:
        """Read the manifest of the folder's job, and restore it from its copy if it is lost."""
        manifest = manifests.recovered_manifest(self.folder)
        if manifest:
            self._known_jobs.add(manifest.id)
        return manifest

    def earlier_state(self, manifest: Manifest) -> State:
        """Return how far the folder's job has come. It is complete only if all is sound."""
        return state_to_continue(self.folder, manifest)

    def install(self, workspace: Workspace, manifest: Manifest, replaces: bool) -> None:
        """Put a new job's manifest in the folder. If it `replaces` another job, remove that one."""
        self._known_jobs.add(manifest.id)
        create(self.folder, State(number=1, job=manifest.id, files=workspace.tables))
        workspace.is_installed = True
        try:
            manifests.install(self.folder, manifest, replaces, self.inputs.imported)
        except Raced:
            workspace.is_installed = False
            raise

    def check(self, earlier: State) -> None:
        """Refuse an output that may not be written. `earlier` shows what is this job's own."""
        return

    def has_unchanged_inputs(self, earlier: State, paths_read: list[Folder]) -> bool:
        """Tell whether it is certain, without reading them, that the inputs are as they were."""
        return False

    def allow_replacing_later(self) -> None:
        """Let the same command, run without --overwrite, replace what is there now."""
        return

    def before_saving(self) -> None:
        """Do what must come before the job's manifest replaces any other."""
        return

    @abstractmethod
    def complete(self, committer: Committer, findings: dict[str, Any]) -> None:
        """Make what the job has written the finished output."""

    def check_not_superseded(self, names: Names, state: State) -> None:
        """Raise if the output is no longer the one that this run has seen finished."""
        return

    def release_imports(self, job: str, still_read: set[Folder]) -> None:
        """Remove the stores that the finished job does not keep, unless they are `still_read`."""
        return


class ResultOutput(Output):
    """A result folder with a hit table. What is there is not touched before `install`."""

    is_result = True

    def __init__(self, request: Request, session: Session, stack: ExitStack) -> None:
        folder = request.output
        assert folder is not None
        assert not isinstance(folder, Path)
        check_result_folder(folder, session.protected)
        self._request = request
        self._keeps_private = request.analysis.has_private_folder
        super().__init__(folder, private_folder(folder), session, stack, self._keeps_private)

    def earlier_state(self, manifest: Manifest) -> State:
        """Return the earlier run's state, as unfinished if its sample data must be restored."""
        state = super().earlier_state(manifest)
        is_restorable = self._keeps_private and not manifest.has_samples_inside
        if is_restorable and has_lost_sample_data(self.folder, manifest):
            return replace(state, complete=False)
        return state

    def allow_replacing_later(self) -> None:
        """Leave a note in the other job's folder that this command may replace it."""
        with suppress(OSError):
            if other := manifests.job_in(self.folder):
                self.folder.put(Names(other).replacing_note(self._request.key), b"")

    def complete(self, committer: Committer, findings: dict[str, Any]) -> None:
        committer.complete(findings)

    def check_not_superseded(self, names: Names, state: State) -> None:
        if is_superseded(self.folder, names, state):
            raise taken_over(self.folder) from None

    def release_imports(self, job: str, still_read: set[Folder]) -> None:
        if not self._keeps_private:
            self.private.discard_unused(self.folder, job, still_read | self.inputs.given)


class MemoryOutput(Output):
    """A value in Python. Its log and any imports lie in a temporary folder."""

    def __init__(
        self, session: Session, stack: ExitStack, root: Path | None = None, lends: bool = True
    ) -> None:
        """Work in `root`, or else in a folder that goes when `stack` closes."""
        root = root or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dscan-")))
        super().__init__(LocalFolder(root), LocalFolder(root / PRIVATE), session, stack, lends)

    def complete(self, committer: Committer, findings: dict[str, Any]) -> None:
        return
