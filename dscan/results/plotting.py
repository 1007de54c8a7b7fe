"""Choosing and saving the picture of a result. It is imported only to draw one."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from dscan.display import counted
from dscan.errors import InputError
from dscan.options.declare import flag_of
from dscan.options.output import PlotOptions
from dscan.outputs import whole_file, writing
from dscan.plots.figure import save
from dscan.plots.heatmap import draw_heatmap
from dscan.plots.hit_map import draw_hit_map
from dscan.plots.table import draw_table
from dscan.results.choosing import hit_of_ids, hit_of_rank
from dscan.results.rows import Rows
from dscan.results.scenes import make_scene
from dscan.results.targets import check_picture

_ONLY_FOR = {"statistic": "ld", "aggregate": "ld", "pair": "epistasis", "rank": "epistasis"}


def plot(rows: Rows, info: dict[str, Any], options: PlotOptions, path: Path | None) -> Figure:
    if path is None:
        return _draw(rows, info, options)
    check_picture(path, options.overwrite)
    figure = _draw(rows, info, options)
    save_picture(figure, path)
    return figure


def save_picture(figure: Figure, path: Path) -> None:
    with writing(path), whole_file(path) as draft:
        save(figure, draft, path.suffix[1:].lower())


def _draw(rows: Rows, info: dict[str, Any], options: PlotOptions) -> Figure:
    is_refined = info["scan"] == "refine"
    kind = "epistasis" if is_refined else info["scan"]
    for name, scan in _ONLY_FOR.items():
        if getattr(options, name) is not None and kind != scan:
            raise InputError(
                f"{flag_of(name)} is for results of `dscan {scan}`, and {info['path']} is one of "
                f"`dscan {info['scan']}`. Leave it out."
            )
    rows = replace(rows, region_pair=_region_pair(info, options))
    if options.pair:
        return draw_table(hit_of_ids(rows, options.pair), info)
    if options.rank:
        return draw_table(hit_of_rank(rows, options.rank, info["scan"]), info)
    if kind == "epistasis":
        return draw_hit_map(make_scene(rows, info, "lrt_" * is_refined + "neglog10_p"))
    statistic = options.statistic or "r2"
    if statistic not in rows.schema.names:
        raise InputError(
            f"{info['path']} has no D', since its method is {info['method']}. Draw r2, or scan "
            "again with --method haplotype or --method ml."
        )
    return draw_heatmap(make_scene(rows, info, statistic), statistic, options.aggregate or "max")


def _region_pair(info: dict[str, Any], options: PlotOptions) -> int | None:
    count, asked = len(info.get("region_pairs", ())), options.region_pair
    # One hit's table is the same in every region pair that holds it.
    if asked is None and (not count or options.pair or options.rank):
        return None
    if not count:
        raise InputError(f"{info['path']} was scanned without --pairs. Leave out --region-pair.")
    if count > 1 if asked is None else asked >= count:
        raise InputError(
            f"{info['path']} has {counted(count, 'region pair')}. Choose one with --region-pair, "
            f"from 0 to {count - 1}."
        )
    return asked or 0
