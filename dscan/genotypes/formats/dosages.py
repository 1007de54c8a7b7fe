"""Hard calls from imputed dosages and probabilities. native/vcf/fields.h does the same for text."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Array, Flags
from dscan.genotypes.formats.alleles import ABSENT, MISSING
from dscan.options import ReadOptions

UNCERTAIN = "calls whose dosage is uncertain, read as missing"
_THRESHOLD = 0.1
# Half of PLINK 2's unit of dosage, so that 0.9 is a call in any format's rounding.
_ROUNDING = 2**-15


class HardCalls(NamedTuple):
    """Genotypes that were called from dosages or probabilities."""

    alleles: NDArray[np.int16]
    """[..., copy], as `from_alleles` takes them."""
    uncertain: Flags
    """The calls that are missing though they had a dosage."""


def threshold(options: ReadOptions) -> float:
    """Return --hard-call-threshold, or its default."""
    return _THRESHOLD if options.hard_call_threshold is None else options.hard_call_threshold


def tolerance(options: ReadOptions) -> float:
    """Return how far from a whole number a dosage may lie and still be called."""
    return threshold(options) + _ROUNDING


def dosage_note(options: ReadOptions) -> str:
    """Return the note that counts the variants with dosages, and states the threshold."""
    return (
        f"variants with dosages, called within {threshold(options):g} of a whole number "
        "(--hard-call-threshold)"
    )


def from_dosages(dosages: Array, haploid: Flags, options: ReadOptions) -> HardCalls:
    """Call genotypes from [..., ALT] dosages, which are NaN where there is none.

    A call is made if each ALT's dosage is near a whole number, and these fit the ploidy.
    """
    rounded = np.rint(dosages)
    ploidy = np.int16(2) - haploid
    given = ~np.isnan(dosages).any(axis=-1)
    sure = ((np.abs(dosages - rounded) <= tolerance(options)) & (rounded >= 0)).all(axis=-1)
    counts = np.where(sure[..., None], np.minimum(rounded, 3), 0).astype(np.int16)
    lower_copies = ploidy - counts.sum(axis=-1, dtype=np.int16)
    sure &= lower_copies >= 0
    # A call's alleles ascend. Copy k is at least this ALT if lower alleles fill at most k copies.
    alleles = np.zeros((2, *sure.shape), np.int16)
    for alt in range(counts.shape[-1]):
        alleles[0] += lower_copies < 1
        alleles[1] += lower_copies < 2
        lower_copies = lower_copies + counts[..., alt]
    alleles[1, haploid] = ABSENT
    alleles[:, ~sure] = MISSING
    return HardCalls(np.moveaxis(alleles, 0, -1), given & ~sure)


def from_probabilities(
    probabilities: Array, alts: int, haploid: Flags, options: ReadOptions
) -> HardCalls:
    """Call genotypes from [..., genotype] probabilities, in VCF's order of genotypes.

    The probabilities are NaN or all 0 where there is no call. The call is that of the dosage, as in
    PLINK 2. It must also be likelier than not, since 1/3 for each genotype has the dosage of a sure
    heterozygote.
    """
    probabilities = np.where(np.isnan(probabilities), 0, probabilities)
    counts = _alt_counts(alts)[: probabilities.shape[-1]]
    dosages = np.stack([(probabilities * copies).sum(axis=-1) for copies in counts.T], axis=-1)
    dosages[haploid] = probabilities[haploid][..., 1 : alts + 1]
    dosages[~probabilities.any(axis=-1)] = np.nan
    alleles, uncertain = from_dosages(dosages, haploid, options)
    first = alleles[..., 0].astype(np.intp)
    second = alleles[..., 1].astype(np.intp)
    genotype = np.where(second < 0, first, second * (second + 1) // 2 + first)
    probability = np.take_along_axis(probabilities, genotype[..., None], axis=-1)[..., 0]
    unlikely = (first >= 0) & (probability <= 0.5)
    alleles[unlikely] = MISSING
    return HardCalls(alleles, uncertain | unlikely)


@cache
def _alt_counts(alts: int) -> Array:
    """Return the copies of each ALT in each diploid genotype, as [genotype, ALT]."""
    pairs = np.array([(low, high) for high in range(alts + 1) for low in range(high + 1)])
    return (pairs[:, :, None] == np.arange(1, alts + 1)).sum(axis=1, dtype=np.float32)  # type: ignore[no-any-return]
