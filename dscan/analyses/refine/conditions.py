"""The variants whose own effects every test allows for.

Two variants that each tag a third can together predict it better than their sum does. That looks
like an interaction until the third is in the model.
"""

import logging
from collections.abc import Callable, Iterator

import numpy as np

from dscan.analyses.adjustment import MOST_TERMS_A_SAMPLE, Adjustment, with_factors
from dscan.analyses.refine.scan import FinishedScan
from dscan.arrays import Floats, Ints, Offsets, pack, unpack
from dscan.genotypes.store.layout import plane_chunk
from dscan.kernels import CpuKernel, GenotypePacking
from dscan.messages.display import counted, listing
from dscan.messages.errors import InputError
from dscan.stats.added_factor import Levels
from dscan.stats.association import single_variant_p
from dscan.stats.regression import regression
from dscan.study import Status, Stores

logger = logging.getLogger(__name__)

MOST_FOR_A_HIT = 30
MOST_SELECTED = 200
_ALWAYS_ALLOWED = 5
# The calls that are scored again in one go, and those that may be kept between goes.
BATCH_CALLS = 1 << 25
KEPT_CALLS = 1 << 28
# Fits in a step, at the most; and the products that they may take in a pass.
MOST_FITS = 32
_FITTING_WORK = 2 * 10**9


def named_variants(given: str | list[str], stores: Stores) -> Ints:
    """Return the rows of the variants that --condition names, and refuse any that is absent."""
    listed = stores.named(given)
    if listed.absent:
        raise InputError(
            f"--condition names {listing(listed.absent)}, which is neither a file nor a variant of "
            "the genotypes. Give auto, none, a file, or IDs or CHR:POS between commas."
        )
    if not listed.chosen.any():
        raise InputError("--condition names no variant. Write one ID or CHR:POS to a line.")
    return np.flatnonzero(listed.chosen)


def select_variants(scan: FinishedScan, adjustment: Adjustment, hits: Ints) -> Ints:
    """Choose the variants to condition on by forward selection, and return their rows in order."""
    rows = _find_significant_alone(scan, adjustment, hits)
    if not len(rows):
        return rows
    logger.info("Selecting among %s significant alone.", counted(len(rows), "variant"))
    limit = scan.summary.marginal.p
    candidates = _ConditionCandidates(scan.stores, rows)
    chosen: list[int] = []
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


def _find_significant_alone(scan: FinishedScan, adjustment: Adjustment, hits: Ints) -> Ints:
    """Return the rows of the variants that are significant alone.

    One that the scan's filters or regions left out can be tagged as well as any, so all others on
    the hits' chromosomes are tested too.
    """
    stores = scan.stores
    known = scan.single_tests()
    limit = scan.summary.marginal.p
    is_usable = ~np.isin(known["status"], [Status.EXCLUDED, Status.NONAUTOSOMAL])
    significant = [known["row"][is_usable & (known["p_single"] < limit)]]
    all_rows = np.arange(stores.n_variants)
    is_untested = np.isin(stores.chromosome(all_rows), stores.chromosome(hits))
    is_untested[known["row"]] = False
    untested = all_rows[is_untested]
    limit = min(limit, scan.manifest.options["alpha"] / max(len(untested), 1))
    p_of = _make_single_test(scan, adjustment)
    step = plane_chunk(stores.n_samples)
    for first in range(0, len(untested), step):
        rows = untested[first : first + step]
        significant.append(rows[p_of(rows) < limit])
    return np.sort(np.concatenate(significant))


def _make_single_test(scan: FinishedScan, adjustment: Adjustment) -> Callable[[Ints], Floats]:
    """Return a function that gives the scan's kind of single p for the variants of some rows."""
    stores = scan.stores
    if scan.model:
        model = regression(adjustment.used, adjustment.covariates, adjustment.trait)
        return lambda rows: model.single(stores.planes(rows))["p_single"]
    kernel = CpuKernel()
    packing = GenotypePacking((pack(scan.group("case")), pack(scan.group("control"))))
    return lambda rows: single_variant_p(
        *kernel.count(kernel.load(stores.calls(packing.planes, rows), len(rows)), packing)
    )


