"""The workloads' genotypes: each as a store for dscan and, in part, as a .bed for PLINK."""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import dscan
from dscan import simulation
from dscan.calls import Genotypes, Variants, pack
from dscan.simulation import MISSING, Calls
from dscan.storage import folder_at
from dscan.store.reader import StoreReader
from dscan.store.writer import write_store

CASES, CONTROLS = 1963, 2938
PLANTED = 1100
_BATCH = 500

Planted = list[tuple[int, int, float]]
"""Two variants and their statistic, worked out here without dscan."""
Batches = Iterator[Calls]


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
    return _case_control(Study(folder / "gwas", 40_000, 10_000), CASES, CONTROLS)


def crohns(folder: Path) -> Study:
    return _case_control(Study(folder / "crohns", 405_306, 2), 1748, CONTROLS)


def _case_control(study: Study, cases: int, controls: int) -> Study:
    rng = np.random.default_rng(1)
    is_case = rng.permutation(cases + controls) < cases

    def batches(planted: Planted) -> Batches:
        for start in range(0, study.variants, 4000):
            alleles = simulation.haplotypes(rng, min(4000, study.variants - start), len(is_case))
            pairs = _places(rng, len(alleles), PLANTED * len(alleles) // study.variants)
            for pair in pairs:
                # The threshold lies near an odds ratio of 1.55.
                alleles[pair] = simulation.interacting_pair(rng, is_case, rng.uniform(1.5, 2.0))
            alleles[rng.random(alleles.shape[:2], np.float32) < 0.005] = MISSING
            for a, b in pairs:
                planted.append((start + a, start + b, _chi8(alleles[a], alleles[b], is_case)))
            yield alleles

    return _make(study, is_case, batches, phased=False)


def wide(folder: Path) -> Study:
    rng = np.random.default_rng(2)

    def batches(planted: Planted) -> Batches:
        for start in range(0, 10_000, 2000):
            alleles = simulation.haplotypes(rng, 2000, 50_000)
            for a, b in _places(rng, len(alleles), PLANTED // 5):
                # Two variants with one frequency, of which a share r is copied, have that r.
                copied = rng.random(alleles[a].shape) < rng.uniform(0.44, 0.52)
                alleles[b] = np.where(copied, alleles[a], rng.permutation(alleles[a]))
                r = np.corrcoef(alleles[a].ravel(), alleles[b].ravel())[0, 1]
                planted.append((start + a, start + b, r * r))
            yield alleles

    return _make(Study(folder / "wide", 10_000, 5_000), np.arange(50_000) % 2 == 0, batches)


def chr20(folder: Path, vcf: Path, copies: int) -> Study:
    """The 1000 Genomes variants `copies` times over, with the samples shuffled in each copy."""
    rng = np.random.default_rng(3)
    source = StoreReader(folder_at(dscan.import_genotypes(vcf, folder / "chr20.zarr").path))

    def batches(_: Planted) -> Batches:
        calls = source.calls(["het", "hom_alt", "alt_first"], np.arange(source.n_variants))
        het, both, first = (
            np.unpackbits(bits, axis=1, count=source.n_samples, bitorder="little")
            for bits in calls.values()
        )
        alleles = np.stack([both | first, both | (het ^ first)], axis=2).view(np.int8)
        for _copy in range(copies):
            yield alleles[:, rng.permutation(source.n_samples)]

    study = Study(folder / f"chr20x{copies}", copies * source.n_variants, source.n_variants)
    positions = np.concatenate([source.position + i * source.position[-1] for i in range(copies)])
    return _make(study, np.arange(source.n_samples) % 2 == 0, batches, positions=positions)


def many(folder: Path) -> Study:
    """Many variants of few samples, where whatever a region costs beside its pairs shows most."""
    rng = np.random.default_rng(6)

    def batches(_: Planted) -> Batches:
        for _batch in range(10):
            yield simulation.haplotypes(rng, 10_000, 500)

    return _make(Study(folder / "many", 100_000, 2), np.arange(500) % 2 == 0, batches)


def tiny(folder: Path) -> Study:
    def batches(_: Planted) -> Batches:
        yield simulation.haplotypes(np.random.default_rng(4), 200, 100, linked=5)

    return _make(Study(folder / "start", 200, 200), np.arange(100) % 2 == 0, batches)


def _places(rng: np.random.Generator, variants: int, count: int) -> list[list[int]]:
    """Pairs of different variants, well beyond the LD width."""
    third = variants // 3
    firsts = rng.choice(third, count, replace=False)
    seconds = 2 * third + rng.choice(third, count, replace=False)
    return [[int(a), int(b)] for a, b in zip(firsts, seconds, strict=True)]


def _chi8(a: Calls, b: Calls, is_case: NDArray[np.bool_]) -> float:
    called = (a[:, 0] != MISSING) & (b[:, 0] != MISSING)
    cells = (9 * is_case + 3 * a.sum(axis=1) + b.sum(axis=1))[called]
    table = np.bincount(cells, minlength=18).reshape(2, 9) + 1
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return float(np.sum((table - expected) ** 2 / expected))


def _make(
    study: Study,
    is_case: NDArray[np.bool_],
    batches: Callable[[Planted], Batches],
    *,
    phased: bool = True,
    positions: NDArray[np.int64] | None = None,
) -> Study:
    """Write the study, unless an earlier run has."""
    done = study.folder / "planted.json"
    if done.exists():
        return study
    study.folder.mkdir(parents=True, exist_ok=True)
    position = np.arange(1, study.variants + 1) * 1000 if positions is None else positions
    samples = [f"s{i}" for i in range(len(is_case))]
    phenotypes = [str(1 + case) for case in is_case]
    planted: Planted = []

    def variants() -> Iterator[Variants]:
        start = 0
        with study.bfile.with_suffix(".bed").open("wb") as bed:
            bed.write(b"\x6c\x1b\x01")
            for batch in batches(planted):
                for alleles in np.split(batch, range(_BATCH, len(batch), _BATCH)):
                    bed.write(_bed_rows(alleles[: max(0, study.peer_variants - start)]))
                    yield _as_variants(alleles, start, position, phased)
                    start += len(alleles)

    genotypes = Genotypes(
        format="simulated", samples=samples, phenotypes=phenotypes, variants=variants()
    )
    write_store(folder_at(study.store), genotypes, {"files": [study.folder.name], "digest": ""})
    study.bfile.with_suffix(".fam").write_text(
        "".join(f"{s} {s} 0 0 1 {p}\n" for s, p in zip(samples, phenotypes, strict=True))
    )
    study.bfile.with_suffix(".bim").write_text(
        "".join(f"1 v{i} 0 {position[i]} G A\n" for i in range(study.peer_variants))
    )
    done.write_text(json.dumps(planted))
    return study


def _as_variants(alleles: Calls, start: int, position: NDArray[np.int64], phased: bool) -> Variants:
    first, second, count = alleles[..., 0], alleles[..., 1], len(alleles)
    flags = {"het": first != second, "hom_alt": first + second == 2, "missing": first == MISSING}
    if phased:
        flags |= {"phased": flags["het"], "alt_first": first > second}
    return Variants(
        contig=["1"] * count,
        position=position[start : start + count],
        id=[f"v{start + i}" for i in range(count)],
        ref=["A"] * count,
        alt=["G"] * count,
        planes={name: pack(plane) for name, plane in flags.items()},
    )


def _bed_rows(alleles: Calls) -> bytes:
    genotype = alleles[..., 0] + alleles[..., 1]
    low, high = genotype <= 0, (genotype == 0) | (genotype == 1)
    bits = np.stack([low, high], axis=2).reshape(len(alleles), 2 * alleles.shape[1])
    return np.packbits(bits, axis=1, bitorder="little").tobytes()
