"""Tells the missing alleles of a .ped or .tped from real ones."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from dscan.arrays import Codes, Flags
from dscan.genotypes.calls import VariantBatch
from dscan.genotypes.formats.alleles import Site, from_letters
from dscan.genotypes.formats.reading import ReadContext
from dscan.messages.errors import InputError
from dscan.options import ReadOptions

_UNKNOWN = b"Nn.?"
_DOUBTFUL = b"-*Xx"
_WORDS = (b"na", b"n/a", b"#n/a", b"<na>", b"nan", b"null", b"none", b"-1", b"-9", b"nn", b"00")
_SPELT = re.compile(r"[ACGTUIDB]+|<.+>", re.IGNORECASE)


def missing_words(options: ReadOptions) -> set[bytes]:
    """Return the words of several letters that mean a missing allele, in lower case."""
    stated = (options.missing_allele or "").lower().encode()
    return {word for word in (*_WORDS, stated) if len(word) > 1}


def letters_to_variants(
    path: Path,
    sites: Sequence[Site],
    codes: Codes,
    long_alleles: Sequence[list[str]],
    context: ReadContext,
) -> VariantBatch:
    """Convert the letter codes of a .ped or .tped to variants, as `from_letters` does.

    The missing allele is the one that --missing-allele states, or else the one that the calls show.
    """
    stated = (context.options.missing_allele or "").encode()
    unknown = _UNKNOWN + (stated if len(stated) == 1 else b"")
    if stated:
        codes = _mask_letter(codes, b"0", ~_holds_only(codes, b"01" + unknown))
    else:
        _refuse_ambiguous_zero(path, codes)
        if (codes == ord("9")).any():
            # Beside other numbers of repeats, 9 is an allele.
            has_repeats = np.array([any(map(str.isdecimal, names)) for names in long_alleles])
            has_repeats |= np.isin(codes, list(b"5678")).any(axis=(1, 2))
            codes = _mask_letter(codes, b"9", ~has_repeats)
        unknown += b"0" + _DOUBTFUL
    doubtful = b"" if stated else _DOUBTFUL
    variants = from_letters(sites, codes, long_alleles, unknown, context.keeps_half_calls, doubtful)
    if not stated:
        _check_third_alleles(path, variants)
    return variants


def _holds_only(codes: Codes, letters: bytes) -> Flags:
    """Flag the variants whose calls have no other alleles than these `letters`."""
    return np.asarray(np.isin(codes, list(letters)).all(axis=(1, 2)))


def _mask_letter(codes: Codes, letter: bytes, variants: Flags) -> Codes:
    """Return `codes` with `letter` replaced by N, which is missing, in the flagged `variants`."""
    return np.where((codes == ord(letter)) & variants[:, None, None], np.uint8(ord("N")), codes)


def _refuse_ambiguous_zero(path: Path, codes: Codes) -> None:
    """Refuse calls of only 0 and 1, where 0 may be an allele or may mean missing."""
    is_binary = all(_holds_only(row[None], b"019" + _UNKNOWN + _DOUBTFUL)[0] for row in codes)
    if is_binary and (np.sort(codes) == list(b"01")).all(axis=2).any():
        raise InputError(
            f"{path} has calls of 0 with 1, and no other allele. If 0 is an allele, name the code "
            "of a missing one, as with --missing-allele 9; if not, give --missing-allele 0."
        )


def _check_third_alleles(path: Path, variants: VariantBatch) -> None:
    """Refuse an allele that is written unlike the two or more others of its site."""
    if variants.alt_number is None or not variants.alt_number.any():
        return
    starts = np.flatnonzero(variants.alt_number < 2).tolist()
    for start, end in pairwise([*starts, len(variants.alt)]):
        names = [variants.ref[start], *variants.alt[start:end]]
        if len(names) <= 2:
            continue
        for is_usual in (_SPELT.fullmatch, str.isdecimal):
            odd = [name for name in names if not is_usual(name)]
            if len(odd) == 1:
                raise InputError(
                    f"In {path}, {variants.id[start]} has the alleles {', '.join(names)}. If "
                    f"{odd[0]} means missing, give --missing-allele={odd[0]}; if it is an allele, "
                    "--missing-allele 0."
                )
