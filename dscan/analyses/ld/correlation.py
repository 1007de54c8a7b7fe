"""Pearson's r of ALT counts, with missing calls at the mean, and with or without covariates.

A variant's products with the covariates are found once for each block. With those, the r between
two variants' residuals follows from the same counts as their plain r.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from dscan.analyses.adjustment import Adjustment, adjust
from dscan.analyses.ld.result import rare_hits
from dscan.analyses.pca.components import keep_model, with_components
from dscan.arrays import Array, Bits, Columns, Counts, Flags, Floats, Ints
from dscan.engine import Fold, Pairs, PairSource, Task
from dscan.engine.blocks import LoadedBlock
from dscan.engine.scanner import Side
from dscan.jobs import PairAnalysis
from dscan.kernels import Screen, Workload
from dscan.machine.threads import by_slices
from dscan.messages.errors import InputError
from dscan.native import native
from dscan.options import CovariateOptions
from dscan.stats.least_squares import LeastSquares, PairCalls
from dscan.stats.linkage import from_genotypes

# Covariates that leave less of a variant's variance explain it. Its r with any other is then 0.
_EXPLAINED = 1e-9


class Covariates:
    """Those of an LD analysis, if it has any."""

    def __init__(self, analysis: PairAnalysis[Any], options: CovariateOptions) -> None:
        """In `choose`. It leaves out the samples that lack one."""
        self._analysis, self._pcs, study = analysis, options.pcs, analysis.study
        self.model: Adjustment | None = None
        if options.adjusts:
            self.model = model = adjust(
                study.stores.first.samples, study.samples, np.zeros(len(study.samples)), options
            )
            if len(model.trait) < (least := len(model.covariates) + (options.pcs or 0) + 2):
                raise InputError(
                    f"So many covariates need at least {least} samples, and {len(model.trait)} can "
                    "be used. Give fewer."
                )
            analysis.study = study.narrowed(model.used)
            analysis.use_groups({"all": model.used})
            analysis.description["samples"] = study.describe_samples(
                len(model.trait), **model.removed
            )
        analysis.fingerprints["model_fingerprint"] = (
            self.model.fingerprint if self.model else None,
            "covariates",
        )

    def plan(self) -> Adjustment | None:
        """In `plan`. With any principal components."""
        if not self.model:
            return None
        model = with_components(self._analysis.job, self._analysis.study, self.model, self._pcs)
        keep_model(self._analysis, model, self._pcs)
        return model


def describe(model: Adjustment | None) -> str:
    return (
        "Pearson's r of ALT counts"
        + ", less the covariates' effects" * bool(model)
        + ", with missing calls at the mean"
    )


def moments_of(genotypes: Array) -> Ints:
    """From [genotype, variant] counts: the fields of `Moments` in native/correlate.h."""

    def of(some: slice) -> list[Ints]:
        reference, het, hom_alt = genotypes[:, some].astype(np.int64)
        called, total = reference + het + hom_alt, het + 2 * hom_alt
        return [np.column_stack([called, total, called * (het + 4 * hom_alt) - total * total])]

    moments: Ints = by_slices(of, genotypes.shape[1])[0]
    return moments


def native_side(side: Side) -> tuple[Counts, Ints, Floats]:
    columns = side.block.columns
    return np.ascontiguousarray(side.places), columns["moments"], columns["loadings"]


class CorrelationSource(PairSource):
    """Its blocks have `moments` and `loadings`. Without a model, it must be given the first."""

    model: Adjustment | None = None

    def workload(self, fold: Fold[Pairs]) -> Workload:
        work, width = super().workload(fold), len(self.model.covariates) if self.model else 0
        return replace(
            work,
            base=work.base + 40 * width * self.store_samples,
            variant=work.variant + 8 * width,
            loading=work.calls * bool(width),
        )

    def open(self, *arguments: Any) -> Any:
        if model := self.model:
            self._squares = LeastSquares(
                model.used, model.covariates, model.trait, np.ones(len(model.trait))
            )
        return super().open(*arguments)

    def pack_block(self, number: int, variants: Columns, *others: Any) -> LoadedBlock:
        block = super().pack_block(number, variants, *others)
        block.columns["loadings"] = np.empty((int(block.used.sum()), 0))
        if self.model:
            block.columns.update(
                self._with_covariates(self.stores.planes(variants["row"][block.used]))
            )
            self.stores.check_unchanged()
        return block

    def _with_covariates(self, planes: Bits) -> Columns:
        sums = [
            self._squares.sums(some)
            for some in PairCalls.alone(planes).pieces(self._squares.at_once)
        ]
        moments = moments_of(np.concatenate([own.counts[:, ::3] for own in sums]).T)
        by_genotype = np.concatenate([own.cells[::3, 1:-1] for own in sums], axis=2)
        called, total, spread = moments.T
        products = sum((level - total / called) * own for level, own in enumerate(by_genotype))
        loadings = products / np.sqrt(spread / called * self.packing.sizes[0])
        left = 1 - sum(loadings * loadings, np.zeros(len(called)))
        scale = np.where(left > _EXPLAINED, left, np.inf) ** -0.5
        return {
            "moments": moments,
            "loadings": np.ascontiguousarray(np.vstack([scale, loadings]).T),
        }


class AdjustedSource(CorrelationSource):
    """Covariates can raise any pair's r, so every pair is counted. It passes on only the hits,
    each with a record of its `counts` and its `r` in place of the counts."""

    min_r2 = 0.0

    def batches(self, task: Task[Pairs]) -> Iterator[Pairs]:
        for pairs in super().batches(task):
            counts, r = np.ascontiguousarray(pairs.counts), np.empty(len(pairs.counts))
            native.correlate(
                counts, native_side(pairs.a), native_side(pairs.b), self.packing.sizes[0], r
            )
            if len(hits := np.flatnonzero(r * r >= self.min_r2)):
                records = np.empty(len(hits), [("counts", np.int32, (3, 3)), ("r", np.float64)])
                records["counts"], records["r"] = counts[hits, 0], r[hits]
                a, b = (self._bare(side, hits) for side in (pairs.a, pairs.b))
                yield pairs._replace(counts=cast(Counts, records), a=a, b=b)

    @staticmethod
    def _bare(side: Side, hits: Ints) -> Side:
        columns = {"minor_count": side.block.columns["minor_count"]}
        return Side(replace(side.block, columns=columns), side.places[hits])


@dataclass(frozen=True)
class AdjustedR2:
    """The measure of an `AdjustedSource`."""

    figures = "n", "freq_a", "freq_b", "r", "r2", "method"

    def screen(self, floor: float = 0.0) -> Screen:
        return Screen("r2_genotype", 0.0)

    def finish(
        self, counts: Array, a: Columns, b: Columns, floor: float
    ) -> tuple[Flags, Columns, dict[str, int]]:
        figures = from_genotypes(counts["counts"]) | {
            "r": counts["r"],
            "r2": counts["r"] ** 2,
            "method": np.array("genotype"),
        }
        return (hit := np.ones(len(counts), np.bool_)), figures, rare_hits(hit, a, b)
