"""A job's stores as one: the variants of each in turn, over the samples of the first."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from dscan.arrays import Array, Bits, Counts, Empty, Flags, Ints, row_bytes, take_samples
from dscan.arrow import from_numpy, from_text
from dscan.genotypes.calls import bare_contig
from dscan.genotypes.formats.matrices.calls import NO_POSITION
from dscan.genotypes.store.reader import StoreReader
from dscan.messages.display import listing
from dscan.messages.errors import InputError
from dscan.results.records import VariantLabel
from dscan.results.text import escape_names
from dscan.study.contig_index import ContigIndex
from dscan.study.variant_search import VariantSearch
from dscan.tables.escaping import as_word
from dscan.tables.lists import Listed
from dscan.tables.reader import Source
from dscan.tables.samples import sample_order

_NAMES_AT_ONCE = 1 << 15
_CALL_PLANES = ("het", "hom_alt", "missing")


class Stores:
    """The stores that a job reads. A variant's `row` and a contig's code count through all."""

    def __init__(self, readers: Sequence[StoreReader]) -> None:
        self.readers = list(readers)
        self.first = readers[0]
        self.starts = np.cumsum([0, *(reader.n_variants for reader in readers)])
        self.n_variants = int(self.starts[-1])
        self.n_samples = self.first.n_samples

    @property
    def fingerprint(self) -> str:
        """Return a digest of the genotypes of all the stores."""
        joined = "".join(reader.fingerprint for reader in self.readers)
        return joined if len(self.readers) == 1 else hashlib.sha256(joined.encode()).hexdigest()

    def check_unchanged(self) -> None:
        """Raise an error if any store has been replaced since it was opened."""
        for reader in self.readers:
            reader.check_unchanged()

    def forget(self) -> None:
        """Free the cached contigs and positions of the variants. They are read again if needed."""
        for holder in (self, *self.readers):
            for name in ("contig", "position"):
                vars(holder).pop(name, None)

    def has(self, name: str) -> bool:
        """Tell whether any of the stores has an array of this name."""
        return any(reader.has(name) for reader in self.readers)

    def span(self, store_number: int) -> range:
        """Return the rows of all variants of one store."""
        return range(int(self.starts[store_number]), int(self.starts[store_number + 1]))

    def store_number_of(self, rows: Any) -> Any:
        """Return the number of the store that holds each of `rows`, or a single row."""
        return np.searchsorted(self.starts, rows, side="right") - 1

    def index(self, rows: Ints) -> Ints:
        """Convert rows to each variant's index within its own store."""
        index: Ints = (
            rows - self.starts[self.store_number_of(rows)] if len(self.readers) > 1 else rows
        )
        return index

    @cached_property
    def contigs(self) -> list[str]:
        """List the names of all the stores' contigs, by code."""
        return [name for reader in self.readers for name in reader.contigs]

    @cached_property
    def contig_indexes(self) -> list[ContigIndex]:
        """Return, for each store, an index from a contig's name to its code within that store."""
        return [ContigIndex(reader.contigs) for reader in self.readers]

    @cached_property
    def _first_codes(self) -> list[int]:
        """List the code of each store's first contig, and then the number of all contigs."""
        codes: list[int] = np.cumsum([0, *(len(r.contigs) for r in self.readers)]).tolist()
        return codes

    def codes_in(self, store_number: int) -> tuple[int, ...]:
        """Map each contig's code to that of the same contig in one store, or else to itself."""
        index = self.contig_indexes[store_number]
        first_code = self._first_codes[store_number]
        return tuple(
            code if code_there is None else first_code + code_there
            for code, code_there in enumerate(map(index.code_of, self.contigs))
        )

    @cached_property
    def contig(self) -> Counts:
        """Return the code of each row's contig."""
        return _concatenate(
            [r.contig + c for r, c in zip(self.readers, self._first_codes, strict=False)]
        )

    @cached_property
    def position(self) -> Ints:
        """Return the base-pair position of each row."""
        return _concatenate([reader.position for reader in self.readers])

    @cached_property
    def is_contig_0(self) -> Flags:
        """Flag each contig that is named 0, which is PLINK's name for an unknown chromosome."""
        return np.array([bare_contig(name) == "0" for name in self.contigs])

    @cached_property
    def is_unmapped(self) -> Flags:
        """Flag each contig on which no distance is known: contig 0, and any without positions."""
        last_rows = self.contig.searchsorted(np.arange(len(self.contigs)), "right") - 1
        flags: Flags = self.is_contig_0 | (self.position[last_rows] == 0)
        return flags

    @cached_property
    def is_numbered(self) -> Flags:
        """Flag each contig whose positions only number its variants, as the input had none."""
        edges = self.contig.searchsorted(np.arange(len(self.contigs) + 1))
        counts = np.diff(edges)
        first = self.position[np.minimum(edges[:-1], self.n_variants - 1)]
        last = self.position[edges[1:] - 1]
        # An import's filters leave gaps in the numbers, and a table's run on through its contigs.
        numbered = [reader.description["notes"].get(NO_POSITION, 0) for reader in self.readers]
        is_noted = last <= np.repeat(numbered, np.diff(self._first_codes))
        flags: Flags = (last > 0) & (is_noted | ((first == 1) & (last == counts) & (counts > 1)))
        return flags

    def chromosome(self, rows: Ints) -> Ints:
        """Number the contig of each of `rows`, such that all stores' chromosome 1 is one number."""
        numbers = np.arange(len(self.contigs))
        if len(self.readers) > 1:
            numbers = np.unique(list(map(bare_contig, self.contigs)), return_inverse=True)[1]
        return numbers[self.contig[rows]]

    def is_unplaced(self, rows: Ints) -> Flags:
        """Flag those of `rows` that lie at position 0 or on contig 0."""
        flags: Flags = (self.position[rows] == 0) | self.is_contig_0[self.contig[rows]]
        return flags

    def lacks_distances(self, rows: Ints) -> Flags:
        """Flag those of `rows` that are unplaced, or are placed only by their order."""
        flags: Flags = self.is_unplaced(rows) | self.is_numbered[self.contig[rows]]
        return flags

    def records(self, rows: Ints) -> Ints:
        """Return, for ascending `rows`, the row of the first ALT of each one's VCF record.

        A record's ALTs follow each other, and share its position, ID and REF.
        """
        position = self.position[rows]
        # The offsets of the variants that lie where the one before them does.
        tied = 1 + np.flatnonzero(position[1:] == position[:-1])
        tied = tied[(position[tied] > 0) & (self.contig[rows[tied]] == self.contig[rows[tied - 1]])]
        records = rows.copy()
        if len(tied):
            compared = np.union1d(tied - 1, tied)
            ids = self.rows("variant_id", rows[compared])
            ref, alt = self.rows("variant_allele", rows[compared]).T
            later = compared.searchsorted(tied)
            earlier = later - 1
            is_further_alt = (
                (ids[later] == ids[earlier])
                & (ref[later] == ref[earlier])
                & (alt[later] != alt[earlier])
            )
            # The running maximum then gives each further ALT the row of the first.
            records[tied[is_further_alt]] = 0
            np.maximum.accumulate(records, out=records)
        return records

    def rows(self, name: str, rows: Ints) -> Array:
        """Read the values of a per-variant array, such as `variant_id`, for `rows` in any order."""
        if not _is_ascending(rows):
            distinct, offsets = np.unique(rows, return_inverse=True)
            return self.rows(name, distinct)[offsets]
        pieces = []
        for store_number, reader, indexes in self._split_by_store(rows):
            if reader.has(name):
                values = reader.rows(name, indexes)
            else:
                values = np.zeros(len(indexes), np.bool_)
            if name == "variant_contig":
                values = values + self._first_codes[store_number]
            pieces.append(values)
        return _concatenate(pieces)

    def describe(self, row: int) -> VariantLabel:
        """Return a variant's index, ID, contig and position, for a summary."""
        return VariantLabel(
            index=int(self.index(np.array([row]))[0]),
            id=str(self.rows("variant_id", np.array([row]))[0]),
            chrom=self.contigs[self.contig[row]],
            pos=int(self.position[row]),
        )

    def texts(self, name: str, rows: Ints, column: int = 0) -> list[pa.Array]:
        """Read one column of a per-variant text array for `rows`, as consecutive Arrow arrays."""
        if not _is_ascending(rows):
            distinct, offsets = np.unique(rows, return_inverse=True)
            return [pa.concat_arrays(self.texts(name, distinct, column)).take(from_numpy(offsets))]
        return [
            piece
            for _, reader, indexes in self._split_by_store(rows)
            for piece in reader.texts(name, indexes, column)
        ]

    def calls(
        self, planes: Sequence[str], rows: Ints, empty: Empty | None = None
    ) -> dict[str, Bits]:
        """Read the named bit planes of `rows`, leaving out those that no store has."""
        if not _is_ascending(rows):
            distinct, offsets = np.unique(rows, return_inverse=True)
            return {name: bits[offsets] for name, bits in self.calls(planes, distinct).items()}
        pieces = [
            (len(indexes), self._reorder_samples(number, reader.calls(planes, indexes, empty)))
            for number, reader, indexes in self._split_by_store(rows)
        ]
        width = row_bytes(self.n_samples)
        return {
            plane: _concatenate(
                [
                    calls[plane] if plane in calls else np.zeros((length, width), np.uint8)
                    for length, calls in pieces
                ]
            )
            for plane in planes
            if any(plane in calls for _, calls in pieces)
        }

    def listed(self, source: Source) -> Listed:
        """Read a file that lists variants, and flag their rows."""
        return VariantSearch(self.readers).listed(source)

    def named(self, given: str | list[str]) -> Listed:
        """Flag the rows of the variants in an option that takes files or variant names."""
        return VariantSearch(self.readers).named(given)

    def planes(self, rows: Ints) -> Bits:
        """Read the calls of `rows` as one array [het, hom_alt or missing; variant; byte]."""
        planes = np.zeros((3, len(rows), row_bytes(self.n_samples)), np.uint8)
        for name, bits in self.calls(_CALL_PLANES, rows).items():
            planes[_CALL_PLANES.index(name)] = bits
        return planes

    def names(self, rows: Ints) -> list[str]:
        """Name each of `rows` by its ID, or by CHR:POS:REF:ALT if that is absent or shared."""
        return [name for batch in self._names_in_batches(rows) for name in batch]

    def name_column(self, rows: Ints) -> pa.Array:
        """Return the `names` of `rows` as an Arrow array, which takes far less memory."""
        return pa.concat_arrays([from_text([]), *map(from_text, self._names_in_batches(rows))])

    def _names_in_batches(self, rows: Ints) -> Iterator[list[str]]:
        """Yield the `names` of `rows` in order, some thousands at a time."""
        if not len(rows):
            return
        ids = pa.chunked_array(self.texts("variant_id", rows))
        # IDs such as `a b` and `a_b` differ, but would be written alike.
        words = pa.chunked_array([escape_names(piece, as_word) for piece in ids.chunks])
        batches = [slice(at, at + _NAMES_AT_ONCE) for at in range(0, len(rows), _NAMES_AT_ONCE)]
        unusable = {".", *_repeated_texts(words, batches)}
        is_escaped = not words.equals(ids)
        for batch in batches:
            names: list[str] = ids[batch].to_pylist()
            written = words[batch].to_pylist() if is_escaped else names
            offsets = [offset for offset, word in enumerate(written) if word in unusable]
            if offsets:
                replacements = self._names_by_position(rows[batch][offsets])
                for offset, name in zip(offsets, replacements, strict=True):
                    names[offset] = name
            yield names

    def _names_by_position(self, rows: Ints) -> list[str]:
        """Name each of `rows` CHR:POS:REF:ALT."""
        columns = self.contig[rows], self.position[rows], self.rows("variant_allele", rows)
        return [
            f"{self.contigs[code]}:{position}:{ref}:{alt}"
            for code, position, (ref, alt) in zip(*(c.tolist() for c in columns), strict=True)
        ]

    @cached_property
    def in_every_store(self) -> Flags:
        """Flag those of the first store's samples that all the other stores have too."""
        present = np.ones(self.n_samples, np.bool_)
        for order in self._sample_orders:
            if order is not None:
                present &= order >= 0
        return present

    @cached_property
    def _sample_orders(self) -> list[Ints | None]:
        """List, for each store, where it has the first store's samples (see `sample_order`)."""
        return [None] + [_match_samples(self.first, other) for other in self.readers[1:]]

    def _reorder_samples(self, store_number: int, calls: dict[str, Bits]) -> dict[str, Bits]:
        """Put the samples of one store's bit planes into the order of the first store."""
        order = self._sample_orders[store_number]
        if order is None:
            return calls
        # A few rows at a time, since a bit takes a byte in between.
        step = max(1, (4 << 20) // max(self.n_samples, self.readers[store_number].n_samples))
        starts = range(0, max(map(len, calls.values()), default=0), step)
        return {
            plane: _concatenate([take_samples(bits[at : at + step], order) for at in starts])
            for plane, bits in calls.items()
        }

    def _split_by_store(self, rows: Ints) -> Iterator[tuple[int, StoreReader, Ints]]:
        """Yield each store that holds any of ascending `rows`: its number, reader and indexes."""
        cuts = np.searchsorted(rows, self.starts).tolist()
        for number, reader in enumerate(self.readers):
            start, stop = cuts[number : number + 2]
            if start < stop:
                yield number, reader, rows[start:stop] - self.starts[number]


def _is_ascending(rows: Ints) -> bool:
    """Tell whether `rows` ascend, without repeats."""
    return bool(np.all(rows[1:] > rows[:-1]))


def _repeated_texts(texts: pa.ChunkedArray, batches: list[slice]) -> set[str]:
    """Return the texts that occur more than once, without holding all of them as strings."""

    def each_text() -> Iterator[str]:
        """Yield the texts as strings, converting one batch at a time."""
        return chain.from_iterable(texts[batch].to_pylist() for batch in batches)

    hashes = np.sort(np.fromiter(map(hash, each_text()), np.int64, len(texts)))
    repeated_hashes = set(np.unique(hashes[1:][hashes[1:] == hashes[:-1]]).tolist())
    if not repeated_hashes:
        return set()
    times = Counter(text for text in each_text() if hash(text) in repeated_hashes)
    return {text for text, count in times.items() if count > 1}


def _concatenate(pieces: list[Array]) -> Array:
    """Concatenate arrays, without copying a lone one."""
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _match_samples(first: StoreReader, other: StoreReader) -> Ints | None:
    """Return the `sample_order` of two stores, and refuse them if they share no sample."""
    files = [reader.description["source"]["files"][0] for reader in (first, other)]
    order = sample_order(first.samples, other.samples, files)
    if order is not None and order.max() < 0:
        first_names, other_names = (
            listing([*map(samples.label, range(len(samples.names)))], 3)
            for samples in (first.samples, other.samples)
        )
        raise InputError(
            f"{files[0]} and {files[1]} have no sample in common: their names are {first_names}; "
            f"and {other_names}. Name them alike."
        )
    return order
