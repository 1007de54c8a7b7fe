"""Each variant's own test of association, and the genomic inflation that those tests show."""

from typing import NamedTuple

from dscan.arrays import Columns, Floats
from dscan.machine.threads import by_slices
from dscan.stats.association import genomic_inflation, single_variant_p, trend_statistic
from dscan.study import Selection

# The trend test of a rarer variant takes a few fixed values, whatever the labels.
_FEWEST_ALLELES = 10


class SingleTests(NamedTuple):
    columns: Columns
    """What hits need of each counted variant: `p_single`, and any `single_statistic`."""
    inflation: float | None
    """Lambda, from the paired variants' trend tests."""


def tests_from_regression(selection: Selection) -> SingleTests:
    """Gather the single tests that the workers have fitted while they counted the variants."""
    counts = selection.call_counts.counts
    trend = counts["trend"][selection.paired & (selection.minor_count >= _FEWEST_ALLELES)]
    columns = {name: counts[name] for name in ("p_single", "single_statistic")}
    return SingleTests(columns, genomic_inflation(trend[trend >= 0]))


def tests_from_counts(selection: Selection, sizes: dict[str, int]) -> SingleTests:
    """Test each variant from its counts in the cases and the controls, which have `sizes`."""
    counted = selection.call_counts

    def test_slice(part: slice) -> list[Floats]:
        """Return the genotypic p and the trend statistic of some variants."""
        counts = {name: column[part] for name, column in counted.counts.items()}
        of_part = counted._replace(counts=counts)
        cases, controls = (of_part.genotypes(group, size) for group, size in sizes.items())
        return [single_variant_p(cases, controls), trend_statistic(cases, controls)]

    p, trend = by_slices(test_slice, len(counted.rows))
    return SingleTests({"p_single": p}, genomic_inflation(trend[selection.paired & (trend >= 0)]))
