"""How the variants of a pass are cut into blocks, and their pairs into tiles."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from dscan.arrays import Offsets
from dscan.study import Loci, Rules
from dscan.study.pairs import Reach, make_grid, reaches
from dscan.tiles import Grid


@dataclass(frozen=True, eq=False)
class BlockLayout:
    """Sets and lists of pairs are laid out in *sections*, each of which begins a new block."""

    block_size: int
    section_sizes: tuple[int, ...]
    block_starts: tuple[int, ...]
    """The offset of each block's first variant, and then the number of all variants."""
    grid: Grid
    pairs: int

    @property
    def blocks(self) -> int:
        """Return the number of blocks."""
        return len(self.block_starts) - 1

    def block_slice(self, number: int) -> slice:
        """Return the offsets of one block's variants."""
        return slice(self.block_starts[number], self.block_starts[number + 1])


def lay_out(
    loci: Loci,
    rules: Rules,
    block_size: int,
    sections: list[Offsets] | None = None,
    reached: Iterable[Reach] | None = None,
) -> BlockLayout:
    """Cut `loci` into blocks, and find the tiles that hold the pairs of `rules`.

    `reached` is what `reaches` would give for them, if the caller has that already.
    """
    sizes = [len(loci.row)] if sections is None else [len(section) for section in sections]
    edges = list(accumulate(sizes, initial=0))
    starts = [start for first, stop in pairwise(edges) for start in range(first, stop, block_size)]
    grid, pairs = make_grid(reached or reaches(rules, loci, sections, block_size), block_size)
    return BlockLayout(block_size, tuple(sizes), (*starts, edges[-1]), grid, pairs)


def section_order(sections: list[Offsets] | None) -> Offsets | slice:
    """Return the offsets that put a column of variants into the order of the blocks."""
    return slice(None) if sections is None else np.concatenate(sections)
