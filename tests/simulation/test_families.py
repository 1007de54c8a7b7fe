"""Simulated families, checked against their .fam and the laws of inheritance."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed

import dscan
from dscan.options import SimulationOptions
from dscan.simulation import generator
from dscan.simulation.pedigree import Pedigree
from tests.helpers import run, stored_genotypes
from tests.simulation.drawing import drawn

FAMILIES = {"families": 7, "cases": 100, "controls": 203, "variants": 600, "ld_block": 3}


def read_fileset(path):
    """Return the .fam as a table by name, and the genotypes as [sample, variant]."""
    columns = ["family", "name", "father", "mother", "sex", "trait"]
    fam = pd.read_csv(path.with_suffix(".fam"), sep=" ", names=columns).set_index("name")
    with open_bed(path) as bed:
        return fam, bed.read(dtype="int8")


def test_children_have_an_allele_of_each_parent_that_the_fam_names(tmp_path):
    dscan.simulate(tmp_path / "a.bed", large_loci=2, planted_pairs=2, **FAMILIES)
    fam, genotypes = read_fileset(tmp_path / "a.bed")
    children = fam[fam.father.isin(fam.index)]
    assert len(children) == 202
    assert (fam.family.nunique(), (fam.trait == 2).sum()) == (7, 100)
    fathers, mothers = fam.loc[children.father], fam.loc[children.mother]
    assert (set(fathers.sex), set(mothers.sex)) == ({1}, {2})
    assert list(fathers.family) == list(mothers.family) == list(children.family)
    child, father, mother = (
        genotypes[fam.index.get_indexer(people.index)] for people in (children, fathers, mothers)
    )
    assert np.all(child >= father // 2 + mother // 2)
    assert np.all(child <= father.clip(0, 1) + mother.clip(0, 1))
    assert child[(father == 1) & (mother == 1)].var() == pytest.approx(0.5, abs=0.03)


def test_relatives_share_as_much_of_their_genomes_as_their_degree_says(tmp_path):
    sizes = {"families": 60, "founders": 40, "generations": 2, "variants": 2000}
    dscan.simulate(tmp_path / "a.bed", quantitative=True, samples=1440, **sizes)
    fam, genotypes = read_fileset(tmp_path / "a.bed")
    frequency = genotypes.mean(axis=0) / 2
    scores = (genotypes - 2 * frequency) / np.sqrt(2 * frequency * (1 - frequency))
    relationship = scores @ scores.T / 2000
    # The founders' children are not inbred.
    sibships = fam[:720].groupby(["father", "mother"]).indices.values()
    a, b = np.array([pair for members in sibships for pair in combinations(members, 2)]).T
    assert relationship[a, b].mean() == pytest.approx(0.5, abs=0.02)
    # Siblings vary by about 0.05 with 20 Morgans, and would vary by half that without linkage.
    assert 0.045 < relationship[a, b].std() < 0.08
    fathers = fam.index.get_indexer(fam.father[720:])
    assert relationship[np.arange(720, 1440), fathers].mean() == pytest.approx(0.5, abs=0.04)
    families = fam.family.to_numpy()
    assert relationship[families[:, None] != families].mean() == pytest.approx(0, abs=0.01)


def test_recombination_follows_haldanes_map_at_a_centimorgan_a_megabase():
    pedigree = Pedigree(SimulationOptions(families=1, generations=1, cases=9000, controls=9000))
    positions = np.array([1, 5, 20, 90, 250, 1]) * 10**6
    founders = np.zeros((6, 2, 8), np.int8)
    founders[:, 1] = 1
    copies = pedigree.drop(founders, np.array([0, 0, 0, 0, 0, 1]), positions).reshape(6, -1)
    haldane = (1 - np.exp(-2 * np.diff(positions[:5]) / 1e8)) / 2
    assert (copies[1:] != copies[:-1]).mean(axis=1) == pytest.approx([*haldane, 0.5], abs=0.01)
    assert copies.mean(axis=1) == pytest.approx(0.5, abs=0.01)


def test_siblings_mate_only_if_there_is_no_one_else():
    def sibships_of_parents(**options):
        pedigree = Pedigree(SimulationOptions(generations=2, **options))
        return pedigree.sibships[pedigree.parents[:, 800:] - pedigree.founders]

    assert np.not_equal(*sibships_of_parents(families=100)).all()
    assert np.equal(*sibships_of_parents(families=200)).all()


def test_few_founders_give_ld_over_megabases():
    def mean_r2(distance, **options):
        _, alleles = drawn(variants=400, contigs=4, planted_pairs=0, **options)
        haplotypes = alleles.reshape(400, -1)
        r = np.corrcoef(haplotypes[haplotypes.std(axis=1) > 0])
        return np.mean(np.diag(r, distance) ** 2)

    few = {"families": 1, "founders": 4, "generations": 5}
    assert mean_r2(2, **few) > 0.1 > 0.02 > mean_r2(100, **few)
    assert mean_r2(2, families=100) < 0.01


def test_families_do_not_depend_on_the_batches(monkeypatch):
    options = FAMILIES | {"polygenic": 0.3, "large_loci": 1, "missing_rate": 0.1}
    study, alleles = drawn(**options)
    monkeypatch.setattr(generator, "batch_rows", lambda _: 7)
    batched, batched_alleles = drawn(**options)
    np.testing.assert_array_equal(alleles, batched_alleles)
    assert study.phenotypes == batched.phenotypes


def test_the_command_writes_a_store_with_families_on_long_contigs(tmp_path):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in FAMILIES.items()]
    done = run("simulate", "-o", tmp_path / "a.zarr", *flags)
    assert (done.returncode, done.stderr) == (0, "")
    assert "7, of 3 generations from 8 founders" in done.stdout
    dscan.simulate(tmp_path / "a.bed", **FAMILIES)
    fam, genotypes = read_fileset(tmp_path / "a.bed")
    store = dscan.open_store(tmp_path / "a.zarr")
    np.testing.assert_array_equal(stored_genotypes(store), genotypes.T)
    assert list(store.sample_table()["family"]) == list(fam.family)
    lengths = pd.read_csv(tmp_path / "a.bim", sep="\t", header=None).groupby(0)[3].max()
    assert list(lengths) == pytest.approx([1e8] * 20, rel=1e-3)
