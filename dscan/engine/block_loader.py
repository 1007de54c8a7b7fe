"""Reading a pass's blocks from the stores, packing them for a kernel, and caching them."""

import time
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa

from dscan.arrays import Columns, Flags
from dscan.engine.blocks import BlockKey, LoadedBlock, PackedBlock, load_labels
from dscan.engine.cache import Cache
from dscan.engine.extensions import BlockCalls, Evaluator, VariantClasses
from dscan.engine.imputation import Imputer
from dscan.engine.layout import BlockLayout
from dscan.engine.packings import Packings
from dscan.engine.variant_table import VariantTable
from dscan.kernels import Calls, Packing
from dscan.kernels.contract import Kernel
from dscan.machine.memory import Budget
from dscan.study import Loci, Stores

# The columns of the variants that only the loader reads.
_FOR_LOADING = ("row", "status", "rank", "record", "frequency")

caches: defaultdict[str, Cache] = defaultdict(Cache)
"""One for each device of the process, whatever passes and threads it serves."""


@dataclass(kw_only=True, eq=False)
class BlockLoader:
    """Loads the blocks of one `PairSpec`, most of whose parts it is given."""

    cache_key: str
    stores: Stores
    variants: Columns | VariantTable
    layout: BlockLayout
    packings: Packings
    kernel: Kernel
    budget: Budget
    imputer: Imputer | None
    evaluator: Evaluator | None
    classes: VariantClasses | None

    def __post_init__(self) -> None:
        self._cache = caches[self.kernel.device]
        self._cache.n = self.budget.cache
        # Making a permutation's packing is costly, and all of its blocks need it.
        kept = 2 * self.packings.in_use(self.budget.threads)
        self.packing = lru_cache(kept)(self.packings.get)

    def block(self, key: BlockKey) -> LoadedBlock:
        """Return a block from the cache, or else load it."""
        return self._cache.fetch((self.cache_key, key), partial(self._load, key))

    def is_cached(self, key: BlockKey) -> bool:
        return (self.cache_key, key) in self._cache

    def labels(self, block: PackedBlock) -> pa.RecordBatch:
        """Return the hit table's columns for a block's variants. Few blocks ever need them."""
        key = (self.cache_key, "labels", block.key, block.variant_class)
        return self._cache.fetch(key, partial(load_labels, block.loci, self.stores))

    def variants_of(self, number: int) -> Columns:
        """Return the columns of one block's variants."""
        if isinstance(self.variants, VariantTable):
            return self.variants.block(number)
        offsets = self.layout.block_slice(number)
        return {name: column[offsets] for name, column in self.variants.items()}

    def close(self) -> None:
        """Drop this pass's blocks from the cache, and free the kernel's working memory."""
        with self._cache.lock:
            for key in [key for key in self._cache if key[0] == self.cache_key]:
                del self._cache[key]
        self.kernel.release()
        if isinstance(self.variants, VariantTable):
            self.variants.close()

    def _load(self, key: BlockKey) -> LoadedBlock:
        """Read a block's calls, and pack each class of its variants."""
        started = time.perf_counter()
        variants = self.variants_of(key.number)
        packing = self.packing(key.packing)
        read = partial(self._read_calls, variants, packing)
        if self.budget.keeps_calls:
            calls = self._cache.fetch((self.cache_key, "calls", key.number), read)
        else:
            calls = read()
        block = BlockCalls(self.stores, variants, packing, self.kernel, calls)
        loci = self._read_loci(variants)
        by_class = {
            variant_class: self._pack(key, block, loci, variant_class, members)
            for variant_class, members in enumerate(self._members_by_class(block))
            if members.any()
        }
        self.stores.check_unchanged()
        return LoadedBlock(loci, loci.ends(), by_class, time.perf_counter() - started)

    def _read_calls(self, variants: Columns, packing: Packing) -> Calls:
        """Read the planes that `packing` needs into the kernel's memory, and impute if asked."""
        rows = variants["row"]
        names = self.imputer.planes if self.imputer else packing.planes
        planes = self.stores.calls(names, rows, self.kernel.empty)
        if self.imputer and "missing" in planes:
            planes = self.imputer.fill(planes, self.stores, rows, variants["frequency"])
        needed = {name: planes[name] for name in packing.planes if name in planes}
        return self.kernel.load(needed, len(rows))

    def _read_loci(self, variants: Columns) -> Loci:
        """Read the contigs and positions of a block's variants."""
        rows = variants["row"]
        contigs = self.stores.rows("variant_contig", rows).astype(np.int64)
        positions = self.stores.rows("variant_position", rows)
        return Loci(rows, contigs, positions, variants["rank"], variants.get("record", rows))

    def _members_by_class(self, block: BlockCalls) -> list[Flags]:
        """Return which of a block's variants are in each class that is scanned."""
        if not self.classes:
            return [np.ones(len(block.variants["row"]), np.bool_)]
        assigned = self.classes.classify(block)
        return [assigned == variant_class for variant_class in range(self.classes.count)]

    def _pack(
        self, key: BlockKey, block: BlockCalls, loci: Loci, variant_class: int, members: Flags
    ) -> PackedBlock:
        """Make the kernel's operand of those `members` of a block that are in one class."""
        offsets = None if members.all() else np.flatnonzero(members)
        chosen = slice(None) if offsets is None else offsets
        variants = {name: column[chosen] for name, column in block.variants.items()}
        return PackedBlock(
            key=key,
            variant_class=variant_class,
            members=members,
            loci=loci.part(chosen),
            operand=self.kernel.prepare(block.calls, block.packing, offsets),
            columns={name: variants[name] for name in variants if name not in _FOR_LOADING},
            evaluator_data=self.evaluator.prepare(self.stores, variants) if self.evaluator else {},
        )
