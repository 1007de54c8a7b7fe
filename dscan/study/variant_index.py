"""Finding the variants that each entry of a table could be, by its ID and else by its position."""

from collections.abc import Callable, Sequence
from functools import cached_property
from threading import RLock
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dscan.arrays import Array, Flags, Ints
from dscan.arrow import distinct, from_text, text_bytes, to_numpy
from dscan.genotypes.store.reader import StoreReader
from dscan.machine.cores import core_count
from dscan.machine.threads import Pool
from dscan.results.text import is_plain
from dscan.study.contig_index import ContigIndex
from dscan.study.identity import (
    Alleles,
    Fit,
    column_of,
    fit_of,
    hash_ids,
    identifying_alleles,
    spelt_in,
)
from dscan.study.key_index import KeyIndex
from dscan.tables.escaping import original_names

_BATCH_ENTRIES = 1 << 16
_MOST_THREADS = 4
_POSITION_BITS = 40
# Beyond this share of swapped SNPs, one side's REF is not the reference genome's.
_MOST_SWAPPED = 0.01


class Candidates(NamedTuple):
    """Pairs of an entry and a variant that has its ID or its position, in order of the entries."""

    entry: Array
    row: Array
    fit: Array
    has_id: Flags
    has_position: Flags
    is_ordered: Flags
    """Whether the entry gives its alleles as REF and ALT."""
    is_indel: Flags

    def where(self, kept: Array) -> "Candidates":
        """Return the pairs at these flags or offsets."""
        return Candidates(*(column[kept] for column in self))

    @classmethod
    def join(cls, parts: Sequence["Candidates"]) -> "Candidates":
        """Join the pairs of several parts."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Search(NamedTuple):
    """The variants that fit each entry best, and the entries that contradict themselves."""

    best: Candidates
    conflicts: Ints
    """The entries whose ID is one variant's, and whose position is another's."""
    moved: int
    """How many entries were placed by the position in their IDs, and not that of their column."""


class VariantIndex:
    """Variants by their IDs and positions. `read_alleles` gives column 0 for REF, 1 for ALT."""

    def __init__(
        self,
        contigs: Sequence[str],
        codes: Array,
        positions: Ints,
        ids: Sequence[pa.Array],
        read_alleles: Callable[[int], Sequence[pa.Array]],
    ) -> None:
        self.n_variants = len(positions)
        self._contigs = ContigIndex(contigs)
        self._codes = codes
        self._positions = positions
        self._ids = ids
        self._read_alleles = read_alleles
        # The threads of a search build each table once, and only if they need it.
        self._lock = RLock()

    @classmethod
    def of_store(cls, store: StoreReader) -> "VariantIndex":
        """Make the index of all variants of a store."""

        def read(name: str, column: int = 0) -> list[pa.Array]:
            """Read a whole column of text."""
            return store.texts(name, np.arange(store.n_variants), column)

        return cls(
            store.contigs,
            store.contig,
            store.position,
            read("variant_id"),
            lambda column: read("variant_allele", column),
        )

    @cached_property
    def _by_id(self) -> KeyIndex:
        """Index the variants that have an ID."""
        return KeyIndex(*hash_ids(pa.concat_arrays(self._ids)))

    @cached_property
    def _by_position(self) -> KeyIndex:
        """Index the variants that have a position."""
        rows = np.flatnonzero(self._positions > 0)
        return KeyIndex(self.keys(rows), rows)

    @cached_property
    def alleles(self) -> Alleles:
        """Read each variant's REF and ALT."""
        return Alleles(*(pc.ascii_upper(pa.concat_arrays(self._read_alleles(i))) for i in (0, 1)))

    def keys(self, rows: Array) -> Ints:
        """Return one integer for the contig and position of each of these variants."""
        return self._codes[rows].astype(np.int64) << _POSITION_BITS | self._positions[rows]

    def search(self, entries: pa.Table) -> Search:
        """Find the variants that each entry fits best. It may fit several equally well."""
        batches = self._unescape(entries).to_batches(_BATCH_ENTRIES) or [_no_entries()]
        starts = np.cumsum([0, *map(len, batches)])
        with Pool(min(core_count(), _MOST_THREADS, len(batches))) as pool:
            keys, conflicts, moved = self._place(batches, pool)
            parts = [
                *pool.map(
                    lambda n: self._candidates(
                        batches[n], keys[starts[n] : starts[n + 1]], starts[n]
                    ),
                    range(len(batches)),
                )
            ]
        pairs = Candidates.join(parts)
        del parts
        best = _keep_best(pairs)
        elsewhere = np.unique(best.entry[best.has_id & ~best.has_position])
        conflicts = np.union1d(conflicts, elsewhere[self._are_taken(keys[elsewhere])])
        return Search(best, conflicts, moved)

    def _unescape(self, entries: pa.Table) -> pa.Table:
        """Replace the IDs that dscan wrote in an escaped form by those that they stand for."""
        if "id" not in entries.column_names or all(map(is_plain, self._ids)):
            return entries
        cells = entries["id"].to_pylist()
        originals = original_names(set(cells), pa.chunked_array(self._ids).to_pylist())
        ids = from_text([originals.get(cell, cell) for cell in cells])
        return entries.set_column(entries.column_names.index("id"), "id", ids)

    def _place(self, batches: list[pa.RecordBatch], pool: Pool) -> tuple[Ints, Ints, int]:
        """Return each entry's `keys`, or -1, and the `conflicts` and `moved` of a `Search`.

        Where columns and IDs give different positions, as for two genome builds, those count that
        more variants have.
        """
        keys = self._keys_of([_stated_places(batch) for batch in batches])
        spelt = self._keys_of([*pool.map(_spelt_places, batches)])
        differing = np.flatnonzero((keys != spelt) & (keys >= 0) & (spelt >= 0))
        is_stated_taken = self._are_taken(keys[differing])
        is_spelt_taken = self._are_taken(spelt[differing])
        np.copyto(keys, spelt, where=keys < 0)
        if is_spelt_taken.sum() <= is_stated_taken.sum():
            return keys, differing[is_spelt_taken], 0
        keys[differing] = spelt[differing]
        return keys, differing[:0], len(differing)

    def _keys_of(self, places: list[tuple[list[str], Array, Ints]]) -> Ints:
        """Return the `keys` of each batch's contigs, their offsets and positions; -1 if unknown."""
        code_of = self._contigs.codes_of([*{name for names, _, _ in places for name in names}])
        keys = []
        for names, offsets, positions in places:
            codes = np.array([code_of.get(name, -1) for name in names], np.int64)[offsets]
            is_placed = (codes >= 0) & (positions > 0)
            keys.append(np.where(is_placed, codes << _POSITION_BITS | positions, -1))
        return np.concatenate(keys)

    def _are_taken(self, keys: Ints) -> Flags:
        """Flag the `keys` at which a variant lies."""
        flags = np.zeros(len(keys), np.bool_)
        placed = np.flatnonzero(keys >= 0)
        for start in range(0, len(placed), _BATCH_ENTRIES):
            offsets = placed[start : start + _BATCH_ENTRIES]
            flags[offsets[self._by_position.find(keys[offsets])[0]]] = True
        return flags

    def _candidates(self, batch: pa.RecordBatch, keys: Ints, first_entry: int) -> Candidates:
        """Pair a batch's entries with variants by ID, and by position if no ID's alleles fit."""
        ids = column_of(batch, "id")
        alleles, is_ordered = identifying_alleles(batch, spelt_in(ids).alleles)
        has_alleles = any(len(text_bytes(column)[0]) for column in alleles)

        def pair(index: str, wanted: Array, entries: Ints) -> Candidates:
            """Find what the `entries` want in one of the two indexes, and compare the alleles."""
            rows = entries[:0]
            if len(entries):
                with self._lock:
                    found: KeyIndex = getattr(self, index)
                offsets, rows = found.find(wanted)
                entries = entries[offsets]
            has_id = np.full(len(rows), index == "_by_id")
            fits = np.full(len(rows), Fit.UNKNOWN, np.int8)
            is_indel = np.zeros(len(rows), np.bool_)
            if has_alleles and len(rows):
                with self._lock:
                    stored = self.alleles
                given, stored = alleles.take(entries), stored.take(rows)
                fits = fit_of(given, stored)
                is_indel = stored.length_change > 0
                # One indel has many spellings, such as A>AT and AT>ATT.
                is_respelt = has_id & is_indel & (given.length_change == stored.length_change)
                fits[is_respelt & (fits == Fit.DIFFER)] = Fit.UNKNOWN
            has_position = self.keys(rows) == keys[entries]
            return Candidates(
                entries.astype(np.int32),
                rows.astype(np.uint32),
                fits,
                has_id,
                has_position,
                is_ordered[entries],
                is_indel,
            )

        by_id = pair("_by_id", *hash_ids(ids, keys >= 0))
        is_open = keys >= 0
        is_open[by_id.entry[by_id.fit > Fit.DIFFER]] = False
        pairs = Candidates.join(
            [by_id, pair("_by_position", keys[is_open], np.flatnonzero(is_open))]
        )
        pairs = pairs.where(pairs.entry.argsort(kind="stable"))
        return pairs._replace(entry=pairs.entry + np.int32(first_entry))


