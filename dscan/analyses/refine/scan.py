"""The scan that is to be refined: its hits, its phenotype, and its genotypes."""

import numpy as np
import pyarrow as pa
from msgspec import UNSET

from dscan.analyses.epistasis.result import EpistasisResult, EpistasisSummary
from dscan.analyses.null_model.model import NullModel
from dscan.analyses.rereading import reread_sample_data
from dscan.analyses.scanned import find_stores
from dscan.arrays import Columns, Flags, Ints, unpack
from dscan.arrow import from_numpy, to_numpy
from dscan.engine.variant_table import VariantTable
from dscan.fs import Folder, reading
from dscan.jobs import Context
from dscan.machine.resources import available_memory
from dscan.messages.display import counted, size
from dscan.messages.errors import DscanError, InputError
from dscan.options import RefineOptions
from dscan.results.manifest import Manifest, existing_manifest
from dscan.results.private import GROUP, MODEL, without_extremes, without_sample_data

# The table and its sorted copy, the new figures, and the arrays of the grouping.
_BYTES_PER_HIT = 1500


class FinishedScan:
    """A complete result of `dscan epistasis`, with the genotypes and samples behind it."""

    def __init__(self, folder: Folder, options: RefineOptions, context: Context) -> None:
        """Open the result, find its genotypes, and read its samples' groups and model."""
        self.folder = folder
        with reading(folder):
            self.manifest = existing_manifest(folder)
            _check_is_epistasis(folder, self.manifest)
            self._result = EpistasisResult(folder, warn=False)
            info = self._result.info_record()
            if not info.complete:
                raise InputError(
                    f"{folder} is unfinished, so hits may be lacking. Run the same scan again to "
                    "finish it, and then refine it."
                )
            self.variants_file = self._result.variants_file()
        self.hits = info.hits
        self.summary = EpistasisSummary.from_json(self.manifest.study).replace(
            threshold=info.study.threshold,
            permutations=info.study.permutations,
            extents=info.study.extents,
            warnings=info.study.warnings,
        )
        """What was known before the scan ran, with the outcome of any permutations."""
        if self.manifest.has_samples_inside:
            # The refined result is to say nothing of single samples, as those warnings may.
            self.variants_file = without_sample_data(self.variants_file)
            rounded = EpistasisSummary.from_json(without_extremes(self.summary.to_json()))
            self.summary = rounded.replace(has_model=UNSET, warnings=[])
        self._variants = VariantTable(pa.BufferReader(self.variants_file))
        moved = {"input": options.input, "input_b": options.input_b}
        self.stores = find_stores(info, self._variants.fingerprints(), lambda: context, moved)
        # A --pheno is checked even if it is not needed, lest it be taken to change the trait.
        saved = None if options.pheno else self._result.sample_data()
        self._sample_data = saved or reread_sample_data(
            info, self.stores, context.session, options.pheno
        )
        self.model = None
        """The null model, unless the scan tested nothing but tables of counts."""
        if MODEL in self._sample_data:
            self.model = NullModel.from_arrays(self._sample_data, self.summary.is_quantitative)
        found = self.summary.null_model
        rows = found.condition_rows if found else []
        self.conditions = np.array(rows, np.int64)
        """The rows of the variants that this model is conditioned on."""

    @property
    def has_named_conditions(self) -> bool:
        """Tell whether the scan was conditioned on variants that the user named."""
        found = self.summary.null_model
        return bool(found and found.condition_rows and not found.is_selected)

    @property
    def is_mixed(self) -> bool:
        """Tell whether the scan had a mixed model."""
        return bool(self.model and self.model.whitener)

    @property
    def is_additive(self) -> bool:
        """Tell whether the scan tested only the product of the two ALT counts."""
        return self.summary.method == "additive"

    def input_paths(self) -> list[object]:
        """Return the scan's own folders and its inputs."""
        return self._result.input_paths()

    def group(self, name: str) -> Flags:
        """Return which samples were in one of the scan's groups, such as `case`."""
        return unpack(self._sample_data[GROUP + name], self.stores.n_samples)

    def single_tests(self) -> Columns:
        """Return the `row`, `status` and `p_single` of each variant that the scan counted."""
        return self._variants.columns(["row", "status", "p_single"])

    def read_hits(self) -> pa.Table:
        """Read the hits, best first, unless there is too little memory to refine them."""
        needed = self.hits * _BYTES_PER_HIT
        if needed > available_memory():
            raise DscanError(
                f"Refining {counted(self.hits, 'hit')} needs about {size(needed)} of memory here, "
                f"and {size(available_memory())} is free. Scan with a lower --max-p, or with --top."
            )
        with reading(self.folder):
            hits = self._result.to_arrow()
        if "means" in hits.column_names and self.manifest.has_samples_inside:
            # The mean of a cell of one sample is that sample's value.
            counts, means = (np.array(hits[name].to_pylist()) for name in ("counts", "means"))
            shown = from_numpy(np.where(counts > 1, means, np.nan).reshape(-1, 9))
            hits = hits.set_column(hits.column_names.index("means"), "means", shown)
        return hits

    def variant_rows(self, hits: pa.Table) -> Ints:
        """Return the rows of the hits' variants in the stores, as [hit, a or b]."""

        def read_column(name: str) -> Ints:
            empty = from_numpy(np.empty(0, np.int64))
            return to_numpy(pa.concat_arrays([empty, *hits[name].chunks]))

        inputs = np.array([0, len(self.stores.readers) - 1])
        if self.summary.region_pairs:
            inputs = np.array([pair.inputs for pair in self.summary.region_pairs])
            inputs = inputs[read_column("region_pair")]
        indexes = np.stack([read_column("index_a"), read_column("index_b")], 1)
        rows: Ints = indexes + self.stores.starts[inputs]
        return rows


def _check_is_epistasis(folder: Folder, manifest: Manifest) -> None:
    """Refuse a result of any analysis but `dscan epistasis`."""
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
