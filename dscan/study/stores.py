"""A scan's stores as one: the variants of each in turn, over the samples of the first."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dscan.arrays import Array, Bits, Counts, Empty, Flags, Ints, row_bytes, take_samples
from dscan.genotypes.calls import bare_contig
from dscan.genotypes.store.contigs import find_contig
from dscan.genotypes.store.reader import StoreReader
from dscan.messages.display import listing
from dscan.messages.errors import InputError
from dscan.options import as_list
from dscan.results.arrow import from_numpy, from_text
from dscan.results.text import escape_names, is_plain
from dscan.tables.escaping import as_word, original_names, remove_apostrophe
from dscan.tables.lists import Listed
from dscan.tables.samples import sample_order
from dscan.tables.variant_lists import listed_variants, named_variants

_IDS_AT_ONCE, _NAMES_AT_ONCE = 1 << 19, 1 << 15
_POSITION = r"[0-9]{1,18}|[0-9]{1,3}(?:,[0-9]{3}){1,5}"
PLACE = re.compile(f"(.+?):({_POSITION})(?:-({_POSITION})|:([^:]+):(.+))?")


class Stores:
    """A variant's `row` counts through all stores. So does a contig's code."""

    def __init__(self, readers: Sequence[StoreReader]) -> None:
        self.readers, self.first = list(readers), readers[0]
        self.starts = np.cumsum([0, *(reader.n_variants for reader in readers)])
        self.n_variants, self.n_samples = int(self.starts[-1]), self.first.n_samples

    @property
    def fingerprint(self) -> str:
        each = "".join(reader.fingerprint for reader in self.readers)
        return each if len(self.readers) == 1 else hashlib.sha256(each.encode()).hexdigest()

    def check_unchanged(self) -> None:
        for reader in self.readers:
            reader.check_unchanged()

    def forget(self) -> None:
        """Drop the arrays with a value for each variant. They are read again if needed."""
        for holder in (self, *self.readers):
            for name in ("contig", "position"):
                vars(holder).pop(name, None)

    def has(self, name: str) -> bool:
        return any(reader.has(name) for reader in self.readers)

    def span(self, place: int) -> range:
        return range(int(self.starts[place]), int(self.starts[place + 1]))

    def place_of(self, rows: Any) -> Any:
        return np.searchsorted(self.starts, rows, side="right") - 1

    def index(self, rows: Ints) -> Ints:
        """In each variant's own store."""
        index: Ints = rows - self.starts[self.place_of(rows)] if len(self.readers) > 1 else rows
        return index

    @cached_property
    def contigs(self) -> list[str]:
        return [name for reader in self.readers for name in reader.contigs]

    @cached_property
    def _first_codes(self) -> list[int]:
        codes: list[int] = np.cumsum([0, *(len(r.contigs) for r in self.readers)]).tolist()
        return codes

    def codes_in(self, place: int) -> tuple[int, ...]:
        """For each contig, the code of its namesake in one store, or else its own."""
        codes = list(range(len(self.contigs)))
        for code, name in enumerate(self.contigs):
            with suppress(InputError):
                own = find_contig(name, self.readers[place].contigs)
                codes[code] = self._first_codes[place] + own
        return tuple(codes)

    @cached_property
    def contig(self) -> Counts:
        return _joined(
            [r.contig + c for r, c in zip(self.readers, self._first_codes, strict=False)]
        )

    @cached_property
    def position(self) -> Ints:
        return _joined([reader.position for reader in self.readers])

    @cached_property
    def is_contig_0(self) -> Flags:
        """Of each contig: whether it is PLINK's for variants of unknown chromosome."""
        return np.array([bare_contig(name) == "0" for name in self.contigs])

    @cached_property
    def is_unmapped(self) -> Flags:
        """Of each contig: whether it is contig 0, or has no positions."""
        lasts = self.contig.searchsorted(np.arange(len(self.contigs)), "right") - 1
        flags: Flags = self.is_contig_0 | (self.position[lasts] == 0)
        return flags

    def chromosome(self, rows: Ints) -> Ints:
        """A number for each one's contig, which its namesake in another store shares."""
        numbers = np.arange(len(self.contigs))
        if len(self.readers) > 1:
            numbers = np.unique(list(map(bare_contig, self.contigs)), return_inverse=True)[1]
        return numbers[self.contig[rows]]

    def is_unplaced(self, rows: Ints) -> Flags:
        flags: Flags = (self.position[rows] == 0) | self.is_contig_0[self.contig[rows]]
        return flags

    def records(self, rows: Ints) -> Ints:
        """For ascending `rows`, the row of the first ALT of each one's record.

        A record's ALTs follow each other, with its position, ID and REF.
        """
        position = self.position[rows]
        tied = 1 + np.flatnonzero(position[1:] == position[:-1])
        tied = tied[(position[tied] > 0) & (self.contig[rows[tied]] == self.contig[rows[tied - 1]])]
        first = rows.copy()
        if len(tied):
            both = np.union1d(tied - 1, tied)
            ids, alleles = (self.rows(f"variant_{name}", rows[both]) for name in ("id", "allele"))
            now = both.searchsorted(tied)
            (ref, alt), (last_ref, last_alt) = alleles[now].T, alleles[now - 1].T
            first[tied[(ids[now] == ids[now - 1]) & (ref == last_ref) & (alt != last_alt)]] = 0
            np.maximum.accumulate(first, out=first)
        return first

    def rows(self, name: str, rows: Ints) -> Array:
        """A variant array's values."""
        if order := _ascending(rows):
            return self.rows(name, order[0])[order[1]]
        pieces = []
        for place, reader, own in self._split(rows):
            piece = reader.rows(name, own) if reader.has(name) else np.zeros(len(own), np.bool_)
            pieces.append(piece + self._first_codes[place] if name == "variant_contig" else piece)
        return _joined(pieces)

    def describe(self, row: int) -> dict[str, Any]:
        """A variant, for a manifest."""
        return {
            "index": int(self.index(np.array([row]))[0]),
            "id": str(self.rows("variant_id", np.array([row]))[0]),
            "chrom": self.contigs[self.contig[row]],
            "pos": int(self.position[row]),
        }

    def texts(self, name: str, rows: Ints, column: int = 0) -> list[pa.Array]:
        """As `rows`, for one column of text, in pieces."""
        if order := _ascending(rows):
            return [pa.concat_arrays(self.texts(name, order[0], column)).take(from_numpy(order[1]))]
        return [t for _, reader, own in self._split(rows) for t in reader.texts(name, own, column)]

    def calls(
        self, planes: Sequence[str], rows: Ints, empty: Empty | None = None
    ) -> dict[str, Bits]:
        """The named planes, less those that are empty."""
        if order := _ascending(rows):
            return {name: bits[order[1]] for name, bits in self.calls(planes, order[0]).items()}
        pieces = [
            (len(own), self._in_order(place, reader.calls(planes, own, empty)))
            for place, reader, own in self._split(rows)
        ]
        width = row_bytes(self.n_samples)
        return {
            plane: _joined(
                [c[plane] if plane in c else np.zeros((n, width), np.uint8) for n, c in pieces]
            )
            for plane in planes
            if any(plane in calls for _, calls in pieces)
        }

    def listed(self, path: Path) -> Listed:
        """The variants that a file names."""
        return listed_variants(path, self.n_variants, self.find_variants)

    def named(self, given: str | list[str]) -> Listed:
        """The variants of an option that takes files or names."""
        return named_variants(as_list(given), self.n_variants, self.find_variants)

    def planes(self, rows: Ints) -> Bits:
        """[het, hom_alt or missing; variant; byte]"""
        planes = np.zeros((3, len(rows), row_bytes(self.n_samples)), np.uint8)
        calls = self.calls(names := ("het", "hom_alt", "missing"), rows)
        for name, bits in calls.items():
            planes[names.index(name)] = bits
        return planes

    def original_ids(self, cells: Iterable[str]) -> dict[str, str]:
        """Map those of a file's cells that dscan wrote in an escaped form to their IDs."""
        rows = np.arange(self.n_variants)
        slices = np.split(rows, range(_IDS_AT_ONCE, len(rows), _IDS_AT_ONCE))
        if all(is_plain(ids) for some in slices for ids in self.texts("variant_id", some)):
            return {}
        return original_names(set(cells), self.rows("variant_id", rows))

    def find_variants(self, names: set[str]) -> dict[str, list[range]]:
        """The rows that each name stands for: as an ID, CHR:POS[:REF:ALT] or CHR:START-END."""
        if not (originals := self.original_ids(names)):
            return self._find_variants(names)
        meant = {name: originals.get(name, name) for name in names}
        found = self._find_variants(set(meant.values()))
        return {name: found[original] for name, original in meant.items() if original in found}

    def _find_variants(self, names: set[str]) -> dict[str, list[range]]:
        found, names = defaultdict(list), names - {"", "."}
        for reader, start in zip(self.readers, self.starts.tolist(), strict=False):
            for first in range(0, reader.n_variants, _IDS_AT_ONCE):
                ids = reader.column("variant_id", slice(first, first + _IDS_AT_ONCE)).tolist()
                for row, name in enumerate(ids, start + first):
                    if name in names:
                        found[name].append(range(row, row + 1))
        places, alleles = defaultdict(list), {}
        for name in names - found.keys():
            if place := PLACE.fullmatch(name):
                low, high = (int(end.replace(",", "")) for end in (place[2], place[3] or place[2]))
                places[place[1]].append((name, low, high + 1))
                if place[4]:
                    alleles[name] = {remove_apostrophe(place[4]), remove_apostrophe(place[5])}
        for reader, start in zip(self.readers, self.starts.tolist(), strict=False):
            for contig, wanted in places.items():
                try:
                    code = find_contig(contig, reader.contigs)
                except InputError:
                    continue
                first, stop = np.searchsorted(reader.contig, [code, code + 1]).tolist()
                ends = reader.position[first:stop].searchsorted([one[1:] for one in wanted])
                for (name, *_), (low, high) in zip(
                    wanted, (start + first + ends).tolist(), strict=True
                ):
                    if low < high:
                        found[name].append(range(low, high))
        spelt = [(name, row) for name in alleles for rows in found.pop(name, ()) for row in rows]
        if spelt:
            there = self.rows("variant_allele", np.array([row for _, row in spelt])).tolist()
            for (name, row), own in zip(spelt, there, strict=True):
                if set(own) == alleles[name]:
                    found[name].append(range(row, row + 1))
        return dict(found)

    def names(self, rows: Ints) -> list[str]:
        """Each one's ID; or CHR:POS:REF:ALT if it has none, or another of `rows` has it too."""
        return [name for some in self._names(rows) for name in some]

    def name_column(self, rows: Ints) -> pa.Array:
        """The same, in a fraction of the memory."""
        return pa.concat_arrays([from_text([]), *map(from_text, self._names(rows))])

    def _names(self, rows: Ints) -> Iterator[list[str]]:
        if not len(rows):
            return
        ids = pa.chunked_array(self.texts("variant_id", rows))
        # IDs such as `a b` and `a_b` differ, but would be written alike.
        words = pa.chunked_array([escape_names(piece, as_word) for piece in ids.chunks])
        slices = [slice(at, at + _NAMES_AT_ONCE) for at in range(0, len(rows), _NAMES_AT_ONCE)]

        def each_id() -> Iterator[str]:
            return chain.from_iterable(words[some].to_pylist() for some in slices)

        # Only the IDs whose hashes recur are held as strings.
        hashes = np.sort(np.fromiter(map(hash, each_id()), np.int64, len(rows)))
        recurring = set(np.unique(hashes[1:][hashes[1:] == hashes[:-1]]).tolist())
        times = Counter(name for name in each_id() if hash(name) in recurring) if recurring else {}
        unfit = {".", *(name for name, count in times.items() if count > 1)}
        is_escaped = not words.equals(ids)
        for some in slices:
            names: list[str] = ids[some].to_pylist()
            written = words[some].to_pylist() if is_escaped else names
            places = np.array([i for i, word in enumerate(written) if word in unfit], np.intp)
            if len(own := rows[some][places]):
                columns = self.contig[own], self.position[own], self.rows("variant_allele", own)
                for place, contig, at, (ref, alt) in zip(
                    *(c.tolist() for c in (places, *columns)), strict=True
                ):
                    names[place] = f"{self.contigs[contig]}:{at}:{ref}:{alt}"
            yield names

    @cached_property
    def in_every_store(self) -> Flags:
        """Of each of the first store's samples."""
        present = np.ones(self.n_samples, np.bool_)
        for columns in self._columns:
            if columns is not None:
                present &= columns >= 0
        return present

    @cached_property
    def _columns(self) -> list[Ints | None]:
        """Each store's place for the first one's samples: -1 if none, None if all the same."""
        return [None] + [_match_samples(self.first, other) for other in self.readers[1:]]

    def _in_order(self, place: int, calls: dict[str, Bits]) -> dict[str, Bits]:
        columns = self._columns[place]
        if columns is None:
            return calls
        # A few rows at a time, since a bit takes a byte in between.
        step = max(1, (4 << 20) // max(self.n_samples, self.readers[place].n_samples))
        starts = range(0, max(map(len, calls.values()), default=0), step)
        return {
            plane: _joined([take_samples(bits[s : s + step], columns) for s in starts])
            for plane, bits in calls.items()
        }

    def _split(self, rows: Ints) -> Iterator[tuple[int, StoreReader, Ints]]:
        cuts = np.searchsorted(rows, self.starts).tolist()
        for place, reader in enumerate(self.readers):
            if cuts[place] < cuts[place + 1]:
                yield place, reader, rows[cuts[place] : cuts[place + 1]] - self.starts[place]


def _ascending(rows: Ints) -> tuple[Ints, Ints] | None:
    """The distinct `rows` in order, and each one's place among them; None if they are so."""
    return None if np.all(rows[1:] > rows[:-1]) else np.unique(rows, return_inverse=True)


def _joined(pieces: list[Array]) -> Array:
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _match_samples(first: StoreReader, other: StoreReader) -> Ints | None:
    files = [reader.description["source"]["files"][0] for reader in (first, other)]
    order = sample_order(first.samples, other.samples, files)
    if order is not None and order.max() < 0:
        ours, theirs = (
            listing([*map(one.label, range(len(one.names)))], 3)
            for one in (first.samples, other.samples)
        )
        raise InputError(
            f"{files[0]} and {files[1]} have no sample in common: their names are {ours}; and "
            f"{theirs}. Name them alike."
        )
    return order
