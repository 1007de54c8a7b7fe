"""The null model: its cost against a release without one, its screen, and its permutations."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

import dscan as library
from benchmarks import data, peers
from benchmarks.commands import THREADS
from benchmarks.regressions import side_files
from benchmarks.timing import Run, Word, dscan, row, timed

_TEXTBOOK: list[Word] = ["--kinship", "none", "--condition", "none"]
_RELATIVES: dict[str, Any] = {"polygenic": 0.4, "shared_environment": 0.2}
_STOCK: dict[str, Any] = {"families": 1, "generations": 5, "sibship_size": 8, **_RELATIVES}
# By name: the options of `simulate`, the turns, and the target.
_RELATED: dict[str, tuple[dict[str, Any], int, str]] = {
    "2,000 x 8,500": ({"samples": 2000, "variants": 8500, **_STOCK}, 5, "at most 4"),
    "10,000 x 50,000": (
        {
            "samples": 10_000,
            "variants": 50_000,
            "families": 20,
            "founders": 16,
            "sibship_size": 8,
            "ld_block": 10,
            **_RELATIVES,
        },
        1,
        "at most 3; under 3,000 MB",
    ),
}
_MANY_PAIRS: dict[str, Any] = {
    "variants": 2400,
    "contigs": 2,
    "planted_pairs": 8,
    "founders": 3,
    "heritability": 0.08,
    "polygenic": 0.2,
    "shared_environment": 0.1,
    "missing_rate": 0.01,
}
_RECALL_P = 1e-7
_NULL_TRAITS = 200


def _in_turns(scan: list[Word], out: Path, turns: int) -> dict[str, Run]:
    """Time a scan by default, without a null model, and by any --release. Return the medians."""
    scan = ["epistasis", *scan, "-o", out, "--threads", THREADS]
    runs: dict[str, list[Run]] = {}
    for _ in range(turns):
        if python := peers.paths.get("release"):
            command = [python.with_name("dscan"), *scan, "--quiet"]
            runs.setdefault("the release", []).append(timed(*command, output=out))
        runs.setdefault("`--kinship none --condition none`", []).append(dscan(*scan, *_TEXTBOOK))
        runs.setdefault("default", []).append(dscan(*scan))
    return {
        name: sorted(own, key=lambda run: run.seconds)[turns // 2] for name, own in runs.items()
    }


def _report(workload: str, name: str, runs: dict[str, Run], target: str) -> None:
    """Print the default scan's time against each of the others."""
    ours = runs.pop("default")
    for other, run in runs.items():
        figure = f"{ours.seconds / run.seconds:.2f} ({ours.seconds:.1f} s, {run.seconds:.1f} s)"
        own_target = target if other == "the release" else ""
        row(
            workload,
            f"{name}: time against {other}",
            f"{figure}; {ours.megabytes:.0f} MB",
            own_target,
        )


def unrelated(folder: Path) -> None:
    """Time gwas, which needs no mixed model, by chi8 and for a quantity."""
    store = data.gwas(folder).store
    trait, _ = side_files(folder, store)
    scans: dict[str, list[Word]] = {"chi8": [store], "a quantity": [store, "--pheno", trait]}
    for name, scan in scans.items():
        runs = _in_turns(scan, folder / "result", turns=3)
        _report("unrelated", name, runs, "at most 1.05")


def related(folder: Path) -> None:
    """Time scans of a quantity in two studies of relatives."""
    out = folder / "result"
    for name, (options, turns, target) in _RELATED.items():
        study = library.simulate(
            folder / f"related-{options['samples']}", quantitative=True, **options
        )
        runs = _in_turns([study.path], out, turns)
        if not library.open_result(out).info()["null_model"]["kinship"]:
            raise RuntimeError(f"related: {name} got no mixed model")
        _report("related", name, runs, target)


def recall(folder: Path) -> None:
    """Count the hits of the mixed model's screen, where many pairs lie near the threshold."""
    logging.getLogger("dscan").setLevel(logging.ERROR)
    for test in ("additive", "interaction", "joint", "chi8"):
        options = _STOCK | _MANY_PAIRS
        if test == "chi8":
            options |= {"cases": 500, "controls": 500}
        else:
            options |= {"quantitative": True, "samples": 1000}
        counts = np.zeros(2, int)
        for seed in range(3):
            study = library.simulate(folder / "mixed-recall", **options, seed=seed, overwrite=True)
            how: dict[str, Any] = {"region": "1:1-15000000", "region_b": "2:85000000-101000000"}
            how |= {"test": test, "kinship": "always", "marginal": "keep"}
            every, screened = (
                library.epistasis(study, max_p=p, **how).to_pandas() for p in (1, _RECALL_P)
            )
            counts += len(screened), (every.p <= _RECALL_P).sum()
        figure = f"{counts[0]:,} of {counts[1]:,}"
        row("mixed-recall", f"{test}: hits of those that fitting every pair gives", figure, "99.9%")


def permutation_level(folder: Path) -> None:
    """Count the null studies of relatives that have a hit at the threshold of 19 permutations."""
    logging.getLogger("dscan").setLevel(logging.ERROR)
    sizes: dict[str, dict[str, Any]] = {
        "a quantity": {"quantitative": True, "samples": 400},
        "case status": {"cases": 200, "controls": 200},
        "15% cases": {"cases": 60, "controls": 340},
    }
    for name, size in sizes.items():
        with_a_hit = 0
        for seed in range(_NULL_TRAITS):
            options: dict[str, Any] = (
                _STOCK | size | {"variants": 120, "planted_pairs": 0, "seed": seed}
            )
            study = library.simulate(folder / "mixed-fwer", **options, overwrite=True)
            with_a_hit += bool(library.epistasis(study, permutations=19).info()["hits"])
        row(
            "mixed-fwer",
            f"{name}: studies with a hit",
            f"{with_a_hit} of {_NULL_TRAITS}",
            "at most 15",
        )
