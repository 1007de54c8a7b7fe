"""Logistic regressions of many pairs at once, on shared covariates and each pair's genotype cells.

The log odds of a sample are its covariates' effects plus the effect of its cell, `3 * g_a + g_b`.
A model is a `design`: [cell, term], which turns its coefficients into the nine cells' effects.
"""

import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dscan.arrays import Codes, Flags, Floats, Offsets
from dscan.native import native

CELLS = 9
NO_CELL = CELLS
"""The cell of a sample that lacks a call."""

_LANES = 4
MOST_STEPS = 200
# Earlier terms explain a term if they leave less than this share of its information.
_ALIASED = 1e-10
# The same during a fit, once separation has shrunk the weights to rounding errors.
_VANISHED = 1e-13
# With this weight at least, every sample counts towards the rank.
_LEAST_FIRST_WEIGHT = 1e-3


class NewtonSums(NamedTuple):
    """The sums over the samples that one Newton step needs. The first axis is the pair."""

    deviance: Floats
    score: Floats
    """[pair, covariate]"""
    cell_score: Floats
    """[pair, cell]"""
    information: Floats
    """[pair, covariate, covariate]"""
    cell_information: Floats
    """[pair, cell, covariate]"""

    def select(self, pairs: Offsets | Flags) -> "NewtonSums":
        """Return a copy of some pairs' sums."""
        return NewtonSums(*(array[pairs] for array in self))


class LogisticSamples:
    """The samples' status and covariates, laid out as logistic_sums.h describes.

    `covariates` is [covariate, sample]. The first is all ones, and the rest are of a like size.
    """

    def __init__(self, covariates: Floats, is_case: Flags) -> None:
        self.is_case = is_case
        self.largest_covariates = np.abs(covariates).max(axis=1)
        signed = covariates * np.where(is_case, -1.0, 1.0)
        self.by_covariate = _pad_and_align(signed)
        self.by_sample = _pad_and_align(signed.T)


