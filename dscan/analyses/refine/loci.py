"""Grouping hits into locus pairs, greedily, as PLINK's --clump groups single variants."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from dscan.arrays import Array, Flags, Ints, pack
from dscan.engine import Edges, Pairs, PairSpec, specify_pairs
from dscan.kernels import GenotypePacking, Screen
from dscan.options.limits import MAX_POSITION
from dscan.stats.linkage import from_genotypes
from dscan.study import Loci, PairRule, Stores, bases


@dataclass(eq=False)
class LocusLinks(Edges):
    """Lists the pairs of variants whose genotype r2 puts them in one locus."""

    min_r2: float

    def screen(self, packing: int) -> Screen:
        return Screen("r2_genotype", self.min_r2)

    def are_linked(self, pairs: Pairs) -> Flags:
        return from_genotypes(pairs.counts[:, 0])["r2"] >= self.min_r2


def near_pairs(stores: Stores, rows: Ints, samples: Flags, kilobases: float | None) -> PairSpec:
    """Specify the pairs of ascending `rows` that lie on one chromosome, within any `kilobases`."""
    reach = MAX_POSITION
    if kilobases is not None:
        reach = min(int(bases(kilobases)), MAX_POSITION)
        rows = rows[~stores.is_unplaced(rows)]
    rules = tuple(
        PairRule(
            a=stores.span(a),
            b=stores.span(b),
            window_bases=reach,
            codes_in_b=stores.codes_in(b) if a < b else (),
        )
        for a, b in combinations_with_replacement(range(len(stores.readers)), 2)
    )
    loci = Loci.of(stores, rows, np.arange(len(rows)), rows)
    return specify_pairs(stores, loci, rules, GenotypePacking((pack(samples),)))


def locus_pairs(ends: Ints, links: Array) -> tuple[Ints, Flags]:
    """Return each hit's locus pair, numbered from 1, and whether the hit is its lead.

    `ends` is [hit, 2] with the best hit first, and `links` is [2, link]. Both number the variants
    in the order of the store. The best hit that has no locus pair yet leads a new one, and takes in
    all such hits whose two ends are its own or are linked to them, either way round.
    """
    variants = int(ends.max()) + 1
    with_itself = np.arange(variants) * (variants + 1)
    neighbours = np.sort(np.concatenate([_pair_keys(links, variants), with_itself]))
    starts = np.searchsorted(neighbours, np.arange(variants + 1) * variants).tolist()
    neighbours %= variants
    # Sorted by both ends, the hits of one variant with a stretch of others lie together. So a lead
    # looks only at hits close to both its ends, however many others share one of them.
    keys = _pair_keys(ends.T, variants)
    order = np.argsort(keys)
    keys = keys[order]
    hit_at = order % len(ends)

    lead_of = np.full(len(ends), -1)
    is_neighbour = np.zeros(variants, np.bool_)
    for lead, (a, b) in enumerate(zip(*ends.T.tolist(), strict=True)):
        if lead_of[lead] >= 0:
            continue
        few, many = sorted((neighbours[starts[end] : starts[end + 1]] for end in (a, b)), key=len)
        first = keys.searchsorted(few * variants + many[0])
        lengths = keys.searchsorted(few * variants + many[-1], side="right") - first
        lead_of[lead] = lead
        total = lengths.sum()
        if total > 1:
            offsets = np.arange(total) + np.repeat(first - lengths.cumsum() + lengths, lengths)
            is_neighbour[many] = True
            hits = hit_at[offsets[is_neighbour[keys[offsets] % variants]]]
            is_neighbour[many] = False
            lead_of[hits[lead_of[hits] < 0]] = lead
    is_lead = lead_of == np.arange(len(ends))
    return np.cumsum(is_lead)[lead_of], is_lead


def _pair_keys(pairs: Array, variants: int) -> Ints:
    """Return a sortable number for each of [2, pair], and then for each the other way round."""
    first, second = pairs.astype(np.int64)
    return np.concatenate([first * variants + second, second * variants + first])
