"""A job whose output is files, or only a value in Python."""

import logging
import re
import tempfile
from contextlib import suppress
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
from dscan.jobs.job import Job
from dscan.messages.errors import Damaged, InputError
from dscan.results.log import last_sound_state
from dscan.results.manifest import INTERNAL, MANIFEST, read_manifest
from dscan.results.private import imports_in
from dscan.results.summary import Info

logger = logging.getLogger(__name__)


class FileJob(Job):
    """It has a folder like a result's, hidden beside its first file, for its log and its drafts.

    The folder goes when the files are in place. A job file's stays, to show that they are its own,
    but without any imported genotypes.
    """

    is_shared = False
    _is_done = False

    def _find_folders(self) -> tuple[Folder, Folder]:
        request = self.request
        output: Any = request.output
        self.files = self.kind.files(output, request.options)
        # Its progress is nobody's output, and a command with --overwrite continues too.
        self._replaces, self._replaces_other = False, True
        if not self.files:
            made = self._stack.enter_context(tempfile.TemporaryDirectory(prefix="dscan-"))
            return LocalFolder(Path(made)), LocalFolder(Path(made, "private"))
        self._output = OutputFiles(
            self.files, self.session.protected, request.key, request.overwrite, self.kind.check_file
        )
        # Before anything is made beside them. Which of them may be replaced is known only later.
        self._output.check(lambda _: True)
        self._stack.callback(self._remove_note)
        for path in self.files:
            self._stack.enter_context(new_folders(path.parent))
        folder = LocalFolder(hidden_beside(self.files[0], "-job"))
        self._stack.callback(remove_if_empty, folder.root)
        self._stack.enter_context(locked(folder))
        self._was_there = folder.exists(INTERNAL)
        self._recorded_stamps = _recorded_stamps(folder)
        self._stack.push(self._tidy)
        return folder, folder / "private"

    @property
    def _is_finished(self) -> bool:
        return (self._is_done or self.state.complete) and not self.session.dry_run

    def _remove_note(self) -> None:
        if self._is_finished:
            self._output.remove_note()

    def _tidy(self, kind: Any, *_: object) -> None:
        """Keep the folder only if a later run has a use for it."""
        if self._is_done or self._was_there:
            is_kept = not self._is_done or bool(self.request.label)
        elif self.request.label and self.folder.exists(MANIFEST):
            is_kept = True
        else:
            has_passes = hasattr(self, "committer") and self.committer.state.passes
            is_refused = self.session.dry_run or (kind and issubclass(kind, InputError))
            is_kept = bool(has_passes or self.inputs.imported) and not is_refused
        with suppress(OSError):
            self.release_imports(but=set())
            if not is_kept:
                self.private.folder.remove("")
                # First, so that a kill leaves no job that seems to have lost its files.
                self.folder.remove(MANIFEST)
                self.folder.remove(INTERNAL)

    def release_imports(self, but: set[Folder]) -> None:
        """Remove the imported genotypes, since people publish a finished file's whole folder."""
        if self._is_finished:
            for store in imports_in(self.private.folder, self.folder / INTERNAL):
                if store.resolved() not in but:
                    store.remove("")
            remove_if_empty(Path(str(self.private.folder)))

    def _find_earlier(self) -> None:
        super()._find_earlier()
        if self.state.complete and self.request.overwrite:
            self._start_anew()
        if not all(map(self._is_own, self.files)):
            self.state = replace(self.state, complete=False)
        self._check_files()

    def _start_anew(self) -> None:
        super()._start_anew()
        self._check_files()

    def _check_files(self) -> None:
        if self.files:
            self._output.check(lambda path: self._is_own(path) or self._is_other_jobs(path))

    def _is_own(self, path: Path) -> bool:
        """Tell whether a file is as an earlier run of this job left it."""
        return _is_as_stamped(path, self.state.summary.get("files", {}))

    def _is_other_jobs(self, path: Path) -> bool:
        """Tell whether a file is a job's output, if a job file asks to replace such a one."""
        if not self.request.replace_other:
            return False
        if _is_as_stamped(path, self._recorded_stamps) or path.is_dir():
            # A folder's own check refuses all but dscan's.
            return True
        # The record may have been deleted, or the files copied. Then their content must show it.
        starts = self.kind.output_starts
        with suppress(InputError):
            if starts and all(map(re.match, starts, map(head_of, self.files))):
                is_picture = path.suffix.lower() in PICTURES
                return not is_picture or (path.is_file() and b"Matplotlib" in path.read_bytes())
        return False

    def choose(self) -> None:
        """Read the inputs, unless the job is finished and they have not been touched since."""
        self._input_stamp = self._stamp_inputs()
        if self.state.complete:
            self.analysis = self.kind(self)
            try:
                self.analysis.check_saved(self.state.summary)
            except Damaged as error:
                logger.warning("%s What it held is done again.", error.fault)
                self.state = replace(self.state, complete=False)
        # With no import left, comparing the genotypes would mean importing them again.
        is_untouched = self._input_stamp and self._input_stamp == self.state.summary.get("inputs")
        if not (self.state.complete and is_untouched):
            super().choose()

    def _stamp_inputs(self) -> str | None:
        """Return a checksum that changes with the options or any input, if all are plain files."""
        paths = [Path(str(path)) for path in self.paths_read]
        if not self.request.label or not all(map(Path.is_file, paths)):
            return None
        facts = [(one.st_size, one.st_mtime_ns, one.st_ctime_ns) for one in map(Path.stat, paths)]
        return checksum(ascii((self.request.options, paths, facts)).encode())

    def note_overwrite(self) -> None:
        if self.files and self.request.label and self.request.overwrite:
            self._output.allow_replacing()

    def save(self, stores_in_use: set[Folder], is_queued: bool) -> None:
        # The record of the job that wrote the files is about to go.
        if self.files and self.request.label:
            self._check_files()
            self._output.allow_replacing()
        super().save(stores_in_use, is_queued)

    def _complete(self, summary: Info) -> None:
        if not self.files:
            return
        # Another program may have written one in the meantime.
        self._check_files()
        stamps = {path.name: stamp_of(self.draft(path)) for path in self.files}
        # The log is about to forget the stamps of the files that are there.
        self._output.allow_replacing()
        self.committer.append(summary={"files": stamps})
        check_still_locked(self.folder)
        self._output.put_in_place(self.draft(self.files[0]).parent)
        if self.request.label:
            self.committer.complete(summary | {"inputs": self._input_stamp})
        self._is_done = True


def _recorded_stamps(folder: Folder) -> dict[str, Stamp]:
    """Return the stamp of each file that the job in `folder` has written, whichever job it is."""
    with suppress(Damaged):
        if manifest := read_manifest(folder):
            return dict(last_sound_state(folder, manifest).summary.get("files", {}))
    return {}


def _is_as_stamped(path: Path, stamps: dict[str, Stamp]) -> bool:
    return path.name in stamps and stamps[path.name] == stamp_of(path)
