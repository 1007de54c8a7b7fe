"""Which variants are a matrix's rows and columns, and the pass that fills it."""

import math
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from dscan.analyses.ld import correlation
from dscan.analyses.ld.analysis import controls_if_any
from dscan.analyses.ld.correlation import native_side
from dscan.analyses.matrix import npy, text
from dscan.analyses.matrix.result import TABLES, LdMatrix, check_room, describe_matrix, table_beside
from dscan.analyses.matrix.statistics import Alignment
from dscan.arrays import Array, Columns, pack
from dscan.engine import Dense, Pairs, Pass
from dscan.engine.dense import Cells, Part
from dscan.fs import unique
from dscan.fs.targets import InputPaths
from dscan.jobs import PairAnalysis
from dscan.jobs.analysis import NUMBERS
from dscan.kernels import GenotypePacking, Screen
from dscan.machine.resources import available_memory
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.native import native
from dscan.options import MatrixOptions
from dscan.results.log import State
from dscan.results.manifest import Manifest
from dscan.results.summary import REMOVED, Info
from dscan.study import PairRule, Rules, Selection, Status
from dscan.study.study import Study, merged

# Every pair of a tile travels to the submitting process. Rows whose length is a power of two
# would compete for a few sets of the cache, and a tile would take five times as long to transpose.
_LARGEST_BLOCK = 2000
# Of tiles that are with the workers or on their way back. As much again may wait to be written.
_BYTES_OUT = 256 << 20
_CELLS_AT_ONCE = 1 << 21
_SHOWN = (
    "samples",
    "variants",
    "extents",
    "method_description",
    "import_notes",
    "warnings",
    "covariates",
    "pcs",
    "stats_left_out",
)


class Correlations(Dense):
    """Finishing in NumPy would take several times as long as the counting."""

    samples: int

    def screen(self, packing: int) -> Screen:
        return Screen("r2_genotype", 0.0)

    def fill(self, part: Part, pairs: Pairs) -> None:
        tables = np.ascontiguousarray(pairs.counts), native_side(pairs.a), native_side(pairs.b)
        place = part.first_a, part.first_b, part.is_symmetric
        native.fill_correlations(*tables, self.samples, *place, part.values)


