"""What can be wrong with an emulated card or its compiler: the names for the setting `faults`.

All are switched on at run time, so a faulty card runs the code that was compiled for a sound one.
A mistake in a kernel's own logic, for which no instruction can stand, is made by changing what a
launch is given or what it leaves.
"""

import ctypes
import os
import resource
import signal
import threading
from types import SimpleNamespace

import numpy as np

from dscan.kernels.cuda.engines import ALIGNMENT, ENGINES, RUN

OF_INSTRUCTIONS = (
    "wrong_popc",
    "wrong_mma",
    "wrong_wgmma",
    "short_wait_for_copies",
    "idle_syncthreads",
    "stuck_mbarrier",
    "mma_traps",
    "every_scan_traps",
)
"""In the order of cuda.h's Fault, which says what each does. They spare the packing kernels."""

_PLANES = "het hom_alt missing haploid alt_first words"
# An engine's own parameters follow those of `scan`.
_PARAMETERS = {
    "count": f"{_PLANES} variants masks mask_count counts",
    "pack": f"{_PLANES} variants padded_rows order levels plane_count bits",
    "weigh": "",
    "scan": "plan candidates capacity first_steps steps first_size last_size threshold",
}

# As in tile.cuh and bounds.h.
_ARRAYS = ("bits", "totals", "places", "rows", "runs")
_SIDE = [(name, "i8") for name in (*_ARRAYS, "padded", "planes", "first", "stop")]
_TILE = np.dtype([("a", _SIDE), ("b", _SIDE), ("has_mask", "i8"), ("mask", "i8")])
_RUN = np.dtype([("least", "f4", 3), ("most", "f4", 3), ("missing", "f4")])
_PLAN_BYTES = 272


