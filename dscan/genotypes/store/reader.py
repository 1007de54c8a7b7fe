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
    """An open store, from which scans read. A variant is known by its index, from 0."""

    def __init__(self, path: Folder, fingerprint: str | None = None) -> None:
        """Read and check the description of the store at `path`.

        `fingerprint` is what `check_unchanged` expects; by default, the store's as it is now.
        """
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
        self.path = path
        self.description = description
        self.fingerprint: str = fingerprint or description["fingerprint"]
        self.n_variants: int = description["variants"]
        self.n_samples: int = description["samples"]
        self._arrays: dict[str, ChunkedArray] = {}

    def check_unchanged(self) -> None:
        """Raise an error if the store has been replaced since it was opened.

        Called after reading, it shows that what was read came from the expected store.
        """
        description = layout.description_at(self.path)
        if description is None or description["fingerprint"] != self.fingerprint:
            raise DscanError(
                f"The store {self.path} was replaced during the scan. Put the old one back to "
                "continue, or start again with --overwrite."
            )

    def has(self, name: str) -> bool:
        """Tell whether the store has the array or the plane of this name."""
        return layout.PLANE_ARRAYS.get(name, name) in self.description["arrays"]

    def column(self, name: str, rows: slice = slice(None)) -> Array:
        """Read an array, or a slice of its rows."""
        with self._reporting_damage():
            array = self._array(name)
            return array.rows(range(array.length)[rows])

    def text(self, name: str) -> list[str] | None:
        """Read an array of text as a list, or return None if the store lacks it."""
        return self.column(name).tolist() if self.has(name) else None

    @cached_property
    def contigs(self) -> list[str]:
        """Return the names of the contigs, in the store's order."""
        return list(self.column("contig_id").tolist())

    @cached_property
    def samples(self) -> Samples:
        """Return the names and families of the samples."""
        return Samples(self.column("sample_id").tolist(), self.text("sample_family"))

    @cached_property
    def contig(self) -> Counts:
        """Return each variant's contig, as an offset into `contigs`."""
        return self.column("variant_contig")

    @cached_property
    def position(self) -> Ints:
        """Return each variant's base-pair position."""
        return self.column("variant_position")

    def find(self, region: Region) -> range:
        """Return the indexes of the variants in a region, and refuse a region that has none."""
        if str(region) in self.contigs:
            region = Region(str(region))
        code = find_contig(region.contig, self.contigs)
        first, stop = np.searchsorted(self.contig, [code, code + 1]).tolist()
        positions = self.position[first:stop]
        low, high = region.bounds or (0, positions[-1])
        indexes = range(
            first + int(np.count_nonzero(positions < low)),
            first + int(np.count_nonzero(positions <= high)),
        )
        if not indexes:
            raise InputError(
                f"The region {region} holds no variants. Those of {self.contigs[code]} lie from "
                f"{positions[0]:,} to {positions[-1]:,}: choose a region there."
            )
        return indexes

    def rows(self, name: str, variants: Ints, empty: Empty | None = None) -> Array:
        """Read an array's rows for the ascending indexes `variants`.

        Only chunks that hold one are read. `empty`, if given, allocates the array to fill.
        """
        with self._reporting_damage():
            return self._array(name).rows(variants, empty)

    def texts(self, name: str, variants: Ints, column: int = 0) -> list[pa.Array]:
        """Read one column of text for the ascending indexes `variants`, as Arrow arrays."""
        with self._reporting_damage():
            return self._array(name).texts(variants, column)

    def calls(
        self, planes: Sequence[str], variants: Ints, empty: Empty | None = None
    ) -> dict[str, Bits]:
        """Read the named bit planes for the ascending indexes `variants`.

        A plane that has no bit set in the whole store is left out.
        """
        return {
            plane: self.rows(layout.PLANE_ARRAYS[plane], variants, empty)
            for plane in planes
            if self.has(plane)
        }

    def chunks(self, name: str) -> Iterator[Array]:
        """Yield all rows of an array, a few chunks at a time."""
        with self._reporting_damage():
            yield from self._array(name).in_pieces()

    def _array(self, name: str) -> ChunkedArray:
        """Return the array of this name, which is opened on first use."""
        if name not in self._arrays:
            expected = self.description.get("checksums", {}).get(name)
            self._arrays[name] = ChunkedArray(self.path, name, expected)
        return self._arrays[name]

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        """Turn a failed read into an error that calls the store damaged, replaced or unreadable."""
        try:
            yield
        except (FileNotFoundError, IsADirectoryError, RuntimeError, ValueError) as error:
            self.check_unchanged()
            raise Damaged(
                f"The store {self.path} is damaged or incomplete ({error}). {layout.REMEDY}"
            ) from error
        except OSError as error:
            raise DscanError(f"Cannot read the store {self.path}: {error}") from error
