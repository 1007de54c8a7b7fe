"""Saving a pass's state while it runs: in the job's log, in a private checkpoint, or not at all."""

import io
import time
from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from dscan.arrays import Columns
from dscan.engine.reducers import Reducer
from dscan.fs import unique
from dscan.jobs.checkpoints import Checkpoint
from dscan.results.commit import Committer
from dscan.results.files import writing_file
from dscan.results.log import PassState
from dscan.results.pass_logs import Outcome, PassLog, add_up_workers
from dscan.tiles import Ranges

# Saving a state may take about so large a share of the time.
_SHARE_FOR_SAVING = 1 / 20
_TILES = "checkpoint_tiles"
_DONE = "checkpoint_done"


class SavedState(NamedTuple):
    """What a pass's finished tiles amount to."""

    tiles: Ranges
    done: int
    state: Columns


class StateLog(PassLog):
    """Hands each task's state to a reducer, and saves the reducer's own now and then."""

    def __init__(self, reducer: Reducer, earlier: SavedState | None, started: float) -> None:
        """Continue from an `earlier` run's state, if the reducer can use it."""
        if earlier and reducer.restore(earlier.state):
            super().__init__(earlier.tiles, earlier.done, started)
        else:
            super().__init__(Ranges(), 0, started)
        self._reducer = reducer
        self._is_torn = False
        """Whether the reducer was interrupted, and so holds only a part of some task."""

    def add(self, outcome: Outcome) -> None:
        """Give a task's state to the reducer, and hold the task for the next commit."""
        self._is_torn = True
        self._reducer.add(outcome.tiles, outcome.sent)
        super().add(outcome._replace(sent=None))
        self._is_torn = False

    def _commit_interval(self) -> float:
        """Return the seconds between commits, which grow with the time that one takes."""
        return super()._commit_interval() * max(1.0, self._commit_seconds / _SHARE_FOR_SAVING)

    def _commit(self, outcomes: list[Outcome], tiles: Ranges) -> None:
        """Save the reducer's state, unless an interruption has left it inconsistent."""
        if not self._is_torn:
            # If this is interrupted, the reducer is ahead of the tiles that are known to be saved.
            self._is_torn = True
            self._save(outcomes, tiles)
            self._is_torn = False

    @abstractmethod
    def _save(self, outcomes: list[Outcome], tiles: Ranges) -> None:
        """Save the reducer's state, which is that of `tiles`. `outcomes` are the new tasks."""


class UnsavedLog(StateLog):
    """Saves nothing, for a pass that is quick to run again."""

    def __init__(self, reducer: Reducer) -> None:
        super().__init__(reducer, None, time.monotonic())

    def _save(self, outcomes: list[Outcome], tiles: Ranges) -> None:
        return


class CommittedLog(StateLog):
    """Saves the state in a new file at each commit, and names that file in the job's log."""

    def __init__(self, reducer: Reducer, committer: Committer, key: str) -> None:
        self._committer = committer
        self._key = key
        tiles, done = committer.state.progress(key)
        earlier = None
        if len(tiles):
            content = committer.read(committer.state.passes[key]["file"])
            earlier = SavedState(tiles, done, _decode(content))
        super().__init__(reducer, earlier, committer.started)

    def flush(self) -> None:
        self._committer.recover_from_interruption()
        super().flush()

    def _save(self, outcomes: list[Outcome], tiles: Ranges) -> None:
        """Write the state to a new file, append a record that names it, and remove the last one."""
        committer = self._committer
        record = committer.state
        old_file = record.passes.get(self._key, {}).get("file")
        new_file = f"{committer.names.work}/{unique()}.npz"
        files = {name: entry for name, entry in record.files.items() if name != old_file}
        with writing_file(committer.folder, new_file, files.setdefault(new_file, {})) as file:
            file.write(_encode(self._reducer.state()))
        progress = PassState(tiles=tiles.to_list(), done=self.done, file=new_file)
        committer.append(
            files=files,
            passes=record.passes | {self._key: progress},
            workers=add_up_workers(record.workers, outcomes),
        )
        if old_file:
            committer.folder.remove(old_file)


class CheckpointLog(StateLog):
    """Saves the state in one file of the private folder, which it replaces each time.

    This is for a pass that runs before the job has a log, or whose state is about single samples.
    The file's name fixes all that the state depends on, so rival runs may write it too.
    """

    def __init__(self, reducer: Reducer, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        earlier = None
        if state := checkpoint.load():
            earlier = SavedState(Ranges(state.pop(_TILES)), int(state.pop(_DONE)), state)
        super().__init__(reducer, earlier, time.monotonic())

    def _save(self, outcomes: list[Outcome], tiles: Ranges) -> None:
        """Replace the checkpoint with the reducer's state and its tiles."""
        progress: Columns = {_TILES: tiles.edges, _DONE: np.array(self.done)}
        self._checkpoint.save(self._reducer.state() | progress)


def _encode(state: Columns) -> bytes:
    """Return a state as the content of an .npz file."""
    content = io.BytesIO()
    np.savez(content, **state)  # type: ignore[arg-type]
    return content.getvalue()


def _decode(content: bytes) -> Columns:
    """Return the arrays of an .npz file."""
    return dict(np.load(io.BytesIO(content)))
