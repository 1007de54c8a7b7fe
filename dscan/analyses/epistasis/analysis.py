"""Which pairs an epistasis scan tests, by which test, and against which threshold."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from dscan.analyses.adjustment import Adjustment
from dscan.analyses.covariate_model import complete_model
from dscan.analyses.epistasis import regressions, single_variants, thresholds
from dscan.analyses.epistasis.association import Association, TableAssociation, chosen_test
from dscan.analyses.epistasis.balance import check_balance
from dscan.analyses.epistasis.marginal import (
    MarginalClasses,
    describe_marginal,
    has_marginal_status,
)
from dscan.analyses.epistasis.permutations import FamilyWise, Labels, Permutations
from dscan.analyses.epistasis.result import (
    EpistasisResult,
    EpistasisSummary,
    MarginalSummary,
    PermutationOutcome,
    PermutationSummary,
    PhenotypeSummary,
    StrataSummary,
)
from dscan.analyses.epistasis.trait import choose_samples, groups_of, read_phenotype, shape_warnings
from dscan.arrays import Columns, pack
from dscan.engine import PairSpec, Pass
from dscan.jobs import Execution, Fingerprint, Fingerprints, JobPlan, PairAnalysis
from dscan.kernels import GenotypePacking
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.options import EpistasisOptions
from dscan.results.records import Json
from dscan.stats.regression import Linear, Regression, regression
from dscan.study import Selection, Status, bases, make_rules

logger = logging.getLogger(__name__)

# Where a threshold is laxer than this, a regression's candidates cost more than its screen.
_LAX_P = 1e-7
_PERMUTED = "permuted"
"""The name of the step that gives the permutations' outcome."""


