"""The specification of a pass over pairs: which variants, which pairs, and how they are counted."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import combinations_with_replacement

import numpy as np

from dscan.arrays import Columns, Offsets, row_bytes
from dscan.cluster.work import Offer
from dscan.engine.addresses import Addresses
from dscan.engine.block_loader import BlockLoader, caches
from dscan.engine.extensions import Evaluator, VariantClasses
from dscan.engine.imputation import Imputer
from dscan.engine.layout import BlockLayout, lay_out, section_order
from dscan.engine.packings import FixedPackings, PackingPerCopy, Packings
from dscan.engine.pair_reader import PairReader
from dscan.engine.pairs import PairFold, Pairs
from dscan.engine.passes import Fold, Source
from dscan.engine.variant_table import VariantTable
from dscan.fs import unique
from dscan.kernels import Packing, Workload
from dscan.kernels.choice import choose_kernel
from dscan.kernels.cpu import memory_needs
from dscan.machine import seams
from dscan.machine.memory import BASE_BYTES, Budget, Needs
from dscan.machine.resources import Resources
from dscan.study import Loci, Rules, Stores
from dscan.study.pairs import Reach, block_size_for
from dscan.tiles import Grid, Ranges, Rectangle

# What is kept for each variant of a cached block: its locus, labels and padding.
_VARIANT_BYTES = 256
# About what a core decompresses.
_BYTES_PER_SECOND = 5e8


@dataclass(frozen=True, kw_only=True, eq=False)
class PairSpec(Source[Pairs]):
    """The source of pairs. Make one with `specify_pairs`, and vary it with `dataclasses.replace`.

    It is never subclassed: whatever is particular to an analysis is one of its parts.
    """

    addresses: Addresses
    store_samples: int
    variants: Columns | str
    """What workers need of each variant: columns in the order of the blocks, or the name of the
    result's table of variants."""
    layout: BlockLayout
    rules: Rules
    packings: Packings
    imputer: Imputer | None = None
    evaluator: Evaluator | None = None
    classes: VariantClasses | None = None
    id: str = field(default_factory=unique, init=False)
    """The key of its blocks in a worker's cache."""

    @property
    def grid(self) -> Grid:
        return self.layout.grid

    @property
    def copies(self) -> int:
        return self.packings.copies

    @property
    def total(self) -> int:
        return self.copies * self.layout.pairs

    @property
    def columns(self) -> Columns:
        """Return the variants' columns, for a spec that carries them itself."""
        assert not isinstance(self.variants, str)
        return self.variants

    def remaining_tiles(self, done: Ranges) -> Iterable[Rectangle]:
        """Return the tiles of all copies of the grid that are not `done`, in a few pieces."""
        if self.copies == 1:
            return super().remaining_tiles(done)
        return self.grid.copies(self.copies, self.layout.blocks, done)

    def workload(self, fold: Fold[Pairs], threads: int = 0) -> Workload:
        """Return what a kernel must know to budget its memory, on a worker with `threads`."""
        block_size = self.layout.block_size
        plane_bytes = block_size * row_bytes(self.store_samples)
        workload = Workload(
            packing=self.packings.typical,
            store_samples=self.store_samples,
            block_size=block_size,
            blocks=self.layout.blocks,
            packings=self.packings.in_use(threads),
            is_repacked=isinstance(self.packings, PackingPerCopy),
            fill=self.layout.pairs / max(1, len(self.grid) * block_size**2),
            base=BASE_BYTES + fold.base_bytes,
            thread=fold.thread_bytes,
            loading=12 * plane_bytes + (64 << 20) if self.imputer else 0,
            variant=_VARIANT_BYTES,
        )
        return self.evaluator.add_memory(workload) if self.evaluator else workload

    def needs(self, fold: Fold[Pairs]) -> Needs:
        return memory_needs(self.workload(fold))

    def open(self, fold: Fold[Pairs], resources: Resources) -> PairReader:
        """Open the stores, and choose the kernel for this worker."""
        assert isinstance(fold, PairFold)
        seams.before_pairs()
        stores = self.addresses.open()
        workload = self.workload(fold, resources.threads)
        kernel, budget, warnings = choose_kernel(
            self._screen_names(fold),
            workload,
            resources,
            lambda device: int(caches[device].total_weight),
        )
        loader = BlockLoader(
            cache_key=self.id,
            stores=stores,
            variants=self._open_variants(),
            layout=self.layout,
            packings=self.packings,
            kernel=kernel,
            budget=budget,
            imputer=self.imputer,
            evaluator=self.evaluator,
            classes=self.classes,
        )
        speed = self._tiles_per_second(kernel.speed, workload, budget)
        offer = Offer.within(budget, device=kernel.device, warnings=warnings, speed=speed)
        if isinstance(self.packings, PackingPerCopy):
            offer = replace(offer, height=self.packings.panel_height(self.layout.blocks, budget))
        return PairReader(loader, self.rules, fold, offer)

    def _open_variants(self) -> Columns | VariantTable:
        """Return the variants' columns, or open the result's table that has them."""
        if not isinstance(self.variants, str):
            return self.variants
        assert self.addresses.result
        return VariantTable(self.addresses.result.open(self.variants))

    def _screen_names(self, fold: PairFold) -> tuple[str, ...]:
        """Name the screens that a GPU would run. There is none if `fold` keeps most pairs."""
        if fold.keeps_most(self.total, sum(self.packings.typical.sizes)):
            return ()
        screens = [fold.screen(number) for number in range(self.packings.in_use(threads=0))]
        if self.classes:
            _, *others = combinations_with_replacement(range(self.classes.count), 2)
            screens += [self.classes.screen(screens[0], a, b) for a, b in others]
        return tuple(dict.fromkeys(screen.name for screen in screens))

    def _tiles_per_second(self, kernel_speed: float, workload: Workload, budget: Budget) -> float:
        """Estimate one thread's speed from a kernel's measured one. Return 0 if it has none."""
        if not kernel_speed:
            return 0.0
        counting = self.layout.block_size**2 * sum(workload.packing.sizes) / kernel_speed
        loading = workload.calls / _BYTES_PER_SECOND * self.layout.blocks / len(self.grid)
        return 1 / (budget.threads * counting + loading)


def specify_pairs(
    stores: Stores,
    loci: Loci,
    rules: Rules,
    packing: Packing,
    *,
    columns: Columns | None = None,
    sections: list[Offsets] | None = None,
    largest_block: int | None = None,
    block_size: int | None = None,
    reached: Iterable[Reach] | None = None,
) -> PairSpec:
    """Specify the pairs that `rules` make of `loci`, counted in one packing.

    `columns` have a row for each of `loci`, and go to the workers with the blocks. The block size
    suits the study, up to `largest_block`, unless `block_size` fixes it. `sections` and `reached`
    are as for `lay_out`.
    """
    store_samples = max(reader.n_samples for reader in stores.readers)
    if not block_size:
        bits_per_variant = sum(packing.sizes) * (packing.levels - 1)
        block_size = block_size_for(bits_per_variant, store_samples, len(loci.row))
        block_size = min(block_size, largest_block or block_size)
    variants = {"row": loci.row, "rank": loci.rank, **(columns or {})}
    if not np.array_equal(loci.record, loci.row):
        variants["record"] = loci.record
    order = section_order(sections)
    return PairSpec(
        addresses=Addresses.of(stores),
        store_samples=store_samples,
        variants={name: column[order] for name, column in variants.items()},
        layout=lay_out(loci, rules, block_size, sections, reached),
        rules=rules,
        packings=FixedPackings((packing,)),
    )
