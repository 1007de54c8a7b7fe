"""Whether each test holds its level on real genotypes, under shuffled labels."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

import dscan
from benchmarks.regressions import write_table
from benchmarks.timing import row

SHUFFLES = 20
_TESTS: dict[str, dict[str, Any]] = {
    "chi8": {"pseudocount": "paper"},
    "chi8 with proportional pseudocounts": {"pseudocount": "proportional"},
    "boost": {"test": "boost"},
    "odds-ratio": {"test": "odds-ratio"},
    "correlation": {"test": "correlation"},
}
# These run on a third of the variants.
_ON_FEWER: list[tuple[str, dict[str, Any]]] = [
    *(("log-normal", {"test": test}) for test in ("additive", "interaction", "joint")),
    ("differs between populations", {"pcs": 2}),
    *(
        (f"1 case to {controls}", options)
        for controls in (1, 10)
        for options in ({"test": "ld-contrast"}, {"test": "rule"})
    ),
    *(
        (f"{share} cases, by population", {"pcs": 2, "test": test})
        for share in ("50%", "10%")
        for test in ("interaction", "joint")
    ),
]


def run(folder: Path, study: Path) -> None:
    store = dscan.import_genotypes(study, folder / "levels.zarr", overwrite=True)
    logging.getLogger("dscan").setLevel(logging.ERROR)
    for controls_a_case in (1, 2, 10):
        tables = [_labels(folder, store, controls_a_case, seed) for seed in range(SHUFFLES)]
        for name, options in _TESTS.items():
            # Two to one is the most at which chi8 gets no second opinion.
            if controls_a_case == 2 and options:
                continue
            measure = f"{name}, 1 case to {controls_a_case}: shuffles of {SHUFFLES} with a hit"
            row(
                "levels",
                measure,
                _with_a_hit(store, folder / "result", tables, options),
                "at most 3",
            )


def of_regressions(folder: Path, study: Path) -> None:
    """And of the two comparators. The populations are told by the first principal component."""
    store = dscan.import_genotypes(study, folder / "levels.zarr", overwrite=True)
    logging.getLogger("dscan").setLevel(logging.ERROR)
    population = dscan.pca(store, pcs=1).to_pandas().PC1.to_numpy() > 0
    ids, listed = dscan.prune(store, max_r2=1).to_pandas().id, folder / "listed.txt"

    def table(kind: str, seed: int) -> Path:
        if kind.startswith("1 case"):
            return _labels(folder, store, int(kind.split()[-1]), seed)
        noise = np.random.default_rng(seed).normal(size=store.n_samples)
        trait = np.exp(noise) if kind == "log-normal" else noise + population
        if "%" in kind:
            trait = 0 + (trait > np.percentile(trait, 100 - int(kind[:2])))
        return write_table(folder / f"trait-{seed}.tsv", store.samples, y=trait)

    for kind, options in _ON_FEWER:
        # Where covariates tell much of the status, the screen of `joint` leaves many pairs to fit.
        listed.write_text("\n".join(ids[:: 20 if "%" in kind else 3]))
        tables = [table(kind, seed) for seed in range(SHUFFLES)]
        flags = " ".join(f"--{name} {value}" for name, value in options.items())
        figure = _with_a_hit(store, folder / "result", tables, options | {"variants": listed})
        row("levels", f"{kind}, `{flags}`: studies of {SHUFFLES} with a hit", figure, "at most 3")


def _labels(folder: Path, store: dscan.Store, controls_a_case: int, seed: int) -> Path:
    ranks = np.random.default_rng([controls_a_case, seed]).permutation(store.n_samples)
    is_case = ranks < round(store.n_samples / (1 + controls_a_case))
    lines = (
        f"{name}\t{flag:d}\n" for name, flag in zip(store.samples, is_case.tolist(), strict=True)
    )
    path = folder / f"labels-{seed}.tsv"
    path.write_text("IID\tstatus\n" + "".join(lines))
    return path


def _with_a_hit(store: dscan.Store, out: Path, tables: list[Path], options: dict[str, Any]) -> str:
    try:
        results = (dscan.epistasis(store, out, pheno=t, overwrite=True, **options) for t in tables)
        return str(sum(bool(result.info()["hits"]) for result in results))
    except dscan.InputError as error:
        if "pseudocounts" not in str(error):
            raise
        return "refused"
