"""Matching summary statistics to the variants of a picture, to give each its p."""

import logging

import numpy as np

from dscan.arrays import Array, Floats, Ints
from dscan.arrow import from_text
from dscan.messages.errors import InputError
from dscan.options import PlotOptions
from dscan.study.association import match_p
from dscan.study.variant_index import VariantIndex

logger = logging.getLogger(__name__)

# The -log10 of a p that underflowed to 0 before it was written.
_UNDERFLOWED = 324.0


def read_neglog10_p(
    options: PlotOptions, contig: str, positions: Ints, ids: list[str], alleles: Array
) -> Floats:
    """Return the -log10 p that --stats gives each variant of a contig, or NaN if it gives none."""
    texts = {"id": ids, "ref": alleles[:, 0].tolist(), "alt": alleles[:, 1].tolist()}
    codes = np.zeros(len(ids), np.int32)
    index = VariantIndex([contig], codes, positions, lambda name: [from_text(texts[name])])
    matched = match_p(index, options)
    for warning in matched.warnings:
        logger.warning("%s", warning)
    values = matched.neglog10_p
    if np.isnan(values).all():
        raise InputError(
            f"{options.stats} has no p for any variant of the picture. Give one with the same IDs "
            "or genome build."
        )
    highest = values.max(initial=_UNDERFLOWED, where=np.isfinite(values))
    return np.where(np.isinf(values), highest, values)
