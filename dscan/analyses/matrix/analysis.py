"""The pass that fills a matrix of correlations, and writing it in the format that was asked for."""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec import UNSET

from dscan.analyses.covariate_model import complete_model, read_covariates
from dscan.analyses.ld.correlation import (
    Correlator,
    describe_correlation,
    moments_of,
    native_side,
)
from dscan.analyses.ld.pairs import controls_if_any
from dscan.analyses.matrix import npy, text
from dscan.analyses.matrix.result import (
    TABLES,
    LdMatrix,
    MatrixSummary,
    check_room,
    describe_matrix,
    table_beside,
)
from dscan.analyses.matrix.sides import rectangle_rules, spans_of_sides, variants_of_side
from dscan.analyses.matrix.statistics import MatchedStatistics
from dscan.arrays import Array, Ints, pack
from dscan.engine import Pairs, PairSpec, Pass
from dscan.engine.dense import Cells, Dense, MatrixWriter, TileValues
from dscan.fs import unique
from dscan.fs.targets import InputPaths
from dscan.jobs import Execution, Fingerprint, Fingerprints, JobPlan, PairAnalysis
from dscan.jobs.analysis import NUMBERS
from dscan.kernels import GenotypePacking, Screen
from dscan.machine.resources import available_memory
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.native import native
from dscan.options import MatrixOptions
from dscan.results.log import State
from dscan.results.manifest import Manifest
from dscan.results.records import AnalysisInfo, Json, Provenance
from dscan.results.summary import SummaryRows
from dscan.study import Selection

# Every pair of a tile travels to the submitting process. Rows whose length is a power of two
# would compete for a few sets of the cache, and a tile would take five times as long to transpose.
_LARGEST_BLOCK = 2000
# Of tiles that are with the workers or on their way back. As much again may wait to be written.
_MOST_BYTES_OUT = 256 << 20
_CELLS_AT_ONCE = 1 << 21


@dataclass(eq=False)
class Correlations(Dense):
    """Fills tiles with r natively, since NumPy would take several times as long as the counting."""

    samples: int

    def screen(self, packing: int) -> Screen:
        return Screen("r2_genotype", 0.0)

    def fill(self, tile: TileValues, pairs: Pairs) -> None:
        """Compute r for a batch of pairs, and write it into their tile."""
        native.fill_correlations(
            np.ascontiguousarray(pairs.counts),
            native_side(pairs.a),
            native_side(pairs.b),
            self.samples,
            tile.first_a,
            tile.first_b,
            tile.is_symmetric,
            tile.values,
        )


