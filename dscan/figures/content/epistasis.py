"""The pictures of an epistasis result, refined or not."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from dscan.analyses.epistasis.choosing import best_hits, hit_of_ids, hit_of_rank
from dscan.analyses.epistasis.result import EpistasisResult, EpistasisSummary, TraitResult
from dscan.analyses.refine.result import RefinedSummary
from dscan.arrays import Floats
from dscan.arrow import to_numpy
from dscan.figures.bins import MOST_BINS, AxisBins, BinnedValues
from dscan.figures.content import captions
from dscan.figures.content.genotype_table import plot_genotype_table
from dscan.figures.content.qq import plot_qq
from dscan.figures.content.refusals import refuse_options_of_scan
from dscan.figures.content.result_rows import read_batches, rows_of_region_pair
from dscan.figures.content.scan_inputs import ScanInputs
from dscan.figures.content.scene import bin_pairs, make_scene
from dscan.figures.drawing.hit_map import FilledBins, HitMap, draw_arcs, draw_dot_map
from dscan.figures.drawing.leads import NamedLead
from dscan.figures.drawing.map_frame import MapFrame
from dscan.figures.genome import GenomeAxis
from dscan.figures.words import short_label
from dscan.fs import folder_at, reading
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.options import EpistasisOptions, FilterOptions
from dscan.results.drawing import PlotRequest
from dscan.results.filtering import Filter
from dscan.results.records import Hit, ResultInfo
from dscan.results.rows import Rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LD_OPTIONS = ("statistic", "aggregate", "stats", "genes", "blocks", "depth", "maf", "samples")
# Up to so many hits, or bins with a hit, are drawn as arcs by default.
_MOST_ARCS = 300
_MOST_LEADS = 8
_CANDIDATE_LEADS = 2000
# Without `refine`, hits are one finding if both their ends are within this share of the axis.
_NEIGHBOURHOOD = 0.01


def plot_epistasis_result(result: TraitResult, request: PlotRequest) -> "Figure":
    """Draw the hits along the genome, a QQ plot, or one hit's genotypes, as the options ask."""
    options = request.options
    # The summary comes first: if the scan ends in between, the picture must not seem whole.
    info = result.info_record()
    with reading(folder_at(result.path)):
        rows = result.rows()
        if options.kind == "qq":
            if rows.filters or options.region:
                raise InputError(
                    "A QQ plot is of all the scan's pairs. Leave out the region or filter."
                )
            if isinstance(info.study, RefinedSummary):
                scan = EpistasisResult(folder_at(info.study.refined_from))
                return plot_qq(scan, request.ax, is_for_refined=True)
            return plot_qq(result, request.ax)
        refuse_options_of_scan(options, _LD_OPTIONS, "ld", info)
        rows = rows_of_region_pair(rows, info, options)
        if options.region:
            in_region = Filter(FilterOptions(region=options.region), {})
            rows = replace(rows, filters=(*rows.filters, in_region))
        if options.pair:
            hit = hit_of_ids(rows, options.pair)
        elif options.rank:
            hit = hit_of_rank(rows, options.rank)
        else:
            return _plot_hits(result, rows, info, request)
        is_significant = bool(result.significance(info).is_met_by(hit))
        return plot_genotype_table(hit, info, is_significant, request.ax)


def _plot_hits(
    result: TraitResult, rows: Rows, info: ResultInfo[EpistasisSummary], request: PlotRequest
) -> "Figure":
    """Draw the hits along the genome: as arcs if they are few, and otherwise as a map of dots."""
    kind = request.options.kind
    frame = make_scene(ScanInputs(result, info), rows, info).frame
    if kind == "arcs" and frame.has_two_inputs:
        raise InputError("Arcs need one genome, and this scan pairs two inputs. Give --kind map.")
    if kind == "arcs" or (kind is None and not frame.has_two_inputs and info.hits <= _MOST_ARCS):
        genome = frame.a if frame.is_triangle else frame.a.joined_with(frame.b)
        frame = replace(frame, a=genome, b=genome)
        kind = "arcs"
    significant, others = _bin_hits(result, rows, info, frame)
    are_few = frame.is_triangle and len(significant) + len(others) <= _MOST_ARCS
    has_arcs = len(frame.a) > 0 and (kind == "arcs" or (kind is None and are_few))

    scan = info.provenance.options_as(EpistasisOptions)
    subject = "Best pairs" if others and not significant else "Epistasis hits"
    refined = ", refined" if isinstance(info.study, RefinedSummary) else ""
    title = captions.with_region_pair(f"{subject} ({info.study.method}{refined})", rows)
    mark = "arc" if has_arcs else "dot"
    bin_size = (
        f"{frame.a.format_length(significant.x.width)} by "
        f"{frame.b.format_length(significant.y.width)}"
    )
    rule = result.significance(info).words
    caption = captions.describe_filters(rows)
    if significant:
        caption.append(f"Each coloured {mark} is a bin ({bin_size}) with at least one hit: {rule}.")
    else:
        caption.append(f"{'None' if caption else 'No pair'} is significant: {rule}.")
    if others:
        kept_by = info.study.threshold.rule.partition(" (")[0]
        caption.append(
            f"Grey {mark}s are bins ({bin_size}) whose pairs are not significant, though the scan "
            f"kept them ({kept_by})."
        )
    hit_map = HitMap(
        title=title + captions.unfinished_note(info),
        caption=[*caption, *captions.describe_untested(scan), *_describe_study(info.study)],
        frame=frame,
        significant=significant,
        others=others,
        leads=_choose_leads(result, rows, info, frame),
        bonferroni_limit=-math.log10(scan.alpha / info.pairs_tested),
        is_limit_shown=not info.study.permutations,
    )
    return (draw_arcs if has_arcs else draw_dot_map)(hit_map, request.ax)


