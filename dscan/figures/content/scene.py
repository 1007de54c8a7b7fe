"""The axes of a map of a result's pairs, and the binning of pairs on them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dscan.arrays import Columns, Floats, Ints
from dscan.figures.bins import AxisBins, BinnedValues, tally_points, values_of_tally
from dscan.figures.content.result_rows import HitSurvey
from dscan.figures.content.scan_inputs import ScanInputs
from dscan.figures.drawing.map_frame import MapFrame
from dscan.figures.genome import AxisExtent, GenomeAxis, PairBatch
from dscan.messages.errors import InputError
from dscan.options import LdOptions, Region, ScanOptions
from dscan.results.records import ResultInfo
from dscan.results.rows import Rows
from dscan.study.rules import bases

PairReducer = Callable[[Iterable[PairBatch]], Columns]
"""A function that reduces batches of pairs to a few arrays."""

OverPairs = Callable[[PairReducer], Columns]
"""A function that applies a reducer to all the pairs of a picture.

It may apply it to parts of them. It then joins the parts' arrays: by their highest values if the
array's name begins with `max`, and otherwise by their sum.
"""


@dataclass(frozen=True)
class MapScene:
    """The frame of a result's map, and how far apart its pairs can be."""

    frame: MapFrame
    reach: int | None
    """If the scan had a window: the distance in bases that no hit exceeds."""


class ScannedRegions(NamedTuple):
    """The regions of sides a and b as they were given, and the numbers of their inputs."""

    a: str | list[str] | None
    b: str | list[str] | None
    inputs: tuple[int, int]


def scanned_regions(info: ResultInfo[Any], rows: Rows) -> ScannedRegions:
    """Return the regions of the rows' region pair, or else those of the scan's options."""
    if rows.region_pair is None:
        scan = info.provenance.options_as(ScanOptions)
        region_b = scan.region_b or (None if scan.input_b else scan.region)
        return ScannedRegions(scan.region, region_b, (0, len(info.provenance.further_paths)))
    listed = info.study.region_pairs[rows.region_pair]
    if listed.skipped:
        raise InputError(
            f"Region pair {rows.region_pair} was not scanned, for a region without variants. "
            "Choose another."
        )
    return ScannedRegions(listed.a, listed.b, listed.inputs)


def make_scene(inputs: ScanInputs, rows: Rows, info: ResultInfo[Any]) -> MapScene:
    """Work out the axes of a result's map, from its summary or else from its hits."""
    # An epistasis scan has no window, so it gets the defaults of those options.
    scan = info.provenance.options_as(LdOptions)
    regions = scanned_regions(info, rows)
    paths = [info.provenance.path, *info.provenance.further_paths]
    path_a, path_b = (paths[number] for number in regions.inputs)
    has_sets = bool(scan.set_a or scan.variant_pairs)
    is_one_set = regions.a == regions.b and path_a == path_b and not has_sets
    survey = HitSurvey(rows)

    def axis_of(side: str) -> GenomeAxis:
        """Return the axis of side a or b."""
        if info.study.extents:
            scanned = getattr(info.study.extents, side)
            return GenomeAxis(AxisExtent(at.contig, at.first, at.last) for at in scanned)
        of_hits = survey.axis("ab" if is_one_set else side)
        if rows.region_pair is None and of_hits.extents:
            return of_hits
        return _axis_of_region(getattr(regions, side), of_hits)

    reach = window_bases = None
    if scan.window_kb is not None:
        window_bases = 1000 * scan.window_kb
        reach = math.ceil(bases(min(scan.window_kb, 1e12)))
    if scan.window_variants is not None:
        window_bases = math.inf if window_bases is None else window_bases
        reach = survey.greatest_distance
    a = axis_of("a")
    if is_one_set and len(a.extents) > 1 and reach is None and not scan.min_distance_kb:
        a = _by_index_if_crowded(a, inputs.index_extents())
    frame = MapFrame(
        a=a,
        b=a if is_one_set else axis_of("b"),
        inputs=(path_a, path_b),
        window_bases=window_bases,
        min_bases=1000 * (scan.min_distance_kb or 0),
    )
    return MapScene(frame, reach)


def _axis_of_region(text: str | list[str] | None, of_hits: GenomeAxis) -> GenomeAxis:
    """Return an axis from the start of a region to its end, or `of_hits` if it has no bounds."""
    region = Region.parse(text) if isinstance(text, str) else None
    if not region or not region.bounds:
        return of_hits
    # The hits have the contig's name as in the input, of which the region may lack the `chr`.
    contig = next(iter(of_hits.extents), region.contig)
    return GenomeAxis([AxisExtent(contig, *region.bounds)])


def _by_index_if_crowded(by_position: GenomeAxis, index_extents: list[AxisExtent]) -> GenomeAxis:
    """Return an axis of evenly spaced variants if a contig has many variants in few bases.

    That happens in a panel of genes. Otherwise return the axis of positions.
    """
    by_index = GenomeAxis(index_extents, by_index=True)
    if by_index.extents.keys() != by_position.extents.keys():
        return by_position
    for contig in by_position.extents:
        share_of_variants = np.ptp(by_index.span(contig)) / len(by_index)
        share_of_bases = np.ptp(by_position.span(contig)) / len(by_position)
        if share_of_variants > max(0.01, 5 * share_of_bases):
            return by_index
    return by_position


def bin_pairs(
    over_pairs: OverPairs,
    frame: MapFrame,
    x: AxisBins,
    y: AxisBins,
    aggregate: str,
    by_distance: bool = False,
) -> BinnedValues:
    """Bin the pairs by a and b, or else `by_distance`: by their midpoint and their distance."""

    def tally(batches: Iterable[PairBatch]) -> Columns:
        """Count some of the pairs into the bins."""
        points = _points_on(frame, batches)
        if by_distance:
            points = (((a + b) // 2, np.abs(b - a), value) for a, b, value in points)
        return tally_points(points, x, y, aggregate)

    return values_of_tally(over_pairs(tally), x, y, aggregate)


def _points_on(
    frame: MapFrame, batches: Iterable[PairBatch]
) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Yield the coordinates on a and b, and the values, of each batch's pairs within the frame."""
    share_a_contig = not frame.a.extents.keys().isdisjoint(frame.b.extents)
    may_overlap = share_a_contig and not frame.is_triangle and not frame.has_two_inputs
    for a, b, value, _ in batches:
        # Where regions overlap, the table has a pair once, but the map has two spots for it.
        for across, up in [(a, b), (b, a)] if may_overlap else [(a, b)]:
            x, is_on_a = frame.a.locate(across)
            y, is_on_b = frame.b.locate(up)
            shown = is_on_a & is_on_b & ~np.isnan(value)
            yield (x, y, value) if shown.all() else (x[shown], y[shown], value[shown])
