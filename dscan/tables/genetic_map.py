"""Genetic maps: PLINK's, and the tables of HapMap, SHAPEIT and Eagle."""

from pathlib import Path

import numpy as np

from dscan.arrays import Floats, Ints
from dscan.messages.errors import InputError
from dscan.tables.variant_table import HEADINGS, VariantRows

_CM = [
    "(genetic)?mapcm",
    "cm",
    "(genetic)?(pos(ition)?|dist(ance)?)cm",
    "centimorgans?",
    "gpos(ition)?",
]


def read_genetic_map(path: Path) -> dict[str | None, tuple[Ints, Floats]]:
    """Each contig's ascending positions and their centimorgans; under None if it names none."""
    table = VariantRows(path, [*_CM, *HEADINGS["position"]])
    contig, position, cm = (
        table.column(own) for own in (HEADINGS["contig"], HEADINGS["position"], _CM)
    )
    if not table.has_header and len(table.headings) in (4, 6):
        contig, cm, position = 0, 2, 3
    if position is None or cm is None:
        raise table.lacks(
            "positions" if position is None else "centimorgans",
            "Head them position and cM, or give a PLINK .map.",
        )
    pieces = [
        (piece.positions(position), piece.numbers(cm), piece.contigs(contig or 0))
        for piece in table.pieces()
    ]
    if not pieces:
        raise InputError(f"{path} has only a header. Give a table of positions and centimorgans.")
    positions, cms, contigs = map(np.concatenate, zip(*pieces, strict=True))
    found: dict[str | None, tuple[Ints, Floats]] = {}
    for name in [None] if contig is None else set(contigs.tolist()):
        own = np.flatnonzero((positions > 0) & np.isfinite(cms) & (name is None or contigs == name))
        own = own[np.lexsort([cms[own], positions[own]])]
        if len(own):
            found[name] = positions[own], cms[own]
    return found
