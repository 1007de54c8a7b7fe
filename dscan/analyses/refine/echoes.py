"""Leads that only echo a better one.

A strong interaction is still significant through variants whose r2 with its own is too low to
group them. Such a lead fades once the better pairs are in the model, and joins the likeliest.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from dscan.analyses.adjustment import Adjustment, with_factors
from dscan.analyses.refine.conditions import levels_of
from dscan.arrays import Columns, Ints, Offsets
from dscan.stats.added_factor import Levels
from dscan.stats.logistic import NO_CELL
from dscan.study import Stores

_MOST_LEADS = 500
_MOST_CALLS = 1 << 27
_MOST_IN_A_MODEL = 3
# An echo has about its lead's statistic times the r2 of both ends. One with less is not tested.
_FAINTEST = 4.0


def join_echoes(
    figures: Columns,
    rows: Ints,
    stores: Stores,
    model_of: Callable[[Ints], Adjustment | None],
    limit: float,
    is_additive: bool,
) -> None:
    """Join each lead that a better one explains to that one's locus pair, in `figures`.

    A p below `limit` is significant. `model_of` gives the model to which a hit's pair was added.
    """
    most = max(2, min(_MOST_LEADS, _MOST_CALLS // stores.n_samples))
    leads = np.flatnonzero(figures["is_lead"] & figures["is_significant"])[:most]
    if len(leads) < 2:
        return
    variants, ends = np.unique(rows[leads], return_inverse=True)
    levels = levels_of(stores, variants)
    ends = ends.reshape(-1, 2)
    chromosome = stores.chromosome(variants)
    statistic = figures["lrt_statistic"][leads]
    # F is a chi-square over its degrees of freedom.
    strength = statistic * figures["lrt_df"][leads] if "effect" in figures else statistic
    r2 = _rough_r2(levels) * (chromosome[:, None] == chromosome)
    a, b = ends.T
    shares = np.maximum(*(r2[a][:, x] * r2[b][:, y] for x, y in ((a, b), (b, a))))
    # A locus pair's number is 1 more than its lead's place among the leads.
    joins = np.arange(int(figures["locus_pair"].max()))

    @lru_cache(maxsize=4)
    def model_with(better: tuple[int, ...]) -> Adjustment | None:
        """Return the model that has the pairs of these better leads as factors."""
        model = model_of(rows[leads[better[0]]])
        return model and with_factors(model, _joint_genotypes(levels, ends[list(better)]))

    def is_independent(lead: int, model: Adjustment) -> bool:
        """Tell whether a lead stays significant, or keeps half its statistic, in this model."""
        cells = _joint_genotypes(levels, ends[[lead]])[:, model.used]
        left = model.tests().figures(cells, is_additive=is_additive)
        return bool(left["lrt_p"][0] < limit or left["lrt_statistic"][0] > statistic[lead] / 2)

    for lead in range(1, len(leads)):
        expected = (shares[lead] * strength)[:lead] * (joins[:lead] == np.arange(lead))
        likeliest = np.argsort(-expected, kind="stable")[:_MOST_IN_A_MODEL]
        if better := likeliest[expected[likeliest] >= _FAINTEST].tolist():
            model = model_with(tuple(sorted(better)))
            joins[lead] = lead if model and is_independent(lead, model) else better[0]
    is_kept = joins == np.arange(len(joins))
    figures["is_lead"] &= is_kept[figures["locus_pair"] - 1]
    figures["locus_pair"] = np.cumsum(is_kept)[joins][figures["locus_pair"] - 1]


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
