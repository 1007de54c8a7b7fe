"""Passes over single blocks, against NumPy on the whole matrix of genotypes."""

import numpy as np
import pytest

import dscan
from dscan.arrays import pack
from dscan.engine import Addresses, Task
from dscan.engine.gram import GramFold, GramProductFold
from dscan.engine.single_blocks import BlockSpec
from dscan.fs import LocalFolder
from dscan.genotypes.store.reader import StoreReader
from dscan.machine.resources import Resources
from dscan.study import Stores
from tests.helpers import stored_genotypes


@pytest.fixture(scope="module")
def chosen(tmp_path_factory):
    """Return a spec of some rows and samples, a value for each code, and the calls' values."""
    path = tmp_path_factory.mktemp("blocks") / "in.zarr"
    dscan.simulate(path, quantitative=True, samples=101, variants=120, missing_rate=0.1)
    random = np.random.default_rng(0)
    rows = np.flatnonzero(random.random(120) < 0.7)
    samples = np.arange(101) % 3 > 0
    genotypes = stored_genotypes(dscan.open_store(path))[rows][:, samples]
    values = random.normal(size=(len(rows), 4)).astype(np.float32)
    spec = BlockSpec(
        addresses=Addresses.of(Stores([StoreReader(LocalFolder(path))])),
        rows=rows,
        samples=pack(samples),
        block_size=7,
        blocks_in_a_tile=3,
    )
    return spec, values, np.take_along_axis(values, np.where(genotypes < 0, 3, genotypes), 1)


def sum_of(spec, fold):
    """Return the fold's state, which must be the same from one task as from many."""
    reader = spec.open(fold, Resources(1, 10**9))
    task = Task(reader, spec.grid.all())
    state = fold.run(task)
    assert task.done == spec.total
    singles = [fold.run(Task(reader, [tile])) for tile in spec.grid.all()]
    np.testing.assert_array_equal(fold.merge(singles[::-1])["sum"], state["sum"])
    return state


def test_the_gram_matrix_is_numpys(chosen):
    spec, values, matrix = chosen
    fold = GramFold(values, spec.sample_count)
    triangle = fold.upper_triangle(sum_of(spec, fold))
    np.testing.assert_allclose(triangle, np.triu(matrix.T @ matrix), atol=1e-4)


@pytest.mark.parametrize("length", [1e-12, 1, 1e12])
def test_a_product_is_numpys_whatever_the_vectors_length(chosen, length):
    spec, values, matrix = chosen
    vectors = np.random.default_rng(1).normal(size=(3, spec.sample_count))
    fold = GramProductFold(values, vectors * length)
    product = fold.product(sum_of(spec, fold)) / length
    np.testing.assert_allclose(product, vectors @ matrix.T @ matrix, atol=1e-3)