class Matrix(PairAnalysis[MatrixOptions]):
    name, options_class = "ld-matrix", MatrixOptions
    output_starts = rb"\x93NUMPY|" + NUMBERS, rb"index\tchrom\t.*\tcounted_allele\t"
    keeps_every_pair = True

    @classmethod
    def files(cls, output: Path | None, options: MatrixOptions) -> list[Path]:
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
        if text.suffix_of(path) in (".npy", *text.SUFFIXES):
            return super().check_file(path, inputs, overwrite)
        # Zarr is slow to import, and the other outputs have no use for it.
        from dscan.analyses.matrix.zarr_group import check_group

        check_group(path, inputs, overwrite)

    def choose(self) -> None:
        super().choose()
        options, self._alignment = self.options, None
        self._covariates = correlation.Covariates(self, options)
        if options.stats:
            self._alignment = alignment = Alignment(
                Path(options.stats), self.study, options.id_column
            )
            self.study = self.study.only(alignment.used)
        self.fingerprints["stats_fingerprint"] = (
            self._alignment.fingerprint if self._alignment else None,
            "summary statistics",
        )

    def plan(self) -> list[Pass]:
        study, options, model = self.study, self.options, self._covariates.plan()
        selection = self.select(hwe_samples=controls_if_any(study))
        selection.apply_filters(options)
        words = ("row", "column") if options.has_two_sides else ("variant",)
        self._variants = [_variants(selection, side, word) for side, word in enumerate(words)]
        if alignment := self._alignment:
            self._order, self._variants[0] = alignment.arrange(
                selection.rows[selection.listed], self._variants[0]
            )
            self.warn(*alignment.warnings())
            self.description["stats_left_out"] = alignment.left_out()
        columns = {"moments": correlation.moments_of(selection.genotypes)}
        sides = _spans(study)
        rules, packing = _rectangles(*sides), GenotypePacking((pack(study.samples),))
        source = self.pairs(
            selection, rules, packing, columns, _LARGEST_BLOCK, kind=correlation.CorrelationSource
        )
        assert isinstance(source, correlation.CorrelationSource)
        source.model = model
        top, left = selection.rows[selection.listed].searchsorted([s.start for s in sides])
        self._fold = Correlations(rules, source.block_size, (int(top), int(left)), options.dtype)
        (self._fold.samples,), self._block_size = packing.sizes, source.block_size
        self._shape = len(self._variants[0]["pos"]), len(self._variants[-1]["pos"])
        self.description |= {"shape": [*self._shape], "dtype": options.dtype}
        self.description["method_description"] = correlation.describe(model)
        # Nobody asked for these to go, so nobody expects the rows after them to move up.
        if (fixed := selection.summary()["removed"]["not_varying"]) and not alignment:
            self.warn(
                f"The matrix leaves out {counted(fixed, 'variant')} without variation among these "
                "samples. Match z-scores to its table of variants, not to the order of the input."
            )
        itemsize, room = np.dtype(options.dtype).itemsize, _BYTES_OUT
        self.output_bytes = math.prod(self._shape) * itemsize
        self._check_room()
        if memory := self.job.session.setup.options.memory:
            room = min(room, (memory - source.needs(self._fold).least) // 4)
        return [
            Pass("correlate", source, self._fold, max(1, room // source.block_size**2 // itemsize))
        ]

    def _check_room(self) -> None:
        if not self.job.files:
            remedy = "Give an output that ends in .npy"
            check_room(self.description, available_memory(), "in memory", remedy)
        elif not self.job.state.passes:
            folder = self.job.files[0].parent
            free = shutil.disk_usage(folder).free
            check_room(self.description, free, f"in {folder}", "Write it to another disk")

    def run(self, passes: list[Pass]) -> Info:
        manifest = self.job.manifest
        info = {
            name: self.description[name]
            for name in ("shape", "dtype", *_SHOWN)
            if name in self.description
        }
        info |= {
            "input": manifest.input,
            "options": asdict(self.options),
            "versions": manifest.versions,
        }
        summary = {"id": unique(), "info": info, "variants": self._variants}
        drafts = [self.job.draft(path) for path in self.job.files]
        for table, columns in zip(drafts[1:], self._variants, strict=False):
            text.write_variants(table, columns)
        is_text = bool(drafts) and text.suffix_of(drafts[0]) in text.SUFFIXES
        if not (is_text or self._alignment):
            with self._cells(drafts, summary) as self._fold.cells:
                self.job.run(passes[0])
        else:
            with npy.draft_cells(
                work := self.job.draft(Path("cells")), self._shape, self.options.dtype
            ) as self._fold.cells:
                self.job.run(passes[0])
            bands = self._bands(work)
            if is_text:
                text.write_text(drafts[0], (band for _, band in bands))
            else:
                with self._cells(drafts, summary) as cells:
                    for rows, band in bands:
                        cells[rows, slice(0, self._shape[1])] = band
            work.unlink()
        lists = [{name: column.tolist() for name, column in own.items()} for own in self._variants]
        return summary | {"variants": lists}

    def _bands(self, work: Path) -> Iterator[tuple[slice, Array]]:
        """Some rows at a time, from a matrix in the store's order and of ALT."""
        (height, width), table = self._shape, self._variants[0]
        signs = np.where(table["counted_allele"] == table["alt"], 1, -1).astype(self.options.dtype)
        for first in range(0, height, step := max(1, _CELLS_AT_ONCE // width)):
            rows, values = slice(first, min(first + step, height)), np.load(work, "r")
            if self._alignment:
                yield rows, values[self._order[rows]][:, self._order] * signs[rows, None] * signs
            else:
                yield rows, values[rows]

    def _cells(self, drafts: list[Path], summary: Info) -> AbstractContextManager[Cells]:
        if not drafts:
            self._values = np.empty(self._shape, self.options.dtype)
            return nullcontext(self._values)
        if len(drafts) > 1:
            return npy.draft_cells(drafts[0], self._shape, self.options.dtype)
        from dscan.analyses.matrix import zarr_group

        samples = np.array(self.study.stores.first.samples.names, "T")[self.study.samples]
        return zarr_group.draft_cells(drafts[0], summary, samples, self._block_size)

    def open(self, summary: Info) -> LdMatrix:
        output: Any = self.job.request.output
        if not output:
            return LdMatrix(None, summary, self._values)
        # A .npy is mapped at once, so that it stays this matrix whatever replaces the file.
        return LdMatrix(
            output, summary, np.load(output, "r") if output.suffix.lower() == ".npy" else None
        )

    def describe(self, manifest: Manifest, state: State) -> list[tuple[str, str]]:
        return describe_matrix(self.description | {"input": manifest.input})


def _variants(selection: Selection, side: int, word: str) -> Columns:
    """The table of the rows (0) or of the columns (1)."""
    study, stores = selection.study, selection.study.stores
    inside = study.holds(selection.rows, (side,))
    if not (chosen := selection.listed & inside).any():
        reasons = zip(Status, np.bincount(selection.status()[inside]).tolist(), strict=False)
        causes = [f"{n:,} {REMOVED[reason.name.lower()]}" for reason, n in reasons if n]
        raise InputError(
            f"No {word} is left for the matrix. Left out: {', '.join(causes)}. Give more variants "
            "or samples, or relax the options."
        )
    ref, alt = stores.rows("variant_allele", rows := selection.rows[chosen]).T
    return {
        "index": stores.index(rows),
        "chrom": np.array(stores.contigs, "T")[stores.contig[rows]],
        "pos": stores.position[rows],
        "id": stores.rows("variant_id", rows),
        "ref": ref,
        "alt": alt,
        "counted_allele": alt,
        **{name: selection.columns[name][chosen] for name in ("frequency", "missing_rate")},
    }


def _spans(study: Study) -> list[range]:
    """From the first to the last row of each side."""
    spans = [range(regions[0].start, regions[-1].stop) for regions in study.regions]
    for span, own, other in zip(spans, study.regions, study.regions[::-1], strict=True):
        within = [range(max(one.start, span.start), min(one.stop, span.stop)) for one in other]
        if merged(own + within) != own:
            raise InputError(
                "A region of one side lies between two of the other's, which a matrix cannot hold. "
                "Give them all to --region, and take the rows and columns from that matrix."
            )
    return spans


def _rectangles(a: range, b: range) -> Rules:
    """Rules whose tiles are whole rectangles of the matrix, but for one over the variants that
    are both rows and columns. That is a triangle, and its mirror image is the rest."""
    both = range(max(a.start, b.start), min(a.stop, b.stop))
    if not both:
        return (PairRule(a=a, b=b),)
    sides = [(range(a.start, both.start), b), (range(both.stop, a.stop), b)]
    sides += [(both, range(b.start, both.start)), (both, range(both.stop, b.stop))]
    rectangles = (PairRule(a=rows, b=columns) for rows, columns in sides if rows and columns)
    return PairRule(a=both, b=both, with_itself=True), *rectangles
