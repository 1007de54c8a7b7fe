"""From the options to the rules that say which pairs are tested."""

import math
from dataclasses import replace
from itertools import pairwise, product
from typing import Any

import numpy as np

from dscan.messages.errors import InputError
from dscan.options import ScanOptions
from dscan.study.pairs import PairRule, Rules
from dscan.study.sets import BOTH, ONLY_A, ONLY_B
from dscan.study.study import Study


def bases(kilobases: float) -> float:
    # 1.001 kb is 1000.9999999999999 bases in floating point.
    return round(min(kilobases, 1e15) * 1000, 6)


def make_rules(study: Study, options: ScanOptions, **limits: Any) -> Rules:
    """A rule for each region pair, with `limits` for its fields."""
    stores, codes = study.stores, {}
    least = math.ceil(bases(options.min_distance_kb or 0))
    limits["has_unplaced"] = not stores.position.all()
    limits["unmapped"] = tuple(np.flatnonzero(stores.is_unmapped).tolist())
    if options.across_contigs:
        limits["contigs"] = "other"
    rules = []
    for rule in _bare_rules(study):
        rule = replace(rule, min_bases=least, **limits)
        place = int(stores.place_of(rule.b.start))
        if rule.a and stores.place_of(rule.a.start) != place and not rule.is_one_to_one:
            if place not in codes:
                codes[place] = stores.codes_in(place)
            rule = replace(rule, codes_in_b=codes[place])
            _check_across_stores(study, rule)
        skips = least or (rule.ld_width and rule.sections)
        rules += _cut_at_unplaced(study, rule) if skips and not rule.overlaps else [rule]
    return tuple(rules)


def _bare_rules(study: Study) -> list[PairRule]:
    if not study.sets:
        return [PairRule(a=a, b=b) for a, b in study.sides]
    a, b = (study.stores.span(int(study.stores.place_of(own[0].start))) for own in study.regions)
    if study.sets.pairs:
        listed = PairRule(a=a, b=b, is_one_to_one=True)
        return [
            replace(listed, sections=(0, 1), contigs="same"),
            replace(listed, sections=(2, 3), contigs="other"),
        ]
    return [PairRule(a=a, b=b, sections=own) for own in product((BOTH, ONLY_A), (BOTH, ONLY_B))]


def _cut_at_unplaced(study: Study, rule: PairRule) -> list[PairRule]:
    """A mask has one hole, for close partners, so the unplaced ones must lie at its start."""
    contig, position = (
        column[rule.b.start : rule.b.stop]
        for column in (study.stores.contig, study.stores.position)
    )
    firsts = 1 + np.flatnonzero(np.diff(contig))
    cuts = (rule.b.start + firsts[position[firsts] == 0]).tolist() * rule.has_unplaced
    return [replace(rule, b=range(*ends)) for ends in pairwise([rule.b.start, *cuts, rule.b.stop])]


def _check_across_stores(study: Study, rule: PairRule) -> None:
    if rule.window_ranks is not None:
        raise InputError("--window-variants means nothing between two inputs. Use --window-kb.")
    if rule.ld_width and rule.contigs != "other":
        sides = (
            study.sets.members if study.sets else [slice(s.start, s.stop) for s in (rule.a, rule.b)]
        )
        a, b = (np.unique(study.stores.contig[side]) for side in sides)
        if set(b.tolist()) & {rule.codes_in_b[code] for code in a.tolist()}:
            raise InputError(
                "The two inputs share a chromosome, where --ld-width cannot count the variants "
                "between a pair. Give --ld-width 0, and --min-distance-kb to skip close pairs."
            )
