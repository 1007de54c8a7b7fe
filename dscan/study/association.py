"""Each variant's p from summary statistics, for clumps and pictures."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dscan.arrays import Flags, Floats
from dscan.arrow import whole
from dscan.messages.display import counted, listing
from dscan.options import StatisticsOptions
from dscan.study.matching import match_entries
from dscan.study.variant_index import VariantIndex
from dscan.tables.summary_statistics import SummaryStatistics


class MatchedP(NamedTuple):
    """Summary statistics that have been read for their p, and matched with variants."""

    neglog10_p: Floats
    """For each variant, that of its most significant entry; NaN if it has none."""
    entries: pa.Table
    is_absent: Flags
    """For each entry, whether it fits no variant."""
    columns: dict[str, str]
    """The heading that was taken for each role."""
    warnings: list[str]


def match_p(index: VariantIndex, options: StatisticsOptions) -> MatchedP:
    """Read the p-values of --stats, and give them to the variants of `index`."""
    statistics = SummaryStatistics(options)
    entries = statistics.read_p()
    name = Path(statistics.source).name
    rows, _, unclear, warnings = match_entries(index, entries, name)
    values = whole(entries["neglog10_p"])
    # The extra element takes the entries whose row is -1.
    neglog10_p = np.full(index.n_variants + 1, np.nan)
    np.fmax.at(neglog10_p, rows, values)
    neglog10_p = neglog10_p[:-1]
    is_tested = (rows >= 0) & (values >= 0)
    if is_tested.sum() > np.sum(neglog10_p >= 0):
        repeated = np.flatnonzero(np.bincount(rows[is_tested]) > 1)
        lines = whole(entries["line"])[is_tested & (rows == repeated[0])]
        labels = statistics.labels_that_differ(lines)
        warnings.append(
            f"{name} has several rows for {counted(len(repeated), 'variant')}, as on lines "
            f"{listing([*map(str, lines)], 3)}, and the lowest p counts."
            + (f" They differ in {listing(labels)}: keep the rows of one." if labels else "")
        )
    is_absent = rows < 0
    is_absent[unclear] = False
    return MatchedP(
        neglog10_p, entries, is_absent, statistics.columns_used(), statistics.warnings + warnings
    )
