"""What the picture of a region shows, whether it is of genotypes, an LD result or a matrix."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dscan.arrays import Array, Columns, Floats, Ints
from dscan.arrow import distinct, from_numpy, whole
from dscan.figures.bins import AxisBins, tally_points, values_of_tally
from dscan.figures.content.association import read_neglog10_p
from dscan.figures.content.captions import AGGREGATE_NAMES, STATISTIC_NAMES
from dscan.figures.content.scene import OverPairs
from dscan.figures.content.thinning import describe_thinning
from dscan.figures.drawing.region import RegionHeatmap, draw_region
from dscan.figures.drawing.region_tracks import AssociationTrack
from dscan.figures.genome import PairBatch
from dscan.genotypes.calls import bare_contig
from dscan.messages.display import counted, listing
from dscan.messages.errors import InputError
from dscan.options import PlotOptions, Region, as_list
from dscan.results.drawing import PlotRequest
from dscan.tables.genes import read_genes
from dscan.tables.headings import USUAL
from dscan.tables.variant_table import open_headed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TITLE = "Linkage disequilibrium"
MOST_CELLS = 1000
"""Along a side. More would be finer than a page's pixels."""
# The triangle of more variants than this is cut off below nearly all of its strong cells.
_MOST_SHOWN_WHOLE = 60
_STRONG = 0.3


def no_blocks() -> Ints:
    """Return an empty array of haplotype blocks."""
    return np.empty((0, 2), np.int64)


@dataclass(frozen=True, kw_only=True)
class RegionVariants:
    """The variants of a region, in order of position, before any thinning."""

    contigs: Sequence[str]
    """All that they lie on. Only a region of one can be drawn."""
    positions: Ints
    ids: list[str]
    alleles: Array
    """[variant, REF or ALT]"""

    @classmethod
    def from_table(cls, table: Columns, offsets: Ints) -> "RegionVariants":
        """Take the variants at `offsets` of a table with chrom, pos, id, ref and alt."""
        return cls(
            contigs=list(dict.fromkeys(table["chrom"][offsets].tolist())),
            positions=table["pos"][offsets],
            ids=table["id"][offsets].tolist(),
            alleles=np.column_stack([table["ref"][offsets], table["alt"][offsets]]),
        )

    def name(self, offset: int) -> str:
        """Return a variant's ID, or its position if it has none."""
        return f"{self.positions[offset]:,}" if self.ids[offset] == "." else self.ids[offset]


@dataclass(frozen=True, kw_only=True)
class DrawnPairs:
    """Those of a region's variants that are drawn, and the way to their pairs."""

    offsets: Ints
    """Among the region's variants."""
    indexes: Ints
    """By which the batches of `over_pairs` know the same variants. They ascend."""
    over_pairs: OverPairs
    caption: list[str]
    find_blocks: Callable[[], Ints] = no_blocks
    """It returns their haplotype blocks, as [block, offset of its first or last variant]."""


def offsets_in_region(table: Columns, options: PlotOptions) -> Ints:
    """Return the offsets of a table's variants that are in --region and pass --maf."""
    positions = table["pos"]
    is_chosen = np.full(len(positions), not options.region)
    contigs, codes = np.unique(table["chrom"], return_inverse=True)
    for region in map(Region.parse, as_list(options.region)):
        low, high = region.bounds or (0, np.inf)
        is_its_contig = [bare_contig(name) == bare_contig(region.contig) for name in contigs]
        is_on_contig = np.array(is_its_contig, np.bool_)[codes]
        is_chosen |= is_on_contig & (low <= positions) & (positions <= high)
    is_chosen &= np.minimum(table["frequency"], 1 - table["frequency"]) >= (options.maf or 0)
    if is_chosen.sum() < 2:
        raise InputError(
            "Fewer than two of its variants are left to draw. Give another --region, or a lower "
            "--maf."
        )
    return np.flatnonzero(is_chosen)


