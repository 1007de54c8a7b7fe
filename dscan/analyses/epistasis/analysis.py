"""Which pairs an epistasis scan tests, by which test, and against which threshold."""

import logging
import math
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from dscan.analyses.adjustment import Adjustment
from dscan.analyses.covariate_model import complete_model
from dscan.analyses.epistasis import regressions, single_variants, thresholds
from dscan.analyses.epistasis.association import Association, TableAssociation, chosen_test
from dscan.analyses.epistasis.balance import find_imbalance
from dscan.analyses.epistasis.describing import describe_samples
from dscan.analyses.epistasis.marginal import (
    MarginalClasses,
    describe_marginal,
    has_marginal_status,
)
from dscan.analyses.epistasis.permutations import FamilyWise, Permutations
from dscan.analyses.epistasis.result import (
    EpistasisResult,
    EpistasisSummary,
    MarginalSummary,
    PermutationOutcome,
    PermutationSummary,
    StrataSummary,
)
from dscan.analyses.epistasis.sex import scans_sex_chromosome
from dscan.analyses.epistasis.single_variants import SingleTests
from dscan.analyses.epistasis.testing import PairTesting, with_calibrated_screen
from dscan.analyses.epistasis.trait import choose_samples, groups_of, read_phenotype
from dscan.analyses.null_model import main_effects
from dscan.analyses.null_model.fitting import NullModelFitter, fingerprints_of
from dscan.analyses.null_model.model import NullModel
from dscan.analyses.null_model.summary import NullModelSummary, inflation_warnings
from dscan.arrays import Columns
from dscan.engine import PairSpec, Pass
from dscan.jobs import Execution, Fingerprint, Fingerprints, JobPlan, PairAnalysis
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.options import EpistasisOptions
from dscan.options.epistasis import REGRESSIONS
from dscan.results.private import MODEL
from dscan.results.records import Json
from dscan.stats.logistic_regression import Logistic
from dscan.study import Selection, Status, bases, make_rules