class Matrix(PairAnalysis[MatrixOptions]):
    """`dscan ld-matrix`."""

    name = "ld-matrix"
    options_class = MatrixOptions
    summary_class = MatrixSummary
    summary: MatrixSummary
    output_starts = rb"\x93NUMPY|" + NUMBERS, rb"index\tchrom\t.*\tcounted_allele\t"
    keeps_every_pair = True

    @classmethod
    def files(cls, output: Path | None, options: MatrixOptions) -> list[Path]:
        """List the matrix's file or Zarr group, and any tables of variants beside it."""
        if output is None:
            return []
        if output.suffix.lower() == ".npy" or text.suffix_of(output) in text.SUFFIXES:
            return [output, *(table_beside(output, table) for table in TABLES)]
        if output.suffix.lower() != ".zarr":
            raise InputError(
                f"{output} names no format for a matrix. End it in .npy, .zarr or, for text, .ld."
            )
        # A link may lead to a larger disk, and a draft can be renamed only within that.
        return [output.resolve()]

    @classmethod
    def check_file(cls, path: Path, inputs: InputPaths, overwrite: bool) -> None:
        """Refuse a file, or a Zarr group, that may not be written."""
        if text.suffix_of(path) in (".npy", *text.SUFFIXES):
            return super().check_file(path, inputs, overwrite)
        # Zarr is slow to import, and the other outputs have no use for it.
        from dscan.analyses.matrix.zarr_group import check_group

        check_group(path, inputs, overwrite)

    def read_side_files(self) -> Fingerprints:
        """Read any covariates, and any summary statistics whose order the matrix is to follow."""
        options = self.options
        self._model, fingerprints = read_covariates(self, options)
        self._statistics = None
        if options.stats:
            self._statistics = MatchedStatistics(options, self.study)
            self.study = self.study.only(self._statistics.used)
        digest = self._statistics.fingerprint if self._statistics else None
        return fingerprints | {"stats_fingerprint": Fingerprint(digest, "summary statistics")}

    def plan(self) -> JobPlan:
        """Choose the matrix's variants, check that it has room, and plan its pass."""
        study = self.study
        model = self._model and complete_model(self, self._model, self.options.pcs)
        selection = self.select(hwe_samples=controls_if_any(study))
        selection.apply_filters(self.options)
        self._arrange_variants(selection)
        spans = spans_of_sides(study)
        rules = rectangle_rules(*spans)
        packing = GenotypePacking((pack(study.samples),))
        columns = {"moments": moments_of(selection.genotypes)}
        spec = self.pairs(selection, rules, packing, columns, _LARGEST_BLOCK)
        spec = replace(spec, evaluator=Correlator(model))
        top, left = selection.rows[selection.paired].searchsorted([span.start for span in spans])
        self._origin = int(top), int(left)
        self._block_size = spec.layout.block_size
        self.summary = self.summary.replace(
            shape=[*self._shape],
            dtype=self.options.dtype,
            method_description=describe_correlation(model),
        )
        monomorphic = self.summary.variants.removed["not_varying"]
        # Nobody asked for these to go, so nobody expects the rows after them to move up.
        if monomorphic and not self._statistics:
            self.warn(
                f"The matrix leaves out {counted(monomorphic, 'variant')} without variation among "
                "these samples. Match z-scores to its table of variants, not to the order of the "
                "input."
            )
        self._check_room()
        fold = Correlations(rules, self._block_size, self.options.dtype, packing.sizes[0])
        pass_ = Pass("correlate", spec, fold, most_tiles_out=self._most_tiles_out(spec, fold))
        return JobPlan([pass_], output_bytes=self.summary.matrix_bytes)

    @property
    def _shape(self) -> tuple[int, int]:
        """Return the numbers of the matrix's rows and columns."""
        return len(self._variants[0]["pos"]), len(self._variants[-1]["pos"])

    def _arrange_variants(self, selection: Selection) -> None:
        """Make the table of each side's variants, in the order of any summary statistics."""
        nouns = ("row", "column") if self.options.has_two_sides else ("variant",)
        self._variants = [
            variants_of_side(selection, side, noun) for side, noun in enumerate(nouns)
        ]
        self._order: Ints | None = None
        if statistics := self._statistics:
            rows = selection.rows[selection.paired]
            self._order, self._variants[0] = statistics.arrange(rows, self._variants[0])
            self.warn(*statistics.warnings())
            self.summary = self.summary.replace(
                stats_left_out=statistics.left_out(), stats_columns=statistics.columns
            )

    def _most_tiles_out(self, spec: PairSpec, fold: Correlations) -> int:
        """Return how many tiles' values may be on their way to this process at once."""
        room = _MOST_BYTES_OUT
        if memory := self.context.memory_limit:
            room = min(room, (memory - spec.needs(fold).least) // 4)
        return max(1, room // self._block_size**2 // np.dtype(self.options.dtype).itemsize)

    def _check_room(self) -> None:
        """Refuse a matrix that would not fit in memory, or on its disk."""
        if not self.context.files:
            remedy = "Give an output that ends in .npy"
            check_room(self.summary, available_memory(), "in memory", remedy)
        elif not self.context.earlier_state.passes:
            folder = self.context.files[0].parent
            free = shutil.disk_usage(folder).free
            check_room(self.summary, free, f"in {folder}", "Write it to another disk")

    def run(self, execution: Execution) -> Json:
        """Fill the matrix, and write it with the tables of its variants."""
        study = self.summary.replace(unplaced_variants=UNSET, pairs_too_close=UNSET)
        info = AnalysisInfo(study=study, provenance=execution.provenance).to_json()
        findings = {"id": unique(), "info": info, "variants": self._variants}
        drafts = [execution.draft(path) for path in self.context.files]
        for table, columns in zip(drafts[1:], self._variants, strict=False):
            text.write_variants(table, columns)
        is_text = bool(drafts) and text.suffix_of(drafts[0]) in text.SUFFIXES
        if is_text or self._statistics:
            # Tiles come in any order, and as the store has them, so they need a file of their own.
            unsorted = execution.draft(Path("cells"))
            self._fill(execution, npy.draft_cells(unsorted, self._shape, self.options.dtype))
            if is_text:
                text.write_text(drafts[0], (band for _, band in self._read_bands(unsorted)))
            else:
                with self._open_cells(drafts, findings) as cells:
                    for rows, band in self._read_bands(unsorted):
                        cells[rows, slice(0, self._shape[1])] = band
            unsorted.unlink()
        else:
            self._fill(execution, self._open_cells(drafts, findings))
        tables = [{name: side[name].tolist() for name in side} for side in self._variants]
        return findings | {"variants": tables}

    def _fill(self, execution: Execution, opening: AbstractContextManager[Cells]) -> None:
        """Run the pass, and write its tiles into the cells that `opening` gives."""
        with opening as cells:
            execution.run(execution.passes[0], MatrixWriter(cells, self._origin))

    def _read_bands(self, path: Path) -> Iterator[tuple[slice, Array]]:
        """Yield a few rows of a matrix at a time, in the order and signs of any statistics."""
        height, width = self._shape
        table = self._variants[0]
        signs = np.where(table["counted_allele"] == table["alt"], 1, -1).astype(self.options.dtype)
        step = max(1, _CELLS_AT_ONCE // width)
        for first in range(0, height, step):
            rows = slice(first, min(first + step, height))
            # It is mapped anew each time, so that the pages which were read do not stay in memory.
            values = np.load(path, "r")
            if self._order is None:
                yield rows, values[rows]
            else:
                yield rows, values[self._order[rows]][:, self._order] * signs[rows, None] * signs

    def _open_cells(self, drafts: list[Path], findings: Json) -> AbstractContextManager[Cells]:
        """Return a context with the output's cells: in memory, in a .npy, or in a Zarr group."""
        if not drafts:
            self._values = np.empty(self._shape, self.options.dtype)
            return nullcontext(self._values)
        if len(drafts) > 1:
            return npy.draft_cells(drafts[0], self._shape, self.options.dtype)
        from dscan.analyses.matrix import zarr_group

        samples = np.array(self.study.stores.first.samples.names, "T")[self.study.samples]
        return zarr_group.draft_cells(drafts[0], findings, samples, self._block_size)

    def open(self, findings: Json) -> LdMatrix:
        """Return the finished matrix, in memory or from its file."""
        output = self.context.output
        if not isinstance(output, Path):
            return LdMatrix(None, findings, self._values)
        # A .npy is mapped at once, so that it stays this matrix whatever replaces the file.
        values = np.load(output, "r") if output.suffix.lower() == ".npy" else None
        return LdMatrix(output, findings, values)

    def describe(self, manifest: Manifest, state: State) -> SummaryRows:
        provenance = Provenance(input=manifest.input)
        return describe_matrix(AnalysisInfo(study=self.summary, provenance=provenance))
