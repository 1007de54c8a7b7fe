"""How the cost of reading side files grows: with a map's contigs, and with a table's samples."""

import multiprocessing
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import dscan as library
from benchmarks.timing import row
from dscan.analyses.scores.inputs import centimorgans
from dscan.fs import folder_at
from dscan.genotypes.store.reader import StoreReader
from dscan.options import CovariateOptions, ScoreOptions
from dscan.study import Stores
from dscan.tables import lists, phenotypes
from dscan.tables.covariates import read_covariates
from dscan.tables.samples import Samples

CONTIGS = (2_000, 20_000)
SAMPLES = (20_000, 200_000)
# Both sizes are ten times apart, so linear growth is 10 and quadratic growth 100.
_TARGET = "under 20"
BIOBANK_SAMPLES = 500_000
_POSITIONS = (1000, 2000, 3000)

Reader = Callable[[Path, int], Callable[[], object]]
"""Writes an input of some size into a folder, and returns the call that is measured."""


def run(folder: Path) -> None:
    """Report how many times as much each kind of side file costs at ten times the size."""
    folder = folder / "side_files"
    folder.mkdir(parents=True, exist_ok=True)
    _compare(folder, "--genetic-map", _genetic_map, CONTIGS, "contigs")
    _compare(folder, "--variants, by position", _variant_list, CONTIGS, "contigs")
    _compare(folder, "--covar", _covariates, SAMPLES, "samples")
    _compare(folder, "--pheno", _phenotype, SAMPLES, "samples")
    _compare(folder, "--samples", _sample_list, SAMPLES, "samples")
    _compare(folder, "--samples, numbered within families", _family_list, SAMPLES, "samples")
    _time_biobank_covariates(folder)


def _time_biobank_covariates(folder: Path) -> None:
    """Report the time to read and match a biobank's covariates, under each separator."""
    names = [str(1_000_000 + number) for number in range(BIOBANK_SAMPLES)]
    everyone = np.ones(len(names), np.bool_)
    text = _biobank_covariates(len(names))
    path = folder / "biobank.txt"
    for label, separator in {"tabs": "\t", "spaces": " ", "commas": ","}.items():
        path.write_text(text.replace(" ", separator))
        started = time.perf_counter()
        read_covariates(path, Samples(names, names), everyone, CovariateOptions())
        seconds = time.perf_counter() - started
        measure = f"{len(names):,} rows of 23 covariates between {label}, read and matched"
        row("--covar", measure, f"{seconds:.2f} s", "under 2 s")


def _biobank_covariates(count: int) -> str:
    """Return shuffled rows of age, sex, a centre and 20 PCs. Some are NA, or of other samples."""
    rng = np.random.default_rng(0)
    names = 1_005_000 + rng.permutation(count)
    centres = rng.choice(["Leeds", "Bury", "York", "NA"], count, p=[0.5, 0.3, 0.19, 0.01])
    components = rng.normal(size=(20, count))
    components[:, rng.random(count) < 0.01] = np.nan
    columns = [names, rng.integers(40, 70, count), rng.integers(1, 3, count), centres, *components]
    line = "{0} {0} {1} {2} {3}" + "".join(f" {{{4 + n}:.6f}}" for n in range(20)) + "\n"
    header = "FID IID age sex centre" + "".join(f" PC{n + 1}" for n in range(20)) + "\n"
    return header + "".join(map(line.format, *(c.tolist() for c in columns))).replace("nan", "NA")


