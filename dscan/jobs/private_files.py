"""What a running job keeps in its private folder."""

import logging
from contextlib import ExitStack, suppress

from dscan.arrays import Columns
from dscan.fs import Folder
from dscan.fs.lock import locked
from dscan.messages.errors import InputError
from dscan.results.manifest import INTERNAL, job_in
from dscan.results.private import checkpoints_in, imports_in, sample_files, write_sample_data

logger = logging.getLogger(__name__)


class PrivateFiles:
    """The folder for a job's imports, sample data and checkpoints, which only its owner opens."""

    def __init__(self, folder: Folder, stack: ExitStack) -> None:
        """Use `folder`, and remove it if it is empty when `stack` closes."""
        self.folder = folder
        self._stack = stack
        self._earlier_checkpoints = set(checkpoints_in(folder))

    def prepare(self) -> None:
        """Make the folder, for an import."""
        self._stack.enter_context(self.folder.prepared_for_owner())

    def save_sample_data(self, job: str, data: Columns) -> None:
        """Write the sample data of the job with this id, or warn that this is not allowed."""
        try:
            write_sample_data(self.folder, job, data)
        except (InputError, PermissionError):
            # A user may be allowed to write in the result alone, which is whole without this.
            logger.warning(
                "%s cannot be written, so later commands on the result will read its inputs again.",
                self.folder,
            )

    def discard_checkpoints(self, keep_earlier: bool = False) -> None:
        """Delete the states that passes saved outside the log: all, or only those of this run."""
        kept = self._earlier_checkpoints if keep_earlier else set()
        if names := set(checkpoints_in(self.folder)) - kept:
            with suppress(InputError, OSError), self.folder.prepared_for_owner():
                for name in names:
                    self.folder.remove(name)

    def discard_unused(self, result: Folder, job: str, stores_in_use: set[Folder]) -> None:
        """Delete other imports and other jobs' sample data, unless a rival has taken `result`."""
        stores = imports_in(self.folder)
        unused = [store for store in stores if store.resolved() not in stores_in_use]
        with suppress(PermissionError):
            files = sample_files(self.folder)
            unused += [self.folder / name for name, (owner, _) in files.items() if owner != job]
        if unused:
            with self.folder.prepared_for_owner(), locked(result / INTERNAL):
                if job_in(result) == job:
                    for path in unused:
                        path.remove("")
