"""The case/control interaction scan."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from dscan.calls import pack
from dscan.errors import InputError
from dscan.formats import phenotypes
from dscan.kernels import Screen
from dscan.options import EpistasisOptions
from dscan.scans.balance import check_balance, check_call_rates
from dscan.scans.census import Census
from dscan.scans.design import Columns, Design
from dscan.scans.importing import stored_phenotype
from dscan.scans.packing import GenotypePacking
from dscan.scans.scope import Scope
from dscan.scans.selection import Selection, Status, make_rules
from dscan.stats.association import CHI8_DF, chi8, single_variant_p
from dscan.stats.tails import Floats, critical_value, upper_tail
from dscan.store.reader import StoreReader


@dataclass(frozen=True)
class Chi8:
    pseudocount: str
    max_p: float
    """The greatest p of a hit."""
    screen: Screen
    figures: ClassVar[tuple[str, ...]] = (
        *("statistic", "df", "p", "neglog10_p", "n_case", "n_control"),
        *("p_single_a", "p_single_b", "counts_case", "counts_control"),
    )

    def finish(
        self,
        counts: NDArray[np.int32],
        a: Mapping[str, NDArray[Any]],
        b: Mapping[str, NDArray[Any]],
    ) -> tuple[NDArray[np.bool_], Columns, dict[str, int]]:
        statistic = chi8(counts, self.pseudocount)
        p, neglog10_p = upper_tail(np.nan_to_num(statistic), CHI8_DF)
        cases, controls = counts.reshape(-1, 2, 9).astype(np.int64).transpose(1, 0, 2)
        figures = {
            "statistic": statistic,
            "df": np.full(len(p), CHI8_DF, np.int64),
            "p": p,
            "neglog10_p": neglog10_p,
            "n_case": cases.sum(axis=1),
            "n_control": controls.sum(axis=1),
            "p_single_a": a["p_single"],
            "p_single_b": b["p_single"],
            "counts_case": cases,
            "counts_control": controls,
        }
        return (p <= self.max_p) & ~np.isnan(statistic), figures, {}


class EpistasisScan:
    name: ClassVar[str] = "epistasis"

    def __init__(self, scope: Scope, options: EpistasisOptions) -> None:
        self.scope, self._stores, self._options = scope, scope.stores, options
        self.counted = scope.counted(ranks_matter=options.ld_width > 0)
        self._phenotype = _read_phenotype(scope.stores.first, options)
        flags = {"case": self._phenotype.case, "control": self._phenotype.control}
        flags = {name: members & scope.samples for name, members in flags.items()}
        self.groups = {name: pack(members) for name, members in flags.items()}
        self.hwe_samples = self.groups["control"]
        self._sizes = {name: int(members.sum()) for name, members in flags.items()}
        if name := next((name for name, size in self._sizes.items() if not size), None):
            raise InputError(
                f"The samples that were chosen hold no {name}s. The test needs both cases and "
                "controls: choose other samples."
            )
        self._rules = make_rules(scope, options, ld_width=options.ld_width)

    def design(self, census: Census) -> Design:
        options = self._options
        selection = self._select(census)
        pairs = selection.pairs(self._rules)
        if not pairs and selection.pairs(make_rules(self.scope, options)):
            raise InputError(
                f"No pair is left to test: all lie within the LD width of {options.ld_width:,} "
                "variants. Use --ld-width 0 to test every pair."
            )
        if not pairs:
            raise selection.no_pairs(make_rules(self.scope, options))
        max_p = self._max_p(pairs)
        warnings = self._check_balance(selection)

        cases, controls = (census.genotypes(group, size) for group, size in self._sizes.items())
        p_single = single_variant_p(cases, controls)
        marginal = self._apply_marginal_rule(selection, p_single)
        if options.pseudocount == "paper":
            listed = selection.listed
            called = np.stack([cases.sum(axis=0), controls.sum(axis=0)])[:, listed]
            sizes = self._sizes["case"], self._sizes["control"]
            warnings += check_call_rates(called, sizes, selection.maf[listed], max_p)
        critical = critical_value(max_p, CHI8_DF)
        return Design(
            selection=selection,
            rules=self._rules,
            packing=GenotypePacking(tuple(self.groups.values())),
            measure=Chi8(
                options.pseudocount, max_p, Screen(f"chi8_{options.pseudocount}", critical)
            ),
            variant_columns={"p_single": p_single},
            study={
                **self._describe_samples(),
                "method": options.test,
                "method_description": f"{options.test} with {options.pseudocount} pseudocounts, "
                f"LD width {options.ld_width:,}",
                "threshold": self._describe_threshold(pairs, critical),
                "marginal": marginal,
                "warnings": warnings,
            },
        )

    def _select(self, census: Census) -> Selection:
        selection = Selection(self.scope, census, self._sizes)
        if not self._options.keep_nonautosomal:
            selection.mark(Status.NONAUTOSOMAL, ~selection.is_autosomal)
        selection.mark(Status.NOT_VARYING, selection.one_genotype)
        selection.apply_filters(self._options)
        return selection

    def _max_p(self, pairs: int) -> float:
        # Bonferroni's bound is strict, and --max-p is not.
        return self._options.max_p or float(np.nextafter(self._options.alpha / pairs, 0))

    def _check_balance(self, selection: Selection) -> list[str]:
        def max_p_with(maf: float) -> float | None:
            pairs = selection.pairs(self._rules, selection.maf >= maf)
            return self._max_p(pairs) if pairs else None

        n_case, n_control = self._sizes.values()
        frequencies = selection.maf[selection.listed]
        return check_balance(n_case, n_control, frequencies, max_p_with, self._options.pseudocount)

    def _apply_marginal_rule(self, selection: Selection, p_single: Floats) -> dict[str, Any]:
        limit = self._options.alpha / int(selection.listed.sum())
        marginal = selection.listed & (p_single < limit)
        if self._options.marginal == "drop":
            selection.mark(Status.MARGINAL, marginal)
        best = None
        if marginal.any():
            place = int(np.argmin(np.where(marginal, p_single, np.inf)))
            stores, rows = self._stores, selection.rows[place : place + 1]
            best = {
                "index": int(stores.index(rows)[0]),
                "id": str(stores.rows("variant_id", rows)[0]),
                "chrom": stores.contigs[stores.contig[rows[0]]],
                "pos": int(stores.position[rows[0]]),
                "p": float(p_single[place]),
            }
        return {
            "rule": self._options.marginal,
            "p": limit,
            "count": int(marginal.sum()),
            "best": best,
        }

    def _describe_samples(self) -> dict[str, Any]:
        used = sum(self._sizes.values())
        samples = self.scope.describe_samples(
            used, no_phenotype=int(self.scope.samples.sum()) - used
        )
        return {
            "samples": samples | {"cases": self._sizes["case"], "controls": self._sizes["control"]},
            "phenotype": {
                "source": self._phenotype.source,
                "coding": self._phenotype.coding,
                "samples_not_in_file": self._phenotype.absent,
                "unmatched_rows": self._phenotype.unmatched,
            },
        }

    def _describe_threshold(self, pairs: int, critical: float) -> dict[str, Any]:
        options = self._options
        p = options.max_p or options.alpha / pairs
        rule = (
            f"p <= {p:.4g}"
            if options.max_p
            else f"p < {p:.4g} (Bonferroni, alpha {options.alpha:g})"
        )
        return {"p": p, "statistic": critical, "rule": f"{rule}, statistic above {critical:.2f}"}


def _read_phenotype(store: StoreReader, options: EpistasisOptions) -> phenotypes.Phenotype:
    case, control = options.case_value, options.control_value
    values = (case, control) if case and control else None
    if options.pheno:
        families = store.text("sample_family")
        return phenotypes.from_file(
            Path(options.pheno), store.samples, families, options.pheno_name, values
        )
    if stored := stored_phenotype(store, values):
        return stored
    raise InputError(
        "The input has no phenotype. Give --pheno FILE: a table of sample names and case status."
    )