def _no_entries() -> pa.RecordBatch:
    """Return a batch without entries."""
    return pa.RecordBatch.from_arrays([from_text([])], ["id"])


def _stated_places(batch: pa.RecordBatch) -> tuple[list[str], Array, Ints]:
    """Return the distinct contigs in a batch's column, and each entry's offset and position."""
    if "contig" in batch.schema.names and "position" in batch.schema.names:
        return *distinct(batch["contig"]), to_numpy(batch["position"])
    return _no_places(len(batch))


def _no_places(entries: int) -> tuple[list[str], Array, Ints]:
    """Return the places of so many entries that have none."""
    zeros = np.broadcast_to(np.int64(0), entries)
    return [""], zeros, zeros


def _spelt_places(batch: pa.RecordBatch) -> tuple[list[str], Array, Ints]:
    """Return the same as `_stated_places`, from a batch's IDs."""
    spelt = spelt_in(column_of(batch, "id"))
    return (
        (*distinct(spelt.contigs), spelt.positions)
        if spelt.positions.any()
        else _no_places(len(batch))
    )


def _keep_best(pairs: Candidates) -> Candidates:
    """Keep each entry's best pairs: by the fit of their alleles, then by ID, then by position.

    A>AT and AT>A are two variants. Their order tells them apart only if the SNPs show that the
    table and the genotypes have the same REFs.
    """
    snps = pairs.fit[pairs.is_ordered & ~pairs.is_indel]
    has_same_refs = np.sum(snps == Fit.SWAPPED) <= _MOST_SWAPPED * np.sum(snps == Fit.IN_ORDER)
    is_swapped = pairs.fit == Fit.SWAPPED
    order_counts = pairs.is_ordered & has_same_refs
    pairs.fit[is_swapped & ~order_counts] = Fit.IN_ORDER
    pairs.fit[is_swapped & order_counts & pairs.is_indel & ~pairs.has_id] = Fit.DIFFER
    is_later = pairs.entry[1:] == pairs.entry[:-1]
    rivals = np.flatnonzero(np.append(is_later, False) | np.append(False, is_later))
    if not len(rivals):
        return pairs
    ranks = 4 * pairs.fit[rivals] + 2 * pairs.has_id[rivals] + pairs.has_position[rivals]
    _, starts, sizes = np.unique(pairs.entry[rivals], return_index=True, return_counts=True)
    is_kept = np.ones(len(pairs.entry), np.bool_)
    is_kept[rivals] = ranks == np.maximum.reduceat(ranks, starts).repeat(sizes)
    return pairs.where(is_kept)
