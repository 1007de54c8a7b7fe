"""The passes that find the pairs in LD, and the choice of variants to keep."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from dscan.analyses.windows import keys_of, reach_of, window_source
from dscan.arrays import Columns, Flags, Ints, pack
from dscan.engine import PairFold, Pairs, Pass, Task
from dscan.kernels import GenotypePacking, Screen
from dscan.machine import seams
from dscan.native import native
from dscan.stats.linkage import from_genotypes
from dscan.study import Selection

# An r2 that exceeds the limit only by rounding does not.
_TIE = 1 + 2.0**-44


@dataclass(eq=False)
class _Links(PairFold):
    max_r2: float

    def screen(self, packing: int) -> Screen:
        return Screen("r2_genotype", self.max_r2)

    def run(self, task: Task[Pairs]) -> Columns:
        return self.merge_stream(map(self._links, task))

    def _links(self, pairs: Pairs) -> Columns:
        linked = from_genotypes(pairs.counts[:, 0])["r2"] > self.max_r2 * _TIE
        return {
            "a": pairs.a.rank[linked].astype(np.int32),
            "b": pairs.b.rank[linked].astype(np.int32),
        }


class Pruning:
    """Of the listed variants of a selection. One that does not vary only takes up room."""

    def __init__(
        self,
        selection: Selection,
        max_r2: float,
        kilobases: float | None,
        variants: int | None = None,
    ) -> None:
        study, loci = selection.study, selection.loci()
        loci = loci._replace(rank=np.arange(len(loci.row)))
        column, reach = (
            ("rank", variants or 0) if kilobases is None else ("position", reach_of(kilobases))
        )
        window: dict[str, Any]
        keys, window = (
            keys_of(loci, column),
            {"window_ranks" if kilobases is None else "window_bases": reach},
        )
        self._major = 1 - selection.maf[selection.listed]
        self._varies = selection.minor_count[selection.listed] > 0
        cuts = _groups(keys, reach)
        ends = np.unique(
            np.append(cuts.searchsorted(range(0, len(keys), seams.stretch)), len(cuts) - 1)
        )
        packing, self.passes, self._cuts = (
            GenotypePacking((pack(study.samples),)),
            list[Pass](),
            list[Ints](),
        )
        places = np.flatnonzero(self._varies)
        loci = loci.part(places)
        for first, last in pairwise(ends.tolist()):
            earliest = keys.searchsorted(keys[cuts[first]] - reach)
            before, start, stop = places.searchsorted([earliest, cuts[first], cuts[last]]).tolist()
            if start < stop and max_r2 < 1:
                source = window_source(
                    study.stores, loci, range(before, stop), range(start, stop), packing, **window
                )
                if source.total:
                    self.passes.append(Pass("prune", source, _Links(max_r2), len(self.passes)))
                    self._cuts.append(cuts[first : last + 1])

    def kept(self, run: Callable[[Pass], Columns]) -> Flags:
        """Of each listed variant. `run` gives the state of a pass."""
        kept: Flags = self._varies.copy()
        for one, cuts in zip(self.passes, self._cuts, strict=True):
            if links := run(one):
                native.prune(links["a"], links["b"], cuts, self._major, kept)
        return kept


def _groups(keys: Ints, reach: int) -> Ints:
    """Where PLINK's window stops as it slides. The variants between two stops enter it together."""
    starts, stops = keys.searchsorted(keys - reach), keys.searchsorted(keys + reach, "right")
    following, cuts = stops[starts], [0]
    while cuts[-1] < len(keys):
        cuts.append(following.item(cuts[-1]))
    return np.array(cuts)
