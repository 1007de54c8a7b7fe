"""Finding the variants that each entry of a table could be, by its ID and else by its position."""

from collections.abc import Callable, Sequence
from functools import cached_property
from threading import Lock
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dscan.arrays import Array, Flags, Ints
from dscan.arrow import batch_of, distinct, from_flags, from_text, text_bytes, to_numpy
from dscan.genotypes.store.reader import StoreReader
from dscan.machine.cores import core_count
from dscan.machine.threads import Pool
from dscan.results.text import is_plain
from dscan.study.contig_index import ContigIndex
from dscan.study.identity import (
    Alleles,
    Fit,
    SpeltNames,
    column_of,
    fit_of,
    id_keys,
    identifying_alleles,
)
from dscan.study.key_index import NO_KEY, KeyIndex
from dscan.tables.escaping import original_names

_BATCH_ENTRIES = 1 << 16
_MOST_THREADS = 4
_POSITION_BITS = 40
_ALLELE_COLUMNS = {"effect_allele", "alt"}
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
    """Variants by their IDs and positions. `read_texts` gives their `id`, `ref` or `alt`."""

    def __init__(
        self,
        contigs: Sequence[str],
        codes: Array,
        positions: Ints,
        read_texts: Callable[[str], Sequence[pa.Array]],
    ) -> None:
        self.n_variants = len(positions)
        self._contigs = ContigIndex(contigs)
        self._codes = codes
        self._positions = positions
        self._read_texts = read_texts
        self._lock = Lock()

    @classmethod
    def of_store(cls, store: StoreReader) -> "VariantIndex":
        """Make the index of all variants of a store."""

        def read_texts(name: str) -> list[pa.Array]:
            """Read a whole column of text."""
            array = "variant_id" if name == "id" else "variant_allele"
            return store.texts(array, np.arange(store.n_variants), int(name == "alt"))

        return cls(store.contigs, store.contig, store.position, read_texts)

    @cached_property
    def _by_id(self) -> tuple[KeyIndex, bool]:
        """Index the variants that have an ID, and tell whether no ID is ever escaped."""
        ids = self._read_texts("id")
        return KeyIndex(np.concatenate([*map(id_keys, ids)])), all(map(is_plain, ids))

    @cached_property
    def _by_position(self) -> KeyIndex:
        """Index the variants that have a position."""
        return KeyIndex(np.where(self._positions > 0, self.keys(slice(None)), NO_KEY))

    @cached_property
    def alleles(self) -> Alleles:
        """Read each variant's REF and ALT."""
        texts = (map(pc.ascii_upper, self._read_texts(name)) for name in ("ref", "alt"))
        return Alleles(*(pa.concat_arrays([*column]) for column in texts))

    def keys(self, rows: Array | slice) -> Ints:
        """Return one integer for the contig and position of each of these variants."""
        return self._codes[rows].astype(np.int64) << _POSITION_BITS | self._positions[rows]

    def search(self, entries: pa.Table) -> Search:
        """Find the variants that each entry fits best. It may fit several equally well."""
        names = entries.column_names
        with Pool(min(core_count(), _MOST_THREADS, 1 + len(entries) // _BATCH_ENTRIES)) as pool:
            if _ALLELE_COLUMNS.intersection(names):
                pool.start(self._locked_alleles)
            by_id, are_plain = self._by_id if "id" in names else (KeyIndex(np.empty(0)), True)
            entries = entries if are_plain else self._unescape(entries)
            batches = entries.to_batches(_BATCH_ENTRIES) or [batch_of({"id": from_text([])})]
            if "second_id" in names:
                batches = [_with_useful_ids(batch, by_id) for batch in batches]
            starts = np.cumsum([0, *map(len, batches)]).tolist()
            keys, conflicts, moved = self._place(batches, pool)
            parts = pool.map(
                lambda part: self._candidates(by_id, *part),
                zip(batches, np.split(keys, starts[1:-1]), starts, strict=False),
            )
            best = _keep_best(Candidates.join([*parts]))
        elsewhere = best.entry[best.has_id & ~best.has_position & (keys != NO_KEY)[best.entry]]
        conflicts = np.union1d(conflicts, elsewhere[self._are_taken(keys[elsewhere])])
        return Search(best, conflicts, moved)

    def _locked_alleles(self) -> Alleles:
        """Return the `alleles`, which only one of several threads reads."""
        with self._lock:
            return self.alleles

    def _unescape(self, entries: pa.Table) -> pa.Table:
        """Replace the IDs that dscan wrote in an escaped form by those that they stand for."""
        cells = entries["id"].to_pylist()
        originals = original_names(set(cells), pa.chunked_array(self._read_texts("id")).to_pylist())
        ids = from_text([originals.get(cell, cell) for cell in cells])
        return entries.set_column(entries.column_names.index("id"), "id", ids)

    def _place(self, batches: list[pa.RecordBatch], pool: Pool) -> tuple[Ints, Ints, int]:
        """Return each entry's `keys`, or NO_KEY, and the `conflicts` and `moved` of a `Search`.

        Where columns and IDs give different positions, as for two genome builds, those count that
        more variants have.
        """
        keys = self._keys_of([_stated_places(batch) for batch in batches])
        spelt = self._keys_of([*pool.map(_spelt_places, batches)])
        differing = np.flatnonzero((keys != spelt) & (keys != NO_KEY) & (spelt != NO_KEY))
        is_stated_taken = self._are_taken(keys[differing])
        is_spelt_taken = self._are_taken(spelt[differing])
        np.copyto(keys, spelt, where=keys == NO_KEY)
        if is_spelt_taken.sum() <= is_stated_taken.sum():
            return keys, differing[is_spelt_taken], 0
        keys[differing] = spelt[differing]
        return keys, differing[:0], len(differing)

    def _keys_of(self, places: list[tuple[list[str], Array, Ints]]) -> Ints:
        """Return the `keys` of each batch's contigs, their offsets and positions."""
        code_of = self._contigs.codes_of([*{name for names, _, _ in places for name in names}])
        keys = np.zeros(sum(len(positions) for _, _, positions in places), np.int64)
        start = 0
        for names, offsets, positions in places:
            codes = np.array([code_of.get(name, -1) for name in names], np.int64)
            if codes.max(initial=-1) >= 0:
                joined = (codes << _POSITION_BITS)[offsets] | positions
                keys[start : start + len(joined)] = joined * ((joined > 0) & (positions > 0))
            start += len(positions)
        return keys

    def _are_taken(self, keys: Ints) -> Flags:
        """Flag the `keys` at which a variant lies."""
        return self._by_position.has(keys) if len(keys) else np.zeros(0, np.bool_)

    def _candidates(
        self, by_id: KeyIndex, batch: pa.RecordBatch, keys: Ints, first_entry: int
    ) -> Candidates:
        """Pair a batch's entries with variants by ID, and by position if no ID's alleles fit."""
        alleles, is_ordered = identifying_alleles(batch)

        def compare(entries: Ints, rows: Array, has_id: bool) -> Candidates:
            """Compare the alleles and positions of some entries with those of their variants."""
            fits = np.full(len(rows), Fit.UNKNOWN, np.int8)
            is_indel = np.zeros(len(rows), np.bool_)
            if len(rows) and any(len(text_bytes(column)[0]) for column in alleles):
                given = alleles.take(entries)
                stored = self._locked_alleles().take(rows)
                fits = fit_of(given, stored)
                is_indel = stored.length_change > 0
            return Candidates(
                entry=(first_entry + entries).astype(np.int32),
                row=rows,
                fit=fits,
                has_id=np.full(len(rows), has_id),
                has_position=self.keys(rows) == keys[entries]
                if keys.any()
                else np.zeros_like(is_indel),
                is_ordered=is_ordered[entries],
                is_indel=is_indel,
            )

        pairs = compare(*by_id.find(id_keys(column_of(batch, "id"), keys != NO_KEY)), True)
        open_keys = keys.copy()
        is_settled = (pairs.fit > Fit.DIFFER) & ~(pairs.is_indel & (pairs.fit == Fit.SWAPPED))
        open_keys[pairs.entry[is_settled] - first_entry] = NO_KEY
        if open_keys.any():
            with self._lock:
                by_position = self._by_position
            pairs = Candidates.join([pairs, compare(*by_position.find(open_keys), False)])
        is_sorted = np.all(pairs.entry[1:] >= pairs.entry[:-1])
        return pairs if is_sorted else pairs.where(pairs.entry.argsort(kind="stable"))


def _with_useful_ids(batch: pa.RecordBatch, by_id: KeyIndex) -> pa.RecordBatch:
    """Replace each ID that no variant has by the second, if that is known or spells a position."""
    first, second = batch["id"], batch["second_id"]
    is_useful = by_id.has(id_keys(second)) | (SpeltNames(second).positions > 0)
    ids = pc.if_else(from_flags(is_useful & ~by_id.has(id_keys(first))), second, first)
    return batch.set_column(batch.schema.names.index("id"), "id", ids)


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
    spelt = SpeltNames(column_of(batch, "id"))
    if not spelt.positions.any():
        return _no_places(len(batch))
    return *distinct(spelt.contigs()), spelt.positions


def flag_repeats(ascending: Array) -> Flags:
    """Flag the values that occur more than once."""
    flags = np.zeros(len(ascending), np.bool_)
    flags[1:] = ascending[1:] == ascending[:-1]
    flags[:-1] |= flags[1:]
    return flags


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
    pairs.fit[is_swapped & order_counts & pairs.is_indel] = Fit.DIFFER
    rivals = np.flatnonzero(flag_repeats(pairs.entry))
    if not len(rivals):
        return pairs
    ranks = 4 * pairs.fit[rivals] + 2 * pairs.has_id[rivals] + pairs.has_position[rivals]
    _, starts, sizes = np.unique(pairs.entry[rivals], return_index=True, return_counts=True)
    is_kept = np.ones(len(pairs.entry), np.bool_)
    is_kept[rivals] = ranks == np.maximum.reduceat(ranks, starts).repeat(sizes)
    return pairs.where(is_kept)
