"""Cuts the tiles that are still to do into tasks: so as to spare reading, or in their order."""

import heapq
from collections import deque

import numpy as np

from dscan.tiles.grid import Rectangle


class Backlog:
    """Each worker has a panel of reference blocks, and its tasks sweep the partners past them.

    So a worker reads a partner once for its whole panel. Tasks are cut only when asked for.
    """

    def __init__(self, tiles: Rectangle) -> None:
        """Begin with all `tiles` still to hand out."""
        self.remaining = len(tiles)
        self._unowned = deque([tiles] if tiles else [])
        self._panels: dict[str, Rectangle] = {}

    def take(self, worker: str, size: int, height: int) -> Rectangle:
        """Cut a task of at most `size` tiles, for a worker that can cache `height` blocks."""
        panel = self._panels.pop(worker, None) or self._cut_panel(size, height)
        task, rest = panel.split(size)
        if rest:
            self._panels[worker] = rest
        self.remaining -= len(task)
        return task

    def give_back(self, task: Rectangle) -> None:
        """Put a task's tiles back, to be handed out before any others without an owner."""
        self._unowned.appendleft(task)
        self.remaining += len(task)

    def release(self, worker: str) -> None:
        """Free the panel of a worker that has left."""
        if panel := self._panels.pop(worker, None):
            self._unowned.appendleft(panel)

    def _cut_panel(self, size: int, height: int) -> Rectangle:
        """Cut a panel from the tiles without an owner, or else from another worker's panel."""
        tiles = self._unowned.popleft() if self._unowned else self._steal_half()
        panel, rest = tiles.split_rows(_panel_height(tiles, size, height))
        if rest:
            self._unowned.appendleft(rest)
        return panel

    def _steal_half(self) -> Rectangle:
        """Take half of the largest panel away from its worker."""
        owner = max(self._panels, key=lambda worker: len(self._panels[worker]))
        panel = self._panels.pop(owner)
        if len(panel) == 1:
            return panel
        self._panels[owner], stolen = panel.halves()
        return stolen


def _panel_height(tiles: Rectangle, size: int, height: int) -> int:
    """Return how many rows of `tiles` to make a panel of, for tasks of `size` tiles.

    That is the `height` that the worker can cache, unless so many rows of a narrow band would be
    too few for one task. A sweep along a band needs only a few of its rows at a time.
    """
    first_rows, _ = tiles.split_rows(height)
    if len(first_rows) >= size:
        return height
    candidates, _ = tiles.split_rows(size)
    rows_in_a_task = int(np.searchsorted(candidates.row_ends, size, side="right"))
    band, _ = tiles.split_rows(rows_in_a_task)
    # A worker that caches one block reads one for each tile, however its tasks are cut.
    if height == 1 or band.most_rows_at_a_partner <= height:
        return max(height, rows_in_a_task)
    return height


class OrderedBacklog:
    """Hands out runs of consecutive tile numbers, the lowest first, to whichever worker asks.

    A tile's offset is the count of the tiles with lower numbers.
    """

    def __init__(self, tiles: Rectangle) -> None:
        """Begin with all `tiles` still to hand out."""
        self.remaining = len(tiles)
        self._tiles = tiles.sorted_by_number()
        self._row_ends = self._tiles.row_ends
        # Tiles that are not wanted leave gaps in the numbers. No task reaches across one.
        first_numbers, stop_numbers = tiles.numbers.edges.reshape(-1, 2).T
        self._run_ends = np.cumsum(stop_numbers - first_numbers)
        self._run_stop_numbers = stop_numbers
        self._next_offset = 0
        self._given_back: list[tuple[int, Rectangle]] = []
        """A heap, by the number of each task's first tile."""

    def take(self, worker: str, size: int, height: int) -> Rectangle:
        """Cut a task of at most `size` tiles from the front. Any `worker` and `height` will do."""
        task = self._take_given_back(size) if self._given_back else self._take_new(size)
        self.remaining -= len(task)
        return task

    def give_back(self, task: Rectangle) -> None:
        """Put a task's tiles back, to be handed out before all with higher numbers."""
        heapq.heappush(self._given_back, (task.first_number, task))
        self.remaining += len(task)

    def release(self, worker: str) -> None:
        """Do nothing, since no tiles are kept for a worker."""

    def number_at(self, offset: int) -> int:
        """Return the number of the tile at `offset`."""
        run = np.searchsorted(self._run_ends, offset, side="right")
        return int(self._run_stop_numbers[run] - (self._run_ends[run] - offset))

    def _take_new(self, size: int) -> Rectangle:
        """Cut a task from the first tiles that have never been handed out."""
        start = self._next_offset
        run = np.searchsorted(self._run_ends, start, side="right")
        self._next_offset = min(start + size, int(self._run_ends[run]))
        return self._tiles.between_offsets(start, self._next_offset, self._row_ends)

    def _take_given_back(self, size: int) -> Rectangle:
        """Cut a task from the lowest tiles that have been given back."""
        _, tiles = heapq.heappop(self._given_back)
        if len(tiles) <= size:
            return tiles
        rest = tiles.between_offsets(size, len(tiles), tiles.row_ends)
        heapq.heappush(self._given_back, (rest.first_number, rest))
        return tiles.between_offsets(0, size, tiles.row_ends)
