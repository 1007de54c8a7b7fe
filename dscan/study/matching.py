"""Matching the entries of a long table with a store's variants, by ID or else by position.

An *entry* is a row of the table, so that `row` keeps its meaning of a variant in the stores.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from dscan.arrays import Array, Columns, Flags, Ints
from dscan.options.limits import MAX_POSITION
from dscan.study.stores import POSITION_PATTERN, Stores

_SLICE_LENGTH = 1 << 16
_COMPLEMENT = str.maketrans("ACGT", "TGCA")


def on_other_strand(allele: str) -> str:
    """Return the reverse complement of an allele."""
    return allele.translate(_COMPLEMENT)[::-1]


def find_rows(stores: Stores, table: Columns) -> Ints:
    """Return, for each entry of `table`, its variant's row in the first store, or -1.

    `table` has `id`, or `contig` and `position`, and perhaps `effect_allele` and `other_allele`.
    The alleles decide between variants of one ID or position. See also `unmatch_wrong_alleles`.
    """
    store = stores.first
    rows = np.full(len(table["line"]), -1)
    if "id" in table:
        if originals := stores.original_ids(table["id"]):
            ids = [originals.get(cell, cell) for cell in table["id"]]
            table = table | {"id": np.array(ids, "T")}
        store_keys = np.concatenate(
            [_hash_texts(store.column("variant_id", part)) for part in _slices(store.n_variants)]
        )
        entry_keys = np.concatenate([_hash_texts(table["id"][part]) for part in _slices(len(rows))])
        named = np.flatnonzero((table["id"] != ".") & (table["id"] != ""))
        rows[named] = _match_keys(stores, table, named, store_keys, entry_keys[named])
    unmatched = np.flatnonzero(rows < 0)
    if len(unmatched):
        store_keys = (store.contig.astype(np.int64) << 40) | store.position
        entry_keys = _position_keys(stores, table, unmatched)
        by_position = _match_keys(stores, table, unmatched, store_keys, entry_keys)
        rows[unmatched] = np.where(np.isin(by_position, rows), -1, by_position)
    return rows


def unmatch_wrong_alleles(stores: Stores, table: Columns, rows: Ints) -> Ints:
    """Return `rows` with -1 wherever the table's alleles differ from the matched variant's.

    An entry that matches by ID, and is the only one for its variant, stays whatever its alleles.
    """
    if "effect_allele" not in table:
        return rows
    rows = rows.copy()
    matched = np.flatnonzero(rows >= 0)
    has_several_entries = np.bincount(rows[matched], minlength=1) > 1
    effects = table["effect_allele"]
    others = table.get("other_allele", effects)
    for part in _slices(len(matched)):
        entries = matched[part]
        if "id" in table:
            ids = table["id"][entries]
            has_same_id = ids == stores.rows("variant_id", rows[entries])
            entries = entries[has_several_entries[rows[entries]] | ~has_same_id | (ids == ".")]
        if len(entries):
            stored = np.strings.upper(stores.rows("variant_allele", rows[entries])).tolist()
            given = zip(effects[entries].tolist(), others[entries].tolist(), strict=True)
            rows[entries[[*map(alleles_differ, given, stored)]]] = -1
    return rows


def alleles_differ(given: Sequence[str], stored: Sequence[str]) -> bool:
    """Tell whether a table's alleles fit a variant's on neither strand.

    Codes such as 1 and 2, or I and D, tell nothing, and so never differ.
    """
    return not (
        {*given} <= {*stored}
        or {*map(on_other_strand, given)} <= {*stored}
        or any(not allele or allele.strip("ACGT") for allele in (*given, *stored))
    )


def flag_first_entries(rows: Ints) -> Flags:
    """Flag the first entry of each variant, given the matched `rows` of a table's entries."""
    flags = np.zeros(len(rows), np.bool_)
    flags[np.unique(rows, return_index=True)[1]] = True
    return flags & (rows >= 0)


