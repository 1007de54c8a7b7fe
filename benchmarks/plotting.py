"""Drawing a region, and a result with many hits."""

import shutil
import sys
from pathlib import Path

import dscan as library
from benchmarks import data
from benchmarks.commands import THREADS
from benchmarks.timing import Word, dscan, row, timed

COMMAND = Path(sys.executable).with_name("dscan")


def run(folder: Path, vcf: Path) -> None:
    """Time the pictures of regions, and of results with few and with many hits."""
    store = data.chr20(folder, vcf, copies=1).store
    result = folder / "result"
    _time_region(folder, store, 5000, target="5 s")
    # Beyond 10,000 variants the picture is thinned, so that the time stays nearly flat.
    longer = data.chr20(folder, vcf, copies=4).store
    for variants in (9000, 91_000):
        _time_region(folder, longer, variants, target="flat" if variants > 10_000 else "")
    for kb in (25, 100):
        dscan("ld", store, "-o", result, "--min-r2", 0, "--threads", THREADS, "--window-kb", kb)
        hits = library.open_result(result).info()["hits"]
        row("plot", f"time and peak memory with {hits:,} hits", _time_plot(folder, result))
    status = [sample % 2 for sample in range(library.open_store(store).n_samples)]
    for p in (1e-4, 0.05):
        shutil.rmtree(result)
        hits = library.epistasis(store, result, pheno=status, max_p=p).info()["hits"]
        row("plot", f"{hits:,} epistasis hits", _time_plot(folder, result))


def _time_region(folder: Path, store: Path, count: int, target: str) -> None:
    """Print the row for a picture of the first `count` variants of a store."""
    variants = library.open_store(store).variants()
    region = f"{variants.chrom[0]}:1-{variants.pos[count - 1]}"
    figure = _time_plot(folder, store, "--region", region)
    row("plot", f"a region of {count:,} variants", figure, target)


def _time_plot(folder: Path, *arguments: Word) -> str:
    """Run `dscan plot` three times, and give its median time and its peak memory."""
    drawn = timed(COMMAND, "plot", *arguments, "-o", folder / "ld.png", "--overwrite", repeats=3)
    return f"{drawn.seconds:.1f} s, {drawn.megabytes:.0f} MB"
