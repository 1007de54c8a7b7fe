"""Passes over single blocks, against NumPy on the whole matrix of genotypes."""

from dataclasses import fields

import numpy as np
import pytest

import dscan
from dscan.arrays import pack, square_of
from dscan.engine import Addresses, Task
from dscan.engine.bands import BandGramFold, BandSpec, Triangles
from dscan.engine.gram import GramProductFold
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
    spec = BandSpec(
        **{field.name: getattr(spec, field.name) for field in fields(spec)},
        bands=(range(28), range(28, 56), range(56, 67)),
    )
    fold = BandGramFold(spec, {"products": values})
    task = Task(spec.open(fold, Resources(1, 10**9)), spec.grid.all())
    triangles = Triangles(spec.bands)
    triangles.add(task.tiles, fold.run(task))
    assert task.done == spec.total
    square = square_of(triangles.take_rows("products"), spec.sample_count)
    np.testing.assert_allclose(square, matrix.T @ matrix, atol=1e-4)


@pytest.mark.parametrize("length", [1e-12, 1, 1e12])
def test_a_product_is_numpys_whatever_the_vectors_length(chosen, length):
    spec, values, matrix = chosen
    vectors = np.random.default_rng(1).normal(size=(3, spec.sample_count))
    fold = GramProductFold(values, vectors * length)
    product = fold.product(sum_of(spec, fold)) / length
    np.testing.assert_allclose(product, vectors @ matrix.T @ matrix, atol=1e-3)
