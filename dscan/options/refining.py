"""How the hits of an epistasis scan are tested again, and grouped."""

from collections.abc import Mapping
from typing import Any

from dscan.options.covariates import READING_COVARIATES, CovariateOptions
from dscan.options.declare import FILE, STORE, STORES, number, option
from dscan.options.variant_sets import variant_set

LOCUS_R2 = 0.2


class RefineOptions(CovariateOptions):
    of_files = READING_COVARIATES

    condition: str | list[str] | None = option(
        None,
        variant_set("auto|none|IDS", "auto, none, a file of variants, or their IDs between commas"),
        "The variants whose own effects every test allows for. auto, the default, selects them "
        "among those that are significant alone. IDS is a list, or IDs or CHR:POS between commas.",
    )
    locus_r2: float | None = option(
        None,
        number(0, 1),
        "The least r2 of each end of a hit with that of its lead pair. By default 0.2, and a "
        "significant lead that a better one explains joins it too.",
    )
    locus_kb: float | None = option(
        None,
        number(0),
        "The most kilobases between each end of a hit and that of its lead pair. By default, any "
        "distance on one chromosome.",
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
        self._settle(condition="auto", locus_r2=None, locus_kb=None, missing_codes=None)

    @classmethod
    def compared(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        rule = values["condition"] if values["condition"] in ("auto", "none") else "a list"
        return super().compared({**values, "condition": rule})
