"""From the codes of a table's cells to variants."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from dscan.arrays import Codes
from dscan.genotypes.calls import Variants
from dscan.genotypes.formats import dosages
from dscan.genotypes.formats.alleles import Site, from_genotypes, from_letters
from dscan.genotypes.formats.matrices.cells import DOSAGE, MINUS_ONE, UNCERTAIN, UNKNOWN_LETTERS
from dscan.genotypes.formats.reading import Reading
from dscan.genotypes.formats.transpose import Transposer
from dscan.messages.errors import InputError

UNPLACED = "variants without a position, placed by their order"


def decoded(
    path: Path,
    batches: Iterable[tuple[Sequence[Site], Codes]],
    reading: Reading,
    is_stated: bool = False,
) -> Iterator[Variants]:
    """The codes are [variant, sample] of `Counts`, or [variant, sample, copy] of `Letters`.

    `is_stated` says that the format leaves no doubt about its coding.
    """
    notes, minus_ones, has_twos = reading.notes, 0, False
    for sites, codes in batches:
        if codes.ndim == 3:
            none = [()] * len(sites)
            yield from_letters(sites, codes, none, UNKNOWN_LETTERS, reading.keeps_half_calls, b"-")
            continue
        if (highest := codes.max()) >= UNCERTAIN:
            notes[dosages.note(reading.options)] += int((codes >= UNCERTAIN).any(axis=1).sum())
            notes[dosages.UNCERTAIN] += int(np.count_nonzero(codes == UNCERTAIN))
            codes = codes % DOSAGE
        if highest >= MINUS_ONE:
            minus_ones += int(np.count_nonzero(codes == MINUS_ONE))
        has_twos = has_twos or bool((codes == 2).any())
        yield from_genotypes(sites, codes)
    if minus_ones and not (has_twos or is_stated or reading.options.coding):
        raise InputError(
            f"{path} holds -1 and no 2, so -1 could be a genotype or a missing call. If the "
            "genotypes are -1, 0 and 1, give --coding=-1/0/1; if -1 is missing, --coding 0/1/2."
        )
    notes["cells of -1, read as missing"] += minus_ones * (not is_stated)


def of_columns(turned: Transposer, sites: Iterator[Site]) -> Iterator[tuple[list[Site], Codes]]:
    """The batches of a table with a sample in each row."""
    return ((list(islice(sites, len(codes))), codes) for _, codes in turned.batches())


def in_order(labels: Iterable[tuple[str, str, str]], reading: Reading) -> Iterator[Site]:
    """For variants of which only the ID, REF and ALT are known."""
    for position, (name, ref, alt) in enumerate(labels, 1):
        reading.notes[UNPLACED] += 1
        yield Site(reading.contig, position, name, ref, [alt])
