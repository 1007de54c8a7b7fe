"""`dscan kinship`: the samples' genomic relationships, as GCTA defines and writes them."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from dscan.analyses.kinship.result import DEGREES, Kinship, KinshipSummary
from dscan.analyses.kinship.sweep import KinshipSweep
from dscan.analyses.ld.pairs import controls_if_any
from dscan.analyses.tool import table_of, with_suffixes
from dscan.arrays import Array, square_of
from dscan.arrow import from_text
from dscan.engine.bands import Triangles
from dscan.engine.gram import standardised_values
from dscan.jobs import Execution, JobPlan, PairAnalysis
from dscan.messages.display import counted, size
from dscan.messages.errors import InputError
from dscan.options import KinshipOptions
from dscan.results.records import AnalysisInfo, Json
from dscan.results.text import Column, Layout, write_table
from dscan.tables.escaping import as_word
from dscan.tables.samples import Samples

_IS_CALLED = np.array([1, 1, 1, 0], np.float32)
_ID_LAYOUT = Layout({name: Column(name) for name in ("FID", "IID")}, "\t", as_word, False)

Rows = Iterable[tuple[Array, Array]]
"""For each sample, up to the diagonal: its relationships, and the variants that each is over."""


class KinshipAnalysis(PairAnalysis[KinshipOptions]):
    """Averages the products of two samples' standardised genotypes, where both are called."""

    name = "kinship"
    options_class = KinshipOptions
    summary_class = KinshipSummary
    summary: KinshipSummary
    _matrix: Array | None = None
    _samples: Samples | None = None

    @classmethod
    def has_gpu_pass(cls, options: KinshipOptions) -> bool:
        """Say no, since only a long sweep repays a GPU's start, and that starts them itself."""
        return False

    @classmethod
    def files(cls, output: Path | None, options: KinshipOptions) -> list[Path]:
        """List the matrix, its counts of variants, and its samples."""
        return with_suffixes(output, ".grm.bin", ".grm.N.bin", ".grm.id")

    def plan(self) -> JobPlan:
        """Choose the variants, and check that there is room. The sums may not lie in the log."""
        selection = self.select(hwe_samples=controls_if_any(self.study))
        selection.leave_out_non_autosomes()
        selection.apply_filters(self.options, is_monomorphic=selection.minor_count == 0)
        if not selection.paired.any():
            raise selection.too_few_error("variant is left")
        self.summary = self.summary.replace(
            variants=selection.usage(),
            method_description="standardised autosomal variants, where both samples are called",
        )
        samples = self.summary.samples.used
        genotypes = selection.genotypes[:, selection.paired]
        codings = {"products": standardised_values(genotypes)}
        self._has_missing_calls = bool(genotypes.sum(axis=0).min() < samples)
        if self._has_missing_calls:
            codings["called"] = np.tile(_IS_CALLED, (genotypes.shape[1], 1))
        files = self.context.files
        self._sweep = KinshipSweep(self.context, selection, codings, makes_square=not files)
        if self.context.session.dry_run:
            self.context.skipped.append(self._sweep.skipped_work())
        if not files:
            return JobPlan([])
        output_bytes = 4 * samples * (samples + 1)
        if output_bytes > (free := shutil.disk_usage(files[0].parent).free):
            raise InputError(
                f"The relationships of {counted(samples, 'sample')} take {size(output_bytes)}, and "
                f"{size(free)} is free in {files[0].parent}. Write them to another disk."
            )
        return JobPlan([], output_bytes=output_bytes)

    def run(self, execution: Execution) -> Json:
        """Run the sweep, and write the files or else make the whole matrix."""
        rows = self._count_relatives(self._average(self._sweep.run(may_start_gpus=True)))
        stored = self.study.stores.first.samples
        names = [*compress(stored.names, self.study.samples)]
        families = [*compress(stored.families or stored.names, self.study.samples)]
        self._samples = Samples(names, families)
        if drafts := [execution.draft(path) for path in self.context.files]:
            _write_files(drafts, rows, names, families)
        else:
            self._matrix = square_of((relationships for relationships, _ in rows), len(names))
        info = AnalysisInfo(study=self.summary, provenance=execution.provenance)
        return {"info": info.to_json()}

    def _average(self, sums: Triangles) -> Iterator[tuple[Array, Array]]:
        """Divide each sum by its count of variants. Two samples that share none get 0."""
        counts = sums.take_rows("called")
        for products in sums.take_rows("products"):
            if self._has_missing_calls:
                variants = next(counts)
            else:
                variants = np.full_like(products, self.summary.variants.used)
            yield products / np.maximum(variants, 1), variants

    def _count_relatives(self, rows: Rows) -> Iterator[tuple[Array, Array]]:
        """Pass the rows on, and at their end put the counts of related pairs in the summary."""
        least = np.array([*DEGREES.values()], np.float32)[:, None]
        at_least = np.zeros(len(least), np.int64)
        unmeasured = 0
        for relationships, variants in rows:
            at_least += np.count_nonzero(relationships[:-1] >= least, axis=1)
            unmeasured += int(np.count_nonzero(variants[:-1] == 0))
            yield relationships, variants
        related = dict(zip(DEGREES, np.diff(at_least, prepend=0).tolist(), strict=True))
        self.summary = self.summary.replace(related_pairs=related, unmeasured_pairs=unmeasured)

    def open(self, findings: Json) -> Kinship:
        """Return the matrix, in memory or from its files. No hidden copy of it stays."""
        return Kinship(findings["info"], self.context.files, self._samples, self._matrix)


def _write_files(drafts: Sequence[Path], rows: Rows, names: list[str], families: list[str]) -> None:
    """Write the .grm.bin, the .grm.N.bin and the .grm.id."""
    with drafts[0].open("wb") as matrix_file, drafts[1].open("wb") as count_file:
        for relationships, variants in rows:
            matrix_file.write(relationships.astype("<f4").data)
            count_file.write(variants.astype("<f4").data)
    ids = table_of({"FID": from_text(families), "IID": from_text(names)})
    write_table(drafts[2], ids, _ID_LAYOUT)
