"""The variants whose own effects every test allows for.

Two variants that each tag a third can together predict it better than their sum does. That looks
like an interaction until the third is in the model.
"""

import logging
from collections.abc import Callable, Iterator

import numpy as np

from dscan.analyses.adjustment import MOST_TERMS_A_SAMPLE, Adjustment, with_factors
from dscan.analyses.refine.scan import Scan
from dscan.arrays import Floats, Ints, Places, pack, unpack
from dscan.genotypes.store.layout import plane_chunk
from dscan.kernels import CpuKernel, GenotypePacking
from dscan.messages.display import counted, listing
from dscan.messages.errors import InputError
from dscan.stats.added_factor import Levels
from dscan.stats.association import single_variant_p
from dscan.stats.regression import regression
from dscan.study import Status, Stores

logger = logging.getLogger(__name__)

MOST_FOR_A_HIT, MOST_SELECTED, _ALWAYS_ALLOWED = 30, 200, 5
# The calls that are scored again in one go, and those that may be kept between goes.
BATCH_CALLS, KEPT_CALLS = 1 << 25, 1 << 28
# Fits in a step, at the most; and the products that they may take in a pass.
MOST_FITS, _FITTING_WORK = 32, 2 * 10**9


def named_variants(given: str | list[str], stores: Stores) -> Ints:
    """Their rows. All must be in the genotypes."""
    listed = stores.named(given)
    if listed.absent:
        raise InputError(
            f"--condition names {listing(listed.absent)}, which is neither a file nor a variant of "
            "the genotypes. Give auto, none, a file, or IDs or CHR:POS between commas."
        )
    if not listed.chosen.any():
        raise InputError("--condition names no variant. Write one ID or CHR:POS to a line.")
    return np.flatnonzero(listed.chosen)


def select_variants(scan: Scan, stores: Stores, adjustment: Adjustment, hits: Ints) -> Ints:
    """Forward, among those that are significant alone. They are in the order of selection."""
    limit, rows = (
        scan.manifest.study["marginal"]["p"],
        _significant_alone(scan, stores, adjustment, hits),
    )
    if not len(rows):
        return rows
    logger.info("Selecting among %s significant alone.", counted(len(rows), "variant"))
    candidates, chosen = _Candidates(stores, rows), list[int]()
    model: Adjustment | None = adjustment
    while model and (best := candidates.best(model, limit)) is not None:
        is_crowded = len(model.covariates) > MOST_TERMS_A_SAMPLE * len(adjustment.trait)
        if len(chosen) == MOST_SELECTED or (is_crowded and len(chosen) >= _ALWAYS_ALLOWED):
            adjustment.warnings.append(
                f"The selection of variants to condition on has stopped at {len(chosen)}, so a "
                "pair may still only tag another. If they reflect ancestry, give --covar. Else "
                "give the variants near your leads to --condition."
            )
            break
        chosen.append(best)
        model = with_factors(model, candidates.levels(np.array([best])))
    return rows[chosen]


def _significant_alone(scan: Scan, stores: Stores, adjustment: Adjustment, hits: Ints) -> Ints:
    """A variant that the scan's filters or regions left out can be tagged as well as any."""
    known, limit = scan.single_tests(), scan.manifest.study["marginal"]["p"]
    is_usable = ~np.isin(known["status"], [Status.EXCLUDED, Status.NONAUTOSOMAL])
    found = [known["row"][is_usable & (known["p_single"] < limit)]]
    everything = np.arange(stores.n_variants)
    is_wanted = np.isin(stores.chromosome(everything), stores.chromosome(hits))
    is_wanted[known["row"]] = False
    others, step = everything[is_wanted], plane_chunk(stores.n_samples)
    limit = min(limit, scan.manifest.options["alpha"] / max(len(others), 1))
    p_of = _single_test(scan, stores, adjustment)
    for first in range(0, len(others), step):
        rows = others[first : first + step]
        found.append(rows[p_of(rows) < limit])
    return np.sort(np.concatenate(found))


