"""What the entries of a table say of their variants: ID, position and alleles, wherever spelt.

An *entry* is a row of the table, so that `row` keeps its meaning of a variant in the stores. Its
columns are any of `tables.variant_table.IDENTITY`.
"""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dscan.arrays import Array, Flags, Ints
from dscan.arrow import from_flags, from_numpy, from_text, from_text_bytes, text_bytes, to_numpy
from dscan.native import native
from dscan.study.key_index import NO_KEY

_COMPLEMENT = bytes.maketrans(b"ACGT", b"TGCA")
_CUTS_OF_NAME = 6
_INDEL_CODES = from_text(["I", "D", "INS", "DEL", "-", "+", "*", "<DEL>", "<INS>"])
_NO_IDS = ("", ".", "NA", "#NA")


class Fit(IntEnum):
    """How the alleles of an entry fit those of a variant. Higher is better."""

    DIFFER = 0
    LONE_OTHER_STRAND = 1
    """The entry's only allele fits the other strand, so it may belong to another variant."""
    UNKNOWN = 2
    """The entry has no alleles, or codes such as 1 and 2, or the indel padded with more bases."""
    OTHER_STRAND = 3
    SWAPPED = 4
    IN_ORDER = 5


class Alleles(NamedTuple):
    """Two alleles of each of some entries or variants, in upper case. One not given is empty."""

    first: pa.Array
    second: pa.Array

    def take(self, offsets: Ints) -> "Alleles":
        """Return the alleles at these offsets."""
        if len(offsets) and np.all(np.diff(offsets) == 1):
            return Alleles(*(alleles.slice(offsets[0], len(offsets)) for alleles in self))
        return Alleles(*(alleles.take(from_numpy(offsets)) for alleles in self))

    def where(self, is_own: Flags, others: "Alleles") -> "Alleles":
        """Return these alleles where `is_own`, and elsewhere the `others`."""
        if is_own.all() or not is_own.any():
            return self if is_own.all() else others
        mask = from_flags(is_own)
        return Alleles(*(pc.if_else(mask, *pair) for pair in zip(self, others, strict=True)))

    def on_other_strand(self) -> "Alleles":
        """Return the reverse complements."""
        return Alleles(*map(_reverse_complement, self))

    @property
    def are_bases(self) -> Flags:
        """Flag the pairs that hold nothing but A, C, G and T."""
        first, second = (lengths(pc.ascii_ltrim(alleles, "ACGT")) for alleles in self)
        flags: Flags = first + second == 0
        return flags

    @property
    def are_given(self) -> Flags:
        """Flag the pairs in which neither allele is empty."""
        flags: Flags = (lengths(self.first) > 0) & (lengths(self.second) > 0)
        return flags

    @property
    def are_indel(self) -> Flags:
        """Flag the pairs that differ in length, or have a code for an insertion or a deletion."""
        first, second = (to_numpy(pc.is_in(alleles, _INDEL_CODES)) for alleles in self)
        flags: Flags = first | second | (self.are_given & (self.length_change > 0))
        return flags

    @property
    def length_change(self) -> Array:
        """Return how many bases one allele has more than the other, which is 0 but for an indel."""
        change: Array = np.abs(lengths(self.first) - lengths(self.second))
        return change


class SpeltNames:
    """What IDs such as 1:500:A:G spell. For other IDs, the texts are empty and the position 0."""

    def __init__(self, ids: pa.Array) -> None:
        content, starts = text_bytes(ids)
        self.positions = np.empty(len(ids), np.int64)
        cuts = np.full(_CUTS_OF_NAME * len(ids) + 1, len(content), np.int32)
        native.split_variant_names(content, starts, self.positions, cuts[:-1])
        self._parts = from_text_bytes(content, cuts)

    def contigs(self) -> pa.Array:
        """Return the contig in each ID."""
        return self._part(0)

    def alleles(self) -> Alleles:
        """Return the two alleles in each ID."""
        return Alleles(pc.ascii_upper(self._part(2)), pc.ascii_upper(self._part(4)))

    def _part(self, cut: int) -> pa.Array:
        """Return the text of each ID from one of its cuts to the next."""
        if not self.positions.any():
            return _blank(len(self.positions))
        return self._parts.take(from_numpy(np.arange(cut, len(self._parts), _CUTS_OF_NAME)))


