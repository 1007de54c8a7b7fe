"""Numbers that stand for a missing value in a quantity or a covariate."""

import re

import numpy as np

from dscan.arrays import Floats
from dscan.messages.display import counted, quoted
from dscan.messages.errors import InputError
from dscan.tables.reading import as_number

PLINKS = -9
# UK Biobank has -1, -3, -7, -10 and a few more, of which a field uses up to four.
_MOST_CODES = 4
_NINES = re.compile(r"-?9{2,}(\.9+)?|-9\.9+")


def parse(text: str | None) -> set[float] | None:
    """Those of `--missing-codes`, if it is given."""
    if text is None:
        return None
    codes = [as_number(word.strip()) for word in text.split(",") if word.strip() != "none"]
    if None in codes:
        raise InputError(
            f"--missing-codes must be numbers such as -1,-3, or none; not {quoted(text)}."
        )
    return {code for code in codes if code is not None}


def surveys_codes(distinct: Floats) -> list[float]:
    """A few negative whole numbers among others, which surveys write for no answer."""
    codes = distinct[distinct < 0]
    is_doubtful = (
        0 < len(codes) <= _MOST_CODES
        and distinct[-1] >= 0
        and np.isfinite(codes).all()
        and not (codes % 1).any()
        and distinct.tolist() != [-1, 1]
    )
    return codes[::-1].tolist() if is_doubtful else []


def doubtful(distinct: Floats) -> list[float]:
    """Those, or else such as -999 that lie further from the other values than their range."""
    ends = {*distinct[:_MOST_CODES].tolist(), *distinct[-_MOST_CODES:].tolist()}
    nines = sorted(value for value in ends if _NINES.fullmatch(f"{value:.15g}"))
    if len(others := np.setdiff1d(distinct, nines)) < 2:
        return surveys_codes(distinct)
    low, high = others[0], others[-1]
    far = [value for value in nines if not 2 * low - high <= value <= 2 * high - low]
    return [*surveys_codes(np.setdiff1d(distinct, far)), *far]


def question(place: str, codes: list[float]) -> InputError:
    listed = ",".join(f"{code:.15g}" for code in codes)
    return InputError(
        f"{place}, which may be a number or a code for no answer, as in UK Biobank. If such "
        f"values are missing, give --missing-codes={listed}; if they are numbers, "
        "--missing-codes none."
    )


def warnings(place: str, coded: int, distinct: Floats) -> list[str]:
    """`coded` samples have PLINK's code, and the others the `distinct` values."""
    if not (coded and len(distinct) and distinct[0] < PLINKS / 2):
        return []
    return [
        f"{place} is -9 for {counted(coded, 'sample')}, which is read as missing, as in PLINK. "
        "If it is a value, add a constant to the column."
    ]
