"""The fold that fills a matrix with a figure of every pair."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

import numpy as np
from xxhash import xxh3_64_intdigest

from dscan.arrays import Array, Columns
from dscan.engine.passes import Fold, Task
from dscan.engine.scanner import Pairs
from dscan.messages.errors import DscanError
from dscan.study import Rules


class Cells(Protocol):
    """A matrix in memory or on disk."""

    def __getitem__(self, where: tuple[slice, slice], /) -> Any: ...

    def __setitem__(self, where: tuple[slice, slice], values: Array, /) -> None: ...


class Part(NamedTuple):
    """A tile's values."""

    first_a: int
    first_b: int
    """Where they begin among the variants of the two blocks."""
    values: Array
    is_symmetric: bool
    """Whether its rows are also its columns. Each pair then comes once, and has two cells."""


class Dense(Fold[Pairs], ABC):
    """Tasks send whole tiles, which the submitting process writes to `cells`.

    The state has only each tile's place and checksum, by which a later run knows that it is there.
    """

    cells: Cells
    """Set before the pass runs. Workers do not get it."""

    def __init__(self, rules: Rules, block_size: int, origin: tuple[int, int], dtype: str) -> None:
        """Each rule is a rectangle, or a triangle `with_itself` whose mirror image is the rest.

        `origin` is where the first row and the first column lie among the source's variants.
        """
        self._rules, self._block_size, self._origin, self._dtype = rules, block_size, origin, dtype

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "cells"}

    @abstractmethod
    def fill(self, part: Part, pairs: Pairs) -> None: ...

    def run(self, task: Task[Pairs]) -> list[tuple[list[int], Array]]:
        parts: dict[tuple[int, int, int], Part] = {}
        found = 0
        for pairs in task:
            if (tile := (pairs.rule, pairs.a.block.number, pairs.b.block.number)) not in parts:
                parts[tile] = self._new_part(pairs)
            self.fill(parts[tile], pairs)
            found += len(pairs.counts)
        # A pair that was passed over would leave whatever the memory held.
        if found != task.done:
            raise DscanError(
                f"The kernel counted {found:,} of {task.done:,} pairs. Run `dscan doctor` on the "
                "workers, and report its output."
            )
        sent = []
        for (rule, a, b), part in parts.items():
            firsts = a * self._block_size + part.first_a, b * self._block_size + part.first_b
            is_mirrored = self._rules[rule].with_itself and not part.is_symmetric
            place = [*firsts, *part.values.shape, is_mirrored, _checksum(part.values)]
            sent.append((place, part.values))
        return sent

    def _new_part(self, pairs: Pairs) -> Part:
        rule, a, b = self._rules[pairs.rule], pairs.a.block, pairs.b.block
        rows, columns = (
            range(*block.loci.row.searchsorted([region.start, region.stop]))
            for block, region in ((a, rule.a), (b, rule.b))
        )
        values = np.empty((len(rows), len(columns)), self._dtype)
        return Part(rows.start, columns.start, values, rule.with_itself and a.number == b.number)

    def receive(self, sent: list[tuple[list[int], Array]]) -> Columns:
        places = np.array([place for place, _ in sent], np.int64).reshape(-1, 6)
        while sent:
            place, values = sent.pop()
            for where, image in zip(self._images(place), (values, values.T), strict=False):
                self.cells[where] = image
        return {"places": places}

    def is_intact(self, state: Columns) -> bool:
        return all(
            _checksum(self.cells[where].T if is_mirror else self.cells[where]) == place[-1]
            for place in state["places"].tolist()
            for is_mirror, where in enumerate(self._images(place))
        )

    def _images(self, place: list[int]) -> list[tuple[slice, slice]]:
        """Where a tile lies in the matrix, and then any mirror image of it."""
        a, b, height, width, is_mirrored, _ = place
        top, left = self._origin
        return [
            (slice(row - top, row - top + rows), slice(column - left, column - left + columns))
            for row, column, rows, columns in ((a, b, height, width), (b, a, width, height))
        ][: 1 + is_mirrored]


def _checksum(values: Array) -> int:
    return xxh3_64_intdigest(np.ascontiguousarray(values).data) >> 1