def check_determined(stores: Stores, adjustment: Adjustment, variants: Ints) -> list[str]:
    """Return a warning if `variants` alone determine the trait of over half of the samples."""
    model = conditioned(stores, adjustment, variants)
    total = len(adjustment.trait)
    determined = total - (len(model.trait) if model else 0)
    if determined <= total / 2:
        return []
    what = "phenotype" if adjustment.is_quantity else "status"
    return [
        f"The variants that are conditioned on give the {what} of {determined:,} of {total:,} "
        "samples by themselves, so little or nothing is left for a pair to explain. To test the "
        "pairs without them, give --condition none."
    ]


class _ConditionCandidates:
    """The variants among which forward selection chooses, each with its last score test.

    A score seldom rises as the model grows, so only the best are renewed in every step.
    """

    def __init__(self, stores: Stores, rows: Ints) -> None:
        self._stores = stores
        self._rows = rows
        self._batch = max(MOST_FITS, BATCH_CALLS // stores.n_samples)
        self._scores = np.full(len(rows), np.inf)
        self._kept = levels_of(stores, rows) if len(rows) * stores.n_samples <= KEPT_CALLS else None

    def levels(self, offsets: Offsets) -> Levels:
        """Return the genotypes of the candidates at `offsets`."""
        if self._kept is None:
            return levels_of(self._stores, self._rows[offsets])
        return self._kept[offsets]

    def best(self, adjustment: Adjustment, limit: float) -> int | None:
        """Return the offset of the one that lowers the deviance most with a p below `limit`."""
        model = adjustment.additions()
        used = adjustment.used
        terms, samples = adjustment.covariates.shape
        fits = min(MOST_FITS, max(2, _FITTING_WORK // (samples * terms * terms)))
        is_stale = np.ones(len(self._rows), np.bool_)
        order = np.argsort(-self._scores, kind="stable")
        # Before the selection ends, every candidate has had its turn.
        for renewed in (fits, len(self._rows)):
            while is_stale[order[:renewed]].any():
                batch = np.sort(order[is_stale[order]][: self._batch])
                self._scores[batch] = model.scores(self.levels(batch)[:, used]).round(6)
                is_stale[batch] = False
                order = np.argsort(-self._scores, kind="stable")
            fitted = np.sort(order[:fits])
            gain, p = model.gains(self.levels(fitted)[:, used])
            if (p < limit).any():
                return int(fitted[np.argmax(np.where(p < limit, gain, 0))])
        return None


def levels_of(stores: Stores, rows: Ints) -> Levels:
    """Read the genotypes of ascending `rows` for all samples: ALT counts, or 3 if missing."""
    calls = stores.calls(GenotypePacking.planes, rows)
    levels = np.zeros((len(rows), stores.n_samples), np.uint8)
    for level, plane in enumerate(GenotypePacking.planes, 1):
        if plane in calls:
            levels[unpack(calls[plane], stores.n_samples)] = level
    return levels


def by_conditions(
    stores: Stores, variants: Ints, most: int, hits: Ints
) -> Iterator[tuple[Offsets, Ints]]:
    """Yield the offsets of each group of `hits`, and the variants that it is conditioned on.

    Each has at `most` so many of `variants`: the first of those on its own contigs, then the rest.
    """
    chromosomes = stores.chromosome(variants)
    chromosome_pairs, pair_of_hit = np.unique(stores.chromosome(hits), axis=0, return_inverse=True)
    pairs_by_choice: dict[tuple[int, ...], list[int]] = {}
    for number, pair in enumerate(chromosome_pairs):
        taken = np.sort(np.argsort(~np.isin(chromosomes, pair), kind="stable")[:most])
        pairs_by_choice.setdefault(tuple(taken.tolist()), []).append(number)
    for choice, numbers in pairs_by_choice.items():
        yield np.flatnonzero(np.isin(pair_of_hit.ravel(), numbers)), variants[list(choice)]


def conditioned(stores: Stores, adjustment: Adjustment, variants: Ints) -> Adjustment | None:
    """Return the model with `variants` as factors, or None if they give everyone's trait."""
    if not len(variants):
        return adjustment
    levels = levels_of(stores, np.sort(variants))[variants.argsort().argsort()]
    return with_factors(adjustment, levels)
