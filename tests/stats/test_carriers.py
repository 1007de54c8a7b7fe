"""The test of the carriers' overlap, against SciPy."""

import numpy as np
import pytest

from dscan.stats.carriers import carrier_tables, overlap_p
from tests.reference import overlap_p as expected_p


def random_tables(samples, count=300):
    """Tables of rare and common carriers, from independent to perfectly linked either way."""
    rng = np.random.default_rng(samples)
    a, b = rng.choice([1 / samples, 0.01, 0.2, 0.5, 0.97], (2, count))
    extreme = np.where(rng.random(count) < 0.5, np.minimum(a, b), np.maximum(a + b - 1, 0))
    both = a * b + rng.choice([0, 0.01, 0.1, 1], count) * (extreme - a * b)
    cells = np.column_stack([1 - a - b + both, b - both, a - both, both]).clip(0)
    return rng.multinomial(samples, cells / cells.sum(axis=1, keepdims=True)).astype(np.int32)


@pytest.mark.parametrize("samples", [1, 2, 7, 128, 5008, 400_000])
def test_p_is_twice_the_smaller_hypergeometric_tail(samples):
    tables = random_tables(samples)
    expected = [expected_p(n.sum(), n[2] + n[3], n[1] + n[3], n[3]) for n in tables]
    np.testing.assert_allclose(overlap_p(tables), expected, rtol=1e-6, atol=1e-300)


def test_a_table_has_the_same_bits_alone_among_others_and_with_its_variants_swapped():
    tables = np.vstack([random_tables(90, 50), random_tables(5008, 50)])
    p = overlap_p(tables).tolist()
    assert [overlap_p(table[None]).item() for table in tables] == p
    assert overlap_p(tables[:, [0, 2, 1, 3]]).tolist() == p


def test_carriers_have_the_minor_allele_even_if_it_is_ref():
    counts = np.array([[[1, 2, 30], [4, 5, 6], [0, 8, 9]]], np.int32)
    assert carrier_tables(counts).tolist() == [[30, 1 + 2, 6 + 9, 4 + 5 + 0 + 8]]
