"""A region's heatmap and tracks, from genotypes, from an LD result or from a matrix."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dscan.analyses.blocks import BlockSearch
from dscan.analyses.pictures.association import strengths_of
from dscan.analyses.pictures.every_pair import Planned, with_every_pair
from dscan.arrays import Array, Columns, Flags, Ints, pack
from dscan.fs import Folder
from dscan.genotypes.calls import bare_contig
from dscan.kernels import GenotypePacking
from dscan.messages.display import counted, listing
from dscan.messages.errors import InputError
from dscan.options import BlockOptions, LdOptions, PlotOptions, Region, as_list, flag_of
from dscan.plots import region as drawing
from dscan.plots.bins import Bins, finished, tally
from dscan.plots.genome import Hits, Loci
from dscan.plots.heatmap import AGGREGATES, NAMES, top_of_scale
from dscan.plots.locus import Association
from dscan.plots.scene import Reduce
from dscan.study import Loci as StoreLoci
from dscan.tables.genes import read_genes
from dscan.tables.variant_table import VariantRows

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_CELLS = 1000
"""Along a side. More would be finer than a page's pixels."""
# A triangle of more variants ends below nearly all of its cells that are strong.
_SHOWN_WHOLE, _STRONG = 60, 0.3


@dataclass(frozen=True, kw_only=True)
class Variants:
    """Those of a heatmap, in order, and a way to their pairs."""

    contigs: Sequence[str]
    positions: Ints
    names: list[str]
    alleles: Array
    """[variant, REF or ALT]"""
    indexes: Ints
    """By which `reduce` knows them. They ascend."""
    reduce: Reduce
    caption: list[str]
    find_blocks: Callable[[], Ints] = lambda: np.empty((0, 2), np.int64)
    title: str = "Linkage disequilibrium"


def refuse(options: PlotOptions, names: Iterable[str], source: str) -> None:
    for name in names:
        if getattr(options, name) is not None:
            raise InputError(f"{flag_of(name)} does not apply to {source}. Leave it out.")


def of_genotypes(path: Folder, options: PlotOptions, ax: "Axes | None") -> "Figure":
    refuse(options, ("kind", "pair", "rank", "region_pair"), "a picture of genotypes")
    scan = LdOptions(region=options.region, samples=options.samples, maf=options.maf, min_r2=0)
    return of_scan(path, scan, options, ax)


def of_scan(
    path: Folder,
    scan: LdOptions,
    options: PlotOptions,
    ax: "Axes | None",
    caption: Sequence[str] = (),
    **among: Any,
) -> "Figure":
    """`among` are the last arguments of `with_every_pair`."""

    def use(job: Planned) -> "Figure":
        stores, rows, samples = job.study.stores, job.rows, job.study.samples

        def find_blocks() -> Ints:
            common = np.flatnonzero(job.maf >= (usual := BlockOptions()).maf)
            if len(common) < 2:
                return np.empty((0, 2), np.int64)
            loci = StoreLoci.of(stores, rows[common], common, rows[common])
            search = BlockSearch(stores, loci, GenotypePacking((pack(samples),)), usual.window_kb)
            blocks: Ints = common[search.blocks(job.run)]
            return blocks

        names = stores.rows("variant_id", rows).tolist()
        contigs = [stores.contigs[code] for code in np.unique(stores.contig[rows]).tolist()]
        words = [*caption, f"Method: {job.method}; {samples.sum():,} samples."]
        return draw(
            Variants(
                contigs=contigs,
                positions=stores.position[rows],
                names=names,
                alleles=stores.rows("variant_allele", rows),
                indexes=rows,
                reduce=job.reduce,
                caption=words,
                find_blocks=find_blocks,
            ),
            options,
            ax,
        )

    figure: Figure = with_every_pair(use, path, scan, options.statistic or "r2", **among)
    return figure


def plot_matrix(matrix: Any, options: PlotOptions, ax: "Axes | None") -> "Figure":
    return of_matrix(matrix.variants, matrix.r, matrix.samples, options, ax)


