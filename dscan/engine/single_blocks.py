"""Passes over single blocks of variants, where other passes go over pairs of blocks."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dscan.arrays import Array, Bits, Codes, Ints, count, row_bytes
from dscan.cluster.work import Offer
from dscan.engine.addresses import Addresses
from dscan.engine.passes import Fold, Reader, Source, Task
from dscan.kernels.array_modules import choose_array_module
from dscan.kernels.packing import select
from dscan.machine.memory import BASE_BYTES, Budget, Needs
from dscan.machine.resources import Resources
from dscan.tiles import Grid, Tile

MOST_KEPT_BYTES = 256 << 20
# A chunk of each plane while it is decoded.
_READING_BYTES = 24 << 20
_BYTES = np.arange(256)[:, None]
_CODES_IN_BYTE = (_BYTES >> np.arange(4) & 1) + 2 * (_BYTES >> np.arange(4, 8) & 1)
"""[byte, sample]: a byte has the low bits of four samples' codes, and then their high bits."""


class GenotypeBlock(NamedTuple):
    """Some variants' genotypes. A code is the number of ALT alleles, or 3 for a missing call."""

    tile: int
    first: int
    """The offset of its first variant among the rows of its `BlockSpec`."""
    packed: Codes
    """[variant, byte], with four samples in a byte."""
    samples: int

    def band(self, samples: range) -> "GenotypeBlock":
        """Return the block of a range of its samples, which must start at a multiple of four."""
        packed = self.packed[:, samples.start // 4 : -(-samples.stop // 4)]
        return self._replace(packed=packed, samples=len(samples))

    def decode(self, values: Array, xp: Any = np) -> Any:
        """Return each call's value as [variant, sample], in an array of the module `xp`.

        `values` is [variant of the `BlockSpec`, code].
        """
        variants = len(self.packed)
        by_code = xp.asarray(values[self.first : self.first + variants])
        by_byte = by_code.take(xp.asarray(_CODES_IN_BYTE), axis=1).reshape(-1, 4)
        entries = xp.asarray(self.packed) + 256 * xp.arange(variants).reshape(-1, 1)
        return by_byte.take(entries, axis=0).reshape(variants, -1)[:, : self.samples]


class KeptBlocks:
    """Blocks that stay in memory from one pass to the next. Another process gets none of them."""

    def __init__(self) -> None:
        self.by_first_variant: dict[int, Codes] = {}
        self._bytes = 0
        self._lock = threading.Lock()

    def keep(self, first: int, packed: Codes, limit: int) -> None:
        """Keep a block, unless all would then take more than `limit` bytes."""
        with self._lock:
            if first not in self.by_first_variant and self._bytes + packed.nbytes <= limit:
                self.by_first_variant[first] = packed
                self._bytes += packed.nbytes

    def clear(self) -> None:
        """Free the blocks."""
        with self._lock:
            self.by_first_variant.clear()
            self._bytes = 0

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return KeptBlocks, ()


@dataclass(frozen=True, kw_only=True, eq=False)
class BlockSpec(Source[GenotypeBlock]):
    """The genotypes of some samples at some rows. A tile is a run of blocks, read in order."""

    addresses: Addresses
    rows: Ints
    samples: Bits
    """Which of the stores' samples are read."""
    block_size: int
    blocks_in_a_tile: int = 1
    uses_gpus: bool = False
    """Whether there is enough work to repay the seconds that a card takes to start."""
    kept: KeptBlocks | None = field(default=None, repr=False)
    """For a spec that several passes read."""

    @cached_property
    def sample_count(self) -> int:
        """Return the number of samples that are read."""
        return int(count(self.samples))

    @property
    def tile_size(self) -> int:
        """Return the number of variants in a whole tile."""
        return self.block_size * self.blocks_in_a_tile

    @property
    def packed_bytes(self) -> int:
        """Return the bytes that all blocks take in memory, or a little more."""
        return 2 * len(self.rows) * row_bytes(self.sample_count)

    @cached_property
    def grid(self) -> Grid:
        tiles = np.arange(-(-len(self.rows) // self.tile_size))
        return Grid(np.column_stack([np.zeros_like(tiles), tiles, tiles, tiles + 1]))

    @property
    def total(self) -> int:
        return len(self.rows)

    def needs(self, fold: Fold[GenotypeBlock]) -> Needs:
        """Return the memory for reading a block, and for the fold."""
        # Three planes as they are read, and their copies.
        planes = 8 * min(self.block_size, len(self.rows)) * len(self.samples)
        thread = _READING_BYTES + planes + fold.thread_bytes
        return Needs(base=BASE_BYTES + fold.base_bytes, thread=thread)

    def open(self, fold: Fold[GenotypeBlock], resources: Resources) -> "BlockReader":
        return BlockReader(self, fold, resources)


class BlockReader(Reader[GenotypeBlock]):
    """A `BlockSpec` on one worker. A fold computes with its `arrays`."""

    def __init__(self, spec: BlockSpec, fold: Fold[GenotypeBlock], resources: Resources) -> None:
        self._spec = spec
        self._stores = spec.addresses.open()
        self.budget = self._fit_budget(spec.needs(fold), resources)
        if not spec.uses_gpus:
            resources = resources._replace(gpu=False)
        card_bytes = self.budget.threads * fold.thread_bytes
        self.arrays, warnings = choose_array_module(resources, card_bytes)
        self.offer = Offer.within(self.budget, device=self.arrays.device, warnings=warnings)

    def _fit_budget(self, needs: Needs, resources: Resources) -> Budget:
        """Give the memory to as many threads as it allows, and what is left to kept blocks."""
        spec = self._spec
        budget = needs.fit(resources.threads, resources.memory)
        if not spec.kept:
            return budget
        cache = min(spec.packed_bytes, MOST_KEPT_BYTES, resources.memory - budget.total)
        return replace(budget, cache=cache, total=budget.total + cache)

    def batches(self, task: Task[GenotypeBlock]) -> Iterator[GenotypeBlock]:
        """Yield the blocks of each tile in the order of their rows."""
        for _, _, tile in task.tiles:
            for block in self._blocks_of(tile):
                task.checkpoint()
                yield block
                task.done += len(block.packed)
        self._stores.check_unchanged()

    def preload(self, tile: Tile) -> float:
        """Read a tile's blocks if all are kept, since later passes then pay nothing for them."""
        if self.budget.cache >= self._spec.packed_bytes:
            list(self._blocks_of(tile[2]))
        return 0.0

    def close(self) -> None:
        self.arrays.release()

    def _blocks_of(self, tile: int) -> Iterator[GenotypeBlock]:
        """Yield a tile's blocks, from memory if they are kept."""
        spec = self._spec
        stop = min((tile + 1) * spec.tile_size, len(spec.rows))
        for first in range(tile * spec.tile_size, stop, spec.block_size):
            packed = spec.kept.by_first_variant.get(first) if spec.kept else None
            if packed is None:
                packed = self._read(spec.rows[first : first + spec.block_size])
                if spec.kept:
                    spec.kept.keep(first, packed, self.budget.cache)
            yield GenotypeBlock(tile, first, packed, spec.sample_count)

    def _read(self, rows: Ints) -> Codes:
        """Read the genotypes of `rows`, packed as `GenotypeBlock` has them."""
        het, hom_alt, missing = self._stores.planes(rows)
        low = select(het | missing, self._spec.samples)
        high = select(hom_alt | missing, self._spec.samples)
        first_four = (low & 0x0F) | (high << 4)
        last_four = (low >> 4) | (high & 0xF0)
        packed: Codes = np.stack([first_four, last_four], axis=-1).reshape(len(rows), -1)
        return packed
