"""How the hits of an epistasis scan are tested again, and grouped."""

from collections.abc import Mapping
from typing import Any

from dscan.options.covariates import COVARIATE_READING_OPTIONS, CovariateOptions
from dscan.options.declare import (
    option,
)
from dscan.options.kinds import (
    FILE,
    STORE,
    STORES,
    number,
)
from dscan.options.variant_sets import variant_set

LOCUS_R2 = 0.2
"""The r2 by which hits are grouped if --locus-r2 is not given."""


class RefineOptions(CovariateOptions):
    """The options of `dscan refine`."""

    not_compared = COVARIATE_READING_OPTIONS

    condition: str | list[str] | None = option(
        None,
        variant_set("auto|none|IDS", "auto, none, a file of variants, or their IDs between commas"),
        "The variants whose main effects every test adjusts for. auto (the default) selects them "
        "among those that are significant alone. IDS is a file of variants, or IDs or CHR:POS "
        "between commas.",
    )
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

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_default("condition", "auto")

    @classmethod
    def compared(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the `values` that tell two jobs apart, with any list of conditions as "a list"."""
        rule = values["condition"] if values["condition"] in (None, "auto", "none") else "a list"
        return super().compared({**values, "condition": rule})
