"""Made-up states of the LD tools' folds, of the sizes that human genotypes would give.

A variant is in LD with about 20 of its 128 nearest, and one in ten with a few in each further tile.
Haplotype blocks have 16 variants. In a biobank nearly every other pair is clearly recombinant.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from dscan.analyses.blocks import EvidenceFold, TileEvidence
from dscan.analyses.clumping import NO_TURN, ClumpingFold
from dscan.analyses.link_bits import Words, join_links
from dscan.analyses.prune.pruning import PruningFold
from dscan.arrays import Columns, Ints, pack
from dscan.engine import Fold, PairSpec
from dscan.tiles import Rectangle

_HAPLOTYPE_BLOCK = 16
_UNINFORMATIVE_SHARE = 0.01
# The bits of native/evidence.h.
_RECOMBINANT = 1
_STRONG = 30


def state_maker(spec: PairSpec, fold: Fold[Any]) -> Callable[[Rectangle], Any]:
    """Return the function that makes up what `fold` would send for some tiles."""
    makers = {PruningFold: _pruning_links, ClumpingFold: _clumping_links, EvidenceFold: _evidence}
    return partial(makers.get(type(fold), _score_sums), spec)


@cache
def _link_words(size: int, is_near: bool) -> tuple[Ints, Ints, Words]:
    """Return the variants, first partners and bits of one tile's links, as offsets in it."""
    rng = np.random.default_rng(0)
    if is_near:
        distance = np.subtract.outer(np.arange(size), np.arange(size))
        chance = np.where((distance > 0) & (distance <= 128), 20 / 128, 0)
    else:
        chance = np.where(rng.random((size, 1)) < 0.1, 3 / size, 0)
    matrix = pack(rng.random((size, size)) < chance).view(np.uint64)
    variants, words = np.nonzero(matrix)
    return variants, 64 * words, matrix[variants, words]


def _tile_links(spec: PairSpec, block: int, partner_block: int, is_near: bool) -> Columns:
    """Return the links from one block to another. A short block, which ends a section, has none."""
    size = spec.layout.block_size
    blocks = spec.layout.block_slice(block), spec.layout.block_slice(partner_block)
    if any(offsets.stop - offsets.start < size for offsets in blocks):
        return join_links([])
    variants, partners, bits = _link_words(size, is_near)
    return {
        "variant": (blocks[0].start + variants).astype(np.int32),
        "first_partner": (blocks[1].start + partners).astype(np.int32),
        "bits": bits,
    }


def _pruning_links(spec: PairSpec, tiles: Rectangle) -> Columns:
    """Make up a task's links to earlier variants."""
    return join_links([_tile_links(spec, a, b, is_near=a == b) for _, a, b in tiles])


def _clumping_links(spec: PairSpec, tiles: Rectangle) -> Columns:
    """Make up a task's links, with one for each word among leads so that it can be directed."""
    turns = spec.columns["turn"]
    tables = []
    for _, a, b in tiles:
        links = _tile_links(spec, a, b, is_near=a == b)
        if turns[spec.layout.block_starts[b]] != NO_TURN:
            ends = np.stack([links["variant"], links["first_partner"]])
            stronger, weaker = np.take_along_axis(ends, turns[ends].argsort(axis=0), axis=0)
            is_pair = stronger != weaker
            links = {"variant": stronger[is_pair], "first_partner": weaker[is_pair]}
            links["bits"] = np.ones(np.count_nonzero(is_pair), np.uint64)
        tables.append(links)
    return join_links(tables)


@cache
def _compressed_evidence(size: int, is_near: bool) -> bytes:
    """Return the evidence of a tile on the diagonal, or of one further out."""
    haplotype_block = np.arange(size) // _HAPLOTYPE_BLOCK
    is_strong = is_near & (haplotype_block[:, None] == haplotype_block)
    evidence = np.where(is_strong, _STRONG, _RECOMBINANT).astype(np.uint8)
    evidence[np.random.default_rng(0).random((size, size)) < _UNINFORMATIVE_SHARE] = 0
    return TileEvidence.of(0, 0, evidence).compressed


def _evidence(spec: PairSpec, tiles: Rectangle) -> list[TileEvidence]:
    """Make up a task's evidence for haplotype blocks."""
    size = spec.layout.block_size
    # Each tile gets a copy of the bytes, or they would be pickled only once.
    return [
        TileEvidence(a, b, memoryview(_compressed_evidence(size, a == b)).tobytes())
        for _, a, b in tiles
    ]


def _score_sums(spec: PairSpec, tiles: Rectangle) -> dict[int, Ints]:
    """Make up a task's sums of r2."""
    rng = np.random.default_rng(tiles.first_number)
    weights = spec.columns["weights"]
    blocks = {block for _, *pair in tiles for block in pair}
    return {
        block: rng.integers(1 << 46, size=weights[spec.layout.block_slice(block)].shape)
        for block in blocks
    }
