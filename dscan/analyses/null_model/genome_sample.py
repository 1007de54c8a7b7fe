"""A seeded sample of common variants from the whole genome, and what it shows of the samples."""

from functools import cached_property

import numpy as np

from dscan.analyses.pca.projection import evenly_spaced
from dscan.analyses.windows import genome_keys
from dscan.arrays import Bits, Flags, Floats, Ints, Offsets, Singles, pack, row_bytes
from dscan.genotypes.store.layout import plane_chunk
from dscan.kernels.packing import count_among
from dscan.options.limits import MAX_POSITION
from dscan.stats.ancestry import Ancestry
from dscan.stats.inflation import PairInflation, mean_without_findings, product_statistics
from dscan.stats.least_squares import PairCalls
from dscan.stats.terms import centred_terms
from dscan.study import Stores, Study

_COMMON_MAF = 0.05
_FAR_BASES = 1_000_000
_ASSUMED_SPACING = 10_000
# The store is read in whole chunks, so the variants come from only so many of them.
_MOST_CHUNKS = 128
_MOST_VARIANTS = 4096
_FEWEST_VARIANTS = 800
_MOST_CALLS = 1 << 28
# Pair inflation is measured on all pairs between two groups of variants, a few times over.
_GROUP_SIZE = 50
_ROUNDS = 8
_PAIRED_VARIANTS = 400
_FEWEST_PAIRS = 20
_FEWEST_DF = 10


class GenomeSample:
    """Some of the common autosomal variants of a study's first store."""

    def __init__(self, genome: Study) -> None:
        """Draw them for the samples of `genome`, which is what `Study.whole` gives."""
        self._stores = genome.stores
        self._used = genome.samples
        wanted = np.clip(_MOST_CALLS // len(self._used), _FEWEST_VARIANTS, _MOST_VARIANTS)
        random = np.random.default_rng(0)
        chunks = _chunks_to_read(genome)
        rows = [np.empty(0, np.int64)]
        planes = [np.empty((3, 0, row_bytes(len(self._used))), np.uint8)]
        eligible_left = sum(map(len, chunks))
        for eligible in chunks:
            calls = self._stores.planes(eligible)
            common = np.flatnonzero(_are_common(calls, self._used))
            # What one chunk lacks of its share, the later ones make up.
            share = -(-wanted * len(eligible) // eligible_left)
            drawn = np.sort(random.permutation(common)[:share])
            rows.append(eligible[drawn])
            planes.append(calls[:, drawn])
            wanted -= len(drawn)
            eligible_left -= len(eligible)
        self._rows = np.concatenate(rows)
        self._planes = np.ascontiguousarray(np.concatenate(planes, axis=1))

    @cached_property
    def ancestry(self) -> Ancestry:
        """Return the principal components that stand out."""
        return Ancestry(self._planes, locus_keys(self._stores, self._rows), self._used)

    def allele_counts(self, offsets: Offsets | slice) -> Singles:
        """Return the centred allele counts of some of the variants, as [variant, sample]."""
        return centred_terms(self._planes[:, offsets], self._used)[:, 0]

    def far_pairs(self, count: int) -> PairCalls:
        """Draw up to so many distinct far pairs, among few enough variants that they share ends."""
        random = np.random.default_rng(0)
        variants = random.permutation(len(self._rows))[:_PAIRED_VARIANTS]
        keys = locus_keys(self._stores, self._rows)[variants]
        far = np.argwhere(np.triu(np.abs(keys[:, None] - keys) > _FAR_BASES))
        a, b = variants[far[np.sort(random.permutation(len(far))[:count])]].T.copy()
        return PairCalls(self._planes, self._planes, a, b)

    def pair_inflation(self, covariates: Floats, residuals: Floats) -> PairInflation | None:
        """Average the product test over random far pairs. Return None if those are too few."""
        count = len(self._rows)
        if count < 2 or len(residuals) - len(covariates) < _FEWEST_DF:
            return None
        random = np.random.default_rng(0)
        keys = locus_keys(self._stores, self._rows)
        pairs = [np.empty(0, np.int64)]
        statistics = [np.empty(0)]
        for _ in range(_ROUNDS):
            a, b = np.array_split(random.permutation(count)[: 2 * _GROUP_SIZE], 2)
            is_far = np.abs(keys[a, None] - keys[b]) > _FAR_BASES
            if is_far.any():
                sides = self.allele_counts(a), self.allele_counts(b)
                statistics.append(product_statistics(*sides, covariates, residuals)[is_far])
                pairs.append((count * np.minimum.outer(a, b) + np.maximum.outer(a, b))[is_far])
        _, firsts = np.unique(np.concatenate(pairs), return_index=True)
        distinct = np.concatenate(statistics)[firsts]
        known = distinct[~np.isnan(distinct)]
        if len(known) < _FEWEST_PAIRS:
            return None
        return PairInflation(round(mean_without_findings(known, df=1), 3), len(known))


def locus_keys(stores: Stores, rows: Ints) -> Ints:
    """Return keys that ascend along the genome, and whose differences are distances.

    On a contig that has no positions, or only counts its variants, they are taken as evenly spaced.
    """
    contigs = stores.contig[rows].astype(np.int64)
    first_rows = stores.contig.searchsorted(contigs)
    last_rows = stores.contig.searchsorted(contigs, "right") - 1
    span = stores.position[last_rows] - stores.position[first_rows]
    lacks_positions = stores.is_unmapped[contigs] | (span == last_rows - first_rows)
    spaced = np.minimum((rows - first_rows) * _ASSUMED_SPACING, MAX_POSITION)
    if len(stores.readers) > 1:
        contigs = np.array(stores.codes_in(0))[contigs]
    return genome_keys(contigs, np.where(lacks_positions, spaced, stores.position[rows]))


def _chunks_to_read(genome: Study) -> list[Ints]:
    """Return the autosomal rows that are not excluded, in some evenly spaced chunks."""
    stores = genome.stores
    is_eligible = genome.is_autosome[stores.first.contig]
    if genome.in_exclusions is not None:
        is_eligible &= ~genome.in_exclusions[: len(is_eligible)]
    size = plane_chunk(stores.n_samples)
    starts = np.arange(0, len(is_eligible), size)
    starts = starts[np.logical_or.reduceat(is_eligible, starts)]
    chosen = evenly_spaced(starts, _MOST_CHUNKS)
    return [start + np.flatnonzero(is_eligible[start : start + size]) for start in chosen]


def _are_common(planes: Bits, used: Flags) -> Flags:
    """Flag the variants that vary, with a minor allele frequency of at least `_COMMON_MAF`."""
    het, hom_alt, missing = (count_among(plane, pack(used)) for plane in planes)
    called = used.sum() - missing
    frequency = (het + 2 * hom_alt) / np.maximum(2 * called, 1)
    are_common: Flags = (np.minimum(frequency, 1 - frequency) >= _COMMON_MAF) & (het < called)
    return are_common
