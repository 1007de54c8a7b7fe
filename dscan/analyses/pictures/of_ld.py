"""The picture of an LD result: from its genotypes while they are there, and else from its rows."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dscan.analyses.pictures import region
from dscan.analyses.pictures.every_pair import with_every_pair
from dscan.analyses.pictures.scanned import Scanned
from dscan.analyses.pictures.scenes import hits_of, make_scene, rows_to_draw, selection
from dscan.fs import folder_at, reading
from dscan.messages.errors import InputError
from dscan.options import LdOptions, PlotOptions
from dscan.plots.coverage import untested
from dscan.plots.figure import unfinished
from dscan.plots.heatmap import draw_heatmap
from dscan.results.arrow import to_numpy
from dscan.results.result import Result
from dscan.results.rows import Rows
from dscan.results.summary import Info

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# A scan of one chromosome with no more pairs than this is drawn by its variants, unasked.
_MOST_PAIRS = 50_000_000
_OF_PAIRS = ("window_kb", "window_variants", "min_distance_kb", "method", "missing", "seed")
_OF_A_REGION = ("region", "stats", "genes", "blocks", "depth", "maf")
_OF_TWO_SIDES = ("region_b", "input_b", "pairs", "set_a", "variant_pairs", "across_contigs")


def draw_result(result: Result, options: PlotOptions, ax: "Axes | None") -> "Figure":
    info = result.info()
    with reading(folder_at(result.path)):
        return draw_ld(result, result.rows(), info, options, ax)


def draw_ld(
    result: Result, rows: Rows, info: Info, options: PlotOptions, ax: "Axes | None"
) -> "Figure":
    rows = rows_to_draw(rows, info, options, dict.fromkeys(("pair", "rank", "kind"), "epistasis"))
    region.refuse(options, ["samples"], "a result, which has its scan's")
    with Scanned(result, info) as scanned:
        return _draw(scanned, rows, info, options, ax)


def _can_count(scanned: Scanned, rows: Rows, info: Info) -> bool:
    """Tell whether the pairs can be counted again. Ask last, since it may take an import."""
    is_adjusted = info["options"].get("covar") or info["options"].get("pcs")
    return not is_adjusted and not rows.filters and scanned.has_inputs


def _draw(
    scanned: Scanned, rows: Rows, info: Info, options: PlotOptions, ax: "Axes | None"
) -> "Figure":
    scan = info["options"]
    least = max([info["threshold"]["r2"], *(one.options.min_r2 or 0 for one in rows.filters)])
    info = info | {"threshold": {"r2": least}}
    is_one_set = not any(map(scan.get, _OF_TWO_SIDES))
    is_asked = any(getattr(options, name) is not None for name in _OF_A_REGION)
    is_small = (
        info["pairs_tested"] <= _MOST_PAIRS and len((info.get("extents") or {}).get("a", ())) == 1
    )
    if is_asked and len(info["input"]["further_paths"]):
        raise InputError(
            f"{info['path']} pairs two inputs, and a region is of one. Draw it from its store."
        )
    is_by_variants = is_one_set and is_small and info["complete"]
    if not (is_asked or (is_by_variants and _can_count(scanned, rows, info))):
        return _by_position(scanned, rows, info, options, ax)
    if _can_count(scanned, rows, info):
        own = {name: scan[name] for name in _OF_PAIRS}
        again = LdOptions(**own, region=options.region, maf=options.maf, min_r2=0)
        among = {"samples": scanned.group("all"), "rows": scanned.variants()["row"]}
        return region.of_scan(scanned.stores.first.path, again, options, ax, untested(own), **among)
    statistic = _checked(rows, info, options)
    table = scanned.labels("index", "chrom", "pos", "id", "frequency")
    # A result keeps the alleles only of its hits.
    table |= dict.fromkeys(("ref", "alt"), np.full(len(table["id"]), ""))
    places = np.flatnonzero(region.chosen(table, options))

    def reduce(function: Any) -> Any:
        return function(
            hits_of(rows, [statistic, "r2"], lambda batch: np.abs(to_numpy(batch[statistic])))
        )

    caption = [
        f"Only the result's pairs are drawn{f', with r² ≥ {least:g}' * bool(least)}.",
        *selection(rows),
        *untested(scan),
    ]
    title = "Linkage disequilibrium" + unfinished(info)
    return region.draw(
        region.labelled(
            table,
            places,
            indexes=table["index"][places],
            reduce=reduce,
            caption=caption,
            title=title,
        ),
        options,
        ax,
    )


def _by_position(
    scanned: Scanned,
    rows: Rows,
    info: Info,
    options: PlotOptions,
    ax: "Axes | None",
) -> "Figure":
    statistic, aggregate, scan = (
        options.statistic or "r2",
        options.aggregate or "max",
        info["options"],
    )
    scene = make_scene(
        scanned, rows, info, [statistic], lambda batch: np.abs(to_numpy(batch[statistic]))
    )
    needs_more = info["threshold"]["r2"] and (statistic, aggregate) != ("r2", "max")
    if (
        (not needs_more and _has(rows, info, statistic))
        or scan.get("set_a")
        or scan.get("variant_pairs")
        or not _can_count(scanned, rows, info)
    ):
        _checked(rows, info, options)
        return draw_heatmap(scene, statistic, aggregate, ax)
    readers, own = (
        scanned.stores.readers,
        {name: scan.get(name) for name in (*_OF_PAIRS, "region", "region_b")},
    )
    places, samples, variants = (
        [0, len(readers) - 1],
        scanned.group("all"),
        scanned.variants()["row"],
    )
    if rows.region_pair is not None:
        sides = info["region_pairs"][rows.region_pair]
        own, places = (
            own | {"region": sides["a"], "region_b": sides["b"]},
            [sides.get(f"input_{side}", 0) for side in "ab"],
        )
    if places[0] or places[1] > 1:
        _checked(rows, info, options)
        return draw_heatmap(scene, statistic, aggregate, ax)
    again = LdOptions(
        **own,
        input_b=str(readers[1].path) if places[1] else None,
        across_contigs=bool(scan.get("across_contigs")),
        min_r2=0,
    )

    def use(job: Any) -> "Figure":
        every = replace(
            scene,
            info=info | {"method": job.method, "complete": True},
            reduce=job.reduce,
            has_every_pair=True,
        )
        return draw_heatmap(every, statistic, aggregate, ax)

    figure: Figure = with_every_pair(
        use,
        readers[0].path,
        again,
        statistic,
        samples,
        variants[variants < scanned.stores.starts[1 + places[1]]],
    )
    return figure


def _has(rows: Rows, info: Info, statistic: str) -> bool:
    return statistic == "r2" or (
        statistic in rows.table.schema.names and info["method"] != "genotype"
    )


def _checked(rows: Rows, info: Info, options: PlotOptions) -> str:
    """The statistic, if the rows alone can show it."""
    statistic, aggregate = options.statistic or "r2", options.aggregate or "max"
    if not _has(rows, info, statistic):
        raise InputError(
            f"{info['path']} has no D', since its method is {info['method']}. Draw r2, or scan "
            "again with --method haplotype or --method ml."
        )
    figure = "A picture of D'" if statistic == "dprime" else "A mean"
    if selection(rows) and (statistic, aggregate) != ("r2", "max"):
        raise InputError(f"{figure} needs every pair. Draw the result without its filter.")
    if (least := info["threshold"]["r2"]) and (statistic, aggregate) != ("r2", "max"):
        raise InputError(
            f"{figure} needs every pair, and {info['path']} holds only those with r2 >= {least:g}. "
            "The others cannot be counted again, for its genotypes are gone, or it has sets "
            "or covariates. Draw from a store, or scan again with --min-r2 0."
        )
    return statistic
