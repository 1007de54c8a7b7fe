"""The variants that `refine` conditions on: the scan's, and any more that it selects."""

from collections.abc import Callable, Iterator

import numpy as np

from dscan.analyses.adjustment import Adjustment
from dscan.analyses.null_model import main_effects
from dscan.analyses.null_model.model import NullModel
from dscan.analyses.refine.scan import FinishedScan
from dscan.arrays import Floats, Ints, Offsets, pack
from dscan.genotypes.store.layout import plane_chunk
from dscan.kernels import CpuKernel, GenotypePacking
from dscan.stats.association import single_variant_p
from dscan.study import Stores

MOST_FOR_A_HIT = 30
MOST_SELECTED = 200


def select_variants(scan: FinishedScan, adjustment: Adjustment, hits: Ints) -> Ints:
    """Return the rows of the variants in the scan's model, and of those selected after them."""
    stores = scan.stores
    limit = scan.summary.marginal.p
    singles = scan.single_tests()
    candidates = _test_unscanned(scan, adjustment, hits, singles["row"])
    # Among relatives, hundreds of variants seem significant alone. The kinship stands for those.
    if not (scan.is_mixed and len(scan.conditions)):
        scanned = main_effects.significant_alone(singles, scan.manifest.options["alpha"])
        candidates = np.union1d(candidates, scanned)
    model = main_effects.conditioned(stores, adjustment, scan.conditions)
    if model is None:
        return scan.conditions
    most = (MOST_FOR_A_HIT if scan.is_mixed else MOST_SELECTED) - len(scan.conditions)
    further, has_stopped = main_effects.select_forward(
        stores, candidates, model, limit, max(most, 0)
    )
    rows = np.concatenate([scan.conditions, further])
    if has_stopped and not scan.is_mixed:
        adjustment.warnings.append(
            f"The selection of variants to condition on has stopped at {len(rows)}, so a "
            "pair may still only tag another. If they reflect ancestry, give --covar. Else "
            "give the variants near your leads to --condition."
        )
    return rows


def _test_unscanned(scan: FinishedScan, adjustment: Adjustment, hits: Ints, scanned: Ints) -> Ints:
    """Return the rows outside `scanned`, on the hits' chromosomes, that are significant alone."""
    stores = scan.stores
    all_rows = np.arange(stores.n_variants)
    is_untested = np.isin(stores.chromosome(all_rows), stores.chromosome(hits))
    is_untested[scanned] = False
    untested = all_rows[is_untested]
    limit = min(scan.summary.marginal.p, scan.manifest.options["alpha"] / max(len(untested), 1))
    p_of = _make_single_test(scan, adjustment)
    step = plane_chunk(stores.n_samples)
    batches = (untested[first : first + step] for first in range(0, len(untested), step))
    return np.concatenate([untested[:0], *(rows[p_of(rows) < limit] for rows in batches)])


def _make_single_test(scan: FinishedScan, adjustment: Adjustment) -> Callable[[Ints], Floats]:
    """Return a function that gives the scan's kind of single p for the variants of some rows."""
    stores = scan.stores
    if scan.model and (model := NullModel(adjustment=adjustment).regression()):
        return lambda rows: model.single(stores.planes(rows))["p_single"]
    kernel = CpuKernel()
    packing = GenotypePacking((pack(scan.group("case")), pack(scan.group("control"))))
    return lambda rows: single_variant_p(
        *kernel.count(kernel.load(stores.calls(packing.planes, rows), len(rows)), packing)
    )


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
