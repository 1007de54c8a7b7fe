"""Choosing a scan's null model from its data, or making it again from the record of the choices."""

import hashlib
from dataclasses import replace
from functools import cached_property

import numpy as np

from dscan.analyses.adjustment import Adjustment
from dscan.analyses.null_model import main_effects, relatedness
from dscan.analyses.null_model.genome_sample import GenomeSample
from dscan.analyses.null_model.model import NullModel
from dscan.analyses.null_model.summary import NullModelSummary
from dscan.analyses.pca.components import pruning_fingerprint
from dscan.arrays import Ints
from dscan.fs import reading
from dscan.fs.checksums import checksum
from dscan.jobs import Context, Fingerprint, Fingerprints
from dscan.messages.errors import InputError
from dscan.options import EpistasisOptions
from dscan.options.epistasis import REGRESSIONS
from dscan.options.kinship import KINSHIP_WORDS, kinship_files
from dscan.stats.scales import best_scale, on_scale
from dscan.study import Stores, Study
from dscan.study.sex import Sex

MOST_SELECTED = 30


def fingerprints_of(options: EpistasisOptions, stores: Stores, sex: Sex | None) -> Fingerprints:
    """Return digests of the null model's own inputs: named variants, a kinship's files, and sex."""
    kinship = None
    if options.kinship not in KINSHIP_WORDS:
        kinship = ",".join(map(_digest_file, kinship_files(options.kinship)))
    return {
        "conditions_fingerprint": main_effects.fingerprint_of(options.condition, stores),
        "kinship_fingerprint": Fingerprint(kinship, "relationships of --kinship"),
        "sex_fingerprint": Fingerprint(sex and checksum(sex.values.tobytes()), "samples' sexes"),
        "pruning_fingerprint": pruning_fingerprint(stores, options.pcs),
    }


