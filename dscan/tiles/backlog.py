"""Hands out the tiles that are still to do, in an order that spares reading."""

from collections import deque

from dscan.tiles.grid import Rectangle


class Backlog:
    """Each worker has a panel of reference blocks, and its tasks sweep the partners past them.

    So a worker reads a partner once for its whole panel. Tasks are cut only when asked for.
    """

    def __init__(self, tiles: Rectangle) -> None:
        self.remaining = len(tiles)
        self._unowned = deque([tiles] if self.remaining else [])
        self._panels: dict[str, Rectangle] = {}

    def take(self, worker: str, tiles: int, height: int) -> Rectangle:
        """Up to `tiles` of the remaining tiles, for a worker that can cache `height` blocks."""
        panel = self._panels.pop(worker, None) or self._new_panel(height)
        task, rest = panel.split(tiles)
        if rest:
            self._panels[worker] = rest
        self.remaining -= len(task)
        return task

    def give_back(self, task: Rectangle) -> None:
        self._unowned.appendleft(task)
        self.remaining += len(task)

    def release(self, worker: str) -> None:
        """Free the panel of a worker that has left."""
        if panel := self._panels.pop(worker, None):
            self._unowned.appendleft(panel)

    def _new_panel(self, height: int) -> Rectangle:
        panel, rest = (self._unowned.popleft() if self._unowned else self._steal()).split_rows(
            height
        )
        if rest:
            self._unowned.appendleft(rest)
        return panel

    def _steal(self) -> Rectangle:
        """Half of the largest panel."""
        owner = max(self._panels, key=lambda worker: len(self._panels[worker]))
        panel = self._panels.pop(owner)
        if len(panel) == 1:
            return panel
        self._panels[owner], stolen = panel.halves()
        return stolen
