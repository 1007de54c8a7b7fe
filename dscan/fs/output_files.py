"""Putting a command's files in place, so that its next run can finish whatever a kill cuts short.

Before it replaces anything, a run notes which files the same command may replace: those that are
there, and those that it is about to put there. Removing that note is the last thing that it does.
"""

import errno
import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from dscan.fs.checksums import checksum
from dscan.fs.drafts import check_scratch_still_locked, hidden_beside, scratch_for, whole_file
from dscan.fs.lock import has_ended, is_from_here, process_name
from dscan.fs.paths import writing
from dscan.fs.targets import InputPaths, check_file

Stamp = list[int] | None
"""The size and the modification time of a file or folder; None if it is absent."""


def stamp_of(path: Path) -> Stamp:
    """Return the size and time of a file or folder, which moving it keeps; None if it is absent."""
    statuses = [file.stat() for file in (path, *path.rglob("*")) if file.is_file()]
    if not statuses:
        return None
    return [
        sum(status.st_size for status in statuses),
        max(status.st_mtime_ns for status in statuses),
    ]


class OutputFiles:
    """The files that one command writes, the main one first."""

    def __init__(
        self,
        paths: Sequence[Path],
        inputs: InputPaths,
        command: str,
        overwrite: bool,
        check: Callable[[Path, InputPaths, bool], None] = check_file,
    ) -> None:
        """Read any earlier note. `command` tells this command from others with this output."""
        self.paths = paths
        self._inputs = inputs
        self._command = checksum(ascii(command).encode())
        self._overwrite = overwrite
        self._check = check
        self._note = hidden_beside(paths[0], "-replacing")
        self._replaceable = self._read_note()

    def check(self, is_replaceable: Callable[[Path], bool] = lambda _: False) -> None:
        """Refuse the paths unless each is free, is to be overwritten, or `is_replaceable`."""
        for path in self.paths:
            may_replace = self._overwrite or self._is_noted(path) or is_replaceable(path)
            self._check(path, self._inputs, may_replace)

    def allow_replacing(self, drafts: Sequence[Path] = ()) -> None:
        """Note that this command may replace the files as they are now, and as `drafts` are."""
        stamps = [(path.name, stamp_of(path)) for path in (*self.paths, *drafts)]
        if present := [(name, *stamp) for name, stamp in stamps if stamp]:
            with self._note.open("a") as file:
                # A line that a kill has cut short must not spoil the next.
                file.write("\n" + json.dumps([self._command, process_name(".run"), present]))
            self._replaceable.update(present)

    def put_in_place(self, folder: Path) -> None:
        """Move the drafts in `folder` to the output paths. A path without a draft is removed."""
        drafts = [folder / path.name for path in self.paths]
        self.allow_replacing(drafts)
        # The main file is removed first and put last, so it never lies beside another run's.
        for path in self.paths:
            if path.is_dir():
                earlier = folder / "earlier"
                shutil.rmtree(earlier, ignore_errors=True)
                shutil.rmtree(path.rename(earlier))
            elif len(self.paths) > 1:
                path.unlink(missing_ok=True)
        for path, draft in reversed([*zip(self.paths, drafts, strict=True)]):
            if draft.exists():
                _move(draft, path)

    def remove_note(self) -> None:
        """End the command's right to replace the files, once nothing else is left to do."""
        with suppress(OSError):
            self._note.unlink()

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        """Give a folder to write the files in, and put them in place if no error is raised."""
        self.check()
        main_file = self.paths[0]
        with writing(main_file), scratch_for(main_file) as folder:
            # Another run may have finished in the meantime.
            self.check()
            yield folder
            check_scratch_still_locked(main_file)
            self.put_in_place(folder)
        self.remove_note()

    def _is_noted(self, path: Path) -> bool:
        """Tell whether the note allows replacing a file as it is now."""
        return bool(self._replaceable) and (path.name, *(stamp_of(path) or ())) in self._replaceable

    def _read_note(self) -> set[tuple[object, ...]]:
        """Return the name and stamp of each file that an earlier run of this command has noted."""
        replaceable: set[tuple[object, ...]] = set()
        with suppress(OSError):
            for line in self._note.read_bytes().splitlines():
                with suppress(ValueError, TypeError, AttributeError, RecursionError):
                    command, process, files = json.loads(line)
                    # A run that is still alive will finish by itself.
                    is_over = has_ended(process) or not is_from_here(process)
                    if command == self._command and is_over:
                        replaceable.update(map(tuple, files))
        return replaceable


def _move(draft: Path, path: Path) -> None:
    """Move a draft to its path so that it appears whole, even across file systems."""
    try:
        draft.replace(path)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        # A copy to another file system must not be seen before it is whole.
        with whole_file(path) as beside:
            shutil.move(draft, beside)
