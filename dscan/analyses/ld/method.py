"""Which method an LD scan uses, and on which pairs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dscan.analyses.ld import phase
from dscan.arrays import pack
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.study import PairRule, Rules, Selection, Stores

_ACROSS = "pairs cross contigs, where phase means nothing"


class Method(NamedTuple):
    name: str
    reason: str
    rules: Rules
    warnings: list[str]
    is_split: bool = False
    """Whether the rules for `other` contigs use the method `genotype`."""

    @property
    def has_across(self) -> bool:
        return self.is_split and any(rule.contigs == "other" for rule in self.rules)

    @property
    def described(self) -> dict[str, str]:
        name, reason, rest, across = self.name, self.reason, "", {}
        if self.is_split and all(rule.contigs == "other" for rule in self.rules if rule.a):
            name, reason = "genotype", f"chosen because {_ACROSS}"
        elif self.has_across:
            rest, across = f"; genotype if {_ACROSS}", {"method_across_contigs": "genotype"}
        return {
            "method": name,
            "method_reason": reason,
            "method_description": f"{name}, {reason}{rest}",
            **across,
        }


def choose_method(asked: str, rules: Rules, selection: Selection) -> Method:
    stores, samples = selection.study.stores, pack(selection.study.samples)
    split = tuple(part for rule in rules for part in _by_contigs(stores, rule))
    if asked != "auto":
        crosses = any(rule.contigs == "other" for rule in split)
        return Method(asked, "as asked", rules, _check(asked, stores, crosses, selection))
    if phase.is_haploid(stores, samples):
        return Method("haplotype", "chosen because the calls are haploid", rules, [])
    if (row := phase.first_unphased(stores, samples)) is not None:
        place = f"{stores.contigs[stores.contig[row]]}:{stores.position[row]}"
        why = f"phase is unknown in some heterozygous calls, first at {place}"
        return Method("genotype", f"chosen because {why}", rules, [])
    if stores.has("variant_has_phase_set"):
        why = "phase holds only within phase sets (PS)"
        return Method("genotype", f"chosen because {why}", rules, [])
    return Method("haplotype", "chosen because every heterozygous call is phased", split, [], True)


def _by_contigs(stores: Stores, rule: PairRule) -> list[PairRule]:
    """Its pairs within contigs, and those across. A region pair of a list has only one kind."""
    if (
        not rule.a
        or rule.contigs != "any"
        or rule.window_bases is not None
        or rule.window_ranks is not None
    ):
        return [rule]
    a, b = (range(stores.contig[s.start], stores.contig[s.stop - 1] + 1) for s in (rule.a, rule.b))
    codes = {rule.codes_in_b[code] if rule.codes_in_b else code for code in a}
    if len(codes.union(b)) == 1:
        return [rule]
    within = [] if codes.isdisjoint(b) else [replace(rule, contigs="same")]
    return [*within, replace(rule, contigs="other")]


def _check(asked: str, stores: Stores, crosses: bool, selection: Selection) -> list[str]:
    """Refuse a method that the scan's own variants do not allow, and else give any warnings."""
    listed, counts = selection.listed, selection.counted.counts
    if asked == "ml" and counts["haploid"][listed].any():
        return [
            "ml counts each haploid call as two haplotypes, which gives it double weight. "
            "Scan the haploid and the diploid samples apart, with --samples."
        ]
    if asked != "haplotype":
        return []
    if unphased := int(np.sum((selection.genotypes[1] - counts["phased"])[listed])):
        raise InputError(
            "--method haplotype needs phased calls, but phase is unknown in "
            f"{counted(unphased, 'heterozygous call')}. Use --method ml, which estimates D and "
            "D' without phase, or --method genotype."
        )
    warnings = []
    if (
        stores.has(name := "variant_has_phase_set")
        and stores.rows(name, selection.rows[listed]).any()
    ):
        warnings.append("The calls have phase sets (PS), and phase means nothing between two.")
    if crosses and np.any((selection.genotypes.sum(axis=0) - counts["haploid"])[listed]):
        warnings.append("Some pairs cross contigs, and phase means nothing there.")
    return warnings
