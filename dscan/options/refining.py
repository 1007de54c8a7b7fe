"""How the hits of an epistasis scan are tested again, and grouped."""

from dscan.options.covariates import COVARIATE_READING_OPTIONS, ConditionOptions
from dscan.options.declare import (
    option,
)
from dscan.options.kinds import (
    FILE,
    STORE,
    STORES,
    number,
)

LOCUS_R2 = 0.2
"""The r2 by which hits are grouped if --locus-r2 is not given."""


class RefineOptions(ConditionOptions):
    """The options of `dscan refine`."""

    not_compared = COVARIATE_READING_OPTIONS

    locus_r2: float | None = option(
        None,
        number(0, 1),
        "The least r2 between each variant of a hit and the matching variant of its lead pair. By "
        "default it is 0.2, and a significant lead also joins a better lead that explains it.",
    )
    locus_kb: float | None = option(
        None,
        number(0),
        "The greatest distance between each variant of a hit and the matching variant of its lead "
        "pair, in kilobases. By default, any distance on one chromosome.",
    )
    input: str | list[str] | None = option(
        None, STORES, "The scan's store or genotype files, if they have moved."
    )
    input_b: str | None = option(None, STORE, "The scan's --input-b, if it has moved.")
    pheno: str | None = option(
        None, FILE, "The scan's --pheno, if it has moved and the scan's private folder is gone."
    )
