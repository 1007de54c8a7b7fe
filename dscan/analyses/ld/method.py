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
_HAS_PHASE_SET = "variant_has_phase_set"


class LdMethod(NamedTuple):
    """A way of measuring LD, with the reason for choosing it."""

    name: str
    reason: str
    rules: Rules
    warnings: list[str]
    is_split: bool = False
    """Whether the rules for `other` contigs use the method `genotype`."""

    @property
    def has_across(self) -> bool:
        """Tell whether some pairs cross contigs, and so are counted as genotypes."""
        return self.is_split and any(rule.contigs == "other" for rule in self.rules)

    def summary_fields(self) -> dict[str, str]:
        """Return the fields of an `LdSummary` that describe the method."""
        name = self.name
        reason = self.reason
        is_all_across = all(rule.contigs == "other" for rule in self.rules if rule.a)
        if self.is_split and is_all_across:
            name = "genotype"
            reason = f"chosen because {_ACROSS}"
        fields = {
            "method": name,
            "method_reason": reason,
            "method_description": f"{name}, {reason}",
        }
        if self.has_across and not is_all_across:
            fields["method_description"] += f"; genotype if {_ACROSS}"
            fields["method_across_contigs"] = "genotype"
        return fields


def choose_method(asked: str, rules: Rules, selection: Selection) -> LdMethod:
    """Check the method that was `asked` for, or for `auto` choose one by the stores' phase."""
    stores = selection.study.stores
    samples = pack(selection.study.samples)
    split = tuple(part for rule in rules for part in _split_by_contigs(stores, rule))
    if asked != "auto":
        crosses = any(rule.contigs == "other" for rule in split)
        return LdMethod(asked, "as asked", rules, _check_method(asked, selection, crosses))
    if phase.is_haploid(stores, samples):
        return LdMethod("haplotype", "chosen because the calls are haploid", rules, [])
    row = phase.first_unphased(stores, samples)
    if row is not None:
        where = f"{stores.contigs[stores.contig[row]]}:{stores.position[row]}"
        why = f"phase is unknown in some heterozygous calls, first at {where}"
        return LdMethod("genotype", f"chosen because {why}", rules, [])
    if stores.has(_HAS_PHASE_SET):
        why = "phase holds only within phase sets (PS)"
        return LdMethod("genotype", f"chosen because {why}", rules, [])
    why = "every heterozygous call is phased"
    return LdMethod("haplotype", f"chosen because {why}", split, [], is_split=True)


def is_inbred(selection: Selection) -> bool:
    """Tell whether the samples have under half the heterozygotes that their frequencies predict."""
    diploid_calls = selection.genotypes.sum(axis=0) - selection.call_counts.counts["haploid"]
    expected = 2 * selection.maf * (1 - selection.maf) * diploid_calls
    return bool(
        selection.genotypes[1, selection.paired].sum() < expected[selection.paired].sum() / 2
    )


def _split_by_contigs(stores: Stores, rule: PairRule) -> list[PairRule]:
    """Split a rule into its pairs within contigs and those across, if it has both kinds."""
    has_window = rule.window_bases is not None or rule.window_ranks is not None
    if not rule.a or rule.contigs != "any" or has_window:
        return [rule]
    contigs_a, contigs_b = (
        range(stores.contig[rows.start], stores.contig[rows.stop - 1] + 1)
        for rows in (rule.a, rule.b)
    )
    codes_a = {rule.codes_in_b[code] if rule.codes_in_b else code for code in contigs_a}
    if len(codes_a.union(contigs_b)) == 1:
        return [rule]
    within = [] if codes_a.isdisjoint(contigs_b) else [replace(rule, contigs="same")]
    return [*within, replace(rule, contigs="other")]


def _check_method(asked: str, selection: Selection, crosses_contigs: bool) -> list[str]:
    """Refuse a method that the scan's own variants do not allow, and else return any warnings."""
    stores = selection.study.stores
    paired = selection.paired
    counts = selection.call_counts.counts
    if asked == "ml" and counts["haploid"][paired].any():
        return [
            "ml counts each haploid call as two haplotypes, which gives it double weight. "
            "Scan the haploid and the diploid samples apart, with --samples."
        ]
    if asked != "haplotype":
        return []
    unphased = int(np.sum((selection.genotypes[1] - counts["phased"])[paired]))
    if unphased:
        raise InputError(
            "--method haplotype needs phased calls, but phase is unknown in "
            f"{counted(unphased, 'heterozygous call')}. Use --method ml, which estimates D and "
            "D' without phase, or --method genotype."
        )
    warnings = []
    if stores.has(_HAS_PHASE_SET) and stores.rows(_HAS_PHASE_SET, selection.rows[paired]).any():
        warnings.append("The calls have phase sets (PS), and phase means nothing between two.")
    diploid_calls = selection.genotypes.sum(axis=0) - counts["haploid"]
    if crosses_contigs and np.any(diploid_calls[paired]):
        warnings.append("Some pairs cross contigs, and phase means nothing there.")
    return warnings
