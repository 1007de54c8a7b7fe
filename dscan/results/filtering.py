"""Choosing hits by region, variant or threshold, a batch at a time."""

from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

import pyarrow as pa

from dscan.messages.display import listing
from dscan.messages.errors import InputError
from dscan.options import FilterOptions, Region, as_list, flag_of


class Filter(NamedTuple):
    """The conditions that a hit must meet to be read."""

    options: FilterOptions
    limited: Mapping[str, str]
    """The column to which each threshold, `max_p` or `min_r2`, applies."""

    def check(self, path: str) -> "Filter":
        """Return this filter, or refuse a threshold on a column that the result at `path` lacks."""
        for name, figure in (("max_p", "p"), ("min_r2", "r2")):
            if getattr(self.options, name) is not None and name not in self.limited:
                raise InputError(f"The rows of {path} have no {figure}. Leave out {flag_of(name)}.")
        return self

    @property
    def words(self) -> list[str]:
        """Describe each condition in a phrase that can follow "the pairs with"."""
        options = self.options
        phrases = []
        if options.region:
            phrases.append(f"a variant in {listing(as_list(options.region), 3)}")
        if options.region_b:
            phrases.append(f"the other in {listing(as_list(options.region_b), 3)}")
        if options.variant:
            phrases.append(listing(options.variant.split(","), 3))
        if options.max_p is not None:
            phrases.append(f"p \N{LESS-THAN OR EQUAL TO} {options.max_p}")
        if options.min_r2:
            phrases.append(f"r² ≥ {options.min_r2}")
        return phrases

    @property
    def columns(self) -> list[str]:
        """Name the columns that `apply` needs."""
        labels = []
        if self.options.region or self.options.variant:
            labels += ["chrom", "pos"]
        if self.options.variant:
            labels.append("id")
        return [*(f"{label}_{side}" for label in labels for side in "ab"), *self.limited.values()]

    def apply(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Return the rows of `batch` that meet every condition."""
        import pyarrow.compute as pc

        options = self.options
        if options.max_p is not None:
            batch = batch.filter(pc.less_equal(batch[self.limited["max_p"]], options.max_p))
        if options.min_r2 is not None:
            batch = batch.filter(pc.greater_equal(batch[self.limited["min_r2"]], options.min_r2))
        if options.region:
            a_matches = _lies_in_regions(batch, "a", options.region)
            b_matches = _lies_in_regions(batch, "b", options.region)
            if options.region_b:
                a_matches = pc.and_(a_matches, _lies_in_regions(batch, "b", options.region_b))
                b_matches = pc.and_(b_matches, _lies_in_regions(batch, "a", options.region_b))
            batch = batch.filter(pc.or_(a_matches, b_matches))
        if options.variant:
            names = [name.strip() for name in options.variant.split(",")]
            batch = batch.filter(pc.or_(_is_named(batch, "a", names), _is_named(batch, "b", names)))
        return batch


def _lies_in_regions(batch: pa.RecordBatch, side: str, regions: str | list[str]) -> pa.Array:
    """Mark the hits whose variant on `side` lies in any of `regions`, with or without "chr"."""
    import pyarrow.compute as pc

    contigs = batch[f"chrom_{side}"].cast(pa.string())
    positions = batch[f"pos_{side}"]
    masks = []
    for region in map(Region.parse, as_list(regions)):
        contig = region.contig.removeprefix("chr")
        start, end = region.bounds or (0, 2**62)
        within = pc.and_(pc.greater_equal(positions, start), pc.less_equal(positions, end))
        masks.append(pc.and_(within, pc.is_in(contigs, pa.array([contig, f"chr{contig}"]))))
    return reduce(pc.or_, masks)


def _is_named(batch: pa.RecordBatch, side: str, names: list[str]) -> pa.Array:
    """Mark the hits whose variant on `side` is among `names`, by its ID or as CHR:POS."""
    import pyarrow.compute as pc

    contigs = pc.replace_substring_regex(batch[f"chrom_{side}"].cast(pa.string()), "^chr", "")
    sites = pc.binary_join_element_wise(contigs, batch[f"pos_{side}"].cast(pa.string()), ":")
    return pc.or_(
        pc.is_in(batch[f"id_{side}"], pa.array(names)),
        pc.is_in(sites, pa.array([name.removeprefix("chr") for name in names])),
    )
