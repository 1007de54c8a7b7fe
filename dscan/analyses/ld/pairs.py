"""Which pairs an analysis of LD measures, and in which packings."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from dscan.analyses.ld.method import choose_method
from dscan.analyses.ld.phase import ploidies
from dscan.arrays import Columns, Flags, pack
from dscan.engine import FixedPackings, PairSpec
from dscan.engine.imputation import Imputer, sample_keys
from dscan.genotypes.importing import stored_phenotype
from dscan.jobs import PairAnalysis
from dscan.kernels import GenotypePacking, HaplotypePacking, Packing
from dscan.messages.errors import InputError
from dscan.options import LdOptions, flag_of
from dscan.study import NoPairs, Rules, Selection, Status, Study, bases, make_rules


class LdPairs(NamedTuple):
    """The pairs that the options of an LD scan choose."""

    spec: PairSpec
    """Its packing 1, if it has one, is of genotypes, for the pairs that cross contigs."""
    method: str
    selection: Selection


def ld_pairs(analysis: PairAnalysis[Any], study: Study, options: LdOptions) -> LdPairs:
    """Count and filter the variants, choose the method, and describe both in the summary.

    The analysis's summary must be an `LdSummary`.
    """
    window_bases = None if options.window_kb is None else math.floor(bases(options.window_kb))
    window_ranks = options.window_variants
    rules = make_rules(study, options, window_bases=window_bases, window_ranks=window_ranks)
    selection = analysis.select(study, controls_if_any(study), math.inf if window_ranks else 0)
    selection.apply_filters(options, selection.minor_count == 0)
    selection.leave_out_unplaced(rules)
    if not selection.paired.any():
        raise selection.no_pairs(rules)
    method = choose_method(options.method, rules, selection)
    imputer = _make_imputer(study, options.seed) if options.missing == "impute" else None
    genotypes = GenotypePacking((pack(study.samples),))
    packing: Packing = genotypes
    if method.name == "haplotype":
        ploidy = imputer or selection.call_counts
        packing = HaplotypePacking(ploidy.diploid, ploidy.haploid)
    if method.name == "genotype":
        selection.mark(Status.NOT_VARYING, selection.has_single_genotype)
    _check_pairs_are_left(selection, rules, options)
    columns: Columns = {"minor_count": selection.minor_count} if analysis.result_class else {}
    if imputer:
        columns["frequency"] = selection.columns["frequency"]
    spec = replace(analysis.pairs(selection, method.rules, packing, columns), imputer=imputer)
    if method.has_across:
        of_rule = tuple(int(rule.contigs == "other") for rule in method.rules)
        spec = replace(spec, packings=FixedPackings((packing, genotypes), of_rule))
    described = method.summary_fields()
    if imputer:
        described["method_description"] += f"; missing calls imputed with seed {options.seed}"
    analysis.summary = analysis.summary.replace(**described)
    analysis.warn(*method.warnings)
    return LdPairs(spec, method.name, selection)


def controls_if_any(study: Study) -> Flags:
    """Return the samples of the Hardy-Weinberg test: the store's controls, or else all."""
    with suppress(InputError):
        stored = stored_phenotype(study.stores.first)
        if stored and (controls := stored.control & study.samples).any():
            return controls
    return study.samples


def _make_imputer(study: Study, seed: int) -> Imputer:
    """Return the imputer of --missing impute, with each sample's ploidy from the whole store."""
    everyone = pack(study.samples)
    diploid, haploid = ploidies(study.stores, everyone)
    never_called = everyone & ~diploid & ~haploid
    if diploid.any():
        diploid = diploid | never_called
    else:
        haploid = haploid | never_called
    return Imputer(seed, sample_keys(study.stores.first.samples.names), diploid, haploid)


def _check_pairs_are_left(selection: Selection, rules: Rules, options: LdOptions) -> None:
    """Raise `NoPairs` if there are none, and say whether the filters or the window are why."""
    if selection.pairs(rules):
        return
    without_window = make_rules(selection.study, options)
    if not selection.pairs(without_window):
        raise selection.no_pairs(without_window)
    windows = ("window_kb", "window_variants")
    flags = [flag_of(name) for name in windows if getattr(options, name) is not None]
    raise NoPairs(
        "No pair is left to test: none lies on one chromosome within the window. "
        f"Widen {' or '.join(flags)}."
    )
