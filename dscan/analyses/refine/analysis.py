"""Passes that fit the hits' regressions, and one that finds the LD between their variants."""

from collections import Counter
from dataclasses import asdict, replace

import numpy as np
from msgspec import UNSET
from threadpoolctl import threadpool_limits

from dscan.analyses.adjustment import Adjustment, adjust
from dscan.analyses.null_model import main_effects
from dscan.analyses.null_model.genome_sample import GenomeSample
from dscan.analyses.null_model.model import NullModel
from dscan.analyses.null_model.relatedness import measure_inflation
from dscan.analyses.pca.components import components_of, pruning_fingerprint
from dscan.analyses.refine import conditions, table
from dscan.analyses.refine.echoes import condition_on_better_leads
from dscan.analyses.refine.fitting import FitSource
from dscan.analyses.refine.loci import LocusLinks, locus_pairs, near_pairs
from dscan.analyses.refine.refits import Refits
from dscan.analyses.refine.result import RefinedResult, RefinedSummary
from dscan.analyses.refine.scan import FinishedScan
from dscan.arrays import Columns, Ints
from dscan.engine import Collect, Pass
from dscan.jobs import Analysis, Execution, Fingerprint, Fingerprints, JobPlan
from dscan.messages.errors import InputError
from dscan.options import ScanOptions
from dscan.options.refining import LOCUS_R2, RefineOptions
from dscan.results.manifest import Manifest
from dscan.results.records import Json
from dscan.results.summary import covariate_names
from dscan.stats.added_factor import Levels
from dscan.study import Chooser

# These options only say where the scan's inputs are now.
_MOVED_INPUTS = ("input", "input_b", "pheno")
_FINGERPRINTS = (
    "scan_id",
    "conditions_fingerprint",
    "covariates_fingerprint",
    "pruning_fingerprint",
)


