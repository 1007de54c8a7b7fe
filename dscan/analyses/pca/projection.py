"""What a dry run does in place of finding principal components."""

import time

import numpy as np

from dscan.analyses.pca.sweeps import Sweeps
from dscan.arrays import Floats, Ints, pack, unpack
from dscan.engine.gram import standardised_values
from dscan.jobs.context import SkippedWork
from dscan.kernels.packing import select
from dscan.stats.components import MOST_PRODUCTS, Lobpcg, solve_whole
from dscan.study import Selection

# Pruning compares neighbours, so its sample is a few long runs of variants.
_PRUNED_RUNS = 4
_RUN_LENGTH = 1000
_STAND_IN_VARIANTS = 500
_STAND_IN_CALLS = 1 << 23
_TIMED_BLOCKS = 4
_TIMED_MATRIX_SIZE = 1000
_TIMED_SAMPLES = 20_000


def evenly_spaced(offsets: Ints, count: int) -> Ints:
    """Return `count` of `offsets` at equal distances, or all if there are no more."""
    count = min(count, len(offsets))
    return offsets[np.arange(count) * len(offsets) // max(count, 1)]


def sample_for_pruning(selection: Selection) -> Selection:
    """Return a selection of a few runs of the paired variants, or of all if they are few."""
    offsets = np.flatnonzero(selection.paired)
    runs = [part[:_RUN_LENGTH] for part in np.array_split(offsets, _PRUNED_RUNS)]
    chosen = np.concatenate(runs)
    counted = selection.call_counts
    counts = {name: column[chosen] for name, column in counted.counts.items()}
    sample = counted._replace(rows=counted.rows[chosen], counts=counts)
    return Selection(selection.study, sample, selection.groups)


def stand_in_components(selection: Selection, count: int) -> Floats:
    """Return the components of a few variants from across the genome, as [component, sample]."""
    samples = int(selection.study.samples.sum())
    wanted = max(2 * count, min(_STAND_IN_VARIANTS, _STAND_IN_CALLS // samples))
    offsets = evenly_spaced(np.flatnonzero(selection.paired), wanted)
    study = selection.study
    het, hom_alt, missing = (
        unpack(select(plane, pack(study.samples)), samples)
        for plane in study.stores.planes(selection.rows[offsets])
    )
    values = standardised_values(selection.genotypes[:, offsets])
    codes = (het | missing) + np.uint8(2) * (hom_alt | missing)
    genotypes = np.take_along_axis(values, codes, axis=1)
    loadings = solve_whole((genotypes @ genotypes.T).astype(np.float64), count).vectors
    scores = loadings.astype(np.float32) @ genotypes
    return np.linalg.qr(scores.T.astype(np.float64)).Q.T


def skipped_sweeps(sweeps: Sweeps, finished: int) -> SkippedWork:
    """Describe the sweeps that are left after `finished` ones, with the solver's own time."""
    if sweeps.is_iterative:
        repeats = MOST_PRODUCTS - finished
        seconds = repeats * _time_solver_step(sweeps.samples, sweeps.count)
    else:
        repeats = 1
        seconds = _time_whole_solution(sweeps.samples, sweeps.count)
    sample = sweeps.sample_pass(_TIMED_BLOCKS)
    return SkippedWork(sweeps.typical_pass(), repeats, seconds, sample, "Components")


def _time_whole_solution(samples: int, count: int) -> float:
    """Estimate the seconds that a whole matrix takes to solve, from a smaller random one."""
    size = min(samples, _TIMED_MATRIX_SIZE)
    # The first call imports SciPy.
    solve_whole(np.ones((1, 1)), 1)
    matrix = np.random.default_rng(0).normal(size=(size, size))
    started = time.perf_counter()
    solve_whole(matrix, min(count, size))
    return (time.perf_counter() - started) * (samples / size) ** 3


def _time_solver_step(samples: int, count: int) -> float:
    """Estimate the seconds that LOBPCG takes between two sweeps, from a diagonal matrix."""
    size = min(samples, max(_TIMED_SAMPLES, 10 * count))
    diagonal = np.linspace(1, 100, size)
    solver = Lobpcg(size, count)
    seconds = 0.0
    # Only from the fourth step on is its basis full.
    while solver.products < 4 and not solver.is_finished:
        product = solver.pending * diagonal
        started = time.perf_counter()
        solver.advance(product)
        seconds = time.perf_counter() - started
    return seconds * samples / size
