"""The output of a job that writes plain files."""

import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dscan.fs import Folder, LocalFolder, new_folders
from dscan.fs.checksums import checksum
from dscan.fs.drafts import hidden_beside, remove_if_empty
from dscan.fs.lock import check_still_locked, locked
from dscan.fs.output_files import OutputFiles, Stamp, stamp_of
from dscan.fs.streams import head_of
from dscan.fs.targets import PICTURES
from dscan.jobs.output import PRIVATE, Output
from dscan.jobs.request import Request
from dscan.jobs.session import Session
from dscan.messages.errors import Damaged, InputError
from dscan.results.commit import Committer
from dscan.results.log import State, last_sound_state
from dscan.results.manifest import INTERNAL, MANIFEST, Manifest, read_manifest
from dscan.results.private import checkpoints_in, imports_in


class FileOutput(Output):
    """Files, with a folder like a result's hidden beside the first, for the log and the drafts.

    The folder goes when the files are in place. A job file's stays, to show that they are its own,
    but without any imported genotypes.
    """

    def __init__(
        self, files: Sequence[Path], request: Request, session: Session, stack: ExitStack
    ) -> None:
        self.files = files
        self._request = request
        self._is_dry_run = session.dry_run
        self._earlier = State()
        """The state of this job's earlier run, which has the stamps of the files that it wrote."""
        self._input_stamp: str | None = None
        self._is_in_place = False
        self._targets = OutputFiles(
            files, session.protected, request.key, request.overwrite, request.analysis.check_file
        )
        # Before anything is made beside them. Which of them may be replaced is known only later.
        self._targets.check(lambda _: True)
        stack.callback(self._remove_note)
        for path in files:
            stack.enter_context(new_folders(path.parent))
        folder = LocalFolder(hidden_beside(files[0], "-job"))
        stack.callback(remove_if_empty, folder.root)
        stack.enter_context(locked(folder))
        self._had_folder = folder.exists(INTERNAL) or folder.exists(PRIVATE)
        self._recorded_stamps = _read_last_state(folder).summary.get("files", {})
        lends = request.analysis.has_private_folder
        super().__init__(folder, folder / PRIVATE, session, stack, lends)
        stack.push(self._tidy_up)

    def earlier_state(self, manifest: Manifest) -> State:
        """Return the earlier run's state, which is complete only if its files are untouched."""
        state = super().earlier_state(manifest)
        stamps = state.summary.get("files", {})
        if self._request.overwrite or all(_is_as_stamped(path, stamps) for path in self.files):
            return state
        return replace(state, complete=False)

    def check(self, earlier: State) -> None:
        """Refuse to replace files that are not this job's own, unless that was asked for."""
        self._earlier = earlier
        stamps = earlier.summary.get("files", {})
        self._targets.check(lambda path: _is_as_stamped(path, stamps) or self._is_other_jobs(path))

    def has_unchanged_inputs(self, earlier: State, paths_read: list[Folder]) -> bool:
        """Compare the sizes and times of a job file's inputs, if all of them are plain files."""
        paths = [Path(str(path)) for path in paths_read]
        if not self._request.label or not all(map(Path.is_file, paths)):
            return False
        statuses = map(Path.stat, paths)
        facts = [(status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in statuses]
        self._input_stamp = checksum(ascii((self._request.options, paths, facts)).encode())
        return self._input_stamp == earlier.summary.get("inputs")

    def allow_replacing_later(self) -> None:
        if self._request.label:
            self._targets.allow_replacing()

    def before_saving(self) -> None:
        """Note that a job file's next run may replace the files, whose record is about to go."""
        if self._request.label:
            self.check(self._earlier)
            self._targets.allow_replacing()

    def complete(self, committer: Committer, findings: dict[str, Any]) -> None:
        """Record the drafts' stamps in the log, and then move the drafts into place."""
        # Another program may have written one of the files in the meantime.
        self.check(self._earlier)
        self.folder.make(committer.names.drafts)
        drafts = Path(str(self.folder / committer.names.drafts))
        stamps = {path.name: stamp_of(drafts / path.name) for path in self.files}
        # The log is about to forget the stamps of the files that are there.
        self._targets.allow_replacing()
        committer.append(summary=committer.state.summary | {"files": stamps})
        check_still_locked(self.folder)
        self._targets.put_in_place(drafts)
        if self._request.label:
            committer.complete(findings | {"inputs": self._input_stamp})
        self._is_in_place = True

    def release_imports(self, job: str, still_read: set[Folder]) -> None:
        """Remove the imported genotypes, since people publish a finished file's whole folder."""
        if self._is_finished:
            for store in imports_in(self.private.folder, self.folder / INTERNAL):
                if store.resolved() not in still_read:
                    store.remove("")
            remove_if_empty(Path(str(self.private.folder)))

    @property
    def _is_finished(self) -> bool:
        """Tell whether the files are in place, from this run or from an earlier one."""
        return (self._is_in_place or self._earlier.complete) and not self._is_dry_run

    def _is_other_jobs(self, path: Path) -> bool:
        """Tell whether a file is a job's output, if a job file asks to replace such a one."""
        if not self._request.replace_other:
            return False
        if _is_as_stamped(path, self._recorded_stamps) or path.is_dir():
            # A folder's own check refuses all but dscan's.
            return True
        # The record may have been deleted, or the files copied. Then their content must show it.
        starts = self._request.analysis.output_starts
        with suppress(InputError):
            if starts and all(map(re.match, starts, map(head_of, self.files))):
                is_picture = path.suffix.lower() in PICTURES
                return not is_picture or (path.is_file() and b"Matplotlib" in path.read_bytes())
        return False

    def _remove_note(self) -> None:
        """End the command's right to replace the files, once they are finished."""
        if self._is_finished:
            self._targets.remove_note()

    def _tidy_up(self, error_type: type[BaseException] | None, *_: object) -> None:
        """Remove the hidden folder as the run ends, unless a later run has a use for it."""
        is_refused = bool(error_type and issubclass(error_type, InputError))
        with suppress(OSError):
            is_needed = self._is_needed_later(is_refused)
            self.release_imports("", still_read=set())
            if not is_needed:
                self.private.folder.remove("")
                # First, so that a kill leaves no job that seems to have lost its files.
                self.folder.remove(MANIFEST)
                self.folder.remove(INTERNAL)

    def _is_needed_later(self, is_refused: bool) -> bool:
        """Tell whether the hidden folder has a job file's record, or work to continue from."""
        is_in_job_file = bool(self._request.label)
        if self._is_in_place:
            return is_in_job_file
        if self._had_folder or (is_in_job_file and self.folder.exists(MANIFEST)):
            return True
        if is_refused or self._is_dry_run:
            return False
        has_passes = _read_last_state(self.folder).passes
        return bool(has_passes or self.inputs.imported or checkpoints_in(self.private.folder))


def _read_last_state(folder: Folder) -> State:
    """Return the last sound record of the job in `folder`, whichever job that is."""
    with suppress(Damaged):
        if manifest := read_manifest(folder):
            return last_sound_state(folder, manifest)
    return State()


def _is_as_stamped(path: Path, stamps: dict[str, Stamp]) -> bool:
    """Tell whether a file still has the size and time that a job has recorded for it."""
    return path.name in stamps and stamps[path.name] == stamp_of(path)
