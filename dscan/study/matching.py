"""Giving each entry of statistics or annotations its one variant."""

from collections import defaultdict
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dscan.arrays import Array, Ints
from dscan.messages.display import counted, listing
from dscan.study.identity import Fit, entry_names
from dscan.study.variant_index import Candidates, VariantIndex, flag_repeats

_EXAMPLES = 10


class Matches(NamedTuple):
    """The variant of each entry of a table."""

    rows: Ints
    """Each entry's row, or -1 if the genotypes lack it."""
    mismatched: Candidates
    """The entries without a row that have the ID or position of a variant with other alleles."""
    unclear: Ints
    """The entries without a row that fit several variants equally well."""
    warnings: list[str]


def match_entries(index: VariantIndex, entries: pa.Table, name: str) -> Matches:
    """Match each entry of the table `name` with one variant, or with none."""
    best, conflicts, moved = index.search(entries)
    fits = best.fit > Fit.DIFFER
    mismatched = best.where(~fits)
    # A variant goes to the entries whose alleles fit best, and among those to any with its ID.
    claims = fits * (np.int8(2) * best.fit.clip(Fit.UNKNOWN.value, Fit.SWAPPED.value) + best.has_id)
    best_claims = np.zeros(index.n_variants, np.int8)
    np.maximum.at(best_claims, best.row, claims)
    is_kept = fits & (claims == best_claims[best.row])
    lone = best.entry[is_kept & (best.fit == Fit.LONE_OTHER_STRAND)]
    offsets = best.entry[is_kept]
    candidates = best.row[is_kept]
    del best
    rows = np.full(len(entries), -1)
    rows[offsets] = candidates
    is_tied = flag_repeats(offsets)
    in_order, unclear = _settle_ties(index, offsets[is_tied], candidates[is_tied], rows)
    findings = {
        "an ID of one variant and the position of another": conflicts,
        "one allele, which fits only the other strand and so may be another variant's": lone,
        "a variant's ID but other alleles, left out": np.unique(
            mismatched.entry[mismatched.has_id]
        ),
        "no REF and ALT to tell variants of one ID or position apart, matched in order": in_order,
        "no REF and ALT to tell variants of one ID or position apart, left out": unclear,
    }
    warnings = [
        f"{name} has {counted(len(offsets), 'row')} with {finding}: "
        f"{listing(entry_names(entries, offsets[:_EXAMPLES]))}"
        + (" and more." if len(offsets) > _EXAMPLES else ".")
        for finding, offsets in findings.items()
        if len(offsets)
    ]
    if moved:
        warnings.append(
            f"In {name}, the IDs of {counted(moved, 'row')} spell other positions than their "
            "column has. Those of the IDs are used, since the genotypes have more of them."
        )
    return Matches(rows, mismatched, unclear, warnings)


def _settle_ties(
    index: VariantIndex, offsets: Array, candidates: Array, rows: Ints
) -> tuple[Ints, Ints]:
    """Set the `rows` of the entries that fit several `candidates` equally well.

    Copies of one variant are all the same. Other variants are taken in order if there is an entry
    for each, and else not at all. Return the entries of those two kinds.
    """
    if not len(offsets):
        return offsets, offsets
    alleles = (column.to_pylist() for column in index.alleles.take(candidates))
    identities = zip(index.keys(candidates).tolist(), *alleles, strict=True)
    identity_of = dict(zip(candidates.tolist(), identities, strict=True))
    entries_of = defaultdict(list)
    pairs = zip(offsets.tolist(), candidates.tolist(), strict=True)
    for entry, of_entry in groupby(pairs, itemgetter(0)):
        entries_of[tuple(sorted(row for _, row in of_entry))].append(entry)
    in_order: list[int] = []
    unclear: list[int] = []
    for tied, entries in entries_of.items():
        are_copies = len({identity_of[row] for row in tied}) == 1
        if len(entries) == len(tied):
            rows[entries] = tied
            in_order += [] if are_copies else entries
        else:
            rows[entries] = tied[0] if are_copies else -1
            unclear += [] if are_copies else entries
    return np.array(in_order, np.int64), np.array(unclear, np.int64)
