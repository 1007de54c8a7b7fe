"""Family-wise p-values from the best pair of each permutation (Westfall and Young's min-p).

A pair's *strength* is its -log10(p).
"""

import numpy as np

from dscan.arrays import Floats

# Equal tables with their cells in another order differ by rounding, and must count as ties.
_TIE = 1e-7


def p_fwer(strength: Floats, null: Floats) -> Floats:
    """Return the share of permutations, counting the study as one, with a pair at least as strong.

    `null` has each permutation's best strength, in ascending order.
    """
    weaker = np.searchsorted(null, strength - _TIE * (1 + strength))
    p: Floats = (1 + len(null) - weaker) / (1 + len(null))
    return p


def strength_to_beat(null: Floats, alpha: float) -> float:
    """Return the strength that a pair must exceed to have a `p_fwer` of at most `alpha`.

    There must be enough permutations: 1 / (len(null) + 1) <= alpha.
    """
    allowed = np.count_nonzero(np.arange(1, len(null) + 2) / (len(null) + 1) <= alpha)
    return float(null[-allowed]) if allowed <= len(null) else 0.0
