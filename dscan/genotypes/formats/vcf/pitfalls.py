"""What a valid VCF may hold that is no genotype: unknown alleles, and REF written as missing."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from dscan.arrays import Array, Flags, Ints, count, pack
from dscan.genotypes.calls import VariantBatch
from dscan.messages.errors import InputError

_GAPS = frozenset("*Nn")
_AMBIGUOUS = frozenset("RYSWKMBDHVryswkmbdhv")
_SUSPECT = _GAPS | _AMBIGUOUS | {"-"}
_BASES = frozenset("ACGTacgt")
_FEWEST_MISSING = 10


def mask_unknown_alleles(variants: VariantBatch, samples: int) -> VariantBatch:
    """Set the calls of a gap or an IUPAC code to missing, in all variants of their record.

    Such an ALT is flagged as no allele. If it is REF, the commonest ALT takes its place.
    """
    if _SUSPECT.isdisjoint(chain(variants.ref, variants.alt)) or variants.alt_number is None:
        return variants
    het = variants.planes["het"]
    hom_alt = variants.planes["hom_alt"]
    starts_record = variants.alt_number < 2
    starts = np.flatnonzero(starts_record)
    site_of = np.cumsum(starts_record) - 1
    unknown, lacks_ref = _flag_unknown(variants, variants.alt_number, starts, site_of)
    lost = np.bitwise_or.reduceat((het | hom_alt) * unknown[:, None], starts)
    if lacks_ref.any():
        # A call of two different ALTs is a heterozygote for each, and holds no REF.
        with_ref = ~np.bitwise_or.reduceat(het | hom_alt | variants.planes["missing"], starts)
        with_ref |= np.bitwise_xor.reduceat(het, starts)
        lost |= (with_ref & pack(np.ones((1, samples), np.bool_))) * lacks_ref[:, None]
    lost = lost[site_of]
    planes = {name: bits & ~lost for name, bits in variants.planes.items()}
    planes["missing"] |= lost
    refs = list(variants.ref)
    ends = [*starts[1:], len(refs)]
    for site in np.flatnonzero(lacks_ref):
        part = slice(starts[site], ends[site])
        copies = count(planes["het"][part]) + 2 * count(planes["hom_alt"][part])
        known = np.flatnonzero(~unknown[part]) + part.start
        _, base, commonest = min((-int(copies[i - part.start]), variants.alt[i], i) for i in known)
        refs[part] = [base] * len(copies)
        unknown[commonest] = True
    # The ALTs that are left are numbered anew within each record.
    known_so_far = np.cumsum(~unknown)
    known_before_record: Ints = (known_so_far - ~unknown)[starts][site_of]
    is_multiallelic = np.add.reduceat(~unknown, starts, dtype=np.int32)[site_of] > 1
    note = "calls of a gap, N or an IUPAC code, read as missing"
    return replace(
        variants,
        ref=refs,
        planes=planes,
        alt_number=np.where(is_multiallelic, known_so_far - known_before_record, 0),
        is_no_allele=unknown,
        note_counts={**variants.note_counts, note: np.where(starts_record, count(lost), 0)},
    )


def _flag_unknown(
    variants: VariantBatch, alt_numbers: Array, starts: Ints, site_of: Ints
) -> tuple[Flags, Flags]:
    """Flag the variants whose ALT is a gap or IUPAC code, and the records whose REF is one.

    `starts` has the offset of each record's first variant, and `site_of` each variant's record.
    """

    def among(names: Sequence[str], letters: Set[str]) -> Flags:
        """Flag the allele names that are one of these `letters`."""
        return np.array([name in letters for name in names])

    refs = variants.ref
    alts = variants.alt
    has_base = np.logical_or.reduceat(among(alts, _BASES), starts)[site_of]
    # Genotyping arrays name their alleles A and B, or I and D, and a deletion by a dash.
    is_array = (alt_numbers == 0) & among(refs, {"A", "B"}) & among(alts, {"A", "B"})
    is_allele = (alt_numbers == 0) & variants.planes["het"].any(axis=1)
    is_code = among(alts, _AMBIGUOUS) & (among(refs, _BASES) | has_base) & ~is_array
    unknown = among(alts, _GAPS) | is_code | (among(alts, {"-"}) & ~is_allele)
    return unknown, (among(refs, _SUSPECT) & has_base & ~is_array & ~is_allele)[starts]


def refuse_ref_as_missing(
    batches: Iterable[VariantBatch], path: Path, samples: int
) -> Iterator[VariantBatch]:
    """Pass the batches on, and refuse at the end a VCF that seems to write REF as missing.

    That is one in which next to no call is REF, though many are missing.
    """
    reference = carriers = missing = 0
    for variants in batches:
        # Among several ALTs, each counts the others as REF.
        biallelic = slice(None) if variants.alt_number is None else variants.alt_number == 0
        het, hom_alt, absent = (
            count(variants.planes[plane])[biallelic] for plane in ("het", "hom_alt", "missing")
        )
        reference += int((samples - het - hom_alt - absent).sum())
        carriers += int((het + hom_alt).sum())
        missing += int(absent.sum())
        yield variants
    if samples > 1 and missing >= _FEWEST_MISSING and 100 * reference < min(missing, carriers):
        raise InputError(
            f"In {path}, {'next to no' if reference else 'no'} call holds REF alone, and "
            f"{missing:,} are missing, as when files that list only each sample's variants are "
            "merged. If those calls are REF, give --missing-calls ref, or merge with "
            "`bcftools merge -0`. If they are unknown, give --missing-calls missing."
        )
