"""The pass that finds the pairs in LD, and the choice of the variants to keep."""

from collections.abc import Callable, Iterable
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
    GridRows,
    backward_batches,
    backward_spec,
    bounded_pass,
    count_earlier_partners,
    genome_keys,
    reach_in_bases,
)
from dscan.arrays import Columns, Counts, Flags, Floats, pack, unpack
from dscan.engine import Pairs, PairSpec, Pass, Side, Task
from dscan.engine.layout import BlockLayout
from dscan.engine.reducers import Reducer
from dscan.kernels import GenotypePacking, Screen
from dscan.native import native
from dscan.options.limits import MAX_POSITION
from dscan.stats.linkage import from_genotypes
from dscan.study import Selection
from dscan.tiles import Grid, Rectangle

# The row that is arriving, and those of the blocks at the two ends of a group of variants.
_MOST_ROWS_HELD = 3


class Pruning:
    """The pruning of a selection's paired variants, within `kilobases` or else so many `variants`.

    A monomorphic variant is dropped, but counts towards a window of `variants`. `memory` is what
    --memory allows, if it was given. `exempt` flags the selection's variants that are compared
    with no other.
    """

    def __init__(
        self,
        selection: Selection,
        max_r2: float,
        kilobases: float | None,
        variants: int | None = None,
        memory: int | None = None,
        exempt: Flags | None = None,
    ) -> None:
        self._varies: Flags = selection.minor_count[selection.paired] > 0
        self._compared = self._varies
        if exempt is not None:
            self._compared = self._varies & ~exempt[selection.paired]
        self.passes: list[Pass] = []
        """The one pass, unless no pair can be in LD."""
        if max_r2 >= 1 or not self._compared.any():
            return
        spec, self._turns = self._specify(selection, kilobases, variants)
        if not spec.total:
            return
        self._major = 1 - selection.maf[selection.paired][self._compared]
        spec, self._first_turns = _order_rows_by_turn(spec, self._turns)
        self._rows = GridRows(spec.grid)
        fold = PruningFold(spec.layout, max_r2)
        held = min(len(spec.grid), _MOST_ROWS_HELD * self._rows.most_tiles) * fold.tile_bytes
        pass_ = bounded_pass(
            "prune",
            spec,
            fold,
            tile_bytes=fold.tile_bytes,
            reducer_bytes=COPIES_WHILE_SORTING * held,
            memory=memory,
        )
        self.passes.append(pass_)

    def _specify(
        self, selection: Selection, kilobases: float | None, variants: int | None
    ) -> tuple[PairSpec, Counts]:
        """Specify the pairs of the variants that are compared, and return their turns too."""
        loci = selection.loci()
        loci = loci._replace(rank=np.arange(len(loci.row)))
        if kilobases is None:
            reach = min(variants or 0, MAX_POSITION)
            keys = genome_keys(loci.contig, loci.rank)
            window = {"window_ranks": reach}
        else:
            reach = reach_in_bases(kilobases)
            keys = genome_keys(loci.contig, loci.position)
            window = {"window_bases": reach}
        turns = np.empty(len(keys), np.int32)
        native.find_pruning_turns(keys, reach, turns)
        compared = slice(None) if self._compared.all() else np.flatnonzero(self._compared)
        study = selection.study
        spec = backward_spec(
            study.stores,
            loci.part(compared),
            GenotypePacking((pack(study.samples),)),
            window,
            count_earlier_partners(keys[compared], reach),
            pair_bytes=WORD_BYTES / 64,
        )
        return spec, turns[compared]

    def kept(self, run: Callable[[Pass, Reducer], Columns]) -> Flags:
        """Flag the paired variants that are kept. `run` runs a pass and returns its state."""
        kept = self._varies.copy()
        for pass_ in self.passes:
            reducer = _PruningReducer(self._rows, self._first_turns, self._turns, self._major)
            kept[self._compared] = unpack(run(pass_, reducer)["kept"], len(self._turns))
        return kept


def _order_rows_by_turn(spec: PairSpec, turns: Counts) -> tuple[PairSpec, Counts]:
    """Sort the grid's rows by their variants' first turns, and return those turns too.

    PLINK goes backwards through a contig's first window. If the rows went forwards there, all of
    that window's links would have to be held.
    """
    rows = np.array(spec.grid.all().rows())
    first_turns = np.minimum.reduceat(turns, spec.layout.block_starts[:-1])[rows[:, 1]]
    order = np.argsort(first_turns)
    return replace(spec, layout=replace(spec.layout, grid=Grid(rows[order]))), first_turns[order]


class PruningFold(LinkFold):
    """Links each variant to the earlier ones with which its genotype r2 is above `max_r2`."""

    def __init__(self, layout: BlockLayout, max_r2: float) -> None:
        super().__init__(layout)
        self._max_r2 = max_r2

    def screen(self, packing: int) -> Screen:
        return Screen("r2_genotype", self._max_r2)

    def batches(self, task: Task[Pairs]) -> Iterable[Pairs]:
        return backward_batches(task)

    def find_links(self, pairs: Pairs) -> Iterable[tuple[Side, Side]]:
        """Return the linked pairs, with the later variant first."""
        is_linked = from_genotypes(pairs.counts[:, 0])["r2"] > self._max_r2 * R2_TIE
        earlier, later = (Side(block, offsets[is_linked]) for block, offsets in (pairs.a, pairs.b))
        return [(later, earlier)]


class _PruningReducer:
    """Gives each variant its turn as soon as it can, and holds only the links of those that wait.

    `first_turns` has the lowest turn in each of the `rows`. `turns` and `major`, the major allele's
    frequency, are for each variant.
    """

    def __init__(self, rows: GridRows, first_turns: Counts, turns: Counts, major: Floats) -> None:
        self._rows = rows
        self._first_turns = first_turns
        self._turns = turns
        self._major = major
        self._kept = np.ones(len(turns), np.bool_)
        self._held: list[Columns] = []
        self._complete_rows = 0

    def add(self, tiles: Rectangle, sent: Columns) -> None:
        """Hold a task's links, and prune if it has completed a row."""
        self._held.append(sent)
        complete_rows = self._rows.count_complete(tiles.first_number + len(tiles))
        if complete_rows > self._complete_rows:
            self._complete_rows = complete_rows
            self._prune_held()

    def _prune_held(self) -> None:
        """Use up the links of all variants whose turns come before those of the missing rows."""
        links = join_links(self._held)
        self._held = []
        turns = self._turns[links["variant"]]
        is_due = np.ones(len(turns), np.bool_)
        if self._complete_rows < len(self._rows):
            is_due = turns < self._first_turns[self._complete_rows]
        self._held = [select_links(links, ~is_due)]
        nearest_first = (turns.astype(np.int64) << 32) - links["first_partner"]
        order = np.argsort(nearest_first)[: np.count_nonzero(is_due)]
        native.prune(native_links(select_links(links, order)), self._major, self._kept)

    def state(self) -> Columns:
        """Return a bit for each variant that is still kept, and the links that are held."""
        return {"kept": pack(self._kept)} | join_links(self._held)

    def restore(self, state: Columns) -> bool:
        """Continue with a saved state's flags and held links, if it has those."""
        if state.keys() != {"kept", *LINK_COLUMNS}:
            return False
        self._kept = unpack(state["kept"], len(self._turns))
        self._held = [state]
        return True
