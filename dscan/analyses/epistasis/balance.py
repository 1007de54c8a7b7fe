"""The guard for unbalanced studies.

Adding 1 to the cases and 1 to the controls of a cell claims that they are equally common. Where
they are not, and a cell is nearly empty, the pseudocounts alone look like an association.
"""

from collections.abc import Callable

import numpy as np

from dscan.arrays import Floats
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.stats.association import CHI8_DF, pseudocount_bias
from dscan.stats.tails import critical_value

# The part of the threshold that pseudocounts may supply on their own.
TOLERATED = 0.25
# A threshold looser than this is a wish to see null pairs, and is held to this one's standard.
_LOOSEST_P = 0.05
_ROUND_MAFS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4)


def find_imbalance(
    n_case: int, n_control: int, frequencies: Floats, max_p_with: Callable[[float], float | None]
) -> InputError | None:
    """Return the refusal of a scan whose statistics would be much the paper's pseudocounts' doing.

    `max_p_with(maf)` is the scan's threshold under that filter, or None if no pair would be left.
    """

    def bias_and_threshold(maf: float, max_p: float) -> tuple[float, float]:
        """Return the pseudocounts' statistic for the rarest pair above `maf`, and a hit's."""
        rarest = np.partition(frequencies[frequencies >= maf], 1)[:2]
        bias = pseudocount_bias(n_case, n_control, *rarest.tolist()).item()
        return bias, critical_value(min(max_p, _LOOSEST_P), CHI8_DF)

    def suffices(maf: float) -> bool:
        """Tell whether this --maf would keep the bias tolerable."""
        max_p = max_p_with(maf)
        if max_p is None:
            return False
        bias, threshold = bias_and_threshold(maf, max_p)
        return bias <= TOLERATED * threshold

    max_p = max_p_with(0) or 1.0
    bias, threshold = bias_and_threshold(0, max_p)
    # If every pair is reported, none can be let in falsely.
    if bias <= TOLERATED * threshold or max_p == 1:
        return None
    maf = next((maf for maf in _ROUND_MAFS if suffices(maf)), None)
    remedy = f"Use --maf {maf:g}, or" if maf else "No --maf is high enough to prevent it. Use"
    return InputError(
        f"With {counted(n_case, 'case')} and {counted(n_control, 'control')}, chi8's equal "
        f"pseudocounts alone give the rarest variants a statistic of {bias:.1f} against a "
        f"threshold of {threshold:.1f}. {remedy} --pseudocount proportional, which removes most "
        "of the effect, or a test without pseudocounts such as --test boost."
    )
