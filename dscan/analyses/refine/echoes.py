"""Leads that only echo a better one.

A strong interaction is still significant through variants whose r2 with its own is too low to
group them, and among relatives even through those of other chromosomes. Such a lead fades once the
better pairs are in the model.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from dscan.analyses.null_model.main_effects import levels_of
from dscan.analyses.refine.refits import Refits
from dscan.arrays import Columns, Ints, Offsets
from dscan.stats.added_factor import Levels
from dscan.stats.least_squares import PairCalls
from dscan.stats.logistic import NO_CELL
from dscan.study import Stores

_MOST_LEADS = 500
_MOST_CALLS = 1 << 27
_MOST_IN_A_MODEL = 3


def condition_on_better_leads(
    figures: Columns,
    rows: Ints,
    stores: Stores,
    refits_with: Callable[[Ints, Levels], Refits],
    limit: float,
    may_join: bool,
) -> None:
    """Test each significant lead given better ones, and put what follows in `figures`.

    If its p is no longer below `limit`, its locus pair is not significant. If it also loses half
    its -log10(p) and `may_join`, that joins the locus pair of the likeliest cause. `refits_with`
    gives the model to which a hit's pair was added, with further factors.
    """
    most = max(2, min(_MOST_LEADS, _MOST_CALLS // stores.n_samples))
    leads = np.flatnonzero(figures["is_lead"] & figures["is_significant"])[:most]
    if len(leads) < 2:
        return
    variants, ends = np.unique(rows[leads], return_inverse=True)
    levels = levels_of(stores, variants)
    planes = stores.planes(variants)
    ends = ends.reshape(-1, 2)
    strength = figures["lrt_neglog10_p"][leads]
    r2 = _rough_r2(levels)
    a, b = ends.T
    shares = np.maximum(*(r2[a][:, x] * r2[b][:, y] for x, y in ((a, b), (b, a))))
    # An echo has about its cause's strength times the r2 of both ends.
    expected = shares * strength
    groups = figures["locus_pair"] - 1
    joins = np.arange(int(groups.max()) + 1)
    holds = np.ones(len(leads), np.bool_)

    @lru_cache(maxsize=4)
    def refits_given(better: tuple[int, ...]) -> Refits:
        """Return the model that has the pairs of these better leads as factors."""
        return refits_with(rows[leads[better[0]]], _joint_genotypes(levels, ends[list(better)]))

    for lead, hit in enumerate(leads[1:], 1):
        causes = np.flatnonzero(holds[:lead])
        better = causes[np.argsort(-expected[lead, causes], kind="stable")[:_MOST_IN_A_MODEL]]
        calls = PairCalls(planes, planes, a[[lead]], b[[lead]])
        p, strength_left = refits_given(tuple(sorted(better.tolist()))).strongest_test(calls)
        figures["p_given_leads"][hit] = p
        holds[lead] = p < limit
        if holds[lead]:
            continue
        if may_join and strength_left <= strength[lead] / 2:
            joins[groups[hit]] = groups[leads[better[0]]]
        else:
            figures["is_significant"][groups == groups[hit]] = False
    is_kept = joins == np.arange(len(joins))
    figures["is_lead"] &= is_kept[groups]
    figures["locus_pair"] = np.cumsum(is_kept)[joins][groups]


def _rough_r2(levels: Levels) -> NDArray[np.float32]:
    """Return r2 between all variants, with missing calls at the mean, from up to 20,000 samples."""
    thinned = levels[:, :: -(-levels.shape[1] // 20_000)]
    called = thinned < 3
    totals = (thinned * called).sum(axis=1, keepdims=True)
    mean = totals / called.sum(axis=1, keepdims=True).clip(1)
    centred = ((thinned - mean) * called).astype(np.float32)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-9)
    r2: NDArray[np.float32] = (centred @ centred.T) ** 2
    return r2


def _joint_genotypes(levels: Levels, ends: Offsets) -> Levels:
    """Return each sample's cell 3 a + b for the pairs of variants `ends`, or `NO_CELL`."""
    a = levels[ends[:, 0]]
    b = levels[ends[:, 1]]
    return np.where(np.maximum(a, b) < 3, 3 * a + b, NO_CELL).astype(np.uint8)
