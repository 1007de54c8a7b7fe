"""Which pairs an epistasis scan tests, by which test, and against which threshold."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from dscan.analyses.adjustment import Adjustment
from dscan.analyses.epistasis import permutations, regressions
from dscan.analyses.epistasis.association import Association, OfTables, chosen_test
from dscan.analyses.epistasis.balance import check_balance
from dscan.analyses.epistasis.result import EpistasisResult
from dscan.analyses.epistasis.trait import choose_samples, groups_of, read_phenotype, shape_warnings
from dscan.analyses.pca.components import keep_model, with_components
from dscan.arrays import Columns, Floats, pack
from dscan.engine import PairSource, Pass
from dscan.jobs import PairAnalysis
from dscan.kernels import GenotypePacking
from dscan.machine.threads import by_slices
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.options import EpistasisOptions
from dscan.options.epistasis import JOINT_TESTS
from dscan.results.summary import Info
from dscan.stats.association import inflation_of, single_variant_p, trend_statistic
from dscan.stats.regression import Linear, Regression, regression
from dscan.stats.tails import upper_tail
from dscan.study import Selection, Status, bases, make_rules

logger = logging.getLogger(__name__)

_INFLATED = 1.1
# Where a threshold is laxer than this, a regression's candidates cost more than its screen.
_LAX = 1e-7
# The trend test of a rarer variant takes a few fixed values, whatever the labels.
_FEWEST_ALLELES = 10


class Epistasis(PairAnalysis[EpistasisOptions]):
    name, options_class, result_class = "epistasis", EpistasisOptions, EpistasisResult

    @classmethod
    def has_gpu_pass(cls, options: EpistasisOptions) -> bool:
        keeps_most = (options.max_p or 0) > 0.5 or options.min_statistic == 0
        return bool(options.permutations) or not keeps_most

    def choose(self) -> None:
        super().choose()
        study = self.study
        self._phenotype = phenotype = read_phenotype(study.stores.first, self.options)
        self._is_quantity = phenotype.quantity is not None
        # The earlier job's trait may have been of another kind.
        options = cast(EpistasisOptions, self.job.request.options)
        self.options = options = options.for_trait(self._is_quantity)
        chosen = choose_samples(study, phenotype, options)
        self._strata, self._model = chosen.strata, chosen.model
        self.use_groups(chosen.groups)
        self.fingerprints["strata_fingerprint"] = chosen.strata_fingerprint, "strata"
        words = "phenotypes or its covariates"
        self.fingerprints["model_fingerprint"] = chosen.model_fingerprint, words
        if self._model:
            self._test = regressions.regression_test(str(options.test), self._is_quantity)
        else:
            self._test = chosen_test(options)
        reach = None if options.ld_width_kb is None else math.floor(bases(options.ld_width_kb))
        self._rules = make_rules(study, options, ld_width=options.ld_width, ld_bases=reach)

    @property
    def _sizes(self) -> dict[str, int]:
        return {name: int(members.sum()) for name, members in self.groups.items()}

    def _regression(self, model: Adjustment) -> Regression:
        """With any principal components. The result keeps it, for `refine` and for later runs."""
        model = with_components(self.job, self.study, model, self.options.pcs)
        keep_model(self, model, self.options.pcs)
        self._removed, self.groups = model.removed, groups_of(self._phenotype, model.used)
        self.warn(*shape_warnings(model, self.options))
        return regression(model.used, model.covariates, model.trait)

    def plan(self) -> list[Pass]:
        options, self._removed = self.options, dict[str, int]()
        model = self._regression(self._model) if self._model else None
        rule = self._rules[0]
        reach = 0 if not rule.ld_width else math.inf if rule.ld_bases is None else rule.ld_bases + 1
        selection = self.select(
            None,
            self.groups.get("control", self.groups.get("all")),
            reach,
            model.single if model else None,
        )
        if not options.keep_nonautosomal:
            self.description["contigs_description"] = selection.leave_out_non_autosomes()
        selection.apply_filters(options)
        selection.leave_out_unplaced(self._rules)
        pairs = selection.pairs(self._rules)
        if not pairs and selection.pairs(make_rules(self.study, options)):
            raise InputError(
                f"No pair is left to test: all lie within the LD width of {self._ld_width}. "
                "Use --ld-width 0 to test every pair."
            )
        if not pairs:
            raise selection.no_pairs(make_rules(self.study, options))
        if self._test.screen == "chi8_paper":
            self._check_balance(selection)

        singles, lambda_ = self._single_tests(selection)
        marginal = self._apply_marginal_rule(selection, singles["p_single"])
        measure = self._measure(pairs, marginal["p"])
        source = self._source(selection, singles, model, measure, marginal)
        self._shuffles = shuffles = self._make_shuffles(source, measure, marginal["p"])
        self.description |= self._describe_samples() | {
            "method": options.test,
            "method_description": f"{options.test} {self._test.description}, "
            f"LD width {self._ld_width}",
            "pairs_in_ld_width": selection.pairs_in_ld_width(self._rules),
            "lambda": lambda_,
            "p_interaction": measure.interaction_p,
            "threshold": self._describe_threshold(measure, pairs),
            "marginal": marginal,
            **({"permutations": self._describe_shuffles()} if shuffles else {}),
        }
        self.warn(*([_inflated(lambda_, options.pcs)] if lambda_ and lambda_ > _INFLATED else []))
        if isinstance(model, Linear):
            self.description["phenotype"]["residual_sd"] = float(model.residuals.std())
        self.warn(*self._phenotype.warnings, *(self._strata.warnings if self._strata else []))
        top = options.top and min(options.top, pairs)
        self._hits = self.hits(permutations.FamilyWise(measure) if shuffles else measure, top=top)
        scan = Pass("scan", source, self._hits)
        if not shuffles or "permuted" in self.job.state.summary:
            return [scan]
        shuffled = (regressions.ShuffledRegressions if model else permutations.ShuffledSource)(
            source, shuffles
        )
        return [Pass("permute", shuffled, permutations.BestOfEach(measure)), scan]

    def _single_tests(self, selection: Selection) -> tuple[Columns, float | None]:
        """The columns that hits need, and lambda."""
        counts, listed = selection.counted.counts, selection.listed
        if self._model:
            trend = counts["trend"][listed & (selection.minor_count >= _FEWEST_ALLELES)]
            return {name: counts[name] for name in ("p_single", "single_statistic")}, inflation_of(
                trend[trend >= 0]
            )

        def tests(some: slice) -> list[Floats]:
            own = selection.counted._replace(counts={n: one[some] for n, one in counts.items()})
            cases, controls = (own.genotypes(*group) for group in sizes.items())
            return [single_variant_p(cases, controls), trend_statistic(cases, controls)]

        sizes = self._sizes
        p, trend = by_slices(tests, len(listed))
        return {"p_single": p}, inflation_of(trend[listed & (trend >= 0)])

    def _source(
        self,
        selection: Selection,
        singles: Columns,
        model: Regression | None,
        measure: Association,
        marginal: Info,
    ) -> PairSource:
        options, screen = self.options, measure.marginal_screen if marginal["count"] else None
        if not model:
            source = self.pairs(
                selection,
                self._rules,
                GenotypePacking(tuple(map(pack, self.groups.values()))),
                singles,
            )
            source.marginal_screen = screen
            return source
        shares = model.least_shares(selection.counted.counts, selection.listed)
        packing = regressions.ModelPacking.of(
            model, str(options.test), shares, measure.max_p > _LAX
        )
        # A strong effect misleads the screen of case status, so such variants get a laxer one.
        keeps_marginal = (
            options.marginal == "keep" and not self._is_quantity and options.test != "joint"
        )
        if keeps_marginal and marginal["count"]:
            selection.mark(Status.MARGINAL, singles["p_single"] < marginal["p"])
            screen = measure.screen()
        source = self.pairs(
            selection, self._rules, packing, singles, kind=regressions.RegressionSource
        )
        assert isinstance(source, regressions.RegressionSource)
        source.marginal_screen, source.keeps_marginal = screen, keeps_marginal
        source.has_interaction = measure.interaction_p is not None
        source.strongest = float(
            np.fmax.reduce(singles["single_statistic"][selection.listed], initial=0)
        )
        return source

    def run(self, passes: list[Pass]) -> Info:
        """All permutations come first, since they fix the scan's threshold and its `p_fwer`."""
        if shuffles := self._shuffles:
            saved = self.job.state.summary.get("permuted")
            permuted = saved or shuffles.verdict(self.job.run(passes[0]))
            self.job.committer.append(summary={"permuted": permuted})
            for warning in [] if saved else permuted["warnings"]:
                logger.warning("%s", warning)
            self._hits.measures = [shuffles.measure_with(permuted["best"])]
        return super().run(passes[-1:])

    @property
    def _ld_width(self) -> str:
        width, kb = self.options.ld_width or 0, self.options.ld_width_kb
        return counted(width, "variant") + (f" and {kb:,g} kb" if width and kb is not None else "")

    def _measure(self, pairs: int, marginal_p: float) -> Association:
        options = self.options
        measure = (
            regressions.Fitted(self._test, is_quantity=self._is_quantity)
            if self._model
            else OfTables(self._test)
        )
        if options.top or options.min_statistic is not None:
            measure = replace(measure, min_statistic=options.min_statistic or 0.0)
        else:
            measure = replace(measure, max_p=self._max_p(pairs))
        is_interacting = options.marginal == "interacting"
        if not (is_interacting or options.test in JOINT_TESTS):
            return measure
        limit = options.max_p or _bonferroni(options.alpha, pairs)
        return replace(measure, interaction_p=limit, marginal_p=marginal_p * is_interacting)

    def _make_shuffles(
        self, source: PairSource, measure: Association, marginal_p: float
    ) -> permutations.Shuffles | None:
        options, packing = self.options, source.packing
        if not options.permutations:
            return None
        strata = self._strata.codes if self._strata else np.zeros(len(self.study.samples), np.int32)
        shuffle: Callable[[np.random.PCG64], GenotypePacking]
        if isinstance(packing, regressions.ModelPacking):
            shuffle = partial(packing.shuffled, strata)
        else:
            shuffle = permutations.Labels(
                self.groups["case"], self.groups["control"], strata
            ).packing
        return permutations.Shuffles(
            count=options.permutations,
            seed=options.seed,
            packing=shuffle,
            marginal_p=0.0 if options.marginal == "keep" else marginal_p,
            measure=measure,
            alpha=options.alpha if options.uses_alpha else None,
        )

    def _describe_shuffles(self) -> dict[str, Any]:
        strata = self._strata and {"source": self._strata.source, "count": self._strata.number}
        return {"count": self.options.permutations, "seed": self.options.seed, "strata": strata}

    def _max_p(self, pairs: int) -> float:
        """What counts as significant: with --top or --permutations, by Bonferroni's bound."""
        if (least := self.options.min_statistic) is not None:
            return max(upper_tail(np.array([min(least, 1e6)]), self._test.dfs[0])[0].item(), 5e-324)
        return self.options.max_p or _bonferroni(self.options.alpha, pairs)

    def _check_balance(self, selection: Selection) -> None:
        def max_p_with(maf: float) -> float | None:
            pairs = selection.pairs(self._rules, selection.maf >= maf)
            return self._max_p(pairs) if pairs else None

        n_case, n_control = self._sizes.values()
        frequencies = selection.maf[selection.listed]
        check_balance(n_case, n_control, frequencies, max_p_with)

    def _apply_marginal_rule(self, selection: Selection, p_single: Floats) -> dict[str, Any]:
        limit = self.options.alpha / int(selection.listed.sum())
        marginal = selection.listed & (p_single < limit)
        if self.options.marginal != "keep":
            selection.mark(Status.MARGINAL, marginal)
        rule, best = self.options.marginal, None
        if marginal.any():
            place = int(np.argmin(np.where(marginal, p_single, np.inf)))
            best = self.study.stores.describe(int(selection.rows[place]))
            best["p"] = float(p_single[place])
        return {"rule": rule, "p": limit, "count": int(marginal.sum()), "best": best}

    def _describe_samples(self) -> dict[str, Any]:
        used = sum(self._sizes.values())
        removed = ({"no_stratum": self._strata.without} if self._strata else {}) | self._removed
        unknown = int(self.study.samples.sum()) - used - sum(removed.values())
        samples = self.study.describe_samples(used, no_phenotype=unknown, **removed)
        return {
            "samples": samples
            | {f"{name}s": size for name, size in self._sizes.items() if name != "all"},
            "phenotype": {
                "source": self._phenotype.source,
                "coding": self._phenotype.coding
                + ", as normal scores" * (self.options.transform == "rank"),
                "samples_not_in_file": self._phenotype.absent,
                "unmatched_rows": self._phenotype.unmatched,
            },
        }

    def _describe_threshold(self, measure: Association, pairs: int) -> dict[str, Any]:
        options = self.options
        bonferroni = options.alpha / pairs
        if options.top:
            rule = f"the best {counted(options.top, 'pair')}"
            rule += f" (Bonferroni's limit is p < {bonferroni:.4g})"
            return {"p": None, "statistic": None, "rule": rule}
        if (least := options.min_statistic) is not None:
            return {"p": None, "statistic": least, "rule": f"statistic >= {least:g}"}
        if options.permutations and options.uses_alpha:
            return {"p": None, "statistic": None, "rule": f"p_fwer <= {options.alpha:g}"}
        p = options.max_p or bonferroni
        critical, words = measure.statistic_at(-math.log10(p))
        by_alpha = f"p < {p:.4g} (Bonferroni, alpha {options.alpha:g})"
        rule = f"p <= {p:.4g}" if options.max_p else by_alpha
        return {"p": p, "statistic": critical, "rule": rule + words}


def _bonferroni(alpha: float, pairs: int) -> float:
    """The bound is strict, and a hit's p is at most this."""
    return float(np.nextafter(alpha / pairs, 0))


def _inflated(lambda_: float, pcs: int | None) -> str:
    remedy = "more principal components with --pcs" if pcs else "principal components with --pcs 10"
    return (
        f"Single variants are more associated than chance allows (lambda {lambda_:.2f}), as with "
        f"population structure or batches, so hits may be false. Allow for {remedy}, or scan one "
        "population with --samples."
    )
