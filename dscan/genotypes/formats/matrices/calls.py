"""From the codes of a table's cells to variants."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from dscan.arrays import Codes
from dscan.genotypes.calls import VariantBatch
from dscan.genotypes.formats import dosages
from dscan.genotypes.formats.alleles import Site, from_genotypes, from_letters
from dscan.genotypes.formats.matrices.cells import DOSAGE, MINUS_ONE, UNCERTAIN, UNKNOWN_LETTERS
from dscan.genotypes.formats.reading import ReadContext
from dscan.genotypes.formats.transpose import Transposer
from dscan.messages.errors import InputError

NO_POSITION = "variants without a position, placed by their order"


def codes_to_variants(
    path: Path,
    batches: Iterable[tuple[Sequence[Site], Codes]],
    context: ReadContext,
    is_stated: bool = False,
) -> Iterator[VariantBatch]:
    """Convert batches of a table's cell codes to variants, and refuse a -1 of doubtful meaning.

    The codes are [variant, sample] of `CountCoding`, or [variant, sample, copy] of `LetterCoding`.
    `is_stated` says that the format leaves no doubt about its coding.
    """
    notes = context.notes
    minus_ones = 0
    has_twos = False
    for sites, codes in batches:
        if codes.ndim == 3:
            long_alleles = [()] * len(sites)
            yield from_letters(
                sites, codes, long_alleles, UNKNOWN_LETTERS, context.keeps_half_calls, b"-"
            )
            continue
        highest = codes.max()
        if highest >= UNCERTAIN:
            notes[dosages.dosage_note(context.options)] += int(
                (codes >= UNCERTAIN).any(axis=1).sum()
            )
            notes[dosages.UNCERTAIN] += int(np.count_nonzero(codes == UNCERTAIN))
            codes = codes % DOSAGE
        if highest >= MINUS_ONE:
            minus_ones += int(np.count_nonzero(codes == MINUS_ONE))
        has_twos = has_twos or bool((codes == 2).any())
        yield from_genotypes(sites, codes)
    if minus_ones and not (has_twos or is_stated or context.options.coding):
        raise InputError(
            f"{path} holds -1 and no 2, so -1 could be a genotype or a missing call. If the "
            "genotypes are -1, 0 and 1, give --coding=-1/0/1; if -1 is missing, --coding 0/1/2."
        )
    notes["cells of -1, read as missing"] += 0 if is_stated else minus_ones


def transposed_batches(
    transposer: Transposer, sites: Iterator[Site]
) -> Iterator[tuple[list[Site], Codes]]:
    """Pair each batch of a transposed table's codes with its sites."""
    return ((list(islice(sites, len(codes))), codes) for _, codes in transposer.batches())


def sites_in_order(labels: Iterable[tuple[str, str, str]], context: ReadContext) -> Iterator[Site]:
    """Yield a site for each ID, REF and ALT, at positions 1, 2, 3 and so on."""
    for position, (name, ref, alt) in enumerate(labels, 1):
        context.notes[NO_POSITION] += 1
        yield Site(context.default_contig, position, name, ref, [alt])
