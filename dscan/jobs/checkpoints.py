"""Arrays that a job saves in its private folder, outside its log, to continue from."""

import math
import time
import zipfile
from contextlib import suppress

import numpy as np

from dscan.arrays import Columns
from dscan.fs import Folder
from dscan.machine import seams
from dscan.messages.errors import InputError
from dscan.results.private import checkpoint_name

_SHORTEST_INTERVAL = 1.0
# Saving may take about so large a share of the time.
_SHARE_FOR_SAVING = 1 / 30


class Checkpoint:
    """One file of arrays, which each save replaces. It is removed when the job is complete."""

    def __init__(self, private: Folder, digest: str, is_read_only: bool) -> None:
        """Name the file by a digest of all that its arrays depend on."""
        self._private = private
        self._name = checkpoint_name(digest)
        self._draft = checkpoint_name(f"{digest} draft")
        self._is_read_only = is_read_only
        self._saved_at = time.monotonic()
        self._saving_seconds = 0.0

    @property
    def is_due(self) -> bool:
        """Tell whether the work since the last save is worth the time that another takes."""
        interval = max(_SHORTEST_INTERVAL, self._saving_seconds / _SHARE_FOR_SAVING)
        if seams.commit_seconds is not None:
            interval = seams.commit_seconds
        return time.monotonic() - self._saved_at >= (math.inf if self._is_read_only else interval)

    def load(self) -> Columns:
        """Return the saved arrays, or none if the file is missing or damaged."""
        damage = (OSError, ValueError, EOFError, NotImplementedError, zipfile.BadZipFile)
        with suppress(*damage), self._private.open(self._name) as file:
            arrays = dict(np.load(file))
            # A damaged directory of the archive may hide some of its arrays, or rename them.
            if sorted(arrays.pop("names", [""])) == sorted(arrays):
                return arrays
        return {}

    def save(self, arrays: Columns) -> None:
        """Replace the saved arrays, such that a kill leaves either the old ones or the new."""
        if self._is_read_only:
            return
        started = time.monotonic()
        # The job can do without the file, which a rival run may be writing too.
        harmless = (InputError, PermissionError, FileExistsError, FileNotFoundError)
        with suppress(*harmless), self._private.prepared_for_owner():
            self._private.remove(self._draft)
            with self._private.write(self._draft) as file:
                np.savez(file, names=list(arrays), **arrays)  # type: ignore[arg-type]
            self._private.publish(self._draft, self._name)
        self._saved_at = time.monotonic()
        self._saving_seconds = self._saved_at - started
