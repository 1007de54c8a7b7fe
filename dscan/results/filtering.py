"""Choosing hits by place, variant or threshold, a batch at a time."""

from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

import pyarrow as pa

from dscan.messages.display import listing
from dscan.messages.errors import InputError
from dscan.options import FilterOptions, Region, as_list, flag_of


class Filter(NamedTuple):
    options: FilterOptions
    limited: Mapping[str, str]
    """The column that each threshold's option is for."""

    def check(self, path: str) -> "Filter":
        for name in ("max_p", "min_r2"):
            if getattr(self.options, name) is not None and name not in self.limited:
                raise InputError(
                    f"The rows of {path} have no {name[4:]}. Leave out {flag_of(name)}."
                )
        return self

    @property
    def words(self) -> list[str]:
        """Each follows "the pairs with"."""
        own = self.options
        return [
            words
            for value, words in (
                (own.region, f"a variant in {listing(as_list(own.region), 3)}"),
                (own.region_b, f"the other in {listing(as_list(own.region_b), 3)}"),
                (own.variant, listing((own.variant or "").split(","), 3)),
                (own.max_p, f"p \N{LESS-THAN OR EQUAL TO} {own.max_p}"),
                (own.min_r2 or None, f"r² ≥ {own.min_r2}"),
            )
            if value is not None
        ]

    @property
    def columns(self) -> list[str]:
        names = ["chrom", "pos"] * bool(self.options.region or self.options.variant) + [
            "id"
        ] * bool(self.options.variant)
        return [*(f"{name}_{side}" for name in names for side in "ab"), *self.limited.values()]

    def of(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        import pyarrow.compute as pc

        def lies_in(side: str, texts: object) -> pa.Array:
            contigs, positions = batch[f"chrom_{side}"].cast(pa.string()), batch[f"pos_{side}"]
            flags = []
            for region in map(Region.parse, as_list(texts)):
                bare, (low, high) = region.contig.removeprefix("chr"), region.bounds or (0, 2**62)
                within = pc.and_(pc.greater_equal(positions, low), pc.less_equal(positions, high))
                flags.append(pc.and_(within, pc.is_in(contigs, pa.array([bare, f"chr{bare}"]))))
            return reduce(pc.or_, flags)

        def is_named(side: str, names: list[str]) -> pa.Array:
            contigs = pc.replace_substring_regex(
                batch[f"chrom_{side}"].cast(pa.string()), "^chr", ""
            )
            places = pc.binary_join_element_wise(
                contigs, batch[f"pos_{side}"].cast(pa.string()), ":"
            )
            return pc.or_(
                pc.is_in(batch[f"id_{side}"], pa.array(names)),
                pc.is_in(places, pa.array([name.removeprefix("chr") for name in names])),
            )

        options = self.options
        for name, passes in (("max_p", pc.less_equal), ("min_r2", pc.greater_equal)):
            if (limit := getattr(options, name)) is not None:
                batch = batch.filter(passes(batch[self.limited[name]], limit))
        if options.region:
            ways = [lies_in(side, options.region) for side in "ab"]
            if options.region_b:
                ways = [
                    pc.and_(own, lies_in(side, options.region_b))
                    for own, side in zip(ways, "ba", strict=True)
                ]
            batch = batch.filter(pc.or_(*ways))
        if options.variant:
            names = [name.strip() for name in options.variant.split(",")]
            batch = batch.filter(pc.or_(is_named("a", names), is_named("b", names)))
        return batch
