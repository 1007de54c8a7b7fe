"""Random numbers that a seed fixes, whatever the version of NumPy."""

from enum import IntEnum

import numpy as np

from dscan.arrays import Array, Flags, Floats, Ints


class Purpose(IntEnum):
    """What a stream is drawn for. These numbers decide what a seed gives."""

    TRAIT = 0
    FREQUENCIES = 1
    FRESH_ALLELES = 2
    LINKS = 3
    GAPS = 4
    PAIRS = 5
    POPULATIONS = 6
    DRIFT = 7
    MATINGS = 8
    CROSSOVERS = 9
    CARRIERS = 10
    POLYGENES = 11
    SIBSHIPS = 12


class RandomStream:
    """Random numbers for one purpose, so that no option or batch size shifts those of another.

    They are PCG64's raw words, since NumPy may change what its distributions make of those.
    """

    def __init__(self, seed: int, *purpose: int) -> None:
        self._words = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=purpose))

    def uniform(self, count: int) -> Floats:
        """Draw `count` numbers that are uniform from 0 to 1."""
        return (self._words.random_raw(count) >> np.uint64(11)) * 2.0**-53

    def normal(self, count: int) -> Floats:
        """Draw `count` standard normal numbers, by Box and Muller's method."""
        radius, angle = self.uniform(2 * count).reshape(count, 2).T
        values: Floats = np.sqrt(-2 * np.log1p(-radius)) * np.cos(2 * np.pi * angle)
        return values

    def heavy_tailed(self, count: int) -> Floats:
        """Draw `count` numbers from Student's t with 3 df, scaled to a variance of 1."""
        normals = self.normal(4 * count).reshape(count, 4)
        values: Floats = normals[:, 0] / np.sqrt((normals[:, 1:] ** 2).sum(axis=1))
        return values

    def permutation(self, count: int) -> Ints:
        """Draw a random order of the numbers below `count`."""
        return np.argsort(self.uniform(count), kind="stable")

    def below(self, limits: Ints) -> Ints:
        """Draw an integer from 0 up to each of `limits`, which is excluded."""
        return (self.uniform(len(limits)) * limits).astype(np.int64)

    def integers(self, rows: int, columns: int, dtype: str) -> Array:
        """Draw [row, column] integers that are uniform on all values of `dtype`.

        Each row starts on a new word.
        """
        width = -(-columns * np.dtype(dtype).itemsize // 8)
        return self._words.random_raw((rows, width)).view(dtype)[:, :columns]

    def haplotypes(self, chance: Floats, populations: Ints) -> Flags:
        """Draw [variant, copy, sample] flags, each true with its [variant, population] `chance`.

        `populations` has each sample's. A flag takes 16 bits, since drawing is most of the work.
        """
        limits = (chance * 2**16).astype(np.uint16)
        limits = limits[:, populations] if chance.shape[1] > 1 else limits
        drawn = self.integers(len(chance), 2 * len(populations), "<u2")
        flags: Flags = drawn.reshape(len(chance), 2, -1) < limits[:, None]
        return flags