class Refine(Analysis[RefineOptions]):
    """`dscan refine`."""

    name = "refine"
    options_class = RefineOptions
    result_class = RefinedResult
    summary_class = RefinedSummary
    has_private_folder = False
    uses_gpus = False

    @property
    def oldest_format(self) -> int:
        # Format 2 had no test given ancestry.
        return 3

    def choose(self) -> Fingerprints:
        """Open the scan, and read the covariates and any variants of --condition."""
        options = self.options
        self._scan = scan = FinishedScan(self.context.paths[0], options, self.context)
        self._adjustment = self._read_covariates()
        self._conditions = main_effects.named_variants(options.condition, scan.stores)
        fingerprints = (
            Fingerprint(scan.manifest.id, "hits"),
            main_effects.fingerprint_of(options.condition, scan.stores),
            Fingerprint(self._adjustment.fingerprint, "covariates"),
            pruning_fingerprint(scan.stores, options.pcs),
        )
        return dict(zip(_FINGERPRINTS, fingerprints, strict=True))

    def _read_covariates(self) -> Adjustment:
        """Return the model of the scan's trait, with the new covariates and any of the scan's."""
        scan = self._scan
        scanned_model = scan.model and scan.model.adjustment
        if scanned_model:
            trait = scanned_model.expand_to_all_samples(scanned_model.trait)
            scanned = scanned_model.used
        else:
            trait = scan.group("case")
            scanned = trait | scan.group("control")
        adjustment = adjust(scan.stores.first.samples, scanned, trait, self.options)
        if not (scanned_model and scanned_model.columns):
            return adjustment
        if with_scans := adjustment.with_columns(scanned_model.columns):
            return with_scans
        raise InputError(
            "With the scan's own covariates, these explain the phenotype, so that nothing "
            "is left for a pair. Choose fewer with --covar-name."
        )

    def plan(self) -> JobPlan:
        """Plan a pass of fits for each set of variants to condition on, and one for LD."""
        scan = self._scan
        options = self.options
        species = ScanOptions(autosomes=scan.manifest.options.get("autosomes"))
        study = Chooser(scan.stores.first, {}, species).study()
        if options.pcs:
            components = components_of(
                self.context, study.whole(self._adjustment.used), options.pcs
            )
            self._adjustment = self._adjustment.with_components(components)
        adjustment = self._adjustment
        self._hits = scan.read_hits()
        self._rows = rows = scan.variant_rows(self._hits)
        earlier = self.context.earlier
        if earlier and "condition_rows" in earlier.input:
            # A new selection could differ from the first by rounding, on another processor.
            self._conditions = np.array(earlier.input["condition_rows"], np.int64)
        elif options.condition == "auto" and len(rows):
            self._conditions = conditions.select_variants(scan, adjustment, rows)
        sample = GenomeSample(study.whole(adjustment.used))
        self._null = self._reuse_null_model(sample)
        self._describe(sample)
        workspace = self.context.workspace
        with workspace.writing_table(workspace.names.variants) as file:
            file.write(scan.variants_file)
        passes = []
        for number, (offsets, given) in enumerate(self._group_by_conditions(rows)):
            null = self._null.with_factors(main_effects.levels_of(scan.stores, given))
            fits = FitSource(
                scan.stores, rows, offsets, null, scan.is_additive, sample.ancestry, self._limit
            )
            passes.append(Pass("refine", fits, Collect(), number))
        near = near_pairs(scan.stores, np.unique(rows), adjustment.used, options.locus_kb)
        if near.total:
            min_r2 = LOCUS_R2 if options.locus_r2 is None else options.locus_r2
            passes.append(Pass("group", near, LocusLinks(min_r2)))
        figures = [*scan.manifest.figures, *table.figures_of(adjustment.is_quantity)]
        return JobPlan(passes, RefinedResult.table(figures))

    @property
    def _limit(self) -> float:
        """Return Bonferroni's limit over all the pairs that the scan tested."""
        manifest = self._scan.manifest
        return float(manifest.options["alpha"] / manifest.pairs_tested)

    def _reuse_null_model(self, sample: GenomeSample) -> NullModel:
        """Return the scan's null model, for the samples and with the covariates of the fits."""
        scanned = self._scan.model
        null = NullModel(adjustment=self._adjustment)
        if not len(self._rows):
            return null
        if not scanned:
            return replace(null, ancestry=sample.ancestry.scores)
        is_kept = self._adjustment.used[scanned.adjustment.used]
        ancestry = scanned.ancestry[:, is_kept] if len(scanned.ancestry) else sample.ancestry.scores
        whitener = scanned.whitener and scanned.whitener.among(is_kept)
        return replace(
            null, ancestry=ancestry, whitener=whitener, inflation_left=scanned.inflation_left
        )

    def _group_by_conditions(self, rows: Ints) -> list[tuple[Ints, Ints]]:
        """Return the offsets of each group of hits, and the variants that it is conditioned on."""
        is_selected = self.options.condition == "auto" and not self._scan.has_named_conditions
        most = conditions.MOST_FOR_A_HIT if is_selected else len(self._conditions)
        return list(conditions.by_conditions(self._scan.stores, self._conditions, most, rows))

    def _describe(self, sample: GenomeSample) -> None:
        """Make the summary: the scan's, with the samples, covariates and conditions of the fits."""
        scan = self._scan
        adjustment = self._adjustment
        used = len(adjustment.trait)
        removed = Counter(scan.summary.samples.removed)
        removed.update(adjustment.removed)
        samples = scan.summary.samples.replace(used=used, removed=dict(removed))
        if not adjustment.is_quantity:
            cases = int(adjustment.trait.sum())
            samples = samples.replace(cases=cases, controls=used - cases)
        labels = map(scan.stores.describe, self._conditions.tolist())
        self.summary = RefinedSummary.from_json(scan.summary).replace(
            refined_from=str(scan.folder),
            samples=samples,
            scan_options=scan.manifest.options,
            scan_covariates=", ".join(covariate_names(scan.summary)),
            covariates=adjustment.description,
            pcs=self.options.pcs,
            conditioned_on=list(labels),
            warnings=[],
            ancestry_components=len(sample.ancestry.scores) if scan.hits else UNSET,
        )
        self.warn(*scan.summary.warnings, *adjustment.warnings)
        if not scan.summary.null_model:
            inflation = measure_inflation(sample, self._null)
            if inflation and inflation.mean > inflation.limit:
                self.warn(
                    f"Random pairs are more associated than chance allows (pair inflation "
                    f"{inflation.mean:.2f}), so findings may be false. Scan again with "
                    "--overwrite, since this release allows for that."
                )
        if len(self._conditions):
            self.warn(*main_effects.check_determined(scan.stores, adjustment, self._conditions))
        if not scan.hits:
            self.warn(f"{scan.folder} has no hits. To refine its best pairs, scan with --top.")

    def amend_manifest(self, manifest: Manifest) -> Manifest:
        """Give the manifest the scan's options, inputs and pairs, beside those of the fits."""
        scan = self._scan.manifest
        options = asdict(self.options)
        inputs = {key: manifest.input[key] for key in _FINGERPRINTS}
        inputs["condition_rows"] = self._conditions.tolist()
        inputs["files"] = [*map(str, self._scan.input_paths()), *manifest.input["files"]]
        return replace(
            manifest,
            options=scan.options
            | {key: options[key] for key in options if key not in _MOVED_INPUTS},
            input=scan.input | inputs,
            pairs_tested=scan.pairs_tested,
        )

    def run(self, execution: Execution) -> Json:
        """Fit every hit, group the hits into locus pairs, and write the table."""

        def run_stage(stage: str) -> Columns:
            passes = [pass_ for pass_ in execution.passes if pass_.stage == stage]
            return Collect().merge([execution.run(pass_) for pass_ in passes])

        # The workers' threads take every core, so those of BLAS would only compete with them.
        with threadpool_limits(1, "blas"):
            fits = run_stage("refine")
        links = run_stage("group")
        is_quantitative = self._adjustment.is_quantity
        order = np.zeros(0, np.intp)
        figures: Columns = {}
        if fits:
            as_scanned = fits.pop("hit").argsort()
            order = table.best_first({name: column[as_scanned] for name, column in fits.items()})
            figures = {name: column[as_scanned[order]] for name, column in fits.items()}
            self._add_locus_pairs(figures, self._rows[order], links)
        refined = table.refined_table(self._hits, order, figures, is_quantitative)
        best = table.best_leads(refined, figures)
        execution.write_hit_table(refined, best=best, pairs_done=self._scan.manifest.pairs_tested)
        return table.tallies(figures, is_quantitative)

    def _add_locus_pairs(self, figures: Columns, rows: Ints, links: Columns) -> None:
        """Add the columns on rank, significance and locus pairs to those of the fits."""
        scan = self._scan
        variants, ends = np.unique(rows, return_inverse=True)
        linked = variants.searchsorted([links.get(side, rows[:0, 0]) for side in "ab"])
        figures["locus_pair"], figures["is_lead"] = locus_pairs(ends.reshape(rows.shape), linked)
        figures["lrt_rank"] = 1 + np.arange(len(rows))
        figures["is_significant"] = figures["p_given_ancestry"] < self._limit
        figures["p_given_leads"] = np.full(len(rows), np.nan)

        def refits_with(hit: Ints, factors: Levels) -> Refits:
            """Return the model to which one hit's pair was added, with further factors."""
            ((_, given),) = self._group_by_conditions(hit[None])
            null = self._null.with_factors(main_effects.levels_of(scan.stores, given))
            return Refits(null.with_factors(factors), scan.is_additive)

        may_join = self.options.locus_r2 is None and self.options.locus_kb is None
        condition_on_better_leads(figures, rows, scan.stores, refits_with, self._limit, may_join)