def _compare(folder: Path, option: str, reader: Reader, sizes: tuple[int, int], unit: str) -> None:
    """Measure a reader at two sizes, each in a new process, and report the ratios."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        small, large = pool.map(_measure, [reader, reader], [folder, folder], sizes)
    growth = f"{sizes[1]:,} {unit} against {sizes[0]:,}"
    for measure, before, after, label in zip(
        ("CPU time", "memory"), small, large, ("s", "MB"), strict=True
    ):
        figure = f"{after / before:.1f} ({after:.3g} {label} against {before:.3g})"
        row(option, f"{measure} with {growth}", figure, _TARGET)


def _measure(reader: Reader, folder: Path, size: int) -> tuple[float, float]:
    """Return the CPU seconds of one read, and the peak megabytes that a second one allocates."""
    read = reader(folder, size)
    started = time.process_time()
    read()
    seconds = time.process_time() - started
    tracemalloc.start()
    read()
    return seconds, tracemalloc.get_traced_memory()[1] / 1e6


def _scaffolds(folder: Path, contigs: int) -> Stores:
    """Import a study of two samples, with three variants on each of so many contigs."""
    vcf = folder / f"scaffolds{contigs}.vcf"
    header = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ta\tb\n"
    records = (
        f"scaffold{contig}\t{position}\t.\tA\tC\t.\t.\t.\tGT\t0/1\t1/1\n"
        for contig in range(contigs)
        for position in _POSITIONS
    )
    vcf.write_text(header + "".join(records))
    store = library.import_genotypes(vcf, vcf.with_suffix(".zarr"), overwrite=True)
    return Stores([StoreReader(folder_at(store.path))])


def _genetic_map(folder: Path, contigs: int) -> Callable[[], object]:
    """Prepare to place every variant on a genetic map of so many contigs."""
    stores = _scaffolds(folder, contigs)
    path = folder / "map.txt"
    points = (f"scaffold{n} {at} {at / 1e4}\n" for n in range(contigs) for at in _POSITIONS)
    path.write_text("chr position cM\n" + "".join(points))
    options = ScoreOptions(genetic_map=str(path))
    return lambda: centimorgans(stores, np.arange(stores.n_variants), options, print)


def _variant_list(folder: Path, contigs: int) -> Callable[[], object]:
    """Prepare to read a list that names a position on each of so many contigs."""
    stores = _scaffolds(folder, contigs)
    path = folder / "variants.txt"
    path.write_text("".join(f"scaffold{n}:{_POSITIONS[0]}\n" for n in range(contigs)))
    return lambda: stores.listed(path)


def _sample_table(folder: Path, count: int) -> tuple[Path, list[str]]:
    """Write a table of FID, IID and three covariates, and return it with the samples' names."""
    rng = np.random.default_rng(0)
    names = [f"S{number:07}" for number in range(count)]
    values = rng.integers(40, 70, count), rng.integers(1, 3, count), rng.normal(size=count)
    lines = map("{0} {0} {1} {2} {3:.6f}\n".format, names, *values)
    path = folder / "samples.txt"
    path.write_text("FID IID age sex PC1\n" + "".join(lines))
    return path, names


def _covariates(folder: Path, count: int) -> Callable[[], object]:
    """Prepare to read three covariates of so many samples."""
    path, names = _sample_table(folder, count)
    everyone = np.ones(count, np.bool_)
    return lambda: read_covariates(path, Samples(names, names), everyone, CovariateOptions())


def _phenotype(folder: Path, count: int) -> Callable[[], object]:
    """Prepare to read a quantitative trait of so many samples."""
    path, names = _sample_table(folder, count)
    return lambda: phenotypes.from_file(path, Samples(names, names), "PC1")


def _sample_list(folder: Path, count: int) -> Callable[[], object]:
    """Prepare to read a list of FID and IID that names so many samples."""
    names = [f"S{number:07}" for number in range(count)]
    path = folder / "list.txt"
    path.write_text("".join(f"{name} {name}\n" for name in names))
    return lambda: lists.listed_samples(path, Samples(names, names))


def _family_list(folder: Path, count: int) -> Callable[[], object]:
    """Prepare to read a list of so many samples, whose IIDs are 1 to 4 in every family."""
    families = [f"F{number // 4}" for number in range(count)]
    names = [str(number % 4 + 1) for number in range(count)]
    path = folder / "families.txt"
    path.write_text("".join(map("{} {}\n".format, families, names)))
    return lambda: lists.listed_samples(path, Samples(names, families))
