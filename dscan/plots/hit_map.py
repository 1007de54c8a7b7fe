"""Epistasis hits: as arcs along the genome, or genome against genome."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm, Normalize
from matplotlib.figure import Figure

from dscan.arrays import Columns, Floats
from dscan.messages.display import counted
from dscan.plots.axes import length, mark_genome, say_no_hits
from dscan.plots.bins import Bins
from dscan.plots.coverage import untested
from dscan.plots.figure import LOG_P, VERMILION, WIDTH, add_caption, axes_of, styled
from dscan.plots.frame import MOST_BINS, frame_square, title
from dscan.plots.genome import Hits
from dscan.plots.leads import Lead, lines_of, list_below, number
from dscan.plots.scene import Reduce, Scene

# Bins up to which arcs are the default; and of which arcs are drawn, if they are asked for.
_MOST_ARCS, _ARCS_DRAWN = 300, 5000
# In square points: a dot that is easy to find, one of a bin's size, and what all may cover.
_LARGEST, _SMALLEST, _INK = 30.0, 1.0, 10_000.0
_GREYS = LinearSegmentedColormap.from_list("greys", ["0.8", "0"])


def draw_hits(
    scene: Scene, rule: str, leads: Sequence[Lead], kind: str | None, ax: Axes | None
) -> Figure:
    """A pair's value is its -log10(p), which is negative unless it is significant by `rule`.

    For arcs, the scene's two sides are one genome.
    """
    x, y = (Bins.covering(side.start, side.stop, MOST_BINS) for side in (scene.a, scene.b))
    hits, others = (
        replace(scene, reduce=partial(_signed, scene.reduce, sign)).grid(x, y, "max").values
        for sign in (1, -1)
    )
    others[hits >= 0] = np.nan
    bins, info = [_Bins(x, y, values) for values in (hits, others)], scene.info
    is_few = (
        sum(len(own.values) for own in bins) <= _MOST_ARCS
        and scene.is_triangle
        and len(scene.a) > 0
    )
    has_arcs = kind == "arcs" or (kind is None and is_few)
    with styled():
        listed = 0.15 * (-(-len(leads) // 2) if has_arcs else len(leads) * (not scene.is_triangle))
        figure, axes = axes_of(ax, *(WIDTH, 3.2 + listed) if has_arcs else (5.6, 5.4 + listed))
        limit = -math.log10(info["options"]["alpha"] / info["pairs_tested"])
        if has_arcs:
            _arcs(axes, scene, bins, leads, None if info.get("permutations") else limit)
        else:
            frame_square(axes, scene, x, y)
            _dots(axes, scene, bins, leads, limit)
        has_hits, has_others = (bool(len(own.values)) for own in bins)
        subject = "Epistasis hits" if has_hits or not has_others else "Best pairs"
        axes.set_title(
            title(scene, f"{subject} ({info['method']}{', refined' * (info['scan'] == 'refine')})")
        )
        if not has_hits and not has_others:
            say_no_hits(axes)
        mark, size = (
            "arc" if has_arcs else "dot",
            f"{length(scene.a, x.width)} by {length(scene.b, y.width)}",
        )
        sentences = [f"{'None' if scene.selection else 'No pair'} is significant: {rule}."]
        if has_hits:
            sentences = [f"Each coloured {mark} is a bin ({size}) with at least one hit: {rule}."]
        if has_others:
            sentences.append(
                f"Grey {mark}s are bins ({size}) whose pairs are not significant, though the scan "
                f"kept them ({info['threshold']['rule'].partition(' (')[0]})."
            )
        add_caption(
            figure, [*scene.selection, *sentences, *untested(info["options"]), *_of_study(info)], ax
        )
    return figure


def _signed(reduce: Reduce, sign: int, function: Callable[[Iterable[Hits]], Columns]) -> Columns:
    def only(hits: Hits) -> Hits:
        is_own = np.signbit(hits.value) == (sign < 0)
        return hits._replace(value=np.where(is_own, np.abs(hits.value), np.nan))

    return reduce(lambda hits: function(map(only, hits)))


class _Bins:
    """The centres and values of those that hold a pair, with the best last."""

    def __init__(self, x: Bins, y: Bins, values: Floats) -> None:
        up, across = np.nonzero(values >= 0)
        order = np.argsort(values[up, across], kind="stable")
        self.a, self.b = x.edges[across[order]] + x.width / 2, y.edges[up[order]] + y.width / 2
        self.values = values[up[order], across[order]]


def _arcs(
    axes: Axes, scene: Scene, bins: list[_Bins], leads: Sequence[Lead], limit: float | None
) -> None:
    """An arc joins a pair's two places, and is as high as its -log10(p)."""
    turn, genome = np.linspace(0, np.pi, 61), scene.a
    top = 1.15 * max([limit or 1.0, *(own.values[-1] for own in bins if len(own.values))])
    for own, colour, order in zip(bins, (VERMILION, "0.65"), (3, 2), strict=True):
        a, b, values = (column[-_ARCS_DRAWN:, None] for column in (own.a, own.b, own.values))
        lines = np.stack([(a + b) / 2 - (b - a) / 2 * np.cos(turn), values * np.sin(turn)], axis=2)
        share = min(1, (20 / max(len(lines), 1)) ** 0.4)
        axes.add_collection(
            LineCollection(
                [*lines],
                colors=colour,
                linewidths=(order - 1.4) * max(share, 0.3),
                alpha=max(share, 0.25),
                zorder=order,
                rasterized=len(lines) > 1000,
            )
        )
    for count, contig in enumerate(genome.extents):
        start, stop = genome.span(contig)
        axes.broken_barh(
            [(start, stop - start)],
            (-0.05 * top, 0.05 * top),
            color=("0.35", "0.75")[count % 2],
            linewidth=0,
        )
    if limit:
        axes.axhline(limit, color="0.3", linewidth=0.6, linestyle=":")
    margin = 0.01 * len(genome)
    axes.set(
        xlim=(genome.start - margin, genome.stop + margin + 1),
        ylim=(-0.05 * top, top),
        ylabel=LOG_P,
    )
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.spines["left"].set_bounds(0, top)
    mark_genome(axes.xaxis, genome)
    number(axes, np.array([((lead.a + lead.b) / 2, lead.neglog10_p) for lead in leads]))
    list_below(axes, leads, 2)


