"""The picture of a region from a matrix of correlations."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from dscan.analyses.matrix.result import SquareMatrix
from dscan.arrays import Array, Ints
from dscan.figures.content.refusals import refuse_options
from dscan.figures.content.region import DrawnPairs, RegionVariants, offsets_in_region, plot_region
from dscan.figures.content.thinning import offsets_to_keep
from dscan.figures.genome import BatchSide, PairBatch
from dscan.messages.errors import InputError
from dscan.messages.progress import Progress, Reporter
from dscan.results.drawing import PlotRequest

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_VALUES_AT_ONCE = 1 << 18


def plot_matrix(matrix: SquareMatrix, request: PlotRequest) -> "Figure":
    """Draw the r2 of those of a matrix's variants that are in --region and pass --maf."""
    options = request.options
    refuse_options(options, ("kind", "pair", "rank", "region_pair", "samples"), "a matrix")
    if options.statistic == "dprime":
        raise InputError("A matrix holds r, and no D'. Draw that from the genotypes.")
    chosen = offsets_in_region(matrix.variants, options)
    # The matrix may be in the order of --stats.
    chosen = chosen[matrix.variants["pos"][chosen].argsort(kind="stable")]
    samples = f"; {matrix.samples:,} samples" if matrix.samples else ""

    def choose_pairs(must_keep: list[int]) -> DrawnPairs:
        """Thin the chosen variants if need be, and give the way to their pairs in the matrix."""
        kept = offsets_to_keep(len(chosen), _pairs_among(len(chosen)), must_keep)
        return DrawnPairs(
            offsets=kept,
            indexes=np.arange(len(kept)),
            over_pairs=lambda reducer: reducer(_read_r2(matrix.r, chosen[kept], request.report)),
            caption=[f"r is of allele counts{samples}."],
        )

    return plot_region(RegionVariants.from_table(matrix.variants, chosen), choose_pairs, request)


def _pairs_among(variants: int) -> int:
    """Return how many pairs so many variants make."""
    return variants * (variants - 1) // 2


def _read_r2(r: Array, chosen: Ints, report: Reporter) -> Iterator[PairBatch]:
    """Yield r2 for each pair of the `chosen` rows of r, indexed by their offsets in `chosen`."""
    total = _pairs_among(len(chosen))
    done = 0
    step = max(1, _VALUES_AT_ONCE // len(chosen))
    for first in range(0, len(chosen), step):
        report(Progress(stage="plot", done=done, total=total))
        # Only these values are read, since the matrix may be a memory map of many more.
        band = r[np.ix_(chosen[first : first + step], chosen[first:])]
        a, b = np.triu_indices(len(band), 1, band.shape[1])
        r2 = np.square(band[a, b], dtype=np.float64)
        done += len(r2)
        yield PairBatch(_side_by_index(a + first), _side_by_index(b + first), r2, r2)


def _side_by_index(indexes: Ints) -> BatchSide:
    """Return a side of a batch that has only indexes, which is all that a region's cells need."""
    return BatchSide((), indexes, indexes, indexes)
