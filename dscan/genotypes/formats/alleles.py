"""From arrays of allele numbers, genotypes or letters to bit planes."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Array, Codes, Flags, pack
from dscan.genotypes.calls import Variants
from dscan.messages.errors import InputError

MISSING, ABSENT = -1, -2
"""As in VCF Zarr: an unknown allele, and the padding of a call of lower ploidy."""

HALF_CALLS = {False: "half calls, read as missing", True: "half calls, read as haploid"}
"""By whether they are kept."""
POLYPLOID_CALLS = "calls of more than two alleles, read as missing"

LONG = 128
"""An ASCII character is its own code. Other alleles are numbered from here, in each variant."""
_OTHER_STRAND = str.maketrans("ACGT", "TGCA")


class Site(NamedTuple):
    contig: str
    position: int
    id: str
    ref: str
    alts: Sequence[str]
    failed: bool = False
    cm: float = 0.0


def from_alleles(
    place: object,
    sites: Sequence[Site],
    alleles: NDArray[np.signedinteger[Any]],
    *,
    keep_half_calls: bool,
    phased: Flags | bool = False,
    in_phase_set: Flags | None = None,
    noted: Sequence[Mapping[str, int]] = (),
) -> Variants:
    """One variant for each ALT. `alleles` is [site, sample, copy], with 0 for REF.

    `noted` has, for each site, how often the caller met each awkward case.
    """
    alts = np.array([max(1, len(site.alts)) for site in sites])
    if (unlisted := alleles.max(axis=(1, 2)) > alts).any():
        site = sites[int(unlisted.argmax())]
        raise InputError(
            f"{place}: a call at {site.contig}:{site.position} names an allele that ALT does not "
            "list. Correct that variant, or write the input again."
        )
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

    site_of = np.repeat(np.arange(len(sites)), alts)
    number = np.arange(len(site_of)) - (np.cumsum(alts) - alts)[site_of] + 1
    alt = number[:, None].astype(alleles.dtype)
    one, two = pack(first[site_of] == alt), pack(second[site_of] == alt)
    is_missing, is_haploid = pack(missing)[site_of], pack(haploid)[site_of]
    het = (one ^ two) & ~(is_missing | is_haploid)
    has_phase = het & pack(np.broadcast_to(phased, first.shape))[site_of]
    counts = {
        HALF_CALLS[keep_half_calls]: np.count_nonzero(half, axis=1) if half.any() else None,
        POLYPLOID_CALLS: polyploid.sum(axis=1) if alleles.shape[2] > 2 else None,
    } | {
        note: np.array([one.get(note, 0) for one in noted]) for note in dict.fromkeys(chain(*noted))
    }
    in_sets = None if in_phase_set is None else pack(in_phase_set)[site_of]
    rows = [sites[site] for site in site_of.tolist()]
    return Variants(
        **_labels(rows, [name for site in sites for name in site.alts or ["."]]),
        planes={
            "het": het,
            "hom_alt": (one & two | (one | two) & is_haploid) & ~is_missing,
            "missing": is_missing,
            "haploid": is_haploid,
            "phased": has_phase,
            "alt_first": has_phase & one,
        },
        has_phase_set=None if in_sets is None else np.asarray((has_phase & in_sets).any(axis=1)),
        alt_number=np.where(alts[site_of] > 1, number, 0),
        failed=np.array([site.failed for site in rows]),
        noted={note: n[site_of] * (number == 1) for note, n in counts.items() if n is not None},
    )


def from_genotypes(sites: Sequence[Site], genotypes: Array) -> Variants:
    """`genotypes` is [site, sample] counts of the only ALT. All but 0, 1 and 2 are missing."""
    het, hom_alt = genotypes == 1, genotypes == 2
    flags = {"het": het, "hom_alt": hom_alt, "missing": ~(het | hom_alt | (genotypes == 0))}
    planes = {name: pack(own) for name, own in flags.items()}
    return Variants(**_labels(sites, [site.alts[0] for site in sites]), planes=planes)


def _labels(sites: Sequence[Site], alts: Sequence[str]) -> dict[str, Any]:
    contig, bases, id, ref, _, _, cm = zip(*sites, strict=True)
    places = {"contig": contig, "position": np.array(bases, "i8"), "cm": np.array(cm)}
    return places | {"id": id, "ref": ref, "alt": alts}


def single_characters(text: bytes, separators: bytes) -> Codes | None:
    """The cells, if each is one ASCII character and one separator lies between them."""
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
) -> Variants:
    """For calls that spell their alleles out, as [site, sample, copy] `codes`.

    A site's alleles are those it has and those that occur. REF is its own, or else the first in the
    alphabet. The letters `unknown` are missing. But one that is also `doubtful` is an allele if the
    site has it, or if it occurs in a heterozygote with the only other one.
    """
    alleles, named, noted = np.empty(codes.shape, np.int16), [], []
    for row, (site, long) in enumerate(zip(sites, long_alleles, strict=True)):
        seen = np.flatnonzero(np.bincount(codes[row].ravel())).tolist()
        spelt = {
            code: chr(code) if code < LONG else long[code - LONG]
            for code in seen
            if code not in unknown or (code in doubtful and chr(code) in (site.ref, *site.alts))
        }
        for code in doubtful:
            is_second = code in seen and code not in spelt and len(spelt) == 1
            if is_second and (np.sort(codes[row]) == sorted([code, *spelt])).all(axis=1).any():
                spelt[code] = chr(code)
        own = _fitted(site, {*spelt.values()})
        noted.append({"variants whose listed alleles gave way to those of the calls": own != site})
        names = sorted(
            {*spelt.values(), own.ref, *own.alts} - {"."}, key=lambda n: (n != own.ref, n)
        ) or ["."]
        numbers = np.full(256, MISSING, np.int16)
        for code, name in spelt.items():
            numbers[code] = names.index(name)
        alleles[row] = numbers.take(codes[row])
        named.append(site._replace(ref=names[0], alts=names[1:]))
    return from_alleles("", named, alleles, keep_half_calls=keep_half_calls, noted=noted)


def _fitted(site: Site, called: set[str]) -> Site:
    """Without listed alleles that are not those of its calls, and would only add variants."""
    listed = {site.ref, *site.alts} - {"."}
    if called <= listed or listed <= called or len(called | listed) < 3:
        return site
    ref, *alts = (one.translate(_OTHER_STRAND) for one in (site.ref, *site.alts))
    if called <= {ref, *alts}:
        return site._replace(ref=ref, alts=alts)
    return site._replace(ref=site.ref if site.ref in called else ".", alts=())
