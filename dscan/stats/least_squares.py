"""Least squares of many pairs at once, on shared covariates and each pair's genotype cells."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dscan.arrays import Bits, Codes, Flags, Floats, Ints, pack, unpack
from dscan.native import native
from dscan.stats.logistic import CELLS, NO_CELL

_A, _B = np.divmod(np.arange(CELLS), 3)
_MAIN = [_A == 1, _A == 2, _B == 1, _B == 2]
# Designs are indexed [cell, term].
ADDITIVE = np.array([_A, _B, _A * _B], np.float64).T
"""The two allele counts, and then their product."""
FACTORS = np.array([*_MAIN, *(a & b for a in _MAIN[:2] for b in _MAIN[2:])], np.float64).T
"""Four terms for the two variants' genotypes, and then four for their interaction."""
SINGLE = np.array([_A, _A == 1], np.float64).T
"""The first variant's allele count, and then its dominance."""

# A term is explained by the earlier ones if they leave less than this share of its squares.
_ALIASED = 1e-9


class PairCalls(NamedTuple):
    """The genotypes of some pairs."""

    of_a: Bits
    of_b: Bits
    """[het, hom_alt or missing; variant; byte], as the store has them."""
    a: Ints
    b: Ints
    """Each pair's offsets among those variants."""

    @classmethod
    def alone(cls, planes: Bits) -> "PairCalls":
        """Pair each variant with a monomorphic one, so that it can be tested alone."""
        offsets = np.arange(planes.shape[1])
        return cls(planes, np.zeros_like(planes[:, :1]), offsets, np.zeros_like(offsets))

    @classmethod
    def from_cells(cls, cells: Codes) -> "PairCalls":
        """Pack [pair, sample] cells into bit planes."""
        offsets = np.arange(len(cells))
        missing = cells >= NO_CELL
        a, b = (
            pack(np.stack([(genotype == 1) & ~missing, (genotype == 2) & ~missing, missing]))
            for genotype in np.divmod(cells, 3)
        )
        return cls(a, b, offsets, offsets)

    @classmethod
    def joined(cls, parts: Sequence["PairCalls"]) -> "PairCalls":
        """Put the pairs of several batches in one, with the planes of their own variants."""
        if len(parts) == 1:
            return parts[0]
        of_a, a = _join_sides([(part.of_a, part.a) for part in parts])
        of_b, b = _join_sides([(part.of_b, part.b) for part in parts])
        return cls(of_a, of_b, a, b)

    def only(self, chosen: slice | Flags) -> "PairCalls":
        """Return the chosen pairs, which share these planes."""
        return self._replace(a=self.a[chosen], b=self.b[chosen])

    def pieces(self, size: int) -> Iterator["PairCalls"]:
        """Yield the pairs in batches of up to `size`. With no pairs, yield one empty batch."""
        return (self.only(slice(at, at + size)) for at in range(0, max(len(self.a), 1), size))

    def cells(self, used: Flags) -> Codes:
        """Unpack the cell of each pair and `used` sample: 3 * g_a + g_b, or `NO_CELL`."""
        cells = np.zeros((len(self.a), len(used)), np.uint8)
        for planes, offsets, unit in ((self.of_a, self.a, 3), (self.of_b, self.b, 1)):
            for plane, value in zip(planes, (unit, 2 * unit, NO_CELL), strict=True):
                cells += unpack(plane[offsets], len(used)) * np.uint8(value)
        return np.minimum(cells if used.all() else cells.compress(used, axis=1), NO_CELL)


def _join_sides(sides: Sequence[tuple[Bits, Ints]]) -> tuple[Bits, Ints]:
    """Join several batches' planes and offsets for one side, keeping only the variants in use."""
    kept = []
    offsets = []
    before = 0
    for planes, of_pairs in sides:
        distinct, among_distinct = np.unique(of_pairs, return_inverse=True)
        kept.append(planes[:, distinct])
        offsets.append(before + among_distinct)
        before += len(distinct)
    return np.ascontiguousarray(np.concatenate(kept, axis=1)), np.concatenate(offsets)


class SequentialFit(NamedTuple):
    """What each term of a design adds to those before it. The last axis is the pair."""

    squares: Floats
    """[term, pair]: the sum of squares that it explains."""
    information: Floats
    """[term, pair]: 0 where the earlier terms explain it."""
    last_coefficient: Floats
    residual_squares: Floats
    rank: Ints
    """The independent terms, with the intercept and the covariates."""

    def explained(self, terms: slice) -> tuple[Floats, Ints]:
        """Return the sum of squares that some terms explain, and their degrees of freedom."""
        squares = sum(self.squares[terms], 0 * self.residual_squares)
        return squares, np.count_nonzero(self.information[terms], axis=0)


