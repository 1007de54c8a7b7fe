"""Reading a picture as a person would."""

import io
from itertools import combinations
from unittest.mock import patch

import numpy as np
from matplotlib.collections import QuadMesh
from matplotlib.image import imread
from matplotlib.text import Text

GREY, WHITE = (228, 230, 234), (255, 255, 255)


class Looking:
    def __init__(self, figure):
        self.figure, self.axes = figure, figure.axes[0]
        self.pixels = np.rint(255 * imread(io.BytesIO(figure._repr_png_()))[..., :3]).astype(int)
        self.words = " ".join(" ".join(t.get_text() for t in figure.findobj(Text)).split())

    def at(self, x, y):
        """The colour at these coordinates of the axes."""
        across, up = self.axes.transData.transform((x, y))
        return tuple(self.pixels[int(len(self.pixels) - up), int(across)].tolist())

    def colour_of(self, value):
        colour = mesh(self.figure).to_rgba(value)[:3]
        return tuple(round(255 * share) for share in colour)


def mesh(figure):
    (found,) = (item for item in figure.axes[0].collections if isinstance(item, QuadMesh))
    return found


def filled_bins(figure):
    """Each coloured bin's value, by its centre."""
    corners, values = mesh(figure).get_coordinates(), mesh(figure).get_array()
    centres = (corners[:-1, :-1] + corners[1:, 1:]) / 2
    return {
        tuple(centres[y, x].tolist()): float(values[y, x])
        for y, x in zip(*np.nonzero(~np.ma.getmaskarray(values)), strict=True)
    }


def overlapping_texts(figure):
    """The pairs of words whose boxes meet, as they are drawn."""
    boxes, draw = {}, Text.draw

    def noting(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip():
            boxes[text] = Text.get_window_extent(text, renderer).padded(-1)

    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    with patch.object(Text, "draw", noting):
        figure.draw_without_rendering()
    return [(a, b) for a, b in combinations(boxes, 2) if boxes[a].overlaps(boxes[b])]
