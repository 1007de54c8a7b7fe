"""The guard for unbalanced studies.

Adding 1 to the cases and 1 to the controls of a cell claims that they are equally common. Where
they are not, and a cell is nearly empty, the pseudocounts alone look like an association.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from dscan.display import counted
from dscan.errors import InputError
from dscan.stats.association import CHI8_DF, pseudocount_bias
from dscan.stats.tails import Floats, critical_value

# The part of the threshold that pseudocounts may supply on their own.
TOLERATED = 0.25
# A threshold looser than this is a wish to see null pairs, and is held to this one's standard.
_LOOSEST_P = 0.05
_ROUND_MAFS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4)


def check_balance(
    n_case: int,
    n_control: int,
    frequencies: Floats,
    max_p_with: Callable[[float], float | None],
    pseudocount: str,
) -> list[str]:
    """Refuse a scan whose hits the pseudocounts would invent; else return any warnings.

    `max_p_with(maf)` is the scan's threshold under that filter, or None if no pair would be left.
    """

    def bias_and_threshold(maf: float, max_p: float) -> tuple[float, float]:
        rarest = np.partition(frequencies[frequencies >= maf], 1)[:2]
        bias = pseudocount_bias(n_case, n_control, *rarest.tolist()).item()
        return bias, critical_value(min(max_p, _LOOSEST_P), CHI8_DF)

    def suffices(maf: float) -> bool:
        max_p = max_p_with(maf)
        if max_p is None:
            return False
        bias, threshold = bias_and_threshold(maf, max_p)
        return bias <= TOLERATED * threshold

    max_p = max_p_with(0) or 1.0
    bias, threshold = bias_and_threshold(0, max_p)
    if bias <= TOLERATED * threshold:
        return []
    study = f"{counted(n_case, 'case')} and {counted(n_control, 'control')}"
    if pseudocount == "proportional":
        return [
            f"With {study}, pairs of rare variants may be false hits even with proportional "
            "pseudocounts. Check their counts, or use --maf."
        ]
    cause = (
        f"With {study}, chi8's equal pseudocounts alone give the rarest variants a statistic of "
        f"{bias:.1f}"
    )
    if max_p == 1:
        # Every pair is reported, so none can be let in falsely.
        return [f"{cause}, so their p-values are too small. Use --pseudocount proportional."]
    maf = next((maf for maf in _ROUND_MAFS if suffices(maf)), None)
    remedy = f"Use --maf {maf:g}, or" if maf else "No --maf is high enough to prevent it. Use"
    raise InputError(
        f"{cause} against a threshold of {threshold:.1f}, and would invent hits. {remedy} "
        "--pseudocount proportional, which removes most of the effect, or a test without "
        "pseudocounts such as --test boost."
    )


def check_call_rates(
    called: NDArray[np.int64], sizes: tuple[int, int], frequencies: Floats, max_p: float
) -> list[str]:
    """Warn of variants that are unbalanced by their missing calls, as after merging two arrays.

    `called` has the cases and the controls that are called at each variant.
    """
    rates = called / np.array(sizes)[:, None]
    uneven = rates.min(axis=0) < 0.8 * rates.max(axis=0)
    cases, controls = called[:, uneven]
    bias = pseudocount_bias(cases, controls, frequencies[uneven], frequencies.min())
    if count := np.count_nonzero(
        bias > TOLERATED * critical_value(min(max_p, _LOOSEST_P), CHI8_DF)
    ):
        return [
            f"At {counted(int(count), 'variant')}, so many more calls are missing in one group "
            "than in the other that the pseudocounts can invent hits. Check each hit's n_case and "
            "n_control, remove such variants, or use --pseudocount proportional."
        ]
    return []
