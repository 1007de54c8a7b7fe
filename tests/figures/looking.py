"""Reading a picture as a person would."""

import io
from itertools import combinations
from unittest.mock import patch

import numpy as np
from matplotlib.collections import QuadMesh
from matplotlib.image import imread
from matplotlib.text import Text

GREY = (228, 230, 234)
WHITE = (255, 255, 255)


class Looking:
    """A rendered figure: its first axes, its pixels, and all its text as one string."""

    def __init__(self, figure):
        self.figure = figure
        self.axes = figure.axes[0]
        self.pixels = np.rint(255 * imread(io.BytesIO(figure._repr_png_()))[..., :3]).astype(int)
        self.words = " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())

    def at(self, x, y):
        """Return the colour of the pixel at these coordinates of the axes."""
        across, up = self.axes.transData.transform((x, y))
        return tuple(self.pixels[int(len(self.pixels) - up), int(across)].tolist())

    def colour_of(self, value):
        """Return the colour that the heatmap's scale gives a value."""
        colour = mesh_of(self.figure).to_rgba(value)[:3]
        return tuple(round(255 * share) for share in colour)


def mesh_of(figure):
    """Return the mesh of bins of a heatmap."""
    (mesh,) = (item for item in figure.axes[0].collections if isinstance(item, QuadMesh))
    return mesh


def filled_bins(figure):
    """Return the value of each coloured bin of a heatmap, by its centre."""
    corners = mesh_of(figure).get_coordinates()
    values = mesh_of(figure).get_array()
    centres = (corners[:-1, :-1] + corners[1:, 1:]) / 2
    return {
        tuple(centres[y, x].tolist()): float(values[y, x])
        for y, x in zip(*np.nonzero(~np.ma.getmaskarray(values)), strict=True)
    }


def cells_of(figure):
    """Return the cells of a region's heatmap, with NaN for those that are empty."""
    return figure.axes[0].images[0].get_array().filled(np.nan)


def overlapping_texts(figure):
    """Return the pairs of texts whose boxes meet when the figure is drawn."""
    boxes = {}
    draw = Text.draw

    def draw_and_note_box(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip():
            boxes[text] = Text.get_window_extent(text, renderer).padded(-1)

    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    with patch.object(Text, "draw", draw_and_note_box):
        figure.draw_without_rendering()
    return [(a, b) for a, b in combinations(boxes, 2) if boxes[a].overlaps(boxes[b])]