def id_keys(ids: pa.Array, has_position: Flags | bool = False) -> Array:
    """Return a hash of each ID, or NO_KEY for a missing one.

    NA counts as an ID only where no position could stand in for it.
    """
    keys = _hash_texts(ids)
    empty, dot, *words = _hash_texts(from_text(_NO_IDS))
    keys[(keys == empty) | (keys == dot) | (np.isin(keys, words) & has_position)] = NO_KEY
    return keys


def _hash_texts(texts: pa.Array) -> Array:
    """Return 64 bits for each text."""
    hashes = np.empty(len(texts), np.uint64)
    native.hash_texts(*text_bytes(texts), hashes)
    return hashes


def column_of(entries: pa.RecordBatch, name: str) -> pa.Array:
    """Return a column of text, which is empty if the table lacks it."""
    return entries[name] if name in entries.schema.names else _blank(len(entries))


def other_and_effect_alleles(entries: pa.RecordBatch, in_id: str | None = None) -> Alleles:
    """Return each entry's other allele, which may be empty, and its effect allele.

    The other is the first single allele in any column or the ID that is not the effect allele.
    Without a column of those, `in_id` says which of the ID's it is: `first` or `last`.
    """
    names = entries.schema.names
    if "effect_allele" not in names and in_id:
        spelt = SpeltNames(column_of(entries, "id")).alleles()
        return spelt if in_id == "last" else Alleles(spelt.second, spelt.first)
    effects = pc.ascii_upper(column_of(entries, "effect_allele"))

    def candidates() -> Iterator[pa.Array]:
        """Yield the columns that may hold the other allele."""
        for name in filter(names.__contains__, ("other_allele", "allele_1", "ref", "alt")):
            yield pc.ascii_upper(entries[name])
        yield from SpeltNames(column_of(entries, "id")).alleles()

    others = _blank(len(entries))
    is_open = np.ones(len(entries), np.bool_)
    for alleles in candidates():
        fits = is_open & _are_single(alleles) & ~to_numpy(pc.equal(alleles, effects))
        others = alleles if fits.all() else pc.if_else(from_flags(fits), alleles, others)
        is_open &= ~fits
        if not is_open.any():
            break
    return Alleles(others, effects)


def identifying_alleles(entries: pa.RecordBatch) -> tuple[Alleles, Flags]:
    """Return the alleles that tell each entry's variant, and whether they come as REF and ALT.

    They are its REF and ALT, or else the bases spelt in its ID, or else any others that it gives.
    """
    names = entries.schema.names
    stated = Alleles(*(pc.ascii_upper(column_of(entries, name)) for name in ("ref", "alt")))
    is_stated = np.zeros(len(entries), np.bool_)
    if "ref" in names and "alt" in names:
        is_stated = _are_single(stated.first) & _are_single(stated.second)
        if is_stated.all():
            return stated, is_stated
    alleles = spelt = SpeltNames(column_of(entries, "id")).alleles()
    is_spelt = spelt.are_given
    if "effect_allele" in names or "other_allele" in names:
        is_spelt &= spelt.are_bases if is_spelt.any() else False
        alleles = (
            spelt if is_spelt.all() else spelt.where(is_spelt, other_and_effect_alleles(entries))
        )
    return stated.where(is_stated, alleles), is_stated | is_spelt


def _are_single(alleles: pa.Array) -> Flags:
    """Flag the cells with one allele. PLINK 2 lists all of a record's ALTs between commas."""
    flags: Flags = lengths(alleles) > 0
    if (text_bytes(alleles)[0] == ord(",")).any():
        flags &= ~to_numpy(pc.match_substring(alleles, ","))
    return flags


