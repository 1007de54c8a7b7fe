"""What the passes share that go once along the genome, over the pairs within a window."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dscan.arrays import Array, Columns, Counts, Ints
from dscan.engine import PairFold, Pairs, PairSpec, Pass, Task, specify_pairs
from dscan.kernels import Packing
from dscan.machine.resources import available_memory
from dscan.options.limits import MAX_POSITION
from dscan.study import Loci, PairRule, Stores, bases
from dscan.study.pairs import Reach
from dscan.tiles import Grid

LARGEST_BLOCK = 2048
"""Larger tiles would lie too far outside the window at its edge."""
_SMALLEST_BLOCK = 64
# A block's pairs with its whole window are held together, and should take no more than this.
_ROW_BYTES = 16 << 20
# The states on their way to the reducer get so much, and a quarter of the memory that is spare.
_LEAST_ROOM = 32 << 20
_LARGEST_OPTIONAL_COLUMN = 16 << 20


def reach_in_bases(kilobases: float) -> int:
    """Return the greatest distance in bases between two variants of a window."""
    return min(math.floor(bases(kilobases)), MAX_POSITION)


def genome_keys(contigs: Ints, coordinates: Ints) -> Ints:
    """Return a sortable integer for each variant, with contigs further apart than any window."""
    keys: Ints = contigs << 42 | coordinates
    return keys


def count_earlier_partners(keys: Ints, reach: int) -> Counts:
    """Count, for each of the ascending `keys`, the earlier ones that are within `reach`."""
    partners = np.arange(len(keys), dtype=np.int32)
    partners -= keys.searchsorted(keys - reach)
    return partners


def window_spec(
    stores: Stores, loci: Loci, packing: Packing, window: dict[str, Any], **layout: Any
) -> PairSpec:
    """Specify each pair of `loci` within a `window`, which is given as a field of `PairRule`.

    Two ALTs of one record are a pair here, as they are in PLINK. `layout` is for `specify_pairs`.
    """
    rows = range(int(loci.row[0]), int(loci.row[-1]) + 1)
    rules = (PairRule(a=rows, b=rows, **window),)
    return specify_pairs(stores, loci._replace(record=loci.row), rules, packing, **layout)


def backward_spec(
    stores: Stores,
    loci: Loci,
    packing: Packing,
    window: dict[str, Any],
    partners: Counts,
    pair_bytes: float,
    largest_block: int = LARGEST_BLOCK,
) -> PairSpec:
    """Specify the pairs of `window_spec`, with each row of tiles looking back along the genome.

    A row then has all the earlier `partners` of one block's variants. Blocks are smaller where the
    window is wide, so that a row stays small at `pair_bytes` a pair. The fold must read its
    tasks through `backward_batches`.
    """
    fitting = int(_ROW_BYTES / pair_bytes) // max(1, int(partners.max()))
    largest_block = min(largest_block, 1 << (max(fitting, _SMALLEST_BLOCK).bit_length() - 1))
    spans = np.empty((len(partners), 4), np.int32)
    spans[:] = np.arange(len(partners), dtype=np.int32)[:, None]
    spans[:, 0] -= partners
    reached = [Reach(0, spans)]
    return window_spec(stores, loci, packing, window, largest_block=largest_block, reached=reached)


def backward_batches(task: Task[Pairs]) -> Iterator[Pairs]:
    """Yield the batches of a task of a `backward_spec`. Side a has the earlier variants."""
    tiles = [(rule, earlier, later) for rule, later, earlier in task.tiles]
    turned = Task(task.reader, tiles, task.checkpoint)
    yield from turned
    task.done += turned.done


def tile_of(pairs: Pairs) -> tuple[int, int]:
    """Return the numbers of the two blocks that a batch is from."""
    return pairs.a.block.key.number, pairs.b.block.key.number


class GridRows:
    """The rows of a grid, for a reducer that gets their tiles in order."""

    def __init__(self, grid: Grid) -> None:
        tiles = grid.all()
        self.rule, self.block, self.first_partner, self.stop_partner = tiles.runs[:, :4].T
        self._ends = tiles.row_ends

    def __len__(self) -> int:
        return len(self._ends)

    @property
    def most_tiles(self) -> int:
        """Return the number of tiles in the longest row."""
        return int(np.max(self.stop_partner - self.first_partner, initial=0))

    def count_complete(self, tiles_done: int) -> int:
        """Count the rows that lie wholly within the first `tiles_done` tiles."""
        return int(self._ends.searchsorted(tiles_done, "right"))


def bounded_pass(
    stage: str,
    spec: PairSpec,
    fold: PairFold,
    *,
    tile_bytes: int,
    reducer_bytes: int,
    memory: int | None,
    in_order: bool = True,
    optional_columns: tuple[str, ...] = (),
) -> Pass:
    """Make a pass whose states, of at most `tile_bytes` a tile, fit in the `memory` allowed.

    It sets the fold's `base_bytes`, which cover those states and the reducer's own memory, since
    all may be in one process. `optional_columns` are as for `_CompressedInTransit`.
    """
    # A state is copied once as it is joined or sent.
    tile_bytes *= 2
    all_tiles = tile_bytes * len(spec.grid)
    fold.base_bytes = reducer_bytes + min(all_tiles, _LEAST_ROOM)
    spare = (memory or available_memory()) - spec.needs(fold).least
    room = _LEAST_ROOM + max(0, spare) // 4
    # Without a common limit, a worker may have far less memory than this process has.
    if memory:
        fold.base_bytes = reducer_bytes + min(all_tiles, room)
    spec = replace(spec, variants=_CompressedInTransit(spec.columns, optional_columns))
    return Pass(stage, spec, fold, most_tiles_out=max(1, room // tile_bytes), in_order=in_order)


class CompressedColumn(NamedTuple):
    """An array whose items' bytes are transposed and compressed, which suits ascending numbers."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    content: bytes

    @classmethod
    def of(cls, column: Array) -> "CompressedColumn":
        """Compress an array."""
        by_item = np.ascontiguousarray(column).view(np.uint8).reshape(-1, column.itemsize)
        content = pa.compress(by_item.T.ravel(), "zstd", asbytes=True)
        return cls(column.dtype, column.shape, content)

    def decompress(self) -> Array:
        """Return the array."""
        size = math.prod(self.shape) * self.dtype.itemsize
        by_byte = np.frombuffer(pa.decompress(self.content, size, "zstd"), np.uint8)
        by_item = by_byte.reshape(self.dtype.itemsize, -1).T.ravel()
        return by_item.view(self.dtype).reshape(self.shape)


class _CompressedInTransit(dict[str, Array]):
    """A whole genome's columns, which are pickled small because every worker is sent a copy.

    Workers can compute the `optional` columns for themselves, so those are sent only if small.
    """

    def __init__(self, columns: Columns, optional: tuple[str, ...]) -> None:
        super().__init__(columns)
        self._optional = optional

    @cached_property
    def _compressed(self) -> dict[str, CompressedColumn]:
        """Compress the columns that workers are sent."""
        return {
            name: CompressedColumn.of(column)
            for name, column in self.items()
            if name not in self._optional or column.nbytes <= _LARGEST_OPTIONAL_COLUMN
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return _decompress_columns, (self._compressed,)


def _decompress_columns(columns: dict[str, CompressedColumn]) -> Columns:
    """Return the arrays that a worker has been sent."""
    return {name: column.decompress() for name, column in columns.items()}
