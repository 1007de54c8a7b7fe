"""Drawing a result with many hits."""

import sys
from pathlib import Path

import dscan as library
from benchmarks import data
from benchmarks.commands import THREADS
from benchmarks.timing import Word, dscan, row, timed

COMMAND = Path(sys.executable).with_name("dscan")


def run(folder: Path, vcf: Path) -> None:
    """The window workload's result, and one with fewer hits to show that memory is flat."""
    study, out = data.chr20(folder, vcf, copies=1), folder / "result"
    scan: list[Word] = ["ld", study.store, "-o", out, "--min-r2", 0, "--threads", THREADS]
    for kb in (25, 100):
        dscan(*scan, "--window-kb", kb)
        hits = library.open_result(out).info()["hits"]
        drawn = timed(COMMAND, "plot", out, "-o", folder / "ld.png", "--overwrite", repeats=3)
        figure = f"{drawn.seconds:.1f} s, {drawn.megabytes:.0f} MB"
        row("plot", f"time and peak memory with {hits:,} hits", figure)
