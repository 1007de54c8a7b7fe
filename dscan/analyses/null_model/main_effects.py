"""The variants whose own effects every test allows for.

Two variants that each tag a third can together predict it better than their sum does. That looks
like an interaction until the third is in the model.
"""

import logging

import numpy as np

from dscan.analyses.adjustment import Adjustment, with_factors
from dscan.arrays import Columns, Ints, Offsets, unpack
from dscan.jobs import Fingerprint
from dscan.kernels import GenotypePacking
from dscan.messages.display import counted, listing
from dscan.messages.errors import InputError
from dscan.stats.added_factor import Levels
from dscan.study import Status, Stores, is_paired

logger = logging.getLogger(__name__)

_ALWAYS_ALLOWED = 5
# The calls that are scored again in one go, and those that may be kept between goes.
BATCH_CALLS = 1 << 25
KEPT_CALLS = 1 << 28
# Fits in a step, at the most; and the products that they may take in a pass.
MOST_FITS = 32
_FITTING_WORK = 2 * 10**9


def named_variants(given: str | list[str] | None, stores: Stores) -> Ints:
    """Return the rows of any variants that --condition names, and refuse one that is absent."""
    if given is None or given in ("auto", "none"):
        return np.empty(0, np.int64)
    listed = stores.named(given)
    if listed.absent:
        raise InputError(
            f"--condition names {listing(listed.absent)}, which is neither a file nor a variant of "
            "the genotypes. Give auto, none, a file, or IDs or CHR:POS between commas."
        )
    if not listed.chosen.any():
        raise InputError("--condition names no variant. Write one ID or CHR:POS to a line.")
    return np.flatnonzero(listed.chosen)


def fingerprint_of(given: str | list[str] | None, stores: Stores) -> Fingerprint:
    """Return the fingerprint of any variants that --condition names."""
    rows = ",".join(map(str, named_variants(given, stores).tolist()))
    return Fingerprint(rows or None, "variants of --condition")


def significant_alone(variants: Columns, alpha: float) -> Ints:
    """Return the `row` of each variant whose `p_single` passes Bonferroni's limit.

    One that a filter or list has left out can be tagged as well as any. So those count too, unless
    their `status` forbids it, but must also pass the limit for their own number.
    """
    paired = is_paired(variants["status"])
    others = ~paired & ~np.isin(variants["status"], [Status.EXCLUDED, Status.NONAUTOSOMAL])
    passes = paired & (variants["p_single"] < alpha / paired.sum())
    passes |= others & (variants["p_single"] < alpha / max(paired.sum(), others.sum()))
    rows: Ints = variants["row"][passes]
    return rows


def select_forward(
    stores: Stores, rows: Ints, adjustment: Adjustment, limit: float, most: int
) -> tuple[Ints, bool]:
    """Select up to `most` of ascending `rows` in turn, while one has a p below `limit`.

    Returns their rows in that order, and whether more would have been selected.
    """
    if not len(rows):
        return rows, False
    logger.info("Selecting among %s significant alone.", counted(len(rows), "variant"))
    candidates = _ConditionCandidates(stores, rows)
    chosen: list[int] = []
    model: Adjustment | None = adjustment
    while model and (best := candidates.best(model, limit)) is not None:
        if len(chosen) == most or (model.is_crowded and len(chosen) >= _ALWAYS_ALLOWED):
            return rows[chosen], True
        chosen.append(best)
        model = with_factors(model, candidates.levels(np.array([best])))
    return rows[chosen], False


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
    """Read the genotypes of `rows` for all samples: ALT counts, or 3 if missing."""
    calls = stores.calls(GenotypePacking.planes, rows) if len(rows) else {}
    levels = np.zeros((len(rows), stores.n_samples), np.uint8)
    for level, plane in enumerate(GenotypePacking.planes, 1):
        if plane in calls:
            levels[unpack(calls[plane], stores.n_samples)] = level
    return levels


def conditioned(stores: Stores, adjustment: Adjustment, variants: Ints) -> Adjustment | None:
    """Return the model with `variants` as factors, or None if they give everyone's trait."""
    return with_factors(adjustment, levels_of(stores, variants)) if len(variants) else adjustment