def of_matrix(
    table: Columns, r: Array, samples: int | None, options: PlotOptions, ax: "Axes | None"
) -> "Figure":
    """`table` has the `chrom`, `pos`, `id`, `ref`, `alt` and `frequency` of its variants."""
    refuse(options, ("kind", "pair", "rank", "region_pair", "samples"), "a matrix")
    if options.statistic == "dprime":
        raise InputError("A matrix holds r, and no D'. Draw that from the genotypes.")
    order = np.flatnonzero(chosen(table, options))
    order = order[table["pos"][order].argsort(kind="stable")]

    def hits() -> Iterable[Hits]:
        for first in range(0, len(order), step := max(1, (1 << 18) // len(order))):
            r2 = np.square(r[order[first : first + step]][:, order], dtype=np.float64)
            a, b = np.nonzero(np.triu(np.ones(r2.shape, np.bool_), first + 1))
            yield Hits(Loci((), a, a, a + first), Loci((), b, b, b), r2[a, b], r2[a, b])

    caption = ["r is of allele counts" + (f"; {samples:,} samples." if samples else ".")]
    return draw(
        labelled(
            table,
            order,
            indexes=np.arange(len(order)),
            reduce=lambda function: function(hits()),
            caption=caption,
        ),
        options,
        ax,
    )


def chosen(table: Columns, options: PlotOptions) -> Flags:
    """The variants of the picture's regions and --maf."""
    flags = np.full(len(table["pos"]), not options.region)
    contigs, places = np.unique(table["chrom"], return_inverse=True)
    for region in map(Region.parse, as_list(options.region)):
        low, high = region.bounds or (0, np.inf)
        is_own = np.array(
            [bare_contig(name) == bare_contig(region.contig) for name in contigs], np.bool_
        )
        flags |= is_own[places] & (low <= table["pos"]) & (table["pos"] <= high)
    flags &= np.minimum(table["frequency"], 1 - table["frequency"]) >= (options.maf or 0)
    if flags.sum() < 2:
        raise InputError(
            "Fewer than two of its variants are left to draw. Give another --region, or a lower "
            "--maf."
        )
    return flags


def labelled(table: Columns, places: Ints, **fields: Any) -> Variants:
    contigs = [*dict.fromkeys(table["chrom"][places].tolist())]
    return Variants(
        contigs=contigs,
        positions=table["pos"][places],
        names=table["id"][places].tolist(),
        alleles=np.column_stack([table["ref"][places], table["alt"][places]]),
        **fields,
    )


def draw(variants: Variants, options: PlotOptions, ax: "Axes | None") -> "Figure":
    if len(variants.contigs) > 1:
        raise InputError(
            "A heatmap is of one chromosome, and these variants lie on "
            f"{listing(variants.contigs, 5)}. Choose one with --region."
        )
    (contig,), positions, indexes = variants.contigs, variants.positions, variants.indexes
    names = [
        f"{at:,}" if name == "." else name
        for name, at in zip(variants.names, positions.tolist(), strict=True)
    ]
    strengths = None
    if options.stats:
        known = positions, variants.names, variants.alleles
        strengths = strengths_of(options, contig, *known)
    genes = (
        read_genes(Path(options.genes), contig, int(positions[0]), int(positions[-1]))
        if options.genes
        else None
    )
    lead, aggregate = (
        -1 if strengths is None else int(np.nanargmax(strengths)),
        options.aggregate or "max",
    )
    pooled = -(-len(indexes) // MOST_CELLS)
    bins = Bins(0, pooled, -(-len(indexes) // pooled))

    def binned(hits: Iterable[Hits]) -> Columns:
        with_lead, places = np.full(len(indexes), np.nan), np.full(indexes[-1] - indexes[0] + 3, -1)
        places[indexes - indexes[0] + 1] = np.arange(len(indexes))

        def points() -> Iterable[tuple[Ints, Ints, Array]]:
            for one, other, value, r2 in hits:
                a, b = (
                    places.take(side.row - (indexes[0] - 1), mode="clip") for side in (one, other)
                )
                shown = (np.minimum(a, b) >= 0) & (value == value)
                if lead >= 0 and (own := shown & ((a == lead) | (b == lead))).any():
                    with_lead[(a + b - lead)[own]] = np.nan if r2 is None else r2[own]
                yield (a, b, value) if shown.all() else (a[shown], b[shown], value[shown])

        return tally(points(), bins, bins, aggregate) | {"max_with_lead": with_lead}

    tallied, association = variants.reduce(binned), None
    statistic, blocks = (
        NAMES[options.statistic or "r2"],
        _blocks(variants, options.blocks or "auto"),
    )
    cell = (
        f"the {statistic} of two of the"
        if pooled == 1
        else f"the {AGGREGATES[aggregate]} {statistic} between two runs of {pooled:,} of the"
    )
    cells = finished(tallied, bins, bins, aggregate).values
    depth, unseen = _depth(cells, pooled, len(indexes), options.depth)
    caption = [
        f"Each cell is {cell} {counted(len(indexes), 'variant')}.",
        *unseen,
        *["Lines enclose haplotype blocks."] * bool(len(blocks)),
    ]
    if strengths is not None:
        tallied["max_with_lead"][lead], has = 1.0, np.flatnonzero(strengths >= 0)
        association = Association(
            positions[has],
            strengths[has],
            tallied["max_with_lead"][has],
            int(has.searchsorted(lead)),
            names[lead],
        )
    region = drawing.Region(
        title=variants.title,
        contig=contig,
        positions=positions,
        names=names,
        cells=cells,
        depth=depth,
        pooled=pooled,
        statistic=statistic,
        top_of_scale=top_of_scale(cells, pooled > 1 and aggregate == "mean"),
        blocks=blocks,
        association=association,
        genes=genes,
        caption=caption + variants.caption,
    )
    return drawing.draw_region(region, ax)


def _depth(cells: Array, pooled: int, count: int, asked: int | None) -> tuple[int, list[str]]:
    """How many variants apart the pairs are drawn, and a sentence on any beyond."""
    later, earlier = np.nonzero(cells >= 0)
    apart, values = (later - earlier) * pooled, cells[later, earlier]
    depth = whole = min(int(apart.max(initial=0)) + pooled, count)
    if asked:
        depth = min(asked + 1, whole)
    elif count > _SHOWN_WHOLE and (strong := apart[values >= _STRONG]).size:
        depth = max(math.ceil(1.25 * np.quantile(strong, 0.99)), count // 20, _SHOWN_WHOLE // 2)
        depth = depth if depth < 0.75 * whole else whole
    if not len(beyond := values[apart >= depth]):
        return depth, []
    many = np.sum(beyond >= _STRONG)
    some = f"{many:,} of their {len(beyond):,} cells reach {_STRONG:g}, and " * bool(many)
    return depth, [
        f"Pairs {depth:,} or more variants apart are cut off: {some}the highest is "
        f"{beyond.max():.2f}."
    ]


def _blocks(variants: Variants, how: str) -> Ints:
    if how in ("auto", "none"):
        return variants.find_blocks() if how == "auto" else np.empty((0, 2), np.int64)
    table = VariantRows(Path(how), ["bp1", "start"])
    contig, start, end = (
        table.column(own) for own in (["chr(om)?"], ["bp1", "start"], ["bp2", "end"])
    )
    if contig is None or start is None or end is None:
        raise table.lacks(
            "blocks", "Give the output of `dscan ld-blocks`, which has CHR, BP1 and BP2."
        )
    found = [np.empty((0, 2), np.int64)]
    for piece in table.pieces():
        is_own = [
            bare_contig(name) == bare_contig(variants.contigs[0])
            for name in piece.contigs(contig).tolist()
        ]
        found.append(
            np.column_stack(
                [
                    variants.positions.searchsorted(piece.positions(start)),
                    variants.positions.searchsorted(piece.positions(end), "right") - 1,
                ]
            )[is_own]
        )
    blocks = np.concatenate(found)
    return blocks[blocks[:, 0] < blocks[:, 1]]
