"""Turning the options into the rules that say which pairs are tested."""

import math
from dataclasses import replace
from functools import cache
from itertools import pairwise, product
from typing import Any

import numpy as np

from dscan.messages.errors import InputError
from dscan.options import ScanOptions
from dscan.study.pairs import PairRule, Rules
from dscan.study.sets import BOTH, ONLY_A, ONLY_B
from dscan.study.study import Study


def bases(kilobases: float) -> float:
    """Convert kilobases to bases, so that 1.001 gives 1001 and not 1000.9999999999999."""
    return round(min(kilobases, 1e15) * 1000, 6)


def make_rules(study: Study, options: ScanOptions, **limits: Any) -> Rules:
    """Return the `PairRule`s for the study's region pairs, with `limits` as their fields."""
    stores = study.stores
    codes_in_store = cache(stores.codes_in)
    min_bases = math.ceil(bases(options.min_distance_kb or 0))
    limits["has_unplaced"] = not stores.position.all()
    limits["unmapped"] = tuple(np.flatnonzero(stores.is_unmapped).tolist())
    if options.across_contigs:
        limits["contigs"] = "other"
    rules = []
    for rule in _rules_without_limits(study):
        rule = replace(rule, min_bases=min_bases, **limits)
        store_of_b = int(stores.store_number_of(rule.b.start))
        if rule.a and stores.store_number_of(rule.a.start) != store_of_b and not rule.is_one_to_one:
            rule = replace(rule, codes_in_b=codes_in_store(store_of_b))
            _check_across_stores(study, rule)
        skips_close_pairs = min_bases or (rule.ld_width and rule.sections)
        if skips_close_pairs and not rule.overlaps and rule.has_unplaced:
            rules += _cut_at_unplaced(study, rule)
        else:
            rules.append(rule)
    return tuple(rules)


def _rules_without_limits(study: Study) -> list[PairRule]:
    """Return rules that pair the study's regions, sets or listed pairs at any distance."""
    stores = study.stores
    if not study.sets:
        return [PairRule(a=a, b=b) for a, b in study.sides]
    a, b = (stores.span(int(stores.store_number_of(regions[0].start))) for regions in study.regions)
    if study.sets.pairs:
        listed = PairRule(a=a, b=b, is_one_to_one=True)
        return [
            replace(listed, sections=(0, 1), contigs="same"),
            replace(listed, sections=(2, 3), contigs="other"),
        ]
    return [PairRule(a=a, b=b, sections=pair) for pair in product((BOTH, ONLY_A), (BOTH, ONLY_B))]


def _cut_at_unplaced(study: Study, rule: PairRule) -> list[PairRule]:
    """Split a rule's side b before each contig that begins with variants at position 0.

    A mask has only one gap, which the close partners need, so the unplaced variants can be skipped
    only at the start of side b.
    """
    contig = study.stores.contig[rule.b.start : rule.b.stop]
    position = study.stores.position[rule.b.start : rule.b.stop]
    contig_starts = 1 + np.flatnonzero(np.diff(contig))
    cuts = (rule.b.start + contig_starts[position[contig_starts] == 0]).tolist()
    return [replace(rule, b=range(*ends)) for ends in pairwise([rule.b.start, *cuts, rule.b.stop])]


def _check_across_stores(study: Study, rule: PairRule) -> None:
    """Refuse distances that are counted in variants, for a rule that pairs two stores."""
    if rule.window_ranks is not None:
        raise InputError("--window-variants means nothing between two inputs. Use --window-kb.")
    if rule.ld_width and rule.contigs != "other":
        sides = (
            study.sets.members if study.sets else [slice(s.start, s.stop) for s in (rule.a, rule.b)]
        )
        contigs_a, contigs_b = (np.unique(study.stores.contig[side]).tolist() for side in sides)
        if set(contigs_b) & {rule.codes_in_b[code] for code in contigs_a}:
            raise InputError(
                "The two inputs share a chromosome, where --ld-width cannot count the variants "
                "between a pair. Give --ld-width 0, and --min-distance-kb to skip close pairs."
            )
