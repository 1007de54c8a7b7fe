"""The product of some vectors with the Gram matrix Z'Z of genotypes Z, as a fold over blocks.

A tile's sum is made in single precision, in a fixed order, and is then rounded to a fixed-point
integer. Integers add up exactly, so the total does not depend on how tiles are put into tasks.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from dscan.arrays import Array, Columns, Floats, Ints
from dscan.engine.passes import Fold, Task
from dscan.engine.single_blocks import BlockReader, GenotypeBlock
from dscan.tiles import Rectangle

BLOCK_CALLS = 1 << 23
"""The most calls that a block may have, for which the folds reserve memory."""
# A value, and a quarter of the offset by which it is looked up.
DECODING_BYTES = 4 + 2
# Decoding makes a table of this many values for each variant.
TABLE_VALUES = 1024
SECONDS_WORTH_A_CARD = 10.0
"""A card takes seconds to start, so sweeps that the cores finish sooner than this use none."""
# The rough speed of one core.
_MULTIPLICATIONS_A_SECOND = 3e10


def is_worth_a_card(multiplications: int, threads: int) -> bool:
    """Tell whether so many multiplications would take the threads long enough to start a GPU."""
    return multiplications / _MULTIPLICATIONS_A_SECOND / threads >= SECONDS_WORTH_A_CARD


def standardised_values(genotype_counts: Array) -> Array:
    """Return (g - 2p) / sqrt(2p(1 - p)) as [variant, code], and 0 for a missing call.

    `genotype_counts` is [genotype, variant], and no variant may be monomorphic.
    """
    _, het, hom_alt = genotype_counts
    frequency = ((het + 2 * hom_alt) / (2 * genotype_counts.sum(axis=0)))[:, None]
    values: Array = (np.arange(4) - 2 * frequency) / np.sqrt(2 * frequency * (1 - frequency))
    values[:, 3] = 0
    return values.astype(np.float32)


class GramProductFold(Fold[GenotypeBlock]):
    """V Z'Z for a few vectors V, which are [vector, sample]. It never makes Z'Z.

    Its state is `sum`, which holds whole multiples of 1 / `scale`.
    """

    def __init__(self, values: Array, vectors: Array) -> None:
        self.values = values
        """[variant, code]: the entry of Z for each genotype."""
        self.vectors = vectors.astype(np.float32)
        samples = vectors.shape[1]
        # By Cauchy and Schwarz, |v . z| is at most |v| sqrt(samples) max|z|.
        longest = math.sqrt(np.einsum("ij,ij->i", vectors, vectors).max())
        largest_squares = np.square(values).max(axis=1).sum(dtype=np.float64)
        self.scale = 2.0 ** (61 - math.frexp(longest * math.sqrt(samples) * largest_squares)[1])
        self.state_bytes = 8 * vectors.size
        block_calls = min(BLOCK_CALLS, len(values) * max(samples, TABLE_VALUES))
        self.thread_bytes = DECODING_BYTES * max(block_calls, samples) + 4 * block_calls // 3
        # A tile's sum and a term, which are each half as large; the task's state; the last task's.
        self.thread_bytes += 3 * self.state_bytes
        # The total, its copy while it is saved, and the vectors.
        self.base_bytes = 5 * self.state_bytes // 2

    def run(self, task: Task[GenotypeBlock]) -> Columns:
        """Return the fixed-point sum of a task's tiles."""
        assert isinstance(task.reader, BlockReader)
        arrays = task.reader.arrays
        state: Columns = {}
        for _, blocks in groupby(task, lambda block: block.tile):
            with arrays.computing() as xp:
                tile_sum = arrays.to_host(_add_up(self._terms(blocks, xp)))
            tile_sum *= self.scale
            if state:
                np.add(state["sum"], tile_sum, out=state["sum"], dtype=np.int64, casting="unsafe")
            else:
                state["sum"] = tile_sum.astype(np.int64)
            del tile_sum
        return state

    def _terms(self, blocks: Iterable[GenotypeBlock], xp: Any) -> Iterable[Any]:
        """Yield the product for each block, computed with the module `xp`."""
        vectors = xp.asarray(self.vectors)
        # Smaller products would suit the cache, but a threaded BLAS makes each call expensive.
        for block in blocks:
            genotypes = block.decode(self.values, xp)
            yield (genotypes @ vectors.T).T @ genotypes
            del genotypes

    def merge(self, states: Sequence[Columns]) -> Columns:
        """Add up the states' sums."""
        sums = [state["sum"] for state in states if state]
        return {"sum": sum(sums[1:], sums[0])} if sums else {}

    def product(self, state: Columns) -> Floats:
        """Return the product that a state stands for, as [vector, sample]."""
        product: Floats = state["sum"] / self.scale
        return product


def _add_up(terms: Iterable[Any]) -> Any:
    """Add one or more arrays into the first of them, and return that."""
    terms = iter(terms)
    total = next(terms)
    for term in terms:
        total += term
        del term
    return total


class ExactSumReducer:
    """Adds each task's sum to the total at once, so that it holds only one."""

    def __init__(self, label: str = "") -> None:
        """Begin at zero. Only a saved state with the same `label` is continued."""
        self._label = label
        self._total: Ints | None = None

    def add(self, tiles: Rectangle, sent: Columns) -> None:
        """Add a task's sum to the total."""
        if self._total is None:
            # What has come over a network may be read-only.
            self._total = np.require(sent["sum"], requirements="W")
        else:
            self._total += sent["sum"]

    def state(self) -> Columns:
        """Return the total so far, with its label."""
        return {} if self._total is None else {"sum": self._total, "label": np.array(self._label)}

    def restore(self, state: Columns) -> bool:
        """Continue from a saved total, if it has this reducer's label."""
        if str(state.get("label")) != self._label:
            return False
        self._total = state["sum"]
        return True
