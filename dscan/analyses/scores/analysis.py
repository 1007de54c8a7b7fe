"""`dscan ld-score`: each variant's sum of r2 over its window, in the files that ldsc reads."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa

from dscan.analyses.covariate_model import complete_model, read_covariates
from dscan.analyses.ld import correlation
from dscan.analyses.scores.inputs import annotations, centimorgans
from dscan.analyses.tool import Tool, label_columns, table_of, with_picture, with_suffixes
from dscan.analyses.tool_tables import Scores
from dscan.analyses.windows import keys_of, reach_of, stretches, window_source
from dscan.arrays import Array, Columns, Floats, Ints, pack
from dscan.engine import PairFold, Pairs, Pass, Task
from dscan.engine.blocks import PackedBlock
from dscan.engine.folds import combine_by_key
from dscan.engine.pair_reader import reader_of
from dscan.jobs import Execution, Fingerprint, Fingerprints, JobPlan
from dscan.jobs.analysis import NUMBERS
from dscan.kernels import CpuKernel, GenotypePacking, Pairing, Screen
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.native import native
from dscan.options import ScoreOptions
from dscan.results.text import each_value, tsv_layout, write_bytes, write_table
from dscan.tables.escaping import as_word

# What one counts in the sums of native.add_scores, and in a rank that stands for centimorgans.
_SCORE_UNIT, _CM_UNIT = 2.0**-42, 1e-8


@dataclass(eq=False)
class _Sums(PairFold):
    """Its keys are the variants' rows."""

    samples: int
    is_plain: bool
    """Whether there are neither annotations nor covariates."""
    scales: Floats
    """For each annotation."""

    def screen(self, packing: int) -> Screen:
        return Screen("r2_genotype", 0.0)

    def merge(self, states: Sequence[Columns]) -> Columns:
        return combine_by_key(super().merge(states), np.add)

    def run(self, task: Task[Pairs]) -> Columns:
        blocks: dict[int, tuple[Array, Ints, Ints]] = {}

        def of_block(block: PackedBlock) -> tuple[Array, Ints]:
            if block.key.number not in blocks:
                weights = block.columns["weights"] * self.scales
                blocks[block.key.number] = (
                    weights,
                    np.zeros(weights.shape, np.int64),
                    block.loci.row,
                )
            return blocks[block.key.number][:2]

        reader = reader_of(task)

        def sum_whole_tile(tile: Pairing, a: PackedBlock, b: PackedBlock) -> bool:
            of_a, of_b = (of_block(block)[1][:, 0] for block in (a, b))
            return self.is_plain and cast(CpuKernel, reader.loader.kernel).sum_r2(tile, of_a, of_b)

        for pairs in reader.batches(task, sum_whole_tile):
            a, b = map(correlation.native_side, (pairs.a, pairs.b))
            sums = of_block(pairs.a.block), of_block(pairs.b.block)
            native.add_scores(np.ascontiguousarray(pairs.counts), a, b, self.samples, *sums)
        return self.merge([{"key": rows, "sums": sums} for _, sums, rows in blocks.values()])


