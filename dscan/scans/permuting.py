"""Permutations, as the cluster's workers run them.

They are one long scan of copies of the grid. Each copy has blocks of its own, which hold the same
variants under other labels, and of each only the best pair's strength is kept.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dscan.calls import Bits, count
from dscan.cluster.work import Resources
from dscan.results.leaders import Floor
from dscan.results.manifest import Names
from dscan.scans.blocks import LoadedBlock, load_block
from dscan.scans.memory import Needs
from dscan.scans.packing import GenotypePacking
from dscan.scans.scanner import TileScanner
from dscan.scans.shuffling import Shuffles
from dscan.scans.task import BlockSource
from dscan.scans.variant_table import VariantTable
from dscan.scans.work import TileWork
from dscan.stats.association import single_variant_p
from dscan.tiles import Rectangle, Tile

# Rows of a panel where a whole permutation is small, so that one task can take many.
_SMALL_ROWS = 256
_FIRST_CANDIDATES = 512


class Permuted(NamedTuple):
    pairs: int
    best: dict[int, float]
    """By permutation: the strength of one of its pairs, at least that of any in the task."""


@dataclass(frozen=True, eq=False)
class PermutationWork:
    scan: TileWork
    shuffles: Shuffles

    def set_up(self, resources: Resources) -> "_Runner":
        return _Runner(self, resources)


class _ShuffledBlocks(BlockSource):
    def __init__(self, work: PermutationWork, variants: VariantTable, resources: Resources) -> None:
        self._shuffles = shuffles = work.shuffles
        self._at_once = min(shuffles.count, resources.threads + 1)
        self._groups = lru_cache(2 * self._at_once)(
            partial(shuffles.labels.shuffled, shuffles.seed)
        )
        job = replace(work.scan.job, id=f"{work.scan.job.id}-shuffled")
        super().__init__(job, work.scan.access.open_stores(), variants, resources)

    def _needs(self) -> Needs:
        return replace(self.job.needs, blocks=self.job.blocks * self._at_once)

    def _load(self, number: int) -> LoadedBlock:
        permutation, own = divmod(number, self.job.blocks)
        packing = GenotypePacking(self._groups(permutation))
        keep = partial(_not_marginal, packing, self._shuffles.marginal_p)
        variants = self._variants.block(own)
        return load_block(number, variants, self._store, packing, None, self.kernel, keep)


def _not_marginal(
    packing: GenotypePacking, limit: float, calls: Mapping[str, Bits], variants: int
) -> NDArray[np.bool_]:
    if not limit:
        return np.ones(variants, np.bool_)
    tables = []
    for samples, size in zip(packing.groups, packing.sizes, strict=True):
        het, hom_alt, missing = (
            count(calls[plane] & samples) if plane in calls else np.zeros(variants, np.int32)
            for plane in packing.planes
        )
        tables.append(np.stack([size - het - hom_alt - missing, het, hom_alt]))
    return ~(single_variant_p(*tables) < limit)


class _Runner:
    def __init__(self, work: PermutationWork, resources: Resources) -> None:
        scan = work.scan
        scan.access.check_result()
        self._variants = VariantTable(scan.folder.open(Names(scan.job.id).variants))
        self._blocks = _ShuffledBlocks(work, self._variants, resources)
        self._measure = replace(work.shuffles.measure, max_p=1.0, min_statistic=0.0)
        self._best: dict[int, Floor] = {}
        offer = self._blocks.readiness
        is_small = scan.job.blocks <= offer.height < _SMALL_ROWS
        self.readiness = replace(offer, height=_SMALL_ROWS) if is_small else offer

    def run(self, tiles: Rectangle, checkpoint: Callable[[], None]) -> Permuted:
        scanner, blocks = TileScanner(self._blocks, checkpoint), self._blocks.job.blocks
        best = {}
        for permutation, own in groupby(tiles, lambda tile: tile[1] // blocks):
            floor = self._best.setdefault(permutation, Floor())
            self._search(scanner, own, floor)
            # Not only this task's best: the task that raised the floor may never be committed.
            best[permutation] = floor.value
        return Permuted(scanner.pairs, best)

    def _search(self, scanner: TileScanner, tiles: Iterable[Tile], floor: Floor) -> None:
        screen = self._measure.screen(_coarse(floor))
        for candidates, *_ in scanner.candidates(tiles, screen):
            # The first few raise the floor, which spares fitting most of the rest.
            for counts in np.split(candidates.counts, [_FIRST_CANDIDATES]):
                if len(counts):
                    floor.raise_to(self._measure.strongest(counts, _coarse(floor)))
            screen.threshold = self._measure.screen(_coarse(floor)).threshold

    def close(self) -> None:
        with closing(self._variants):
            self._blocks.discard()


def _coarse(floor: Floor) -> float:
    """A little lower, so that its statistic, which is slow to find, is mostly known already."""
    return math.floor(4 * floor.value) / 4
