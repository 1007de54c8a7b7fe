"""Filling a matrix with a figure of every pair: the workers' fold, and the submitter's reducer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from xxhash import xxh3_64_intdigest

from dscan.arrays import Array, Columns
from dscan.engine.blocks import PackedBlock
from dscan.engine.pairs import PairFold, Pairs
from dscan.engine.passes import Task
from dscan.messages.errors import DscanError
from dscan.study import Rules
from dscan.tiles import Rectangle


class Cells(Protocol):
    """A matrix in memory or on disk."""

    def __getitem__(self, where: tuple[slice, slice], /) -> Any: ...

    def __setitem__(self, where: tuple[slice, slice], values: Array, /) -> None: ...


class TileValues(NamedTuple):
    """The part of the matrix that one tile fills."""

    first_a: int
    first_b: int
    """Where its rows and its columns begin among the variants of the two blocks."""
    values: Array
    is_symmetric: bool
    """Whether its rows are also its columns. Each pair then comes once, and has two cells."""


class Placement(NamedTuple):
    """Where a tile's values belong, counted among the variants of the pass."""

    top: int
    left: int
    height: int
    width: int
    is_mirrored: int
    """1 if the values also belong on the other side of the diagonal."""
    checksum: int


@dataclass(eq=False)
class Dense(PairFold, ABC):
    """Sends the values of whole tiles to the submitting process, for a `MatrixWriter`."""

    rules: Rules
    """Each is a rectangle, or a triangle `with_itself` whose mirror image is the rest."""
    block_size: int
    dtype: str

    @abstractmethod
    def fill(self, tile: TileValues, pairs: Pairs) -> None:
        """Write the figures of a batch of `pairs` into their tile."""

    def run(self, task: Task[Pairs]) -> list[tuple[Placement, Array]]:
        """Return the values of each of a task's tiles, with their place in the matrix."""
        tiles: dict[tuple[int, int, int], TileValues] = {}
        filled = 0
        for pairs in task:
            key = (pairs.rule, pairs.a.block.key.number, pairs.b.block.key.number)
            if key not in tiles:
                tiles[key] = self._empty_tile(pairs)
            self.fill(tiles[key], pairs)
            filled += len(pairs.counts)
        # A pair that was passed over would leave whatever the memory held.
        if filled != task.done:
            raise DscanError(
                f"The kernel counted {filled:,} of {task.done:,} pairs. Run `dscan doctor` on the "
                "workers, and report its output."
            )
        return [(self._place(tile, *key), tile.values) for key, tile in tiles.items()]

    def _empty_tile(self, pairs: Pairs) -> TileValues:
        """Allocate the values of the tile that a batch of pairs comes from."""
        rule = self.rules[pairs.rule]
        rows = _offsets_in(pairs.a.block, rule.a)
        columns = _offsets_in(pairs.b.block, rule.b)
        values = np.empty((len(rows), len(columns)), self.dtype)
        is_symmetric = rule.with_itself and pairs.a.block.key == pairs.b.block.key
        return TileValues(rows.start, columns.start, values, is_symmetric)

    def _place(self, tile: TileValues, rule: int, block_a: int, block_b: int) -> Placement:
        """Return where the values of a tile of these two blocks belong."""
        height, width = tile.values.shape
        return Placement(
            top=block_a * self.block_size + tile.first_a,
            left=block_b * self.block_size + tile.first_b,
            height=height,
            width=width,
            is_mirrored=int(self.rules[rule].with_itself and not tile.is_symmetric),
            checksum=_checksum(tile.values),
        )


class MatrixWriter:
    """The reducer that writes a `Dense` fold's tiles into a matrix.

    Its state has only each tile's `Placement`, by which a later run knows that it is there.
    """

    def __init__(self, cells: Cells, origin: tuple[int, int]) -> None:
        """Write to `cells`, whose first row and column are at `origin` among the variants."""
        self._cells = cells
        self._origin = origin
        self._written: list[Placement] = []

    def add(self, tiles: Rectangle, sent: list[tuple[Placement, Array]]) -> None:
        """Write a task's tiles, and free each one's values."""
        while sent:
            placement, values = sent.pop()
            direct, *mirrored = self._slices(placement)
            self._cells[direct] = values
            for where in mirrored:
                self._cells[where] = values.T
            self._written.append(placement)

    def state(self) -> Columns:
        """Return the placements of the tiles that are written."""
        return {"places": np.array(self._written, np.int64).reshape(-1, len(Placement._fields))}

    def restore(self, state: Columns) -> bool:
        """Continue from an earlier run's tiles, if the matrix still has all of them."""
        written = [Placement(*fields) for fields in state["places"].tolist()]
        if not all(map(self._is_intact, written)):
            return False
        self._written = written
        return True

    def _is_intact(self, placement: Placement) -> bool:
        """Tell whether the matrix has the values that were written for a tile."""
        direct, *mirrored = self._slices(placement)
        images = [self._cells[direct], *(self._cells[where].T for where in mirrored)]
        return all(_checksum(image) == placement.checksum for image in images)

    def _slices(self, placement: Placement) -> list[tuple[slice, slice]]:
        """Return where a tile lies in the matrix, and then where any mirror image of it does."""
        top, left, height, width, is_mirrored, _ = placement
        slices = [self._rectangle(top, left, height, width)]
        if is_mirrored:
            slices.append(self._rectangle(left, top, width, height))
        return slices

    def _rectangle(self, top: int, left: int, height: int, width: int) -> tuple[slice, slice]:
        """Convert a rectangle among the pass's variants into the matrix's rows and columns."""
        row = top - self._origin[0]
        column = left - self._origin[1]
        return slice(row, row + height), slice(column, column + width)


def _offsets_in(block: PackedBlock, rows: range) -> range:
    """Return the offsets of a block's variants that are among the stores' `rows`."""
    return range(*block.loci.row.searchsorted([rows.start, rows.stop]))


def _checksum(values: Array) -> int:
    """Return a hash of an array that fits in an int64."""
    return xxh3_64_intdigest(np.ascontiguousarray(values).data) >> 1