class Score(Tool[ScoreOptions]):
    name, options_class, table_class = "ld-score", ScoreOptions, Scores
    output_starts = rb"CHR\tSNP\tBP\t\S*L2", NUMBERS, NUMBERS
    keeps_every_pair = True

    @classmethod
    def files(cls, output: Path | None, options: ScoreOptions) -> list[Path]:
        return with_picture(
            with_suffixes(output, ".l2.ldscore.gz", ".l2.M", ".l2.M_5_50"), options.plot
        )

    def read_side_files(self) -> Fingerprints:
        options, stores, total = self.options, self.study.stores, hashlib.sha256()
        self._model, fingerprints = read_covariates(self, options)
        self._lines: Array
        self._names, self._values, self._lines = (
            [""],
            np.ones((1, 1), np.float16),
            np.zeros(stores.n_variants, np.int8),
        )
        if options.annotations:
            self._names, self._values, self._lines = annotations(stores, Path(options.annotations))
            total.update(
                repr(self._names).encode() + self._values.tobytes() + self._lines.tobytes()
            )
        if options.window_cm is not None:
            rows = np.arange(stores.n_variants)
            rows, self._cm = (
                rows[self.study.holds(rows) & ~stores.is_unplaced(rows)],
                np.zeros(len(rows)),
            )
            if len(rows):
                self._cm[rows] = centimorgans(stores, rows, options.genetic_map, self.warn)
            total.update(self._cm.tobytes())
        subject = "annotations or its genetic map"
        return fingerprints | {"scores_fingerprint": Fingerprint(total.hexdigest(), subject)}

    def plan(self) -> JobPlan:
        options, model, selection = (
            self.options,
            self._model and complete_model(self, self._model, self.options.pcs),
            self.usable_variants(),
        )
        window = (
            f"{options.window_cm:g} cM"
            if options.window_kb is None
            else f"{options.window_kb:g} kb"
        )
        loci = self.describe_variants(
            selection, f"{correlation.describe_correlation(model)}; within {window}"
        )
        self._listed, self._is_common = loci.row, selection.maf[selection.listed] > 0.05
        lines = self._lines[loci.row]
        if lacking := int(np.count_nonzero(lines < 0)):
            self.warn(
                f"The annotations lack {counted(lacking, 'variant')}, which count as 0 in each."
            )
        self._weights = self._values[lines] * (lines >= 0)[:, None]
        # Powers of two, which bring every weight down to 1 at most.
        self._scales = 2 ** -np.ceil(
            np.log2(np.abs(self._weights).max(axis=0).astype(float).clip(1e-30))
        )
        limit: dict[str, Any]
        if options.window_kb is None:
            cm = self._cm[loci.row]
            loci, reach = (
                loci._replace(rank=np.rint((cm - cm.min()) / _CM_UNIT).astype(np.int64)),
                round((options.window_cm or 0) / _CM_UNIT),
            )
            keys, limit = keys_of(loci, "rank"), {"window_ranks": reach}
        else:
            keys, limit = keys_of(loci), {"window_bases": (reach := reach_of(options.window_kb))}
        packing = GenotypePacking((pack(self.study.samples),))
        if (freedom := packing.sizes[0] - 1 - (len(model.covariates) if model else 1)) < 1:
            raise InputError("LD scores need at least three samples. Give more.")
        columns: Columns = {
            "moments": correlation.moments_of(selection.genotypes[:, selection.listed]),
            "weights": self._weights,
        }
        self._chance, self._window = 1 / freedom, (keys, reach)
        fold = _Sums(packing.sizes[0], not (model or options.annotations), self._scales)
        passes: list[Pass] = []
        for own in stretches(len(keys)):
            before = range(int(keys.searchsorted(keys[own.start] - reach)), own.stop)
            source = window_source(
                self.study.stores,
                loci,
                before,
                own,
                packing,
                columns,
                **limit,
            )
            source = replace(source, evaluator=correlation.Correlator(model))
            passes += [Pass("ld-score", source, fold, len(passes))] * bool(source.total)
        return JobPlan(passes)

    def make_rows(self, execution: Execution) -> pa.Table:
        scores = self._weights.T.astype(np.float64, order="C")
        totals, common_totals = (
            [own.sum(where=chosen) for own in scores] for chosen in (True, self._is_common)
        )
        # Whole numbers, so that the scores do not depend on how the work was cut.
        sums, (keys, reach) = np.zeros(self._weights.shape, np.int64), self._window
        for state in filter(None, map(execution.run, execution.passes)):
            sums[self._listed.searchsorted(state["key"])] += state["sums"]
        start, stop = keys.searchsorted(keys - reach), keys.searchsorted(keys + reach, "right")
        for own, r2, scale in zip(scores, sums.T, self._scales, strict=True):
            before = np.cumulative_sum(own, include_initial=True)
            partners = before[stop] - before[start] - own
            own += r2 * (_SCORE_UNIT / scale) * (1 + self._chance) - self._chance * partners
        self.summary = self.summary.replace(
            annotation_sums=totals,
            common_annotation_sums=common_totals,
            mean_score=float(scores[0].mean()),
        )
        where = label_columns(self.study.stores, self._listed, ("CHR", "BP", "SNP"))
        return table_of(
            {name: where[name] for name in ("CHR", "SNP", "BP")}
            | {f"{name}L2": own for name, own in zip(self._names, scores, strict=True)}
        )

    def write(self, rows: pa.Table, drafts: Sequence[Path]) -> None:
        formats = dict.fromkeys(rows.column_names[3:], each_value("{:.12g}".format))
        formats["CHR"] = each_value(lambda contig: contig.removeprefix("chr"))
        # ldsc splits its lines at any white space.
        layout = tsv_layout(rows.column_names, formats)._replace(escape=as_word)
        write_table(drafts[0], rows, layout)
        for draft, name in zip(drafts[1:], ("M", "M_5_50"), strict=True):
            totals = "\t".join(f"{total:.12g}" for total in self.summary.to_json()[name])
            write_bytes(draft, [f"{totals}\n".encode()])
