"""The workloads' genotypes: each as a store for dscan and, in part, as a .bed for PLINK."""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import dscan
from dscan.fs import folder_at
from dscan.genotypes.calls import Genotypes, VariantBatch
from dscan.genotypes.store.reader import StoreReader
from dscan.genotypes.store.writer import ensure_store, write_store
from dscan.options.simulating import SimulationOptions
from dscan.simulation.files import write_bed
from dscan.simulation.generator import StudyGenerator
from dscan.simulation.haplotypes import MISSING, Alleles

CASES, CONTROLS = 1963, 2938
PLANTED = 1100
# A planted pair's chi8 is then about 90, give or take 18. The thresholds are 64 and 74.
_HERITABILITY = 0.0065

Planted = list[tuple[int, int, float]]
"""Two variants and their statistic, worked out here without dscan's scans."""
Batches = Iterator[VariantBatch]


@dataclass(frozen=True)
class Study:
    folder: Path
    variants: int
    peer_variants: int
    """The first so many are in the .bed."""

    @property
    def store(self) -> Path:
        return self.folder / "study.zarr"

    @property
    def bfile(self) -> Path:
        return self.folder / "study"

    @property
    def planted(self) -> Planted:
        return [(a, b, x) for a, b, x in json.loads((self.folder / "planted.json").read_text())]

    @property
    def peer_scale(self) -> float:
        return math.comb(self.variants, 2) / math.comb(self.peer_variants, 2)


def gwas(folder: Path) -> Study:
    return case_control(Study(folder / "gwas", 40_000, 10_000), CASES, CONTROLS)


def crohns(folder: Path) -> Study:
    return case_control(Study(folder / "crohns", 405_306, 2), 1748, CONTROLS)


def with_marginal(folder: Path) -> Study:
    """Like gwas, but every hundredth variant is strongly associated, and no pair is planted."""
    study, rng = Study(folder / "marginal", 40_000, 2), np.random.default_rng(8)
    sizes = {"cases": CASES, "controls": CONTROLS, "missing_rate": 0.005}
    generator = null_generator(study, CASES + CONTROLS, seed=1, **sizes)

    def batches(_: Planted) -> Batches:
        for start, alleles in generator.alleles():
            for variant in alleles[-start % 100 :: 100]:
                some = np.flatnonzero(rng.random(CASES + CONTROLS) < 1 / 3)
                by_status = some[np.argsort(generator.is_case[some], kind="stable")]
                variant[:, by_status] = variant[:, some[np.argsort(variant[:, some].sum(axis=0))]]
            batch = generator.genome.labelled(start, alleles)
            yield replace(batch, planes={n: batch.planes[n] for n in ("het", "hom_alt", "missing")})

    return write_study(study, generator, batches)


def case_control(study: Study, cases: int, controls: int) -> Study:
    # At a MAF of 0.5, model 4 has no marginal effects, so the marginal rule drops no pair.
    options = SimulationOptions(
        model=4,
        maf=0.5,
        heritability=_HERITABILITY,
        planted_pairs=PLANTED,
        cases=cases,
        controls=controls,
        variants=study.variants,
        missing_rate=0.005,
        seed=1,
    )
    generator = StudyGenerator(options)

    def batches(planted: Planted) -> Batches:
        def measure(a: Alleles, b: Alleles) -> float:
            return _chi8(a, b, generator.is_case)

        for batch in _with_pairs(generator, generator.planted, measure, planted):
            unphased = {name: batch.planes[name] for name in ("het", "hom_alt", "missing")}
            yield replace(batch, planes=unphased)

    return write_study(study, generator, batches)


def wide(folder: Path) -> Study:
    study, rng = Study(folder / "wide", 10_000, 5_000), np.random.default_rng(2)
    generator, third = null_generator(study, 50_000, seed=2), study.variants // 3
    firsts, seconds = (rng.choice(third, PLANTED, replace=False).tolist() for _ in range(2))
    pairs = [(a, 2 * third + b) for a, b in zip(firsts, seconds, strict=True)]

    def link(a: Alleles, b: Alleles) -> float:
        # Two variants with one frequency, of which a share r is copied, have that r.
        copied = rng.random(a.shape) < rng.uniform(0.44, 0.52)
        b[:] = np.where(copied, a, rng.permutation(a, axis=1))
        return float(np.corrcoef(a.ravel(), b.ravel())[0, 1] ** 2)

    return write_study(
        study, generator, lambda planted: _with_pairs(generator, pairs, link, planted)
    )