class Epistasis(PairAnalysis[EpistasisOptions]):
    """`dscan epistasis`."""

    name = "epistasis"
    options_class = EpistasisOptions
    result_class = EpistasisResult
    summary_class = EpistasisSummary
    summary: EpistasisSummary

    @classmethod
    def has_gpu_pass(cls, options: EpistasisOptions) -> bool:
        keeps_most = (options.max_p or 0) > 0.5 or options.min_statistic == 0
        return bool(options.permutations) or not keeps_most

    @property
    def oldest_format(self) -> int:
        # Format 1 had no calibrated p.
        return 2 if self._measure.test.calibrated else 1

    def read_side_files(self) -> Fingerprints:
        """Read the phenotype, and any strata and covariates, and choose the test for those."""
        study = self.study
        self._phenotype = read_phenotype(study.stores.first, self.options)
        is_quantitative = self._phenotype.quantity is not None
        self.options = options = self.options.for_trait(is_quantitative)
        self._chosen = chosen = choose_samples(study, self._phenotype, options)
        self.groups = chosen.groups
        self._measure: Association
        if chosen.model:
            test = regressions.regression_test(str(options.test), is_quantitative)
            self._measure = regressions.RegressionAssociation(test, is_quantitative=is_quantitative)
        else:
            self._measure = TableAssociation(chosen_test(options))
        ld_bases = None if options.ld_width_kb is None else math.floor(bases(options.ld_width_kb))
        self._rules = make_rules(study, options, ld_width=options.ld_width, ld_bases=ld_bases)
        return {
            "strata_fingerprint": Fingerprint(chosen.strata_fingerprint, "strata"),
            "model_fingerprint": Fingerprint(
                chosen.model_fingerprint, "phenotypes or its covariates"
            ),
        }

    def plan(self) -> JobPlan:
        """Plan the scan, and before it the pass over any permutations."""
        options = self.options
        adjustment = self._complete_adjustment()
        model = None
        if adjustment:
            model = regression(adjustment.used, adjustment.covariates, adjustment.trait)
        selection, pairs = self._select_variants(model)
        if model:
            singles = single_variants.tests_from_regression(selection)
        else:
            singles = single_variants.tests_from_counts(selection, self._group_sizes)
        p_single = singles.columns["p_single"]
        marginal = describe_marginal(selection, p_single, options.alpha, str(options.marginal))
        self._measure = measure = thresholds.with_limits(self._measure, options, pairs, marginal.p)
        spec = self._specify_scan(selection, singles.columns, model, marginal)
        self._permutations = self._make_permutations(spec, marginal.p)
        self._describe_samples(adjustment, model)
        self.summary = self.summary.replace(
            method=options.test,
            method_description=(
                f"{options.test} {measure.test.description}, LD width {self._ld_width_in_words}"
            ),
            pairs_in_ld_width=selection.pairs_in_ld_width(self._rules),
            inflation=singles.inflation,
            p_interaction=measure.interaction_p,
            threshold=thresholds.describe_threshold(measure, options, pairs),
            marginal=marginal,
        )
        strata = self._chosen.strata
        self.warn(*single_variants.inflation_warnings(singles.inflation, options.pcs))
        self.warn(*self._phenotype.warnings, *(strata.warnings if strata else []))
        top = options.top and min(options.top, pairs)
        hits = self.hits([FamilyWise(measure) if self._permutations else measure], top)
        passes = [Pass("scan", spec, hits)]
        if self._permutations and _PERMUTED not in self.context.earlier_state.summary:
            passes.insert(0, self._permutations.make_pass(spec))
        return JobPlan(passes, hits.table)

    def run(self, execution: Execution) -> Json:
        """Run any permutations first, since they fix the scan's threshold and its `p_fwer`."""
        scan = execution.passes[-1]
        if permutations := self._permutations:

            def permute() -> Json:
                """Run the permutations, log their warnings, and return their outcome."""
                outcome = permutations.outcome(execution.run(execution.passes[0]))
                for warning in outcome.warnings:
                    logger.warning("%s", warning)
                return outcome.to_json()

            best = PermutationOutcome.from_json(execution.step(_PERMUTED, permute)).best
            measure = permutations.measure_with(best or [])
            scan = replace(scan, fold=self.hits([measure], execution.manifest.top))
        execution.run(scan)
        return {}

    @property
    def _group_sizes(self) -> dict[str, int]:
        """Return the number of samples in each group."""
        return {name: int(members.sum()) for name, members in self.groups.items()}

    @property
    def _ld_width_in_words(self) -> str:
        """Spell the LD width, such as `100 variants and 1,000 kb`."""
        width = self.options.ld_width or 0
        kilobases = self.options.ld_width_kb
        words = counted(width, "variant")
        return f"{words} and {kilobases:,g} kb" if width and kilobases is not None else words

    def _complete_adjustment(self) -> Adjustment | None:
        """Return a regression's covariates with any principal components, and use its samples."""
        if not self._chosen.model:
            return None
        adjustment = complete_model(self, self._chosen.model, self.options.pcs)
        self.groups = groups_of(self._phenotype, adjustment.used)
        self.warn(*shape_warnings(adjustment, self.options))
        return adjustment

    def _select_variants(self, model: Regression | None) -> tuple[Selection, int]:
        """Count and filter the variants, and return them with the number of their pairs."""
        options = self.options
        rule = self._rules[0]
        rank_distance = math.inf if rule.ld_bases is None else rule.ld_bases + 1
        selection = self.select(
            hwe_samples=self.groups.get("control", self.groups.get("all")),
            rank_distance=rank_distance if rule.ld_width else 0,
            figures=model.single if model else None,
        )
        if not options.keep_nonautosomal:
            left_out = selection.leave_out_non_autosomes()
            self.summary = self.summary.replace(contigs_description=left_out)
        selection.apply_filters(options)
        selection.leave_out_unplaced(self._rules)
        pairs = selection.pairs(self._rules)
        if not pairs:
            without_width = make_rules(self.study, options)
            if not selection.pairs(without_width):
                raise selection.no_pairs(without_width)
            raise InputError(
                f"No pair is left to test: all lie within the LD width of "
                f"{self._ld_width_in_words}. Use --ld-width 0 to test every pair."
            )
        if self._measure.test.screen == "chi8_paper":
            self._check_balance(selection)
        return selection, pairs

    def _check_balance(self, selection: Selection) -> None:
        """Refuse a study so unbalanced that chi8's pseudocounts alone would make hits."""

        def max_p_with(maf: float) -> float | None:
            """Return the scan's threshold under this --maf, or None if it would leave no pair."""
            pairs = selection.pairs(self._rules, selection.maf >= maf)
            return (
                thresholds.significant_p(self.options, self._measure.test, pairs) if pairs else None
            )

        cases, controls = self._group_sizes.values()
        check_balance(cases, controls, selection.maf[selection.paired], max_p_with)

    def _specify_scan(
        self,
        selection: Selection,
        singles: Columns,
        model: Regression | None,
        marginal: MarginalSummary,
    ) -> PairSpec:
        """Specify the scan's pairs, with its marginal variants as a class of their own."""
        options = self.options
        measure = self._measure
        # A strong effect misleads a logistic screen, so such variants get a laxer one in any case.
        is_logistic = bool(model) and not isinstance(model, Linear)
        keeps_usual = marginal.rule == "keep" and is_logistic and options.test != "joint"
        classes = None
        if marginal.count and (marginal.rule != "keep" or keeps_usual):
            selection.mark(Status.MARGINAL, selection.paired & (singles["p_single"] < marginal.p))
            classes = MarginalClasses(has_marginal_status, measure.marginal_screen, keeps_usual)
        if not model:
            groups = GenotypePacking(tuple(map(pack, self.groups.values())))
            return replace(self.pairs(selection, self._rules, groups, singles), classes=classes)
        if classes:
            strongest = np.fmax.reduce(singles["single_statistic"][selection.paired], initial=0)
            classes = replace(classes, shifts=regressions.marginal_shifts(model, float(strongest)))
        shares = model.least_shares(selection.call_counts.counts, selection.paired)
        is_lax = measure.max_p > _LAX_P
        packing = regressions.ModelPacking.of(model, str(options.test), shares, is_lax)
        fitter = regressions.PairFitter(len(model.covariates), measure.interaction_p is not None)
        spec = self.pairs(selection, self._rules, packing, singles)
        return replace(spec, evaluator=fitter, classes=classes)

    def _make_permutations(self, spec: PairSpec, marginal_p: float) -> Permutations | None:
        """Return the scan's permutations, if it has any, and describe them in the summary."""
        options = self.options
        if not options.permutations:
            return None
        strata = self._chosen.strata
        codes = strata.codes if strata else np.zeros(len(self.study.samples), np.int32)
        packing = spec.packings.typical
        shuffle: Callable[[np.random.PCG64], GenotypePacking]
        if isinstance(packing, regressions.ModelPacking):
            shuffle = partial(packing.shuffled, codes)
        else:
            shuffle = Labels(self.groups["case"], self.groups["control"], codes).shuffled
        described = PermutationSummary(
            count=options.permutations,
            seed=options.seed,
            strata=StrataSummary(source=strata.source, count=strata.number) if strata else None,
        )
        self.summary = self.summary.replace(permutations=described)
        return Permutations(
            count=options.permutations,
            seed=options.seed,
            shuffle=shuffle,
            marginal_p=0.0 if options.marginal == "keep" else marginal_p,
            measure=self._measure,
            alpha=options.alpha if options.uses_alpha else None,
        )

    def _describe_samples(self, adjustment: Adjustment | None, model: Regression | None) -> None:
        """Say in the summary which samples are used, and where their phenotype came from."""
        sizes = self._group_sizes
        used = sum(sizes.values())
        removed = {"no_stratum": self._chosen.strata.without} if self._chosen.strata else {}
        if adjustment:
            removed |= adjustment.removed
        unknown = int(self.study.samples.sum()) - used - sum(removed.values())
        samples = self.study.describe_samples(used, no_phenotype=unknown, **removed)
        if "case" in sizes:
            samples = samples.replace(cases=sizes["case"], controls=sizes["control"])
        coding = self._phenotype.coding
        phenotype = PhenotypeSummary(
            source=self._phenotype.source,
            coding=f"{coding}, as normal scores" if self.options.transform == "rank" else coding,
            samples_not_in_file=self._phenotype.absent,
            unmatched_rows=self._phenotype.unmatched,
        )
        if isinstance(model, Linear):
            phenotype = phenotype.replace(residual_sd=float(model.residuals.std()))
        self.summary = self.summary.replace(samples=samples, phenotype=phenotype)
