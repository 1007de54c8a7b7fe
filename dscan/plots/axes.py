"""Ticks and titles in genomic coordinates."""

import re

from matplotlib.axes import Axes
from matplotlib.axis import Axis, YAxis
from matplotlib.ticker import FuncFormatter, MaxNLocator

from dscan.messages.display import counted
from dscan.plots.figure import label
from dscan.plots.genome import Genome

# Along a whole axis, and the share of it below which a contig is too narrow to mark.
_LETTERS = 72
_NARROW = 1 / 200


def _unit(count: float) -> tuple[int, str]:
    return (10**6, "Mb") if count >= 10**6 else (1000, "kb") if count >= 1000 else (1, "bp")


def bases(count: float) -> str:
    size, name = _unit(count)
    return f"{count / size:,.10g} {name}"


def length(genome: Genome, count: int) -> str:
    return counted(count, "variant") if genome.by_index else bases(count)


def mark_bases(axis: Axis, title: str, span: int) -> None:
    size, name = _unit(span)
    axis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10], integer=True))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value / size:,.12g}"))
    axis.set_label_text(f"{title} ({name})")


def mark_positions(axis: Axis, contig: str, span: int, note: str = "") -> None:
    mark_bases(axis, f"{note}Position on {_named(contig)}", span)


def mark_genome(axis: Axis, genome: Genome, note: str = "") -> None:
    """Positions for one contig, and names for several."""
    if len(genome.extents) == 1:
        (contig,) = genome.extents
        mark_positions(axis, contig, len(genome), note)
        return
    places: list[float] = []
    names: list[str] = []
    taken = -float("inf")
    for contig in genome.extents:
        start, stop = genome.span(contig)
        # The title says "Chromosome", and without the prefix more of the names fit.
        name = label(re.sub(r"^chr(?=\d+$|[XYM]$)", "", contig), 20)
        middle = (start + stop) / 2
        room = (len(name) + 0.6) / 2 * len(genome) / _LETTERS
        if middle - room >= taken and stop - start >= _NARROW * len(genome):
            places.append(middle)
            names.append(name)
            taken = middle + room
    if isinstance(axis, YAxis) and any(len(name) > 2 for name in names):
        axis.set_ticks(places, names, rotation=90, va="center")
    else:
        axis.set_ticks(places, names)
    axis.set_ticks(borders(genome), minor=True)
    axis.remove_overlapping_locs = False
    axis.set_tick_params(which="major", length=0, pad=5)
    axis.set_tick_params(which="minor", length=4, width=0.6)
    axis.set_label_text(f"{note}Chromosome" + ", with its variants evenly spaced" * genome.by_index)


def borders(genome: Genome) -> list[int]:
    """Where contigs meet, but for those too narrow to tell apart."""
    spans = [genome.span(contig) for contig in genome.extents]
    wide = [span for span in spans if span[1] - span[0] >= _NARROW * len(genome)]
    return sorted({end for span in wide for end in span} - {genome.start, genome.stop})


def _named(contig: str) -> str:
    return f"chromosome {contig}" if contig.isdecimal() and len(contig) < 4 else label(contig)


def say_no_hits(axes: Axes) -> None:
    axes.text(0.5, 0.6, "No hits", transform=axes.transAxes, ha="center", fontsize=11, color="0.3")
