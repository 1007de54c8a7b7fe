"""The phrases of titles and captions that several pictures share."""

from typing import Any

from dscan.figures.words import format_distance
from dscan.messages.display import printable
from dscan.options import EpistasisOptions, LdOptions
from dscan.results.records import ResultInfo
from dscan.results.rows import Rows

STATISTIC_NAMES = {"r2": "r²", "dprime": "|D\N{PRIME}|"}
AGGREGATE_NAMES = {"max": "highest", "mean": "mean"}


def unfinished_note(info: ResultInfo[Any]) -> str:
    """Return a second line for the title that says how far an unfinished scan is, or nothing."""
    if info.complete:
        return ""
    # Rounded down, so that it never says 100.
    percent = 1000 * info.pairs_done // info.pairs_tested / 10
    return f"\nUNFINISHED: {percent:g}% of the pairs are done, so hits may be lacking"


def with_region_pair(title: str, rows: Rows) -> str:
    """Add the number of the region pair to a title, if the rows are of only one."""
    return title if rows.region_pair is None else f"{title}, region pair {rows.region_pair}"


def describe_filters(rows: Rows) -> list[str]:
    """Return a sentence on which pairs the rows' filters keep, if they leave any out."""
    conditions = [printable(words) for row_filter in rows.filters for words in row_filter.words]
    if not conditions:
        return []
    return [f"This is only of the pairs with {', and '.join(conditions)}."]


def describe_untested(scan: LdOptions | EpistasisOptions) -> list[str]:
    """Return a sentence on the pairs that a scan passed over for their distance, if it did."""
    kinds = []
    if isinstance(scan, LdOptions):
        if scan.window_kb is not None:
            kinds.append(f"more than {format_distance(1000 * scan.window_kb)} apart")
        if scan.window_variants is not None:
            kinds.append(f"more than {scan.window_variants:,} variants apart")
        if kinds:
            kinds.append("on different chromosomes")
    if scan.min_distance_kb:
        kinds.append(f"less than {format_distance(1000 * scan.min_distance_kb)} apart")
    if isinstance(scan, EpistasisOptions) and scan.ld_width:
        width = f"{scan.ld_width:,} variants"
        if scan.ld_width_kb is not None:
            width += f" and {format_distance(1000 * scan.ld_width_kb)}"
        kinds.append(f"at most {width} apart")
    return [f"Not tested: pairs {', or '.join(kinds)}."] if kinds else []
