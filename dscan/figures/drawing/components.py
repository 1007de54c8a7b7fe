"""The samples on their first principal components, and the eigenvalues."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dscan.arrays import Floats
from dscan.figures.drawing import style


def draw_components(
    vectors: Sequence[Floats], eigenvalues: Floats, variants: int, ax: Axes | None
) -> Figure:
    """Draw the samples on PC1 and PC2 and, unless `ax` is given, the eigenvalues beside them."""
    with style.styled():
        if ax:
            _draw_samples(ax, vectors, variants)
            return style.figure_of(ax)
        figure = style.new_figure(style.WIDTH, 3.8)
        left, right = figure.subplots(1, 2, width_ratios=(3, 2))
        _draw_samples(left, vectors, variants)
        _draw_eigenvalues(right, eigenvalues)
    return figure


def _draw_samples(axes: Axes, vectors: Sequence[Floats], variants: int) -> None:
    """Draw a dot for each sample: PC1 against PC2, or against its number if there is no PC2."""
    samples = len(vectors[0])
    has_pc2 = len(vectors) > 1
    axes.scatter(
        vectors[0],
        vectors[1] if has_pc2 else np.arange(samples),
        s=min(max(8000 / samples, 0.5), 16),
        c=style.BLUE,
        alpha=0.6,
        linewidths=0,
        rasterized=samples > style.MOST_VECTOR_MARKS,
    )
    axes.set(
        xlabel="PC1",
        ylabel="PC2" if has_pc2 else "Sample",
        title=f"{samples:,} samples, on {variants:,} variants",
    )
    style.hide_top_and_right_spines(axes)


def _draw_eigenvalues(axes: Axes, eigenvalues: Floats) -> None:
    """Draw a bar for the eigenvalue of each component."""
    axes.bar(1 + np.arange(len(eigenvalues)), eigenvalues, color=style.BLUE)
    axes.set(xlabel="Component", ylabel="Eigenvalue")
    axes.xaxis.set_major_locator(MaxNLocator(10, integer=True))
    style.hide_top_and_right_spines(axes)
