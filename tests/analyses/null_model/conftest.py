from typing import NamedTuple

import numpy as np
import pandas
import pytest

import dscan
from tests.helpers import stored_genotypes


class Family(NamedTuple):
    store: dscan.Store
    genotypes: np.ndarray
    contig: np.ndarray
    position: np.ndarray
    trait: np.ndarray
    age: np.ndarray

    def series(self, values, name="trait"):
        return pandas.Series(values, self.store.samples, name=name)


@pytest.fixture(scope="session")
def family(tmp_path_factory):
    """Litters of a closed stock, with a polygenic trait, a litter effect and one planted pair."""
    folder = tmp_path_factory.mktemp("family")
    study = dscan.simulate(
        folder / "study.bed",
        quantitative=True,
        samples=600,
        variants=400,
        contigs=10,
        families=1,
        founders=12,
        generations=4,
        sibship_size=10,
        polygenic=0.3,
        shared_environment=0.3,
        heritability=0.08,
        missing_rate=0.01,
        seed=3,
    )
    store = dscan.import_genotypes(study.path, folder / "store")
    variants = pandas.read_csv(folder / "study.bim", sep="\t", header=None)
    trait = np.loadtxt(folder / "study.fam", usecols=5)
    age = np.random.default_rng(0).normal(50, 10, len(trait))
    genotypes = stored_genotypes(store).astype(np.int8)
    return Family(store, genotypes, variants[0].to_numpy(), variants[3].to_numpy(), trait, age)
