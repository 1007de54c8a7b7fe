"""The picture of an LD result: from its genotypes while they are there, and else from its rows."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from dscan.analyses.ld.result import LdResult, LdSummary, far_pair_rule
from dscan.arrays import Columns, Ints
from dscan.arrow import to_numpy
from dscan.figures.bins import MOST_BINS, AxisBins
from dscan.figures.content import captions, thinning
from dscan.figures.content.every_pair import PairsToCount, open_pair_counter
from dscan.figures.content.genotypes import plot_counted_region
from dscan.figures.content.refusals import refuse_options, refuse_options_of_scan
from dscan.figures.content.region import (
    TITLE,
    DrawnPairs,
    RegionVariants,
    offsets_in_region,
    plot_region,
)
from dscan.figures.content.result_rows import read_batches, rows_of_region_pair
from dscan.figures.content.scan_inputs import ScanInputs
from dscan.figures.content.scene import (
    MapScene,
    OverPairs,
    PairReducer,
    bin_pairs,
    make_scene,
    scanned_regions,
)
from dscan.figures.drawing.heatmap import LdMap, draw_ld_map
from dscan.figures.genome import GenomeAxis
from dscan.figures.words import format_distance
from dscan.fs import folder_at, reading
from dscan.messages.errors import InputError
from dscan.options import LdOptions
from dscan.results.drawing import PlotRequest
from dscan.results.records import ResultInfo
from dscan.results.rows import Rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REGION_OPTIONS = ("region", "stats", "genes", "blocks", "depth", "maf")
_FEWEST_BINS = 40
# A window that is a smaller share of the axis would be a thin line if it were drawn to scale.
_WIDEST_BAND = 1 / 3


def plot_ld_result(result: LdResult, request: PlotRequest) -> "Figure":
    """Draw an LD result: a region with a column for each variant, or a map in bins of position."""
    options = request.options
    # The summary comes first: if the scan ends in between, the picture must not seem whole.
    info = result.info_record()
    with reading(folder_at(result.path)):
        rows = result.rows()
        refuse_options_of_scan(options, ("pair", "rank", "kind"), "epistasis", info)
        rows = rows_of_region_pair(rows, info, options)
        refuse_options(options, ["samples"], "a result, which has its scan's")
        with ScanInputs(result, info) as inputs:
            return _LdResultPlot(inputs, rows, info, request).plot()


class _LdResultPlot:
    """One request for a picture of an LD result, and the ways in which it can be met."""

    def __init__(
        self, inputs: ScanInputs, rows: Rows, info: ResultInfo[LdSummary], request: PlotRequest
    ) -> None:
        self._inputs = inputs
        self._info = info
        self._request = request
        self._scan = info.provenance.options_as(LdOptions)
        self._statistic = request.options.statistic or "r2"
        self._aggregate = request.options.aggregate or "max"
        # A mean of only the significant pairs would be too high.
        self._far_pairs = far_pair_rule(info) if self._aggregate == "max" else None
        self._rows = replace(rows, condition=self._far_pairs)
        of_filters = [row_filter.options.min_r2 or 0 for row_filter in rows.filters]
        self._min_r2 = max([info.study.min_r2, *of_filters])

    def plot(self) -> "Figure":
        """Draw a region if one is asked for or the scan is small, and otherwise a map."""
        options = self._request.options
        if any(getattr(options, name) is not None for name in _REGION_OPTIONS):
            if self._info.provenance.further_paths:
                raise InputError(
                    f"{self._info.path} pairs two inputs, and a region is of one. Draw it from its "
                    "store."
                )
            return self._plot_counted_region() if self._can_count() else self._plot_region_of_rows()
        if self._is_one_small_region() and self._can_count():
            return self._plot_counted_region()
        return self._plot_map()

    def _is_one_small_region(self) -> bool:
        """Tell whether the scan is finished, of one chromosome, and needs no thinning."""
        scan = self._scan
        extents = self._info.study.extents
        has_two_sides = scan.region_b or scan.input_b or scan.pairs or scan.across_contigs
        if has_two_sides or self._has_sets or not extents or len(extents.a) != 1:
            return False
        return self._info.complete and self._info.pairs_tested <= thinning.MOST_PAIRS

    @property
    def _has_sets(self) -> bool:
        """Tell whether the scan paired sets or listed pairs of variants, and not regions."""
        return bool(self._scan.set_a or self._scan.variant_pairs)

    def _can_count(self) -> bool:
        """Tell whether the pairs can be counted again. Ask last, since it may take an import."""
        return not self._scan.adjusts and not self._rows.filters and self._inputs.are_available

    def _options_for_every_pair(self) -> LdOptions:
        """Return options with the scan's distances and method, and without threshold or files."""
        scan = self._scan
        return LdOptions(
            min_r2=0,
            window_kb=scan.window_kb,
            window_variants=scan.window_variants,
            min_distance_kb=scan.min_distance_kb,
            method=scan.method,
            missing=scan.missing,
            seed=scan.seed,
        )

    def _pairs_to_count(self, options: LdOptions, rows: Ints) -> PairsToCount:
        """Return the pairs that `options` choose among `rows`, in the scan's samples."""
        path = self._inputs.stores.first.path
        return PairsToCount(path, options, self._inputs.group("all"), rows, self._far_pairs)

    def _describe_far_pairs(self) -> list[str]:
        """Return a sentence on the far pairs, if some of them may be hidden."""
        rule = self._far_pairs
        return [f"{rule.words} That takes p < {rule.significant_p:.3g}."] if rule else []

    def _describe_max_p(self) -> list[str]:
        """Return a sentence on the scan's --max-p, for a picture of the result's own rows."""
        max_p = self._scan.max_p
        return [f"The result holds only the pairs with p ≤ {max_p:g}."] if max_p else []

    def _plot_counted_region(self) -> "Figure":
        """Draw a region with all its pairs, which are counted again from the genotypes."""
        asked = self._request.options
        options = replace(self._options_for_every_pair(), region=asked.region, maf=asked.maf)
        pairs = self._pairs_to_count(options, self._inputs.paired_variants()["row"])
        caption = [*self._describe_far_pairs(), *captions.describe_untested(self._scan)]
        return plot_counted_region(pairs, self._request, caption)

    def _plot_region_of_rows(self) -> "Figure":
        """Draw a region with only the pairs that the result holds."""
        self._check_rows_suffice()
        table = self._inputs.labels("index", "chrom", "pos", "id", "frequency")
        # A result keeps the alleles only of its hits.
        table |= dict.fromkeys(("ref", "alt"), np.full(len(table["id"]), ""))
        chosen = offsets_in_region(table, self._request.options)
        threshold = f", with r² ≥ {self._min_r2:g}" if self._min_r2 else ""
        # The time goes with the result's rows and not with the pairs, so nothing is thinned.
        pairs = DrawnPairs(
            offsets=np.arange(len(chosen)),
            indexes=table["index"][chosen],
            over_pairs=self._over_rows("r2"),
            caption=[
                f"Only the result's pairs are drawn{threshold}.",
                *self._describe_max_p(),
                *self._describe_far_pairs(),
                *captions.describe_filters(self._rows),
                *captions.describe_untested(self._scan),
            ],
        )
        variants = RegionVariants.from_table(table, chosen)
        title = TITLE + captions.unfinished_note(self._info)
        return plot_region(variants, lambda must_keep: pairs, self._request, title)

    def _over_rows(self, *more_columns: str) -> OverPairs:
        """Return the way to go over the result's rows, with the statistic as their value."""
        statistic = self._statistic

        def over_rows(reducer: PairReducer) -> Columns:
            """Give all the rows to the reducer."""
            columns = [statistic, *more_columns]
            return reducer(
                read_batches(self._rows, columns, lambda batch: np.abs(to_numpy(batch[statistic])))
            )

        return over_rows

    @property
    def _needs_weak_pairs(self) -> bool:
        """Tell whether the picture depends on pairs of low r2, as a mean or a D' does."""
        return (self._statistic, self._aggregate) != ("r2", "max")

    @property
    def _rows_have_statistic(self) -> bool:
        """Tell whether the result's rows hold the statistic that is to be drawn."""
        has_column = self._statistic in self._rows.table.schema.names
        return self._statistic == "r2" or (has_column and self._info.study.method != "genotype")

    def _check_rows_suffice(self) -> None:
        """Refuse a picture that the result's rows alone cannot give."""
        info = self._info
        if not self._rows_have_statistic:
            raise InputError(
                f"{info.path} has no D', since its method is {info.study.method}. Draw r2, or scan "
                "again with --method haplotype or --method ml."
            )
        if not self._needs_weak_pairs:
            return
        picture = "A picture of D'" if self._statistic == "dprime" else "A mean"
        if captions.describe_filters(self._rows):
            raise InputError(f"{picture} needs every pair. Draw the result without its filter.")
        if self._min_r2 or self._scan.max_p:
            rule = info.study.threshold and info.study.threshold.rule
            remedy = "--min-r2 0 and without --max-p" if self._scan.max_p else "--min-r2 0"
            raise InputError(
                f"{picture} needs every pair, and {info.path} holds only those with {rule}. The "
                "others cannot be counted again, for its genotypes are gone, or it has sets or "
                f"covariates. Draw from a store, or scan again with {remedy}."
            )

    def _plot_map(self) -> "Figure":
        """Draw the scan in bins of position: from its rows, or if they lack pairs, from all."""
        scene = make_scene(self._inputs, self._rows, self._info)
        lacks_pairs = bool(self._min_r2 or self._scan.max_p) and self._needs_weak_pairs
        needs_counting = lacks_pairs or not self._rows_have_statistic
        pairs = self._pairs_of_map() if needs_counting else None
        if pairs is None:
            self._check_rows_suffice()
            note = self._describe_max_p()
            return self._draw_map(scene, self._over_rows(), self._info, self._min_r2, note)
        with open_pair_counter(pairs, self._statistic, self._request.report) as counter:
            thinned = counter.thinned()
            note = thinning.describe_thinning(len(thinned.rows), len(counter.rows))
            study = self._info.study.replace(method=thinned.method)
            if note:
                study = study.replace(variants=study.variants.replace(used=len(thinned.rows)))
            info = replace(self._info, study=study, complete=True)
            return self._draw_map(scene, thinned.over_pairs, info, 0, note)

    def _pairs_of_map(self) -> PairsToCount | None:
        """Return all the pairs of the map, or None if they cannot be counted again."""
        if self._has_sets or not self._can_count():
            return None
        regions = scanned_regions(self._info, self._rows)
        input_a, input_b = regions.inputs
        if input_a > 0 or input_b > 1:
            # Only --pairs can name such inputs, and --input-b cannot stand in for it.
            return None
        stores = self._inputs.stores
        options = replace(
            self._options_for_every_pair(),
            region=regions.a,
            region_b=self._scan.region_b if self._rows.region_pair is None else regions.b,
            input_b=str(stores.readers[1].path) if input_b else None,
            across_contigs=self._scan.across_contigs,
        )
        rows = self._inputs.paired_variants()["row"]
        return self._pairs_to_count(options, rows[rows < stores.starts[input_b + 1]])

    def _draw_map(
        self,
        scene: MapScene,
        over_pairs: OverPairs,
        info: ResultInfo[LdSummary],
        min_r2: float,
        note: list[str],
    ) -> "Figure":
        """Bin the pairs, none of which is below `min_r2`, and draw them as a heatmap."""
        x, y, is_by_distance, bin_size = _choose_bins(scene, info.study.variants.used)
        shown = (
            f"{captions.AGGREGATE_NAMES[self._aggregate]} "
            f"{captions.STATISTIC_NAMES[self._statistic]}"
        )
        size = f" ({bin_size})" if len(scene.frame.a) else ""
        pairs = f"pairs with r² ≥ {min_r2:g}" if min_r2 else "pairs"
        across = ", and genotype across chromosomes" if info.study.method_across_contigs else ""
        caption = [
            *captions.describe_filters(self._rows),
            *note,
            f"Each bin{size} shows the {shown} of its {pairs}.",
            *self._describe_far_pairs(),
            f"Grey: {', or '.join(self._reasons_for_grey(info, min_r2))}.",
            *captions.describe_untested(self._scan),
            f"Method: {info.study.method}{across}; {info.study.samples.used:,} samples.",
        ]
        ld_map = LdMap(
            title=captions.with_region_pair(TITLE, self._rows) + captions.unfinished_note(info),
            caption=caption,
            frame=scene.frame,
            bins=bin_pairs(over_pairs, scene.frame, x, y, self._aggregate, is_by_distance),
            is_by_distance=is_by_distance,
            reach=scene.reach,
            scale_title=f"{shown[0].upper()}{shown[1:]} in bin",
            are_means=self._aggregate == "mean",
            lowest_shown=min_r2 if self._statistic == "r2" else 0,
        )
        return draw_ld_map(ld_map, self._request.ax)

    def _reasons_for_grey(self, info: ResultInfo[LdSummary], min_r2: float) -> list[str]:
        """List the reasons for which a bin of the map may have no colour."""
        reasons = []
        if min_r2:
            reasons.append(f"r² < {min_r2:g}")
        if self._far_pairs:
            reasons.append("not significant")
        if not info.complete:
            reasons.append("not yet scanned")
        if self._scan.window_variants is not None:
            reasons.append("outside the window")
        if captions.describe_filters(self._rows):
            reasons.append("filtered out")
        if info.study.method_across_contigs and self._statistic == "dprime":
            reasons.append("across chromosomes")
        return [*reasons, "no pair of variants"]


def _choose_bins(scene: MapScene, variants: int) -> tuple[AxisBins, AxisBins, bool, str]:
    """Return a map's bins in x and y, whether y is the distance, and a bin's size in words."""
    frame = scene.frame
    if not frame.is_triangle:
        x = _bins_along(frame.a, variants // 2)
        y = _bins_along(frame.b, variants // 2)
        return x, y, False, f"{format_distance(x.width)} by {format_distance(y.width)}"
    x = _bins_along(frame.a, variants)
    if scene.reach is None or scene.reach >= _WIDEST_BAND * len(frame.a):
        width = frame.a.format_length(x.width)
        return x, x, False, f"{width} by {width}"
    variants_in_window = variants * scene.reach // len(frame.a)
    y = AxisBins.covering(0, scene.reach, min(max(variants_in_window // 2, 10), MOST_BINS // 4))
    size = f"{format_distance(x.width)} of position by {format_distance(y.width)} of distance"
    return x, y, True, size


def _bins_along(genome: GenomeAxis, variants: int) -> AxisBins:
    """Return bins so wide that most hold a variant, since finer ones would leave only specks."""
    most = min(max(variants // 2, _FEWEST_BINS), MOST_BINS)
    return AxisBins.covering(genome.start, genome.stop, most)