def _digest_file(path: str) -> str:
    """Return a digest of a file's content."""
    with reading(path), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class NullModelFitter:
    """The steps from a trait with its covariates to the null model. Each adds to `summary`."""

    def __init__(
        self,
        context: Context,
        study: Study,
        options: EpistasisOptions,
        adjustment: Adjustment,
        sex: str | None = None,
    ) -> None:
        """Begin with the trait as it was read. `sex` is the source of that covariate, if any."""
        self._context = context
        self._study = study
        self._options = options
        self._as_read = adjustment
        self._genome = study.whole(adjustment.used)
        scale = "rank" if options.transform == "auto" else options.transform
        self.summary = NullModelSummary(scale=scale, sex=sex)
        self.first_guess = self._on_scale(scale)
        """The adjustment against which single variants are first tested."""

    @cached_property
    def _sample(self) -> GenomeSample:
        """Return a sample of the genome's common variants."""
        return GenomeSample(self._genome)

    def fit(self, significant: Ints, limit: float) -> NullModel:
        """Choose the model. `significant` has the rows of the variants with a p below `limit`."""
        model = NullModel(adjustment=self.first_guess)
        options = self._options
        is_named = options.condition not in ("auto", "none")
        if options.test in REGRESSIONS or is_named or self.summary.sex:
            model = self._with_main_effects(model, significant, limit)
            self._measure_inflation(model)
        else:
            # A plain test of tables has no main effects, and those that tell ancestry would hide
            # its inflation. Only the linear model that then joins it has them.
            self._measure_inflation(model)
            if self._needs_kinship:
                model = self._with_main_effects(model, significant, limit)
        if self._needs_kinship:
            model = self._allow_for_relatedness(model)
        return self._with_ancestry(model)

    def _with_main_effects(self, model: NullModel, significant: Ints, limit: float) -> NullModel:
        """Condition the model on variants, and choose the scale on which their effects add up."""
        model = self._condition(model, significant, limit)
        conditioned = self._for_main_effects(model).conditioned
        if conditioned is None:
            raise InputError(
                "The variants that are conditioned on give the phenotype of every sample, so "
                "nothing is left for a pair. Give fewer with --condition, or --condition none."
            )
        if self._options.transform == "auto":
            scale = best_scale(self._as_read.trait, conditioned.covariates)
            if scale != self.summary.scale:
                model = replace(model, adjustment=self._on_scale(scale))
            self.summary = self.summary.replace(scale=scale, is_scale_chosen=True)
        return model

    def refit(self, summary: NullModelSummary) -> NullModel:
        """Make the model that an earlier run has chosen."""
        self.summary = summary
        rows = np.array(summary.condition_rows, np.int64)
        factors = main_effects.levels_of(self._study.stores, rows)
        model = NullModel(adjustment=self._on_scale(summary.scale), factors=factors)
        if summary.components:
            model = relatedness.with_components(
                self._context, self._genome, model, summary.components
            )
        if summary.kinship:
            model = self._with_kinship(model)
        return self._with_ancestry(model)

    def _on_scale(self, scale: str | None) -> Adjustment:
        """Return the adjustment with a quantity on this scale. Case status has none."""
        trait = self._as_read.trait
        if scale == "log" and trait.min() <= 0:
            raise InputError(
                "--transform log needs a phenotype above 0, and some values are not. Add a "
                "constant to them, or leave out --transform."
            )
        return replace(self._as_read, trait=on_scale(trait, scale)) if scale else self._as_read

    def _for_main_effects(self, model: NullModel) -> NullModel:
        """Return the model that main effects are added to. For a test of tables it is linear."""
        return model if self._options.test in REGRESSIONS else model.as_quantity

    def _condition(self, model: NullModel, significant: Ints, limit: float) -> NullModel:
        """Add the main effects of the variants that --condition names, or selects."""
        stores = self._study.stores
        condition = self._options.condition
        if condition == "auto":
            adjustment = self._for_main_effects(model).adjustment
            rows, _ = main_effects.select_forward(
                stores, significant, adjustment, limit, MOST_SELECTED
            )
            if main_effects.conditioned(stores, adjustment, rows) is None:
                rows = rows[:-1]
        else:
            rows = main_effects.named_variants(condition, stores)
        self.summary = self.summary.replace(
            conditioned_on=list(map(stores.describe, rows.tolist())),
            condition_rows=rows.tolist(),
            is_selected=condition == "auto",
        )
        return model.with_factors(main_effects.levels_of(stores, rows)) if len(rows) else model

    def _measure_inflation(self, model: NullModel) -> None:
        """Put the pair inflation under this model in the summary, if it can be measured."""
        if inflation := relatedness.measure_inflation(self._sample, model):
            self.summary = self.summary.replace(
                pair_inflation=inflation.mean,
                inflation_pairs=inflation.pairs,
                is_inflated=inflation.mean > inflation.limit,
            )

    @property
    def _needs_kinship(self) -> bool:
        """Tell whether --kinship, or by default the pair inflation, calls for a mixed model."""
        kinship = self._options.kinship
        return self.summary.is_inflated if kinship == "auto" else kinship != "none"

    def _allow_for_relatedness(self, model: NullModel) -> NullModel:
        """Make the model a mixed one, or where that is too large add principal components."""
        obstacle = relatedness.obstacle_to_mixed_model(self._context, len(model.adjustment.trait))
        if not obstacle:
            return self._with_kinship(model)
        if self._options.kinship != "auto":
            raise InputError(
                f"--kinship cannot be followed: {obstacle}. Scan fewer samples with --samples, or "
                "leave out --kinship."
            )
        count = relatedness.COMPONENTS
        self.summary = self.summary.replace(components=count)
        model = relatedness.with_components(self._context, self._genome, model, count)
        if not self._context.session.dry_run:
            sample = GenomeSample(self._study.whole(model.adjustment.used))
            relatedness.check_unrelated(sample, model, obstacle)
        return model

    def _with_kinship(self, model: NullModel) -> NullModel:
        """Make the model a mixed one, with the summary's h if it has one."""
        samples = len(model.adjustment.trait)
        model, source, h = relatedness.fit_mixed_model(
            self._context, self._genome, self._options.kinship, model, self.summary.h, self._sample
        )
        self.summary = self.summary.replace(
            kinship=source, h=h, copies=samples - len(model.adjustment.trait)
        )
        if self._options.test != "additive" and h is not None and not self.summary.inflation_left:
            self.summary = self.summary.replace(
                inflation_left=relatedness.inflation_left(self._sample, model)
            )
        return replace(model, inflation_left=self.summary.inflation_left or 1.0)

    def _with_ancestry(self, model: NullModel) -> NullModel:
        """Add the principal components that stand out, if any linear test will need them."""
        if not (self.summary.scale or self.summary.adds_to_table_test):
            return model
        is_kept = model.adjustment.used[self._as_read.used]
        return replace(model, ancestry=self._sample.ancestry.scores[:, is_kept])
