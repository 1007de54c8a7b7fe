"""Numbers that stand for a missing value in a quantity or a covariate."""

import re

import numpy as np

from dscan.arrays import Floats
from dscan.messages.display import counted, quoted
from dscan.messages.errors import InputError
from dscan.tables.reading import as_number

PLINK_CODE = -9
# UK Biobank has -1, -3, -7, -10 and a few more, of which a field uses up to four.
_MOST_CODES = 4
_NINES = re.compile(r"-?9{2,}(\.9+)?|-9\.9+")


def parse(text: str | None) -> set[float] | None:
    """Read the numbers of `--missing-codes`; None if that option is not given."""
    if text is None:
        return None
    codes = [as_number(word.strip()) for word in text.split(",") if word.strip() != "none"]
    if None in codes:
        raise InputError(
            f"--missing-codes must be numbers such as -1,-3, or none; not {quoted(text)}."
        )
    return {code for code in codes if code is not None}


def survey_codes(distinct: Floats) -> list[float]:
    """Return the negative ones of sorted values, if they look like a survey's missing codes.

    They do if they are a few whole numbers, beside values that are not negative.
    """
    codes = distinct[distinct < 0]
    look_like_codes = (
        0 < len(codes) <= _MOST_CODES
        and distinct[-1] >= 0
        and np.isfinite(codes).all()
        and not (codes % 1).any()
        and distinct.tolist() != [-1, 1]
    )
    return codes[::-1].tolist() if look_like_codes else []


def suspected_codes(distinct: Floats) -> list[float]:
    """Return those of sorted, distinct values that may be codes for a missing value.

    They are the `survey_codes`, and numbers such as -999 that lie further from the other values
    than those values' range.
    """
    ends = {*distinct[:_MOST_CODES].tolist(), *distinct[-_MOST_CODES:].tolist()}
    nines = sorted(value for value in ends if _NINES.fullmatch(f"{value:.15g}"))
    others = distinct[~np.isin(distinct, nines)]
    if len(others) < 2:
        return survey_codes(distinct)
    low, high = others[[0, -1]]
    far = [value for value in nines if not 2 * low - high <= value <= 2 * high - low]
    return [*survey_codes(distinct[~np.isin(distinct, far)]), *far]


def ambiguous_code_error(subject: str, codes: list[float]) -> InputError:
    """Return the error that asks whether `codes` mean missing. `subject` quotes the first."""
    listed = ",".join(f"{code:.15g}" for code in codes)
    return InputError(
        f"{subject}, which may be a number or a code for no answer, as in UK Biobank. If such "
        f"values are missing, give --missing-codes={listed}; if they are numbers, "
        "--missing-codes none."
    )


def plink_code_warnings(subject: str, coded: int, distinct: Floats) -> list[str]:
    """Warn that -9 was read as missing for `coded` samples, if it could well be a value.

    It could if the lowest of the other samples' `distinct` values is below -4.5.
    """
    if not (coded and len(distinct) and distinct[0] < PLINK_CODE / 2):
        return []
    return [
        f"{subject} is -9 for {counted(coded, 'sample')}, which is read as missing, as in PLINK. "
        "If it is a value, add a constant to the column."
    ]
