"""The genotypes, samples and variants behind a result, for pictures of more than its hits."""

from contextlib import ExitStack
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from dscan.analyses.scanned import find_stores
from dscan.arrays import Columns, Flags, Ints, unpack
from dscan.engine.variant_table import VariantTable
from dscan.messages.errors import InputError
from dscan.plots.genome import Extent
from dscan.results.private import GROUP
from dscan.results.result import Result
from dscan.results.summary import Info
from dscan.study import Status, Stores

if TYPE_CHECKING:
    from dscan.jobs.inputs import Inputs


class Scanned(ExitStack):
    """A scan's genotypes, for pictures. Leaving its `with` block removes any that it imported."""

    def __init__(self, result: Result, info: Info) -> None:
        super().__init__()
        self._result, self._info = result, info
        self._extents: Any = info.get("extents")
        content = result.variants_file()
        self._table = VariantTable(pa.BufferReader(content)) if content else None

    @cached_property
    def stores(self) -> Stores:
        """Return the scan's genotypes. An `InputError` says why they are gone."""

        @cache
        def inputs() -> "Inputs":
            from dscan.jobs.driver import scratch_job

            return self.enter_context(scratch_job()).inputs

        if not self._table:
            raise InputError(f"{self._info['path']} has no table of variants.")
        return find_stores(self._info, self._table.fingerprints(), inputs, {})

    @cached_property
    def sample_data(self) -> Columns:
        """Return the scan's groups and model. An `InputError` says why they are gone."""
        if data := self._result.sample_data():
            return data
        from dscan.analyses.rereading import reread_sample_data

        return reread_sample_data(self._info, self.stores)

    @cached_property
    def has_inputs(self) -> bool:
        """Tell whether both are at hand, which may take an import to find out."""
        try:
            return bool(self.stores and self.sample_data)
        except InputError:
            return False

    def group(self, name: str) -> Flags:
        return unpack(self.sample_data[GROUP + name], self.stores.n_samples)

    def variants(self, *names: str) -> Columns:
        """Of those that were paired: the `row`, the `status`, and the named columns."""
        if not self._table:
            return dict.fromkeys(("row", "status", *names), np.empty(0, np.int64))
        columns = self._table.columns(["row", "status", *filter(self._table.has, names)])
        if "sides" in names and "sides" not in columns:
            columns["sides"] = self._sides(columns["row"])
        return {name: own[columns["status"] <= Status.MARGINAL] for name, own in columns.items()}

    def _sides(self, rows: Ints) -> Ints:
        """1 for side a and 2 for side b, from the extents, for a result of format 1."""
        stores, sides = self.stores, np.zeros(len(rows), np.int64)
        contigs, positions = np.array(stores.contigs)[stores.contig[rows]], stores.position[rows]
        for bit, side, place in ((1, "a", 0), (2, "b", len(stores.readers) - 1)):
            for contig, first, last in self._extents[side]:
                sides |= bit * (
                    (stores.place_of(rows) == place)
                    & (contigs == contig)
                    & (first <= positions)
                    & (positions <= last)
                )
        return sides

    def labels(self, *names: str) -> Columns:
        """Those columns of the variants that were paired, as the rows have them."""
        if not self._table:
            return dict.fromkeys(names, np.empty(0))
        table = self._table.labels(names)
        return {name: np.asarray(table[name]) for name in names}

    def index_extents(self) -> list[Extent]:
        """The first and last index on each contig."""
        contigs, indexes = self.labels("chrom", "index").values()
        ends = np.flatnonzero(np.append(contigs[1:] != contigs[:-1], True)[: len(contigs)])
        starts = np.append(0, ends + 1)[:-1]
        return [*map(Extent, contigs[ends], indexes[starts].tolist(), indexes[ends].tolist())]
