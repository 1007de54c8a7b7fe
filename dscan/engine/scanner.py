"""Scanning tiles with a kernel, for the pairs that pass a screen."""

from collections.abc import Iterable, Iterator
from itertools import filterfalse
from typing import TYPE_CHECKING, NamedTuple

from dscan.arrays import Array, Counts, Ints
from dscan.engine.blocks import LoadedBlock, kernel_mask
from dscan.engine.passes import Task
from dscan.kernels import Pairing, Screen
from dscan.machine import seams
from dscan.study.pairs import Spans, count_pairs
from dscan.tiles import Tile

if TYPE_CHECKING:
    from dscan.engine.pair_source import PairSource


class Side(NamedTuple):
    """One variant of each pair."""

    block: LoadedBlock
    places: Counts
    """Among the variants of the block's operand."""

    @property
    def row(self) -> Ints:
        return self.block.loci.row[self.block.used].take(self.places)

    @property
    def rank(self) -> Ints:
        return self.block.loci.rank[self.block.used].take(self.places)

    @property
    def position(self) -> Ints:
        return self.block.loci.position[self.block.used].take(self.places)

    def column(self, name: str) -> Array:
        """One that the analysis gave to the source."""
        return self.block.columns[name].take(self.places, 0)


class Pairs(NamedTuple):
    """A batch of one tile's pairs: all that pass the screen, and perhaps some just below it."""

    counts: Counts
    """[pair, group, level of a, level of b], over the samples called at both variants."""
    a: Side
    b: Side
    rule: int
    packing: int
    """The numbers of the rule that pairs them, and of the packing in which they were counted."""
    screen: Screen
    """A fold may raise its threshold, and the kernel soon takes notice."""


def scan_tiles(
    source: "PairSource", task: Task[Pairs], tiles: Iterable[Tile], packing: int
) -> Iterator[Pairs]:
    """A pair with a marginal variant has to pass the source's screen for those instead."""
    screen, left = task.fold.screen(packing), iter(source.read_ahead(tiles))
    with_marginal: list[Tile] = []

    def passing(pairings: Iterable[Pairing], own: Screen) -> Iterator[Pairs]:
        for tile, found in source.kernel.scan(pairings, own):
            task.checkpoint()
            rule, a, b = tile.tag
            yield Pairs(found.counts, Side(a, found.a), Side(b, found.b), rule, packing, screen)

    def opened(tile: Tile) -> tuple[LoadedBlock, LoadedBlock, Spans | None]:
        """Its blocks, and their spans unless every pair is tested."""
        task.checkpoint()
        rule, a, b = source.rules[tile[0]], *map(source.block, tile[1:])
        return a, b, None if rule.covers(a.ends, b.ends) else rule.spans(a.loci, b.loci)

    def pairings() -> Iterator[Pairing]:
        """It stops while the blocks of the tiles with marginal variants are still cached."""
        waiting: set[int] = set()
        for tile in left:
            seams.before_tile()
            a, b, spans = opened(tile)
            task.done += len(a.used) * len(b.used) if spans is None else count_pairs(spans)
            yield from filterfalse(task.takes_whole, _pairing(tile, a, b, spans))
            if a.marginal or b.marginal:
                with_marginal.append(tile)
                waiting.update(tile[1:])
                if len(waiting) > source.budget.height + 2:
                    return

    def marginal_pairings(are_both: bool) -> Iterator[Pairing]:
        for tile in with_marginal:
            a, b, spans = opened(tile)
            mixed = [(a.marginal, b), (a, b.marginal)]
            for one, other in [(a.marginal, b.marginal)] if are_both else mixed:
                yield from _pairing(tile, one, other, spans)

    yield from passing(pairings(), screen)
    while with_marginal:
        for are_both in (False, True):
            yield from passing(
                marginal_pairings(are_both), source.screen_for_marginal(screen, are_both)
            )
        with_marginal.clear()
        yield from passing(pairings(), screen)


def _pairing(
    tile: Tile, a: LoadedBlock | None, b: LoadedBlock | None, spans: Spans | None
) -> Iterator[Pairing]:
    """None if a side has no variant."""
    if a and b and a.operand is not None and b.operand is not None:
        mask = None if spans is None else kernel_mask(spans, a, b)
        yield Pairing(a.operand, b.operand, mask, (tile[0], a, b))
