"""`dscan ld-score`: each variant's sum of r2 over its window, in the files that ldsc reads."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from dscan.analyses.adjustment import Adjustment
from dscan.analyses.covariate_model import complete_model, read_covariates
from dscan.analyses.ld import correlation
from dscan.analyses.scores.annotations import read_annotations
from dscan.analyses.scores.inputs import centimorgans
from dscan.analyses.scores.sums import (
    SCORE_UNIT,
    MissingCallsScoreFold,
    ScoreCorrelator,
    ScoreFold,
    ScoreReducer,
)
from dscan.analyses.tool import Tool, label_columns, table_of, with_picture, with_suffixes
from dscan.analyses.tool_tables import Scores
from dscan.analyses.windows import (
    LARGEST_BLOCK,
    bounded_pass,
    genome_keys,
    reach_in_bases,
    window_spec,
)
from dscan.arrays import Array, Columns, Floats, Ints, pack
from dscan.engine import Pass
from dscan.jobs import Execution, Fingerprint, Fingerprints, JobPlan
from dscan.jobs.analysis import NUMBERS
from dscan.kernels import GenotypePacking
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.options import ScoreOptions
from dscan.results.text import each_value, tsv_layout, write_bytes, write_table
from dscan.study import Loci, Selection
from dscan.tables.escaping import as_word

# A window in centimorgans is a window of ranks, each of which stands for so many centimorgans.
_CM_UNIT = 1e-8
_COMMON_MAF = 0.05


class Score(Tool[ScoreOptions]):
    """`dscan ld-score`."""

    name = "ld-score"
    options_class = ScoreOptions
    table_class = Scores
    output_starts = rb"CHR\tSNP\tBP\t\S*L2", NUMBERS, NUMBERS
    keeps_every_pair = True

    @classmethod
    def files(cls, output: Path | None, options: ScoreOptions) -> list[Path]:
        """List ldsc's three files under the prefix, and any picture."""
        return with_picture(
            with_suffixes(output, ".l2.ldscore.gz", ".l2.M", ".l2.M_5_50"), options.plot
        )

    @property
    def oldest_format(self) -> int:
        # Before format 3, missing calls stood at the mean, and lowered the scores.
        return 3 if self._has_missing_calls else 1

    def read_side_files(self) -> Fingerprints:
        """Read the covariates, the annotations and the centimorgans, as far as they are needed."""
        options = self.options
        stores = self.study.stores
        digest = hashlib.sha256()
        self._model, fingerprints = read_covariates(self, options)
        # Without annotations, every variant has the same line of one nameless annotation.
        self._names = [""]
        self._values: Array = np.ones((1, 1), np.float16)
        self._lines: Array = np.zeros(stores.n_variants, np.int8)
        if options.annotations:
            self._names, self._values, self._lines = read_annotations(
                stores, options.annotations, self.warn
            )
            for part in (repr(self._names).encode(), self._values.tobytes(), self._lines.tobytes()):
                digest.update(part)
        if options.window_kb is None:
            self._cm = self._read_centimorgans()
            digest.update(self._cm.tobytes())
        subject = "annotations or its genetic map"
        return fingerprints | {"scores_fingerprint": Fingerprint(digest.hexdigest(), subject)}

    def _read_centimorgans(self) -> Floats:
        """Return the centimorgans of every row, with 0 for the variants that are left out."""
        stores = self.study.stores
        rows = np.arange(stores.n_variants)
        rows = rows[self.study.holds(rows) & ~stores.is_unplaced(rows)]
        cm = np.zeros(stores.n_variants)
        if len(rows):
            cm[rows] = centimorgans(stores, rows, self.options, self.warn)
        return cm

    def plan(self) -> JobPlan:
        """Choose the variants and their weights, and plan the pass that adds up their r2."""
        options = self.options
        model = self._model and complete_model(self, self._model, options.pcs)
        selection = self.usable_variants()
        window = (
            f"{options.centimorgans:g} cM"
            if options.window_kb is None
            else f"{options.window_kb:g} kb"
        )
        samples = int(np.count_nonzero(self.study.samples))
        called = selection.genotypes.sum(axis=0)[selection.paired]
        self._has_missing_calls = bool(np.any(called < samples))
        method = correlation.describe_correlation(model, missing_calls="corrected for")
        loci = self.describe_variants(selection, f"{method}; within {window}")
        self._paired = loci.row
        self._is_common = selection.maf[selection.paired] > _COMMON_MAF
        self._weights = self._annotate(loci.row)
        # Powers of two, which bring every weight down to 1 at most.
        largest = np.abs(self._weights).max(axis=0).astype(float).clip(1e-30)
        self._scales = 2 ** -np.ceil(np.log2(largest))
        model_terms = len(model.covariates) if model else 1
        degrees_of_freedom = samples - 1 - model_terms
        if degrees_of_freedom < 1:
            raise InputError("LD scores need at least three samples. Give more.")
        fold: ScoreFold
        if self._has_missing_calls:
            fold = MissingCallsScoreFold(samples, False, self._scales, model_terms)
            self._chance_in_sums = 0.0
        else:
            fold = ScoreFold(samples, not (model or options.annotations), self._scales)
            self._chance_in_sums = 1 / degrees_of_freedom
        pass_ = self._make_pass(selection, loci, model, fold)
        return JobPlan([pass_] if pass_.source.total else [])

    def _annotate(self, rows: Ints) -> Array:
        """Return the weights [variant, annotation] of `rows`, and warn of variants without any."""
        lines = self._lines[rows]
        if lacking := int(np.count_nonzero(lines < 0)):
            self.warn(
                f"The annotations lack {counted(lacking, 'variant')}, which count as 0 in each."
            )
        weights: Array = self._values[lines] * (lines >= 0)[:, None]
        return weights

    def _make_pass(
        self, selection: Selection, loci: Loci, model: Adjustment | None, fold: ScoreFold
    ) -> Pass:
        """Return the pass over the pairs in the window, and note the window's keys and reach."""
        options = self.options
        if options.window_kb is None:
            cm = self._cm[loci.row]
            loci = loci._replace(rank=np.rint((cm - cm.min()) / _CM_UNIT).astype(np.int64))
            self._keys = genome_keys(loci.contig, loci.rank)
            self._reach = round(options.centimorgans / _CM_UNIT)
            window = {"window_ranks": self._reach}
        else:
            self._keys = genome_keys(loci.contig, loci.position)
            self._reach = reach_in_bases(options.window_kb)
            window = {"window_bases": self._reach}
        packing = GenotypePacking((pack(self.study.samples),))
        columns: Columns = {"weights": self._weights}
        if not model:
            columns["moments"] = correlation.moments_of(selection.genotypes[:, selection.paired])
        spec = window_spec(
            self.study.stores, loci, packing, window, columns=columns, largest_block=LARGEST_BLOCK
        )
        self._layout = spec.layout
        memory = self.context.memory_limit
        return bounded_pass(
            "ld-score",
            replace(spec, evaluator=ScoreCorrelator(model, samples=pack(self.study.samples))),
            fold,
            # The sums of two blocks, whose scaled weights are the copy that is allowed for.
            tile_bytes=2 * spec.layout.block_size * 8 * len(self._names),
            # All sums, and their copy as they are saved. Only --memory speaks of this process.
            reducer_bytes=2 * 8 * self._weights.size if memory else 0,
            memory=memory,
            in_order=False,
            optional_columns=("moments",),
        )

    def make_rows(self, execution: Execution) -> pa.Table:
        """Add up r2 on the workers, and return each variant's scores, less what chance gives."""
        reducer = ScoreReducer(self._layout, self._paired, len(self._names))
        for pass_ in execution.passes:
            execution.run(pass_, reducer)
        # Each variant's r2 with itself is 1, so a score begins as the variant's weight.
        scores = self._weights.T.astype(np.float64, order="C")
        totals = [weights.sum() for weights in scores]
        common_totals = [weights.sum(where=self._is_common) for weights in scores]
        start = self._keys.searchsorted(self._keys - self._reach)
        stop = self._keys.searchsorted(self._keys + self._reach, "right")
        chance = self._chance_in_sums
        for score, r2, scale in zip(scores, reducer.sums.T, self._scales, strict=True):
            weight_before = np.cumulative_sum(score, include_initial=True)
            partners_weight = weight_before[stop] - weight_before[start] - score
            # The sum over the partners of weight * (r2 - (1 - r2) * chance).
            score += r2 * (SCORE_UNIT / scale) * (1 + chance) - chance * partners_weight
        self.summary = self.summary.replace(
            annotation_sums=totals,
            common_annotation_sums=common_totals,
            mean_score=float(scores[0].mean()),
        )
        labels = label_columns(self.study.stores, self._paired, ("CHR", "BP", "SNP"))
        return table_of(
            {name: labels[name] for name in ("CHR", "SNP", "BP")}
            | {f"{name}L2": score for name, score in zip(self._names, scores, strict=True)}
        )

    def write(self, rows: pa.Table, drafts: Sequence[Path]) -> None:
        """Write the scores, and the annotations' sums over all variants and over common ones."""
        formats = dict.fromkeys(rows.column_names[3:], each_value("{:.12g}".format))
        formats["CHR"] = each_value(lambda contig: contig.removeprefix("chr"))
        # ldsc splits its lines at any white space.
        layout = tsv_layout(rows.column_names, formats)._replace(escape=as_word)
        write_table(drafts[0], rows, layout)
        summary = self.summary.to_json()
        for draft, key in zip(drafts[1:], ("M", "M_5_50"), strict=True):
            totals = "\t".join(f"{total:.12g}" for total in summary[key])
            write_bytes(draft, [f"{totals}\n".encode()])
