"""How the hits of an epistasis scan are tested again, and grouped."""

from dataclasses import dataclass
from typing import Any

from dscan.errors import InputError
from dscan.options.declare import FILE, STORE, Kind, Options, flag_of, number, option


def _columns(value: Any) -> str | None:
    # The text is split only beside the file, since a heading may itself hold a comma.
    names = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(name, str | int) and not isinstance(name, bool) for name in names):
        return None
    return ",".join(map(str, names)).strip(", ") or None


_COLUMNS = Kind(str, "COLUMN,...", "names or numbers of columns, such as age,sex", _columns)


@dataclass(frozen=True, kw_only=True)
class RefineOptions(Options):
    covar: str | None = option(
        None, FILE, "A table of sample names and covariates, which may be numbers or categories."
    )
    covar_name: str | None = option(
        None,
        _COLUMNS,
        "The columns of --covar to use, by name, by number from 1, or as a range such as PC1-PC5. "
        "By default, all.",
    )
    categorical: str | None = option(
        None, _COLUMNS, "The columns of --covar whose numbers stand for categories."
    )
    locus_r2: float = option(
        0.2, number(0, 1), "The least r2 of each end of a hit with that of its lead pair."
    )
    locus_kb: float = option(
        250.0, number(0), "The most kilobases between each end of a hit and that of its lead pair."
    )
    input: str | None = option(None, STORE, "The scan's store or genotype file, if it has moved.")
    input_b: str | None = option(None, STORE, "The scan's --input-b, if it has moved.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("covar_name", "categorical"):
            if getattr(self, name) and not self.covar:
                raise InputError(f"{flag_of(name)} names columns of a file. Give --covar too.")
