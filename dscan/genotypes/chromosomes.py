"""Tells sex chromosomes and organelles from autosomes, by the names of a study's contigs."""

import re
from collections.abc import Sequence

from dscan.options.limits import MAX_DIGITS

_PREFIX = re.compile(r"(chromosome|chrom|chr|ch|lg|super)[_.-]?")
# As in OAR1 for Ovis aries.
_SPECIES = re.compile(
    r"(oar|bta|bbu|chi|ssc|eca|cfa|fca|ocu|mmu|rno|gga|mga|tgu|dre|ssa|omy)[_.-]?(\d+|[xyzw]|mt?)"
)
_NUMBERED = re.compile(r"(.+\D)\d+")
_LETTERED = re.compile(r"(.+?)([xyzw]|mt)")
# With a number, as in the platypus; with an arm; or with the name of an unplaced piece.
_SEX = re.compile(r"([xyzw])(\d|[lr]|het|_(?!par).+)?")
_ORGANELLES = {
    "MT": re.compile(r"^(m|mt|mtdna)$|mito"),
    "plastid": re.compile(r"^(c|cp|cpdna|pt|pltd)$|chloroplast|plastid|apicoplast"),
}
_ROMAN_FROM_6 = re.compile(r"vi{1,3}|ix|x{1,3}(ix|iv|vi{0,3}|i{1,3})|x{2,3}")
_HUMAN_CODES = {23: "X", 24: "Y", 26: "MT"}
# What PLINK writes for X, Y and MT of sheep (27, 28, 30), cattle, horses and dogs (39 to 42).
_ANIMAL_CODES = {27, 28, 30, 31, 32, 33, 35, 39, 40, 41, 42}
# RefSeq's and GenBank's, in the usual assemblies of the species that docs/inputs.md lists.
_ACCESSIONS = {
    "X": "NC_000023 CM000685 NC_060947 CP068255 NC_000086 CM001013 NC_005120 NC_051356 AC_000187 "
    "NC_037357 NC_019484 NC_040278 NC_056080 NC_010461 NC_009175 NC_006621 NC_049260 NC_051843 "
    "NC_004354 NC_003284",
    "Y": "NC_000024 CM000686 NC_060948 CP086569 NC_000087 CM001014 NC_024475 NC_051357 NC_082638 "
    "NC_010462 NC_051844 NC_024512",
    "Z": "NC_006127 NC_052572",
    "W": "NC_006126 NC_052571",
    "MT": "NC_012920 NC_001807 J01415 NC_005089 AY172335 NC_001665 NC_006853 NC_001941 NC_000845 "
    "NC_001640 NC_002008 NC_001323 NC_040902 NC_053523 NC_002333 NC_024511 NC_001328 NC_001224 "
    "NC_001284 NC_037304 NC_011033 NC_007982",
    "plastid": "NC_000932 NC_001320 NC_001666",
}
_BY_ACCESSION = {
    name.lower(): kind for kind, names in _ACCESSIONS.items() for name in names.split()
}
_ACCESSION = re.compile(r"\b([a-z]{1,2}_?\d{5,6})\b")


def non_autosomes(names: Sequence[str], autosomes: int | None = None) -> dict[str, str]:
    """Map each contig that is no autosome to its kind: X, Y, Z, W, MT, plastid or the like.

    `autosomes` is the species' number of autosomes, if the user gives it.
    """
    bare_names = {name: _strip_prefix(name) for name in names}
    kinds = _kinds_by_name(bare_names, autosomes)
    numbers = {name: int(bare) for name, bare in bare_names.items() if _is_number(bare)}
    if autosomes:
        codes = dict(enumerate(("X", "Y", "XY", "MT"), autosomes + 1))
        return kinds | {name: codes.get(n, "other") for name, n in numbers.items() if n > autosomes}
    # Sheep and zebrafish have autosomes up to 25 and beyond, beside an X or MT that is so named.
    if max(numbers.values(), default=0) > 26 or (kinds and 25 in numbers.values()):
        return kinds
    human = {name: n for name, n in numbers.items() if not _SPECIES.fullmatch(name.casefold())}
    return kinds | {name: _HUMAN_CODES[n] for name, n in human.items() if n in _HUMAN_CODES}


def _kinds_by_name(bare_names: dict[str, str], autosomes: int | None) -> dict[str, str]:
    """Map the contigs whose letters mark them as sex chromosomes or organelles to their kinds.

    `bare_names` maps each contig's name to that name without its prefix.
    """
    kinds = {name: kind for name, bare in bare_names.items() if (kind := _kind_of(bare))}
    present = set(bare_names.values())
    # Any other prefix is known by the numbered contigs that share it.
    prefixes = {match[1] for match in map(_NUMBERED.fullmatch, present) if match}
    for name, bare in bare_names.items():
        match = _LETTERED.fullmatch(bare)
        if match and match[1] in prefixes:
            kinds[name] = match[2].upper()
    autosome_letters = set()
    # Where chromosomes have Roman numerals X is the tenth, unless they end at V, as in the worm.
    has_tenth = (autosomes or 0) >= 10 and not present.isdisjoint(("i", "ii", "iii", "iv", "v"))
    if has_tenth or any(map(_ROMAN_FROM_6.fullmatch, present)):
        autosome_letters.add("x")
    # Where chromosomes are lettered from A, C and M are no organelles.
    if {"a", "b"} <= present:
        autosome_letters.update(("c", "m"))
    return {name: kind for name, kind in kinds.items() if bare_names[name] not in autosome_letters}


def doubtful_contig(names: Sequence[str]) -> str | None:
    """Return the highest-numbered contig, if it may be PLINK's code for an animal's X, Y or MT."""
    if not {"X", "Z"}.isdisjoint(non_autosomes(names).values()):
        return None
    bare_names = {name: _strip_prefix(name) for name in names}
    by_number = {int(bare): name for name, bare in bare_names.items() if _is_number(bare)}
    highest = max(by_number, default=0)
    return by_number[highest] if highest in _ANIMAL_CODES else None


def _is_number(name: str) -> bool:
    """Tell whether a contig's name is a whole number that is short enough to convert."""
    return name.isdecimal() and len(name) <= MAX_DIGITS


def _strip_prefix(name: str) -> str:
    """Return a contig's name in lower case, without a prefix such as chr, LG or OAR."""
    name = name.casefold()
    if species := _SPECIES.fullmatch(name):
        return species[2]
    prefix = _PREFIX.match(name)
    # The "ch" of chloroplast is no prefix.
    return name[prefix.end() :] if prefix and "plast" not in name else name


def _kind_of(bare: str) -> str | None:
    """Return the sex chromosome or organelle that a name without its prefix stands for, if any."""
    if sex := _SEX.fullmatch(bare):
        return sex[1].upper()
    for kind, pattern in _ORGANELLES.items():
        if pattern.search(bare):
            return kind
    for accession in _ACCESSION.findall(bare):
        if accession in _BY_ACCESSION:
            return _BY_ACCESSION[accession]
    return None