def plot_region(
    variants: RegionVariants,
    choose_pairs: Callable[[list[int]], DrawnPairs],
    request: PlotRequest,
    title: str = TITLE,
) -> "Figure":
    """Draw the heatmap of a region's pairs, under any tracks of p and of genes.

    `choose_pairs` may thin the variants, but must keep those whose offsets it is given.
    """
    options = request.options
    contig = _only_contig(variants)
    # The side files come first, so that a fault in one is found before the pairs are counted.
    neglog10_p = lead = genes = None
    if options.stats:
        neglog10_p = read_neglog10_p(
            options, contig, variants.positions, variants.ids, variants.alleles
        )
        lead = int(np.nanargmax(neglog10_p))
    if options.genes:
        first, last = variants.positions[[0, -1]].tolist()
        genes = read_genes(Path(options.genes), contig, first, last)

    pairs = choose_pairs([] if lead is None else [lead])
    count = len(pairs.offsets)
    positions = variants.positions[pairs.offsets]
    aggregate = options.aggregate or "max"
    variants_a_cell = -(-count // MOST_CELLS)
    drawn_lead = None if lead is None else int(pairs.offsets.searchsorted(lead))
    cells, r2_with_lead = _fill_cells(pairs, variants_a_cell, aggregate, drawn_lead)
    blocks = _blocks_to_outline(options.blocks or "auto", pairs, contig, positions)
    depth, cut_off_note = _choose_depth(cells, variants_a_cell, count, options.depth)

    statistic = STATISTIC_NAMES[options.statistic or "r2"]
    caption = describe_thinning(count, len(variants.positions))
    if caption and options.stats:
        caption.append("The others are grey in the track of p.")
    caption += [_describe_cells(statistic, aggregate, variants_a_cell, count), *cut_off_note]
    if len(blocks):
        caption.append("Lines enclose haplotype blocks.")
    association = None
    if neglog10_p is not None and lead is not None:
        r2_of_all = np.full(len(neglog10_p), np.nan)
        r2_of_all[pairs.offsets] = r2_with_lead
        association = _association_track(variants, neglog10_p, r2_of_all, lead)
    heatmap = RegionHeatmap(
        title=title,
        caption=caption + pairs.caption,
        contig=contig,
        positions=positions,
        names=[variants.name(offset) for offset in pairs.offsets.tolist()],
        cells=cells,
        variants_a_cell=variants_a_cell,
        are_means=variants_a_cell > 1 and aggregate == "mean",
        depth=depth,
        statistic=statistic,
        blocks=blocks,
        association=association,
        genes=genes,
    )
    return draw_region(heatmap, request.ax)


def _only_contig(variants: RegionVariants) -> str:
    """Return the contig of the variants, or refuse them if they lie on several."""
    if len(variants.contigs) > 1:
        raise InputError(
            "A heatmap is of one chromosome, and these variants lie on "
            f"{listing(variants.contigs, 5)}. Choose one with --region."
        )
    return variants.contigs[0]


def _fill_cells(
    pairs: DrawnPairs, variants_a_cell: int, aggregate: str, lead: int | None
) -> tuple[Floats, Floats]:
    """Go over the pairs. Return the heatmap's cells, and each variant's r2 with the `lead`."""
    indexes = pairs.indexes
    count = len(indexes)
    bins = AxisBins(0, variants_a_cell, -(-count // variants_a_cell))
    # A table from index to offset, with -1 at both ends for all that lie outside the region.
    before_first = indexes[0] - 1
    offset_of_index = np.full(indexes[-1] - before_first + 2, -1)
    offset_of_index[indexes - before_first] = np.arange(count)

    def points(
        batches: Iterable[PairBatch], r2_with_lead: Floats
    ) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Yield the offsets and values of the drawn pairs, and note the r2 of the lead's."""
        for side_a, side_b, value, r2 in batches:
            a = offset_of_index.take(side_a.indexes - before_first, mode="clip")
            b = offset_of_index.take(side_b.indexes - before_first, mode="clip")
            shown = (np.minimum(a, b) >= 0) & ~np.isnan(value)
            if lead is not None and r2 is not None:
                has_lead = shown & ((a == lead) | (b == lead))
                r2_with_lead[a[has_lead] + b[has_lead] - lead] = r2[has_lead]
            yield (a, b, value) if shown.all() else (a[shown], b[shown], value[shown])

    def tally(batches: Iterable[PairBatch]) -> Columns:
        """Count some of the pairs into the cells."""
        r2_with_lead = np.full(count, np.nan)
        in_cells = tally_points(points(batches, r2_with_lead), bins, bins, aggregate)
        return in_cells | {"max_with_lead": r2_with_lead}

    tallied = pairs.over_pairs(tally)
    return values_of_tally(tallied, bins, bins, aggregate).values, tallied["max_with_lead"]


def _association_track(
    variants: RegionVariants, neglog10_p: Floats, r2_with_lead: Floats, lead: int
) -> AssociationTrack:
    """Return the track of the variants that have a p."""
    r2_with_lead[lead] = 1.0
    with_p = np.flatnonzero(neglog10_p >= 0)
    return AssociationTrack(
        positions=variants.positions[with_p],
        neglog10_p=neglog10_p[with_p],
        r2_with_lead=r2_with_lead[with_p],
        lead_offset=int(with_p.searchsorted(lead)),
        lead_name=variants.name(lead),
    )


def _describe_cells(statistic: str, aggregate: str, variants_a_cell: int, count: int) -> str:
    """Say what the colour of a cell stands for."""
    if variants_a_cell == 1:
        shown = f"{statistic} of two"
    else:
        shown = f"{AGGREGATE_NAMES[aggregate]} {statistic} between two runs of {variants_a_cell:,}"
    return f"Each cell is the {shown} of the {counted(count, 'variant')}."


def _choose_depth(
    cells: Floats, variants_a_cell: int, count: int, asked: int | None
) -> tuple[int, list[str]]:
    """Return how many variants apart pairs are cut off, and a sentence on any that are."""
    later, earlier = np.nonzero(cells >= 0)
    apart = (later - earlier) * variants_a_cell
    values = cells[later, earlier]
    whole = min(int(apart.max(initial=0)) + variants_a_cell, count)
    strong_apart = apart[values >= _STRONG]
    depth = whole
    if asked:
        depth = min(asked + 1, whole)
    elif count > _MOST_SHOWN_WHOLE and strong_apart.size:
        past_strong = math.ceil(1.25 * np.quantile(strong_apart, 0.99))
        enough = max(past_strong, count // 20, _MOST_SHOWN_WHOLE // 2)
        if enough < 0.75 * whole:
            depth = enough
    cut_off = values[apart >= depth]
    if not len(cut_off):
        return depth, []
    sentence = f"Pairs {depth:,} or more variants apart are cut off: "
    if strong := np.sum(cut_off >= _STRONG):
        sentence += f"{strong:,} of their {len(cut_off):,} cells reach {_STRONG:g}, and "
    return depth, [f"{sentence}the highest is {cut_off.max():.2f}."]


def _blocks_to_outline(choice: str, pairs: DrawnPairs, contig: str, positions: Ints) -> Ints:
    """Return the blocks that --blocks asks for, as [block, offset of first or last variant]."""
    if choice == "auto":
        return pairs.find_blocks()
    if choice == "none":
        return no_blocks()
    return _read_blocks(choice, contig, positions)


def _read_blocks(source: str, contig: str, positions: Ints) -> Ints:
    """Return the blocks of a .blocks.det that hold two or more of the variants, as offsets."""
    table = open_headed(source, USUAL["start"])
    table.choose(["contig", "start", "end"])
    if len(table.columns) < 3:
        raise table.lacks(
            "blocks", "Give the output of `dscan ld-blocks`, which has CHR, BP1 and BP2."
        )
    ends = {role: table.columns[role] for role in ("start", "end")}
    rows = table.read(lambda piece: {r: from_numpy(piece.positions(i)) for r, i in ends.items()})
    names, codes = distinct(rows["contig"])
    is_on_contig = np.array([bare_contig(name) == bare_contig(contig) for name in names], np.bool_)
    firsts = positions.searchsorted(whole(rows["start"]))
    lasts = positions.searchsorted(whole(rows["end"]), "right") - 1
    return np.column_stack([firsts, lasts])[is_on_contig[codes] & (firsts < lasts)]
