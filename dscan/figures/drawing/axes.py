"""Ticks and titles of axes in genomic coordinates."""

import re

from matplotlib.axis import Axis, YAxis
from matplotlib.ticker import FuncFormatter, MaxNLocator

from dscan.figures.genome import GenomeAxis
from dscan.figures.words import short_label, unit_of_distance

_LETTERS_ALONG_AN_AXIS = 72
# A contig that takes a smaller share of the axis gets neither a name nor borders.
_NARROWEST_MARKED = 1 / 200


def mark_bases(axis: Axis, title: str, span: int) -> None:
    """Give an axis a title, and ticks in the unit that suits a `span` of so many bases."""
    unit_size, unit_name = unit_of_distance(span)
    axis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10], integer=True))
    axis.set_major_formatter(FuncFormatter(lambda bases, _: f"{bases / unit_size:,.12g}"))
    axis.set_label_text(f"{title} ({unit_name})")


def mark_positions(axis: Axis, contig: str, span: int, prefix: str = "") -> None:
    """Give an axis the ticks and the title of positions on one contig."""
    is_chromosome = contig.isdecimal() and len(contig) < 4
    name = f"chromosome {contig}" if is_chromosome else short_label(contig)
    mark_bases(axis, f"{prefix}Position on {name}", span)


def mark_genome(axis: Axis, genome: GenomeAxis, prefix: str = "") -> None:
    """Mark an axis with positions if it has one contig, and with the names of several."""
    if len(genome.extents) == 1:
        (contig,) = genome.extents
        mark_positions(axis, contig, len(genome), prefix)
        return
    middles, names = _contig_names_that_fit(genome)
    if isinstance(axis, YAxis) and any(len(name) > 2 for name in names):
        axis.set_ticks(middles, names, rotation=90, va="center")
    else:
        axis.set_ticks(middles, names)
    axis.set_ticks(contig_borders(genome), minor=True)
    axis.remove_overlapping_locs = False
    axis.set_tick_params(which="major", length=0, pad=5)
    axis.set_tick_params(which="minor", length=4, width=0.6)
    spacing = ", with its variants evenly spaced" if genome.by_index else ""
    axis.set_label_text(f"{prefix}Chromosome{spacing}")


def _contig_names_that_fit(genome: GenomeAxis) -> tuple[list[float], list[str]]:
    """Return the middles and the names of the contigs that can be named without overlapping."""
    middles: list[float] = []
    names: list[str] = []
    taken_up_to = -float("inf")
    for contig in genome.extents:
        start, stop = genome.span(contig)
        # The title says "Chromosome", and without the prefix more of the names fit.
        name = short_label(re.sub(r"^chr(?=\d+$|[XYM]$)", "", contig), 20)
        middle = (start + stop) / 2
        half_width = (len(name) + 0.6) / 2 * len(genome) / _LETTERS_ALONG_AN_AXIS
        if middle - half_width >= taken_up_to and stop - start >= _NARROWEST_MARKED * len(genome):
            middles.append(middle)
            names.append(name)
            taken_up_to = middle + half_width
    return middles, names


def contig_borders(genome: GenomeAxis) -> list[int]:
    """Return the coordinates at which contigs meet, but for those too narrow to tell apart."""
    borders = set()
    for contig in genome.extents:
        start, stop = genome.span(contig)
        if stop - start >= _NARROWEST_MARKED * len(genome):
            borders |= {start, stop}
    return sorted(borders - {genome.start, genome.stop})
