"""Which variants are a matrix's rows and its columns, and the rules that pair them."""

import numpy as np

from dscan.arrays import Columns
from dscan.messages.errors import InputError
from dscan.results.summary import REMOVED
from dscan.study import PairRule, Rules, Selection, Status
from dscan.study.study import Study, merge_ranges


def variants_of_side(selection: Selection, side: int, noun: str) -> Columns:
    """Return the table of the rows (side 0) or of the columns (1). A message calls one a `noun`."""
    stores = selection.study.stores
    inside = selection.study.holds(selection.rows, (side,))
    chosen = selection.paired & inside
    if not chosen.any():
        reasons = zip(Status, np.bincount(selection.status()[inside]).tolist(), strict=False)
        causes = [f"{count:,} {REMOVED[reason.name.lower()]}" for reason, count in reasons if count]
        raise InputError(
            f"No {noun} is left for the matrix. Left out: {', '.join(causes)}. Give more variants "
            "or samples, or relax the options."
        )
    rows = selection.rows[chosen]
    ref, alt = stores.rows("variant_allele", rows).T
    return {
        "index": stores.index(rows),
        "chrom": np.array(stores.contigs, "T")[stores.contig[rows]],
        "pos": stores.position[rows],
        "id": stores.rows("variant_id", rows),
        "ref": ref,
        "alt": alt,
        "counted_allele": alt,
        **{name: selection.columns[name][chosen] for name in ("frequency", "missing_rate")},
    }


def spans_of_sides(study: Study) -> list[range]:
    """Return each side's rows from its first to its last, and refuse sides that interleave."""
    spans = [range(regions[0].start, regions[-1].stop) for regions in study.regions]
    for span, regions, others in zip(spans, study.regions, study.regions[::-1], strict=True):
        within = [
            range(max(other.start, span.start), min(other.stop, span.stop)) for other in others
        ]
        if merge_ranges(regions + within) != regions:
            raise InputError(
                "A region of one side lies between two of the other's, which a matrix cannot hold. "
                "Give them all to --region, and take the rows and columns from that matrix."
            )
    return spans


def rectangle_rules(a: range, b: range) -> Rules:
    """Cut the matrix of rows `a` and columns `b` into rules whose tiles are whole rectangles.

    Variants that are both rows and columns give a triangle, whose mirror image is the rest.
    """
    both = range(max(a.start, b.start), min(a.stop, b.stop))
    if not both:
        return (PairRule(a=a, b=b),)
    sides = [(range(a.start, both.start), b), (range(both.stop, a.stop), b)]
    sides += [(both, range(b.start, both.start)), (both, range(both.stop, b.stop))]
    rectangles = (PairRule(a=rows, b=columns) for rows, columns in sides if rows and columns)
    return PairRule(a=both, b=both, with_itself=True), *rectangles
