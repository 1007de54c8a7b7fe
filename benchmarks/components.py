"""The memory and the time of `dscan pca` as the samples grow, and how true its dry run is."""

import os
import subprocess
import sys
from pathlib import Path

import dscan as library
from benchmarks.timing import dscan, row

MEMORY_MB = 800
# Samples and variants. The first is solved whole, and the others by iteration.
STUDIES = ((2504, 40_000), (10_000, 6000), (50_000, 1000), (200_000, 400))
_DRY_RUN = """
import sys, dscan
print(dscan.pca(sys.argv[1], memory=sys.argv[2], gpus="none", dry_run=True).seconds)
"""


def run(folder: Path) -> None:
    """Run `pca` on each study under --memory, and compare its time with the projected time."""
    folder = folder / "components"
    memory = f"{MEMORY_MB}MB"
    for samples, variants in STUDIES:
        store = folder / f"{samples}.zarr"
        if not store.exists():
            library.simulate(
                store, quantitative=True, samples=samples, variants=variants, populations=3
            )
        projected = _projected_seconds(store, memory)
        real = dscan("pca", store, "-o", folder / "pcs", "--memory", memory, "--gpus", "none")
        name = f"pca of {samples:,} samples and {variants:,} variants"
        peak = f"{real.megabytes:.0f} MB"
        row(name, f"peak memory under --memory {memory}", peak, f"under {MEMORY_MB} MB")
        times = f"{real.seconds:.1f} s ({projected:.1f} s)"
        row(name, "time of the whole command (and the projection for its passes)", times)


def _projected_seconds(store: Path, memory: str) -> float:
    """Return a dry run's projection, with BLAS on one thread as the command line has it."""
    command = [sys.executable, "-c", _DRY_RUN, str(store), memory]
    return float(subprocess.check_output(command, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}))