def chr20(folder: Path, vcf: Path, copies: int, all_for_peer: bool = False) -> Study:
    """The 1000 Genomes variants `copies` times over, with the samples shuffled in each copy."""
    rng = np.random.default_rng(3)
    source = StoreReader(folder_at(dscan.import_genotypes(vcf, folder / "chr20.zarr").path))
    variants = copies * source.n_variants
    study = Study(
        folder / f"chr20x{copies}", variants, variants if all_for_peer else source.n_variants
    )
    labels = null_generator(study, source.n_samples)

    def batches(_: Planted) -> Batches:
        calls = source.calls(["het", "hom_alt", "alt_first"], np.arange(source.n_variants))
        het, both, first = (
            np.unpackbits(bits, axis=1, count=source.n_samples, bitorder="little")
            for bits in calls.values()
        )
        alleles = np.stack([both | first, both | (het ^ first)], axis=1).view(np.int8)
        for copy in range(copies):
            shuffled = alleles.take(rng.permutation(source.n_samples), axis=2)
            batch = labels.genome.labelled(copy * source.n_variants, shuffled)
            yield replace(batch, position=source.position + copy * source.position[-1])

    return write_study(study, labels, batches)


def many(folder: Path) -> Study:
    """Many variants of few samples, where whatever a region costs beside its pairs shows most."""
    study = Study(folder / "many", 100_000, 2)
    generator = null_generator(study, 500, seed=6)
    return write_study(study, generator, lambda _: generator.variants())


def tiny(folder: Path) -> Study:
    study = Study(folder / "start", 200, 200)
    generator = null_generator(study, 100, seed=4, ld_block=5)
    return write_study(study, generator, lambda _: generator.variants())


def null_generator(study: Study, samples: int, **options: Any) -> StudyGenerator:
    sizes: dict[str, Any] = {
        "cases": samples // 2,
        "controls": samples - samples // 2,
        "variants": study.variants,
    }
    return StudyGenerator(SimulationOptions(planted_pairs=0, **sizes | options))


def _with_pairs(
    generator: StudyGenerator,
    pairs: list[tuple[int, int]],
    measure: Callable[[Alleles, Alleles], float],
    planted: Planted,
) -> Batches:
    """Adds each pair to `planted` as its second variant passes, which `measure` may change."""
    partners, waiting = dict(pairs), {}
    for start, alleles in generator.alleles():
        for index, row in enumerate(alleles, start):
            if index in partners:
                waiting[partners[index]] = index, row.copy()
            elif index in waiting:
                first, earlier = waiting.pop(index)
                planted.append((first, index, measure(earlier, row)))
        yield generator.genome.labelled(start, alleles)


def _chi8(a: Alleles, b: Alleles, is_case: NDArray[np.bool_]) -> float:
    called = (a[0] != MISSING) & (b[0] != MISSING)
    cells = (9 * is_case + 3 * a.sum(axis=0) + b.sum(axis=0))[called]
    table = np.bincount(cells, minlength=18).reshape(2, 9) + 1
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return float(np.sum((table - expected) ** 2 / expected))


def write_study(
    study: Study, generator: StudyGenerator, batches: Callable[[Planted], Batches]
) -> Study:
    """Write the study, unless an earlier run has."""
    done = study.folder / "planted.json"
    if done.exists():
        return study
    planted: Planted = []
    for_peer: list[VariantBatch] = []

    def variants() -> Batches:
        wanted = study.peer_variants
        for batch in batches(planted):
            if wanted > 0:
                for_peer.append(batch.only(np.arange(len(batch.id)) < wanted))
                wanted -= len(batch.id)
            yield batch

    samples, phenotypes = generator.samples, generator.phenotypes
    genotypes = Genotypes(
        format="simulated", samples=samples, phenotypes=phenotypes, variants=variants()
    )
    store, source = folder_at(study.store), {"files": [study.folder.name], "digest": ""}
    ensure_store(store, lambda _: False, True, lambda path: write_store(path, genotypes, source))
    fileset = [study.bfile.with_suffix(suffix) for suffix in (".bed", ".bim", ".fam")]
    write_bed(fileset, samples, phenotypes, for_peer)
    done.write_text(json.dumps(planted))
    return study
