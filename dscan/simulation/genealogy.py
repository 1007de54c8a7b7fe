"""Null variants with the LD of a population that has hotspots of recombination.

Between two hotspots, the haplotypes are the leaves of one random tree, laid out from 0 to 1. A
variant arises on one branch, so its carriers are an interval.
"""

from collections.abc import Callable

import numpy as np

from dscan.arrays import Flags, Floats

_MIN_FREQUENCY = 0.05
_LENGTH_EXPONENT = 2.0
# The share of haplotypes that recombine between two variants, and at a hotspot.
_RECOMBINING = 0.004
_RECOMBINING_AT_HOTSPOT = 0.45


class Genealogy:
    """Draws one variant after another along the genome, for a fixed set of haplotypes."""

    def __init__(self, uniform: Callable[[int], Floats], haplotypes: int, block: int) -> None:
        """Draw the first tree. There is a hotspot every `block` variants, on average."""
        self._uniform = uniform
        self._block = block
        self._leaves = uniform(haplotypes)
        self._branches, self._cumulative_lengths = self._draw_tree()

    def _draw_tree(self) -> tuple[Floats, Floats]:
        """Draw a random tree, and return its branches and their cumulative shares of its length.

        A branch is the start and stop of its leaves. Those with too few leaves are left out.
        """
        branches = []
        unsplit = [(0.0, 1.0)]
        while unsplit:
            start, stop = unsplit.pop()
            cut = start + (stop - start) * (0.15 + 0.7 * self._uniform(1)[0])
            children = (start, cut), (cut, stop)
            common = [(low, high) for low, high in children if high - low >= _MIN_FREQUENCY]
            branches += common
            unsplit += common
        # Older branches are longer.
        lengths = np.diff(branches)[:, 0] * self._uniform(len(branches)) ** _LENGTH_EXPONENT
        return np.array(branches), lengths.cumsum() / lengths.sum()

    def draw_variant(self, starts_contig: bool) -> Flags:
        """Recombine, draw the next variant, and flag the haplotypes that have its ALT."""
        hotspot_draw, branch_draw = self._uniform(2)
        is_hotspot = starts_contig or hotspot_draw * self._block < 1
        share = _RECOMBINING_AT_HOTSPOT if is_hotspot else _RECOMBINING
        if starts_contig:
            share = 1.0
        draws = self._uniform(len(self._leaves))
        self._leaves = np.where(draws < share, draws / share, self._leaves)
        if is_hotspot:
            self._branches, self._cumulative_lengths = self._draw_tree()
        branch = int(self._cumulative_lengths.searchsorted(branch_draw))
        start, stop = self._branches[min(branch, len(self._branches) - 1)]
        flags: Flags = (start <= self._leaves) & (self._leaves < stop)
        return flags
