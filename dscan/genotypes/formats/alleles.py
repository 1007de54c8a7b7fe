"""From arrays of allele numbers, genotypes or letters to bit planes."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Array, Codes, Flags, pack
from dscan.genotypes.calls import VariantBatch
from dscan.messages.errors import InputError

MISSING = -1
ABSENT = -2
"""As in VCF Zarr: an unknown allele, and the padding of a call of lower ploidy."""

HALF_CALLS = {False: "half calls, read as missing", True: "half calls, read as haploid"}
"""The note that counts half calls, by whether they are kept."""
POLYPLOID_CALLS = "calls of more than two alleles, read as missing"
NO_POLYPLOIDS = "polyploids are not supported. Give haploid or diploid calls."

LONG = 128
"""An ASCII character is its own code. Other alleles are numbered from here, in each variant."""
_OTHER_STRAND = str.maketrans("ACGT", "TGCA")
_ALLELES_REPLACED = "variants whose listed alleles gave way to those of the calls"


class Site(NamedTuple):
    """The labels of a record, which may have several ALTs.

    The digest of an imported Dataset hashes its repr, so the names here must not change.
    """

    contig: str
    position: int
    id: str
    ref: str
    alts: Sequence[str]
    failed: bool = False
    cm: float = 0.0


def from_alleles(
    origin: object,
    sites: Sequence[Site],
    alleles: NDArray[np.signedinteger[Any]],
    *,
    keep_half_calls: bool,
    phased: Flags | bool = False,
    in_phase_set: Flags | None = None,
    note_counts: Sequence[Mapping[str, int]] = (),
) -> VariantBatch:
    """Convert [site, sample, copy] allele numbers, with 0 for REF, to a variant for each ALT.

    `origin` names the input in errors. `note_counts` has the caller's counts for each site.
    """
    alt_counts = np.array([max(1, len(site.alts)) for site in sites])
    has_unlisted = alleles.max(axis=(1, 2)) > alt_counts
    if has_unlisted.any():
        site = sites[int(has_unlisted.argmax())]
        raise InputError(
            f"{origin}: a call at {site.contig}:{site.position} names an allele that ALT does not "
            "list. Correct that variant, or write the input again."
        )
    first, second, missing, haploid, counts = _classify_calls(alleles, keep_half_calls)
    for note in dict.fromkeys(chain(*note_counts)):
        counts[note] = np.array([of_site.get(note, 0) for of_site in note_counts])

    # From here on, each array has an item for each variant.
    site_of = np.repeat(np.arange(len(sites)), alt_counts)
    alt_number = np.arange(len(site_of)) - (np.cumsum(alt_counts) - alt_counts)[site_of] + 1
    alt = alt_number[:, None].astype(alleles.dtype)
    first_is_alt = pack(first[site_of] == alt)
    second_is_alt = pack(second[site_of] == alt)
    is_missing = pack(missing)[site_of]
    is_haploid = pack(haploid)[site_of]
    het = (first_is_alt ^ second_is_alt) & ~(is_missing | is_haploid)
    hom_alt = first_is_alt & second_is_alt | (first_is_alt | second_is_alt) & is_haploid
    has_phase = het & pack(np.broadcast_to(phased, first.shape))[site_of]
    has_phase_set = None
    if in_phase_set is not None:
        has_phase_set = np.asarray((has_phase & pack(in_phase_set)[site_of]).any(axis=1))
    repeated_sites = [sites[site] for site in site_of.tolist()]
    return VariantBatch(
        **_labels(repeated_sites, [name for site in sites for name in site.alts or ["."]]),
        planes={
            "het": het,
            "hom_alt": hom_alt & ~is_missing,
            "missing": is_missing,
            "haploid": is_haploid,
            "phased": has_phase,
            "alt_first": has_phase & first_is_alt,
        },
        has_phase_set=has_phase_set,
        alt_number=np.where(alt_counts[site_of] > 1, alt_number, 0),
        failed=np.array([site.failed for site in repeated_sites]),
        note_counts={note: np.where(alt_number == 1, n[site_of], 0) for note, n in counts.items()},
    )


def _classify_calls(
    alleles: Array, keep_half_calls: bool
) -> tuple[Array, Array, Flags, Flags, dict[str, Array]]:
    """Split [site, sample, copy] alleles into their two copies, and flag missing and haploid calls.

    Those four are [site, sample]. Last come the counts of half and polyploid calls at each site.
    """
    first = np.ascontiguousarray(alleles[..., 0])
    second = np.full_like(first, ABSENT)
    if alleles.shape[2] > 1:
        second[:] = alleles[..., 1]
    polyploid = np.zeros(first.shape, np.bool_)
    if alleles.shape[2] > 2:
        polyploid = (alleles[..., 2] != ABSENT) & (alleles >= 0).any(axis=2)
    known = np.maximum(first, second)
    half = (np.minimum(first, second) == MISSING) & (known >= 0) & ~polyploid
    haploid = (second == ABSENT) & (first >= 0) | (half & keep_half_calls)
    missing = ((first < 0) | (second < 0) | polyploid) & ~haploid

    counts = {}
    if half.any():
        counts[HALF_CALLS[keep_half_calls]] = np.count_nonzero(half, axis=1)
    if alleles.shape[2] > 2:
        counts[POLYPLOID_CALLS] = polyploid.sum(axis=1)
    return first, second, missing, haploid, counts


def from_genotypes(sites: Sequence[Site], genotypes: Array) -> VariantBatch:
    """Convert [site, sample] counts of the only ALT to variants. All but 0, 1 and 2 are missing."""
    het = genotypes == 1
    hom_alt = genotypes == 2
    missing = ~(het | hom_alt | (genotypes == 0))
    planes = {"het": pack(het), "hom_alt": pack(hom_alt), "missing": pack(missing)}
    return VariantBatch(**_labels(sites, [site.alts[0] for site in sites]), planes=planes)


def _labels(sites: Sequence[Site], alts: Sequence[str]) -> dict[str, Any]:
    """Return the contigs, positions, IDs and alleles of a batch, as keyword arguments."""
    contigs, positions, ids, refs, _, _, cm = zip(*sites, strict=True)
    return {
        "contig": contigs,
        "position": np.array(positions, np.int64),
        "cm": np.array(cm),
        "id": ids,
        "ref": refs,
        "alt": alts,
    }


def single_characters(text: bytes, separators: bytes) -> Codes | None:
    """Return the cells of `text` as bytes, if each is one ASCII character; else None.

    Exactly one of the `separators` must lie between each two.
    """
    cells = text[::2]
    if (
        len(text) % 2
        and not text[1::2].translate(None, separators)
        and len(cells.translate(None, separators)) == len(cells)
        and cells.isascii()
    ):
        return np.frombuffer(cells, np.uint8)
    return None


def from_letters(
    sites: Sequence[Site],
    codes: Codes,
    long_alleles: Sequence[Sequence[str]],
    unknown: bytes,
    keep_half_calls: bool,
    doubtful: bytes = b"",
) -> VariantBatch:
    """Convert calls that spell their alleles out, as [site, sample, copy] `codes`, to variants.

    A site's alleles are those that it lists and those that occur. REF is the listed one, or else
    the first in the alphabet. The letters `unknown` are missing. But one that is also `doubtful` is
    an allele if the site lists it, or if it occurs in a heterozygote with the only other allele.
    """
    alleles = np.empty(codes.shape, np.int16)
    named_sites = []
    note_counts = []
    for offset, (site, long) in enumerate(zip(sites, long_alleles, strict=True)):
        calls = codes[offset]
        seen = np.flatnonzero(np.bincount(calls.ravel())).tolist()
        spelt = {
            code: chr(code) if code < LONG else long[code - LONG]
            for code in seen
            if code not in unknown or (code in doubtful and chr(code) in (site.ref, *site.alts))
        }
        for code in doubtful:
            is_second = code in seen and code not in spelt and len(spelt) == 1
            if is_second and (np.sort(calls) == sorted([code, *spelt])).all(axis=1).any():
                spelt[code] = chr(code)
        fitted = _fit_alleles_to_calls(site, {*spelt.values()})
        note_counts.append({_ALLELES_REPLACED: fitted != site})
        known = {*spelt.values(), fitted.ref, *fitted.alts} - {"."}
        names = sorted(known, key=lambda name: (name != fitted.ref, name)) or ["."]
        allele_of_code = np.full(256, MISSING, np.int16)
        for code, name in spelt.items():
            allele_of_code[code] = names.index(name)
        alleles[offset] = allele_of_code.take(calls)
        named_sites.append(site._replace(ref=names[0], alts=names[1:]))
    return from_alleles(
        "", named_sites, alleles, keep_half_calls=keep_half_calls, note_counts=note_counts
    )


def _fit_alleles_to_calls(site: Site, called: set[str]) -> Site:
    """Return `site` with listed alleles that agree with the `called` ones.

    Alleles that disagree would only add variants. They are moved to the other strand if that fits,
    and otherwise dropped.
    """
    listed = {site.ref, *site.alts} - {"."}
    if called <= listed or listed <= called or len(called | listed) < 3:
        return site
    ref, *alts = (allele.translate(_OTHER_STRAND) for allele in (site.ref, *site.alts))
    if called <= {ref, *alts}:
        return site._replace(ref=ref, alts=alts)
    return site._replace(ref=site.ref if site.ref in called else ".", alts=())
