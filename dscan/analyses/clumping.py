"""The pass that links significant variants to their neighbours, and the choice of the clumps.

A *lead* is a variant that may lead a clump. Leads take their *turns* in order of p, so the links
among neighbouring leads are held until all of those have come. Where leads are crowded, they are
laid out in *tiers* of significance. A tier is settled before its links to weaker variants come,
so only the links within a tier are ever held.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from dscan.analyses.link_bits import (
    COPIES_WHILE_SORTING,
    LINK_COLUMNS,
    R2_TIE,
    WORD_BYTES,
    LinkFold,
    join_links,
    native_links,
    select_links,
)
from dscan.analyses.windows import (
    LARGEST_BLOCK,
    GridRows,
    bounded_pass,
    count_earlier_partners,
    genome_keys,
)
from dscan.arrays import Columns, Counts, Ints, pack
from dscan.engine import Pairs, Pass, Side, specify_pairs
from dscan.engine.layout import BlockLayout
from dscan.engine.reducers import Reducer
from dscan.kernels import GenotypePacking, Screen
from dscan.native import native
from dscan.options.limits import MAX_POSITION
from dscan.stats.linkage import by_maximum_likelihood
from dscan.study import Loci, PairRule, Study, bases
from dscan.tiles import Rectangle

NO_TURN = np.iinfo(np.int32).max
"""The turn of a variant that is no lead, and the clump of one that no lead has taken."""
# The most earlier leads of its own tier that a lead has in its window.
_MOST_NEIGHBOURS = 4096


class Clumping:
    """The clumping of `loci` around `leads`, which are offsets among them in order of p."""

    def __init__(
        self,
        study: Study,
        loci: Loci,
        leads: Ints,
        min_r2: float,
        kilobases: float,
        memory: int | None = None,
    ) -> None:
        # The window's own length is too far.
        reach = min(math.ceil(bases(kilobases)) - 1, MAX_POSITION)
        turns = np.full(len(loci.row), NO_TURN, np.int32)
        turns[leads] = np.arange(len(leads))
        lead_keys = genome_keys(loci.contig[leads], loci.position[leads])
        tiers = [np.sort(leads[tier]) for tier in _cut_into_tiers(lead_keys, reach)]
        sections = [*tiers, np.flatnonzero(turns == NO_TURN)]
        every_pair = PairRule(a=study.stores.span(0), b=study.stores.span(0), window_bases=reach)
        section_pairs = [(a, b) for a in range(len(tiers)) for b in range(a, len(sections))]
        spec = specify_pairs(
            study.stores,
            loci._replace(record=loci.row),
            tuple(replace(every_pair, sections=pair) for pair in section_pairs),
            GenotypePacking((pack(study.samples),)),
            columns={"turn": turns},
            sections=sections,
            largest_block=LARGEST_BLOCK,
        )
        self._offsets = np.concatenate(sections)
        """Among `loci`, of the variants as the pass has laid them out."""
        self._turns = spec.columns["turn"]
        self._rows = GridRows(spec.grid)
        tier, other = np.array(section_pairs)[self._rows.rule].T
        # A row within a tier completes the leads before its block, and a later row the whole tier.
        self._complete_below = np.where(
            tier == other,
            np.array(spec.layout.block_starts)[self._rows.block],
            np.cumsum(spec.layout.section_sizes)[tier],
        )
        fold = ClumpingFold(spec.layout, min_r2)
        pass_ = bounded_pass(
            "clump",
            spec,
            fold,
            # Links go both ways between two blocks of leads.
            tile_bytes=2 * fold.tile_bytes,
            reducer_bytes=COPIES_WHILE_SORTING * _held_bytes(lead_keys, reach),
            memory=memory,
        )
        self.passes = [pass_] if spec.total else []

    def clumps(self, run: Callable[[Pass, Reducer], Columns]) -> Counts:
        """Return each variant's clump, as its lead's number in order of p, or else `NO_TURN`."""
        clumps = np.full(len(self._offsets), NO_TURN, np.int32)
        for pass_ in self.passes:
            state = run(pass_, _ClumpingReducer(self._rows, self._complete_below, self._turns))
            clumps[self._offsets[state["taken"]]] = state["clump"]
        return clumps


def _count_most_neighbours(keys: Ints, reach: int) -> int:
    """Return the most earlier leads that any of the leads with these `keys` has in its window."""
    return int(count_earlier_partners(np.sort(keys), reach).max(initial=0))


def _held_bytes(keys: Ints, reach: int) -> int:
    """Return the size of the links that are held if all neighbouring leads are in LD."""
    neighbours = min(_count_most_neighbours(keys, reach), _MOST_NEIGHBOURS)
    waiting = min(len(keys), 2 * neighbours + LARGEST_BLOCK)
    words = 2 * neighbours // 64 + 2
    # As many again may arrive before they are used up.
    return 2 * waiting * words * WORD_BYTES


def _cut_into_tiers(keys: Ints, reach: int, start: int = 0) -> Iterator[slice]:
    """Halve the leads' turns until no part is crowded. `keys` are by turn, from turn `start` on."""
    if _count_most_neighbours(keys, reach) <= _MOST_NEIGHBOURS:
        yield slice(start, start + len(keys))
        return
    half = len(keys) // 2
    yield from _cut_into_tiers(keys[:half], reach, start)
    yield from _cut_into_tiers(keys[half:], reach, start + half)


