"""The p of each variant of a picture, from summary statistics."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from dscan.arrays import Array, Floats, Ints
from dscan.genotypes.calls import bare_contig
from dscan.messages.errors import InputError
from dscan.options import PlotOptions
from dscan.study.matching import alleles_differ
from dscan.study.stores import PLACE
from dscan.tables.summary_statistics import read_statistics

# Of a p that underflowed to 0 before it was written.
_UNDERFLOWED = 324.0


def strengths_of(
    options: PlotOptions, contig: str, positions: Ints, names: list[str], alleles: Array
) -> Floats:
    """-log10 p, or NaN. A row under a variant's ID goes before one at its position."""
    path, contig = Path(options.stats or ""), bare_contig(contig)
    table = read_statistics(path, "neglog10_p", options.id_column, options.p_column)
    by_name, by_position = defaultdict(list), defaultdict(list)
    for place, (name, position) in enumerate(zip(names, positions.tolist(), strict=True)):
        by_position[position].append(place)
        if name != ".":
            by_name[name].append(place)
    ids, ours = table["id"] if "id" in table else [""] * len(table["line"]), alleles.tolist()
    given = [table[name] for name in ("effect_allele", "other_allele") if name in table]
    has_places = "contig" in table and "position" in table
    # For each variant, the best of: whether the alleles fit, whether the ID does, and -log10 p.
    best: dict[int, tuple[bool, bool, float]] = {}
    for row, name in enumerate(ids):
        if not (named := by_name.get(name)):
            if has_places:
                where = table["contig"][row], table["position"][row]
            elif spelt := PLACE.fullmatch(name.replace("_", ":")):
                where = spelt[1], int(spelt[2].replace(",", ""))
            else:
                continue
            if where[1] not in by_position or bare_contig(where[0]) != contig:
                continue
        for place in named or by_position[where[1]]:
            own = [allele.upper() for allele in ours[place]]
            fits = not alleles_differ([column[row] for column in given], own)
            if (fits or named) and (strength := table["neglog10_p"][row]) >= 0:
                found = fits, bool(named), strength
                best[place] = max(best.get(place, found), found)
    if not best:
        raise InputError(
            f"{path} has no p for any variant of the picture. Give one with the same IDs or genome "
            "build."
        )
    strengths = np.full(len(names), np.nan)
    strengths[[*best]] = [found[2] for found in best.values()]
    highest = strengths.max(initial=_UNDERFLOWED, where=np.isfinite(strengths))
    return np.where(np.isinf(strengths), highest, strengths)
