"""The 3 x 3 table of one pair's genotypes, in cases and in controls, or with a trait's means."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from dscan.plots.figure import (
    BLUE,
    VERMILION,
    add_caption,
    axes_of,
    figure_of,
    label,
    new_figure,
    p_of,
    styled,
    unfinished,
)

_GROUPS = {"case": ("Cases", VERMILION), "control": ("Controls", BLUE)}


def draw_table(
    hit: dict[str, Any], info: dict[str, Any], is_significant: bool, ax: Axes | None = None
) -> Figure:
    """Bars are shares of each group, so that unequal groups compare. Labels are counts."""
    if "means" in hit:
        return _draw_means(hit, info, is_significant, ax)
    counts = np.array([hit[f"counts_{group}"] for group in _GROUPS]).reshape(2, 3, 3)
    totals = counts.sum(axis=(1, 2))
    shares = counts / np.maximum(totals, 1)[:, None, None]
    with styled():
        # The titles of the middle row and column are longer than their cells, and would part them.
        figure = figure_of(ax, 0, 0) if ax else new_figure(5.0, 5.0, layout=None)
        if ax:
            ax.set_axis_off()
            boxes = [(0.12 + 0.25 * b, 0.6 - 0.25 * a, 0.235, 0.235) for a, b in np.ndindex(3, 3)]
            cells = np.reshape(np.array([*map(ax.inset_axes, boxes)]), (3, 3))
        else:
            top = 0.85 if info["complete"] else 0.82
            figure.subplots_adjust(0.11, 0.08, 0.86, top, wspace=0.07, hspace=0.07)
            cells = figure.subplots(3, 3, sharex=True, sharey=True, squeeze=False)
        for (a, b), axes in np.ndenumerate(cells):
            bars = axes.bar([0, 1], shares[:, a, b], 0.7, color=[c for _, c in _GROUPS.values()])
            axes.bar_label(bars, [f"{count:,}" for count in counts[:, a, b]], padding=2)
            axes.set(xticks=[], xlim=(-0.7, 1.7), ylim=(0, 1.25 * shares.max()))
            axes.tick_params(left=False, labelleft=False, right=b == 2, labelright=b == 2)
            axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        for level in range(3):
            cells[level, 0].set_ylabel(_genotype(hit, "a", level))
            cells[0, level].set_xlabel(_genotype(hit, "b", level))
            cells[0, level].xaxis.set_label_position("top")
        cells[0, 1].set_title(_variant(hit, "b"), loc="center", fontsize=9)
        _beside(cells[1, 0], _variant(hit, "a"), 0, -26, size=9)
        _beside(cells[1, 2], "Share of the cases or of the controls", 1, 36, size=8)
        names = [f"{name} ({n:,})" for (name, _), n in zip(_GROUPS.values(), totals, strict=True)]
        (ax or figure).legend(list(bars), names, loc="lower center", ncols=2)
        _entitle(figure, ax, _title(hit, info, is_significant))
    return figure


def _draw_means(
    hit: dict[str, Any], info: dict[str, Any], is_significant: bool, ax: Axes | None = None
) -> Figure:
    """A line for each genotype of a. They are parallel if the variants do not interact."""
    counts, means = (np.array(hit[name], float).reshape(3, 3) for name in ("counts", "means"))
    # Results before format 3 have a mean for a cell of one sample, which is that sample's trait.
    means[counts < 2] = np.nan
    errors = 1.96 * info["phenotype"]["residual_sd"] / np.sqrt(np.maximum(counts, 1))
    with styled():
        figure, axes = axes_of(ax, 5.0, 4.2)
        for a, (colour, marker) in enumerate(((BLUE, "o"), ("#009e73", "s"), (VERMILION, "^"))):
            places = np.arange(3) + 0.2 * (a - 1)
            axes.errorbar(
                places,
                means[a],
                errors[a],
                color=colour,
                marker=marker,
                linewidth=1,
                label=_genotype(hit, "a", a),
            )
            for place, count in zip(places, counts[a], strict=True):
                axes.text(
                    place,
                    0.02,
                    f"{count:,.0f}",
                    transform=axes.get_xaxis_transform(),
                    ha="center",
                    color=colour,
                    fontsize=7,
                    rotation=90 * (counts.max() >= 1e4),
                )
        axes.margins(y=0.2)
        axes.set_xticks(range(3), [_genotype(hit, "b", b) for b in range(3)])
        scores = "normal score" if info["options"].get("transform") == "rank" else "trait"
        axes.set(xlabel=_variant(hit, "b"), ylabel=f"Mean {scores}", xlim=(-0.5, 2.5))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(title=_variant(hit, "a"), loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
        _entitle(figure, ax, _title(hit, info, is_significant), pad=36)
        add_caption(
            figure,
            [
                "Means are less the effects of the scan's covariates, with 95% intervals. The "
                "numbers count the samples, and one sample alone has no mean."
            ],
            ax,
        )
    return figure


def _entitle(figure: Figure, ax: Axes | None, title: str, pad: float = 0) -> None:
    if ax:
        ax.set_title(title, pad=pad)
    else:
        figure.suptitle(title, x=0.01, ha="left", fontsize=10)


def _title(hit: dict[str, Any], info: dict[str, Any], is_significant: bool) -> str:
    test = _refined_test(hit) if info["scan"] == "refine" else _test(info["method"], hit)
    return test + "; not significant" * (not is_significant) + unfinished(info)


def _test(name: str, hit: dict[str, Any]) -> str:
    return f"{name} statistic {hit['statistic']:.2f}, {hit['df']} df, p = {p_of(hit['neglog10_p'])}"


def _refined_test(hit: dict[str, Any]) -> str:
    test = {name: hit[f"lrt_{name}"] for name in ("statistic", "df", "p", "neglog10_p")}
    flag = str(hit["lrt_flag"]).replace("_", " ")
    if np.isnan(test["p"]):
        return f"Refined test: {flag}"
    return _test("Refined", test) + f" ({flag})" * (flag != "ok")


def _beside(axes: Axes, text: str, edge: int, points: int, size: int) -> None:
    axes.annotate(
        text,
        (edge, 0.5),
        (points, 0),
        xycoords="axes fraction",
        textcoords="offset points",
        rotation=90,
        ha="center",
        va="center",
        fontsize=size,
    )


def _variant(hit: dict[str, Any], side: str) -> str:
    name, place = hit[f"id_{side}"], f"{label(hit[f'chrom_{side}'], 20)}:{hit[f'pos_{side}']:,}"
    return place if name == "." else f"{label(name, 24)} ({place})"


def _genotype(hit: dict[str, Any], side: str, level: int) -> str:
    ref, alt = (label(hit[f"{allele}_{side}"], 8) for allele in ("ref", "alt"))
    return "/".join([ref] * (2 - level) + [alt] * level)