class ClumpingFold(LinkFold):
    """Links each lead to the weaker variants with which its likeliest r2 is above `min_r2`."""

    def __init__(self, layout: BlockLayout, min_r2: float) -> None:
        super().__init__(layout)
        self._min_r2 = min_r2

    def screen(self, packing: int) -> Screen:
        return Screen("r2_ml", self._min_r2)

    def find_links(self, pairs: Pairs) -> Iterable[tuple[Side, Side]]:
        """Yield the linked pairs with the stronger variant first, for either side in turn."""
        counts = pairs.counts[:, 0]
        turn_b = pairs.b.column("turn")
        # Rounding may depend on which lead comes first, and that must not depend on the tiers.
        is_reversed = (turn_b != NO_TURN) & (pairs.b.row < pairs.a.row)
        if is_reversed.any():
            counts = np.where(is_reversed[:, None, None], counts.transpose(0, 2, 1), counts)
        is_linked = by_maximum_likelihood(counts)["r2"] > self._min_r2 * R2_TIE
        a_is_stronger = pairs.a.column("turn") < turn_b
        for stronger, weaker, chosen in (
            (pairs.a, pairs.b, is_linked & a_is_stronger),
            (pairs.b, pairs.a, is_linked & ~a_is_stronger),
        ):
            if chosen.any():
                yield (
                    Side(stronger.block, stronger.offsets[chosen]),
                    Side(weaker.block, weaker.offsets[chosen]),
                )


class _ClumpingReducer:
    """Lets each lead take its partners once it is known to be in no clump itself.

    When the tiles of one of the `rows` begin, all links have come that lead to the leads with
    offsets below that row's `complete_below`.
    """

    def __init__(self, rows: GridRows, complete_below: Ints, turns: Counts) -> None:
        self._rows = rows
        self._complete_below = np.append(complete_below, len(turns))
        self._turns = turns
        self._clumps = np.full(len(turns), NO_TURN, np.int32)
        self._waiting = join_links([])
        self._new: list[Columns] = []
        self._new_words = 0
        self._complete_rows = 0

    def add(self, tiles: Rectangle, sent: Columns) -> None:
        """Hold a task's links, and use up those that are held once they have doubled."""
        self._new.append(sent)
        self._new_words += len(sent["bits"])
        self._complete_rows = self._rows.count_complete(tiles.first_number + len(tiles))
        if self._new_words > len(self._waiting["bits"]):
            self._take_partners()

    def _take_partners(self) -> None:
        """Use up the links of all leads whose fate is known, and keep the others waiting."""
        links = join_links([self._waiting, *self._new])
        self._new = []
        self._new_words = 0
        links = select_links(links, np.argsort(self._turns[links["variant"]]))
        must_wait = np.empty(len(links["bits"]), np.bool_)
        complete_below = int(self._complete_below[self._complete_rows])
        native.take_clumps(
            native_links(links), self._turns, complete_below, self._clumps, must_wait
        )
        self._waiting = select_links(links, must_wait)

    def state(self) -> Columns:
        """Return the variants that are `taken`, the `clump` of each, and the links that wait."""
        if self._new:
            self._take_partners()
        taken = np.flatnonzero(self._clumps != NO_TURN).astype(np.int32)
        return {"taken": taken, "clump": self._clumps[taken]} | self._waiting

    def restore(self, state: Columns) -> bool:
        """Continue with a saved state's clumps and waiting links, if it has those."""
        if state.keys() != {"taken", "clump", *LINK_COLUMNS}:
            return False
        self._clumps[state["taken"]] = state["clump"]
        self._waiting = join_links([state])
        return True
