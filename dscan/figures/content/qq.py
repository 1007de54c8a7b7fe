"""The QQ plot of an epistasis scan: its rows give the tail, and a sample of its pairs the rest."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from dscan.analyses.epistasis.result import EpistasisSummary, TraitResult
from dscan.arrays import Floats, Ints
from dscan.arrow import to_numpy
from dscan.figures.content.captions import unfinished_note
from dscan.figures.content.pair_sample import sample_neglog10_p
from dscan.figures.content.scan_inputs import ScanInputs
from dscan.figures.drawing.qq import QqPlot, draw_qq
from dscan.messages.display import counted
from dscan.options import EpistasisOptions
from dscan.results.records import ResultInfo
from dscan.results.rows import Rows
from dscan.stats.association import genomic_inflation

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The rows' -log10 p are counted in bins so wide.
_BIN_WIDTH = 0.002


def plot_qq(result: TraitResult, ax: "Axes | None", is_for_refined: bool = False) -> "Figure":
    """Draw the p-values of a scan's pairs against those that chance would give."""
    info: ResultInfo[EpistasisSummary] = result.info_record()
    marginal = info.study.marginal
    # Pairs with a variant that is significant alone are left out, unless the scan kept them all.
    marginal_p = 0.0 if marginal.rule == "keep" else marginal.p
    values, counts = _histogram_of_rows(result.rows(), marginal_p)
    rows = int(counts.sum())
    max_p = info.provenance.options_as(EpistasisOptions).max_p
    if info.complete and (max_p == 1 or info.hits == info.pairs_tested):
        pairs = max(1, rows)
        sample = np.empty(0)
        median = values[counts.cumsum().searchsorted(rows / 2) :][:1]
        # It is repeated since a median of few p-values gives no estimate.
        inflation = _inflation(median.repeat(min(pairs, 1000)))
    else:
        share_left = 1 - marginal.count / info.study.variants.used if marginal_p else 1
        pairs = max(1, round(info.pairs_tested * share_left**2), rows)
        with ScanInputs(result, info) as inputs:
            sample = np.sort(sample_neglog10_p(inputs, info, bool(marginal_p)))[::-1]
        inflation = _inflation(sample)
    tail_points = np.array([-np.log10((counts.cumsum() - 0.5) / pairs), values])
    caption = _caption(pairs, bool(marginal_p and marginal.count), len(sample), inflation)
    caption += _describe_pair_inflation(info.study)
    subject = info.study.method
    if is_for_refined:
        subject = f"the scan's {subject}, before refining"
        caption.append("These are not the refined p-values, which only the scan's hits have.")
    plot = QqPlot(
        title=f"QQ plot ({subject}){unfinished_note(info)}",
        caption=caption,
        sampled_points=_points_of_sample(sample, below=tail_points[0].min(initial=np.inf)),
        tail_points=tail_points,
        pairs=pairs,
        inflation=inflation,
    )
    return draw_qq(plot, ax)


def _histogram_of_rows(rows: Rows, marginal_p: float) -> tuple[Floats, Ints]:
    """Return the rows' rounded -log10 p, from the highest, and how many rows have each.

    Rows with a variant whose p alone is below `marginal_p` are left out.
    """
    rows_in_bin = Counter[int]()
    for batch in rows.read(["neglog10_p", "p_single_a", "p_single_b"]):
        neglog10_p, p_single_a, p_single_b = (to_numpy(column) for column in batch.columns[:3])
        is_marginal = np.fmin(p_single_a, p_single_b) < marginal_p
        bins, counts = np.unique(np.rint(neglog10_p[~is_marginal] / _BIN_WIDTH), return_counts=True)
        rows_in_bin.update(dict(zip(bins.tolist(), counts.tolist(), strict=True)))
    highest_first = sorted(rows_in_bin, reverse=True)
    counts = np.array([rows_in_bin[number] for number in highest_first], np.int64)
    return _BIN_WIDTH * np.array(highest_first, float), counts


def _inflation(neglog10_p: Floats) -> float | None:
    """Return the genomic inflation factor of p-values, taken as chi-squares with 1 df."""
    from scipy.special import ndtri

    return genomic_inflation(ndtri(10.0**-neglog10_p / 2) ** 2)


def _points_of_sample(sample: Floats, below: float) -> Floats:
    """Return [expected or observed, point] for a sample of -log10 p that is sorted downwards.

    Only points whose expected value is `below` the tail are kept, since the rows show that exactly.
    """
    expected = -np.log10((np.arange(len(sample)) + 0.5) / max(len(sample), 1))
    points = np.array([expected, sample])[:, expected < below]
    # Most of the points would lie on each other.
    _, distinct = np.unique(points[0].round(3), return_index=True)
    return points[:, distinct]


def _caption(pairs: int, lacks_marginal: bool, sampled: int, inflation: float | None) -> list[str]:
    """Return the sentences that say which pairs the plot is of, and what its λ means."""
    without = " without a variant that is significant alone" if lacks_marginal else ""
    sentences = [f"Of {counted(pairs, 'pair')}{without}."]
    if sampled:
        sentences.append(f"The sample has {sampled:,}.")
    sentences.append("λ is the median p as a chi-square with 1 df, over that of chance.")
    if inflation is not None and inflation < 0.9:
        sentences.append("Rare genotypes leave a pair's table sparse, which lowers it.")
    return sentences


def _describe_pair_inflation(study: EpistasisSummary) -> list[str]:
    """Return a sentence on the pair inflation, and on what the p-values allow for."""
    found = study.null_model
    if not found or found.pair_inflation is None:
        return []
    sentence = f"The pair inflation of the plain test is {found.pair_inflation:.2f}"
    if found.kinship or found.components:
        remedy = "a mixed model" if found.kinship else "principal components"
        return [f"{sentence}, and these p-values allow for it by {remedy}."]
    return [f"{sentence}."]
