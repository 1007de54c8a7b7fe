"""Draws each missing allele from its variant's frequency, as quickLD does.

A draw is a hash of the seed, the variant's labels, the sample's name and the allele copy. So it is
the same for any tiling or worker, and whatever other variants and samples the file holds.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Bits, Floats, Ints, count, pack, unpack
from dscan.study import Stores

Keys = NDArray[np.uint64]

_CALLS_AT_ONCE = 1 << 20


def _hash_names(names: Iterable[Any]) -> Keys:
    """Return a 64-bit hash of each name."""
    digests = (hashlib.blake2b(ascii(name).encode(), digest_size=8).digest() for name in names)
    return np.frombuffer(b"".join(digests), "<u8")


def sample_keys(samples: Sequence[str]) -> Keys:
    """Return a hash of each sample's name. Samples of one name are told apart by their order."""
    seen: Counter[str] = Counter()
    labels = []
    for name in samples:
        # The third field is always None. It is part of the hash, on which the draws depend.
        labels.append((name, seen[name], None))
        seen[name] += 1
    return _hash_names(labels)


def _to_uniform(keys: Keys) -> Floats:
    """Turn hashes into numbers that are uniform in [0, 1), by the finaliser of SplitMix64."""
    keys = (keys ^ keys >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ keys >> 27) * np.uint64(0x94D049BB133111EB)
    return ((keys ^ keys >> 31) >> 11) / 2.0**53


@dataclass(frozen=True, eq=False)
class Imputer:
    """Fills in the missing calls of a block."""

    seed: int
    samples: Keys
    diploid: Bits
    haploid: Bits
    """The samples that may have calls of that ploidy. Those in neither are left alone."""

    planes = ("het", "hom_alt", "missing", "haploid", "alt_first")

    def fill(
        self, calls: dict[str, Bits], stores: Stores, rows: Ints, frequency: Floats
    ) -> dict[str, Bits]:
        """Return `calls` with none missing. They are those `planes` of `rows` that have a bit."""
        missing = calls["missing"] & (self.diploid | self.haploid)
        filled = {
            plane: calls[plane].copy() if plane in calls else np.zeros_like(missing)
            for plane in self.planes
            if plane != "missing"
        }
        # A missing call has no ploidy. A sample with both is haploid where any call is.
        has_haploid = count(filled["haploid"])[:, None] > 0
        haploid = missing & np.where(has_haploid, self.haploid, ~self.diploid)
        variants = self._variant_keys(stores, rows)
        step = max(1, _CALLS_AT_ONCE // len(self.samples))
        for start in range(0, len(missing), step):
            part = slice(start, start + step)
            first, second = self._draw_alleles(missing[part], variants[part], frequency[part])
            second = (second & ~haploid[part]) | (first & haploid[part])
            filled["het"][part] |= first ^ second
            filled["hom_alt"][part] |= first & second
            filled["alt_first"][part] |= first & ~second
        filled["haploid"] |= haploid
        return filled

    def _variant_keys(self, stores: Stores, rows: Ints) -> Keys:
        """Return a hash of the seed with each variant's contig, position, ID and alleles."""
        codes, *labels = (
            stores.rows(f"variant_{name}", rows).tolist()
            for name in ("contig", "position", "id", "allele")
        )
        contigs = [stores.contigs[code].removeprefix("chr") for code in codes]
        return _hash_names((self.seed, *label) for label in zip(contigs, *labels, strict=True))

    def _draw_alleles(self, missing: Bits, variants: Keys, frequency: Floats) -> list[Bits]:
        """Draw both alleles of each missing call, and return where each of the two is ALT."""
        flags = unpack(missing, len(self.samples))
        variant, sample = np.nonzero(flags)
        copies = []
        for copy in (0, 0x9E3779B97F4A7C15):
            keys = (variants[variant] ^ self.samples[sample]) + np.uint64(copy)
            flags[variant, sample] = _to_uniform(keys) < frequency[variant]
            copies.append(pack(flags))
        return copies
