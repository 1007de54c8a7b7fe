"""The tracks of association and of genes above a region's heatmap."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm
from matplotlib.ticker import MaxNLocator

from dscan.arrays import Floats, Ints
from dscan.figures.drawing.heatmap import LD_COLOURS
from dscan.figures.drawing.style import BLUE, MOST_VECTOR_MARKS
from dscan.figures.words import LOG_P, short_label
from dscan.tables.genes import Gene

INCHES_A_LETTER = 0.062
# Genes that fit in none of these rows share one more, without their names.
_MOST_NAMED_ROWS = 5


class AssociationTrack(NamedTuple):
    """The variants that have a p. The lead is the one with the lowest."""

    positions: Ints
    neglog10_p: Floats
    r2_with_lead: Floats
    """NaN if it is not known."""
    lead_offset: int
    lead_name: str


class LabelledGene(NamedTuple):
    """A gene in a row of the track, with the span of positions that it and its label take."""

    gene: Gene
    label: str
    label_middle: float
    low: float
    high: float


def draw_association(axes: Axes, track: AssociationTrack) -> None:
    """Draw each variant's -log10 p at its position, coloured by its r2 with the lead."""
    count = len(track.positions)
    weakest_first = np.argsort(np.nan_to_num(track.r2_with_lead, nan=-1), kind="stable")
    dots = axes.scatter(
        track.positions[weakest_first],
        track.neglog10_p[weakest_first],
        s=min(max(4000 / count, 4), 26),
        c=track.r2_with_lead[weakest_first],
        cmap=LD_COLOURS.with_extremes(bad="0.75"),
        norm=BoundaryNorm(np.linspace(0, 1, 6), LD_COLOURS.N),
        plotnonfinite=True,
        edgecolors="0.3",
        linewidths=0.25,
        clip_on=False,
        rasterized=count > MOST_VECTOR_MARKS,
    )
    _mark_lead(axes, track)
    top = max(float(track.neglog10_p.max()), 1.0)
    axes.set(ylim=(-0.08 * top, 1.2 * top), ylabel=LOG_P)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.spines["left"].set(visible=True, bounds=(0, 1.2 * top))
    scale_axes = axes.inset_axes((1.015, 0.05, 0.02, 0.62))
    axes.figure.colorbar(dots, cax=scale_axes, ticks=[0, 0.4, 0.8])
    scale_axes.set_title("r² with\nthe lead", fontsize=7, pad=3)


def _mark_lead(axes: Axes, track: AssociationTrack) -> None:
    """Draw the lead as a diamond, with its name above it and within the axes."""
    x = track.positions[track.lead_offset]
    y = track.neglog10_p[track.lead_offset]
    axes.scatter(x, y, 40, BLUE, marker="D", edgecolors="white", linewidths=0.5, clip_on=False)
    left, right = axes.get_xlim()
    if x < 0.9 * left + 0.1 * right:
        alignment = "left"
    elif x > 0.1 * left + 0.9 * right:
        alignment = "right"
    else:
        alignment = "center"
    name = short_label(track.lead_name, 24)
    axes.annotate(name, (x, y), (0, 6), textcoords="offset points", ha=alignment)


def arrange_genes(
    genes: Sequence[Gene], span: tuple[int, int], width_inches: float
) -> list[list[LabelledGene]]:
    """Put genes in rows where neither they nor their names meet. A name without room is dropped."""
    rows: list[list[LabelledGene]] = []
    bases_a_letter = (span[1] - span[0]) * INCHES_A_LETTER / width_inches
    # Those with exons come first, and among them the longest.
    for gene in sorted(genes, key=lambda gene: (not gene.exons, gene.start - gene.end)):
        name = short_label(gene.name, 20)
        label = {"+": f"{name}→", "-": f"←{name}"}.get(gene.strand, name)
        labelled = _label_gene(gene, label, span, bases_a_letter)
        row = _first_row_with_room(rows, labelled)
        if row >= _MOST_NAMED_ROWS:
            labelled = _label_gene(gene, "", span, bases_a_letter)
            row = min(_first_row_with_room(rows, labelled), _MOST_NAMED_ROWS)
        if row == len(rows):
            rows.append([])
        rows[row].append(labelled)
    return rows


def _label_gene(
    gene: Gene, label: str, span: tuple[int, int], bases_a_letter: float
) -> LabelledGene:
    """Centre a label over the part of a gene that is within `span`, and find the room they take."""
    start = max(gene.start, span[0])
    end = min(gene.end, span[1])
    half_label = len(label) * bases_a_letter / 2
    middle = min(max((start + end) / 2, span[0] + half_label), span[1] - half_label)
    low = min(start, middle - half_label) - bases_a_letter / 2
    high = max(end, middle + half_label) + bases_a_letter / 2
    return LabelledGene(gene, label, middle, low, high)


def _first_row_with_room(rows: list[list[LabelledGene]], new: LabelledGene) -> int:
    """Return the number of the first row in which `new` meets no gene, or that of a new row."""
    for number, row in enumerate(rows):
        if all(other.high < new.low or new.high < other.low for other in row):
            return number
    return len(rows)


def draw_genes(axes: Axes, rows: list[list[LabelledGene]], span: tuple[int, int]) -> None:
    """Draw rows of genes, each as a line with a box for each exon, under its name."""
    for number, row in enumerate(rows):
        genes = [labelled.gene for labelled in row]
        starts = [gene.start for gene in genes]
        ends = [gene.end for gene in genes]
        axes.hlines([number] * len(genes), starts, ends, BLUE, linewidth=0.8)
        exons = [exon for gene in genes for exon in gene.exons or [(gene.start, gene.end)]]
        axes.broken_barh(
            [(start, end - start + 1) for start, end in exons],
            (number - 0.14, 0.28),
            color=BLUE,
            linewidth=0.3,
        )
        for labelled in row:
            axes.text(
                labelled.label_middle,
                number - 0.2,
                labelled.label,
                ha="center",
                va="bottom",
                fontsize=6.5,
                style="italic",
            )
    if not rows:
        axes.text(0.5, 0.5, "No gene", transform=axes.transAxes, ha="center", color="0.4")
    axes.set(xlim=span, ylim=(max(len(rows), 1) - 0.6, -0.75))
