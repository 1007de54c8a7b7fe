"""The options that give covariates."""

from collections.abc import Mapping
from typing import Any

from dscan.messages.errors import InputError
from dscan.options.declare import (
    Options,
    flag_of,
    option,
)
from dscan.options.kinds import (
    FILE,
    FLAG,
    name_list,
    whole_number,
)
from dscan.options.variant_sets import variant_set

COLUMNS = name_list("COLUMN,...", "names or numbers of columns, such as age,sex")
_NEEDING_COVAR = ("covar_name", "covar_in_order", "categorical")
COVARIATE_READING_OPTIONS = (*_NEEDING_COVAR, "missing_codes")


class CovariateOptions(Options):
    """The covariates to adjust for: columns of a table, principal components, or both."""

    covar: str | None = option(
        None, FILE, "A table of sample names and covariates, which may be numbers or categories."
    )
    covar_name: str | None = option(
        None,
        COLUMNS,
        "The columns of --covar to use, by name, by number from 1, or as a range such as PC1-PC5. "
        "By default, all.",
    )
    covar_in_order: bool = option(
        False, FLAG, "--covar has no names, but a row for each sample in the genotypes' order."
    )
    missing_codes: str | None = option(
        None,
        name_list("X,...|none", "numbers between commas, such as -1,-3, or none"),
        "The numbers besides -9 that mark a missing covariate or quantitative trait. With none, "
        "every number is a value, -9 included.",
    )
    categorical: str | None = option(
        None, COLUMNS, "The columns of --covar whose numbers stand for categories."
    )
    pcs: int | None = option(
        None,
        whole_number(1),
        "Adjust for this many principal components, as `dscan pca` finds them.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in _NEEDING_COVAR:
            if getattr(self, name) and not self.covar:
                raise InputError(f"{flag_of(name)} says how to read a file. Give --covar too.")

    @property
    def adjusts(self) -> bool:
        """Tell whether there is any covariate or principal component to adjust for."""
        return bool(self.covar or self.pcs)


class ConditionOptions(CovariateOptions):
    """The covariates of a trait, and the variants whose main effects are adjusted for."""

    condition: str | list[str] | None = option(
        None,
        variant_set("auto|none|IDS", "auto, none, a file of variants, or their IDs between commas"),
        "The variants whose main effects every test adjusts for. auto (the default) selects them "
        "among those that are significant alone. IDS is a file of variants, or IDs or CHR:POS "
        "between commas.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_default("condition", "auto")

    @classmethod
    def compared(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the `values` that tell two jobs apart, with any list of conditions as "a list"."""
        rule = values["condition"] if values["condition"] in (None, "auto", "none") else "a list"
        return super().compared({**values, "condition": rule})
