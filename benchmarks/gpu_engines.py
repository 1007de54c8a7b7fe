"""Each CUDA engine beside the peak of its instruction. It needs neither Dask nor Zarr."""

import time
from pathlib import Path

import numpy as np

from benchmarks.timing import row
from dscan.kernels import trial
from dscan.kernels.contract import SCREEN_SHAPES
from dscan.kernels.cuda.checking import check_in_new_process
from dscan.kernels.cuda.device import Device
from dscan.kernels.cuda.engines import ENGINES, engines_for
from dscan.kernels.cuda.kernel import CudaKernel
from dscan.kernels.cuda.program import Program, with_includes
from dscan.machine.gpus import gpu_at

_THREADS, _SHARED_BYTES = 256, 8192
# Of a thread block, in a round of ceiling.cu.
_BIT_PAIRS = {
    "wgmma": 2 * 3 * 64 * 128 * 256,
    "tensor": 8 * 16 * 16 * 8 * 256,
    "popc": 256 * 16 * 32,
}
_CASES = [
    ("chi8, 0.5% missing", "chi8_paper", 0.005, "4e14 on an H100"),
    ("chi8, complete", "chi8_paper", 0.0, ""),
    ("boost, 0.5% missing", "boost", 0.005, ""),
    ("haplotype r2", "r2_haplotype", 0.0, ""),
    ("genotype r2", "r2_genotype", 0.0, ""),
]


def peak_program(engine: str) -> Program:
    source = with_includes(Path(__file__).with_name("ceiling.cu"))
    return Program(f"#define DSCAN_PEAK_{engine}\n{source}", suffix=ENGINES[engine].suffix)


def peak(device: Device, engine: str) -> float:
    """Bit pairs a second."""
    function = device.function(peak_program(engine), "ceiling")
    blocks, rounds = 8 * device.card.multiprocessors, 1
    with device.queue() as queue:
        out = queue.empty((blocks * _THREADS,))
        while True:
            started = time.perf_counter()
            queue.launch(function, (blocks,), _THREADS, out, np.int32(rounds), shared=_SHARED_BYTES)
            queue.wait()
            seconds = time.perf_counter() - started
            if seconds >= trial.SECONDS and rounds > 1:
                return blocks * rounds * _BIT_PAIRS[engine] / seconds
            rounds *= 2


def run(device: Device) -> None:
    # For long enough that the card's clock settles.
    trial.SECONDS *= 10
    peaks: dict[str, float] = {}
    # First, and apart: a fault would spoil this process's context for the other engines.
    screens, capability = dict.fromkeys(case[1] for case in _CASES), device.card.capability
    wanted = [(engine, screen) for screen in screens for engine in engines_for(capability, screen)]
    faults = {
        (v.engine, v.screen): v.fault for v in check_in_new_process(gpu_at(device.bus_id), wanted)
    }
    for name, screen, missing, target in _CASES:
        for engine in reversed(engines_for(capability, screen)):
            measure = f"{name}, {engine}: pairs x samples a second"
            if fault := faults[engine, screen]:
                row("engine", measure, f"FAILED: {fault}", target)
                continue
            if engine not in peaks:
                peaks[engine] = peak(device, engine)
                row(
                    "engine",
                    f"{engine}: its instruction's bit pairs a second",
                    f"{peaks[engine]:.3g}",
                )
            kernel = CudaKernel(device, engine)
            rate = trial.measure(kernel, screen, missing, trial.COPIES_ON_A_CARD)
            products = (SCREEN_SHAPES[screen][1] - 1 + bool(missing)) ** 2
            share = rate * products / peaks[engine]
            row("engine", measure, f"{rate:.3g} ({share:.2f} of the peak)", target)
