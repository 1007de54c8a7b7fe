"""What the entries of a table say of their variants: ID, position and alleles, wherever spelt.

An *entry* is a row of the table, so that `row` keeps its meaning of a variant in the stores. Its
columns are any of `tables.variant_table.IDENTITY`.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dscan.arrays import Array, Flags, Ints
from dscan.arrow import from_flags, from_numpy, from_text, scalar, text_bytes, to_numpy
from dscan.native import native
from dscan.study.key_index import NO_KEY

_COMPLEMENT = bytes.maketrans(b"ACGT", b"TGCA")
_CUTS_OF_NAME = 6
_NO_IDS = ("", ".", "NA", "#NA")


class Fit(IntEnum):
    """How the alleles of an entry fit those of a variant. Higher is better."""

    DIFFER = 0
    UNKNOWN = 1
    """There are none, or they are codes such as 1 and 2, or I and D."""
    OTHER_STRAND = 2
    SWAPPED = 3
    IN_ORDER = 4


class Alleles(NamedTuple):
    """Two alleles of each of some entries or variants, in upper case. One not given is empty."""

    first: pa.Array
    second: pa.Array

    def take(self, offsets: Ints) -> "Alleles":
        """Return the alleles at these offsets."""
        return Alleles(*(alleles.take(from_numpy(offsets)) for alleles in self))

    def where(self, is_own: Flags, others: "Alleles") -> "Alleles":
        """Return these alleles where `is_own`, and elsewhere the `others`."""
        if is_own.all():
            return self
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
        buffers = [None, pa.py_buffer(cuts), pa.py_buffer(content)]
        self._parts = pa.Array.from_buffers(pa.string(), len(cuts) - 1, buffers)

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


def alleles_in(entries: pa.RecordBatch, first: str, second: str) -> Alleles:
    """Return the alleles in two columns."""
    return Alleles(*(pc.ascii_upper(column_of(entries, name)) for name in (first, second)))


def identifying_alleles(entries: pa.RecordBatch) -> tuple[Alleles, Flags]:
    """Return the alleles that tell each entry's variant, and whether they come as REF and ALT.

    They are its REF and ALT, or else the bases spelt in its ID, or else any others that it gives.
    """
    names = entries.schema.names
    alleles = spelt = SpeltNames(column_of(entries, "id")).alleles()
    is_ordered = spelt.are_given
    if "effect_allele" in names or "other_allele" in names:
        alleles = alleles_in(entries, "other_allele", "effect_allele")
        if is_ordered.any():
            is_ordered &= spelt.are_bases
            alleles = spelt.where(is_ordered, alleles)
    if "ref" in names and "alt" in names:
        stated = alleles_in(entries, "ref", "alt")
        # PLINK 2 lists all of a record's ALTs, beside the one that it has tested.
        is_stated = stated.are_given & ~to_numpy(pc.match_substring(stated.second, ","))
        return stated.where(is_stated, alleles), is_stated | is_ordered
    return alleles, is_ordered


def fit_of(given: Alleles, stored: Alleles) -> Array:
    """Return the `Fit` of each entry's alleles to the REF and ALT of a variant."""
    fits = _same_strand_fit(given, stored)
    unfit = np.flatnonzero(fits == Fit.DIFFER)
    if len(unfit):
        given = given.take(unfit)
        stored = stored.take(unfit)
        is_turned = _same_strand_fit(given.on_other_strand(), stored) > Fit.DIFFER
        # A lone allele that fits only the other strand may as well be of another variant.
        fits[unfit[is_turned | ~(given.are_bases & stored.are_bases)]] = Fit.UNKNOWN
        fits[unfit[is_turned & given.are_given & (given.length_change == 0)]] = Fit.OTHER_STRAND
        fits[unfit[is_turned & given.are_given & (given.length_change > 0)]] = Fit.DIFFER
    return fits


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
    buffers = [None, pa.py_buffer(starts), pa.py_buffer(content.tobytes().translate(_COMPLEMENT))]
    return pc.utf8_reverse(pa.Array.from_buffers(pa.string(), len(alleles), buffers))


def _blank(length: int) -> pa.Array:
    """Return so many empty texts."""
    return pa.repeat(scalar(""), length)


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
