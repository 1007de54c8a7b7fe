"""Genotypes as the terms of a linear model, with each missing call at its variant's mean."""

from typing import NamedTuple

import numpy as np

from dscan.arrays import Array, Bits, Flags, Floats, Offsets, Singles, pack, unpack
from dscan.kernels.packing import select
from dscan.stats.least_squares import PairCalls

# Earlier terms explain a term if they leave less than this share of its squares. Single precision
# leaves far less than that of a term that they explain exactly.
ALIASED = 1e-8


def centred_terms(planes: Bits, used: Flags, count: int = 1) -> Singles:
    """Return [variant, term, used sample]: the allele count, and as a second term heterozygosity.

    `planes` is [het, hom_alt or missing; variant; byte]. Each term has a mean of 0.
    """
    samples = int(used.sum())
    het, hom_alt, missing = (select(plane, pack(used)) for plane in planes)
    n_het, n_hom_alt, n_missing = (
        np.bitwise_count(plane).sum(axis=1, dtype=np.int64) for plane in (het, hom_alt, missing)
    )
    means = np.array([n_het + 2 * n_hom_alt, n_het]) / np.maximum(samples - n_missing, 1)
    is_het = unpack(het, samples).view(np.uint8)
    alleles = is_het + unpack(hom_alt, samples).view(np.uint8) * np.uint8(2)
    terms = np.empty((len(het), count, samples), np.float32)
    for term, values in enumerate((alleles, is_het)[:count]):
        np.subtract(values, means[term, :, None].astype(np.float32), out=terms[:, term])
    if n_missing.any():
        terms *= ~unpack(missing, samples)[:, None]
    return terms


class PairTerms(NamedTuple):
    """The terms of some pairs. A variant that several of them share is held once."""

    variants: Singles
    """[variant, term, sample]"""
    a: Offsets
    b: Offsets
    products: Singles
    """[pair, term, sample]: each term of a times each term of b."""

    @classmethod
    def of(cls, calls: PairCalls, used: Flags, test: str) -> "PairTerms":
        """Make the terms of a regression test: allele counts for `additive`, and else factors."""
        offsets_a, a = np.unique(calls.a, return_inverse=True)
        offsets_b, b = np.unique(calls.b, return_inverse=True)
        b = b + len(offsets_a)
        planes = np.concatenate([calls.of_a[:, offsets_a], calls.of_b[:, offsets_b]], axis=1)
        variants = centred_terms(planes, used, 1 if test == "additive" else 2)
        products = variants[a, :, None] * variants[b, None]
        return cls(variants, a, b, products.reshape(len(a), -1, variants.shape[2]))

    def allele_counts(self) -> Singles:
        """Return [pair, a or b, sample]."""
        counts: Singles = self.variants[np.column_stack([self.a, self.b]), 0]
        return counts

    def in_order(self) -> Floats:
        """Return [pair, term, sample]: the terms of a, those of b, and then their products."""
        parts = self.variants[self.a], self.variants[self.b], self.products
        return np.concatenate(parts, axis=1, dtype=np.float64)


def orthonormal_basis(terms: Array) -> Floats:
    """Return orthonormal rows that span these [term, sample] rows."""
    axes = orthonormal_axes(terms[None].astype(np.float64), np.empty((0, terms.shape[1])))[0]
    basis: Floats = axes[axes.any(axis=1)]
    return basis


def without(values: Floats, basis: Floats) -> Floats:
    """Remove the span of an orthonormal `basis` from `values`, whose last axis is the sample."""
    rows = values.reshape(-1, basis.shape[1])
    left: Floats = (rows - rows @ basis.T @ basis).reshape(values.shape)
    return left


def orthonormal_axes(terms: Floats, basis: Floats) -> Floats:
    """Make each pair's [term, sample] rows orthonormal to a shared `basis` and to the earlier ones.

    A term that those explain becomes zeros.
    """
    least = ALIASED * np.vecdot(terms, terms)
    axes = without(terms, basis)
    for term in range(axes.shape[1]):
        axis = axes[:, term : term + 1]
        earlier = axes[:, :term]
        if term:
            axis -= axis @ earlier.mT @ earlier
        squares = np.vecdot(axis, axis)[:, 0]
        axis /= np.sqrt(np.where(squares > least[:, term], squares, np.inf))[:, None, None]
    return axes
