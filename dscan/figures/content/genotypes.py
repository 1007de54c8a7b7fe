"""The picture of a region from genotypes, all of whose pairs are counted for it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from dscan.figures.content.every_pair import PairsToCount, open_pair_counter
from dscan.figures.content.refusals import refuse_options
from dscan.figures.content.region import DrawnPairs, RegionVariants, plot_region
from dscan.fs import Folder
from dscan.options import LdOptions
from dscan.results.drawing import PlotRequest

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_genotypes(path: Folder, request: PlotRequest) -> "Figure":
    """Draw the LD of a region of a store or a genotype file."""
    options = request.options
    refuse_options(options, ("kind", "pair", "rank", "region_pair"), "a picture of genotypes")
    scan = LdOptions(region=options.region, samples=options.samples, maf=options.maf, min_r2=0)
    return plot_counted_region(PairsToCount(path, scan), request)


def plot_counted_region(
    pairs: PairsToCount, request: PlotRequest, caption: Sequence[str] = ()
) -> "Figure":
    """Count the pairs of a region and draw their LD, with these sentences in the caption."""
    with open_pair_counter(pairs, request.options.statistic or "r2", request.report) as counter:
        stores = counter.study.stores
        rows = counter.rows
        samples = counter.study.samples.sum()

        def choose_pairs(must_keep: list[int]) -> DrawnPairs:
            """Thin the variants if need be, and give the way to count their pairs."""
            thinned = counter.thinned(must_keep)
            return DrawnPairs(
                offsets=rows.searchsorted(thinned.rows),
                indexes=thinned.rows,
                over_pairs=thinned.over_pairs,
                caption=[*caption, f"Method: {thinned.method}; {samples:,} samples."],
                find_blocks=thinned.find_blocks,
            )

        variants = RegionVariants(
            contigs=[stores.contigs[code] for code in np.unique(stores.contig[rows]).tolist()],
            positions=stores.position[rows],
            ids=stores.rows("variant_id", rows).tolist(),
            alleles=stores.rows("variant_allele", rows),
        )
        return plot_region(variants, choose_pairs, request)
