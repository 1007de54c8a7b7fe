"""Quantities, covariates and sets: their speed and memory, and what their screens find."""

import logging
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas

import dscan as library
from benchmarks import data
from benchmarks.commands import THREADS
from benchmarks.timing import Word, dscan, row, timed
from dscan.arrays import Array, unpack
from dscan.fs import folder_at
from dscan.genotypes.store.reader import StoreReader
from dscan.study import Stores

_PEER_VARIANTS, _REGION_VARIANTS, _RECALL_P = 1500, 350, 1e-5


def write_table(path: Path, samples: list[str], **columns: Array) -> Path:
    table = pandas.DataFrame({"FID": samples, "IID": samples, **columns})
    table.to_csv(path, sep="\t", index=False)
    return path


def side_files(folder: Path, store: Path) -> tuple[Path, Path]:
    """A log-normal trait, and ten covariates, of which one bears on it."""
    samples = library.open_store(store).samples
    noise, *covariates = np.random.default_rng(0).normal(size=(11, len(samples)))
    columns = {f"x{number}": values for number, values in enumerate(covariates)}
    trait = write_table(folder / "trait.tsv", samples, y=np.exp(noise + covariates[0] / 2))
    return trait, write_table(folder / "covariates.tsv", samples, **columns)


def speed(folder: Path) -> None:
    """On gwas, in turns with chi8."""
    study = data.gwas(folder)
    trait, covariates = side_files(folder, study.store)
    scan: list[Word] = ["epistasis", study.store, "-o", folder / "result", "--threads", THREADS]
    cases: dict[str, list[Word]] = {
        "chi8": [],
        "a quantity": ["--pheno", trait],
        "a quantity, 10 covariates": ["--pheno", trait, "--covar", covariates],
        "the same, `--test interaction`": [
            "--pheno",
            trait,
            "--covar",
            covariates,
            "--test",
            "interaction",
        ],
        "case status, 10 covariates": ["--covar", covariates],
    }
    runs = {name: dscan(*scan, *flags) for name, flags in cases.items()}
    chi8 = (runs.pop("chi8").seconds + dscan(*scan).seconds) / 2
    for name, run in runs.items():
        figure = (
            f"{run.seconds / chi8:.2f} ({run.seconds:.1f} s, {chi8:.1f} s); {run.megabytes:.0f} MB"
        )
        row("regressions", f"{name}: time against chi8, and memory", figure, "4; 1,000 MB")
    if shutil.which("plink1.9"):
        job: list[Word] = ["--pheno", trait, "--epistasis", "--chr", 1, "--to-kb", _PEER_VARIANTS]
        peer = timed(
            "plink1.9",
            "--bfile",
            study.bfile,
            *job,
            "--threads",
            THREADS,
            "--out",
            folder / "plink",
        )
        scaled = peer.seconds * (study.variants / _PEER_VARIANTS) ** 2
        how = f"PLINK {peer.seconds:.1f} s on {_PEER_VARIANTS:,} variants, scaled by pairs"
        figure = f"{scaled / runs['a quantity'].seconds:.0f} ({how} to {scaled:.0f} s)"
        row("regressions", "a quantity: times as fast as PLINK 1.9", figure, "100")


def biobank(folder: Path) -> None:
    study = data.Study(folder / "half-million", 3000, 2)
    generator = data.null_generator(study, 500_000, seed=9, missing_rate=0.005)
    data.write_study(study, generator, lambda _: generator.variants())
    trait, covariates = side_files(folder, study.store)
    files: list[Word] = ["--pheno", trait, "--covar", covariates, "--threads", THREADS]
    run = dscan("epistasis", study.store, "-o", folder / "result", *files)
    figure = f"{run.megabytes:.0f} MB ({run.seconds:.0f} s)"
    row("regressions", "500,000 samples, 10 covariates: peak memory", figure, "under 4,000 MB")
    run = dscan(
        "pca",
        study.store,
        "-o",
        folder / "pcs.eigenvec",
        "--region",
        "1:1-1000000",
        "--threads",
        THREADS,
    )
    row(
        "pca",
        "500,000 samples, 1,000 variants: peak memory",
        f"{run.megabytes:.0f} MB ({run.seconds:.0f} s)",
    )


def sets(folder: Path) -> None:
    """A list of two variants leaves one pair, and all are still counted."""
    study, two = data.crohns(folder), folder / "two.txt"
    two.write_text("snp150000\nsnp250000\n")
    scan: list[Word] = ["epistasis", study.store, "-o", folder / "result", "--threads", THREADS]
    named = ",".join(
        f"1:{1000 * place}" for place in range(1, study.variants, study.variants // 100 + 1)
    )
    counting, ours = (
        dscan(*scan, *flags, repeats=3).seconds
        for flags in (("--variants", two), ("--set-a", named))
    )
    figure = f"{ours / counting:.2f} ({ours:.1f} s, {counting:.1f} s)"
    row("sets", f"100 variants against {study.variants:,}: time against counting them", figure, "2")


def recall(folder: Path, path: Path) -> None:
    """Many pairs of a region interact a little, so that many lie near the threshold."""
    logging.getLogger("dscan").setLevel(logging.ERROR)
    store = library.import_genotypes(path, folder / "levels.zarr", overwrite=True)
    stores, samples = Stores([StoreReader(folder_at(store.path))]), store.samples
    components = (
        library.pca(store, pcs=5).to_pandas().iloc[:, 2:].to_numpy().T * len(samples) ** 0.5
    )
    found: dict[tuple[str, str], Any] = {}
    for seed in range(3):
        rng, rows = np.random.default_rng(seed), 9000 * seed + np.arange(_REGION_VARIANTS)
        het, hom_alt, _ = unpack(stores.planes(rows), len(samples))
        alleles, others = het + 2.0 * hom_alt, rng.normal(size=(5, len(samples)))
        alleles = (alleles - alleles.mean(axis=1, keepdims=True))[alleles.std(axis=1) > 0.5]
        a, b = alleles[rng.choice(len(alleles), (2, 12))]
        liability = 0.5 * components[0] + 0.5 * others[0] + rng.normal(size=len(samples))
        liability += 0.7 * (a * b).sum(axis=0)
        columns = {f"x{n}": values for n, values in enumerate([*components, *others])}
        options: dict[str, Any] = {
            "pheno": write_table(
                folder / "trait.tsv",
                samples,
                quantity=liability,
                status=0 + (liability > np.quantile(liability, 0.5 + 0.15 * seed)),
            ),
            "covar": write_table(folder / "covariates.tsv", samples, **columns),
            "region": "{}:{}-{}".format(stores.contigs[0], *stores.position[rows[[0, -1]]]),
        } | {"ld_width": 0, "marginal": "keep", "overwrite": True}
        for kind in ("quantity", "status"):
            for test in ("additive", "interaction", "joint"):
                every, screened = (
                    library.epistasis(
                        store, folder / "result", pheno_name=kind, test=test, max_p=p, **options
                    ).to_pandas()
                    for p in (1, _RECALL_P)
                )
                counts = np.array([len(screened), (every.p <= _RECALL_P).sum()])
                found[kind, test] = found.get((kind, test), 0) + counts
    for (kind, test), (some, every) in found.items():
        row(
            "recall",
            f"{kind}, {test}: hits of those that fitting every pair gives",
            f"{some:,} of {every:,}",
            "99.9%",
        )
