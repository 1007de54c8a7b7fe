"""Genetic maps: PLINK's, and the tables of HapMap, SHAPEIT and Eagle."""

import numpy as np

from dscan.arrays import Floats, Ints
from dscan.arrow import distinct, from_numpy, whole
from dscan.messages.errors import InputError
from dscan.tables.cells import as_position
from dscan.tables.headings import USUAL
from dscan.tables.reader import Source
from dscan.tables.variant_table import open_headed


def read_genetic_map(source: Source) -> dict[str | None, tuple[Ints, Floats]]:
    """Return each contig's ascending positions and their centimorgans.

    A map without a column of contigs has the single key None.
    """
    table = open_headed(source, [*USUAL["cm"], *USUAL["position"]])
    rows = (row for row in table.table.top if len(row.cells) == len(table.headings))
    is_plink_map = not table.header and len(table.headings) in (4, 6)
    if is_plink_map and all(as_position(row.cell(3).lstrip("-")) is not None for row in rows):
        table.columns = {"contig": 0, "cm": 2, "position": 3}
    table.choose(["contig", "position", "cm"])
    if not table.columns.keys() >= {"position", "cm"}:
        raise table.lacks(
            "centimorgans" if "position" in table.columns else "positions",
            "Add a header such as `chr position cM`, or give a PLINK .map.",
        )
    cm_column = table.columns["cm"]
    points = table.read(lambda piece: {"cm": from_numpy(piece.numbers(cm_column))})
    if not len(points):
        raise InputError(f"{source} has only a header. Give a table of positions and centimorgans.")
    positions = whole(points["position"])
    cms = whole(points["cm"])
    has_contigs = "contig" in table.columns
    names, codes = distinct(points["contig"]) if has_contigs else ([None], np.zeros(len(cms)))
    order = np.lexsort([cms, positions, codes])
    order = order[((positions > 0) & np.isfinite(cms))[order]]
    of_contigs = np.split(order, codes[order].searchsorted(np.arange(1, len(names))))
    return {
        name: (positions[offsets], cms[offsets])
        for name, offsets in zip(names, of_contigs, strict=True)
        if len(offsets)
    }
