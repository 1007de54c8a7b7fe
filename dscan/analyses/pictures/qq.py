"""The QQ plot of an epistasis scan: its rows give the tail, and a sample of its pairs the rest."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from dscan.analyses.adjustment import Adjustment
from dscan.analyses.epistasis.association import Association, chosen_test
from dscan.analyses.pictures.scanned import Scanned
from dscan.arrays import Floats, Ints
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.options import EpistasisOptions
from dscan.plots.figure import unfinished
from dscan.plots.qq import draw_qq
from dscan.results.arrow import to_numpy
from dscan.results.private import MODEL
from dscan.results.result import Result
from dscan.results.rows import Rows
from dscan.results.summary import Info
from dscan.stats.association import inflation_of
from dscan.stats.least_squares import LeastSquares, PairCalls
from dscan.stats.regression import regression
from dscan.study import Status

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PAIRS, _LOGISTIC_PAIRS, _VARIANTS, _PLANE_BYTES = 40_000, 5000, 3000, 64 << 20
# The rows' -log10(p) are counted in bins so wide.
_STEP = 0.002


def draw(result: Result, rows: Rows, info: Info, ax: "Axes | None") -> "Figure":
    from scipy.special import ndtri

    marginal, pairs = info["marginal"], info["pairs_tested"]
    limit = marginal["p"] * (marginal["rule"] != "keep")
    if limit:
        pairs = max(1, round(pairs * (1 - marginal["count"] / info["variants"]["used"]) ** 2))
    values, counts = _histogram(rows, limit)
    pairs, sample = max(pairs, int(counts.sum())), np.empty(0)
    if (info["options"]["max_p"] == 1 or info["hits"] == info["pairs_tested"]) and info["complete"]:
        pairs, middle = (
            max(1, int(counts.sum())),
            values[counts.cumsum().searchsorted(counts.sum() / 2) :][:1],
        )
        inflation = inflation_of(
            ndtri(10.0**-middle / 2).repeat(pairs if pairs < 1000 else 1000) ** 2
        )
    else:
        with Scanned(result, info) as scanned:
            sample = np.sort(_sample(scanned, info, bool(limit)))[::-1]
        inflation = inflation_of(ndtri(10.0**-sample / 2) ** 2)
    tail = np.array([-np.log10((counts.cumsum() - 0.5) / pairs), values])
    points = np.array([-np.log10((np.arange(len(sample)) + 0.5) / max(len(sample), 1)), sample])
    # The rows show the tail exactly, and most of the other points would lie on each other.
    points = points[:, points[0] < tail[0].min(initial=np.inf)]
    points = points[:, np.unique(points[0].round(3), return_index=True)[1]]
    without = " without a variant that is significant alone" * bool(limit and marginal["count"])
    caption = [f"Of {counted(pairs, 'pair')}{without}."]
    caption += [f"The sample has {len(sample):,}."] * bool(len(sample))
    caption.append("λ is the median p as a chi-square with 1 df, over that of chance.")
    if inflation is not None and inflation < 0.9:
        caption.append("Rare genotypes leave a pair's table sparse, which lowers it.")
    return draw_qq(
        points, tail, pairs, inflation, f"QQ plot ({info['method']}){unfinished(info)}", caption, ax
    )


def _histogram(rows: Rows, marginal_p: float) -> tuple[Floats, Ints]:
    """The rows' -log10(p), from the highest, and how many have each."""
    times = Counter[int]()
    for batch in rows.read(["neglog10_p", "p_single_a", "p_single_b"]):
        strength, a, b = (to_numpy(column) for column in batch.columns[:3])
        bins, counts = np.unique(
            np.rint(strength[~(np.fmin(a, b) < marginal_p)] / _STEP), return_counts=True
        )
        times.update(dict(zip(bins.tolist(), counts.tolist(), strict=True)))
    order = sorted(times, reverse=True)
    return _STEP * np.array(order, float), np.array([times[one] for one in order], np.int64)


def _sample(scanned: Scanned, info: Info, without_marginal: bool) -> Floats:
    """The -log10(p) of pairs that are drawn at random from the scan's."""
    options, needs = info["options"], "A QQ plot needs a sample of all pairs"
    if options["pairs"] or options.get("variant_pairs"):
        raise InputError(
            f"{needs}, and {info['path']} was of a list. Scan with --max-p 1, which keeps every "
            "pair."
        )
    try:
        stores, rows_of_model = scanned.stores, scanned.sample_data.get(MODEL)
    except InputError as error:
        raise InputError(
            f"{needs}, unless the scan had --max-p 1, and it has lost its genotypes or its "
            f"samples. {error}"
        ) from error
    variants, random = scanned.variants("rank", "sides"), np.random.default_rng(0)
    usable = variants["status"] <= (Status.USED if without_marginal else Status.MARGINAL)
    most = max(50, min(_VARIANTS, _PLANE_BYTES * 8 // 3 // stores.n_samples))
    sides = [
        random.permutation(np.flatnonzero(usable & (variants["sides"] & bit > 0)))[:most]
        for bit in (1, 2)
    ]
    if not all(map(len, sides)):
        return np.empty(0)
    is_quantity = "cases" not in info["samples"]
    model = None if rows_of_model is None else Adjustment.from_array(rows_of_model, is_quantity)
    count = _LOGISTIC_PAIRS if model and not model.is_quantity else _PAIRS
    a, b = (
        random.integers(len(side), size=min(count, len(sides[0]) * len(sides[1]))) for side in sides
    )
    (row_a, rank_a), (row_b, rank_b) = (
        [variants[name][side[own]] for name in ("row", "rank")]
        for side, own in zip(sides, (a, b), strict=True)
    )
    apart, kb = (
        np.abs(stores.position[row_a] - stores.position[row_b]) / 1000,
        options.get("ld_width_kb"),
    )
    is_near = (np.abs(rank_a - rank_b) <= options["ld_width"]) & (
        apart <= (np.inf if kb is None else kb)
    )
    is_near |= (apart < (options["min_distance_kb"] or 0)) | bool(options.get("across_contigs"))
    of_a, of_b = (stores.planes(variants["row"][side]) for side in sides)
    calls = PairCalls(of_a, of_b, a, b)
    calls = calls.only(~(is_near & (stores.chromosome(row_a) == stores.chromosome(row_b))))
    if model:
        fits = regression(model.used, model.covariates, model.trait)
        found: list[Any] = [
            fits.fit(info["method"], some, 0.0, np.zeros(len(some.a)), lambda: None)[1].get(
                "neglog10_p", []
            )
            for some in calls.pieces(fits.squares.at_once)
        ]
    else:
        case, control = map(scanned.group, ("case", "control"))
        ones = np.ones((1, int((case | control).sum())))
        sums = LeastSquares(case | control, ones, case[case | control].astype(float), ones[0]).sums(
            calls
        )
        cases = np.rint(sums.cells[:, -1].T).astype(np.int64)
        test = chosen_test(
            EpistasisOptions(test=info["method"], pseudocount=options["pseudocount"]),
        )
        alone = {"p_single": np.ones(len(cases))}
        found = [
            Association(test).finish(
                np.stack([cases, sums.counts - cases], 1).reshape(-1, 2, 3, 3), alone, alone, 0.0
            )[1]["neglog10_p"]
        ]
    strengths = np.concatenate(found)
    return strengths[strengths >= 0]
