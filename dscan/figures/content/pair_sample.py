"""Drawing some of an epistasis scan's pairs at random and testing them, for its QQ plot."""

import math
from dataclasses import replace

import numpy as np

from dscan.analyses.epistasis.association import TableAssociation, chosen_test
from dscan.analyses.epistasis.counterpart import linear_test_for
from dscan.analyses.epistasis.result import EpistasisSummary
from dscan.analyses.null_model.model import NullModel
from dscan.arrays import Columns, Flags, Floats, Ints
from dscan.figures.content.scan_inputs import SIDE_A, SIDE_B, ScanInputs
from dscan.messages.errors import InputError
from dscan.options import EpistasisOptions, ScanOptions
from dscan.options.epistasis import REGRESSIONS
from dscan.results.private import MODEL
from dscan.results.records import ResultInfo
from dscan.stats.least_squares import LeastSquares, PairCalls
from dscan.stats.regression import Regression
from dscan.study import Chooser, Loci, Status, Stores
from dscan.study.rules import bases, make_rules

_PAIRS = 40_000
_PAIRS_WITH_SLOW_FITS = 5000
# The pairs are drawn among a sample of each side's variants, whose calls must fit in so many bytes.
_FEWEST_VARIANTS = 50
_MOST_VARIANTS = 3000
_CALL_BYTES = 64 << 20
_BITS_A_CALL = 3

_NEEDS = "A QQ plot needs a sample of all pairs"


def sample_neglog10_p(
    inputs: ScanInputs, info: ResultInfo[EpistasisSummary], without_marginal: bool
) -> Floats:
    """Test pairs that are drawn at random from the scan's, and return their -log10 p."""
    scan = info.provenance.options_as(EpistasisOptions)
    if scan.pairs or scan.variant_pairs:
        raise InputError(
            f"{_NEEDS}, and {info.path} was of a list. Scan with --max-p 1, which keeps every pair."
        )
    try:
        stores = inputs.stores
        saved = inputs.sample_data
    except InputError as error:
        raise InputError(
            f"{_NEEDS}, unless the scan had --max-p 1, and it has lost its genotypes or its "
            f"samples. {error}"
        ) from error
    is_quantitative = info.study.is_quantitative
    model = NullModel.from_arrays(saved, is_quantitative) if MODEL in saved else None
    variants = inputs.paired_variants("rank", "record", "sides")
    random = np.random.default_rng(0)
    side_a, side_b = _sample_variants(variants, stores.n_samples, without_marginal, random)
    if not len(side_a) or not len(side_b):
        return np.empty(0)
    wanted = _PAIRS_WITH_SLOW_FITS if model and (model.whitener or not is_quantitative) else _PAIRS
    count = min(wanted, len(side_a) * len(side_b))
    a = random.integers(len(side_a), size=count)
    b = random.integers(len(side_b), size=count)
    rows = variants["row"]
    calls = PairCalls(stores.planes(rows[side_a]), stores.planes(rows[side_b]), a, b)
    calls = calls.only(are_tested(stores, scan, variants, side_a[a], side_b[b]))
    test = info.study.method
    regression = model.regression() if model and test in REGRESSIONS else None
    if regression:
        neglog10_p = _test_by_regression(calls, regression, test)
    else:
        options = EpistasisOptions(test=test, pseudocount=scan.pseudocount)
        neglog10_p = _test_by_tables(calls, inputs.group("case"), inputs.group("control"), options)
    has_counterpart = model and (model.bounds_logistic_p or not regression)
    if model and has_counterpart and (linear := model.linear()):
        of_counterpart = _test_by_regression(calls, linear, linear_test_for(test))
        neglog10_p = np.minimum(neglog10_p, np.nan_to_num(of_counterpart))
    return neglog10_p[neglog10_p >= 0]


def _sample_variants(
    variants: Columns, samples: int, without_marginal: bool, random: np.random.Generator
) -> list[Ints]:
    """Return the offsets of a random sample of the variants of side a, and of those of side b."""
    is_usable = variants["status"] <= (Status.USED if without_marginal else Status.MARGINAL)
    that_fit = _CALL_BYTES * 8 // _BITS_A_CALL // samples
    most = max(_FEWEST_VARIANTS, min(_MOST_VARIANTS, that_fit))
    return [
        random.permutation(np.flatnonzero(is_usable & (variants["sides"] & side > 0)))[:most]
        for side in (SIDE_A, SIDE_B)
    ]


def are_tested(
    stores: Stores, scan: EpistasisOptions, variants: Columns, a: Ints, b: Ints
) -> Flags:
    """Flag the pairs of offsets in `variants` that the scan's rules of distance do not skip."""
    # A rule has a pair only with its earlier variant first.
    offsets, ends = np.unique([np.minimum(a, b), np.maximum(a, b)], return_inverse=True)
    earlier, later = ends.reshape(2, -1)
    rows = variants["row"][offsets]
    records = variants.get("record", variants["row"])[offsets]
    loci = Loci.of(stores, rows, variants["rank"][offsets], records)
    first_store, last_store = (
        stores.span(int(stores.store_number_of(row))) for row in rows[[0, -1]]
    )
    study = Chooser(stores.first, {}, ScanOptions()).study()
    rules = make_rules(
        replace(study, stores=stores, sides=[(first_store, last_store)]),
        scan,
        # Between two inputs, no variants can be counted.
        ld_width=scan.ld_width if first_store == last_store else 0,
        ld_bases=None if scan.ld_width_kb is None else math.floor(bases(scan.ld_width_kb)),
    )
    is_tested = np.zeros(len(a), np.bool_)
    for rule in rules:
        start, skip_start, skip_stop, stop = rule.spans(loci, loci)[earlier].T
        is_skipped = (skip_start <= later) & (later < skip_stop)
        is_tested |= (start <= later) & (later < stop) & ~is_skipped
    return is_tested


def _test_by_regression(calls: PairCalls, model: Regression, test: str) -> Floats:
    """Return the -log10 p of each pair in the scan's regression."""
    pieces = [np.empty(0)]
    for piece in calls.pieces(model.squares.at_once):
        _, figures = model.fit(test, piece)
        pieces.append(figures.get("neglog10_p", np.empty(0)))
    return np.concatenate(pieces)


def _test_by_tables(
    calls: PairCalls, is_case: Flags, is_control: Flags, options: EpistasisOptions
) -> Floats:
    """Return the -log10 p of each pair in a test of its tables of cases and of controls."""
    is_used = is_case | is_control
    ones = np.ones((1, int(is_used.sum())))
    # The sum of case status in each of a pair's cells is the number of its cases.
    sums = LeastSquares(is_used, ones, is_case[is_used].astype(float), ones[0]).sums(calls)
    cases = np.rint(sums.cells[:, -1].T).astype(np.int64)
    tables = np.stack([cases, sums.counts - cases], 1).reshape(-1, 2, 3, 3)
    return TableAssociation(chosen_test(options)).test_tables(tables)["neglog10_p"]
