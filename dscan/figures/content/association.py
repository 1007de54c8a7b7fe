"""Matching summary statistics to the variants of a picture, to give each its p."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dscan.arrays import Array, Floats, Ints
from dscan.genotypes.calls import bare_contig
from dscan.messages.errors import InputError
from dscan.options import PlotOptions
from dscan.study.matching import alleles_differ
from dscan.study.stores import POSITION_PATTERN
from dscan.tables.summary_statistics import read_statistics

# The -log10 of a p that underflowed to 0 before it was written.
_UNDERFLOWED = 324.0


class _RankedMatch(NamedTuple):
    """A row of the statistics that may be of a variant. Of several, the greatest is taken."""

    alleles_fit: bool
    is_by_id: bool
    neglog10_p: float


def read_neglog10_p(
    options: PlotOptions, contig: str, positions: Ints, ids: list[str], alleles: Array
) -> Floats:
    """Return the -log10 p that --stats gives each variant of a contig, or NaN if it gives none."""
    path = Path(options.stats or "")
    table = read_statistics(path, "neglog10_p", options.id_column, options.p_column)
    allele_columns = [table[name] for name in ("effect_allele", "other_allele") if name in table]
    variant_alleles = alleles.tolist()
    best: dict[int, _RankedMatch] = {}
    for row, offset, is_by_id in _candidate_matches(table, contig, positions, ids):
        known = [allele.upper() for allele in variant_alleles[offset]]
        alleles_fit = not alleles_differ([column[row] for column in allele_columns], known)
        match = _RankedMatch(alleles_fit, is_by_id, table["neglog10_p"][row])
        if (alleles_fit or is_by_id) and match.neglog10_p >= 0:
            best[offset] = max(best.get(offset, match), match)
    if not best:
        raise InputError(
            f"{path} has no p for any variant of the picture. Give one with the same IDs or genome "
            "build."
        )
    values = np.full(len(ids), np.nan)
    values[list(best)] = [match.neglog10_p for match in best.values()]
    highest = values.max(initial=_UNDERFLOWED, where=np.isfinite(values))
    return np.where(np.isinf(values), highest, values)


def _candidate_matches(
    table: Any, contig: str, positions: Ints, ids: list[str]
) -> Iterator[tuple[int, int, bool]]:
    """Yield (row of the table, offset of a variant, whether by ID) for each possible match.

    A row is matched by its position only if no variant has its ID.
    """
    by_id = defaultdict(list)
    by_position = defaultdict(list)
    for offset, (id, position) in enumerate(zip(ids, positions.tolist(), strict=True)):
        by_position[position].append(offset)
        if id != ".":
            by_id[id].append(offset)
    has_positions = "contig" in table and "position" in table
    for row, id in enumerate(table["id"] if "id" in table else [""] * len(table["line"])):
        if id in by_id:
            yield from ((row, offset, True) for offset in by_id[id])
            continue
        if has_positions:
            row_contig = table["contig"][row]
            position = table["position"][row]
        elif spelt_in_id := POSITION_PATTERN.fullmatch(id.replace("_", ":")):
            row_contig = spelt_in_id[1]
            position = int(spelt_in_id[2].replace(",", ""))
        else:
            continue
        if position in by_position and bare_contig(row_contig) == bare_contig(contig):
            yield from ((row, offset, False) for offset in by_position[position])