def _bin_hits(
    result: TraitResult, rows: Rows, info: ResultInfo[EpistasisSummary], frame: MapFrame
) -> tuple[FilledBins, FilledBins]:
    """Return the bins with a significant hit, and those with only others, by their best p."""
    rule = result.significance(info)
    column = result.neglog10_p_column
    x = AxisBins.covering(frame.a.start, frame.a.stop, MOST_BINS)
    y = AxisBins.covering(frame.b.start, frame.b.stop, MOST_BINS)

    def bin_those(are_significant: bool) -> BinnedValues:
        """Bin either the hits that are significant, or the others."""

        def values_of(batch: pa.RecordBatch) -> Floats:
            """Return the -log10 p of the hits that are wanted, and NaN for the rest."""
            is_significant = rule.is_met_by({name: to_numpy(batch[name]) for name in rule.columns})
            return np.where(
                is_significant == are_significant, np.abs(to_numpy(batch[column])), np.nan
            )

        batches = read_batches(rows, [*rule.columns, column], values_of)
        return bin_pairs(lambda reducer: reducer(batches), frame, x, y, "max")

    significant = bin_those(are_significant=True)
    others = bin_those(are_significant=False)
    others.values[significant.values >= 0] = np.nan
    return FilledBins(significant), FilledBins(others)


def _choose_leads(
    result: TraitResult, rows: Rows, info: ResultInfo[EpistasisSummary], frame: MapFrame
) -> list[NamedLead]:
    """Choose the pairs to name: the significant leads, or the best hit of each neighbourhood.

    If no pair is significant, it is only the best.
    """
    column = result.neglog10_p_column
    rule = result.significance(info)
    best = best_hits(replace(rows, flag=result.lead_column), _CANDIDATE_LEADS)
    candidates = [hit for hit in best if rule.is_met_by(hit)]
    if not candidates and best and best[0][column] >= 0:
        candidates = best[:1]
    neighbourhood = 0 if result.lead_column else _NEIGHBOURHOOD
    has_several_contigs = len(frame.a.extents.keys() | frame.b.extents.keys()) > 1
    leads: list[NamedLead] = []
    for hit in candidates:
        a = _coordinate(hit, "a", frame.a)
        b = _coordinate(hit, "b", frame.b)
        is_near_a_lead = any(
            abs(a - lead.a) <= neighbourhood * len(frame.a)
            and abs(b - lead.b) <= neighbourhood * len(frame.b)
            for lead in leads
        )
        if not is_near_a_lead:
            name_a, name_b = (_short_name(hit, side, has_several_contigs) for side in "ab")
            leads.append(NamedLead(a, b, name_a, name_b, hit[column]))
        if len(leads) == _MOST_LEADS:
            break
    return leads


def _coordinate(hit: Hit, side: str, genome: GenomeAxis) -> int:
    """Return where the hit's variant a or b lies on an axis."""
    on_contig: int = hit[f"index_{side}" if genome.by_index else f"pos_{side}"]
    return genome.shifts[hit[f"chrom_{side}"]] + on_contig


def _short_name(hit: Hit, side: str, with_contig: bool) -> str:
    """Name the hit's variant a or b briefly: by its ID, or else by its contig and position."""
    id = hit[f"id_{side}"]
    contig = hit[f"chrom_{side}"]
    if id == ".":
        return f"{short_label(contig, 12)}:{hit[f'pos_{side}']}"
    if with_contig:
        return f"{short_label(id, 18)} ({short_label(contig, 6)})"
    return short_label(id, 18)


def _describe_study(study: EpistasisSummary) -> list[str]:
    """Return sentences on any variants that --marginal left out, and on the number of samples."""
    sentences = []
    if study.marginal.rule == "drop" and study.marginal.count:
        sentences.append(f"Left out: {counted(study.marginal.count, 'variant')} significant alone.")
    samples = study.samples
    if study.is_quantitative:
        return [*sentences, f"{counted(samples.used, 'sample')}."]
    cases = counted(samples.cases or 0, "case")
    return [*sentences, f"{cases}, {counted(samples.controls or 0, 'control')}."]
