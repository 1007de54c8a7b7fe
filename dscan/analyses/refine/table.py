"""The refined table, and what its summary says of it."""

from typing import Any

import numpy as np
import pyarrow as pa

from dscan.analyses.refine.result import RefinedResult
from dscan.arrays import Columns, Offsets
from dscan.arrow import from_numpy, from_text
from dscan.results.parts.sink import BEST_KEPT
from dscan.stats.adjusted import FLAGS

_MOST_LEADS = 20


def figures_of(is_quantitative: bool) -> tuple[str, ...]:
    """Name the columns that follow those of the scan."""
    effect = "effect" if is_quantitative else "odds_ratio"
    error = "se" if is_quantitative else "log_se"
    r2 = "r2" if is_quantitative else "r2_control"
    return (
        *("lrt_statistic", "lrt_df", "lrt_p", "lrt_neglog10_p", "lrt_flag", "lrt_rank", effect),
        *(f"{effect}_{name}" for name in (error, "low", "high", "flag")),
        *("n_used", r2, "locus_pair", "is_lead", "is_significant", f"{effect}_p"),
        *("p_given_ancestry", "p_given_leads"),
    )


def best_first(figures: Columns) -> Offsets:
    """Return the order of the hits by their fits. Those without a p come last; ties stay put."""
    return np.lexsort([-figures["lrt_statistic"], -figures["lrt_neglog10_p"]])


def refined_table(
    hits: pa.Table, order: Offsets, figures: Columns, is_quantitative: bool
) -> pa.Table:
    """Put the scan's hits in `order`, and append `figures`, which are in that order already."""
    table = hits.take(from_numpy(order))
    names = figures_of(is_quantitative)
    for field in map(RefinedResult.table(names).schema.field, names):
        if not len(table):
            column = pa.nulls(0, field.type)
        elif pa.types.is_string(field.type):
            column = from_text(FLAGS).take(from_numpy(figures[field.name]))
        elif pa.types.is_boolean(field.type):
            column = from_numpy(figures[field.name].view(np.uint8)).cast(field.type)
        else:
            column = from_numpy(figures[field.name])
        table = table.append_column(field, column)
    return table


def tallies(figures: Columns, is_quantitative: bool) -> dict[str, Any]:
    """Count the fits' flags, the locus pairs and what is significant, for a `RefinedSummary`."""

    def count_flags(fit: str) -> dict[str, int]:
        flags = figures.get(f"{fit}_flag", np.zeros(0, np.int8))
        return dict(zip(FLAGS, np.bincount(flags, minlength=len(FLAGS)).tolist(), strict=True))

    is_significant = figures.get("is_significant", 0)
    is_lead = figures.get("is_lead", 0)
    fits = "lrt", "effect" if is_quantitative else "odds_ratio"
    return {
        "flags": {fit: count_flags(fit) for fit in fits},
        "locus_pairs": int(np.sum(is_lead)),
        "significant": {
            "hits": int(np.sum(is_significant)),
            "locus_pairs": int(np.sum(is_significant & is_lead)),
        },
    }


def best_leads(table: pa.Table, figures: Columns) -> list[dict[str, Any]]:
    """Return the rows of the best leads for the summary, each with its number of `locus_hits`."""
    if not len(table):
        return []
    offsets = np.flatnonzero(figures["is_lead"])
    significant = np.count_nonzero(figures["is_significant"][offsets])
    count = max(BEST_KEPT, min(_MOST_LEADS, significant))
    leads = table.take(from_numpy(offsets[:count])).to_pylist()
    sizes = np.bincount(figures["locus_pair"])
    return [lead | {"locus_hits": int(sizes[lead["locus_pair"]])} for lead in leads]
