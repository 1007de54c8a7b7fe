"""Pairs in LD as bits, which take little room whether few pairs are linked or all.

A *link* leads from a variant to a partner, and both are known by their offsets in the pass. A table
of links has a row for each word of 64 partners with any link: `variant`, `first_partner`, `bits`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from dscan.analyses.windows import tile_of
from dscan.arrays import Array, Columns, Counts
from dscan.engine import PairFold, Pairs, Side, Task
from dscan.engine.layout import BlockLayout

R2_TIE = 1 + 2.0**-44
"""An r2 must be over this many times a limit, so that rounding cannot take it above."""
LINK_COLUMNS = {"variant": np.int32, "first_partner": np.int32, "bits": np.uint64}
WORD_BYTES = 16
"""The size of a row in a table of links."""
COPIES_WHILE_SORTING = 3
"""How many times its own size a table of links takes while it is joined and sorted."""

Words = NDArray[np.uint64]


def join_links(tables: Sequence[Columns]) -> Columns:
    """Join any number of tables of links, leaving out their other columns."""
    return {
        name: np.concatenate([np.empty(0, dtype), *(table[name] for table in tables)])
        for name, dtype in LINK_COLUMNS.items()
    }


def select_links(links: Columns, chosen: Array) -> Columns:
    """Return the `chosen` rows of a table of links."""
    return {name: links[name][chosen] for name in LINK_COLUMNS}


def native_links(links: Columns) -> tuple[Counts, Counts, Words]:
    """Return a table of links as the native functions take it."""
    return links["variant"], links["first_partner"], links["bits"]


class LinkFold(PairFold, ABC):
    """Sends a task's table of links."""

    def __init__(self, layout: BlockLayout) -> None:
        self._block_starts = layout.block_starts
        self._shape = layout.block_size, -(-layout.block_size // 64)

    @property
    def tile_bytes(self) -> int:
        """Return the most bytes that the links from one block to another can take."""
        variants, words = self._shape
        return variants * words * WORD_BYTES

    @abstractmethod
    def find_links(self, pairs: Pairs) -> Iterable[tuple[Side, Side]]:
        """Give the variants and the partners of a batch's links, in one or more parts."""

    def batches(self, task: Task[Pairs]) -> Iterable[Pairs]:
        """Return the batches of a task."""
        return task

    def run(self, task: Task[Pairs]) -> Columns:
        tiles = groupby(self.batches(task), tile_of)
        return join_links([links for _, batches in tiles for links in self._pack_tile(batches)])

    def _pack_tile(self, batches: Iterable[Pairs]) -> Iterator[Columns]:
        """Yield a table for each direction in which the batches of one tile have links."""
        matrices: dict[tuple[int, int], Words] = {}
        for pairs in batches:
            for variants, partners in self.find_links(pairs):
                blocks = variants.block.key.number, partners.block.key.number
                if blocks not in matrices:
                    matrices[blocks] = np.zeros(self._shape, np.uint64).ravel()
                words = variants.offsets * self._shape[1] + (partners.offsets >> 6)
                bits = np.uint64(1) << (partners.offsets & 63).astype(np.uint64)
                # No pair comes twice, so adding sets its bit, and is faster than `bitwise_or.at`.
                np.add.at(matrices[blocks], words, bits)
        for (block, partner_block), matrix in matrices.items():
            used = np.flatnonzero(matrix != 0).astype(np.int32)
            offsets, words = np.divmod(used, self._shape[1])
            yield {
                "variant": self._block_starts[block] + offsets,
                "first_partner": self._block_starts[partner_block] + 64 * words,
                "bits": matrix[used],
            }
