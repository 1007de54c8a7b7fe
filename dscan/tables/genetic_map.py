"""Genetic maps: PLINK's, and the tables of HapMap, SHAPEIT and Eagle."""

from pathlib import Path

import numpy as np

from dscan.arrays import Floats, Ints
from dscan.messages.errors import InputError
from dscan.tables.variant_table import HEADINGS, VariantRows

_CM_HEADINGS = [
    "(genetic)?mapcm",
    "cm",
    "(genetic)?(pos(ition)?|dist(ance)?)cm",
    "centimorgans?",
    "gpos(ition)?",
]


def read_genetic_map(path: Path) -> dict[str | None, tuple[Ints, Floats]]:
    """Return each contig's ascending positions and their centimorgans.

    A map without a column of contigs has the single key None.
    """
    table = VariantRows(path, [*_CM_HEADINGS, *HEADINGS["position"]])
    contig_column, position_column, cm_column = _find_columns(table)
    codes_by_name: dict[str | None, int] = {}
    pieces = []
    for piece in table.pieces():
        positions = piece.positions(position_column)
        cms = piece.numbers(cm_column)
        names = (
            [None] * len(cms) if contig_column is None else piece.contigs(contig_column).tolist()
        )
        codes = np.array([codes_by_name.setdefault(name, len(codes_by_name)) for name in names])
        is_usable = (positions > 0) & np.isfinite(cms)
        pieces.append((codes[is_usable], positions[is_usable], cms[is_usable]))
    if not pieces:
        raise InputError(f"{path} has only a header. Give a table of positions and centimorgans.")
    codes, positions, cms = map(np.concatenate, zip(*pieces, strict=True))
    order = np.lexsort([cms, positions, codes])
    contig_starts = codes[order].searchsorted(np.arange(1, len(codes_by_name)))
    return {
        name: (positions[points], cms[points])
        for name, points in zip(codes_by_name, np.split(order, contig_starts), strict=True)
        if len(points)
    }


def _find_columns(table: VariantRows) -> tuple[int | None, int, int]:
    """Return the columns of contigs (if any), of positions and of centimorgans."""
    is_plink_map = not table.has_header and len(table.headings) in (4, 6)
    if is_plink_map:
        return 0, 3, 2
    position = table.column(HEADINGS["position"])
    cm = table.column(_CM_HEADINGS)
    if position is None or cm is None:
        raise table.lacks(
            "positions" if position is None else "centimorgans",
            "Head them position and cM, or give a PLINK .map.",
        )
    return table.column(HEADINGS["contig"]), position, cm
