"""A small simulated study with known answers, both scans of it, and their pictures."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dscan import api, simulation
from dscan.errors import InputError
from dscan.outputs import new_folders, whole_file
from dscan.progress import Reporter
from dscan.results.result import Result

CASES, CONTROLS = 800, 1200
CONTIGS, VARIANTS_EACH, LINKED = ("1", "2", "3"), 2000, 10
PLANTED = {700: "planted_a", 4300: "planted_b"}

_MARKER = "README.txt"
_ABOUT = "A study simulated by `dscan demo`. It is safe to delete.\n"


@dataclass(frozen=True)
class Demo:
    genotypes: Path
    phenotypes: Path
    store: Path
    epistasis: Result
    ld: Result
    hit_map: Path
    heatmap: Path

    @property
    def found_planted_pair(self) -> bool:
        best = self.epistasis.info()["best"]
        return bool(best) and [best[0]["id_a"], best[0]["id_b"]] == list(PLANTED.values())


def run_demo(folder: Path, progress: Reporter) -> Demo:
    marker = folder / _MARKER
    ours = marker.is_file() and marker.read_bytes() == _ABOUT.encode()
    if not ours and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} holds something else. Name a new or empty folder for the demo.")
    genotypes, phenotypes = folder / "study.vcf.gz", folder / "phenotypes.tsv"
    with new_folders(folder):
        marker.write_text(_ABOUT)
        _simulate(genotypes, phenotypes)
    store = api.import_genotypes(
        genotypes, folder / "study.zarr", overwrite=True, progress=progress
    )
    done = Demo(
        genotypes,
        phenotypes,
        folder / "study.zarr",
        api.epistasis(
            store, folder / "epistasis", pheno=phenotypes, overwrite=True, progress=progress
        ),
        api.ld(store, folder / "ld", window_kb=100, overwrite=True, progress=progress),
        folder / "epistasis.png",
        folder / "ld.png",
    )
    done.epistasis.plot(done.hit_map, overwrite=True)
    done.ld.plot(done.heatmap, overwrite=True)
    return done


def _simulate(genotypes: Path, phenotypes: Path) -> None:
    rng = np.random.default_rng(2015)
    is_case = rng.permutation(CASES + CONTROLS) < CASES
    samples = [f"S{number:04}" for number in range(len(is_case))]
    alleles = simulation.haplotypes(rng, len(CONTIGS) * VARIANTS_EACH, len(samples), LINKED)
    alleles[list(PLANTED)] = simulation.interacting_pair(rng, is_case, odds_ratio=3.0)
    alleles[rng.random(alleles.shape[:2], np.float32) < 0.005] = simulation.MISSING
    records = (
        (
            CONTIGS[i // VARIANTS_EACH],
            1000 * (i % VARIANTS_EACH + 1),
            PLANTED.get(i, f"snp{i}"),
            row,
        )
        for i, row in enumerate(alleles)
    )
    with whole_file(genotypes) as draft:
        simulation.write_vcf(draft, samples, records)
    rows = [
        f"{name}\t{'case' if case else 'control'}\n"
        for name, case in zip(samples, is_case, strict=True)
    ]
    phenotypes.write_text("IID\tstatus\n" + "".join(rows))
