"""Finding the rows of a long table among a store's variants, by ID or else by position."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from dscan.arrays import Array, Columns, Flags, Ints
from dscan.genotypes.store.contigs import find_contig
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_POSITION
from dscan.study.stores import PLACE, Stores

_AT_ONCE = 1 << 16
_OTHER_STRAND = str.maketrans("ACGT", "TGCA")


def on_other_strand(allele: str) -> str:
    return allele.translate(_OTHER_STRAND)[::-1]


def find_rows(stores: Stores, table: Columns) -> Ints:
    """For each row of `table` its variant's row in the first store, or -1.

    `table` has `id`, or `contig` and `position`, and perhaps `effect_allele` and `other_allele`.
    Those decide between variants of one ID or position. See also `without_strangers`.
    """
    rows = np.full(len(table["line"]), -1)
    if "id" in table:
        if originals := stores.original_ids(table["id"]):
            ids = [originals.get(cell, cell) for cell in table["id"]]
            table = table | {"id": np.array(ids, "T")}
        ours = np.concatenate(
            [
                _hashes(stores.first.column("variant_id", s))
                for s in _slices(stores.first.n_variants)
            ]
        )
        theirs = np.concatenate([_hashes(table["id"][s]) for s in _slices(len(rows))])
        named = np.flatnonzero((table["id"] != ".") & (table["id"] != ""))
        rows[named] = _look_up(stores, table, named, ours, theirs[named])
    if len(left := np.flatnonzero(rows < 0)):
        ours = (stores.first.contig.astype(np.int64) << 40) | stores.first.position
        found = _look_up(stores, table, left, ours, _places(stores, table, left))
        rows[left] = np.where(np.isin(found, rows), -1, found)
    return rows


def without_strangers(stores: Stores, table: Columns, rows: Ints) -> Ints:
    """`rows`, but -1 where the alleles show another variant of the same position or ID.

    A variant's only row under its ID is believed, whatever its alleles.
    """
    if "effect_allele" not in table:
        return rows
    rows, known = rows.copy(), np.flatnonzero(rows >= 0)
    is_shared = np.bincount(rows[known], minlength=1) > 1
    effects = table["effect_allele"]
    others = table.get("other_allele", effects)
    for own in (known[some] for some in _slices(len(known))):
        if "id" in table:
            is_named = table["id"][own] == stores.rows("variant_id", rows[own])
            own = own[is_shared[rows[own]] | ~is_named | (table["id"][own] == ".")]
        if len(own):
            alleles = np.strings.upper(stores.rows("variant_allele", rows[own])).tolist()
            given = zip(effects[own].tolist(), others[own].tolist(), strict=True)
            rows[own[[*map(alleles_differ, given, alleles)]]] = -1
    return rows


def alleles_differ(given: Sequence[str], ours: Sequence[str]) -> bool:
    """On either strand. Codes such as 1 and 2, or I and D, tell nothing."""
    return not (
        {*given} <= {*ours}
        or {*map(on_other_strand, given)} <= {*ours}
        or any(not allele or allele.strip("ACGT") for allele in (*given, *ours))
    )


def _slices(count: int) -> Iterator[slice]:
    return (slice(first, first + _AT_ONCE) for first in range(0, count, _AT_ONCE))


def _hashes(texts: Array) -> Ints:
    """Millions of texts would take ten times the memory."""
    return np.fromiter(map(hash, texts.tolist()), np.int64, len(texts))


def _places(stores: Stores, table: Columns, some: Ints) -> Ints:
    """A number for each one's contig and position, which may be spelt in its ID; or -1."""
    if "contig" in table and "position" in table:
        contigs, positions = table["contig"][some].tolist(), table["position"][some]
    else:
        spelt = [PLACE.fullmatch(name.replace("_", ":")) for name in table["id"][some].tolist()]
        contigs = [place[1] if place else "" for place in spelt]
        positions = np.array([int(place[2].replace(",", "")) if place else 0 for place in spelt])
    codes = dict.fromkeys(contigs, -1)
    for name in filter(None, codes):
        with suppress(InputError):
            codes[name] = find_contig(name, stores.first.contigs)
    code = np.array([*map(codes.__getitem__, contigs)], np.int64)
    is_placed = (code >= 0) & (positions > 0) & (positions <= MAX_POSITION)
    return np.where(is_placed, code << 40 | positions, -1)


def _look_up(stores: Stores, table: Columns, some: Ints, ours: Ints, theirs: Ints) -> Ints:
    order = ours.argsort(kind="stable")
    ours = ours[order]
    start, stop = ours.searchsorted(theirs), ours.searchsorted(theirs, "right")
    rows = np.where(stop > start, order.take(start, mode="clip"), -1)
    if len(several := np.flatnonzero(stop > start + 1)):
        rivals = np.unique(np.concatenate([order[start[one] : stop[one]] for one in several]))
        alleles = dict(
            zip(
                rivals.tolist(),
                np.strings.upper(stores.rows("variant_allele", rivals)).tolist(),
                strict=True,
            )
        )
        taken = set[int]()
        for one in several.tolist():
            given = {
                table[name][some[one]]
                for name in ("effect_allele", "other_allele")
                if name in table
            }
            fitting = [
                row for row in order[start[one] : stop[one]].tolist() if given <= set(alleles[row])
            ]
            # dscan's own tables have no columns of alleles, but name a variant CHR:POS:REF:ALT.
            if not given and "id" in table:
                spelt = table["id"][some[one]].upper().split(":")[-2:]
                fitting = [row for row in fitting if alleles[row] == spelt] or fitting
            # Where alleles cannot tell, a table most likely has them in the same order.
            rows[one] = next(
                (row for row in fitting if row not in taken), fitting[0] if fitting else rows[one]
            )
            taken.add(int(rows[one]))
    return rows


def firsts(rows: Ints) -> Flags:
    """Those that are a variant's first."""
    flags = np.zeros(len(rows), np.bool_)
    flags[np.unique(rows, return_index=True)[1]] = True
    return flags & (rows >= 0)


def names_in(table: Columns, places: Ints) -> list[str]:
    """As the table gives them."""
    has_place = "contig" in table and "position" in table
    ids = table["id"][places].tolist() if "id" in table else ["."] * len(places)
    return [
        f"{table['contig'][place]}:{table['position'][place]}"
        if name in (".", "") and has_place
        else name
        for name, place in zip(ids, places, strict=True)
    ]
