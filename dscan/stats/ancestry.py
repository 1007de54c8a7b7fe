"""The principal components that stand out, scored with or without the variants near a locus."""

from functools import lru_cache

import numpy as np

from dscan.arrays import Bits, Flags, Ints, Singles
from dscan.stats.terms import centred_terms

_MOST_COMPONENTS = 5
# A component stands out if its eigenvalue is so many times that of the last that is found.
_FOUND_COMPONENTS = 20
_LEAST_RATIO = 1.5
_SPARE_VECTORS = 10
_POWER_STEPS = 3
_MOST_SAMPLES_FOR_LOADINGS = 4096
_CALLS_AT_ONCE = 1 << 20
_CACHED_BYTES = 16 << 20
OWN_REGION = 5_000_000
"""Variants within so many bases of a locus could lend its genotypes to a component."""


class Ancestry:
    """The leading components of some common variants."""

    def __init__(self, planes: Bits, keys: Ints, used: Flags) -> None:
        """Find them for the variants of `planes`, which lie at ascending `keys` along a genome."""
        self._planes = planes
        self._keys = keys
        self._used = used
        self._weights = _leading_weights(planes, used)
        self.scores = self._scores_of(0, len(keys))
        """[component, used sample]. There may be none."""

    @property
    def nbytes(self) -> int:
        """Return the memory that it takes, with the scores that `away_from` holds for a while."""
        return self._planes.nbytes + 4 * self.scores.nbytes + _CACHED_BYTES

    def _scores_of(self, start: int, stop: int) -> Singles:
        """Return what a range of the variants adds to the scores."""
        scores = np.zeros((len(self._weights), int(self._used.sum())), np.float32)
        step = max(1, _CALLS_AT_ONCE // len(self._used))
        for first in range(start, stop if len(scores) else start, step):
            part = slice(first, min(first + step, stop))
            scores += (
                self._weights[:, part] @ centred_terms(self._planes[:, part], self._used)[:, 0]
            )
        return scores

    def away_from(self, keys: Ints) -> Singles:
        """Return [pair, component, sample] scores without the variants near [pair, end] `keys`."""
        scores_of = lru_cache(max(2, _CACHED_BYTES // max(self.scores.nbytes, 1)))(self._scores_of)
        starts = self._keys.searchsorted(np.sort(keys) - OWN_REGION)
        stops = self._keys.searchsorted(np.sort(keys) + OWN_REGION, "right")
        # Where the two regions overlap, their variants are taken out once.
        starts[:, 1] = np.maximum(starts[:, 1], stops[:, 0])
        scores = np.zeros((len(keys), *self.scores.shape), np.float32)
        for pair in np.flatnonzero((stops - starts).sum(axis=1) < len(self._keys)):
            near = map(scores_of, starts[pair].tolist(), stops[pair].tolist())
            scores[pair] = self.scores - sum(near)
        return scores


def _leading_weights(planes: Bits, used: Flags) -> Singles:
    """Return [component, variant] weights of centred allele counts, by randomised SVD."""
    thinned = np.zeros_like(used)
    offsets = np.flatnonzero(used)
    thinned[offsets[:: -(-len(offsets) // _MOST_SAMPLES_FOR_LOADINGS)]] = True
    found = min(_FOUND_COMPONENTS, planes.shape[1] - 1, int(thinned.sum()) - 1)
    if found < 2:
        return np.empty((0, planes.shape[1]), np.float32)
    genotypes = centred_terms(planes, thinned)[:, 0]
    scales = 1 / np.sqrt(np.maximum(np.vecdot(genotypes, genotypes), 1))[:, None]
    genotypes *= scales
    shape = (genotypes.shape[1], found + _SPARE_VECTORS)
    by_sample = np.random.default_rng(0).standard_normal(shape, np.float32)
    for _ in range(_POWER_STEPS):
        by_variant = np.linalg.qr(genotypes @ by_sample).Q
        by_sample = genotypes.T @ by_variant
    values, vectors = np.linalg.eigh(by_sample.T @ by_sample)
    leading = np.flatnonzero(values > _LEAST_RATIO * values[-found])[::-1][:_MOST_COMPONENTS]
    weights: Singles = (by_variant @ vectors[:, leading] * scales).T
    return weights
