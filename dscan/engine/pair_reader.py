"""Scanning a task's tiles with a kernel, for the pairs that pass a screen."""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations_with_replacement, groupby
from operator import attrgetter
from typing import NamedTuple

from dscan.cluster.work import Offer
from dscan.engine.block_loader import BlockLoader
from dscan.engine.blocks import BlockKey, LoadedBlock, PackedBlock, kernel_mask
from dscan.engine.pairs import PairFold, Pairs, Side
from dscan.engine.passes import Reader, Task
from dscan.engine.read_ahead import read_ahead
from dscan.kernels import Pairing, Screen
from dscan.machine import seams
from dscan.study import Rules
from dscan.study.pairs import Spans, count_pairs
from dscan.tiles import Tile

Shortcut = Callable[[Pairing, PackedBlock, PackedBlock], bool]
"""Deals with a whole tile in its own way and returns True, or else leaves it to be scanned."""


class PairTile(NamedTuple):
    """A tile of the grid, with the packing in which it is counted."""

    rule: int
    a: BlockKey
    b: BlockKey

    @property
    def packing(self) -> int:
        """Return the number of the tile's packing."""
        return self.a.packing


class _LoadedTile(NamedTuple):
    rule: int
    a: LoadedBlock
    b: LoadedBlock
    spans: Spans | None
    """The pairs that are tested. None stands for all."""

    @property
    def pairs(self) -> int:
        """Return the number of pairs that are tested."""
        return self.a.size * self.b.size if self.spans is None else count_pairs(self.spans)

    def pairing(self, class_a: int, class_b: int) -> Pairing | None:
        """Return the kernel's tile for one class of each block, unless either has no variant."""
        a = self.a.by_class.get(class_a)
        b = self.b.by_class.get(class_b)
        if a is None or b is None:
            return None
        mask = None if self.spans is None else kernel_mask(self.spans, a, b)
        return Pairing(a.operand, b.operand, mask, (self.rule, a, b))


class PairReader(Reader[Pairs]):
    """A `PairSpec` as one worker has opened it."""

    def __init__(self, loader: BlockLoader, rules: Rules, fold: PairFold, offer: Offer) -> None:
        self.loader = loader
        self.budget = loader.budget
        self.offer = offer
        self._rules = rules
        self._fold = fold

    def batches(self, task: Task[Pairs], shortcut: Shortcut | None = None) -> Iterator[Pairs]:
        """Yield the pairs of a task that pass the screen, with the figures of any evaluator."""
        tiles: Iterable[PairTile] = map(self._name_packing, task.tiles)
        if self.loader.packings.mixes_packings:
            # A kernel runs one screen at a time, and each packing may have another.
            tiles = sorted(tiles, key=attrgetter("packing"))
        evaluator = self.loader.evaluator
        for packing, same_packing in groupby(tiles, attrgetter("packing")):
            found = self._scan(task, self._read_ahead(same_packing), packing, shortcut)
            if evaluator:
                found = evaluator.evaluate(found, self.loader.packing(packing), task.checkpoint)
            yield from found

    def preload(self, tile: Tile) -> float:
        _, *keys = self._name_packing(tile)
        return max(self.loader.block(key).loading_seconds for key in keys)

    def close(self) -> None:
        self.loader.close()

    def _name_packing(self, tile: Tile) -> PairTile:
        """Find a tile's packing. Each copy of the grid numbers its blocks on from the last."""
        rule, a, b = tile
        blocks = self.loader.layout.blocks
        packing = self.loader.packings.number_for(rule, copy=a // blocks)
        return PairTile(rule, BlockKey(packing, a % blocks), BlockKey(packing, b % blocks))

    def _read_ahead(self, tiles: Iterator[PairTile]) -> Iterator[PairTile]:
        """Load the blocks of `tiles` before they are due, if the budget has threads for that."""
        if not self.budget.readers:
            return tiles
        return read_ahead(tiles, self.loader.is_cached, self.loader.block, self.budget.readers)

    def _scan(
        self, task: Task[Pairs], tiles: Iterator[PairTile], packing: int, shortcut: Shortcut | None
    ) -> Iterator[Pairs]:
        """Scan tiles of one packing, in rounds: first class 0, and then any other classes."""
        usual = self._fold.screen(packing)
        while True:
            deferred: list[PairTile] = []
            groups = self._pairings_by_screen(task, tiles, usual, deferred, shortcut)
            for pairings, screen in groups:
                for pairing, found in self.loader.kernel.scan(pairings, screen):
                    task.checkpoint()
                    rule, a, b = pairing.tag
                    sides = Side(a, found.a), Side(b, found.b)
                    yield Pairs(found.counts, {}, *sides, rule, packing, usual)
            if not deferred:
                return

    def _pairings_by_screen(
        self,
        task: Task[Pairs],
        tiles: Iterator[PairTile],
        usual: Screen,
        deferred: list[PairTile],
        shortcut: Shortcut | None,
    ) -> Iterator[tuple[Iterator[Pairing], Screen]]:
        """Yield one round's pairings for each pair of classes, with the screen for those."""
        yield self._usual_pairings(task, tiles, deferred, shortcut), usual
        classes = self.loader.classes
        if classes and deferred:
            _, *others = combinations_with_replacement(range(classes.count), 2)
            for class_a, class_b in others:
                screen = classes.screen(usual, class_a, class_b)
                yield self._class_pairings(task, deferred, class_a, class_b), screen

    def _usual_pairings(
        self,
        task: Task[Pairs],
        tiles: Iterator[PairTile],
        deferred: list[PairTile],
        shortcut: Shortcut | None,
    ) -> Iterator[Pairing]:
        """Yield the tiles' pairings within class 0, and add those with other classes to `deferred`.

        It stops early, while the blocks of the deferred tiles are still in the cache.
        """
        deferred_blocks: set[BlockKey] = set()
        for tile in tiles:
            seams.before_tile()
            loaded = self._load_tile(task, tile)
            task.done += loaded.pairs
            pairing = loaded.pairing(0, 0)
            if pairing and not (shortcut and shortcut(pairing, *pairing.tag[1:])):
                yield pairing
            if loaded.a.has_other_classes or loaded.b.has_other_classes:
                deferred.append(tile)
                deferred_blocks.update((tile.a, tile.b))
                if len(deferred_blocks) > self.budget.height + 2:
                    return

    def _class_pairings(
        self, task: Task[Pairs], tiles: list[PairTile], class_a: int, class_b: int
    ) -> Iterator[Pairing]:
        """Yield the tiles' pairings between two classes, either way round."""
        for tile in tiles:
            loaded = self._load_tile(task, tile)
            for classes in dict.fromkeys([(class_b, class_a), (class_a, class_b)]):
                if pairing := loaded.pairing(*classes):
                    yield pairing

    def _load_tile(self, task: Task[Pairs], tile: PairTile) -> _LoadedTile:
        """Load a tile's two blocks, and find which of their pairs the rule tests."""
        task.checkpoint()
        rule = self._rules[tile.rule]
        a = self.loader.block(tile.a)
        b = self.loader.block(tile.b)
        spans = None if rule.covers(a.ends, b.ends) else rule.spans(a.loci, b.loci)
        return _LoadedTile(tile.rule, a, b, spans)


def reader_of(task: Task[Pairs]) -> PairReader:
    """Return the reader of a task over pairs, for a fold that needs its stores or its kernel."""
    assert isinstance(task.reader, PairReader)
    return task.reader
