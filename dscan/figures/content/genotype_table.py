"""The picture of one hit's table of genotypes."""

import math
from typing import TYPE_CHECKING

import numpy as np

from dscan.analyses.epistasis.result import EpistasisSummary
from dscan.analyses.refine.result import RefinedSummary
from dscan.figures.content.captions import unfinished_note
from dscan.figures.drawing.genotype_table import (
    GenotypeLabels,
    TraitMeans,
    draw_case_control_table,
    draw_trait_means,
)
from dscan.figures.words import format_p, short_label
from dscan.options import EpistasisOptions
from dscan.results.records import Hit, ResultInfo

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_CAPTION_OF_MEANS = (
    "Means are less the effects of the scan's covariates, with 95% intervals. The numbers count "
    "the samples, and one sample alone has no mean."
)


def plot_genotype_table(
    hit: Hit, info: ResultInfo[EpistasisSummary], is_significant: bool, ax: "Axes | None"
) -> "Figure":
    """Draw the cases and controls, or the trait's means, for each of a hit's nine genotypes."""
    if isinstance(info.study, RefinedSummary):
        title = _describe_refined_test(hit)
    else:
        title = _describe_test(info.study.method, hit["statistic"], hit["df"], hit["neglog10_p"])
    if not is_significant:
        title += "; not significant"
    title += unfinished_note(info)
    a = _labels_of(hit, "a")
    b = _labels_of(hit, "b")
    if info.study.is_quantitative:
        return draw_trait_means(title, [_CAPTION_OF_MEANS], a, b, _trait_means(hit, info), ax)
    counts = np.array([hit["counts_case"], hit["counts_control"]]).reshape(2, 3, 3)
    return draw_case_control_table(title, a, b, counts, ax)


def _trait_means(hit: Hit, info: ResultInfo[EpistasisSummary]) -> TraitMeans:
    """Return the trait's mean in each cell of a hit's table, with its 95% interval."""
    counts = np.array(hit["counts"], float).reshape(3, 3)
    means = np.array(hit["means"], float).reshape(3, 3)
    # Results before format 3 have a mean for a cell of one sample, which is that sample's trait.
    means[counts < 2] = np.nan
    residual_sd = info.study.phenotype.residual_sd or 0.0
    is_transformed = info.provenance.options_as(EpistasisOptions).transform == "rank"
    return TraitMeans(
        trait="normal score" if is_transformed else "trait",
        counts=counts,
        means=means,
        half_intervals=1.96 * residual_sd / np.sqrt(np.maximum(counts, 1)),
    )


def _describe_test(name: str, statistic: float, df: int, neglog10_p: float) -> str:
    """Give a test's statistic, degrees of freedom and p."""
    return f"{name} statistic {statistic:.2f}, {df} df, p = {format_p(neglog10_p)}"


def _describe_refined_test(hit: Hit) -> str:
    """Give the outcome of a refined hit's likelihood-ratio test, with its flag unless `ok`."""
    flag = str(hit["lrt_flag"]).replace("_", " ")
    if math.isnan(hit["lrt_p"]):
        return f"Refined test: {flag}"
    text = _describe_test("Refined", hit["lrt_statistic"], hit["lrt_df"], hit["lrt_neglog10_p"])
    return text if flag == "ok" else f"{text} ({flag})"


def _labels_of(hit: Hit, side: str) -> GenotypeLabels:
    """Return the name and the three genotypes of the hit's variant a or b."""
    id = hit[f"id_{side}"]
    position = f"{short_label(hit[f'chrom_{side}'], 20)}:{hit[f'pos_{side}']:,}"
    ref = short_label(hit[f"ref_{side}"], 8)
    alt = short_label(hit[f"alt_{side}"], 8)
    return GenotypeLabels(
        variant=position if id == "." else f"{short_label(id, 24)} ({position})",
        genotypes=[f"{ref}/{ref}", f"{ref}/{alt}", f"{alt}/{alt}"],
    )