def _pad_and_align(rows: Floats) -> Floats:
    """Copy rows into whole, aligned SIMD vectors. Unaligned, a pass takes a fifth longer."""
    height = len(rows)
    width = -(-rows.shape[1] // _LANES) * _LANES
    memory = np.zeros(height * width + _LANES)
    start = -memory.ctypes.data // 8 % _LANES
    padded = memory[start : start + height * width].reshape(height, width)
    padded[:, : rows.shape[1]] = rows
    return padded


class PairCells:
    """Each sample's cell for some pairs, and optionally its weight. Both are [pair, sample]."""

    def __init__(
        self, samples: LogisticSamples, cells: Codes, weights: Floats | None = None
    ) -> None:
        self.samples = samples
        self._cells = np.ascontiguousarray(cells)
        self._weights = weights
        self._portable = os.environ.get("DSCAN_ISA", "").strip().lower() == "portable"

    def __len__(self) -> int:
        return len(self._cells)

    def sums_at_start(self, pairs: Offsets, start: Floats, kept: Flags) -> NewtonSums:
        """Compute the sums with the covariates' coefficients at `start` and no cell effects."""
        coefficients = np.tile(start, (len(pairs), 1))
        return self.sums(pairs, coefficients, np.zeros(kept.shape), kept, _LEAST_FIRST_WEIGHT)

    def sums(
        self,
        pairs: Offsets,
        coefficients: Floats,
        effects: Floats,
        kept: Flags,
        least_weight: float = 0.0,
    ) -> NewtonSums:
        """Compute the deviance, score and information over the samples of the `kept` cells."""
        count, width = coefficients.shape
        ends = np.cumsum([1, width, CELLS, width * width, CELLS * width])
        out = np.empty((count, ends[-1]))
        native.logistic_sums(
            self.samples.by_covariate,
            self.samples.by_sample,
            self._cells,
            self._weights,
            pairs,
            coefficients,
            effects,
            kept,
            least_weight,
            self._portable,
            out,
        )
        deviance, score, cell_score, information, crossed = np.split(out, ends[:-1], axis=1)
        information = information.reshape(count, width, width)
        return NewtonSums(
            deviance[:, 0], score, cell_score, information, crossed.reshape(count, CELLS, width)
        )


class LogisticFit(NamedTuple):
    """The fits of one model to some pairs."""

    deviance: Floats
    """Its limit, under separation."""
    coefficients: Floats
    """[pair, covariate or term]; 0 where the earlier ones explain it."""
    last_information: Floats
    """One over the variance of the last coefficient; 0 if it cannot be estimated."""
    separated: Flags
    """Whether the likelihood went on rising as some samples' log odds grew without bound."""
    converged: Flags


def independent_terms(sums: NewtonSums, design: Floats) -> Flags:
    """Flag, as [pair, covariate or term], those that the earlier ones do not explain."""
    information, score = _newton_equations(sums, design)
    scale = np.einsum("iip->ip", information).copy()
    # A covariate may be nothing but rounding errors among a pair's samples.
    scale[: sums.score.shape[1]] = scale[0]
    _, pivots = _solve(information, score, _ALIASED * scale)
    independent: Flags = pivots.T > 0
    return independent


def fit(
    cells: PairCells,
    design: Floats,
    kept: Flags,
    start: Floats,
    sums: NewtonSums,
    checkpoint: Callable[[], None] = lambda: None,
    precise: bool = False,
) -> LogisticFit:
    """Fit a design to the samples of each pair's `kept` cells, by Newton's method.

    `sums` come from `cells.sums_at_start`. The deviance is good to about 1e-8. With `precise`, the
    information is good to 7 digits.
    """
    count = len(cells)
    width = len(start)
    is_free = independent_terms(sums, design)
    is_occupied = sums.cell_information[..., 0] > 0
    coefficients = np.tile(np.append(start, np.zeros(design.shape[1])), (count, 1))
    step = np.zeros_like(coefficients)
    lowest_deviance = np.full(count, np.inf)
    result = LogisticFit(
        np.full(count, np.nan), coefficients, np.zeros(count), *np.zeros((2, count), np.bool_)
    )
    active = np.arange(count)
    for iteration in range(MOST_STEPS):
        checkpoint()
        # A pair whose deviance has risen takes back half of its last step.
        is_better = sums.deviance <= lowest_deviance[active] * (1 + 1e-12) + 1e-12
        overshot = active[~is_better]
        step[overshot] /= 2
        coefficients[overshot] -= step[overshot]

        improved = active[is_better]
        sums = sums.select(is_better)
        change, pivots, gain = _newton_step(sums, design, is_free[improved])
        # The most that the step adds to a cell's effect, and to any sample's log odds.
        cell_change = np.abs(change[:, width:] @ design.T * is_occupied[improved]).max(axis=1)
        length = cell_change + np.abs(change[:, :width]) @ cells.samples.largest_covariates
        # A longer step could land where the weights vanish, and no step leads back.
        allowed = np.maximum(3.0, np.abs(coefficients[improved]).max(axis=1))
        step[improved] = change * (allowed / np.maximum(cell_change, allowed))[:, None]
        coefficients[improved] += step[improved]
        lowest_deviance[improved] = sums.deviance

        # Near a maximum the steps shrink with the gain. Under separation they stay near 1.
        separated = (gain < 1e-10) & (length > 0.05)
        is_near = length < 5e-7 if precise else (length < 0.02) & (gain * length < 2e-8)
        # The first iteration cannot end a fit, since its weights had a floor.
        is_done = (separated | is_near | (gain < 1e-16)) & (iteration > 0)
        separated |= (is_free[improved] & (pivots == 0)).any(axis=1)
        done = improved[is_done]
        result.deviance[done] = (sums.deviance - gain)[is_done]
        result.last_information[done] = pivots[is_done, -1]
        result.separated[done] = separated[is_done]
        result.converged[done] = True

        active = np.append(overshot, improved[~is_done])
        if not len(active):
            break
        effects = coefficients[active, width:] @ design.T
        sums = cells.sums(active, coefficients[active, :width], effects, kept[active])
    return result


def _newton_step(sums: NewtonSums, design: Floats, is_free: Flags) -> tuple[Floats, Floats, Floats]:
    """Solve for the change in the free coefficients.

    Returns it and the pivots, both [pair, term], and what it should take off the deviance.
    """
    information, score = _newton_equations(sums, design)
    least_pivot = np.where(is_free.T, _VANISHED * np.einsum("iip->ip", information), np.inf)
    change, pivots = _solve(information, score, least_pivot)
    return change.T, pivots.T, np.einsum("pi,ip->p", change.T, score)


def _newton_equations(sums: NewtonSums, design: Floats) -> tuple[Floats, Floats]:
    """Return the information, [term, term, pair], and the score, [term, pair], covariates first."""
    crossed = design.T @ sums.cell_information
    among_terms = (design.T * sums.cell_information[:, None, :, 0]) @ design
    information = np.block([[sums.information, crossed.transpose(0, 2, 1)], [crossed, among_terms]])
    score = np.hstack([sums.score, sums.cell_score @ design])
    return np.ascontiguousarray(information.transpose(1, 2, 0)), np.ascontiguousarray(score.T)


def _solve(information: Floats, score: Floats, least_pivot: Floats) -> tuple[Floats, Floats]:
    """Solve each pair's equations by Gaussian elimination, which overwrites `information`.

    Returns the solution and the pivots. A term whose pivot is not above `least_pivot` is skipped,
    and gets 0 for both. LAPACK would refuse the whole stack for it.
    """
    solution = score.copy()
    pivots = np.zeros_like(score)
    for term in range(len(score)):
        later = slice(term + 1, None)
        pivot = information[term, term]
        usable = pivot > least_pivot[term]
        pivots[term] = np.where(usable, pivot, 0.0)
        inverse = np.divide(1.0, pivot, out=np.zeros_like(pivot), where=usable)
        row = information[term, later] * inverse
        solution[term] *= inverse
        solution[later] -= information[later, term] * solution[term]
        information[later, later] -= information[later, term][:, None] * row
        information[term, later] = row
    for term in reversed(range(len(score))):
        solution[:term] -= information[:term, term] * solution[term]
    return solution, pivots
