"""What a model allows for."""

from dscan.messages.errors import InputError
from dscan.options.declare import FILE, FLAG, Options, flag_of, names, option, whole

COLUMNS = names("COLUMN,...", "names or numbers of columns, such as age,sex")
READING_COVARIATES = ("covar_name", "covar_in_order", "categorical", "missing_codes")


class CovariateOptions(Options):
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
        names("X,...|none", "numbers between commas, such as -1,-3, or none"),
        "The numbers that mean missing in a covariate or a quantitative trait, beside -9; or none.",
    )
    categorical: str | None = option(
        None, COLUMNS, "The columns of --covar whose numbers stand for categories."
    )
    pcs: int | None = option(
        None, whole(1), "Allow for this many principal components, as `dscan pca` finds them."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in READING_COVARIATES[:-1]:
            if getattr(self, name) and not self.covar:
                raise InputError(f"{flag_of(name)} says how to read a file. Give --covar too.")

    @property
    def adjusts(self) -> bool:
        return bool(self.covar or self.pcs)
