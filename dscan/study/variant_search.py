"""Finding all the variants that lists and options name, in all of a job's stores."""

import re
from collections.abc import Iterator, Sequence
from os.path import expanduser, isfile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dscan.arrays import Flags, Ints
from dscan.arrow import from_flags, whole
from dscan.genotypes.store.reader import StoreReader
from dscan.messages.display import excerpt
from dscan.messages.errors import InputError
from dscan.options import Frame, as_list
from dscan.options.variant_sets import FILE_NAME, words_in
from dscan.study.contig_index import ContigIndex
from dscan.study.identity import Fit, entry_names
from dscan.study.variant_index import VariantIndex
from dscan.tables.lists import Listed
from dscan.tables.reader import Source
from dscan.tables.variant_lists import entries_named, read_variant_list

_BASES = r"[0-9]{1,18}|[0-9]{1,3}(?:,[0-9]{3}){1,5}"
_RANGE = re.compile(f"(.+?):({_BASES})-({_BASES})")


class VariantSearch:
    """A search of some stores, whose rows count through them all."""

    def __init__(self, readers: Sequence[StoreReader]) -> None:
        self._readers = readers
        self._indexes = [*map(VariantIndex.of_store, readers)]
        self._starts = np.cumsum([0, *(reader.n_variants for reader in readers)]).tolist()

    def spans(self, entries: pa.Table) -> tuple[Ints, Ints, Ints]:
        """Return each run of rows that an entry names: its entry, its first row and its stop."""
        spans = [np.empty((0, 3), np.int64)]
        for reader, index, first_row in zip(
            self._readers, self._indexes, self._starts, strict=False
        ):
            best = index.search(entries).best
            best = best.where(best.fit > Fit.DIFFER)
            is_found = np.zeros(len(entries), np.bool_)
            is_found[best.entry] = True
            ranges = np.array([*_rows_of_ranges(reader, entries, ~is_found)], np.int64)
            for part in (
                np.column_stack([best.entry, best.row, best.row + np.int64(1)]),
                ranges.reshape(-1, 3),
            ):
                spans.append(part + np.array([0, first_row, first_row]))
        offsets, starts, stops = np.concatenate(spans).T
        return offsets, starts, stops

    def known(self, names: set[str]) -> set[str]:
        """Pick the names that are an ID, a position or a range of the genotypes."""
        listed = [*names]
        return {listed[offset] for offset in self.spans(entries_named(listed))[0].tolist()}

    def listed(self, source: Source) -> Listed:
        """Read a file that lists variants, and flag their rows."""
        return self._flag(read_variant_list(source, self._starts[-1], self.known))

    def named(self, given: str | list[str]) -> Listed:
        """Flag the rows of the variants in an option that takes files or variants' names."""
        frames = [text for text in as_list(given) if isinstance(text, Frame)]
        words = [word for text in as_list(given) if text not in frames for word in words_in(text)]
        files = {word: expanduser(word) for word in words if isfile(expanduser(word))}
        parts = [self._flag(entries_named({*words} - files.keys()))]
        for word in parts[0].absent:
            if files or FILE_NAME.fullmatch(word) or ("/" in word and ":" not in word):
                raise InputError(
                    f"{excerpt(word, 200)} is neither a file nor a variant of the genotypes. Check "
                    "its spelling."
                )
        parts += map(self.listed, [*files.values(), *frames])
        absent = tuple(name for part in parts for name in part.absent)
        return Listed(np.any([part.chosen for part in parts], axis=0), len(absent), absent)

    def _flag(self, entries: pa.Table) -> Listed:
        """Flag the rows that the entries name, and list the entries that name none as absent."""
        offsets, starts, stops = self.spans(entries)
        opened, closed = (
            np.bincount(ends, minlength=self._starts[-1] + 1) for ends in (starts, stops)
        )
        absent = sorted({*absent_names(entries, offsets)})
        return Listed((opened - closed).cumsum()[:-1] > 0, len(absent), tuple(absent))


def absent_names(entries: pa.Table, found: Ints) -> list[str]:
    """Name the entries whose offsets are not among those `found`."""
    return entry_names(entries, np.flatnonzero(np.bincount(found, minlength=len(entries)) == 0))


def _rows_of_ranges(
    store: StoreReader, entries: pa.Table, is_open: Flags
) -> Iterator[tuple[int, int, int]]:
    """Yield the offset, first row and stop of each open entry that is a range with variants."""
    if "id" not in entries.column_names or not is_open.any():
        return
    is_open = is_open & whole(pc.match_substring(entries["id"], "-"))
    names = entries["id"].filter(from_flags(is_open)).to_pylist()
    matches = zip(np.flatnonzero(is_open).tolist(), map(_RANGE.fullmatch, names), strict=True)
    ranges = {offset: match.groups() for offset, match in matches if match}
    code_of = ContigIndex(store.contigs).codes_of([*{contig for contig, _, _ in ranges.values()}])
    contig_starts = store.contig.searchsorted(np.arange(len(store.contigs) + 1)).tolist()
    for offset, (contig, *ends) in ranges.items():
        if contig in code_of:
            first, stop = contig_starts[code_of[contig] : code_of[contig] + 2]
            low, high = (int(text.replace(",", "")) for text in ends)
            start, stop = first + store.position[first:stop].searchsorted([low, high + 1])
            if start < stop:
                yield offset, start, stop
