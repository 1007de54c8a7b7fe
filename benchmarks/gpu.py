"""The CUDA kernels beside the card's own ceiling. It needs only CuPy, NumPy and the extension."""

import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import row
from dscan.errors import DscanError
from dscan.gpus import ENGINES, engines_of
from dscan.kernels import trial
from dscan.kernels.contract import SCREEN_SHAPES
from dscan.kernels.cuda import CudaKernel, check
from dscan.kernels.cuda.device import Device
from dscan.kernels.cuda.program import with_includes

_THREADS, _CHAINS, _BITS_IN_MMA = 256, 16, 16 * 8 * 256
_CASES = [
    ("chi8, 0.5% missing", "chi8_paper", 0.005, "1e14 on an H100"),
    ("chi8, complete", "chi8_paper", 0.0, ""),
    ("haplotype r2", "r2_haplotype", 0.0, ""),
    ("genotype r2", "r2_genotype", 0.0, ""),
]


def ceiling(device: Device) -> float:
    """Bit pairs a second."""
    function = device.function(with_includes(Path(__file__).with_name("ceiling.cu")), "ceiling")
    blocks, queue, rounds = 8 * device.card.multiprocessors, device.queue(), 1
    out = device.empty((blocks * _THREADS,))
    while True:
        started = time.perf_counter()
        queue.launch(function, (blocks,), _THREADS, out, np.int32(rounds))
        queue.wait()
        seconds = time.perf_counter() - started
        if seconds >= trial.SECONDS and rounds > 1:
            return blocks * _THREADS // 32 * rounds * _CHAINS * _BITS_IN_MMA / seconds
        rounds *= 2


def main() -> None:
    device = check.device()
    card = device.card
    # A block of a gwas scan, for long enough that the card's clock settles.
    trial.VARIANTS, trial.SECONDS = 2 * trial.VARIANTS, 10 * trial.SECONDS
    print(f"{card.name}, sm_{card.capability}\n")
    print("| Workload | Measure | Figure | Target |\n|---|---|---|---|")
    top = ceiling(device) if card.capability >= ENGINES["tensor"] else 0.0
    row("gpu", "mma alone: bit pairs a second", f"{top:.3g}" if top else "not on this card")
    for name, screen, missing, target in _CASES:
        for tried in (check.try_here(e, screen) for e in engines_of(card.capability)):
            figure = f"FAILED: {tried.fault}"
            if not tried.fault:
                rate = trial.measure(CudaKernel(device, tried.engine), screen, missing)
                products = (SCREEN_SHAPES[screen][1] - 1 + bool(missing)) ** 2
                share = (
                    f" ({rate * products / top:.2f} of the ceiling)"
                    if tried.engine == "tensor"
                    else ""
                )
                figure = f"{rate:.3g}{share}"
            row("gpu", f"{name}, {tried.engine}: pairs x samples a second", figure, target)


if __name__ == "__main__":
    try:
        main()
    except DscanError as error:
        sys.exit(f"Error: {error}")
