"""Pearson's r of ALT counts, with missing calls at the mean, and with or without covariates.

A variant's products with the covariates are found once for each block. With those, the r between
two variants' residuals follows from the same counts as their plain r.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dscan.analyses.adjustment import Adjustment
from dscan.analyses.ld.result import rare_hits
from dscan.arrays import Array, Bits, Columns, Counts, Floats, Ints
from dscan.engine import Pairs, PairValues, Side
from dscan.engine.hits import Judgement
from dscan.kernels import Packing, Screen, Workload
from dscan.machine.threads import by_slices
from dscan.native import native
from dscan.stats.least_squares import LeastSquares, PairCalls
from dscan.stats.linkage import from_genotypes
from dscan.study import Stores

# Covariates that leave less of a variant's variance explain it. Its r with any other is then 0.
_LEAST_RESIDUAL_VARIANCE = 1e-9


def describe_correlation(model: Adjustment | None, missing_calls: str = "at the mean") -> str:
    """Say in words which r is computed, for the summary."""
    adjusted = ", less the covariates' effects" if model else ""
    return f"Pearson's r of ALT counts{adjusted}, with missing calls {missing_calls}"


def moments_of(genotypes: Array) -> Ints:
    """Turn [genotype, variant] counts into the fields of `Moments` in native/correlate.h."""

    def compute_slice(part: slice) -> list[Ints]:
        """Return some variants' calls, their sum of ALT counts, and n times the sum of squares."""
        reference, het, hom_alt = genotypes[:, part].astype(np.int64)
        called = reference + het + hom_alt
        total = het + 2 * hom_alt
        return [np.column_stack([called, total, called * (het + 4 * hom_alt) - total * total])]

    moments: Ints = by_slices(compute_slice, genotypes.shape[1])[0]
    return moments


def native_side(side: Side) -> tuple[Counts, Ints, Floats]:
    """Return what the native functions need of one side: offsets, moments and loadings."""
    data = side.block.evaluator_data
    return np.ascontiguousarray(side.offsets), data["moments"], data["loadings"]


@dataclass(frozen=True, eq=False)
class Correlator:
    """The `Evaluator` that keeps each block's `moments`, and its `loadings` on the covariates."""

    model: Adjustment | None
    """Without one, the variants must have their `moments` as a column."""
    min_r2: float | None = None
    """If set, it computes each pair's `r`, and passes on only the pairs that reach this."""

    def add_memory(self, workload: Workload) -> Workload:
        """Add the covariates in each of their forms, and the blocks' loadings."""
        covariates = len(self.model.covariates) if self.model else 0
        return replace(
            workload,
            base=workload.base + 40 * covariates * workload.store_samples,
            variant=workload.variant + 8 * covariates,
            loading=workload.calls if covariates else 0,
        )

    def prepare(self, stores: Stores, variants: Columns) -> Columns:
        """Return the moments and the loadings of a block's variants."""
        rows = variants["row"]
        if not self.model:
            return {"moments": variants["moments"], "loadings": np.empty((len(rows), 0))}
        return self._project_on_covariates(stores.planes(rows), len(self.model.trait))

    def evaluate(
        self, batches: Iterable[Pairs], packing: Packing, checkpoint: Callable[[], None]
    ) -> Iterator[Pairs]:
        """Yield the pairs that reach `min_r2`, with their r. Without that limit, yield all."""
        if self.min_r2 is None:
            yield from batches
            return
        for pairs in batches:
            r = np.empty(len(pairs.counts))
            counts = np.ascontiguousarray(pairs.counts)
            native.correlate(
                counts, native_side(pairs.a), native_side(pairs.b), packing.sizes[0], r
            )
            hits = np.flatnonzero(r * r >= self.min_r2)
            if len(hits):
                yield pairs._replace(figures={"r": r}).subset(hits)

    @cached_property
    def _least_squares(self) -> LeastSquares:
        """Return the solver that sums the orthonormal covariates by genotype."""
        model = self.model
        assert model
        return LeastSquares(model.used, model.covariates, model.trait, np.ones(len(model.trait)))

    def _project_on_covariates(self, planes: Bits, samples: int) -> Columns:
        """Return the variants' moments, and their loadings after a scale for their residuals."""
        solver = self._least_squares
        sums = [solver.sums(piece) for piece in PairCalls.alone(planes).pieces(solver.at_once)]
        moments = moments_of(np.concatenate([piece.counts[:, ::3] for piece in sums]).T)
        by_genotype = np.concatenate([piece.cells[::3, 1:-1] for piece in sums], axis=2)
        called, total, spread = moments.T
        products = sum((alt - total / called) * cell for alt, cell in enumerate(by_genotype))
        loadings = products / np.sqrt(spread / called * samples)
        explained = sum(loadings * loadings, np.zeros(len(called)))
        residual = self._residual_variance(explained, called / samples)
        scale = np.where(residual > _LEAST_RESIDUAL_VARIANCE, residual, np.inf) ** -0.5
        return {
            "moments": moments,
            "loadings": np.ascontiguousarray(np.vstack([scale, loadings]).T),
        }

    def _residual_variance(self, explained: Floats, call_rate: Floats) -> Floats:
        """Return the share of each variant's variance that the covariates leave."""
        return 1 - explained


@dataclass(frozen=True)
class AdjustedR2:
    """The measure of a scan with covariates, whose `Correlator` has chosen the hits already."""

    figures = "n", "freq_a", "freq_b", "r", "r2", "method"

    def screen(self, floor: float = 0.0) -> Screen:
        # Covariates can raise any pair's r, so the kernel may drop none.
        return Screen("r2_genotype", 0.0)

    def judge(self, candidates: PairValues, floor: float) -> Judgement:
        """Give the figures of the candidates, all of which are hits."""
        r = candidates.figures["r"]
        figures = from_genotypes(candidates.counts[:, 0])
        figures |= {"r": r, "r2": r**2, "method": np.array("genotype")}
        is_hit = np.ones(len(r), np.bool_)
        return Judgement(is_hit, figures, rare_hits(is_hit, candidates.a, candidates.b))
