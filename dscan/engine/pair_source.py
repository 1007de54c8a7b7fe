"""The source of pairs: variants in blocks, and the tiles of two blocks that a kernel scans."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from dscan.arrays import Columns, Flags, Places, row_bytes
from dscan.cluster.work import Offer
from dscan.engine.addresses import Addresses
from dscan.engine.blocks import LoadedBlock, load_labels
from dscan.engine.cache import Cache
from dscan.engine.imputation import Imputer
from dscan.engine.passes import Fold, Source, Task
from dscan.engine.read_ahead import read_ahead
from dscan.engine.scanner import Pairs, scan_tiles
from dscan.engine.variant_table import VariantTable
from dscan.fs import unique
from dscan.kernels import Calls, Packing, Screen, Workload
from dscan.kernels.choice import choose_kernel
from dscan.kernels.cpu import needs_of
from dscan.machine import seams
from dscan.machine.memory import BASE_BYTES, Needs
from dscan.machine.resources import Resources
from dscan.study import Loci, Rules, Selection, Status, Stores
from dscan.study.pairs import Reach, block_size_for, make_grid, reaches
from dscan.tiles import Tile

_FOR_LOADING = ("row", "status", "rank", "record", "frequency")
# What is kept for each variant of a cached block: its locus, labels and padding.
_VARIANT_BYTES = 256
# About what a core decompresses.
_BYTES_A_SECOND = 5e8

caches: defaultdict[str, Cache] = defaultdict(Cache)
"""One for each device of the process, whatever passes and threads it serves."""


class PairSource(Source[Pairs]):
    """Blocks in a second packing are numbered on from the first's, and so on."""

    variants: Columns | str
    """What workers need of each variant: columns, or the name of a table in the result."""
    order: Places | None
    """If the variants are laid out in sections: their places among the listed ones."""
    across: Packing | None = None
    """If set, the second packing, which is for the rules that pair other contigs."""
    imputer: Imputer | None = None
    marginal_screen: Screen | None = None
    """If set, pairs with a marginal variant are candidates if they pass this, and else never."""

    def __init__(
        self,
        stores: Stores,
        loci: Loci,
        rules: Rules,
        packing: Packing,
        largest_block: int | None = None,
        block_size: int | None = None,
        sections: list[Places] | None = None,
        reached: Iterable[Reach] | None = None,
    ) -> None:
        """`reached` spares it working that out."""
        self.addresses, self.rules, self.packing = Addresses.of(stores), rules, packing
        self.variants = {"row": loci.row, "rank": loci.rank}
        if not np.array_equal(loci.record, loci.row):
            self.variants["record"] = loci.record
        self.id, self.store_samples = unique(), max(one.n_samples for one in stores.readers)
        bits = sum(packing.sizes) * (packing.levels - 1)
        usual = block_size_for(bits, self.store_samples, len(loci.row))
        self.block_size = block_size or min(usual, largest_block or usual)
        self.section_sizes = [len(loci.row)] if sections is None else [*map(len, sections)]
        ends = list(accumulate(self.section_sizes, initial=0))
        self._cuts = [
            *(at for own in pairwise(ends) for at in range(*own, self.block_size)),
            ends[-1],
        ]
        self.blocks, self.order = (
            len(self._cuts) - 1,
            None if sections is None else np.concatenate(sections),
        )
        if self.order is not None:
            self.variants = {name: column[self.order] for name, column in self.variants.items()}
        reached = reached or reaches(rules, loci, sections, self.block_size)
        self.grid, self.total = make_grid(reached, self.block_size)

    def add_columns(self, selection: Selection, columns: Columns) -> None:
        """Send `columns`, which have a value for each counted variant, along with the source."""
        assert not isinstance(self.variants, str)
        listed, columns = selection.listed, columns | {"status": selection.status()}
        if self.imputer:
            columns["frequency"] = selection.columns["frequency"]
        places = listed if self.order is None else np.flatnonzero(listed)[self.order]
        self.variants |= {name: column[places] for name, column in columns.items()}
        self.order = None

    def workload(self, fold: Fold[Pairs]) -> Workload:
        plane = self.block_size * row_bytes(self.store_samples)
        return Workload(
            packing=self.packing,
            store_samples=self.store_samples,
            block_size=self.block_size,
            blocks=self.blocks,
            packings=2 if self.across else 1,
            fill=self.total / max(1, self.copies * len(self.grid) * self.block_size**2),
            base=BASE_BYTES + fold.base_bytes,
            thread=fold.thread_bytes,
            loading=12 * plane + (64 << 20) if self.imputer else 0,
            variant=_VARIANT_BYTES,
        )

    def needs(self, fold: Fold[Pairs]) -> Needs:
        return needs_of(self.workload(fold))

    def open(self, fold: Fold[Pairs], resources: Resources) -> Offer:
        seams.before_pairs()
        self.stores, self._table, work = self.addresses.open(), None, self.workload(fold)
        if isinstance(self.variants, str) and self.addresses.result:
            self._table = VariantTable(self.addresses.result.open(self.variants))
        self.kernel, self.budget, warnings = choose_kernel(
            self._screen_names(fold),
            work,
            resources,
            lambda device: int(caches[device].total_weight),
        )
        self.cache, budget, speed = caches[self.kernel.device], self.budget, 0.0
        self.cache.n = budget.cache
        if self.kernel.speed:
            counting = self.block_size**2 * sum(self.packing.sizes) / self.kernel.speed
            loading = work.calls / _BYTES_A_SECOND * self.blocks / len(self.grid)
            speed = 1 / (budget.threads * counting + loading)
        return Offer.within(budget, device=self.kernel.device, warnings=warnings, speed=speed)

    def _screen_names(self, fold: Fold[Pairs]) -> tuple[str, ...]:
        """Name the screens that drop pairs for `fold`. There is none if it keeps most."""
        if fold.keeps_most(self.total, sum(self.packing.sizes)):
            return ()
        screens = [*map(fold.screen, range(1 + bool(self.across))), self.marginal_screen]
        return tuple(dict.fromkeys(screen.name for screen in screens if screen))

    def batches(self, task: Task[Pairs]) -> Iterator[Pairs]:
        def packing_of(tile: Tile) -> int:
            return tile[1] // self.blocks

        tiles = (
            sorted(map(self._repacked, task.tiles), key=packing_of) if self.across else task.tiles
        )
        for packing, own in groupby(tiles, packing_of):
            yield from scan_tiles(self, task, own, packing)

    def screen_for_marginal(self, screen: Screen, are_both: bool) -> Screen:
        """For pairs with one marginal variant, or with two, while the others have `screen`."""
        return self.marginal_screen or screen

    def _repacked(self, tile: Tile) -> Tile:
        rule, a, b = tile
        shift = self.blocks * bool(self.across and self.rules[rule].contigs == "other")
        return rule, a + shift, b + shift

    def loading_seconds(self, tile: Tile) -> float:
        return max(self.block(number).seconds for number in self._repacked(tile)[1:])

    def read_ahead(self, tiles: Iterable[Tile]) -> Iterable[Tile]:
        """`tiles`, whose blocks are loaded ahead if the budget has readers for that."""
        if not (readers := self.budget.readers):
            return tiles
        return read_ahead(
            tiles, lambda number: (self.id, number) in self.cache, self.block, readers
        )

    def block(self, number: int) -> LoadedBlock:
        return self.cache.fetch((self.id, number), lambda: self.load(number))

    def variants_of(self, block: int) -> Columns:
        if isinstance(self.variants, str):
            assert self._table
            return self._table.block(block)
        own = slice(*self._cuts[block : block + 2])
        return {name: column[own] for name, column in self.variants.items()}

    def load(self, number: int) -> LoadedBlock:
        is_across, own = divmod(number, self.blocks)
        packing = self.across if self.across and is_across else self.packing
        started, variants = time.perf_counter(), self.variants_of(own)
        used = variants.get("status", 0 * variants["row"]) == Status.USED
        loaded = used | (self.marginal_screen is not None)
        calls = self.load_calls(variants, loaded, packing) if loaded.any() else None
        return self.pack_block(number, variants, calls, packing, used, started)

    def load_calls(self, variants: Columns, wanted: Flags, packing: Packing) -> Calls:
        """Those of a block's `variants` that are `wanted`, in the kernel's memory."""
        rows, stores, imputer = variants["row"][wanted], self.stores, self.imputer
        calls = stores.calls(imputer.planes if imputer else packing.planes, rows, self.kernel.empty)
        if imputer and "missing" in calls:
            calls = imputer.fill(calls, stores, rows, variants["frequency"][wanted])
        return self.kernel.load({n: calls[n] for n in packing.planes if n in calls}, len(rows))

    def pack_block(
        self,
        number: int,
        variants: Columns,
        calls: Any,
        packing: Packing,
        used: Flags,
        since: float,
    ) -> LoadedBlock:
        """`calls` has at least the `used` variants. The others are marginal, and are packed apart
        if their pairs are wanted. Loading began at the time `since`."""
        rows, marginal = variants["row"], ~used & (self.marginal_screen is not None)
        contig, position = (self.stores.rows(f"variant_{n}", rows) for n in ("contig", "position"))
        record = variants.get("record", rows)
        loci = Loci(rows, contig.astype(np.int64), position, variants["rank"], record)
        loaded = used | marginal if calls is None or calls.variants < len(rows) else slice(None)

        def part(chosen: Flags, **fields: Any) -> LoadedBlock:
            places = None if chosen[loaded].all() else np.flatnonzero(chosen[loaded])
            operand = self.kernel.prepare(calls, packing, places) if chosen.any() else None
            columns = {n: own[chosen] for n, own in variants.items() if n not in _FOR_LOADING}
            seconds = time.perf_counter() - since
            return LoadedBlock(
                number, loci, loci.ends(), chosen, operand, columns, seconds, **fields
            )

        block = part(used, marginal=part(marginal, is_marginal=True) if marginal.any() else None)
        self.stores.check_unchanged()
        return block

    def labels(self, block: LoadedBlock) -> pa.RecordBatch:
        key = (self.id, "labels", block.number, block.is_marginal)
        return self.cache.fetch(key, lambda: load_labels(block, self.stores))

    def close(self) -> None:
        with self.cache.lock:
            for key in [key for key in self.cache if key[0] == self.id]:
                del self.cache[key]
        self.kernel.release()
        if self._table:
            self._table.close()
