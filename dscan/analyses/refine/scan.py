"""The scan that is to be refined: its hits, its phenotype, and its genotypes."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from dscan.analyses.adjustment import Adjustment
from dscan.analyses.epistasis.result import EpistasisResult
from dscan.analyses.rereading import reread_sample_data
from dscan.analyses.scanned import find_stores
from dscan.arrays import Columns, Flags, Ints, unpack
from dscan.engine.variant_table import VariantTable
from dscan.fs import Folder, reading
from dscan.machine.resources import available_memory
from dscan.messages.display import counted, size
from dscan.messages.errors import DscanError, InputError
from dscan.options import RefineOptions
from dscan.results.arrow import from_numpy, to_numpy
from dscan.results.manifest import existing_manifest
from dscan.results.private import GROUP, MODEL, without_extremes, without_sample_data
from dscan.study import Stores

if TYPE_CHECKING:
    from dscan.jobs.job import Job

# The table and its sorted copy, the new figures, and the arrays of the grouping.
_BYTES_A_HIT = 1500


class Scan:
    def __init__(self, folder: Folder) -> None:
        with reading(folder):
            self.folder, self.manifest = folder, (manifest := existing_manifest(folder))
            if manifest.scan == "refine":
                raise InputError(
                    f"{folder} is refined already. To use other covariates, refine the scan that "
                    f"it came from: {manifest.study['refined_from']}."
                )
            if manifest.scan != "epistasis":
                raise InputError(
                    f"{folder} is a result of `dscan {manifest.scan}`, which has no "
                    "phenotype. Give one of `dscan epistasis`."
                )
            self._result = EpistasisResult(folder, warn=False)
            if not (info := self._result.info())["complete"]:
                raise InputError(
                    f"{folder} is unfinished, so hits may be lacking. Run the same scan again to "
                    "finish it, and then refine it."
                )
            self.variants, self.hits = self._result.variants_file(), int(info["hits"])
        self._info = info
        self.is_additive = info["method"] == "additive"
        later = ("threshold", "permutations", "extents")
        self.description = manifest.study | {key: info[key] for key in later if key in info}
        if manifest.has_samples_inside:
            self._leave_out_single_samples()
        self._table = VariantTable(pa.BufferReader(self.variants))

    def _leave_out_single_samples(self) -> None:
        """Drop what a result before format 3 says of them, since the refined one is to say none."""
        self.variants = without_sample_data(self.variants)
        self.description = without_extremes(self.description)
        self.description.pop("has_model", None)

    def open_inputs(self, options: RefineOptions, job: "Job") -> Stores:
        """Return the scan's stores, and read its groups of samples and its `model`."""
        moved = {"input": options.input, "input_b": options.input_b}
        stores = find_stores(self._info, self._table.fingerprints(), lambda: job.inputs, moved)
        # A --pheno is checked even if it is not needed, lest it be taken to change the trait.
        data = None if options.pheno else self._result.sample_data()
        self._sample_data = data or reread_sample_data(
            self._info, stores, job.session, options.pheno
        )
        self.model = None
        """If it was a regression: its samples, trait and covariates."""
        if MODEL in self._sample_data:
            is_quantity = "cases" not in self._info["samples"]
            self.model = Adjustment.from_array(self._sample_data[MODEL], is_quantity)
        return stores

    def input_paths(self) -> list[object]:
        return self._result.input_paths()

    def group(self, name: str, samples: int) -> Flags:
        return unpack(self._sample_data[GROUP + name], samples)

    def single_tests(self) -> Columns:
        """The `row`, `status` and `p_single` of each variant that the scan counted."""
        return self._table.columns(["row", "status", "p_single"])

    def table(self) -> pa.Table:
        """The hits, best first."""
        if (needed := self.hits * _BYTES_A_HIT) > available_memory():
            raise DscanError(
                f"Refining {counted(self.hits, 'hit')} needs about {size(needed)} of memory here, "
                f"and {size(available_memory())} is free. Scan with a lower --max-p, or with --top."
            )
        with reading(self.folder):
            hits = self._result.to_arrow()
        if "means" in hits.column_names and self.manifest.has_samples_inside:
            counts, means = (np.array(hits[name].to_pylist()) for name in ("counts", "means"))
            shown = from_numpy(np.where(counts > 1, means, np.nan).reshape(-1, 9))
            hits = hits.set_column(hits.column_names.index("means"), "means", shown)
        return hits

    def rows(self, table: pa.Table, stores: Stores) -> Ints:
        """[hit, a or b]: the variants' rows in `stores`."""

        def column(name: str) -> Ints:
            return to_numpy(
                pa.concat_arrays([from_numpy(np.empty(0, np.int64)), *table[name].chunks])
            )

        places = np.array([0, len(stores.readers) - 1])
        if listed := self.manifest.study.get("region_pairs"):
            places = np.array([[pair.get(f"input_{side}", 0) for side in "ab"] for pair in listed])
            places = places[column("region_pair")]
        rows: Ints = np.stack([column("index_a"), column("index_b")], 1) + stores.starts[places]
        return rows
