"""What a valid VCF may hold that is no genotype: unknown alleles, and REF written as missing."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from dscan.arrays import Array, Flags, Ints, count, pack
from dscan.genotypes.calls import Variants
from dscan.messages.errors import InputError

_GAPS = frozenset("*Nn")
_AMBIGUOUS = frozenset("RYSWKMBDHVryswkmbdhv")
_SUSPECT = _GAPS | _AMBIGUOUS | {"-"}
_BASES = frozenset("ACGTacgt")
_FEWEST_MISSING = 10


def without_unknown_alleles(variants: Variants, samples: int) -> Variants:
    """Calls of an allele that is a gap or an IUPAC code become missing in all their record.

    If it is REF, the commonest ALT takes its place.
    """
    if _SUSPECT.isdisjoint(chain(variants.ref, variants.alt)) or variants.alt_number is None:
        return variants
    numbers, het, hom_alt = variants.alt_number, variants.planes["het"], variants.planes["hom_alt"]
    starts, record = np.flatnonzero(numbers < 2), np.cumsum(numbers < 2) - 1
    unknown, lacks_ref = _unknown(variants, numbers, starts, record)
    lost = np.bitwise_or.reduceat((het | hom_alt) * unknown[:, None], starts)
    if lacks_ref.any():
        # A call of two different ALTs is a heterozygote for each, and holds no REF.
        with_ref = ~np.bitwise_or.reduceat(het | hom_alt | variants.planes["missing"], starts)
        with_ref |= np.bitwise_xor.reduceat(het, starts)
        lost |= (with_ref & pack(np.ones((1, samples), np.bool_))) * lacks_ref[:, None]
    lost = lost[record]
    planes = {name: bits & ~lost for name, bits in variants.planes.items()}
    planes["missing"] |= lost
    refs, ends = list(variants.ref), [*starts[1:], len(numbers)]
    for own in np.flatnonzero(lacks_ref):
        rows = slice(starts[own], ends[own])
        copies = count(planes["het"][rows]) + 2 * count(planes["hom_alt"][rows])
        known = np.flatnonzero(~unknown[rows]) + rows.start
        _, base, row = min((-int(copies[i - rows.start]), variants.alt[i], i) for i in known)
        refs[rows], unknown[row] = [base] * len(copies), True
    so_far = np.cumsum(~unknown)
    is_multiallelic = np.add.reduceat(~unknown, starts, dtype=np.int32)[record] > 1
    note = "calls of a gap, N or an IUPAC code, read as missing"
    return replace(
        variants,
        ref=refs,
        planes=planes,
        alt_number=(so_far - (so_far - ~unknown)[starts][record]) * is_multiallelic,
        is_no_allele=unknown,
        noted={**variants.noted, note: count(lost) * (numbers < 2)},
    )


def _unknown(variants: Variants, numbers: Array, starts: Ints, record: Ints) -> tuple[Flags, Flags]:
    """Whether each variant's ALT is no allele, and whether each record's REF is none."""

    def among(names: Sequence[str], letters: Set[str]) -> Flags:
        return np.array([name in letters for name in names])

    refs, alts = variants.ref, variants.alt
    has_base = np.logical_or.reduceat(among(alts, _BASES), starts)[record]
    # Genotyping arrays name their alleles A and B, or I and D, and a deletion by a dash.
    is_array = (numbers == 0) & among(refs, {"A", "B"}) & among(alts, {"A", "B"})
    is_allele = (numbers == 0) & variants.planes["het"].any(axis=1)
    is_code = among(alts, _AMBIGUOUS) & (among(refs, _BASES) | has_base) & ~is_array
    unknown = among(alts, _GAPS) | is_code | (among(alts, {"-"}) & ~is_allele)
    return unknown, (among(refs, _SUSPECT) & has_base & ~is_array & ~is_allele)[starts]


def refusing_merged(batches: Iterable[Variants], path: Path, samples: int) -> Iterator[Variants]:
    """Stop at the end if next to no call is REF, though many are missing."""
    reference = carriers = missing = 0
    for variants in batches:
        # Among several ALTs, each counts the others as REF.
        plain = slice(None) if variants.alt_number is None else variants.alt_number == 0
        het, hom_alt, absent = (
            count(variants.planes[n])[plain] for n in ("het", "hom_alt", "missing")
        )
        reference += int((samples - het - hom_alt - absent).sum())
        carriers, missing = carriers + int((het + hom_alt).sum()), missing + int(absent.sum())
        yield variants
    if samples > 1 and missing >= _FEWEST_MISSING and 100 * reference < min(missing, carriers):
        raise InputError(
            f"In {path}, {'next to no' if reference else 'no'} call holds REF alone, and "
            f"{missing:,} are missing, as when files that list only each sample's variants are "
            "merged. If those calls are REF, give --missing-calls ref, or merge with "
            "`bcftools merge -0`. If they are unknown, give --missing-calls missing."
        )