logger = logging.getLogger(__name__)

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
        # Format 2 had no error model for a quantity, and format 1 no calibrated p.
        if self.options.transform:
            return 3
        return 2 if self._measure.test.calibrated else 1

    def read_side_files(self) -> Fingerprints:
        """Read the phenotype, and any strata and covariates, and settle the options for those."""
        study = self.study
        self._phenotype = read_phenotype(study.stores.first, self.options)
        is_quantitative = self._phenotype.quantity is not None
        self.options = options = self.options.for_trait(is_quantitative)
        self._is_regression = options.test in REGRESSIONS
        needs_sex = scans_sex_chromosome(study, options)
        self._chosen = chosen = choose_samples(study, self._phenotype, options, needs_sex)
        self.groups = chosen.groups
        ld_bases = None if options.ld_width_kb is None else math.floor(bases(options.ld_width_kb))
        self._rules = make_rules(study, options, ld_width=options.ld_width, ld_bases=ld_bases)
        return {
            "strata_fingerprint": Fingerprint(chosen.strata_fingerprint, "strata"),
            "model_fingerprint": Fingerprint(
                chosen.model_fingerprint, "phenotypes or its covariates"
            ),
            **fingerprints_of(options, study.stores, chosen.sex),
        }

    def plan(self) -> JobPlan:
        """Fit the null model, and plan the scan, and before it the pass over any permutations."""
        null, found, selection = self._fit_null_model()
        pairs = selection.pairs(self._rules)
        measure = self._choose_test(selection)
        options = self.options
        singles = self._test_singles(selection)
        p_single = singles.columns["p_single"]
        marginal = describe_marginal(selection, p_single, options.alpha, str(options.marginal))
        self._measure = measure = thresholds.with_limits(measure, options, pairs, marginal.p)
        has_counterpart = (
            null.bounds_logistic_p if self._is_regression else found.adds_to_table_test
        )
        if (self._is_regression or has_counterpart) and not self.context.session.dry_run:
            self.context.workspace.sample_data.update(null.to_arrays())
        testing = PairTesting(str(options.test), measure, null, selection, has_counterpart)
        spec = self._specify_scan(selection, singles.columns, testing, marginal)
        self._permutations = self._make_permutations(testing, marginal.p)
        self._describe(null, found, selection, singles, marginal)
        top = options.top and min(options.top, pairs)
        hits = self.hits([FamilyWise(measure) if self._permutations else measure], top)
        passes = [Pass("scan", spec, hits)]
        if self._permutations and _PERMUTED not in self.context.earlier_state.summary:
            passes.insert(0, self._permutations.make_pass(spec))
        return JobPlan(passes, hits.table)

    def _describe(
        self,
        null: NullModel,
        found: NullModelSummary,
        selection: Selection,
        singles: SingleTests,
        marginal: MarginalSummary,
    ) -> None:
        """Complete the summary, with its warnings."""
        options = self.options
        measure = self._measure
        samples, phenotype = describe_samples(
            self.study, self._phenotype, self._chosen, null, found
        )
        self.summary = self.summary.replace(
            samples=samples,
            phenotype=phenotype,
            null_model=found,
            method=options.test,
            method_description=(
                f"{options.test} {measure.test.description}, LD width {self._ld_width_in_words}"
            ),
            pairs_in_ld_width=selection.pairs_in_ld_width(self._rules),
            inflation=singles.inflation,
            p_interaction=measure.interaction_p,
            threshold=thresholds.describe_threshold(measure, options, selection.pairs(self._rules)),
            marginal=marginal,
        )
        strata = self._chosen.strata
        self.warn(*inflation_warnings(found))
        if self._is_regression and not null.adjustment.is_quantity and found.condition_rows:
            rows = np.array(found.condition_rows)
            self.warn(*main_effects.check_determined(self.study.stores, null.adjustment, rows))
        self.warn(*self._phenotype.warnings, *(strata.warnings if strata else []))

    def run(self, execution: Execution) -> Json:
        """Run the passes. The workers' threads take every core, so BLAS gets none of its own."""
        scan = execution.passes[-1].source
        has_fits = isinstance(scan, PairSpec) and scan.evaluator
        with threadpool_limits(1, "blas") if has_fits else nullcontext():
            self._run_passes(execution)
        return {}

    def _run_passes(self, execution: Execution) -> None:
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

    def _fit_null_model(self) -> tuple[NullModel, NullModelSummary, Selection]:
        """Return the null model, the record of its choices, and the counted variants."""
        options = self.options
        context = self.context
        adjustment = self._chosen.model
        if self._is_regression:
            adjustment = complete_model(self, adjustment, options.pcs)
        sex = self._chosen.sex
        fitter = NullModelFitter(context, self.study, options, adjustment, sex and sex.source)
        found = context.earlier and EpistasisSummary.from_json(context.earlier.study).null_model
        if found:
            # Another processor could choose or round otherwise than that of the earlier tiles.
            saved = context.workspace.earlier_sample_data
            if MODEL in saved:
                null = NullModel.from_arrays(saved, adjustment.is_quantity)
                return null, found, self._select_variants(null.adjustment)
            null = fitter.refit(found)
            selection = self._select_variants(null.adjustment)
        else:
            selection = self._select_variants(fitter.first_guess)
            variants: Columns = {"row": selection.rows, "status": selection.status()}
            variants |= self._test_singles(selection).columns
            limit = options.alpha / int(selection.paired.sum())
            null = fitter.fit(main_effects.significant_alone(variants, options.alpha), limit)
            if null.adjustment is not fitter.first_guess:
                selection = self._select_variants(null.adjustment)
        return with_calibrated_screen(null, selection, str(options.test)), fitter.summary, selection

    def _test_singles(self, selection: Selection) -> SingleTests:
        """Return each variant's own test."""
        if self._is_regression:
            return single_variants.tests_from_regression(selection)
        return single_variants.tests_from_counts(selection, self._group_sizes)

    def _select_variants(self, adjustment: Adjustment) -> Selection:
        """Count and filter the variants. For a regression, test each given `adjustment`."""
        self.groups = groups_of(self._phenotype, adjustment.used)
        model = NullModel(adjustment=adjustment).regression() if self._is_regression else None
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
        if not selection.pairs(self._rules):
            without_width = make_rules(self.study, options)
            if not selection.pairs(without_width):
                raise selection.no_pairs(without_width)
            raise InputError(
                f"No pair is left to test: all lie within the LD width of "
                f"{self._ld_width_in_words}. Use --ld-width 0 to test every pair."
            )
        return selection

    def _choose_test(self, selection: Selection) -> Association:
        """Return the measure, as yet without limits. This settles `--pseudocount auto`."""
        options = self.options
        if self._is_regression:
            is_quantitative = self._phenotype.quantity is not None
            test = regressions.regression_test(str(options.test), is_quantitative)
            self.options = options.with_paper_pseudocounts()
            return regressions.RegressionAssociation(test, is_quantitative=is_quantitative)
        imbalance = None
        if options.test == "chi8" and options.pseudocount != "proportional":
            imbalance = self._find_imbalance(selection)
        if not imbalance:
            self.options = options.with_paper_pseudocounts()
            return TableAssociation(chosen_test(self.options))
        if options.pseudocount == "paper":
            raise imbalance
        test = chosen_test(options)
        reason = "as the paper's would mislead with groups so unequal"
        return TableAssociation(test._replace(description=f"{test.description} ({reason})"))

    def _find_imbalance(self, selection: Selection) -> InputError | None:
        """Return an error if the paper's pseudocounts alone would make hits in this study."""
        test = chosen_test(self.options)

        def max_p_with(maf: float) -> float | None:
            """Return the scan's threshold under this --maf, or None if it would leave no pair."""
            pairs = selection.pairs(self._rules, selection.maf >= maf)
            return thresholds.significant_p(self.options, test, pairs) if pairs else None

        cases, controls = self._group_sizes.values()
        return find_imbalance(cases, controls, selection.maf[selection.paired], max_p_with)

    def _specify_scan(
        self,
        selection: Selection,
        singles: Columns,
        testing: PairTesting,
        marginal: MarginalSummary,
    ) -> PairSpec:
        """Specify the scan's pairs, with its marginal variants as a class of their own."""
        options = self.options
        measure = self._measure
        # A strong effect misleads a logistic screen, so such variants get a laxer one in any case.
        model = testing.regression
        keeps_usual = (
            marginal.rule == "keep" and isinstance(model, Logistic) and options.test != "joint"
        )
        classes = None
        if marginal.count and (marginal.rule != "keep" or keeps_usual):
            selection.mark(Status.MARGINAL, selection.paired & (singles["p_single"] < marginal.p))
            classes = MarginalClasses(has_marginal_status, measure.marginal_screen, keeps_usual)
        if classes and model:
            strongest = np.fmax.reduce(singles["single_statistic"][selection.paired], initial=0)
            classes = replace(classes, shifts=regressions.marginal_shifts(model, float(strongest)))
        spec = self.pairs(selection, self._rules, testing.packing(self.groups), singles)
        return replace(spec, evaluator=testing.fitter, classes=classes)

    def _make_permutations(self, testing: PairTesting, marginal_p: float) -> Permutations | None:
        """Return the scan's permutations, if it has any, and describe them in the summary."""
        options = self.options
        if not options.permutations:
            return None
        strata = self._chosen.strata
        codes = strata.codes if strata else np.zeros(len(self.study.samples), np.int32)
        described = PermutationSummary(
            count=options.permutations,
            seed=options.seed,
            strata=StrataSummary(source=strata.source, count=strata.number) if strata else None,
        )
        self.summary = self.summary.replace(permutations=described)
        return Permutations(
            count=options.permutations,
            seed=options.seed,
            null_scan=testing.null_scan(self.groups, codes),
            marginal_p=0.0 if options.marginal == "keep" else marginal_p,
            measure=self._measure,
            alpha=options.alpha if options.uses_alpha else None,
        )
