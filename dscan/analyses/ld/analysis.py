"""Which pairs an LD scan measures, and how."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dscan.analyses.ld.correlation import AdjustedR2, AdjustedSource, Covariates, describe
from dscan.analyses.ld.method import choose_method
from dscan.analyses.ld.phase import ploidies
from dscan.analyses.ld.result import LdResult, rare_hits
from dscan.arrays import Array, Columns, Counts, Flags, Floats, pack
from dscan.engine import PairSource, Pass
from dscan.engine.hits import CODES
from dscan.engine.imputation import Imputer, sample_keys
from dscan.genotypes.importing import stored_phenotype
from dscan.jobs import PairAnalysis
from dscan.kernels import GenotypePacking, HaplotypePacking, Packing, Screen
from dscan.messages.errors import InputError
from dscan.options import LdOptions, flag_of
from dscan.results.coding import distinct_rows
from dscan.stats import linkage
from dscan.study import NoPairs, Rules, Selection, Status, Study, bases, make_rules


class _Method(NamedTuple):
    figures: tuple[str, ...]
    compute: Callable[[Array], Columns]


_CORRELATION = ("n", "freq_a", "freq_b", "r", "r2")
_METHODS = {
    "haplotype": _Method((*_CORRELATION, "d", "dprime"), linkage.from_haplotypes),
    "genotype": _Method(_CORRELATION, linkage.from_genotypes),
    "ml": _Method((*_CORRELATION, "d", "dprime"), linkage.by_maximum_likelihood),
}


@dataclass(frozen=True)
class R2:
    """The measure of a scan whose hits reach `min_r2`."""

    method: str
    min_r2: float
    columns_of: str = ""
    """The method whose figures the scan has, if that is another. Those that it lacks are NaN."""

    def screen(self, floor: float = 0.0) -> Screen:
        return Screen(f"r2_{self.method}", max(self.min_r2, floor))

    @property
    def figures(self) -> tuple[str, ...]:
        return *_METHODS[self.columns_of or self.method].figures, "method"

    def r2(self, counts: Counts) -> tuple[Floats, Array]:
        """With the number of independent observations behind each."""
        figures = _METHODS[self.method].compute(counts[:, 0])
        # Haplotypes that are only estimated vary as much by chance as the genotypes do.
        return figures["r2"], figures["n"] // 2 if self.method == "ml" else figures["n"]

    def finish(
        self, counts: Counts, a: Columns, b: Columns, floor: float
    ) -> tuple[Flags, Columns, dict[str, int]]:
        # Among rare variants, most tables recur.
        tables, codes = distinct_rows(counts[:, 0])
        figures = _METHODS[self.method].compute(tables)
        figures |= {"method": np.array(self.method), CODES: codes}
        figures |= {name: np.array(np.nan) for name in self.figures if name not in figures}
        is_hit = figures["r2"] >= self.min_r2
        hit = np.ones(len(codes), np.bool_) if is_hit.all() else is_hit.take(codes)
        return hit, figures, rare_hits(hit, a, b)


class Ld(PairAnalysis[LdOptions]):
    name, options_class, result_class = "ld", LdOptions, LdResult

    @classmethod
    def has_gpu_pass(cls, options: LdOptions) -> bool:
        return options.min_r2 > 0 and not options.adjusts

    def choose(self) -> None:
        super().choose()
        self._covariates = Covariates(self, self.options)

    def plan(self) -> list[Pass]:
        options, least, model = self.options, self.options.min_r2, self._covariates.plan()
        self.description["threshold"] = {"r2": least, "rule": f"r2 >= {least:g}"}
        if not model:
            source, method = ld_pairs(self, self.study, options)
            return [
                Pass("scan", source, self.hits(R2(method, least), R2("genotype", least, method)))
            ]
        source, _ = ld_pairs(self, self.study, replace(options, method="genotype"), AdjustedSource)
        assert isinstance(source, AdjustedSource)
        source.model, source.min_r2 = model, least
        self.description["method_description"] = describe(model)
        return [Pass("scan", source, self.hits(AdjustedR2()))]


def ld_pairs(
    analysis: PairAnalysis[Any],
    study: Study,
    options: LdOptions,
    kind: type[PairSource] = PairSource,
) -> tuple[PairSource, str]:
    """The pairs that `options` choose, and their method. It adds to the analysis's description."""
    kb, window, samples = options.window_kb, options.window_variants, pack(study.samples)
    reach = None if kb is None else math.floor(bases(kb))
    rules = make_rules(study, options, window_bases=reach, window_ranks=window)
    selection = analysis.select(study, controls_if_any(study), math.inf if window else 0)
    selection.apply_filters(options, is_fixed=selection.minor_count == 0)
    selection.leave_out_unplaced(rules)
    if not selection.listed.any():
        raise selection.no_pairs(rules)
    method = choose_method(options.method, rules, selection)
    described, imputer = method.described, None
    if options.missing == "impute":
        imputer = _imputer(selection, options.seed)
        described["method_description"] += f"; missing calls imputed with seed {options.seed}"
    packing: Packing = GenotypePacking((samples,))
    if method.name == "haplotype":
        ploidy = imputer or selection.counted
        packing = HaplotypePacking(ploidy.diploid, ploidy.haploid)
    if method.name == "genotype":
        selection.mark(Status.NOT_VARYING, selection.one_genotype)
    _check_pairs(selection, rules, options)
    columns = {"minor_count": selection.minor_count} if analysis.result_class else {}
    source = analysis.pairs(selection, method.rules, packing, columns, imputer=imputer, kind=kind)
    source.across = GenotypePacking((samples,)) if method.has_across else None
    analysis.description |= described
    analysis.warn(*method.warnings)
    return source, method.name


def _imputer(selection: Selection, seed: int) -> Imputer:
    study = selection.study
    everyone = pack(study.samples)
    diploid, haploid = ploidies(study.stores, everyone)
    never_called = everyone & ~diploid & ~haploid
    if diploid.any():
        diploid = diploid | never_called
    else:
        haploid = haploid | never_called
    return Imputer(seed, sample_keys(study.stores.first.samples.names), diploid, haploid)


def _check_pairs(selection: Selection, rules: Rules, options: LdOptions) -> None:
    if selection.pairs(rules):
        return
    if not selection.pairs(unbounded := make_rules(selection.study, options)):
        raise selection.no_pairs(unbounded)
    limits = [
        name for name in ("window_kb", "window_variants") if getattr(options, name) is not None
    ]
    raise NoPairs(
        "No pair is left to test: none lies on one chromosome within the window. "
        f"Widen {' or '.join(map(flag_of, limits))}."
    )


def controls_if_any(study: Study) -> Flags:
    """The samples of the Hardy-Weinberg test."""
    with suppress(InputError):
        stored = stored_phenotype(study.stores.first)
        if stored and (controls := stored.control & study.samples).any():
            return controls
    return study.samples