def _single_test(scan: Scan, stores: Stores, adjustment: Adjustment) -> Callable[[Ints], Floats]:
    """The scan's kind of p, for the variants of some rows."""
    if scan.model:
        model = regression(adjustment.used, adjustment.covariates, adjustment.trait)
        return lambda rows: model.single(stores.planes(rows))["p_single"]
    groups = (pack(scan.group(name, stores.n_samples)) for name in ("case", "control"))
    kernel, packing = CpuKernel(), GenotypePacking(tuple(groups))
    return lambda rows: single_variant_p(
        *kernel.count(kernel.load(stores.calls(packing.planes, rows), len(rows)), packing)
    )


def check_determined(stores: Stores, adjustment: Adjustment, variants: Ints) -> list[str]:
    """A warning, if the variants alone give the status of many samples."""
    model = conditioned(stores, adjustment, variants)
    total = len(adjustment.trait)
    if (count := total - (len(model.trait) if model else 0)) <= total / 2:
        return []
    what = "phenotype" if adjustment.is_quantity else "status"
    return [
        f"The variants that are conditioned on give the {what} of {count:,} of {total:,} "
        "samples by themselves, so little or nothing is left for a pair to explain. To test the "
        "pairs without them, give --condition none."
    ]


class _Candidates:
    """A score seldom rises as the model grows, so only the best are renewed in every step."""

    def __init__(self, stores: Stores, rows: Ints) -> None:
        self._stores, self._rows = stores, rows
        self._batch = max(MOST_FITS, BATCH_CALLS // stores.n_samples)
        self._scores = np.full(len(rows), np.inf)
        self._kept = levels_of(stores, rows) if len(rows) * stores.n_samples <= KEPT_CALLS else None

    def levels(self, places: Places) -> Levels:
        return (
            levels_of(self._stores, self._rows[places])
            if self._kept is None
            else self._kept[places]
        )

    def best(self, adjustment: Adjustment, limit: float) -> int | None:
        """The place of the one that lowers the deviance most, of those with a p below `limit`."""
        model, used = adjustment.additions(), adjustment.used
        width, samples = adjustment.covariates.shape
        fits = min(MOST_FITS, max(2, _FITTING_WORK // (samples * width * width)))
        is_stale = np.ones(len(self._rows), np.bool_)
        # Before the selection ends, every candidate has had its turn.
        for renewed in (fits, len(self._rows)):
            while is_stale[(order := np.argsort(-self._scores, kind="stable"))[:renewed]].any():
                batch = np.sort(order[is_stale[order]][: self._batch])
                self._scores[batch] = model.scores(self.levels(batch)[:, used]).round(6)
                is_stale[batch] = False
            leaders = np.sort(order[:fits])
            gain, p = model.gains(self.levels(leaders)[:, used])
            if (p < limit).any():
                return int(leaders[np.argmax(np.where(p < limit, gain, 0))])
        return None


def levels_of(stores: Stores, rows: Ints) -> Levels:
    """For ascending `rows`, and all of the store's samples."""
    calls = stores.calls(GenotypePacking.planes, rows)
    levels = np.zeros((len(rows), stores.n_samples), np.uint8)
    for level, plane in enumerate(GenotypePacking.planes, 1):
        if plane in calls:
            levels[unpack(calls[plane], stores.n_samples)] = level
    return levels


def by_conditions(
    stores: Stores, variants: Ints, most: int, hits: Ints
) -> Iterator[tuple[Places, Ints]]:
    """The places of each group of `hits`, and the variants that it is conditioned on.

    Each has at `most` so many of `variants`: the first of those on its own contigs, then the rest.
    """
    own, groups = stores.chromosome(variants), dict[tuple[int, ...], list[int]]()
    ends, kinds = np.unique(stores.chromosome(hits), axis=0, return_inverse=True)
    for kind, pair in enumerate(ends):
        taken = np.sort(np.argsort(~np.isin(own, pair), kind="stable")[:most])
        groups.setdefault(tuple(taken.tolist()), []).append(kind)
    for places, own_kinds in groups.items():
        yield np.flatnonzero(np.isin(kinds.ravel(), own_kinds)), variants[list(places)]


def conditioned(stores: Stores, adjustment: Adjustment, variants: Ints) -> Adjustment | None:
    """With `variants` as factors. None if they give everyone's trait."""
    if not len(variants):
        return adjustment
    levels = levels_of(stores, np.sort(variants))[variants.argsort().argsort()]
    return with_factors(adjustment, levels)
