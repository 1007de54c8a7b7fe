"""The genotypes that the scenarios share. They are thinned, so that a scan takes under a second."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

import dscan
from dscan.arrays import Array, Flags, Ints
from dscan.options import SimulationOptions
from dscan.simulation.genome import Genome
from dscan.simulation.pedigree import Pedigree

_CHR20 = "1kg_chr20_25k/chr20.1KG.25K.vcf.gz"
_HIPSTER = "1kg_hipster/hipster.vcf.bgz"
# The variants from which the publisher of the hipster labels computed them.
_HIPSTER_CAUSES = ["rs2218065", "rs4864809", "rs1363387", "rs4410790"]
_COMMON = 0.05
_ANCESTORS = 8


def _nothing() -> Array:
    """Return the value of an array that a panel lacks."""
    return np.empty(0)


@dataclass(frozen=True)
class Panel:
    """A study's genotypes, and what the scenarios know of it but the scan does not."""

    genotypes: Array
    """[variant, sample] counts of ALT, with -1 for a missing call."""
    contigs: Array
    positions: Ints
    groups: Array = field(default_factory=_nothing)
    """Each sample's litter in a pedigree. Otherwise a flag, for one population or for the cases."""
    untyped: Array = field(default_factory=_nothing)
    """The genotypes of variants that lie among the others, but are not scanned."""
    causes: Array = field(default_factory=_nothing)
    """The indexes of the variants that decide the published status."""

    def only(self, chosen: Ints | Flags) -> "Panel":
        """Return the panel with only the chosen variants."""
        return replace(
            self,
            genotypes=self.genotypes[chosen],
            contigs=self.contigs[chosen],
            positions=self.positions[chosen],
        )

    def thinned(self, count: int) -> "Panel":
        """Keep `count` evenly spread common variants, and make the other common ones untyped."""
        common = np.flatnonzero(minor_frequencies(self.genotypes) >= _COMMON)
        kept = _evenly(common, count)
        return replace(self.only(kept), untyped=self.genotypes[np.setdiff1d(common, kept)])


def minor_frequencies(genotypes: Array) -> Array:
    """Return each variant's minor allele frequency."""
    frequencies = genotypes.clip(0).sum(axis=1) / (2 * (genotypes >= 0).sum(axis=1))
    minor: Array = np.minimum(frequencies, 1 - frequencies)
    return minor


def pedigrees(data: Path) -> Panel:
    """Breed a stock like laboratory mice from a few people's haplotypes.

    Each chromosome is a run of common variants of chr20, stretched to 100 Mb. All founders take it
    from the same few people, which gives long LD. The relationships that the genotypes show have a
    standard deviation of about 0.1.
    """
    options = SimulationOptions(
        cases=750, controls=750, variants=3000, families=30, generations=2, sibship_size=10
    )
    store = dscan.import_genotypes(data / _CHR20)
    common = np.flatnonzero(minor_frequencies(store.genotypes()) >= _COMMON)
    haplotypes = store.to_xarray().call_genotype.to_numpy()[_evenly(common, options.variants)]
    contigs, positions = Genome(options).locate(np.arange(options.variants))
    rng = np.random.default_rng(0)
    pedigree = Pedigree(options)
    founders = []
    for contig in np.unique(contigs):
        people = rng.choice(store.n_samples, _ANCESTORS, replace=False)
        founders.append(haplotypes[contigs == contig][:, rng.choice(people, pedigree.founders)])
    alleles = pedigree.drop(np.concatenate(founders).transpose(0, 2, 1), contigs, positions)
    genotypes = alleles.sum(axis=1, dtype=np.int8)
    return Panel(genotypes, (contigs + 1).astype(str), positions, pedigree.sibships).thinned(2000)


def for_exercise(data: Path) -> Panel:
    """Read the study of two populations from snpStats, and flag the European samples."""
    strata = pd.read_csv(data / "snpstats/for_exercise.strata", sep=" ", header=None)
    panel = _read(dscan.import_genotypes(data / "snpstats/for_exercise.bed"))
    return replace(panel.thinned(2500), groups=(strata[2] == "CEU").to_numpy())


def chr20(data: Path) -> Panel:
    """Read 2 Mb of chr20 in 1000 Genomes, as sparse as on a genotyping array."""
    return _read(dscan.import_genotypes(data / _CHR20)).thinned(400)


def continents(data: Path) -> Panel:
    """Read parts of six chromosomes in 1000 Genomes, and flag the African samples."""
    parts = [_read(dscan.import_genotypes(data / name)) for name in (_HIPSTER, _CHR20)]
    labels = pd.read_csv(data / "1kg_populations/populations.txt", sep=" ")
    return Panel(
        np.concatenate([part.genotypes for part in parts]),
        np.concatenate([part.contigs for part in parts]),
        np.concatenate([part.positions for part in parts]),
        groups=(labels.super_pop == "AFR").to_numpy(),
    ).thinned(1500)


def hipster(data: Path) -> Panel:
    """Read the common variants of the hipster study, and flag its cases."""
    store = dscan.import_genotypes(data / _HIPSTER)
    labels = pd.read_csv(data / "1kg_hipster/hipster_labels.txt", index_col=0)
    panel = _read(store)
    is_common = minor_frequencies(panel.genotypes) >= _COMMON
    return replace(
        panel.only(is_common),
        groups=(labels.label[store.samples] == 1).to_numpy(),
        causes=np.flatnonzero(store.variants().id[is_common].isin(_HIPSTER_CAUSES)),
    )


def many_samples(_: Path) -> Panel:
    """Simulate 9,700 unrelated samples, with LD in short blocks."""
    study = dscan.simulate(
        quantitative=True, samples=9700, variants=500, contigs=10, ld_block=5, planted_pairs=0
    )
    return _read(dscan.open_store(study))


def cached(make: Callable[[Path], Panel], data: Path, folder: Path) -> Path:
    """Save a panel's arrays in `folder`, unless an earlier run has, and return their file."""
    path = folder / f"{make.__name__}.npz"
    if not path.exists():
        draft = path.with_suffix(".draft.npz")
        np.savez(draft, **vars(make(data)))
        draft.rename(path)
    return path


def _read(store: dscan.Store) -> Panel:
    """Read all genotypes of a store."""
    variants = store.variants()
    return Panel(store.genotypes(), variants.chrom.to_numpy(str), variants.pos.to_numpy())


def _evenly(indexes: Ints, count: int) -> Ints:
    """Choose `count` evenly spread ones of `indexes`, or all if there are fewer."""
    return np.unique(indexes[np.arange(count) * len(indexes) // count])