def fit_of(given: Alleles, stored: Alleles) -> Array:
    """Return the `Fit` of each entry's alleles to the REF and ALT of a variant."""
    fits = _same_strand_fit(given, stored)
    unfit = np.flatnonzero(fits == Fit.DIFFER)
    if len(unfit):
        fits[unfit] = _loose_fit(given.take(unfit), stored.take(unfit))
    return fits


def _loose_fit(given: Alleles, stored: Alleles) -> Array:
    """Return the `Fit` of alleles that are not written as the variant's are."""
    fits = np.zeros(len(given.first), np.int8)
    # Codes tell nothing, except that a SNP is no indel.
    is_snp = [
        alleles.are_bases & alleles.are_given & ~alleles.are_indel for alleles in (given, stored)
    ]
    is_other_kind = (is_snp[0] & stored.are_indel) | (is_snp[1] & given.are_indel)
    fits[~(given.are_bases & stored.are_bases) & ~is_other_kind] = Fit.UNKNOWN
    is_turned = _same_strand_fit(given.on_other_strand(), stored) > Fit.DIFFER
    fits[is_turned & ~given.are_given] = Fit.LONE_OTHER_STRAND
    fits[is_turned & is_snp[0]] = Fit.OTHER_STRAND
    alike = np.flatnonzero(
        given.are_given & given.are_indel & (given.length_change == stored.length_change)
    )
    columns = (column.to_pylist() for column in (*given.take(alike), *stored.take(alike)))
    for offset, first, second, ref, alt in zip(alike, *columns, strict=True):
        if _trimmed(first, second) == _trimmed(ref, alt):
            fits[offset] = Fit.UNKNOWN
    return fits


def _trimmed(first: str, second: str) -> set[str]:
    """Return an indel's alleles without the bases that both end in, as AT>ATT is A>AT."""
    while len(first) > 1 and len(second) > 1 and first[-1] == second[-1]:
        first = first[:-1]
        second = second[:-1]
    return {first, second}


def _same_strand_fit(given: Alleles, stored: Alleles) -> Array:
    """Return the `Fit` of alleles as they are written."""
    lacks_first, lacks_second = (lengths(alleles) == 0 for alleles in given)

    def holds(first: pa.Array, second: pa.Array) -> Flags:
        """Flag the entries whose alleles are these, as far as they are given."""
        flags: Flags = lacks_first | to_numpy(pc.equal(given.first, first))
        flags &= lacks_second | to_numpy(pc.equal(given.second, second))
        return flags

    fits = np.zeros(len(lacks_first), np.int8)
    fits[holds(stored.second, stored.first)] = Fit.SWAPPED
    fits[holds(*stored)] = Fit.IN_ORDER
    fits[lacks_first & lacks_second] = Fit.UNKNOWN
    return fits


def lengths(texts: pa.Array) -> Array:
    """Return the number of bytes in each text."""
    return to_numpy(pc.binary_length(texts))


def _reverse_complement(alleles: pa.Array) -> pa.Array:
    """Return each allele as it reads on the other strand."""
    content, starts = text_bytes(alleles)
    return pc.utf8_reverse(from_text_bytes(content.tobytes().translate(_COMPLEMENT), starts))


def _blank(length: int) -> pa.Array:
    """Return so many empty texts."""
    return from_text_bytes(b"", np.zeros(length + 1, np.int32))


def entry_names(entries: pa.Table, offsets: Ints) -> list[str]:
    """Return the names that a table gives some of its entries: the ID, or else CHR:POS."""
    named = entries.select([n for n in ("id", "contig", "position") if n in entries.column_names])
    ascending, order = np.unique(offsets, return_inverse=True)
    names = [
        f"{entry['contig']}:{entry['position']}"
        if entry.get("id", "") in _NO_IDS and entry.keys() >= {"contig", "position"}
        else entry["id"]
        for entry in take_entries(named, ascending).to_pylist()
    ]
    return [names[offset] for offset in order]


def take_entries(entries: pa.Table, offsets: Ints) -> pa.Table:
    """Return the entries at ascending offsets. Unlike Arrow's `take`, this copies no others."""
    is_taken = np.zeros(len(entries), np.bool_)
    is_taken[offsets] = True
    return entries.filter(from_flags(is_taken))