def _dots(axes: Axes, scene: Scene, bins: list[_Bins], leads: Sequence[Lead], limit: float) -> None:
    def dots(own: _Bins, share: float, **look: Any) -> PathCollection:
        """With a `share` of the ink."""
        size = min(max(_INK * share / len(own.a), _SMALLEST), _LARGEST * share)
        return axes.scatter(own.a, own.b, size, clip_on=False, rasterized=len(own.a) > 5000, **look)

    def add_bar(drawn: PathCollection) -> None:
        place = axes.inset_axes((1.04, 0.15, 0.03, 0.7))
        axes.figure.colorbar(drawn, cax=place, format="%g", label=f"Highest {LOG_P} in bin")

    hits, others = bins
    if len(others.values) and len(hits.values):
        dots(others, 1 / 3, color="0.6", linewidths=0, zorder=2)
    elif len(others.values):
        add_bar(dots(others, 1, c=others.values, cmap=_GREYS, linewidths=0, zorder=2))
    if len(values := hits.values):
        least = min(values[0], limit)
        # A few very low p would leave all others one colour.
        scale = (LogNorm if least > 0 and values[-1] > 10 * least else Normalize)(
            least, max(values[-1], least + 1)
        )
        edge = {"edgecolors": "0.15", "linewidths": 0.3 * (len(values) * _LARGEST <= _INK)}
        add_bar(dots(hits, 1, c=values, zorder=3, cmap="viridis_r", norm=scale, **edge))
    number(axes, np.array([(lead.a, lead.b) for lead in leads]))
    if scene.is_triangle:
        axes.text(
            0.98,
            0.02,
            "\n".join(lines_of(leads)),
            transform=axes.transAxes,
            ha="right",
            va="bottom",
            multialignment="left",
            fontsize=6.5,
            linespacing=1.5,
        )
    else:
        list_below(axes, leads, 1)


def _of_study(info: dict[str, Any]) -> list[str]:
    samples, sentences = info["samples"], []
    if (marginal := info.get("marginal")) and marginal["rule"] == "drop" and marginal["count"]:
        sentences.append(f"Left out: {counted(marginal['count'], 'variant')} significant alone.")
    sizes = [counted(samples[f"{n}s"], n) for n in ("case", "control") if f"{n}s" in samples]
    return [*sentences, (", ".join(sizes) or counted(samples["used"], "sample")) + "."]
