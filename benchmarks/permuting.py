"""What a permutation costs, and whether its threshold holds the family-wise error."""

import math
import shutil
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import dscan as library
from benchmarks import data
from benchmarks.commands import THREADS
from benchmarks.timing import Word, dscan, row

STUDIES, PERMUTATIONS, ALPHA = 1000, 19, 0.05


def cost(folder: Path) -> None:
    """The time that permutations add to a command, against the command without them."""
    small = library.simulate(folder / "small.zarr", variants=2000, overwrite=True).path
    cases: list[tuple[str, Word, list[Word], int]] = [
        ("gwas", data.gwas(folder).store, [], 19),
        ("2,000 variants x 1,600 samples", small, [], 999),
        ("the same with boost", small, ["--test", "boost"], 999),
    ]
    out = folder / "result"
    for name, store, flags, count in cases:
        scan: list[Word] = ["epistasis", store, "-o", out, "--threads", THREADS, *flags]
        alone = dscan(*scan, repeats=3).seconds
        pairs = library.open_result(out).info()["seconds"]
        each = (dscan(*scan, "--permutations", count).seconds - alone) / count
        figure = (
            f"{each / alone:.2f} of the command, {each / pairs:.2f} of its time on pairs "
            f"({each:.3g} s each of {count}; {alone:.3g} s, {pairs:.3g} s)"
        )
        row("permutations", f"{name}: one against one scan", figure, "at most 1")


def family_wise_error(folder: Path) -> None:
    with ProcessPoolExecutor(2 * THREADS, get_context("spawn")) as pool:
        found = list(pool.map(partial(_false_hits, folder), range(STUDIES), chunksize=10))
    margin = 1.96 * math.sqrt(ALPHA * (1 - ALPHA) / STUDIES)
    for test in found[0]:
        shuffled, bonferroni = (sum(one[test][i] for one in found) / STUDIES for i in (0, 1))
        row(
            "fwer",
            f"{test}: share of {STUDIES:,} null studies with a hit",
            f"{shuffled:.3f} ({bonferroni:.3f} by Bonferroni's limit)",
            f"{ALPHA - margin:.3f} to {ALPHA + margin:.3f}",
        )


def _false_hits(folder: Path, seed: int) -> dict[str, tuple[bool, float]]:
    """For each test, whether it has a hit, and the share of shuffles that pass Bonferroni."""
    own = folder / f"null-{seed}"
    study = library.simulate(
        own / "study.zarr",
        planted_pairs=0,
        cases=300,
        controls=300,
        variants=300,
        ld_block=20,
        missing_rate=0.005,
        seed=seed,
        overwrite=True,
    )
    found = {}
    for test in ("chi8", "boost"):
        result = library.epistasis(
            study,
            own / test,
            test=test,
            ld_width=20,
            permutations=PERMUTATIONS,
            seed=seed,
            threads=1,
            overwrite=True,
        )
        info = result.info()
        null = np.array(info["permutations"]["best_neglog10_p"])
        found[test] = info["hits"] > 0, float(np.mean(10**-null < ALPHA / info["pairs_tested"]))
    shutil.rmtree(own)
    return found
