"""Reads variants and calls from a store."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import pyarrow as pa

from dscan.arrays import Array, Bits, Counts, Empty, Ints
from dscan.fs import Folder
from dscan.genotypes.store import layout
from dscan.genotypes.store.chunks import ChunkedArray
from dscan.genotypes.store.contigs import find_contig
from dscan.messages.errors import Damaged, DscanError, InputError
from dscan.options import Region
from dscan.tables.samples import Samples


class StoreReader:
    """What scans need from a store. Variants are known by their index, from 0."""

    def __init__(self, path: Folder, fingerprint: str | None = None) -> None:
        """`fingerprint` is what `check_unchanged` expects; by default, the store's as it is now."""
        description = layout.description_at(path)
        if description is None and layout.description_at(path, layout.MATRIX_ATTRIBUTE):
            raise InputError(f"{path} is an LD matrix, not a store. Open it with xarray or zarr.")
        if description is None and layout.holds_store_arrays(path) and not layout.drafts(path):
            raise Damaged(f"{path / 'zarr.json'} is missing or damaged. {layout.REMEDY}")
        if description is None:
            raise InputError(
                f"{path} is not a dscan store, or its import did not finish. "
                "Make one with `dscan import`."
            )
        if description["format_version"] > layout.FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer dscan. Upgrade dscan to read it.")
        self.path, self.description = path, description
        self.fingerprint: str = fingerprint or description["fingerprint"]
        self.n_variants: int = description["variants"]
        self.n_samples: int = description["samples"]
        self._arrays: dict[str, ChunkedArray] = {}

    def check_unchanged(self) -> None:
        """Called after reading, this shows that what was read came from the expected store."""
        description = layout.description_at(self.path)
        if description is None or description["fingerprint"] != self.fingerprint:
            raise DscanError(
                f"The store {self.path} was replaced during the scan. Put the old one back to "
                "continue, or start again with --overwrite."
            )

    def has(self, name: str) -> bool:
        return layout.PLANE_ARRAYS.get(name, name) in self.description["arrays"]

    def column(self, name: str, rows: slice = slice(None)) -> Array:
        with self._reading():
            array = self._array(name)
            return array.rows(range(array.length)[rows])

    def text(self, name: str) -> list[str] | None:
        return self.column(name).tolist() if self.has(name) else None

    @cached_property
    def contigs(self) -> list[str]:
        return list(self.column("contig_id").tolist())

    @cached_property
    def samples(self) -> Samples:
        return Samples(self.column("sample_id").tolist(), self.text("sample_family"))

    @cached_property
    def contig(self) -> Counts:
        return self.column("variant_contig")

    @cached_property
    def position(self) -> Ints:
        return self.column("variant_position")

    def find(self, region: Region) -> range:
        """The variants of a region."""
        if str(region) in self.contigs:
            region = Region(str(region))
        code = find_contig(region.contig, self.contigs)
        first, stop = np.searchsorted(self.contig, [code, code + 1]).tolist()
        positions = self.position[first:stop]
        low, high = region.bounds or (0, positions[-1])
        found = range(
            first + int(np.count_nonzero(positions < low)),
            first + int(np.count_nonzero(positions <= high)),
        )
        if not found:
            raise InputError(
                f"The region {region} holds no variants. Those of {self.contigs[code]} lie from "
                f"{positions[0]:,} to {positions[-1]:,}: choose a region there."
            )
        return found

    def rows(self, name: str, variants: Ints, empty: Empty | None = None) -> Array:
        """An array's rows for ascending `variants`. Only chunks that hold one are read."""
        with self._reading():
            return self._array(name).rows(variants, empty)

    def texts(self, name: str, variants: Ints, column: int = 0) -> list[pa.Array]:
        """As `rows`, for one column of text, in pieces."""
        with self._reading():
            return self._array(name).texts(variants, column)

    def calls(
        self, planes: Sequence[str], variants: Ints, empty: Empty | None = None
    ) -> dict[str, Bits]:
        """The named planes for ascending `variants`, less those that are empty in this store."""
        return {
            plane: self.rows(layout.PLANE_ARRAYS[plane], variants, empty)
            for plane in planes
            if self.has(plane)
        }

    def chunks(self, name: str) -> Iterator[Array]:
        """All of an array, a few chunks at a time."""
        with self._reading():
            yield from self._array(name).in_pieces()

    def _array(self, name: str) -> ChunkedArray:
        if name not in self._arrays:
            expected = self.description.get("checksums", {}).get(name)
            self._arrays[name] = ChunkedArray(self.path, name, expected)
        return self._arrays[name]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, IsADirectoryError, RuntimeError, ValueError) as error:
            self.check_unchanged()
            raise Damaged(
                f"The store {self.path} is damaged or incomplete ({error}). {layout.REMEDY}"
            ) from error
        except OSError as error:
            raise DscanError(f"Cannot read the store {self.path}: {error}") from error
