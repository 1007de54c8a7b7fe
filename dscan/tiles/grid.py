"""Numbering tiles, and cutting sets of them into tasks."""

import hashlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from dscan.arrays import Ints
from dscan.tiles.ranges import Ranges

_PAIR, _BLOCK, _START, _STOP, _SHIFT = range(5)
ROWS_AT_ONCE = 1 << 16

Tile = tuple[int, int, int]
"""Region pair, reference block, partner block."""


@dataclass(frozen=True, eq=False)
class Rectangle:
    """Reference blocks against a range of partner blocks, less the tiles that are not wanted.

    Each row of `runs` is (region pair, reference block, first partner, partner to stop at, shift),
    where a tile's number is its partner plus the shift. No row is empty. A tile's offset is the
    count of the rectangle's tiles before it, along the rows.
    """

    runs: Ints

    def __len__(self) -> int:
        return int(np.sum(self.runs[:, _STOP] - self.runs[:, _START]))

    def __bool__(self) -> bool:
        """Tell whether it has any tile, without counting them."""
        return self.height > 0

    def __iter__(self) -> Iterator[Tile]:
        """Yield the tiles partner by partner, so that each partner block is needed only once."""
        rows = self.rows()
        rows_starting_at = defaultdict(list)
        for offset, row in enumerate(rows):
            rows_starting_at[row[_START]].append(offset)
        # Between two edges, the same rows meet every partner.
        edges = sorted({*rows_starting_at, *(row[_STOP] for row in rows)})
        open_rows: list[int] = []
        for first_partner, stop in pairwise(edges):
            open_rows = [offset for offset in open_rows if rows[offset][_STOP] > first_partner]
            open_rows = sorted(open_rows + rows_starting_at[first_partner])
            references = [rows[offset][:_START] for offset in open_rows]
            if references:
                for partner in range(first_partner, stop):
                    for pair, block in references:
                        yield pair, block, partner

    @property
    def height(self) -> int:
        """Return the number of its rows."""
        return len(self.runs)

    @property
    def row_ends(self) -> Ints:
        """Return, for each row, how many tiles it and the rows before it have."""
        ends: Ints = np.cumsum(self.runs[:, _STOP] - self.runs[:, _START])
        return ends

    @property
    def most_rows_at_a_partner(self) -> int:
        """Return the greatest number of rows that have a tile with the same partner."""
        starts = np.sort(self.runs[:, _START])
        ended_before = np.searchsorted(np.sort(self.runs[:, _STOP]), starts, side="right")
        return int(np.max(np.arange(1, self.height + 1) - ended_before, initial=0))

    @property
    def references(self) -> range:
        """Return the range from its lowest reference block to its highest."""
        return range(int(self.runs[:, _BLOCK].min()), int(self.runs[:, _BLOCK].max()) + 1)

    @property
    def partners(self) -> range:
        """Return the range from its lowest partner block to its highest."""
        if not self.height:
            return range(0)
        return range(int(self.runs[:, _START].min()), int(self.runs[:, _STOP].max()))

    @property
    def numbers(self) -> Ranges:
        """Return the numbers of its tiles."""
        return Ranges(self.runs[:, _START:_SHIFT] + self.runs[:, _SHIFT:])

    @property
    def first_number(self) -> int:
        """Return the number of the first tile in its first row."""
        return int(self.runs[0, _START] + self.runs[0, _SHIFT])

    @staticmethod
    def join(rectangles: Iterable["Rectangle"]) -> "Rectangle":
        """Return one rectangle with the rows of all `rectangles`."""
        return Rectangle(np.concatenate([rectangle.runs for rectangle in rectangles]))

    def rows(self) -> list[list[int]]:
        """Return each row as [region pair, reference block, first partner, partner to stop at]."""
        rows: list[list[int]] = self.runs[:, :_SHIFT].tolist()
        return rows

    def sorted_by_number(self) -> "Rectangle":
        """Return the same tiles, with the rows in the order of their tiles' numbers."""
        first_numbers = self.runs[:, _START] + self.runs[:, _SHIFT]
        return Rectangle(self.runs[np.argsort(first_numbers, kind="stable")])

    def at_distance(self, least: int, stop: int) -> "Rectangle":
        """Return the tiles whose two blocks are at least `least` and less than `stop` apart."""
        before_reference = (1 - stop, 1 - max(least, 1))
        from_reference_on = (least, stop)
        sides = []
        for low, high in (before_reference, from_reference_on):
            runs = self.runs.copy()
            runs[:, _START] = np.maximum(runs[:, _START], runs[:, _BLOCK] + low)
            runs[:, _STOP] = np.minimum(runs[:, _STOP], runs[:, _BLOCK] + high)
            sides.append(Rectangle(runs[runs[:, _START] < runs[:, _STOP]]))
        return Rectangle.join(sides)

    def at_offsets(self, offsets: Ints) -> "Rectangle":
        """Return the single tiles at `offsets`, each as a row."""
        ends = self.row_ends
        rows = np.searchsorted(ends, offsets, side="right")
        runs = self.runs[rows]
        runs[:, _START] = runs[:, _STOP] - (ends[rows] - offsets)
        runs[:, _STOP] = runs[:, _START] + 1
        return Rectangle(runs)

    def between_offsets(self, start: int, stop: int, row_ends: Ints) -> "Rectangle":
        """Return the tiles from offset `start` up to `stop`, of which there must be at least one.

        The caller keeps `row_ends`, so that the time does not grow with the whole rectangle.
        """
        first_row, last_row = np.searchsorted(row_ends, [start, stop - 1], side="right")
        runs = self.runs[first_row : last_row + 1].copy()
        runs[0, _START] = runs[0, _STOP] - (row_ends[first_row] - start)
        runs[-1, _STOP] -= row_ends[last_row] - stop
        return Rectangle(runs)

    def halves(self) -> tuple["Rectangle", "Rectangle"]:
        """Cut two or more tiles in half across the longer side, so as to share fewest blocks."""
        if self.height < max(2, len(self.partners)):
            return self.split(len(self) // 2)
        ends = self.row_ends
        return self.split_rows(max(1, int(np.searchsorted(ends, ends[-1] // 2, side="right"))))

    def split_rows(self, height: int) -> tuple["Rectangle", "Rectangle"]:
        """Return the first `height` rows, and the rest."""
        return Rectangle(self.runs[:height]), Rectangle(self.runs[height:])

    def split(self, size: int) -> tuple["Rectangle", "Rectangle"]:
        """Return at least one and at most `size` tiles of the first partners, and the rest."""
        starts = self.runs[:, _START]
        stops = self.runs[:, _STOP]
        partners = self.partners

        def is_too_many(last_partner: int) -> bool:
            """Tell whether the partners up to this one have more than `size` tiles."""
            return bool(np.sum(np.clip(last_partner + 1, starts, stops) - starts) > size)

        whole_partners = bisect_left(partners, True, key=is_too_many)
        cuts = np.clip(partners.start + whole_partners, starts, stops)
        if whole_partners == 0:
            rows_with_first_partner = np.flatnonzero(starts == partners.start)
            cuts[rows_with_first_partner[: max(size, 1)]] += 1
        first = self.runs.copy()
        rest = self.runs.copy()
        first[:, _STOP] = rest[:, _START] = cuts
        return Rectangle(first[starts < cuts]), Rectangle(rest[cuts < stops])


class Grid:
    """All tiles of a scan. It takes memory for each block, never for each tile.

    A row is one reference block of one region pair against consecutive partner blocks. Tiles are
    numbered from 0 along the rows, so a tile's number is its partner plus its row's shift.
    """

    def __init__(self, rows: ArrayLike) -> None:
        """Make a grid of `rows`: (region pair, reference block, first partner, partner to stop)."""
        runs = np.asarray(rows, np.int64).reshape(-1, 4)
        runs = runs[runs[:, _START] < runs[:, _STOP]]
        self._row_ends = np.cumsum(runs[:, _STOP] - runs[:, _START])
        self._runs = np.column_stack([runs, self._row_ends - runs[:, _STOP]])

    def __len__(self) -> int:
        return int(self._row_ends[-1]) if len(self._row_ends) else 0

    def digest(self) -> str:
        """Return a hash of its tiles and their numbers."""
        return hashlib.sha256(self._runs.astype("<i8").tobytes()).hexdigest()

    def copies(self, times: int, blocks: int, done: Ranges) -> Iterator[Rectangle]:
        """Yield the tiles of `times` copies of the grid that are not `done`, in a few rectangles.

        A copy's tiles are numbered on from those of the one before, and so are its `blocks`.
        """
        copies_at_once = max(1, ROWS_AT_ONCE // len(self._runs))
        for first_copy in range(0, times, copies_at_once):
            stop_copy = min(first_copy + copies_at_once, times)
            copy_numbers = np.arange(first_copy, stop_copy).reshape(-1, 1, 1)
            grid = Grid(self._runs[:, :_SHIFT] + copy_numbers * [0, blocks, blocks, blocks])
            tiles_before = first_copy * len(self)
            left = grid.without(Ranges(np.clip(done.edges - tiles_before, 0, len(grid))))
            left.runs[:, _SHIFT] += tiles_before
            if left:
                yield left

    def all(self) -> Rectangle:
        """Return all its tiles."""
        return self.without(Ranges())

    def without(self, done: Ranges) -> Rectangle:
        """Return the tiles whose numbers are not in `done`."""
        cuts = np.unique(np.concatenate([[0], self._row_ends, done.edges]))
        is_wanted = ~done.contains(cuts[:-1])
        first_numbers = cuts[:-1][is_wanted]
        stop_numbers = cuts[1:][is_wanted]
        runs = self._runs[np.searchsorted(self._row_ends, first_numbers, side="right")]
        runs[:, _START] = first_numbers - runs[:, _SHIFT]
        runs[:, _STOP] = stop_numbers - runs[:, _SHIFT]
        return Rectangle(runs)