def fit_in_turn(matrix: Floats, least_pivots: Floats, first_term: int = 0) -> SequentialFit:
    """Fit terms in turn from their [term or response, the same, pair] cross products.

    `matrix` is overwritten. A term is left out if the earlier ones leave no more of its squares
    than its least pivot. Those before `first_term` only count towards the rank.
    """
    squares, pivots = np.zeros((2, len(matrix) - 1, matrix.shape[2]))
    for term in range(len(pivots)):
        later = slice(term + 1, None)
        pivot = matrix[term, term]
        pivots[term] = np.where(pivot > least_pivots[term], pivot, 0)
        row = matrix[term, later] / np.where(pivots[term] > 0, pivot, np.inf)
        squares[term] = matrix[term, -1] * row[-1]
        matrix[later, later] -= matrix[term, later][:, None] * row
    rank = np.count_nonzero(pivots, axis=0)
    return SequentialFit(squares[first_term:], pivots[first_term:], row[-1], matrix[-1, -1], rank)


class CellSums(NamedTuple):
    """The sums over each pair's samples from which any design of its cells can be fitted."""

    counts: Ints
    """[pair, cell]"""
    cells: Floats
    """[cell, value, pair]: the sums of the weights; of each covariate and the response, times
    the weights; and of any other values."""
    products: Floats
    """[covariate or response, the same, pair], over the samples that are called."""

    def fit_terms(self, design: Floats) -> SequentialFit:
        """Fit the terms of `design` in turn, after the intercept and the covariates."""
        matrix = self._normal_equations(design)
        first_term = len(self.products)
        least_pivot = _ALIASED * np.einsum("iip->ip", matrix)
        # A covariate may be nothing but rounding errors among a pair's samples.
        least_pivot[:first_term] = least_pivot[0]
        return fit_in_turn(matrix, least_pivot, first_term)

    def _normal_equations(self, design: Floats) -> Floats:
        """Return the cross products of the intercept, covariates, terms and response, by pair."""
        columns = len(self.products)
        terms = np.column_stack([np.ones(CELLS), design])
        count = terms.shape[1]
        by_cell = list(zip(terms, self.cells, strict=True))
        # Python's sum adds in a fixed order; NumPy's depends on the arrays' shapes.
        among_terms = sum(np.outer(term, term)[..., None] * cell[0] for term, cell in by_cell)
        crossed = sum(term[:, None, None] * cell[1 : 1 + columns] for term, cell in by_cell)
        rows = [
            np.concatenate([among_terms, crossed], 1),
            np.concatenate([np.swapaxes(crossed, 0, 1), self.products], 1),
        ]
        order = [0, *range(count, count + columns - 1), *range(1, count), -1]
        matrix: Floats = np.concatenate(rows)[np.ix_(order, order)]
        return matrix


class LeastSquares:
    """A weighted regression of `response` on covariates, to which pairs' cells can be added.

    `covariates` is [covariate, used sample], with the intercept first. `others` are further
    values of the samples that are to be summed by cell.
    """

    def __init__(
        self, used: Flags, covariates: Floats, response: Floats, weights: Floats, *others: Floats
    ) -> None:
        self._used = pack(used).view(np.uint64)
        columns = np.vstack([covariates[1:], response])
        values = np.vstack([weights, weights * columns, *others])
        factors = np.sqrt(weights) * columns
        self._totals = np.append(used.sum(), values.sum(axis=1))
        self._products = np.array([(factor * factors).sum(axis=1) for factor in factors])
        self._values = self._by_bit(values, used)
        self._factors = self._by_bit(factors, used)
        self.at_once = max(1, (1 << 19) // (len(columns) + CELLS) ** 2)
        """The number of pairs whose arrays take a few megabytes."""

    def _by_bit(self, values: Floats, used: Flags) -> Floats:
        """Spread [value, used sample] over a row for each bit of a plane, with zeros elsewhere."""
        rows = np.zeros((64 * len(self._used), len(values)))
        rows[: len(used)][used] = values.T
        return rows

    def sums(self, pairs: PairCalls) -> CellSums:
        """Sum the samples' values over each pair's nine cells."""
        columns = len(self._products)
        cells = np.empty((len(pairs.a), CELLS, len(self._totals)))
        of_missing = np.empty((len(pairs.a), columns, columns))
        native.cell_sums(
            pairs.of_a.view(np.uint64),
            pairs.of_b.view(np.uint64),
            pairs.a,
            pairs.b,
            self._used,
            self._values,
            self._factors,
            self._totals,
            cells,
            of_missing,
        )
        products = self._products - of_missing - np.triu(of_missing, 1).mT
        by_cell = np.ascontiguousarray(np.moveaxis(cells[..., 1:], 0, -1))
        return CellSums(cells[..., 0].astype(np.int64), by_cell, np.moveaxis(products, 0, -1))
