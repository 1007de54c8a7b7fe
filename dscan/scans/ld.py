"""The linkage disequilibrium scan."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dscan.calls import pack
from dscan.display import counted
from dscan.errors import InputError
from dscan.kernels import Screen
from dscan.options import LdOptions
from dscan.scans.census import Census
from dscan.scans.design import Columns, Design
from dscan.scans.packing import GenotypePacking, HaplotypePacking, Packing
from dscan.scans.pairs import PairRule, count_pairs
from dscan.scans.selection import Scope, Selection, Status
from dscan.stats import linkage
from dscan.store.reader import StoreReader

RARE_COUNT = 5


class _Method(NamedTuple):
    figures: tuple[str, ...]
    compute: Callable[[NDArray[Any]], Columns]


_CORRELATION = ("n", "freq_a", "freq_b", "r", "r2")
_METHODS = {
    "haplotype": _Method((*_CORRELATION, "d", "dprime"), linkage.from_haplotypes),
    "genotype": _Method(_CORRELATION, linkage.from_genotypes),
}


@dataclass(frozen=True)
class R2:
    method: str
    min_r2: float

    @property
    def screen(self) -> Screen:
        return Screen(f"r2_{self.method}", self.min_r2)

    @property
    def figures(self) -> tuple[str, ...]:
        return _METHODS[self.method].figures

    def finish(
        self,
        counts: NDArray[np.int32],
        a: Mapping[str, NDArray[Any]],
        b: Mapping[str, NDArray[Any]],
    ) -> tuple[NDArray[np.bool_], Columns, dict[str, int]]:
        figures = _METHODS[self.method].compute(counts[:, 0])
        hit = figures["r2"] >= self.min_r2
        rare = np.minimum(a["minor_count"], b["minor_count"]) < RARE_COUNT
        return hit, figures, {"rare_hits": int(np.count_nonzero(hit & rare))}


class LdScan:
    name: ClassVar[str] = "ld"

    def __init__(self, store: StoreReader, options: LdOptions) -> None:
        self._store, self._options = store, options
        self.scope = Scope(store, options, ranks_matter=options.window_variants is not None)
        self.groups = {"all": pack(np.ones(store.n_samples, np.bool_))}
        self._windowed = options.window_kb is not None or options.window_variants is not None

    def design(self, census: Census) -> Design:
        options, samples = self._options, self._store.n_samples
        selection = Selection(self._store, self.scope, census, {"all": samples})
        selection.mark(Status.NOT_VARYING, selection.minor_count == 0)
        selection.mark(Status.MAF, selection.maf < (options.maf or 0))
        method, reason, warnings = self._choose_method(selection, census)
        packing: Packing = HaplotypePacking(census.diploid, census.haploid)
        if method == "genotype":
            selection.mark(Status.NOT_VARYING, selection.one_genotype)
            packing = GenotypePacking((self.groups["all"],))
        return Design(
            selection=selection,
            rule=self._rule(selection),
            packing=packing,
            measure=R2(method, options.min_r2),
            variant_columns={"minor_count": selection.minor_count},
            study={
                "samples": {"total": samples, "used": samples, "removed": {}},
                "method": method,
                "method_reason": reason,
                "method_description": f"{method}, {reason}",
                "threshold": {"r2": options.min_r2, "rule": f"r2 >= {options.min_r2:g}"},
                "warnings": warnings,
            },
        )

    def _rule(self, selection: Selection) -> PairRule:
        kb = self._options.window_kb
        rule = PairRule(
            a=self.scope.a,
            b=self.scope.b,
            # 1.001 kb is 1000.9999999999999 bases in floating point.
            window_bases=None if kb is None else math.floor(round(min(kb, 1e15) * 1000, 6)),
            window_ranks=self._options.window_variants,
        )
        if count_pairs(selection.spans(rule)):
            return rule
        if count_pairs(selection.spans(PairRule(a=rule.a, b=rule.b))):
            raise InputError(
                "No pair is left to test: none lies on one chromosome within the window. "
                "Widen --window-kb or --window-variants, or leave them out."
            )
        raise selection.no_pairs()

    def _choose_method(self, selection: Selection, census: Census) -> tuple[str, str, list[str]]:
        """The method, the reason for it, and warnings."""
        store, asked, listed = self._store, self._options.method, selection.listed
        rows = selection.rows[listed]
        if not len(rows):
            raise selection.no_pairs()
        haploid = not np.any((selection.genotypes.sum(axis=0) - census.counts["haploid"])[listed])
        unphased = int(np.sum((selection.genotypes[1] - census.counts["phased"])[listed]))
        phase_sets = store.has("variant_has_phase_set") and bool(
            store.rows("variant_has_phase_set", rows).any()
        )
        crosses = not self._windowed and store.contig[rows[0]] != store.contig[rows[-1]]

        if asked == "auto":
            choices = [
                (haploid, "haplotype", "the calls are haploid"),
                (
                    unphased,
                    "genotype",
                    f"phase is unknown in {counted(unphased, 'heterozygous call')}",
                ),
                (phase_sets, "genotype", "phase holds only within phase sets (PS)"),
                (crosses, "genotype", "pairs cross contigs, where phase means nothing"),
                (True, "haplotype", "every heterozygous call is phased"),
            ]
            method, why = next((method, why) for applies, method, why in choices if applies)
            return method, f"chosen because {why}", []
        warnings = []
        if asked == "haplotype" and unphased:
            raise InputError(
                "--method haplotype needs phased calls, but phase is unknown in "
                f"{counted(unphased, 'heterozygous call')}. Use --method genotype, or phase the "
                "data first. D and D' of unphased calls need maximum likelihood (ml), as in "
                "`plink1.9 --r2 dprime`."
            )
        if asked == "haplotype" and phase_sets:
            warnings.append("The calls have phase sets (PS), and phase means nothing between two.")
        if asked == "haplotype" and crosses and not haploid:
            warnings.append("Some pairs cross contigs, and phase means nothing there.")
        return asked, "as asked", warnings
