"""The genotypes, samples and variants behind a result, for pictures of more than its hits."""

from contextlib import ExitStack
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from dscan.analyses.scanned import find_stores
from dscan.arrays import Columns, Flags, Ints, unpack
from dscan.engine.variant_table import VariantTable
from dscan.figures.genome import AxisExtent
from dscan.messages.errors import InputError
from dscan.results.private import GROUP
from dscan.results.records import ResultInfo
from dscan.results.result import Result
from dscan.study import Status, Stores

if TYPE_CHECKING:
    from dscan.jobs.context import Context

SIDE_A = 1
SIDE_B = 2
"""The bits of a variant's `sides`."""


class ScanInputs(ExitStack):
    """A scan's inputs, opened on first use. Leaving the `with` block removes any new import."""

    def __init__(self, result: Result, info: ResultInfo[Any]) -> None:
        super().__init__()
        self._result = result
        self._info = info
        content = result.variants_file()
        self._table = VariantTable(pa.BufferReader(content)) if content else None

    @cached_property
    def stores(self) -> Stores:
        """Return the scan's genotypes. An `InputError` says why they are gone."""

        @cache
        def open_context() -> "Context":
            """Return a context in which genotype files can be imported again."""
            from dscan.jobs.scratch import scratch_context

            return self.enter_context(scratch_context())

        if not self._table:
            raise InputError(f"{self._info.path} has no table of variants.")
        return find_stores(self._info, self._table.fingerprints(), open_context, {})

    @cached_property
    def sample_data(self) -> Columns:
        """Return the scan's groups of samples and its model. An `InputError` says why not."""
        if data := self._result.sample_data():
            return data
        from dscan.analyses.rereading import reread_sample_data

        return reread_sample_data(self._info, self.stores)

    @cached_property
    def are_available(self) -> bool:
        """Tell whether the genotypes and the sample data are at hand. That may take an import."""
        try:
            return bool(self.stores and self.sample_data)
        except InputError:
            return False

    def group(self, name: str) -> Flags:
        """Flag the samples of the scan's group `all`, `case` or `control`."""
        return unpack(self.sample_data[GROUP + name], self.stores.n_samples)

    def paired_variants(self, *names: str) -> Columns:
        """Return `row`, `status` and any of the named columns, of the variants that were paired."""
        if not self._table:
            return dict.fromkeys(("row", "status", *names), np.empty(0, np.int64))
        columns = self._table.columns(["row", "status", *filter(self._table.has, names)])
        if "sides" in names and "sides" not in columns:
            columns["sides"] = self._sides_from_extents(columns["row"])
        was_paired = columns["status"] <= Status.MARGINAL
        return {name: column[was_paired] for name, column in columns.items()}

    def _sides_from_extents(self, rows: Ints) -> Ints:
        """Work out each variant's `sides` from the extents, since format 1 did not record them."""
        stores = self.stores
        extents = self._info.study.extents
        contigs = np.array(stores.contigs)[stores.contig[rows]]
        positions = stores.position[rows]
        sides = np.zeros(len(rows), np.int64)
        last_store = len(stores.readers) - 1
        for bit, side_extents, store in ((SIDE_A, extents.a, 0), (SIDE_B, extents.b, last_store)):
            is_in_store = stores.store_number_of(rows) == store
            for extent in side_extents:
                is_within = (extent.first <= positions) & (positions <= extent.last)
                sides[is_in_store & (contigs == extent.contig) & is_within] |= bit
        return sides

    def labels(self, *names: str) -> Columns:
        """Return the named columns of the paired variants, such as `chrom`, as hits have them."""
        if not self._table:
            return dict.fromkeys(names, np.empty(0))
        table = self._table.labels(names)
        return {name: np.asarray(table[name]) for name in names}

    def index_extents(self) -> list[AxisExtent]:
        """Return the first and the last index of the paired variants on each contig."""
        contigs, indexes = self.labels("chrom", "index").values()
        if not len(contigs):
            return []
        borders = 1 + np.flatnonzero(contigs[1:] != contigs[:-1])
        firsts = np.append(0, borders)
        lasts = np.append(borders, len(contigs)) - 1
        return [
            AxisExtent(contigs[first], int(indexes[first]), int(indexes[last]))
            for first, last in zip(firsts, lasts, strict=True)
        ]