def entry_names(table: Columns, entries: Ints) -> list[str]:
    """Return the names that a table gives some of its entries: the ID, or else CHR:POS."""
    has_positions = "contig" in table and "position" in table
    ids = table["id"][entries].tolist() if "id" in table else ["."] * len(entries)
    return [
        f"{table['contig'][entry]}:{table['position'][entry]}"
        if name in (".", "") and has_positions
        else name
        for name, entry in zip(ids, entries, strict=True)
    ]


def _slices(length: int) -> Iterator[slice]:
    """Cut a length into slices that are short enough to hold as Python objects."""
    return (slice(start, start + _SLICE_LENGTH) for start in range(0, length, _SLICE_LENGTH))


def _hash_texts(texts: Array) -> Ints:
    """Return a hash of each text, which takes a tenth of the text's memory."""
    return np.fromiter(map(hash, texts.tolist()), np.int64, len(texts))


def _position_keys(stores: Stores, table: Columns, entries: Ints) -> Ints:
    """Return one integer for each entry's contig and position, or -1 if those are unknown.

    A table without such columns may spell them in its IDs.
    """
    if "contig" in table and "position" in table:
        contigs = table["contig"][entries].tolist()
        positions = table["position"][entries]
    else:
        parsed = [
            POSITION_PATTERN.fullmatch(name.replace("_", ":"))
            for name in table["id"][entries].tolist()
        ]
        contigs = [match[1] if match else "" for match in parsed]
        positions = np.array([int(match[2].replace(",", "")) if match else 0 for match in parsed])
    code_by_name = dict.fromkeys(contigs, -1)
    for name in filter(None, code_by_name):
        code = stores.contig_indexes[0].code_of(name)
        if code is not None:
            code_by_name[name] = code
    codes = np.array([*map(code_by_name.__getitem__, contigs)], np.int64)
    is_placed = (codes >= 0) & (positions > 0) & (positions <= MAX_POSITION)
    return np.where(is_placed, codes << 40 | positions, -1)


def _match_keys(
    stores: Stores, table: Columns, entries: Ints, store_keys: Ints, entry_keys: Ints
) -> Ints:
    """Return the row of the variant with each entry's key, or -1. Alleles decide among several."""
    order = store_keys.argsort(kind="stable")
    sorted_keys = store_keys[order]
    start = sorted_keys.searchsorted(entry_keys)
    stop = sorted_keys.searchsorted(entry_keys, "right")
    rows = np.where(stop > start, order.take(start, mode="clip"), -1)
    ambiguous = np.flatnonzero(stop > start + 1).tolist()
    if not ambiguous:
        return rows
    in_question = np.unique(np.concatenate([order[start[i] : stop[i]] for i in ambiguous]))
    stored = np.strings.upper(stores.rows("variant_allele", in_question)).tolist()
    alleles = dict(zip(in_question.tolist(), stored, strict=True))
    taken = set[int]()
    for i in ambiguous:
        candidates = order[start[i] : stop[i]].tolist()
        if fitting := _rows_with_fitting_alleles(table, entries[i], candidates, alleles):
            # Where alleles cannot tell, a table most likely has the variants in the same order.
            rows[i] = next((row for row in fitting if row not in taken), fitting[0])
        taken.add(int(rows[i]))
    return rows


def _rows_with_fitting_alleles(
    table: Columns, entry: int, candidates: list[int], alleles: dict[int, list[str]]
) -> list[int]:
    """Return the candidate rows whose `alleles` include those that the table's entry gives."""
    given = {table[name][entry] for name in ("effect_allele", "other_allele") if name in table}
    if given or "id" not in table:
        return [row for row in candidates if given <= set(alleles[row])]
    # dscan's tables have no columns of alleles, but name a variant CHR:POS:REF:ALT.
    in_name = table["id"][entry].upper().split(":")[-2:]
    return [row for row in candidates if alleles[row] == in_name] or candidates
