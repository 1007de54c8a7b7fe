"""Choosing among tiles ahead of time: a partition, or a sample."""

import heapq
from itertools import pairwise

import numpy as np

from dscan.tiles.grid import Rectangle

# LD, and so the hits, fall off quickly with the distance between a tile's two blocks.
_DISTANCES = (0, 1, 2, 5, 17, 2**62)


def partition(tiles: Rectangle, most: int) -> list[Rectangle]:
    """Cut `tiles` into at most `most` similar rectangles that share few blocks, in tile order."""
    # The largest rectangle is at the top of the heap, and is halved unless it is a single tile.
    heap = [(-len(tiles), tiles.first_number, tiles)]
    while len(heap) < most and heap[0][0] < -1:
        for half in heapq.heappop(heap)[2].halves():
            heapq.heappush(heap, (-len(half), half.first_number, half))
    return [part for _, _, part in sorted(heap, key=lambda entry: entry[1])]


def strata(tiles: Rectangle) -> list[Rectangle]:
    """Group the tiles by the distance between their two blocks, nearest first."""
    groups = (tiles.at_distance(least, stop) for least, stop in pairwise(_DISTANCES))
    return [group for group in groups if group]


def sample(tiles: Rectangle, count: int, rng: "np.random.Generator") -> Rectangle:
    """Draw one tile from each of `count` equal stretches, or all tiles if there are no more."""
    count = min(count, len(tiles))
    edges = np.array([len(tiles) * stretch // count for stretch in range(count + 1)])
    return tiles.at_offsets(rng.integers(edges[:-1], edges[1:]))
