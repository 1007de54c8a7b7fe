import numpy as np
import pytest

from dscan.arrays import pack
from dscan.kernels.packing import select


@pytest.mark.parametrize("leading", [1, 7, 8, 9, 64, 99])
@pytest.mark.parametrize("also", [[], [10], [15], [99]])
def test_selecting_the_first_samples_keeps_no_bit_of_the_others(leading, also):
    flags = np.random.default_rng(0).random((20, 100)) < 0.8
    chosen = np.arange(100) < leading
    chosen[also] = True
    expected = np.packbits(flags[:, chosen], axis=1, bitorder="little")
    np.testing.assert_array_equal(select(pack(flags), pack(chosen)), expected)
