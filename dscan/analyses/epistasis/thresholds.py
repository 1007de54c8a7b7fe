"""The limits that make a pair of an epistasis scan a hit, from the scan's options."""

import math
from dataclasses import replace

import numpy as np

from dscan.analyses.epistasis.association import Association, PairTest
from dscan.messages.display import counted
from dscan.options import EpistasisOptions
from dscan.options.epistasis import JOINT_TESTS
from dscan.results.records import ThresholdSummary
from dscan.stats.tails import upper_tail


def bonferroni_limit(alpha: float, pairs: int) -> float:
    """Return the highest p that is strictly below `alpha / pairs`."""
    return float(np.nextafter(alpha / pairs, 0))


def significant_p(options: EpistasisOptions, test: PairTest, pairs: int) -> float:
    """Return the highest p that counts as significant. With --top, that is by Bonferroni."""
    if options.min_statistic is not None:
        p, _ = upper_tail(np.array([min(options.min_statistic, 1e6)]), test.dfs[0])
        return max(float(p.item()), 5e-324)
    return options.max_p or bonferroni_limit(options.alpha, pairs)


def with_limits(
    measure: Association, options: EpistasisOptions, pairs: int, marginal_p: float
) -> Association:
    """Return `measure` with the limits for a scan of so many pairs."""
    if options.top or options.min_statistic is not None:
        measure = replace(measure, min_statistic=options.min_statistic or 0.0)
    else:
        measure = replace(measure, max_p=significant_p(options, measure.test, pairs))
    must_interact = options.marginal == "interacting"
    if not must_interact and options.test not in JOINT_TESTS:
        return measure
    return replace(
        measure,
        interaction_p=options.max_p or bonferroni_limit(options.alpha, pairs),
        marginal_p=marginal_p if must_interact else 0.0,
    )


def describe_threshold(
    measure: Association, options: EpistasisOptions, pairs: int
) -> ThresholdSummary:
    """Return the rule that makes a pair a hit, for the summary."""
    bonferroni = options.alpha / pairs
    if options.top:
        rule = (
            f"the best {counted(options.top, 'pair')} (Bonferroni's limit is p < {bonferroni:.4g})"
        )
        return ThresholdSummary(p=None, statistic=None, rule=rule)
    if options.min_statistic is not None:
        rule = f"statistic >= {options.min_statistic:g}"
        return ThresholdSummary(p=None, statistic=options.min_statistic, rule=rule)
    if options.permutations and options.uses_alpha:
        return ThresholdSummary(p=None, statistic=None, rule=f"p_fwer <= {options.alpha:g}")
    p = options.max_p or bonferroni
    statistic, words = measure.statistic_at(-math.log10(p))
    rule = (
        f"p <= {p:.4g}" if options.max_p else f"p < {p:.4g} (Bonferroni, alpha {options.alpha:g})"
    )
    return ThresholdSummary(p=p, statistic=statistic, rule=rule + words)