def _copied_runs(launch, which):
    """Give one side of each tile a copy of its runs, and yield that. Launches share operands."""
    for side in np.frombuffer(launch.plan, _TILE, launch.grid[1], _PLAN_BYTES)[which]:
        # Another layout must not pass for the fault that was asked for.
        assert side["padded"] % ALIGNMENT == 0
        assert 0 <= side["first"] < side["stop"] <= side["padded"]
        size = -(-side["stop"] // RUN) * _RUN.itemsize
        runs = np.frombuffer(ctypes.string_at(int(side["runs"]), int(size)), _RUN).copy()
        launch.copies.append(runs)
        side["runs"] = runs.ctypes.data
        yield runs


def _strict_screen(launch):
    launch.threshold = launch.threshold * 1.05


def _tight_bound(launch):
    # The bound on r2 falls as the count of major alleles rises.
    for runs in _copied_runs(launch, "a"):
        runs["least"][:, 0] *= 1.1


def _wrong_run(launch):
    """Make the first run of a patch stand for all of them."""
    for runs in _copied_runs(launch, "b"):
        runs[:] = runs[:: ALIGNMENT // RUN].repeat(ALIGNMENT // RUN)[: len(runs)]


def _phase_ignored(launch):
    launch.alt_first = np.uint64(0)


def _wrong_samples(launch):
    sample, part = np.divmod(launch.order, 4)
    launch.order = np.where(launch.order < 0, launch.order, sample // 2 * 4 + part)


def _cases_tables(launch, is_wide):
    """Return the cases' tables of the candidates, or none if the scan has the other form."""
    is_chosen = (launch.first_size + launch.last_size > ENGINES["wgmma"].narrow) == is_wide
    return launch.candidates[: launch.plan[0] * is_chosen, 3:].reshape(-1, 2, 3, 3)[:, 0]


def _narrow_counts_wrap(launch):
    _cases_tables(launch, is_wide=False)[:] &= 0x7FFF


def _wide_counts_lost(launch):
    _cases_tables(launch, is_wide=True)[:, 1:, 1:] = 0


def _race_on_a_full_card(launch):
    """Spoil one count, in a tile that has a thread block for every multiprocessor."""
    if launch.grid[0] >= launch.multiprocessors and launch.plan[0]:
        launch.candidates[0, -1] += 1


def _repeat_on_a_full_card(launch):
    """Write one candidate over another, in a tile that fills the card."""
    if launch.grid[0] >= launch.multiprocessors and launch.plan[0] > 1:
        launch.candidates[0] = launch.candidates[1]


def _loss_in_a_long_run(launch):
    """Drop the candidates of a launch that has several whole tiles, as the timed ones do."""
    tiles = np.frombuffer(launch.plan, _TILE, launch.grid[1], _PLAN_BYTES)
    if len(tiles) > 1 and not tiles["has_mask"].any():
        launch.plan[0] = 0


_BEFORE = {
    "strict_screen": (_strict_screen, ["scan"]),
    "tight_bound": (_tight_bound, ["scan"]),
    "wrong_run": (_wrong_run, ["scan"]),
    "phase_ignored": (_phase_ignored, ["count", "pack"]),
    "wrong_samples": (_wrong_samples, ["pack"]),
}
_AFTER = {
    "narrow_counts_wrap": (_narrow_counts_wrap, ["scan"]),
    "wide_counts_lost": (_wide_counts_lost, ["scan"]),
    "race_on_a_full_card": (_race_on_a_full_card, ["scan"]),
    "repeat_on_a_full_card": (_repeat_on_a_full_card, ["scan"]),
    "loss_in_a_long_run": (_loss_in_a_long_run, ["scan"]),
}

NAMES = {*OF_INSTRUCTIONS, *_BEFORE, *_AFTER}


def launch_with(settings, kernel, grid, arguments, run):
    """Call run(arguments, switches) with the faults of `settings`. Arrays are NumPy's."""
    names = _PARAMETERS[kernel].split()
    faults = settings.faults
    launch = SimpleNamespace(grid=grid, copies=[], **dict(zip(names, arguments, strict=False)))
    launch.multiprocessors = settings.multiprocessors

    def apply(changes):
        for fault, (change, kernels) in changes.items():
            if fault in faults and kernel in kernels:
                change(launch)

    apply(_BEFORE)
    switches = sum(1 << bit for bit, fault in enumerate(OF_INSTRUCTIONS) if fault in faults)
    changed = [*(getattr(launch, name) for name in names), *arguments[len(names) :]]
    result = run(changed, switches if kernel == "scan" else 0)
    apply(_AFTER)
    return result


FAILURES = {
    "compile_error": ("compile", "it is not supported"),
    "compiler_crash": ("compile", signal.SIGSEGV),
    "compiler_hang": ("compile", "hang"),
    "invalid_image": ("load", "CUDA_ERROR_INVALID_IMAGE: device kernel image is invalid"),
    "invalid_value": ("launch", "CUDA_ERROR_INVALID_VALUE: invalid argument"),
    "out_of_memory": ("launch", "CUDA_ERROR_OUT_OF_MEMORY: out of memory"),
    "sticky_illegal_address": ("run", "cudaErrorIllegalAddress: an illegal memory access"),
    "sticky_unknown": ("run", "cudaErrorOfTheFuture: no header has this code"),
    "crash": ("run", signal.SIGSEGV),
    "killed": ("run", signal.SIGKILL),
    "silent_exit": ("run", "exit"),
    "hang": ("run", "hang"),
}
"""The ways in which one engine can fail outright: at which stage, and with what error or end."""


def engine_of(source):
    """Name the engine that a program's source is of; None for the packing kernels."""
    marks = {"DSCAN_WIDE": "wgmma", "DSCAN_TENSOR 1": "tensor", "DSCAN_TENSOR 0": "popc"}
    return next((engine for mark, engine in marks.items() if f"#define {mark}" in source), None)


class Failures:
    """Makes engines fail as the setting `failures` says."""

    def __init__(self, by_engine):
        self._by_engine = by_engine
        self._sticky_error = None

    def at(self, stage, engine, error_class=RuntimeError):
        """Fail, if `engine` is to do so at this stage."""
        name = self._by_engine.get(engine)
        if name is None or FAILURES[name][0] != stage:
            return
        how = FAILURES[name][1]
        if how == "hang":
            threading.Event().wait()
        if how == "exit":
            os._exit(0)
        if isinstance(how, signal.Signals):
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            signal.raise_signal(how)
        if name.startswith("sticky"):
            self._sticky_error = how
        raise error_class(how)

    def raise_sticky_error(self):
        """Fail as every call does in a process whose context has been spoilt."""
        if self._sticky_error:
            raise RuntimeError(self._sticky_error)
